//! Whether the components of a fit come back: in independent halves of the samples, or else from other starts.

use ndarray::Axis;
use polyad_linalg::Real;

use super::als::Factors;
use super::problem::Problem;
use super::restarts::rough_tolerance;
use super::search::fit_roughly;
use super::solver::{Candidate, Solver};
use super::starts::{best_start, informed_start};
use crate::decompose::halves::{REPLICATES, by_majority};
use crate::decompose::matching::match_of;
use crate::decompose::rank::cp_unknowns;
use crate::solve::Observer;
use crate::solve::random::{Random, Stream, seeded};
use crate::tensor::dense::Dense;
use crate::{Result, Tensor};

/// Two samples seldom tell components apart, so each half needs three.
const FEWEST_SAMPLES: usize = 6;
/// A half needs so many observed values for each unknown. With fewer, it fails even where the rank is right.
const VALUES_PER_UNKNOWN: usize = 4;
/// So many more starts may try to find the components again.
const MORE_STARTS: usize = 4;
/// A fit is in a lower minimum than another if its loss is lower by so many rough tolerances.
const LOWER_MINIMUM: f64 = 10.0;

/// Whether the components of a CP model of this shape can be unique. Those of a matrix can be rotated.
pub fn can_be_unique(shape: &[usize]) -> bool {
    shape.iter().filter(|&&size| size > 1).count() > 2
}

/// The samples, which lie along the first mode, of a dense array in memory.
pub struct Samples<'a, T> {
    data: &'a Tensor<'a, T>,
    dense: Dense<'a, T>,
    seed: u64,
}

impl<'a, T: Real> Samples<'a, T> {
    /// `None` if there are too few, or the data is sparse or out of core, and so must not be copied.
    pub fn of(data: &'a Tensor<'a, T>, seed: u64) -> Option<Self> {
        let dense = (data.observed_slices(0).len() >= FEWEST_SAMPLES).then(|| data.dense())??;
        Some(Self { data, dense, seed })
    }

    /// Whether half of them are enough for a model of this rank.
    pub fn suffice_for(&self, rank: usize) -> bool {
        let mut half = self.data.shape().to_vec();
        half[0] = half[0].div_ceil(2);
        VALUES_PER_UNKNOWN * cp_unknowns(&half, rank) <= self.data.count() / 2
    }

    /// The congruence of the weakest component between fits to the halves. `whole` fits all samples, in the data's units.
    ///
    /// Each half is first refined from `whole`, which is quick and refutes most ranks. It is then fitted afresh, and
    /// that independent fit counts, unless it has ended in a higher minimum.
    pub fn replication(&self, whole: &Factors, problem: &Problem, observer: &mut dyn Observer) -> Result<f64> {
        let mut random = seeded(self.seed, Stream::Start);
        by_majority(&self.data.observed_slices(0), self.seed, |halves| {
            let mut fit_both = |earlier: [Option<&Half>; 2]| -> Result<[Half; 2]> {
                let mut fit = |own: usize| self.fit(&halves[own], whole, earlier[own], problem, &mut random, observer);
                Ok([fit(0)?, fit(1)?])
            };
            let weakest = |[a, b]: &[Half; 2]| Ok(match_of(&a.factors, &b.factors, &[0])?.weakest);
            let refined = fit_both([None, None])?;
            match weakest(&refined)? {
                refuted if refuted < REPLICATES => Ok(refuted),
                _ => weakest(&fit_both(refined.each_ref().map(Some))?),
            }
        })
    }

    /// A fit to some samples: from `whole` or, once that has given `refined`, afresh.
    fn fit(
        &self,
        samples: &[usize],
        whole: &Factors,
        refined: Option<&Half>,
        problem: &Problem,
        random: &mut Random,
        observer: &mut dyn Observer,
    ) -> Result<Half> {
        let dense = self.dense.select(0, samples);
        let data = dense.observe()?;
        let mut solver = Solver::new(&data, problem.clone(), observer)?;
        let mut candidate = if refined.is_some() {
            best_start(&mut solver, whole[0].ncols(), None, random, observer)?
        } else {
            let mut factors = whole.clone();
            factors[0] = factors[0].select(Axis(0), samples) * solver.units();
            solver.resume(crate::tensor::Cp::normalized(factors).balanced(), observer)?
        };
        fit_roughly(&mut solver, &mut candidate, observer)?;
        let Candidate { mut factors, loss, .. } = candidate;
        factors.iter_mut().enumerate().for_each(|(mode, factor)| data.fill_empty(mode, factor, 0, f64::NAN));
        let margin = LOWER_MINIMUM * rough_tolerance(problem.loss);
        let lower = refined.filter(|refined| refined.loss < (1.0 - margin) * loss);
        Ok(lower.cloned().unwrap_or(Half { factors, loss }))
    }
}

#[derive(Clone)]
struct Half {
    factors: Factors,
    loss: f64,
}

/// The congruence of the weakest component between the best fit and the nearest other one.
///
/// `fit` and `rival` are from independent starts. If they differ, a few more starts are tried, and `fit` becomes the best.
pub fn among_starts<T: Real>(
    solver: &mut Solver<T>,
    fit: &mut Candidate,
    rival: &Candidate,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<f64> {
    let mut nearest = match_of(&fit.factors, &rival.factors, &[])?.weakest;
    for attempt in 0..MORE_STARTS {
        if nearest >= REPLICATES {
            break;
        }
        let is_informed = attempt % 2 == 0 || solver.data().is_sparse();
        let informed = is_informed.then(|| informed_start(solver, fit.rank(), random, observer));
        let mut other =
            informed.transpose()?.flatten().unwrap_or_else(|| solver.random_start(fit.rank(), attempt, random));
        fit_roughly(solver, &mut other, observer)?;
        let congruence = match_of(&fit.factors, &other.factors, &[])?.weakest;
        if other.loss < fit.loss {
            *fit = other;
            nearest = congruence;
        } else {
            nearest = nearest.max(congruence);
        }
    }
    Ok(nearest)
}
