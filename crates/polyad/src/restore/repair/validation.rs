//! Held-out entries that stand for the real holes.
//!
//! Moved copies of the real gaps are hidden. Each hidden entry is then weighted, so that the distances to observed
//! values match those in the real holes (after Milà et al. 2022).

use rand::seq::SliceRandom;

use super::frame::Frame;
use super::situation::{STRATA, Situation, Situations};
use crate::score::Gaps;
use crate::solve::random::Random;
use crate::tensor::grid::Grid;

/// The share of the observed entries that one fold hides, unless that is more than [`MOST_HIDDEN`].
const SHARE: f64 = 0.12;
const MOST_HIDDEN: usize = 100_000;
/// A fold hides at least so many separate gaps.
const FEWEST_GAPS: usize = 8;
/// The most hidden entries of all folds that are scored.
const MOST_SCORED: usize = 16_000;
/// Folds are added until they hide so many entries, if the holes are scattered, or so many if they come in gaps.
const ENOUGH_SCATTERED: usize = 3000;
const ENOUGH_IN_GAPS: usize = 24_000;
const MOST_FOLDS: usize = 4;
/// An array is fitted again for another fold only while all folds together have fewer entries than this.
/// One that is nearly empty counts by its observed entries.
const CHEAP: usize = 350_000;
/// A cloud is one gap of thousands of entries, so one fold of a field has too few to judge by.
const CHEAP_FOR_FIELDS: usize = 2_000_000;
/// No held-out entry stands for more than this many times its share of the holes.
const MOST_WEIGHT: f32 = 10.0;
/// Series that differ by more than this may be in other units, so their sizes count no further.
const MOST_SIZE: f32 = 3.0;
/// Misses are taken as correlated over the distance to an observed entry, up to so many steps.
const CORRELATED: f32 = 30.0;
/// What a listed entry costs a fit beside a dense one.
const LISTED_COST: usize = 8;
/// A held-out entry unlike any hole still counts this much.
const LEAST_WEIGHT: f32 = 0.02;

/// A held-out entry.
pub struct Sample {
    pub position: usize,
    pub truth: f32,
    pub situation: Situation,
    /// How much it counts: more if it stands for many real holes, and less if it misses together with many others.
    pub weight: f32,
    /// The share of an independent entry that it counts as. Deep in a gap, many entries miss together.
    pub independence: f32,
    /// The scale of its series over the usual one, within limits. Large series count for more in an error.
    pub size: f32,
}

/// The entries that each fold hides, and those of them that are scored.
pub struct Validation {
    hidden: Vec<Vec<usize>>,
    /// Fold after fold, and in random order within each.
    pub samples: Vec<Sample>,
    ends: Vec<usize>,
}

/// If there are more holes than values, the length along `mode` of the gap that a typical hole lies in.
fn island_length(grid: &Grid, values: &[f32], holes: &[bool], mode: usize) -> Option<usize> {
    let mut count = 0;
    let mut squares = 0;
    let mut observed = 0;
    for fibre in grid.fibres(mode) {
        let mut run = 0;
        for at in fibre {
            run = if holes[at] { run + 1 } else { 0 };
            count += usize::from(holes[at]);
            squares += (2 * run).max(1) - 1;
            observed += usize::from(!values[at].is_nan());
        }
    }
    (count > observed).then(|| squares / count)
}

/// The other observed entries in a row with one along `mode`, unless they are more than `longest`.
///
/// Where values come in such islands, like the track of one vehicle, a real hole never lies on an island that is seen.
fn island(grid: &Grid, values: &[f32], at: usize, mode: usize, longest: usize) -> Vec<usize> {
    let side = |sign: isize| {
        (1..=longest as isize)
            .map_while(move |steps| grid.moved(at, mode, sign * steps).filter(|&own| !values[own].is_nan()))
    };
    Some(side(-1).chain(side(1)).collect::<Vec<_>>()).filter(|island| island.len() < longest).unwrap_or_default()
}

