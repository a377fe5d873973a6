//! A clean plate of a busy scene: for each cell of a grid, the key frames that show it uncovered.
//!
//! A background repeats to within the noise, and people or leaves in front of it never quite do. So each cell takes a
//! key frame that others match closely for its contrast, and whose borders agree with the neighbouring cells' choices.
//! That is a Markov random field (after Reddy, Sanderson and Lovell 2011), solved by belief propagation.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis};
use polyad_linalg::fused::{or_zero, vectorized};
use polyad_linalg::{gram, multiply, threads};

use crate::score::median;
use crate::vision::Frame;

// The values below were tuned on five clips of the SBI data set and on CDnet's highway.
/// The grid has about so many cells along a side, each of at least the second number of pixels. At most the third
/// number of a cell's pixels along each side are looked at.
const CELLS: f64 = 20.0;
const LEAST_SIDE: usize = 4;
const SAMPLED_SIDE: usize = 8;
/// A cell's contrast counts as its standard deviation plus this share of the clip's range.
const BASE_CONTRAST: f32 = 0.07;
/// A view repeats if so many others are near it. Views vote for each other within so many times the least such distance.
const REPEATS: usize = 2;
const VOTING_REACH: f32 = 3.0;
/// A seam costs up to so much, beside the logarithm of the votes. It costs all of that from this share of the range.
const SEAM_COST: f32 = 4.0;
const SHARP_SEAM: f32 = 0.1;
/// Most views overrule the choice if one of them is within so many times the usual distance of a repeat from the others.
const TIGHT_MAJORITY: f32 = 2.0;
/// The cost of a view that is wholly missing.
const MISSING_COST: f32 = 20.0;
/// The sweeps of belief propagation in each direction.
const SWEEPS: usize = 2;
/// A view is clear if it is within so many times the usual distance of the clear views from the chosen one.
const CLEAR: f32 = 2.5;
/// A view whose pattern has this correlation with the chosen one is compared after a change of light.
const SAME_PATTERN: f32 = 0.9;
/// A cell sways, as a tree does, if this share of its views are the chosen one moved by up to so many steps. Moving
/// it must cut their distance, and the cell's contrast, to the third number. A cell has at most so many steps along a side.
const SWAYING_VIEWS: f64 = 0.1;
const SWAY_STEPS: isize = 3;
const SWAY_RESIDUAL: f32 = 0.5;
const STEPS_PER_SIDE: usize = 16;
/// Moving a pattern changes it by at most so many times its contrast.
const MOST_SWAY: f32 = 2.5;

/// The key frames of a clip, and the sizes of its values.
pub struct Views<'a> {
    pub keys: &'a [&'a [f32]],
    pub frame: Frame,
    pub range: f32,
    /// The least noise that there can be.
    pub floor: f32,
}

/// Which key frames show the background, cell by cell.
pub struct Plate {
    frame: Frame,
    /// The rows and the columns of the grid.
    grid: (usize, usize),
    /// For each cell, the chosen key frame, and a bit for each one that is clear.
    chosen: Vec<usize>,
    clear: Vec<u64>,
}

/// The pixels of the cell with this number, among so many along a side of this size.
fn span(cell: usize, cells: usize, size: usize) -> Range<usize> {
    (cell * size).div_ceil(cells)..((cell + 1) * size).div_ceil(cells)
}

fn sampled(range: Range<usize>) -> impl Iterator<Item = usize> + Clone {
    let step = range.len().div_ceil(SAMPLED_SIDE);
    range.step_by(step)
}

/// The root mean square difference between each pair of rows.
fn distances(views: &Array2<f32>) -> Array2<f32> {
    let centred = views - &(views.sum_axis(Axis(0)) / views.nrows() as f32);
    let mut products = gram(&centred) / views.ncols() as f32;
    let squares = products.diag().to_owned();
    for (mut row, own) in products.rows_mut().into_iter().zip(&squares) {
        row.zip_mut_with(&squares, |product, other| *product = (own + other - 2.0 * *product).max(0.0).sqrt());
    }
    products
}

