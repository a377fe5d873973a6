//! Which modes are ordered, like time and space, and how smooth the data is along each.

use polyad_linalg::Real;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::cycle::Cycle;
use crate::score::median;
use crate::solve::random::Random;
use crate::tensor::grid::Grid;

/// Pairs of entries that are compared along each mode.
const PAIRS: usize = 20_000;
/// With fewer slices, an order cannot be told from chance.
const FEWEST_SLICES: usize = 6;
/// A mode is ordered if neighbours are alike by this many standard errors, and by at least [`LEAST_LIKENESS`].
const SIGNIFICANT: f64 = 3.5;
const LEAST_LIKENESS: f64 = 0.04;
/// The least standard deviation between slices that is believed. A few sorted columns would otherwise look certain.
const LEAST_DEVIATION: f64 = 0.25;
/// The likeness of neighbours in a smooth series. Rows that are sorted by class reach about 0.4.
const SMOOTH: f64 = 0.55;
/// Differences within this share of each other are equal to rounding.
const EQUAL: f64 = 1e-5;
/// Keeps the roughness of exactly smooth data above zero.
const LEAST_ROUGHNESS: f64 = 1e-6;

/// What is known of the modes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The ordered modes, smoothest first.
    pub ordered: Vec<Ordered>,
    /// A period along one of them.
    pub cycle: Option<Cycle>,
    /// The mode along which a fitted model will meet new slices. Nothing is learned about its present ones.
    pub samples: Option<usize>,
}

/// An ordered mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ordered {
    pub mode: usize,
    /// How many steps along the smoothest mode change a value as much as one along this mode does.
    pub step: f32,
    /// Whether neighbours are much alike, as in a series. Stations along a line, or rows sorted by class, are only a little.
    pub smooth: bool,
}

/// The signs of |x − far| − |x − near|, for entries x, their next observed neighbour, and any other of their fibre.
///
/// Signs do not depend on the units, and outliers hardly change their mean.
pub struct Likeness {
    /// The mean sign: 0 for a mode without order, and near 1 for a smooth one.
    mean: f64,
    standard_error: f64,
    /// The median of |x − near|² / |x − far|² for each step between x and its neighbour.
    roughness: f64,
}

impl Likeness {
    pub fn along<T: Real>(grid: &Grid, values: &[T], mode: usize, random: &mut Random) -> Self {
        let size = grid.shape()[mode];
        let mut sums = vec![(0.0, 0.0); size.min(PAIRS)];
        let mut ratios = Vec::new();
        let observed =
            |at: usize, steps: isize| Some(values[grid.moved(at, mode, steps)?].wide()).filter(|value| !value.is_nan());
        let wanted = PAIRS.min(4 * grid.len());
        let mut found = 0;
        for _ in 0..20 * wanted {
            let at = random.random_range(0..grid.len() as u64) as usize;
            let value = values[at].wide();
            let index = grid.index(at, mode);
            if value.is_nan() {
                continue;
            }
            let Some((steps, near)) = (1..=3).find_map(|steps| Some((steps, observed(at, steps)?))) else { continue };
            let jump = random.random_range(0..size as u64) as isize - index as isize;
            let Some(far) = observed(at, jump).filter(|_| jump != 0 && jump != steps) else { continue };
            let near = (value - near).abs();
            let far = (value - far).abs();
            let (sum, count) = &mut sums[index % PAIRS];
            // Differences that are equal but for rounding are a tie.
            *sum += if (far - near).abs() > EQUAL * (far + near) { (far - near).signum() } else { 0.0 };
            *count += 1.0;
            ratios.extend((far > 0.0 && near > 0.0).then(|| (near / far).powi(2) / steps as f64));
            found += 1;
            if found == wanted {
                break;
            }
        }
        let means: Vec<f64> = sums.iter().filter(|(_, count)| *count > 0.0).map(|(sum, count)| sum / count).collect();
        let slices = means.len().max(1) as f64;
        let mean = means.iter().sum::<f64>() / slices;
        let deviation = (means.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / slices).sqrt();
        let believed = deviation.max(LEAST_DEVIATION * mean.abs().sqrt());
        let roughness = if ratios.is_empty() { 1.0 } else { median(ratios).clamp(LEAST_ROUGHNESS, 1.0) };
        Self { mean, standard_error: believed / slices.sqrt(), roughness }
    }

    pub fn is_smooth(&self) -> bool {
        self.mean > SMOOTH
    }

    pub fn shows_order(&self, size: usize) -> bool {
        size >= FEWEST_SLICES && self.mean > LEAST_LIKENESS.max(SIGNIFICANT * self.standard_error)
    }
}

impl Layout {
    /// The layout in which these modes are ordered. It has no cycle yet.
    pub fn new(mut ordered: Vec<(usize, Likeness)>, samples: Option<usize>) -> Self {
        ordered.sort_by(|a, b| a.1.roughness.total_cmp(&b.1.roughness));
        let least = ordered.first().map_or(1.0, |(_, own)| own.roughness);
        let ordered = ordered.iter().map(|(mode, own)| Ordered {
            mode: *mode,
            step: (own.roughness / least).sqrt() as f32,
            smooth: own.is_smooth(),
        });
        Self { ordered: ordered.collect(), cycle: None, samples }
    }

    pub fn is_ordered(&self, mode: usize) -> bool {
        self.ordered.iter().any(|own| own.mode == mode)
    }

    pub fn is_smooth(&self, mode: usize) -> bool {
        self.ordered.iter().any(|own| own.mode == mode && own.smooth)
    }

    /// The smoothest mode, and the next if it is smooth too: a line, or a plane.
    pub fn main_modes(&self) -> impl Iterator<Item = &Ordered> {
        self.ordered.iter().take(1).chain(self.ordered.get(1).filter(|own| own.smooth))
    }

    /// Whether the data is smooth in two directions, like a map.
    pub fn is_field(&self) -> bool {
        self.main_modes().count() > 1
    }

    /// The modes along which an entry may be judged by others. Samples without order must not affect each other.
    pub fn related_modes(&self, grid: &Grid) -> Vec<usize> {
        let related = |&mode: &usize| grid.shape()[mode] > 1 && (self.samples != Some(mode) || self.is_ordered(mode));
        (0..grid.order()).filter(related).collect()
    }
}
