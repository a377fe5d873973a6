//! The level and the scale of each slice of one mode, such as each sensor or each variable.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::score::{median, quantile};
use crate::tensor::grid::Grid;

/// A value is left out of its slice's level and scale beyond this many upper quartiles of the non-zero deviations.
const FAR_OUT: f64 = 6.0;
/// Values that are read of each slice, and slices that are read of each mode, when the mode is chosen.
const SAMPLED: usize = 256;
/// Values that are read of each slice of the chosen mode.
const MEASURED: usize = 1 << 14;
/// The gain in log-likelihood for each entry that makes standardising a mode's slices worth it.
const LEAST_GAIN: f64 = 0.02;
/// The same for an ordered mode, whose levels need no help, so that only its scales count.
const LEAST_GAIN_IF_ORDERED: f64 = 0.1;
/// The same for a smooth mode, whose smoothness it would spoil. It takes scales over several decades.
const LEAST_GAIN_IF_SMOOTH: f64 = 2.0;
/// A slice with fewer values takes the usual scale, where that is of the same order as its own.
const FEW_VALUES: usize = 4;
/// Standardised values are kept within this size, so that their squares fit single precision.
const LARGEST: f64 = 1e12;
/// Ties can bring the median deviation to zero, so this quantile is taken.
const UPPER_QUARTILE: f64 = 0.75;
/// A slice below this share of the usual scale is in other units, however few its values.
const OTHER_UNITS: f64 = 0.01;
/// Relative scales stay within this factor, so that their squares fit single precision.
const MOST_UNLIKE: f64 = 1e6;

/// The map between the data's units and standard ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Units {
    /// The mode whose slices differ. Without one, the whole array is one slice.
    pub mode: Option<usize>,
    pub levels: Vec<f64>,
    pub scales: Vec<f64>,
}

/// The mean and the standard deviation of the values that are not far out, and their number.
#[derive(Clone, Copy)]
struct Moments {
    level: f64,
    scale: f64,
    count: usize,
}

impl Moments {
    fn of(values: Vec<f64>) -> Self {
        let centre = median(values.clone());
        let deviations: Vec<f64> =
            values.iter().map(|value| (value - centre).abs()).filter(|&size| size > 0.0).collect();
        let unit = quantile(deviations, UPPER_QUARTILE).max(f64::MIN_POSITIVE);
        let kept: Vec<f64> =
            values.iter().map(|value| (value - centre) / unit).filter(|own| own.abs() <= FAR_OUT).collect();
        let count = kept.len().max(1) as f64;
        let mean = kept.iter().sum::<f64>() / count;
        let variance = kept.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / count;
        Self { level: centre + unit * mean, scale: unit * variance.sqrt(), count: kept.len() }
    }
}

/// Up to about `most` observed values, spread evenly over `positions`.
fn sample<T: Real>(values: &[T], positions: impl Iterator<Item = usize> + Clone, most: usize) -> Vec<f64> {
    let observed = positions.map(|at| values[at].wide()).filter(|value| !value.is_nan());
    let step = (observed.clone().count() / most) | 1;
    observed.step_by(step).collect()
}

/// How much more likely an entry is under its slice's own normal law than under one law for all, in nats.
fn gain<T: Real>(grid: &Grid, values: &[T], mode: usize, with_levels: bool) -> f64 {
    let indices = (0..grid.shape()[mode]).step_by((grid.shape()[mode] / SAMPLED) | 1);
    let slices: Vec<Moments> =
        indices.map(|index| Moments::of(sample(values, grid.slice(mode, index), SAMPLED))).collect();
    let varied: Vec<&Moments> = slices.iter().filter(|own| own.scale > 0.0).collect();
    let mean = |of: &dyn Fn(&Moments) -> f64| varied.iter().map(|own| of(own)).sum::<f64>() / varied.len() as f64;
    let centre = mean(&|own| own.level);
    let unit = mean(&|own| own.scale);
    let pooled =
        mean(&|own| f64::from(with_levels) * ((own.level - centre) / unit).powi(2) + (own.scale / unit).powi(2));
    // Twice the price that Akaike's criterion puts on a level and a scale.
    0.5 * pooled.ln() - mean(&|own| (own.scale / unit).ln() + 4.0 / own.count as f64)
}

