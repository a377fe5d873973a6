//! Decompositions of tensors and matrices.
//!
//! | Function | Loss | Holes |
//! |---|---|---|
//! | [`hosvd`] | squares, mode by mode | no |
//! | [`tucker`] | weighted squares; with `robust`, weighted absolute values | yes |
//! | [`svd_l1`], [`hosvd_l1`] | weighted absolute values | yes |
//! | [`cp`] | any [`Loss`], under any [`Constraint`]s; with `robust`, it levels off | yes |
//!
//! [`transform`] describes new samples by any of their results.

mod constraint;
pub(crate) mod cp;
mod fit;
pub(crate) mod nnls;
mod passes;
pub(crate) mod rank;
pub(crate) mod regress;
mod serve;
mod start;
mod transform;
pub(crate) mod tucker;

pub use constraint::{Constraint, ModeId, OnModes};
pub use cp::{CpOptions, CpVariant, cp};
pub use fit::{Fit, Limit};
pub(crate) use passes::typical_size;
pub use rank::Rank;
pub use serve::serve;
pub use start::{Fixed, Start};
pub(crate) use transform::transform_cp;
pub use transform::{Multilinear, TransformOptions, Transformed, leverage, transform};
pub use tucker::{HosvdOptions, HosvdVariant, L1Options, L1Variant, TuckerOptions, hosvd, hosvd_l1, svd_l1, tucker};

pub use crate::solve::Loss;
