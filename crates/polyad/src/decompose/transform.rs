//! New samples in the terms of a fitted model, and how well each fits it.

use ndarray::{Array1, Array2, ArrayD, Axis, Zip, concatenate};
use polyad_linalg::{Cholesky, Real, cast, elements, fused, gram, multiply, ordered, threads};

use super::cp::OUTLYING;
use super::regress::{BATCH, Regression};
use super::typical_size;
use crate::error::{ensure_room, ensure_shape};
use crate::solve::{Observer, check};
use crate::tensor::product::times_each;
use crate::tensor::{Cp, Factored, Tucker, column_products, ensure_mode, fold, kronecker, norm, unfolded};
use crate::{Observed, Result};

/// A model in which each slice of a mode is its scores times a basis that all slices share.
pub trait Multilinear<T: Real>: Factored<T> {
    /// The scores of the slices that the model was fitted to, one row each. For a mode with a factor, that factor.
    ///
    /// # Panics
    /// If there is no such mode.
    fn scores(&self, mode: usize) -> Array2<f64>;

    /// Entries of a slice, in C order, × components.
    ///
    /// # Errors
    /// If it does not fit in memory.
    ///
    /// # Panics
    /// If there is no such mode.
    fn basis(&self, mode: usize) -> Result<Array2<f64>>;
}

impl<T: Real> Multilinear<T> for Cp<T> {
    fn scores(&self, mode: usize) -> Array2<f64> {
        cast(&self.factors[mode])
    }

    fn basis(&self, mode: usize) -> Result<Array2<f64>> {
        let (mut shape, Cp { weights, mut factors }) = (self.shape(), self.cast::<f64>());
        shape[mode] = weights.len();
        ensure_room::<f64>("the basis", &shape)?;
        factors.remove(mode);
        Ok(column_products(factors.iter().map(|factor| factor.view()), weights.len()) * weights)
    }
}

/// For a mode left whole, a slice's scores are its slice of the core, flattened.
impl<T: Real> Multilinear<T> for Tucker<T> {
    fn scores(&self, mode: usize) -> Array2<f64> {
        self.factor(mode).map_or_else(|| cast(&unfolded(self.core.view(), mode)), |factor| cast(&factor))
    }

    fn basis(&self, mode: usize) -> Result<Array2<f64>> {
        let (mut shape, model) = (self.shape(), self.cast::<f64>());
        if model.factors[mode].is_some() {
            shape[mode] = model.core.shape()[mode];
            ensure_room::<f64>("the basis", &shape)?;
            let slices = times_each(model.core.view(), |other| model.factor(other).filter(|_| other != mode));
            return Ok(unfolded(slices.view(), mode).reversed_axes().into_owned());
        }
        let others = || (0..shape.len()).filter(|&other| other != mode);
        ensure_room::<f64>(
            "the basis",
            &others().flat_map(|other| [shape[other], model.core.shape()[other]]).collect::<Vec<_>>(),
        )?;
        let factor = |other: usize| model.factors[other].clone().unwrap_or_else(|| Array2::eye(shape[other]));
        let factors: Vec<Array2<f64>> = [Array2::eye(1)].into_iter().chain(others().map(factor)).collect();
        kronecker(&factors.iter().map(|factor| factor.view()).collect::<Vec<_>>())
    }
}

/// Options of [`transform`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransformOptions {
    /// The mode along which the samples lie.
    pub mode: usize,
    /// Whether to leave out, and flag, each sample's gross errors.
    pub robust: bool,
    /// Whether the scores must not be negative.
    pub nonnegative: bool,
}

/// Samples in the terms of a model. All is NaN for a sample with nothing observed.
#[derive(Clone, Debug, PartialEq)]
pub struct Transformed {
    /// Samples × components, comparable with the rows of the model's own factor.
    pub scores: Array2<f64>,
    /// For each sample, the norm of what the model leaves of its observed entries, outliers included.
    pub residual: Array1<f64>,
    /// That norm over the sample's own.
    pub relative_residual: Array1<f64>,
    /// How unusual each sample's scores are, as [`leverage`] measures it.
    pub leverage: Array1<f64>,
    /// If robust, true at each entry that was left out as a gross error; in the shape of the samples.
    pub outliers: Option<ArrayD<bool>>,
}

