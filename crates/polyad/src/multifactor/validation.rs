//! Choosing, for each factor, the front end, the rule and the ridge, from the gallery alone.
//!
//! Probes differ from the gallery by conditions that it lacks. So each fold leaves out whole levels of one
//! factor, and the other factors are named on those samples.

use ndarray::{Array2, ArrayView2, Axis};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::rule::{Matcher, best, submatrix};
use super::{Factor, Rule};
use crate::Result;
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, check};
use crate::vision::FrontEnd;

/// Folds for each factor that is left out, and probes in each.
const FOLDS: usize = 3;
const PROBES: usize = 200;
/// Validation sees at most this many samples.
const SAMPLES: usize = 2000;

/// A way to name one factor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    /// What is done to a sample first.
    pub front_end: FrontEnd,
    /// How it is matched.
    pub rule: Rule,
    /// The ridge, as a share of the gallery's variance.
    pub ridge: f64,
}

/// How one reader did on one factor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The reader.
    pub reader: Reader,
    /// The left-out samples that it was asked to name; zero if the gallery is too small to spare any.
    pub probes: usize,
    /// The share of them that it named correctly.
    pub accuracy: f64,
    /// The mean lead of the right level over the best wrong one, squashed to ±1. It breaks ties.
    pub margin: f64,
}

impl Trial {
    /// Whether this is more accurate than `other` by more than so many standard errors.
    pub(crate) fn beats(&self, other: &Self, errors: f64) -> bool {
        let variance = self.accuracy * (1.0 - self.accuracy) + other.accuracy * (1.0 - other.accuracy);
        self.accuracy - other.accuracy > errors * (variance / self.probes.max(1) as f64).sqrt()
    }

    fn record(&mut self, scores: ArrayView2<f64>, truth: impl Iterator<Item = Option<usize>>) {
        let spread = scores.var_axis(Axis(1), 0.0).mean().unwrap_or(0.0).sqrt().max(f64::MIN_POSITIVE);
        for (scores, truth) in scores.rows().into_iter().zip(truth) {
            let Some(truth) = truth else { continue };
            let rival =
                (0..scores.len()).filter(|&level| level != truth).map(|level| scores[level]).fold(f64::MIN, f64::max);
            self.probes += 1;
            self.accuracy += (f64::from(best(scores) == truth) - self.accuracy) / self.probes as f64;
            self.margin += (((scores[truth] - rival) / spread).tanh() - self.margin) / self.probes as f64;
        }
    }
}

struct Fold {
    enrolled: Vec<usize>,
    probes: Vec<usize>,
    /// The factors that this fold tests.
    named: Vec<usize>,
}

/// The folds of one gallery.
pub struct Validation<'a> {
    factors: &'a [Factor],
    folds: Vec<Fold>,
}

impl<'a> Validation<'a> {
    /// `products` are the inner products of the plain samples.
    pub fn new(factors: &'a [Factor], products: ArrayView2<f64>, seed: u64) -> Self {
        let mut samples: Vec<usize> = (0..products.nrows()).collect();
        samples.shuffle(&mut seeded(seed, Stream::HeldOut));
        samples.truncate(SAMPLES);
        let varying: Vec<usize> =
            (0..factors.len()).filter(|&factor| factors[factor].levels_in_use().len() > 1).collect();
        let split = |group: &dyn Fn(usize) -> usize, named: &[usize]| -> Vec<Fold> {
            let fold = |fold: usize| {
                let (mut probes, enrolled): (Vec<usize>, Vec<usize>) =
                    samples.iter().partition(|&&sample| group(sample) == fold);
                probes.truncate(PROBES);
                let can_name =
                    |factor: &usize| known(&factors[*factor], &enrolled, &probes).any(|level| level.is_some());
                let named: Vec<usize> = named.iter().copied().filter(can_name).collect();
                (!named.is_empty()).then_some(Fold { enrolled, probes, named })
            };
            (0..FOLDS).filter_map(fold).collect()
        };
        let mut folds = Vec::new();
        for &left_out in &varying {
            let others: Vec<usize> = varying.iter().copied().filter(|&factor| factor != left_out).collect();
            folds.extend(split(&|sample| factors[left_out].samples[sample] % FOLDS, &others));
        }
        for &factor in &varying {
            if !folds.iter().any(|fold| fold.named.contains(&factor)) {
                let clusters = clusters(&factors[factor], products);
                folds.extend(split(&|sample| clusters[sample], &[factor]));
            }
        }
        Self { factors, folds }
    }

