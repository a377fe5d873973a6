//! The steps of a repair, in order.

use polyad_linalg::Real;
use rand::RngExt;

use super::RepairOptions;
use super::ensemble::{Ensemble, Hole};
use super::frame::{Frame, layout_of};
use super::noise::slice_noise;
use super::plan::Plan;
use super::report::{RepairReport, Repaired};
use super::runs::Runs;
use super::screen::{Scored, Screen, Surprise};
use super::situation::{STRATA, Situations};
use super::units::Units;
use super::untied::untied;
use super::validation::Validation;
use super::view::{Part, View};
use super::work::{Model, Work};
use crate::Result;
use crate::decompose::rank::ceiling;
use crate::error::ensure;
use crate::score::median;
use crate::solve::random::{Random, Stream, seeded};
use crate::solve::{Observer, Staged, Warning};

/// Fewer values leave none to hold out.
const FEWEST_VALUES: usize = 6;
/// Holes from which the shares of the strata are estimated.
const SAMPLED_HOLES: usize = 20_000;
/// The data do not determine the model if more than this share of the holes is untied. With no ordered mode, neither do
/// they if the variance that validation did not test exceeds both the tested part and this share of the data's variance.
const LOOSE: f64 = 0.02;
/// Fewer holes than this are too few to make a pattern.
const FEW_HOLES: usize = 100;
/// A gap that is imagined in future data spans at most this part of its mode.
const GAPS_PER_MODE: f64 = 8.0;

/// What a repair has learned.
pub struct Learned {
    pub frame: Frame,
    pub screen_units: Units,
    pub screen: Screen,
    pub ensemble: Ensemble,
    pub nonnegative: bool,
}

/// Takes the errors out of `work` and of its standardised values, and notes the anomalies.
pub fn judge<T: Real>(
    work: &mut Work<T>,
    frame: &Frame,
    screen: &Screen,
    scored: Scored,
    runs: &Runs,
    values: &[f32],
) -> Vec<f32> {
    let verdict = screen.judge(&scored);
    let shared: Vec<Surprise> =
        runs.events.iter().map(|&at| screen.surprise(frame, at, values[at], scored.predicted[at])).collect();
    drop(scored);
    let mut inliers = values.to_vec();
    work.accept(frame, verdict, runs, shared, &mut inliers);
    inliers
}

/// Adds outages of all lengths along the samples, for a model whose real gaps are still to come.
fn add_outages(frame: &Frame, holes: &mut [bool], random: &mut Random) {
    const SHARE: f64 = 0.05;
    const BLACK_OUTS: f64 = 0.015;
    const LONGEST: f64 = 100.0;
    let Some(mode) = frame.layout.samples else { return };
    let longest = if frame.layout.is_ordered(mode) {
        LONGEST.min(frame.grid.shape()[mode] as f64 / GAPS_PER_MODE).max(1.0)
    } else {
        1.0
    };
    let mut added = 0;
    while (added as f64) < SHARE * holes.len() as f64 {
        let first = random.random_range(0..holes.len() as u64) as usize;
        let length = longest.powf(random.random::<f64>().powi(2)) as isize;
        (0..length).filter_map(|steps| frame.grid.moved(first, mode, steps)).for_each(|at| holes[at] = true);
        added += length;
    }
    // Black-outs of all series at once.
    let size = frame.grid.shape()[mode];
    let mut added = 0;
    while frame.layout.is_ordered(mode) && (added as f64) < BLACK_OUTS * size as f64 {
        let first = random.random_range(0..size as u64) as usize;
        let length = longest.sqrt().powf(random.random()) as usize;
        (first..size.min(first + length))
            .flat_map(|index| frame.grid.slice(mode, index))
            .for_each(|at| holes[at] = true);
        added += length;
    }
}

