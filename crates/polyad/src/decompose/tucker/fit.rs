//! The steps of a Tucker fit.

use polyad_linalg::{Real, left_singular};
use serde::{Deserialize, Serialize};

use super::hosvd::randomized;
use super::nonnegative::{self, Signs};
use super::search::{Search, settle};
use super::solve::solve;
use super::truncate::{Goal, sequential};
use crate::decompose::fit::Fit;
use crate::decompose::rank::{Rank, Ranks, clamped};
use crate::decompose::start::{Fixed, Given, Start};
use crate::error::{ensure, ensure_shape};
use crate::solve::{Observer, Report, Stopping};
use crate::tensor::runner::Runner;
use crate::tensor::{Tucker, ensure_mode};
use crate::{Result, Tensor};

/// The columns of a fixed factor are independent if its singular values are within this ratio.
const INDEPENDENT: f64 = 1e-7;

/// Options of [`tucker`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TuckerOptions {
    /// The ranks. Leaving the mode of the samples whole gives GLRAM (Ye 2005). With `init`, they are by default its own.
    pub rank: Rank,
    /// Whether to minimise absolute residuals, which ignores outliers, and to flag those.
    pub robust: bool,
    /// The modes whose factors must not be negative. If that is all which have one, the core must not be either.
    pub nonnegative: Vec<usize>,
    /// Factors to start from. They are not stored with the model.
    #[serde(skip)]
    pub init: Option<Start>,
    /// Whole factors of `init` that are returned as they were given.
    pub fixed: Vec<Fixed>,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// The tolerance is 1e-4 of the error on complete data (1e-3 if that is not in memory) or with `nonnegative`, 1e-6 of
    /// it with holes, weights or `init`, and 1e-7 of the model if robust.
    pub stopping: Stopping,
    /// Seeds the start and the choice of held-out entries.
    pub seed: u64,
}

/// The tensor of given multilinear rank that is nearest to the observed entries.
///
/// Minimises Σ W ⊙ (X − L)² by higher-order orthogonal iteration or, with holes or weights W, by a Riemannian
/// quasi-Newton descent. With `robust` it minimises ‖W ⊙ (X − L)‖₁, all modes jointly, by the ADMM of
/// [`svd_l1`](crate::decompose::svd_l1). The crate's front page has an example.
///
/// # Errors
/// If the ranks, `init` or the stopping rule cannot be used.
pub fn tucker<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &TuckerOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Tucker<T>>> {
    let data = data.as_ref();
    let TuckerOptions { robust, stopping, seed, .. } = options;
    stopping.validate()?;
    options.nonnegative.iter().try_for_each(|&mode| ensure_mode(mode, data.shape().len()))?;
    let given = Given::new(options.init.as_ref(), &options.fixed, data.shape())?;
    let mut notes = Report::default();
    let ranks = ranks(data, options, &given, &mut notes, observer)?;
    ensure_usable(&given, &ranks, data.shape(), &options.nonnegative)?;
    let (mut solved, mut report) = if options.nonnegative.is_empty() {
        solve(data, &ranks, *robust, &given, stopping, *seed, observer)?
    } else {
        let signs = Signs::new(&options.nonnegative, &ranks)?;
        notes.warnings.extend(signs.core.then(|| data.negative_warning(observer)).transpose()?.flatten());
        let unconstrained = solve(data, &ranks, *robust, &given, &Stopping::default(), *seed, observer)?.0;
        nonnegative::solve(data, unconstrained, &signs, &given, stopping, *seed, observer)?
    };
    solved.fixed =
        given.factors.into_iter().zip(given.fixed).map(|(own, fixed)| own.filter(|_| !fixed.is_empty())).collect();
    report = report.after(notes);
    solved.finish(data, report, observer)
}

fn ranks<T: Real>(
    data: &Tensor<T>,
    options: &TuckerOptions,
    given: &Given,
    notes: &mut Report,
    observer: &mut dyn Observer,
) -> Result<Ranks> {
    let search = Search { robust: options.robust, ceiling: options.max_rank, seed: options.seed };
    match options.rank {
        Rank::Auto if !given.is_empty() => {
            let ranks: Ranks = given.factors.iter().map(|factor| Some(factor.as_ref()?.ncols())).collect();
            ensure!(
                given.core.is_some() || !ranks.contains(&None),
                "init lacks some factors, so the rank must be given"
            );
            settle(&Rank::Each(ranks), data, &search, notes, observer)
        }
        Rank::Error(target) if data.is_uniform() && !options.robust => {
            ensure!(
                options.nonnegative.is_empty() && given.is_empty(),
                "a target error cannot be promised with nonnegative or init; give a rank"
            );
            let mut runner = Runner::new(data);
            let goal = Goal::error(target, &runner)?;
            let (start, _) = match data.is_in_memory() {
                true => sequential(&mut runner, &goal, observer)?,
                false => randomized(&mut runner, &goal, options.seed, observer)?,
            };
            clamped(&start.core.shape().iter().map(|&rank| Some(rank)).collect::<Ranks>(), data, &mut Vec::new())
        }
        _ => settle(&options.rank, data, &search, notes, observer),
    }
}

/// Checks a start against the ranks and the constraint.
fn ensure_usable(given: &Given, ranks: &Ranks, shape: &[usize], nonnegative: &[usize]) -> Result<()> {
    for (mode, factor) in given.factors.iter().enumerate().filter_map(|(mode, own)| Some((mode, own.as_ref()?))) {
        let columns = factor.ncols();
        let rank = ranks[mode].unwrap_or(shape[mode]);
        ensure!(columns == rank, "init's factor of mode {mode} has {columns} columns, but that mode's rank is {rank}");
        if given.fixed[mode].is_empty() {
            continue;
        }
        ensure!(
            given.fixed[mode].len() == columns,
            "tucker fixes whole modes only, not some components of mode {mode}"
        );
        ensure!(ranks[mode].is_some(), "mode {mode} is left whole, so it has no factor to fix");
        let sizes = left_singular(factor, columns)?.values;
        ensure!(sizes[columns - 1] > INDEPENDENT * sizes[0], "the fixed factor of mode {mode} has dependent columns");
        ensure!(
            !nonnegative.contains(&mode) || factor.iter().all(|&value| value >= 0.0),
            "mode {mode} is fixed and has negative entries, which contradicts nonnegative"
        );
    }
    let expected: Vec<usize> = ranks.iter().zip(shape).map(|(rank, &size)| rank.unwrap_or(size)).collect();
    given.core.iter().try_for_each(|core| ensure_shape("init's core", core.shape(), &expected))
}
