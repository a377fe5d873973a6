//! Choosing a CP rank by the error on held-out entries.
//!
//! Ranks are tried upwards until three in a row predict no better. In very clean data the gains never quite end,
//! because components start to model faint artefacts. So once a rank explains 99.9% of the held-out sum of
//! squares, a higher one is taken only if its last component halves what is left. The path does not depend on the
//! ceiling, so neither does the answer, unless the ceiling is reached.

use ndarray::Array1;
use polyad_linalg::Real;

use super::CpOptions;
use super::descend::{Candidate, Solver};
use super::diagnose::{agreement, core_consistency};
use super::starts::{compressed_start, roughly};
use crate::decompose::rank::ceiling;
use crate::score::{HeldOut, Loss};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, RankChoice, RankTrial, Warning};
use crate::{Result, Tensor};

const PATIENCE: usize = 3;
/// The share of the data's sum of squares that is too faint to spend components on.
const FAINT: f64 = 1e-3;

/// The free parameters of a CP model.
pub fn unknowns(shape: &[usize], rank: usize) -> usize {
    rank.saturating_mul(shape.iter().map(|size| size - 1).sum::<usize>() + 1)
}

/// The chosen rank, and its fit to the entries that were not held out, in the data's units.
pub fn choose<T: Real>(
    data: &Tensor<T>,
    options: &CpOptions,
    warnings: &mut Vec<Warning>,
    observer: &mut dyn Observer,
) -> Result<(RankChoice, Option<Candidate>)> {
    let ceiling = ceiling(options.max_rank)?;
    let Some(held_out) = HeldOut::new(data, Loss::of(options.robust), options.seed, observer)? else {
        return Ok((RankChoice { rank: vec![1], trials: Vec::new() }, None));
    };
    let (training, mut random) = (held_out.training(data, observer)?, seeded(options.seed, Stream::Start));
    let mut solver = Solver::new(&training, options.robust, options.nonnegative, observer)?;
    let (mut trials, mut fits, mut predictions) =
        (Vec::<RankTrial>::new(), Vec::<Candidate>::new(), Vec::<Array1<f64>>::new());
    let mut best = 0;
    for rank in (1..=ceiling).take_while(|&rank| rank == 1 || 2 * unknowns(data.shape(), rank) <= training.count()) {
        // From a random start, a robust fit can mistake a large component for outliers.
        let compressed =
            if options.robust { compressed_start(&mut solver, rank, None, &mut random, observer)? } else { None };
        let mut starts = vec![compressed.unwrap_or_else(|| solver.random_start(rank, 0, &mut random))];
        starts.push(fits.last().map_or_else(|| starts[0].clone(), |last| solver.widened(last, rank, &mut random)));
        starts.iter_mut().try_for_each(|start| solver.descend(start, &roughly(), observer).map(drop))?;
        let mut fitted: Vec<_> =
            starts.into_iter().map(|fit| (fit.model().at(&held_out.indices) / solver.scale(), fit)).collect();
        let agreement = Some(agreement(&fitted[0].1.model(), &fitted[1].1.model()));
        let (predicted, fit) = fitted.swap_remove(usize::from(held_out.excess(&fitted[0].0, &fitted[1].0).mean > 0.0));
        let core_consistency = core_consistency(&mut solver, &fit, observer)?;
        trials.push(RankTrial { core_consistency, agreement, ..held_out.trial(vec![rank], &predicted) });
        if predictions.get(best).is_some_and(|holder| held_out.beats(&predicted, holder)) {
            best = rank - 1;
        }
        predictions.push(predicted);
        fits.push(fit);
        let enough = trials.iter().position(|trial| trial.held_out_error.powi(2) < FAINT);
        if rank > best + PATIENCE || enough.is_some_and(|enough| best > 2 * enough + 4) {
            break;
        }
    }

    let sound = held_out.sound(&predictions[best]);
    trials
        .iter_mut()
        .zip(&predictions)
        .for_each(|(trial, predicted)| trial.held_out_error = held_out.error(predicted, &sound));
    let squared = |position: usize| trials[position].held_out_error.powi(2);
    let counts = |&position: &usize| {
        position == 0 || (0..position).all(|lower| squared(lower) > FAINT.min(2.0 * squared(position)))
    };
    let chosen = (0..=best).rev().find(counts).unwrap_or(0);
    if chosen + 1 == ceiling {
        warnings.push(Warning::RankCeiling { ceiling });
    }
    let mut fit = fits.swap_remove(chosen);
    fit.factors[0] /= solver.scale();
    Ok((RankChoice { rank: vec![chosen + 1], trials }, Some(fit)))
}
