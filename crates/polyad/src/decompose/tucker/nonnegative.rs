//! Non-negative Tucker.
//!
//! The data enters only through small targets. The first is the unconstrained fit (Zhou, Cichocki, Zhao and Xie 2015).
//! Each later one is the model plus a gradient step, which takes one pass and has twice the ranks. Between passes, HALS
//! updates the factors and ADMM the core, at a cost that does not depend on the number of entries.

use ndarray::{Array1, Array2, ArrayD, ArrayViewD, Axis, Zip};
use polyad_linalg::{Cholesky, Real, eigh, gram, multiply};

use super::descent::{Downhill, IDLE};
use super::finish::Solved;
use super::penalty::STABLE_STEP;
use super::tangent::Point;
use crate::decompose::nnls::hals;
use crate::decompose::rank::Ranks;
use crate::decompose::start::Given;
use crate::error::ensure;
use crate::score::OutlierRule;
use crate::solve::random::{Stream, seeded, uniform};
use crate::solve::{Loss, Momentum, Observer, Report, Step, Stopping, check};
use crate::tensor::product::times_each;
use crate::tensor::runner::Runner;
use crate::tensor::{Tucker, inner, norm, unfolded};
use crate::{Result, Tensor};

const TOLERANCE: f64 = 1e-4;
const CAP: usize = 1000;
/// A fit that leaves this share of the model's norm is exact, for a method that converges as slowly as this.
const EXACT: f64 = 1e-6;

// These were tuned on planted non-negative tensors.
/// So many starts take so many sweeps before they are compared.
const STARTS: usize = 4;
const STARTING_SWEEPS: usize = 40;
/// The sweeps between two passes, and the most such rounds that are spent on the first target.
const SWEEPS: usize = 20;
const FIRST_ROUNDS: usize = 100;
/// Iterations of ADMM in one update of the core.
const CORE_ITERATIONS: usize = 8;
/// An eigenvalue of a factor's Gram matrix counts as at least this, for the choice of ADMM's ρ.
const LEAST_EIGENVALUE: f64 = 1e-4;

/// What must not be negative.
pub struct Signs {
    factors: Vec<bool>,
    pub core: bool,
}

impl Signs {
    pub fn new(modes: &[usize], ranks: &Ranks) -> Result<Self> {
        let factors: Vec<bool> = (0..ranks.len()).map(|mode| modes.contains(&mode)).collect();
        let core = ranks.iter().zip(&factors).all(|(rank, &nonnegative)| nonnegative || rank.is_none());
        let whole = modes.iter().find(|&&mode| ranks[mode].is_none());
        ensure!(
            core || whole.is_none(),
            "mode {} is left whole, so it has no factor to keep non-negative",
            whole.unwrap_or(&0)
        );
        Ok(Self { factors, core })
    }
}

fn times_all(tensor: ArrayViewD<f64>, matrices: &[Option<Array2<f64>>], skipped: Option<usize>) -> ArrayD<f64> {
    times_each(tensor, |mode| matrices[mode].as_ref().filter(|_| Some(mode) != skipped).map(|own| own.view()))
        .into_owned()
}

/// A non-negative model on its way to a target. Its free columns have unit length.
#[derive(Clone)]
struct Approximation<'a> {
    model: Tucker<f64>,
    before: Tucker<f64>,
    momentum: Momentum,
    signs: &'a Signs,
    given: &'a Given,
}

impl<'a> Approximation<'a> {
    fn new(model: Tucker<f64>, signs: &'a Signs, given: &'a Given, target: &Tucker<f64>) -> Result<Self> {
        let mut own = Self { before: model.clone(), model, momentum: Momentum::default(), signs, given };
        own.normalize();
        own.update_core(target)?;
        own.before = own.model.clone();
        Ok(own)
    }

    fn free_modes(&self) -> Vec<usize> {
        self.model.factored_modes().into_iter().filter(|&mode| self.given.fixed[mode].is_empty()).collect()
    }

    /// For each mode, AᵀA of the model's factor A, and AᵀB with the target's factor B.
    fn products(&self, target: &Tucker<f64>) -> [Vec<Option<Array2<f64>>>; 2] {
        let modes = || 0..self.model.factors.len();
        let grams = modes().map(|mode| Some(gram(&self.model.factor(mode)?.t())));
        let crossed = modes().map(|mode| Some(multiply(&self.model.factor(mode)?.t(), &target.factor(mode)?)));
        [grams.collect(), crossed.collect()]
    }

