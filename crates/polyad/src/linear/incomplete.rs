//! PCA and NMF of samples that have missing values, by [`cp`] on the matrix of samples.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};
use polyad_linalg::{Real, fused, multiply, threads};

use super::nmf::NmfOptions;
use super::parts::{Parts, shortfall};
use super::pca::{self, PcaOptions};
use crate::decompose::cp::cp_with_prior;
use crate::decompose::rank::cp_unknowns;
use crate::decompose::regress::{BATCH, Regression};
use crate::decompose::{Constraint, CpOptions, Rank, Start, cp};
use crate::error::ensure;
use crate::solve::{Observer, Report, Warning, check};
use crate::tensor::{Factored, norm};
use crate::{Observed, Result};

/// Each sample has its own normal equations, whose cost grows as the square of the rank. So PCA fills holes from at most
/// this many components, and a search for a number of components ends here.
const MOST_COMPONENTS: usize = 32;
/// The noise is at least this share of the variance, so that a sample with few values still has codes.
const LEAST_NOISE: f64 = 1e-12;

/// The samples as rows, in the model's `unit`s, with NaN in the holes.
fn rows<T: Real>(data: &Observed<T>, unit: f64) -> Array2<f64> {
    data.rows(0..data.shape()[0], |value| value / unit)
}

/// Keeps the warnings of a CP fit that also hold for the linear model.
fn carried_over(report: &mut Report) {
    use Warning::{Degenerate, EmptySlices, NoStructure, RankCeiling};
    report.warnings.retain(|warning| {
        !matches!(warning, Degenerate { .. } | RankCeiling { .. } | EmptySlices { .. } | NoStructure)
    });
}

/// Fills the holes from the mean plus a model of low rank, which is fitted to the observed values, and takes the PCA.
pub fn pca<T: Real>(data: &Observed<T>, options: &PcaOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    options.validate()?;
    let mut rows = rows(data, data.unit());
    let counts = rows.mapv(|value| f64::from(!value.is_nan())).sum_axis(Axis(0));
    let means = rows.mapv(fused::or_zero).sum_axis(Axis(0)) / counts.mapv(|count| count.max(1.0));
    let centred = &rows - &means;
    let can_be_fitted = |&rank: &usize| rank <= MOST_COMPONENTS && cp_unknowns(rows.shape(), rank + 1) <= data.count();
    let mut filling = CpOptions { restarts: Some(1), seed: options.seed, ..CpOptions::default() };
    match options.components.filter(can_be_fitted) {
        // A component that is the same in all samples corrects the means for what is missing.
        Some(rank) => {
            filling.rank = Rank::All(rank + 1);
            filling.init = Some(Start { core: None, factors: vec![Some(Array2::ones((rows.nrows(), 1))), None] });
            filling.fixed = vec![0.into()];
        }
        None => filling.max_rank = Some(MOST_COMPONENTS),
    }
    let fit = cp_with_prior(&*Observed::new(centred.view())?, &filling, 1.0, observer)?;
    let estimates = fit.model.to_tensor()?.mapv_into(fused::or_zero) + &means;
    let observed = rows.clone();
    rows.iter_mut().zip(estimates).filter(|(value, _)| value.is_nan()).for_each(|(value, estimate)| *value = estimate);

    let empty = data.empty_slices(0);
    let kept: Vec<usize> = (0..rows.nrows()).filter(|sample| empty.binary_search(sample).is_err()).collect();
    ensure!(kept.len() > 1, "pca needs more than 1 sample with an observed value");
    let complete = rows.select(Axis(0), &kept);
    let complete = Observed::new(complete.view())?;
    let (mut parts, own) = pca::fit(&complete, options, observer)?;
    parts.rescale(complete.unit());

    let mut report = Report { rank_choice: None, ..fit.report };
    carried_over(&mut report);
    report.warnings.extend(own.warnings);
    let deviations = &observed - &parts.mean;
    let codes = multiply(&(rows - &parts.mean), &parts.components.t());
    let left = multiply(&codes, parts.patterns.as_ref().unwrap_or(&parts.components)) - &deviations;
    report.relative_error =
        norm(&left.mapv(fused::or_zero)) / norm(&deviations.mapv(fused::or_zero)).max(f64::MIN_POSITIVE);
    blank_unobserved(&mut parts, &counts, &empty, &mut report);
    Ok((parts, report))
}

