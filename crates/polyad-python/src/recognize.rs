//! Models that name factors.

use polyad::label::{Factor, Mode};
use polyad::model::{Recognition, Recognizer};
use polyad::multifactor::Setting;
use pyo3::prelude::*;

use crate::convert::{Mask, Object, detached, give, observing, parse, raise, with_precision};
use crate::model::Model;

#[pyfunction]
pub fn fit_recognizer(method: &str, factors: &str, x: Object, mask: Mask) -> PyResult<Model> {
    let (method, factors): (Recognition, Vec<Factor>) = (parse(method)?, parse(factors)?);
    let model =
        with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| method.fit(data, &factors, observer)))?;
    Ok(Model(model.into()))
}

#[pymethods]
impl Model {
    /// For each factor, the levels named and all scores. `among` lists the levels that some factors may get.
    fn predict<'py>(&self, among: &str, x: Object<'py>, mask: Mask) -> PyResult<Vec<(Vec<usize>, Object<'py>)>> {
        let model = self.recognizer()?;
        let among: Vec<Mode> = parse(among)?;
        let predictions = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model
            .predict_among(data, &among, observer)))?;
        Ok(predictions.into_iter().map(|prediction| (prediction.levels, give(x.py(), prediction.scores))).collect())
    }

    fn familiarity<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
        let model = self.multifactor()?;
        let predictions =
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.predict(data, observer)))?;
        Ok(give(x.py(), model.familiarity(&predictions[0]).map_err(raise)?))
    }

    /// The response tensors, and each factor's vectors.
    fn coefficients<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<(Object<'py>, Vec<Object<'py>>)> {
        let model = self.multifactor()?;
        let found =
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.coefficients(data, observer)))?;
        Ok((give(x.py(), found.response), found.vectors.into_iter().map(|vectors| give(x.py(), vectors)).collect()))
    }

    fn concentration<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
        let model = self.classifier()?;
        Ok(give(
            x.py(),
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.concentration(data, observer)))?,
        ))
    }

    fn correlate<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
        let model = self.classifier()?;
        Ok(give(
            x.py(),
            with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model.correlate(data, observer)))?,
        ))
    }

    fn restore<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<(Object<'py>, Object<'py>)> {
        let model = self.multifactor()?;
        with_precision!(x, |T| {
            let restored = observing::<T, _>(&x, &mask, |data, observer| model.restore(data, observer))?;
            Ok((give(x.py(), restored.samples), give(x.py(), restored.outliers)))
        })
    }

    fn enrol(&self, factors: &str, x: Object, mask: Mask) -> PyResult<Self> {
        let (model, factors): (_, Vec<Factor>) = (self.multifactor()?, parse(factors)?);
        let more = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model
            .enrol(data, &factors, observer)))?;
        Ok(Self(Recognizer::Multifactor(more.into()).into()))
    }

    fn render<'py>(&self, py: Python<'py>, scenes: &str, ranks: Vec<Option<usize>>) -> PyResult<Object<'py>> {
        let (model, scenes): (_, Vec<Vec<Setting>>) = (self.multifactor()?, parse(scenes)?);
        Ok(give(py, detached(py, |observer| model.render(&scenes, &ranks, observer))?))
    }

    fn rerender<'py>(
        &self,
        known: &str,
        settings: &str,
        ranks: Vec<Option<usize>>,
        x: Object<'py>,
        mask: Mask,
    ) -> PyResult<Object<'py>> {
        let model = self.multifactor()?;
        let known: Vec<Setting> = parse(known)?;
        let settings: Vec<Setting> = parse(settings)?;
        let made = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model
            .rerender_from(data, &known, &settings, &ranks, observer)))?;
        Ok(give(x.py(), made))
    }

    fn mode_matrices<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        Ok(self.multifactor()?.mode_matrices().iter().map(|matrix| give(py, matrix.clone())).collect())
    }

    fn pixel_basis<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        Ok(self.multifactor()?.pixel_basis().map(|basis| give(py, basis.clone())))
    }

    fn core<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let model = self.multifactor()?;
        Ok(give(py, detached(py, |observer| model.core(observer))?))
    }

    fn bases<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Vec<Object<'py>>> {
        let model = self.multifactor()?;
        Ok(detached(py, |observer| model.bases(count, observer))?.into_iter().map(|bases| give(py, bases)).collect())
    }

    /// The linear model in which each factor is named.
    fn spaces(&self) -> PyResult<Vec<Self>> {
        let Recognizer::Nearest(model) = self.recognizer()? else { return Ok(Vec::new()) };
        Ok((0..model.factors().len()).filter_map(|factor| Some(Self(model.space(factor)?.clone().into()))).collect())
    }
}
