//! The settings by which one factor is predicted.

use serde::{Deserialize, Serialize};

use crate::vision::FrontEnd;

/// How a sample is matched to the levels of a factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Person-specific TensorFaces: the score is the share of the sample that the level's own samples can explain.
    Subspace,
    /// Multilinear projection (Vasilescu and Terzopoulos 2007), with a ridge: the sample is fitted by one
    /// coefficient vector for each factor at once. The score is a vector's cosine with the level's row of the mode matrix.
    Projection,
    /// The projection's response tensor summed over the other factors, without forcing it to rank one.
    Response,
    /// The kernel form of TensorFaces: that sum, in the feature space of a Gaussian kernel.
    Kernel,
}

/// The hyperparameters of one factor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hyperparameters {
    /// What is done to a sample first.
    pub front_end: FrontEnd,
    /// How it is matched.
    pub rule: Rule,
    /// The ridge, as a share of the gallery's variance.
    pub ridge: f64,
    /// For the kernel rule, w in exp(−‖x − y‖² / (2w · the gallery's variance)).
    pub width: Option<f64>,
}
