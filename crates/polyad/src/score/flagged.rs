//! The list of a fit's outliers.

use ndarray::{ArrayViewD, Dimension};
use polyad_linalg::Real;
use serde::Serialize;

use super::{Spread, median};

use crate::Result;
use crate::error::ensure_shape;
/// The most entries from which the noise is judged.
const SAMPLE: usize = 20_000;

/// An observed value that is far from its model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flagged {
    /// Where it is.
    pub index: Vec<usize>,
    /// What was observed.
    pub value: f64,
    /// What the model has there.
    pub estimate: f64,
    /// The first less the second, in standard deviations of the noise at the level of the estimate.
    pub score: f64,
}

/// The entries that `outliers` marks, in C order. `values` has NaN in its holes.
///
/// # Errors
/// If the shapes differ.
pub fn flagged<T: Real>(
    values: ArrayViewD<T>,
    estimate: ArrayViewD<T>,
    outliers: ArrayViewD<bool>,
) -> Result<Vec<Flagged>> {
    ensure_shape("the estimate", estimate.shape(), values.shape())?;
    ensure_shape("the array of outliers", outliers.shape(), values.shape())?;
    // An odd step is less likely to stay in one slice.
    let step = (values.iter().filter(|value| !value.is_nan()).count() / SAMPLE) | 1;
    let pairs = values.iter().zip(&estimate).filter(|(value, estimate)| !(**value - **estimate).is_nan());
    let (seen, fitted): (Vec<f64>, Vec<f64>) =
        pairs.step_by(step).map(|(value, estimate)| (value.wide(), estimate.wide())).unzip();
    let sizes: Vec<f64> = seen.iter().map(|value| value.abs()).filter(|&size| size > 0.0).collect();
    let spread = Spread::of(&seen, &fitted, if sizes.is_empty() { 1.0 } else { median(sizes) });
    let entry = |position: usize| {
        let index = crate::tensor::unravel(position, outliers.raw_dim().slice());
        let (value, estimate) = (values[&index[..]].wide(), estimate[&index[..]].wide());
        Flagged { index, value, estimate, score: 0.9 * (value - estimate) / spread.at(estimate) }
    };
    Ok(outliers.iter().enumerate().filter(|(_, outlier)| **outlier).map(|(position, _)| entry(position)).collect())
}
