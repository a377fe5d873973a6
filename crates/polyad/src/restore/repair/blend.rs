//! The weights with which several estimates are averaged, chosen on held-out entries (stacking; Breiman 1996).

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, s};
use polyad_linalg::gram;
use serde::{Deserialize, Serialize};

use super::situation::{DISTANCES, GROUPS, STRATA, Situation};
use super::validation::Sample;
use crate::Result;
use crate::decompose::nnls::nnls;

/// A class of entries leans on the wider class that holds it as if that gave it so many more independent entries.
const BORROWED: f64 = 300.0;
/// The ridge, as a share of each estimate's own squared error. It spreads the weight over estimates that are alike.
const RIDGE: f64 = 0.04;
/// An estimate is dropped if its mean weight is below this: it would cost time and change nothing.
const NEGLIGIBLE: f64 = 0.02;
/// A mean squared error below this is exact, and this much keeps the equations of exact estimates regular.
const EXACT: f64 = 1e-14;
const LEAST_DIAGONAL: f64 = 1e-9;
/// The error, in standard units, that an estimate which is not allowed is given.
const FORBIDDEN: f64 = 1e3;

/// The part of a hole's situation that its weights depend on.
#[derive(Clone, Copy)]
pub struct Class {
    stratum: u8,
    group: u8,
}

impl Class {
    pub fn of(situation: &Situation) -> Self {
        Self { stratum: situation.stratum() as u8, group: situation.group as u8 }
    }
}

/// Strata × groups × estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blend(Array3<f32>);

/// The mean products of the estimates' misses over some entries, scaled to the best estimate, and how many they count as.
#[derive(Clone)]
struct Misses {
    products: Array2<f64>,
    count: f64,
}

impl Misses {
    fn of(misses: ArrayView2<f64>, samples: &[Sample], keep: impl Fn(&Situation) -> bool) -> Self {
        let kept: Vec<usize> = (0..samples.len()).filter(|&own| keep(&samples[own].situation)).collect();
        let weights: Array1<f64> = kept.iter().map(|&own| f64::from(samples[own].weight * samples[own].size)).collect();
        if kept.is_empty() {
            return Self { products: Array2::zeros((misses.nrows(), misses.nrows())), count: 0.0 };
        }
        let products = gram(&(misses.select(Axis(1), &kept) * weights.sqrt()));
        let least = products.diag().fold(f64::MAX, |least, &own| least.min(own)).max(EXACT * weights.sum());
        Self { products: products / least, count: kept.iter().map(|&own| f64::from(samples[own].independence)).sum() }
    }

    fn leaning_on(&self, wider: &Self) -> Self {
        let share = self.count / (self.count + BORROWED);
        Self { products: &self.products * share + &wider.products * (1.0 - share), count: self.count + BORROWED }
    }

    /// The weights w ≥ 0 with Σw = 1 that minimise wᵀQw. They are the minimiser of wᵀQw − 2Σw over w ≥ 0, rescaled.
    fn weights(&self, used: &[usize]) -> Result<Array1<f32>> {
        let mut products = self.products.select(Axis(0), used).select(Axis(1), used);
        products.diag_mut().mapv_inplace(|own| own * (1.0 + RIDGE + 2.0 / self.count) + LEAST_DIAGONAL);
        let mut solution = Array1::ones(used.len());
        let mut weights = Array1::zeros(self.products.nrows());
        nnls(products.view(), Array1::ones(used.len()).view(), solution.view_mut())?;
        used.iter().zip(&solution).for_each(|(&own, weight)| weights[own] = (weight / solution.sum()) as f32);
        Ok(weights)
    }
}

impl Blend {
    /// The blend of those `estimates`, one row each, that are `allowed`.
    pub fn fit(estimates: ArrayView2<f32>, samples: &[Sample], allowed: &[usize]) -> Result<Self> {
        let truth: Array1<f64> = samples.iter().map(|sample| f64::from(sample.truth)).collect();
        let mut misses = estimates.mapv(f64::from) - &truth;
        // An estimate that is not allowed must not set the scale of the others.
        (0..misses.nrows()).filter(|own| !allowed.contains(own)).for_each(|own| misses.row_mut(own).fill(FORBIDDEN));
        let among = |keep: &dyn Fn(&Situation) -> bool| Misses::of(misses.view(), samples, keep);
        let all = among(&|_| true);
        let mut strata: Vec<Misses> = Vec::new();
        for stratum in 0..STRATA {
            // A distance that was not held out is most like the one below it.
            let wider = match stratum {
                0 => &all,
                DISTANCES => &among(&|own| own.in_empty_fibre).leaning_on(&all),
                _ => &strata[stratum - 1],
            };
            let own = among(&|own| own.stratum() == stratum).leaning_on(wider);
            strata.push(own);
        }
        let groups = 1 + samples.iter().map(|sample| sample.situation.group).max().unwrap_or(0);
        let mut cells = Vec::new();
        for group in 0..groups {
            let whole = among(&|own| own.group == group);
            for (stratum, wider) in strata.iter().enumerate() {
                let own = if whole.count > 0.0 {
                    among(&|own| own.group == group && own.stratum() == stratum)
                } else {
                    whole.clone()
                };
                cells.push((stratum, group, own.leaning_on(wider)));
            }
        }
        let blend = |used: &[usize]| -> Result<Self> {
            let mut weights = Array3::zeros((STRATA, GROUPS, misses.nrows()));
            for (stratum, own) in strata.iter().enumerate() {
                weights.slice_mut(s![stratum, .., ..]).assign(&own.weights(used)?);
            }
            for (stratum, group, own) in cells.iter().filter(|(.., own)| own.count > BORROWED) {
                weights.slice_mut(s![*stratum, *group, ..]).assign(&own.weights(used)?);
            }
            Ok(Self(weights))
        };
        let shares = blend(allowed)?.shares(samples);
        let largest = shares.fold(0.0, |largest: f64, &own| largest.max(own));
        blend(&allowed.iter().copied().filter(|&own| shares[own] >= NEGLIGIBLE.min(largest)).collect::<Vec<_>>())
    }

    pub fn weight(&self, class: Class, estimate: usize) -> f32 {
        self.0[[class.stratum.into(), class.group.into(), estimate]]
    }

    /// Whether an estimate has any weight.
    pub fn uses(&self, estimate: usize) -> bool {
        self.0.index_axis(Axis(2), estimate).iter().any(|&weight| weight > 0.0)
    }

    /// Whether a stored blend has weights for so many estimates.
    pub fn fits(&self, estimates: usize) -> bool {
        self.0.dim() == (STRATA, GROUPS, estimates)
    }

    /// The mean weight of each estimate.
    pub fn shares(&self, samples: &[Sample]) -> Array1<f64> {
        let mut shares = Array1::<f64>::zeros(self.0.dim().2);
        for sample in samples {
            let class = Class::of(&sample.situation);
            shares
                .indexed_iter_mut()
                .for_each(|(own, share)| *share += f64::from(self.weight(class, own) * sample.weight));
        }
        &shares / shares.sum()
    }
}
