//! Mode products, taken on the array as it lies in memory.

use std::cmp::Ordering;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayView3, ArrayViewD, Axis, CowArray, Ix3, IxDyn, s};
use polyad_linalg::{Real, Write, in_bands, multiply, multiply_into};

use super::algebra::merged;
use super::{ensure_mode, inverse_order, memory_order, reshaped};
use crate::Result;
use crate::error::{ensure, ensure_room, ensure_shape};

/// Entries that a thread multiplies at a time.
const BAND: usize = 1 << 17;

/// `tensor` ×ₙ `matrix`: every fibre of `mode` is multiplied by the matrix. The result has the layout of `tensor`.
///
/// # Errors
/// If there is no such mode, or the matrix does not have one column for each of its indices.
pub fn mode_product<T: Real>(tensor: ArrayViewD<T>, matrix: ArrayView2<T>, mode: usize) -> Result<ArrayD<T>> {
    ensure_mode(mode, tensor.ndim())?;
    let mut matrices = vec![None; tensor.ndim()];
    matrices[mode] = Some(matrix);
    multi_mode_product(tensor, &matrices)
}

/// The product with one matrix in each mode, in the cheapest order. `None` leaves a mode as it is.
///
/// # Errors
/// If there is not one entry for each mode, or a matrix does not fit its mode.
pub fn multi_mode_product<T: Real>(tensor: ArrayViewD<T>, matrices: &[Option<ArrayView2<T>>]) -> Result<ArrayD<T>> {
    let order = tensor.ndim();
    ensure!(matrices.len() == order, "a tensor of order {order} needs {order} matrices, not {}", matrices.len());
    let mut shape = tensor.shape().to_vec();
    for (size, matrix) in shape.iter_mut().zip(matrices) {
        if let Some(matrix) = matrix {
            ensure_shape("the matrix", matrix.shape(), &[matrix.nrows(), *size])?;
            *size = matrix.nrows();
        }
    }
    ensure_room::<T>("the product", &shape)?;
    Ok(times_each(tensor, |mode| matrices[mode]).into_owned())
}

/// [`multi_mode_product`] for matrices that are known to fit.
pub(crate) fn times_each<'a, 'm, T: Real>(
    tensor: ArrayViewD<'a, T>,
    matrix: impl Fn(usize) -> Option<ArrayView2<'m, T>>,
) -> CowArray<'a, T, IxDyn> {
    let mut products: Vec<_> =
        memory_order(&tensor).into_iter().filter_map(|mode| Some((mode, matrix(mode)?))).collect();
    // Swapping two neighbours shows that this key gives the fewest multiplications.
    let key = |matrix: &ArrayView2<T>| 1.0 / matrix.ncols() as f64 - 1.0 / matrix.nrows() as f64;
    products.sort_by(|(_, a), (_, b)| key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal));
    products.into_iter().fold(tensor.into(), |tensor, (mode, matrix)| times(tensor.view(), matrix, mode).into())
}

/// [`mode_product`] for a matrix that is known to fit.
pub(crate) fn times<T: Real>(tensor: ArrayViewD<T>, matrix: ArrayView2<T>, mode: usize) -> ArrayD<T> {
    let order = memory_order(&tensor);
    let positions = inverse_order(&order);
    let (tensor, axis) = (tensor.permuted_axes(order), positions[mode]);
    let mut shape = tensor.raw_dim();
    shape[axis] = matrix.nrows();
    if tensor.is_empty() || matrix.is_empty() {
        return ArrayD::zeros(shape).permuted_axes(positions);
    }
    let ends = [axis, axis + 1, tensor.ndim()];
    let slabs = merged(tensor, &ends).into_dimensionality::<Ix3>().expect("three runs");
    reshaped(times_slabs(matrix, slabs.view()), shape).permuted_axes(positions)
}

/// `matrix` times each slab, one after the other in C order.
fn times_slabs<T: Real>(matrix: ArrayView2<T>, slabs: ArrayView3<T>) -> Array2<T> {
    let ((before, size, after), rows) = (slabs.dim(), matrix.nrows());
    if before == 1 {
        return multiply(&matrix, &slabs.index_axis(Axis(0), 0));
    }
    in_bands((before, rows * after), BAND.div_ceil(size.max(4 * rows) * after), &|start, out| {
        let slabs = slabs.slice(s![start..start + out.nrows(), .., ..]);
        let mut out = out.into_shape_with_order((slabs.len_of(Axis(0)), rows, after)).expect("it is contiguous");
        if after < 4 && before > after {
            for (out, fibres) in out.axis_iter_mut(Axis(2)).zip(slabs.axis_iter(Axis(2))) {
                multiply_into(out, &fibres, &matrix.t(), Write::Replace);
            }
        } else {
            for (out, slab) in out.outer_iter_mut().zip(slabs.outer_iter()) {
                multiply_into(out, &matrix, &slab, Write::Replace);
            }
        }
    })
}
