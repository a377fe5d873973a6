//! Measuring long vectors with few values, and judging whether sparse ones can then be found again.

mod coherence;
mod exact;
mod hadamard;
mod matrix;
mod sketch;

pub use coherence::{Guarantees, best_term_error, coherence, guarantees, welch_bound};
pub(crate) use exact::subsets;
pub use exact::{null_space_constant, rip_constant, spark};
pub use hadamard::hadamard_transform;
pub use matrix::{MatrixKind, measurement_matrix};
pub(crate) use sketch::Sketch;
pub use sketch::{SketchKind, johnson_lindenstrauss, sketch};
