//! The handle on a fitted model.

use std::path::PathBuf;

use polyad::classify::Classifier;
use polyad::linear::Linear;
use polyad::model::{Decomposition, Model as Fitted, Recognizer};
use polyad::multifactor::Multifactor;
use polyad::solve::Warning;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;

use crate::convert::detached;

#[pyclass(frozen, module = "polyad._core")]
pub struct Model(pub Fitted);

impl Model {
    pub fn decomposition(&self) -> PyResult<&Decomposition> {
        if let Fitted::Decomposition(model) = &self.0 {
            Ok(model)
        } else {
            Err(PyTypeError::new_err("not a decomposition"))
        }
    }

    pub fn linear(&self) -> PyResult<&Linear> {
        if let Fitted::Linear(model) = &self.0 { Ok(model) } else { Err(PyTypeError::new_err("not a linear model")) }
    }

    pub fn recognizer(&self) -> PyResult<&Recognizer> {
        if let Fitted::Recognizer(model) = &self.0 { Ok(model) } else { Err(PyTypeError::new_err("not a recogniser")) }
    }

    pub fn classifier(&self) -> PyResult<&Classifier> {
        if let Recognizer::Classifier(model) = self.recognizer()? {
            Ok(model)
        } else {
            Err(PyTypeError::new_err("not a classifier"))
        }
    }

    pub fn multifactor(&self) -> PyResult<&Multifactor> {
        if let Recognizer::Multifactor(model) = self.recognizer()? {
            Ok(model)
        } else {
            Err(PyTypeError::new_err("not a multifactor model"))
        }
    }
}

pub fn messages(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        detached(py, |_| polyad_io::model_from_bytes(bytes).map(Self))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &polyad_io::model_to_bytes(&self.0)),)
    }

    #[pyo3(signature = (path, annotation = None))]
    fn save(&self, py: Python, path: PathBuf, annotation: Option<&str>) -> PyResult<()> {
        detached(py, |_| polyad_io::save_annotated_model(&path, &self.0, annotation))
    }

    /// All that is not an array, as JSON.
    fn describe(&self) -> String {
        let description = match &self.0 {
            Fitted::Decomposition(model) => json!({
                "kind": "decomposition", "method": model.method, "precision": model.precision, "shape": model.fit.model.shape(), "modes": model.modes, "robust": model.fit.limit.is_some(),
                "report": model.fit.report, "messages": messages(&model.fit.report.warnings),
            }),
            Fitted::Monitor(monitor) => json!({ "kind": "monitor", "calibration": monitor.calibration() }),
            Fitted::Linear(model) => json!({
                "kind": "linear", "method": model.method(), "sample_shape": model.sample_shape(), "classes": model.classes(),
                "report": model.report(), "messages": messages(&model.report().warnings),
            }),
            Fitted::Ksvd(model) => json!({
                "kind": "ksvd", "method": model.options(), "sample_shape": model.sample_shape(),
                "report": model.report(), "messages": messages(&model.report().warnings),
            }),
            Fitted::Background(model) => {
                json!({ "kind": "background", "frame_shape": model.frame_shape(), "rank": model.rank() })
            }
            Fitted::Imputer(model) => json!({
                "kind": "imputer", "method": model.options(), "sample_shape": model.shape()[1..],
                "report": model.report(), "messages": messages(&model.report().fit.warnings),
            }),
            Fitted::Pyramid(model) => json!({ "kind": "pyramid", "method": model.options() }),
            Fitted::Recognizer(model) => json!({
                "recipes": self.classifier().ok().map(Classifier::hyperparameters),
                "kind": "recognizer", "method": model.method(), "factors": model.factors(), "sample_shape": model.sample_shape(),
                "report": self.multifactor().map_or_else(|_| json!({ "warnings": model.warnings() }), |model| json!(model.report())),
                "messages": messages(&model.warnings()),
            }),
        };
        description.to_string()
    }
}
