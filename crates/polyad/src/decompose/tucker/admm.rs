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
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::norm;
use crate::tensor::runner::Runner;
use crate::tensor::tile::Tile;
use crate::{Result, Tensor};

/// An entry is an outlier beyond this many spreads, which is four standard deviations of normal noise.
const OUTLYING: f64 = 4.5;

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

/// Stops when both the move and the gap E − L are within the tolerance of the model's norm, or within the share
/// `of_noise`, by default the tolerance's square root, of the noise.
pub fn solve<T: Real>(
    data: &Tensor<T>,
    ranks: &Ranks,
    variant: L1Variant,
    stopping: &Stopping,
    of_noise: Option<f64>,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let typical = typical_size(data, observer)?;
    let mut runner = Runner::around(data, typical);
    let (scale, fraction, count) = (runner.reading.scale, data.fraction(), data.count() as f64);
    let typical = if typical > 0.0 { typical * scale } else { 1.0 };
    let tolerance = stopping.tolerance.unwrap_or(1e-7).max(4.0 * T::EPSILON);

    let start = Point::start(&runner, ranks, 3.0 * typical, seed, observer)?;
    let feigned = start.noise_gain(fraction);
    let mut point = start.shrunk(Shrink::Garrote(1.5 * typical * feigned / fraction))?;
    let mut penalty =
        Penalty::new(variant, typical, (data.largest() * scale).max(typical), data.densest_slice(), feigned);

    let report = stopping.iterate(1000, observer, |observer| {
        let (threshold, boost) = (penalty.threshold, penalty.boost);
        let (correction, (change, capped)) =
            point.sweep(&mut runner, &Absorb { threshold, cap: penalty.spread }, observer)?;
        let moved = point.moved(&correction.scaled(threshold * boost), penalty.shrink())?;
        let (displacement, gap) = (moved.displacement(&point), threshold * change.sqrt());
        let unsettled = gap.max(displacement.norm() / boost.sqrt());
        penalty.spread = (1.5 * capped / count).max(T::EPSILON * typical);
        penalty.adapt(displacement, &moved, gap, count);
        point = moved.to;
        let accuracy = (tolerance * norm(&point.model.core) * fraction.sqrt())
            .max(of_noise.unwrap_or(tolerance.sqrt()) * penalty.spread * count.sqrt());
        Ok(Step { error: penalty.spread / typical, converged: unsettled <= accuracy })
    })?;

    // In an exact fit the spread is rounding noise, and says nothing of what is an outlier.
    let size = norm(&point.model.core) * (fraction / count).sqrt();
    let threshold = (OUTLYING * penalty.spread).max(300.0 * tolerance.min(1e-6) * size.max(typical)) / scale;
    Ok((Solved { model: point.model, scale, projected_from: None, threshold: Some(threshold) }, report))
}
