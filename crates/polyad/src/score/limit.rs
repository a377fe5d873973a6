//! The outlier rule of a fitted model: the [noise law](super::noise) of a sample of its residuals.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, ArrayViewD, Zip};
use polyad_linalg::{Real, elements};
use serde::{Deserialize, Serialize};

use super::noise::{DEVIATIONS_PER_MEDIAN, ENTRIES_PER_SLICE, Estimator, NoiseScale, Residual, Tails};
use super::{Ties, median};
use crate::solve::{Loss, Observer};
use crate::tensor::grid::Grid;
use crate::tensor::{Sample, cells};
use crate::{Result, Tensor};

/// No residual is an outlier within this many scales, however light the tails. Normal noise passes it once in 1.7 million.
const LEAST_LIMIT: f32 = 5.0;
/// Within that limit, skewed noise shows too little of its tail. This one was tuned on planted rainfall.
const LEAST_LIMIT_IF_SKEWED: f32 = 15.0;
/// The sample has so many entries for each slice of the longest mode, within these bounds.
const TESTING: (usize, Range<usize>) = (3, 6000..20_000);
/// The same once some mode has been seen to need a scale for each slice.
const ESTIMATING: (usize, Range<usize>) = (200, 6000..300_000);
/// Slices differ in scale if they explain this share of the variance of the capped residuals, and four standard
/// errors more than chance does.
const LEAST_EXPLAINED: f64 = 0.02;
const STANDARD_ERRORS: f64 = 4.0;
/// A slice may be so many times noisier than the size of its signal explains. Beyond the square of that, it is
/// all outliers, and is judged like the usual slice.
const NOISIEST_SLICE: f32 = 4.0;
/// In an exact fit, residuals show where the solver stopped. So no scale is below these shares of the spread of the
/// model's values and of their size, or below so many rounding errors.
const LEAST_OF_SPREAD: f64 = 6e-6;
const LEAST_OF_SIZE: f64 = 2e-7;
const ROUNDING_ERRORS: [f64; 2] = [200.0, 10.0];
/// Standard units are cut off here, so that they stay finite in single precision.
const LARGEST: f64 = 1e30;

/// How far a residual may be from zero, given the model's value and the entry's slices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlierRule {
    loss: Loss,
    /// The centre and the spread of the model's values, which make its standard units.
    centre: f64,
    spread: f64,
    /// The unit of the residuals and of their scale.
    unit: f64,
    scale: NoiseScale,
    /// The least scale, and the least as a share of the model's value.
    floor: f64,
    least_share: f64,
    tails: Tails,
}

/// The index in one mode, or one that no slice has.
fn at(index: &[usize], mode: usize) -> usize {
    index.get(mode).copied().unwrap_or(usize::MAX)
}

fn standard(value: f64, unit: f64) -> f32 {
    (value / unit).clamp(-LARGEST, LARGEST) as f32
}

impl OutlierRule {
    /// The rule for `data` about a model, whose values at some indices `model` gives.
    pub fn fit<T: Real>(
        data: &Tensor<T>,
        loss: Loss,
        model: &dyn Fn(&Array2<usize>) -> Array1<f64>,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let grid = Grid::new(data.shape());
        let mut draw = |modes: &[usize], (each, bounds): (usize, Range<usize>)| -> Result<_> {
            let longest = modes.iter().map(|&mode| data.shape()[mode]).max().unwrap_or(0);
            let sample = data.sample(longest.saturating_mul(each).clamp(bounds.start, bounds.end), observer)?;
            let fitted = model(&sample.indices);
            Ok((sample, fitted))
        };
        let modes: Vec<usize> = (0..grid.order()).collect();
        let (sample, fitted) = draw(&modes, TESTING)?;
        let (rule, residuals) = Self::of_sample(&sample, &fitted, loss, T::EPSILON, &[]);
        let has_scales = |&mode: &usize| {
            ENTRIES_PER_SLICE * data.shape()[mode] <= data.stored().min(ESTIMATING.1.end)
                && cells(data.shape()) < usize::MAX as f64
                && slices_differ(&residuals, &grid, mode)
        };
        let modes: Vec<usize> = modes.into_iter().filter(has_scales).collect();
        if modes.is_empty() {
            return Ok(rule);
        }
        let (sample, fitted) = draw(&modes, ESTIMATING)?;
        Ok(Self::of_sample(&sample, &fitted, loss, T::EPSILON, &modes).0)
    }

    /// The rule for these entries alone, with one scale for all slices.
    pub fn of_entries(sample: &Sample, fitted: &Array1<f64>, loss: Loss) -> Self {
        Self::of_sample(sample, fitted, loss, f64::EPSILON, &[]).0
    }

