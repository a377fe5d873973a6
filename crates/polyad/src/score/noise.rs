//! The law of a model's residuals: their robust scale at each level and in each slice, and how far their tails reach.
//!
//! Nothing is assumed of its shape. An outlier is a residual beyond the point at which the tail of the inliers ends.
//! Robust fits, new samples and `repair` all judge by this law.

use serde::{Deserialize, Serialize};

use super::median;
use crate::tensor::grid::Grid;

/// The standard deviation of normal noise, in medians of its size.
pub const DEVIATIONS_PER_MEDIAN: f64 = 1.4826;
const MOST_LEVELS: usize = 12;
/// So many residuals fix a scale to about 10%.
const ENTRIES_PER_LEVEL: usize = 150;
/// A mode's slices can have scales of their own if each has this many entries in the sample.
pub const ENTRIES_PER_SLICE: usize = 20;
/// A slice's scale leans on the common one as if that gave it so many more entries.
pub const BORROWED: f32 = 10.0;

// The constants of the tails were tuned on planted noise of many laws and on the real sets of the benchmarks.
/// The limit is where the tail of the inliers holds this probability, or this share of what lies beyond it.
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

/// An M-estimator of scale: s solves mean(min(|r|/s, `cap`)) = `capped_mean`, which makes it σ for normal noise.
#[derive(Clone, Copy)]
pub struct Estimator {
    cap: f32,
    capped_mean: f32,
    /// Enough steps for a slice's scale to rise a thousandfold.
    steps: usize,
}

impl Estimator {
    /// For residuals that have been cleared of most outliers. It bears 32% of them.
    pub const EFFICIENT: Self = Self { cap: 2.5, capped_mean: 0.794, steps: 6 };
    /// It bears 57% of outliers.
    pub const RESISTANT: Self = Self { cap: 1.2, capped_mean: 0.686, steps: 12 };

    /// Moves the scale of each class of the sample towards its own, and `factors` with it.
    fn step(self, sample: &mut [Residual], classes: &[usize], factors: &mut [f32]) {
        let prior = |factor: &f32| [BORROWED * factor.recip().min(self.cap), BORROWED];
        let mut sums: Vec<[f32; 2]> = factors.iter().map(prior).collect();
        for (residual, &class) in sample.iter().zip(classes) {
            sums[class][0] += self.capped(residual);
            sums[class][1] += 1.0;
        }
        let changes: Vec<f32> = sums.iter().map(|[sum, count]| sum / count).collect();
        factors.iter_mut().zip(&changes).for_each(|(factor, change)| *factor *= change);
        sample.iter_mut().zip(classes).for_each(|(residual, &class)| residual.scale *= changes[class]);
    }

    /// The size of a residual in its scale, capped, so that the mean is 1 if the scale is right.
    pub fn capped(self, residual: &Residual) -> f32 {
        (residual.residual.abs() / residual.scale).min(self.cap) / self.capped_mean
    }
}

/// An entry of the sample. The model's value and the residual are in standard units.
pub struct Residual {
    pub position: usize,
    pub level: f32,
    pub residual: f32,
    scale: f32,
}

impl Residual {
    pub fn new(position: usize, level: f32, residual: f32) -> Self {
        Self { position, level, residual, scale: 1.0 }
    }
}

/// A function of the model's level, times a factor for each slice of some modes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NoiseScale {
    /// Rising levels of the model, with the scale at each. Without any, the scale is 1.
    pub by_level: Vec<(f32, f32)>,
    /// For some modes, a factor on the scale for each slice.
    pub by_slice: Vec<(usize, Vec<f32>)>,
}

impl NoiseScale {
    /// The scale of a sample of the entries of `grid`, with factors for the slices of `modes`. It starts from at least `least`.
    pub fn fit(sample: &mut [Residual], grid: &Grid, modes: &[usize], estimator: Estimator, least: f32) -> Self {
        sample.sort_unstable_by(|a, b| a.level.total_cmp(&b.level));
        let sizes = sample.iter().map(|own| f64::from(own.residual.abs())).collect();
        let usual = ((median(sizes) * DEVIATIONS_PER_MEDIAN) as f32).max(least);
        sample.iter_mut().for_each(|residual| residual.scale = usual);

        let levels = (sample.len() / ENTRIES_PER_LEVEL).clamp(1, MOST_LEVELS);
        let level_classes: Vec<usize> = (0..sample.len()).map(|own| own * levels / sample.len()).collect();
        let slice_classes: Vec<Vec<usize>> =
            modes.iter().map(|&mode| sample.iter().map(|own| grid.index(own.position, mode)).collect()).collect();
        let mut level_factors = vec![1.0; levels];
        let mut by_slice: Vec<_> = modes.iter().map(|&mode| (mode, vec![1.0; grid.shape()[mode]])).collect();
        for _ in 0..estimator.steps {
            estimator.step(sample, &level_classes, &mut level_factors);
            for ((_, factors), classes) in by_slice.iter_mut().zip(&slice_classes) {
                estimator.step(sample, classes, factors);
            }
        }
        let middle =
            |class: usize| sample.get((2 * class + 1) * sample.len() / (2 * levels)).map_or(0.0, |own| own.level);
        let by_level = level_factors.iter().enumerate().map(|(class, factor)| (middle(class), usual * factor));
        Self { by_level: by_level.collect(), by_slice }
    }

