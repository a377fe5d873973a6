//! Basis pursuit, as the Lasso whose penalty has fallen far enough.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::active_set::{ActiveSet, Penalty};
use super::batch::{Code, Job, Signal};
use super::lasso::{cap, costs};
use super::{Coded, Dictionary};
use crate::error::ensure;
use crate::solve::Observer;
use crate::{Observed, Result};

// The search for the level is a safeguarded bisection. These values set its speed, not its answer.
/// The first level as a share of the highest, and the fall of the level while no lower bound is known.
const FIRST_LEVEL: f64 = 0.3;
const FALL: f64 = 0.1;
/// A predicted level is trusted down to this share of the upper bound.
const DEEPEST_JUMP: f64 = 0.01;
const MOST_LEVELS: usize = 200;
/// The relative accuracy to which the residual meets its bound.
const TOLERANCE: f64 = 1e-10;
/// The rounding of a solution in double precision, for a signal of unit length.
const ROUNDING: f64 = 1e-12;
/// A weight keeps its sign if it passes zero by under so many roundings, and at most by this much.
const SIGN_ROUNDINGS: f64 = 1e3;
const LARGEST_SIGN_SLACK: f64 = 1e-6;

/// Options of [`basis_pursuit`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BasisPursuitOptions {
    /// The length that a residual may have, in the signals' units.
    pub max_residual: f64,
    /// What each atom's term is multiplied by.
    pub weights: Option<Vec<f64>>,
    /// Whether the code must not be negative.
    pub nonnegative: bool,
}

/// For each signal x, the code c of least Σⱼ wⱼ|cⱼ| for which ‖x − cD‖ ≤ `max_residual` (Chen, Donoho and Saunders 1998).
///
/// A signal that the atoms cannot explain so closely gets such a code for the least residual, and a warning.
///
/// # Errors
/// If the signals and the atoms differ in length, or an option cannot be used.
pub fn basis_pursuit<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    options: &BasisPursuitOptions,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    ensure!(options.max_residual >= 0.0, "the bound on the residual must not be negative");
    let costs = costs(dictionary, options.weights.as_deref())?;
    let cap = cap(dictionary);
    let mut job = Job::new(signals, dictionary, dictionary.shape().into_iter().min().unwrap_or(0))?;
    job.bound = Some(options.max_residual);
    job.run(observer, |set: &mut ActiveSet, signal, code| {
        let bound = (options.max_residual / signal.length).min(2.0);
        let penalty = Penalty { costs: &costs, level: 0.0, nonnegative: options.nonnegative };
        pursue(set, signal, penalty, bound, (4.0 * T::EPSILON).max(ROUNDING), cap, code);
        Ok(())
    })
}

/// While the atoms in use and their signs stay, the code at level λ is a − λb, and its squared residual is r² + λ²q.
/// So each solution says at which level the bound is met; if it holds down to there, that is the answer.
fn pursue(
    set: &mut ActiveSet,
    signal: &Signal<f64>,
    mut penalty: Penalty,
    bound: f64,
    rounding: f64,
    cap: usize,
    code: &mut Code,
) {
    let top = penalty.highest_level(signal).max(f64::MIN_POSITIVE);
    let mut low = 0.0;
    let mut high = top;
    let mut residual = vec![0.0; signal.values.len()];
    set.clear();
    penalty.level = if bound >= 1.0 { 2.0 * top } else { FIRST_LEVEL * top };
    for _ in 0..MOST_LEVELS {
        let finished = set.minimize(signal, penalty, cap);
        set.write(code, finished);
        if !finished || bound >= 1.0 {
            return;
        }
        let reached = signal.residual(code, &mut residual).sqrt();
        if bound > 0.0 && (reached - bound).abs() <= TOLERANCE * bound + 1e-14 {
            return;
        }
        *(if reached > bound { &mut high } else { &mut low }) = penalty.level;
        let slopes = set.solved(|atom, sign| sign * penalty.costs[atom]);
        let bend: f64 = code
            .atoms
            .iter()
            .zip(&set.signs)
            .zip(&slopes)
            .map(|((&atom, sign), slope)| sign * penalty.costs[atom] * slope)
            .sum();
        let mut end = Code { weights: set.solved(|atom, _| signal.correlations[atom]), ..code.clone() };
        let least = refine(set, signal, &mut end, &mut residual).sqrt();
        let explained = least <= rounding || !is_pulled(signal, &end, penalty, set.noise().max(rounding));
        let slack = (SIGN_ROUNDINGS * rounding).min(LARGEST_SIGN_SLACK);
        let keeps_signs = end.weights.iter().zip(&set.signs).all(|(weight, sign)| weight * sign > -slack);
        if least >= bound && (explained && keeps_signs || penalty.level < ROUNDING * top) {
            end.weights.iter_mut().filter(|weight| weight.abs() < rounding).for_each(|weight| *weight = 0.0);
            end.weights.iter_mut().filter(|_| penalty.nonnegative).for_each(|weight| *weight = weight.max(0.0));
            return *code = end;
        }
        let meeting = ((bound - least) * (bound + least) / bend).sqrt();
        penalty.level = if meeting > low.max(DEEPEST_JUMP * high) && meeting < high {
            meeting
        } else if low > 0.0 {
            (low * high).sqrt()
        } else {
            FALL * high
        };
        if high - low <= 1e-13 * high {
            return;
        }
    }
}

/// One step of iterative refinement, since the normal equations square the condition. Returns the squared residual.
fn refine(set: &mut ActiveSet, signal: &Signal<f64>, code: &mut Code, residual: &mut [f64]) -> f64 {
    signal.residual(code, residual);
    let step = set.solved(|atom, _| polyad_linalg::fused::dot(signal.geometry.atom(atom), residual));
    polyad_linalg::fused::add_scaled(&mut code.weights, 1.0, &step);
    signal.residual(code, residual)
}

/// Whether some atom could still lower the code's residual.
fn is_pulled(signal: &Signal<f64>, code: &Code, penalty: Penalty, noise: f64) -> bool {
    let mut correlations = signal.correlations.to_vec();
    signal.geometry.add_products(code.entries().map(|(atom, weight)| (atom, -weight)), &mut correlations);
    correlations.into_iter().any(|correlation| penalty.pull(correlation) > noise)
}
