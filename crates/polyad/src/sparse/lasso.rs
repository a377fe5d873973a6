//! The Lasso and the group Lasso.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::active_set::{ActiveSet, Penalty};
use super::batch::Job;
use super::proximal::Groups;
use super::{Coded, Dictionary, homotopy, proximal};
use crate::error::ensure;
use crate::solve::{Observer, Stopping};
use crate::{Observed, Result};

/// Without an alpha, each signal's is this share of the one from which its code is zero.
pub const USUAL_SHARE: f64 = 0.1;
/// An exact solver gives up after so many steps, plus so many for each atom that a code can have. It guards against
/// cycling, and lies far above what a solution takes.
const BASE_STEPS: usize = 1000;
const STEPS_PER_ATOM: usize = 100;

/// How [`lasso`] finds the minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LassoSolver {
    /// Exact. Atoms join and leave until the conditions of optimality hold.
    ActiveSet,
    /// Exact. It follows the solution from the zero code down to `alpha`; also called LARS.
    #[serde(alias = "lars")]
    Homotopy,
    /// Accelerated proximal gradient with restarts, until the duality gap is within the tolerance of the objective.
    Fista,
    /// ADMM, until the primal and dual residuals are within the tolerance of their terms (Luu 2013, §5.3.2).
    Admm,
}

/// Options of [`lasso`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LassoOptions {
    /// The penalty. Unset, it is for each signal a tenth of the one from which its code is zero.
    pub alpha: Option<f64>,
    /// For each atom, its group, counted from 0. The penalty is then on the length of each group's weights.
    pub groups: Option<Vec<usize>>,
    /// What the penalty of each atom, or of each group, is multiplied by.
    pub weights: Option<Vec<f64>>,
    /// Whether the code must not be negative.
    pub nonnegative: bool,
    /// Unset, the active set, which is the fastest; for groups, which it cannot take, ADMM.
    pub solver: Option<LassoSolver>,
    /// For FISTA and ADMM, by default a tolerance of 1e-8 and at most 50,000 iterations for a signal.
    pub stopping: Stopping,
}

/// For each unit atom, the cost of its weight: `weights` over the length that it had.
pub(super) fn costs(dictionary: &Dictionary, weights: Option<&[f64]>) -> Result<Vec<f64>> {
    let weights = checked_weights(weights, dictionary.shape()[0], "atoms")?;
    Ok(dictionary
        .lengths
        .iter()
        .zip(weights)
        .map(|(&length, weight)| if length > 0.0 { weight / length } else { f64::INFINITY })
        .collect())
}

pub(super) fn checked_weights(weights: Option<&[f64]>, count: usize, what: &str) -> Result<Vec<f64>> {
    let weights = weights.map_or_else(|| vec![1.0; count], <[f64]>::to_vec);
    ensure!(weights.len() == count, "there are {count} {what}, but {} weights", weights.len());
    ensure!(weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight)), "a weight is negative or not finite");
    Ok(weights)
}

/// The steps after which an exact solver gives up.
pub(super) fn cap(dictionary: &Dictionary) -> usize {
    BASE_STEPS + STEPS_PER_ATOM * dictionary.shape().into_iter().min().unwrap_or(0)
}

/// For each signal x, the code c that minimises ½‖x − cD‖² + alpha · Σⱼ wⱼ|cⱼ| over its observed values.
///
/// With groups, the sum is Σ w‖c‖₂ over them. The solvers work in double precision.
///
/// # Errors
/// If the signals and the atoms differ in length, or an option cannot be used.
pub fn lasso<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    options: &LassoOptions,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let LassoOptions { alpha, groups, weights, nonnegative, solver, stopping } = options;
    ensure!(alpha.is_none_or(|alpha| (0.0..f64::INFINITY).contains(&alpha)), "alpha must be finite and not negative");
    stopping.validate()?;
    let solver = solver.unwrap_or(if groups.is_some() { LassoSolver::Admm } else { LassoSolver::ActiveSet });
    if matches!(solver, LassoSolver::Fista | LassoSolver::Admm) {
        let groups = Groups::new(dictionary, groups.as_deref(), weights.as_deref(), *nonnegative)?;
        return proximal::solve(
            &Job::new(signals, dictionary, 0)?,
            &groups,
            options,
            solver == LassoSolver::Admm,
            observer,
        );
    }
    ensure!(groups.is_none(), "only fista and admm take groups");
    let costs = costs(dictionary, weights.as_deref())?;
    let cap = stopping.max_iterations.unwrap_or(cap(dictionary));
    // A guess at the atoms in a code, which only sizes the batches.
    let steps = dictionary.shape().into_iter().min().unwrap_or(0) / 8 + 4;
    Job::new(signals, dictionary, steps)?.run(observer, |set: &mut ActiveSet, signal, code| {
        let mut penalty = Penalty { costs: &costs, level: 0.0, nonnegative: *nonnegative };
        penalty.level = alpha
            .map_or_else(|| USUAL_SHARE * penalty.highest_level(signal), |alpha| (alpha / signal.length).min(f64::MAX));
        set.clear();
        if solver == LassoSolver::Homotopy {
            homotopy::follow(set, signal, penalty, cap);
        }
        let finished = set.minimize(signal, penalty, cap);
        set.write(code, finished);
        Ok(())
    })
}
