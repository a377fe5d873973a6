//! Samples beside a decomposition: their scores, their residuals, and their influence on it.

use ndarray::{Array1, Array2, ArrayD, ArrayViewD, Axis, CowArray, IxDyn};
use polyad_linalg::{Real, cast, fused, multiply, threads};
use serde::Serialize;

use super::{Decomposition, Form, Method};
use crate::decompose::{
    Multilinear, Parafac2, TransformOptions, Transformed, leverage_among, transform, transform_cp, unpadded,
};
use crate::error::{ensure, ensure_shape};
use crate::score::median;
use crate::score::noise::DEVIATIONS_PER_MEDIAN;
use crate::solve::{Observer, check};
use crate::tensor::dense::{Dense, root_mean_square};
use crate::tensor::{Factored, column_products, ensure_mode, fold, in_memory_order};
use crate::{Observed, Result};

/// A leverage is too high above Huber's (1981) limit, and above so many times the mean (Velleman and Welsch 1981).
const HIGH_LEVERAGE: f64 = 0.5;
const TIMES_THE_MEAN: f64 = 3.0;
/// A residual is too large so many robust deviations above the median of the logarithms (Iglewicz and Hoaglin 1993),
/// and at least so many times the median, since the residuals of large samples hardly differ by chance.
const DEVIATIONS: f64 = 3.5;
const TIMES_THE_MEDIAN: f64 = 2.0;
/// A residual below this share of the data says only where the fit stopped.
const EXACT: f64 = 1e-5;

/// How each fitted sample bears on the model. All is NaN for a sample with nothing observed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Influence {
    /// How much each sample shapes the model, from 0 to 1.
    pub leverage: Vec<f64>,
    /// The root mean square of what the model leaves of each, after centring and scaling.
    pub residual: Vec<f64>,
    /// The leverage above which a sample is outlying.
    pub leverage_limit: f64,
    /// The residual above which a sample is outlying.
    pub residual_limit: f64,
    /// The samples that exceed either limit.
    pub outlying: Vec<usize>,
}

/// New samples and their model, both centred and scaled.
pub(super) struct Explained {
    pub scores: Array2<f64>,
    pub residual: ArrayD<f64>,
}

impl Decomposition {
    /// [`transform`] under the loss and the constraints that the model was fitted with. Unless `robust` is set, it is as
    /// robust as the fit was. The samples are first centred and scaled as the data was, and their residuals stay so.
    ///
    /// # Errors
    /// Those of [`transform`]; and if a value is outside the domain of the loss.
    pub fn transform<T: Real>(
        &self,
        data: &Observed<T>,
        mode: usize,
        robust: Option<bool>,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        if self.preprocessing.is_empty() {
            return self.transform_prepared(data, mode, robust, observer);
        }
        let dense = data.dense_for("center or scale")?;
        let prepared = self.prepared(dense.values.view(), mode)?;
        let weights = dense.weights.filter(|weights| weights.shape() == prepared.shape());
        self.transform_prepared(&Dense { values: prepared, weights }.observe()?, mode, robust, observer)
    }

