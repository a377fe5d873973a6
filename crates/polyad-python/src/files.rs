//! Readers.

use std::path::PathBuf;

use polyad_io::{Conform, Pattern, list_pictures, load_model, read_pictures};
use pyo3::prelude::*;

use crate::convert::{Object, detached, give};
use crate::model::Model;

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Model> {
    detached(py, |_| load_model(&path).map(Model))
}

/// The pictures, their paths, the factors as JSON, and a line on what was skipped.
#[pyfunction]
pub fn read_folder(
    py: Python<'_>,
    folder: PathBuf,
    pattern: Option<String>,
    size: Option<[usize; 2]>,
) -> PyResult<(Object<'_>, Vec<PathBuf>, String, Option<String>)> {
    let (pictures, listing, factors) = detached(py, |observer| {
        let pattern = pattern.map(|pattern| pattern.parse::<Pattern>()).transpose()?;
        let mut listing = list_pictures(&folder)?;
        let factors = listing.label(pattern.as_ref())?;
        Ok((
            read_pictures(&listing.paths, Conform { size, resize: size.is_some(), colour: None }, observer)?,
            listing,
            factors,
        ))
    })?;
    let skipped = listing.skipped();
    Ok((give(py, pictures), listing.paths, serde_json::json!(factors).to_string(), skipped))
}
