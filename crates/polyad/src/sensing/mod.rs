//! Random measurements that keep what matters of long vectors.

mod hadamard;
mod sketch;

pub(crate) use sketch::Sketch;
pub use sketch::{SketchKind, johnson_lindenstrauss, sketch};
