//! Fitting new samples, with their own holes and outliers, to a fixed basis.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use polyad_linalg::{Cholesky, Real, cast, fused, gram, multiply};

use super::nnls::nnls;
use crate::Result;
pub use crate::score::noise::DEVIATIONS_PER_MEDIAN;
use crate::score::{Ties, even_sample, median};

/// Samples that are best fitted together.
pub const BATCH: usize = 16;
/// A robust fit leaves out the entries beyond so many standard deviations, round after round. It ends when the deviation
/// no longer falls to this share of itself, or after so many rounds.
const TRIMMED_AT: f64 = 3.0;
const FALLING: f64 = 0.9;
const MOST_ROUNDS: usize = 50;
/// The squared deviation counts as at most this in a ridge, which keeps the equations finite.
const LARGEST_VARIANCE: f64 = 1e30;
/// So many residuals are always enough for a median.
const ENOUGH_RESIDUALS: usize = 128;
/// No deviation is below so many rounding errors of the fitted values.
const ROUNDING_ERRORS: f64 = 100.0;

/// Least squares on the inliers of each sample.
pub struct Regression<T> {
    /// One row for each entry of a sample. An entry that the basis knows nothing of has a row of zeros.
    basis: Array2<T>,
    products: Array2<f64>,
    unknown: Vec<usize>,
    /// Whether to leave out, round after round, the entries that are over three deviations from the fit.
    robust: bool,
    /// The ridge, as a multiple of the sample's squared deviation from the fit. That starts at one, so with samples
    /// of size one the first round fits only the strongest components, and cannot hide a large error.
    pub ridge: f64,
    /// Whether the coefficients must not be negative.
    pub nonnegative: bool,
    /// An L1 penalty on coefficients that are not negative.
    pub penalty: f64,
    /// The ties of the samples' values.
    pub ties: Ties,
}

pub struct Regressed<T> {
    /// Samples × components. NaN for a sample with nothing observed.
    pub coefficients: Array2<f64>,
    /// The coefficients times the basis; NaN at entries that the basis does not know.
    pub fitted: Array2<T>,
}

impl<T: Real> Regression<T> {
    /// `basis` has one row for each entry of a sample, and NaN where nothing is known.
    pub fn new(basis: ArrayView2<T>, robust: bool) -> Self {
        let unknown = (0..basis.nrows()).filter(|&row| basis.row(row).iter().any(|value| value.is_nan())).collect();
        let basis = basis.as_standard_layout().mapv(fused::or_zero);
        Self {
            products: gram(&cast(&basis.t())),
            basis,
            unknown,
            robust,
            ridge: 0.0,
            nonnegative: false,
            penalty: 0.0,
            ties: Ties::NONE,
        }
    }

    /// Fits each row of `samples`, in which NaN is a hole.
    pub fn fit(&self, samples: ArrayView2<T>) -> Result<Regressed<T>> {
        let mut samples = samples.as_standard_layout().into_owned();
        self.unknown.iter().for_each(|&entry| samples.column_mut(entry).fill(T::nan()));
        let count = samples.nrows();
        let components = self.basis.ncols();
        let mut coefficients = Array2::zeros((count, components));
        let mut deviations = Array1::<f64>::ones(count);
        let mut inliers = samples.clone();
        let mut fitted = Array2::zeros(samples.dim());
        let mut active: Vec<usize> = (0..count).collect();
        for round in 0..MOST_ROUNDS {
            let right: Array2<f64> =
                cast(&multiply(&inliers.select(Axis(0), &active).mapv_into(fused::or_zero), &self.basis));
            for (&sample, right) in active.iter().zip(right.rows()) {
                let solution = self.solve(
                    inliers.row(sample),
                    right,
                    self.ridge * deviations[sample].powi(2).min(LARGEST_VARIANCE),
                )?;
                coefficients.row_mut(sample).assign(&solution);
            }
            let fresh = multiply(&cast(&coefficients.select(Axis(0), &active)), &self.basis.t());
            let mut fresh = fresh.rows().into_iter();
            active.retain(|&sample| {
                fitted.row_mut(sample).assign(&fresh.next().expect("one row for each active sample"));
                if !self.robust {
                    return false;
                }
                let values = samples.row(sample);
                let fit = fitted.row(sample);
                let before = std::mem::replace(&mut deviations[sample], deviation(values, fit, components, &self.ties));
                let limit = T::of(TRIMMED_AT * deviations[sample]);
                let kept = |(&value, &fit): (&T, &T)| if (value - fit).abs() > limit { T::nan() } else { value };
                inliers
                    .row_mut(sample)
                    .iter_mut()
                    .zip(values.iter().zip(&fit).map(kept))
                    .for_each(|(inlier, kept)| *inlier = kept);
                round == 0 || deviations[sample] < FALLING * before
            });
            if active.is_empty() {
                break;
            }
        }
        self.unknown.iter().for_each(|&entry| fitted.column_mut(entry).fill(T::nan()));
        Ok(Regressed { coefficients, fitted })
    }

    /// Solves the normal equations over the entries of `inliers` that are not NaN, built from whichever set is smaller.
    fn solve(&self, inliers: ArrayView1<T>, right: ArrayView1<f64>, ridge: f64) -> Result<Array1<f64>> {
        let entries = |lost: bool| -> Vec<usize> {
            inliers.iter().enumerate().filter(|(_, value)| value.is_nan() == lost).map(|(entry, _)| entry).collect()
        };
        let products = |entries: &[usize]| -> Array2<f64> { cast(&gram(&self.basis.select(Axis(0), entries).t())) };
        let lost = entries(true);
        if lost.len() == inliers.len() {
            return Ok(Array1::from_elem(right.len(), f64::NAN));
        }
        let mut normal =
            if 2 * lost.len() <= inliers.len() { &self.products - products(&lost) } else { products(&entries(false)) };
        normal
            .diag_mut()
            .scaled_add(if lost.is_empty() { f64::EPSILON } else { 4.0 * T::EPSILON }, &self.products.diag());
        normal.diag_mut().mapv_inplace(|value| value + ridge);
        let mut solution = Array1::zeros(right.len());
        if self.nonnegative {
            nnls(normal.view(), (&right - self.penalty).view(), solution.view_mut())?;
        } else {
            solution.assign(&right);
            Cholesky::ridged(&normal, 0.0)?.solve_rows(solution.view_mut().insert_axis(Axis(0)));
        }
        Ok(solution)
    }
}

/// The standard deviation of the inliers' residuals, from the median of an even sample of them, and never below rounding.
fn deviation<T: Real>(values: ArrayView1<T>, fitted: ArrayView1<T>, components: usize, ties: &Ties) -> f64 {
    let sampled = even_sample(values.len(), |entry| {
        Some((values[entry].wide(), fitted[entry].wide())).filter(|&(value, _)| ties.informs(value))
    });
    let size = (sampled.iter().map(|(_, fit)| fit * fit).sum::<f64>() / sampled.len().max(1) as f64).sqrt();
    // With few entries for each component the fit can pass through most of them, and the median says too little.
    let too_few = sampled.len() < ENOUGH_RESIDUALS.min(2 * components + 2);
    let misses = sampled.iter().map(|(value, fit)| (value - fit).abs()).collect();
    if too_few {
        f64::INFINITY
    } else {
        (DEVIATIONS_PER_MEDIAN * median(misses)).max(ROUNDING_ERRORS * T::EPSILON * size).max(ties.least_scale())
    }
}
