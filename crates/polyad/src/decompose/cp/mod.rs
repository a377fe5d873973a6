//! The CP (PARAFAC) decomposition.

mod als;
mod descend;
mod diagnose;
pub mod passes;
mod search;
mod starts;
pub mod variational;

use descend::{Candidate, Solver};
use ndarray::Axis;
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::passes::residual;
use super::{Fit, Limit, Rank, hole_warnings};
use crate::error::{ensure, ensure_room};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, Report, Staged, Stopping, Warning};
use crate::tensor::{Cp, column_signs};
use crate::{Error, Result, Tensor};

/// Each row's equations grow as the square of the rank, and their solution as its cube.
const HIGHEST_RANK: usize = 2048;
/// An entry is an outlier beyond this many spreads, which is five standard deviations of normal noise.
pub const OUTLYING: f64 = 5.6;

/// How [`cp`] looks for its minimum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpVariant {
    /// Several starts, on a compressed tensor where that pays, and sweeps with momentum.
    #[default]
    Accelerated,
    /// Plain alternating least squares from one random start (Luu 2013, Algorithm 1).
    Als,
}

/// Options of [`cp`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CpOptions {
    /// The number of components: [`Rank::All`] or [`Rank::Auto`]. It may exceed the size of a mode.
    pub rank: Rank,
    /// Whether to give gross errors next to no weight, and to flag them.
    pub robust: bool,
    /// Whether the factors must not be negative.
    pub nonnegative: bool,
    /// How the minimum is looked for.
    pub variant: CpVariant,
    /// The number of random starts. Unset, up to 8 are tried, until two agree.
    pub restarts: Option<usize>,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// By default, a tolerance of 1e-6 of the error and at most 1,000 sweeps.
    pub stopping: Stopping,
    /// Seeds the starts and the choice of held-out entries.
    pub seed: u64,
}

/// The sum of `rank` outer products that is nearest to the observed entries.
///
/// Minimises ‖X − L‖₂ by alternating least squares, in which holes are left out of the equations, never imputed.
/// With `robust`, entries are reweighted by Geman and McClure's loss, against a noise level that may grow with
/// the signal.
///
/// ```
/// use polyad::decompose::{CpOptions, cp};
/// use polyad::{Observed, Silent, synthetic::Planted};
///
/// let problem = Planted { noise: 0.05, missing: 0.3, ..Planted::default() }.cp(&[20, 20, 20], 3, false)?;
/// let fit = cp(&Observed::new(problem.data.view())?, &CpOptions::default(), &mut Silent)?;
/// assert_eq!(fit.model.weights.len(), 3);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the rank or the stopping rule cannot be used.
pub fn cp<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &CpOptions,
    observer: &mut dyn Observer,
) -> Result<Fit<Cp<T>>> {
    let data = data.as_ref();
    options.stopping.validate()?;
    ensure!(options.restarts != Some(0), "at least one start is needed");
    let (mut notes, mut searched) = (Report::default(), None);
    let rank = match options.rank {
        Rank::All(rank) => rank,
        Rank::Auto => {
            let choice;
            (choice, searched) =
                search::choose(data, options, &mut notes.warnings, &mut Staged::new(observer, "choosing the rank"))?;
            notes.rank_choice.insert(choice).rank[0]
        }
        _ => return Err(Error::Invalid("the rank of a CP model is one number".into())),
    };
    ensure!((1..=HIGHEST_RANK).contains(&rank), "the rank of a CP model must be from 1 to {HIGHEST_RANK}, not {rank}");
    let width = if options.robust || !data.is_complete() { rank * (rank + 1) / 2 } else { rank };
    data.shape().iter().try_for_each(|&size| ensure_room::<f64>("the equations of a mode", &[size, width]))?;
    if let Some(count) = options.nonnegative.then(|| data.negatives(observer)).transpose()?.filter(|&count| count > 0) {
        notes.warnings.push(Warning::NegativeData { count });
    }

    let (mut solver, mut random) =
        (Solver::new(data, options.robust, options.nonnegative, observer)?, seeded(options.seed, Stream::Start));
    solver.accelerated = options.variant == CpVariant::Accelerated;
    let mut candidate = match options.variant {
        CpVariant::Als if options.restarts.is_none() => solver.random_start(rank, 0, &mut random),
        _ => starts::best_start(&mut solver, rank, options.restarts, &mut random, observer)?,
    };
    let mut report = solver.descend(&mut candidate, &options.stopping, observer)?;
    if let Some(mut searched) = searched {
        searched.factors[0] *= solver.scale();
        let mut rival = solver.resume(searched.model().balanced(), observer)?;
        let own = solver.descend(&mut rival, &options.stopping, observer)?;
        if rival.loss < 0.999 * candidate.loss {
            (candidate, report) = (rival, own);
        }
    }
    finish(&solver, &candidate, report.after(notes), observer)
}

/// Orders the components, fixes the signs, restores the units, measures the error, and puts NaN where nothing was observed.
fn finish<T: Real>(
    solver: &Solver<T>,
    candidate: &Candidate,
    mut report: Report,
    observer: &mut dyn Observer,
) -> Result<Fit<Cp<T>>> {
    let (data, mut factors) = (solver.data(), candidate.factors.clone());
    for (mode, factor) in factors.iter_mut().enumerate() {
        data.fill_empty(mode, factor, 0, 0.0);
    }
    let Cp { weights, factors } = Cp::normalized(factors);
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let mut factors: Vec<_> =
        factors.iter().map(|factor| factor.select(Axis(1), &order).as_standard_layout().into_owned()).collect();
    for mode in 1..factors.len() {
        let signs = column_signs(factors[mode].view());
        factors[mode] *= &signs;
        factors[0] *= &signs;
    }
    let model = Cp { weights: weights.select(Axis(0), &order) / solver.scale(), factors };
    report.warnings.extend(diagnose::degeneracy(&model));
    report.warnings.extend(hole_warnings(data, search::unknowns(data.shape(), candidate.rank()), model.norm()));

    let mut model: Cp<T> = model.cast();
    if !model.weights.iter().all(|weight| weight.is_finite()) {
        return Err(Error::Overflow);
    }
    let threshold = candidate
        .spread
        .map(|spread| spread.times(OUTLYING, 3e-5f64.max(1e3 * T::EPSILON)).rescaled(solver.scale().recip()));
    let outliers;
    (report.relative_error, outliers) = match report.history.last() {
        // The last sweep's own figure saves a pass, where it has kept enough digits.
        Some(&error) if !solver.robust && error * error > 10.0 * T::EPSILON.sqrt() => (error, None),
        _ => residual(data, &model, threshold, observer)?,
    };
    for (mode, factor) in model.factors.iter_mut().enumerate() {
        data.fill_empty(mode, factor, 0, T::nan());
    }
    Ok(Fit { model, report, outliers, limit: threshold.map(Limit) })
}
