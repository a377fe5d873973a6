//! The list of a fit's outliers.

use ndarray::{Array2, ArrayViewD, Axis};
use polyad_linalg::Real;
use serde::Serialize;

use super::limit::OutlierRule;
use crate::error::ensure_shape;
use crate::solve::{Loss, Silent};
use crate::tensor::unravel;
use crate::{Observed, Result};

/// An observed value that is far from its model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flagged {
    /// Where it is.
    pub index: Vec<usize>,
    /// What was observed.
    pub value: f64,
    /// What the model has there.
    pub estimate: f64,
    /// The first less the second, in standard deviations of the noise at that level and in those slices.
    pub score: f64,
}

/// The entries that `outliers` marks, in C order. `values` has NaN in its holes.
///
/// # Errors
/// If the shapes differ, or nothing is observed.
pub fn flagged<T: Real>(
    values: ArrayViewD<T>,
    estimate: ArrayViewD<T>,
    outliers: ArrayViewD<bool>,
) -> Result<Vec<Flagged>> {
    ensure_shape("the estimate", estimate.shape(), values.shape())?;
    ensure_shape("the array of outliers", outliers.shape(), values.shape())?;
    let estimates = |indices: &Array2<usize>| indices.map_axis(Axis(1), |index| estimate[&index.to_vec()[..]].wide());
    // What a mask hid may be infinite.
    let finite = values.mapv(|value| value.is_finite());
    let data = Observed::with(values.view(), Some(finite.view()), None)?;
    let rule = OutlierRule::fit(&data, Loss::Squares, &estimates, &mut Silent)?;
    let entry = |position: usize| {
        let index = unravel(position, values.shape());
        let value = values[&index[..]].wide();
        let estimate = estimate[&index[..]].wide();
        Flagged { score: rule.score(&index, value, estimate), index, value, estimate }
    };
    Ok(outliers.iter().enumerate().filter(|(_, outlier)| **outlier).map(|(position, _)| entry(position)).collect())
}
