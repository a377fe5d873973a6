//! The rules that predict a sample's factors. All work on inner products with the gallery, never on pixels.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, multiply, threads};

use super::Scarce;
use super::hyperparameters::{Hyperparameters, Rule};
use super::modes::truncation;
use super::projection::Projector;
use super::submanifold::{Submanifold, groups};
use super::synthesis::{Synthesizer, one_hot};
use super::templates::Templates;
use crate::Result;
use crate::kernel::{LEAST_RIDGE, lifted, sharpness, submatrix, variance};
use crate::label::Factor;

/// What probes are matched to.
#[derive(Clone, Copy)]
pub struct Gallery<'a> {
    /// The inner products of its unit vectors.
    pub products: ArrayView2<'a, f32>,
    pub factors: &'a [Factor],
    pub modes: &'a [Array2<f64>],
    /// If any factor has a rank, each sample stands for what the model that is cut to these ranks makes of it.
    pub ranks: &'a [Option<usize>],
    /// The levels of the first factor that are scored by their templates, if any.
    pub scarce: Option<&'a Scarce>,
}

/// A rule made ready for one gallery.
#[derive(Clone, Debug)]
pub struct Matcher {
    /// The factor in the exponent of the kernel, if there is one.
    sharpness: Option<f32>,
    /// Each sample of the truncated model, as a mix of the gallery's.
    truncated: Option<Array2<f64>>,
    scorer: Scorer,
    ridge: f64,
    templates: Option<Box<Templates>>,
}

#[derive(Clone, Debug)]
enum Scorer {
    /// For each factor and level, its samples and the inverse Cholesky factor of their Gram matrix.
    Subspace(Vec<Vec<(Vec<usize>, Array2<f64>)>>),
    Projection(Box<Projector>),
    /// For each factor, the weights that give the sums straight from the inner products.
    Response(Vec<Array2<f64>>),
}

impl Gallery<'_> {
    fn truncated(&self, products: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
        if self.ranks.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mixes = |((factor, matrix), rank): ((&Factor, &Array2<f64>), &Option<usize>)| match rank {
            Some(_) => Ok(truncation(matrix, usize::MAX)?.select(Axis(0), &factor.samples)),
            None => Ok(one_hot(factor.samples.iter().copied(), factor.levels.len())),
        };
        let mixes = self.factors.iter().zip(self.modes).zip(self.ranks).map(mixes).collect::<Result<Vec<_>>>()?;
        let submanifolds = |factor: usize| Submanifold::of_products(&groups(self.factors, factor), products);
        Ok(Some(Synthesizer::new(self.factors, submanifolds, true)?.weights(&mixes)))
    }
}

impl Matcher {
    /// Prepares a rule to predict the factors `wanted`.
    pub fn new(hyperparameters: &Hyperparameters, gallery: &Gallery, wanted: &[usize]) -> Result<Self> {
        let sharpness = hyperparameters.width.map(|width| sharpness(gallery.products, width));
        let products = lifted(gallery.products, sharpness);
        let factors = gallery.factors;
        let ridge = (hyperparameters.ridge * variance(products.view())).max(LEAST_RIDGE);
        let truncated = gallery.truncated(products.view())?;
        let cut = |products: Array2<f64>| {
            truncated.as_ref().map(|mixes| multiply(&multiply(mixes, &products), &mixes.t())).unwrap_or(products)
        };
        let products = cut(products);
        let scorer = match hyperparameters.rule {
            Rule::Subspace => {
                let level = |members: Vec<usize>| {
                    let own = submatrix(products.view(), members.iter().copied(), &members);
                    Ok((members, Cholesky::ridged(&own, ridge)?.inverse_factor()))
                };
                let levels = |&factor: &usize| {
                    threads::collect(factors[factor].members().into_iter(), level).into_iter().collect()
                };
                Scorer::Subspace(wanted.iter().map(levels).collect::<Result<_>>()?)
            }
            Rule::Projection => {
                Scorer::Projection(Box::new(Projector::new(products, factors, gallery.modes, wanted, ridge)?))
            }
            Rule::Response | Rule::Kernel => {
                let mut first = Some(products);
                let inverse = Cholesky::ridged_from(
                    || first.take().unwrap_or_else(|| cut(lifted(gallery.products, sharpness))),
                    ridge,
                )?;
                let weights = |&factor: &usize| {
                    let mut weights = one_hot(factors[factor].samples.iter().copied(), factors[factor].levels.len());
                    inverse.solve_rows(weights.view_mut().reversed_axes());
                    weights
                };
                Scorer::Response(wanted.iter().map(weights).collect())
            }
        };
        let mut matcher = Self { sharpness, truncated, scorer, ridge, templates: None };
        if let Some(scarce) = gallery.scarce.filter(|_| wanted.first() == Some(&0)) {
            matcher.templates = Some(Templates::new(&matcher, hyperparameters, gallery, scarce)?.into());
        }
        Ok(matcher)
    }

    /// If the rule is ridge regression on the uncut gallery, its samples × levels weights for the first wanted factor,
    /// and its ridge.
    pub fn regression(&self) -> Option<(&Array2<f64>, f64)> {
        match (&self.scorer, &self.truncated) {
            (Scorer::Response(factors), None) => Some((&factors[0], self.ridge)),
            _ => None,
        }
    }

    /// For each wanted factor, probes × levels, from the probes' inner products with the gallery. Higher is better.
    pub fn scores(&self, products: ArrayView2<f32>) -> Vec<Array2<f64>> {
        let mut scores = self.rule_scores(products);
        self.templates.iter().for_each(|templates| templates.rescore(products, &mut scores[0]));
        scores
    }

    /// The scores of the rule alone, which favour levels with many samples.
    pub fn rule_scores(&self, products: ArrayView2<f32>) -> Vec<Array2<f64>> {
        let mut products = lifted(products, self.sharpness);
        if let Some(mixes) = &self.truncated {
            products = multiply(&products, &mixes.t());
        }
        match &self.scorer {
            Scorer::Subspace(factors) => {
                let scores = |levels: &Vec<(Vec<usize>, Array2<f64>)>| {
                    let mut scores = Array2::zeros((products.nrows(), levels.len()));
                    for ((members, inverse), mut scores) in levels.iter().zip(scores.columns_mut()) {
                        let own = submatrix(products.view(), 0..products.nrows(), members);
                        scores.assign(&multiply(&own, &inverse.t()).mapv_into(|value| value * value).sum_axis(Axis(1)));
                    }
                    scores
                };
                factors.iter().map(scores).collect()
            }
            Scorer::Projection(projector) => projector.cosines(products.view()),
            Scorer::Response(factors) => factors.iter().map(|weights| multiply(&products, weights)).collect(),
        }
    }
}
