//! Choosing a CP rank, and the strengths of penalties, by the loss on held-out entries and by replication.

use polyad_linalg::Real;

use super::diagnose::{agreement, core_consistency};
use super::problem::Problem;
use super::replicate::{Samples, among_starts, can_be_unique};
use super::restarts::roughly;
use super::solver::{Candidate, Solver};
use super::starts::{best_start, constrained, given_start, informed_start, is_whole, relaxed};
use crate::Result;
use crate::decompose::constraint::Constraint;
use crate::decompose::halves::REPLICATES;
use crate::decompose::rank::cp_unknowns;
use crate::score::{HeldOut, Scored, first_unbeaten};
use crate::solve::random::Random;
use crate::solve::{Observer, RankChoice, RankTrial, Strength, Warning};

/// A search ends when so many candidates in a row predict no better.
const PATIENCE: usize = 3;
/// The share of the data's sum of squares that is too faint to spend components on. It was set on fluorescence data.
const FAINT: f64 = 1e-3;
/// A rank that predicts so many times worse than the next, which did not replicate, may be stuck in a poor minimum.
const CLIFF: f64 = 2.0;
/// Strengths are tried in steps of this power of ten.
const STRENGTH_STEP: f64 = 0.5;

/// A solver of the entries that were not held out, and those that were.
pub struct Validation<'a, T> {
    pub solver: Solver<'a, T>,
    pub held_out: &'a HeldOut,
    pub random: Random,
}

/// What the search keeps of one rank.
struct Tried {
    fit: Candidate,
    /// The fit from the other start.
    rival: Candidate,
}

/// Takes a start far enough to be compared: without the constraints that need a good start, and then with them.
pub fn fit_roughly<T: Real>(
    solver: &mut Solver<T>,
    candidate: &mut Candidate,
    observer: &mut dyn Observer,
) -> Result<()> {
    let rough = roughly(solver.problem.loss);
    let problem = relaxed(&solver.problem, candidate.rank());
    solver.with_problem(problem, |solver| solver.descend(candidate, &rough, observer))?;
    if !solver.problem.constraints.is_relaxed() {
        candidate.factors = constrained(std::mem::take(&mut candidate.factors), &solver.problem);
        solver.descend(candidate, &rough, observer)?;
    }
    Ok(())
}

