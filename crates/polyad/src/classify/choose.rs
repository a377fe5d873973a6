//! Choosing the hyperparameters of SCFA, KCFA or CFA by validation inside the gallery.

use ndarray::{ArrayView2, Axis};

use super::filters::Design;
use super::head::Head;
use super::options::NONZEROS;
use super::{ClassifierMethod, FilterOptions, Hyperparameters, Whitening};
use crate::Result;
use crate::label::Factor;
use crate::score::{Protocol, Split};
use crate::solve::{Observer, Silent};
use crate::validation::{Candidate, MOST_SAMPLES, Scorecard, select, subsample, validate};
use crate::vision::FrontEnd;

// The candidates were tuned on splits of Yale B.
/// The shrinkages of a strong and of a mild whitening.
const STRONG_WHITENING: f64 = 0.03;
const MILD_WHITENING: f64 = 1.0;
/// The kernel's usual width; that for strongly whitened samples and for codes; and the factor of a wider candidate.
const WIDTH: f64 = 3.0;
const NARROW_WIDTH: f64 = 1.0;
const WIDENING: f64 = 4.0;
/// The usual ridge, and a heavier candidate.
const RIDGE: f64 = 0.01;
const HEAVY_RIDGE: f64 = 0.3;
/// The default penalties of L1 filters and of SCFA's codes.
const FILTER_PENALTY: f64 = 0.01;
const CODE_PENALTY: f64 = 0.03;

/// The whitenings that the options leave open, each with its shrinkage, the preferred first.
fn whitenings(options: &FilterOptions, linear: bool, pictures: bool) -> Vec<(Whitening, f64)> {
    let given = options
        .whitening
        .or(options.shrinkage.map(|_| Whitening::Covariance))
        .or((options.published || linear).then_some(Whitening::Power));
    let strong = (Whitening::Covariance, STRONG_WHITENING);
    let mild = (Whitening::Covariance, MILD_WHITENING);
    let none = (Whitening::None, 0.0);
    match (given, options.shrinkage) {
        (None, _) if pictures => vec![none, mild],
        (None, _) => vec![strong, mild, none],
        (Some(Whitening::Covariance), None) => vec![strong, mild],
        (Some(Whitening::Covariance), Some(shrinkage)) => vec![(Whitening::Covariance, shrinkage)],
        (Some(other), _) => vec![(other, 0.0)],
    }
}

/// The candidates that the options leave open, the preferred first. Those with one front end and whitening are together.
fn candidates(
    method: &ClassifierMethod,
    options: &FilterOptions,
    front_ends: &[FrontEnd],
    pictures: bool,
) -> Vec<Hyperparameters> {
    let linear = matches!(method, ClassifierMethod::Cfa(_));
    let coded = matches!(method, ClassifierMethod::Scfa(_)) && options.published;
    let nonzeros = coded.then(|| options.nonzeros.unwrap_or(NONZEROS));
    let penalty = options.penalty.or((coded || options.grouped || options.weights.is_some()).then_some(FILTER_PENALTY));
    let mut all = Vec::new();
    for &front_end in front_ends {
        for (whitening, shrinkage) in whitenings(options, linear, pictures) {
            let usual = if shrinkage == STRONG_WHITENING || coded { NARROW_WIDTH } else { WIDTH };
            for (width, ridge) in [(usual, RIDGE), (WIDENING * usual, RIDGE), (usual, HEAVY_RIDGE)] {
                let width = options.kernel.unwrap_or(!linear).then(|| options.width.unwrap_or(width));
                let ridge = options.ridge.unwrap_or(ridge);
                let candidate =
                    Hyperparameters { whitening, shrinkage, nonzeros, width, ridge, penalty, ..front_end.into() };
                all.extend((!all.contains(&candidate)).then_some(candidate));
            }
        }
    }
    // L1 filters are too slow to try more than one.
    if penalty.is_some() {
        all.truncate(1);
    }
    all
}

/// The gallery of one factor.
pub struct Choice<'a> {
    pub gallery: ArrayView2<'a, f32>,
    pub sample_shape: &'a [usize],
    pub classes: &'a Factor,
    pub options: &'a FilterOptions,
    pub seed: u64,
}

