//! Tucker with holes, weights or a start: Riemannian limited-memory BFGS among the tensors of one multilinear rank.
//!
//! Holes are never imputed. One iteration is one pass, and costs O(observed entries · rank).

use std::collections::VecDeque;

use ndarray::{Array1, Axis};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use super::finish::Solved;
use super::tangent::{Correction, Point, Shrink, Tangent};
use crate::Result;
use crate::solve::loss::linearize;
use crate::solve::{Loss, Observer, Report, Step, Stopping};
use crate::tensor::runner::Runner;
use crate::tensor::tile::{Tile, with_scratch};

const TOLERANCE: f64 = 1e-6;
const CAP: usize = 1000;
/// An exact fit is done when its error is this share of the tolerance.
const EXACT_OF_TOLERANCE: f64 = 1e-3;
/// A difference of sums of squares is good to so many rounding errors.
const ROUNDING_ERRORS: f64 = 16.0;
/// It stops after so many iterations in a row that gain less than the tolerance.
pub const IDLE: usize = 3;
/// Pairs of steps and changes of gradient that are remembered. A pair with a smaller cosine would spoil the curvature.
const MEMORY: usize = 6;
const LEAST_COSINE: f64 = 1e-8;
/// The line search tries so many steps, each shorter by a factor within these bounds (Nocedal and Wright 2006, §3.5).
const BACKTRACKS: usize = 8;
const SHORTENING: [f64; 2] = [0.1, 0.5];
/// The preconditioner lengthens the step of a slice with few entries at most so many times.
const MOST_LENGTHENING: f64 = 10.0;

/// The correction of a smooth loss is minus its weighted derivative: for squares, the residual.
#[derive(Clone, Serialize, Deserialize)]
pub struct Downhill {
    pub loss: Loss,
    /// The standard deviation of the noise, for Huber's loss.
    pub deviation: f64,
}

impl Downhill {
    pub const SQUARES: Self = Self { loss: Loss::Squares, deviation: 1.0 };
}

impl<T: Real> Correction<T> for Downhill {
    /// Twice the loss.
    type Sums = f64;
    const KEEPS: bool = false;

    fn correct(&self, tile: &Tile<T>, _: &mut Vec<f32>, fitted: &mut [T]) -> f64 {
        if self.loss.is_squares() && tile.weights.is_none() {
            return fused::residual(&tile.values, fitted);
        }
        with_scratch(|weights| {
            tile.entry_weights(&[], weights);
            2.0 * linearize(&*self.loss.entrywise(self.deviation), &tile.values, fitted, weights, true)
        })
    }

    fn add_squares(total: &mut f64, squares: f64) {
        *total += squares;
    }
}

struct Descent<'a, T> {
    runner: Runner<'a, T>,
    loss: Downhill,
    point: Point,
    /// The direction of steepest descent, and twice the loss: the sum of squared residuals.
    downhill: Tangent,
    squares: f64,
    history: VecDeque<(Tangent, Tangent)>,
}

impl<T: Real> Descent<'_, T> {
    /// `direction` with each slice's part divided by the share of that slice that is observed.
    fn preconditioned(&self, direction: Tangent) -> Tangent {
        let data = self.runner.data;
        let mut direction = direction.scaled(data.fraction().recip());
        for (mode, part) in direction.factors.iter_mut().enumerate() {
            let Some(part) = part else { continue };
            let weights: Array1<f64> =
                data.slice_fractions(mode).map(|share| (data.fraction() / share).min(MOST_LENGTHENING)).collect();
            *part *= &weights.insert_axis(Axis(1));
        }
        self.point.tangential(direction)
    }

    /// The two-loop recursion.
    fn direction(&self) -> Tangent {
        let mut direction = self.downhill.clone();
        let mut weights = Vec::new();
        for (step, change) in self.history.iter().rev() {
            weights.push(step.dot(&direction) / step.dot(change));
            direction.add_scaled(-weights[weights.len() - 1], change);
        }
        let scale = self
            .history
            .back()
            .map_or(1.0, |(step, change)| step.dot(change) / change.dot(&self.preconditioned(change.clone())));
        direction = self.preconditioned(direction).scaled(scale);
        for ((step, change), weight) in self.history.iter().zip(weights.into_iter().rev()) {
            let back = change.dot(&direction) / step.dot(change);
            direction.add_scaled(weight - back, step);
        }
        self.point.tangential(direction)
    }

    /// Takes `step` if it lowers the error. Returns the squared error that it leads to.
    fn attempt(&mut self, step: &Tangent, observer: &mut dyn Observer) -> Result<f64> {
        let retraction = self.point.retract(step, Shrink::Not)?;
        let (downhill, squares) = retraction.to.tangent_of(&mut self.runner, &self.loss, observer)?;
        if squares < self.squares {
            for (step, change) in &mut self.history {
                *step = retraction.transport(step);
                *change = retraction.transport(change);
            }
            let mut change = retraction.transport(&self.downhill);
            change.add_scaled(-1.0, &downhill);
            self.history.push_back((retraction.transport(step), change));
            self.history.retain(|(step, change)| step.dot(change) > LEAST_COSINE * step.norm() * change.norm());
            self.history.drain(..self.history.len().saturating_sub(MEMORY));
            self.point = retraction.to;
            self.downhill = downhill;
            self.squares = squares;
        }
        Ok(squares)
    }

    /// A quasi-Newton step, shortened until it lowers the error.
    fn step(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let before = self.squares;
        let mut step = self.direction();
        for _ in 0..BACKTRACKS {
            let slope = step.dot(&self.downhill);
            let reached = self.attempt(&step, observer)?;
            if reached < before {
                break;
            }
            // The lowest point of the parabola through what is known.
            step = step.scaled(
                (slope / (reached - before + 2.0 * slope).max(f64::MIN_POSITIVE)).clamp(SHORTENING[0], SHORTENING[1]),
            );
            self.history.clear();
        }
        Ok(())
    }
}

/// Stops when three iterations in a row lower the error by less than the tolerance times itself, or it is exact to rounding.
pub fn solve<T: Real>(
    mut runner: Runner<T>,
    point: Point,
    loss: Downhill,
    stopping: &Stopping,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let norm = runner.norm();
    let scale = runner.reading.scale;
    let tolerance = stopping.tolerance.unwrap_or(TOLERANCE);
    // Outliers can make the norm of the data any size, so only least squares is ever called exact.
    let exact = if runner.data.has_absent_zeros() {
        // The zeros' part is a difference of sums of squares.
        norm * norm * ROUNDING_ERRORS * T::EPSILON
    } else if loss.loss.is_squares() {
        (norm * (EXACT_OF_TOLERANCE * tolerance).max(4.0 * T::EPSILON)).powi(2)
    } else {
        0.0
    };

    let (downhill, squares) = point.tangent_of(&mut runner, &loss, observer)?;
    let mut descent = Descent { runner, loss, point, downhill, squares, history: VecDeque::new() };
    let mut idle = 0;
    let report = stopping.iterate(CAP, observer, |observer| {
        let before = descent.squares;
        descent.step(observer)?;
        // The best model of scattered events may explain a very small share of them.
        let at_stake = if descent.runner.data.has_absent_zeros() { before.min(norm * norm - before) } else { before };
        idle = if before - descent.squares <= 2.0 * tolerance * at_stake.abs() { idle + 1 } else { 0 };
        Ok(Step {
            error: descent.squares.max(0.0).sqrt() / norm.max(f64::MIN_POSITIVE),
            converged: idle >= IDLE || descent.squares <= exact,
        })
    })?;
    Ok((Solved::new(descent.point.model, scale), report))
}
