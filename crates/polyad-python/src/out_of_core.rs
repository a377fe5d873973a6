//! Decompositions of arrays that are not in memory: in a file, behind any Python object, or on a cluster.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use ndarray::ArrayD;
use numpy::{Element, PyReadonlyArrayDyn};
use polyad::model::{Compiled, Precision, Request};
use polyad::tensor::{Absent, Chunk, Cluster, Journal, Scratch, Source, Stream};
use polyad::{Error, Real, Tensor};
use polyad_io::{ArrayFile, Checkpoint};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Deserialize;

use crate::convert::{Object, borrow, detached, give, parse, raise, with_precision};
use crate::decompose::{Init, request};
use crate::model::Model;

/// What the package knows of the array.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OutOfCore {
    shape: Vec<usize>,
    single: bool,
    /// For a sparse tensor on a cluster.
    absent: Option<Absent>,
    /// For a stream; a cluster has none.
    memory: Option<usize>,
    chunks: Option<Vec<Vec<usize>>>,
    fortran: bool,
    /// A file, where the array starts in it, and its type.
    file: Option<(PathBuf, u64, String)>,
    scratch: PathBuf,
    checkpoint: Option<PathBuf>,
}

/// A Python object that reads blocks or runs jobs, and what it first raised.
struct Helper<'a> {
    object: Py<PyAny>,
    about: &'a OutOfCore,
    raised: Mutex<Option<PyErr>>,
}

impl Helper<'_> {
    fn call<R>(&self, work: impl FnOnce(&Object) -> PyResult<R>) -> polyad::Result<R> {
        Python::attach(|py| work(self.object.bind(py))).map_err(|error| {
            self.raised.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            Error::Cancelled
        })
    }
}

impl<T: Real + Element> Stream<T> for Helper<'_> {
    fn shape(&self) -> Vec<usize> {
        self.about.shape.clone()
    }

    fn is_fortran(&self) -> bool {
        self.about.fortran
    }

    fn chunks(&self) -> Option<Vec<Vec<usize>>> {
        self.about.chunks.clone()
    }

    fn read(&self, ranges: &[Range<usize>]) -> polyad::Result<ArrayD<T>> {
        let bounds: Vec<_> = ranges.iter().map(|range| (range.start, range.end)).collect();
        self.call(|read| Ok(borrow::<T>(&read.call1((bounds,))?)?.as_array().to_owned()))
    }

    fn scratch(&self) -> polyad::Result<Box<dyn Scratch>> {
        polyad_io::scratch_in(&self.about.scratch)
    }
}

impl Cluster for Helper<'_> {
    fn shape(&self) -> Vec<usize> {
        self.about.shape.clone()
    }

    fn absent(&self) -> Option<Absent> {
        self.about.absent
    }

    fn run(&self, job: &[u8], state: Option<u64>) -> polyad::Result<Option<Vec<Vec<u8>>>> {
        self.call(|cluster| cluster.call_method1("run", (PyBytes::new(cluster.py(), job), state))?.extract())
    }

    fn release(&self, state: u64) {
        let _ = self.call(|cluster| cluster.call_method1("release", (state,)).map(drop));
    }
}

fn fit<T: Compiled + Element>(
    py: Python,
    request: &Request,
    helper: &Helper,
    modes: Vec<polyad::label::Mode>,
) -> PyResult<Model> {
    let OutOfCore { shape, memory, fortran, file, scratch, checkpoint, .. } = helper.about;
    detached(py, |observer| {
        let mut file = file
            .as_ref()
            .map(|(path, start, dtype)| ArrayFile::bare(path, *start, dtype, shape, *fortran))
            .transpose()?;
        file.iter_mut().for_each(|file| file.scratch.clone_from(scratch));
        let stream = file.as_ref().map_or(helper as &dyn Stream<T>, |file| file);
        let source = memory.map_or(Source::Cluster(helper), |memory| Source::Stream(stream, memory));
        let checkpoint = checkpoint.as_deref().map(Checkpoint::open).transpose()?;
        let model = request.fit(
            &Tensor::open(source, checkpoint.as_ref().map(|own| own as &dyn Journal), observer)?,
            modes,
            observer,
        )?;
        checkpoint.map(Checkpoint::finish).transpose()?;
        Ok(Model(model.into()))
    })
}

#[pyfunction]
pub fn decompose_out_of_core(
    py: Python,
    options: &str,
    init: Init,
    about: &str,
    object: Py<PyAny>,
    modes: &str,
) -> PyResult<Model> {
    let (request, about, modes): (_, OutOfCore, _) = (request(options, init)?, parse(about)?, parse(modes)?);
    let helper = Helper { object, about: &about, raised: Mutex::new(None) };
    let model =
        if about.single { fit::<f32>(py, &request, &helper, modes) } else { fit::<f64>(py, &request, &helper, modes) };
    model.map_err(|error| helper.raised.into_inner().unwrap_or_else(PoisonError::into_inner).unwrap_or(error))
}

/// The bytes within which data of so many bytes should stream, if it should. `memory` is as `--memory` takes it.
#[pyfunction]
pub fn streaming_memory(data_bytes: u64, memory: Option<&str>) -> PyResult<Option<usize>> {
    Ok(polyad_io::streaming_memory(data_bytes, memory.map(polyad_io::bytes_in).transpose().map_err(raise)?))
}

/// What one chunk keeps on its worker.
#[pyclass(module = "polyad._core")]
#[derive(Default)]
pub struct Kept(pub polyad::tensor::Kept);

#[pymethods]
impl Kept {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

/// A worker's answer for some chunks, each with its origin and its state. There is at least one.
#[pyfunction]
pub fn serve<'py>(
    job: &[u8],
    mut chunks: Vec<(Vec<usize>, Object<'py>, PyRefMut<Kept>)>,
    earlier: Option<&[u8]>,
) -> PyResult<Bound<'py, PyBytes>> {
    let first = chunks.first().ok_or_else(|| raise(Error::Invalid("there is no chunk".into())))?.1.clone();
    with_precision!(first, |T| {
        let arrays = chunks
            .iter()
            .map(|(_, values, _)| borrow::<T>(values))
            .collect::<PyResult<Vec<PyReadonlyArrayDyn<T>>>>()?;
        let pairs = chunks.iter_mut().zip(&arrays);
        let mut chunks: Vec<_> = pairs
            .map(|((origin, _, kept), values)| Chunk {
                origin: origin.clone(),
                values: values.as_array(),
                kept: &mut kept.0,
            })
            .collect();
        Ok(PyBytes::new(first.py(), &detached(first.py(), |_| polyad::decompose::serve(job, &mut chunks, earlier))?))
    })
}

#[pymethods]
impl Model {
    /// A block of the model's tensor or, given the data's, true at its outliers.
    fn block<'py>(
        &self,
        py: Python<'py>,
        bounds: Vec<(usize, usize)>,
        values: Option<PyReadonlyArrayDyn<f64>>,
    ) -> PyResult<Object<'py>> {
        let (model, ranges): (_, Vec<_>) =
            (self.decomposition()?, bounds.into_iter().map(|(start, end)| start..end).collect());
        Ok(match values.as_ref().map(PyReadonlyArrayDyn::as_array) {
            Some(values) => give(py, detached(py, |_| model.outliers_in(&ranges, values))?),
            None if model.precision == Precision::Float32 => {
                give(py, detached(py, |_| Ok(model.block(&ranges)?.mapv(|value| value as f32)))?)
            }
            None => give(py, detached(py, |_| model.block(&ranges))?),
        })
    }
}
