//! The settings of one factor's classifier.

use serde::{Deserialize, Serialize};

use super::options::Whitening;
use crate::vision::FrontEnd;

/// The hyperparameters of one factor, as the options and validation settled them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hyperparameters {
    /// What is done to a sample first.
    pub front_end: FrontEnd,
    /// How it is pre-whitened.
    pub whitening: Whitening,
    /// The shrinkage, if by the covariance.
    pub shrinkage: f64,
    /// The atoms in a code, if the filters work on OMP codes.
    pub nonzeros: Option<usize>,
    /// The penalty of the Lasso code, if there is one.
    pub alpha: Option<f64>,
    /// The squared width of the kernel in variances of the gallery, if there is one.
    pub width: Option<f64>,
    /// The γ in the kernel exp(−γ‖x − y‖²/2) that this width gave.
    pub sharpness: Option<f32>,
    /// The ridge of L2 filters.
    pub ridge: f64,
    /// The penalty of the filters, if they are L1.
    pub penalty: Option<f64>,
    /// The share of the samples left out in validation that it predicted correctly, if there was a choice to make.
    pub accuracy: Option<f64>,
}

impl From<FrontEnd> for Hyperparameters {
    fn from(front_end: FrontEnd) -> Self {
        let whitening = Whitening::None;
        Self {
            front_end,
            whitening,
            shrinkage: 0.0,
            nonzeros: None,
            alpha: None,
            width: None,
            sharpness: None,
            ridge: 0.0,
            penalty: None,
            accuracy: None,
        }
    }
}