    pub fn at_level(&self, level: f32) -> f32 {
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

    /// The scale where the model has this level, at the entry that has `index(mode)` in each mode.
    pub fn at(&self, level: f32, index: impl Fn(usize) -> usize) -> f32 {
        let factors = self.by_slice.iter().filter_map(|(mode, factors)| factors.get(index(*mode)));
        self.at_level(level) * factors.product::<f32>()
    }
}

/// How many scales below and above the model the inliers end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tails(pub [f32; 2]);

impl Tails {
    /// From residuals over their scales. Neither tail ends before `least`.
    pub fn fit(scores: &[f64], least: f32) -> Self {
        let side = |sign: f64| scores.iter().map(|score| sign * score).filter(|&score| score > 0.0).collect();
        Self([-1.0, 1.0].map(|sign| tail_limit(side(sign), least)))
    }

    /// The size beyond which a score of this sign is an outlier.
    pub fn limit(&self, score: f32) -> f32 {
        self.0[usize::from(score > 0.0)]
    }
}

/// The value that the tail of the `sorted` scores passes with some `probability`, from three quantiles up to `deepest`.
///
/// In a generalised Pareto tail, the distances between quantiles whose probabilities fall geometrically grow geometrically.
fn extrapolated(sorted: &[f64], deepest: f64, probability: f64) -> f64 {
    /// A growth of exactly one, which an exponential tail has, would divide by zero.
    const LIGHTEST: f64 = 1.001;
    let quantile = |steps: i32| {
        sorted.get((sorted.len() as f64 * (1.0 - deepest * RATIO.powi(steps))) as usize).map_or(0.0, |&own| own)
    };
    let [near, middle, far] = [2, 1, 0].map(quantile);
    let growth = ((far - middle) / (middle - near).max(f64::EPSILON)).clamp(LIGHTEST, HEAVIEST);
    let steps = (deepest / probability).log(RATIO).max(1.0);
    far + (far - middle) * growth * (growth.powf(steps) - 1.0) / (growth - 1.0)
}

/// How many scales out the tail of `scores` ends. Scores beyond the limit are left out, and the limit grows until it settles.
fn tail_limit(mut scores: Vec<f64>, least: f32) -> f32 {
    const MOST_ROUNDS: usize = 20;
    const SETTLED: f64 = 1.01;
    scores.sort_unstable_by(f64::total_cmp);
    let mut limit = f64::from(least);
    for _ in 0..MOST_ROUNDS {
        let kept = &scores[..scores.partition_point(|&score| score < limit)];
        let beyond = 1.0 - kept.len() as f64 / scores.len().max(1) as f64;
        let probability = FALSE_ALARMS.max(FALSE_SHARE * beyond);
        // Many small errors make the far quantiles look like a heavy tail, but hardly move the near ones.
        let next = extrapolated(kept, FAR_TAIL, probability)
            .min(HEAVIER_FAR_OUT * extrapolated(kept, NEAR_TAIL, probability))
            .min(MOST_LIMIT);
        if next < SETTLED * limit {
            break;
        }
        limit = next;
    }
    limit as f32 * (1.0 + FEW_ENTRIES / scores.len().max(1) as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_tail_and_not_the_errors_beyond_it() {
        let tail = |quantile: fn(f64) -> f64| (1..100_000).map(move |own| quantile(f64::from(own) / 1e5));
        let exponential = tail_limit(tail(|share| -share.ln()).collect(), 7.0);
        assert!((exponential / -FALSE_ALARMS.ln() as f32 - 1.0).abs() < 0.1);
        let pareto = tail_limit(tail(|share| share.powf(-1.0 / 3.0)).collect(), 7.0);
        assert!((pareto / FALSE_ALARMS.powf(-1.0 / 3.0) as f32 - 1.0).abs() < 0.2);
        assert!(tail_limit(tail(|share| -share.ln()).chain([500.0; 5000]).collect(), 7.0) <= exponential);
    }
}
