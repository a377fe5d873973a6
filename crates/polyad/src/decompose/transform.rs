//! New samples in the terms of a fitted model, and how well each fits it.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, Axis, concatenate};
use polyad_linalg::{Cholesky, Real, cast, elements, fused, gram, multiply, threads};

use super::constraint::Constraint;
use super::cp::{CpOptions, cp};
use super::passes::typical_size;
use super::rank::Rank;
use super::regress::{BATCH, Regression};
use super::start::{Fixed, Start};
use crate::error::{ensure_room, ensure_shape};
use crate::score::{OutlierRule, Ties};
use crate::solve::{Loss, Observer, Stopping, check};
use crate::tensor::blocks::Ranges;
use crate::tensor::product::times_each;
use crate::tensor::{Cp, Factored, Tucker, column_products, ensure_mode, fold, kronecker, norm, unfolded};
use crate::{Observed, Result, Tensor};

/// Entries that a thread takes at a time, unless that is less than a batch of samples.
const BATCH_ENTRIES: usize = 1 << 15;
/// Values are cut off at so many typical ones, so that their squares stay finite.
const LARGEST: f64 = 1e100;
/// The scores of a CP model solve a convex problem, which is cheap to solve closely.
const CLOSELY: Stopping = Stopping { tolerance: Some(1e-10), max_iterations: None };

/// A model in which each slice of a mode is its scores times a basis that all slices share.
pub trait Multilinear<T: Real>: Factored<T> {
    /// The scores of the slices that the model was fitted to, one row each. For a mode with a factor, that factor. They
    /// are empty if there is no such mode.
    fn scores(&self, mode: usize) -> Array2<f64>;

    /// Entries of a slice, in C order, × components.
    ///
    /// # Errors
    /// If there is no such mode, the parts of the model do not fit together, or the basis does not fit in memory.
    fn basis(&self, mode: usize) -> Result<Array2<f64>>;
}

impl<T: Real> Multilinear<T> for Cp<T> {
    fn scores(&self, mode: usize) -> Array2<f64> {
        self.factors.get(mode).map(|factor| cast(factor)).unwrap_or_default()
    }

    fn basis(&self, mode: usize) -> Result<Array2<f64>> {
        self.validate()?;
        ensure_mode(mode, self.factors.len())?;
        let mut shape = self.shape();
        let Cp { weights, mut factors } = self.cast::<f64>();
        shape[mode] = weights.len();
        ensure_room::<f64>("the basis", &shape)?;
        factors.remove(mode);
        Ok(column_products(factors.iter().map(|factor| factor.view()), weights.len()) * weights)
    }
}

/// For a mode left whole, a slice's scores are its slice of the core, flattened.
impl<T: Real> Multilinear<T> for Tucker<T> {
    fn scores(&self, mode: usize) -> Array2<f64> {
        match self.factors.get(mode).filter(|_| mode < self.core.ndim()) {
            Some(Some(factor)) => cast(factor),
            Some(None) => cast(&unfolded(self.core.view(), mode)),
            None => Array2::default((0, 0)),
        }
    }

