//! Learning a background: the L1 basis in time from a sample of the pixels, and then a robust fit of every pixel to it.

use std::array;

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::fused::{or_zero, vectorized};
use polyad_linalg::{multiply, threads};

use super::model::{Background, Learned};
use super::shake::{Anchors, shifted};
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::score::{median, quantile};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Silent, Stopping, check};
use crate::vision::Frame;
use crate::vision::filter::blur;
use crate::{Observed, Result};

const SAMPLE: usize = 600;
const LANES: usize = 32;
type Lanes = [f32; LANES];

/// How the background changes from one key frame to the next.
struct Times {
    /// Frames × components, orthonormal.
    basis: Array2<f32>,
    /// The coefficients of a usual pixel whose first is one, and its values.
    usual: Array1<f32>,
    course: Array1<f32>,
    /// The median distance of a value from its background.
    noise: f32,
}

impl Times {
    fn new(keys: &[&[f32]], learned: &Learned) -> Result<Self> {
        let pixels = subset(keys[0].len(), SAMPLE, &mut seeded(learned.options.seed, Stream::Sketch));
        let sample = Array2::from_shape_fn((keys.len(), pixels.len()), |(key, pixel)| keys[key][pixels[pixel]]);
        let known = |values: &Array2<f32>| {
            values.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value)).collect::<Vec<_>>()
        };
        let flat = Array2::from_elem((keys.len(), 1), (keys.len() as f32).sqrt().recip());
        let (mut basis, mut noise, mut floor) = (flat, f64::INFINITY, 1e-6);
        if let Some(data) = Observed::new(sample.view()).ok().filter(|data| data.largest() > 0.0) {
            // Compression makes many values repeat exactly, which says nothing of the noise in the others.
            floor =
                (quantile(known(&sample), 0.99) - quantile(known(&sample), 0.01)).max(1e-3 * data.largest()) / 250.0;
            for rank in learned.options.rank.map_or(1..=(keys.len() / 6).clamp(1, 4), |rank| rank..=rank) {
                let stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(100) };
                let svd =
                    svd_l1(&data, &L1Options { rank: Rank::All(rank), stopping, ..L1Options::default() }, &mut Silent)?
                        .model;
                let own = median(known(&(&sample - multiply(&(&svd.u * &svd.s), &svd.vt)).abs())).max(floor);
                if own > 0.85 * noise {
                    break;
                }
                (basis, noise) = (svd.u.mapv(or_zero), own);
            }
        }
        let weights = multiply(&basis.t(), &sample.mapv(or_zero));
        let ratios = |row: ndarray::ArrayView1<f32>| {
            Some(known(&(&row / &weights.row(0)).insert_axis(Axis(0)))).filter(|ratios| !ratios.is_empty())
        };
        let usual: Array1<f32> = weights.outer_iter().map(|row| ratios(row).map_or(1.0, median) as f32).collect();
        Ok(Self {
            course: basis.dot(&usual),
            basis,
            usual,
            noise: if noise.is_finite() { noise } else { floor } as f32,
        })
    }

    /// For some pixels, each with a value in every key frame: their coefficients, and then the spread of each.
    ///
    /// The start is the value that most frames agree with, so a pixel may be covered most of the time.
    #[inline(always)]
    fn fit(&self, values: &mut [Lanes], out: &mut [Lanes]) {
        let (mut start, mut most, reach) = ([f32::NAN; LANES], [-1.0; LANES], (6.0 * self.noise).recip());
        for (own, &level) in values.iter().zip(&self.course).step_by(values.len().div_ceil(24)) {
            let (tried, mut votes): (Lanes, _) = (array::from_fn(|k| own[k] / level), [0.0; LANES]);
            for (other, &level) in values.iter().zip(&self.course) {
                for k in 0..LANES {
                    let vote = 1.0 - (other[k] - level * tried[k]).abs() * reach;
                    votes[k] += if vote > 0.0 { vote } else { 0.0 };
                }
            }
            for k in 0..LANES {
                let better = votes[k] > most[k] && tried[k].abs() < f32::MAX;
                (start[k], most[k]) = if better { (tried[k], votes[k]) } else { (start[k], most[k]) };
            }
        }
        let (spread, weights) = out.split_last_mut().expect("there is room for the spread");
        weights.iter_mut().zip(&self.usual).for_each(|(weights, usual)| *weights = start.map(|start| start * usual));
        values
            .iter_mut()
            .zip(&self.course)
            .for_each(|(own, level)| *own = array::from_fn(|k| own[k] - level * start[k]));
        *spread = [2.0 * self.noise; LANES];
        for _ in 0..6 {
            let inverse: Lanes = array::from_fn(|k| spread[k].recip());
            for (weights, times) in weights.iter_mut().zip(self.basis.columns()) {
                let (mut pull, mut mass) = ([0.0; LANES], [0.01; LANES]);
                for (miss, &time) in values.iter().zip(times) {
                    for k in 0..LANES {
                        let root = 9.0 + (miss[k] * inverse[k]) * (miss[k] * inverse[k]);
                        let weight = or_zero(81.0 * time / (root * root));
                        (pull[k], mass[k]) = (pull[k] + or_zero(weight * miss[k]), mass[k] + weight * time);
                    }
                }
                let step: Lanes = array::from_fn(|k| pull[k] / mass[k]);
                *weights = array::from_fn(|k| weights[k] + step[k]);
                values
                    .iter_mut()
                    .zip(times)
                    .for_each(|(miss, time)| *miss = array::from_fn(|k| miss[k] - time * step[k]));
            }
            // The spread is where the mean of min(|miss| / spread, 1) is 0.78, which two thirds of outliers do not upset.
            let (mut sum, mut count) = ([0.0; LANES], [1e-6; LANES]);
            for miss in values.iter() {
                for k in 0..LANES {
                    sum[k] += or_zero(polyad_linalg::fused::clip(miss[k].abs() * inverse[k], 1.0));
                    count[k] += if miss[k].is_nan() { 0.0 } else { 1.0 };
                }
            }
            *spread = array::from_fn(|k| (spread[k] * (sum[k] / count[k] / 0.78).powi(3)).max(0.5 * self.noise));
        }
    }
}

