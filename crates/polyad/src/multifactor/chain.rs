//! The default chain: clean the samples, describe them by a front end, and classify them by a rule.
//!
//! The variant only decides the mode matrices, which the chain needs for a rank, for the projection and for synthesis.

use ndarray::{Array2, ArrayView2, Axis};

use super::fit::{Enrolled, Problem, log_cleaning};
use super::modes::{DIMENSIONS, LEVELS_PER_COMPONENT, Mode};
use super::search::{Search, winner};
use super::steps::{Action, Log, name_of};
use super::templates::scarce_levels;
use super::validation::Candidate;
use super::{Arrays, Basis, Cleaner, Learned, Multifactor, MultifactorOptions, MultifactorReport, Trial, joint};
use crate::Result;
use crate::label::Factor;
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Silent, Staged};
use crate::vision::Frame;

/// The most values that the L1 fit of an unfolding sees.
const VALUES: usize = 1 << 22;

pub fn fit(problem: Problem, log: &mut Log, observer: &mut dyn Observer) -> Result<(Arrays, MultifactorReport)> {
    let Cleaned { gallery, outliers, mut search } = clean(&problem, observer)?;
    let Problem { enrolled: Enrolled { damaged, factors, .. }, cleaner, options, .. } = problem;
    log_cleaning(log, &damaged, outliers);

    let (modes, alignments) = mode_matrices(gallery.view(), damaged.view(), &factors, options, log, observer)?;
    drop(damaged);

    let candidates = search.run(gallery.view(), &modes, observer)?;
    let chosen: Vec<Trial> = candidates.iter().map(|own| winner(own).trial()).collect();
    for (factor, Trial { hyperparameters, .. }) in factors.iter().zip(&chosen) {
        log.ran(Action::Describe, Some(&factor.name), format!("{} front end", name_of(hyperparameters.front_end)));
        log.ran(Action::Classify, Some(&factor.name), format!("{} rule", name_of(hyperparameters.rule)));
    }

    let few = scarce_levels(&factors[0]);
    let (scarce, strangers) = search.calibrate(chosen[0].hyperparameters, few, gallery.view(), &modes, observer)?;
    log.ran(Action::Calibrate, Some(&factors[0].name), "on levels that were left out");

    let report = MultifactorReport {
        chosen,
        trials: candidates.iter().map(|own| own.iter().map(Candidate::trial).collect()).collect(),
        alignments,
        strangers,
        scarce,
        robust: outliers.is_some(),
        outliers: outliers.unwrap_or(0) as f64 / gallery.len() as f64,
        ..MultifactorReport::default()
    };
    Ok((Arrays { gallery, cleaner, modes, published: None }, report))
}

/// A gallery without holes, and the search for its hyperparameters.
struct Cleaned<'a> {
    gallery: Array2<f32>,
    /// How many outliers were replaced, unless they were left in.
    outliers: Option<usize>,
    search: Search<'a>,
}

fn clean<'a>(problem: &Problem<'a>, observer: &mut dyn Observer) -> Result<Cleaned<'a>> {
    let Problem { enrolled, cleaner, sample_shape, options } = problem;
    let frame = Frame::of(sample_shape);
    let robust = options.robust.unwrap_or(true);
    let (mut gallery, mut outliers) = enrolled.cleaned(cleaner, frame, robust, observer)?;
    if frame.is_none() && options.basis() == Basis::L1 && robust {
        let jointly = joint::recover(&mut gallery, enrolled.damaged.view(), &enrolled.factors, options, observer)?;
        outliers = jointly.unwrap_or(outliers);
    }
    let mut search = Search::new(gallery.view(), &enrolled.factors, sample_shape, options)?;
    if options.robust.is_none() && outliers > 0 {
        // Rare large values may be what tells the classes apart, above all in samples that are not pictures.
        let untouched = enrolled.cleaned(cleaner, frame, false, observer)?.0;
        if search.prefers(untouched.view(), frame.is_some(), observer)? {
            return Ok(Cleaned { gallery: untouched, outliers: None, search });
        }
    }
    Ok(Cleaned { gallery, outliers: robust.then_some(outliers), search })
}

/// Each factor's mode matrix, and the error of its alignment.
type Found = (Vec<Array2<f64>>, Vec<Option<f64>>);

fn mode_matrices(
    gallery: ArrayView2<f32>,
    damaged: ArrayView2<f32>,
    factors: &[Factor],
    options: &MultifactorOptions,
    log: &mut Log,
    observer: &mut dyn Observer,
) -> Result<Found> {
    let observer = &mut Staged::new(observer, "finding the mode matrices");
    let compressed = log.sketch(options, gallery.dim()).map(|sketch| sketch.apply(gallery));
    let samples = compressed.as_ref().map_or(gallery.view(), |compressed| compressed.view());
    let observed = damaged.iter().filter(|value| !value.is_nan()).count() as f64 / damaged.len() as f64;
    let learn = |factor: usize| {
        let mut mode = Mode::svd(samples, factors, factor, options, observer)?;
        let is_l1 = options.basis() == Basis::L1;
        let in_a_fibre = (mode.levels() as f64 * mode.present() * observed).round() as usize;
        match mode.rank.filter(|&rank| is_l1 && LEVELS_PER_COMPONENT * rank <= in_a_fibre) {
            Some(rank) => {
                // A sample of the values, unlike the sketch, does not smear outliers.
                let room = (VALUES.min(damaged.len()) / mode.unfolded_samples()).clamp(1, samples.ncols());
                let kept = subset(damaged.ncols(), room, &mut seeded(options.seed, Stream::Sketch));
                mode.svd_l1(damaged.select(Axis(1), &kept).view(), rank, observer)?;
                mode.log(Action::SvdL1, log);
            }
            None => {
                if is_l1 {
                    log.skip(
                        Action::SvdL1,
                        mode.name(),
                        "it needs a rank of at most a third of the levels that are observed",
                    );
                }
                mode.log(Action::Svd, log);
            }
        }
        mode.align(options.alignment(), DIMENSIONS, log, observer)?;
        mode.ica(options.basis(), damaged, log, observer)?;
        Ok((mode.matrix(), mode.misfit))
    };
    (0..factors.len()).map(learn).collect()
}

/// Calibrates the first factor of a model again, with these levels as its scarce ones.
pub fn recalibrate(
    learned: &mut Learned,
    arrays: &Arrays,
    scarce: Vec<usize>,
    observer: &mut dyn Observer,
) -> Result<()> {
    let Learned { factors, sample_shape, options, report, .. } = learned;
    let gallery = arrays.gallery.view();
    let mut search = Search::new(gallery, factors, sample_shape, options)?;
    (report.scarce, report.strangers) =
        search.calibrate(report.chosen[0].hyperparameters, scarce, gallery, &arrays.modes, observer)?;
    Ok(())
}

impl Multifactor {
    /// Completes a model whose file holds neither mode matrices nor the scores of strangers.
    pub(crate) fn from_gallery(learned: Learned, gallery: Array2<f32>, cleaner: Cleaner) -> Result<Self> {
        let modes = learned.factors.iter().map(|factor| Array2::zeros((factor.levels.len(), 1))).collect();
        let Self { mut learned, mut arrays, .. } =
            Self::assemble(learned, Arrays { gallery, cleaner, modes, published: None })?;
        let gallery = arrays.gallery.view();
        (arrays.modes, learned.report.alignments) =
            mode_matrices(gallery, gallery, &learned.factors, &learned.options, &mut Log::default(), &mut Silent)?;
        recalibrate(&mut learned, &arrays, Vec::new(), &mut Silent)?;
        Self::assemble(learned, arrays)
    }
}
