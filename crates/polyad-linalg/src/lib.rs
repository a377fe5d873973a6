//! Kernels and factorisations for polyad.
//!
//! This is the only crate that names faer, pulp or rayon. Products run in the precision of their
//! arguments. Factorisations run in `f64` alone, because faer's `f32` QR drops long columns that are
//! merely correlated. Vector instructions are chosen when the program runs.

pub mod batched;
mod cholesky;
pub mod coordinate;
mod copy;
pub mod elementary;
mod factor;
mod fibre_tree;
pub mod fused;
mod growing;
mod memory;
mod product;
mod real;
mod sparse;
mod stream;
pub mod threads;
mod view;

pub use cholesky::{Cholesky, dual_basis};
pub use copy::{elements, ordered, ordered_with};
pub use factor::{NoConvergence, Spectrum, eigh, left_singular, orthonormalize, triangle};
pub use fibre_tree::FibreTree;
pub use growing::GrowingCholesky;
pub use memory::{in_bands, prefetch, zeros};
pub use product::{Write, gram, multiply, multiply_into};
pub use real::{Real, cast};
pub use sparse::SparsePattern;
