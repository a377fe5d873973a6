//! When enough starts have been tried. The constants were tuned on planted tensors.

use super::solver::Candidate;
use crate::solve::{Loss, Stopping};

pub const MOST_STARTS: usize = 8;
/// A start that leaves this share of the data is exact.
const EXACT: f64 = 1e-6;
/// Starts are taken to this tolerance, or this cap, before they are compared.
const ROUGH_TOLERANCE: f64 = 1e-4;
const ROUGH_CAP: usize = 200;
/// Two starts have found the same minimum if their losses are within so many such tolerances.
const AGREEMENT: f64 = 30.0;
/// Most of a likelihood is noise that no model explains, so its minima differ by a share that is this much smaller.
const FINER_FOR_LIKELIHOODS: f64 = 0.1;

pub fn rough_tolerance(loss: Loss) -> f64 {
    ROUGH_TOLERANCE * if loss.traits().is_additive { 1.0 } else { FINER_FOR_LIKELIHOODS }
}

/// How far each start is taken before they are compared.
pub fn roughly(loss: Loss) -> Stopping {
    Stopping { tolerance: Some(rough_tolerance(loss)), max_iterations: Some(ROUGH_CAP) }
}

pub fn is_exact(candidate: &Candidate) -> bool {
    candidate.loss < EXACT
}

pub fn lowest(mut candidates: Vec<Candidate>) -> Candidate {
    candidates.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    candidates.swap_remove(0)
}

/// Sorts the candidates, and says whether the lowest is exact or the two lowest agree.
pub fn confirmed(candidates: &mut [Candidate], loss: Loss) -> bool {
    candidates.sort_by(|a, b| a.loss.total_cmp(&b.loss));
    let agree = |a: &Candidate, b: &Candidate| b.loss - a.loss <= AGREEMENT * rough_tolerance(loss) * a.loss + EXACT;
    matches!(candidates, [first, ..] if is_exact(first))
        || matches!(candidates, [first, second, ..] if agree(first, second))
}
