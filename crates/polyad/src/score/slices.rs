//! How unusual each slice of a mode is among the others, in robust standard deviations.

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::{Cholesky, fused, gram, multiply};

use super::noise::DEVIATIONS_PER_MEDIAN;
use super::{median, quantile};
use crate::Result;

/// With fewer slices than this, no trend with their size is estimated.
const FEWEST_FOR_A_TREND: usize = 12;
/// With so many slices, their spread is also measured at this quantile, which a normal law has at so many deviations.
const FEWEST_FOR_A_TAIL: usize = 30;
const UPPER_TAIL: f64 = 0.9;
const NORMAL_AT_UPPER_TAIL: f64 = 1.2816;
/// Losses or distances that differ by less than this share are taken as equal, as in an exact fit.
const LEAST_SPREAD: f64 = 0.01;

/// What a model leaves of one slice.
#[derive(Clone, Copy)]
pub struct Misfit {
    /// The sum of the squared standard residuals, and the number of values that show it.
    pub loss: f64,
    pub count: f64,
    /// The norm of the model in the slice.
    pub size: f64,
}

fn known(values: &Array1<f64>) -> Vec<f64> {
    values.iter().copied().filter(|value| value.is_finite()).collect()
}

/// The values less their median, and their robust standard deviation.
///
/// Only high values are unusual, and real data is often skewed towards them. So where there are enough values, the
/// deviation is at least that of their upper tail, which makes scores of different kinds comparable.
fn centred(values: Array1<f64>) -> (Array1<f64>, f64) {
    let values = &values - median(known(&values));
    let deviation = DEVIATIONS_PER_MEDIAN * median(known(&values.abs()));
    let known = known(&values);
    let upper = if known.len() >= FEWEST_FOR_A_TAIL { quantile(known, UPPER_TAIL) / NORMAL_AT_UPPER_TAIL } else { 0.0 };
    (values, deviation.max(upper).max(LEAST_SPREAD))
}

/// The slope of Tukey's resistant line: that between the medians of the outer thirds.
fn resistant_slope(x: &Array1<f64>, y: &Array1<f64>) -> f64 {
    let mut points: Vec<(f64, f64)> =
        x.iter().copied().zip(y.iter().copied()).filter(|(x, y)| (x + y).is_finite()).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let third = points.len() / 3;
    let medians = |part: &[(f64, f64)]| {
        let (x, y) = part.iter().copied().unzip();
        (median(x), median(y))
    };
    let (low, high) = (medians(&points[..third]), medians(&points[points.len() - third..]));
    if points.len() >= FEWEST_FOR_A_TREND && high.0 > low.0 + LEAST_SPREAD {
        (high.1 - low.1) / (high.0 - low.0)
    } else {
        0.0
    }
}

/// How much worse each slice is fitted than others of its size. `dispersion` is the variance of a single value's loss
/// over its squared mean, by which a slice with few values is allowed more.
pub fn misfit_scores(slices: &[Misfit], dispersion: f64) -> Array1<f64> {
    let of = |quantity: &dyn Fn(&Misfit) -> f64| slices.iter().map(quantity).collect::<Array1<f64>>();
    let sizes = of(&|slice| slice.size.ln());
    let losses = of(&|slice| (slice.loss / slice.count.max(1.0)).ln());
    let trend = sizes.mapv(|size| if size.is_finite() { size } else { 0.0 }) * resistant_slope(&sizes, &losses);
    let (excess, deviation) = centred(losses - trend);
    let by_chance = of(&|slice| dispersion / slice.count.max(1.0));
    let usual = median(known(&by_chance));
    excess / (by_chance - usual).mapv(|more| deviation * deviation + more.max(0.0)).sqrt()
}

/// How far each row of `scores` lies from the others: its Mahalanobis distance from their mean, as a robust standard
/// score of the logarithm.
pub fn profile_scores(scores: &Array2<f64>) -> Result<Array1<f64>> {
    let observed: Vec<usize> = (0..scores.nrows()).filter(|&row| scores.row(row).sum().is_finite()).collect();
    let mean = scores.select(Axis(0), &observed).mean_axis(Axis(0)).unwrap_or_else(|| Array1::zeros(scores.ncols()));
    let unit = crate::tensor::norm(&scores.mapv(fused::or_zero)).max(f64::MIN_POSITIVE);
    let offsets = (scores - &mean) / unit;
    let whitening = Cholesky::ridged(&gram(&offsets.mapv(fused::or_zero).t()), f64::EPSILON.sqrt())?.inverse_factor();
    // The first term makes it the leverage in a regression with an intercept, which is never zero.
    let leverages = multiply(&offsets, &whitening.t()).pow2().sum_axis(Axis(1)) + (observed.len() as f64).recip();
    let (excess, deviation) = centred(leverages.ln());
    Ok(excess / deviation)
}
