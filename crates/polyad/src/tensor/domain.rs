//! Sets of values that the data may be required to lie in, and the pass that checks one.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::pass::{Block, Cut, Merge, Pass, State};
use super::{in_memory_order, unravel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Domain {
    /// Every value that is not infinite, and missing values too.
    Real,
    /// Every value that is not missing.
    Observed,
    NonNegative,
    Positive,
    Binary,
}

impl Domain {
    /// Whether `value` lies in the set. A missing value lies in all but [`Self::Observed`].
    #[inline(always)]
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::Observed => !value.is_nan(),
            _ if value.is_nan() => true,
            Self::Real => value.is_finite(),
            Self::NonNegative => value >= 0.0,
            Self::Positive => value > 0.0,
            Self::Binary => value == 0.0 || value == 1.0,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Real => "finite values",
            Self::Observed => "observed values",
            Self::NonNegative => "values that are not negative",
            Self::Positive => "values above zero",
            Self::Binary => "only the values 0 and 1",
        }
    }
}

/// The entries that lie outside a domain.
#[derive(Serialize, Deserialize)]
pub struct Violations {
    pub count: usize,
    /// The first of them in C order, and its value.
    pub index: Vec<usize>,
    pub value: f64,
}

impl Merge for Violations {
    fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        if other.index < self.index {
            *self = other;
        }
        self.count = count;
    }
}

impl<T: Real> Pass<T> for Domain {
    type Summary = Option<Violations>;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Option<Violations> {
        let values = block.values();
        let is_outside = |value: &T| !self.holds(value.wide());
        let count = in_memory_order(values.view()).iter().filter(|value| is_outside(value)).count();
        if count == 0 {
            return None;
        }
        let local = unravel(values.iter().position(is_outside)?, values.shape());
        let index = local.iter().zip(&block.ranges).map(|(index, range)| range.start + index).collect();
        Some(Violations { count, index, value: values[&local[..]].wide() })
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Option<Violations> {
        let outside = || (0..entries.stored.len()).filter(|&entry| !self.holds(entries.stored[entry]));
        let index = |entry: usize| entries.indices.iter().map(move |own| own[entry]);
        let first = outside().min_by(|&a, &b| index(a).cmp(index(b)))?;
        Some(Violations { count: outside().count(), index: entries.index(first), value: entries.stored[first] })
    }
}
