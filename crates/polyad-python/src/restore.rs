//! Completion and repair.

use numpy::Element;
use polyad::{Real, restore};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, borrow, detached, give, observing, parse, raise, with_precision};
use crate::model::{Model, messages};

/// The tensor, and the report as JSON.
#[pyfunction]
pub fn complete<'py>(options: &str, x: Object<'py>, mask: Mask) -> PyResult<(Object<'py>, String)> {
    let options = parse(options)?;
    with_precision!(x, |T| {
        let result = observing::<T, _>(&x, &mask, |data, observer| restore::complete(data, &options, observer))?;
        let description = json!({ "report": result.report, "messages": messages(&result.report.warnings) });
        Ok((give(x.py(), result.tensor), description.to_string()))
    })
}

/// The tensor, the outliers, their scores and the standard errors; and the report, the anomalies and the intervals' law as JSON.
type Parts<'py> = ([Object<'py>; 4], String);

fn parts<T: Real + Element>(py: Python<'_>, repaired: restore::Repaired<T>) -> Parts<'_> {
    let restore::Repaired { tensor, outliers, flagged, anomalies, standard_errors, intervals, report } = repaired;
    let messages = messages(&report.fit.warnings);
    let description = json!({ "report": report, "messages": messages, "anomalies": anomalies, "intervals": intervals });
    let scores = ndarray::Array1::from_iter(flagged.iter().map(|own| own.score));
    ([give(py, tensor), give(py, outliers), give(py, scores), give(py, standard_errors)], description.to_string())
}

#[pyfunction]
pub fn repair<'py>(options: &str, x: Object<'py>, mask: Mask, region: Mask) -> PyResult<Parts<'py>> {
    let (options, region) = (parse(options)?, region.as_ref().map(|region| region.as_array()));
    with_precision!(x, |T| {
        let repaired =
            observing::<T, _>(&x, &mask, |data, observer| restore::repair_where(data, region, &options, observer))?;
        Ok(parts(x.py(), repaired))
    })
}

/// The low and the high ends.
#[pyfunction]
pub fn interval<'py>(
    intervals: &str,
    x: Object<'py>,
    standard_errors: Object<'py>,
    level: f64,
) -> PyResult<[Object<'py>; 2]> {
    let intervals: restore::Intervals = parse(intervals)?;
    with_precision!(x, |T| {
        let ends = intervals.around(borrow::<T>(&x)?.as_array(), borrow::<T>(&standard_errors)?.as_array(), level);
        Ok(ends.map_err(raise)?.map(|end| give(x.py(), end)))
    })
}

#[pyfunction]
pub fn fit_imputer(options: &str, x: Object, modes: &str) -> PyResult<Model> {
    let (options, modes) = (parse(options)?, parse(modes)?);
    with_precision!(x, |T| observing::<T, _>(&x, &None, |data, observer| {
        Ok(Model(restore::Imputer::fit(data, &options, observer)?.0.labelled(modes)?.into()))
    }))
}

#[pymethods]
impl Model {
    /// Repairs new samples, which have these labels if they have any.
    fn impute<'py>(&self, x: Object<'py>, modes: &str) -> PyResult<Parts<'py>> {
        let polyad::model::Model::Imputer(imputer) = &self.0 else {
            return Err(PyTypeError::new_err("not an imputer"));
        };
        let modes: Vec<_> = parse(modes)?;
        with_precision!(x, |T| {
            let values = borrow::<T>(&x)?;
            let values = values.as_array();
            Ok(parts(x.py(), detached(x.py(), |observer| imputer.apply_labelled(values, &modes, None, observer))?))
        })
    }
}
