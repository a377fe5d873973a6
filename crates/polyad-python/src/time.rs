//! Dates and timestamps.

use numpy::PyReadonlyArray1;
use polyad_io::TimeGrid;
use pyo3::prelude::*;

use crate::convert::{Object, give, raise};

/// Each label's place, the labels of the grid, and whether its steps are on the wall clock.
type Placed = (Vec<usize>, Vec<String>, bool);

/// The grid of these labels, if they are times.
#[pyfunction]
pub fn time_grid(labels: Vec<String>) -> PyResult<Option<Placed>> {
    Ok(TimeGrid::of(&labels).map_err(raise)?.map(|grid| (grid.places, grid.labels, grid.by_wall_clock)))
}

#[pyfunction]
pub fn may_repeat(label: &str) -> bool {
    polyad_io::may_repeat(label)
}

#[pyfunction]
pub fn row_order<'py>(
    entries: PyReadonlyArray1<'py, usize>,
    shape: Vec<usize>,
    times: Vec<usize>,
) -> PyResult<Object<'py>> {
    Ok(give(entries.py(), ndarray::Array1::from(polyad_io::row_order(entries.as_slice()?, &shape, &times))))
}
