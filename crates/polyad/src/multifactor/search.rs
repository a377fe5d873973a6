//! Choosing, for each factor, the front end, the rule and its settings.

use ndarray::{Array2, ArrayView2, Axis, CowArray};
use polyad_linalg::gram;

use super::calibration::Calibration;
use super::encoder::Encoder;
use super::validation::{Candidate, Validation};
use super::{Hyperparameters, MultifactorOptions, Rule, Scarce, Strangers};
use crate::Result;
use crate::label::Factor;
use crate::solve::{Observer, Progress};
use crate::validation::{MOST_SAMPLES, Scorecard, select, subsample};
use crate::vision::FrontEnd;

// These values and the grid were tuned on PIE, Yale B, cmu-faces and other picture sets.
/// Within a rule, the weight of the margin in the loss. It is small, so it only breaks near ties.
const MARGIN_WEIGHT: f64 = 0.02;
/// Between rules, what is added to each loss, so that a rule needs a larger gain to displace the preferred one.
const RULE_FLOOR: f64 = 0.02;
/// Overall size seldom tells pictures apart, so they are standardized only if all else is less accurate than this.
const POOR: f64 = 0.5;
/// From this accuracy on, no other ridge or width is tried.
const GOOD_ENOUGH: f64 = 0.995;

/// The ridges and widths that are worth trying, the usual ones first.
pub fn grid(rule: Rule) -> &'static [(f64, Option<f64>)] {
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
        let most =
            if projects { (gallery.nrows() * 2 / 3).clamp(MOST_SAMPLES / 3, MOST_SAMPLES) } else { MOST_SAMPLES };
        let seen = subsample(&factors[0], most, options.seed);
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

    /// Whether some factor is predicted better from `other` than from the gallery that this search began with. If so, the
    /// search goes on with `other`. With `clearly`, a lead that may be chance does not count.
    pub fn prefers(&mut self, other: ArrayView2<f32>, clearly: bool, observer: &mut dyn Observer) -> Result<bool> {
        let quick = [Rule::Kernel, Rule::Subspace].map(|rule| self.settings(FrontEnd::Plain, rule)[0]);
        let other = products(FrontEnd::Plain, other, &self.seen, self.sample_shape, self.options)?;
        let mut validate = |products: &Array2<f32>| {
            self.validation.run(&quick, &vec![true; self.factors], products.view(), &[], observer)
        };
        let holders = validate(&self.products)?;
        let challengers = validate(&other)?;
        let better = challengers.iter().zip(&holders).any(|(challengers, holders)| {
            let [challenger, holder] = [challengers, holders].map(|own| &winner(own).card);
            if clearly { challenger.leads(holder) } else { challenger.accuracy() > holder.accuracy() }
        });
        if better {
            self.products = other;
        }
        Ok(better)
    }

    /// The settings of this front end and rule that the options leave open, the usual one first.
    fn settings(&self, front_end: FrontEnd, rule: Rule) -> Vec<Hyperparameters> {
        let mut settings = Vec::new();
        for &(ridge, width) in grid(rule) {
            let ridge = self.options.ridge.unwrap_or(ridge);
            let width = width.map(|width| self.options.width.unwrap_or(width));
            let hyperparameters = Hyperparameters { front_end, rule, ridge, width };
            settings.extend((!settings.contains(&hyperparameters)).then_some(hyperparameters));
        }
        settings
    }

    fn turn_to(&mut self, front_end: FrontEnd, gallery: ArrayView2<f32>) -> Result<()> {
        if self.front_end != front_end {
            drop(std::mem::take(&mut self.products));
            self.front_end = front_end;
            self.products = products(front_end, gallery, &self.seen, self.sample_shape, self.options)?;
        }
        Ok(())
    }

    /// For each factor, its candidates, the preferred first: every front end with the usual settings, then the other
    /// settings with the most promising front ends.
    pub fn run(
        &mut self,
        gallery: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Vec<Candidate>>> {
        let front_ends =
            self.options.front_end.map_or_else(|| FrontEnd::suiting(self.sample_shape), |given| vec![given]);
        let rules = self.options.rules(0, self.factors);
        let mut candidates: Vec<Vec<Candidate>> = (0..self.factors).map(|_| Vec::new()).collect();
        let costly = |rule: Rule| rule == Rule::Projection && rules.len() > 1;
        let steps =
            [true, false].into_iter().flat_map(|first| front_ends.iter().map(move |&front_end| (first, front_end)));
        for (done, (first, front_end)) in steps.enumerate() {
            observer.progress(Progress { stage: "choosing the rules", done, total: Some(2 * front_ends.len()) });
            let open = |own: &Vec<Candidate>| match own.first().map(|_| &winner(own).card) {
                None => true,
                Some(best) if first => front_end != FrontEnd::Standardized || best.accuracy() < POOR,
                Some(best) => {
                    is_promising(own, front_end)
                        && (costly(rules[0]) || best.probes() > 0 && best.accuracy() < GOOD_ENOUGH)
                }
            };
            let wanted: Vec<bool> = candidates.iter().map(open).collect();
            let now = |&rule: &Rule| {
                let mut usual = self.settings(front_end, rule);
                let others = usual.split_off(usize::from(!costly(rule)));
                if first { usual } else { others }
            };
            let settings: Vec<Hyperparameters> = rules.iter().flat_map(now).collect();
            if wanted.contains(&true) && !settings.is_empty() {
                self.turn_to(front_end, gallery)?;
                let found = self.validation.run(&settings, &wanted, self.products.view(), modes, observer)?;
                for (factor, (all, own)) in candidates.iter_mut().zip(found).enumerate() {
                    all.extend(own);
                    let preferred = self.options.rules(factor, self.factors);
                    all.sort_by_key(|candidate| {
                        preferred.iter().position(|&rule| rule == candidate.hyperparameters.rule)
                    });
                }
            }
        }
        Ok(candidates)
    }

    /// How the first factor's scarce levels are scored beside the others under these hyperparameters, and how strangers
    /// then score. `scarce` are those levels.
    pub fn calibrate(
        &mut self,
        hyperparameters: Hyperparameters,
        scarce: Vec<usize>,
        gallery: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<(Option<Scarce>, Strangers)> {
        self.turn_to(hyperparameters.front_end, gallery)?;
        let calibration = Calibration {
            validation: &self.validation,
            hyperparameters,
            products: self.products.view(),
            modes,
            ranks: &self.options.rank,
        };
        let scarce = calibration.scarce(scarce, observer)?;
        let strangers = calibration.strangers(scarce.as_ref(), observer)?;
        Ok((scarce, strangers))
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
    let (ridge, width) = grid(Rule::Kernel)[0];
    let options = MultifactorOptions {
        rule: Some(Rule::Kernel),
        ridge: Some(ridge),
        width,
        compression: Some(1.0),
        seed,
        ..MultifactorOptions::default()
    };
    let candidates = Search::new(gallery, factors, sample_shape, &options)?.run(gallery, &[], observer)?;
    Ok(candidates.iter().map(|own| winner(own).hyperparameters.front_end).collect())
}

/// Whether the winner so far has this front end, or the most accurate candidate has.
fn is_promising(candidates: &[Candidate], front_end: FrontEnd) -> bool {
    let accurate = candidates.iter().rev().max_by(|a, b| a.card.accuracy().total_cmp(&b.card.accuracy()));
    accurate.is_some_and(|accurate| {
        [accurate, winner(candidates)].iter().any(|own| own.hyperparameters.front_end == front_end)
    })
}

/// The best candidate of each rule, and then the best of those. `candidates` is in the order of preference, with those
/// of one rule together.
pub fn winner(candidates: &[Candidate]) -> &Candidate {
    // Margins compare well only within a rule.
    let within_rule = |card: &Scorecard| card.loss() + MARGIN_WEIGHT * (1.0 - card.margin());
    // A gallery of mild lights cannot show all that lighting normalisation gains, so any lead is enough for it.
    let is_favoured = |challenger: &Hyperparameters, holder: &Hyperparameters| {
        challenger.front_end == FrontEnd::Lighting
            && holder.front_end != FrontEnd::Lighting
            && challenger.rule == holder.rule
    };
    let rules = candidates.chunk_by(|a, b| a.hyperparameters.rule == b.hyperparameters.rule);
    let finalists = rules.map(|own| select(own, within_rule, is_favoured));
    select(finalists, |card| card.loss() + RULE_FLOOR, is_favoured)
}
