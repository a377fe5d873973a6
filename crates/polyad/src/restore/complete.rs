//! Completion by the sum of nuclear norms (Liu, Musialski, Wonka and Ye 2009, 2013).
//!
//! All six methods aim at min Σₙ αₙ‖X₍ₙ₎‖_* with X equal to the data where that is observed. Each iteration
//! shrinks the singular values of every unfolding by a threshold and averages the results. They differ in what
//! is shrunk, and in whether the threshold stays (a relaxed problem) or falls to zero (the exact one).

use ndarray::{ArrayD, Zip};
use polyad_linalg::{Real, fused, threads};
use serde::{Deserialize, Serialize};

use super::blank_empty_slices;
use super::shrink::shrunk;
use crate::error::ensure;
use crate::solve::{Momentum, Observer, Report, Step, Stopping, check};
use crate::tensor::{inner, norm};
use crate::{Observed, Result};

/// The defaults of [`CompleteOptions`].
const RELAXATION: f64 = 2e-3;
const TOLERANCE: f64 = 1e-6;
const ITERATIONS: usize = 2000;
/// The threshold to start from, as a share of the data's norm. Empirical.
const FIRST_THRESHOLD: f64 = 0.05;
/// For the exact problem it falls to this share of the tolerance, but no lower than √ε, which is what the Gram matrix of
/// an unfolding resolves.
const LAST_THRESHOLD: f64 = 0.1;
const LEAST_THRESHOLD: f64 = 1e-8;

/// The continuation: the threshold is multiplied by `rate` when the change is within `patience` times the gap.
struct Schedule {
    patience: f64,
    rate: f64,
}

impl Schedule {
    /// The values are empirical.
    fn of(method: CompleteMethod) -> Self {
        match method {
            CompleteMethod::Halrtc => Self { patience: 1.0, rate: 0.85 },
            CompleteMethod::SilrtcExact => Self { patience: 0.01, rate: 0.7 },
            _ => Self { patience: 0.05, rate: 0.7 },
        }
    }
}

/// The members of the family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompleteMethod {
    /// The 2009 method: block coordinate descent, relaxed between the unfoldings and towards the data.
    Lrtc,
    /// Block coordinate descent on the relaxed problem.
    Silrtc,
    /// The same without relaxation: the threshold falls as the iterates settle.
    SilrtcExact,
    /// Nesterov's accelerated gradient on the smoothed norms.
    Falrtc,
    /// The same without relaxation.
    FalrtcExact,
    /// ADMM on the exact problem.
    #[default]
    Halrtc,
}

/// Options of [`complete`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompleteOptions {
    /// The method.
    pub method: CompleteMethod,
    /// The weight of each mode's norm. Unset, it is the root of the shorter side of its unfolding.
    pub alpha: Option<Vec<f64>>,
    /// For the relaxed methods, the threshold as a share of the data's norm; 0.002 if unset.
    pub relaxation: Option<f64>,
    /// By default, a tolerance of 1e-6 of the tensor and at most 2,000 iterations.
    pub stopping: Stopping,
}

/// A tensor with its holes filled.
#[derive(Clone, Debug, PartialEq)]
pub struct Completed<T> {
    /// The observed values exactly as they were, and the holes filled.
    pub tensor: ArrayD<T>,
    /// The history is the relative change in each iteration. The error on the observed entries is zero.
    pub report: Report,
}

/// The iterates, in units of the data's norm.
struct State {
    method: CompleteMethod,
    /// The data, with NaN in its holes.
    known: ArrayD<f64>,
    /// The modes that count, and each one's threshold relative to the common one.
    modes: Vec<(usize, f64)>,
    threshold: f64,
    filled: ArrayD<f64>,
    /// The tensor whose unfoldings are shrunk next.
    target: ArrayD<f64>,
    /// ADMM's multipliers, times the threshold.
    multipliers: Vec<ArrayD<f64>>,
    momentum: Momentum,
}

impl State {
    /// One iteration. Returns the change of the tensor, and how far the shrunk unfoldings are from it.
    fn step(&mut self, observer: &mut dyn Observer) -> Result<(f64, f64)> {
        use CompleteMethod::{Falrtc, FalrtcExact, Halrtc, Lrtc};
        let shrink = |(position, &(mode, weight)): (usize, &(usize, f64))| match self.multipliers.get(position) {
            Some(multiplier) => shrunk((&self.target + multiplier).view(), mode, weight * self.threshold),
            None => shrunk(self.target.view(), mode, weight * self.threshold),
        };
        let parts: Vec<ArrayD<f64>> = threads::map(self.modes.iter().enumerate(), shrink, &mut || check(observer))?
            .into_iter()
            .collect::<Result<_>>()?;
        // ADMM's multipliers add up to zero on the holes, so they drop out of this mean.
        let mut mean = ArrayD::zeros(self.known.raw_dim());
        let share = 1.0 / parts.len() as f64;
        parts.iter().for_each(|part| mean.scaled_add(share, part));
        let filled =
            Zip::from(&self.known).and(&mean).map_collect(|&known, &mean| if known.is_nan() { mean } else { known });
        let change = &filled - &self.filled;
        let mut gap = 0.0;
        for (position, mut part) in parts.into_iter().enumerate() {
            part -= &filled;
            gap += share * norm(&part).powi(2);
            self.multipliers.get_mut(position).into_iter().for_each(|multiplier| *multiplier -= &part);
        }
        match self.method {
            Lrtc => self.target = (mean + &filled) * 0.5,
            Falrtc | FalrtcExact => {
                self.target -= &filled;
                self.momentum.advance(inner(&self.target, &change)? <= 0.0);
                self.target = &change * self.momentum.weight() + &filled;
            }
            Halrtc | CompleteMethod::Silrtc | CompleteMethod::SilrtcExact => self.target.assign(&filled),
        }
        self.filled = filled;
        Ok((norm(&change), gap.sqrt()))
    }

