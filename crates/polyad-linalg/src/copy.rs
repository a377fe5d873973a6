//! Copies between layouts, at the speed of memory.

use std::borrow::Cow;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Ix2, LinalgScalar, Zip};

use crate::{threads, zeros};

/// A copy of `from` in C order, with `convert` applied to each element.
pub fn ordered_with<T: Copy + Sync, U: LinalgScalar + Send>(
    mut from: ArrayViewD<T>,
    convert: impl Fn(T) -> U + Copy + Sync,
) -> ArrayD<U> {
    let mut copy = zeros(from.raw_dim());
    if !from.is_empty() {
        for axis in 1..from.ndim() {
            from.merge_axes(Axis(axis - 1), Axis(axis));
        }
        let mut from = from.squeeze().insert_axis(Axis(0));
        if from.ndim() < 2 {
            from.insert_axis_inplace(Axis(0));
        }
        let mut to = copy.view_mut().into_shape_with_order(from.raw_dim()).expect("it is contiguous");
        let rows =
            (from.len_of(Axis(1)) / from.len().div_ceil(1 << 18)).max(if from.strides()[1] == 1 { 64 } else { 1 });
        let bands = to.axis_chunks_iter_mut(Axis(1), rows).zip(from.axis_chunks_iter(Axis(1), rows));
        threads::for_each(bands, |(to, from)| fill(to, from, convert));
    }
    copy
}

/// A copy of `from` in C order.
pub fn ordered<T: LinalgScalar + Send + Sync>(from: ArrayViewD<T>) -> ArrayD<T> {
    ordered_with(from, |value| value)
}

/// The elements of `array` in C order, copied only if they do not lie so.
pub fn elements<T: LinalgScalar + Send + Sync>(array: ArrayViewD<'_, T>) -> Cow<'_, [T]> {
    array.to_slice().map_or_else(|| Cow::Owned(ordered(array).into_raw_vec_and_offset().0), Cow::Borrowed)
}

/// Goes plane by plane, each spanned by the fastest axes of the two arrays.
fn fill<T: Copy, U>(mut to: ArrayViewMutD<U>, from: ArrayViewD<T>, convert: impl Fn(T) -> U + Copy) {
    let last = from.ndim() - 1;
    if last > 1 {
        let slowest = (0..last)
            .max_by_key(|&axis| (from.len_of(Axis(axis)) == 1, from.strides()[axis].unsigned_abs()))
            .unwrap_or(0);
        return to
            .axis_iter_mut(Axis(slowest))
            .zip(from.axis_iter(Axis(slowest)))
            .for_each(|(to, from)| fill(to, from, convert));
    }
    let (mut to, from) =
        (to.into_dimensionality::<Ix2>().expect("a plane"), from.into_dimensionality::<Ix2>().expect("a plane"));
    // A strip of a transposed plane keeps its source lines in the nearest cache.
    let strip = if from.strides()[1] == 1 { from.ncols() } else { 64 };
    for (mut to, from) in to.axis_chunks_iter_mut(Axis(1), strip).zip(from.axis_chunks_iter(Axis(1), strip)) {
        for (to, from) in to.rows_mut().into_iter().zip(from.rows()) {
            Zip::from(to).and(from).for_each(|to, &from| *to = convert(from));
        }
    }
}
