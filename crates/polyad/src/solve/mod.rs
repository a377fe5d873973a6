//! What every solver shares: its loss, its report, its stopping rule, progress, cancellation and seeded randomness.

pub(crate) mod loss;
mod momentum;
mod observer;
pub(crate) mod random;
mod report;
mod stopping;

pub use loss::Loss;
pub(crate) use momentum::Momentum;
pub use observer::{Observer, Progress, Silent};
pub(crate) use observer::{Staged, check};
pub use report::{RankChoice, RankTrial, Report, Stop, Strength, Warning};
pub(crate) use stopping::Step;
pub use stopping::Stopping;
