//! The one list of methods and of fitted models, for callers that choose among them at run time.

mod anomalies;
mod decomposition;
mod monitor;
mod pack;
mod preprocessed;
mod recognizer;
mod request;
mod samples;
mod sparse;
mod stored;
mod study;
mod units;
mod unpack;

pub use anomalies::{UnusualCell, UnusualSlice};
pub use decomposition::{Decomposition, Form, Method, Precision};
pub use monitor::{Calibration, Checked, Limits, Monitor, MonitorOptions};
pub use preprocessed::Modes;
pub use recognizer::{Recognition, Recognizer};
pub use request::{Compiled, MethodName, Request};
pub use samples::Influence;
pub use stored::{Stored, StoredArray};
pub use study::{Restart, SplitHalf};

use crate::linear::Linear;
use crate::restore::{Background, Imputer};
use crate::sparse::Ksvd;
use crate::vision::SpatialPyramid;

/// Anything that can be saved.
#[derive(Clone, Debug)]
pub enum Model {
    /// A fitted decomposition.
    Decomposition(Box<Decomposition>),
    /// A decomposition with the limits of normal samples.
    Monitor(Box<Monitor>),
    /// A linear model of samples.
    Linear(Box<Linear>),
    /// A learned dictionary.
    Ksvd(Box<Ksvd>),
    /// Features of whole pictures.
    Pyramid(Box<SpatialPyramid>),
    /// The background of a scene.
    Background(Box<Background>),
    /// A repair that can be applied to new samples.
    Imputer(Box<Imputer>),
    /// A model that names factors.
    Recognizer(Recognizer),
}

impl From<Decomposition> for Model {
    fn from(model: Decomposition) -> Self {
        Self::Decomposition(Box::new(model))
    }
}

impl From<Monitor> for Model {
    fn from(model: Monitor) -> Self {
        Self::Monitor(Box::new(model))
    }
}

impl From<Linear> for Model {
    fn from(model: Linear) -> Self {
        Self::Linear(Box::new(model))
    }
}

impl From<Ksvd> for Model {
    fn from(model: Ksvd) -> Self {
        Self::Ksvd(Box::new(model))
    }
}

impl From<SpatialPyramid> for Model {
    fn from(model: SpatialPyramid) -> Self {
        Self::Pyramid(Box::new(model))
    }
}

impl From<Background> for Model {
    fn from(model: Background) -> Self {
        Self::Background(Box::new(model))
    }
}

impl From<Imputer> for Model {
    fn from(model: Imputer) -> Self {
        Self::Imputer(Box::new(model))
    }
}

impl From<Recognizer> for Model {
    fn from(model: Recognizer) -> Self {
        Self::Recognizer(model)
    }
}
