//! Random linear maps to fewer values that keep lengths and distances, applied without their matrix.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use polyad_linalg::fused::add_scaled;
use polyad_linalg::{Real, Write, cast, multiply_into, threads, zeros};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::hadamard;
use crate::error::ensure;
use crate::solve::random::{Random, Stream, normal, seeded, subset};
use crate::{Observed, Result};

/// Samples that the fast sketches take at a time, side by side in one vector register.
pub const LANES: usize = 16;
/// The outputs that each input of a sparse sketch is added to.
const SPREAD: usize = 4;
/// The weights of a dense sketch that are held at a time.
const WEIGHTS: usize = 1 << 20;

/// How a sketch mixes its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SketchKind {
    /// Independent normal weights. It costs a dense product.
    Gaussian,
    /// Independent signs. It costs a dense product too.
    Bernoulli,
    /// Each input goes to four outputs with random signs (Kane and Nelson 2014).
    Sparse,
    /// Random signs, the fast Hadamard transform, and a sample of its values (Ailon and Chazelle 2009).
    #[default]
    Hadamard,
    /// A sample of the values. The only kind that leaves a hole or an outlier in one place; it keeps distances only
    /// between samples whose differences are spread over many values.
    Sampling,
}

/// How many values keep all squared distances among `points` within 1 ± `distortion` (Dasgupta and Gupta 2003).
///
/// # Errors
/// If the distortion is not between 0 and 1.
pub fn johnson_lindenstrauss(points: usize, distortion: f64) -> Result<usize> {
    ensure!(distortion > 0.0 && distortion < 1.0, "the distortion must be between 0 and 1, not {distortion}");
    Ok((4.0 * (points.max(2) as f64).ln() / (distortion.powi(2) / 2.0 - distortion.powi(3) / 3.0)).ceil() as usize)
}

/// Each sample of `data` as `size` values with the same expected squared length. One seed is one map.
///
/// # Errors
/// If `size` is zero or above a sample's length, or a kind other than sampling meets a hole.
pub fn sketch<T: Real>(data: &Observed<T>, kind: SketchKind, size: usize, seed: u64) -> Result<Array2<T>> {
    let (count, length) = data.samples()?;
    ensure!((1..=length).contains(&size), "a sketch of {length} values must keep from 1 to {length}, not {size}");
    if kind != SketchKind::Sampling {
        data.ensure_complete("a sketch that mixes values", "a sampling sketch")?;
    }
    Ok(Sketch { kind, size, seed }.apply(data.rows(0..count, T::of).view()))
}

/// One random map to `size` values, from samples that have at least as many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sketch {
    pub kind: SketchKind,
    pub size: usize,
    pub seed: u64,
}

impl Sketch {
    pub fn apply<T: Real>(&self, rows: ArrayView2<T>) -> Array2<T> {
        let length = rows.ncols();
        let size = self.size;
        let mut random = seeded(self.seed, Stream::Sketch);
        let mut out = zeros((rows.nrows(), size));
        let gain = (size as f64).sqrt().recip();
        match self.kind {
            SketchKind::Gaussian | SketchKind::Bernoulli => {
                for band in rows.axis_chunks_iter(Axis(1), WEIGHTS.div_ceil(size)) {
                    let weights =
                        cast(&dense_weights((band.ncols(), size), self.kind == SketchKind::Bernoulli, &mut random));
                    multiply_into(out.view_mut(), &band, &weights, Write::Add);
                }
            }
            SketchKind::Sparse => {
                let spread = SPREAD.min(size);
                let weight = T::of((spread as f64).sqrt().recip());
                let target = |draw: usize| {
                    let band = draw % spread * size / spread..(draw % spread + 1) * size / spread;
                    (random.random_range(band), if random.random() { weight } else { -weight })
                };
                let targets: Vec<(usize, T)> = (0..length * spread).map(target).collect();
                in_lanes(rows, out.view_mut(), length, |input, output| {
                    for (input, targets) in input.chunks(LANES).zip(targets.chunks(spread)) {
                        for &(target, weight) in targets {
                            add_scaled(&mut output[target * LANES..][..LANES], weight, input);
                        }
                    }
                });
            }
            SketchKind::Hadamard => {
                let signs: Vec<T> = (0..length).map(|_| T::of(if random.random() { gain } else { -gain })).collect();
                let kept = subset(length.next_power_of_two(), size, &mut random);
                in_lanes(rows, out.view_mut(), length.next_power_of_two(), |input, output| {
                    for (input, &sign) in input.chunks_mut(LANES).zip(&signs) {
                        input.iter_mut().for_each(|value| *value *= sign);
                    }
                    hadamard::transform(input, LANES);
                    for (output, kept) in output.chunks_mut(LANES).zip(&kept) {
                        output.copy_from_slice(&input[kept * LANES..][..LANES]);
                    }
                });
            }
            SketchKind::Sampling => {
                let kept = subset(length, size, &mut random);
                let gain = T::of(gain * (length as f64).sqrt());
                for (mut out, row) in out.rows_mut().into_iter().zip(rows.rows()) {
                    out.iter_mut().zip(&kept).for_each(|(out, &kept)| *out = row[kept] * gain);
                }
            }
        }
        out
    }
}

/// Independent normal weights, or signs, whose rows are of unit length on average.
pub fn dense_weights(shape: (usize, usize), signs: bool, random: &mut Random) -> Array2<f64> {
    let gain = (shape.1 as f64).sqrt().recip();
    if signs {
        Array2::from_shape_simple_fn(shape, || if random.random() { gain } else { -gain })
    } else {
        normal(shape, random) * gain
    }
}

/// Runs `map` on batches of interleaved rows, padded with zeros to `padded` values.
pub fn in_lanes<T: Real>(
    rows: ArrayView2<T>,
    mut out: ArrayViewMut2<T>,
    padded: usize,
    map: impl Fn(&mut [T], &mut [T]) + Sync,
) {
    let batches = rows.axis_chunks_iter(Axis(0), LANES).zip(out.axis_chunks_iter_mut(Axis(0), LANES));
    threads::for_each(batches, |(rows, mut out)| {
        let mut input = Array2::zeros((padded, LANES));
        let mut output = Array2::zeros((out.ncols(), LANES));
        input.slice_mut(s![..rows.ncols(), ..rows.nrows()]).assign(&rows.t());
        map(input.as_slice_mut().expect("just made"), output.as_slice_mut().expect("just made"));
        out.assign(&output.slice(s![.., ..rows.nrows()]).t());
    });
}
