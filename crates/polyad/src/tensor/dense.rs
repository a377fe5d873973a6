//! The values of a tensor that lies whole in memory, for work that takes its samples apart.

use ndarray::{ArrayD, Axis, CowArray, IxDyn};
use polyad_linalg::{Real, elements, fused};

use super::checked::Place;
use super::pass::Reading;
use super::{Observed, Tensor};
use crate::{Error, Result};

/// An array with NaN in every hole, and its weights.
pub struct Dense<'a, T> {
    pub values: CowArray<'a, T, IxDyn>,
    pub weights: Option<CowArray<'a, T, IxDyn>>,
}

impl<T: Real> Tensor<'_, T> {
    /// Its values, if it is a dense array in memory. They are copied only if a mask or weights hide some.
    pub(crate) fn dense(&self) -> Option<Dense<'_, T>> {
        let Place::Memory(memory) = &self.place else { return None };
        let values = if memory.mask.is_none() && memory.weights.is_none() {
            memory.values.view().into()
        } else {
            let whole = self.shape().iter().map(|&size| 0..size).collect();
            memory.block(whole, Reading { scale: 1.0, filled: None }).values().into_owned().into()
        };
        Some(Dense { values, weights: memory.weights.as_ref().map(|weights| weights.view().into()) })
    }

    /// [`Self::dense`], or a refusal on behalf of `work`.
    pub(crate) fn dense_for(&self, work: &str) -> Result<Dense<'_, T>> {
        self.dense().ok_or_else(|| {
            Error::Invalid(format!("{work} needs a dense array in memory, and this data is sparse or out of core"))
        })
    }

    /// The slices of `mode` in which something is observed.
    pub(crate) fn observed_slices(&self, mode: usize) -> Vec<usize> {
        (0..self.shape()[mode]).filter(|&index| self.counts()[mode][index] > 0).collect()
    }
}

impl<T: Real> Dense<'_, T> {
    /// A copy of these slices of `mode`.
    pub fn select(&self, mode: usize, slices: &[usize]) -> Dense<'static, T> {
        let own = |array: &CowArray<T, IxDyn>| -> ArrayD<T> { array.select(Axis(mode), slices) };
        Dense { values: own(&self.values).into(), weights: self.weights.as_ref().map(|weights| own(weights).into()) }
    }

    pub fn observe(&self) -> Result<Observed<'_, T>> {
        Observed::with(self.values.view(), None, self.weights.as_ref().map(|weights| weights.view()))
    }
}

/// The root mean square of the values that are not holes; NaN if there is none.
pub fn root_mean_square<T: Real>(values: ndarray::ArrayViewD<T>) -> f64 {
    let count = values.len();
    let magnitude = fused::magnitude(&elements(values));
    if magnitude.holes == count { f64::NAN } else { magnitude.norm / ((count - magnitude.holes) as f64).sqrt() }
}

/// The root mean square of each slice of `mode`.
pub fn slice_sizes<T: Real>(values: ndarray::ArrayViewD<T>, mode: usize) -> ndarray::Array1<f64> {
    polyad_linalg::threads::collect(values.axis_iter(Axis(mode)), root_mean_square).into()
}
