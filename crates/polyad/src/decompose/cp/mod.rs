//! The CP (PARAFAC) decomposition.
//!
//! [`fit`] has the steps. [`als`] is the algorithm, [`solver`] repeats it, and [`starts`] says from where.

mod als;
mod ao_admm;
mod compress;
mod diagnose;
pub mod em;
mod equations;
mod finish;
mod fit;
mod merging;
pub mod passes;
mod problem;
mod replicate;
mod restarts;
mod schedule;
mod search;
mod solver;
mod starts;
pub mod variational;

pub(crate) use diagnose::degeneracy;
pub use fit::{cp, cp_with_prior};
pub use problem::{CpOptions, CpVariant};
pub(crate) use schedule::{Extrapolation, REVIVING_SWEEPS, revived};
