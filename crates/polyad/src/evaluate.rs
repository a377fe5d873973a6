//! Comparing methods of recognition on the same splits.

use std::collections::BTreeMap;
use std::time::Instant;

use ndarray::{ArrayD, Axis};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::error::{ensure, ensure_shape};
use crate::label::{Factor, Prediction, ensure_labelled};
use crate::model::Recognition;
use crate::score::{Protocol, Roc, Split};
use crate::solve::{Observer, Progress, Staged};
use crate::{Error, Observed, Result};

/// What one method made of one split.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// For the first factors, or all, the probes' levels and scores. A method that gives no scores has no columns of them.
    pub predictions: Vec<Prediction>,
    /// The seconds that fitting took.
    pub fit_time: f64,
    /// The seconds that predicting the probes took.
    pub predict_time: f64,
}

/// How often one factor was predicted correctly, among the probes whose level was enrolled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    /// The mean over the splits.
    pub mean: f64,
    /// The standard deviation over the splits.
    pub deviation: f64,
    /// The share in each split that had such probes.
    pub splits: Vec<f64>,
    /// Over all splits: each true and predicted level, by position, and how often that happened.
    pub confusion: Vec<[usize; 3]>,
}

/// How one method did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The method's name.
    pub method: String,
    /// For each factor; `None` if no probe's level of it was enrolled, or the method does not predict it.
    pub accuracy: Vec<Option<Accuracy>>,
    /// The mean curve of the first factor that has an accuracy. Each probe claims each enrolled level.
    pub roc: Option<Roc>,
    /// The mean seconds that fitting took.
    pub fit_time: f64,
    /// The mean seconds that predicting all probes took.
    pub predict_time: f64,
    /// Why the method could not be run, if so.
    pub failure: Option<String>,
}

impl Outcome {
    /// Judges a method's attempts, one for each split of the samples that have these labels.
    ///
    /// # Errors
    /// If the attempts do not have the shapes that the splits need.
    pub fn judge(method: &str, factors: &[Factor], splits: &[Split], attempts: &[Attempt]) -> Result<Self> {
        ensure_shape("the list of attempts", &[attempts.len()], &[splits.len()])?;
        let mut shares = vec![Vec::new(); factors.len()];
        let mut curves = vec![Vec::new(); factors.len()];
        let mut counts = vec![BTreeMap::new(); factors.len()];
        for (split, attempt) in splits.iter().zip(attempts) {
            for (position, (factor, prediction)) in factors.iter().zip(&attempt.predictions).enumerate() {
                let (share, curve) =
                    judge_factor(factor, split, prediction, curves[..position].iter().all(Vec::is_empty))?;
                for (&probe, &named) in split.probes.iter().zip(&prediction.levels) {
                    *counts[position].entry([factor.samples[probe], named]).or_insert(0) += 1;
                }
                shares[position].extend(share);
                curves[position].extend(curve);
            }
        }
        let accuracy = |(splits, counts): (Vec<f64>, BTreeMap<[usize; 2], usize>)| {
            let shares = ndarray::ArrayView1::from(&splits);
            Some(Accuracy {
                mean: shares.mean()?,
                deviation: shares.std(f64::from(shares.len() > 1)),
                splits: splits.clone(),
                confusion: counts.into_iter().map(|([truth, named], count)| [truth, named, count]).collect(),
            })
        };
        let mean = |time: fn(&Attempt) -> f64| attempts.iter().map(time).sum::<f64>() / attempts.len() as f64;
        Ok(Self {
            method: method.to_owned(),
            accuracy: shares.into_iter().zip(counts).map(accuracy).collect(),
            roc: curves.iter().find_map(|curves| Roc::mean(curves)),
            fit_time: mean(|attempt| attempt.fit_time),
            predict_time: mean(|attempt| attempt.predict_time),
            failure: None,
        })
    }
}

