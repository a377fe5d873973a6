//! Taking a sample from one condition to another, by how the gallery's levels change between the two.
//!
//! Each value of the sample's difference from the mean is carried over with a gain: the slope of the levels' differences
//! after on those before. What the gains miss of the levels is added for the mix of levels that the sample resembles.
//! In a picture, coarse and fine detail have their own gains, and each region its own mix.

use ndarray::{Array1, Array2, ArrayView1, Axis, concatenate, s};
use polyad_linalg::{Cholesky, cast, gram, multiply};

use crate::Result;
use crate::tensor::norm;
use crate::vision::Frame;
use crate::vision::filter::blur;

// These values were tuned on splits of PIE.
/// Fine detail is what a blur of this share of the shorter side removes. Gains are pooled over the same distance.
const DETAIL: f32 = 0.04;
/// The regions along each side, and the deviation of a region's Gaussian window in regions.
const REGIONS: usize = 3;
const WINDOW: f32 = 0.6;
/// The ridge of a mix, in variances between the levels: so many times the sample's misfit, but within these bounds.
const RIDGE_PER_MISFIT: f64 = 3.0;
const LEAST_RIDGE: f64 = 1e-6;
const MOST_RIDGE: f64 = 0.5;
/// A mix may also scale the mean, with this share of a level's variance. That matters only under a small ridge.
const SCALING: f64 = 0.1;

/// The same levels, one to a row, under two conditions.
pub struct Transfer {
    pub before: Array2<f32>,
    pub after: Array2<f32>,
    pub frame: Option<Frame>,
}

/// Each row blurred, if the rows are pictures.
fn blurred(mut rows: Array2<f32>, frame: Option<Frame>) -> Array2<f32> {
    let Some(Frame { height, width, channels }) = frame else { return rows };
    for (row, channel) in (0..rows.nrows()).flat_map(|row| (0..channels).map(move |channel| (row, channel))) {
        let mut plane = rows.slice_mut(s![row, channel..;channels]);
        let smooth = blur(&plane.to_vec(), width, (DETAIL * height.min(width) as f32).max(1.0));
        plane.assign(&Array1::from(smooth));
    }
    rows
}

/// Parts that add up to the rows.
fn bands(rows: &Array2<f32>, frame: Option<Frame>) -> Vec<Array2<f32>> {
    let coarse = blurred(rows.clone(), frame);
    if frame.is_some() { vec![rows - &coarse, coarse] } else { vec![coarse] }
}

/// Weights of the values, which add up to one at each value.
fn windows(values: usize, frame: Option<Frame>) -> Array2<f32> {
    let Some(Frame { height, width, channels }) = frame else { return Array2::ones((1, values)) };
    let along = |pixel: usize, side: usize, region: usize| {
        let distance = (pixel as f32 + 0.5) * REGIONS as f32 / side as f32 - (region as f32 + 0.5);
        (-0.5 * (distance / WINDOW).powi(2)).exp()
    };
    let weights = Array2::from_shape_fn((REGIONS * REGIONS, values), |(region, value)| {
        let pixel = value / channels;
        along(pixel / width, height, region / REGIONS) * along(pixel % width, width, region % REGIONS)
    });
    &weights / weights.sum_axis(Axis(0))
}

/// One row: for each value, the slope of the rows of `after` on those of `before`.
fn gains(before: &Array2<f32>, after: &Array2<f32>, frame: Option<Frame>) -> Array2<f32> {
    let levels = before.nrows() as f32;
    let sums = |a: &Array2<f32>, b: &Array2<f32>| blurred((a * b).sum_axis(Axis(0)).insert_axis(Axis(0)), frame);
    let crossed = sums(before, after);
    let own = sums(before, before);
    // The slopes are shrunk towards the overall one by the share that they leave unexplained, at most by one level's.
    let explained = (crossed.pow2() / own.mapv(|own| own.max(f32::MIN_POSITIVE))).sum() / sums(after, after).sum();
    let noise = if levels > 2.0 { (1.0 - explained) * (levels - 1.0) / (levels - 2.0) } else { 1.0 };
    let prior = noise.clamp(f32::EPSILON, 1.0) * own.sum() / (levels * own.len() as f32);
    let overall = crossed.sum() / own.sum();
    ((crossed + prior * overall) / (own + prior)).mapv(|gain| if gain.is_finite() { gain } else { 1.0 })
}

impl Transfer {
    /// One row: `sample` under the second condition. It is thought to be near the mix `centre` of the levels, and its
    /// squared distance from the nearest mix is `misfit`.
    pub fn apply(&self, sample: ArrayView1<f32>, centre: &Array2<f32>, misfit: f64) -> Result<Array2<f32>> {
        let levels = self.before.nrows();
        let [mean_before, mean_after] =
            [&self.before, &self.after].map(|rows| rows.sum_axis(Axis(0)).insert_axis(Axis(0)) / levels as f32);
        let before = &self.before - &mean_before;
        let after = &self.after - &mean_after;
        let gains: Vec<Array2<f32>> = (bands(&before, self.frame).iter().zip(bands(&after, self.frame)))
            .map(|(before, after)| gains(before, &after, self.frame))
            .collect();
        let carried = |rows: &Array2<f32>| {
            let parts = bands(rows, self.frame).into_iter().zip(&gains);
            parts.fold(Array2::<f32>::zeros(rows.dim()), |sum, (band, gains)| sum + band * gains)
        };

        let variance = (norm(&before).powi(2) / levels as f64).max(f64::MIN_POSITIVE);
        let scaling = ((SCALING * variance).sqrt() / norm(&mean_before).max(f64::MIN_POSITIVE)).min(1.0) as f32;
        let regressors = concatenate![Axis(0), before, mean_before * scaling];
        let missed = concatenate![Axis(0), after, mean_after * scaling] - carried(&regressors);
        let difference = &sample - multiply(centre, &self.before);
        let share = (RIDGE_PER_MISFIT * misfit / variance).clamp(LEAST_RIDGE, MOST_RIDGE);

        let mut made = multiply(centre, &self.after) + carried(&difference);
        for window in windows(sample.len(), self.frame).outer_iter() {
            let normal: Array2<f64> = cast(&gram(&(&regressors * &window.sqrt())));
            let mut mix: Array2<f64> = cast(&multiply(&(&difference * &window), &regressors.t()));
            let ridge = (share * normal.diag().sum() / levels as f64).max(f64::EPSILON);
            Cholesky::ridged(&normal, ridge)?.solve_rows(mix.view_mut());
            made += &(multiply(&cast(&mix), &missed) * window);
        }
        Ok(made)
    }
}
