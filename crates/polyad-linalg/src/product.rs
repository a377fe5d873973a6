//! Matrix products on views of any strides.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::ComplexField;
use faer::{Accum, Par};
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::stream::{Lanes, leading_columns};
use crate::view::{borrow, borrow_mut};
use crate::{Real, threads};

/// Multiplications below which waking another thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 21;
/// Entries of a result that stay in a core's own cache.
const BAND: usize = 1 << 15;

/// What a product does with the values already in its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Overwrites them.
    Replace,
    /// Adds to them.
    Add,
}

pub(crate) fn serial<T: Lanes + ComplexField>(
    mut out: ArrayViewMut2<T>,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    write: Write,
) {
    let done = if write == Write::Replace { leading_columns(out.view_mut(), a, b) } else { 0 };
    let (out, b) = (out.split_at(Axis(1), done).1, b.split_at(Axis(1), done).1);
    let accumulate = if write == Write::Add { Accum::Add } else { Accum::Replace };
    faer::linalg::matmul::matmul(borrow_mut(out), accumulate, borrow(a), borrow(b), T::of(1.0), Par::Seq);
}

pub(crate) fn serial_lower_gram<T: Real + ComplexField>(out: ArrayViewMut2<T>, a: ArrayView2<T>) {
    let (a, whole) = (borrow(a), BlockStructure::Rectangular);
    let (out, lower) = (borrow_mut(out), BlockStructure::TriangularLower);
    triangular::matmul(out, lower, Accum::Replace, a, whole, a.transpose(), whole, T::of(1.0), Par::Seq);
}

/// The length of the pieces into which `length` is cut for a job of `work` multiplications.
fn piece(length: usize, work: usize) -> usize {
    let pieces = if work < PARALLEL_WORK { 1 } else { threads::count() };
    length.div_ceil(pieces).next_multiple_of(8).max(1)
}

/// Writes `a · b` to `out`.
///
/// # Panics
/// If the shapes do not agree.
pub fn multiply_into<T: Real>(mut out: ArrayViewMut2<T>, a: &ArrayRef2<T>, b: &ArrayRef2<T>, write: Write) {
    let work = out.len().saturating_mul(a.ncols());
    if work < PARALLEL_WORK {
        T::product(out, a.view(), b.view(), write);
    } else if out.nrows() >= out.ncols() {
        let rows = piece(out.nrows(), work);
        let pieces = out.axis_chunks_iter_mut(Axis(0), rows).zip(a.axis_chunks_iter(Axis(0), rows));
        threads::for_each(pieces, |(out, a)| T::product(out, a, b.view(), write));
    } else {
        let columns = piece(out.ncols(), work);
        let pieces = out.axis_chunks_iter_mut(Axis(1), columns).zip(b.axis_chunks_iter(Axis(1), columns));
        threads::for_each(pieces, |(out, b)| T::product(out, a.view(), b, write));
    }
}

/// The product `a · b`.
///
/// # Panics
/// If the shapes do not agree.
pub fn multiply<T: Real>(a: &ArrayRef2<T>, b: &ArrayRef2<T>) -> Array2<T> {
    let shape = (a.nrows(), b.ncols());
    // With so few terms, the time goes into writing the result.
    if a.ncols() <= 16 && shape.0 >= 16 && shape.0 * shape.1 >= 4 * BAND {
        let fill = |start: usize, out: ArrayViewMut2<T>| {
            let rows = a.slice(s![start..start + out.nrows(), ..]);
            T::product(out, rows, b.view(), Write::Replace);
        };
        return crate::in_bands(shape, (BAND / shape.1).max(4), &fill);
    }
    let mut out = crate::zeros(shape);
    multiply_into(out.view_mut(), a, b, Write::Replace);
    out
}

/// The inner products of the rows of `a`, which is `a · aᵀ`, for half the work of a product.
pub fn gram<T: Real>(a: &ArrayRef2<T>) -> Array2<T> {
    let size = a.nrows();
    let mut out = crate::zeros((size, size));
    let work = a.len().saturating_mul(size) / 2;
    // Bands of the lower triangle differ in length: cut several for each thread, and start with the longest.
    let rows = if piece(size, work) < size { piece(size / 3, work).max(32) } else { size.max(1) };
    threads::for_each(out.axis_chunks_iter_mut(Axis(0), rows).enumerate().rev(), |(band, out)| {
        let (start, end) = (band * rows, band * rows + out.nrows());
        let (left, rest) = out.split_at(Axis(1), start);
        let own = a.slice(s![start..end, ..]);
        T::product(left, own, a.slice(s![..start, ..]).t(), Write::Replace);
        T::lower_gram(rest.slice_move(s![.., ..end - start]), own);
    });
    for row in 0..size {
        for column in 0..row {
            out[[column, row]] = out[[row, column]];
        }
    }
    out
}
