//! From the several estimates of a hole to one, with its error.

use ndarray::{Array2, ArrayView1};
use serde::{Deserialize, Serialize};

use super::blend::{Blend, Class};
use super::uncertainty::{Estimate, Uncertainty};
use super::validation::Sample;
use crate::Result;

/// The factors that are tried on an excess of disagreement, from the most wary down. The first is taken that costs no more
/// than this share of the held-out squared error, or else the last.
const WARINESS: [f32; 4] = [1.0, 0.3, 0.1, 0.03];
const AFFORDABLE: f32 = 0.01;

/// A blend, and the error that it makes.
///
/// CP models from different starts can agree nearly everywhere and still differ widely in a few holes, where the data
/// does not fix them. Held-out entries seldom show that. There the estimate moves towards a steady blend, which has no
/// CP model in it, weighting the two by their precisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibrated {
    pub blend: Blend,
    steady: Blend,
    retreat: Retreat,
    pub uncertainty: Uncertainty,
}

/// How far an estimate moves towards the steady blend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Retreat {
    /// The usual squared miss. Disagreement up to this is nothing out of the ordinary.
    usual: f32,
    /// The mean squared difference between the two blends.
    price: f32,
    wariness: f32,
}

/// What has been gathered of the estimates of one hole.
#[derive(Clone, Copy, Default)]
pub struct Gathered {
    weight: f32,
    estimate: Estimate,
    steady: f32,
}

impl Gathered {
    /// Takes in an estimate, by West's update of a weighted mean and variance.
    fn add(&mut self, [weight, steady]: [f32; 2], value: f32) {
        if steady > 0.0 {
            self.steady += steady * value;
        }
        if weight > 0.0 {
            self.weight += weight;
            let difference = value - self.estimate.value;
            self.estimate.value += difference * (weight / self.weight);
            self.estimate.disagreement += (weight * difference * (value - self.estimate.value)).max(0.0);
        }
    }

    fn settled(self, Retreat { usual, price, wariness }: Retreat) -> Estimate {
        let doubt = wariness * (self.estimate.disagreement - usual).max(0.0);
        let share = doubt / (doubt + price + f32::MIN_POSITIVE);
        Estimate { value: self.estimate.value + share * (self.steady - self.estimate.value), ..self.estimate }
    }
}

impl Calibrated {
    /// Blends those `estimates`, one row each, that are `allowed`. Those that are `steady` hardly depend on a start.
    pub fn fit(
        estimates: &Array2<f32>,
        samples: &[Sample],
        allowed: &[usize],
        steady: &[usize],
        series_count: usize,
    ) -> Result<Self> {
        let blend = Blend::fit(estimates.view(), samples, allowed)?;
        let steady = Blend::fit(estimates.view(), samples, steady)?;
        let gather = |(sample, estimates): (&Sample, ArrayView1<f32>)| {
            let class = Class::of(&sample.situation);
            let mut gathered = Gathered::default();
            for (number, &value) in estimates.iter().enumerate() {
                gathered.add([blend.weight(class, number), steady.weight(class, number)], value);
            }
            gathered
        };
        let gathered: Vec<Gathered> = samples.iter().zip(estimates.columns()).map(gather).collect();
        let total: f32 = samples.iter().map(|own| own.weight * own.size).sum();
        let mean_square = |of: &dyn Fn(&Sample, &Gathered) -> f32| {
            let squares = samples
                .iter()
                .zip(&gathered)
                .map(|(sample, own)| sample.weight * sample.size * of(sample, own).powi(2));
            squares.sum::<f32>() / total
        };
        let usual = mean_square(&|sample, own| sample.truth - own.estimate.value);
        let price = mean_square(&|_, own| own.steady - own.estimate.value);
        let is_affordable = |&retreat: &Retreat| {
            mean_square(&|sample, own| sample.truth - own.settled(retreat).value) <= (1.0 + AFFORDABLE) * usual
        };
        let retreats = WARINESS.map(|wariness| Retreat { usual, price, wariness });
        let retreat = retreats.into_iter().find(is_affordable).unwrap_or(retreats[WARINESS.len() - 1]);
        let settled: Vec<Estimate> = gathered.iter().map(|own| own.settled(retreat)).collect();
        let uncertainty = Uncertainty::fit(samples, &settled, series_count, allowed.len())?;
        Ok(Self { blend, steady, retreat, uncertainty })
    }

    /// Takes in the value that estimate `number` has at a hole of this class.
    pub fn gather(&self, gathered: &mut Gathered, class: Class, number: usize, value: f32) {
        gathered.add([self.blend.weight(class, number), self.steady.weight(class, number)], value);
    }

    /// The estimate of a hole, once all have been gathered.
    pub fn settle(&self, gathered: Gathered) -> Estimate {
        gathered.settled(self.retreat)
    }

    pub fn uses(&self, number: usize) -> bool {
        self.blend.uses(number) || self.steady.uses(number)
    }

    /// Whether a stored one has weights for so many estimates.
    pub fn fits(&self, estimates: usize) -> bool {
        self.blend.fits(estimates) && self.steady.fits(estimates)
    }
}
