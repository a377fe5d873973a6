//! Finding the lowest of CP's many minima.
//!
//! The starts keep to non-negativity alone, and the other constraints are put on the best of them. The constants
//! were tuned on planted tensors.

use ndarray::{Array2, Ix1};
use polyad_linalg::Real;

use super::als::Factors;
use super::compress::compressed_start;
use super::diagnose::agreement;
use super::merging;
use super::problem::Problem;
use super::restarts::{MOST_STARTS, confirmed, is_exact, lowest, roughly};
use super::schedule::revived;
use super::solver::{Candidate, Solver};
use crate::Result;
use crate::decompose::constraint::Constraints;
use crate::decompose::passes::typical_size;
use crate::error::ensure;
use crate::solve::random::Random;
use crate::solve::{Observer, Staged};
use crate::tensor::{Cp, Domain, norm};

/// Starts are tried without question while one sweep of each costs this many multiplications in all.
const CHEAP: f64 = 3e7;
/// Until the best start is known, this prior keeps components from running off into the holes.
const STARTING_PRIOR: f64 = 3.0;
/// If one loss keeps the components of another's best start to this congruence, that counts as a second start which
/// agrees.
const STABLE: f64 = 0.9;
/// Where outliers are expected, the start of a sparse fit sees no value above so many typical ones.
const CLIPPED_AT: f64 = 10.0;

/// The problem that the starts solve. All that the caller gave is held, so that the random rest adapts to it.
pub fn relaxed(problem: &Problem, rank: usize) -> Problem {
    let mut given = problem.given.clone();
    if !is_whole(problem, rank) {
        given.fixed = (0..given.fixed.len()).map(|mode| (0..given.columns(mode)).collect()).collect();
    }
    Problem { constraints: problem.constraints.relaxed(), given, ..problem.clone() }
}

/// Whether the caller gave every column of every factor.
pub fn is_whole(problem: &Problem, rank: usize) -> bool {
    (0..problem.given.factors.len()).all(|mode| problem.given.columns(mode) == rank)
}

/// The caller's whole model, in the solver's units.
pub fn given_start<T: Real>(solver: &mut Solver<T>, observer: &mut dyn Observer) -> Result<Candidate> {
    let given = &solver.problem.given;
    let mut factors: Factors = given.factors.iter().flatten().cloned().collect();
    let rank = factors[0].ncols();
    // Each column is brought to unit length first, so that no square overflows.
    let mut weights = ndarray::Array1::from_elem(rank, solver.units());
    for factor in &mut factors {
        for (mut column, weight) in factor.columns_mut().into_iter().zip(&mut weights) {
            let length = norm(&column).max(f64::MIN_POSITIVE);
            column /= length;
            *weight *= length;
        }
    }
    if let Some(core) = &given.core {
        ensure!(core.shape() == [rank], "init has weights of shape {:?} for {rank} components", core.shape());
        let core = core.view().into_dimensionality::<Ix1>().expect("it has one mode");
        let free = (0..factors.len()).find(|&mode| given.fixed[mode].is_empty()).unwrap_or(0);
        factors[free] *= &core.signum();
        weights *= &core.abs();
    }
    let mut model = Cp { weights, factors };
    // A start in other units would make every entry look like an outlier.
    let size = model.norm() * solver.data().fraction().sqrt() / solver.residual_norm(1.0);
    if given.core.is_none() && size.is_normal() {
        model.weights /= size;
    }
    ensure!(model.weights.iter().all(|weight| weight.is_finite()), "init is far too large for this data");
    let factors = constrained(revived(model.balanced(), f64::EPSILON * solver.residual_norm(1.0)), &solver.problem);
    solver.resume(factors, observer)
}

