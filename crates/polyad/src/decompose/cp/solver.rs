//! From one start to a minimum.

use ndarray::{Array2, Axis, concatenate, s};
use polyad_linalg::{Real, cast};

use super::als::{Als, Factors, Objective};
use super::ao_admm::Multipliers;
use super::equations::rounding;
use super::passes::Reweight;
use super::problem::Problem;
use super::schedule::{AnnealedRidge, Extrapolation, REVIVING_SWEEPS, revived};
use crate::decompose::constraint::Constraints;
use crate::decompose::passes::typical_size;
use crate::score::running_scale::PER_DEVIATION;
use crate::score::{RunningScale, ScaleSums, Ties};
use crate::solve::random::{Random, normal, uniform};
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::runner::Runner;
use crate::tensor::{Cp, norm};
use crate::{Result, Tensor};

/// The default tolerance and cap. Most of a likelihood is noise that no model explains, so it needs a finer tolerance.
const TOLERANCE: f64 = 1e-6;
const LIKELIHOOD_TOLERANCE: f64 = 1e-8;
const CAP: usize = 1000;
/// An exact fit is done when a sweep moves it by this share of the tolerance, or by the second share of the data.
const EXACT_OF_TOLERANCE: f64 = 1e-3;
const FINEST: f64 = 1e-13;
/// The robust scale falls to at most this share of itself in a sweep, so that the fit can follow it down
/// (graduated non-convexity). It has settled when it changes by less than the second share.
const SLOWEST_FALL: f64 = 0.7;
const SETTLED_SCALE: f64 = 0.01;
/// The robust scale stays above this share of a typical value, and above so many rounding errors.
const LEAST_SCALE: f64 = 1e-9;
const ROUNDING_ERRORS: f64 = 30.0;
/// For a start that is already good, the scale takes so many steps at once, down to this share of a typical value.
const RESUMING_STEPS: usize = 10;
const RESUMING_SCALE: f64 = 1e-2;
/// Components that are added to a fitted model start with this share of the usual entries.
const ADDED_SIZE: f64 = 0.3;
/// Under a loss that needs a positive model, extrapolation at most halves an entry.
const POSITIVE_SHARE: f64 = 0.5;

/// A model on its way to a minimum, in the solver's units.
#[derive(Clone)]
pub struct Candidate {
    pub factors: Factors,
    /// If the fit resists outliers, the robust scale of its residuals.
    pub scale: Option<RunningScale>,
    /// What the model leaves, as a share of the data: the root of the relative loss or, if robust, the usual residual.
    pub loss: f64,
    ridge: AnnealedRidge,
}

impl Candidate {
    pub fn model(&self) -> Cp<f64> {
        Cp::normalized(self.factors.clone())
    }

    pub fn rank(&self) -> usize {
        self.factors[0].ncols()
    }
}

/// The data with the problem.
pub struct Solver<'a, T> {
    pub als: Als<'a, T>,
    pub problem: Problem,
    /// Whether to use momentum and the annealed ridge.
    pub accelerated: bool,
    /// The size of a typical value of the model, in the solver's units, and the loss's IRLS weight there.
    typical: f64,
    curvature: f64,
    /// The first guess of the robust scale, if the fit needs one.
    wide: Option<RunningScale>,
}

