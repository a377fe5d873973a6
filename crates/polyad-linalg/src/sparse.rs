//! Products that touch only the observed entries of a matrix.

use std::array;

use ndarray::{Array2, ArrayRef2};

use crate::Real;
use crate::fused::vectorized;

/// Thin matrices are cut into panels of this many columns, so that a row of a panel is one vector.
const WIDTH: usize = 8;

/// The places of a matrix's observed entries, row by row.
#[derive(Clone, Debug)]
pub struct SparsePattern {
    width: usize,
    /// Where each row's entries end in `columns`.
    ends: Vec<usize>,
    columns: Vec<u32>,
}

/// Columns `start`.. of `matrix`, padded with zeros to a panel.
fn panel<T: Real>(matrix: &ArrayRef2<T>, start: usize) -> Vec<[T; WIDTH]> {
    let row = |row| array::from_fn(|lane| matrix.get((row, start + lane)).copied().unwrap_or_default());
    (0..matrix.nrows()).map(row).collect()
}

/// The matrix of `columns` columns whose panels `compute` gives.
fn by_panels<T: Real>(rows: usize, columns: usize, compute: impl Fn(usize) -> Vec<[T; WIDTH]>) -> Array2<T> {
    let panels: Vec<_> = (0..columns).step_by(WIDTH).map(compute).collect();
    Array2::from_shape_fn((rows, columns), |(row, column)| panels[column / WIDTH][row][column % WIDTH])
}

impl SparsePattern {
    /// The entries that are not NaN in a matrix stored row by row, `width` to a row.
    pub fn of<T: Real>(values: &[T], width: usize) -> Self {
        let (mut ends, mut columns, mut found) = (Vec::new(), Vec::new(), vec![0; width + 1]);
        for row in values.chunks_exact(width) {
            let mut count = 0;
            for (column, value) in row.iter().enumerate() {
                found[count] = column as u32;
                count += usize::from(!value.is_nan());
            }
            columns.extend_from_slice(&found[..count]);
            ends.push(columns.len());
        }
        Self { width, ends, columns }
    }

    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
    }

    /// The observed entries of a matrix stored row by row.
    pub fn gather<T: Real>(&self, values: &[T]) -> Vec<T> {
        let rows = self.rows().zip(values.chunks_exact(self.width));
        rows.flat_map(|(entries, row)| self.columns[entries].iter().map(|&column| row[column as usize])).collect()
    }

    /// Writes the observed entries of `left` · `right`ᵀ to `out`.
    pub fn sample_product<T: Real>(&self, left: &ArrayRef2<T>, right: &ArrayRef2<T>, out: &mut [T]) {
        out.fill(T::zero());
        for start in (0..left.ncols()).step_by(WIDTH) {
            let (left, right) = (panel(left, start), panel(right, start));
            vectorized(
                #[inline(always)]
                || {
                    for (entries, left) in self.rows().zip(&left) {
                        for (out, &column) in out[entries.clone()].iter_mut().zip(&self.columns[entries]) {
                            let right = &right[column as usize];
                            let halves: [T; 4] =
                                array::from_fn(|lane| left[lane] * right[lane] + left[lane + 4] * right[lane + 4]);
                            *out += (halves[0] + halves[2]) + (halves[1] + halves[3]);
                        }
                    }
                },
            );
        }
    }

    /// E · `right`, where E holds `entries` at the observed places and zero elsewhere.
    pub fn times<T: Real>(&self, entries: &[T], right: &ArrayRef2<T>) -> Array2<T> {
        by_panels(self.ends.len(), right.ncols(), |start| {
            let (right, mut out) = (panel(right, start), vec![[T::zero(); WIDTH]; self.ends.len()]);
            vectorized(
                #[inline(always)]
                || {
                    for (row, out) in self.rows().zip(&mut out) {
                        let mut sum = [T::zero(); WIDTH];
                        for (&entry, &column) in entries[row.clone()].iter().zip(&self.columns[row]) {
                            let right = &right[column as usize];
                            sum = array::from_fn(|lane| sum[lane] + entry * right[lane]);
                        }
                        *out = sum;
                    }
                },
            );
            out
        })
    }

    /// Eᵀ · `left`, where E holds `entries` at the observed places and zero elsewhere.
    pub fn transposed_times<T: Real>(&self, entries: &[T], left: &ArrayRef2<T>) -> Array2<T> {
        by_panels(self.width, left.ncols(), |start| {
            let (left, mut out) = (panel(left, start), vec![[T::zero(); WIDTH]; self.width]);
            vectorized(
                #[inline(always)]
                || {
                    for (row, &left) in self.rows().zip(&left) {
                        for (&entry, &column) in entries[row.clone()].iter().zip(&self.columns[row]) {
                            let sum = &mut out[column as usize];
                            *sum = array::from_fn(|lane| sum[lane] + entry * left[lane]);
                        }
                    }
                },
            );
            out
        })
    }
}
