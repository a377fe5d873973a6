//! Choosing, for each factor, the front end, the rule and its settings.

use ndarray::{Array2, ArrayView2, Axis, CowArray};
use polyad_linalg::gram;

use super::encoder::Encoder;
use super::validation::{Validation, seen_samples};
use super::{MultifactorOptions, Reader, Rule, Strangers, Trial};
use crate::Result;
use crate::label::Factor;
use crate::solve::{Observer, Progress};
use crate::vision::FrontEnd;

/// A bolder reader must cut the loss to this share, or lead by so many standard errors. The folds only stand in for the
/// probes to come, so a small lead on them is no reason for it.
const CUT: f64 = 0.75;
const SURE: f64 = 3.0;
/// Validation sees at most this many samples.
const SAMPLES: usize = 1500;

/// The ridges and widths that are worth trying, the usual ones first.
fn settings(rule: Rule) -> &'static [(f64, Option<f64>)] {
    match rule {
        Rule::Kernel => &[(0.01, Some(3.0)), (0.01, Some(15.0)), (0.01, Some(0.7)), (0.3, Some(3.0))],
        Rule::Subspace => &[(0.01, None), (0.3, None), (1e-4, None)],
        Rule::Projection => &[(0.01, None)],
        Rule::Response => &[(0.1, None)],
    }
}

/// The search in one gallery.
pub struct Search<'a> {
    options: &'a MultifactorOptions,
    sample_shape: &'a [usize],
    seen: Vec<usize>,
    validation: Validation,
    /// The front end that was tried last, and the inner products of the samples under it.
    front_end: FrontEnd,
    products: Array2<f32>,
    factors: usize,
}

fn products(
    front_end: FrontEnd,
    gallery: ArrayView2<f32>,
    seen: &[usize],
    shape: &[usize],
    options: &MultifactorOptions,
) -> Result<Array2<f32>> {
    let some =
        if seen.len() < gallery.nrows() { CowArray::from(gallery.select(Axis(0), seen)) } else { gallery.into() };
    Ok(gram(&Encoder::new(front_end, gallery, shape, options)?.encode(some.view())))
}

impl<'a> Search<'a> {
    pub fn new(
        gallery: ArrayView2<f32>,
        factors: &[Factor],
        sample_shape: &'a [usize],
        options: &'a MultifactorOptions,
    ) -> Result<Self> {
        // The projection holds twice as much as the other rules.
        let projects = options.rules(0, factors.len()).contains(&Rule::Projection);
        let most = if projects { (gallery.nrows() * 2 / 3).clamp(SAMPLES / 3, SAMPLES) } else { SAMPLES };
        let seen = seen_samples(&factors[0], most, options.seed);
        let plain = products(FrontEnd::Plain, gallery, &seen, sample_shape, options)?;
        let validation =
            Validation::new(factors.iter().map(|factor| factor.select(&seen)).collect(), plain.view(), options.seed);
        Ok(Self {
            options,
            sample_shape,
            seen,
            validation,
            front_end: FrontEnd::Plain,
            products: plain,
            factors: factors.len(),
        })
    }

    /// Whether some factor is named better from `other` than from the gallery that this search began with. If so, the
    /// search goes on with `other`.
    pub fn prefers(&mut self, other: ArrayView2<f32>, doubt: f64, observer: &mut dyn Observer) -> Result<bool> {
        let quick = [Rule::Kernel, Rule::Subspace].map(|rule| self.readers(FrontEnd::Plain, rule)[0]);
        let other = products(FrontEnd::Plain, other, &self.seen, self.sample_shape, self.options)?;
        let mut trials = |products: &Array2<f32>| {
            self.validation.run(&quick, &vec![true; self.factors], products.view(), &[], observer)
        };
        let (own, others) = (trials(&self.products)?, trials(&other)?);
        let better = own.iter().zip(&others).any(|(own, other)| winner(other).beats(&winner(own), doubt));
        if better {
            self.products = other;
        }
        Ok(better)
    }

    /// The readers of this front end and rule that the options leave open, the usual one first.
    fn readers(&self, front_end: FrontEnd, rule: Rule) -> Vec<Reader> {
        let mut readers = Vec::new();
        for &(ridge, width) in settings(rule) {
            let (ridge, width) =
                (self.options.ridge.unwrap_or(ridge), width.map(|width| self.options.width.unwrap_or(width)));
            let reader = Reader { front_end, rule, ridge, width };
            readers.extend((!readers.contains(&reader)).then_some(reader));
        }
        readers
    }

    fn turn_to(&mut self, front_end: FrontEnd, gallery: ArrayView2<f32>) -> Result<()> {
        if self.front_end != front_end {
            drop(std::mem::take(&mut self.products));
            (self.front_end, self.products) =
                (front_end, products(front_end, gallery, &self.seen, self.sample_shape, self.options)?);
        }
        Ok(())
    }

