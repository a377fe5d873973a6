//! The model that fills the holes: a blend of low-rank fits, of kriging, and of kriged residuals of those fits.
//!
//! The estimates are numbered: the slices' levels first, then each low-rank model, then each [`Kriged`].

use ndarray::{Array1, Array2};
use polyad_linalg::batched::{LANES, Lanes};
use polyad_linalg::threads;
use serde::{Deserialize, Serialize};

use super::blend::Class;
use super::calibrated::{Calibrated, Gathered};
use super::frame::Frame;
use super::kriging::{Covariance, Trial};
use super::low_rank::LowRank;
use super::neighbours::Stencil;
use super::plan::Plan;
use super::situation::Situation;
use super::uncertainty::Estimate;
use super::validation::{Sample, Validation};
use crate::Result;
use crate::solve::random::Random;
use crate::solve::{Observer, Report, Silent, Stopping, check};

/// Up to this many entries, each thread fits a model of its own. Larger arrays share out the work of one model.
const SMALL: usize = 1 << 19;
/// A refit starts from a validated model, and only has to take in the entries that were held out.
const REFIT: Stopping = Stopping { tolerance: Some(1e-2), max_iterations: None };
/// Holes that a thread classifies at a time.
const HOLES_AT_A_TIME: usize = 1 << 12;

/// The mean of some low-rank models, plus its residuals kriged into the holes. With no models, it is plain kriging.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kriged {
    pub models: Vec<usize>,
    covariance: Covariance,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ensemble {
    pub models: Vec<LowRank>,
    pub kriged: Vec<Kriged>,
    pub tied: Calibrated,
    /// The blend without low-rank models, for holes about which those say nothing.
    pub untied: Option<Calibrated>,
    /// The mean weight of each estimate.
    pub shares: Array1<f64>,
}

/// A hole that is to be filled.
pub struct Hole {
    pub situation: Situation,
    pub untied: bool,
}

/// Runs `work` on each model, and hands `take` the results in order.
fn each_model<R: Send>(
    frame: &Frame,
    models: Vec<(usize, &mut LowRank)>,
    work: impl Fn(&mut LowRank, &mut dyn Observer) -> Result<R> + Sync,
    mut take: impl FnMut(usize, R) + Send,
    observer: &mut dyn Observer,
) -> Result<()> {
    if frame.grid.len() > SMALL {
        return models
            .into_iter()
            .try_for_each(|(number, model)| work(model, observer).map(|found| take(number, found)));
    }
    let mut outcome = Ok(());
    let merge = |(number, found): (usize, Result<R>)| match found {
        Ok(found) => take(number, found),
        Err(error) => outcome = Err(error),
    };
    threads::map_merge(models.into_iter(), |(number, model)| (number, work(model, &mut Silent)), merge, &mut || {
        check(observer)
    })?;
    outcome
}

/// Adds a model's share to the mean of its family.
fn add_to_mean(mean: &mut Vec<f32>, predicted: &[f32], members: usize) {
    mean.resize(predicted.len(), 0.0);
    mean.iter_mut().zip(predicted).for_each(|(mean, own)| *mean += own / members as f32);
}

/// The residuals of a family's mean, which is empty for plain kriging.
fn residuals<'a>(values: &'a [f32], mean: &'a [f32]) -> impl Fn(usize) -> f32 + Sync + 'a {
    |at| values[at] - mean.get(at).unwrap_or(&0.0)
}

/// The neighbours lie in the same places for every family, so those of the trials `like` them are shared if there are any.
fn trials(stencil: &Stencil, samples: &[Sample], training: &[f32], mean: &[f32], like: &[Trial]) -> Vec<Trial> {
    threads::collect(samples.chunks(LANES).enumerate(), |(number, samples)| {
        let lanes = |of: &dyn Fn(&Sample) -> f32| Lanes(std::array::from_fn(|lane| samples.get(lane).map_or(0.0, of)));
        let positions: Vec<usize> = samples.iter().map(|sample| sample.position).collect();
        let mut neighbours = stencil.gather(&positions, &residuals(training, mean));
        if let Some(Trial { neighbours: like, .. }) = like.get(number) {
            neighbours.coordinates = like.coordinates.clone();
            neighbours.present = like.present.clone();
        }
        Trial {
            neighbours,
            truth: lanes(&|sample| sample.truth - mean.get(sample.position).unwrap_or(&0.0)),
            weights: lanes(&|sample| sample.weight),
        }
    })
}

