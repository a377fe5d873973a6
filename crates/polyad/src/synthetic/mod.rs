//! Problems whose answer is known: planted tensors and rendered heads.

mod heads;
mod planted;

pub use heads::{Head, spoil};
pub use planted::{Planted, Problem};