impl<T: Real> Validation<'_, T> {
    fn score(&self, candidate: &Candidate) -> Scored {
        self.held_out.score_cp(&candidate.model(), self.solver.units())
    }

    /// The better of a fresh fit and one that grows from the rank below, with its trial.
    fn try_rank(
        &mut self,
        rank: usize,
        below: Option<&Candidate>,
        observer: &mut dyn Observer,
    ) -> Result<(Tried, Scored, RankTrial)> {
        // From a random start, a robust fit can mistake a large component for outliers.
        let informed = match self.solver.problem.resists_outliers() || self.solver.data().is_sparse() {
            true => informed_start(&mut self.solver, rank, &mut self.random, observer)?,
            false => None,
        };
        let mut fresh = informed.unwrap_or_else(|| self.solver.random_start(rank, 0, &mut self.random));
        fit_roughly(&mut self.solver, &mut fresh, observer)?;
        let mut grown = below.map_or_else(|| fresh.clone(), |below| self.solver.widened(below, rank, &mut self.random));
        fit_roughly(&mut self.solver, &mut grown, observer)?;
        let agreement = Some(agreement(&fresh.model(), &grown.model()));
        let [fresh, grown] = [fresh, grown].map(|fit| (self.score(&fit), fit));
        let [(scored, fit), (_, rival)] =
            if grown.0.mean_loss() < fresh.0.mean_loss() { [grown, fresh] } else { [fresh, grown] };
        let core_consistency = core_consistency(&mut self.solver, &fit, observer)?;
        let trial = RankTrial { core_consistency, agreement, ..self.held_out.trial(vec![rank], &scored) };
        Ok((Tried { fit, rival }, scored, trial))
    }

    /// The chosen rank, and its fit: the highest rank that replicates, of those up to the one that predicts best.
    ///
    /// Ranks are tried upwards until three in a row predict no better. In very clean data the gains never quite end,
    /// because components start to model faint artefacts. So once a rank explains 99.9% of the held-out sum of
    /// squares, a higher one is taken only if its last component halves what is left. The path does not depend on the
    /// ceiling, so neither does the answer, unless the ceiling is reached.
    pub fn choose_rank(
        &mut self,
        ceiling: usize,
        samples: Option<&Samples<T>>,
        warnings: &mut Vec<Warning>,
        observer: &mut dyn Observer,
    ) -> Result<(RankChoice, Candidate)> {
        let training = self.solver.data();
        let can_be_judged = |&rank: &usize| rank == 1 || 2 * cp_unknowns(training.shape(), rank) <= training.count();
        let mut fits: Vec<Tried> = Vec::new();
        let mut scores: Vec<Scored> = Vec::new();
        let mut trials: Vec<RankTrial> = Vec::new();
        let mut best = 0;
        for rank in (1..=ceiling).take_while(can_be_judged) {
            let (fit, scored, trial) = self.try_rank(rank, fits.last().map(|below| &below.fit), observer)?;
            fits.push(fit);
            scores.push(scored);
            trials.push(trial);
            best = self.held_out.simplest(&scores);
            let enough = trials.iter().position(|trial| trial.held_out_error.powi(2) < FAINT);
            if rank > best + PATIENCE || enough.is_some_and(|enough| best > 2 * enough + PATIENCE + 1) {
                break;
            }
        }

        let inliers = self.held_out.inliers(&scores[best]);
        for (trial, scored) in trials.iter_mut().zip(&scores) {
            trial.held_out_error = self.held_out.error(scored, &inliers);
        }
        let squared = |position: usize| trials[position].held_out_error.powi(2);
        let counts = |&position: &usize| (0..position).all(|lower| squared(lower) > FAINT.min(2.0 * squared(position)));
        let predictive = (0..=best).rev().find(counts).unwrap_or(0);
        let mut chosen = predictive;
        while chosen > 0 && can_be_unique(training.shape()) {
            if chosen < predictive && trials[chosen].held_out_error > CLIFF * trials[chosen + 1].held_out_error {
                self.try_harder(&mut fits[chosen], &mut trials[chosen], &inliers, observer)?;
            }
            let replication = self.replication(&mut fits[chosen], samples, observer)?;
            trials[chosen].replication = Some(replication);
            if replication >= REPLICATES {
                break;
            }
            chosen -= 1;
        }
        warnings.extend(match predictive + 1 == ceiling {
            true => Some(Warning::RankCeiling { ceiling }),
            false => Warning::not_replicated(&trials[chosen], &trials[predictive]),
        });
        warnings.extend(self.held_out.shows_no_structure(&scores[best]).then_some(Warning::NoStructure));
        Ok((RankChoice { rank: vec![chosen + 1], trials }, fits.swap_remove(chosen).fit))
    }

    /// Replaces the fit of a rank, and its figures, if the usual several starts find one that predicts better.
    fn try_harder(
        &mut self,
        tried: &mut Tried,
        trial: &mut RankTrial,
        inliers: &[bool],
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let mut fit = self.fit_of_rank(tried.fit.rank(), observer)?;
        fit_roughly(&mut self.solver, &mut fit, observer)?;
        let error = self.held_out.error(&self.score(&fit), inliers);
        if error < trial.held_out_error {
            trial.held_out_error = error;
            trial.core_consistency = core_consistency(&mut self.solver, &fit, observer)?;
            tried.rival = std::mem::replace(&mut tried.fit, fit);
        }
        Ok(())
    }

    /// How well the weakest component comes back: in halves of the samples if they suffice, and else from other starts.
    fn replication(
        &mut self,
        tried: &mut Tried,
        samples: Option<&Samples<T>>,
        observer: &mut dyn Observer,
    ) -> Result<f64> {
        let Some(samples) = samples.filter(|samples| samples.suffice_for(tried.fit.rank())) else {
            return among_starts(&mut self.solver, &mut tried.fit, &tried.rival, &mut self.random, observer);
        };
        let mut whole = tried.fit.factors.clone();
        whole[0] /= self.solver.units();
        samples.replication(&whole, &self.solver.problem, observer)
    }

    /// A fit of this rank, to choose strengths from.
    pub fn fit_of_rank(&mut self, rank: usize, observer: &mut dyn Observer) -> Result<Candidate> {
        match is_whole(&self.solver.problem, rank) {
            true => given_start(&mut self.solver, observer),
            false => best_start(&mut self.solver, rank, None, &mut self.random, observer),
        }
    }

    /// Sets each strength that is unset, in turn, to the one that predicts best. A sparse model is simpler, so for
    /// L1 it is the strongest that no other beats.
    ///
    /// The path goes from weak to strong, and each fit starts from the one before it.
    pub fn choose_strengths(&mut self, mut fit: Candidate, observer: &mut dyn Observer) -> Result<Vec<Strength>> {
        let mut chosen = Vec::new();
        for (mode, penalty) in unset_strengths(&self.solver.problem) {
            let mut path: Vec<(Strength, Candidate, Scored)> = Vec::new();
            let mut best = 0;
            for strength in strengths_to_try(&self.solver, mode, penalty, fit.rank()) {
                set_strength(&mut self.solver.problem, &strength);
                self.solver.descend(&mut fit, &roughly(self.solver.problem.loss), observer)?;
                path.insert(0, (strength, fit.clone(), self.score(&fit)));
                best = first_unbeaten(&path, |(.., challenger), (.., holder)| match penalty {
                    Constraint::L1(_) => self.held_out.beats(challenger, holder),
                    _ => challenger.mean_loss() < holder.mean_loss(),
                });
                if best + 1 >= PATIENCE {
                    break;
                }
            }
            let (strength, best_fit, _) = path.swap_remove(best);
            set_strength(&mut self.solver.problem, &strength);
            chosen.push(strength);
            fit = best_fit;
        }
        Ok(chosen)
    }
}

/// The penalties that have no strength, with their modes.
pub fn unset_strengths(problem: &Problem) -> Vec<(usize, Constraint)> {
    problem.constraints.iter().filter(|(_, own)| own.is_penalty() && own.strength().is_none()).collect()
}

/// The candidates for one penalty, from weak to strong.
pub fn strengths_to_try<T: Real>(solver: &Solver<T>, mode: usize, penalty: Constraint, rank: usize) -> Vec<Strength> {
    let operator = penalty.operator();
    let unit = solver.unit_strength(operator.degree(), rank);
    let powers = operator.strengths(solver.data().shape()[mode]);
    let steps = (0..).map(|step| powers.start() + STRENGTH_STEP * f64::from(step));
    let strength = |power: f64| Strength { penalty: penalty.name().into(), mode, strength: unit * 10f64.powf(power) };
    steps.take_while(|power| power <= powers.end()).map(strength).collect()
}

pub fn set_strength(problem: &mut Problem, chosen: &Strength) {
    problem.constraints = problem.constraints.with_strengths(|mode, mut own| {
        own.adopt(mode, chosen);
        own.strength()
    });
}