    /// For each factor, one trial for each reader, on the vectors that have these inner products.
    pub fn run(
        &self,
        readers: &[Reader],
        products: ArrayView2<f64>,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Vec<Trial>>> {
        let blank: Vec<Trial> =
            readers.iter().map(|&reader| Trial { reader, probes: 0, accuracy: 0.0, margin: 0.0 }).collect();
        let scored = |Fold { enrolled, probes, named }: &Fold| -> Result<Vec<Vec<Array2<f64>>>> {
            let among = |rows: &[usize]| submatrix(products, rows.iter().copied(), enrolled);
            let (own, crossed) = (among(enrolled), among(probes));
            let factors: Vec<Factor> = self.factors.iter().map(|factor| factor.select(enrolled)).collect();
            readers
                .iter()
                .map(|reader| Ok(Matcher::new(reader, own.view(), &factors, named)?.scores(crossed.view())))
                .collect()
        };
        let mut trials = vec![blank; self.factors.len()];
        for (fold, scores) in
            self.folds.iter().zip(polyad_linalg::threads::map(self.folds.iter(), scored, &mut || check(observer))?)
        {
            for (reader, scores) in scores?.iter().enumerate() {
                for (&factor, scores) in fold.named.iter().zip(scores) {
                    trials[factor][reader]
                        .record(scores.view(), known(&self.factors[factor], &fold.enrolled, &fold.probes));
                }
            }
        }
        Ok(trials)
    }
}

/// Each probe's level, if an enrolled sample has it too.
fn known(factor: &Factor, enrolled: &[usize], probes: &[usize]) -> impl Iterator<Item = Option<usize>> {
    let mut present = vec![false; factor.levels.len()];
    enrolled.iter().for_each(|&sample| present[factor.samples[sample]] = true);
    probes.iter().map(move |&probe| Some(factor.samples[probe]).filter(|&level| present[level]))
}

/// With no other factor to leave out, like samples stand in for a condition: each level's samples are lined up
/// from its most unusual one, and the line is cut into folds.
fn clusters(factor: &Factor, products: ArrayView2<f64>) -> Vec<usize> {
    let mut clusters = vec![0; factor.samples.len()];
    for (level, mut members) in factor.members().into_iter().enumerate() {
        let likeness: Vec<f64> =
            members.iter().map(|&a| -members.iter().map(|&b| products[[a, b]]).sum::<f64>()).collect();
        let Some(&unusual) = members.get(best(likeness.as_slice().into())) else { continue };
        members.sort_by(|&a, &b| products[[unusual, a]].total_cmp(&products[[unusual, b]]));
        members
            .iter()
            .enumerate()
            .for_each(|(place, &sample)| clusters[sample] = (level + FOLDS * place / members.len()) % FOLDS);
    }
    clusters
}

/// The best front end and ridge of each rule, and then the best rule. `trials` starts with the plainest.
///
/// Margins compare well only within a rule. A floor under each loss keeps a stray error or two from deciding.
pub fn winner(trials: &[Trial]) -> Trial {
    let of_rule = |rule: Rule| {
        let own: Vec<Trial> = trials.iter().filter(|trial| trial.reader.rule == rule).copied().collect();
        plainest(&own, |trial| 1.0 - trial.accuracy + 0.01 + 0.02 * (1.0 - trial.margin))
    };
    let finalists: Vec<Trial> = Rule::ALL.into_iter().filter_map(of_rule).collect();
    plainest(&finalists, |trial| 1.0 - trial.accuracy + 0.03).unwrap_or(trials[0])
}

/// The first trial that no other betters by a quarter of its loss. The folds only stand in for the probes to
/// come, so a small lead on them is no reason for a bolder reader.
fn plainest(trials: &[Trial], loss: impl Fn(&Trial) -> f64) -> Option<Trial> {
    let least = trials.iter().map(&loss).fold(f64::INFINITY, f64::min);
    trials.iter().find(|trial| 0.75 * loss(trial) <= least).copied()
}
