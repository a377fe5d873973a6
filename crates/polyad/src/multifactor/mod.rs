//! Samples that vary by several labelled factors: learning the factors, and predicting those of new samples.
//!
//! TensorFaces, MICA, SPMA and CSMA are one model, [`Multifactor`], with different parts. A [`Variant`] chooses them
//! all, and [`MultifactorOptions`] can replace each. By default every variant predicts by one chain, which cleans,
//! describes and classifies; [`MultifactorOptions::published`] runs its paper instead.

mod calibration;
mod cells;
mod chain;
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
mod published;
mod render;
mod report;
mod rerender;
mod response;
mod search;
mod source;
mod steps;
mod strangers;
mod submanifold;
mod synthesis;
mod templates;
mod transfer;
mod validation;

pub(crate) use cleaner::Cleaner;
pub use hyperparameters::{Hyperparameters, Rule};
pub use model::Multifactor;
pub(crate) use model::{Arrays, Learned, Published};
pub use options::{Alignment, Basis, MultifactorOptions, Variant};
pub use predict::Restored;
pub use render::Setting;
pub use report::{MultifactorReport, Scarce, Strangers, Trial};
pub use response::Coefficients;
pub(crate) use search::best_front_ends;
pub use steps::{Action, Step};
