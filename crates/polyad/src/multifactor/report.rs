//! What a fit reports.

use serde::{Deserialize, Serialize};

use super::{Hyperparameters, Step};
use crate::solve::Warning;

/// How one choice of hyperparameters did on one factor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The choice.
    #[serde(rename = "reader")]
    pub hyperparameters: Hyperparameters,
    /// The left-out samples that it was asked to predict; zero if the gallery is too small to spare any.
    pub probes: usize,
    /// The share of them that it predicted correctly.
    pub accuracy: f64,
    /// The mean lead of the right level over the best wrong one, squashed to ±1. It breaks ties.
    pub margin: f64,
}

/// The best score that a sample gets in the first factor when its own level is not enrolled, as validation found it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strangers {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation, widened for a long tail and for how few levels it was estimated from, so that about one
    /// stranger in forty scores over two of them above the mean.
    pub deviation: f64,
}

/// The levels of the first factor that have far fewer samples than the others, and how they are scored.
///
/// Every rule favours levels with many samples. So the score of a scarce level is instead `slope` · its likeness to the
/// probe + `offset`. The likeness is measured against how samples vary within the other levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scarce {
    /// Their positions among the factor's levels.
    pub levels: Vec<usize>,
    /// The slope, as validation found it.
    pub slope: f64,
    /// The offset, likewise.
    pub offset: f64,
}

/// What a fit found and chose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MultifactorReport {
    /// The steps that ran, in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// The steps of the method that could not run, each with its reason.
    #[serde(default)]
    pub skipped: Vec<Step>,
    /// For each factor, the hyperparameters that were chosen, and how they did in validation.
    pub chosen: Vec<Trial>,
    /// For each factor, every choice that was tried.
    pub trials: Vec<Vec<Trial>>,
    /// For each factor, the relative error that the alignment of its shapes left. `None` where the singular vectors were
    /// kept: if no alignment was asked for, or the factor has under four levels, or too few of them occur together.
    #[serde(default)]
    pub alignments: Vec<Option<f64>>,
    /// The values of a sample that the sketch keeps, if there is one.
    pub compressed: Option<usize>,
    /// How strangers score.
    #[serde(default)]
    pub strangers: Strangers,
    /// How levels with few samples are scored, if there are any.
    #[serde(default)]
    pub scarce: Option<Scarce>,
    /// Whether outliers are replaced before matching.
    pub robust: bool,
    /// The share of the gallery's values that was missing.
    pub missing: f64,
    /// The share of them that was replaced as outliers.
    pub outliers: f64,
    /// What the caller should know.
    pub warnings: Vec<Warning>,
}
