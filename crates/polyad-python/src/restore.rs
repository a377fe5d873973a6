//! Completion and repair.

use polyad::restore;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, give, observing, parse, with_precision};
use crate::model::messages;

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

/// The tensor, the outliers, their scores, and the report as JSON.
#[pyfunction]
pub fn repair<'py>(options: &str, x: Object<'py>, mask: Mask) -> PyResult<([Object<'py>; 3], String)> {
    let options = parse(options)?;
    with_precision!(x, |T| {
        let result = observing::<T, _>(&x, &mask, |data, observer| restore::repair(data, &options, observer))?;
        let description = json!({ "report": result.report, "messages": messages(&result.report.fit.warnings) });
        let scores = ndarray::Array1::from_iter(result.flagged.iter().map(|own| own.score));
        Ok((
            [give(x.py(), result.tensor), give(x.py(), result.outliers), give(x.py(), scores)],
            description.to_string(),
        ))
    })
}
