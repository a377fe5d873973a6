//! Settling the recipe of SCFA, KCFA or CFA by validation inside the gallery.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::threads;

use super::filters::Design;
use super::head::Head;
use super::{ClassifierMethod, FilterOptions, Recipe, Whitening};
use crate::Result;
use crate::label::{Factor, best};
use crate::multifactor::seen_samples;
use crate::score::{Protocol, Split};
use crate::solve::{Observer, Silent, check};
use crate::vision::FrontEnd;

/// Validation sees at most this many samples.
const SAMPLES: usize = 1500;
/// A later recipe must cut the errors, plus one in a hundred, to this share.
const CUT: f64 = 0.75;

/// The recipes that the options leave open, the preferred first. Those with one front end and whitening are together.
fn recipes(method: &ClassifierMethod, options: &FilterOptions, front_ends: &[FrontEnd], pictures: bool) -> Vec<Recipe> {
    let (sparse, linear) = (matches!(method, ClassifierMethod::Scfa(_)), matches!(method, ClassifierMethod::Cfa(_)));
    let given = options
        .whitening
        .or(options.shrinkage.map(|_| Whitening::Covariance))
        .or((options.published || linear).then_some(Whitening::Power));
    let (strong, mild, none) = ((Whitening::Covariance, 0.03), (Whitening::Covariance, 1.0), (Whitening::None, 0.0));
    let whitenings = match given {
        None if pictures => vec![none, mild],
        None => vec![strong, mild, none],
        Some(Whitening::Covariance) => {
            options.shrinkage.map_or_else(|| vec![strong, mild], |given| vec![(Whitening::Covariance, given)])
        }
        Some(other) => vec![(other, 0.0)],
    };
    let nonzeros = (sparse && options.published).then(|| options.nonzeros.unwrap_or(30));
    let penalty =
        options.penalty.or((nonzeros.is_some() || options.grouped || options.weights.is_some()).then_some(0.01));
    let mut all = Vec::new();
    for (&front_end, &(whitening, shrinkage)) in
        front_ends.iter().flat_map(|own| whitenings.iter().map(move |whitening| (own, whitening)))
    {
        let usual = if shrinkage == strong.1 || nonzeros.is_some() { 1.0 } else { 3.0 };
        // An L1 filter is too slow to try many.
        let settings =
            [(usual, 0.01), (4.0 * usual, 0.01), (usual, 0.3)].into_iter().take(if penalty.is_some() { 1 } else { 3 });
        for (width, ridge) in settings {
            let (width, ridge) = (
                options.kernel.unwrap_or(!linear).then(|| options.width.unwrap_or(width)),
                options.ridge.unwrap_or(ridge),
            );
            let recipe = Recipe { whitening, shrinkage, nonzeros, width, ridge, penalty, ..front_end.into() };
            all.extend((!all.contains(&recipe)).then_some(recipe));
        }
    }
    all.truncate(if penalty.is_some() { 1 } else { usize::MAX });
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
    ) -> Result<Recipe> {
        let filters = self.among(recipes(method, self.options, front_ends, pictures), observer)?;
        if !matches!(method, ClassifierMethod::Scfa(_)) || self.options.published {
            return Ok(filters);
        }
        let coded = Recipe { alpha: self.options.alpha.or(Some(0.03)), accuracy: None, ..filters };
        self.among([coded].into_iter().chain(self.options.alpha.is_none().then_some(filters)).collect(), observer)
    }

    /// The first of the recipes that no other clearly beats.
    fn among(&self, mut recipes: Vec<Recipe>, observer: &mut dyn Observer) -> Result<Recipe> {
        let seen = seen_samples(self.classes, SAMPLES, self.seed);
        let splits = Protocol { seed: self.seed, ..Protocol::default() }.splits(&[self.classes.select(&seen)]);
        let Some(splits) = splits.ok().filter(|_| recipes.len() > 1) else { return Ok(recipes[0]) };
        let jobs: Vec<(&Split, &[Recipe])> = recipes
            .chunk_by(|a, b| a.front_end == b.front_end)
            .flat_map(|own| splits.iter().map(move |split| (split, own)))
            .collect();
        let found = threads::map(jobs.into_iter(), |(split, recipes)| self.hits(&seen, split, recipes), &mut || {
            check(observer)
        })?;
        let (found, probes) = (
            found.into_iter().collect::<Result<Vec<_>>>()?,
            splits.iter().map(|split| split.probes.len()).sum::<usize>(),
        );
        let hits = found.chunks(splits.len()).flat_map(|folds| {
            (0..folds[0].len()).map(|recipe| folds.iter().map(|hits| hits[recipe]).sum::<usize>()).collect::<Vec<_>>()
        });
        recipes.iter_mut().zip(hits).for_each(|(recipe, hits)| recipe.accuracy = Some(hits as f64 / probes as f64));
        let errors = |recipe: &Recipe| 1.0 - recipe.accuracy.unwrap_or_default();
        let least = recipes.iter().map(errors).fold(1.0, f64::min);
        let sure = 2.0 * (2.0 * least * (1.0 - least) / probes as f64).sqrt() + 0.01;
        Ok(*recipes
            .iter()
            .find(|recipe| CUT * (errors(recipe) + 0.01) <= least + 0.01 && errors(recipe) <= least + sure)
            .unwrap_or(&recipes[0]))
    }

    /// For recipes of one front end, the probes of a split that each names correctly.
    fn hits(&self, seen: &[usize], split: &Split, recipes: &[Recipe]) -> Result<Vec<usize>> {
        let [enrolled, probes] =
            [&split.gallery, &split.probes].map(|own| own.iter().map(|&sample| seen[sample]).collect::<Vec<_>>());
        let (gallery, classes) = (self.gallery.select(Axis(0), &enrolled), self.classes.select(&enrolled));
        let blank = Head::new(recipes[0], gallery.view(), self.sample_shape)?;
        let (rows, asked) =
            (blank.features(gallery.view()), blank.features(self.gallery.select(Axis(0), &probes).view()));
        let (mut scatter, mut hits) = (None, Vec::new());
        for recipes in recipes.chunk_by(|a, b| (a.whitening, a.shrinkage) == (b.whitening, b.shrinkage)) {
            let mut head = blank.clone();
            head.recipe = recipes[0];
            let mut design =
                Design::new(head, rows.clone(), &classes, &mut scatter, self.options, self.seed, &mut Silent)?;
            let asked = design.head.whitened(asked.clone());
            let sums = design.head.sums(&asked)?;
            for recipes in recipes.chunk_by(|a, b| (a.width, a.ridge) == (b.width, b.ridge)) {
                design.head.recipe = recipes[0];
                design.solve(&classes, self.options, &mut Silent)?;
                let responses = design.head.responses(&asked)?.expect("just solved");
                for recipe in recipes {
                    let scores: Array2<f64> =
                        sums.iter().filter(|_| recipe.alpha.is_some()).fold(responses.clone(), |all, sums| all + sums);
                    hits.push(
                        scores
                            .outer_iter()
                            .zip(&probes)
                            .filter(|(scores, probe)| best(scores.view()) == self.classes.samples[**probe])
                            .count(),
                    );
                }
            }
        }
        Ok(hits)
    }
}
