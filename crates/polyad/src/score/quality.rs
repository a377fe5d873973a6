//! How like its truth a picture or a mask is.

use ndarray::{Array2, ArrayView2, ArrayViewD, Axis, Zip, s};
use polyad_linalg::{Real, elements, fused, threads};
use serde::Serialize;

use crate::error::{ensure, ensure_shape};
use crate::{Observed, Result};

/// The side of SSIM's window.
const WINDOW: usize = 7;
/// Its stabilisers for a range of one: the squares of K₁ = 0.01 and K₂ = 0.03 (Wang et al. 2004).
const C1: f64 = 1e-4;
const C2: f64 = 9e-4;
/// What a thread takes at a time: values for PSNR, and rows of windows for SSIM.
const BATCH_VALUES: usize = 1 << 14;
const BATCH_ROWS: usize = 32;

fn ensure_comparable<T>(truth: &ArrayViewD<T>, estimate: &ArrayViewD<T>, range: f64) -> Result<()> {
    ensure_shape("the estimate", estimate.shape(), truth.shape())?;
    ensure!(range > 0.0 && range.is_finite(), "the range of the data must be positive and finite, not {range}");
    Ok(())
}

fn ensure_whole<T: Real>(truth: &ArrayViewD<T>, estimate: &ArrayViewD<T>) -> Result<()> {
    [truth, estimate]
        .iter()
        .try_for_each(|own| Observed::new(own.view())?.ensure_complete("a comparison of pictures", "inpaint first"))
}

/// The peak signal-to-noise ratio in decibels, for values that can span `range`. It is infinite for equal arrays.
///
/// # Errors
/// If the shapes differ, a value is missing, or the range is not positive.
pub fn psnr<T: Real>(truth: ArrayViewD<T>, estimate: ArrayViewD<T>, range: f64) -> Result<f64> {
    ensure_comparable(&truth, &estimate, range)?;
    let a = elements(truth.view());
    let b = elements(estimate.view());
    let piece = |(a, b): (&[T], &[T])| {
        let misses: Vec<f64> = a.iter().zip(b).map(|(a, b)| (a.wide() - b.wide()) * range.recip()).collect();
        fused::inner(&misses, &misses)
    };
    let squares: f64 = threads::collect(a.chunks(BATCH_VALUES).zip(b.chunks(BATCH_VALUES)), piece).iter().sum();
    let mean = squares / a.len() as f64;
    if !mean.is_finite() {
        ensure_whole(&truth, &estimate)?;
    }
    Ok(-10.0 * mean.log10())
}

/// The mean of every whole window.
fn window_means(values: Array2<f64>) -> Array2<f64> {
    [Axis(0), Axis(1)].into_iter().fold(values, |values, axis| {
        let from = |start: usize| values.slice_axis(axis, (start..start + values.len_of(axis) + 1 - WINDOW).into());
        (1..WINDOW).fold(from(0).to_owned(), |sum, start| sum + from(start)) / WINDOW as f64
    })
}

fn similarities<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>, range: f64) -> f64 {
    let [a, b] = [a.view(), b.view()].map(|own| own.mapv(|value| value.wide() / range));
    let unbiased = (WINDOW * WINDOW) as f64 / (WINDOW * WINDOW - 1) as f64;
    let squares = window_means(&a * &a + &b * &b);
    let products = window_means(&a * &b);
    Zip::from(&window_means(a)).and(&window_means(b)).and(&squares).and(&products).fold(
        0.0,
        |sum, a, b, squares, product| {
            let variances = unbiased * (squares - a * a - b * b);
            let covariance = unbiased * (product - a * b);
            sum + (2.0 * a * b + C1) * (2.0 * covariance + C2) / ((a * a + b * b + C1) * (variances + C2))
        },
    )
}

/// The structural similarity (Wang, Bovik, Sheikh and Simoncelli 2004) in uniform 7 × 7 windows, averaged over channels.
///
/// # Errors
/// As [`psnr`]; and unless the arrays are height × width (× channels) and at least 7 × 7.
pub fn ssim<T: Real>(truth: ArrayViewD<T>, estimate: ArrayViewD<T>, range: f64) -> Result<f64> {
    ensure_comparable(&truth, &estimate, range)?;
    ensure_whole(&truth, &estimate)?;
    let shape = truth.shape();
    ensure!(
        (2..=3).contains(&shape.len()) && shape[0].min(shape[1]) >= WINDOW,
        "SSIM takes pictures of at least 7 × 7 pixels, not an array of shape {shape:?}"
    );
    let rows = shape[0] + 1 - WINDOW;
    let channels = shape.get(2).copied().unwrap_or(1);
    let [a, b] =
        [truth.view(), estimate.view()].map(|own| if own.ndim() == 2 { own.insert_axis(Axis(2)) } else { own });
    let band = |start: usize| {
        let part = |channel: usize| s![start..shape[0].min(start + BATCH_ROWS + WINDOW - 1), .., channel];
        (0..channels).map(|channel| similarities(a.slice(part(channel)), b.slice(part(channel)), range)).sum::<f64>()
    };
    let sum: f64 = threads::collect((0..rows).step_by(BATCH_ROWS), band).iter().sum();
    Ok(sum / (rows * (shape[1] + 1 - WINDOW) * channels) as f64)
}

/// How well a mask finds what it should.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Detection {
    /// The share of what was found that is true; 1 if nothing was found.
    pub precision: f64,
    /// The share of what is true that was found; 1 if nothing is true.
    pub recall: f64,
    /// Their harmonic mean.
    pub f_measure: f64,
}

/// Compares a mask with its truth, where `scored` is true if it is given.
///
/// # Errors
/// If the shapes differ.
pub fn detection(
    truth: ArrayViewD<bool>,
    found: ArrayViewD<bool>,
    scored: Option<ArrayViewD<bool>>,
) -> Result<Detection> {
    let all = ndarray::arr0(true).into_dyn();
    let scored =
        scored.map_or_else(|| all.broadcast(truth.shape()).expect("one value fits any shape"), ArrayViewD::reborrow);
    [&found, &scored].iter().try_for_each(|own| ensure_shape("the mask", own.shape(), truth.shape()))?;
    let [hits, finds, truths] =
        Zip::from(&truth).and(&found).and(&scored).fold([0u64; 3], |[hits, finds, truths], &truth, &found, &scored| {
            [
                hits + u64::from(truth & found & scored),
                finds + u64::from(found & scored),
                truths + u64::from(truth & scored),
            ]
        });
    let share = |part: u64, whole: u64| if whole == 0 { 1.0 } else { part as f64 / whole as f64 };
    Ok(Detection {
        precision: share(hits, finds),
        recall: share(hits, truths),
        f_measure: share(2 * hits, finds + truths),
    })
}
