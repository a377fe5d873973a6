//! One call from damaged data to usable data.

use ndarray::{ArrayD, Zip};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::blank_empty_slices;
use super::ladder::climb;
use crate::decompose::cp::descend::Solver;
use crate::decompose::rank::ceiling;
use crate::decompose::tucker::search::{Search, grow};
use crate::decompose::{Rank, TuckerOptions, tucker};
use crate::error::ensure;
use crate::score::{Flagged, HeldOut, Loss, RESOLUTION, flagged};
use crate::solve::{Observer, RankChoice, Report, Staged, Stopping, Warning};
use crate::tensor::{Factored, norm};
use crate::{Error, Observed, Result};

/// Options of [`repair`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepairOptions {
    /// The ceiling of the search for a rank; 64 if unset.
    pub max_rank: Option<usize>,
    /// Seeds the starts and the choice of held-out entries.
    pub seed: u64,
}

/// What [`repair`] chose, and how far to trust it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairReport {
    /// The last fit. Its error is the model's on all observed entries, wild ones included.
    #[serde(flatten)]
    pub fit: Report,
    /// The root mean square error on sound entries that the model had not seen, in the data's units: what to expect in a hole.
    pub held_out_rmse: f64,
    /// That error over the root mean square of those entries.
    pub held_out_error: f64,
    /// The share of the estimate that comes from the CP model; the rest is from the Tucker model.
    pub cp_share: f64,
    /// The CP model's rank, and its ridge in units of noise² / (a typical entry of a factor)².
    pub cp_rank: usize,
    /// See `cp_rank`.
    pub ridge: f64,
    /// The Tucker model's ranks.
    pub tucker_rank: Vec<usize>,
}

/// Data with its holes filled and its wild values replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Repaired<T> {
    /// Sound observed values are exactly as they were.
    pub tensor: ArrayD<T>,
    /// True at each observed value that was replaced.
    pub outliers: ArrayD<bool>,
    /// Those values, with what replaced them.
    pub flagged: Vec<Flagged>,
    /// What was chosen, and the error on held-out entries.
    pub report: RepairReport,
}