/// The value at this position in rising order, or the largest.
fn ranked(values: ArrayView1<f32>, position: usize) -> f32 {
    *values.to_vec().select_nth_unstable_by(position.min(values.len() - 1), f32::total_cmp).1
}

/// The view that most others are near, if they are far from the chosen one and differ by little more than the `noise`.
fn majority(distances: &Array2<f32>, chosen: usize, noise: f32) -> Option<usize> {
    let radii = distances.rows().into_iter().map(|row| ranked(row, row.len() / 2));
    let (centre, radius) = radii.enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_tight = radius <= TIGHT_MAJORITY * noise;
    (is_tight && distances[[centre, chosen]] > CLEAR * radius).then_some(centre)
}

impl Views<'_> {
    /// Key frames × the values of these pixels, with each hole at its value's mean; and each key frame's share of holes.
    fn of(
        &self,
        rows: impl Iterator<Item = usize>,
        columns: impl Iterator<Item = usize> + Clone,
    ) -> (Array2<f32>, Array1<f32>) {
        let Frame { width, channels, .. } = self.frame;
        let pixels = rows.flat_map(|row| columns.clone().map(move |column| row * width + column));
        let places: Vec<usize> = pixels.flat_map(|pixel| pixel * channels..(pixel + 1) * channels).collect();
        let mut values = Vec::with_capacity(self.keys.len() * places.len());
        self.keys.iter().for_each(|key| values.extend(places.iter().map(|&place| key[place])));
        let mut views = Array2::from_shape_vec((self.keys.len(), places.len()), values).expect("a row for each key");
        let missing = views
            .map_axis(Axis(1), |view| view.iter().filter(|value| value.is_nan()).count() as f32 / view.len() as f32);
        if missing.sum() > 0.0 {
            for mut values in views.columns_mut() {
                let mean =
                    median(values.iter().filter(|value| !value.is_nan()).map(|&value| value.into()).collect()) as f32;
                values.mapv_inplace(|value| if value.is_nan() { mean } else { value });
            }
        }
        (views, missing)
    }

    /// A view less the mean of each of its channels.
    fn pattern(&self, view: ArrayView1<f32>) -> Array1<f32> {
        let channels = self.frame.channels;
        let mut pattern = view.to_vec();
        for channel in 0..channels {
            let mean = pattern[channel..].iter().step_by(channels).sum::<f32>() / (view.len() / channels) as f32;
            pattern[channel..].iter_mut().step_by(channels).for_each(|value| *value -= mean);
        }
        pattern.into()
    }

    /// For each view of a cell, minus the logarithm of its votes.
    fn costs(&self, views: &Array2<f32>, distances: &Array2<f32>, missing: &Array1<f32>) -> Array1<f32> {
        let contrasts = views.map_axis(Axis(1), |view| {
            self.pattern(view).pow2().mean().unwrap_or(0.0).sqrt() + BASE_CONTRAST * self.range
        });
        let mut relative = distances.clone();
        for ((a, b), distance) in relative.indexed_iter_mut() {
            let unknown = self.range * missing[a].max(missing[b]).powi(2);
            *distance =
                if a == b { 0.0 } else { 2.0 * (distance.max(self.floor) + unknown) / (contrasts[a] + contrasts[b]) };
        }
        let reach = VOTING_REACH * relative.rows().into_iter().map(|row| ranked(row, REPEATS)).fold(f32::MAX, f32::min);
        let votes = relative.map_axis(Axis(1), |row| {
            row.iter().map(|distance| (1.0 - or_zero(distance / reach)).max(0.0)).sum::<f32>()
        });
        missing * MISSING_COST - votes.ln()
    }

    /// For each pair of key frames, the cost of a seam between them along these pixels.
    fn seams(&self, rows: impl Iterator<Item = usize>, columns: impl Iterator<Item = usize> + Clone) -> Array2<f32> {
        // The costs are read as one slice. They are symmetric, so its order does not matter.
        distances(&self.of(rows, columns).0)
            .mapv_into(|distance| SEAM_COST * (distance / (SHARP_SEAM * self.range)).min(1.0))
    }

    /// The distance of each view of a cell from the chosen one, as it is or after a change of light.
    fn distances_from(&self, views: &Array2<f32>, chosen: usize) -> Vec<f32> {
        let own = views.row(chosen);
        let pattern = self.pattern(own);
        let distance = |view: ArrayView1<f32>| {
            let other = self.pattern(view);
            let is_relit = pattern.dot(&other) > SAME_PATTERN * (pattern.dot(&pattern) * other.dot(&other)).sqrt();
            let gain = if is_relit { view.dot(&own) / own.dot(&own) } else { 1.0 };
            (view.iter().zip(own).map(|(value, own)| (value - gain * own).powi(2)).sum::<f32>() / view.len() as f32)
                .sqrt()
        };
        views.rows().into_iter().map(distance).collect()
    }

    /// The usual distance of the views that are the chosen one slightly moved. It is zero unless the cell sways.
    fn sway(&self, views: &Array2<f32>, (down, across): (Range<usize>, Range<usize>), chosen: usize) -> f32 {
        let Frame { height, width, channels } = self.frame;
        let own = views.row(chosen);
        let step = down.len().div_ceil(STEPS_PER_SIDE) as isize;
        let moved = |range: &Range<usize>, steps: isize, size: usize| {
            sampled(range.clone()).map(move |at| at.saturating_add_signed(steps * step).min(size - 1))
        };
        let mut changes = Vec::new();
        for (rows, columns) in (-SWAY_STEPS..=SWAY_STEPS).flat_map(|a| (-SWAY_STEPS..=SWAY_STEPS).map(move |b| (a, b)))
        {
            for row in moved(&down, rows, height) {
                for column in moved(&across, columns, width) {
                    changes.extend_from_slice(&self.keys[chosen][(row * width + column) * channels..][..channels]);
                }
            }
        }
        let changes = Array2::from_shape_vec((changes.len() / own.len(), own.len()), changes).expect("whole views");
        let changes = (changes - own).mapv_into(or_zero);
        let differences = views - &own;
        let squares = |rows: &Array2<f32>| rows.map_axis(Axis(1), |row| row.dot(&row));
        let gains = squares(&changes) - 2.0 * multiply(&differences, &changes.t());
        let contrast = self.pattern(own).pow2().sum();
        let is_moved = |&(gains, square): &(ArrayView1<f32>, f32)| {
            square + gains.fold(0.0, |least, gain| gain.min(least)) < SWAY_RESIDUAL.powi(2) * square.min(contrast)
                && square < MOST_SWAY.powi(2) * contrast
        };
        let distance = |(_, square): (_, f32)| f64::from(square / own.len() as f32).sqrt();
        let found: Vec<f64> =
            gains.rows().into_iter().zip(squares(&differences)).filter(is_moved).map(distance).collect();
        if found.len() as f64 > SWAYING_VIEWS * views.nrows() as f64 { median(found) as f32 } else { 0.0 }
    }

    /// The usual distance among the views that are near the chosen one. The group grows until a gap ends it.
    fn usual_distance(&self, distances: &[f32]) -> f32 {
        let mut sorted = distances.to_vec();
        sorted.sort_by(f32::total_cmp);
        let usual = |count: usize| sorted[count / 2].max(self.floor);
        let grown = |&count: &usize| {
            Some(sorted.partition_point(|&own| own <= CLEAR * usual(count))).filter(|&more| more > count)
        };
        std::iter::successors(Some((REPEATS + 1).min(sorted.len())), grown).last().map_or(self.floor, usual)
    }
}