impl<'a, T: Real> Solver<'a, T> {
    pub fn new(data: &'a Tensor<'a, T>, problem: Problem, observer: &mut dyn Observer) -> Result<Self> {
        let traits = problem.loss.traits();
        let typical = match problem.resists_outliers() {
            _ if traits.degree.is_none() => 1.0,
            true => typical_size(data, observer)?,
            false => data.norm() / (data.count() as f64).sqrt(),
        };
        let runner = Runner::around(data, typical);
        let units = runner.reading.scale;
        let typical = if typical > 0.0 { typical * units } else { 1.0 };
        let curvature = problem.loss.entrywise(1.0).irls_weight(typical, typical);
        let wide = match problem.resists_outliers() {
            false => None,
            true if traits.is_additive => {
                let wide = RunningScale::wide(typical, &Ties::of_data(data, units, observer)?);
                Some(if problem.loss.is_squares() { wide } else { wide.level_free(0.0) })
            }
            true => {
                let dispersion = if traits.has_unit_dispersion { units.sqrt() } else { 0.0 };
                Some(RunningScale::wide(typical * curvature.sqrt(), &Ties::NONE).level_free(dispersion))
            }
        };
        let als = Als::new(runner, problem.loss, problem.robust);
        Ok(Self { als, problem, accelerated: true, typical, curvature, wide })
    }

    pub fn data(&self) -> &'a Tensor<'a, T> {
        self.als.runner.data
    }

    /// What the data is multiplied by, to bring it into the solver's units.
    pub fn units(&self) -> f64 {
        self.als.runner.reading.scale
    }

    /// The norm of the residuals of a candidate that has this `loss`.
    pub fn residual_norm(&self, loss: f64) -> f64 {
        loss * self.typical * (self.data().count() as f64).sqrt()
    }

    /// A typical entry of a balanced factor.
    fn entry(&self, rank: usize) -> f64 {
        (self.typical / (rank as f64).sqrt()).powf(1.0 / self.data().shape().len() as f64)
    }

    /// What a strength of a penalty of this degree is multiplied by, to bring it into the solver's units.
    fn strength_units(&self, degree: i32) -> f64 {
        let loss_degree = self.problem.loss.traits().degree.unwrap_or(0);
        self.units().powi(loss_degree - degree) / self.data().weight_unit().unwrap_or(1.0)
    }

    /// The strength, in the data's units, at which a penalty of this degree is as steep as the loss at the zero model.
    pub fn unit_strength(&self, degree: i32, rank: usize) -> f64 {
        let weight = self.typical * (self.data().entries() as f64 / rank as f64).sqrt();
        self.curvature * self.data().fraction() * weight.powi(2 - degree) / self.strength_units(degree)
    }

    fn random_factors(&self, rank: usize, size: f64, random: &mut Random) -> Factors {
        // A start of mixed signs is all but orthogonal to a sparse tensor.
        let is_positive = |mode: usize| self.problem.constraints.is_nonnegative(mode) || self.data().is_sparse();
        let draw = |(mode, &rows): (usize, &usize)| match is_positive(mode) {
            true => uniform((rows, rank), random) * size,
            false => normal((rows, rank), random) * size,
        };
        self.data().shape().iter().enumerate().map(draw).collect()
    }

    pub fn start_from(&self, factors: Factors) -> Candidate {
        Candidate { factors, scale: self.wide, loss: f64::INFINITY, ridge: AnnealedRidge::default() }
    }

    /// A start that is already good. Its robust scale is measured first, so that the outliers get no chance to spoil it.
    pub fn resume(&mut self, factors: Factors, observer: &mut dyn Observer) -> Result<Candidate> {
        let mut candidate = self.start_from(factors);
        if let Some(scale) = &mut candidate.scale {
            for _ in 0..RESUMING_STEPS {
                scale.update(self.reweight(&candidate.factors, *scale, observer)?, 0.0, RESUMING_SCALE);
            }
        }
        Ok(candidate)
    }

    /// Random factors, with the caller's columns in their places.
    pub fn random_start(&self, rank: usize, attempt: usize, random: &mut Random) -> Candidate {
        let mut factors = self.random_factors(rank, self.entry(rank), random);
        self.put_all_given(&mut factors);
        let ridge = AnnealedRidge::KINDS[attempt % AnnealedRidge::KINDS.len()];
        Candidate {
            ridge: if self.accelerated && !self.data().has_absent_zeros() { ridge } else { AnnealedRidge::default() },
            ..self.start_from(factors)
        }
    }

