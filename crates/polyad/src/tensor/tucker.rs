//! The Tucker form, and the singular value decomposition as its case of order two.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, Slice, s};
use polyad_linalg::{Real, Spectrum, cast, elements, fused, gram, left_singular, multiply, orthonormalize};
use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::form::totals_of_scores;
use super::product::{times, times_each};
use super::{Factored, Pointwise, Totals, unfolded};
use crate::Result;
use crate::error::{ensure, ensure_shape};

/// Sizes within this share are equal to single-precision rounding.
const EQUAL: f64 = 1e-5;

/// The tensor `core` ×₀ U₀ ×₁ U₁ ….
///
/// In a fitted model each factor has orthonormal columns, in order of importance, and the entry of largest
/// size in each column is positive. Fixed and non-negative factors are not orthonormal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tucker<T> {
    /// How the factors' columns interact.
    pub core: ArrayD<T>,
    /// For each mode, a matrix of size × rank; `None` for a mode that was left whole.
    pub factors: Vec<Option<Array2<T>>>,
}

impl<T: Real> Factored<T> for Tucker<T> {
    fn shape(&self) -> Vec<usize> {
        self.factors
            .iter()
            .zip(self.core.shape())
            .map(|(factor, &rank)| factor.as_ref().map_or(rank, Array2::nrows))
            .collect()
    }

    fn validate(&self) -> Result<()> {
        let order = self.core.ndim();
        ensure!(
            self.factors.len() == order,
            "a core of order {order} needs {order} factors, not {}",
            self.factors.len()
        );
        let is_empty = order == 0 || self.core.is_empty() || self.factors.iter().flatten().any(Array2::is_empty);
        ensure!(!is_empty, "a Tucker model needs a core and factors that are not empty");
        let mut factors =
            self.factors.iter().zip(self.core.shape()).filter_map(|(factor, &rank)| Some((factor.as_ref()?, rank)));
        factors.try_for_each(|(factor, rank)| ensure_shape("a factor", factor.shape(), &[factor.nrows(), rank]))
    }

    fn block_within(&self, ranges: &[Range<usize>]) -> ArrayD<T> {
        times_each(self.core_within(ranges), |mode| self.rows(mode, ranges)).into_owned()
    }
}

impl<T: Real> Pointwise for Tucker<T> {
    fn values_at(&self, entries: &Entries) -> Vec<f64> {
        entries.tucker_values(self)
    }

    fn slice_totals(&self, mode: usize, unit: f64) -> Vec<Totals> {
        let mut model = self.cast::<f64>().without_nan();
        model.core /= unit;
        let sums: Vec<Array2<f64>> = (0..model.factors.len())
            .map(|other| {
                model
                    .factor(other)
                    .map_or_else(|| Array1::ones(model.core.shape()[other]), |own| own.sum_axis(Axis(0)))
                    .insert_axis(Axis(0))
            })
            .collect();
        let sums = times_each(model.core.view(), |other| (other != mode).then(|| sums[other].view()));
        let sums: Array1<f64> = sums.iter().copied().collect();
        let slices = unfolded(model.core.view(), mode);
        let weighted = model.core_times_grams(mode);
        match &model.factors[mode] {
            Some(factor) => totals_of_scores(factor, &sums, &multiply(&slices, &weighted.t())),
            None => {
                let squares = (weighted * slices).sum_axis(Axis(1));
                sums.into_iter().zip(squares).map(|(sum, squares)| Totals { sum, squares }).collect()
            }
        }
    }
}

impl<T: Real> Tucker<T> {
    /// The same model in another precision.
    pub fn cast<U: Real>(&self) -> Tucker<U> {
        let factors = self.factors.iter().map(|factor| factor.as_ref().map(|factor| cast(factor))).collect();
        Tucker { core: cast(&self.core), factors }
    }

