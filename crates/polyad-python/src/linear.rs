//! Linear models of samples.

use numpy::PyReadonlyArray2;
use polyad::label::Factor;
use polyad::linear::LinearMethod;
use pyo3::prelude::*;

use crate::convert::{Mask, Object, detached, give, observing, parse, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn fit_linear(method: &str, classes: &str, x: Object, mask: Mask) -> PyResult<Model> {
    let (method, classes): (LinearMethod, Option<Factor>) = (parse(method)?, parse(classes)?);
    let model = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| method.fit(
        data,
        classes.as_ref(),
        observer
    )))?;
    Ok(Model(model.into()))
}

#[pymethods]
impl Model {
    /// The mean, the components, the strengths and their shares, and the patterns.
    fn linear_parts<'py>(&self, py: Python<'py>) -> PyResult<([Object<'py>; 4], Option<Object<'py>>)> {
        let model = self.linear()?;
        let parts = [
            give(py, model.mean()),
            give(py, model.components()),
            give(py, model.strengths()),
            give(py, model.shares().to_owned()),
        ];
        Ok((parts, model.patterns().map(|patterns| give(py, patterns))))
    }

    fn encode<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
        let model = self.linear()?;
        with_precision!(x, |T| Ok(give(
            x.py(),
            observing::<T, _>(&x, &mask, |data, observer| model.transform(data, observer))?
        )))
    }

    fn decode<'py>(&self, codes: Object<'py>) -> PyResult<Object<'py>> {
        let (model, py) = (self.linear()?, codes.py());
        with_precision!(codes, |T| {
            let codes: PyReadonlyArray2<T> = codes.extract()?;
            let codes = codes.as_array();
            Ok(give(py, detached(py, |_| model.inverse_transform(codes))?))
        })
    }

    fn classify<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
        let model = self.linear()?;
        let naming =
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.classify(data, observer)))?;
        Ok(give(x.py(), naming.scores))
    }
}
