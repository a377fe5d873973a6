//! The least-squares problem for one factor while the others are held: min Σᵢ ½aᵢᵀNᵢaᵢ − bᵢᵀaᵢ over its rows aᵢ.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};
use polyad_linalg::{Cholesky, Real, elements, multiply, threads};

use crate::Result;
use crate::decompose::nnls::nnls;

/// The matrices Nᵢ.
pub enum Normal<T> {
    /// Complete, unweighted data gives every row the same.
    Shared(Array2<f64>),
    /// One row for each matrix: its lower triangle, row by row.
    Packed(Array2<T>),
}

/// The row and the column of each entry of a packed matrix.
fn triangle(rank: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rank).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

impl<T: Real> Normal<T> {
    /// Adds `matrix` to that of every row.
    pub fn add(&mut self, matrix: &Array2<f64>) {
        match self {
            Self::Shared(normal) => *normal += matrix,
            Self::Packed(packed) => {
                *packed += &triangle(matrix.nrows()).map(|index| T::of(matrix[index])).collect::<Array1<T>>();
            }
        }
    }

    /// Each row of `factor` times its matrix.
    pub fn times(&self, factor: &Array2<f64>) -> Array2<f64> {
        let packed = match self {
            Self::Shared(normal) => return multiply(factor, normal),
            Self::Packed(packed) => packed,
        };
        let rank = factor.ncols();
        let packed = elements(packed.view().into_dyn());
        let rows = elements(factor.view().into_dyn());
        let mut products = Array2::zeros(factor.dim());
        let outs = products.as_slice_mut().expect("just made").chunks_exact_mut(rank);
        for ((out, row), mut lower) in outs.zip(rows.chunks_exact(rank)).zip(packed.chunks_exact(rank * (rank + 1) / 2))
        {
            for a in 0..rank {
                let own = lower.split_off(..=a).expect("row a of a triangle has a + 1 entries");
                out[a] = own.iter().zip(row).map(|(value, entry)| value.wide() * entry).sum();
                out[..a].iter_mut().zip(own).for_each(|(out, value)| *out += value.wide() * row[a]);
            }
        }
        products
    }
}

/// The problem, with a ridge, for the columns that are free.
pub struct Subproblem<'a, T> {
    pub normal: &'a Normal<T>,
    /// The rows bᵢ. For all but complete least squares, this is a weighted MTTKRP.
    pub right: &'a Array2<f64>,
    pub current: &'a Array2<f64>,
    /// For each component, the ridge on its column.
    pub ridge: Array1<f64>,
    pub free: Vec<usize>,
    /// A pull towards the current rows, as a share of each diagonal entry (Marquardt 1963). It moves no fixed point.
    pub damping: f64,
}

/// Rows that have one matrix, and their right-hand sides.
pub struct System {
    pub rows: Range<usize>,
    pub normal: Array2<f64>,
    pub right: Array2<f64>,
}

impl<T: Real> Subproblem<'_, T> {
    /// The systems that some rows have: one for all, or one each.
    pub fn systems(&self, rows: Range<usize>) -> impl Iterator<Item = System> {
        let rank = self.current.ncols();
        let together = if matches!(self.normal, Normal::Shared(_)) { rows.len().max(1) } else { 1 };
        rows.step_by(together).map(move |first| {
            let normal = match self.normal {
                Normal::Shared(normal) => normal.clone(),
                Normal::Packed(packed) => {
                    let mut normal = Array2::zeros((rank, rank));
                    for ((a, b), value) in triangle(rank).zip(packed.row(first)) {
                        normal[[a, b]] = value.wide();
                        normal[[b, a]] = value.wide();
                    }
                    normal
                }
            };
            self.system(first..first + together, normal)
        })
    }

    fn system(&self, rows: Range<usize>, mut normal: Array2<f64>) -> System {
        // A further pull just above rounding keeps singular equations from amplifying noise.
        let rounding = rounding::<T>() * normal.diag().fold(0.0, |largest: f64, &value| largest.max(value));
        let pull = normal.diag().mapv(|value| self.damping * value + rounding);
        let current = self.current.slice(s![rows.clone(), ..]);
        let mut right = &current * &pull + self.right.slice(s![rows.clone(), ..]);
        normal
            .diag_mut()
            .iter_mut()
            .zip(pull)
            .zip(&self.ridge)
            .for_each(|((value, pull), ridge)| *value += pull + ridge);
        if self.free.len() < normal.nrows() {
            let mut fixed = current.to_owned();
            self.free.iter().for_each(|&component| fixed.column_mut(component).fill(0.0));
            right = (right - multiply(&fixed, &normal)).select(Axis(1), &self.free);
            normal = normal.select(Axis(0), &self.free).select(Axis(1), &self.free);
        }
        System { rows, normal, right }
    }

    /// The current values of the free columns.
    pub fn free_columns(&self) -> Array2<f64> {
        Array2::from_shape_fn((self.current.nrows(), self.free.len()), |(row, own)| self.current[[row, self.free[own]]])
    }

    /// The free columns that solve it exactly, among the non-negative ones if `nonnegative`.
    pub fn solve(&self, nonnegative: bool) -> Result<Array2<f64>> {
        /// A thread takes about so many multiplications at a time, of which a row's allocations are worth the second.
        const BATCH: usize = 1 << 14;
        const OVERHEAD: usize = 256;
        let mut solution = self.free_columns();
        let batch = match self.normal {
            Normal::Shared(_) if !nonnegative => solution.nrows(),
            _ => BATCH.div_ceil(self.free.len().pow(2) + OVERHEAD),
        };
        let solve = |(number, mut solution): (usize, ArrayViewMut2<f64>)| -> Result<()> {
            let first = number * batch;
            for System { rows, normal, mut right } in self.systems(first..first + solution.nrows()) {
                let mut solution = solution.slice_mut(s![rows.start - first..rows.end - first, ..]);
                if nonnegative {
                    let mut rows = solution.outer_iter_mut().zip(right.outer_iter());
                    rows.try_for_each(|(row, right)| nnls(normal.view(), right, row))?;
                } else {
                    Cholesky::ridged(&normal, 0.0)?.solve_rows(right.view_mut());
                    solution.assign(&right);
                }
            }
            Ok(())
        };
        threads::collect(solution.axis_chunks_iter_mut(Axis(0), batch).enumerate(), solve)
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(solution)
    }
}

/// The relative error of normal equations that were summed in the precision `T`.
pub fn rounding<T: Real>() -> f64 {
    const IN_DOUBLE: f64 = 1e-12;
    IN_DOUBLE.max(4.0 * T::EPSILON)
}
