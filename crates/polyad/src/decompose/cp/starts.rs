//! Finding the lowest of CP's many minima.
//!
//! Where the data is much larger than a Tucker core of the same rank, the restarts run on that core, and only
//! the winner is refined on the data (Bro and Andersson 1998).

use polyad_linalg::{Real, left_singular, multiply, ordered, threads};
use rand::{RngExt, SeedableRng};

use super::descend::{Candidate, Solver, revived};
use crate::decompose::rank::{Ranks, clamped, truncating, unknowns};
use crate::decompose::tucker::{self, Hooi};
use crate::solve::random::Random;
use crate::solve::{Observer, Silent, Staged, Stopping, check};
use crate::tensor::product::times;
use crate::tensor::{Cp, Tucker, column_signs, norm, unfolded};
use crate::{Observed, Result};
use ndarray::{Array2, ArrayD};

/// The most random starts, and the multiplications of one sweep of each that are spent without question.
const MOST_STARTS: usize = 8;
const CHEAP: f64 = 3e7;

/// How far each start is taken before they are compared.
pub fn roughly() -> Stopping {
    Stopping { tolerance: Some(1e-4), max_iterations: Some(200) }
}

/// Whether two starts have found the same minimum.
fn agree(a: &Candidate, b: &Candidate) -> bool {
    (a.loss - b.loss).abs() <= 3e-3 * a.loss.min(b.loss) + 1e-6
}

fn lowest(mut candidates: Vec<Candidate>) -> Candidate {
    candidates.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    candidates.swap_remove(0)
}

/// Whether the lowest is exact, or the two lowest agree.
fn confirmed(candidates: &mut [Candidate]) -> bool {
    candidates.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    matches!(candidates, [first, ..] if first.loss < 1e-6)
        || matches!(candidates, [first, second, ..] if agree(first, second))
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
    // No pass is cheap over data that is not in memory.
    let spare = if solver.data().is_in_memory() { CHEAP } else { 0.0 };
    let cheap = restarts.unwrap_or(((spare / solver.als.cost(rank)) as usize).min(MOST_STARTS));
    let mut candidates: Vec<Candidate> =
        compressed_start(solver, rank, restarts, random, observer)?.into_iter().collect();
    // The core answers the same question as the data only without weights and constraints.
    if !candidates.is_empty() && !solver.als.nonnegative && !solver.robust && (solver.data().is_complete() || cheap < 2)
    {
        return Ok(lowest(candidates));
    }
    // Until the best start is known, a ridge at the noise level keeps components from running off into the holes.
    solver.shrinkage = if solver.data().is_complete() { 0.0 } else { 3.0 };
    candidates.iter_mut().try_for_each(|candidate| solver.descend(candidate, &roughly(), observer).map(drop))?;
    for tried in 0..restarts.unwrap_or(MOST_STARTS) {
        if confirmed(&mut candidates) && (tried >= cheap || restarts.is_none() && candidates[0].loss < 1e-6) {
            break;
        }
        let mut candidate = solver.random_start(rank, tried, random);
        solver.descend(&mut candidate, &roughly(), observer)?;
        candidates.push(candidate);
    }
    let mut best = lowest(candidates);
    if std::mem::take(&mut solver.shrinkage) > 0.0 {
        best.factors = revived(best.factors, 1e-3 * best.loss * solver.typical * (solver.data().count() as f64).sqrt());
    }
    Ok(best)
}

