//! Decompositions of tensors and matrices.
//!
//! | Function | Loss | Holes |
//! |---|---|---|
//! | [`hosvd`] | squares, mode by mode | no |
//! | [`tucker`] | squares; with `robust`, absolute values | yes |
//! | [`svd_l1`], [`hosvd_l1`] | weighted absolute values | yes |

mod admm;
mod descent;
mod finish;
mod hooi;
mod hosvd;
mod l1;
mod passes;
mod penalty;
mod rank;
pub(crate) mod regress;
mod spectrum;
mod tangent;
mod tucker;
mod tucker_search;

pub use finish::Fit;
pub use hosvd::{HosvdOptions, HosvdVariant, hosvd};
pub use l1::{L1Options, hosvd_l1, svd_l1};
pub(crate) use passes::typical_size;
pub use penalty::L1Variant;
pub use rank::Rank;
pub use tucker::{TuckerOptions, tucker};