    pub(crate) fn factor(&self, mode: usize) -> Option<ArrayView2<'_, T>> {
        self.factors[mode].as_ref().map(|factor| factor.view())
    }

    /// The rows of a factor that a block needs.
    pub(crate) fn rows(&self, mode: usize, ranges: &[Range<usize>]) -> Option<ArrayView2<'_, T>> {
        Some(self.factor(mode)?.slice_move(s![ranges[mode].clone(), ..]))
    }

    /// The part of the core that a block needs.
    pub(crate) fn core_within(&self, ranges: &[Range<usize>]) -> ndarray::ArrayViewD<'_, T> {
        self.core.slice_each_axis(|axis| match self.factors[axis.axis.index()] {
            Some(_) => Slice::from(..),
            None => Slice::from(ranges[axis.axis.index()].clone()),
        })
    }

    /// The modes that have a factor.
    pub(crate) fn factored_modes(&self) -> Vec<usize> {
        (0..self.factors.len()).filter(|&mode| self.factors[mode].is_some()).collect()
    }
}

impl Tucker<f64> {
    /// The model's values at the rows of `indices`.
    pub(crate) fn at(&self, indices: &Array2<usize>) -> Array1<f64> {
        self.basis_at(indices, None).remove_axis(Axis(1))
    }

    /// For each row of `indices`, the core contracted with that cell's rows of all factors but the `kept` one.
    pub(crate) fn basis_at(&self, indices: &Array2<usize>, kept: Option<usize>) -> Array2<f64> {
        // With the whole modes first, an entry's part of the core is one run, which each factor's row then shortens.
        let (factored, whole): (Vec<usize>, Vec<usize>) =
            (0..self.factors.len()).filter(|&mode| Some(mode) != kept).partition(|&mode| self.factors[mode].is_some());
        let core = self.core.view().permuted_axes([&whole[..], &factored[..], kept.as_slice()].concat());
        let core = elements(core);
        let run: usize = factored.iter().chain(&kept).map(|&mode| self.core.shape()[mode]).product();
        let mut rows = Array2::zeros((indices.nrows(), kept.map_or(1, |mode| self.core.shape()[mode])));
        let mut part = Vec::new();
        for (index, mut out) in indices.outer_iter().zip(rows.outer_iter_mut()) {
            let start = whole.iter().fold(0, |start, &mode| start * self.core.shape()[mode] + index[mode]);
            part.clear();
            part.extend_from_slice(&core[start * run..][..run]);
            for &mode in &factored {
                let row = self.factor(mode).expect("it has a factor").index_axis_move(Axis(0), index[mode]);
                let length = part.len() / row.len();
                let (sums, rest) = part.split_at_mut(length);
                sums.iter_mut().for_each(|sum| *sum *= row[0]);
                rest.chunks_exact(length)
                    .zip(row.iter().skip(1))
                    .for_each(|(slice, &weight)| fused::add_scaled(sums, weight, slice));
                part.truncate(length);
            }
            out.assign(&ArrayView1::from(&part));
        }
        rows
    }

    /// The same model with zeros in the slices of which nothing is known.
    pub(crate) fn without_nan(mut self) -> Self {
        self.core
            .iter_mut()
            .chain(self.factors.iter_mut().flatten().flatten())
            .for_each(|own| *own = fused::or_zero(*own));
        self
    }

    /// The core times the Gram matrices of all factors but that of `mode`, unfolded along that mode.
    pub(crate) fn core_times_grams(&self, mode: usize) -> Array2<f64> {
        let of_other = |other: usize| self.factor(other).filter(|_| other != mode).map(|own| gram(&own.t()));
        let grams: Vec<_> = (0..self.factors.len()).map(of_other).collect();
        let product = times_each(self.core.view(), |other| grams[other].as_ref().map(|own| own.view()));
        unfolded(product.view(), mode).into_owned()
    }

    /// The same tensor with orthonormal factors. No factor may have more columns than rows.
    pub(crate) fn orthonormalized(mut self) -> Result<Self> {
        for (mode, factor) in self.factors.iter_mut().enumerate() {
            let Some(factor) = factor else { continue };
            let basis = orthonormalize(factor)?;
            self.core = times(self.core.view(), multiply(&basis.t(), factor).view(), mode);
            *factor = basis;
        }
        Ok(self)
    }

