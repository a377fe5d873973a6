//! Tensor algebra. The arrays of one call have one precision.

use numpy::{PyReadonlyArray2, PyReadonlyArrayDyn};
use polyad::tensor;
use pyo3::prelude::*;

use crate::convert::{Object, borrow, detached, give, with_precision};

/// Defines a function of one tensor and some indices.
macro_rules! of_one_tensor {
    ($name:ident($($argument:ident: $type:ty),*), |$view:ident| $body:expr) => {
        #[pyfunction]
        pub fn $name<'py>(x: Object<'py>, $($argument: $type),*) -> PyResult<Object<'py>> {
            with_precision!(x, |T| {
                let array = borrow::<T>(&x)?;
                let $view = array.as_array();
                Ok(give(x.py(), detached(x.py(), |_| $body)?))
            })
        }
    };
}

of_one_tensor!(unfold(mode: usize), |x| Ok(tensor::unfold(x, mode)?.into_owned()));
of_one_tensor!(slice(mode: usize, index: usize), |x| Ok(tensor::slice(x, mode, index)?.to_owned()));
of_one_tensor!(fibre(mode: usize, indices: Vec<usize>), |x| Ok(tensor::fibre(x, mode, &indices)?.to_owned()));

/// Defines a function of a list of arrays, of which there is at least one.
macro_rules! of_many {
    ($name:ident, $array:ident) => {
        #[pyfunction]
        pub fn $name<'py>(arrays: Object<'py>) -> PyResult<Object<'py>> {
            with_precision!(arrays.get_item(0)?, |T| {
                let borrowed: Vec<$array<T>> = arrays.extract()?;
                let views: Vec<_> = borrowed.iter().map(|array| array.as_array()).collect();
                Ok(give(arrays.py(), detached(arrays.py(), |_| tensor::$name(&views))?))
            })
        }
    };
}

of_many!(kronecker, PyReadonlyArray2);
of_many!(khatri_rao, PyReadonlyArray2);
of_many!(hadamard, PyReadonlyArrayDyn);

#[pyfunction]
pub fn multi_mode_product<'py>(x: Object<'py>, matrices: Object<'py>) -> PyResult<Object<'py>> {
    with_precision!(x, |T| {
        let (array, matrices) = (borrow::<T>(&x)?, matrices.extract::<Vec<Option<PyReadonlyArray2<T>>>>()?);
        let views: Vec<_> = matrices.iter().map(|matrix| matrix.as_ref().map(|matrix| matrix.as_array())).collect();
        let array = array.as_array();
        Ok(give(x.py(), detached(x.py(), |_| tensor::multi_mode_product(array, &views))?))
    })
}

#[pyfunction]
pub fn inner(a: Object, b: Object) -> PyResult<f64> {
    with_precision!(a, |T| {
        let (left, right) = (borrow::<T>(&a)?, borrow::<T>(&b)?);
        let (left, right) = (left.as_array(), right.as_array());
        detached(a.py(), |_| tensor::inner(&left, &right))
    })
}

#[pyfunction]
pub fn norm(x: Object) -> PyResult<f64> {
    with_precision!(x, |T| {
        let array = borrow::<T>(&x)?;
        let array = array.as_array();
        detached(x.py(), |_| Ok(tensor::norm(&array)))
    })
}
