//! The steps of a CP fit.

use polyad_linalg::Real;

use super::diagnose::core_consistency;
use super::finish::finish;
use super::problem::{CpOptions, CpVariant, Problem};
use super::replicate::{Samples, can_be_unique};
use super::search::{Validation, set_strength, strengths_to_try, unset_strengths};
use super::solver::{Candidate, Solver};
use super::starts::{best_start, constrained, given_start, is_whole};
use crate::decompose::fit::Fit;
use crate::decompose::rank::{Rank, ceiling};
use crate::error::{ensure, ensure_room};
use crate::score::HeldOut;
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, RankChoice, Report, Staged};
use crate::tensor::Cp;
use crate::tensor::runner::TILE;
use crate::{Error, Result, Tensor};

/// Each row's equations grow as the square of the rank, and their solution as its cube.
const HIGHEST_RANK: usize = 2048;
/// The most numbers that the products of pairs of columns may have for one tile, which is a gigabyte for each thread.
const MOST_FOR_A_TILE: usize = 1 << 27;
/// A second fit replaces the first if its loss is below this share of the first's.
const CLEARLY_LOWER: f64 = 0.999;

/// The sum of `rank` outer products that fits the observed entries best.
///
/// Minimises Σ W ⊙ loss(X, L) plus the penalties, under the constraints, one factor at a time. Holes are left out of
/// the equations, and never imputed. With `robust`, IRLS also weights each entry by Geman and McClure's loss, against
/// a noise level that may grow with the signal.
///
/// ```
/// use polyad::decompose::{CpOptions, cp};
/// use polyad::{Observed, Silent, synthetic::Planted};
///
/// let problem = Planted { noise: 0.05, missing: 0.3, ..Planted::default() }.cp(&[20, 20, 20], 3, false)?;
/// let fit = cp(&Observed::new(problem.data.view())?, &CpOptions::default(), &mut Silent)?;
/// assert_eq!(fit.model.weights.len(), 3);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If a value is outside the domain of the loss, constraints contradict each other, `init` does not fit the data, or
/// the rank or the stopping rule cannot be used.
pub fn cp<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &CpOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Cp<T>>> {
    cp_with_prior(data.as_ref(), options, 0.0, observer)
}

/// [`cp`] with a normal prior on the factors, whose ridge follows the noise. A `prior` of 1 is the Bayesian one.
pub fn cp_with_prior<T: Real>(
    data: &Tensor<T>,
    options: &CpOptions,
    prior: f64,
    observer: &mut dyn Observer,
) -> Result<Fit<Cp<T>>> {
    let mut problem = Problem { prior, ..Problem::new(options, data, observer)? };
    let mut notes = Report::default();
    let rank = given_rank(options, &problem, data)?;
    if problem.loss.traits().is_additive && (0..data.shape().len()).all(|mode| problem.constraints.is_nonnegative(mode))
    {
        notes.warnings.extend(data.negative_warning(observer)?);
    }
    let validated = validate(data, options, rank, &mut problem, &mut notes, observer)?;
    let rank = rank.or(validated.as_ref().map(Candidate::rank)).unwrap_or(1);

    let mut solver = Solver::new(data, problem, observer)?;
    solver.accelerated = options.variant == CpVariant::Accelerated;
    // With too few entries to hold any out, a penalty gets its weakest strength.
    for (mode, penalty) in unset_strengths(&solver.problem) {
        let weakest = strengths_to_try(&solver, mode, penalty, rank).swap_remove(0);
        set_strength(&mut solver.problem, &weakest);
        notes.strengths.push(weakest);
    }
    let mut random = seeded(options.seed, Stream::Start);
    let mut candidate = if is_whole(&solver.problem, rank) {
        ensure!(
            options.restarts.is_none_or(|starts| starts == 1),
            "init is a whole model, so there is nothing to restart"
        );
        given_start(&mut solver, observer)?
    } else if options.variant == CpVariant::Als && options.restarts.is_none() {
        let mut start = solver.random_start(rank, 0, &mut random);
        start.factors = constrained(start.factors, &solver.problem);
        start
    } else {
        best_start(&mut solver, rank, options.restarts, &mut random, observer)?
    };
    let mut report = solver.descend(&mut candidate, &options.stopping, observer)?;
    if let Some(mut validated) = validated.filter(|_| notes.rank_choice.is_some()) {
        validated.factors[0] *= solver.units();
        let mut rival = solver.resume(validated.model().balanced(), observer)?;
        let own = solver.descend(&mut rival, &options.stopping, observer)?;
        if rival.loss < CLEARLY_LOWER * candidate.loss {
            candidate = rival;
            report = own;
        }
    }
    // Data that is out of core is spared the pass, and fixed factors have no say in the core.
    if data.is_in_memory() && can_be_unique(data.shape()) && !solver.problem.given.fixes_any() {
        report.core_consistency = core_consistency(&mut solver, &candidate, observer)?;
    }
    finish(&solver, &candidate, report.after(notes), observer)
}

