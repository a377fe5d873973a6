//! The smoothest filling: it minimises Σ ‖Δy‖² + tension · ‖∇y‖² over mixes y of the channels, each with its stiffness.

use std::array;

use ndarray::{Array1, Array2, Array3, ArrayView3, Axis, Zip, s};
use polyad_linalg::fused::{add_scaled, dot, vectorized};
use polyad_linalg::{cast, eigh, gram, multiply};

use super::{Planes, tiles};
use crate::Result;
use crate::solve::{Observer, Staged, check};

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The weight of the gradient against the Laplacian.
pub const TENSION: f32 = 0.4;
/// A mix of the channels counts as varying by at least this share of the first, which bounds its stiffness.
const LEAST_VARIANCE: f64 = 2e-3;
/// Before the colours are learned, the channels' mean is taken to vary by so much more than their differences.
const BRIGHTNESS_VARIANCE: f64 = 11.0;
/// The steps of conjugate gradients with those colours, and then with the learned ones.
const STEPS: [usize; 2] = [60, 30];
/// The tension and the steps of the correction that makes a model agree with the known values.
const CORRECTION_TENSION: f32 = 5.0 * TENSION;
const CORRECTION_STEPS: usize = 20;

/// Conjugate gradients stop when the squared gradient has fallen to this share.
const TOLERANCE: f64 = 1e-8;
/// The pixels of a row that are worked on at once, and those by which the stencil reaches beyond them.
const RUN: usize = 16;
const REACH: usize = 2;

/// How the channels vary together.
#[derive(Clone)]
pub struct Colours {
    /// Orthonormal mixes of the channels, as rows, from the one that varies most.
    pub mixes: Array2<f32>,
    /// For each, how many times less it varies than the first.
    pub stiffness: Array1<f32>,
}

impl Colours {
    fn of(covariance: &Array2<f64>) -> Result<Self> {
        let spectrum = eigh(covariance)?;
        let first = spectrum.values[0].max(1e-30);
        Ok(Self {
            mixes: cast(&spectrum.vectors.t()),
            stiffness: spectrum.values.mapv(|value| (value / first + LEAST_VARIANCE).recip() as f32),
        })
    }

    /// What is usual: the channels' mean varies most.
    fn usual(channels: usize) -> Result<Self> {
        Self::of(&(Array2::eye(channels) + BRIGHTNESS_VARIANCE / channels as f64))
    }

    /// From the differences between neighbours, in every fourth row.
    fn learn(planes: &Planes) -> Result<Self> {
        let (channels, height, width) = planes.dim();
        let mut covariance = Array2::<f64>::eye(channels) * 1e-12;
        for (next, own) in
            [(s![.., ..;4, 1..], s![.., ..;4, ..width - 1]), (s![.., 1..;4, ..], s![.., ..height - 1;4, ..])]
        {
            let steps = &planes.slice(next) - &planes.slice(own);
            covariance += &cast(&gram(&steps.to_shape((channels, steps.len() / channels)).expect("as many values")));
        }
        Self::of(&covariance)
    }

    #[must_use]
    pub fn softened(&self, power: f32) -> Self {
        Self { mixes: self.mixes.clone(), stiffness: self.stiffness.powf(power) }
    }

    /// The inverse of the covariance.
    pub fn precision(&self) -> Array2<f32> {
        multiply(&(&self.mixes.t() * &self.stiffness), &self.mixes)
    }
}

/// The planes that are `matrix` times these.
pub fn mixed(matrix: &ndarray::ArrayRef2<f32>, planes: ArrayView3<f32>) -> Planes {
    let rows = planes.to_shape((planes.dim().0, planes.len() / planes.dim().0)).expect("as many values");
    multiply(matrix, &rows).into_shape_with_order(planes.dim()).expect("just made")
}

/// The holes of a tile, as the runs of pixels that hold any. A vector has a run for each of those and each channel.
pub struct Holes {
    runs: Vec<[usize; 2]>,
    /// One in a hole, and zero elsewhere.
    free: Vec<f32>,
    shape: (usize, usize, usize),
}

/// A further quadratic penalty, as the gradient that it has at some planes.
pub type Penalty<'a> = Option<&'a dyn Fn(ArrayView3<f32>) -> Planes>;

impl Holes {
    pub fn of(known: &Planes) -> Self {
        let (channels, height, width) = known.dim();
        let values = known.as_slice().expect("in C order");
        let mut runs = Vec::new();
        for (row, start) in (0..height).flat_map(|row| (0..width).step_by(RUN).map(move |start| (row, start))) {
            let of = |channel: usize| &values[(channel * height + row) * width..][start..width.min(start + RUN)];
            runs.extend(
                (0..channels)
                    .any(|channel| of(channel).iter().fold(false, |any, value| any | value.is_nan()))
                    .then_some([row, start]),
            );
        }
        let mut holes = Self { runs, free: Vec::new(), shape: known.dim() };
        holes.free = holes.gather(known).iter().map(|value| f32::from(value.is_nan())).collect();
        holes
    }

