//! The CP form: a sum of outer products.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, s};
use polyad_linalg::{Real, cast, fused, gram, multiply};
use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::form::totals_of_scores;
use super::{Factored, Pointwise, Totals, column_products, reshaped};
use crate::Result;
use crate::error::{ensure, ensure_shape};

/// The tensor Σᵣ `weights`ᵣ · aᵣ ∘ bᵣ ∘ …, where aᵣ is column r of the first factor.
///
/// In a fitted model the columns have unit length and the weights fall. The entry of largest size in each column
/// is positive, except in the first mode, which carries the sign. Fixed columns and constraints come before these rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cp<T> {
    /// The size of each component.
    pub weights: Array1<T>,
    /// For each mode, a matrix of size × rank.
    pub factors: Vec<Array2<T>>,
}

/// Where to cut the modes in two so that the larger side has the fewest entries.
pub(crate) fn balanced_split(shape: &[usize]) -> usize {
    let larger = |&split: &usize| shape[..split].iter().product::<usize>().max(shape[split..].iter().product());
    (1..shape.len()).rev().min_by_key(larger).unwrap_or(1)
}

impl<T: Real> Factored<T> for Cp<T> {
    fn shape(&self) -> Vec<usize> {
        self.factors.iter().map(Array2::nrows).collect()
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            !self.factors.is_empty() && !self.factors.iter().any(Array2::is_empty),
            "a CP model needs factors that are not empty"
        );
        self.factors
            .iter()
            .try_for_each(|factor| ensure_shape("a factor", factor.shape(), &[factor.nrows(), self.weights.len()]))
    }

    fn block_within(&self, ranges: &[Range<usize>]) -> ArrayD<T> {
        let shape: Vec<usize> = ranges.iter().map(Range::len).collect();
        let side = |modes: Range<usize>| {
            column_products(
                modes.map(|mode| self.factors[mode].slice(s![ranges[mode].clone(), ..])),
                self.weights.len(),
            )
        };
        let split = balanced_split(&shape);
        reshaped(multiply(&(side(0..split) * &self.weights), &side(split..shape.len()).t()), shape)
    }
}

impl<T: Real> Pointwise for Cp<T> {
    fn values_at(&self, entries: &Entries) -> Vec<f64> {
        let Cp { weights, mut factors } = self.cast::<f64>();
        factors[0] *= &weights;
        entries.cp_values(&factors)
    }

    fn slice_totals(&self, mode: usize, unit: f64) -> Vec<Totals> {
        let Cp { weights, mut factors } = self.cast::<f64>();
        factors.iter_mut().for_each(|factor| factor.mapv_inplace(fused::or_zero));
        totals_of_scores(
            &(&factors[mode] * &(weights / unit)),
            &Cp::sums_without(&factors, mode),
            &Cp::gram_without(&factors, mode),
        )
    }
}

impl<T: Real> Cp<T> {
    /// The same model in another precision.
    pub fn cast<U: Real>(&self) -> Cp<U> {
        Cp { weights: cast(&self.weights), factors: self.factors.iter().map(|factor| cast(factor)).collect() }
    }
}

impl Cp<f64> {
    /// The model that these factors give, with the lengths of their columns moved into the weights.
    pub(crate) fn normalized(mut factors: Vec<Array2<f64>>) -> Self {
        let mut weights = Array1::ones(factors[0].ncols());
        for factor in &mut factors {
            let lengths = column_lengths(factor.view());
            *factor *= &lengths.mapv(|length| if length > 0.0 { length.recip() } else { 0.0 });
            weights *= &lengths;
        }
        Self { weights, factors }
    }

    /// For each component, the product of the lengths of its columns in all modes but one.
    pub(crate) fn lengths_without(factors: &[Array2<f64>], mode: usize) -> Array1<f64> {
        let others = factors.iter().enumerate().filter(|&(other, _)| other != mode);
        others.fold(Array1::ones(factors[0].ncols()), |product, (_, factor)| product * column_lengths(factor.view()))
    }

    /// The column sums of the Khatri-Rao product of all factors but one.
    pub(crate) fn sums_without(factors: &[Array2<f64>], mode: usize) -> Array1<f64> {
        let others = factors.iter().enumerate().filter(|&(other, _)| other != mode);
        others.fold(Array1::ones(factors[0].ncols()), |product, (_, factor)| product * factor.sum_axis(Axis(0)))
    }

    /// The Gram matrix of that product.
    pub(crate) fn gram_without(factors: &[Array2<f64>], mode: usize) -> Array2<f64> {
        let rank = factors[0].ncols();
        let others = factors.iter().enumerate().filter(|&(other, _)| other != mode);
        others.fold(Array2::ones((rank, rank)), |product, (_, factor)| product * gram(&factor.t()))
    }

    /// The factors with each weight shared evenly among them.
    pub(crate) fn balanced(self) -> Vec<Array2<f64>> {
        let share = self.weights.powf(1.0 / self.factors.len() as f64);
        self.factors.into_iter().map(|factor| factor * &share).collect()
    }

    /// For each component of this model and each of `other`, the cosine between the two as tensors.
    pub(crate) fn congruences(&self, other: &Self) -> Array2<f64> {
        let cosines = self.factors.iter().zip(&other.factors).map(|(own, other)| multiply(&own.t(), other));
        cosines.fold(Array2::ones((self.weights.len(), other.weights.len())), |product, cosines| product * cosines)
    }

    /// The norm of the tensor, for a model whose columns have unit length.
    pub(crate) fn norm(&self) -> f64 {
        let largest = self.weights.fold(f64::MIN_POSITIVE, |largest, &weight| largest.max(weight));
        let weights = &self.weights / largest;
        largest * weights.dot(&self.congruences(self).dot(&weights)).max(0.0).sqrt()
    }

    /// The model's values at the rows of `indices`.
    pub(crate) fn at(&self, indices: &Array2<usize>) -> Array1<f64> {
        let rows = self
            .factors
            .iter()
            .zip(indices.columns())
            .map(|(factor, indices)| factor.select(Axis(0), &indices.to_vec()));
        rows.reduce(|product, rows| product * rows).expect("a tensor has a mode").dot(&self.weights)
    }
}

fn column_lengths(matrix: ArrayView2<f64>) -> Array1<f64> {
    let mut squares = Array1::<f64>::zeros(matrix.ncols());
    matrix.rows().into_iter().for_each(|row| squares.zip_mut_with(&row, |sum, value| *sum += value * value));
    squares.sqrt()
}