/// The key frames that were taken from elsewhere than most, moved to match those.
fn steadied(keys: &[Vec<f32>], frame: Frame) -> Vec<Option<Vec<f32>>> {
    let anchors = Anchors::new(&keys[keys.len() / 2], frame);
    let shifts = threads::collect(keys.iter(), |key| anchors.find(key));
    let centre = [0, 1].map(|side| median(shifts.iter().map(|shift| shift[side] as f64).collect()) as isize);
    let moved = |(key, shift): (&Vec<f32>, &[isize; 2])| {
        (*shift != centre).then(|| shifted(key, frame, [shift[0] - centre[0], shift[1] - centre[1]]))
    };
    keys.iter().zip(&shifts).map(moved).collect()
}

pub fn learn(keys: &[Vec<f32>], frame: Frame, learned: Learned, observer: &mut dyn Observer) -> Result<Background> {
    let moved = steadied(keys, frame);
    let keys: Vec<&[f32]> = keys.iter().zip(&moved).map(|(key, moved)| &moved.as_ref().unwrap_or(key)[..]).collect();
    let (times, length) = (Times::new(&keys, &learned)?, keys[0].len());
    let (rank, piece) = (times.basis.ncols(), 32 * LANES);
    let mut fitted = Array2::zeros((rank + 1, length));
    let fit = |(first, mut part): (usize, ndarray::ArrayViewMut2<f32>)| {
        let (mut values, mut out) = (vec![[0.0; LANES]; keys.len()], vec![[0.0; LANES]; rank + 1]);
        for (start, mut part) in (first..).step_by(LANES).zip(part.axis_chunks_iter_mut(Axis(1), LANES)) {
            let count = part.ncols();
            values
                .iter_mut()
                .zip(&keys)
                .for_each(|(own, key)| own[..count].copy_from_slice(&key[start..start + count]));
            vectorized(
                #[inline(always)]
                || times.fit(&mut values, &mut out),
            );
            part.outer_iter_mut().zip(&out).for_each(|(mut row, own)| row.assign(&ndarray::aview1(&own[..count])));
        }
    };
    threads::map((0..length).step_by(piece).zip(fitted.axis_chunks_iter_mut(Axis(1), piece)), fit, &mut || {
        check(observer)
    })?;

    let spreads = fitted
        .row(rank)
        .exact_chunks(frame.channels)
        .into_iter()
        .map(|pixel| pixel.sum() / frame.channels as f32)
        .collect::<Vec<_>>();
    let threshold = learned.options.threshold.unwrap_or(1.0) as f32;
    let tolerance = blur(&spreads, frame.width, 1.33)
        .into_iter()
        .map(|spread| threshold * (3.0 * spread).hypot(4.0 * times.noise))
        .collect();
    // The first picture becomes the mean background, and the last lets a frame be lighter all over.
    let means = times.basis.mean_axis(Axis(0)).expect("there is a key frame");
    let mean = means.dot(&fitted.slice(ndarray::s![..rank, ..]));
    fitted.row_mut(0).assign(&mean);
    fitted.row_mut(rank).fill(1.0);
    Background::assemble(learned, fitted, tolerance)
}
