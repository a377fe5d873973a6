//! Sketches.

use polyad::sensing;
use pyo3::prelude::*;

use crate::convert::{Mask, Object, give, observing, parse, raise, with_precision};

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
