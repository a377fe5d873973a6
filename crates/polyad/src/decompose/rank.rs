//! What callers may say about the rank, and what the shape allows.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::solve::Warning;
use crate::{Result, Tensor};

/// How many components to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rank {
    /// Chosen by the error on held-out entries, and given in the report.
    #[default]
    Auto,
    /// The same in every mode.
    All(usize),
    /// One for each mode. `None` leaves the mode whole: it gets no factor.
    Each(Vec<Option<usize>>),
    /// As few as keep the relative error within this target. For complete data and the squared loss.
    Error(f64),
}

/// A rank that the shape allows for each mode; `None` for a mode left whole.
pub type Ranks = Vec<Option<usize>>;

/// Lowers each rank to the observed slices of its mode and to the product of the other ranks.
pub fn clamped<T: Real>(asked: &[Option<usize>], data: &Tensor<T>, warnings: &mut Vec<Warning>) -> Result<Ranks> {
    let shape = data.shape();
    let order = data.shape().len();
    ensure!(asked.len() == order, "a tensor of shape {shape:?} needs {order} ranks, not {}", asked.len());
    ensure!(!asked.contains(&Some(0)), "a rank must be at least 1");
    let slices = |mode: usize| shape[mode] - data.empty_slices(mode).len();
    let sizes: Vec<usize> =
        (0..order).map(|mode| asked[mode].map_or(shape[mode], |rank| rank.min(slices(mode)))).collect();
    let product: usize = sizes.iter().product();
    let clamp = |mode: usize| {
        let asked = asked[mode]?;
        let used = sizes[mode].min(product / sizes[mode]);
        if used < asked {
            warnings.push(Warning::RankClamped { mode, asked, used });
        }
        Some(used)
    };
    Ok((0..order).map(clamp).collect())
}

/// The ranks that really cut their mode. A solver treats every other mode as whole.
pub fn truncating(ranks: &[Option<usize>], shape: &[usize]) -> Ranks {
    ranks.iter().zip(shape).map(|(rank, &size)| rank.filter(|&rank| rank < size)).collect()
}

/// The free parameters of a Tucker model.
pub fn unknowns(ranks: &[Option<usize>], shape: &[usize]) -> usize {
    let ranks = || ranks.iter().zip(shape).map(|(rank, &size)| (rank.unwrap_or(size), size));
    ranks().map(|(rank, _)| rank).product::<usize>() + ranks().map(|(rank, size)| rank * (size - rank)).sum::<usize>()
}

/// The free parameters of a CP model.
pub fn cp_unknowns(shape: &[usize], rank: usize) -> usize {
    rank.saturating_mul(shape.iter().map(|size| size - 1).sum::<usize>() + 1)
}

/// The highest rank that a search may choose.
pub fn ceiling(given: Option<usize>) -> Result<usize> {
    const USUAL: usize = 64;
    ensure!(given != Some(0), "the ceiling of the rank must be at least 1");
    Ok(given.unwrap_or(USUAL))
}
