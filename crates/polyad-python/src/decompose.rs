//! Decompositions.

use numpy::{PyReadonlyArray2, PyReadonlyArrayDyn};
use polyad::Observed;
use polyad::decompose::{Start, Transformed};
use polyad::model::{Form, Precision, Request};
use pyo3::prelude::*;

use crate::convert::{Mask, Object, borrow, detached, give, observing, parse, with_precision};
use crate::model::Model;

/// The core or the weights, and the factors, of a model to start from.
pub type Init<'py> = Option<(Option<PyReadonlyArrayDyn<'py, f64>>, Vec<Option<PyReadonlyArray2<'py, f64>>>)>;

pub fn request(options: &str, init: Init) -> PyResult<Request> {
    let start = init.map(|(core, factors)| Start {
        core: core.map(|core| core.as_array().to_owned()),
        factors: factors.iter().map(|factor| Some(factor.as_ref()?.as_array().to_owned())).collect(),
    });
    Ok(Request { init: start, ..parse(options)? })
}

#[pyfunction]
pub fn decompose(
    options: &str,
    init: Init,
    x: Object,
    mask: Mask,
    weights: Option<Object>,
    modes: &str,
) -> PyResult<Model> {
    let request = request(options, init)?;
    let modes = parse(modes)?;
    with_precision!(x, |T| {
        let (values, weights) = (borrow::<T>(&x)?, weights.as_ref().map(borrow::<T>).transpose()?);
        let (values, mask, weights) = (
            values.as_array(),
            mask.as_ref().map(|mask| mask.as_array()),
            weights.as_ref().map(|weights| weights.as_array()),
        );
        detached(x.py(), |observer| {
            Ok(Model(request.fit(&Observed::with(values, mask, weights)?, modes, observer)?.into()))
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
            Form::Parafac2(model) => give(py, model.weights.clone()),
            Form::Tucker(model) => give(py, model.core.clone()),
        };
        Ok((middle, form.factors().into_iter().map(|factor| Some(give(py, factor?.clone()))).collect()))
    }

    fn to_tensor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let decomposition = self.decomposition()?;
        Ok(match decomposition.precision {
            Precision::Float32 => give(py, detached(py, |_| decomposition.to_tensor::<f32>())?),
            Precision::Float64 => give(py, detached(py, |_| decomposition.to_tensor::<f64>())?),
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
