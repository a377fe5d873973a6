//! Sparse tensors, and what models do with them.

use std::path::PathBuf;

use ndarray::{Array1, ArrayView1};
use numpy::PyReadonlyArray1;
use polyad::label::Mode;
use polyad::linear::LinearMethod;
use polyad::tensor::{Absent, Partition, Sparse, checked_indices};
use polyad_io::{Coding, EventModes, SparseData};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;

use crate::convert::{Object, borrow, detached, give, parse, raise, with_precision};
use crate::decompose::{Init, request};
use crate::model::Model;
use crate::out_of_core::Kept;

/// The coordinates of one mode, in a type that needs no copy.
#[derive(FromPyObject)]
pub enum Column<'py> {
    Long(PyReadonlyArray1<'py, i64>),
    Short(PyReadonlyArray1<'py, i32>),
    Unsigned(PyReadonlyArray1<'py, u32>),
    Real(PyReadonlyArray1<'py, f64>),
}

enum View<'a> {
    Long(ArrayView1<'a, i64>),
    Short(ArrayView1<'a, i32>),
    Unsigned(ArrayView1<'a, u32>),
    Real(ArrayView1<'a, f64>),
}

impl Column<'_> {
    fn view(&self) -> View<'_> {
        match self {
            Self::Long(own) => View::Long(own.as_array()),
            Self::Short(own) => View::Short(own.as_array()),
            Self::Unsigned(own) => View::Unsigned(own.as_array()),
            Self::Real(own) => View::Real(own.as_array()),
        }
    }
}

/// The indices of so many entries. The package has checked that there is a column of that length for each mode.
fn indices(py: Python, columns: &[Column], shape: &[usize], entries: usize) -> PyResult<Vec<Vec<u32>>> {
    let views: Vec<View> = columns.iter().map(Column::view).collect();
    let coordinate = |entry: usize, mode: usize| match &views[mode] {
        View::Long(own) => own[entry] as f64,
        View::Short(own) => own[entry].into(),
        View::Unsigned(own) => own[entry].into(),
        View::Real(own) => own[entry],
    };
    detached(py, |_| checked_indices(shape, entries, coordinate))
}

fn absent_of(name: &str) -> PyResult<Absent> {
    parse(&json!(name).to_string())
}

#[pyclass(frozen, module = "polyad._core")]
pub struct Entries(pub Sparse);

/// A sparse tensor, and its modes as JSON.
pub fn with_modes(SparseData { entries, modes }: SparseData) -> (Entries, String) {
    (Entries(entries), json!(modes).to_string())
}

#[pymethods]
impl Entries {
    #[new]
    fn new(
        py: Python,
        columns: Vec<Column>,
        values: PyReadonlyArray1<f64>,
        shape: Vec<usize>,
        absent: &str,
    ) -> PyResult<Self> {
        let values = values.as_array().to_vec();
        let indices = indices(py, &columns, &shape, values.len())?;
        let absent = absent_of(absent)?;
        detached(py, |_| Sparse::new(shape, indices, values, absent).map(Self))
    }

    /// The observed entries of a dense array.
    #[staticmethod]
    fn of_observed(x: Object) -> PyResult<Self> {
        with_precision!(x, |T| {
            let values = borrow::<T>(&x)?;
            let values = values.as_array();
            detached(x.py(), |_| Sparse::of_observed(values).map(Self))
        })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Vec<Object<'py>>, Object<'py>, Vec<usize>, &str) {
        (self.columns(py), self.values(py), self.shape(), self.absent())
    }

    fn __len__(&self) -> usize {
        self.0.values().len()
    }

    fn columns<'py>(&self, py: Python<'py>) -> Vec<Object<'py>> {
        self.0.indices().iter().map(|own| give(py, Array1::from(own.clone()))).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> Object<'py> {
        give(py, Array1::from(self.0.values().to_vec()))
    }

    fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    fn absent(&self) -> &'static str {
        if self.0.absent() == Absent::Zero { "zero" } else { "missing" }
    }

    fn to_dense<'py>(&self, py: Python<'py>, single: bool) -> PyResult<Object<'py>> {
        Ok(match single {
            true => give(py, detached(py, |_| self.0.to_dense::<f32>())?),
            false => give(py, detached(py, |_| self.0.to_dense::<f64>())?),
        })
    }

    fn write(&self, py: Python, path: PathBuf, modes: &str) -> PyResult<()> {
        let modes: Vec<Mode> = parse(modes)?;
        detached(py, |_| polyad_io::write_sparse(&path, &self.0, &modes))
    }

    fn decompose(&self, py: Python, options: &str, init: Init, modes: &str, single: bool) -> PyResult<Model> {
        let request = request(options, init)?;
        let modes = parse(modes)?;
        let model = detached(py, |observer| match single {
            true => request.fit_sparse::<f32>(&self.0, modes, observer),
            false => request.fit_sparse::<f64>(&self.0, modes, observer),
        });
        Ok(Model(model?.into()))
    }

    fn fit_linear(&self, py: Python, method: &str) -> PyResult<Model> {
        let method: LinearMethod = parse(method)?;
        Ok(Model(detached(py, |observer| method.fit_sparse(&self.0, observer))?.into()))
    }
}

