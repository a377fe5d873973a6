//! Constraints and penalties on the factor of one mode. The solvers see only their proximal operators.
//!
//! A penalty is charged on each column as if that column carried its component's whole weight. So it does not change
//! when scale moves between the factors, and a fit cannot evade it that way.

mod kinds;
mod modes;
mod operators;
mod set;
mod unimodal;

pub use kinds::Constraint;
pub use modes::{ModeId, OnModes};
pub(crate) use set::Constraints;
