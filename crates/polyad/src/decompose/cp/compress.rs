//! A start from the CP of a Tucker core (Bro and Andersson 1998).
//!
//! Where the data is much larger than a core of the same rank, the restarts run on that core, and only the winner is
//! refined on the data. The constants were tuned on planted tensors.

use ndarray::{Array2, ArrayD};
use polyad_linalg::fused::or_zero;
use polyad_linalg::{Real, left_singular, multiply, ordered, threads};
use rand::{RngExt, SeedableRng};

use super::als::Factors;
use super::problem::Problem;
use super::restarts::{MOST_STARTS, confirmed, lowest, roughly};
use super::solver::{Candidate, Solver};
use crate::decompose::rank::{Ranks, clamped, truncating, unknowns};
use crate::decompose::start::Given;
use crate::decompose::tucker::{self, Hooi};
use crate::solve::random::Random;
use crate::solve::{Loss, Observer, Silent, Stopping, check};
use crate::tensor::product::times;
use crate::tensor::{Cp, Tucker, column_signs, norm, unfolded};
use crate::{Observed, Result};

/// Compression pays if there are so many observed entries for each number that it must find.
const LEAST_COMPRESSION: usize = 4;
/// How far the Tucker model is taken, without and with outliers, and how far each CP of its core is.
const LEAST_SQUARES_TUCKER: Stopping = Stopping { tolerance: Some(1e-4), max_iterations: Some(500) };
const ROBUST_TUCKER: Stopping = Stopping { tolerance: Some(1e-6), max_iterations: Some(500) };
const ON_THE_CORE: Stopping = Stopping { tolerance: Some(1e-4), max_iterations: Some(300) };
/// Below so many multiplications in a sweep, a core cannot keep the threads busy, so two starts run side by side.
const SMALL_CORE: usize = 1 << 21;
/// An entry of the wrong sign keeps this share of its size. Clipping to zero would silence a component for good.
const CLIPPED: f64 = 0.01;
/// Singular values below this share of the core's norm are noise, which whitening must not blow up.
const LEAST_SINGULAR_VALUE: f64 = 1e-6;

