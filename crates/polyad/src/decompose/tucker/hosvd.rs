//! The higher-order singular value decomposition.

use ndarray::Array2;
use polyad_linalg::{Real, multiply};
use serde::{Deserialize, Serialize};

use super::finish::Solved;
use super::hooi::Hooi;
use super::search::{Search, settle};
use super::truncate::{Goal, classical, sequential};
use crate::decompose::fit::Fit;
use crate::decompose::passes::residual;
use crate::decompose::rank::{Rank, clamped, truncating};
use crate::error::ensure;
use crate::solve::{Loss, Observer, Report};
use crate::tensor::Tucker;
use crate::tensor::runner::Runner;
use crate::{Observed, Result, Tensor};

/// For a target error, the data is first compressed to this rank, which doubles until it is enough.
const FIRST_WIDTH: usize = 16;

/// How [`hosvd`] finds its factors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HosvdVariant {
    /// Each factor from an unfolding of the data (De Lathauwer, De Moor and Vandewalle 2000).
    Classical,
    /// Each factor from the data as the earlier modes have cut it (Vannieuwenhoven, Vandebril and Meerbergen 2012).
    #[default]
    Sequential,
    /// A random sketch and a few passes compress the data, and the result is cut sequentially. Fastest on large modes.
    Randomized,
}

/// Options of [`hosvd`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HosvdOptions {
    /// The ranks, or a target error.
    pub rank: Rank,
    /// How the factors are found.
    pub variant: HosvdVariant,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// Seeds the sketch and the choice of held-out entries.
    pub seed: u64,
}

/// The truncated higher-order SVD of complete data.
///
/// The report's `error_bound` is √(Σₙ Σᵢ σₙᵢ²)/‖X‖, summed over the singular values that each mode discards. The
/// error is within √N of the best for these ranks; [`tucker`](crate::decompose::tucker()) closes that gap. A tensor
/// that is sparse or not in memory always takes the randomized variant.
///
/// # Errors
/// If an entry is missing or has a weight, or the ranks or the target cannot be used.
pub fn hosvd<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &HosvdOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Tucker<T>>> {
    let data = data.as_ref();
    data.ensure_complete("hosvd", "tucker or hosvd_l1")?;
    ensure!(data.is_uniform(), "hosvd takes no weights; use tucker");
    if options.variant == HosvdVariant::Classical {
        data.ensure_no_absent_zeros("the classical variant", "the default one")?;
    }
    let mut runner = Runner::new(data);
    let mut report = Report::default();
    let goal = match options.rank {
        Rank::Error(target) => Goal::error(target, &runner)?,
        _ => {
            let search = Search { robust: false, ceiling: options.max_rank, seed: options.seed };
            Goal::Ranks(settle(&options.rank, data, &search, &mut report, observer)?)
        }
    };
    let (model, discarded) = match options.variant {
        _ if !data.is_in_memory() => randomized(&mut runner, &goal, options.seed, observer)?,
        HosvdVariant::Classical => classical(&mut runner, &goal, observer)?,
        HosvdVariant::Sequential => sequential(&mut runner, &goal, observer)?,
        HosvdVariant::Randomized => randomized(&mut runner, &goal, options.seed, observer)?,
    };
    let bound = if discarded > 0.0 { discarded.sqrt() / runner.norm() } else { 0.0 };
    let mut fit = Solved::projection(model, &runner).finish(data, report, observer)?;
    // Rounding hides discarded values below √ε of the largest, but not the error that they cause.
    fit.report.error_bound = Some(bound.max(fit.report.relative_error));
    Ok(fit)
}

/// The sequential HOSVD of a compressed copy of the data, and the sum of squares that both steps discard.
pub fn randomized<T: Real>(
    runner: &mut Runner<T>,
    goal: &Goal,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Tucker<f64>, f64)> {
    let data = runner.data;
    let shape = runner.shape();
    let mut widths = match goal {
        Goal::Ranks(ranks) => ranks.clone(),
        Goal::Budget(_) => vec![Some(FIRST_WIDTH); shape.len()],
    };
    loop {
        let ranks = truncating(&clamped(&widths, data, &mut Vec::new())?, shape);
        let outer = Hooi::compress(runner, &ranks, seed, observer)?;
        let solved = Solved::projection(outer.clone(), runner);
        let error = match solved.error(data) {
            Some(error) => error,
            None => residual(data, &solved.in_data_units::<T>()?, Loss::Squares, None, observer)?.0,
        };
        let lost = (error * runner.norm()).powi(2);
        let rest = match goal {
            Goal::Ranks(ranks) => Goal::Ranks(ranks.clone()),
            Goal::Budget(budget)
                if lost <= *budget || widths.iter().zip(shape).all(|(width, &size)| *width >= Some(size)) =>
            {
                Goal::Budget(budget - lost)
            }
            Goal::Budget(_) => {
                widths.iter_mut().flatten().for_each(|width| *width *= 2);
                continue;
            }
        };
        let (inner, discarded) =
            sequential(&mut Runner::around(Observed::new(outer.core.view())?.as_ref(), 1.0), &rest, observer)?;
        let compose = |factors: (Option<Array2<f64>>, Option<Array2<f64>>)| match factors {
            (Some(outer), Some(inner)) => Some(multiply(&outer, &inner)),
            (outer, inner) => outer.or(inner),
        };
        let factors = outer.factors.into_iter().zip(inner.factors).map(compose).collect();
        return Ok((Tucker { core: inner.core, factors }, lost + discarded));
    }
}
