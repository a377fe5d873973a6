//! Centred samples, and their leading singular vectors.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Real, Spectrum, cast, multiply, threads};

use crate::decompose::tucker::{Accuracy, Keep, mode_spectrum};
use crate::solve::Observer;
use crate::tensor::norm;
use crate::tensor::runner::Runner;
use crate::{Observed, Result};

/// Under so many singular values, there is no bulk of noise for [`signal_rank`] to compare with.
pub const FEW_VALUES: usize = 16;
/// The optimal hard threshold of a square matrix, in medians of its singular values (Gavish and Donoho 2014).
const HARD_THRESHOLD: f64 = 2.86;
/// A singular value under this share of the largest is no signal, even in data without noise.
const NEGLIGIBLE: f64 = 1e-3;
/// A singular value within so many roundings of the largest may be the error of the factorisation.
const ROUNDINGS: f64 = 100.0;
/// Samples are summed in batches of about so many values, which fit the cache, but of at least so many samples.
const BATCH_VALUES: usize = 1 << 16;
const LEAST_BATCH: usize = 16;
/// The rows whose residual is formed at a time.
const RESIDUAL_ROWS: usize = 256;

/// The squared residual below which `total` less the explained squares has lost over half its digits.
pub fn cancellation<T: Real>(total: f64) -> f64 {
    10.0 * T::EPSILON.sqrt() * total
}

/// A bound on the singular values of a matrix of independent errors of size `rounding`, which are about
/// `rounding` · (√rows + √columns) at most.
pub fn rounding_floor(rounding: f64, rows: usize, columns: usize) -> f64 {
    4.0 * rounding * ((rows + columns) as f64).sqrt()
}

/// The mean of some samples, in the data's [unit](crate::Tensor::unit). That of a constant feature is exact.
pub fn mean_of<T: Real>(data: &Observed<T>, samples: Range<usize>) -> Array1<f64> {
    let scale = data.unit().recip();
    let first = data.rows(samples.start..samples.start + 1, |value| value * scale).remove_axis(Axis(0));
    let batch = BATCH_VALUES.div_ceil(first.len()).max(LEAST_BATCH);
    let sums = threads::collect(samples.clone().step_by(batch), |start| {
        data.sum_less(start..samples.end.min(start + batch), scale, &first)
    });
    sums.into_iter().fold(first, |mean, sum| mean + sum / samples.len() as f64)
}

/// Samples less their mean, as rows and in units near their largest value.
pub struct Centred<T> {
    pub rows: Array2<T>,
    pub mean: Array1<f64>,
    /// The size below which a value of `rows` may be the input's rounding.
    pub rounding: f64,
}

impl<T: Real> Centred<T> {
    pub fn new<U: Real>(data: &Observed<U>) -> Self {
        let count = data.shape()[0];
        let mean = mean_of(data, 0..count);
        let rows = data.rows_less(0..count, data.unit().recip(), &mean);
        Self { rows, mean, rounding: U::EPSILON.max(T::EPSILON) }
    }

    /// The leading components that stand above rounding, up to `count` of them.
    pub fn components(&self, count: usize, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
        let (samples, length) = self.rows.dim();
        let all = leading(self.rows.view(), Keep::Rank(count.min(samples - 1).max(1)), seed, observer)?;
        let floor = rounding_floor(self.rounding, samples, length).max(ROUNDINGS * self.rounding * all.values[0]);
        let rank = all.values.iter().filter(|&&value| value > floor).count();
        Ok(all.leading(rank))
    }

    /// The relative error of keeping only these components, given the sum of the squares of all rows.
    pub fn unexplained(&self, kept: &Spectrum, total: f64) -> f64 {
        if kept.values.len() >= self.rows.ncols().min(self.rows.nrows() - 1) || total == 0.0 {
            return 0.0;
        }
        let mut left = total - kept.values.pow2().sum();
        // Where the difference has cancelled, the residual itself is taken.
        if left < cancellation::<T>(total) {
            let basis: Array2<T> = cast(&kept.vectors);
            let miss = |rows: ArrayView2<T>| norm(&(multiply(&multiply(&rows, &basis), &basis.t()) - rows)).powi(2);
            left = self.rows.axis_chunks_iter(Axis(0), RESIDUAL_ROWS).map(miss).sum();
        }
        (left / total).sqrt()
    }
}

/// The largest singular values of `rows` and their right vectors, to [`Accuracy::Enough`].
pub fn leading<T: Real>(rows: ArrayView2<T>, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
    let data = Observed::new(rows)?;
    Ok(mode_spectrum(&mut Runner::around(&data, 1.0), 1, keep, Accuracy::Enough { seed }, observer)?.0)
}

/// How many of the singular values stand out from a bulk of noise; at least one.
pub fn signal_rank(values: &[f64]) -> usize {
    let floor = HARD_THRESHOLD * crate::score::median(values.to_vec());
    values.iter().filter(|&&value| value > floor.max(NEGLIGIBLE * values[0])).count().max(1)
}
