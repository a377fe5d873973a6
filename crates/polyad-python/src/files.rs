//! Readers and writers.

use std::path::PathBuf;

use polyad_io::{AnyArray, Conform, Coordinates, Frames, Labelling, Loaded, Pattern, ReadOptions, Storage};
use polyad_io::{list_pictures, load_annotated_model, read_pictures, read_tensor, write_data};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Object, borrow, detached, give, parse, raise, with_precision};
use crate::entries::with_modes;
use crate::model::Model;

/// A model and its annotation.
#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<(Model, Option<String>)> {
    detached(py, |_| load_annotated_model(&path).map(|(model, annotation)| (Model(model), annotation)))
}

/// The labels of an array, and the layout of the file that it was read from.
#[pyclass(frozen, module = "polyad._core")]
pub struct Table(Labelling);

#[pymethods]
impl Table {
    /// The labels alone, from the modes as JSON.
    #[new]
    fn of_modes(modes: &str) -> PyResult<Self> {
        Ok(Self(Labelling::Coordinates(Coordinates::new(parse(modes)?))))
    }

    /// For a long table whose absent rows were not explained, the position in the array of each row that it has.
    fn listed_cells<'py>(&self, py: Python<'py>) -> Option<Object<'py>> {
        Some(give(py, ndarray::Array1::from(self.0.table()?.listed_cells()?.to_vec())))
    }

    /// The values on the grid of the table's times, the modes as JSON, the table, and the modes that are times.
    fn on_time_grid<'py>(&self, x: Object<'py>) -> PyResult<(Object<'py>, String, Self, Vec<usize>)> {
        let mut table = self.0.clone();
        let values = with_precision!(x, |T| {
            give(x.py(), table.on_time_grid(borrow::<T>(&x)?.as_array().to_owned()).map_err(raise)?)
        });
        let modes = json!(table.modes()).to_string();
        let times = table.times();
        Ok((values, modes, Self(table), times))
    }
}

/// The array or the entries, the modes as JSON, their layout, and a line on the files of a folder that were skipped.
#[pyfunction]
pub fn read<'py>(
    py: Python<'py>,
    path: PathBuf,
    options: &str,
) -> PyResult<(Object<'py>, String, Option<Table>, Option<String>)> {
    let options: ReadOptions = parse(options)?;
    let storage = if options.absent.is_some() { Storage::Smaller } else { Storage::DenseIfPractical };
    let data = match detached(py, |_| read_tensor(&path, &options, storage))? {
        Loaded::Dense(data) => data,
        Loaded::Sparse(data) => {
            let (entries, modes) = with_modes(data);
            return Ok((Bound::new(py, entries)?.into_any(), modes, None, None));
        }
    };
    let modes = json!(data.modes()).to_string();
    let values = match data.values {
        AnyArray::F32(values) => give(py, values),
        AnyArray::F64(values) => give(py, values),
    };
    Ok((values, modes, data.labelling.map(Table), data.skipped))
}

#[pyfunction]
pub fn check_numbered(names: Vec<String>, shape: Vec<usize>, rows: usize) -> PyResult<()> {
    polyad_io::check_numbered(&names, &shape, rows).map_err(raise)
}

#[pyfunction]
pub fn check_grid(names: Vec<String>, shape: Vec<usize>, rows: usize) -> PyResult<()> {
    polyad_io::check_grid(&names, &shape, rows).map_err(raise)
}

#[pyfunction]
pub fn write(path: PathBuf, x: Object, like: Option<Bound<Table>>) -> PyResult<()> {
    let like = like.as_ref().map(|table| &table.get().0);
    with_precision!(x, |T| {
        let values = borrow::<T>(&x)?;
        let values = values.as_array();
        detached(x.py(), |_| write_data(&path, values, like))
    })
}

/// The pictures, their paths, the factors as JSON, and a line on what was skipped.
#[pyfunction]
pub fn read_folder(
    py: Python<'_>,
    folder: PathBuf,
    pattern: Option<String>,
    labels: Option<PathBuf>,
    size: Option<[usize; 2]>,
) -> PyResult<(Object<'_>, Vec<PathBuf>, String, Option<String>)> {
    let (pictures, listing, factors) = detached(py, |observer| {
        let (pattern, mut listing) =
            (pattern.map(|pattern| pattern.parse::<Pattern>()).transpose()?, list_pictures(&folder)?);
        let factors =
            if let Some(table) = labels { listing.label_by_table(&table)? } else { listing.label(pattern.as_ref())? };
        let conform = Conform { size, resize: size.is_some(), colour: None };
        Ok((read_pictures(&listing.paths, conform, observer)?, listing, factors))
    })?;
    let skipped = listing.skipped();
    Ok((give(py, pictures), listing.paths, json!(factors).to_string(), skipped))
}

/// The frames of a clip, one at a time.
#[pyclass(module = "polyad._core")]
pub struct Clip(Frames);

#[pymethods]
impl Clip {
    #[new]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, |_| Frames::open(&path, None).map(Self))
    }

    fn next<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        Ok(detached(py, |_| self.0.next().transpose())?.map(|frame| give(py, frame)))
    }
}
