//! What a repair returns.

use ndarray::{ArrayD, Zip};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::uncertainty::Multiples;
use crate::error::ensure;
use crate::score::Flagged;
use crate::{Report, Result};

/// What [`repair`](super::repair) chose, and how far to trust it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepairReport {
    /// The fit by which values were judged. Its error is on all observed entries, outliers included.
    #[serde(flatten)]
    pub fit: Report,
    /// The root mean square error to expect in the holes that were filled, in the data's units.
    pub held_out_rmse: f64,
    /// That error over the root mean square of the inliers.
    pub held_out_error: f64,
    /// The modes that were taken as ordered, smoothest first.
    pub ordered: Vec<usize>,
    /// The periods that were found, in steps.
    pub periods: Vec<usize>,
    /// The mode that has them.
    pub periodic_mode: Option<usize>,
    /// The mode whose slices each have their own level and scale.
    pub scaled_mode: Option<usize>,
    /// The share of the estimates that rests on the CP models, with or without kriging of their residuals.
    pub cp_share: f64,
    /// The share that rests on low-rank models of unfoldings.
    pub unfolding_share: f64,
    /// The share that comes from kriging the data itself. What is left comes from the slices' levels.
    pub kriging_share: f64,
    /// The highest rank of the CP models; 0 for a single series without a period.
    pub cp_rank: usize,
    /// The strength of their priors, averaged by their shares. 1 is the Bayesian ridge.
    pub ridge: f64,
    /// For each mode, the rank of the model of its unfolding, or its size if it has none.
    pub tucker_rank: Vec<usize>,
}

/// Data with its holes filled and its errors replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Repaired<T> {
    /// Observed inliers are exactly as they were.
    pub tensor: ArrayD<T>,
    /// True at each observed value that was replaced.
    pub outliers: ArrayD<bool>,
    /// Those values, with what replaced them, in C order.
    pub flagged: Vec<Flagged>,
    /// Values that are unusual but were left alone, in C order.
    pub anomalies: Vec<Flagged>,
    /// The root mean square error to expect at each entry: zero where it is as observed, and NaN where it stays empty.
    pub standard_errors: ArrayD<T>,
    /// How intervals follow from those.
    pub intervals: Intervals,
    /// What was chosen, and the error to expect.
    pub report: RepairReport,
}

/// How a value and its standard error give an interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    pub(super) multiples: Multiples,
    pub(super) nonnegative: bool,
}

impl Intervals {
    /// The lower and the upper ends of intervals that hold the true values with probability `level`.
    ///
    /// # Errors
    /// If `level` is not between 0 and 1, or the shapes differ.
    pub fn around<T: Real>(
        &self,
        values: ndarray::ArrayViewD<T>,
        standard_errors: ndarray::ArrayViewD<T>,
        level: f64,
    ) -> Result<[ArrayD<T>; 2]> {
        ensure!(
            level > 0.0 && level < 1.0,
            "the level of an interval must be between 0 and 1, such as 0.9, not {level}"
        );
        crate::error::ensure_shape("the array of standard errors", standard_errors.shape(), values.shape())?;
        Ok([-1.0, 1.0].map(|sign| {
            let multiple = T::of(sign * self.multiples.at(level));
            Zip::from(&values).and(&standard_errors).map_collect(|&value, &error| {
                let end = value + multiple * error;
                if self.nonnegative && error > T::zero() && end < T::zero() { T::zero() } else { end }
            })
        }))
    }
}

impl<T: Real> Repaired<T> {
    /// The lower and the upper ends of intervals that hold the true values with probability `level`.
    ///
    /// Both are the value itself where that is as observed.
    ///
    /// # Errors
    /// If `level` is not between 0 and 1.
    pub fn interval(&self, level: f64) -> Result<[ArrayD<T>; 2]> {
        self.intervals.around(self.tensor.view(), self.standard_errors.view(), level)
    }
}
