//! Validation of recognisers inside their gallery: the samples that it sees, each candidate's results on the held-out
//! probes, and the selection of one of them. The caller makes the folds and fits the candidates.

use ndarray::{ArrayView2, Axis};
use polyad_linalg::threads;
use rand::seq::SliceRandom;

use crate::Result;
use crate::label::{Factor, best};
use crate::score::{Excess, first_unbeaten};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, check};

/// Validation sees at most this many samples, since each fit is cubic in them.
pub const MOST_SAMPLES: usize = 1500;
/// It keeps at least so many samples of a class, if the class has them, and leaves out classes instead.
const LEAST_IN_CLASS: usize = 12;

// The folds only stand in for the probes to come, so a small lead on them is no reason to leave the preferred candidate.
/// A challenger wins if it cuts the loss to this share. Tuned on PIE, Yale B and cmu-faces.
const CUT: f64 = 0.75;
/// It also wins if its accuracy is higher by [`RESOLUTION`] and by so many standard errors of the paired difference.
/// Three, not two, because there are a dozen challengers and the folds share samples.
const STANDARD_ERRORS: f64 = 3.0;
/// A difference in accuracy that is too small to matter. It is added to each loss, so that one or two errors do not
/// decide between candidates that make next to none.
const RESOLUTION: f64 = 0.01;

/// Up to `most` samples, in order.
pub fn subsample(classes: &Factor, most: usize, seed: u64) -> Vec<usize> {
    if classes.samples.len() <= most {
        return (0..classes.samples.len()).collect();
    }
    let mut random = seeded(seed, Stream::HeldOut);
    let mut members = classes.members();
    members.iter_mut().for_each(|members| members.shuffle(&mut random));
    members.shuffle(&mut random);
    let is_enough = |&quota: &usize| members.iter().map(|own| own.len().min(quota)).sum::<usize>() >= most;
    let quota = (LEAST_IN_CLASS..most).find(is_enough).unwrap_or(most);
    let mut seen: Vec<usize> = members.into_iter().flat_map(|own| own.into_iter().take(quota)).take(most).collect();
    seen.sort_unstable();
    seen
}

/// The result of `work` on each fold, in order. So many folds run side by side, which bounds their memory.
pub fn on_folds<F: Sync, R: Send>(
    folds: &[F],
    at_once: usize,
    observer: &mut dyn Observer,
    work: impl Fn(&F) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::new();
    for folds in folds.chunks(at_once) {
        results.extend(threads::map(folds.iter(), &work, &mut || check(observer))?);
    }
    results.into_iter().collect()
}

/// Cross-validation: the scorecard of each of so many candidates over all folds. `judge` gives, for one fold, the
/// position and the scorecard of each candidate that the fold tests.
pub fn validate<F: Sync>(
    candidates: usize,
    folds: &[F],
    at_once: usize,
    observer: &mut dyn Observer,
    judge: impl Fn(&F) -> Result<Vec<(usize, Scorecard)>> + Sync,
) -> Result<Vec<Scorecard>> {
    let mut cards = vec![Scorecard::default(); candidates];
    for (candidate, card) in on_folds(folds, at_once, observer, judge)?.into_iter().flatten() {
        cards[candidate].correct.extend(card.correct);
        cards[candidate].margins += card.margins;
    }
    Ok(cards)
}

/// Hyperparameters, and how they did on one factor.
pub struct Candidate<H> {
    pub hyperparameters: H,
    pub card: Scorecard,
}

/// The first of the candidates that no other beats under `loss`. List the preferred first.
///
/// A challenger must cut the loss to [`CUT`] or clearly lead, unless `is_favoured` over the holder: then any gain wins.
pub fn select<'a, H>(
    candidates: impl IntoIterator<Item = &'a Candidate<H>>,
    loss: impl Fn(&Scorecard) -> f64,
    is_favoured: impl Fn(&H, &H) -> bool,
) -> &'a Candidate<H> {
    let candidates: Vec<&Candidate<H>> = candidates.into_iter().collect();
    candidates[first_unbeaten(&candidates, |challenger, holder| {
        let cut = if is_favoured(&challenger.hyperparameters, &holder.hyperparameters) { 1.0 } else { CUT };
        challenger.card.beats(&holder.card, cut, &loss)
    })]
}

