//! Least-squares Tucker with holes: limited-memory BFGS among the tensors of one multilinear rank.
//!
//! Holes are never imputed. One iteration is one pass, and costs O(observed entries · rank).
//!
//! It starts from the robust fit. Under the squared loss alone, a few large entries can capture a component early
//! on, which then goes wild in the holes.

use std::collections::VecDeque;

use ndarray::{Array1, Axis};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use super::finish::Solved;
use super::tangent::{Correction, Point, Shrink, Tangent};
use super::{L1Variant, admm};
use crate::decompose::rank::Ranks;
use crate::solve::{Observer, Report, Staged, Step, Stopping};
use crate::tensor::runner::Runner;
use crate::tensor::tile::Tile;
use crate::{Result, Tensor};

/// Pairs of steps and changes of gradient that are remembered.
const MEMORY: usize = 6;
const CAP: usize = 1000;

/// The correction of the squared loss is the residual.
#[derive(Clone, Serialize, Deserialize)]
pub struct Squares;

impl<T: Real> Correction<T> for Squares {
    type Sums = f64;
    const KEEPS: bool = false;

    fn correct(&self, tile: &Tile<T>, _: &mut Vec<f32>, fitted: &mut [T]) -> f64 {
        fused::residual(&tile.values, fitted)
    }
}

struct Descent<'a, T> {
    runner: Runner<'a, T>,
    point: Point,
    /// The direction of steepest descent, and the sum of squared residuals.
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
                data.slice_fractions(mode).map(|share| (data.fraction() / share).min(10.0)).collect();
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
        let moved = self.point.moved(step, Shrink::Not)?;
        let (downhill, squares) = moved.to.sweep(&mut self.runner, &Squares, observer)?;
        if squares < self.squares {
            self.history
                .iter_mut()
                .for_each(|(step, change)| (*step, *change) = (step.carried(&moved), change.carried(&moved)));
            let mut change = self.downhill.carried(&moved);
            change.add_scaled(-1.0, &downhill);
            self.history.push_back((step.carried(&moved), change));
            self.history.retain(|(step, change)| step.dot(change) > 1e-8 * step.norm() * change.norm());
            self.history.drain(..self.history.len().saturating_sub(MEMORY));
            (self.point, self.downhill, self.squares) = (moved.to, downhill, squares);
        }
        Ok(squares)
    }

    /// A quasi-Newton step, shortened until it lowers the error.
    fn step(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let (before, mut step) = (self.squares, self.direction());
        for _ in 0..8 {
            let (slope, reached) = (step.dot(&self.downhill), self.attempt(&step, observer)?);
            if reached < before {
                break;
            }
            // The lowest point of the parabola through what is known.
            step = step.scaled((slope / (reached - before + 2.0 * slope).max(f64::MIN_POSITIVE)).clamp(0.1, 0.5));
            self.history.clear();
        }
        Ok(())
    }
}

/// Stops when three iterations in a row lower the error by less than the tolerance times itself, or it is exact to rounding.
pub fn solve<T: Real>(
    data: &Tensor<T>,
    ranks: &Ranks,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let rough = Stopping { tolerance: None, max_iterations: Some(stopping.max_iterations.unwrap_or(CAP).min(400)) };
    let start = admm::solve(
        data,
        ranks,
        L1Variant::Adaptive,
        &rough,
        Some(3e-3),
        seed,
        &mut Staged::new(observer, "starting"),
    )?
    .0;
    let mut runner = Runner::new(data);
    let (norm, scale, mut model) = (runner.norm(), runner.reading.scale, start.model);
    model.core *= scale / start.scale;
    let tolerance = stopping.tolerance.unwrap_or(1e-6);
    let exact = (norm * (1e-3 * tolerance).max(4.0 * T::EPSILON)).powi(2);

    let point = Point::aligned(model)?.0;
    let (downhill, squares) = point.sweep(&mut runner, &Squares, observer)?;
    let (mut descent, mut idle) = (Descent { runner, point, downhill, squares, history: VecDeque::new() }, 0);
    let report = stopping.iterate(CAP, observer, |observer| {
        let before = descent.squares;
        descent.step(observer)?;
        idle = if before - descent.squares <= 2.0 * tolerance * before { idle + 1 } else { 0 };
        Ok(Step {
            error: descent.squares.sqrt() / norm.max(f64::MIN_POSITIVE),
            converged: idle >= 3 || descent.squares <= exact,
        })
    })?;
    Ok((Solved { model: descent.point.model, scale, projected_from: None, threshold: None }, report))
}
