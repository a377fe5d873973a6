//! From one start to a minimum: sweeps with momentum, a ridge that fades, and weights that tighten.

use ndarray::{Array2, Axis, concatenate};
use polyad_linalg::Real;

use super::als::{Als, Factors};
use crate::decompose::typical_size;
use crate::score::Spread;
use crate::solve::random::{Random, normal, uniform};
use crate::solve::{Momentum, Observer, Report, Step, Stopping};
use crate::tensor::runner::Runner;
use crate::tensor::{Cp, inner};
use crate::{Result, Tensor};

/// The default tolerance and cap.
pub const TOLERANCE: f64 = 1e-6;
const CAP: usize = 1000;
/// Sweeps during which a component that has vanished is given another chance.
const YOUTH: usize = 30;

/// A model on its way to a minimum, in the solver's units.
#[derive(Clone)]
pub struct Candidate {
    pub factors: Factors,
    /// In a robust fit, how far sound entries lie from the model.
    pub spread: Option<Spread>,
    /// What the model leaves, as a share of the data: the relative error or, if robust, the mean absolute one.
    pub loss: f64,
    /// A ridge, as a share of a component's energy, that falls by `fade` with each sweep. It lets a random start find the large components first.
    fading: f64,
    fade: f64,
}

impl Candidate {
    pub fn model(&self) -> Cp<f64> {
        Cp::normalized(self.factors.clone())
    }

    pub fn rank(&self) -> usize {
        self.factors[0].ncols()
    }
}

/// The data, the loss and the constraint.
pub struct Solver<'a, T> {
    pub als: Als<'a, T>,
    pub robust: bool,
    /// The size of a typical value, in the solver's units.
    pub typical: f64,
    /// Whether to use momentum and the fading ridge.
    pub accelerated: bool,
    /// A lasting ridge, in units of noise² / (a typical entry of a factor)².
    pub shrinkage: f64,
}

impl<'a, T: Real> Solver<'a, T> {
    pub fn new(data: &'a Tensor<'a, T>, robust: bool, nonnegative: bool, observer: &mut dyn Observer) -> Result<Self> {
        let typical = if robust { typical_size(data, observer)? } else { data.norm() / (data.count() as f64).sqrt() };
        let runner = Runner::around(data, typical);
        let typical = if typical > 0.0 { typical * runner.reading.scale } else { 1.0 };
        Ok(Self { als: Als::new(runner, robust, nonnegative), robust, typical, accelerated: true, shrinkage: 0.0 })
    }

    pub fn data(&self) -> &'a Tensor<'a, T> {
        self.als.runner.data
    }

    pub fn scale(&self) -> f64 {
        self.als.runner.reading.scale
    }

    /// A typical entry of a balanced factor.
    fn entry(&self, rank: usize) -> f64 {
        (self.typical / (rank as f64).sqrt()).powf(1.0 / self.data().shape().len() as f64)
    }

    fn random_factors(&self, rank: usize, size: f64, random: &mut Random) -> Factors {
        let draw = |&rows: &usize| {
            size * if self.als.nonnegative { uniform((rows, rank), random) } else { normal((rows, rank), random) }
        };
        self.data().shape().iter().map(draw).collect()
    }

    pub fn start_from(&self, factors: Factors) -> Candidate {
        Candidate {
            factors,
            spread: self.robust.then(|| Spread::wide(self.typical)),
            loss: f64::INFINITY,
            fading: 0.0,
            fade: 0.0,
        }
    }

    /// A start that is already good. Its spread is measured first, so that the outliers get no chance to spoil it.
    pub fn resume(&mut self, factors: Factors, observer: &mut dyn Observer) -> Result<Candidate> {
        let mut candidate = self.start_from(factors);
        if let Some(spread) = &mut candidate.spread {
            for _ in 0..10 {
                spread.update(self.als.reweigh(&candidate.factors, *spread, observer)?, 0.0, 1e-2);
            }
        }
        Ok(candidate)
    }

    /// Odd attempts let their ridge fade slowly, which takes longer but finds weak components more often.
    pub fn random_start(&self, rank: usize, attempt: usize, random: &mut Random) -> Candidate {
        let fading = if self.accelerated { [0.01, 0.1][attempt % 2] } else { 0.0 };
        Candidate {
            fading,
            fade: [0.5, 0.75][attempt % 2],
            ..self.start_from(self.random_factors(rank, self.entry(rank), random))
        }
    }

    /// `candidate` with small random components added.
    pub fn widened(&self, candidate: &Candidate, rank: usize, random: &mut Random) -> Candidate {
        let extra = self.random_factors(rank - candidate.rank(), 0.3 * self.entry(rank), random);
        let factors = candidate
            .factors
            .iter()
            .zip(extra)
            .map(|(old, new)| concatenate![Axis(1), *old, new].as_standard_layout().into_owned())
            .collect();
        // What the old rank called outliers may be the new components.
        let spread = candidate.spread.map(|spread| spread.times(2.0, 0.0));
        Candidate { factors, spread, ..candidate.clone() }
    }

