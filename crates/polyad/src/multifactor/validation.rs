//! The folds on which hyperparameters are validated.
//!
//! Probes differ from the gallery by conditions that it lacks. So a fold leaves out whole levels of one factor, and
//! the other factors are predicted on those samples; or it leaves out combinations of levels that all stay.

use ndarray::{Array2, ArrayView2};
use rand::seq::SliceRandom;

use super::matcher::{Gallery, Matcher};
use super::{Hyperparameters, Rule, Trial};
use crate::Result;
use crate::kernel::submatrix;
use crate::label::{Factor, best};
use crate::solve::Observer;
use crate::solve::random::{Stream, seeded};
use crate::validation::{Scorecard, validate};

/// The folds for each factor that is left out, and the most probes in each. They bound the cost of validation.
const FOLDS: usize = 3;
pub const PROBES: usize = 200;
/// The folds that run side by side. Together they hold about three samples × samples matrices.
const PARALLEL_FOLDS: usize = 4;

pub type Candidate = crate::validation::Candidate<Hyperparameters>;

impl Candidate {
    pub fn trial(&self) -> Trial {
        let Self { hyperparameters, card } = self;
        Trial {
            hyperparameters: *hyperparameters,
            probes: card.probes(),
            accuracy: card.accuracy(),
            margin: card.margin(),
        }
    }
}

pub struct Fold {
    pub enrolled: Vec<usize>,
    pub probes: Vec<usize>,
    /// The factors that this fold tests.
    pub tested: Vec<usize>,
}

impl Fold {
    /// Those of `samples` that are in each group in turn as the probes, and the rest enrolled.
    fn each(samples: &[usize], group: impl Fn(usize) -> usize, tested: &[usize]) -> impl Iterator<Item = Self> {
        (0..FOLDS).map(move |fold| {
            let (mut probes, mut enrolled): (Vec<usize>, Vec<usize>) =
                samples.iter().partition(|&&sample| group(sample) == fold);
            probes.truncate(PROBES);
            enrolled.sort_unstable();
            Self { enrolled, probes, tested: tested.to_vec() }
        })
    }
}

/// A gallery as one fold divides it.
pub struct Divided {
    /// The inner products of the enrolled samples with each other, and those of the probes with them.
    own: Array2<f32>,
    pub crossed: Array2<f32>,
    factors: Vec<Factor>,
}

impl Divided {
    /// The enrolled samples, uncut.
    pub fn gallery<'a>(&'a self, modes: &'a [Array2<f64>]) -> Gallery<'a> {
        Gallery { products: self.own.view(), factors: &self.factors, modes, ranks: &[], scarce: None }
    }
}

/// The folds of one gallery.
pub struct Validation {
    pub factors: Vec<Factor>,
    /// All samples, in a random order.
    pub shuffled: Vec<usize>,
    pub folds: Vec<Fold>,
}

impl Validation {
    /// `products` are the inner products of the plain samples.
    pub fn new(factors: Vec<Factor>, products: ArrayView2<f32>, seed: u64) -> Self {
        let mut shuffled: Vec<usize> = (0..products.nrows()).collect();
        shuffled.shuffle(&mut seeded(seed, Stream::HeldOut));
        let varying: Vec<usize> =
            (0..factors.len()).filter(|&factor| factors[factor].levels_in_use().len() > 1).collect();
        let useful = |mut fold: Fold| {
            fold.tested
                .retain(|&factor| known(&factors[factor], &fold.enrolled, &fold.probes).any(|level| level.is_some()));
            (!fold.tested.is_empty()).then_some(fold)
        };
        let mut folds = Vec::new();
        for &left_out in &varying {
            let others: Vec<usize> = varying.iter().copied().filter(|&factor| factor != left_out).collect();
            folds.extend(Fold::each(&shuffled, by_level(&factors[left_out]), &others).filter_map(useful));
        }
        if varying.len() > 1 {
            let groups: Vec<_> = varying.iter().map(|&factor| by_level(&factors[factor])).collect();
            let diagonal = |sample: usize| groups.iter().map(|group| group(sample)).sum::<usize>() % FOLDS;
            folds.extend(Fold::each(&shuffled, diagonal, &varying).filter_map(useful));
        }
        for &factor in &varying {
            if !folds.iter().any(|fold| fold.tested.contains(&factor)) {
                let places = places(&factors[factor], products);
                let runs = |sample: usize| places[sample][0];
                let dealt = |sample: usize| places[sample][1];
                folds.extend(
                    Fold::each(&shuffled, runs, &[factor])
                        .chain(Fold::each(&shuffled, dealt, &[factor]))
                        .filter_map(useful),
                );
            }
        }
        Self { factors, shuffled, folds }
    }

