//! Inpainting, backgrounds, and the measures of both.

use numpy::PyReadonlyArrayDyn;
use polyad::model::Model as Fitted;
use polyad::restore::{self, Separated};
use polyad::score;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, borrow, detached, give, observing, parse, raise, with_precision};
use crate::model::{Model, messages};

/// The picture, and the report as JSON.
#[pyfunction]
pub fn inpaint<'py>(options: &str, x: Object<'py>, mask: Mask) -> PyResult<(Object<'py>, String)> {
    let options = parse(options)?;
    with_precision!(x, |T| {
        let result = observing::<T, _>(&x, &mask, |data, observer| restore::inpaint(data, &options, observer))?;
        Ok((
            give(x.py(), result.picture),
            json!({ "report": result.report, "messages": messages(&result.report.warnings) }).to_string(),
        ))
    })
}

fn parts<T: numpy::Element>(py: Python<'_>, Separated { background, foreground }: Separated<T>) -> [Object<'_>; 2] {
    [give(py, background), give(py, foreground)]
}

#[pyfunction]
pub fn background<'py>(options: &str, x: Object<'py>, mask: Mask) -> PyResult<([Object<'py>; 2], Model)> {
    let options = parse(options)?;
    with_precision!(x, |T| {
        let (separated, model) =
            observing::<T, _>(&x, &mask, |data, observer| restore::background(data, &options, observer))?;
        Ok((parts(x.py(), separated), Model(model.into())))
    })
}

#[pyclass(module = "polyad._core")]
pub struct Subtractor(restore::Subtractor);

#[pymethods]
impl Subtractor {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        restore::Subtractor::new(&parse(options)?).map(Self).map_err(raise)
    }

    fn window(&self, values: usize) -> usize {
        self.0.window(values)
    }

    fn push<'py>(&mut self, x: Object<'py>, mask: Mask) -> PyResult<([Object<'py>; 2], Model)> {
        let parts = with_precision!(x, |T| parts(
            x.py(),
            observing::<T, _>(&x, &mask, |data, observer| self.0.push(data, observer))?
        ));
        Ok((parts, Model(self.0.model().expect("a window was pushed").clone().into())))
    }
}

#[pymethods]
impl Model {
    fn separate<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<[Object<'py>; 2]> {
        let Fitted::Background(model) = &self.0 else { return Err(PyTypeError::new_err("not a background")) };
        with_precision!(x, |T| Ok(parts(
            x.py(),
            observing::<T, _>(&x, &mask, |data, observer| model.separate(data, observer))?
        )))
    }
}

#[pyfunction]
pub fn similarity(structural: bool, truth: Object, estimate: Object, range: f64) -> PyResult<f64> {
    with_precision!(truth, |T| {
        let (a, b) = (borrow::<T>(&truth)?, borrow::<T>(&estimate)?);
        let (a, b) = (a.as_array(), b.as_array());
        detached(truth.py(), |_| if structural { score::ssim(a, b, range) } else { score::psnr(a, b, range) })
    })
}

#[pyfunction]
pub fn f_measure(truth: PyReadonlyArrayDyn<bool>, found: PyReadonlyArrayDyn<bool>, scored: Mask) -> PyResult<f64> {
    let detection =
        score::detection(truth.as_array(), found.as_array(), scored.as_ref().map(|scored| scored.as_array()));
    detection.map(|detection| detection.f_measure).map_err(raise)
}