    fn of_sample(
        sample: &Sample,
        fitted: &Array1<f64>,
        loss: Loss,
        epsilon: f64,
        modes: &[usize],
    ) -> (Self, Vec<Residual>) {
        let entrywise = loss.entrywise(1.0);
        let traits = loss.traits();
        let ties = Ties::of(sample.values.to_vec());
        let known = || fitted.iter().copied().filter(|value| value.is_finite());
        let centre = median(known().collect());
        let deviations = known().map(|value| (value - centre).abs()).filter(|&size| size > 0.0);
        let spread = (DEVIATIONS_PER_MEDIAN * median(deviations.collect())).max(epsilon * centre.abs());
        let largest = sample.values.fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let spread = spread.max(f64::EPSILON * largest.min(median_size(&sample.values))).max(f64::MIN_POSITIVE);
        let least_of_spread = LEAST_OF_SPREAD.max(ROUNDING_ERRORS[0] * epsilon);
        let (unit, floor, least_share) = match traits.is_additive {
            true => {
                let least_share = LEAST_OF_SIZE.max(ROUNDING_ERRORS[1] * epsilon);
                (spread, ties.least_scale().max(least_of_spread * spread), least_share)
            }
            false => (1.0, if traits.has_unit_dispersion { 1.0 } else { least_of_spread }, 0.0),
        };

        // Zeros that are rare in the whole tensor may still fill some slices.
        let entries = sample.positions().zip(&sample.values).zip(fitted);
        let informative = entries.filter(|&((_, &value), fitted)| {
            fitted.is_finite() && (!traits.is_additive || ties.informs(value) && value != 0.0)
        });
        let residual = |((position, &value), &fitted): ((usize, &f64), &f64)| {
            // Differences far below the floor are not those of noise, and must not set slices apart.
            let residual = entrywise.residual(value, fitted);
            let residual = residual.abs().max(floor / 2.0).copysign(residual);
            Residual::new(position, standard(fitted - centre, spread), standard(residual, unit))
        };
        let mut residuals: Vec<Residual> = informative.map(residual).collect();
        let grid = &sample.grid;
        let mut scale = NoiseScale::fit(&mut residuals, grid, modes, Estimator::RESISTANT, standard(floor, unit));
        scale.by_slice.iter_mut().for_each(|(mode, factors)| bound_by_signal(factors, &residuals, grid, *mode));
        let mut rule = Self { loss, centre, spread, unit, scale, floor, least_share, tails: Tails([1.0; 2]) };
        let score = |own: &Residual| {
            let fitted = centre + spread * f64::from(own.level);
            unit * f64::from(own.residual) / rule.scale_at(fitted, |mode| grid.index(own.position, mode))
        };
        let least = if ties.is_intermittent() { LEAST_LIMIT_IF_SKEWED } else { LEAST_LIMIT };
        rule.tails = Tails::fit(&residuals.iter().map(score).collect::<Vec<_>>(), least);
        (rule, residuals)
    }

    /// The rule that a residual beyond √(a² + b²|L| + c²L²) is an outlier, with both in `unit`s.
    pub fn tabulated([a, b, c]: [f64; 3], unit: f64) -> Self {
        // Four knots to a doubling keep the table within 0.1% of the formula.
        let levels = (-96..=96).map(|step| (f64::from(step) / 4.0).exp2());
        let levels = levels.clone().rev().map(|level| -level).chain([0.0]).chain(levels);
        let knot = |level: f64| (level as f32, (a * a + b * b * level.abs() + (c * level).powi(2)).sqrt() as f32);
        let is_constant = b == 0.0 && c == 0.0;
        let by_level = if is_constant { Vec::new() } else { levels.map(knot).collect() };
        Self {
            loss: Loss::Squares,
            centre: 0.0,
            spread: unit,
            unit: if is_constant { a * unit } else { unit },
            scale: NoiseScale { by_level, by_slice: Vec::new() },
            floor: 0.0,
            least_share: 0.0,
            tails: Tails([1.0; 2]),
        }
    }

    /// The robust standard deviation of the residuals where the model has its usual value.
    pub fn usual_scale(&self) -> f64 {
        (self.unit * f64::from(self.scale.at_level(0.0))).max(self.floor)
    }

    fn scale_at(&self, fitted: f64, index: impl Fn(usize) -> usize) -> f64 {
        let scale = self.unit * f64::from(self.scale.at(standard(fitted - self.centre, self.spread), index));
        scale.max(self.floor).max(self.least_share * fitted.abs())
    }

    fn is_beyond(&self, residual: f64, fitted: f64, index: impl Fn(usize) -> usize) -> bool {
        let score = (residual / self.scale_at(fitted, index)) as f32;
        score.abs() > self.tails.limit(score)
    }

    /// Whether `value` is an outlier at this index, where the model has `fitted`. A hole is none.
    pub fn is_exceeded(&self, index: &[usize], value: f64, fitted: f64) -> bool {
        self.is_beyond(self.loss.entrywise(1.0).residual(value, fitted), fitted, |mode| at(index, mode))
    }