/// The best CP of a Tucker core of the data, if that is a start for this problem and the core is small enough.
pub fn compressed_start<T: Real>(
    solver: &mut Solver<T>,
    rank: usize,
    restarts: Option<usize>,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Option<Candidate>> {
    let data = solver.data();
    // A Tucker model of a sparse tensor costs more than the sweeps that it would save.
    if data.is_sparse() {
        return Ok(None);
    }
    let seed = random.random();
    let order = data.shape().len();
    let ranks: Ranks = clamped(&vec![Some(rank); order], data, &mut Vec::new())?;
    let robust = solver.problem.resists_outliers();
    let is_projection = data.is_uniform() && !robust;
    let numbers = if is_projection { ranks.iter().flatten().product() } else { unknowns(&ranks, data.shape()) };
    // Least squares estimates the mean, which is no start for a model of the log-odds.
    let models_the_mean = solver.problem.loss.models_the_mean();
    // Given columns can be matched only to components that are unique, and one unknown factor has no other minimum.
    let given = &solver.problem.given;
    let suits_given =
        given.is_empty() || order > 2 && (0..order).filter(|&mode| given.columns(mode) < rank).count() > 1;
    if LEAST_COMPRESSION * numbers > data.count() || !models_the_mean || !suits_given {
        return Ok(None);
    }
    let mut least_loss = f64::INFINITY;
    let Tucker { core, factors: bases } = if is_projection {
        Hooi::start(&mut solver.als.runner, &truncating(&ranks, data.shape()), seed, observer)?.model
    } else {
        let stopping = if robust { ROBUST_TUCKER } else { LEAST_SQUARES_TUCKER };
        let (mut solved, report) =
            tucker::solve(data, &ranks, robust, &Given::nothing(order), &stopping, seed, observer)?;
        least_loss = report.history.last().copied().unwrap_or(least_loss);
        solved.model.core *= solver.units() / solved.scale;
        solved.model
    };
    let mut factors = best_of_core(&ordered(core.view()), rank, restarts, random, observer)?.factors;
    for (factor, basis) in factors.iter_mut().zip(bases) {
        *factor = basis.map_or_else(|| factor.clone(), |basis| multiply(&basis, factor));
    }
    match_given(&mut factors, &solver.problem.given);
    let constraints = &solver.problem.constraints;
    let signed = (0..order).find(|&mode| !constraints.is_nonnegative(mode));
    for mode in (0..order).filter(|&mode| constraints.is_nonnegative(mode)) {
        let signs = column_signs(factors[mode].view());
        [mode].into_iter().chain(signed).for_each(|own| factors[own] *= &signs);
        factors[mode].mapv_inplace(|value| value.max(-CLIPPED * value));
    }
    let mut factors = Cp::normalized(factors).balanced();
    solver.put_all_given(&mut factors);
    let mut candidate = solver.resume(factors, observer)?;
    // The first sweep sizes its ridge by this. A guess from the data's size would undo an exact start.
    candidate.loss = least_loss;
    Ok(Some(candidate))
}

/// Moves into each place that the caller gave columns for the component that is most like them, with their signs.
fn match_given(factors: &mut Factors, given: &Given) {
    let rank = factors[0].ncols();
    for place in 0..rank {
        let modes: Vec<usize> = (0..factors.len()).filter(|&mode| given.columns(mode) > place).collect();
        let cosine = |factors: &Factors, mode: usize, component: usize| {
            let wanted = given.factors[mode].as_ref().expect("it has columns").column(place);
            let own = factors[mode].column(component);
            (&wanted / norm(&wanted)).dot(&own) / norm(&own)
        };
        let likeness = |component: usize| {
            modes.iter().map(|&mode| or_zero(cosine(factors, mode, component)).abs()).product::<f64>()
        };
        let best = (place..rank).rev().max_by(|&a, &b| likeness(a).total_cmp(&likeness(b))).unwrap_or(place);
        factors.iter_mut().flat_map(|factor| factor.rows_mut()).for_each(|mut row| row.swap(place, best));
        let unknown = (0..factors.len()).find(|mode| !modes.contains(mode));
        for &mode in &modes {
            if cosine(factors, mode, place) < 0.0 {
                [mode]
                    .into_iter()
                    .chain(unknown)
                    .for_each(|own| factors[own].column_mut(place).mapv_inplace(|value| -value));
            }
        }
    }
}

/// The lowest of several least-squares fits to `core`, in its units. Every other one starts on the whitened core.
fn best_of_core(
    core: &ArrayD<f64>,
    rank: usize,
    restarts: Option<usize>,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Candidate> {
    let (whitened, undo) = whitened(core)?;
    let whitened = Observed::new(whitened.view())?;
    let core = Observed::new(core.view())?;
    let problem = Problem::least_squares(core.shape().len());
    let solve = |(position, seed): (usize, u64), observer: &mut dyn Observer| -> Result<Candidate> {
        let mut random = Random::seed_from_u64(seed);
        let mut solver = Solver::new(&core, problem.clone(), observer)?;
        let mut candidate = solver.random_start(rank, position / 2, &mut random);
        if position % 2 == 0 {
            let mut easier = Solver::new(&whitened, problem.clone(), observer)?;
            let mut first = easier.random_start(rank, position / 2, &mut random);
            easier.descend(&mut first, &roughly(Loss::Squares), observer)?;
            first.factors[0] *= solver.units() / easier.units();
            let factors = first.factors.iter().zip(&undo).map(|(factor, undo)| multiply(undo, factor));
            candidate = solver.start_from(Cp::normalized(factors.collect()).balanced());
        }
        solver.descend(&mut candidate, &ON_THE_CORE, observer)?;
        candidate.factors[0] /= solver.units();
        Ok(candidate)
    };
    let most = restarts.unwrap_or(MOST_STARTS);
    let mut candidates = Vec::new();
    while candidates.len() < most && (restarts.is_some() || !confirmed(&mut candidates, Loss::Squares)) {
        let starts: Vec<(usize, u64)> =
            (candidates.len()..most).take(2).map(|position| (position, random.random())).collect();
        let found: Vec<_> = if core.count() * rank < SMALL_CORE {
            threads::map(starts.into_iter(), |start| solve(start, &mut Silent), &mut || check(observer))?
        } else {
            starts.into_iter().map(|start| solve(start, observer)).collect()
        };
        candidates.extend(found.into_iter().collect::<Result<Vec<_>>>()?);
    }
    Ok(lowest(candidates))
}

/// The core with the singular values of each mode brought near one, and for each mode the matrix that undoes that.
///
/// It has the same CP structure, but with components of like size that are far from parallel, which sweeps find easily.
fn whitened(core: &ArrayD<f64>) -> Result<(ArrayD<f64>, Vec<Array2<f64>>)> {
    let mut core = core.clone();
    let mut undo = Vec::new();
    for mode in 0..core.ndim() {
        let least = (LEAST_SINGULAR_VALUE * norm(&core)).max(f64::MIN_POSITIVE);
        let spectrum = left_singular(&unfolded(core.view(), mode), usize::MAX)?;
        let sizes = spectrum.values.mapv(|size| size.max(least));
        core = times(core.view(), (&spectrum.vectors / &sizes).t(), mode);
        undo.push(spectrum.vectors * sizes);
    }
    Ok((core, undo))
}