#[pymethods]
impl Model {
    /// The model's values at so many cells. With `modes`, the coordinates are positions among those labels.
    fn at<'py>(&self, py: Python<'py>, columns: Vec<Column>, cells: usize, modes: &str) -> PyResult<Object<'py>> {
        let model = self.decomposition()?;
        let modes: Vec<Mode> = parse(modes)?;
        if modes.is_empty() {
            let indices = indices(py, &columns, &model.fit.model.shape(), cells)?;
            return Ok(give(py, detached(py, |_| model.at(&indices))?));
        }
        let indices = indices(py, &columns, &modes.iter().map(|mode| mode.levels.len()).collect::<Vec<_>>(), cells)?;
        Ok(give(py, detached(py, |_| model.at(&model.locate(&indices, &modes, None)?.0))?))
    }

    /// Labelled entries, laid out as the model is.
    fn align(&self, py: Python, entries: &Entries, modes: &str, samples: Option<usize>) -> PyResult<Entries> {
        let model = self.decomposition()?;
        let modes: Vec<Mode> = parse(modes)?;
        detached(py, |_| {
            let (indices, shape) = model.locate(entries.0.indices(), &modes, samples)?;
            Sparse::new(shape, indices, entries.0.values().to_vec(), entries.0.absent()).map(Entries)
        })
    }

    /// The scores, the residuals, the relative residuals and the leverages.
    fn transform_sparse<'py>(
        &self,
        py: Python<'py>,
        samples: &Entries,
        mode: usize,
        robust: Option<bool>,
    ) -> PyResult<[Object<'py>; 4]> {
        let model = self.decomposition()?;
        let own = detached(py, |observer| model.transform_sparse(&samples.0, mode, robust, observer))?;
        Ok([give(py, own.scores), give(py, own.residual), give(py, own.relative_residual), give(py, own.leverage)])
    }

    fn outliers_among<'py>(&self, py: Python<'py>, data: &Entries) -> PyResult<Object<'py>> {
        let model = self.decomposition()?;
        Ok(give(py, Array1::from(detached(py, |_| model.outliers_among(&data.0))?)))
    }

    /// The most surprising cells or, given a mode, its slices, as JSON.
    fn anomalies(&self, py: Python, data: &Entries, mode: Option<usize>, count: usize) -> PyResult<String> {
        let model = self.decomposition()?;
        detached(py, |observer| {
            Ok(match mode {
                Some(mode) => json!(model.unusual_slices(&data.0, mode, count, observer)?),
                None => json!(model.unusual_cells(&data.0, count, observer)?),
            }
            .to_string())
        })
    }

    fn encode_sparse<'py>(&self, py: Python<'py>, samples: &Entries) -> PyResult<Object<'py>> {
        let model = self.linear()?;
        Ok(give(py, detached(py, |observer| model.transform_sparse(&samples.0, observer))?))
    }
}

/// Whether a long table of this shape, whose absent rows are missing, is better held as an array.
#[pyfunction]
pub fn suits_an_array(shape: Vec<usize>, rows: usize) -> bool {
    Sparse::suits_an_array(&shape, rows, Absent::Missing)
}

#[pyfunction]
pub fn check_absent(values: PyReadonlyArray1<f64>, shape: Vec<usize>, rows: usize) -> PyResult<()> {
    polyad_io::check_absent(&values.as_array().to_vec(), rows, &shape, [r#"absent="zero""#, r#"absent="missing""#])
        .map_err(raise)
}

/// The positions of the columns that these modes of a table of events need.
#[pyfunction]
pub fn event_columns(modes: Vec<String>, names: Vec<String>) -> PyResult<Vec<usize>> {
    Ok(EventModes::new(&modes, &names).map_err(raise)?.columns())
}

/// Adds up events. Each of those columns comes as its labels in JSON, and each row's position among them.
#[pyfunction]
pub fn tabulate(
    py: Python,
    modes: Vec<String>,
    names: Vec<String>,
    columns: Vec<(String, PyReadonlyArray1<u32>)>,
    values: PyReadonlyArray1<f64>,
) -> PyResult<(Entries, String)> {
    let coding = |(levels, rows): &(String, PyReadonlyArray1<u32>)| {
        Ok(Coding { levels: parse(levels)?, rows: rows.as_array().to_vec() })
    };
    let columns: Vec<Coding> = columns.iter().map(coding).collect::<PyResult<_>>()?;
    let values = values.as_array().to_vec();
    detached(py, |_| EventModes::new(&modes, &names)?.tabulate(&columns, values).map(with_modes))
}

/// A worker's answer for some partitions, each with its state.
#[pyfunction]
pub fn serve_sparse<'py>(
    py: Python<'py>,
    job: &[u8],
    mut partitions: Vec<(PyRef<Entries>, PyRefMut<Kept>)>,
    earlier: Option<&[u8]>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut partitions: Vec<_> =
        partitions.iter_mut().map(|(entries, kept)| Partition { entries: &entries.0, kept: &mut kept.0 }).collect();
    Ok(PyBytes::new(py, &detached(py, |_| polyad::decompose::serve_sparse(job, &mut partitions, earlier))?))
}
