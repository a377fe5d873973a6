//! Recognisers that treat each factor as a plain set of classes.

mod nearest;

pub(crate) use nearest::{Learned, Space};
pub use nearest::{Nearest, NearestOptions};
