//! Some observed entries of a tensor, with their indices.

use ndarray::{Array1, Array2};
use polyad_linalg::Real;

use super::grid::Grid;
use super::{Tensor, unravel};
use crate::Result;
use crate::solve::Observer;

/// No more entries than this are looked at, however few of them are observed.
const MOST_DRAWS: usize = 1 << 20;

pub struct Sample {
    pub grid: Grid,
    /// One row for each entry.
    pub indices: Array2<usize>,
    pub values: Array1<f64>,
}

impl Sample {
    /// Those of the entries at `indices` that are observed.
    pub fn new(shape: &[usize], indices: &[Vec<usize>], values: Vec<f64>) -> Self {
        let observed = indices.iter().zip(&values).filter(|(_, value)| !value.is_nan());
        let flat: Vec<usize> = observed.flat_map(|(index, _)| index).copied().collect();
        let values: Array1<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
        let indices = Array2::from_shape_vec((values.len(), shape.len()), flat).expect("one index for each value");
        Self { grid: Grid::new(shape), indices, values }
    }

    /// The position of each entry in C order. It wraps round in a sparse tensor that has more cells than positions.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let position = |(mode, index): (usize, &usize)| index.wrapping_mul(self.grid.stride(mode));
        self.indices
            .rows()
            .into_iter()
            .map(move |index| index.iter().enumerate().map(position).fold(0, usize::wrapping_add))
    }
}

impl<T: Real> Tensor<'_, T> {
    /// About `wanted` observed entries, spread evenly over all slices. They depend only on the shape and the holes.
    pub(crate) fn sample(&self, wanted: usize, observer: &mut dyn Observer) -> Result<Sample> {
        if self.is_sparse() {
            return self.sample_of_sparse(wanted, observer);
        }
        let draws = ((wanted as f64 / self.fraction()) as usize).min(MOST_DRAWS);
        let positions = (0..self.entries()).step_by(even_step(self.entries(), draws, self.shape()));
        let indices: Vec<Vec<usize>> = positions.map(|position| unravel(position, self.shape())).collect();
        Ok(Sample::new(self.shape(), &indices, self.at(&indices, observer)?))
    }
}

/// A step that takes about `wanted` of the entries. It has no factor in common with any of `sizes`, so it meets every slice.
pub fn even_step(entries: usize, wanted: usize, sizes: &[usize]) -> usize {
    fn common_divisor(a: usize, b: usize) -> usize {
        if b == 0 { a } else { common_divisor(b, a % b) }
    }
    let least = (entries / wanted.max(1)).max(1);
    (least..).find(|&step| sizes.iter().all(|&size| common_divisor(step, size) == 1)).unwrap_or(1)
}
