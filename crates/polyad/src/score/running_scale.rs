//! The robust scale that a solver follows while it iterates. It takes one step with each pass, from a few sums.

use polyad_linalg::Real;
use polyad_linalg::fused::{clip, dot, or_zero, vectorized};
use serde::{Deserialize, Serialize};

use super::Ties;
use crate::tensor::pass::Merge;

/// The scale s solves mean(min(|X − L| / s, 1)) = 2/3, so each step multiplies it by that mean times this.
pub const CONSISTENCY: f64 = 1.5;
/// For normal noise, that scale is this share of the standard deviation.
pub const PER_DEVIATION: f64 = 0.9;
/// Residuals count in [`ScaleSums::roots`] from and up to so many typical values.
const NEAR: f32 = 0.01;
const FAR: f32 = 100.0;
/// Levels are cut off here, so that their squares stay finite in single precision.
const HIGHEST_LEVEL: f32 = 1e15;

/// s(L) = √(a² + b²|L| + c²L²): a floor, noise that grows like a count's, and noise in proportion.
///
/// Outliers of any size cannot raise it without bound, and ties cannot bring it to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningScale {
    /// a, b and c, with L and s in `unit`s.
    terms: [f64; 3],
    unit: f64,
    /// The least that a may be, in `unit`s.
    least: f64,
    /// Beside zero, the value whose residuals do not count.
    uninformative: f64,
    /// Whether the noise is known to be skewed, so that inliers reach further.
    pub is_skewed: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ScaleSums {
    /// For each term, the sums of its share of s², and of that share times min(|X − L| / s, 1).
    terms: [[f64; 2]; 3],
    /// Σ |X − L|^¼, in typical values.
    roots: f64,
}

impl ScaleSums {
    /// A usual size of so many residuals, by which fits are compared. Under a plain mean, a block of outliers would be
    /// worth a component.
    pub fn usual_residual(&self, count: f64) -> f64 {
        ((self.roots / count).powi(4) - f64::from(NEAR)).max(0.0)
    }
}

impl Merge for ScaleSums {
    fn merge(&mut self, other: Self) {
        self.roots += other.roots;
        self.terms.as_flattened_mut().iter_mut().zip(other.terms.as_flattened()).for_each(|(own, other)| *own += other);
    }
}

impl RunningScale {
    /// A first guess that is wide enough to take in any residual of the size `typical`. It may grow with the level.
    pub fn wide(typical: f64, ties: &Ties) -> Self {
        Self {
            terms: [2.0, 1.0, 1.0],
            unit: typical,
            least: ties.least_scale() / typical,
            uninformative: ties.uninformative(),
            is_skewed: ties.is_intermittent(),
        }
    }

    /// The same guess for noise that does not depend on the level, and is at least `least`.
    #[must_use]
    pub fn level_free(self, least: f64) -> Self {
        let least = self.least.max(least / self.unit);
        Self { terms: [self.at(self.unit) / self.unit + least, 0.0, 0.0], least, ..self }
    }

    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        Self { terms: self.terms.map(|term| term * factor), ..self }
    }

    pub fn at(&self, level: f64) -> f64 {
        let [a, b, c] = self.terms;
        let level = (level / self.unit).abs().min(HIGHEST_LEVEL.into());
        self.unit * (a * a + b * b * level + (c * level).powi(2)).sqrt()
    }

    /// Writes each entry's score |X − L| / s to `scores`, NaN for a hole, and gathers the sums for [`Self::update`].
    pub fn measure<T: Real>(&self, values: &[T], fitted: &[T], scores: &mut [f32]) -> ScaleSums {
        const RUN: usize = 512;
        let [a, b, c] = self.terms.map(|term| (term * term) as f32);
        let inverse = self.unit.recip();
        let uninformative = T::of(self.uninformative);
        let mut sums = ScaleSums::default();
        let mut shares = [[0.0f32; RUN]; 3];
        let mut capped = [0.0f32; RUN];
        let mut roots = [0.0f32; RUN];
        vectorized(
            #[inline(always)]
            || {
                for ((values, fitted), scores) in values.chunks(RUN).zip(fitted.chunks(RUN)).zip(scores.chunks_mut(RUN))
                {
                    let length = values.len().min(fitted.len()).min(scores.len()).min(RUN);
                    for k in 0..length {
                        let level = ((fitted[k].wide() * inverse).abs() as f32).min(HIGHEST_LEVEL);
                        let terms = [a, b * level, c * level * level];
                        let share = (terms[0] + terms[1] + terms[2]).recip();
                        let size = ((values[k] - fitted[k]).wide() * inverse).abs() as f32;
                        scores[k] = size * share.sqrt();
                        roots[k] = or_zero((clip(size, FAR) + NEAR).sqrt().sqrt());
                        capped[k] = if scores[k] < 1.0 { scores[k] } else { 1.0 };
                        let is_left_out = scores[k].is_nan() | (values[k] == T::zero()) | (values[k] == uninformative);
                        let share = if is_left_out { 0.0 } else { share };
                        shares[0][k] = terms[0] * share;
                        shares[1][k] = terms[1] * share;
                        shares[2][k] = terms[2] * share;
                    }
                    sums.roots += dot(&roots[..length], &[1.0; RUN][..length]);
                    for (sums, shares) in sums.terms.iter_mut().zip(&shares) {
                        sums[0] += dot(&shares[..length], &[1.0; RUN][..length]);
                        sums[1] += dot(&shares[..length], &capped[..length]);
                    }
                }
            },
        );
        sums
    }

    /// One step towards the estimate. No term falls below `slowest` times itself, or below `floor`. Returns the
    /// relative change of the scale, averaged over the entries.
    pub fn update(&mut self, sums: ScaleSums, slowest: f64, floor: f64) -> f64 {
        let total = sums.terms.iter().map(|sums| sums[0]).sum::<f64>().max(f64::MIN_POSITIVE);
        let floors = [floor.max(self.least), floor, floor];
        let mut change = 0.0;
        for ((term, [share, capped]), floor) in self.terms.iter_mut().zip(sums.terms).zip(floors) {
            if share > 0.0 {
                let next = (*term * (CONSISTENCY * capped / share).max(slowest)).max(floor);
                change += share / total * (next / *term - 1.0);
                *term = next;
            }
        }
        change.abs()
    }
}
