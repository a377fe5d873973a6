//! Holes that are much wider than a patch. Any estimate of least error is a smear there, so they get copied texture.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayView3, Zip, s};
use polyad_linalg::threads;

use super::distance::{distances, empty_pixels};
use super::smooth::guess;
use super::{Planes, patch_match};
use crate::Result;
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, Silent, check};
use crate::vision::Frame;
use crate::vision::filter::regions;

/// A hole is wide where a pixel is at least so far from any known one. The wide part then reaches the second distance
/// from such pixels, which takes in corners and leaves out the scratches that run into it.
const DEPTH: u16 = 13;
const REACH: u16 = 20;
/// Patches come from up to so many times the hole's shorter side around it, within these bounds in pixels.
const SURROUNDINGS: usize = 2;
const MARGINS: [usize; 2] = [96, 400];
/// At least this share of the pixels there must be known.
const LEAST_KNOWN: f64 = 0.5;
/// The error is measured on so many copies of the hole, moved aside by its size and this gap. A copy must keep the
/// third share of its pixels.
const COPIES: usize = 3;
const GAP: usize = 8;
const LEAST_COPIED: f64 = 0.5;

/// The values that were filled, and the sum of the squared errors to expect in them.
#[derive(Default)]
pub struct Textured {
    pub values: usize,
    pub squares: f64,
}

/// One wide hole, within the part of the picture that it copies from.
struct Window {
    ranges: [Range<usize>; 2],
    hole: Array2<bool>,
    /// The height and the width of the hole.
    extent: [usize; 2],
}

impl Window {
    fn new(pixels: &[usize], (height, width): (usize, usize)) -> Self {
        let span = |along: &dyn Fn(&usize) -> usize| {
            pixels.iter().map(along).min().unwrap_or(0)..pixels.iter().map(along).max().unwrap_or(0) + 1
        };
        let [rows, columns] = [span(&|at| at / width), span(&|at| at % width)];
        let extent = [rows.len(), columns.len()];
        let margin = (SURROUNDINGS * extent[0].min(extent[1])).clamp(MARGINS[0], MARGINS[1]);
        let ranges = [(rows, height), (columns, width)]
            .map(|(own, size)| own.start.saturating_sub(margin)..(own.end + margin).min(size));
        let mut hole = Array2::from_elem((ranges[0].len(), ranges[1].len()), false);
        pixels.iter().for_each(|at| hole[[at / width - ranges[0].start, at % width - ranges[1].start]] = true);
        Self { ranges, hole, extent }
    }

    /// Copies of the hole beside it, over pixels that are not barred. The most complete come first.
    fn moved_holes(&self, barred: ArrayView2<bool>) -> Vec<Array2<bool>> {
        let [down, across] = self.extent.map(|size| (size + GAP) as isize);
        let moved = |(down, across): (isize, isize)| {
            let source = |at: (usize, usize)| (at.0.wrapping_add_signed(down), at.1.wrapping_add_signed(across));
            Array2::from_shape_fn(self.hole.dim(), |at| !barred[at] && self.hole.get(source(at)) == Some(&true))
        };
        let mut copies = Vec::from([(0, across), (down, 0), (0, -across), (-down, 0)].map(moved));
        copies.retain(|copy| count(copy) as f64 >= LEAST_COPIED * count(&self.hole) as f64);
        copies.sort_by_key(|copy| std::cmp::Reverse(count(copy)));
        copies.truncate(COPIES);
        copies
    }
}

fn count(marks: &Array2<bool>) -> usize {
    marks.iter().filter(|&&mark| mark).count()
}

