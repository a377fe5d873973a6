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
pub(crate) mod solve_row;
mod transform;
pub(crate) mod tucker;

pub use cp::{CpOptions, CpVariant, cp};
use ndarray::ArrayD;
pub(crate) use passes::typical_size;
pub use rank::Rank;
pub use transform::{Multilinear, TransformOptions, Transformed, leverage, transform};
pub use tucker::{HosvdOptions, HosvdVariant, L1Options, L1Variant, TuckerOptions, hosvd, hosvd_l1, svd_l1, tucker};

use crate::solve::Warning;
use crate::{Observed, Real, Report};

/// A fitted model with its record.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit<M> {
    /// The factors.
    pub model: M,
    /// How the fit went.
    pub report: Report,
    /// For a robust fit, true at each observed entry that is far from the model: over four times as far as is usual.
    pub outliers: Option<ArrayD<bool>>,
}

impl<M> Fit<M> {
    /// The same record with the model in another form.
    pub fn map<N>(self, convert: impl FnOnce(M) -> N) -> Fit<N> {
        Fit { model: convert(self.model), report: self.report, outliers: self.outliers }
    }
}

/// What the holes mean for a model with so many free parameters and this norm.
fn hole_warnings<T: Real>(data: &Observed<T>, unknowns: usize, norm: f64) -> Vec<Warning> {
    let (observed, ratio) = (data.count(), norm * data.fraction().sqrt() / data.norm());
    let doubt = match data.is_complete() {
        false if unknowns > observed => Some(Warning::Underdetermined { unknowns, observed }),
        false if ratio > 3.0 && ratio.is_finite() => Some(Warning::WildInHoles { ratio }),
        _ => None,
    };
    doubt.into_iter().chain(data.empty_slice_warnings()).collect()
}
