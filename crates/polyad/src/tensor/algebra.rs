//! Fibres, slices, unfoldings and norms.

use std::borrow::Cow;
use std::cmp::Reverse;

use ndarray::{
    Array, ArrayD, ArrayRef, ArrayView1, ArrayView2, ArrayViewD, Axis, CowArray, Dimension, IntoDimension, Ix2, IxDyn,
    Zip,
};
use polyad_linalg::{Real, elements, fused, ordered};

use crate::Result;
use crate::error::{ensure, ensure_shape};

pub(crate) fn ensure_mode(mode: usize, order: usize) -> Result<()> {
    ensure!(mode < order, "there is no mode {mode} in a tensor of order {order}; modes count from 0");
    Ok(())
}

/// The modes from the slowest in memory to the fastest.
pub(crate) fn memory_order<T>(tensor: &ArrayViewD<T>) -> Vec<usize> {
    let mut modes: Vec<usize> = (0..tensor.ndim()).collect();
    if !tensor.is_standard_layout() {
        modes.sort_by_key(|&mode| Reverse(tensor.strides()[mode].unsigned_abs()));
    }
    modes
}

/// All entries, in whatever order is quickest to read; copied only if they are scattered.
pub(crate) fn in_memory_order<T: Real>(tensor: ArrayViewD<'_, T>) -> Cow<'_, [T]> {
    let order = memory_order(&tensor);
    elements(tensor.permuted_axes(order))
}

/// `array` in another shape with as many entries, read in C order.
pub(crate) fn reshaped<T: Clone, D: Dimension, E: IntoDimension>(array: Array<T, D>, shape: E) -> Array<T, E::Dim> {
    array.into_shape_clone(shape).expect("the new shape has as many entries as the old")
}

/// The order of axes that undoes `order`.
pub(crate) fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut positions = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &mode)| positions[mode] = position);
    positions
}

/// `tensor` with each run of axes that `ends` marks off merged into one; copied only if its strides forbid that.
pub(crate) fn merged<'a, T: Real>(tensor: ArrayViewD<'a, T>, ends: &[usize]) -> CowArray<'a, T, IxDyn> {
    let runs = || [0].iter().chain(ends).zip(ends).map(|(&start, &end)| start..end);
    let mut view = tensor.clone();
    for run in runs().collect::<Vec<_>>().into_iter().rev() {
        view.insert_axis_inplace(Axis(run.end));
        for axis in run.rev() {
            if tensor.is_empty() || !view.merge_axes(Axis(axis), Axis(axis + 1)) {
                let shape: Vec<usize> = runs().map(|run| tensor.shape()[run].iter().product()).collect();
                return reshaped(ordered(tensor), shape).into();
            }
            view.index_axis_inplace(Axis(axis), 0);
        }
    }
    view.into()
}

/// [`unfold`] for a mode that is known to exist.
pub(crate) fn unfolded<T: Real>(tensor: ArrayViewD<'_, T>, mode: usize) -> CowArray<'_, T, Ix2> {
    let (mut axes, ends): (Vec<usize>, _) = ((0..tensor.ndim()).collect(), [1, tensor.ndim()]);
    axes[..=mode].rotate_right(1);
    merged(tensor.permuted_axes(axes), &ends).into_dimensionality().expect("two runs")
}

/// The matrix whose columns are the fibres of `mode`. It is a view where the layout allows.
///
/// # Errors
/// If there is no such mode.
pub fn unfold<T: Real>(tensor: ArrayViewD<'_, T>, mode: usize) -> Result<CowArray<'_, T, Ix2>> {
    ensure_mode(mode, tensor.ndim())?;
    Ok(unfolded(tensor, mode))
}

/// The tensor of the given shape whose unfolding along `mode` is `matrix`.
///
/// # Errors
/// If there is no such mode, or the matrix does not have the shape of that unfolding.
pub fn fold<T: Real>(matrix: ArrayView2<T>, mode: usize, shape: &[usize]) -> Result<ArrayD<T>> {
    ensure_mode(mode, shape.len())?;
    let mut moved = shape.to_vec();
    moved[..=mode].rotate_right(1);
    let columns = moved[1..].iter().fold(1usize, |product, &size| product.saturating_mul(size));
    ensure_shape("the unfolding", matrix.shape(), &[shape[mode], columns])?;
    crate::error::ensure_room::<T>("the tensor", shape)?;
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes[..=mode].rotate_left(1);
    Ok(reshaped(ordered(matrix.into_dyn()), moved).permuted_axes(axes))
}

/// The tensor of one order less that has `mode` fixed at `index`.
///
/// # Errors
/// If there is no such mode or index.
pub fn slice<T>(tensor: ArrayViewD<'_, T>, mode: usize, index: usize) -> Result<ArrayViewD<'_, T>> {
    ensure_mode(mode, tensor.ndim())?;
    let size = tensor.len_of(Axis(mode));
    ensure!(index < size, "there is no index {index} in mode {mode}, whose size is {size}");
    Ok(tensor.index_axis_move(Axis(mode), index))
}

/// The vector along `mode` that has the other modes, in order, fixed at `indices`.
///
/// # Errors
/// If there is no such mode, or `indices` does not give one valid index for each other mode.
pub fn fibre<'a, T>(tensor: ArrayViewD<'a, T>, mode: usize, indices: &[usize]) -> Result<ArrayView1<'a, T>> {
    let order = tensor.ndim();
    ensure_mode(mode, order)?;
    ensure!(
        indices.len() + 1 == order,
        "a fibre needs {} indices, one for each other mode, not {}",
        order - 1,
        indices.len()
    );
    let mut fixed = indices.iter().enumerate().rev().map(|(k, &index)| (if k < mode { k } else { k + 1 }, index));
    let fibre = fixed.try_fold(tensor, |tensor, (other, index)| slice(tensor, other, index))?;
    Ok(fibre.into_dimensionality().expect("one mode is left"))
}

/// The sum of the products of matching entries.
///
/// # Errors
/// If the shapes differ.
pub fn inner<T: Real, D: Dimension>(a: &ArrayRef<T, D>, b: &ArrayRef<T, D>) -> Result<f64> {
    ensure_shape("the second tensor", b.shape(), a.shape())?;
    Ok(match (a.as_slice_memory_order(), b.as_slice_memory_order()) {
        (Some(left), Some(right)) if a.strides() == b.strides() => fused::inner(left, right),
        _ => Zip::from(a).and(b).fold(0.0, |sum, a, b| sum + a.wide() * b.wide()),
    })
}

/// The Frobenius norm, without overflow or underflow on the way. NaN if any entry is.
pub fn norm<T: Real, D: Dimension>(tensor: &ArrayRef<T, D>) -> f64 {
    let values = in_memory_order(tensor.view().into_dyn());
    let (squares, least) = (fused::inner(&values, &values), T::min_positive_value().wide().sqrt());
    if squares.is_nan() || (least..f64::INFINITY).contains(&squares) {
        return squares.sqrt();
    }
    fused::magnitude(&values).norm
}
