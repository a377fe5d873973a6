//! The list of constraints.

use serde::{Deserialize, Serialize};

use super::operators::{L1, NonNegative, Operator, Ridge, Smooth};
use super::unimodal::Unimodal;
use crate::solve::Strength;

/// What is asked of each column a of one mode's factor. The column has unit length, and its component has the weight w.
///
/// A penalty is added to the loss, in the data's own units. A strength λ that is unset is chosen on held-out entries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Constraint {
    /// No entry is negative.
    NonNegative,
    /// The entries rise to one peak, and then fall.
    Unimodal,
    /// No entry is negative, and the column is scaled to sum to one.
    Simplex,
    /// The penalty ½λw²‖second differences of a‖².
    Smooth(Option<f64>),
    /// The penalty λw‖a‖₁, which sets small entries to zero.
    L1(Option<f64>),
    /// The penalty ½λw², which keeps components from growing large and cancelling.
    Ridge(Option<f64>),
}

impl Constraint {
    pub(crate) fn operator(self) -> &'static dyn Operator {
        match self {
            // The sum of a column is set at the end, by moving scale into the weight.
            Self::NonNegative | Self::Simplex => &NonNegative,
            Self::Unimodal => &Unimodal,
            Self::Smooth(_) => &Smooth,
            Self::L1(_) => &L1,
            Self::Ridge(_) => &Ridge,
        }
    }

    /// Its name as an option.
    pub fn name(self) -> &'static str {
        match self {
            Self::NonNegative => "nonnegative",
            Self::Unimodal => "unimodal",
            Self::Simplex => "simplex",
            Self::Smooth(_) => "smooth",
            Self::L1(_) => "l1",
            Self::Ridge(_) => "ridge",
        }
    }

    /// The place of a penalty's strength. `None` for a hard constraint.
    pub(crate) fn strength_mut(&mut self) -> Option<&mut Option<f64>> {
        match self {
            Self::NonNegative | Self::Unimodal | Self::Simplex => None,
            Self::Smooth(strength) | Self::L1(strength) | Self::Ridge(strength) => Some(strength),
        }
    }

    /// Takes the strength that validation chose, if that is for this penalty on its `mode`.
    pub(crate) fn adopt(&mut self, mode: usize, chosen: &Strength) {
        if chosen.mode == mode && chosen.penalty == self.name() {
            self.strength_mut().into_iter().for_each(|place| *place = Some(chosen.strength));
        }
    }

    pub(crate) fn is_penalty(mut self) -> bool {
        self.strength_mut().is_some()
    }

    /// The strength of a penalty, if it is set.
    pub fn strength(mut self) -> Option<f64> {
        self.strength_mut().and_then(|strength| *strength)
    }

    pub(crate) fn is_nonnegative(self) -> bool {
        matches!(self, Self::NonNegative | Self::Simplex)
    }
}
