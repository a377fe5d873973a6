//! Which solver fits a Tucker model.

use polyad_linalg::Real;

use super::admm::Admm;
use super::descent::{self, Downhill};
use super::finish::Solved;
use super::hooi::Hooi;
use super::penalty::L1Variant;
use super::tangent::Point;
use crate::decompose::rank::{Ranks, truncating};
use crate::decompose::start::Given;
use crate::score::{Ties, median};
use crate::solve::{Loss, Observer, Report, Staged, Stopping};
use crate::tensor::runner::Runner;
use crate::{Result, Tensor};

/// The robust fit that starts a least-squares one takes at most so many iterations, and stops at this share of the noise.
const STARTING_CAP: usize = 400;
const STARTING_ACCURACY: f64 = 3e-3;
/// Entries on which a robust fit is checked for having followed a tied value.
const SAMPLE: usize = 1000;
/// It has done so if it leaves this share of the distance between that value and the others.
const UNEXPLAINED: f64 = 0.5;
/// The noise is then taken to be so many times that distance, so that Huber's loss is quadratic for ordinary values.
const DEVIATIONS_OF_TIED: f64 = 3.0;

/// Runs the solver that suits the data and the loss, at ranks that the shape allows.
pub fn solve<T: Real>(
    data: &Tensor<T>,
    ranks: &Ranks,
    robust: bool,
    given: &Given,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let admm = Admm { variant: L1Variant::Adaptive, stopping: *stopping, of_noise: None, seed };
    let mut runner = Runner::new(data);
    let (solved, report) = if robust {
        let (solved, report) = admm.solve(data, ranks, given, observer)?;
        match distance_from_ties(data, &solved, observer)? {
            None => (solved, report),
            Some(distance) => {
                // The median of sparse counts is zero everywhere, which is no model of them.
                let runner = Runner::around(data, distance);
                let deviation = DEVIATIONS_OF_TIED * distance * runner.reading.scale;
                let start = Point::start(&runner, ranks, given, deviation, seed, observer)?;
                descent::solve(runner, start, Downhill { loss: Loss::Huber, deviation }, stopping, observer)?
            }
        }
    } else if data.is_uniform() && given.is_empty() && !data.is_sparse() {
        let mut hooi = Hooi::start(&mut runner, &truncating(ranks, data.shape()), seed, observer)?;
        let report = hooi.converge(&mut runner, stopping, observer)?;
        (Solved::projection(hooi.model, &runner), report)
    } else {
        let start = if data.is_uniform() || data.has_absent_zeros() || given.core.is_some() {
            Point::start(&runner, ranks, given, f64::MAX, seed, observer)?
        } else {
            // Under squares alone, a few large entries can capture a component early on, which then grows in the holes.
            let cap = stopping.max_iterations.unwrap_or(STARTING_CAP).min(STARTING_CAP);
            let rough = Admm {
                stopping: Stopping { tolerance: None, max_iterations: Some(cap) },
                of_noise: Some(STARTING_ACCURACY),
                ..admm
            };
            let Solved { mut model, scale, .. } =
                rough.solve(data, ranks, given, &mut Staged::new(observer, "starting"))?.0;
            model.core *= runner.reading.scale / scale;
            Point::new(model, given)?
        };
        descent::solve(runner, start, Downhill::SQUARES, stopping, observer)?
    };
    Ok((Solved { robust, ..solved }.aligned(ranks, data)?, report))
}

/// If many values are tied and the model explains little of the others, their usual distance from the tied value.
fn distance_from_ties<T: Real>(data: &Tensor<T>, solved: &Solved, observer: &mut dyn Observer) -> Result<Option<f64>> {
    let sample = data.sample(SAMPLE, observer)?;
    let ties = Ties::of(sample.values.to_vec());
    let Some(atom) = ties.atom.filter(|_| ties.is_intermittent()) else {
        return Ok(None);
    };
    let fitted = solved.at(&sample.indices);
    let others = || sample.values.iter().zip(&fitted).filter(|&(&value, _)| value != atom);
    let distance = median(others().map(|(value, _)| (value - atom).abs()).collect());
    let left = median(others().map(|(value, fitted)| (value - fitted).abs()).collect());
    Ok((left > UNEXPLAINED * distance).then_some(distance))
}
