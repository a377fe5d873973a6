//! The folds on which hyperparameters are validated.
//!
//! Probes differ from the gallery by conditions that it lacks. So a fold leaves out whole levels of one factor, and
//! the other factors are predicted on those samples; or it leaves out combinations of levels that all stay.

use ndarray::{Array1, Array2, ArrayView2};
use polyad_linalg::threads;
use rand::seq::SliceRandom;

use super::matcher::{Gallery, Matcher};
use super::{Hyperparameters, Rule, Strangers, Trial};
use crate::Result;
use crate::kernel::submatrix;
use crate::label::{Factor, best};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, check};

use crate::validation::Scorecard;
/// The folds for each factor that is left out, and the most probes in each. They bound the cost of validation.
const FOLDS: usize = 3;
const PROBES: usize = 200;
/// The folds that run side by side. Together they hold about three samples × samples matrices.
const PARALLEL_FOLDS: usize = 4;

/// Hyperparameters, and how they did on one factor.
pub struct Candidate {
    pub hyperparameters: Hyperparameters,
    pub card: Scorecard,
}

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

struct Fold {
    enrolled: Vec<usize>,
    probes: Vec<usize>,
    /// The factors that this fold tests.
    tested: Vec<usize>,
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

/// The folds of one gallery.
pub struct Validation {
    factors: Vec<Factor>,
    shuffled: Vec<usize>,
    folds: Vec<Fold>,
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

    /// For each of the `settings` and each of the factors `tested`, the scores of the fold's probes.
    fn scores(
        &self,
        fold: &Fold,
        tested: &[usize],
        settings: &[Hyperparameters],
        products: ArrayView2<f32>,
        modes: &[Array2<f64>],
    ) -> Result<Vec<Vec<Array2<f64>>>> {
        let among = |rows: &[usize]| submatrix(products, rows.iter().copied(), &fold.enrolled);
        let own = among(&fold.enrolled);
        let crossed = among(&fold.probes);
        let factors: Vec<Factor> = self.factors.iter().map(|factor| factor.select(&fold.enrolled)).collect();
        let gallery = Gallery { products: own.view(), factors: &factors, modes, ranks: &[] };
        settings
            .iter()
            .map(|hyperparameters| Ok(Matcher::new(hyperparameters, &gallery, tested)?.scores(crossed.view())))
            .collect()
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
        let blank = |&hyperparameters: &Hyperparameters| Candidate { hyperparameters, card: Scorecard::default() };
        let mut candidates: Vec<Vec<Candidate>> =
            wanted.iter().map(|&wanted| settings.iter().filter(|_| wanted).map(blank).collect()).collect();
        let tested =
            |fold: &Fold| -> Vec<usize> { fold.tested.iter().copied().filter(|&factor| wanted[factor]).collect() };
        let folds: Vec<&Fold> = self.folds.iter().filter(|fold| !tested(fold).is_empty()).collect();
        for folds in folds.chunks(at_once(settings)) {
            let scored = |fold: &&Fold| self.scores(fold, &tested(fold), settings, products, modes);
            for (fold, scores) in folds.iter().zip(threads::map(folds.iter(), scored, &mut || check(observer))?) {
                for (position, scores) in scores?.iter().enumerate() {
                    for (factor, scores) in tested(fold).into_iter().zip(scores) {
                        let truths = known(&self.factors[factor], &fold.enrolled, &fold.probes);
                        candidates[factor][position].card.extend(&Scorecard::of(scores.view(), truths));
                    }
                }
            }
        }
        Ok(candidates)
    }

    /// The best scores that these hyperparameters give to levels of the first factor that are not enrolled.
    pub fn strangers(
        &self,
        hyperparameters: Hyperparameters,
        products: ArrayView2<f32>,
        modes: &[Array2<f64>],
        observer: &mut dyn Observer,
    ) -> Result<Strangers> {
        let folds = Fold::each(&self.shuffled, by_level(&self.factors[0]), &[0]);
        let folds: Vec<Fold> = folds.filter(|fold| !fold.probes.is_empty() && !fold.enrolled.is_empty()).collect();
        let scored = |fold: &Fold| self.scores(fold, &fold.tested, &[hyperparameters], products, modes);
        let mut highest = Vec::new();
        for folds in folds.chunks(at_once(&[hyperparameters])) {
            for scores in threads::map(folds.iter(), scored, &mut || check(observer))? {
                highest.extend(scores?[0][0].rows().into_iter().map(|scores| scores[best(scores)]));
            }
        }
        let highest = Array1::from(if highest.is_empty() { vec![0.0] } else { highest });
        Ok(Strangers { mean: highest.sum() / highest.len() as f64, deviation: highest.std(0.0).max(1e-6) })
    }
}

/// A fold of the projection holds so much that it runs alone.
fn at_once(settings: &[Hyperparameters]) -> usize {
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
