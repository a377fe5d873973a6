//! Monitors.

use polyad::model::{Model as Fitted, Monitor, MonitorOptions, Request};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, give, observing, parse, raise, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn fit_monitor(request: &str, options: &str, x: Object, mask: Mask, modes: &str) -> PyResult<Model> {
    let request: Request = parse(request)?;
    let options: MonitorOptions = parse(options)?;
    let modes = parse(modes)?;
    with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| {
        Ok(Model(Monitor::fit(&request, data, modes, &options, observer)?.into()))
    }))
}

impl Model {
    fn monitor(&self) -> PyResult<&Monitor> {
        if let Fitted::Monitor(monitor) = &self.0 { Ok(monitor) } else { Err(PyTypeError::new_err("not a monitor")) }
    }
}

#[pymethods]
impl Model {
    /// The monitor of a decomposition that was fitted to `x`.
    fn calibrate(&self, options: &str, x: Object, mask: Mask) -> PyResult<Self> {
        let model = self.decomposition()?.clone();
        let options: MonitorOptions = parse(options)?;
        with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| {
            Ok(Self(Monitor::calibrate(model, data, &options, observer)?.into()))
        }))
    }

    fn monitored(&self) -> PyResult<Self> {
        Ok(Self(self.monitor()?.model().clone().into()))
    }

    fn limits(&self, level: Option<f64>) -> PyResult<String> {
        Ok(json!(self.monitor()?.limits(level).map_err(raise)?).to_string())
    }

    /// T², Q, the score and its p-value; the scores and the three kinds of contributions; and any warning.
    fn check<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<([Object<'py>; 4], [Object<'py>; 4], Option<String>)> {
        let (py, monitor) = (x.py(), self.monitor()?);
        let own = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| monitor.check(data, observer)))?;
        let vectors = [own.t2, own.q, own.score, own.p_value].map(|own| give(py, own));
        let matrices =
            [own.scores, own.contributions, own.t2_contributions, own.q_contributions].map(|own| give(py, own));
        Ok((vectors, matrices, own.warning.map(|warning| warning.to_string())))
    }
}
