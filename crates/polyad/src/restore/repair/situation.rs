//! How much is known around an entry. Held-out entries stand for the real holes that are in the same situation.

use super::frame::Frame;
use crate::tensor::grid::Grid;

/// Classes of the distance to an observed entry: up to 1, 2, 4, … steps.
pub const DISTANCES: usize = 8;
/// Each class of distance, with and without an empty fibre.
pub const STRATA: usize = 2 * DISTANCES;
/// Slices of the units are told apart up to this number. More are grouped by their scale.
pub const GROUPS: usize = 32;
/// These keep the roughness defined where nothing is observed or nothing varies.
const FAINT_WEIGHT: f32 = 1e-12;
const LEAST_ROUGHNESS: f32 = 1e-9;
/// The distance of a hole from which no observed value has been reached.
const FAR: f32 = 1e4;
/// Moves the edges of the groups of scales off the powers of two, where rounding would decide.
const GROUP_EDGE: f32 = 0.3;

/// The situation of one entry that is not observed.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    /// To the nearest observed entry along the main ordered modes, in steps of the smoothest; 1 if there are none.
    pub distance: f32,
    /// Whether some fibre through it has nothing observed.
    pub in_empty_fibre: bool,
    /// Σ 1/(1 + observed entries) over its slices.
    pub scarcity: f32,
    /// The mean size of a step between observed values nearby, over that of the whole array; 1 if no mode is ordered.
    pub roughness: f32,
    /// The scale of its slice of the units, over the usual one.
    pub scale: f32,
    /// Its slice of [`Frame::series_mode`], which has an error of its own, and the group that shares its blend.
    pub series: usize,
    pub group: usize,
}

impl Situation {
    pub fn stratum(&self) -> usize {
        let class = (self.distance.log2().ceil().max(0.0) as usize).min(DISTANCES - 1);
        class + DISTANCES * usize::from(self.in_empty_fibre)
    }
}

/// The situations of all entries of one array.
pub struct Situations<'a> {
    frame: &'a Frame,
    distances: Vec<f32>,
    roughness: Vec<f32>,
    /// For each related mode, which of its fibres are empty.
    empty_fibres: Vec<(usize, Vec<bool>)>,
    counts: Vec<Vec<usize>>,
    groups: Vec<usize>,
    scales: Vec<f32>,
}

/// Lowers each distance to that of its neighbour along `mode`, on either side, plus `step`.
fn spread_distances(grid: &Grid, distances: &mut [f32], mode: usize, step: f32) {
    let stride = grid.stride(mode);
    for slab in distances.chunks_exact_mut(stride * grid.shape()[mode]) {
        (stride..slab.len()).for_each(|at| slab[at] = slab[at].min(slab[at - stride] + step));
        (stride..slab.len()).rev().for_each(|at| slab[at - stride] = slab[at - stride].min(slab[at] + step));
    }
}

/// The size of the steps along the smoothest mode, averaged with exponential weights along the smooth modes.
fn roughness(frame: &Frame, values: &[f32]) -> Vec<f32> {
    /// The weights fall by e over so many steps.
    const RANGE: f32 = 16.0;
    /// Where the steps nearby have less weight than this, the usual step takes over.
    const FAINT: f32 = 1e-3;
    let (grid, Some(first)) = (&frame.grid, frame.layout.ordered.first()) else { return Vec::new() };
    let stride = grid.stride(first.mode);
    let step =
        |(at, index): (usize, usize)| if index > 0 { (values[at] - values[at - stride]).abs() } else { f32::NAN };
    // Each entry starts a little above zero, which keeps the far tails out of the slow subnormal numbers.
    let weighted = |size: f32| if size.is_nan() { [FAINT_WEIGHT; 2] } else { [size + FAINT_WEIGHT, 1.0] };
    let mut sums: Vec<[f32; 2]> = grid.indices(first.mode).enumerate().map(step).map(weighted).collect();
    let [total, count] = sums.iter().fold([0.0; 2], |sums, own| [0, 1].map(|part| sums[part] + f64::from(own[part])));
    let usual = (total / count) as f32 + LEAST_ROUGHNESS;
    for own in frame.layout.main_modes() {
        let stride = grid.stride(own.mode);
        let kept = (-own.step / RANGE).exp();
        let follow = |own: [f32; 2], last: [f32; 2]| [0, 1].map(|part| own[part] + kept * (last[part] - own[part]));
        for slab in sums.chunks_exact_mut(stride * grid.shape()[own.mode]) {
            (stride..slab.len()).for_each(|at| slab[at] = follow(slab[at], slab[at - stride]));
            (stride..slab.len()).rev().for_each(|at| slab[at - stride] = follow(slab[at - stride], slab[at]));
        }
    }
    sums.iter().map(|[sum, weight]| (sum / usual + FAINT) / (weight + FAINT)).collect()
}

impl<'a> Situations<'a> {
    pub fn new(frame: &'a Frame, values: &[f32]) -> Self {
        let Frame { grid, layout, units } = frame;
        let roughness = roughness(frame, values);
        let mut distances = Vec::new();
        if !layout.ordered.is_empty() {
            distances.extend(values.iter().map(|value| if value.is_nan() { FAR } else { 0.0 }));
            layout.main_modes().for_each(|own| spread_distances(grid, &mut distances, own.mode, own.step));
        }
        let empty =
            |mode: usize| (mode, grid.fibres(mode).map(|mut fibre| fibre.all(|at| values[at].is_nan())).collect());
        let group = |(slice, scale): (usize, &f32)| match units.scales.len() {
            ..=GROUPS => slice,
            _ => ((scale.log2() + GROUP_EDGE).floor() + (GROUPS / 2) as f32).clamp(0.0, (GROUPS - 1) as f32) as usize,
        };
        Self {
            frame,
            distances,
            roughness,
            empty_fibres: layout.related_modes(grid).into_iter().map(empty).collect(),
            counts: (0..grid.order()).map(|mode| grid.counts(values, mode)).collect(),
            groups: units.relative_scales().iter().enumerate().map(group).collect(),
            scales: units.relative_scales(),
        }
    }

    pub fn at(&self, position: usize) -> Situation {
        let grid = &self.frame.grid;
        let unit = self.frame.unit_of(position);
        // The other modes' slices were seen when the model was fitted, however few new samples there are.
        let modes = (0..grid.order()).filter(|&mode| self.frame.layout.samples.is_none_or(|samples| samples == mode));
        Situation {
            distance: self.distances.get(position).copied().unwrap_or(1.0),
            in_empty_fibre: self.empty_fibres.iter().any(|(mode, empty)| empty[grid.fibre_of(position, *mode)]),
            scarcity: modes.map(|mode| 1.0 / (1 + self.counts[mode][grid.index(position, mode)]) as f32).sum(),
            roughness: self.roughness.get(position).copied().unwrap_or(1.0),
            scale: self.scales[unit],
            series: self.frame.series_mode().map_or(0, |mode| grid.index(position, mode)),
            group: self.groups[unit],
        }
    }

    /// The slices that have nothing observed, and that their neighbours do not stand in for.
    pub fn empty_slices(&self, mode: usize) -> Vec<usize> {
        let empty = |&index: &usize| self.counts[mode][index] == 0 && !self.frame.is_interpolated(mode);
        (0..self.counts[mode].len()).filter(empty).collect()
    }
}
