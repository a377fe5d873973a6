//! Multifactor models.

use polyad::multifactor::{Factor, TensorFaces, TensorFacesOptions};
use pyo3::prelude::*;

use crate::convert::{Mask, Object, detached, give, observing, parse, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn fit_tensor_faces(options: &str, factors: &str, x: Object, mask: Mask) -> PyResult<Model> {
    let (options, factors): (TensorFacesOptions, Vec<Factor>) = (parse(options)?, parse(factors)?);
    let model = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| TensorFaces::fit(
        data, &factors, &options, observer
    )))?;
    Ok(Model(model.into()))
}

#[pymethods]
impl Model {
    /// For each factor, the levels named and all scores.
    fn predict<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Vec<(Vec<usize>, Object<'py>)>> {
        let model = self.tensor_faces()?;
        let namings =
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.predict(data, observer)))?;
        Ok(namings.into_iter().map(|naming| (naming.levels, give(x.py(), naming.scores))).collect())
    }

    fn restore<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<(Object<'py>, Object<'py>)> {
        let model = self.tensor_faces()?;
        with_precision!(x, |T| {
            let restored = observing::<T, _>(&x, &mask, |data, observer| model.restore(data, observer))?;
            Ok((give(x.py(), restored.samples), give(x.py(), restored.outliers)))
        })
    }

    fn gallery_tensor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let model = self.tensor_faces()?;
        Ok(give(py, detached(py, |_| model.to_tensor())?))
    }
}