    /// Turns the first columns of each factor to all those that the caller gave.
    pub fn put_all_given(&self, factors: &mut Factors) {
        for (mode, factor) in factors.iter_mut().enumerate() {
            self.put_given(factor, mode, 0..self.problem.given.columns(mode));
        }
    }

    /// Turns these columns of `factor` to the directions that the caller gave them. Their lengths stay.
    fn put_given(&self, factor: &mut Array2<f64>, mode: usize, components: impl Iterator<Item = usize>) {
        let Some(given) = &self.problem.given.factors[mode] else { return };
        for component in components {
            let given = given.column(component);
            let length = norm(&factor.column(component)).max(f64::EPSILON * self.entry(factor.ncols()));
            factor.slice_mut(s![.., component]).assign(&(&given / norm(&given).max(f64::MIN_POSITIVE) * length));
        }
    }

    /// `candidate` with small random components added.
    pub fn widened(&self, candidate: &Candidate, rank: usize, random: &mut Random) -> Candidate {
        let added = self.random_factors(rank - candidate.rank(), ADDED_SIZE * self.entry(rank), random);
        let join = |(old, new): (&Array2<f64>, Array2<f64>)| {
            concatenate![Axis(1), *old, new].as_standard_layout().into_owned()
        };
        let factors = candidate.factors.iter().zip(added).map(join).collect();
        // What the old rank called outliers may be the new components.
        let scale = candidate.scale.map(|scale| scale.times(2.0));
        Candidate { factors, scale, ..candidate.clone() }
    }

    /// One pass that measures the residuals against `scale` and, in a robust fit, sets the IRLS weights by them.
    fn reweight(&mut self, factors: &Factors, scale: RunningScale, observer: &mut dyn Observer) -> Result<ScaleSums> {
        let factors = factors.iter().map(|factor| cast(factor)).collect();
        let Problem { loss, robust, .. } = self.problem;
        self.als.runner.run(&Reweight { factors, inner: self.als.inner(), scale, loss, robust }, observer)
    }

    /// Where a sweep starts: ahead of the candidate, and with the fixed columns as they were given.
    fn looking_ahead(&self, candidate: &Candidate, extrapolation: &Extrapolation, reviving: Option<f64>) -> Factors {
        let share = if self.problem.loss.traits().needs_positive_model { POSITIVE_SHARE } else { 0.0 };
        let mut factors = match self.accelerated {
            true => extrapolation
                .ahead(&candidate.factors, |mode| self.problem.constraints.is_nonnegative(mode).then_some(share)),
            false => candidate.factors.clone(),
        };
        let may_vanish = candidate.ridge.share > 0.0 || self.problem.has_nonnegative_mode();
        if let Some(residual) = reviving.filter(|_| self.accelerated && may_vanish) {
            factors = revived(factors, residual);
        }
        for (mode, factor) in factors.iter_mut().enumerate() {
            self.put_given(factor, mode, self.problem.given.fixed[mode].iter().copied());
        }
        factors
    }

    /// The ridge on all factors, given the variance of the noise and the annealed share.
    fn ridge(&self, rank: usize, variance: f64, annealed: f64) -> f64 {
        let data = self.data();
        // Entries without weight constrain nothing. A ridge floor at the level of rounding keeps the model finite there.
        let floor = if data.is_uniform() && !self.problem.robust { 0.0 } else { rounding::<T>() };
        let longest = data.shape()[self.als.inner()];
        let per_row = self.typical.powi(2) * data.count() as f64 / (rank * longest) as f64;
        self.curvature * (self.problem.prior * variance + (annealed + floor) * per_row) / self.entry(rank).powi(2)
            + self.problem.loss.traits().ridge
    }

