//! The ringing that JPEG compression leaves round a scratch.
//!
//! JPEG codes brightness in blocks of 8 × 8 pixels, so a scratch disturbs every block that it touches, and no other. That
//! tells ringing from the picture's own texture. Colour is coded more coarsely, and bleeds a few pixels.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, Axis, Zip, s};

use super::distance::{distances, empty_pixels};
use super::{Planes, smooth};
use crate::Result;
use crate::score::median;
use crate::score::noise::DEVIATIONS_PER_MEDIAN;
use crate::solve::Observer;

const BLOCK: usize = 8;
// The values below were tuned on photographs with scratches, saved at qualities from 50 to 95.
/// Pixels in touched blocks are compared with others at the same distances from a hole, which are these.
const COMPARED: std::ops::RangeInclusive<u16> = 2..=5;
/// They are compared within regions of this side, since the picture's own texture varies.
const REGION: usize = 3 * BLOCK;
/// There is ringing if they are rougher by this factor, and by so many standard errors, over at least so many regions.
const ROUGHER: f64 = 1.15;
const STANDARD_ERRORS: f64 = 4.5;
const FEWEST_REGIONS: usize = 10;
/// Roughness is compared in logarithms, after adding this share of the picture's range.
const LEAST_ROUGHNESS: f64 = 0.004;
/// The colour of pixels within this distance of a hole is estimated afresh.
const BLEED: u16 = 3;
/// The Laplacian of white noise has so many times its variance.
const LAPLACIAN_GAIN: f64 = 20.0;

/// The pixels near a picture's holes.
pub struct Surroundings {
    brightness: Array2<f32>,
    distances: Array2<u16>,
    /// For each block, whether it has a hole.
    touched: Array2<bool>,
    /// The sizes of the Laplacian for each region and compared distance: in other blocks, and in touched ones.
    roughness: BTreeMap<([usize; 2], u16), [Vec<f64>; 2]>,
}

fn brightness(planes: &Planes) -> Array2<f32> {
    /// The weights of red, green and blue in JPEG's brightness (ITU-R BT.601).
    const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
    let mut sum = Array2::zeros((planes.dim().1, planes.dim().2));
    let weights = if planes.dim().0 == LUMA.len() { &LUMA[..] } else { &[1.0] };
    planes.outer_iter().zip(weights).for_each(|(plane, &weight)| sum.scaled_add(weight, &plane));
    sum
}

/// Lee's (1980) filter at one pixel: it moves towards its neighbours' mean, by the share of their variance that is noise.
fn denoised(picture: ArrayView2<f32>, (row, column): (usize, usize), noise: f32) -> f32 {
    let near = |centre: usize, size: usize| centre.saturating_sub(1)..(centre + 2).min(size);
    let around = picture.slice(s![near(row, picture.nrows()), near(column, picture.ncols())]);
    let known = || around.iter().filter(|value| !value.is_nan());
    let count = known().count() as f32;
    let mean = known().sum::<f32>() / count;
    let variance = known().map(|value| (value - mean).powi(2)).sum::<f32>() / count;
    mean + (picture[[row, column]] - mean) * (1.0 - noise / variance).max(0.0)
}

impl Surroundings {
    /// `None` unless the picture is grey or has three channels, as a JPEG does.
    pub fn of(planes: &Planes) -> Option<Self> {
        let (channels, height, width) = planes.dim();
        if ![1, 3].contains(&channels) {
            return None;
        }
        let empty = empty_pixels(planes);
        let distances = distances(&empty, true);
        let brightness = brightness(planes);
        let mut touched = Array2::from_elem((height.div_ceil(BLOCK), width.div_ceil(BLOCK)), false);
        let where_near = |most: u16| {
            (distances.iter().enumerate())
                .filter(move |&(_, &own)| own <= most)
                .map(|(at, &own)| (at / width, at % width, own))
        };
        where_near(0).for_each(|(row, column, _)| touched[[row / BLOCK, column / BLOCK]] = true);
        let mut roughness = BTreeMap::<_, [Vec<f64>; 2]>::new();
        for (row, column, distance) in where_near(*COMPARED.end()).filter(|own| COMPARED.contains(&own.2)) {
            let at = |down: isize, across: isize| {
                brightness
                    .get((row.wrapping_add_signed(down), column.wrapping_add_signed(across)))
                    .map_or(f32::NAN, |&own| own)
            };
            let laplacian = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1) - 4.0 * at(0, 0);
            let kind = usize::from(touched[[row / BLOCK, column / BLOCK]]);
            roughness.entry(([row / REGION, column / REGION], distance)).or_default()[kind]
                .extend(laplacian.is_finite().then(|| f64::from(laplacian.abs())));
        }
        Some(Self { brightness, distances, touched, roughness })
    }

    /// Whether the touched blocks are clearly rougher than the others of their regions.
    pub fn show_ringing(&self) -> bool {
        let mean_log =
            |sizes: &Vec<f64>| sizes.iter().map(|size| (size + LEAST_ROUGHNESS).ln()).sum::<f64>() / sizes.len() as f64;
        // For each region, the weighted sum of its differences, and the sum of the weights.
        let mut regions = BTreeMap::<_, (f64, f64)>::new();
        for (&(region, _), [others, touched]) in &self.roughness {
            if !others.is_empty() && !touched.is_empty() {
                let weight = (others.len() * touched.len()) as f64 / (others.len() + touched.len()) as f64;
                let (sum, weights) = regions.entry(region).or_default();
                *sum += weight * (mean_log(touched) - mean_log(others));
                *weights += weight;
            }
        }
        let weights: f64 = regions.values().map(|own| own.1).sum();
        let excess = regions.values().map(|own| own.0).sum::<f64>() / weights;
        let scatter: f64 = regions.values().map(|(sum, weights)| (sum - excess * weights).powi(2)).sum();
        regions.len() >= FEWEST_REGIONS && excess > ROUGHER.ln().max(STANDARD_ERRORS * scatter.sqrt() / weights)
    }

    /// The variance that the touched blocks have beyond the others.
    fn variance(&self) -> f32 {
        let variance = |kind: usize| {
            let sizes = self.roughness.values().flat_map(|own| &own[kind]).copied().collect();
            (DEVIATIONS_PER_MEDIAN * median(sizes)).powi(2) / LAPLACIAN_GAIN
        };
        (variance(1) - variance(0)).max(0.0) as f32
    }

    /// Damps the ringing of the brightness, and continues the colour from further out.
    pub fn clean(&self, planes: &mut Planes, observer: &mut dyn Observer) -> Result<()> {
        let mut colours = &*planes - &self.brightness.view().insert_axis(Axis(0));
        if colours.dim().0 > 1 && self.distances.iter().any(|&distance| distance > BLEED) {
            Zip::from(&mut colours).and_broadcast(&self.distances).for_each(|colour, &distance| {
                *colour = if distance <= BLEED { f32::NAN } else { *colour };
            });
            colours = smooth::fill(&colours, observer)?;
        }
        let noise = self.variance();
        for ((row, column), &distance) in self.distances.indexed_iter() {
            let is_touched = self.touched[[row / BLOCK, column / BLOCK]];
            if (is_touched || distance <= BLEED && colours.dim().0 > 1) && !self.brightness[[row, column]].is_nan() {
                let own = if is_touched {
                    denoised(self.brightness.view(), (row, column), noise)
                } else {
                    self.brightness[[row, column]]
                };
                (0..colours.dim().0)
                    .for_each(|channel| planes[[channel, row, column]] = own + colours[[channel, row, column]]);
            }
        }
        Ok(())
    }
}
