//! Aligning arrays by name and label.

use polyad::label::{Alignment, Mode};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{parse, raise};

/// The alignment, as JSON, of new samples along a mode or, without one, of a mask.
#[pyfunction]
pub fn alignment(reference: &str, given: &str, samples: Option<usize>) -> PyResult<String> {
    let (reference, given): (Vec<Mode>, Vec<Mode>) = (parse(reference)?, parse(given)?);
    let alignment = match samples {
        Some(mode) => Alignment::with_model(&reference, &given, mode),
        None => Alignment::with_data(&reference, &given),
    };
    Ok(json!(alignment.map_err(raise)?).to_string())
}