/// How one candidate did on each held-out probe. Candidates that are compared must have had the same probes, in order.
#[derive(Clone, Debug, Default)]
pub struct Scorecard {
    correct: Vec<bool>,
    margins: f64,
}

impl Scorecard {
    /// Judges probes × levels of scores. A probe with no true level, as it was not enrolled, is skipped.
    pub fn of(scores: ArrayView2<f64>, truths: impl Iterator<Item = Option<usize>>) -> Self {
        let deviation = scores.var_axis(Axis(1), 0.0).mean().unwrap_or(0.0).sqrt().max(f64::MIN_POSITIVE);
        let mut card = Self::default();
        for (scores, truth) in scores.rows().into_iter().zip(truths) {
            let Some(truth) = truth else { continue };
            let rivals = (0..scores.len()).filter(|&level| level != truth).map(|level| scores[level]);
            card.correct.push(best(scores) == truth);
            card.margins += ((scores[truth] - rivals.fold(f64::MIN, f64::max)) / deviation).tanh();
        }
        card
    }

    pub fn probes(&self) -> usize {
        self.correct.len()
    }

    /// The share of the probes that was predicted correctly; zero if there are none.
    pub fn accuracy(&self) -> f64 {
        self.correct.iter().filter(|&&correct| correct).count() as f64 / self.probes().max(1) as f64
    }

    /// The mean lead of the true level over the best other one, squashed to ±1.
    pub fn margin(&self) -> f64 {
        self.margins / self.probes().max(1) as f64
    }

    /// The error rate plus [`RESOLUTION`].
    pub fn loss(&self) -> f64 {
        1.0 - self.accuracy() + RESOLUTION
    }

    /// Whether this is more accurate than `holder` by more than chance, and by enough to matter.
    pub fn leads(&self, holder: &Self) -> bool {
        let pairs = self.correct.iter().zip(&holder.correct);
        Excess::of(pairs.map(|(&own, &other)| f64::from(own) - f64::from(other) - RESOLUTION))
            .is_significant(STANDARD_ERRORS)
    }

    /// Whether this [leads](Self::leads) `holder`, or has under `cut` times its loss.
    fn beats(&self, holder: &Self, cut: f64, loss: impl Fn(&Self) -> f64) -> bool {
        loss(self) < cut * loss(holder) || self.leads(holder)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    fn wrong_on(probes: std::ops::Range<usize>) -> Scorecard {
        Scorecard { correct: (0..1000).map(|probe| !probes.contains(&probe)).collect(), margins: 0.0 }
    }

    #[test]
    fn a_challenger_needs_a_large_cut_or_a_steady_lead() {
        let beats = |challenger, holder| wrong_on(challenger).beats(&wrong_on(holder), CUT, Scorecard::loss);
        assert!(beats(100..110, 0..20));
        assert!(!beats(0..0, 0..3));
        // Both gain 4 points, but the second has other errors, so its gain may be chance.
        assert!(beats(0..360, 0..400));
        assert!(!beats(400..760, 0..400));
    }

    #[test]
    fn a_probe_of_a_level_that_was_not_enrolled_is_skipped() {
        let scores = array![[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]];
        let card = Scorecard::of(scores.view(), [Some(0), Some(1), None].into_iter());
        assert_eq!((card.probes(), card.accuracy(), card.margin()), (2, 0.5, 0.0));
    }

    #[test]
    fn a_subsample_leaves_out_classes_rather_than_thin_them() {
        let classes = Factor::new("class", (0..2000i64).map(|sample| sample % 100));
        let seen = classes.select(&subsample(&classes, 10 * LEAST_IN_CLASS, 0));
        assert_eq!(seen.levels_in_use().len(), 10);
    }
}