/// Minimises NMF's objective over the observed values.
pub fn nmf<T: Real>(data: &Observed<T>, options: &NmfOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    options.validate()?;
    let rows = rows(data, data.unit());
    let fitting = CpOptions {
        rank: options.components.map_or(Rank::Auto, |rank| Rank::All(rank.min(rows.nrows()).min(rows.ncols()))),
        nonnegative: true,
        constraints: vec![(0, Constraint::L1(Some(options.penalty(data.unit()))))],
        max_rank: Some(MOST_COMPONENTS),
        stopping: options.stopping_or_default(),
        seed: options.seed,
        ..CpOptions::default()
    };
    let mut fit = cp(&Observed::new(rows.view())?, &fitting, observer)?;
    carried_over(&mut fit.report);
    let found = fit.model.weights.len();
    fit.report.warnings.extend(shortfall(options.components.unwrap_or(0), found)?);
    let count = rows.nrows() as f64;
    let total = (data.norm() / data.unit()).powi(2) / data.fraction() / count;
    let components = fit.model.factors[1].t().as_standard_layout().mapv(fused::or_zero);
    let mut parts = Parts::new(Array1::zeros(rows.ncols()), components, fit.model.weights.pow2() / count, total);
    let counts = rows.mapv(|value| f64::from(!value.is_nan())).sum_axis(Axis(0));
    blank_unobserved(&mut parts, &counts, &data.empty_slices(0), &mut fit.report);
    Ok((parts, fit.report))
}

/// Puts NaN in the features of which no value is observed, and warns of those and of the empty samples.
fn blank_unobserved(parts: &mut Parts, counts: &Array1<f64>, empty_samples: &[usize], report: &mut Report) {
    let features: Vec<usize> = (0..counts.len()).filter(|&feature| counts[feature] == 0.0).collect();
    for &feature in &features {
        parts.mean[feature] = f64::NAN;
        parts.patterns.iter_mut().chain([&mut parts.components]).for_each(|own| own.column_mut(feature).fill(f64::NAN));
    }
    report
        .warnings
        .extend((!empty_samples.is_empty()).then(|| Warning::EmptySamples { indices: empty_samples.to_vec() }));
    report.warnings.extend((!features.is_empty()).then_some(Warning::EmptySlices { mode: 1, indices: features }));
}

/// Runs `work` on each batch of samples, less their mean, and stacks the codes that it gives.
fn in_batches<T: Real>(
    data: &Observed<T>,
    parts: &Parts,
    unit: f64,
    work: impl Fn(ArrayView2<f64>) -> Result<Array2<f64>> + Sync,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let count = data.shape()[0];
    let mut codes = Array2::zeros((count, parts.components.nrows()));
    let batches = codes.axis_chunks_iter_mut(Axis(0), BATCH).zip((0..count).step_by(BATCH));
    let code = |(mut codes, start): (ndarray::ArrayViewMut2<f64>, usize)| {
        let samples = data.rows_less(start..start + codes.nrows(), unit.recip(), &parts.mean);
        work(samples.view()).map(|own| codes.assign(&own))
    };
    threads::map(batches, code, &mut || check(observer))?.into_iter().collect::<Result<()>>()?;
    Ok(codes)
}

/// The codes of samples whose holes are filled as probabilistic PCA expects (Tipping and Bishop 1999).
pub fn pca_codes<T: Real>(
    data: &Observed<T>,
    parts: &Parts,
    unit: f64,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let (kept, length) = parts.components.dim();
    let total = parts.strengths.sum() / parts.shares.sum().max(f64::MIN_POSITIVE);
    let noise = ((total - parts.strengths.sum()) / (length - kept).max(1) as f64).max(LEAST_NOISE * total);
    let patterns = parts.patterns.as_ref().unwrap_or(&parts.components);
    let lengths = patterns.map_axis(Axis(1), |pattern| norm(&pattern.mapv(fused::or_zero)).max(f64::MIN_POSITIVE));
    let deviations = parts.strengths.mapv(|variance| (variance - noise).max(0.0).sqrt());
    let mut regression = Regression::new((&patterns.t() * &(deviations / lengths)).view(), false);
    regression.ridge = noise;
    let directions: Array2<f64> = parts.components.t().mapv(fused::or_zero);
    let code = |samples: ArrayView2<f64>| {
        let fit = regression.fit(samples)?;
        let filled = Zip::from(&samples)
            .and(&fit.fitted)
            .map_collect(|&value, &fitted| if value.is_nan() { fused::or_zero(fitted) } else { value });
        // The coefficients are NaN for a sample with nothing observed, and then so are its codes.
        Ok(multiply(&filled, &directions) + fit.coefficients * 0.0)
    };
    in_batches(data, parts, unit, code, observer)
}

/// The codes that minimise NMF's objective over each sample's observed values.
pub fn nmf_codes<T: Real>(
    data: &Observed<T>,
    parts: &Parts,
    options: &NmfOptions,
    unit: f64,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let mut regression = Regression::new(parts.components.t(), false);
    regression.nonnegative = true;
    regression.penalty = options.penalty(unit);
    in_batches(data, parts, unit, |samples| Ok(regression.fit(samples)?.coefficients), observer)
}
