//! The one list of methods and of fitted models, for callers that choose among them at run time.

mod decomposition;
mod stored;

pub use decomposition::{Decomposition, Form, Method, Precision};
pub use stored::{Stored, StoredArray};

use crate::multifactor::TensorFaces;

/// Anything that can be saved.
#[derive(Clone, Debug)]
pub enum Model {
    /// A fitted decomposition.
    Decomposition(Box<Decomposition>),
    /// A fitted multifactor model.
    TensorFaces(Box<TensorFaces>),
}

impl From<Decomposition> for Model {
    fn from(model: Decomposition) -> Self {
        Self::Decomposition(Box::new(model))
    }
}

impl From<TensorFaces> for Model {
    fn from(model: TensorFaces) -> Self {
        Self::TensorFaces(Box::new(model))
    }
}