    fn update_factor(&mut self, mode: usize, target: &Tucker<f64>) -> Result<()> {
        let [grams, crossed] = self.products(target);
        let core = unfolded(self.model.core.view(), mode);
        let against_core = |tensor: &ArrayD<f64>, matrices: &[Option<Array2<f64>>]| {
            multiply(&core, &unfolded(times_all(tensor.view(), matrices, Some(mode)).view(), mode).t())
        };
        let normal = against_core(&self.model.core, &grams);
        let mut right = multiply(&against_core(&target.core, &crossed), &target.factor(mode).expect("it is free").t());
        let factor = self.model.factors[mode].as_mut().expect("it is free");
        if self.signs.factors[mode] {
            right = hals(&factor.t().to_owned(), &normal, right);
        } else {
            Cholesky::ridged(&normal, 0.0)?.solve_rows(right.view_mut().reversed_axes());
        }
        factor.assign(&right.t());
        Ok(())
    }

    /// Moves the lengths of the free columns into the core. A column that has vanished becomes even.
    fn normalize(&mut self) {
        for mode in self.free_modes() {
            let factor = self.model.factors[mode].as_mut().expect("it is free");
            let even = (factor.nrows() as f64).sqrt().recip();
            for (mut column, mut slice) in
                factor.columns_mut().into_iter().zip(self.model.core.axis_iter_mut(Axis(mode)))
            {
                let length = norm(&column);
                column.mapv_inplace(|value| if length > 0.0 { value / length } else { even });
                slice *= length;
            }
        }
    }

    /// Updates the core, and returns the squared distance to the target less the target's own sum of squares.
    ///
    /// The normal matrix is the Kronecker product of the factors' Gram matrices, so their eigenvectors diagonalise it.
    fn update_core(&mut self, target: &Tucker<f64>) -> Result<f64> {
        let [grams, crossed] = self.products(target);
        let right = times_all(target.core.view(), &crossed, None);
        let mut eigenvalues = ArrayD::<f64>::ones(right.shape());
        let mut vectors = vec![None; grams.len()];
        let mut rho = 1.0;
        for (mode, gram) in grams.iter().enumerate().filter_map(|(mode, own)| Some((mode, own.as_ref()?))) {
            let spectrum = eigh(gram)?;
            let least = LEAST_EIGENVALUE * spectrum.values[0];
            rho *= spectrum.values.mapv(|value| value.max(least).ln()).mean().unwrap_or(0.0).exp();
            let slices = eigenvalues.axis_iter_mut(Axis(mode)).zip(&spectrum.values);
            slices.for_each(|(mut slice, value)| slice *= value.max(0.0));
            vectors[mode] = Some(spectrum.vectors);
        }
        let solve = |right: ArrayD<f64>, rho: f64| {
            let turned = times_each(right.view(), |mode| vectors[mode].as_ref().map(|own| own.t())).into_owned();
            times_all((turned / (&eigenvalues + rho)).view(), &vectors, None)
        };
        let core = &mut self.model.core;
        if self.signs.core {
            // At a minimum, the multipliers are the gradient wherever the core is zero.
            let downhill = &right - times_all(core.view(), &grams, None);
            let multiplier = |value: &f64, downhill: &f64| if *value > 0.0 { 0.0 } else { downhill.min(0.0) / rho };
            let mut multipliers = Zip::from(&*core).and(&downhill).map_collect(multiplier);
            for _ in 0..CORE_ITERATIONS {
                multipliers += &solve((&*core - &multipliers) * rho + &right, rho);
                *core = multipliers.mapv(|value| value.max(0.0));
                multipliers -= &*core;
            }
        } else {
            let rho = LEAST_EIGENVALUE * LEAST_EIGENVALUE * rho;
            *core = solve(&*core * rho + &right, rho);
        }
        inner(core, &(times_all(core.view(), &grams, None) - right * 2.0))
    }

    /// Takes so many sweeps with momentum. Returns the last result of [`Self::update_core`].
    fn improve(&mut self, target: &Tucker<f64>, sweeps: usize) -> Result<f64> {
        let mut distance = f64::INFINITY;
        for _ in 0..sweeps {
            let before = std::mem::replace(&mut self.before, self.model.clone());
            let weight = self.momentum.weight();
            let ahead = |nonnegative: bool| {
                let least = if nonnegative { 0.0 } else { f64::MIN };
                move |now: &mut f64, before: &f64| *now = (*now + weight * (*now - before)).max(least)
            };
            self.model.core.zip_mut_with(&before.core, ahead(self.signs.core));
            for mode in self.free_modes() {
                let factor = self.model.factors[mode].as_mut().expect("it is free");
                factor.zip_mut_with(&before.factor(mode).expect("it is free"), ahead(self.signs.factors[mode]));
            }
            self.free_modes().into_iter().try_for_each(|mode| self.update_factor(mode, target))?;
            self.normalize();
            let reached = self.update_core(target)?;
            self.momentum.advance(reached <= distance);
            distance = reached;
        }
        Ok(distance)
    }
}