    /// What a fold makes of the vectors that have these inner products.
    pub fn divided(&self, enrolled: &[usize], probes: &[usize], products: ArrayView2<f32>) -> Divided {
        let among = |rows: &[usize]| submatrix(products, rows.iter().copied(), enrolled);
        let factors = self.factors.iter().map(|factor| factor.select(enrolled)).collect();
        Divided { own: among(enrolled), crossed: among(probes), factors }
    }

    /// For each factor, one candidate for each of the `settings`, on the vectors that have these inner products. A factor that is
    /// not `wanted` gets none.
    pub fn run(
        &self,
        settings: &[Hyperparameters],
        wanted: &[bool],
        products: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Vec<Candidate>>> {
        let tested =
            |fold: &Fold| -> Vec<usize> { fold.tested.iter().copied().filter(|&factor| wanted[factor]).collect() };
        let folds: Vec<&Fold> = self.folds.iter().filter(|fold| !tested(fold).is_empty()).collect();
        let judge = |fold: &&Fold| {
            let divided = self.divided(&fold.enrolled, &fold.probes, products);
            let tested = tested(fold);
            let mut cards = Vec::new();
            for (position, hyperparameters) in settings.iter().enumerate() {
                let matcher = Matcher::new(hyperparameters, &divided.gallery(modes), &tested)?;
                for (&factor, scores) in tested.iter().zip(matcher.scores(divided.crossed.view())) {
                    let truths = known(&self.factors[factor], &fold.enrolled, &fold.probes);
                    cards.push((factor * settings.len() + position, Scorecard::of(scores.view(), truths)));
                }
            }
            Ok(cards)
        };
        let cards = validate(wanted.len() * settings.len(), &folds, at_once(settings), observer, judge)?;
        let of_factor = |(cards, &wanted): (&[Scorecard], &bool)| {
            let pairs = settings.iter().zip(cards).filter(|_| wanted);
            pairs.map(|(&hyperparameters, card)| Candidate { hyperparameters, card: card.clone() }).collect()
        };
        Ok(cards.chunks(settings.len()).zip(wanted).map(of_factor).collect())
    }
}

/// A fold of the projection holds so much that it runs alone.
pub fn at_once(settings: &[Hyperparameters]) -> usize {
    if settings.iter().any(|hyperparameters| hyperparameters.rule == Rule::Projection) { 1 } else { PARALLEL_FOLDS }
}

/// Deals the levels that are in use out to the folds.
fn by_level(factor: &Factor) -> impl Fn(usize) -> usize {
    let used = factor.levels_in_use();
    move |sample| used.partition_point(|&level| level < factor.samples[sample]) % FOLDS
}

/// Each probe's level, if an enrolled sample has it too.
fn known(factor: &Factor, enrolled: &[usize], probes: &[usize]) -> impl Iterator<Item = Option<usize>> {
    let mut present = vec![false; factor.levels.len()];
    enrolled.iter().for_each(|&sample| present[factor.samples[sample]] = true);
    probes.iter().map(move |&probe| Some(factor.samples[probe]).filter(|&level| present[level]))
}

/// Folds for a gallery with no other factor to leave out. Each level's samples are sorted by their likeness to its most
/// unusual one. Returns each sample's fold if that order is cut into runs, which hold out similar samples together as a
/// condition would, and its fold if the order is dealt out in turn.
fn places(factor: &Factor, products: ArrayView2<f32>) -> Vec<[usize; 2]> {
    let mut places = vec![[0; 2]; factor.samples.len()];
    for (level, mut members) in factor.members().into_iter().enumerate() {
        let likeness: Vec<f64> =
            members.iter().map(|&a| -members.iter().map(|&b| f64::from(products[[a, b]])).sum::<f64>()).collect();
        let Some(&unusual) = members.get(best(likeness.as_slice().into())) else { continue };
        members.sort_by(|&a, &b| products[[unusual, a]].total_cmp(&products[[unusual, b]]));
        for (place, &sample) in members.iter().enumerate() {
            places[sample] = [FOLDS * place / members.len(), place].map(|fold| (level + fold) % FOLDS);
        }
    }
    places
}