impl Ensemble {
    /// Fits the plan to each fold, and blends what it predicts there. The models are left as the last fold had them.
    pub fn validate(
        frame: &Frame,
        values: &[f32],
        plan: Plan,
        has_untied: bool,
        validation: &Validation,
        random: &mut Random,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let stencil = Stencil::new(frame);
        let samples = &validation.samples;
        let families = if stencil.is_some() { plan.families } else { Vec::new() };
        let mut estimates = Array2::zeros((1 + plan.settings.len() + families.len(), samples.len()));
        let mut all_trials: Vec<Vec<Trial>> = families.iter().map(|_| Vec::new()).collect();
        let mut models = Vec::new();
        let mut first = 0;
        let mut lanes = Vec::new();
        for (training, samples) in validation.folds(values) {
            models =
                plan.settings.iter().map(|setting| LowRank::start(frame, setting.clone(), &training, random)).collect();
            let mut means = vec![Vec::new(); families.len()];
            let take = |number: usize, (predicted, _): (Vec<f32>, Report)| {
                (first..)
                    .zip(samples)
                    .for_each(|(column, sample)| estimates[[1 + number, column]] = predicted[sample.position]);
                for (family, mean) in families.iter().zip(&mut means).filter(|(family, _)| family.contains(&number)) {
                    add_to_mean(mean, &predicted, family.len());
                }
            };
            let fit = |model: &mut LowRank, observer: &mut dyn Observer| {
                model.fit(frame, &training, &Stopping::default(), observer)
            };
            each_model(frame, models.iter_mut().enumerate().collect(), fit, take, observer)?;
            for ((family, mean), stencil) in means.into_iter().enumerate().zip(stencil.iter().cycle()) {
                let like = all_trials[0].get(lanes.len()..).unwrap_or_default();
                let found = trials(stencil, samples, &training, &mean, like);
                all_trials[family].extend(found);
            }
            lanes.extend(samples.chunks(LANES).map(<[Sample]>::len));
            first += samples.len();
        }
        let mut kriged = Vec::new();
        for ((family, trials), stencil) in families.into_iter().zip(all_trials).zip(stencil.iter().cycle()) {
            let covariance = if kriged.is_empty() {
                Covariance::interpolating(stencil)
            } else {
                Covariance::tune(stencil, &trials, observer)?
            };
            let misses =
                covariance.at_trials(&trials).into_iter().zip(&trials).map(|(found, trial)| found - trial.truth);
            let misses = misses.zip(&lanes).flat_map(|(misses, &lanes)| misses.0.into_iter().take(lanes));
            let row = estimates.row_mut(1 + models.len() + kriged.len());
            row.into_iter()
                .zip(samples)
                .zip(misses)
                .for_each(|((estimate, sample), miss)| *estimate = sample.truth + miss);
            kriged.push(Kriged { models: family, covariance });
        }

        // The estimates that rest on no model before this one.
        let from = |first: usize| -> Vec<usize> {
            let kriged =
                (1 + models.len()..).zip(&kriged).filter(|(_, own)| own.models.iter().all(|&model| model >= first));
            [0].into_iter().chain(1 + first..=models.len()).chain(kriged.map(|(number, _)| number)).collect()
        };
        let calibrated = |first: usize, first_steady: usize| {
            Calibrated::fit(
                &estimates,
                samples,
                &from(first),
                &from(first_steady),
                frame.series_mode().map_or(1, |mode| frame.grid.shape()[mode]),
            )
        };
        let tied = calibrated(0, plan.cp_models)?;
        let untied = has_untied.then(|| calibrated(models.len(), models.len())).transpose()?;
        Ok(Self { models, kriged, shares: tied.blend.shares(samples), tied, untied })
    }

    pub fn calibrated(&self, untied: bool) -> &Calibrated {
        self.untied.as_ref().filter(|_| untied).unwrap_or(&self.tied)
    }

    fn uses(&self, estimate: usize) -> bool {
        self.untied.iter().chain([&self.tied]).any(|own| own.uses(estimate))
    }

