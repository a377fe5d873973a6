//! Arrays, options, errors and Ctrl-C, across the boundary.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use ndarray::{Array, Dimension};
use numpy::{Element, IntoPyArray, PyReadonlyArrayDyn};
use polyad::solve::Progress;
use polyad::{Error, Observer};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

pub type Mask<'py> = Option<PyReadonlyArrayDyn<'py, bool>>;
pub type Object<'py> = Bound<'py, PyAny>;

/// Evaluates `$body` with `$real` standing for the precision of the array `$object`.
macro_rules! with_precision {
    ($object:expr, |$real:ident| $body:expr) => {
        if $object.cast::<numpy::PyArrayDyn<f32>>().is_ok() {
            type $real = f32;
            $body
        } else {
            type $real = f64;
            $body
        }
    };
}
pub(crate) use with_precision;

pub fn borrow<'py, T: Element>(object: &Object<'py>) -> PyResult<PyReadonlyArrayDyn<'py, T>> {
    object.extract()
}

pub fn give<T: Element, D: Dimension>(py: Python<'_>, array: Array<T, D>) -> Object<'_> {
    array.into_pyarray(py).into_any()
}

pub fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let value = serde_json::from_str::<serde_json::Value>(json)
        .map_err(|_| PyValueError::new_err("an option is NaN or infinite"))?;
    serde_path_to_error::deserialize(value).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        // Given the number, Python picks the subclass, such as FileNotFoundError. On Windows the number is no errno but a
        // Windows error code, which Python takes as a fourth argument there and ignores elsewhere.
        Error::Io { path, source } => {
            let code = source.raw_os_error();
            PyOSError::new_err((code, source.to_string(), path.into_os_string(), code))
        }
        other => PyValueError::new_err(other.to_string()),
    }
}

thread_local! {
    /// What is told of the progress of this thread's calls.
    static WATCHER: RefCell<Option<Py<PyAny>>> = const { RefCell::new(None) };
}

/// Sets the function that is told the stage, the steps done and the steps in all. Returns the one before it.
#[pyfunction]
pub fn watch(watcher: Option<Py<PyAny>>) -> Option<Py<PyAny>> {
    WATCHER.replace(watcher)
}

/// Lets Python's signal handlers and the watcher run now and then, and keeps what they raise.
struct Signals {
    watcher: Option<Py<PyAny>>,
    told: Option<Instant>,
    asked: Instant,
    raised: Option<PyErr>,
}

impl Observer for Signals {
    fn progress(&mut self, Progress { stage, done, total }: Progress) {
        let due = self.raised.is_none() && self.told.is_none_or(|told| told.elapsed() > Duration::from_millis(100));
        if let Some(watcher) = self.watcher.as_ref().filter(|_| due) {
            self.raised = Python::attach(|py| watcher.call1(py, (stage, done, total))).err();
            self.told = Some(Instant::now());
        }
    }

    fn cancelled(&mut self) -> bool {
        if self.raised.is_none() && self.asked.elapsed() > Duration::from_millis(100) {
            self.raised = Python::attach(|py| py.check_signals()).err();
            self.asked = Instant::now();
        }
        self.raised.is_some()
    }
}

/// Runs `work` while other Python threads go on, and stops it on Ctrl-C.
pub fn detached<R: Send>(py: Python, work: impl FnOnce(&mut dyn Observer) -> polyad::Result<R> + Send) -> PyResult<R> {
    let watcher = WATCHER.with_borrow(|watcher| watcher.as_ref().map(|watcher| watcher.clone_ref(py)));
    let mut signals = Signals { watcher, told: None, asked: Instant::now(), raised: None };
    let result = py.detach(|| work(&mut signals));
    signals.raised.map_or_else(|| result.map_err(raise), Err)
}

/// Checks an array and its mask, and runs `work` on them as [`detached`] does.
pub fn observing<T: polyad::Real + Element, R: Send>(
    values: &Object,
    mask: &Mask,
    work: impl FnOnce(&polyad::Observed<T>, &mut dyn Observer) -> polyad::Result<R> + Send,
) -> PyResult<R> {
    let array = borrow::<T>(values)?;
    let (array, mask) = (array.as_array(), mask.as_ref().map(|mask| mask.as_array()));
    detached(values.py(), |observer| {
        work(&polyad::Observed::with(array.view(), mask.as_ref().map(|mask| mask.view()), None)?, observer)
    })
}
