//! How the ADMM's penalty β grows. Everything here speaks of the threshold τ = 1/β.

use serde::{Deserialize, Serialize};

use super::tangent::{Retraction, Shrink, Tangent};

/// The thesis's growth of β, and its penalty on the nuclear norm.
const THESIS_GROWTH: f64 = 1.2;
const THESIS_NUCLEAR: f64 = 1e-3;

// The constants of the adaptive schedule were tuned on planted tensors with up to 90% holes and 40% outliers.
/// Ratios of step to gap above which τ stops falling, and starts to rise. An iterate that circles its goal has ratio 1.
const WAITING: f64 = 1.2;
const RISING: f64 = 5.0;
/// The most that τ rises and falls in one iteration, and the most that it falls while some slices lag behind.
const FASTEST_RISE: f64 = 1.5;
const FASTEST_FALL: f64 = 0.7;
const SLOW_FALL: f64 = 0.98;
/// The fall of the objective in one iteration, relative to its share from the inliers, that is worth waiting for.
const LEAST_GAIN: f64 = 1e-4;
/// Slices lag behind if τ is so many times the noise and yet successive steps have this cosine. They are waited for
/// during at most so many iterations.
const WELL_WITHIN: f64 = 3.0;
const STEADY: f64 = 0.8;
const PATIENCE: usize = 150;
/// Successive steps oscillate below this cosine. The step size is then multiplied by [`FASTEST_FALL`].
const OSCILLATING: f64 = -0.7;
/// The step size is this share of the largest that is stable for the densest slice.
pub const STABLE_STEP: f64 = 0.8;
/// The noise is first taken to be so many typical values.
const FIRST_NOISE: f64 = 3.0;
/// Below this share of the noise, τ has settled the outliers, and the shrinkage lets even weak components in.
const SETTLED: f64 = 0.1;

/// How the ADMM of the robust fits is steered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum L1Variant {
    /// β starts from the median size of the data, and grows only once the model has stopped moving in one direction.
    /// Components that outliers alone could explain are held back, so they cannot learn the outliers.
    #[default]
    Adaptive,
    /// As Luu (2013), §4.2.2: β starts at 1/max|X| and grows by 1.2, with a nuclear-norm penalty of 0.001.
    Thesis,
}

pub struct Penalty {
    variant: L1Variant,
    pub threshold: f64,
    /// The robust scale of the residuals: s = 1.5 · mean(min(|X − L|, s)), about 0.9σ for normal noise.
    pub noise: f64,
    /// Holes weaken a correction; this factor makes up for them, as far as stays stable.
    pub step_size: f64,
    /// The largest singular value that the model would find in multipliers of random signs.
    noise_gain: f64,
    previous: Option<Tangent>,
    /// Iterations that may still be spent waiting for slices that lag behind.
    patience: usize,
}

impl Penalty {
    /// `densest` is the largest share that is observed of any slice.
    pub fn new(variant: L1Variant, typical: f64, largest: f64, densest: f64, noise_gain: f64) -> Self {
        let (threshold, step_size) = match variant {
            L1Variant::Adaptive => (typical, (STABLE_STEP / densest).max(1.0)),
            L1Variant::Thesis => (largest, 1.0),
        };
        Self {
            variant,
            threshold,
            noise: FIRST_NOISE * typical,
            step_size,
            noise_gain,
            previous: None,
            patience: PATIENCE,
        }
    }

    /// What to do to the singular values after this iteration's step.
    pub fn shrink(&self) -> Shrink {
        match self.variant {
            L1Variant::Adaptive => {
                let share = (self.threshold / (SETTLED * self.noise)).min(1.0);
                Shrink::Garrote(share * self.noise_gain * self.threshold * self.step_size)
            }
            L1Variant::Thesis => Shrink::Soft(THESIS_NUCLEAR * self.threshold),
        }
    }

    /// Sets the next threshold, from how far the model moved and how far the constraint E = L is from holding.
    ///
    /// A model can move only about τ an entry in one iteration, so a falling τ freezes it wherever it is. τ
    /// therefore waits while successive steps point the same way and outweigh the gap, and rises if they do so
    /// by far. Steps that gain next to nothing, as along the flat floor of a noisy problem, are not waited for.
    pub fn adapt(&mut self, displacement: Tangent, retraction: &Retraction, gap: f64, observed: f64) {
        let length = displacement.norm();
        let previous = self.previous.as_ref().map(|previous| retraction.transport(previous));
        let persistence = previous.map_or(1.0, |previous| displacement.cosine(&previous));
        let relative_gain = length * length / (self.step_size * self.threshold * self.noise * observed);
        let worth = persistence.max(0.0) * (relative_gain / LEAST_GAIN).min(1.0);
        let ratio = worth * length / (self.step_size.sqrt() * gap).max(f64::MIN_POSITIVE);
        let slices_lag = self.threshold > WELL_WITHIN * self.noise && persistence > STEADY && self.patience > 0;
        self.patience -= usize::from(slices_lag);
        self.threshold *= match self.variant {
            L1Variant::Adaptive if ratio > RISING => (ratio / RISING).sqrt().min(FASTEST_RISE),
            L1Variant::Adaptive => {
                (ratio / WAITING).sqrt().clamp(if slices_lag { SLOW_FALL } else { FASTEST_FALL }, 1.0)
            }
            L1Variant::Thesis => THESIS_GROWTH.recip(),
        };
        if persistence < OSCILLATING {
            self.step_size = (FASTEST_FALL * self.step_size).max(1.0);
        }
        self.previous = Some(displacement);
    }
}
