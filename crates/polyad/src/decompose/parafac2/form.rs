//! The PARAFAC2 form.

use std::ops::Range;

use ndarray::{Array1, Array2, Array3, ArrayD, ArrayView2, Axis, s};
use polyad_linalg::{cast, dual_basis, multiply};

use crate::Result;
use crate::error::{ensure, ensure_shape};
use crate::tensor::Factored;

/// Slices that are each Bₖ · diag(`weights` ⊙ aₖ) · Cᵀ, where aₖ is a row of the scores and C the loadings.
///
/// In a fitted model all columns have unit length and the weights fall. As a tensor it is slices × rows × columns, with
/// NaN after the end of each shorter slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Parafac2 {
    /// The size of each component.
    pub weights: Array1<f64>,
    /// Slices × rank.
    pub scores: Array2<f64>,
    /// For each slice Bₖ, its rows × rank. A row in which nothing was observed is NaN.
    pub profiles: Vec<Array2<f64>>,
    /// Columns × rank.
    pub loadings: Array2<f64>,
    /// H, rank × rank: every BₖᵀBₖ is HᵀH.
    pub root: Array2<f64>,
    /// The rows of the tensor. No slice has more.
    pub rows: usize,
}

impl Parafac2 {
    /// The model of one slice.
    ///
    /// # Panics
    /// If there is no such slice.
    pub fn slice(&self, slice: usize) -> Array2<f64> {
        multiply(&(&self.profiles[slice] * &self.scores.row(slice) * &self.weights), &self.loadings.t())
    }

    /// For each slice Pₖ, such that Bₖ = PₖH. Its columns are orthonormal; with non-negative profiles, to the tolerance.
    ///
    /// # Errors
    /// If the root is not finite.
    pub fn projections(&self) -> Result<Vec<Array2<f64>>> {
        let inverse = dual_basis(&self.root)?.reversed_axes();
        Ok(self.profiles.iter().map(|own| multiply(own, &inverse)).collect())
    }

    /// Gives each slice that is shorter than its length rows of NaN at its end.
    pub(crate) fn extend_to(&mut self, lengths: impl Iterator<Item = usize>) {
        for (own, length) in self.profiles.iter_mut().zip(lengths).filter(|(own, length)| own.nrows() < *length) {
            let rest = Array2::from_elem((length - own.nrows(), own.ncols()), f64::NAN);
            *own = ndarray::concatenate![Axis(0), *own, rest];
        }
    }

    /// The profiles of all slices, one below another.
    pub(crate) fn stacked_profiles(&self) -> Array2<f64> {
        let parts: Vec<ArrayView2<f64>> = self.profiles.iter().map(|own| own.view()).collect();
        ndarray::concatenate(Axis(0), &parts).expect("they have the same columns")
    }

    /// The mean profile of each component, over the slices that reach each row.
    pub fn mean_profiles(&self) -> Array2<f64> {
        let mut sums = Array2::zeros((self.rows, self.weights.len()));
        let mut counts = Array2::<f64>::zeros((self.rows, 1));
        for (number, row) in self.profiles.iter().flat_map(|own| own.outer_iter().enumerate()) {
            if !row[0].is_nan() {
                sums.row_mut(number).scaled_add(1.0, &row);
                counts[[number, 0]] += 1.0;
            }
        }
        sums / counts
    }
}

impl<T: polyad_linalg::Real> Factored<T> for Parafac2 {
    fn shape(&self) -> Vec<usize> {
        vec![self.scores.nrows(), self.rows, self.loadings.nrows()]
    }

    fn validate(&self) -> Result<()> {
        let rank = self.weights.len();
        ensure!(rank > 0 && !self.loadings.is_empty(), "a PARAFAC2 model needs factors that are not empty");
        ensure_shape("the matrix of scores", self.scores.shape(), &[self.profiles.len(), rank])?;
        ensure_shape("the matrix of loadings", self.loadings.shape(), &[self.loadings.nrows(), rank])?;
        ensure_shape("the root", self.root.shape(), &[rank, rank])?;
        let fits = |own: &Array2<f64>| ensure_shape("a profile", own.shape(), &[own.nrows().min(self.rows), rank]);
        self.profiles.iter().try_for_each(fits)
    }

    fn block_within(&self, ranges: &[Range<usize>]) -> ArrayD<T> {
        let [slices, rows, columns] = [0, 1, 2].map(|mode| ranges[mode].clone());
        let loadings = &self.loadings.slice(s![columns.clone(), ..]) * &self.weights;
        let mut block = Array3::from_elem((slices.len(), rows.len(), columns.len()), T::nan());
        for (mut place, slice) in block.outer_iter_mut().zip(slices) {
            let length = self.profiles[slice].nrows();
            let profiles = self.profiles[slice].slice(s![rows.start.min(length)..rows.end.min(length), ..]);
            let values = multiply(&(&profiles * &self.scores.row(slice)), &loadings.t());
            place.slice_mut(s![..values.nrows(), ..]).assign(&cast(&values));
        }
        block.into_dyn()
    }
}
