//! Slices of different lengths, and the comparison of components.

use std::path::PathBuf;

use numpy::{Element, PyReadonlyArray2, PyReadonlyArrayDyn};
use polyad::decompose::{Scatter, Wavelengths};
use polyad::label::{Factor, Label, Mode};
use polyad::model::{Form, Request};
use polyad::{Observed, Observer, Real};
use polyad_io::{AnyArray, Placement};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, borrow, detached, give, observing, parse, raise, with_precision};
use crate::model::Model;

/// Lends `work` the matrices of a list, all of one precision.
fn with_slices<T: Real + Element, R: Send>(
    py: Python,
    slices: &[Object],
    work: impl FnOnce(&[ndarray::ArrayView2<T>], &mut dyn Observer) -> polyad::Result<R> + Send,
) -> PyResult<R> {
    let arrays = slices.iter().map(|own| own.extract()).collect::<PyResult<Vec<PyReadonlyArray2<T>>>>()?;
    let views: Vec<_> = arrays.iter().map(PyReadonlyArray2::as_array).collect();
    detached(py, |observer| work(&views, observer))
}

#[pyfunction]
pub fn decompose_slices(py: Python, options: &str, slices: Vec<Object>, modes: &str) -> PyResult<Model> {
    let request: Request = parse(options)?;
    let modes = parse(modes)?;
    let first = slices.first().cloned().unwrap_or_else(|| py.None().into_bound(py));
    with_precision!(first, |T| with_slices::<T, _>(py, &slices, |slices, observer| {
        Ok(Model(request.fit_slices(slices, modes, observer)?.into()))
    }))
}

#[pyfunction]
pub fn padded<'py>(py: Python<'py>, slices: Vec<Object>) -> PyResult<Object<'py>> {
    let first = slices.first().cloned().unwrap_or_else(|| py.None().into_bound(py));
    with_precision!(first, |T| Ok(give(py, with_slices::<T, _>(py, &slices, |own, _| polyad::decompose::padded(own))?)))
}

/// The padded array, and its modes as JSON.
#[pyfunction]
pub fn slices_of<'py>(
    factors: &str,
    values: PyReadonlyArray2<'py, f64>,
    names: Vec<String>,
) -> PyResult<(Object<'py>, String)> {
    let factors: Vec<Factor> = parse(factors)?;
    let (array, modes) = polyad::label::slices_of(&factors, values.as_array(), &names).map_err(raise)?;
    Ok((give(values.py(), array), json!(modes).to_string()))
}

/// The same from a file or a folder, with a line on the files that were skipped.
#[pyfunction]
pub fn read_slices<'py>(
    py: Python<'py>,
    path: PathBuf,
    options: &str,
) -> PyResult<(Object<'py>, String, Option<String>)> {
    let options = parse(options)?;
    let data = detached(py, |_| polyad_io::read_slices(&path, &options))?;
    let modes = json!(data.modes()).to_string();
    Ok(match data.values {
        AnyArray::F32(values) => (give(py, values), modes, data.skipped),
        AnyArray::F64(values) => (give(py, values), modes, data.skipped),
    })
}

#[pyfunction]
pub fn factor_match(
    first: Vec<PyReadonlyArray2<f64>>,
    second: Vec<PyReadonlyArray2<f64>>,
    skip: Vec<usize>,
) -> PyResult<String> {
    let [first, second] = [&first, &second].map(|own| own.iter().map(PyReadonlyArray2::as_array).collect::<Vec<_>>());
    Ok(json!(polyad::decompose::factor_match(&first, &second, &skip).map_err(raise)?).to_string())
}

/// Checks an array with its mask and weights, and runs `work` on them.
fn weighing<T: Real + Element, R: Send>(
    (x, mask, weights): &(Object, Mask, Option<Object>),
    work: impl FnOnce(&Observed<T>, &mut dyn Observer) -> polyad::Result<R> + Send,
) -> PyResult<R> {
    let values = borrow::<T>(x)?;
    let weights = weights.as_ref().map(borrow::<T>).transpose()?;
    let (values, mask) = (values.as_array(), mask.as_ref().map(PyReadonlyArrayDyn::as_array));
    let weights = weights.as_ref().map(PyReadonlyArrayDyn::as_array);
    detached(x.py(), |observer| {
        let mask = mask.as_ref().map(|own| own.view());
        work(&Observed::with(values.view(), mask, weights.as_ref().map(|own| own.view()))?, observer)
    })
}