/// Fills the holes, and replaces and flags the wild values.
///
/// Two robust models are fitted, a CP model with a ridge and a Tucker model. Their ranks, the ridge and their mix
/// are chosen on a tenth of the observed entries that is held out, and they are then fitted to all. If no sound
/// value is negative, no estimate is.
///
/// ```
/// use polyad::restore::{RepairOptions, repair};
/// use polyad::{Observed, Silent, synthetic::Planted, tensor::norm};
///
/// let problem = Planted { missing: 0.3, outliers: 0.03, ..Planted::default() }.cp(&[20, 20, 20], 2, true)?;
/// let repaired = repair(&Observed::new(problem.data.view())?, &RepairOptions::default(), &mut Silent)?;
/// assert!(norm(&(repaired.tensor - &problem.truth)) < 1e-3 * norm(&problem.truth));
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the array has only one mode, or too few values to hold some out.
pub fn repair<T: Real>(
    data: &Observed<T>,
    options: &RepairOptions,
    observer: &mut dyn Observer,
) -> Result<Repaired<T>> {
    let (RepairOptions { max_rank, seed }, shape) = (options.clone(), data.shape());
    ensure!(
        shape.iter().filter(|&&size| size > 1).count() > 1,
        "an array of shape {shape:?} has no second mode to repair it from"
    );
    let held_out = HeldOut::new(data, Loss::Absolute, seed, observer)?;
    let held_out = held_out
        .ok_or_else(|| Error::Invalid(format!("{} observed values are too few to check a repair on", data.count())))?;
    let (training, ceiling, mut trials) = (held_out.training(data, observer)?, ceiling(max_rank)?, Vec::new());

    let choosing = &mut Staged::new(observer, "choosing the model");
    let mut solver = Solver::new(&training, true, false, choosing)?;
    let mut rung = climb(&mut solver, &held_out, ceiling, seed, &mut trials, choosing)?;
    let (choice, by_tucker) = grow(&training, &held_out, &Search { robust: true, ceiling: max_rank, seed }, choosing)?;
    let mixed = |share: f64| &rung.predicted * share + &by_tucker * (1.0 - share);
    let sound = held_out.sound(&mixed(if held_out.excess(&rung.predicted, &by_tucker).0 > 0.0 { 0.0 } else { 1.0 }));
    // The other model must earn its place: the error has to fall by a hundredth.
    let price = |share: f64| {
        held_out.error(&mixed(share), &sound).max(RESOLUTION) * if share == 1.0 || share == 0.0 { 1.0 } else { 1.01 }
    };
    let priced = [1.0, 0.0, 0.75, 0.5, 0.25].map(|share| (share, price(share)));
    let cp_share = priced.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(share, _)| share);
    let (predicted, old_scale) = (mixed(cp_share), solver.scale());
    drop(solver);

    let (mut estimate, mut report) = (ArrayD::<T>::zeros(shape), Report::default());
    if cp_share > 0.0 {
        let mut solver = Solver::new(data, true, false, observer)?;
        let change = solver.scale() / old_scale;
        rung.fit.factors[0] *= change;
        (rung.fit.factors, rung.fit.spread) =
            (rung.fit.model().balanced(), rung.fit.spread.map(|spread| spread.rescaled(change)));
        solver.shrinkage = rung.shrinkage;
        report.append(solver.descend(
            &mut rung.fit,
            &Stopping { tolerance: Some(3e-4), max_iterations: None },
            observer,
        )?);
        let mut model = rung.fit.model();
        model.weights *= cp_share / solver.scale();
        estimate = model.cast().to_tensor()?;
    }
    if cp_share < 1.0 {
        let rank = Rank::Each(choice.rank.iter().map(|&rank| Some(rank)).collect());
        let mut fit = tucker(
            data,
            &TuckerOptions {
                rank,
                robust: true,
                stopping: Stopping { tolerance: Some(1e-6), max_iterations: None },
                seed,
                ..TuckerOptions::default()
            },
            observer,
        )?;
        fit.report.warnings.retain(|warning| matches!(warning, Warning::IterationLimit { .. }));
        report.append(fit.report);
        estimate.scaled_add(T::of(1.0 - cp_share), &fit.model.to_tensor()?);
    }

    let (held_out_rmse, held_out_error) = (held_out.rmse(&predicted, &sound), held_out.error(&predicted, &sound));
    let limit = held_out.wild(&predicted);
    let mut tensor = data.with_nan(0..shape[0]);
    let wild = |value: f64, estimate: f64| {
        limit.is_exceeded(value, estimate) && (value - estimate).abs() > 3.0 * held_out_rmse
    };
    let outliers = Zip::from(&tensor).and(&estimate).map_collect(|value, estimate| wild(value.wide(), estimate.wide()));
    let left = norm(&(&tensor - &estimate).mapv_into(polyad_linalg::fused::or_zero));
    let signed = Zip::from(&tensor).and(&outliers).any(|&value, &outlier| value < T::zero() && !outlier);
    estimate.mapv_inplace(|estimate| if signed || estimate > T::zero() { estimate } else { T::zero() });
    let flagged = flagged(tensor.view(), estimate.view(), outliers.view());
    Zip::from(&mut tensor).and(&estimate).and(&outliers).for_each(|value, &estimate, &outlier| {
        *value = if outlier || value.is_nan() { estimate } else { *value };
    });

    let cp_rank = rung.fit.rank();
    report.relative_error = if left > 0.0 { left / data.norm() } else { 0.0 };
    report.rank_choice = Some(RankChoice {
        rank: if cp_share > 0.0 { vec![cp_rank] } else { choice.rank.clone() },
        trials: [trials, choice.trials].concat(),
    });
    blank_empty_slices(&mut tensor, data, &mut report);
    let report = RepairReport {
        fit: report,
        held_out_rmse,
        held_out_error,
        cp_share,
        cp_rank,
        ridge: rung.shrinkage,
        tucker_rank: choice.rank,
    };
    Ok(Repaired { tensor, outliers, flagged, report })
}
