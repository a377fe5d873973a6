//! Decompositions.

use polyad::Observed;
use polyad::decompose::Transformed;
use polyad::model::{Form, Method, Precision};
use pyo3::prelude::*;

use crate::convert::{Mask, Object, borrow, detached, give, observing, parse, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn decompose(method: &str, x: Object, mask: Mask, weights: Option<Object>, modes: &str) -> PyResult<Model> {
    let (method, modes): (Method, _) = (parse(method)?, parse(modes)?);
    with_precision!(x, |T| {
        let (values, weights) = (borrow::<T>(&x)?, weights.as_ref().map(borrow::<T>).transpose()?);
        let (values, mask, weights) = (
            values.as_array(),
            mask.as_ref().map(|mask| mask.as_array()),
            weights.as_ref().map(|weights| weights.as_array()),
        );
        detached(x.py(), |observer| {
            Ok(Model(method.fit(&Observed::with(values, mask, weights)?, observer)?.labelled(modes)?.into()))
        })
    })
}

#[pymethods]
impl Model {
    /// The core or the weights, and the factors, in double precision.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Vec<Option<Object<'py>>>)> {
        let form = &self.decomposition()?.fit.model;
        let middle = match form {
            Form::Cp(model) => give(py, model.weights.clone()),
            Form::Tucker(model) => give(py, model.core.clone()),
        };
        Ok((middle, form.factors().into_iter().map(|factor| Some(give(py, factor?.clone()))).collect()))
    }

    fn to_tensor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let decomposition = self.decomposition()?;
        Ok(match decomposition.precision {
            Precision::Float32 => give(py, detached(py, |_| decomposition.fit.model.to_tensor::<f32>())?),
            Precision::Float64 => give(py, detached(py, |_| decomposition.fit.model.to_tensor::<f64>())?),
        })
    }

    /// The scores; the residuals, relative residuals and leverages; and the outliers.
    fn transform<'py>(
        &self,
        x: Object<'py>,
        mask: Mask,
        mode: usize,
        robust: Option<bool>,
    ) -> PyResult<([Object<'py>; 4], Option<Object<'py>>)> {
        let (py, model) = (x.py(), self.decomposition()?);
        let Transformed { scores, residual, relative_residual, leverage, outliers } =
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model
                .transform(data, mode, robust, observer)))?;
        Ok((
            [give(py, scores), give(py, residual), give(py, relative_residual), give(py, leverage)],
            outliers.map(|outliers| give(py, outliers)),
        ))
    }

    fn leverage<'py>(&self, py: Python<'py>, mode: usize) -> PyResult<Object<'py>> {
        let form = &self.decomposition()?.fit.model;
        Ok(give(py, detached(py, |_| form.leverage(mode))?))
    }

    fn outliers<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        Ok(self.decomposition()?.fit.outliers.clone().map(|outliers| give(py, outliers)))
    }
}
