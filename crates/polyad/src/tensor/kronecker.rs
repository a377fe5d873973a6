//! The Kronecker, Khatri-Rao and Hadamard products.

use ndarray::{Array, Array2, ArrayView, ArrayView2, Axis, Dimension, s};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Real, elements, in_bands};

use crate::Result;
use crate::error::{ensure, ensure_room, ensure_shape};

/// Entries of a product that one thread fills at a time.
const BATCH: usize = 1 << 16;

fn product_of<T>(matrices: &[ArrayView2<T>], axis: usize) -> usize {
    matrices.iter().fold(1, |product, matrix| product.saturating_mul(matrix.len_of(Axis(axis))))
}

/// A ⊗ B ⊗ …: each entry of the first matrix times the whole product of the others.
///
/// # Errors
/// If there is no matrix, or the product does not fit in memory.
pub fn kronecker<T: Real>(matrices: &[ArrayView2<T>]) -> Result<Array2<T>> {
    ensure!(!matrices.is_empty(), "the Kronecker product needs at least one matrix");
    ensure_room::<T>("the Kronecker product", &[product_of(matrices, 0), product_of(matrices, 1)])?;
    Ok(matrices.iter().rev().fold(Array2::ones((1, 1)), |right, left| {
        let width = right.ncols();
        by_row_pairs(left.nrows(), right.nrows(), left.ncols() * width, |i, j, row| {
            let right = right.slice(s![j, ..]).to_slice().expect("rows are contiguous");
            for (out, &factor) in row.chunks_exact_mut(width).zip(left.row(i)) {
                out.iter_mut().zip(right).for_each(|(out, &value)| *out = factor * value);
            }
        })
    }))
}

/// A ⊙ B ⊙ …: the Kronecker products of matching columns. The last matrix's rows vary fastest.
///
/// # Errors
/// If there is no matrix, their numbers of columns differ, or the product does not fit in memory.
pub fn khatri_rao<T: Real>(matrices: &[ArrayView2<T>]) -> Result<Array2<T>> {
    ensure!(!matrices.is_empty(), "the Khatri-Rao product needs at least one matrix");
    let columns = matrices[0].ncols();
    for matrix in matrices {
        ensure_shape("a matrix of the Khatri-Rao product", matrix.shape(), &[matrix.nrows(), columns])?;
    }
    ensure_room::<T>("the Khatri-Rao product", &[product_of(matrices, 0), columns])?;
    Ok(column_products(matrices.iter().copied(), columns))
}

/// [`khatri_rao`] of matrices that are known to have `columns` columns; of none, a row of ones.
pub(crate) fn column_products<'a, T: Real>(
    matrices: impl Iterator<Item = ArrayView2<'a, T>>,
    columns: usize,
) -> Array2<T> {
    matrices.fold(Array2::ones((1, columns)), |left, right| {
        let right = right.as_standard_layout();
        let (lefts, rights) = (left.as_slice().expect("just made"), right.as_slice().expect("in standard layout"));
        by_row_pairs(left.nrows(), right.nrows(), columns, |i, j, row| {
            for ((out, &a), &b) in row.iter_mut().zip(&lefts[i * columns..]).zip(&rights[j * columns..]) {
                *out = a * b;
            }
        })
    })
}

/// A matrix with one row for each pair (i, j), j varying fastest, written by `fill`.
fn by_row_pairs<T: Real>(
    lefts: usize,
    rights: usize,
    columns: usize,
    fill: impl Fn(usize, usize, &mut [T]) + Sync,
) -> Array2<T> {
    in_bands((lefts * rights, columns), BATCH / columns.max(1), &|start, out| {
        let (mut i, mut j) = (start / rights, start % rights);
        for row in out.into_slice().expect("just made").chunks_exact_mut(columns) {
            fill(i, j, row);
            (i, j) = if j + 1 < rights { (i, j + 1) } else { (i + 1, 0) };
        }
    })
}

/// A ∗ B ∗ …: the products of matching entries.
///
/// # Errors
/// If there is no tensor, or their shapes differ.
pub fn hadamard<T: Real, D: Dimension>(tensors: &[ArrayView<T, D>]) -> Result<Array<T, D>> {
    ensure!(!tensors.is_empty(), "the Hadamard product needs at least one tensor");
    let shape = tensors[0].raw_dim();
    tensors.iter().try_for_each(|own| ensure_shape("a tensor of the Hadamard product", own.shape(), shape.slice()))?;
    let entries: Vec<_> = tensors.iter().map(|tensor| elements(tensor.view().into_dyn())).collect();
    let product = in_bands((shape.size(), 1), BATCH / 2, &|start, out| {
        let (out, mut parts) = (out.into_slice().expect("just made"), entries.iter().map(|values| &values[start..]));
        vectorized(
            #[inline(always)]
            || match (parts.next().unwrap_or_default(), parts.next()) {
                (first, None) => out.copy_from_slice(&first[..out.len()]),
                (first, Some(second)) => {
                    out.iter_mut().zip(first).zip(second).for_each(|((out, &a), &b)| *out = a * b);
                    parts.for_each(|part| out.iter_mut().zip(part).for_each(|(out, &value)| *out *= value));
                }
            },
        );
    });
    Ok(super::reshaped(product, shape))
}
