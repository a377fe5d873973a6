//! The law of a model's residuals: their scale at each level and in each slice, and how far their tails reach.
//!
//! Nothing is assumed of its shape. Values that repeat very often, such as the zeros of counts and of rainfall, are left
//! out of the scale, which they would bring to zero. The tails are extrapolated from their own quantiles.

use serde::{Deserialize, Serialize};

use super::frame::Frame;
use crate::score::{median, quantile};

/// Entries from which the law is estimated, and values of each slice from which its ties are.
const SAMPLE: usize = 60_000;
const SAMPLE_OF_SLICE: usize = 2000;
/// A value is an atom of its slice if it makes up more than this share.
const ATOM: f64 = 0.1;
const MOST_LEVELS: usize = 12;
const ENTRIES_PER_LEVEL: usize = 150;
/// A mode's slices get scales of their own if each has this many entries in the sample.
const ENTRIES_PER_SLICE: usize = 20;
/// A slice's scale leans on the common one as if that gave it so many more entries.
const BORROWED: f32 = 10.0;
/// The scale s solves mean(min(|r|/s, CAP)) = CAPPED_MEAN, which makes it the standard deviation of normal noise.
const CAP: f32 = 2.5;
const CAPPED_MEAN: f32 = 0.794;
/// The least scale, in standard units. Below it, residuals show where a fit stopped and not what the noise is.
const LEAST_SCALE: f32 = 2e-3;
/// The same, as a share of the prediction.
const LEAST_SHARE: f32 = 0.01;
/// No value is an error within this many scales, however light the tails.
pub const LEAST_LIMIT: f32 = 7.0;
/// The limit is where the tail of the sound values holds this probability, or this share of what lies beyond it.
const FALSE_ALARMS: f64 = 2e-5;
const FALSE_SHARE: f64 = 0.01;
/// A tail is read at three probabilities in this ratio, down to each of these two.
const RATIO: f64 = 5.0;
const FAR_TAIL: f64 = 0.004;
const NEAR_TAIL: f64 = 0.03;
/// The first reading may give a limit so many times that of the second, and at most so many scales.
const HEAVIER_FAR_OUT: f64 = 2.0;
const MOST_LIMIT: f64 = 80.0;
/// The distances between such quantiles grow at most this fast, which is that of a tail without a variance.
const HEAVIEST: f64 = 2.3;
/// The limit is doubled if it rests on only so many entries.
const FEW_ENTRIES: f32 = 100.0;

/// What the ties of one slice of the units show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ties {
    /// The commonest value, if it is an atom.
    atom: Option<f32>,
    /// The least step between two values, if values repeat: 1 for counts.
    resolution: f32,
    /// Whether a reading of exactly zero is rare.
    pub zero_is_rare: bool,
}

impl Ties {
    /// Whether a value is the atom of its slice, and is not one that stands apart from the rest as −999 does.
    pub fn is_usual(&self, value: f32) -> bool {
        const ORDINARY: f32 = 2.0;
        self.atom == Some(value) && value.abs() < ORDINARY
    }

    pub fn of_slices(frame: &Frame, values: &[f32]) -> Vec<Self> {
        let mut slices = vec![Vec::new(); frame.units.scales.len()];
        let step = spread_step(frame, SAMPLE_OF_SLICE.max(SAMPLE / slices.len()) * slices.len());
        for at in (0..values.len()).step_by(step).filter(|&at| !values[at].is_nan()) {
            slices[frame.unit_of(at)].push(values[at]);
        }
        let of_slice = |(slice, mut values): (usize, Vec<f32>)| {
            values.sort_unstable_by(f32::total_cmp);
            let commonest = values.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).unwrap_or_default();
            let is_common = |count: usize| count > 1 && count as f64 > ATOM * values.len() as f64;
            let steps = values.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
            let tied = is_common(values.len() - steps.clone().count());
            let zero = frame.units.standard(slice, 0.0);
            Self {
                atom: is_common(commonest.len()).then(|| commonest[0]),
                // A sample in which nothing varies may still come from counts of the usual size.
                resolution: if tied { steps.reduce(f32::min).unwrap_or(1.0) } else { 0.0 },
                zero_is_rare: !is_common(2 * values.iter().filter(|&&value| value == zero).count().saturating_sub(1)),
            }
        };
        slices.into_iter().enumerate().map(of_slice).collect()
    }
}

