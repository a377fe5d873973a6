//! Procrustes.

use ndarray::{ArrayView3, Axis};
use numpy::PyReadonlyArray3;
use polyad::align::{Aligned, Framing, Placement};
use polyad::{Error, threads};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, give, observing, parse, with_precision};
use crate::model::messages;

/// The reference, the shapes, the matrices and the offsets, and the report as JSON.
#[pyfunction]
pub fn procrustes<'py>(options: &str, x: Object<'py>, mask: Mask) -> PyResult<([Object<'py>; 4], String)> {
    let (options, py) = (parse(options)?, x.py());
    let Aligned { reference, shapes, matrices, offsets, report } =
        with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| polyad::align::procrustes(
            data, &options, observer
        )))?;
    let description = json!({ "report": report, "messages": messages(&report.warnings) });
    Ok(([give(py, reference), give(py, shapes), give(py, matrices), give(py, offsets)], description.to_string()))
}

/// `pictures` are of one precision and have as many channels each. `landmarks` is in double precision.
#[pyfunction]
pub fn align_pictures<'py>(
    options: &str,
    pictures: Vec<Object<'py>>,
    size: [usize; 2],
    centred: bool,
    landmarks: Object<'py>,
    mask: Mask,
) -> PyResult<Object<'py>> {
    let (options, placement) = (parse(options)?, if centred { Placement::Centred } else { Placement::Mean });
    with_precision!(pictures[0], |T| {
        let pictures =
            pictures.iter().map(|picture| picture.extract()).collect::<Result<Vec<PyReadonlyArray3<T>>, _>>()?;
        let pictures: Vec<ArrayView3<T>> = pictures.iter().map(PyReadonlyArray3::as_array).collect();
        let warped = observing::<f64, _>(&landmarks, &mask, |landmarks, observer| {
            let framing = Framing::new(landmarks, size, placement, &options, observer)?;
            let mut proceed = || if observer.cancelled() { Err(Error::Cancelled) } else { Ok(()) };
            let warped = threads::map(
                pictures.iter().enumerate(),
                |(position, picture)| framing.warp(position, *picture),
                &mut proceed,
            )?;
            let warped = warped.into_iter().collect::<polyad::Result<Vec<_>>>()?;
            ndarray::stack(Axis(0), &warped.iter().map(|picture| picture.view()).collect::<Vec<_>>())
                .map_err(|_| Error::Invalid("the pictures differ in their channels".into()))
        })?;
        Ok(give(landmarks.py(), warped))
    })
}
