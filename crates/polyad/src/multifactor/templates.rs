//! Fair scores for levels with few samples.
//!
//! A level's template is the mean of its samples. Its likeness to a probe is their inner product once the scatter
//! within the levels is whitened (Hatch, Kajarekar and Stolcke 2006), over the template's length. That scatter comes
//! from the levels with many samples, so what they show of pose and light serves the others.
//!
//! It needs no factorisation beyond that of kernel ridge regression. With W = (K + λI)⁻¹Y for the indicators Y of the
//! levels, A = YᵀW and the counts N, a probe's whitened products with the templates are its responses times A⁻¹, and
//! those of the templates with each other are A⁻¹ − λN⁻¹.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, multiply};

use super::matcher::{Gallery, Matcher};
use super::search::grid;
use super::{Hyperparameters, Rule, Scarce};
use crate::Result;
use crate::label::Factor;

/// A level is scarce if it has at most this share of the samples that a typical sample's level has.
const SCARCE_SHARE: f64 = 0.5;
/// From more samples than this, the rules score a level well enough. Empirical, on PIE.
const MOST_SCARCE_SAMPLES: usize = 10;

/// The levels that have far fewer samples than the others.
pub fn scarce_levels(factor: &Factor) -> Vec<usize> {
    let counts: Vec<usize> = factor.members().iter().map(Vec::len).collect();
    let typical = counts.iter().map(|count| count * count).sum::<usize>() as f64 / factor.samples.len() as f64;
    let most = MOST_SCARCE_SAMPLES.min((SCARCE_SHARE * typical) as usize);
    (0..counts.len()).filter(|&level| (1..=most).contains(&counts[level])).collect()
}

/// The scores of the scarce levels, as an affine map of the responses of ridge regression.
#[derive(Clone, Debug)]
pub struct Templates {
    /// That regression, unless it is the rule itself.
    regression: Option<Matcher>,
    /// The levels that have samples, and those of them that are scarce.
    used: Vec<usize>,
    scarce: Vec<usize>,
    /// Used × scarce levels.
    map: Array2<f64>,
    offsets: Array1<f64>,
}

impl Templates {
    /// `rule` is the first factor's, which these hyperparameters gave.
    pub fn new(rule: &Matcher, hyperparameters: &Hyperparameters, gallery: &Gallery, scarce: &Scarce) -> Result<Self> {
        let (ridge, width) = grid(Rule::Kernel)[0];
        let usual = Hyperparameters { rule: Rule::Kernel, ridge, width, ..*hyperparameters };
        let uncut = Gallery { ranks: &[], scarce: None, ..*gallery };
        let regression = rule.regression().is_none().then(|| Matcher::new(&usual, &uncut, &[0])).transpose()?;
        let (weights, ridge) =
            regression.as_ref().unwrap_or(rule).regression().expect("one of the two is a regression");

        let used = gallery.factors[0].levels_in_use();
        let members = gallery.factors[0].members();
        let counts: Array1<f64> = used.iter().map(|&level| members[level].len() as f64).collect();
        let mut sums = Array2::zeros((used.len(), weights.ncols()));
        for (mut sum, &level) in sums.outer_iter_mut().zip(&used) {
            members[level].iter().for_each(|&sample| sum += &weights.row(sample));
        }
        let mut inverse = Array2::eye(used.len());
        Cholesky::ridged(&sums.select(Axis(1), &used), 0.0)?.solve_rows(inverse.view_mut());
        let products = &inverse - &Array2::from_diag(&(ridge / &counts));

        // Probes and templates are measured from the mean sample, in units of a typical template's length.
        let shares = &counts / counts.sum();
        let with_mean = products.dot(&shares);
        let of_mean = with_mean.dot(&shares);
        let squares = (&products.diag() - 2.0 * &with_mean + of_mean).mapv(|square| square.max(0.0));
        let lengths = (&squares * squares.dot(&shares)).sqrt();
        let gains = lengths.mapv(|length| if length.is_normal() { scarce.slope / length } else { 0.0 });
        let map = (&inverse - &inverse.dot(&shares).insert_axis(Axis(1))) * &gains;
        let offsets = (of_mean - with_mean) * gains + scarce.offset;

        let places: Vec<usize> = scarce.levels.iter().filter_map(|level| used.binary_search(level).ok()).collect();
        Ok(Self {
            regression,
            scarce: places.iter().map(|&place| used[place]).collect(),
            used,
            map: map.select(Axis(1), &places),
            offsets: offsets.select(Axis(0), &places),
        })
    }

    /// Replaces the rule's `scores` of the scarce levels, for the probes that have these inner products with the gallery.
    pub fn rescore(&self, products: ArrayView2<f32>, scores: &mut Array2<f64>) {
        let own = self.regression.as_ref().map(|regression| regression.rule_scores(products).remove(0));
        let responses = own.as_ref().unwrap_or(scores).select(Axis(1), &self.used);
        let fair = multiply(&responses, &self.map) + &self.offsets;
        self.scarce.iter().zip(fair.columns()).for_each(|(&level, own)| scores.column_mut(level).assign(&own));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::s;
    use polyad_linalg::{cast, gram};

    use super::*;
    use crate::solve::random::{Stream, normal, seeded};
    use crate::vision::FrontEnd;

    #[test]
    fn only_levels_with_far_fewer_samples_are_scarce() {
        let of = |counts: &[usize]| {
            let labels = counts.iter().zip(0i64..).flat_map(|(&count, level)| vec![level; count]);
            scarce_levels(&Factor::new("class", labels))
        };
        assert_eq!(of(&[20, 1, 20, 4, 15]), [1, 3]);
        assert!(of(&[3, 3, 2]).is_empty());
        assert!(of(&[900, 100]).is_empty());
    }

    #[test]
    fn a_likeness_is_the_product_under_the_inverse_scatter_within_the_levels() {
        let all = normal((14, 5), &mut seeded(0, Stream::Synthetic));
        let (samples, probes) = all.view().split_at(Axis(0), 11);
        let factors = [Factor::new("class", [0i64, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2])];
        let products: Array2<f32> = cast(&gram(&all));
        let scarce = Scarce { levels: vec![2], slope: 1.0, offset: 0.0 };
        let own = products.slice(s![..11, ..11]);
        let gallery = Gallery { products: own, factors: &factors, modes: &[], ranks: &[], scarce: Some(&scarce) };
        let linear = Hyperparameters { front_end: FrontEnd::Plain, rule: Rule::Response, ridge: 0.1, width: None };
        let matcher = Matcher::new(&linear, &gallery, &[0]).unwrap();
        let found = matcher.scores(products.slice(s![11.., ..11])).remove(0);

        let mean_of = |members: &Vec<usize>| samples.select(Axis(0), members).mean_axis(Axis(0)).unwrap();
        let means: Vec<Array1<f64>> = factors[0].members().iter().map(mean_of).collect();
        let of_samples = Array2::from_shape_fn((11, 5), |(sample, value)| means[factors[0].samples[sample]][value]);
        let scatter = gram(&(&samples - &of_samples).t());
        let whitener = Cholesky::ridged(&scatter, matcher.regression().unwrap().1).unwrap().inverse_factor();
        let whitened = |rows: ArrayView2<f64>| (&rows - &samples.mean_axis(Axis(0)).unwrap()).dot(&whitener.t());
        let templates = whitened(of_samples.view());
        let scarce = templates.row(10);
        let expected = whitened(probes).dot(&scarce) / (scarce.dot(&scarce) * templates.pow2().sum() / 11.0).sqrt();
        assert!((&found.column(2) - &expected).abs().sum() < 1e-3);
    }
}
