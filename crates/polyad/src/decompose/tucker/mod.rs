//! The Tucker decomposition: one door to three solvers.

mod admm;
mod descent;
mod finish;
mod hooi;
mod hosvd;
mod l1;
mod lanczos;
mod penalty;
pub mod search;
mod spectrum;
mod tangent;

pub use hosvd::{HosvdOptions, HosvdVariant, hosvd};
pub use l1::{L1Options, hosvd_l1, svd_l1};
pub use penalty::L1Variant;
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use self::finish::Solved;
use self::hosvd::{Goal, randomized, sequential};
use self::search::{Search, settle};
use crate::decompose::Fit;
use crate::decompose::rank::{Rank, Ranks, clamped, truncating};
pub use descent::Squares;
pub use hooi::{Against, Hooi};
pub use spectrum::{Accuracy, Keep, mode_spectrum};
pub use tangent::Sweep;

use crate::solve::{Observer, Report, Stopping};
use crate::tensor::Tucker;
use crate::tensor::runner::Runner;
use crate::{Result, Tensor};

/// Options of [`tucker`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TuckerOptions {
    /// The ranks. Leaving the mode of the samples whole gives GLRAM (Ye 2005).
    pub rank: Rank,
    /// Whether to minimise absolute residuals, which ignores gross errors, and to flag those.
    pub robust: bool,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// The tolerance is 1e-4 of the error on complete data (1e-3 if that is not in memory), 1e-6 of it with holes, and 1e-7 of the model if robust.
    pub stopping: Stopping,
    /// Seeds the start and the choice of held-out entries.
    pub seed: u64,
}

/// The tensor of given multilinear rank that is nearest to the observed entries.
///
/// Minimises ‖X − L‖₂ by higher-order orthogonal iteration or, with holes, by a quasi-Newton descent on the
/// observed entries. With `robust` it minimises ‖W ⊙ (X − L)‖₁, all modes jointly, by the ADMM of
/// [`svd_l1`]. The crate's front page has an example.
///
/// # Errors
/// If the ranks or the stopping rule cannot be used.
pub fn tucker<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &TuckerOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Tucker<T>>> {
    let data = data.as_ref();
    let TuckerOptions { rank, robust, max_rank, stopping, seed } = options;
    stopping.validate()?;
    let mut notes = Report::default();
    let ranks = match *rank {
        Rank::Error(target) if data.is_complete() && !robust => {
            let mut runner = Runner::new(data);
            let goal = Goal::error(target, &runner)?;
            let start = if data.is_in_memory() {
                sequential(&mut runner, &goal, observer)
            } else {
                randomized(&mut runner, &goal, *seed, observer)
            }?
            .0;
            clamped(&start.core.shape().iter().map(|&rank| Some(rank)).collect::<Ranks>(), data, &mut Vec::new())?
        }
        _ => settle(rank, data, &Search { robust: *robust, ceiling: *max_rank, seed: *seed }, &mut notes, observer)?,
    };
    let (solved, report) = solve(data, &ranks, *robust, stopping, *seed, observer)?;
    solved.finish(data, report.after(notes), observer)
}

/// Runs the solver that suits the data and the loss, at ranks that the shape allows.
pub fn solve<T: Real>(
    data: &Tensor<T>,
    ranks: &Ranks,
    robust: bool,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Solved, Report)> {
    let (solved, report) = if robust {
        admm::solve(data, ranks, L1Variant::Adaptive, stopping, None, seed, observer)?
    } else if data.is_complete() {
        let mut runner = Runner::new(data);
        let mut hooi = Hooi::start(&mut runner, &truncating(ranks, data.shape()), seed, observer)?;
        let report = hooi.converge(&mut runner, stopping, observer)?;
        (Solved::projection(hooi.model, &runner), report)
    } else {
        descent::solve(data, ranks, stopping, seed, observer)?
    };
    Ok((solved.aligned(ranks, data)?, report))
}
