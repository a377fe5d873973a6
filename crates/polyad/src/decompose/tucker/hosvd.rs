//! The higher-order singular value decomposition.

use ndarray::{Array2, ArrayD};
use polyad_linalg::{Real, Spectrum, cast, multiply};
use serde::{Deserialize, Serialize};

use super::finish::Solved;
use super::hooi::Hooi;
use super::search::{Search, settle};
use super::spectrum::{Accuracy, Keep, mode_spectrum};
use crate::decompose::Fit;
use crate::decompose::passes::{project, residual};
use crate::decompose::rank::{Rank, Ranks, clamped, truncating};
use crate::error::ensure;
use crate::solve::{Observer, Progress, Report};
use crate::tensor::Tucker;
use crate::tensor::runner::Runner;
use crate::{Observed, Result, Tensor};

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
/// that is not in memory always takes the randomized variant.
///
/// # Errors
/// If an entry is missing, or the ranks or the target cannot be used.
pub fn hosvd<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &HosvdOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Tucker<T>>> {
    let data = data.as_ref();
    data.ensure_complete("hosvd", "tucker or hosvd_l1")?;
    let (mut runner, mut report) = (Runner::new(data), Report::default());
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

/// What a truncation aims at.
pub enum Goal {
    Ranks(Ranks),
    /// The sum of squares that all modes together may discard.
    Budget(f64),
}

impl Goal {
    pub fn error<T: Real>(target: f64, runner: &Runner<T>) -> Result<Self> {
        ensure!((0.0..1.0).contains(&target), "the target error must be at least 0 and below 1, not {target}");
        Ok(Self::Budget((target * runner.norm()).powi(2)))
    }

    /// Spends what is left of a budget. An early mode keeps much noise to stay within its share, which the later ones then remove.
    fn trim(&self, mut model: Tucker<f64>, mut discarded: f64) -> Result<(Tucker<f64>, f64)> {
        let Self::Budget(budget) = self else { return Ok((model, discarded)) };
        let modes = model.factored_modes();
        for (done, &mode) in modes.iter().enumerate() {
            let squares = model.align(mode, usize::MAX)?.values.pow2();
            let (rank, lost) =
                Keep::AllBut((budget - discarded).max(0.0) / (modes.len() - done) as f64).split(&squares);
            model.align(mode, rank)?;
            discarded += lost;
        }
        Ok((model, discarded))
    }

    /// What to keep of `mode`, when the modes before it have discarded `spent`: the rest is shared evenly.
    fn keep(&self, mode: usize, shape: &[usize], spent: f64) -> Option<Keep> {
        let sharing = shape[mode..].iter().filter(|&&size| size > 1).count().max(1);
        match self {
            Self::Ranks(ranks) => ranks[mode].map(Keep::Rank),
            Self::Budget(budget) => Some(Keep::AllBut((budget - spent).max(0.0) / sharing as f64)),
        }
    }
}

fn classical<T: Real>(runner: &mut Runner<T>, goal: &Goal, observer: &mut dyn Observer) -> Result<(Tucker<f64>, f64)> {
    let (shape, mut discarded) = (runner.shape(), 0.0);
    let mut factors = vec![None; shape.len()];
    for (mode, factor) in factors.iter_mut().enumerate() {
        if let Some(keep) = goal.keep(mode, shape, discarded) {
            let (Spectrum { vectors: basis, .. }, lost) =
                mode_spectrum(runner, mode, keep, Accuracy::Rounding, observer)?;
            (*factor, discarded) = (Some(basis), discarded + lost);
        }
        observer.progress(Progress { stage: "fitting", done: mode + 1, total: Some(shape.len()) });
    }
    let core = project(runner, |mode| factors[mode].as_ref(), observer)?;
    goal.trim(Tucker { core: cast(&core), factors }, discarded)
}

/// The sequentially truncated HOSVD in the runner's units, and the sum of squares that it discards.
pub fn sequential<T: Real>(
    runner: &mut Runner<T>,
    goal: &Goal,
    observer: &mut dyn Observer,
) -> Result<(Tucker<f64>, f64)> {
    let (shape, mut discarded) = (runner.shape(), 0.0);
    let (mut factors, mut core) = (vec![None; shape.len()], None::<ArrayD<T>>);
    for (mode, factor) in factors.iter_mut().enumerate() {
        let Some(keep) = goal.keep(mode, shape, discarded) else { continue };
        let mut cut = |runner: &mut Runner<T>| -> Result<_> {
            let (Spectrum { vectors: basis, .. }, lost) =
                mode_spectrum(runner, mode, keep, Accuracy::Rounding, observer)?;
            let smaller = project(runner, |other| (other == mode).then_some(&basis), observer)?;
            (*factor, discarded) = (Some(basis), discarded + lost);
            Ok(smaller)
        };
        core = Some(match &core {
            Some(core) => cut(&mut Runner::around(Observed::new(core.view())?.as_ref(), 1.0))?,
            None => cut(runner)?,
        });
        observer.progress(Progress { stage: "fitting", done: mode + 1, total: Some(shape.len()) });
    }
    let core = core.map_or_else(|| project(runner, |_| None, observer), Ok)?;
    goal.trim(Tucker { core: cast(&core), factors }, discarded)
}

pub fn randomized<T: Real>(
    runner: &mut Runner<T>,
    goal: &Goal,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Tucker<f64>, f64)> {
    let (data, shape) = (runner.data, runner.shape());
    let mut widths = match goal {
        Goal::Ranks(ranks) => ranks.clone(),
        Goal::Budget(_) => vec![Some(16); shape.len()],
    };
    loop {
        let ranks = truncating(&clamped(&widths, data, &mut Vec::new())?, shape);
        let outer = Hooi::compress(runner, &ranks, seed, observer)?;
        let solved = Solved::projection(outer.clone(), runner);
        let error = match solved.error(data) {
            Some(error) => error,
            None => residual(data, &solved.in_data_units::<T>()?, None, observer)?.0,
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
