//! The error to expect at each hole, learned from the misses at held-out entries.
//!
//! The variance is log-linear in what is known of the hole, and is fitted to the squared misses as a gamma regression.
//! An interval is a multiple of its root, taken from the held-out misses themselves (normalised conformal prediction;
//! Lei et al. 2018), so it assumes no law of the noise.

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::{Cholesky, gram};
use serde::{Deserialize, Serialize};

use super::situation::Situation;
use super::validation::Sample;
use crate::Result;

const FEATURES: usize = 8;
const ITERATIONS: usize = 25;
/// The ridge on the standardised coefficients, and on each slice's own factor, as a number of entries.
const BORROWED: f64 = 30.0;
/// The least variance, in standard units: the rounding of single precision.
const LEAST_VARIANCE: f64 = 1e-13;
/// The table of multiples has one for each so many parts of the probability.
const LEVELS: usize = 1000;
/// These are added before a logarithm is taken, and to the spread of a feature before it sets a ridge.
const LEAST_DISAGREEMENT: f64 = 1e-3;
const LEAST_ROUGHNESS: f32 = 0.01;
const LEAST_SPREAD: f64 = 0.01;
/// The share of a Fisher scoring step that is taken.
const DAMPED_STEP: f64 = 0.7;
/// A disagreement beyond this quantile of those that were held out has not been tested.
const TESTED: f64 = 0.995;
/// Below this mean squared error, in standard units, the levels alone are exact.
const EXACT: f64 = 1e-6;

/// A blended estimate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub value: f32,
    /// The weighted variance of the estimates that went into it.
    pub disagreement: f32,
}

/// The multiples of the expected error that hold the true value with probability 0, 0.001, …, 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Multiples(Vec<f32>);

