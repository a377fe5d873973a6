//! Sparse local spectra: the weak frequencies of overlapping windows are damped again and again, by less each time
//! (after Guleryuz 2006).

use std::f32::consts::PI;
use std::ops::Range;

use ndarray::{Array3, Zip};
use polyad_linalg::threads;

use super::Planes;
use super::smooth::{Colours, mixed};
use crate::Result;
use crate::solve::{Observer, check};
use crate::vision::Fourier;

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The side of a window, and the distance between two.
const SIDE: usize = 32;
const HOP: usize = SIDE / 2;
const ROUNDS: usize = 40;
/// The first and the last threshold.
const FIRST: f32 = 0.15;
const LAST: f32 = 0.003;
/// The squared threshold is multiplied by this at frequency zero, plus this for each cycle per pixel.
const BASE_WEIGHT: f32 = 0.05;
const FREQUENCY_WEIGHT: f32 = 8.0;
/// The weight of the extrapolation between rounds.
const MOMENTUM: f32 = 0.7;
/// The power to which the stiffness of the colours is raised.
const COLOUR_POWER: f32 = 0.35;

/// The grid of windows moves by so many pixels each round, so that it leaves no trace. Both are prime to the hop.
const DRIFT_DOWN: usize = 7;
const DRIFT_ACROSS: usize = 11;

/// A window's channel, its first column in the picture, its own columns that lie there, and its values.
type Damped = (usize, usize, Range<usize>, Vec<f32>);

struct Windows {
    fourier: Fourier,
    /// The taper, whose squares add up to one over the windows, and the squared threshold of each frequency.
    taper: Vec<f32>,
    thresholds: Vec<f32>,
}

impl Windows {
    fn new() -> Self {
        let of_both = |own: fn(usize, usize) -> f32| (0..SIDE * SIDE).map(|at| own(at / SIDE, at % SIDE)).collect();
        Self {
            fourier: Fourier::new([SIDE, SIDE]),
            taper: of_both(|row, column| {
                [row, column].map(|at| (PI * (at as f32 + 0.5) / SIDE as f32).sin()).iter().product()
            }),
            thresholds: of_both(|row, column| {
                BASE_WEIGHT
                    + FREQUENCY_WEIGHT * (row.min(SIDE - row) as f32).hypot(column.min(SIDE - column) as f32)
                        / SIDE as f32
            }),
        }
    }

    /// Damps the weak frequencies of one window, and tapers it for adding up.
    fn damp(&self, window: &mut [f32], threshold: f32) {
        let mean = window.iter().zip(&self.taper).map(|(value, taper)| value * taper).sum::<f32>()
            / self.taper.iter().sum::<f32>();
        let mut spectrum =
            self.fourier.forward(window.iter().zip(&self.taper).map(|(value, taper)| (value - mean) * taper));
        for (value, own) in spectrum.iter_mut().zip(&self.thresholds) {
            *value *= value.norm_sqr() / (value.norm_sqr() + threshold * threshold * own);
        }
        let damped = self.fourier.inverse(spectrum).zip(&self.taper);
        window.iter_mut().zip(damped).for_each(|(out, (value, taper))| *out = (value + mean * taper) * taper);
    }
}

/// The pixels of a window that starts at `start` − [`SIDE`], mirrored at the borders, and which of them are inside.
fn pixels(start: usize, size: usize) -> ([usize; SIDE], std::ops::Range<usize>) {
    let mirrored =
        |at: usize| Some((start + at + 2 * size * SIDE - SIDE) % (2 * size)).map_or(0, |at| at.min(2 * size - 1 - at));
    (std::array::from_fn(mirrored), SIDE.saturating_sub(start)..SIDE.min(size + SIDE - start))
}

pub fn fill(start: &Planes, known: &Planes, colours: &Colours, observer: &mut dyn Observer) -> Result<Planes> {
    let (channels, height, width) = start.dim();
    let windows = Windows::new();
    let gains = colours.softened(COLOUR_POWER).stiffness;
    let mut needed = ndarray::Array2::from_elem((height, width), false);
    known.outer_iter().for_each(|plane| needed.zip_mut_with(&plane, |any, value| *any |= value.is_nan()));
    let mut planes = start.clone();
    let mut before = start.clone();
    for round in 0..ROUNDS {
        let threshold = FIRST * (LAST / FIRST).powf(round as f32 / (ROUNDS - 1) as f32);
        before.zip_mut_with(&planes, |before, now| *before = now + MOMENTUM * (now - *before));
        let ahead = mixed(&colours.mixes, before.view());
        let mut damped = Array3::zeros(start.dim());
        let starts = |size: usize, step: usize| (1 + round * step % HOP..size + SIDE).step_by(HOP);
        let ahead = ahead.as_slice().expect("just made");
        let sums = damped.as_slice_mut().expect("just made");
        let band = |top: usize| {
            let (rows, inside) = pixels(top, height);
            let mut found = Vec::new();
            for left in starts(width, DRIFT_ACROSS) {
                let (columns, within) = pixels(left, width);
                let holds = |&row: &usize| columns[within.clone()].iter().any(|&column| needed[[row, column]]);
                for channel in (0..channels).take(if rows[inside.clone()].iter().any(holds) { channels } else { 0 }) {
                    let mut window = Vec::with_capacity(SIDE * SIDE);
                    rows.iter().for_each(|row| {
                        window.extend(columns.map(|column| ahead[(channel * height + row) * width + column]))
                    });
                    windows.damp(&mut window, threshold * gains[channel]);
                    found.push((channel, columns[within.start], within.clone(), window));
                }
            }
            (rows, inside, found)
        };
        let add = |(rows, inside, found): ([usize; SIDE], Range<usize>, Vec<Damped>)| {
            for ((channel, left, within, window), line) in
                found.iter().flat_map(|own| inside.clone().map(move |line| (own, line)))
            {
                let out = &mut sums[(channel * height + rows[line]) * width + left..];
                polyad_linalg::fused::add_scaled(out, 1.0, &window[line * SIDE..][within.clone()]);
            }
        };
        threads::map_merge(starts(height, DRIFT_DOWN), band, add, &mut || check(observer))?;
        before = std::mem::replace(&mut planes, mixed(&colours.mixes.t(), damped.view()));
        Zip::from(&mut planes)
            .and(known)
            .for_each(|value, &known| *value = if known.is_nan() { *value } else { known });
    }
    Ok(planes)
}