    fn basis(&self, mode: usize) -> Result<Array2<f64>> {
        self.validate()?;
        ensure_mode(mode, self.factors.len())?;
        let mut shape = self.shape();
        let model = self.cast::<f64>();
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
    /// Whether to leave out, and flag, each sample's outliers.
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
    /// If robust, true at each entry that is an outlier; in the shape of the samples.
    pub outliers: Option<ArrayD<bool>>,
}

pub fn leverage_among(known: &Array2<f64>, scores: &Array2<f64>) -> Result<Array1<f64>> {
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
    model.validate()?;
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
    let samples = Samples::new(model, data, options.mode)?;
    let scores = samples.regress(options, observer)?;
    samples.diagnose(scores, Loss::Squares, options.robust, observer)
}

/// Of the constraints that a CP model was fitted with, those that hold for new samples along `mode`.
///
/// Unimodality and smoothness tie the fitted samples to each other, so they say nothing of new ones.
fn constraints_on_samples(fitted_with: &CpOptions, mode: usize) -> Vec<(usize, Constraint)> {
    let applies = |&&(own, constraint): &&(usize, Constraint)| match constraint {
        Constraint::Unimodal | Constraint::Simplex | Constraint::NonNegative => false,
        Constraint::Smooth(_) => own != mode,
        _ => true,
    };
    let nonnegative = fitted_with.nonnegative
        || fitted_with.constraints.iter().any(|&(own, kind)| own == mode && kind.is_nonnegative());
    let kept = fitted_with.constraints.iter().filter(applies).copied();
    kept.chain(nonnegative.then_some((mode, Constraint::NonNegative))).collect()
}

/// [`transform`] for a CP model, under the loss and the constraints that it was fitted with.
pub fn transform_cp<U: Real>(
    model: &Cp<f64>,
    fitted_with: &CpOptions,
    data: &Observed<U>,
    mode: usize,
    robust: bool,
    observer: &mut dyn Observer,
) -> Result<Transformed> {
    let samples = Samples::new(model, data, mode)?;
    let constraints = constraints_on_samples(fitted_with, mode);
    let scores = if fitted_with.loss.is_squares() && !constraints.iter().any(|(_, own)| own.is_penalty()) {
        samples.regress(&TransformOptions { mode, robust, nonnegative: !constraints.is_empty() }, observer)?
    } else {
        scores_by_cp(model, fitted_with, data, mode, robust, observer)?
    };
    samples.diagnose(scores, fitted_with.loss, robust, observer)
}

/// The scores of samples along `mode`, from a fit in which all other modes are fixed.
pub fn scores_by_cp<U: Real>(
    model: &Cp<f64>,
    fitted_with: &CpOptions,
    data: &Tensor<U>,
    mode: usize,
    robust: bool,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let others = || (0..model.factors.len()).filter(|&other| other != mode);
    let mut init = Start { core: None, ..model.into() };
    init.factors[mode] = None;
    let options = CpOptions {
        rank: Rank::All(model.weights.len()),
        loss: fitted_with.loss,
        robust,
        constraints: constraints_on_samples(fitted_with, mode),
        init: Some(init),
        fixed: others().map(Fixed::from).collect(),
        restarts: Some(1),
        stopping: CLOSELY,
        ..CpOptions::default()
    };
    let own: Cp<f64> = cp(data, &options, observer)?.model.cast();
    let ratios =
        own.weights.iter().zip(&model.weights).map(|(own, &fitted)| if fitted > 0.0 { own / fitted } else { 0.0 });
    Ok(&own.factors[mode] * &ratios.collect::<Array1<f64>>())
}

/// Checks that samples along `mode` have the sizes of a model of this `shape` in every other mode.
pub fn ensure_samples(shape: &[usize], samples: &[usize], mode: usize) -> Result<()> {
    ensure_mode(mode, shape.len())?;
    let mut expected = shape.to_vec();
    expected[mode] = samples.get(mode).copied().unwrap_or(1);
    ensure_shape("the new data", samples, &expected)
}

/// New samples beside a model.
struct Samples<'a, U> {
    data: &'a Observed<'a, U>,
    mode: usize,
    basis: Array2<f64>,
    /// The scores of the samples that the model was fitted to.
    known: Array2<f64>,
}

impl<'a, U: Real> Samples<'a, U> {
    fn new<T: Real>(model: &impl Multilinear<T>, data: &'a Observed<'a, U>, mode: usize) -> Result<Self> {
        ensure_samples(&model.shape(), data.shape(), mode)?;
        Ok(Self { data, mode, basis: model.basis(mode)?, known: model.scores(mode) })
    }

    /// Runs `work` on the ranges of each batch of samples, on all threads.
    fn in_batches<R: Send>(
        &self,
        work: impl Fn(Ranges) -> Result<R> + Sync,
        observer: &mut dyn Observer,
    ) -> Result<Vec<R>> {
        let shape = self.data.shape();
        let count = shape[self.mode];
        let batch = BATCH.max(BATCH_ENTRIES * count / self.data.entries());
        let own = |start: usize| {
            let mut ranges: Ranges = shape.iter().map(|&size| 0..size).collect();
            ranges[self.mode] = start..count.min(start + batch);
            work(ranges)
        };
        threads::map((0..count).step_by(batch), own, &mut || check(observer))?.into_iter().collect()
    }

