//! The solver of every robust Tucker fit: min ‖W ⊙ (X − L)‖₁ over tensors L of given multilinear rank.
//!
//! This is the ADMM of Luu (2013), §4.2.2, on the constraint E = L, with the multipliers Y as its only state.
//! One iteration is one pass, and costs O(observed entries · rank).

use polyad_linalg::Real;
use polyad_linalg::fused::{Absorb, absorb_outliers};

use super::finish::Solved;
use super::penalty::{L1Variant, Penalty};
use super::tangent::{Correction, Point, Shrink};
use crate::decompose::passes::typical_size;
use crate::decompose::rank::Ranks;
use crate::decompose::start::Given;
use crate::score::running_scale::CONSISTENCY;
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::norm;
use crate::tensor::runner::Runner;
use crate::tensor::tile::Tile;
use crate::{Result, Tensor};

const TOLERANCE: f64 = 1e-7;
const CAP: usize = 1000;
/// The start is the least-squares fit to the data clipped at so many typical values, without the components that
/// noise of the second size could give. Both were tuned on planted outliers.
const CLIPPED_AT: f64 = 3.0;
const STARTING_NOISE: f64 = 1.5;

impl<T: Real> Correction<T> for Absorb {
    /// Σ (Y′ − Y)² and Σ min(|X − L|, cap).
    type Sums = (f64, f64);
    const KEEPS: bool = true;

    fn correct(&self, tile: &Tile<T>, multipliers: &mut Vec<f32>, fitted: &mut [T]) -> (f64, f64) {
        multipliers.resize(tile.values.len(), 0.0);
        let sums = absorb_outliers(&tile.values, tile.weights.as_deref(), multipliers, fitted, *self);
        (sums.change, sums.capped)
    }
}

pub struct Admm {
    pub variant: L1Variant,
    pub stopping: Stopping,
    /// The share of the noise that is accurate enough. By default, the square root of the tolerance.
    pub of_noise: Option<f64>,
    pub seed: u64,
}

impl Admm {
    /// Stops when both the step and the gap E − L are within the tolerance of the model's norm, or well within the noise.
    pub fn solve<T: Real>(
        &self,
        data: &Tensor<T>,
        ranks: &Ranks,
        given: &Given,
        observer: &mut dyn Observer,
    ) -> Result<(Solved, Report)> {
        data.ensure_no_absent_zeros("an L1 fit", "a robust cp")?;
        let typical = typical_size(data, observer)?;
        let mut runner = Runner::around(data, typical);
        let scale = runner.reading.scale;
        let fraction = data.fraction();
        let count = data.count() as f64;
        let typical = if typical > 0.0 { typical * scale } else { 1.0 };
        let tolerance = self.stopping.tolerance.unwrap_or(TOLERANCE).max(4.0 * T::EPSILON);
        let of_noise = self.of_noise.unwrap_or(tolerance.sqrt());

        let start = Point::start(&runner, ranks, given, CLIPPED_AT * typical, self.seed, observer)?;
        let noise_gain = start.noise_gain(fraction);
        let mut point = start.shrunk(Shrink::Garrote(STARTING_NOISE * typical * noise_gain / fraction))?;
        let largest = (data.largest() * scale).max(typical);
        let mut penalty = Penalty::new(self.variant, typical, largest, data.densest_slice(), noise_gain);

        let report = self.stopping.iterate(CAP, observer, |observer| {
            let Penalty { threshold, step_size, .. } = penalty;
            let (correction, (change, capped)) =
                point.tangent_of(&mut runner, &Absorb { threshold, cap: penalty.noise }, observer)?;
            let retraction = point.retract(&correction.scaled(threshold * step_size), penalty.shrink())?;
            let displacement = retraction.displacement(&point);
            let gap = threshold * change.sqrt();
            let unsettled = gap.max(displacement.norm() / step_size.sqrt());
            penalty.noise = (CONSISTENCY * capped / count).max(T::EPSILON * typical);
            penalty.adapt(displacement, &retraction, gap, count);
            point = retraction.to;
            let of_model = tolerance * norm(&point.model.core) * fraction.sqrt();
            let accuracy = of_model.max(of_noise * penalty.noise * count.sqrt());
            Ok(Step { error: penalty.noise / typical, converged: unsettled <= accuracy })
        })?;
        Ok((Solved { robust: true, ..Solved::new(point.model, scale) }, report))
    }
}