/// The accuracy of one factor in one split and, if `with_curve`, its curve.
fn judge_factor(
    factor: &Factor,
    split: &Split,
    prediction: &Prediction,
    with_curve: bool,
) -> Result<(Option<f64>, Option<Roc>)> {
    factor.validate(factor.samples.len())?;
    ensure!(
        split.gallery.iter().chain(&split.probes).all(|&sample| sample < factor.samples.len()),
        "a split has a sample with no label"
    );
    ensure_shape("the list of predicted levels", &[prediction.levels.len()], &[split.probes.len()])?;
    ensure!(
        prediction.levels.iter().all(|&level| level < factor.levels.len()),
        "a predicted level is not one of the factor {}",
        factor.name
    );
    let enrolled = factor.select(&split.gallery).levels_in_use();
    let truths = split.probes.iter().map(|&probe| factor.samples[probe]).enumerate();
    let known: Vec<(usize, usize)> = truths.filter(|(_, level)| enrolled.binary_search(level).is_ok()).collect();
    if known.is_empty() {
        return Ok((None, None));
    }
    let share =
        known.iter().filter(|&&(probe, level)| prediction.levels[probe] == level).count() as f64 / known.len() as f64;
    if !with_curve || prediction.scores.is_empty() || enrolled.len() < 2 {
        return Ok((Some(share), None));
    }
    ensure_shape("the array of scores", prediction.scores.shape(), &[split.probes.len(), factor.levels.len()])?;
    let mut genuine = Vec::new();
    let mut impostor = Vec::new();
    for (scores, &probe) in prediction.scores.rows().into_iter().zip(&split.probes) {
        for &level in &enrolled {
            if level == factor.samples[probe] { &mut genuine } else { &mut impostor }.push(scores[level]);
        }
    }
    Ok((Some(share), Some(Roc::new(genuine, impostor)?)))
}

/// Fits each method to the gallery of each split, predicts its probes, and judges the results.
///
/// A method that refuses the data gets a `failure`, and the others go on.
///
/// # Errors
/// If the labels do not match the samples, the protocol cannot be followed, or every method fails.
pub fn evaluate<T: Real>(
    data: &Observed<T>,
    factors: &[Factor],
    methods: &[Recognition],
    protocol: &Protocol,
    observer: &mut dyn Observer,
) -> Result<Vec<Outcome>> {
    ensure_labelled(data, factors)?;
    let splits = protocol.splits(factors)?;
    let all = data.with_nan(0..data.shape()[0]);
    let mut outcomes = Vec::new();
    for (done, method) in methods.iter().enumerate() {
        observer.progress(Progress { stage: "evaluating", done, total: Some(methods.len()) });
        let observer = &mut Staged::new(observer, "evaluating");
        outcomes.push(
            match splits.iter().map(|split| attempt(method, &all, factors, split, observer)).collect::<Result<Vec<_>>>()
            {
                Ok(attempts) => Outcome::judge(method.name(), factors, &splits, &attempts)?,
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                Err(cause) => {
                    Outcome { method: method.name().into(), failure: Some(cause.to_string()), ..Outcome::default() }
                }
            },
        );
    }
    match outcomes.iter().map(|outcome| outcome.failure.clone()).collect::<Option<Vec<_>>>() {
        Some(causes) => {
            Err(Error::Invalid(causes.into_iter().next().unwrap_or_else(|| "at least one method is needed".into())))
        }
        None => Ok(outcomes),
    }
}

fn attempt<T: Real>(
    method: &Recognition,
    all: &ArrayD<T>,
    factors: &[Factor],
    split: &Split,
    observer: &mut dyn Observer,
) -> Result<Attempt> {
    let gallery = all.select(Axis(0), &split.gallery);
    let probes = all.select(Axis(0), &split.probes);
    let own: Vec<Factor> = factors.iter().map(|factor| factor.select(&split.gallery)).collect();
    let used: Vec<Vec<usize>> = own.iter().map(Factor::levels_in_use).collect();
    let start = Instant::now();
    let model = method.fit(
        &Observed::new(gallery.view())?,
        &own.iter().map(Factor::without_unused).collect::<Vec<_>>(),
        observer,
    )?;
    let fit_time = start.elapsed().as_secs_f64();
    let predictions = model.predict(&Observed::new(probes.view())?, observer)?;
    let predict_time = start.elapsed().as_secs_f64() - fit_time;
    let predictions = predictions
        .into_iter()
        .zip(used)
        .zip(factors)
        .map(|((prediction, used), factor)| prediction.among(&used, factor.levels.len()));
    Ok(Attempt { predictions: predictions.collect(), fit_time, predict_time })
}
