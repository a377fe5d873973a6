//! ndarray's matrices seen as faer's, without a copy.
#![allow(unsafe_code)]

use faer::{MatMut, MatRef};
use ndarray::{ArrayView2, ArrayViewMut2};

pub fn borrow<T>(view: ArrayView2<'_, T>) -> MatRef<'_, T> {
    let ((rows, columns), strides) = (view.dim(), view.strides());
    // SAFETY: a view's pointer, shape and strides describe initialised elements of one allocation,
    // and the result keeps the view's lifetime.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1]) }
}

pub fn borrow_mut<T>(mut view: ArrayViewMut2<'_, T>) -> MatMut<'_, T> {
    let (rows, columns) = view.dim();
    let (down, across) = (view.strides()[0], view.strides()[1]);
    // SAFETY: as above. A mutable view is exclusive, no two of its elements overlap, and it is consumed.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, columns, down, across) }
}