    /// Sweeps until the fall of the error still to come is below the tolerance times the error, or the fit is exact.
    pub fn descend(
        &mut self,
        candidate: &mut Candidate,
        stopping: &Stopping,
        observer: &mut dyn Observer,
    ) -> Result<Report> {
        let (count, rank, tolerance) =
            (self.data().count() as f64, candidate.rank(), stopping.tolerance.unwrap_or(TOLERANCE));
        let (energy, entry) = (self.typical.powi(2) * count, self.entry(rank));
        let longest = self.data().shape().iter().max().map_or(1.0, |&size| size as f64);
        let finest = (1e-3 * tolerance).max(1e-13).max(4.0 * T::EPSILON);
        // Entries without weight constrain nothing; a ridge at the level of rounding keeps the model finite there.
        let leash = if self.data().is_complete() && !self.robust { 0.0 } else { (4.0 * T::EPSILON).max(1e-12) };
        let mut momentum = Extrapolation::new(&candidate.factors);
        let (mut noise, mut calm, mut sweeps) = (
            (candidate
                .spread
                .map_or(self.typical * candidate.loss, |spread| spread.at(self.typical))
                .min(self.typical))
            .powi(2),
            0,
            0,
        );
        stopping.iterate(CAP, observer, |observer| {
            let mut factors = if self.accelerated {
                momentum.ahead(&candidate.factors, self.als.nonnegative)
            } else {
                candidate.factors.clone()
            };
            if self.accelerated && sweeps < YOUTH && (candidate.fading > 0.0 || self.als.nonnegative) {
                factors = revived(factors, 1e-3 * (noise * count).sqrt());
            }
            sweeps += 1;
            let mut tightening = 0.0;
            if let Some(spread) = &mut candidate.spread {
                let sums = self.als.reweigh(&factors, *spread, observer)?;
                tightening = spread.update(sums, 0.7, (30.0 * T::EPSILON).max(1e-9));
                candidate.loss = sums.absolute / count;
            }
            let ridge = (self.shrinkage * noise + (candidate.fading + leash) * energy / (rank as f64 * longest))
                / entry.powi(2);
            let start = factors.clone();
            let swept = self.als.sweep(&mut factors, ridge, observer)?;
            let factors = Cp::normalized(factors).balanced();
            let travelled =
                momentum.follow(&start, &factors, std::mem::replace(&mut candidate.factors, factors.clone()))?;
            candidate.fading =
                if candidate.fading > 1e-3 * swept.left / energy { candidate.fade * candidate.fading } else { 0.0 };
            noise = swept.left / count;
            let error = candidate.spread.map_or(noise.sqrt(), |spread| spread.at(self.typical)) / self.typical;
            if !self.robust {
                candidate.loss = error;
            }

            let allowed = (2.0 * tolerance * swept.left.max(T::EPSILON * energy)).max(finest * finest * energy);
            let settled = candidate.fading < 1e-12 && tightening < 0.01 && swept.moved * travelled <= allowed;
            calm = if settled { calm + 1 } else { 0 };
            Ok(Step { error, converged: calm >= 2 })
        })
    }
}

/// The factors with no component smaller than `least`. A ridge or a constraint can drive one to zero, where it would stay.
pub fn revived(factors: Factors, least: f64) -> Factors {
    let mut model = Cp::normalized(factors);
    model.weights.mapv_inplace(|weight| weight.max(least));
    for mut column in model.factors.iter_mut().flat_map(|factor| factor.columns_mut()) {
        if column.iter().all(|&value| value == 0.0) {
            let even = (column.len() as f64).sqrt().recip();
            column.fill(even);
        }
    }
    model.balanced()
}

/// Nesterov's extrapolation, restarted whenever a sweep pulls against it (O'Donoghue and Candès 2015).
struct Extrapolation {
    before: Factors,
    momentum: Momentum,
}

impl Extrapolation {
    fn new(factors: &Factors) -> Self {
        Self { before: factors.clone(), momentum: Momentum::default() }
    }

    fn ahead(&self, factors: &Factors, nonnegative: bool) -> Factors {
        let (weight, least) = (self.momentum.weight(), if nonnegative { 0.0 } else { f64::MIN });
        let extrapolated = |(now, before): (&Array2<f64>, &Array2<f64>)| {
            (now * (1.0 + weight) - before * weight).mapv_into(|value| value.max(least))
        };
        factors.iter().zip(&self.before).map(extrapolated).collect()
    }

    /// Takes note of a sweep from `start` to `reached`. Returns how many sweeps' worth of gain the momentum made of it.
    fn follow(&mut self, start: &Factors, reached: &Factors, before: Factors) -> Result<f64> {
        let (mut along, mut pull) = (0.0, f64::MIN_POSITIVE);
        for ((start, reached), before) in start.iter().zip(reached).zip(&before) {
            let step = reached - start;
            (along, pull) = (along + inner(&step, &(reached - before))?, pull + inner(&step, &step)?);
        }
        self.before = before;
        self.momentum.advance(along > 0.0);
        Ok((along / pull).abs().max(1.0))
    }
}