impl Units {
    pub fn of<T: Real>(grid: &Grid, values: &[T], layout: &Layout) -> Self {
        let candidates = (0..grid.order())
            .filter(|&mode| layout.samples != Some(mode) && (2..grid.len()).contains(&grid.shape()[mode]));
        let least = |mode: usize| match layout.ordered.iter().position(|own| own.mode == mode) {
            None => LEAST_GAIN,
            Some(place) if layout.is_smooth(mode) || place == 0 && layout.ordered.len() > 1 => LEAST_GAIN_IF_SMOOTH,
            Some(_) => LEAST_GAIN_IF_ORDERED,
        };
        let gains = candidates.map(|mode| (mode, gain(grid, values, mode, !layout.is_ordered(mode))));
        let gains = gains.filter(|&(mode, gain)| gain > least(mode));
        let mode = gains.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(mode, _)| mode);
        let slices: Vec<Moments> = match mode {
            Some(mode) => (0..grid.shape()[mode])
                .map(|index| Moments::of(sample(values, grid.slice(mode, index), MEASURED)))
                .collect(),
            None => vec![Moments::of(sample(values, 0..grid.len(), 4 * MEASURED))],
        };
        let usual_level = median(slices.iter().filter(|own| own.count > 0).map(|own| own.level).collect());
        let usual_scale = median(slices.iter().map(|own| own.scale).filter(|&scale| scale > 0.0).collect());
        let scale = |own: &Moments| {
            let few = own.count < FEW_VALUES && own.scale > OTHER_UNITS * usual_scale;
            let choices = [if few { own.scale.max(usual_scale) } else { own.scale }, usual_scale, own.level.abs()];
            choices.into_iter().find(|scale| scale.is_normal()).unwrap_or(f64::MIN_POSITIVE)
        };
        let level = |own: &Moments| if own.count > 0 { own.level } else { usual_level };
        Self { mode, levels: slices.iter().map(level).collect(), scales: slices.iter().map(scale).collect() }
    }

    /// The units in which the inliers `values`, now in these units, have a mean square of one at most. Converts them too.
    ///
    /// A series with rare but real bursts has a far larger standard deviation than a robust estimate gives.
    pub fn widened(&self, grid: &Grid, values: &mut [f32]) -> Self {
        let mut sums = vec![[0.0; 2]; self.scales.len()];
        for (slice, &value) in self.slices(grid).zip(&*values).filter(|(_, value)| !value.is_nan()) {
            sums[slice] = [sums[slice][0] + f64::from(value).powi(2), sums[slice][1] + 1.0];
        }
        let factors: Vec<f64> = sums.iter().map(|[sum, count]| (sum / count).sqrt().max(1.0)).collect();
        self.slices(grid).zip(values).for_each(|(slice, value)| *value /= factors[slice] as f32);
        Self { scales: self.scales.iter().zip(factors).map(|(scale, factor)| scale * factor).collect(), ..self.clone() }
    }

    /// The slice of an entry.
    pub fn slice_of(&self, grid: &Grid, position: usize) -> usize {
        self.mode.map_or(0, |mode| grid.index(position, mode))
    }

    /// The slice of every entry in turn.
    pub fn slices(&self, grid: &Grid) -> impl Iterator<Item = usize> + Clone + use<> {
        self.mode.map_or_else(|| Grid::new(&[1, grid.len()]).indices(0), |mode| grid.indices(mode))
    }

    pub fn standard(&self, slice: usize, value: f64) -> f32 {
        ((value - self.levels[slice]) / self.scales[slice]).clamp(-LARGEST, LARGEST) as f32
    }

    pub fn standardise<T: Real>(&self, grid: &Grid, values: &[T]) -> Vec<f32> {
        self.slices(grid).zip(values).map(|(slice, value)| self.standard(slice, value.wide())).collect()
    }

    pub fn restored(&self, slice: usize, standard: f32) -> f64 {
        self.levels[slice] + self.scales[slice] * f64::from(standard)
    }

    /// Each slice's scale over the usual one.
    pub fn relative_scales(&self) -> Vec<f32> {
        let usual = median(self.scales.clone());
        self.scales.iter().map(|scale| (scale / usual).clamp(MOST_UNLIKE.recip(), MOST_UNLIKE) as f32).collect()
    }
}