/// The rank that the options or the start give, checked. `None` if it is to be chosen.
fn given_rank<T: Real>(options: &CpOptions, problem: &Problem, data: &Tensor<T>) -> Result<Option<usize>> {
    let shape = data.shape();
    let widest = (0..shape.len()).map(|mode| problem.given.columns(mode)).max().unwrap_or(0);
    let rank = match options.rank {
        Rank::All(rank) => rank,
        Rank::Auto if widest == 0 => return Ok(None),
        Rank::Auto => widest,
        _ => return Err(Error::Invalid("the rank of a CP model is one number".into())),
    };
    ensure!((1..=HIGHEST_RANK).contains(&rank), "the rank of a CP model must be from 1 to {HIGHEST_RANK}, not {rank}");
    ensure!(widest <= rank, "init has {widest} components, more than the rank {rank}");
    ensure!(problem.given.fixed.iter().any(|own| own.len() < rank), "every mode is fixed, so there is nothing to fit");
    let is_plain = data.is_uniform() && !problem.robust && problem.loss.is_squares();
    let width = if is_plain { rank } else { rank * (rank + 1) / 2 };
    shape.iter().try_for_each(|&size| ensure_room::<f64>("the equations of a mode", &[size, width]))?;
    let fibres = data.entries().min(TILE) / shape.iter().max().map_or(1, |&longest| longest.min(TILE));
    ensure!(
        fibres * width <= MOST_FOR_A_TILE,
        "rank {rank} is too high for a fit with holes, weights or outliers: each row has its own equations, and those \
         would take gigabytes; lower the rank"
    );
    Ok(Some(rank))
}

/// Chooses the rank and the strengths that were left out. Returns a fit to the entries not held out, in the data's units.
fn validate<T: Real>(
    data: &Tensor<T>,
    options: &CpOptions,
    rank: Option<usize>,
    problem: &mut Problem,
    notes: &mut Report,
    observer: &mut dyn Observer,
) -> Result<Option<Candidate>> {
    let ceiling = ceiling(options.max_rank)?.min(HIGHEST_RANK);
    if rank.is_some() && unset_strengths(problem).is_empty() {
        return Ok(None);
    }
    let observer =
        &mut Staged::new(observer, if rank.is_none() { "choosing the rank" } else { "choosing the penalties" });
    let Some(held_out) = HeldOut::new(data, problem.loss, problem.robust, options.seed, observer)? else {
        notes.rank_choice = rank.is_none().then(|| RankChoice { rank: vec![1], trials: Vec::new() });
        return Ok(None);
    };
    let training = held_out.training(data, observer)?;
    let solver = Solver::new(&training, problem.clone(), observer)?;
    let mut validation = Validation { solver, held_out: &held_out, random: seeded(options.seed, Stream::Start) };
    let mut fit = match rank {
        Some(rank) => validation.fit_of_rank(rank, observer)?,
        None => {
            let samples = Samples::of(data, options.seed);
            let (choice, fit) = validation.choose_rank(ceiling, samples.as_ref(), &mut notes.warnings, observer)?;
            notes.rank_choice = Some(choice);
            fit
        }
    };
    notes.strengths = validation.choose_strengths(fit.clone(), observer)?;
    notes.strengths.iter().for_each(|strength| set_strength(problem, strength));
    fit.factors[0] /= validation.solver.units();
    Ok(Some(fit))
}
