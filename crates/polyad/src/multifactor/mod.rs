//! Samples that vary by several labelled factors: learning the factors, and predicting those of new samples.
//!
//! TensorFaces, MICA, SPMA and CSMA are one model, [`Multifactor`], with different parts. A [`Variant`] chooses them
//! all, and [`MultifactorOptions`] can replace each.

mod cells;
mod cleaner;
mod encoder;
mod enrol;
mod evidence;
mod fit;
mod hyperparameters;
mod joint;
mod matcher;
mod model;
mod modes;
mod options;
mod predict;
mod projection;
mod render;
mod report;
mod search;
mod submanifold;
mod synthesis;
mod validation;

pub(crate) use cleaner::Cleaner;
pub use hyperparameters::{Hyperparameters, Rule};
pub(crate) use model::Learned;
pub use model::Multifactor;
pub use options::{Alignment, Basis, MultifactorOptions, Variant};
pub use predict::Restored;
pub use render::Setting;
pub use report::{MultifactorReport, Strangers, Trial};
pub(crate) use search::best_front_ends;
