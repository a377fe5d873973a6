//! Decompositions of tensors and matrices.
//!
//! | Function | Loss | Holes |
//! |---|---|---|
//! | [`hosvd`] | squares, mode by mode | no |
//! | [`tucker`] | weighted squares; with `robust`, weighted absolute values | yes |
//! | [`svd_l1`], [`hosvd_l1`] | weighted absolute values | yes |
//! | [`cp`] | any [`Loss`], under any [`Constraint`]s; with `robust`, it levels off | yes |
//! | [`parafac2()`] | squares, for slices of different lengths | yes |
//!
//! [`transform`] describes new samples by any of their results.

mod constraint;
pub(crate) mod cp;
mod fit;
pub(crate) mod halves;
pub(crate) mod matching;
pub(crate) mod nnls;
mod parafac2;
mod passes;
mod preprocess;
pub(crate) mod rank;
pub(crate) mod regress;
mod scatter;
mod serve;
mod start;
mod transform;
pub(crate) mod transform_sparse;
pub(crate) mod tucker;

pub use constraint::{Constraint, ModeId, OnModes};
pub use cp::{CpOptions, CpVariant, cp};
pub use fit::{Fit, Limit};
pub use matching::{FactorMatch, factor_match};
pub use parafac2::{Parafac2, Parafac2Options, padded, parafac2, unpadded};
pub(crate) use passes::typical_size;
pub use preprocess::Preprocessing;
pub use rank::Rank;
pub use scatter::{Scatter, Wavelengths};
pub use serve::{serve, serve_sparse};
pub use start::{Fixed, Start};
pub(crate) use transform::leverage_among;
pub(crate) use transform::transform_cp;
pub use transform::{Multilinear, TransformOptions, Transformed, leverage, transform};
pub use tucker::{HosvdOptions, HosvdVariant, L1Options, L1Variant, TuckerOptions, hosvd, hosvd_l1, svd_l1, tucker};

pub use crate::solve::Loss;