/// The least-cost choice for each cell of a grid. `seams[cell]` has the costs with the cells to its right and below it.
fn propagate(costs: &[Array1<f32>], seams: &[[Option<Array2<f32>>; 2]], columns: usize) -> Vec<usize> {
    // A cell hears from the left, from above, from the right and from below.
    let mut messages = vec![[(); 4].map(|()| Array1::<f32>::zeros(costs[0].len())); costs.len()];
    let belief =
        |heard: &[Array1<f32>; 4], cell: usize| heard.iter().fold(costs[cell].clone(), |sum, message| sum + message);
    for direction in (0..4).cycle().take(4 * SWEEPS) {
        let step = [1, columns][direction % 2];
        let is_forwards = direction < 2;
        for first in (0..costs.len()).map(|cell| if is_forwards { cell } else { costs.len() - 1 - cell }) {
            let Some(seam) = &seams[first][direction % 2] else { continue };
            let (from, to) = if is_forwards { (first, first + step) } else { (first + step, first) };
            let own = belief(&messages[from], from) - &messages[from][(direction + 2) % 4];
            let mut least = vec![f32::MAX; own.len()];
            vectorized(
                #[inline(always)]
                || {
                    for (cost, seam) in
                        own.iter().zip(seam.as_slice_memory_order().expect("contiguous").chunks_exact(own.len()))
                    {
                        least
                            .iter_mut()
                            .zip(seam)
                            .for_each(|(least, seam)| *least = if cost + seam < *least { cost + seam } else { *least });
                    }
                },
            );
            let lowest = least.iter().copied().fold(f32::MAX, f32::min);
            messages[to][direction] = Array1::from(least) - lowest;
        }
    }
    let best = |costs: Array1<f32>| (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
    messages.iter().enumerate().map(|(cell, heard)| best(belief(heard, cell))).collect()
}

impl Plate {
    /// There are at most 64 key frames.
    pub fn new(views: &Views) -> Self {
        let Frame { height, width, .. } = views.frame;
        let side = ((((height * width) as f64).sqrt() / CELLS).round() as usize).max(LEAST_SIDE);
        let (rows, columns) = ((height / side).max(1), (width / side).max(1));
        let spans = |cell: usize| (span(cell / columns, rows, height), span(cell % columns, columns, width));
        let of_cell = |cell: usize| views.of(sampled(spans(cell).0), sampled(spans(cell).1));
        let field = threads::collect(0..rows * columns, |cell| {
            let (down, across) = spans(cell);
            let (own, missing) = of_cell(cell);
            let right = (across.end < width).then(|| views.seams(sampled(down.clone()), across.end - 1..=across.end));
            let below = (down.end < height).then(|| views.seams(down.end - 1..=down.end, sampled(across)));
            let distances = distances(&own);
            (views.costs(&own, &distances, &missing), ([right, below], distances))
        });
        let (costs, (seams, among_views)): (Vec<_>, (Vec<_>, Vec<_>)) = field.into_iter().unzip();
        let mut chosen = propagate(&costs, &seams, columns);
        let repeats = chosen.iter().zip(&among_views).map(|(&key, own)| f64::from(ranked(own.row(key), REPEATS)));
        let noise = views.floor.max(median(repeats.collect()) as f32);
        for (key, distances) in chosen.iter_mut().zip(&among_views) {
            *key = majority(distances, *key, noise).unwrap_or(*key);
        }

        let compared = threads::collect(0..chosen.len(), |cell| {
            let own = of_cell(cell).0;
            let distances = views.distances_from(&own, chosen[cell]);
            let usual = views.usual_distance(&distances).max(views.sway(&own, spans(cell), chosen[cell]));
            (distances, usual)
        });
        let (distances, usual): (Vec<_>, Vec<_>) = compared.into_iter().unzip();
        let grid = Frame { height: rows, width: columns, channels: 1 };
        let clear = |(cell, distances): (usize, &Vec<f32>)| {
            // One cell's group may have stopped short, or have swallowed what covers it, so its neighbours have a say.
            let limit =
                CLEAR * median(grid.neighbours(cell).chain([cell]).map(|other| usual[other].into()).collect()) as f32;
            distances.iter().enumerate().fold(0, |bits, (key, &distance)| bits | u64::from(distance <= limit) << key)
        };
        Self {
            frame: views.frame,
            grid: (rows, columns),
            clear: distances.iter().enumerate().map(clear).collect(),
            chosen,
        }
    }

    /// For the value at this position of a frame: its cell's chosen key frame, and a bit for each one that is clear.
    pub fn at(&self, position: usize) -> (usize, u64) {
        let Frame { height, width, channels } = self.frame;
        let pixel = position / channels;
        let cell = pixel / width * self.grid.0 / height * self.grid.1 + pixel % width * self.grid.1 / width;
        (self.chosen[cell], self.clear[cell])
    }
}