impl Multiples {
    pub fn at(&self, level: f64) -> f64 {
        let position = (level * LEVELS as f64).ceil() as usize;
        self.0.get(position).or(self.0.last()).map_or(0.0, |&multiple| f64::from(multiple))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uncertainty {
    /// The mean squared miss.
    usual: f64,
    /// For each feature, its least and greatest held-out value, its mean and its coefficient.
    terms: [[f64; 4]; FEATURES],
    /// For each series, a factor of its own.
    factors: Vec<f64>,
    /// The disagreement that held-out entries seldom exceeded.
    tested_disagreement: f64,
    pub multiples: Multiples,
    /// The root mean square miss, in units of the usual scale.
    pub error: f64,
}

fn features(situation: &Situation, estimate: Estimate, usual: f64) -> [f64; FEATURES] {
    let value = f64::from(estimate.value);
    let distance = f64::from(situation.distance);
    [
        (f64::from(estimate.disagreement) / usual + LEAST_DISAGREEMENT).ln(),
        distance.ln(),
        f64::from(situation.in_empty_fibre),
        f64::from(situation.scarcity).ln(),
        f64::from(situation.roughness + LEAST_ROUGHNESS).ln(),
        f64::from(situation.scale).ln(),
        value.asinh(),
        value.abs().ln_1p(),
    ]
}

impl Uncertainty {
    /// `series_count` is the number of slices of the mode of the series. `fitted` parameters of the estimates were chosen on the samples.
    pub fn fit(samples: &[Sample], estimates: &[Estimate], series_count: usize, fitted: usize) -> Result<Self> {
        let count = samples.len() as f64;
        let mut weights: Array1<f64> = samples.iter().map(|sample| f64::from(sample.weight)).collect();
        weights *= count / weights.sum();
        // Akaike's correction for what was chosen on these very entries.
        let optimism = 1.0 + 2.0 * fitted as f64 / count.max(2.0 * fitted as f64);
        let square =
            |(sample, estimate): (&Sample, &Estimate)| optimism * f64::from(sample.truth - estimate.value).powi(2);
        let squares: Array1<f64> = samples.iter().zip(estimates).map(square).collect::<Array1<f64>>() + LEAST_VARIANCE;
        let usual = squares.dot(&weights) / count;

        let rows =
            samples.iter().zip(estimates).map(|(sample, &estimate)| features(&sample.situation, estimate, usual));
        let mut design = Array2::from(rows.collect::<Vec<_>>());
        let mut terms = [[0.0; 4]; FEATURES];
        for (term, mut column) in terms.iter_mut().zip(design.columns_mut()) {
            let (least, most) =
                column.fold((f64::MAX, f64::MIN), |(least, most), &own| (least.min(own), most.max(own)));
            *term = [least, most, column.dot(&weights) / count, 0.0];
            column -= term[2];
        }
        let mut normal = gram(&(&design.t() * &weights.sqrt()));
        let ridge = normal.diag().mapv(|own| BORROWED * (own / count + LEAST_SPREAD));
        normal.diag_mut().scaled_add(1.0, &ridge);
        let normal = Cholesky::ridged(&normal, 0.0)?;

        let mut coefficients = Array1::zeros(FEATURES);
        let mut factors = vec![1.0; series_count];
        let mut ratios = &squares / usual;
        for _ in 0..ITERATIONS {
            // Fisher scoring, with steps kept short because squared misses have a long tail.
            let mut step = design.t().dot(&((&ratios - 1.0) * &weights)) - &ridge * &coefficients;
            normal.solve_rows(step.view_mut().insert_axis(Axis(0)));
            let length = design.dot(&step).std(0.0);
            coefficients.scaled_add(DAMPED_STEP / length.max(1.0), &step);
            ratios = &squares / (design.dot(&coefficients).exp() * usual);
            let overall = ratios.dot(&weights) / count;
            let mut sums = vec![[BORROWED * overall, BORROWED]; series_count];
            for ((sample, ratio), weight) in samples.iter().zip(&ratios).zip(&weights) {
                let sums = &mut sums[sample.situation.series];
                *sums = [sums[0] + weight * ratio, sums[1] + weight];
            }
            factors = sums.iter().map(|[sum, weight]| sum / weight).collect();
            ratios.iter_mut().zip(samples).for_each(|(ratio, sample)| *ratio /= factors[sample.situation.series]);
        }
        terms.iter_mut().zip(coefficients).for_each(|(term, coefficient)| term[3] = coefficient);
        // The regression matches the mean of the ratios. The stated error must match the mean of the squares.
        let stated = (&squares / &ratios).dot(&weights) / count;
        factors.iter_mut().for_each(|factor| *factor *= usual / stated);
        let multiples = weighted_quantiles(&(ratios * stated / usual).sqrt(), &weights);
        let disagreements: Array1<f64> = estimates.iter().map(|estimate| f64::from(estimate.disagreement)).collect();
        let tested_disagreement = weighted_quantiles(&disagreements, &weights).at(TESTED);
        let sized = samples
            .iter()
            .zip(&squares * &weights)
            .map(|(sample, square)| square * f64::from(sample.situation.scale).powi(2));
        Ok(Self { error: (sized.sum::<f64>() / count).sqrt(), usual, terms, factors, tested_disagreement, multiples })
    }

    /// Whether enough held-out entries show that the estimates explain next to nothing of them.
    pub fn is_no_better_than_levels(&self, samples: &[Sample]) -> bool {
        const ENOUGH: usize = 300;
        const NEXT_TO_NOTHING: f64 = 0.02;
        let sum =
            |of: fn(&Sample) -> f32| samples.iter().map(|sample| f64::from(sample.weight * of(sample))).sum::<f64>();
        let by_levels = sum(|sample| sample.truth.powi(2)) / sum(|_| 1.0);
        samples.len() >= ENOUGH && by_levels > EXACT && self.usual > (1.0 - NEXT_TO_NOTHING) * by_levels
    }

    /// The variance of the miss at a hole, as a part that held-out entries vouch for and an excess.
    ///
    /// Features are kept within their held-out range. Where the estimates disagree more than they did on held-out
    /// entries, the data does not pin them down, and the excess is an error of its own.
    pub fn variance(&self, situation: &Situation, estimate: Estimate) -> (f64, f64) {
        let term = |(feature, [least, most, mean, coefficient]): (f64, [f64; 4])| {
            coefficient * (feature.max(least).min(most) - mean)
        };
        let exponent: f64 = features(situation, estimate, self.usual).into_iter().zip(self.terms).map(term).sum();
        let factor = self.factors.get(situation.series).unwrap_or(&1.0);
        let tested = self.usual * factor * exponent.exp();
        // Knowing nothing, an estimate misses by the spread of the data and its own distance from the level.
        let ignorance = 1.0 + f64::from(estimate.value).powi(2);
        (tested, (f64::from(estimate.disagreement) - self.tested_disagreement).min(ignorance - tested).max(0.0))
    }
}

fn weighted_quantiles(values: &Array1<f64>, weights: &Array1<f64>) -> Multiples {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    // A new entry is one more of the same kind, so n held-out ones give n + 1 equally likely places.
    let total = weights.sum() * (1.0 + 1.0 / values.len() as f64);
    let mut quantiles = vec![0.0];
    let mut passed = 0.0;
    for own in order {
        passed += weights[own];
        quantiles.resize(quantiles.len().max(1 + (passed / total * LEVELS as f64) as usize), values[own] as f32);
    }
    quantiles.resize(LEVELS + 1, values.fold(0.0, |largest: f64, &own| largest.max(own)) as f32);
    Multiples(quantiles)
}