    /// What the tolerance is a share of, when a model leaves `left` of the `total` sum of squares. The best model of
    /// scattered events may explain a very small share of them, and must be found all the same.
    fn at_stake(&self, left: f64, total: f64) -> f64 {
        let is_scattered = self.data().has_absent_zeros() && self.problem.loss.is_squares() && !self.problem.robust;
        if is_scattered { left.min(total - left) } else { left }
    }

    /// Sweeps until the fall of the error still to come is below the tolerance times the error, or the fit is exact.
    pub fn descend(
        &mut self,
        candidate: &mut Candidate,
        stopping: &Stopping,
        observer: &mut dyn Observer,
    ) -> Result<Report> {
        let count = self.data().count() as f64;
        let total = self.typical.powi(2) * count;
        let tolerance = stopping.tolerance.unwrap_or(if self.problem.loss.traits().is_additive {
            TOLERANCE
        } else {
            LIKELIHOOD_TOLERANCE
        });
        let finest = (EXACT_OF_TOLERANCE * tolerance).max(FINEST).max(4.0 * T::EPSILON);
        let constraints: Constraints = (self.problem.constraints)
            .with_strengths(|_, own| Some(own.strength()? * self.strength_units(own.operator().degree())));
        let fixed = self.problem.given.fixed.clone();
        let mut extrapolation = Extrapolation::new(&candidate.factors);
        let mut multipliers = vec![Multipliers::default(); fixed.len()];
        let typical = self.typical;
        let curvature = self.curvature;
        let deviation_of = |scale: RunningScale| scale.at(typical) / curvature.sqrt();
        let mut variance = candidate.scale.map_or(typical * candidate.loss, deviation_of).min(typical).powi(2);
        let mut sweeps = 0;
        let mut settled_sweeps = 0;
        stopping.iterate(CAP, observer, |observer| {
            let reviving = (sweeps < REVIVING_SWEEPS).then(|| (variance * count).sqrt());
            let start = self.looking_ahead(candidate, &extrapolation, reviving);
            sweeps += 1;
            let mut scale_change = 0.0;
            if let Some(scale) = &mut candidate.scale {
                let sums = self.reweight(&start, *scale, observer)?;
                scale_change = scale.update(sums, SLOWEST_FALL, LEAST_SCALE.max(ROUNDING_ERRORS * T::EPSILON));
                candidate.loss = sums.usual_residual(self.data().stored() as f64);
            }
            let objective = Objective {
                loss: self.problem.loss,
                deviation: candidate.scale.map_or(1.0, |scale| scale.at(typical) / PER_DEVIATION),
                constraints: &constraints,
                fixed: &fixed,
                ridge: self.ridge(candidate.rank(), variance, candidate.ridge.share),
            };
            let mut factors = start.clone();
            let swept = self.als.sweep(&mut factors, &objective, &mut multipliers, observer)?;
            let before = std::mem::replace(&mut candidate.factors, Cp::normalized(factors).balanced());
            let gain = swept.moved / curvature * extrapolation.follow(&start, &candidate.factors, before)?;

            let left = swept.left / curvature;
            candidate.ridge.decay(left / total);
            variance = left / count;
            let error = candidate.scale.map_or(variance.sqrt(), deviation_of) / typical;
            if candidate.scale.is_none() {
                candidate.loss = error;
            }
            let allowed =
                (2.0 * tolerance * self.at_stake(left, total).max(T::EPSILON * total)).max(finest * finest * total);
            let is_settled = candidate.ridge.is_off() && scale_change < SETTLED_SCALE && gain <= allowed;
            settled_sweeps = if is_settled { settled_sweeps + 1 } else { 0 };
            Ok(Step { error, converged: settled_sweeps >= 2 })
        })
    }

    /// Runs `work` on another problem of the same loss.
    pub fn with_problem<R>(&mut self, problem: Problem, work: impl FnOnce(&mut Self) -> R) -> R {
        let own = std::mem::replace(&mut self.problem, problem);
        let result = work(self);
        self.problem = own;
        result
    }
}
