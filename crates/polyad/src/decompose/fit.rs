//! What a decomposition returns.

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use crate::score::OutlierRule;
use crate::solve::Warning;
use crate::{Real, Report, Tensor};

/// A model that is so many times as large as the observed values is not held down by them.
const LARGEST_IN_HOLES: f64 = 3.0;

/// A fitted model with its record.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit<M> {
    /// The factors.
    pub model: M,
    /// How the fit went.
    pub report: Report,
    /// For a robust fit, true at each observed entry that is too far from the model for the noise to explain.
    /// A tensor that is not in memory gets none; `limit` finds them block by block.
    pub outliers: Option<ArrayD<bool>>,
    /// For a robust fit, how far that is.
    pub limit: Option<Limit>,
}

impl<M> Fit<M> {
    /// The same record with the model in another form.
    pub fn map<N>(self, convert: impl FnOnce(M) -> N) -> Fit<N> {
        Fit { model: convert(self.model), report: self.report, outliers: self.outliers, limit: self.limit }
    }
}

/// How far a value must be from its model to be an outlier: at least five robust standard deviations of the noise at
/// that level and in those slices, and further if the noise has heavy tails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLimit")]
pub struct Limit(pub(crate) OutlierRule);

impl Limit {
    /// Whether `value` is an outlier at this index, where the model has `fitted`. A hole is none.
    pub fn is_exceeded(&self, index: &[usize], value: f64, fitted: f64) -> bool {
        self.0.is_exceeded(index, value, fitted)
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredLimit {
    Rule(OutlierRule),
    /// Format version 2.
    Formula {
        terms: [f64; 3],
        unit: f64,
    },
}

impl From<StoredLimit> for Limit {
    fn from(stored: StoredLimit) -> Self {
        Self(match stored {
            StoredLimit::Rule(rule) => rule,
            StoredLimit::Formula { terms, unit } => OutlierRule::tabulated(terms, unit),
        })
    }
}

/// What the holes mean for a model with so many free parameters and this norm.
pub fn hole_warnings<T: Real>(data: &Tensor<T>, unknowns: usize, norm: f64) -> Vec<Warning> {
    let observed = data.count();
    let ratio = norm * data.fraction().sqrt() / data.norm();
    let doubt = match data.is_complete() {
        false if unknowns > observed => Some(Warning::Underdetermined { unknowns, observed }),
        false if ratio > LARGEST_IN_HOLES && ratio.is_finite() => Some(Warning::WildInHoles { ratio }),
        _ => None,
    };
    doubt.into_iter().chain(data.empty_slice_warnings()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_of_format_version_2_keeps_its_formula() {
        let limit: Limit = serde_json::from_str(r#"{"terms": [0.3, 0.2, 0.1], "unit": 5.0}"#).unwrap();
        for fitted in [-400.0, 0.0, 0.7, 12.0, 3e4f64] {
            let level = fitted.abs() / 5.0;
            let reach = 5.0 * (0.09 + 0.04 * level + 0.01 * level * level).sqrt();
            assert!(limit.is_exceeded(&[0], fitted + 1.002 * reach, fitted));
            assert!(!limit.is_exceeded(&[0], fitted - 0.998 * reach, fitted));
        }
        assert_eq!(serde_json::from_str::<Limit>(&serde_json::to_string(&limit).unwrap()).unwrap(), limit);
    }
}
