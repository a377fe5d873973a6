//! Low rank with smoothness, by iteratively reweighted least squares (Mohan and Fazel 2012).

use ndarray::{Array2, Array3, ArrayView3, Axis};
use polyad_linalg::{Spectrum, Write, cast, eigh, gram, multiply, multiply_into, threads};

use super::Planes;
use super::smooth::{Colours, Holes, TENSION, mixed};
use crate::Result;
use crate::solve::Observer;

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The rounds of IRLS, and the steps of conjugate gradients in each.
const ROUNDS: i32 = 6;
const STEPS: usize = 15;
/// The weight of the penalty on the rank, against one for smoothness.
const WEIGHT: f64 = 200.0;
/// The smoothing parameter of the weights starts at this share of one eigenvalue, and falls by this factor each round.
const FIRST_SMOOTHING: f64 = 0.4;
const SMOOTHING_DECAY: f64 = 0.6;
/// That eigenvalue's position is the shorter side over this.
const SIDE_PER_RANK: usize = 8;
/// The power to which the stiffness of the colours is raised.
const COLOUR_POWER: f32 = 0.5;

/// Each round penalises the directions in which the columns, and the rows, of the last estimate varied least.
pub fn fill(start: &Planes, holes: &Holes, colours: &Colours, observer: &mut dyn Observer) -> Result<Planes> {
    let means = start.map_axis(Axis(2), |row| row.mean().unwrap_or(0.0)).mean_axis(Axis(1)).expect("there is a row");
    let means = means.insert_axis(Axis(1)).insert_axis(Axis(1));
    let colours = colours.softened(COLOUR_POWER);
    let whitening = &colours.mixes * &colours.stiffness.sqrt().insert_axis(Axis(1));
    let mut planes = start - &means;
    let precision = colours.precision();
    let mut first = None;
    for round in 0..ROUNDS {
        let white = mixed(&whitening, planes.view());
        let spectrum = |across: bool| {
            let grams = white.outer_iter().map(|plane| gram(&if across { plane.reversed_axes() } else { plane }));
            eigh(&cast(&grams.reduce(|sum, own| sum + own).expect("there is a channel")))
        };
        let spectra = threads::collect([false, true].into_iter(), spectrum)
            .into_iter()
            .collect::<std::result::Result<Vec<_>, _>>()?;
        let rank = planes.dim().1.min(planes.dim().2) / SIDE_PER_RANK;
        let floor = FIRST_SMOOTHING
            * SMOOTHING_DECAY.powi(round)
            * *first.get_or_insert(spectra[0].values[rank].max(1e-6 * spectra[0].values[0]) + 1e-12);
        let weights = |Spectrum { values, vectors }: &Spectrum| -> Array2<f32> {
            multiply(
                &cast(&(vectors * &values.mapv(|value| WEIGHT * floor / (value.max(0.0) + floor)))),
                &cast(&vectors.t()),
            )
        };
        let down = weights(&spectra[0]);
        let across = weights(&spectra[1]);
        let penalty = |planes: ArrayView3<f32>| {
            let mut gradient = Array3::zeros(planes.dim());
            for (mut out, plane) in gradient.outer_iter_mut().zip(planes.outer_iter()) {
                multiply_into(out.view_mut(), &down, &plane, Write::Add);
                multiply_into(out, &plane, &across, Write::Add);
            }
            mixed(&precision, gradient.view())
        };
        holes.relax(&mut planes, &colours, TENSION, Some(&penalty), STEPS, observer)?;
    }
    Ok(planes + &means)
}
