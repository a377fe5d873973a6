//! The [noise law](crate::score::noise) of a repair, in the standard units of each slice.

use serde::{Deserialize, Serialize};

use super::frame::Frame;
use crate::score::noise::{BORROWED, ENTRIES_PER_SLICE, Estimator, NoiseScale, Residual, Tails};
use crate::score::ties::is_common;
use crate::score::{Ties, median, quantile};
use crate::tensor::even_step;

/// Entries from which the law is estimated, and values of each slice from which its ties are.
const SAMPLE: usize = 60_000;
const SAMPLE_OF_SLICE: usize = 2000;
/// The least scale, in standard units. Below it, residuals show where a fit stopped and not what the noise is.
const LEAST_SCALE: f32 = 2e-3;
/// The same, as a share of the prediction.
const LEAST_SHARE: f32 = 0.01;
/// No value is an error within this many scales, however light the tails. A value that is replaced is lost, so this is
/// further out than the flags of a decomposition.
pub const LEAST_LIMIT: f32 = 7.0;
/// In a slice's noise, a residual counts up to so many times this quantile of all.
const BEYOND_QUANTILE: f64 = 3.0;
const CAPPING_QUANTILE: f64 = 0.99;
/// The usual variance is at least this, and no slice's noise is further from it than this factor.
const LEAST_VARIANCE: f64 = 1e-20;
const MOST_UNLIKE: f64 = 10.0;

/// What the ties of one slice of the units show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SliceTies {
    /// The commonest value, if it is an atom.
    atom: Option<f32>,
    /// The least step between two values, if values repeat: 1 for counts.
    resolution: f32,
    /// Whether a reading of exactly zero is rare.
    pub zero_is_rare: bool,
}

impl SliceTies {
    /// Whether a value is the atom of its slice, and is not one that stands apart from the rest as −999 does.
    pub fn is_usual(&self, value: f32) -> bool {
        const ORDINARY: f32 = 2.0;
        self.atom == Some(value) && value.abs() < ORDINARY
    }

    pub fn of_slices(frame: &Frame, values: &[f32]) -> Vec<Self> {
        let mut slices = vec![Vec::new(); frame.units.scales.len()];
        let step = spread_step(frame, SAMPLE_OF_SLICE.max(SAMPLE / slices.len()) * slices.len());
        for at in (0..values.len()).step_by(step).filter(|&at| !values[at].is_nan()) {
            slices[frame.unit_of(at)].push(f64::from(values[at]));
        }
        let of_slice = |(slice, values): (usize, Vec<f64>)| {
            let zero = f64::from(frame.units.standard(slice, 0.0));
            let zeros = values.iter().filter(|&&value| value == zero).count();
            let zero_is_rare = !is_common(2 * zeros.saturating_sub(1), values.len());
            let ties = Ties::of(values);
            // A sample in which nothing varies may still come from counts of the usual size.
            let resolution = ties.step.unwrap_or(if ties.share == 1.0 { 1.0 } else { 0.0 }) as f32;
            Self { atom: ties.atom.map(|atom| atom as f32), resolution, zero_is_rare }
        };
        slices.into_iter().enumerate().map(of_slice).collect()
    }
}

/// A step that takes about `wanted` entries, and meets every slice and every phase of the cycle.
fn spread_step(frame: &Frame, wanted: usize) -> usize {
    let sizes = frame.grid.shape().iter().copied().chain(frame.layout.cycle.map(|cycle| cycle.period));
    even_step(frame.grid.len(), wanted, &sizes.collect::<Vec<_>>())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseLaw {
    #[serde(flatten)]
    scale: NoiseScale,
    /// For each slice of the units, the least scale.
    floors: Vec<f32>,
    limits: Tails,
}

impl NoiseLaw {
    /// The law of `values` about `predicted`. Where either is NaN, an entry does not count.
    pub fn fit(frame: &Frame, values: &[f32], predicted: impl Fn(usize) -> f32, ties: &[SliceTies]) -> Self {
        let observed = values.iter().filter(|value| !value.is_nan()).count();
        let positions = (0..values.len()).step_by(spread_step(frame, SAMPLE * (values.len() / observed.max(1))));
        let mut sample: Vec<Residual> = positions
            .filter(|&at| !values[at].is_nan() && ties[frame.unit_of(at)].atom != Some(values[at]))
            .map(|position| (position, predicted(position)))
            .map(|(position, level)| Residual::new(position, level, values[position] - level))
            .filter(|own| !own.residual.is_nan())
            .collect();
        let has_scales = |&mode: &usize| {
            frame.layout.samples != Some(mode)
                && (2..=sample.len() / ENTRIES_PER_SLICE).contains(&frame.grid.shape()[mode])
        };
        let modes: Vec<usize> = (0..frame.grid.order()).filter(has_scales).collect();
        let mut law = Self {
            scale: NoiseScale::fit(&mut sample, &frame.grid, &modes, Estimator::EFFICIENT, LEAST_SCALE),
            floors: ties.iter().map(|ties| LEAST_SCALE.max(ties.resolution / 2.0)).collect(),
            limits: Tails([LEAST_LIMIT; 2]),
        };
        let scores: Vec<f64> =
            sample.iter().map(|own| law.score(frame, own.position, values[own.position], own.level).into()).collect();
        law.limits = Tails::fit(&scores, LEAST_LIMIT);
        law
    }

    /// How many scales `value` lies above `predicted`.
    pub fn score(&self, frame: &Frame, position: usize, value: f32, predicted: f32) -> f32 {
        let scale = self.scale.at(predicted, |mode| frame.grid.index(position, mode));
        (value - predicted) / scale.max(self.floors[frame.unit_of(position)]).max(LEAST_SHARE * predicted.abs())
    }

    /// The size beyond which a score of this sign is surely an error.
    pub fn limit(&self, score: f32) -> f32 {
        self.limits.limit(score)
    }

    /// Whether a stored law has the sizes that `frame` calls for.
    pub fn fits(&self, frame: &Frame) -> bool {
        let fits = |(mode, factors): &(usize, Vec<f32>)| {
            frame.layout.samples != Some(*mode) && frame.grid.shape().get(*mode) == Some(&factors.len())
        };
        self.floors.len() == frame.units.scales.len() && self.scale.by_slice.iter().all(fits)
    }
}

/// The root mean square of each slice's residuals, with the largest hundredth of all left out.
pub fn slice_noise(frame: &Frame, values: &[f32], predicted: &[f32]) -> Vec<f32> {
    let sizes = || values.iter().zip(predicted).map(|(value, predicted)| f64::from(value - predicted).abs());
    let cap = BEYOND_QUANTILE
        * quantile(
            sizes().step_by(spread_step(frame, SAMPLE)).filter(|size| !size.is_nan()).collect(),
            CAPPING_QUANTILE,
        );
    let mut sums = vec![[0.0; 2]; frame.units.scales.len()];
    for (slice, size) in frame.units.slices(&frame.grid).zip(sizes()).filter(|(_, size)| !size.is_nan()) {
        sums[slice] = [sums[slice][0] + size.min(cap).powi(2), sums[slice][1] + 1.0];
    }
    let usual = median(sums.iter().filter(|[_, count]| *count > 0.0).map(|[sum, count]| sum / count).collect())
        .max(LEAST_VARIANCE);
    let relative =
        |[sum, count]: &[f64; 2]| ((sum / usual + f64::from(BORROWED)) / (count + f64::from(BORROWED))).sqrt();
    sums.iter().map(|sums| relative(sums).clamp(MOST_UNLIKE.recip(), MOST_UNLIKE) as f32).collect()
}