    /// Where each run of a vector is in planes of C order.
    fn places(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (channels, height, width) = self.shape;
        self.runs.iter().flat_map(move |&[row, start]| {
            (0..channels)
                .map(move |channel| (channel * height + row) * width)
                .map(move |line| line + start..line + width.min(start + RUN))
        })
    }

    fn gather(&self, planes: &Planes) -> Vec<f32> {
        let values = planes.as_slice().expect("in C order");
        let mut vector = vec![0.0; self.runs.len() * self.shape.0 * RUN];
        vector
            .chunks_exact_mut(RUN)
            .zip(self.places())
            .for_each(|(run, place)| run[..place.len()].copy_from_slice(&values[place]));
        vector
    }

    /// Planes with room round them for the stencil.
    fn canvas(&self) -> Planes {
        Array3::zeros((self.shape.0, self.shape.1 + 2 * REACH, self.shape.2.next_multiple_of(RUN) + 2 * REACH))
    }

    fn inside(&self) -> ndarray::SliceInfo<[ndarray::SliceInfoElem; 3], ndarray::Ix3, ndarray::Ix3> {
        s![.., REACH..REACH + self.shape.1, REACH..REACH + self.shape.2]
    }

    /// The gradient of the energy in the holes, at the planes that are on `canvas`.
    fn gradient(&self, canvas: &mut Planes, precision: &Array2<f32>, tension: f32, penalty: Penalty, out: &mut [f32]) {
        let (channels, height, width) = self.shape;
        let (_, rows, stride) = canvas.dim();
        for (axis, size) in [(2, width), (1, height)] {
            for step in 0..REACH {
                let mirrored = step.min(size - 1);
                for (to, from) in
                    [(REACH - 1 - step, REACH + mirrored), (REACH + size + step, REACH + size - 1 - mirrored)]
                {
                    canvas.lanes_mut(Axis(axis)).into_iter().for_each(|mut line| line[to] = line[from]);
                }
            }
        }
        let values = canvas.as_slice().expect("in C order");
        let mut bends = vec![[0.0; RUN]; channels];
        let runs = self.runs.iter().zip(out.as_chunks_mut::<RUN>().0.chunks_exact_mut(channels));
        vectorized(
            #[inline(always)]
            || {
                for (&[row, start], out) in runs {
                    for (channel, bend) in bends.iter_mut().enumerate() {
                        let lines: [&[f32; RUN + 2 * REACH]; 5] = array::from_fn(|line| {
                            values[(channel * rows + row + line) * stride + start..]
                                .first_chunk()
                                .expect("the canvas has room")
                        });
                        let [a, b, c, d, e] = lines;
                        for k in 0..RUN {
                            let near = b[k + 2] + d[k + 2] + c[k + 1] + c[k + 3];
                            let corners = b[k + 1] + b[k + 3] + d[k + 1] + d[k + 3];
                            // The 13-point stencil of Δ² − tension · Δ.
                            bend[k] = (20.0 + 4.0 * tension) * c[k + 2] - (8.0 + tension) * near
                                + 2.0 * corners
                                + (a[k + 2] + e[k + 2] + c[k] + c[k + 4]);
                        }
                    }
                    for (channel, out) in out.iter_mut().enumerate() {
                        let mut sum = [0.0; RUN];
                        for (other, bend) in bends.iter().enumerate() {
                            add_scaled(&mut sum, precision[[channel, other]], bend);
                        }
                        *out = sum;
                    }
                }
            },
        );
        penalty.iter().for_each(|penalty| add_scaled(out, 1.0, &self.gather(&penalty(canvas.slice(self.inside())))));
        out.iter_mut().zip(&self.free).for_each(|(out, free)| *out *= free);
    }

