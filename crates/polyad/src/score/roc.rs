//! How well scores tell true claims from false ones.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;

/// The rates of false accepts at which a curve is read: zero, and twenty to a decade from 1e-5 to 1.
const STEPS: i32 = 100;
const STEPS_PER_DECADE: f64 = 20.0;
/// Rates that differ by less are the same, to rounding.
const ROUNDING: f64 = 1e-9;

/// A receiver operating characteristic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roc {
    /// Shares of the false claims that are accepted. They are the same for every curve.
    pub false_accepts: Vec<f64>,
    /// For each, the largest share of the true claims that a threshold accepts without passing it.
    pub true_accepts: Vec<f64>,
    /// The rate at which false accepts and false rejects are equal.
    pub equal_error_rate: f64,
    /// The chance that a true claim outscores a false one; ties count half.
    pub area: f64,
}

impl Roc {
    /// The curve for the scores of true and of false claims. Higher is better.
    ///
    /// # Errors
    /// If there is no claim of one kind, or a score is NaN.
    pub fn new(mut genuine: Vec<f64>, mut impostor: Vec<f64>) -> Result<Self> {
        ensure!(!genuine.is_empty() && !impostor.is_empty(), "a curve needs both true and false claims");
        ensure!(!genuine.iter().chain(&impostor).any(|score| score.is_nan()), "a score is NaN");
        for scores in [&mut genuine, &mut impostor] {
            scores.sort_unstable_by(|a, b| b.total_cmp(a));
        }
        let above = |scores: &[f64], threshold: f64| {
            scores.partition_point(|&score| score > threshold) as f64 / scores.len() as f64
        };
        let from = |scores: &[f64], threshold: f64| {
            scores.partition_point(|&score| score >= threshold) as f64 / scores.len() as f64
        };
        let rates = (0..=STEPS).map(|step| 10f64.powf(f64::from(step - STEPS) / STEPS_PER_DECADE));
        let false_accepts: Vec<f64> = [0.0].into_iter().chain(rates).collect();
        let accepted = |rate: &f64| {
            impostor
                .get((rate * impostor.len() as f64 + ROUNDING) as usize)
                .map_or(1.0, |&first| above(&genuine, first))
        };
        // Each true score adds one straight piece to the curve; the rates meet on it, or on the flat before it.
        let meeting = |&score: &f64| {
            let start = [above(&impostor, score), above(&genuine, score)];
            let end = [from(&impostor, score), from(&genuine, score)];
            let along = (1.0 - start[0] - start[1]) / (end[0] + end[1] - start[0] - start[1]);
            (along <= 1.0 + 1e-12).then(|| 1.0 - start[1] - along.max(0.0) * (end[1] - start[1]))
        };
        let beaten = genuine.iter().map(|&score| above(&impostor, score) + from(&impostor, score)).sum::<f64>();
        Ok(Self {
            true_accepts: false_accepts.iter().map(accepted).collect(),
            equal_error_rate: genuine.iter().find_map(meeting).unwrap_or(0.0).max(0.0),
            area: 1.0 - beaten / (2 * genuine.len()) as f64,
            false_accepts,
        })
    }

    /// The share of the true claims that is accepted at this rate of false accepts, or at the nearest below it.
    /// `None` if the curve has no such point.
    pub fn true_accepts_at(&self, rate: f64) -> Option<f64> {
        let below = self.false_accepts.partition_point(|&own| own <= rate * (1.0 + ROUNDING));
        self.true_accepts.get(below.saturating_sub(1)).copied()
    }

    /// The mean of some curves, at each rate of false accepts.
    pub(crate) fn mean(curves: &[Self]) -> Option<Self> {
        let mean = |value: &dyn Fn(&Self) -> f64| curves.iter().map(value).sum::<f64>() / curves.len() as f64;
        let false_accepts = curves.first()?.false_accepts.clone();
        Some(Self {
            true_accepts: (0..false_accepts.len()).map(|step| mean(&|curve| curve.true_accepts[step])).collect(),
            equal_error_rate: mean(&|curve| curve.equal_error_rate),
            area: mean(&|curve| curve.area),
            false_accepts,
        })
    }
}