    /// The least-squares scores.
    fn regress(&self, options: &TransformOptions, observer: &mut dyn Observer) -> Result<Array2<f64>> {
        let usable = |size: f64| if size.is_normal() { size } else { 1.0 };
        let basis_unit = usable(self.basis.fold(0.0, |largest: f64, value| largest.max(value.abs())));
        let unit = usable(if options.robust { typical_size(self.data, observer)? } else { self.data.largest() });
        let mut regression = Regression::new((&self.basis / basis_unit).view(), options.robust);
        regression.nonnegative = options.nonnegative;
        if options.robust {
            regression.ties = Ties::of_data(self.data, unit.recip(), observer)?;
        }
        let fit = |ranges: Ranges| {
            let block = self.data.block(ranges);
            let standard = |value: U| (value.wide() * unit.recip()).clamp(-LARGEST, LARGEST);
            Ok(regression.fit(unfolded(block.values().view(), self.mode).mapv(standard).view())?.coefficients)
        };
        let batches = self.in_batches(fit, observer)?;
        let scores = concatenate(Axis(0), &batches.iter().map(|batch| batch.view()).collect::<Vec<_>>());
        Ok(scores.expect("batches have equal widths") * (unit / basis_unit))
    }

    /// The model's values at some indices, for these scores.
    fn fitted_at(&self, scores: &Array2<f64>, indices: &Array2<usize>) -> Array1<f64> {
        let others = || self.data.shape().iter().enumerate().filter(|&(other, _)| other != self.mode);
        indices.map_axis(Axis(1), |index| {
            let entry = others().fold(0, |entry, (other, size)| entry * size + index[other]);
            scores.row(index[self.mode]).dot(&self.basis.row(entry))
        })
    }

    /// What these scores leave of each sample.
    fn diagnose(
        &self,
        scores: Array2<f64>,
        loss: Loss,
        robust: bool,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        let rule = robust
            .then(|| OutlierRule::fit(self.data, loss, &|at| self.fitted_at(&scores, at), observer))
            .transpose()?;
        let length = |values: ArrayView1<f64>| match values.iter().all(|value| value.is_nan()) {
            true => f64::NAN,
            false => fused::magnitude(&elements(values.into_dyn())).norm,
        };
        let measure = |ranges: Ranges| {
            let mut fitted = multiply(&scores.slice_axis(Axis(0), ranges[self.mode].clone().into()), &self.basis.t());
            let block = self.data.block(ranges);
            let values = block.values();
            let flag = |rule: &OutlierRule| -> Result<_> {
                Ok(rule.flags(&block.ranges, values.view(), fold(fitted.view(), self.mode, values.shape())?.view()))
            };
            let flags = rule.as_ref().map(flag).transpose()?;
            loss.to_means(&mut fitted);
            let samples: Array2<f64> = cast(&unfolded(values.view(), self.mode));
            Ok(((fitted - &samples).map_axis(Axis(1), length), samples.map_axis(Axis(1), length), flags))
        };
        let batches = self.in_batches(measure, observer)?;
        let residual: Array1<f64> = batches.iter().flat_map(|batch| &batch.0).copied().collect();
        let relative = |(&residual, size): (&f64, &f64)| if residual == 0.0 { 0.0 } else { residual / size };
        let relative_residual = residual.iter().zip(batches.iter().flat_map(|batch| &batch.1)).map(relative).collect();
        let flags: Option<Vec<_>> = batches.iter().map(|batch| batch.2.as_ref().map(|flags| flags.view())).collect();
        let joined = flags.map(|flags| concatenate(Axis(self.mode), &flags).expect("batches differ in one mode"));
        let outliers = joined.map(|flags| flags.as_standard_layout().into_owned());
        let leverage = leverage_among(&self.known, &scores)?;
        Ok(Transformed { scores, residual, relative_residual, leverage, outliers })
    }
}
