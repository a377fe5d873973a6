//! Values that repeat, such as the zeros of counts and of rainfall. They would bring a robust scale to zero.

use polyad_linalg::Real;

use crate::solve::Observer;
use crate::{Result, Tensor};

/// A value is an atom if it makes up more than this share of the sample. Values are tied if so many repeat another.
const COMMON: f64 = 0.1;
/// With an atom of this share, the median of a slice may be the atom.
const INTERMITTENT: f64 = 0.25;

/// What the repeated values of a sample show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ties {
    /// The commonest value, if it is an atom.
    pub atom: Option<f64>,
    /// The share of the sample that equals the atom.
    pub share: f64,
    /// If values are tied, the least step between two of them: 1 for counts.
    pub step: Option<f64>,
    /// Whether values are tied even without the atom, as counts are and rainfall is not.
    pub is_discrete: bool,
}

impl Ties {
    pub const NONE: Self = Self { atom: None, share: 0.0, step: None, is_discrete: false };

    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let commonest = values.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).unwrap_or_default();
        let steps = values.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
        let distinct = 1 + steps.clone().count();
        let atom = is_common(commonest.len(), values.len()).then(|| commonest[0]);
        let others = values.len() - commonest.len();
        Self {
            atom,
            share: atom.map_or(0.0, |_| commonest.len() as f64 / values.len() as f64),
            step: steps.reduce(f64::min).filter(|_| is_common(values.len() + 1 - distinct, values.len())),
            is_discrete: is_common((others + 1).saturating_sub(distinct), others),
        }
    }

    /// The ties of a sample of `data`, when that is multiplied by `units`.
    pub fn of_data<T: Real>(data: &Tensor<T>, units: f64, observer: &mut dyn Observer) -> Result<Self> {
        const SAMPLE: usize = 1000;
        Ok(Self::of((data.sample(SAMPLE, observer)?.values * units).to_vec()))
    }

    /// The least scale that the noise can be said to have: half a step of discrete values.
    pub fn least_scale(&self) -> f64 {
        self.step.filter(|_| self.is_discrete).map_or(0.0, |step| step / 2.0)
    }

    /// The value that says nothing of the noise, or NaN if there is none. A constant with a few outliers is no such atom.
    pub fn uninformative(&self) -> f64 {
        self.atom.filter(|&atom| atom == 0.0 || self.share < 1.0 - COMMON).unwrap_or(f64::NAN)
    }

    /// Whether the values are often the atom and otherwise something else, like rainfall. Their noise is then skewed.
    pub fn is_intermittent(&self) -> bool {
        self.share > INTERMITTENT && !self.uninformative().is_nan()
    }

    /// Whether the residual of `value` should count towards the scale of the noise.
    #[inline(always)]
    pub fn informs(&self, value: f64) -> bool {
        !value.is_nan() && value != self.uninformative()
    }
}

/// Whether so many of `total` values are too many to be chance.
pub fn is_common(count: usize, total: usize) -> bool {
    count > 1 && count as f64 > COMMON * total as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_a_least_scale_and_a_constant_with_outliers_has_none() {
        let with = |atom: f64, others: &[f64]| Ties::of([&[atom; 50], others].concat());
        assert_eq!(with(0.0, &[1.0, 1.0, 1.0, 1.0, 2.0]).least_scale(), 0.5);
        let constant = with(5.0, &[80.0, -31.0]);
        assert_eq!(constant.least_scale(), 0.0);
        assert!(constant.informs(5.0));
    }
}