impl Choice<'_> {
    /// The filters are settled first. Only then are SCFA's codes tried, which cost far more.
    pub fn best(
        &self,
        method: &ClassifierMethod,
        front_ends: &[FrontEnd],
        pictures: bool,
        observer: &mut dyn Observer,
    ) -> Result<Hyperparameters> {
        let filters = self.among(&candidates(method, self.options, front_ends, pictures), observer)?;
        if !matches!(method, ClassifierMethod::Scfa(_)) || self.options.published {
            return Ok(filters);
        }
        let coded = Hyperparameters { alpha: self.options.alpha.or(Some(CODE_PENALTY)), accuracy: None, ..filters };
        if self.options.alpha.is_some() { Ok(coded) } else { self.among(&[coded, filters], observer) }
    }

    /// The first of the candidates that no other beats, with its accuracy.
    fn among(&self, candidates: &[Hyperparameters], observer: &mut dyn Observer) -> Result<Hyperparameters> {
        let seen = subsample(self.classes, MOST_SAMPLES, self.seed);
        let splits = Protocol { seed: self.seed, ..Protocol::default() }.splits(&[self.classes.select(&seen)]);
        let Some(splits) = splits.ok().filter(|_| candidates.len() > 1) else { return Ok(candidates[0]) };
        let mut jobs = Vec::new();
        for split in &splits {
            let mut first = 0;
            for group in candidates.chunk_by(|a, b| a.front_end == b.front_end) {
                jobs.push((split, first, group));
                first += group.len();
            }
        }
        let cards = validate(candidates.len(), &jobs, jobs.len(), observer, |&(split, first, group)| {
            Ok((first..).zip(self.scorecards(&seen, split, group)?).collect())
        })?;
        let candidates: Vec<_> =
            candidates.iter().zip(cards).map(|(&hyperparameters, card)| Candidate { hyperparameters, card }).collect();
        let winner = select(&candidates, Scorecard::loss, |_, _| false);
        Ok(Hyperparameters { accuracy: Some(winner.card.accuracy()), ..winner.hyperparameters })
    }

    /// How each of some candidates with one front end does on a split. They share the steps that they have in common.
    fn scorecards(&self, seen: &[usize], split: &Split, candidates: &[Hyperparameters]) -> Result<Vec<Scorecard>> {
        let [enrolled, held_out] =
            [&split.gallery, &split.probes].map(|own| own.iter().map(|&sample| seen[sample]).collect::<Vec<_>>());
        let gallery = self.gallery.select(Axis(0), &enrolled);
        let classes = self.classes.select(&enrolled);
        let blank = Head::new(candidates[0], gallery.view(), self.sample_shape)?;
        let rows = blank.features(gallery.view());
        let probes = blank.features(self.gallery.select(Axis(0), &held_out).view());
        let truths = || held_out.iter().map(|&probe| Some(self.classes.samples[probe]));

        let mut scatter = None;
        let mut cards = Vec::new();
        for candidates in candidates.chunk_by(|a, b| (a.whitening, a.shrinkage) == (b.whitening, b.shrinkage)) {
            let mut head = blank.clone();
            head.hyperparameters = candidates[0];
            let mut design =
                Design::new(head, rows.clone(), &classes, &mut scatter, self.options, self.seed, &mut Silent)?;
            let probes = design.head.whitened(probes.clone());
            let sums = design.head.sums(&probes)?;
            for candidates in candidates.chunk_by(|a, b| (a.width, a.ridge) == (b.width, b.ridge)) {
                design.head.hyperparameters = candidates[0];
                design.solve(&classes, self.options, &mut Silent)?;
                let responses = design.head.responses(&probes)?.expect("just solved");
                for candidate in candidates {
                    let sums = sums.as_ref().filter(|_| candidate.alpha.is_some());
                    let scores = sums.map_or_else(|| responses.clone(), |sums| &responses + sums);
                    cards.push(Scorecard::of(scores.view(), truths()));
                }
            }
        }
        Ok(cards)
    }
}
