//! Spatial pyramids.

use numpy::PyReadonlyArray3;
use polyad::model::Model as Fitted;
use polyad::vision::SpatialPyramid;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::convert::{Object, detached, give, parse};
use crate::model::Model;

#[pyfunction]
pub fn fit_pyramid(py: Python, options: &str, pictures: Vec<PyReadonlyArray3<f32>>) -> PyResult<Model> {
    let (options, pictures): (_, Vec<_>) = (parse(options)?, pictures.iter().map(PyReadonlyArray3::as_array).collect());
    Ok(Model(detached(py, |observer| SpatialPyramid::fit(&pictures, &options, observer))?.into()))
}

#[pymethods]
impl Model {
    fn pool<'py>(&self, py: Python<'py>, pictures: Vec<PyReadonlyArray3<f32>>) -> PyResult<Object<'py>> {
        let Fitted::Pyramid(model) = &self.0 else { return Err(PyTypeError::new_err("not a spatial pyramid")) };
        let pictures: Vec<_> = pictures.iter().map(PyReadonlyArray3::as_array).collect();
        Ok(give(py, detached(py, |observer| model.transform(&pictures, observer))?))
    }
}