    /// Moves the holes of `planes` towards the least energy, by up to so many steps of conjugate gradients.
    pub fn relax(
        &self,
        planes: &mut Planes,
        colours: &Colours,
        tension: f32,
        penalty: Penalty,
        steps: usize,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let precision = colours.precision();
        let mut canvas = self.canvas();
        let mut slope = vec![0.0; self.free.len()];
        canvas.slice_mut(self.inside()).assign(planes);
        self.gradient(&mut canvas, &precision, tension, penalty, &mut slope);
        canvas.fill(0.0);
        let mut direction = slope.clone();
        let mut curved = slope.clone();
        let mut change = vec![0.0; slope.len()];
        let mut size = dot(&slope, &slope);
        let (channels, rows, stride) = canvas.dim();
        let enough = TOLERANCE * size + 1e-20;
        for _ in 0..steps {
            check(observer)?;
            if size <= enough {
                break;
            }
            let values = canvas.as_slice_mut().expect("in C order");
            for (&[row, start], runs) in self.runs.iter().zip(direction.chunks_exact(channels * RUN)) {
                for (channel, run) in runs.chunks_exact(RUN).enumerate() {
                    values[(channel * rows + row + REACH) * stride + start + REACH..][..RUN].copy_from_slice(run);
                }
            }
            self.gradient(&mut canvas, &precision, tension, penalty, &mut curved);
            vectorized(
                #[inline(always)]
                || {
                    let step = (size / dot(&direction, &curved).max(1e-6 * size)) as f32;
                    add_scaled(&mut change, -step, &direction);
                    add_scaled(&mut slope, -step, &curved);
                    let before = std::mem::replace(&mut size, dot(&slope, &slope));
                    let kept = (size / before) as f32;
                    direction
                        .iter_mut()
                        .zip(&slope)
                        .for_each(|(direction, slope)| *direction = slope + kept * *direction);
                },
            );
        }
        let values = planes.as_slice_mut().expect("in C order");
        change.chunks_exact(RUN).zip(self.places()).for_each(|(run, place)| add_scaled(&mut values[place], 1.0, run));
        Ok(())
    }

    /// Smooths the holes of `planes`, and learns from the result how the channels vary together.
    pub fn settle(&self, planes: &mut Planes, observer: &mut dyn Observer) -> Result<Colours> {
        let mut colours = Colours::usual(self.shape.0)?;
        for steps in STEPS {
            self.relax(planes, &colours, TENSION, None, steps, observer)?;
            colours = Colours::learn(planes)?;
        }
        Ok(colours)
    }

    /// `model`, plus a smooth correction that makes it agree with what is known.
    pub fn meet(
        &self,
        model: &Planes,
        known: &Planes,
        colours: &Colours,
        observer: &mut dyn Observer,
    ) -> Result<Planes> {
        let mut miss =
            Zip::from(known).and(model).map_collect(|known, model| if known.is_nan() { 0.0 } else { known - model });
        self.relax(&mut miss, colours, CORRECTION_TENSION, None, CORRECTION_STEPS, observer)?;
        Ok(miss + model)
    }
}

/// A first guess: the filling of the picture at half its size, enlarged.
pub fn guess(known: &Planes, observer: &mut dyn Observer) -> Result<Planes> {
    let (channels, height, width) = known.dim();
    let mean = |values: &mut dyn Iterator<Item = f32>| {
        let (sum, count) =
            values.filter(|value| !value.is_nan()).fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        sum / count
    };
    if height * width == 1 {
        let others = polyad_linalg::fused::or_zero(mean(&mut known.iter().copied()));
        return Ok(known.mapv(|value| if value.is_nan() { others } else { value }));
    }
    let half = Array3::from_shape_fn((channels, height.div_ceil(2), width.div_ceil(2)), |(channel, row, column)| {
        let at = |down: usize, across: usize| {
            known[[channel, (2 * row + down).min(height - 1), (2 * column + across).min(width - 1)]]
        };
        let four = [at(0, 0), at(0, 1), at(1, 0), at(1, 1)];
        Some(four.iter().sum::<f32>() / 4.0)
            .filter(|whole| !whole.is_nan())
            .unwrap_or_else(|| mean(&mut four.into_iter()))
    });
    let half = fill(&half, &mut Staged::new(observer, "guessing"))?;
    let mut planes = known.clone();
    // A pixel lies a quarter of the way from its own coarse pixel to the next.
    let pair =
        |at: usize, size: usize| [(at / 2, 0.75), ((at / 2 + 2 * (at % 2)).saturating_sub(1).min(size - 1), 0.25)];
    for (line, mut values) in planes.rows_mut().into_iter().enumerate() {
        for (column, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
            let of_row = |(row, down): (usize, f32)| {
                pair(column, half.dim().2).map(|(column, across)| down * across * half[[line / height, row, column]])
            };
            *value = pair(line % height, half.dim().1).into_iter().flat_map(of_row).sum();
        }
    }
    Ok(planes)
}

pub fn fill(known: &Planes, observer: &mut dyn Observer) -> Result<Planes> {
    let tiles = tiles::with_holes(known);
    if tiles.is_empty() {
        return Ok(known.clone());
    }
    let start = guess(known, observer)?;
    let work = |tile: &tiles::Tile, observer: &mut dyn Observer| {
        let mut planes = tile.of(&start).to_owned();
        Holes::of(&tile.of(known).to_owned()).settle(&mut planes, observer).map(|_| (planes, ()))
    };
    Ok(tiles::fill(known, &tiles, work, observer)?.0)
}