/// Repairs `work`. If `samples` names a mode, the model is one that can be applied to new slices of it.
pub fn fit<T: Real>(
    mut work: Work<T>,
    options: &RepairOptions,
    samples: Option<usize>,
    observer: &mut dyn Observer,
) -> Result<(Learned, Repaired<T>)> {
    let grid = work.grid();
    let ceiling = ceiling(options.max_rank)?;
    let count = work.values().iter().filter(|value| !value.is_nan()).count();
    ensure!(
        count >= FEWEST_VALUES,
        "{count} observed values are too few to check a repair on; it takes {FEWEST_VALUES}"
    );
    let mut random = seeded(options.seed, Stream::Start);

    let layout = layout_of(&grid, work.values(), options, samples)?;
    let runs = Runs::find(&grid, work.values(), &layout);
    work.take_out(runs.faults.iter().copied());
    let (frame, values) = Frame::new(grid, work.values(), layout);
    let (screen, scored, mut report) =
        Screen::fit(&frame, &values, ceiling, &mut random, &mut Staged::new(observer, "looking for errors"))?;
    let mut noise = slice_noise(&frame, &values, &scored.predicted);
    report.relative_error = relative_error(&frame, &values, &scored.predicted);
    let mut inliers = judge(&mut work, &frame, &screen, scored, &runs, &values);
    drop(values);
    let screened = frame;
    let frame = Frame { units: screened.units.widened(&screened.grid, &mut inliers), ..screened.clone() };
    let widenings = screened.units.scales.iter().zip(&frame.units.scales);
    noise.iter_mut().zip(widenings).for_each(|(noise, (before, after))| *noise *= (before / after).sqrt() as f32);

    let situations = Situations::new(&frame, &inliers);
    let untied = untied(&frame, &inliers);
    let mut wanted = work.wanted();
    for mode in (0..frame.grid.order()).filter(|&mode| samples != Some(mode)) {
        let indices = situations.empty_slices(mode);
        let filled =
            |&index: &usize| frame.grid.slice(mode, index).fold(false, |any, at| any | std::mem::take(&mut wanted[at]));
        let indices: Vec<usize> = indices.into_iter().filter(filled).collect();
        report.warnings.extend((!indices.is_empty()).then_some(Warning::EmptySlices { mode, indices }));
    }
    let positions: Vec<usize> = (0..wanted.len()).filter(|&at| wanted[at]).collect();
    let is_untied = |at: usize| untied.get(at).is_some_and(|&own| own);
    let hole = |at: usize| Hole { situation: situations.at(at), untied: is_untied(at) };
    let untied_count = positions.iter().filter(|&&at| is_untied(at)).count();

    let stride = (positions.len() / SAMPLED_HOLES) | 1;
    let sampled = positions.iter().step_by(stride);
    let mut strata = [0.0; STRATA];
    let share = (sampled.len() as f32).recip();
    sampled.for_each(|&at| strata[situations.at(at).stratum()] += share);
    let mut holding_out = seeded(options.seed, Stream::HeldOut);
    add_outages(&frame, &mut wanted, &mut holding_out);
    let strata = (!positions.is_empty() && samples.is_none()).then_some(strata);
    let validation = Validation::new(&frame, &inliers, &wanted, strata, &mut holding_out);
    drop(wanted);
    ensure!(
        validation.samples.len() > 1,
        "the {count} observed values are too few to check a repair on: each is the only one of its slice"
    );

    let rank = screen.model.as_ref().map_or(1, |model| model.setting.rank);
    let nonnegative = work.is_nonnegative();
    let plan = Plan::new(&frame, count, rank, ceiling, &noise, nonnegative);
    let mut ensemble = Ensemble::validate(
        &frame,
        &inliers,
        plan,
        untied_count > 0,
        &validation,
        &mut random,
        &mut Staged::new(observer, "choosing the model"),
    )?;
    let estimates =
        ensemble.refit(&frame, &inliers, &positions, &hole, &mut Staged::new(observer, "filling the holes"))?;

    let loose = positions
        .iter()
        .zip(&estimates)
        .step_by(stride)
        .map(|(&at, &estimate)| ensemble.tied.uncertainty.variance(&situations.at(at), estimate));
    let (tested, untested) = loose.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    if untied_count as f64 > LOOSE * positions.len() as f64
        || frame.layout.ordered.is_empty()
            && untested > tested.max(LOOSE * positions.len().clamp(FEW_HOLES, SAMPLED_HOLES) as f64)
    {
        report.warnings.push(Warning::NotTiedDown);
    }
    if ensemble.tied.uncertainty.is_no_better_than_levels(&validation.samples) {
        report.warnings.push(Warning::NoStructure);
    }
    let report = describe(&frame, &ensemble, &inliers, RepairReport { fit: report, ..RepairReport::default() });
    drop((inliers, validation));
    let repaired = work.finish(
        Model { frame: &frame, screened: &screened, screen: &screen, ensemble: &ensemble, nonnegative },
        &positions,
        estimates,
        &hole,
        report,
    );
    Ok((Learned { frame, screen_units: screened.units, screen, ensemble, nonnegative }, repaired))
}