    /// How many robust standard deviations `value` lies above `fitted` at this index.
    pub fn score(&self, index: &[usize], value: f64, fitted: f64) -> f64 {
        self.loss.entrywise(1.0).residual(value, fitted) / self.scale_at(fitted, |mode| at(index, mode))
    }

    /// True at each outlier of the block that has these ranges of indices.
    pub fn flags<T: Real, U: Real>(
        &self,
        ranges: &[Range<usize>],
        values: ArrayViewD<T>,
        fitted: ArrayViewD<U>,
    ) -> ArrayD<bool> {
        let entrywise = self.loss.entrywise(1.0);
        let is_additive = self.loss.traits().is_additive;
        let residual =
            |value: f64, fitted: f64| if is_additive { value - fitted } else { entrywise.residual(value, fitted) };
        if !self.scale.by_slice.is_empty() {
            let mut index: Vec<usize> = ranges.iter().map(|range| range.start).collect();
            let flag = |(value, fitted): (&T, &U)| {
                let flag =
                    self.is_beyond(residual(value.wide(), fitted.wide()), fitted.wide(), |mode| at(&index, mode));
                for (index, range) in index.iter_mut().zip(ranges).rev() {
                    *index = if *index + 1 < range.end { *index + 1 } else { range.start };
                    if *index > range.start {
                        break;
                    }
                }
                flag
            };
            let flags = elements(values.view()).iter().zip(elements(fitted.view()).iter()).map(flag).collect();
            return ArrayD::from_shape_vec(values.shape(), flags).expect("one flag for each value");
        }
        // Most residuals are within the least limit of any level, which spares them the search among the levels.
        let least_scale = self.scale.by_level.iter().map(|&(_, scale)| scale).reduce(f32::min).unwrap_or(1.0);
        let least_limit =
            (self.unit * f64::from(least_scale)).max(self.floor) * f64::from(self.tails.0[0].min(self.tails.0[1]));
        Zip::from(&values).and(&fitted).map_collect(|value, fitted| {
            let residual = residual(value.wide(), fitted.wide());
            residual.abs() > least_limit && self.is_beyond(residual, fitted.wide(), |_| 0)
        })
    }
}

/// The median size of the values that are not zero, or infinity if all are.
fn median_size(values: &Array1<f64>) -> f64 {
    let sizes: Vec<f64> = values.iter().map(|value| value.abs()).filter(|&size| size > 0.0).collect();
    if sizes.is_empty() { f64::INFINITY } else { median(sizes) }
}

/// For each slice of `mode`, the sum of `quantity` over its residuals, and their number.
fn slice_sums(residuals: &[Residual], grid: &Grid, mode: usize, quantity: impl Fn(&Residual) -> f32) -> Vec<[f64; 2]> {
    let mut sums = vec![[0.0; 2]; grid.shape()[mode]];
    for residual in residuals {
        let [sum, count] = &mut sums[grid.index(residual.position, mode)];
        *sum += f64::from(quantity(residual));
        *count += 1.0;
    }
    sums
}

/// An analysis of the variance of the capped residuals, among the slices of `mode`.
fn slices_differ(residuals: &[Residual], grid: &Grid, mode: usize) -> bool {
    let capped = |residual: &Residual| Estimator::RESISTANT.capped(residual);
    let count = residuals.len() as f64;
    let mean = residuals.iter().map(|own| f64::from(capped(own))).sum::<f64>() / count;
    let total: f64 = residuals.iter().map(|own| (f64::from(capped(own)) - mean).powi(2)).sum();
    let slices: Vec<_> = slice_sums(residuals, grid, mode, capped).into_iter().filter(|[_, own]| *own > 0.0).collect();
    let between: f64 = slices.iter().map(|[sum, own]| own * (sum / own - mean).powi(2)).sum();
    let freedom = slices.len() as f64 - 1.0;
    between / total > LEAST_EXPLAINED + (freedom + STANDARD_ERRORS * (2.0 * freedom).sqrt()) / count
}

/// Lowers the factor of each slice that is far noisier than its share of the signal explains.
fn bound_by_signal(factors: &mut [f32], residuals: &[Residual], grid: &Grid, mode: usize) {
    let sums = slice_sums(residuals, grid, mode, |residual| residual.level.abs());
    let sizes: Vec<f64> = sums.iter().map(|[sum, count]| sum / count.max(1.0)).collect();
    let usual_size = median(sizes.iter().copied().filter(|&size| size > 0.0).collect()).max(f64::MIN_POSITIVE);
    let usual_factor = median(factors.iter().map(|&factor| f64::from(factor)).collect()) as f32;
    for (factor, size) in factors.iter_mut().zip(sizes) {
        let bound = NOISIEST_SLICE * usual_factor * standard(size, usual_size).max(1.0);
        *factor = if *factor > NOISIEST_SLICE * bound { usual_factor } else { factor.min(bound) };
    }
}
