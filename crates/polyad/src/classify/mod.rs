//! Recognisers that treat each factor as a plain set of classes (Luu 2013, chapter 5, and its rivals in §6.4).

mod choose;
mod classifier;
mod correlation;
mod filters;
mod head;
mod hyperparameters;
mod label_consistent;
mod nearest;
mod options;
mod regression;
mod representation;
mod whitening;

pub use classifier::Classifier;
pub(crate) use classifier::Described;
pub(crate) use head::{Head, Parts};
pub use hyperparameters::Hyperparameters;
pub(crate) use nearest::{Learned, Space};
pub use nearest::{Nearest, NearestOptions};
pub use options::{
    ClassifierMethod, ClassifierOptions, CorrelationOptions, DictionaryOptions, FilterOptions, SrcOptions, Whitening,
};