    /// New samples, centred and scaled. Slices of a PARAFAC2 model are cut to the rows that have means or scales.
    pub(super) fn prepared<'a, T: Real>(
        &self,
        samples: ArrayViewD<'a, T>,
        mode: usize,
    ) -> Result<CowArray<'a, T, IxDyn>> {
        let mut expected = self.fit.model.shape();
        ensure_mode(mode, expected.len())?;
        expected[mode] = samples.shape().get(mode).copied().unwrap_or(1);
        let mut samples = CowArray::from(samples);
        if matches!(self.fit.model, Form::Parafac2(_)) && samples.ndim() == 3 {
            match self.has_free_rows() {
                true => expected[1] = samples.shape()[1],
                false => samples = with_rows(samples.view(), expected[1]).into(),
            }
        }
        ensure_shape("the new data", samples.shape(), &expected)?;
        Ok(match self.preprocessing.is_empty() {
            true => samples,
            false => self.preprocessing.apply_to_samples(samples.view(), mode).into(),
        })
    }

    /// Whether new samples may have any number of rows.
    pub(super) fn has_free_rows(&self) -> bool {
        let [centered, scaled] = self.preprocessing.modes();
        matches!(self.fit.model, Form::Parafac2(_)) && !centered.contains(&0) && !scaled.contains(&1)
    }

    fn transform_prepared<T: Real>(
        &self,
        data: &Observed<T>,
        mode: usize,
        robust: Option<bool>,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        let robust = robust.unwrap_or(self.fit.outliers.is_some() || self.fit.limit.is_some());
        let nonnegative = matches!(&self.method, Method::Tucker(options) if options.nonnegative.contains(&mode));
        let options = TransformOptions { mode, robust, nonnegative };
        match (&self.fit.model, &self.method) {
            (Form::Cp(model), Method::Cp(options)) => transform_cp(model, options, data, mode, robust, observer),
            (Form::Cp(model), _) => transform(model, data, &options, observer),
            (Form::Tucker(model), _) => transform(model, data, &options, observer),
            (Form::Parafac2(model), _) => {
                ensure!(!robust, "PARAFAC2 has no robust fit");
                let values = cast(&data.dense_for("PARAFAC2")?.values);
                let Explained { scores, residual } = self.explain_slices(model, values.view(), mode, observer)?;
                let length = |slice: ArrayViewD<f64>| match root_mean_square(slice.view()).is_nan() {
                    true => f64::NAN,
                    false => fused::magnitude(&in_memory_order(slice)).norm,
                };
                let [residual, sizes] =
                    [residual, values].map(|own| own.outer_iter().map(length).collect::<Array1<f64>>());
                Ok(Transformed {
                    leverage: leverage_among(&model.scores, &scores)?,
                    relative_residual: &residual / sizes.mapv(|size| size.max(f64::MIN_POSITIVE)),
                    residual,
                    scores,
                    outliers: None,
                })
            }
        }
    }

    fn explain_slices(
        &self,
        model: &Parafac2,
        prepared: ArrayViewD<f64>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Explained> {
        ensure!(mode == 0, "the samples of a PARAFAC2 model are its slices, which lie along mode 0");
        let options = if let Method::Parafac2(options) = &self.method { options.clone() } else { Default::default() };
        let own = model.transform(&unpadded(prepared.view())?, &options, observer)?;
        let own = Parafac2 { rows: prepared.shape()[1], ..own };
        Ok(Explained { residual: &prepared - Factored::<f64>::to_tensor(&own)?, scores: own.scores })
    }

    /// The scores of samples that are centred and scaled already, and what those leave of each entry.
    pub(super) fn explain(
        &self,
        prepared: ArrayViewD<f64>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Explained> {
        if let Form::Parafac2(model) = &self.fit.model {
            return self.explain_slices(model, prepared, mode, observer);
        }
        let scores = self.transform_prepared(&Observed::new(prepared.view())?, mode, None, observer)?.scores;
        let mut fitted = multiply(&scores, &self.fit.model.basis(mode)?.t());
        self.method.loss().to_means(&mut fitted);
        Ok(Explained { residual: &prepared - fold(fitted.view(), mode, prepared.shape())?, scores })
    }

    /// The leverage and the residual of each sample along `mode` of the `data` that was fitted, and which are outlying.
    ///
    /// # Errors
    /// If there is no such mode, or the data does not have the model's shape.
    pub fn influence<T: Real>(
        &self,
        data: &Observed<T>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Influence> {
        let shape = self.fit.model.shape();
        let mut leverage = self.fit.model.leverage(mode)?.to_vec();
        ensure_shape("the data that was fitted", data.shape(), &shape)?;
        let measure = |sample: usize| -> Result<[f64; 2]> {
            let mut ranges: Vec<_> = shape.iter().map(|&size| 0..size).collect();
            ranges[mode] = sample..sample + 1;
            let mut fitted = self.fit.model.block(&ranges)?;
            self.method.loss().to_means(&mut fitted);
            let mut values: ArrayD<f64> = cast(&data.block(ranges.clone()).values());
            self.preprocessing.apply(&ranges, &mut values);
            Ok([root_mean_square(values.view()), root_mean_square((fitted - values).view())])
        };
        let measured = threads::map(0..shape[mode], measure, &mut || check(observer))?;
        let measured: Vec<[f64; 2]> = measured.into_iter().collect::<Result<_>>()?;
        let known = || measured.iter().filter(|[_, residual]| !residual.is_nan());
        let least = (EXACT * median(known().map(|own| own[0]).collect())).max(f64::MIN_POSITIVE);
        let logarithms: Vec<f64> = known().map(|own| own[1].max(least).ln()).collect();
        let centre = median(logarithms.clone());
        let deviation = DEVIATIONS_PER_MEDIAN * median(logarithms.iter().map(|own| (own - centre).abs()).collect());
        let residual_limit = centre.exp() * (DEVIATIONS * deviation).exp().max(TIMES_THE_MEDIAN);

        let residual: Vec<f64> = measured.iter().map(|own| own[1]).collect();
        leverage.iter_mut().zip(&residual).filter(|(_, own)| own.is_nan()).for_each(|(own, _)| *own = f64::NAN);
        let mean = leverage.iter().copied().map(fused::or_zero).sum::<f64>() / logarithms.len() as f64;
        let leverage_limit = HIGH_LEVERAGE.max(TIMES_THE_MEAN * mean);
        let is_outlying = |&sample: &usize| leverage[sample] > leverage_limit || residual[sample] > residual_limit;
        let outlying = (0..shape[mode]).filter(is_outlying).collect();
        Ok(Influence { leverage, residual, leverage_limit, residual_limit, outlying })
    }
}

impl Form {
    /// The scores of the samples along `mode` that were fitted.
    pub(super) fn scores(&self, mode: usize) -> Array2<f64> {
        match self {
            Self::Tucker(model) => model.scores(mode),
            Self::Cp(model) => model.scores(mode),
            Self::Parafac2(model) => model.scores.clone(),
        }
    }

    /// Entries of a sample × components. For PARAFAC2, the entries of a slice that is projected onto its profiles.
    pub(super) fn basis(&self, mode: usize) -> Result<Array2<f64>> {
        match self {
            Self::Tucker(model) => model.basis(mode),
            Self::Cp(model) => model.basis(mode),
            Self::Parafac2(Parafac2 { weights, loadings, root, .. }) => {
                Ok(column_products([root.view(), loadings.view()].into_iter(), weights.len()) * weights)
            }
        }
    }
}

/// Samples × rows × columns, cut to so many rows or padded to them with NaN.
pub(super) fn with_rows<T: Real>(samples: ArrayViewD<T>, rows: usize) -> ArrayD<T> {
    let shared = (0..rows.min(samples.shape()[1])).into();
    let mut resized = ArrayD::from_elem(vec![samples.shape()[0], rows, samples.shape()[2]], T::nan());
    resized.slice_axis_mut(Axis(1), shared).assign(&samples.slice_axis(Axis(1), shared));
    resized
}
