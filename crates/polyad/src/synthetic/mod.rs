//! Problems whose answer is known: planted tensors and rendered heads.

mod planted;

pub use planted::{Planted, Problem};