    /// For each factor, its trials, the preferred first: every front end with the usual readers, then the other readers
    /// with the front ends that promise most.
    pub fn run(
        &mut self,
        gallery: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Vec<Trial>>> {
        let front_ends =
            self.options.front_end.map_or_else(|| FrontEnd::suiting(self.sample_shape), |given| vec![given]);
        let (rules, mut trials) = (self.options.rules(0, self.factors), vec![Vec::<Trial>::new(); self.factors]);
        let costly = |rule: Rule| rule == Rule::Projection && rules.len() > 1;
        let steps =
            [true, false].into_iter().flat_map(|first| front_ends.iter().map(move |&front_end| (first, front_end)));
        for (done, (first, front_end)) in steps.enumerate() {
            observer.progress(Progress { stage: "choosing the rules", done, total: Some(2 * front_ends.len()) });
            let open = |own: &Vec<Trial>| match own.first().map(|_| winner(own)) {
                None => true,
                // Overall size seldom tells pictures apart, so it is tried on them only when all else does badly.
                Some(best) if first => front_end != FrontEnd::Standardized || best.accuracy < 0.5,
                Some(best) => {
                    promises(own, front_end) && (costly(rules[0]) || best.probes > 0 && best.accuracy < 0.995)
                }
            };
            let wanted: Vec<bool> = trials.iter().map(open).collect();
            let now = |&rule: &Rule| {
                let mut usual = self.readers(front_end, rule);
                let others = usual.split_off(usize::from(!costly(rule)));
                if first { usual } else { others }
            };
            let readers: Vec<Reader> = rules.iter().flat_map(now).collect();
            if wanted.contains(&true) && !readers.is_empty() {
                self.turn_to(front_end, gallery)?;
                let found = self.validation.run(&readers, &wanted, self.products.view(), modes, observer)?;
                for (factor, (all, own)) in trials.iter_mut().zip(found).enumerate() {
                    all.extend(own);
                    all.sort_by_key(|trial| {
                        self.options.rules(factor, self.factors).iter().position(|&rule| rule == trial.reader.rule)
                    });
                }
            }
        }
        Ok(trials)
    }

    pub fn strangers(
        &mut self,
        reader: Reader,
        gallery: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<Strangers> {
        self.turn_to(reader.front_end, gallery)?;
        self.validation.strangers(reader, self.products.view(), modes, observer)
    }
}

/// For each factor, the front end that the usual kernel rule does best with.
pub fn best_front_ends(
    gallery: ArrayView2<f32>,
    factors: &[Factor],
    sample_shape: &[usize],
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Vec<FrontEnd>> {
    let (ridge, width) = settings(Rule::Kernel)[0];
    let options = MultifactorOptions {
        rule: Some(Rule::Kernel),
        ridge: Some(ridge),
        width,
        compression: Some(1.0),
        seed,
        ..MultifactorOptions::default()
    };
    let trials = Search::new(gallery, factors, sample_shape, &options)?.run(gallery, &[], observer)?;
    Ok(trials.iter().map(|trials| winner(trials).reader.front_end).collect())
}

/// Whether the winner so far has this front end, or the most accurate trial has.
fn promises(trials: &[Trial], front_end: FrontEnd) -> bool {
    let accurate = trials.iter().rev().max_by(|a, b| a.accuracy.total_cmp(&b.accuracy));
    accurate.is_some_and(|accurate| [accurate, &winner(trials)].iter().any(|trial| trial.reader.front_end == front_end))
}

/// The best trial of each rule, and then the best rule. `trials` starts with what is preferred.
///
/// Margins compare well only within a rule. A floor under each loss keeps a stray error or two from deciding.
pub fn winner(trials: &[Trial]) -> Trial {
    let mut finalists: Vec<Trial> = Vec::new();
    for rule in trials.iter().map(|trial| trial.reader.rule) {
        if finalists.iter().all(|finalist| finalist.reader.rule != rule) {
            let own: Vec<Trial> = trials.iter().filter(|trial| trial.reader.rule == rule).copied().collect();
            finalists.push(first_unbeaten(&own, |trial| 1.0 - trial.accuracy + 0.01 + 0.02 * (1.0 - trial.margin)));
        }
    }
    first_unbeaten(&finalists, |trial| 1.0 - trial.accuracy + 0.03)
}

fn first_unbeaten(trials: &[Trial], loss: impl Fn(&Trial) -> f64) -> Trial {
    let beaten = |trial: &Trial, other: &Trial| {
        // A gallery of mild lights cannot show all that lighting normalisation gains, so any lead is enough for it.
        let [own, others] = [trial, other].map(|trial| trial.reader.front_end == FrontEnd::Lighting);
        let cut = if others && !own && trial.reader.rule == other.reader.rule { 1.0 } else { CUT };
        loss(other) < cut * loss(trial) || other.beats(trial, SURE)
    };
    *trials.iter().find(|trial| !trials.iter().any(|other| beaten(trial, other))).unwrap_or(&trials[0])
}
