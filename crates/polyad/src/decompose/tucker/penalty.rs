//! How the ADMM's penalty β grows. Everything here speaks of the threshold τ = 1/β.

use serde::{Deserialize, Serialize};

use super::tangent::{Move, Shrink, Tangent};

/// Ratios of move to gap above which τ stops falling, and starts to rise. An iterate that circles its goal has ratio 1.
const WAITING: f64 = 1.2;
const RISING: f64 = 5.0;
/// The fall of the objective in one iteration, relative to its share from the inliers, that is worth waiting for.
const LEAST_GAIN: f64 = 1e-4;

/// How the ADMM of the robust fits is steered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum L1Variant {
    /// β starts from the median size of the data, and grows only while the model is not still travelling.
    /// Components that outliers alone could explain are held back, so they cannot learn the outliers.
    #[default]
    Adaptive,
    /// As Luu (2013), §4.2.2: β starts at 1/max|X| and grows by 1.2, with a nuclear-norm penalty of 0.001.
    Thesis,
}

pub struct Penalty {
    variant: L1Variant,
    pub threshold: f64,
    /// A robust estimate of the size of a residual: s = 1.5 · mean(min(|X − L|, s)), about 0.9σ for normal noise.
    pub spread: f64,
    /// Holes weaken a correction; this factor makes up for them, as far as stays stable.
    pub boost: f64,
    /// The singular value that a full set of saturated multipliers could feign.
    feigned: f64,
    previous: Option<Tangent>,
    /// Iterations that may still be spent waiting for stragglers.
    patience: usize,
}

impl Penalty {
    /// `densest` is the largest share that is observed of any slice.
    pub fn new(variant: L1Variant, typical: f64, largest: f64, densest: f64, feigned: f64) -> Self {
        let (threshold, boost) = match variant {
            L1Variant::Adaptive => (typical, (0.8 / densest).max(1.0)),
            L1Variant::Thesis => (largest, 1.0),
        };
        Self { variant, threshold, spread: 3.0 * typical, boost, feigned, previous: None, patience: 150 }
    }

    /// What to do to the singular values after this iteration's step.
    pub fn shrink(&self) -> Shrink {
        match self.variant {
            // Once τ is far below the residuals, the outliers are settled and even weak components may enter.
            L1Variant::Adaptive => {
                let fading = (self.threshold / (0.1 * self.spread)).min(1.0);
                Shrink::Garrote(fading * self.feigned * self.threshold * self.boost)
            }
            L1Variant::Thesis => Shrink::Soft(1e-3 * self.threshold),
        }
    }

    /// Sets the next threshold, from how far the model moved and how far the constraint E = L is from holding.
    ///
    /// A model can move only about τ an entry in one iteration, so a falling τ freezes it wherever it is. τ
    /// therefore waits while successive moves point the same way and outweigh the gap, and rises if they do so
    /// by far. Travel that gains next to nothing, as along the flat floor of a noisy problem, is not waited for.
    pub fn adapt(&mut self, displacement: Tangent, moved: &Move, gap: f64, observed: f64) {
        let (length, previous) = (displacement.norm(), self.previous.as_ref().map(|previous| previous.carried(moved)));
        let persistence = previous.map_or(1.0, |previous| displacement.cosine(&previous));
        let relative_gain = length * length / (self.boost * self.threshold * self.spread * observed);
        let worth = persistence.max(0.0) * (relative_gain / LEAST_GAIN).min(1.0);
        let travel = worth * length / (self.boost.sqrt() * gap).max(f64::MIN_POSITIVE);
        // Once most residuals are well within τ, a steady move comes from a few slices that are still on their way.
        let stragglers = self.threshold > 3.0 * self.spread && persistence > 0.8 && self.patience > 0;
        self.patience -= usize::from(stragglers);
        self.threshold *= match self.variant {
            L1Variant::Adaptive if travel > RISING => (travel / RISING).sqrt().min(1.5),
            L1Variant::Adaptive => (travel / WAITING).sqrt().clamp(if stragglers { 0.98 } else { 0.7 }, 1.0),
            L1Variant::Thesis => 1.0 / 1.2,
        };
        if persistence < -0.7 {
            self.boost = (0.7 * self.boost).max(1.0);
        }
        self.previous = Some(displacement);
    }
}