    /// Turns the basis of `mode` so that the core's slices along it are orthogonal and fall in size, and keeps
    /// the first `rank`. Returns their sizes and the turn. A mode that was whole gets a factor.
    pub(crate) fn align(&mut self, mode: usize, rank: usize) -> Result<Spectrum> {
        let turn = left_singular(&unfolded(self.core.view(), mode), rank)?;
        self.change_basis(mode, turn.vectors.view());
        Ok(turn)
    }

    /// Multiplies the factor of `mode`, if it has one, into the core, which leaves the mode whole.
    pub(crate) fn expand(&mut self, mode: usize) {
        if let Some(factor) = self.factors[mode].take() {
            self.core = times(self.core.view(), factor.view(), mode);
        }
    }

    /// Expresses `mode` in the orthonormal columns of `turn`.
    pub(crate) fn change_basis(&mut self, mode: usize, turn: ArrayView2<f64>) {
        self.core = times(self.core.view(), turn.t(), mode);
        self.factors[mode] = Some(self.factor(mode).map_or_else(|| turn.to_owned(), |factor| multiply(&factor, &turn)));
    }

    /// Makes the core of an aligned matrix diagonal even where singular values are equal.
    pub(crate) fn diagonalize(&mut self) -> Result<()> {
        let turn = orthonormalize(&unfolded(self.core.view(), 1))?;
        self.change_basis(1, turn.view());
        Ok(())
    }

    /// Makes the entry of largest size in each column of each factor positive.
    pub(crate) fn fix_signs(&mut self) {
        for (mode, factor) in self.factors.iter_mut().enumerate() {
            let Some(factor) = factor else { continue };
            let signs = column_signs(factor.view());
            *factor *= &signs;
            self.core
                .axis_iter_mut(Axis(mode))
                .zip(signs)
                .filter(|(_, sign)| *sign < 0.0)
                .for_each(|(mut slice, _)| slice *= -1.0);
        }
    }
}

/// The sign of the entry of largest size in each column. Of entries equal to rounding, the first decides.
pub(crate) fn column_signs(matrix: ArrayView2<f64>) -> Array1<f64> {
    let mut leaders = Array1::<f64>::zeros(matrix.ncols());
    for row in matrix.rows() {
        leaders.zip_mut_with(&row, |leader, &value| {
            *leader = if value.abs() > leader.abs() * (1.0 + EQUAL) { value } else { *leader }
        });
    }
    leaders.mapv(|leader| if leader < 0.0 { -1.0 } else { 1.0 })
}

/// The matrix U · diag(s) · Vᵀ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Svd<T> {
    /// Rows × rank, with orthonormal columns.
    pub u: Array2<T>,
    /// The singular values, largest first.
    pub s: Array1<T>,
    /// Rank × columns, with orthonormal rows.
    pub vt: Array2<T>,
}

impl<T: Real> Factored<T> for Svd<T> {
    fn shape(&self) -> Vec<usize> {
        vec![self.u.nrows(), self.vt.ncols()]
    }

    fn validate(&self) -> Result<()> {
        ensure!(!self.u.is_empty() && !self.vt.is_empty(), "an SVD needs factors that are not empty");
        ensure_shape("u", self.u.shape(), &[self.u.nrows(), self.s.len()])?;
        ensure_shape("vt", self.vt.shape(), &[self.s.len(), self.vt.ncols()])
    }

    fn block_within(&self, ranges: &[Range<usize>]) -> ArrayD<T> {
        let scaled = &self.u.slice(s![ranges[0].clone(), ..]) * &ArrayView1::from(&self.s);
        multiply(&scaled, &self.vt.slice(s![.., ranges[1].clone()])).into_dyn()
    }
}

impl<T: Real> From<Svd<T>> for Tucker<T> {
    fn from(svd: Svd<T>) -> Self {
        Self { core: Array2::from_diag(&svd.s).into_dyn(), factors: vec![Some(svd.u), Some(svd.vt.reversed_axes())] }
    }
}