/// The best non-negative approximation to `target` that some starts find, and its squared distance.
fn approximate<'a>(
    target: &Tucker<f64>,
    signs: &'a Signs,
    given: &'a Given,
    tolerance: f64,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Approximation<'a>, f64)> {
    let mut random = seeded(seed, Stream::Start);
    let total = norm(&target.core).powi(2);
    let is_given = |mode: &usize| given.factors[*mode].is_some();
    let starts = if target.factored_modes().iter().all(is_given) { 1 } else { STARTS };
    let mut candidates = Vec::new();
    for attempt in 0..starts {
        check(observer)?;
        let factor = |mode: usize| {
            let own = target.factor(mode)?;
            Some(match &given.factors[mode] {
                Some(factor) if signs.factors[mode] => factor.abs(),
                Some(factor) => factor.clone(),
                None if !signs.factors[mode] => own.to_owned(),
                None if attempt == 0 => own.abs(),
                None => uniform(own.dim(), &mut random),
            })
        };
        let factors = (0..target.factors.len()).map(factor).collect();
        let core = ArrayD::zeros(target.core.shape());
        let mut candidate = Approximation::new(Tucker { core, factors }, signs, given, target)?;
        candidates.push((total + candidate.improve(target, STARTING_SWEEPS)?, candidate));
    }
    let (mut distance, mut best) = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a start");
    for _ in 0..FIRST_ROUNDS {
        check(observer)?;
        let before = std::mem::replace(&mut distance, total + best.improve(target, SWEEPS)?);
        if (before - distance).abs() <= 2.0 * tolerance * before || distance <= EXACT * EXACT * total {
            break;
        }
    }
    Ok((best, distance.max(0.0)))
}

/// From the unconstrained fit to the non-negative one. If that was robust, this minimises Huber's loss.
pub fn solve<T: Real>(
    data: &Tensor<T>,
    unconstrained: Solved,
    signs: &Signs,
    given: &Given,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let tolerance = stopping.tolerance.unwrap_or(TOLERANCE);
    let Solved { scale, robust, .. } = unconstrained;
    let mut runner = Runner::around(data, 1.0);
    runner.reading.scale = scale;
    let size = norm(&unconstrained.model.core) * data.fraction().sqrt();
    let (mut best, distance) = approximate(&unconstrained.model, signs, given, tolerance, seed, observer)?;
    let mut loss = Downhill::SQUARES;
    if robust {
        let noise = OutlierRule::fit(data, Loss::Squares, &|at| unconstrained.at(at), observer)?.usual_scale();
        loss =
            Downhill { loss: Loss::Huber, deviation: (noise * scale).hypot((distance / data.entries() as f64).sqrt()) };
    }
    let mut gradient_at = |model: &Tucker<f64>, observer: &mut dyn Observer| -> Result<_> {
        let point = Point::new(model.clone().orthonormalized()?, given)?;
        let (downhill, squares) = point.tangent_of(&mut runner, &loss, observer)?;
        Ok((point, downhill, squares))
    };
    let (mut point, mut downhill, mut squares) = gradient_at(&best.model, observer)?;
    let mut step_size = (STABLE_STEP / data.densest_slice()).max(1.0);
    let mut idle = 0;
    let report = stopping.iterate(CAP, observer, |observer| {
        let mut target = point.plus(&downhill.clone().scaled(step_size));
        for mode in (0..target.factors.len()).filter(|&mode| best.model.factors[mode].is_none()) {
            target.expand(mode);
        }
        let mut next = best.clone();
        next.improve(&target, SWEEPS)?;
        let reached = gradient_at(&next.model, observer)?;
        idle = if (squares - reached.2).abs() <= 2.0 * tolerance * squares { idle + 1 } else { 0 };
        if reached.2 <= squares {
            (point, downhill, squares) = reached;
            best = next;
        } else {
            step_size /= 2.0;
            best.momentum = Momentum::default();
        }
        let error = squares.max(0.0).sqrt() / size.max(f64::MIN_POSITIVE);
        Ok(Step { error, converged: idle >= IDLE || error <= EXACT })
    })?;
    let modes = best.free_modes();
    Ok((Solved { robust, ..Solved::new(largest_first(best.model, &modes), scale) }, report))
}

/// The model with the components of these modes in falling order of their slices of the core.
fn largest_first(mut model: Tucker<f64>, modes: &[usize]) -> Tucker<f64> {
    for &mode in modes {
        let sizes: Array1<f64> = model.core.axis_iter(Axis(mode)).map(|slice| norm(&slice)).collect();
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        model.change_basis(mode, Array2::eye(order.len()).select(Axis(1), &order).view());
    }
    model
}