/// A step that takes about `wanted` entries, and has no factor in common with a mode, so that it meets every slice.
fn spread_step(frame: &Frame, wanted: usize) -> usize {
    let is_coprime =
        |step: usize, size: usize| (2..=step).all(|own| !step.is_multiple_of(own) || !size.is_multiple_of(own));
    let sizes = || frame.grid.shape().iter().copied().chain(frame.layout.cycle.map(|cycle| cycle.period));
    ((frame.grid.len() / wanted).max(1)..).find(|&step| sizes().all(|size| is_coprime(step, size))).unwrap_or(1)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseLaw {
    /// Rising levels of the prediction, with the scale at each.
    by_level: Vec<(f32, f32)>,
    /// For some modes, a factor on the scale for each slice.
    by_slice: Vec<(usize, Vec<f32>)>,
    /// For each slice of the units, the least scale.
    floors: Vec<f32>,
    /// How many scales below and above its prediction a value is surely an error.
    limits: [f32; 2],
}

/// An entry of the sample.
struct Residual {
    position: usize,
    level: f32,
    size: f32,
    scale: f32,
}

/// Rescales each class of the sample towards its own scale, and `factors` with it.
fn rescale(sample: &mut [Residual], classes: &[usize], factors: &mut [f32]) {
    let mut sums: Vec<[f32; 2]> = factors.iter().map(|factor| [BORROWED * factor.recip().min(CAP), BORROWED]).collect();
    for (residual, &class) in sample.iter().zip(classes) {
        sums[class][0] += (residual.size / residual.scale).min(CAP) / CAPPED_MEAN;
        sums[class][1] += 1.0;
    }
    let changes: Vec<f32> = sums.iter().map(|[sum, count]| sum / count).collect();
    factors.iter_mut().zip(&changes).for_each(|(factor, change)| *factor *= change);
    sample.iter_mut().zip(classes).for_each(|(residual, &class)| residual.scale *= changes[class]);
}

/// The value that the tail of the `sorted` scores passes with some `probability`, from three quantiles up to `deepest`.
///
/// In a generalised Pareto tail, the distances between quantiles whose probabilities fall geometrically grow geometrically.
fn extrapolated(sorted: &[f64], deepest: f64, probability: f64) -> f64 {
    let quantile = |steps: i32| {
        sorted.get((sorted.len() as f64 * (1.0 - deepest * RATIO.powi(steps))) as usize).map_or(0.0, |&own| own)
    };
    let [near, middle, far] = [2, 1, 0].map(quantile);
    let growth = ((far - middle) / (middle - near).max(1e-9)).clamp(1.001, HEAVIEST);
    let steps = (deepest / probability).log(RATIO).max(1.0);
    far + (far - middle) * growth * (growth.powf(steps) - 1.0) / (growth - 1.0)
}

/// How many scales out the tail of `scores` ends. Scores beyond the limit are left out, and the limit grows until it settles.
fn tail_limit(mut scores: Vec<f64>) -> f32 {
    scores.sort_unstable_by(f64::total_cmp);
    let mut limit = f64::from(LEAST_LIMIT);
    for _ in 0..20 {
        let kept = &scores[..scores.partition_point(|&score| score < limit)];
        let beyond = 1.0 - kept.len() as f64 / scores.len().max(1) as f64;
        let probability = FALSE_ALARMS.max(FALSE_SHARE * beyond);
        // Many small errors make the far quantiles look like a heavy tail, but hardly move the near ones.
        let next = extrapolated(kept, FAR_TAIL, probability)
            .min(HEAVIER_FAR_OUT * extrapolated(kept, NEAR_TAIL, probability))
            .min(MOST_LIMIT);
        if next < 1.01 * limit {
            break;
        }
        limit = next;
    }
    limit as f32 * (1.0 + FEW_ENTRIES / scores.len().max(1) as f32)
}

impl NoiseLaw {
    /// The law of `values` about `predicted`. Where either is NaN, an entry does not count.
    pub fn fit(frame: &Frame, values: &[f32], predicted: impl Fn(usize) -> f32, ties: &[Ties]) -> Self {
        let observed = values.iter().filter(|value| !value.is_nan()).count();
        let positions = (0..values.len()).step_by(spread_step(frame, SAMPLE * (values.len() / observed.max(1))));
        let mut sample: Vec<Residual> = positions
            .filter(|&at| !values[at].is_nan() && ties[frame.unit_of(at)].atom != Some(values[at]))
            .map(|position| (position, predicted(position)))
            .map(|(position, level)| Residual { position, level, size: (values[position] - level).abs(), scale: 1.0 })
            .filter(|residual| !residual.size.is_nan())
            .collect();
        sample.sort_unstable_by(|a, b| a.level.total_cmp(&b.level));
        let usual = (median(sample.iter().map(|own| f64::from(own.size)).collect()) as f32 * 1.48).max(LEAST_SCALE);
        sample.iter_mut().for_each(|residual| residual.scale = usual);

        let levels = (sample.len() / ENTRIES_PER_LEVEL).clamp(1, MOST_LEVELS);
        let level_classes: Vec<usize> = (0..sample.len()).map(|own| own * levels / sample.len()).collect();
        let has_scales = |&mode: &usize| {
            frame.layout.samples != Some(mode)
                && (2..=sample.len() / ENTRIES_PER_SLICE).contains(&frame.grid.shape()[mode])
        };
        let modes: Vec<usize> = (0..frame.grid.order()).filter(has_scales).collect();
        let slice_classes: Vec<Vec<usize>> =
            modes.iter().map(|&mode| sample.iter().map(|own| frame.grid.index(own.position, mode)).collect()).collect();
        let mut level_factors = vec![1.0; levels];
        let mut by_slice: Vec<(usize, Vec<f32>)> =
            modes.iter().map(|&mode| (mode, vec![1.0; frame.grid.shape()[mode]])).collect();
        for _ in 0..6 {
            rescale(&mut sample, &level_classes, &mut level_factors);
            by_slice
                .iter_mut()
                .zip(&slice_classes)
                .for_each(|((_, factors), classes)| rescale(&mut sample, classes, factors));
        }
        let middle =
            |class: usize| sample.get((2 * class + 1) * sample.len() / (2 * levels)).map_or(0.0, |own| own.level);
        let mut law = Self {
            by_level: level_factors.iter().enumerate().map(|(class, factor)| (middle(class), usual * factor)).collect(),
            by_slice,
            floors: ties.iter().map(|ties| LEAST_SCALE.max(ties.resolution / 2.0)).collect(),
            limits: [0.0; 2],
        };
        let scores: Vec<f64> =
            sample.iter().map(|own| law.score(frame, own.position, values[own.position], own.level).into()).collect();
        law.limits = [-1.0, 1.0]
            .map(|sign| tail_limit(scores.iter().map(|score| sign * score).filter(|&score| score > 0.0).collect()));
        law
    }

    fn scale_at(&self, level: f32) -> f32 {
        let above = self.by_level.partition_point(|&(own, _)| own < level);
        match (above.checked_sub(1).and_then(|below| self.by_level.get(below)), self.by_level.get(above)) {
            (Some(&(low, from)), Some(&(high, to))) => from + (to - from) * (level - low) / (high - low),
            // Beyond the levels that were seen, noise may grow in proportion.
            (Some(&(end, scale)), None) | (None, Some(&(end, scale))) => {
                scale * ((1.0 + level.abs()) / (1.0 + end.abs())).max(1.0)
            }
            (None, None) => 1.0,
        }
    }

    /// How many scales `value` lies above `predicted`.
    pub fn score(&self, frame: &Frame, position: usize, value: f32, predicted: f32) -> f32 {
        let factor = |(mode, factors): &(usize, Vec<f32>)| factors[frame.grid.index(position, *mode)];
        let scale = self.scale_at(predicted) * self.by_slice.iter().map(factor).product::<f32>();
        (value - predicted) / scale.max(self.floors[frame.unit_of(position)]).max(LEAST_SHARE * predicted.abs())
    }

    /// The size beyond which a score of this sign is surely an error.
    pub fn limit(&self, score: f32) -> f32 {
        self.limits[usize::from(score > 0.0)]
    }

    /// Whether a stored law has the sizes that `frame` calls for.
    pub fn fits(&self, frame: &Frame) -> bool {
        let fits = |(mode, factors): &(usize, Vec<f32>)| {
            frame.layout.samples != Some(*mode) && frame.grid.shape().get(*mode) == Some(&factors.len())
        };
        self.floors.len() == frame.units.scales.len() && self.by_slice.iter().all(fits)
    }
}

/// The root mean square of each slice's residuals, with the largest hundredth of all left out.
pub fn slice_noise(frame: &Frame, values: &[f32], predicted: &[f32]) -> Vec<f32> {
    let sizes = || values.iter().zip(predicted).map(|(value, predicted)| f64::from(value - predicted).abs());
    let cap = 3.0 * quantile(sizes().step_by(spread_step(frame, SAMPLE)).filter(|size| !size.is_nan()).collect(), 0.99);
    let mut sums = vec![[0.0; 2]; frame.units.scales.len()];
    for (slice, size) in frame.units.slices(&frame.grid).zip(sizes()).filter(|(_, size)| !size.is_nan()) {
        sums[slice] = [sums[slice][0] + size.min(cap).powi(2), sums[slice][1] + 1.0];
    }
    let usual =
        median(sums.iter().filter(|[_, count]| *count > 0.0).map(|[sum, count]| sum / count).collect()).max(1e-20);
    let relative =
        |[sum, count]: &[f64; 2]| ((sum / usual + f64::from(BORROWED)) / (count + f64::from(BORROWED))).sqrt();
    sums.iter().map(|sums| relative(sums).clamp(0.1, 10.0) as f32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_tail_and_not_the_errors_beyond_it() {
        let tail = |quantile: fn(f64) -> f64| (1..100_000).map(move |own| quantile(f64::from(own) / 1e5));
        let exponential = tail_limit(tail(|share| -share.ln()).collect());
        assert!((exponential / -FALSE_ALARMS.ln() as f32 - 1.0).abs() < 0.1);
        let pareto = tail_limit(tail(|share| share.powf(-1.0 / 3.0)).collect());
        assert!((pareto / FALSE_ALARMS.powf(-1.0 / 3.0) as f32 - 1.0).abs() < 0.2);
        assert!(tail_limit(tail(|share| -share.ln()).chain([500.0; 5000]).collect()) <= exponential);
    }
}
