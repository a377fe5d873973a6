//! Decompositions of tensors and matrices.
//!
//! | Function | Loss | Holes |
//! |---|---|---|
//! | [`hosvd`] | squares, mode by mode | no |
//! | [`tucker`] | squares; with `robust`, absolute values | yes |
//! | [`svd_l1`], [`hosvd_l1`] | weighted absolute values | yes |
//! | [`cp`] | squares; with `robust`, a loss that levels off | yes |
//!
//! [`transform`] describes new samples by any of their results.

pub(crate) mod cp;
mod passes;
pub(crate) mod rank;
pub(crate) mod regress;
mod serve;
pub(crate) mod solve_row;
mod transform;
pub(crate) mod tucker;

pub use cp::{CpOptions, CpVariant, cp};
use ndarray::ArrayD;
pub(crate) use passes::typical_size;
pub use rank::Rank;
pub use serve::serve;
pub use transform::{Multilinear, TransformOptions, Transformed, leverage, transform};
pub use tucker::{HosvdOptions, HosvdVariant, L1Options, L1Variant, TuckerOptions, hosvd, hosvd_l1, svd_l1, tucker};

use serde::{Deserialize, Serialize};

use crate::score::Spread;
use crate::solve::Warning;
use crate::{Real, Report, Tensor};

/// A fitted model with its record.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit<M> {
    /// The factors.
    pub model: M,
    /// How the fit went.
    pub report: Report,
    /// For a robust fit, true at each observed entry that is far from the model: over four times as far as is usual.
    /// A tensor that is not in memory gets none; `limit` finds them block by block.
    pub outliers: Option<ArrayD<bool>>,
    /// For a robust fit, how far that is.
    pub limit: Option<Limit>,
}

/// How far a value must be from its model to be an outlier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit(Spread);

impl Limit {
    /// Whether `value` is an outlier where the model has `fitted`. A hole is none.
    pub fn is_exceeded(&self, value: f64, fitted: f64) -> bool {
        self.0.is_exceeded(value, fitted)
    }
}

impl<M> Fit<M> {
    /// The same record with the model in another form.
    pub fn map<N>(self, convert: impl FnOnce(M) -> N) -> Fit<N> {
        Fit { model: convert(self.model), report: self.report, outliers: self.outliers, limit: self.limit }
    }
}

/// What the holes mean for a model with so many free parameters and this norm.
fn hole_warnings<T: Real>(data: &Tensor<T>, unknowns: usize, norm: f64) -> Vec<Warning> {
    let (observed, ratio) = (data.count(), norm * data.fraction().sqrt() / data.norm());
    let doubt = match data.is_complete() {
        false if unknowns > observed => Some(Warning::Underdetermined { unknowns, observed }),
        false if ratio > 3.0 && ratio.is_finite() => Some(Warning::WildInHoles { ratio }),
        _ => None,
    };
    doubt.into_iter().chain(data.empty_slice_warnings()).collect()
}
