//! PARAFAC2 (Harshman 1972): slices that share their columns, each with its own profiles along its rows.
//!
//! Slice k is Bₖ · diag(aₖ) · Cᵀ, where BₖᵀBₖ is the same for all slices. That is Bₖ = PₖH with orthonormal Pₖ.
//! [`fit`] has the steps. [`als`] is the algorithm, [`starts`] says from where, and [`admm`] keeps the Bₖ non-negative.

mod admm;
mod als;
mod finish;
mod fit;
mod form;
mod polar;
mod search;
mod signs;
mod slices;
mod starts;

pub use fit::{Parafac2Options, parafac2};
pub use form::Parafac2;
pub use slices::{padded, unpadded};
