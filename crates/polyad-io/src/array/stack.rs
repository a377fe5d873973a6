//! Several arrays as the slices of one.

use ndarray::{ArrayD, Axis, Slice};
use polyad::Real;

use super::raw::filled;
use super::{AnyArray, Outcome};

/// The arrays along a new first mode, each in a slice of the shape `slice`. What an array leaves of its slice is NaN.
///
/// Each array is empty, or has the modes of `slice` and is no larger in any. The stack is in single precision if all are.
pub fn stack(arrays: Vec<AnyArray>, slice: &[usize]) -> Outcome<AnyArray> {
    let is_single = |array: &AnyArray| matches!(array, AnyArray::F32(_)) || array.shape().contains(&0);
    if arrays.iter().all(is_single) {
        stack_as(arrays, slice).map(AnyArray::F32)
    } else {
        stack_as(arrays, slice).map(AnyArray::F64)
    }
}

fn stack_as<T: Real>(arrays: Vec<AnyArray>, slice: &[usize]) -> Outcome<ArrayD<T>> {
    let mut whole = filled(&[&[arrays.len()], slice].concat(), false, |values| {
        values.fill(T::nan());
        Ok(())
    })?;
    for (mut slice, array) in whole.axis_iter_mut(Axis(0)).zip(arrays).filter(|(_, own)| !own.shape().contains(&0)) {
        let mut corner = slice.slice_each_axis_mut(|mode| Slice::from(..array.shape()[mode.axis.index()]));
        match &array {
            AnyArray::F32(array) => corner.zip_mut_with(array, |out, &value| *out = T::of(value.into())),
            AnyArray::F64(array) => corner.zip_mut_with(array, |out, &value| *out = T::of(value)),
        }
    }
    Ok(whole)
}
