//! Comparing methods. Factors, protocols, splits and outcomes all cross as JSON.

use numpy::PyReadonlyArray2;
use polyad::evaluate::{Attempt, Outcome};
use polyad::label::{Factor, Prediction};
use polyad::model::Recognition;
use polyad::score::{Protocol, Split};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{Mask, Object, observing, parse, raise, with_precision};

#[pyfunction]
pub fn method_named(name: &str) -> PyResult<String> {
    Ok(json!(Recognition::named(name).map_err(raise)?).to_string())
}

#[pyfunction]
pub fn splits(protocol: &str, factors: &str) -> PyResult<String> {
    Ok(json!(parse::<Protocol>(protocol)?.splits(&parse::<Vec<Factor>>(factors)?).map_err(raise)?).to_string())
}

#[pyfunction]
pub fn evaluate(methods: &str, protocol: &str, factors: &str, x: Object, mask: Mask) -> PyResult<String> {
    let (methods, protocol, factors): (Vec<Recognition>, Protocol, Vec<Factor>) =
        (parse(methods)?, parse(protocol)?, parse(factors)?);
    let outcomes = with_precision!(x, |T| observing::<T, _>(&x, &mask, |data, observer| {
        polyad::evaluate::evaluate(data, &factors, &methods, &protocol, observer)
    }))?;
    Ok(json!(outcomes).to_string())
}

/// Each attempt is the levels and scores of the first factor, and the two times.
#[pyfunction]
pub fn judge(
    factors: &str,
    splits: &str,
    attempts: Vec<(Vec<usize>, PyReadonlyArray2<f64>, f64, f64)>,
) -> PyResult<String> {
    let (factors, splits): (Vec<Factor>, Vec<Split>) = (parse(factors)?, parse(splits)?);
    let attempts = attempts.into_iter().map(|(levels, scores, fit_time, predict_time)| Attempt {
        predictions: vec![Prediction { levels, scores: scores.as_array().to_owned() }],
        fit_time,
        predict_time,
    });
    Ok(json!(Outcome::judge("", &factors, &splits, &attempts.collect::<Vec<_>>()).map_err(raise)?).to_string())
}
