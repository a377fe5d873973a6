//! Choosing the rank and the ridge of a robust CP model that is to predict, not to be interpreted.

use ndarray::Array1;
use polyad_linalg::Real;

use crate::Result;
use crate::decompose::cp::descend::{Candidate, Solver};
use crate::decompose::cp::search::unknowns;
use crate::score::{HeldOut, RESOLUTION};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, RankTrial, Stopping};

/// The factor between neighbouring ridges.
const RIDGE_STEP: f64 = 3.0;

#[derive(Clone)]
pub struct Rung {
    pub fit: Candidate,
    pub shrinkage: f64,
    pub predicted: Array1<f64>,
}

/// Climbs ranks that grow by two fifths, each started from the last, and tries the neighbouring ridges on the way.
/// Stops when two in a row predict no better, or one above rank 20, and returns the best.
pub fn climb<T: Real>(
    solver: &mut Solver<T>,
    held_out: &HeldOut,
    ceiling: usize,
    seed: u64,
    trials: &mut Vec<RankTrial>,
    observer: &mut dyn Observer,
) -> Result<Rung> {
    let (data, mut random) = (solver.data(), seeded(seed, Stream::Start));
    let stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(25) };
    let mut reach = |solver: &mut Solver<T>, mut fit: Candidate, shrinkage: f64| -> Result<Rung> {
        solver.shrinkage = shrinkage;
        solver.descend(&mut fit, &stopping, observer)?;
        Ok(Rung { predicted: fit.model().at(&held_out.indices) / solver.scale(), fit, shrinkage })
    };
    let is_better =
        |challenger: &Rung, holder: &Rung| held_out.excess(&holder.predicted, &challenger.predicted).0 > 0.0;

    // Each rung costs twice the last, so a gain must be real and not tiny.
    let is_worth = |challenger: &Rung, holder: &Rung| {
        let sound = held_out.sound(&challenger.predicted);
        held_out.beats(&challenger.predicted, &holder.predicted)
            && held_out.rmse(&challenger.predicted, &sound) < 0.98 * held_out.rmse(&holder.predicted, &sound)
    };

    let start = solver.random_start(1, 0, &mut random);
    let mut best = reach(solver, start, 1.0)?;
    let (mut last, mut idle) = (best.clone(), 0);
    loop {
        trials.push(held_out.trial(vec![last.fit.rank()], &last.predicted));
        let rank = (last.fit.rank() * 7).div_ceil(5).min(ceiling);
        let patience = if rank <= 20 { 2 } else { 1 };
        if idle >= patience || rank == last.fit.rank() || unknowns(data.shape(), rank) > data.count() {
            break;
        }
        let start = solver.widened(&last.fit, rank, &mut random);
        last = reach(solver, start, last.shrinkage)?;
        if !is_worth(&last, &best) {
            // The ridge may be what holds this rank back, by being too weak or too strong.
            for step in [RIDGE_STEP, RIDGE_STEP.recip()] {
                let before = last.shrinkage;
                for _ in 0..3 {
                    let next = reach(solver, last.fit.clone(), last.shrinkage * step)?;
                    if !is_better(&next, &last) {
                        break;
                    }
                    let clearly = held_out.beats(&next.predicted, &last.predicted);
                    last = next;
                    if !clearly {
                        break;
                    }
                }
                if last.shrinkage != before {
                    break;
                }
            }
        }
        idle = if is_worth(&last, &best) { 0 } else { idle + 1 };
        if idle == 0
            || is_better(&last, &best) && held_out.trial(Vec::new(), &best.predicted).held_out_error > RESOLUTION
        {
            best = last.clone();
        }
    }
    Ok(best)
}