/// A start that is better than a random one, where the data allows it.
pub fn informed_start<T: Real>(
    solver: &mut Solver<T>,
    rank: usize,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Option<Candidate>> {
    match solver.data().is_sparse() {
        true => counted_start(solver, rank, random, observer),
        false => compressed_start(solver, rank, None, random, observer),
    }
}

/// For a sparse tensor of counts, a start by [`merging`].
fn counted_start<T: Real>(
    solver: &mut Solver<T>,
    rank: usize,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Option<Candidate>> {
    let data = solver.data();
    let may_suit = data.has_absent_zeros() && data.norm() > 0.0 && solver.problem.given.is_empty();
    if !may_suit || data.outside(Domain::NonNegative, observer)?.is_some() {
        return Ok(None);
    }
    let mut runner = match solver.problem.resists_outliers() {
        true => solver.als.runner.filled(CLIPPED_AT * typical_size(data, observer)? * solver.units()),
        false => solver.als.runner.filled(f64::MAX),
    };
    runner.reading.filled.take_if(|&mut limit| limit == f64::MAX && data.is_complete());
    solver.resume(merging::start(&mut runner, rank, random, observer)?, observer).map(Some)
}

/// The best start: `restarts` random ones or, by default, as many as are cheap and then more until two agree.
pub fn best_start<T: Real>(
    solver: &mut Solver<T>,
    rank: usize,
    restarts: Option<usize>,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Candidate> {
    let observer = &mut Staged::new(observer, "trying starts");
    let data = solver.data();
    // No pass is cheap over data that is not in memory.
    let spare = if data.is_in_memory() { CHEAP } else { 0.0 };
    let cheap = restarts.unwrap_or(((spare / solver.als.cost(rank)) as usize).min(MOST_STARTS));
    let mut problem = relaxed(&solver.problem, rank);
    let mut candidates: Vec<Candidate> = solver
        .with_problem(problem.clone(), |solver| compressed_start(solver, rank, restarts, random, observer))?
        .into_iter()
        .collect();
    // The core answers the same question as the data only in least squares without weights and constraints.
    let is_plain = problem.loss.is_squares() && !problem.robust && !problem.has_nonnegative_mode();
    if candidates.is_empty() || !is_plain || !data.is_uniform() && cheap >= 2 {
        problem.prior = if data.is_complete() { 0.0 } else { STARTING_PRIOR };
        solver.with_problem(problem.clone(), |solver| -> Result<()> {
            let rough = roughly(problem.loss);
            let least_squares = candidates.first().filter(|_| !problem.loss.traits().is_additive).map(Candidate::model);
            candidates.iter_mut().try_for_each(|candidate| solver.descend(candidate, &rough, observer).map(drop))?;
            let mut is_stable = least_squares.is_some_and(|start| agreement(&start, &candidates[0].model()) > STABLE);
            for tried in 0..restarts.unwrap_or(MOST_STARTS) {
                let is_confirmed = confirmed(&mut candidates, problem.loss) || is_stable;
                if is_confirmed && (tried >= cheap || restarts.is_none() && is_exact(&candidates[0])) {
                    break;
                }
                // The start for counts seeks the best Poisson model, so an additive loss tries it only once.
                let is_wanted = tried == 0 || !problem.loss.traits().is_additive;
                let counted = is_wanted.then(|| counted_start(solver, rank, random, observer)).transpose()?.flatten();
                let of_counts = counted.as_ref().filter(|_| problem.loss.traits().is_additive).map(Candidate::model);
                let mut candidate = counted.unwrap_or_else(|| solver.random_start(rank, tried, random));
                solver.descend(&mut candidate, &rough, observer)?;
                is_stable |= of_counts.is_some_and(|start| agreement(&start, &candidate.model()) > STABLE);
                candidates.push(candidate);
            }
            Ok(())
        })?;
    }
    let mut best = lowest(candidates);
    if problem.prior > 0.0 {
        best.factors = revived(best.factors, solver.residual_norm(best.loss));
    }
    best.factors = constrained(best.factors, &solver.problem);
    Ok(best)
}

/// The factors with the signs that suit the hard constraints best, and then moved to meet those.
pub fn constrained(mut factors: Factors, problem: &Problem) -> Factors {
    let Problem { constraints, given, .. } = problem;
    for component in 0..factors[0].ncols() {
        let free: Vec<usize> = (0..factors.len()).filter(|&mode| !given.fixed[mode].contains(&component)).collect();
        let gain = |mode: usize| gain_of_flipping(&factors[mode], component, constraints, mode);
        let gains: Vec<(usize, f64)> = free.iter().map(|&mode| (mode, gain(mode))).collect();
        let mut flipped: Vec<usize> = gains.iter().filter(|(_, gain)| *gain > 0.0).map(|&(mode, _)| mode).collect();
        // The signs must change in pairs. The mode that minds least makes up the number.
        let indifferent = gains.iter().min_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
        flipped.extend(indifferent.filter(|_| flipped.len() % 2 == 1).map(|&(mode, _)| mode));
        flipped.into_iter().for_each(|mode| factors[mode].column_mut(component).mapv_inplace(|value| -value));
        for mode in free {
            let projected = constraints.projected(mode, factors[mode].column(component));
            factors[mode].column_mut(component).assign(&projected);
        }
    }
    factors
}

/// How much nearer to meeting the hard constraints a column is with the other sign, as a share of its length.
fn gain_of_flipping(factor: &Array2<f64>, component: usize, constraints: &Constraints, mode: usize) -> f64 {
    let column = factor.column(component);
    let distance = |sign: f64| norm(&(constraints.projected(mode, (&column * sign).view()) - &column * sign));
    (distance(1.0) - distance(-1.0)) / norm(&column).max(f64::MIN_POSITIVE)
}