/// The best CP of a Tucker core of the data, if such a core is small enough to be worth it.
pub fn compressed_start<T: Real>(
    solver: &mut Solver<T>,
    rank: usize,
    restarts: Option<usize>,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Option<Candidate>> {
    let (data, seed) = (solver.data(), random.random());
    let ranks: Ranks = clamped(&vec![Some(rank); data.shape().len()], data, &mut Vec::new())?;
    let core: usize = ranks.iter().flatten().product();
    let plain = data.is_complete() && !solver.robust;
    if if plain { 4 * core > data.count() } else { 4 * unknowns(&ranks, data.shape()) > data.count() } {
        return Ok(None);
    }
    let mut least_loss = f64::INFINITY;
    let Tucker { core, factors: bases } = if plain {
        Hooi::start(&mut solver.als.runner, &truncating(&ranks, data.shape()), seed, observer)?.model
    } else {
        let stopping = Stopping { tolerance: Some(if solver.robust { 1e-6 } else { 1e-4 }), max_iterations: Some(500) };
        let (mut solved, report) = tucker::solve(data, &ranks, solver.robust, &stopping, seed, observer)?;
        least_loss = report.history.last().copied().unwrap_or(least_loss);
        solved.model.core *= solver.scale() / solved.scale;
        solved.model
    };
    let core = ordered(core.view());
    let (evened, undo) = evened(&core)?;
    let (core, evened) = (Observed::new(core.view())?, Observed::new(evened.view())?);
    let solve = |(position, seed): (usize, u64), observer: &mut dyn Observer| -> Result<Candidate> {
        let (mut random, stopping) =
            (Random::seed_from_u64(seed), Stopping { tolerance: Some(1e-4), max_iterations: Some(300) });
        let mut solver = Solver::new(&core, false, false, observer)?;
        let mut candidate = solver.random_start(rank, position / 2, &mut random);
        if position % 2 == 0 {
            let mut easier = Solver::new(&evened, false, false, observer)?;
            let mut first = easier.random_start(rank, position / 2, &mut random);
            easier.descend(&mut first, &roughly(), observer)?;
            first.factors[0] *= solver.scale() / easier.scale();
            candidate = solver.start_from(
                Cp::normalized(first.factors.iter().zip(&undo).map(|(factor, undo)| multiply(undo, factor)).collect())
                    .balanced(),
            );
        }
        solver.descend(&mut candidate, &stopping, observer)?;
        candidate.factors[0] /= solver.scale();
        Ok(candidate)
    };
    let mut candidates = Vec::new();
    while candidates.len() < restarts.unwrap_or(MOST_STARTS) && (restarts.is_some() || !confirmed(&mut candidates)) {
        let seeds: Vec<u64> =
            (0..2.min(restarts.unwrap_or(MOST_STARTS) - candidates.len())).map(|_| random.random()).collect();
        let starts = (candidates.len()..candidates.len() + seeds.len()).zip(seeds);
        // A small core cannot keep the threads busy, and is done too soon to need cancelling.
        let found: Vec<_> = if core.count() * rank < 1 << 21 {
            threads::map(starts, |start| solve(start, &mut Silent), &mut || check(observer))?
        } else {
            starts.map(|start| solve(start, observer)).collect()
        };
        candidates.extend(found.into_iter().collect::<Result<Vec<_>>>()?);
    }
    let mut factors = lowest(candidates).factors;
    for (factor, basis) in factors.iter_mut().zip(bases) {
        *factor = basis.map_or_else(|| factor.clone(), |basis| multiply(&basis, factor));
    }
    if solver.als.nonnegative {
        // Clipping to exactly zero would silence a component for good.
        for factor in &mut factors {
            *factor *= &column_signs(factor.view());
            factor.mapv_inplace(|value| value.max(-0.01 * value));
        }
    }
    let mut candidate = solver.resume(Cp::normalized(factors).balanced(), observer)?;
    // The first sweep sizes its ridge by this. A guess from the data's size would undo an exact start.
    candidate.loss = least_loss;
    Ok(Some(candidate))
}

/// The core with the singular values of each mode brought near one, and for each mode the matrix that undoes that.
///
/// It has the same CP structure, but with components of like size that are far from parallel, which sweeps find easily.
fn evened(core: &ArrayD<f64>) -> Result<(ArrayD<f64>, Vec<Array2<f64>>)> {
    let (mut core, mut undo) = (core.clone(), Vec::new());
    for mode in 0..core.ndim() {
        let least = (1e-6 * norm(&core)).max(f64::MIN_POSITIVE);
        let spectrum = left_singular(&unfolded(core.view(), mode), usize::MAX)?;
        let sizes = spectrum.values.mapv(|size| size.max(least));
        core = times(core.view(), (&spectrum.vectors / &sizes).t(), mode);
        undo.push(spectrum.vectors * sizes);
    }
    Ok((core, undo))
}
