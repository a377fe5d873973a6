//! What every solver shares: its report, its stopping rule, progress, cancellation and seeded randomness.

mod momentum;
mod observer;
pub(crate) mod random;
mod report;
mod stopping;

pub(crate) use momentum::Momentum;
pub use observer::{Observer, Progress, Silent};
pub(crate) use observer::{Staged, check};
pub use report::{RankChoice, RankTrial, Report, Stop, Warning};
pub(crate) use stopping::Step;
pub use stopping::Stopping;