    /// Lowers the threshold towards `least`, once the tensor has nearly stopped moving at the present one.
    fn tighten(&mut self, change: f64, gap: f64, least: f64) {
        let Schedule { patience, rate } = Schedule::of(self.method);
        if change <= patience * gap {
            let next = (rate * self.threshold).max(least);
            self.multipliers.iter_mut().for_each(|multiplier| *multiplier *= next / self.threshold);
            self.threshold = next;
        }
    }
}

/// Fills the holes so that the tensor's unfoldings have the lowest nuclear norms. It needs no rank.
///
/// Observed values are trusted as they are; [`repair`](super::repair) is for data with noise or errors. The work is
/// in double precision, on about 2N + 5 copies of a tensor of order N.
///
/// # Errors
/// If the options cannot be used.
pub fn complete<T: Real>(
    data: &Observed<T>,
    options: &CompleteOptions,
    observer: &mut dyn Observer,
) -> Result<Completed<T>> {
    use CompleteMethod::{Falrtc, Halrtc, Lrtc, Silrtc};
    let CompleteOptions { method, alpha, relaxation, stopping } = options;
    let shape = data.shape();
    stopping.validate()?;
    let short_side = |&size: &usize| size.min(data.entries() / size);
    let ranked = shape.iter().any(|size| short_side(size) > 1);
    ensure!(ranked || data.is_complete(), "an array of shape {shape:?} has no second mode to fill its holes from");
    let default =
        shape.iter().map(|size| if short_side(size) > 1 || !ranked { (short_side(size) as f64).sqrt() } else { 0.0 });
    let alpha = alpha.clone().unwrap_or_else(|| default.collect());
    let total: f64 = alpha.iter().sum();
    ensure!(
        alpha.len() == shape.len(),
        "alpha needs one weight for each of the {} modes, not {}",
        shape.len(),
        alpha.len()
    );
    ensure!(
        alpha.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite(),
        "alpha must be finite, not negative and not all zero"
    );
    let relaxed = matches!(method, Lrtc | Silrtc | Falrtc);
    let tolerance = stopping.tolerance.unwrap_or(TOLERANCE);
    ensure!(relaxed || relaxation.is_none(), "only lrtc, silrtc and falrtc take a relaxation");
    ensure!(relaxation.is_none_or(|share| share > 0.0 && share < 1.0), "the relaxation must lie between 0 and 1");

    let mut tensor = data.with_nan(0..shape[0]);
    let mut report = Report::default();
    if !data.is_complete() {
        let unit = (data.norm() / data.fraction().sqrt()).clamp(f64::MIN_POSITIVE, f64::MAX);
        let known = tensor.mapv(|value| value.wide() / unit);
        let mean = known.fold(0.0, |sum, &value| sum + fused::or_zero(value)) / data.count() as f64;
        let filled = known.mapv(|value| if value.is_nan() { mean } else { value });
        let counted = alpha.iter().filter(|&&weight| weight > 0.0).count();
        let modes = alpha
            .iter()
            .map(|weight| weight * counted as f64 / total)
            .enumerate()
            .filter(|&(_, weight)| weight > 0.0)
            .collect();
        let multipliers = (0..if *method == Halrtc { counted } else { 0 }).map(|_| ArrayD::zeros(shape)).collect();
        let least =
            if relaxed { relaxation.unwrap_or(RELAXATION) } else { (LAST_THRESHOLD * tolerance).max(LEAST_THRESHOLD) };
        let mut state = State {
            method: *method,
            known,
            modes,
            threshold: least.max(FIRST_THRESHOLD),
            target: filled.clone(),
            filled,
            multipliers,
            momentum: Momentum::default(),
        };
        report = stopping.iterate(ITERATIONS, observer, |observer| {
            let (change, gap) = state.step(observer)?;
            let converged = change <= tolerance && (state.threshold <= least || gap <= tolerance);
            state.tighten(change, gap, least);
            Ok(Step { error: change, converged })
        })?;
        tensor.zip_mut_with(&state.filled, |value, filled| {
            *value = if value.is_nan() { T::of(filled * unit) } else { *value }
        });
    }
    blank_empty_slices(&mut tensor, data, &mut report);
    Ok(Completed { tensor, report })
}
