//! Stretches in which one value repeats for longer than the data otherwise does: a stuck sensor, −999, a drop to zero.

use std::collections::HashMap;

use polyad_linalg::Real;

use super::layout::Layout;
use crate::tensor::grid::Grid;

const SHORTEST: usize = 5;
/// A run is a fault only if chance would give fewer than this many like it in the whole array.
const EXPECTED: f64 = 0.01;
/// It must also be so many times as long as the third longest other run of its fibre.
const STANDS_OUT: usize = 3;
/// A value is habitual along a fibre where it comes in so many separate stretches.
const STRETCHES: usize = 3;
/// Entries of a run at which the fibres that cross it are examined, and how many entries are read of each.
const PROBES: usize = 9;
const PROBED: usize = 2000;
/// Zeros that begin and end together in so many series are an event, such as a power cut.
const SHARED_BY: usize = 3;
/// The shares of a fibre that a value fills if it holds throughout, and if it comes often.
const THROUGHOUT: f64 = 0.9;
const OFTEN: f64 = 0.1;

/// The positions of the entries in such runs.
#[derive(Default)]
pub struct Runs {
    pub faults: Vec<usize>,
    pub events: Vec<usize>,
}

/// The maximal runs of two or more equal values along a fibre, as their first position and their length. Holes are passed over.
fn ties<T: Real>(values: &[T], fibre: impl Iterator<Item = usize>, runs: &mut Vec<(usize, usize)>) -> usize {
    runs.clear();
    let mut last = T::nan();
    let mut start = 0;
    let mut observed = 0;
    for at in fibre.filter(|&at| !values[at].is_nan()) {
        match runs.last_mut() {
            _ if values[at] != last => (last, start) = (values[at], at),
            Some((first, length)) if *first == start => *length += 1,
            _ => runs.push((start, 2)),
        }
        observed += 1;
    }
    observed
}

/// Whether the value at `at` is usual there, as zeros are at night: the fibres across the run have it too.
fn is_habitual<T: Real>(grid: &Grid, values: &[T], at: usize, across: &[usize]) -> bool {
    let mut everywhere = !across.is_empty();
    for &mode in across {
        let first = grid.index(at, mode).saturating_sub(PROBED / 2);
        let fibre = grid.fibre_through(at, mode).skip(first).take(PROBED).filter(|&own| !values[own].is_nan());
        let same: Vec<bool> = fibre.map(|own| values[own] == values[at]).collect();
        let stretches = same.chunk_by(|a, b| a == b).filter(|stretch| stretch[0]).count();
        let share = same.iter().filter(|&&own| own).count() as f64 / same.len() as f64;
        let throughout = same.len() > 1 && share > THROUGHOUT;
        if stretches >= STRETCHES && share > OFTEN || throughout && values[at] == T::zero() && across.len() > 1 {
            return true;
        }
        everywhere &= throughout;
    }
    everywhere
}

/// The runs along `mode` that chance does not explain.
fn improbable<T: Real>(grid: &Grid, values: &[T], mode: usize) -> Vec<Vec<usize>> {
    let mut runs = Vec::new();
    let mut candidates = Vec::new();
    let mut all_ties = 0;
    let mut all_pairs = 0;
    for fibre in grid.fibres(mode) {
        let pairs = ties(values, fibre, &mut runs).saturating_sub(1);
        let own_ties: usize = runs.iter().map(|(_, length)| length - 1).sum();
        all_ties += own_ties;
        all_pairs += pairs;
        runs.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
        let usual = runs.get(3).map_or(1, |&(_, length)| length);
        for &(first, length) in runs.iter().take_while(|(_, length)| *length >= SHORTEST.max(STANDS_OUT * usual)) {
            candidates.push((first, length, (own_ties + 1 - length) as f64 / (pairs + 2 - length) as f64));
        }
    }
    let is_improbable = |&(_, length, own_rate): &(usize, usize, f64)| {
        // One tie makes the next more likely. The root of the rate of ties allows for that.
        let rate = own_rate.max((all_ties + 2 - length) as f64 / (all_pairs + 2 - length) as f64);
        rate.sqrt().powf((length - 1) as f64) * (all_pairs as f64) < EXPECTED
    };
    let entries = |(first, length, _): (usize, usize, f64)| {
        (first..).step_by(grid.stride(mode)).filter(|&at| !values[at].is_nan()).take(length).collect()
    };
    candidates.into_iter().filter(is_improbable).map(entries).collect()
}

impl Runs {
    pub fn find<T: Real>(grid: &Grid, values: &[T], layout: &Layout) -> Self {
        let mut found = Self::default();
        let related = layout.related_modes(grid);
        for &mode in related.iter().filter(|&&mode| grid.shape()[mode] >= SHORTEST) {
            let across: Vec<usize> = related.iter().copied().filter(|&other| other != mode).collect();
            let mut runs = improbable(grid, values, mode);
            runs.retain(|run| {
                let probes = run.iter().step_by(run.len().div_ceil(PROBES));
                4 * probes.clone().filter(|&&at| !is_habitual(grid, values, at, &across)).count() > probes.count()
            });
            // Runs of zeros at the same place along every ordered mode differ only in their series.
            let place = |run: &[usize]| {
                let ends = [run[0], run[run.len() - 1]];
                let indices = layout.ordered.iter().map(|own| ends.map(|at| grid.index(at, own.mode)));
                (layout.is_ordered(mode) && values[run[0]] == T::zero()).then(|| indices.collect::<Vec<_>>())
            };
            let mut sharing: HashMap<_, usize> = HashMap::new();
            runs.iter().filter_map(|run| place(run)).for_each(|place| *sharing.entry(place).or_default() += 1);
            for run in runs {
                let shared = place(&run).is_some_and(|place| sharing[&place] >= SHARED_BY);
                if shared { &mut found.events } else { &mut found.faults }.extend(run);
            }
        }
        if !found.faults.is_empty() {
            found.settle(grid, values, layout);
        }
        found.events.sort_unstable();
        found.events.dedup();
        found
    }

    /// Follows each fault along the ordered modes, and gives back any slice that has nothing else: a constant is no fault.
    fn settle<T: Real>(&mut self, grid: &Grid, values: &[T], layout: &Layout) {
        let mut faulty = vec![false; values.len()];
        while let Some(at) = self.faults.pop() {
            if !std::mem::replace(&mut faulty[at], true) && values[at] != T::zero() {
                let steps = layout.ordered.iter().flat_map(|own| [-1, 1].map(|step| grid.moved(at, own.mode, step)));
                self.faults.extend(steps.flatten().filter(|&next| !faulty[next] && values[next] == values[at]));
            }
        }
        self.events.iter().for_each(|&at| faulty[at] = false);
        for mode in (0..grid.order()).filter(|&mode| !layout.is_ordered(mode) && layout.samples != Some(mode)) {
            let mut has_others = vec![false; grid.shape()[mode]];
            for ((index, value), &faulty) in grid.indices(mode).zip(values).zip(&faulty) {
                has_others[index] |= !faulty && !value.is_nan();
            }
            grid.indices(mode).zip(&mut faulty).for_each(|(index, faulty)| *faulty &= has_others[index]);
        }
        self.faults.extend((0..values.len()).filter(|&at| faulty[at]));
    }
}
