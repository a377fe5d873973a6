//! Aligning arrays by name and label, and finding the modes of a long table.

use numpy::PyReadonlyArray1;
use polyad::label::{Alignment, Mode};
use polyad_io::Coded;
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

/// The name of each column of labels, its number of levels, and each row's level.
type Columns<'py> = Vec<(String, usize, PyReadonlyArray1<'py, u32>)>;

fn coded<'a>(columns: &'a Columns) -> PyResult<Vec<Coded<'a>>> {
    columns.iter().map(|(name, levels, rows)| Ok(Coded { name, levels: *levels, rows: rows.as_slice()? })).collect()
}

#[pyfunction]
pub fn determinants(columns: Columns) -> PyResult<Vec<Option<usize>>> {
    Ok(polyad_io::determinants(&coded(&columns)?))
}

#[pyfunction]
pub fn check_crossing(columns: Columns) -> PyResult<()> {
    polyad_io::check_crossing(&coded(&columns)?, "pass a Series whose index has the columns of labels, such as")
        .map_err(raise)
}