/// The match as JSON, the samples of each half, and the two models.
#[pyfunction]
pub fn split_half(
    options: &str,
    data: (Object, Mask, Option<Object>),
    modes: &str,
    mode: usize,
) -> PyResult<(String, [Vec<usize>; 2], [Model; 2])> {
    let request: Request = parse(options)?;
    let modes: Vec<Mode> = parse(modes)?;
    let split = with_precision!(data.0, |T| weighing::<T, _>(&data, |data, observer| {
        request.split_half(data, &modes, mode, observer)
    }))?;
    Ok((json!(split.matched).to_string(), split.halves, split.models.map(|model| Model(model.into()))))
}

#[pyfunction]
pub fn rank_study(
    options: &str,
    data: (Object, Mask, Option<Object>),
    modes: &str,
    mode: usize,
    ranks: Vec<usize>,
    restarts: usize,
) -> PyResult<String> {
    let request: Request = parse(options)?;
    let modes: Vec<Mode> = parse(modes)?;
    let rows = with_precision!(data.0, |T| weighing::<T, _>(&data, |data, observer| {
        request.rank_study(data, &modes, (&ranks, restarts), mode, observer)
    }))?;
    Ok(json!(rows).to_string())
}

/// A copy with NaN at the scatter. Without `wavelengths`, they come from the labels of the modes.
#[pyfunction]
pub fn hide_scatter<'py>(
    options: &str,
    x: Object<'py>,
    wavelengths: Option<&str>,
    modes: &str,
) -> PyResult<Object<'py>> {
    let scatter: Scatter = parse(options)?;
    let modes: Vec<Mode> = parse(modes)?;
    let wavelengths = wavelengths.map_or_else(|| Wavelengths::of(&modes).map_err(raise), parse)?;
    with_precision!(x, |T| {
        let mut values = borrow::<T>(&x)?.as_array().to_owned();
        scatter.hide(values.view_mut(), &wavelengths).map_err(raise)?;
        Ok(give(x.py(), values))
    })
}

#[pyfunction]
pub fn placement(labels: &str, factor: PyReadonlyArray2<f64>) -> PyResult<String> {
    Ok(json!(Placement::of(&parse::<Vec<Label>>(labels)?, factor.as_array())).to_string())
}

/// For each mode that has one, its array.
type ByMode<'py> = Vec<(usize, Object<'py>)>;

#[pymethods]
impl Model {
    /// The factors by which components are compared.
    fn components<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let factors = self.decomposition()?.fit.model.components().map_err(raise)?;
        Ok(factors.into_iter().map(|factor| give(py, factor)).collect())
    }

    /// The means and the scales.
    fn preprocessing<'py>(&self, py: Python<'py>) -> PyResult<[ByMode<'py>; 2]> {
        let own = &self.decomposition()?.preprocessing;
        Ok([&own.centers, &own.scales]
            .map(|steps| steps.iter().map(|(mode, own)| (*mode, give(py, own.clone()))).collect()))
    }

    /// Of a PARAFAC2 model: the root and the mean profiles; and the profiles and the projections of each slice.
    fn profiles<'py>(&self, py: Python<'py>) -> PyResult<([Object<'py>; 2], [Vec<Object<'py>>; 2])> {
        let Form::Parafac2(model) = &self.decomposition()?.fit.model else {
            return Err(PyTypeError::new_err("not a PARAFAC2 model"));
        };
        let each = [model.profiles.clone(), model.projections().map_err(raise)?];
        let shared = [model.root.clone(), model.mean_profiles()].map(|own| give(py, own));
        Ok((shared, each.map(|all| all.into_iter().map(|own| give(py, own)).collect())))
    }

    fn influence(&self, x: Object, mask: Mask, mode: usize) -> PyResult<String> {
        let model = self.decomposition()?;
        let influence = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| model
            .influence(data, mode, observer)))?;
        Ok(json!(influence).to_string())
    }
}