fn leverage_among(known: &Array2<f64>, scores: &Array2<f64>) -> Result<Array1<f64>> {
    let known = known.mapv(fused::or_zero);
    let unit = norm(&known).max(f64::MIN_POSITIVE);
    let inverse = Cholesky::ridged(&gram(&(known / unit).t()), f64::EPSILON)?.inverse_factor();
    Ok(multiply(&(scores / unit), &inverse.t()).pow2().sum_axis(Axis(1)))
}

/// For each slice of `mode`, how much it shapes the model: s(SᵀS)⁻¹sᵀ for its row s of the scores S.
///
/// The values lie from 0 to 1 and add up to the rank.
///
/// # Errors
/// If there is no such mode.
pub fn leverage<T: Real>(model: &impl Multilinear<T>, mode: usize) -> Result<Array1<f64>> {
    ensure_mode(mode, model.shape().len())?;
    let scores = model.scores(mode);
    leverage_among(&scores, &scores)
}

/// Fits each slice of `data` along one mode to the model's other modes. The slices may have holes and outliers.
///
/// # Errors
/// If there is no such mode, or the other modes do not have the model's sizes.
pub fn transform<T: Real, U: Real>(
    model: &impl Multilinear<T>,
    data: &Observed<U>,
    options: &TransformOptions,
    observer: &mut dyn Observer,
) -> Result<Transformed> {
    let (TransformOptions { mode, robust, nonnegative }, mut expected) = (*options, model.shape());
    ensure_mode(mode, expected.len())?;
    expected[mode] = data.shape().get(mode).copied().unwrap_or(1);
    ensure_shape("the new data", data.shape(), &expected)?;

    let basis = model.basis(mode)?;
    let usable = |size: f64| if size.is_normal() { size } else { 1.0 };
    let basis_unit = usable(basis.fold(0.0, |largest: f64, value| largest.max(value.abs())));
    let unit = usable(if robust { typical_size(data, observer)? } else { data.largest() });
    let mut regression = Regression::new((basis / basis_unit).view(), robust);
    regression.nonnegative = nonnegative;

    let batch = BATCH.max((1usize << 15) * expected[mode] / data.entries());
    let fit = |start: usize| -> Result<_> {
        let mut ranges: Vec<_> = expected.iter().map(|&size| 0..size).collect();
        ranges[mode] = start..expected[mode].min(start + batch);
        let block = data.block(ranges);
        let samples = unfolded(block.values().view(), mode).mapv(|value| (value.wide() / unit).clamp(-1e100, 1e100));
        let fit = regression.fit(samples.view())?;
        let misses = fit.fitted - &samples;
        let flags = || {
            Zip::from(&misses).and_broadcast(&fit.deviations.view().insert_axis(Axis(1))).map_collect(
                |miss, deviation| {
                    f32::from(miss.abs() > (0.9 * OUTLYING * deviation).max(3e-5f64.max(1e3 * U::EPSILON)))
                },
            )
        };
        let length = |values: ndarray::ArrayView1<f64>| {
            if values.iter().all(|value| value.is_nan()) {
                f64::NAN
            } else {
                fused::magnitude(&elements(values.into_dyn())).norm
            }
        };
        Ok((fit.coefficients, misses.map_axis(Axis(1), length), samples.map_axis(Axis(1), length), robust.then(flags)))
    };
    let batches: Vec<_> = threads::map((0..expected[mode]).step_by(batch), fit, &mut || check(observer))?
        .into_iter()
        .collect::<Result<_>>()?;

    let stacked = "batches have equal widths";
    let scores = concatenate(Axis(0), &batches.iter().map(|batch| batch.0.view()).collect::<Vec<_>>()).expect(stacked)
        * (unit / basis_unit);
    let residual: Array1<f64> = batches.iter().flat_map(|batch| &batch.1).copied().collect();
    let sizes = batches.iter().flat_map(|batch| &batch.2);
    let relative_residual = residual
        .iter()
        .zip(sizes)
        .map(|(&residual, size)| if residual == 0.0 { 0.0 } else { residual / size })
        .collect();
    let flags: Option<Vec<_>> = batches.iter().map(|batch| batch.3.as_ref().map(|flags| flags.view())).collect();
    let outliers =
        flags.map(|flags| fold(concatenate(Axis(0), &flags).expect(stacked).view(), mode, &expected)).transpose()?;
    let (leverage, outliers) = (
        leverage_among(&model.scores(mode), &scores)?,
        outliers.map(|flags| ordered(flags.view()).mapv(|flag| flag > 0.0)),
    );
    Ok(Transformed { scores, residual: residual * unit, relative_residual, leverage, outliers })
}