impl Validation {
    /// Hides entries of `values` in the pattern of `holes`. `wanted` is the share of the real holes in each stratum.
    pub fn new(
        frame: &Frame,
        values: &[f32],
        holes: &[bool],
        wanted: Option<[f32; STRATA]>,
        random: &mut Random,
    ) -> Self {
        let grid = &frame.grid;
        let observed = values.iter().filter(|value| !value.is_nan()).count();
        let budget = ((SHARE * observed as f64).ceil() as usize).min(MOST_HIDDEN);
        let gaps = Gaps::new(grid, holes, budget, FEWEST_GAPS);
        let cheap = if frame.layout.is_field() { CHEAP_FOR_FIELDS } else { CHEAP };
        let enough = if gaps.are_clumped() { ENOUGH_IN_GAPS } else { ENOUGH_SCATTERED };
        let folds = enough.div_ceil(budget).min(cheap / grid.len().min(LISTED_COST * observed)).clamp(1, MOST_FOLDS);
        let unordered: Vec<usize> = (0..grid.order())
            .filter(|&mode| !frame.is_interpolated(mode) && frame.layout.samples != Some(mode))
            .collect();
        let counts: Vec<Vec<usize>> = unordered.iter().map(|&mode| grid.counts(values, mode)).collect();

        let islands = frame
            .layout
            .ordered
            .first()
            .filter(|_| gaps.are_clumped())
            .and_then(|own| island_length(grid, values, holes, own.mode).map(|length| (own.mode, length)));
        let sizes = frame.units.relative_scales();
        let mut validation = Self { hidden: Vec::new(), samples: Vec::new(), ends: Vec::new() };
        for _ in 0..folds {
            let mut training = values.to_vec();
            let mut left = counts.clone();
            let mut hidden = Vec::new();
            let mut hide = |training: &mut [f32], at: usize| {
                let indices = unordered.iter().map(|&mode| grid.index(at, mode));
                let spare = !training[at].is_nan()
                    && hidden.len() < observed / 2
                    && indices.clone().zip(&left).all(|(index, left)| left[index] > 1);
                if spare {
                    indices.zip(&mut left).for_each(|(index, left)| left[index] -= 1);
                    training[at] = f32::NAN;
                    hidden.push(at);
                }
                usize::from(spare)
            };
            gaps.hide(random, |at| {
                if training[at].is_nan() {
                    return 0;
                }
                let island = islands.map_or_else(Vec::new, |(mode, longest)| island(grid, values, at, mode, longest));
                hide(&mut training, at) + island.into_iter().map(|own| hide(&mut training, own)).sum::<usize>()
            });
            hidden.shuffle(random);
            let situations = Situations::new(frame, &training);
            let sample = |&position: &usize| Sample {
                position,
                truth: values[position],
                situation: situations.at(position),
                weight: 1.0,
                independence: situations
                    .at(position)
                    .distance
                    .min(CORRELATED)
                    .powi(-(frame.layout.main_modes().count() as i32)),
                size: sizes[frame.unit_of(position)].clamp(MOST_SIZE.recip(), MOST_SIZE),
            };
            validation.samples.extend(hidden.iter().take(MOST_SCORED / folds).map(sample));
            validation.ends.push(validation.samples.len());
            validation.hidden.push(hidden);
        }
        wanted.into_iter().for_each(|wanted| validation.match_strata(wanted));
        validation
    }

    fn match_strata(&mut self, mut wanted: [f32; STRATA]) {
        let mut found = [0.0; STRATA];
        self.samples.iter().for_each(|sample| found[sample.situation.stratum()] += 1.0 / self.samples.len() as f32);
        // What a stratum cannot stand for passes to the nearest below it.
        for stratum in (1..STRATA).rev() {
            let excess = (wanted[stratum] - MOST_WEIGHT * found[stratum]).max(0.0);
            wanted[stratum] -= excess;
            wanted[stratum - 1] += excess;
        }
        for sample in &mut self.samples {
            let stratum = sample.situation.stratum();
            sample.weight =
                (wanted[stratum] / found[stratum]).clamp(LEAST_WEIGHT, MOST_WEIGHT) * sample.independence.sqrt();
        }
    }

    /// For each fold, the values without its hidden entries, and its samples.
    pub fn folds<'a>(&'a self, values: &'a [f32]) -> impl Iterator<Item = (Vec<f32>, &'a [Sample])> {
        self.hidden.iter().zip(&self.ends).scan(0, |start, (hidden, &end)| {
            let mut training = values.to_vec();
            hidden.iter().for_each(|&at| training[at] = f32::NAN);
            Some((training, &self.samples[std::mem::replace(start, end)..end]))
        })
    }
}
