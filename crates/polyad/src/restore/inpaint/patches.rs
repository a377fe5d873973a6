//! Similar patches: each patch with a hole is a ridge regression, on what is known of it, over those most like it.

use std::f32::consts::PI;

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, Zip, s};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Cholesky, cast, gram, threads};

use super::Planes;
use crate::Result;
use crate::solve::{Observer, check};

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The side of a patch, and the distance between two that are filled.
const SIDE: usize = 10;
const STEP: usize = 5;
/// The places searched along each side, and the patches kept.
const SEARCH: usize = 48;
const SIMILAR: usize = 40;
/// The ridge, as a share of the similar patches' scatter in one value.
const RIDGE: f64 = 0.6;
/// The weight of the start, which only counts where no patch was filled.
const START_WEIGHT: f32 = 1e-6;

/// The corners of the patches most like the one at `corner`.
fn similar(grey: ArrayView2<f32>, [row, column]: [usize; 2]) -> Vec<[usize; 2]> {
    let (height, width) = grey.dim();
    let values = grey.to_slice().expect("in C order");
    let around = |at: usize, size: usize| {
        let start = at.saturating_sub(SEARCH / 2).min((size + 1 - SIDE).saturating_sub(SEARCH));
        start..(start + SEARCH).min(size + 1 - SIDE)
    };
    let columns = around(column, width);
    let mut found = Vec::with_capacity(SEARCH * SEARCH);
    vectorized(
        #[inline(always)]
        || {
            for top in around(row, height) {
                let mut distances = [0.0f32; SEARCH];
                let mut line = [0.0; SEARCH + SIDE - 1];
                for down in 0..SIDE {
                    let own = &values[(row + down) * width + column..][..SIDE];
                    let from = &values[(top + down) * width + columns.start..];
                    let line = from.first_chunk().unwrap_or_else(|| {
                        line[..from.len()].copy_from_slice(from);
                        &line
                    });
                    for (across, own) in own.iter().enumerate() {
                        for place in 0..SEARCH {
                            distances[place] += (line[place + across] - own) * (line[place + across] - own);
                        }
                    }
                }
                let keys = columns
                    .clone()
                    .zip(distances)
                    .map(|(left, distance)| u64::from(distance.to_bits()) << 32 | (top * width + left) as u64);
                found.extend(keys);
            }
        },
    );
    if found.len() > SIMILAR + 1 {
        found.select_nth_unstable(SIMILAR + 1);
    }
    let corners = found.iter().take(SIMILAR + 1).map(|&key| [key as u32 as usize / width, key as u32 as usize % width]);
    corners.filter(|&corner| corner != [row, column]).collect()
}

fn patch(planes: &Planes, [row, column]: [usize; 2], out: &mut Vec<f32>) {
    let (channels, height, width) = planes.dim();
    let values = planes.as_slice().expect("in C order");
    for line in (0..channels).flat_map(|channel| channel * height + row..channel * height + row + SIDE) {
        out.extend_from_slice(&values[line * width + column..][..SIDE]);
    }
}

fn predicted(start: &Planes, grey: ArrayView2<f32>, own: &[f32], corner: [usize; 2]) -> Result<Array1<f32>> {
    let corners = similar(grey, corner);
    let mut values = Vec::with_capacity((SIMILAR + 1) * own.len());
    corners.iter().for_each(|&corner| patch(start, corner, &mut values));
    let mut others = Array2::from_shape_vec((corners.len(), own.len()), values).expect("whole patches");
    let mean = others.mean_axis(Axis(0)).expect("the tile has several patches");
    others -= &mean;
    let seen = Array1::from_iter(own.iter().map(|value| f32::from(!value.is_nan())));
    let miss = Zip::from(own).and(&mean).map_collect(|own, mean| polyad_linalg::fused::or_zero(own - mean));
    let ridge = RIDGE * crate::tensor::norm(&others).powi(2) / own.len() as f64 + 1e-6;
    let mut weights: Array2<f64> = cast(&others.dot(&miss).insert_axis(Axis(0)));
    Cholesky::ridged(&cast(&gram(&(&others * &seen))), ridge)?.solve_rows(weights.view_mut());
    Ok(others.outer_iter().zip(weights).fold(mean, |mut sum, (other, weight)| {
        sum.scaled_add(weight as f32, &other);
        sum
    }))
}

/// A model of the planes round their holes, which need not agree with what is known.
pub fn model(start: &Planes, known: &Planes, observer: &mut dyn Observer) -> Result<Planes> {
    let (channels, height, width) = start.dim();
    if height.min(width) < 2 * SIDE {
        return Ok(start.clone());
    }
    let grey = start.sum_axis(Axis(0));
    let corners = |size: usize| (0..size - SIDE + STEP).step_by(STEP).map(move |at| at.min(size - SIDE));
    let band = |row: usize| -> Result<Vec<_>> {
        let mut own = Vec::new();
        let mut found = Vec::new();
        for column in corners(width) {
            own.clear();
            patch(known, [row, column], &mut own);
            if own.iter().fold(false, |any, value| any | value.is_nan()) {
                found.push(([row, column], predicted(start, grey.view(), &own, [row, column])?));
            }
        }
        Ok(found)
    };
    let taper = Array2::from_shape_fn((SIDE, SIDE), |(row, column)| {
        [row, column].map(|at| (PI * (at as f32 + 0.5) / SIDE as f32).sin()).iter().product::<f32>()
    });
    let mut sums = start * START_WEIGHT;
    let mut weights = Array2::from_elem((height, width), START_WEIGHT);
    for found in threads::map(corners(height), band, &mut || check(observer))? {
        for ([row, column], values) in found? {
            let values: Array3<f32> = values.into_shape_with_order((channels, SIDE, SIDE)).expect("one patch");
            sums.slice_mut(s![.., row..row + SIDE, column..column + SIDE]).scaled_add(1.0, &(values * &taper));
            weights.slice_mut(s![row..row + SIDE, column..column + SIDE]).scaled_add(1.0, &taper);
        }
    }
    Ok(sums / &weights)
}