/// The root mean square of `of` over the observed entries, given each one's position and slice of the units.
fn root_mean_square(frame: &Frame, values: &[f32], of: impl Fn(usize, usize) -> f64) -> f64 {
    let unit =
        frame.units.levels.iter().chain(&frame.units.scales).fold(0.0, |largest: f64, own| largest.max(own.abs()));
    let observed = frame.units.slices(&frame.grid).enumerate().filter(|&(at, _)| !values[at].is_nan());
    let (sum, count) =
        observed.fold((0.0, 0.0), |(sum, count), (at, slice)| (sum + (of(at, slice) / unit).powi(2), count + 1.0));
    unit * (sum / f64::max(count, 1.0)).sqrt()
}

fn relative_error(frame: &Frame, values: &[f32], predicted: &[f32]) -> f64 {
    let size = root_mean_square(frame, values, |at, slice| frame.units.restored(slice, values[at]));
    let error =
        root_mean_square(frame, values, |at, slice| frame.units.scales[slice] * f64::from(values[at] - predicted[at]));
    if size > 0.0 { error / size } else { 0.0 }
}

/// Adds to the report what was chosen, and the error at the held-out entries.
fn describe(frame: &Frame, ensemble: &Ensemble, values: &[f32], mut report: RepairReport) -> RepairReport {
    let Ensemble { models, kriged, shares, .. } = ensemble;
    let mut of_models: Vec<f64> = shares.iter().skip(1).take(models.len()).copied().collect();
    for (own, share) in kriged.iter().zip(shares.iter().skip(1 + models.len())) {
        own.models.iter().for_each(|&model| of_models[model] += share / own.models.len() as f64);
        report.kriging_share += if own.models.is_empty() { *share } else { 0.0 };
    }
    report.tucker_rank = frame.grid.shape().to_vec();
    let tensor = View::tensor(frame);
    for (model, share) in models.iter().zip(of_models) {
        if tensor.as_ref() == Some(&model.setting.view) {
            report.cp_share += share;
            report.ridge += share * model.setting.tempering;
            report.cp_rank = report.cp_rank.max(model.posterior.rank());
        } else {
            report.unfolding_share += share;
        }
        for parts in model.setting.view.0.iter().filter(|_| model.setting.view.0.len() == 2) {
            if let [Part::Whole(mode)] = parts[..] {
                report.tucker_rank[mode] = model.posterior.rank();
            }
        }
    }
    // The CP models' rank matters only if they do.
    let matters = report.cp_share > 0.5;
    report.fit.warnings.retain(|warning| matters || !matches!(warning, Warning::RankCeiling { .. }));
    report.ridge = if report.cp_share > 0.0 { report.ridge / report.cp_share } else { 0.0 };
    report.ordered = frame.layout.ordered.iter().map(|own| own.mode).collect();
    report.periods = frame.layout.cycle.iter().flat_map(|cycle| [Some(cycle.period), cycle.longer]).flatten().collect();
    report.periodic_mode = frame.layout.cycle.map(|cycle| cycle.mode);
    report.scaled_mode = frame.units.mode;
    report.held_out_rmse =
        (ensemble.tied.uncertainty.error * median(frame.units.scales.clone())).max(f64::MIN_POSITIVE);
    let size = root_mean_square(frame, values, |at, slice| frame.units.restored(slice, values[at]));
    report.held_out_error = if size > 0.0 { report.held_out_rmse / size } else { 0.0 };
    report
}
