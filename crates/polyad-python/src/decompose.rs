//! Decompositions.

use polyad::Observed;
use polyad::model::{Form, Method, Precision};
use pyo3::prelude::*;

use crate::convert::{Mask, Object, borrow, detached, give, parse, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn decompose(method: &str, x: Object, mask: Mask, weights: Option<Object>) -> PyResult<Model> {
    let method: Method = parse(method)?;
    with_precision!(x, |T| {
        let (values, weights) = (borrow::<T>(&x)?, weights.as_ref().map(borrow::<T>).transpose()?);
        let (values, mask, weights) = (
            values.as_array(),
            mask.as_ref().map(|mask| mask.as_array()),
            weights.as_ref().map(|weights| weights.as_array()),
        );
        detached(x.py(), |observer| Ok(Model(method.fit(&Observed::with(values, mask, weights)?, observer)?.into())))
    })
}

#[pymethods]
impl Model {
    /// The core or the weights, and the factors, in double precision.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Vec<Option<Object<'py>>>)> {
        Ok(match &self.decomposition()?.fit.model {
            Form::Tucker(model) => (
                give(py, model.core.clone()),
                model.factors.iter().map(|factor| Some(give(py, factor.clone()?))).collect(),
            ),
        })
    }

    fn to_tensor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let decomposition = self.decomposition()?;
        Ok(match decomposition.precision {
            Precision::Float32 => give(py, detached(py, |_| decomposition.fit.model.to_tensor::<f32>())?),
            Precision::Float64 => give(py, detached(py, |_| decomposition.fit.model.to_tensor::<f64>())?),
        })
    }

    fn outliers<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        Ok(self.decomposition()?.fit.outliers.clone().map(|outliers| give(py, outliers)))
    }
}