/// `known` with `hole` filled by patches from outside it and outside `barred`.
fn synthesized(
    known: ArrayView3<f32>,
    hole: &Array2<bool>,
    barred: ArrayView2<bool>,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Option<Planes>> {
    let mut fewer = known.to_owned();
    Zip::from(&mut fewer)
        .and_broadcast(hole)
        .for_each(|value, &hidden| *value = if hidden { f32::NAN } else { *value });
    let start = guess(&fewer, observer)?;
    let random = &mut seeded(seed, Stream::Start);
    let filled = patch_match::fill(start.view(), hole.clone(), hole | &barred, random, observer)?;
    filled.map(|filled| without_seam(filled, hole, observer)).transpose()
}

/// Spreads the steps at the edge of a hole smoothly over it, as in seamless cloning (Pérez, Gangnet and Blake 2003).
fn without_seam(filled: Planes, hole: &Array2<bool>, observer: &mut dyn Observer) -> Result<Planes> {
    let (height, width) = hole.dim();
    let mut steps = Planes::from_elem(filled.dim(), f32::NAN);
    for ((row, column), _) in hole.indexed_iter().filter(|(_, is_hidden)| **is_hidden) {
        let around = Frame { height, width, channels: 1 }.neighbours(row * width + column);
        if let Some(outside) = around.map(|at| (at / width, at % width)).find(|&at| !hole[at]) {
            let step = &filled.slice(s![.., outside.0, outside.1]) - &filled.slice(s![.., row, column]);
            steps.slice_mut(s![.., row, column]).assign(&step);
        }
    }
    Ok(filled + guess(&steps, observer)?)
}

/// The mean squared difference between the known values and `filled`, where `hole` is true.
fn mean_square(known: ArrayView3<f32>, filled: &Planes, hole: &Array2<bool>) -> f64 {
    let (sum, count) =
        Zip::from(known).and(filled).and_broadcast(hole).fold((0.0, 0.0), |(sum, count), known, filled, &hidden| {
            if hidden && !known.is_nan() {
                (sum + f64::from(known - filled).powi(2), count + 1.0)
            } else {
                (sum, count)
            }
        });
    sum / f64::max(count, 1.0)
}

/// The mean squared error of copying from anywhere, which is twice the variance of each channel.
fn at_random(known: ArrayView3<f32>) -> f64 {
    let variance = |plane: ArrayView2<f32>| {
        plane
            .iter()
            .filter(|value| !value.is_nan())
            .map(|&value| f64::from(value))
            .collect::<ndarray::Array1<f64>>()
            .var(0.0)
    };
    2.0 * known.outer_iter().map(variance).sum::<f64>() / known.dim().0 as f64
}

/// Fills the wide holes of `planes`, and leaves the others.
pub fn fill(planes: &mut Planes, seed: u64, observer: &mut dyn Observer) -> Result<Textured> {
    let (channels, height, width) = planes.dim();
    let empty = empty_pixels(planes);
    let deep = distances(&empty, false).mapv(|depth| depth >= DEPTH);
    let mut textured = Textured::default();
    if !deep.iter().any(|&is_deep| is_deep) {
        return Ok(textured);
    }
    let wide = distances(&deep, true).mapv(|distance| distance <= REACH) & &empty;
    let is_wide = wide.as_slice().expect("just made");
    let frame = Frame { height, width, channels: 1 };
    for pixels in regions(frame, (0..is_wide.len()).filter(|&at| deep[[at / width, at % width]]), |at| is_wide[at]) {
        let window = Window::new(&pixels, (height, width));
        let [rows, columns] = window.ranges.clone();
        let barred = wide.slice(s![rows.clone(), columns.clone()]);
        let known = planes.slice(s![.., rows.clone(), columns.clone()]);
        let usable = channels * barred.iter().filter(|&&is_barred| !is_barred).count();
        if (known.iter().filter(|value| !value.is_nan()).count() as f64) <= LEAST_KNOWN * usable as f64 {
            continue;
        }
        let holes: Vec<_> = [window.hole.clone()].into_iter().chain(window.moved_holes(barred)).collect();
        let fills =
            threads::map(holes.iter(), |hole| synthesized(known, hole, barred, seed, &mut Silent), &mut || {
                check(observer)
            })?;
        let mut fills = fills.into_iter().collect::<Result<Vec<_>>>()?.into_iter().zip(&holes);
        let Some((Some(filled), hole)) = fills.next() else { continue };
        let errors: Vec<f64> = fills.filter_map(|(copy, hole)| Some(mean_square(known, &copy?, hole))).collect();
        let error = if errors.is_empty() { at_random(known) } else { errors.iter().sum::<f64>() / errors.len() as f64 };
        textured.values += channels * pixels.len();
        textured.squares += error * (channels * pixels.len()) as f64;
        Zip::from(planes.slice_mut(s![.., rows, columns])).and(&filled).and_broadcast(hole).for_each(
            |value, &filled, &hidden| {
                *value = if hidden { filled } else { *value };
            },
        );
    }
    Ok(textured)
}
