//! Sketches, measurement matrices and their diagnostics.

use polyad::sensing;
use pyo3::prelude::*;

use crate::convert::{Mask, Object, detached, give, observing, parse, raise, with_precision};

#[pyfunction]
pub fn sketch<'py>(kind: &str, size: usize, seed: u64, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
    let kind = parse::<Option<_>>(kind)?.unwrap_or_default();
    with_precision!(x, |T| Ok(give(
        x.py(),
        observing::<T, _>(&x, &mask, |data, _| sensing::sketch(data, kind, size, seed))?
    )))
}

#[pyfunction]
pub fn johnson_lindenstrauss(points: usize, distortion: f64) -> PyResult<usize> {
    sensing::johnson_lindenstrauss(points, distortion).map_err(raise)
}

#[pyfunction]
pub fn measurement_matrix<'py>(
    py: Python<'py>,
    kind: &str,
    length: usize,
    measurements: usize,
    seed: u64,
) -> PyResult<Object<'py>> {
    let kind = parse::<Option<_>>(kind)?.unwrap_or_default();
    Ok(give(py, detached(py, |_| sensing::measurement_matrix(kind, length, measurements, seed))?))
}

#[pyfunction]
pub fn hadamard_transform<'py>(x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
    with_precision!(x, |T| Ok(give(x.py(), observing::<T, _>(&x, &mask, |data, _| sensing::hadamard_transform(data))?)))
}

#[pyfunction]
pub fn welch_bound(atoms: usize, length: usize) -> f64 {
    sensing::welch_bound(atoms, length)
}

/// One number about atoms in double precision, by its name.
#[pyfunction]
pub fn diagnose(name: &str, order: usize, atoms: Object, mask: Mask) -> PyResult<f64> {
    observing::<f64, _>(&atoms, &mask, |atoms, observer| match name {
        "spark" => Ok(sensing::spark(atoms, observer)?.map_or(f64::INFINITY, |spark| spark as f64)),
        "rip" => sensing::rip_constant(atoms, order, observer),
        "null_space" => sensing::null_space_constant(atoms, order, observer),
        _ => sensing::coherence(atoms),
    })
}

#[pyfunction]
pub fn guarantees(order: usize, atoms: Object, mask: Mask) -> PyResult<String> {
    Ok(serde_json::json!(observing::<f64, _>(&atoms, &mask, |atoms, _| sensing::guarantees(atoms, order))?).to_string())
}

#[pyfunction]
pub fn best_term_error<'py>(kept: usize, power: f64, x: Object<'py>, mask: Mask) -> PyResult<Object<'py>> {
    let errors =
        with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, _| sensing::best_term_error(data, kept, power)))?;
    Ok(give(x.py(), errors))
}