    /// Refits the models to all of `values`, and estimates the entries at `positions`.
    pub fn refit(
        &mut self,
        frame: &Frame,
        values: &[f32],
        positions: &[usize],
        hole: &(impl Fn(usize) -> Hole + Sync),
        observer: &mut dyn Observer,
    ) -> Result<Vec<Estimate>> {
        let fit = |model: &mut LowRank, observer: &mut dyn Observer| Ok(model.fit(frame, values, &REFIT, observer)?.0);
        let mut models = std::mem::take(&mut self.models);
        let estimates = self.blended(&mut models, frame, values, positions, hole, fit, observer);
        self.models = models;
        estimates
    }

    /// Estimates the entries at `positions` of new samples.
    pub fn apply(
        &self,
        frame: &Frame,
        values: &[f32],
        positions: &[usize],
        hole: &(impl Fn(usize) -> Hole + Sync),
        observer: &mut dyn Observer,
    ) -> Result<Vec<Estimate>> {
        let apply = |model: &mut LowRank, observer: &mut dyn Observer| model.apply(frame, values, observer);
        self.blended(&mut self.models.clone(), frame, values, positions, hole, apply, observer)
    }

    #[expect(clippy::too_many_arguments, reason = "it is the body of two callers")]
    fn blended(
        &self,
        models: &mut [LowRank],
        frame: &Frame,
        values: &[f32],
        positions: &[usize],
        hole: &(impl Fn(usize) -> Hole + Sync),
        predict: impl Fn(&mut LowRank, &mut dyn Observer) -> Result<Vec<f32>> + Sync,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Estimate>> {
        let kriged: Vec<(usize, &Kriged)> =
            (1 + models.len()..).zip(&self.kriged).filter(|(number, _)| self.uses(*number)).collect();
        let classify = |positions: &[usize]| -> Vec<(Class, bool)> {
            positions.iter().map(|&at| hole(at)).map(|own| (Class::of(&own.situation), own.untied)).collect()
        };
        let classes = threads::collect(positions.chunks(HOLES_AT_A_TIME), classify).concat();
        let mut gathered = vec![Gathered::default(); positions.len()];
        let mut add = |number: usize, estimate: &dyn Fn(usize) -> f32| {
            for (own, (gathered, &(class, untied))) in gathered.iter_mut().zip(&classes).enumerate() {
                self.calibrated(untied).gather(gathered, class, number, estimate(own));
            }
        };
        add(0, &|_| 0.0);
        let mut means = vec![Vec::new(); kriged.len()];
        let needed =
            |number: usize| self.uses(1 + number) || kriged.iter().any(|(_, own)| own.models.contains(&number));
        let take = |number: usize, predicted: Vec<f32>| {
            add(1 + number, &|own| predicted[positions[own]]);
            for ((_, own), mean) in kriged.iter().zip(&mut means).filter(|((_, own), _)| own.models.contains(&number)) {
                add_to_mean(mean, &predicted, own.models.len());
            }
        };
        each_model(
            frame,
            models.iter_mut().enumerate().filter(|(number, _)| needed(*number)).collect(),
            predict,
            take,
            observer,
        )?;
        let stencil = Stencil::new(frame);
        for (((number, own), mean), stencil) in kriged.into_iter().zip(means).zip(stencil.iter().cycle()) {
            let found = own.covariance.fill(stencil, positions, &residuals(values, &mean), observer)?;
            add(number, &|own| found[own] + mean.get(positions[own]).unwrap_or(&0.0));
        }
        Ok(gathered.into_iter().zip(classes).map(|(own, (_, untied))| self.calibrated(untied).settle(own)).collect())
    }

    /// Whether a stored ensemble has the sizes that `frame` calls for.
    pub fn fits(&self, frame: &Frame) -> bool {
        let estimates = 1 + self.models.len() + self.kriged.len();
        let stencil = Stencil::new(frame);
        let fits = |own: &Kriged| {
            own.models.iter().all(|&model| model < self.models.len())
                && stencil.as_ref().is_some_and(|stencil| own.covariance.fits(stencil))
        };
        self.models.iter().all(|model| model.fits(frame))
            && self.kriged.iter().all(fits)
            && self.untied.iter().chain([&self.tied]).all(|own| own.fits(estimates))
    }
}
