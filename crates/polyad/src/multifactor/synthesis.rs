//! Any point of the multilinear model, as a mix of the gallery's samples.
//!
//! The model says that two samples covary as the product of how their levels covary in each factor. An absent
//! combination is its expected value under that model, given all the samples. Repeats are averaged.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, eigh, multiply};

use super::submanifold::{Submanifold, covariance, groups};
use crate::Result;
use crate::kernel::submatrix;
use crate::label::Factor;

/// The share of a sample's energy that the model is not asked to explain.
const NOISE: f64 = 1e-3;

/// The samples of each combination of levels that has any.
pub fn combinations(factors: &[Factor]) -> BTreeMap<Vec<usize>, Vec<usize>> {
    let mut cells = BTreeMap::<Vec<usize>, Vec<usize>>::new();
    for sample in 0..factors[0].samples.len() {
        cells.entry(factors.iter().map(|factor| factor.samples[sample]).collect()).or_default().push(sample);
    }
    cells
}

/// The number of combinations of the levels that are in use.
pub fn grid_size(factors: &[Factor]) -> usize {
    factors.iter().fold(1, |count: usize, factor| count.saturating_mul(factor.levels_in_use().len()))
}

/// One row for each of `chosen`, which is one at that level and zero at the others.
pub fn one_hot(chosen: impl ExactSizeIterator<Item = usize>, levels: usize) -> Array2<f64> {
    let mut rows = Array2::zeros((chosen.len(), levels));
    chosen.enumerate().for_each(|(row, level)| rows[[row, level]] = 1.0);
    rows
}

pub struct Synthesizer<'a> {
    factors: &'a [Factor],
    /// For each factor, how its levels covary.
    pub covariances: Vec<Array2<f64>>,
    /// For each sample, one over the number of repeats of its combination.
    shares: Array1<f64>,
    /// The samples' own covariance, if any combination is absent.
    prior: Option<Cholesky>,
}

impl<'a> Synthesizer<'a> {
    /// For these samples, with absent combinations estimated.
    pub fn of_samples(factors: &'a [Factor], samples: ArrayView2<f32>) -> Result<Self> {
        Self::new(factors, |factor| Submanifold::of_samples(&groups(factors, factor), samples), true)
    }

    /// `submanifolds` gives those of each factor. Without `estimate`, absent combinations count as zero.
    pub fn new(
        factors: &'a [Factor],
        submanifolds: impl Fn(usize) -> Vec<Submanifold>,
        estimate: bool,
    ) -> Result<Self> {
        let definite = |factor: usize| -> Result<Array2<f64>> {
            let spectrum = eigh(&covariance(&submanifolds(factor), factors[factor].levels.len()))?;
            // Pairs seen under different conditions need not agree; the negative eigenvalues show by how much.
            let floor = spectrum.values.iter().fold(0.0, |floor: f64, &value| floor.max(-value));
            Ok(multiply(&(&spectrum.vectors * &spectrum.values.mapv(|value| value.max(floor))), &spectrum.vectors.t()))
        };
        let cells = combinations(factors);
        let count = factors[0].samples.len();
        let mut shares = Array1::zeros(count);
        cells
            .values()
            .for_each(|repeats| repeats.iter().for_each(|&sample| shares[sample] = (repeats.len() as f64).recip()));
        let covariances = (0..factors.len()).map(definite).collect::<Result<Vec<_>>>()?;
        let prior = || {
            let mut prior = Array2::<f64>::ones((count, count));
            for (table, factor) in covariances.iter().zip(factors) {
                prior
                    .indexed_iter_mut()
                    .for_each(|((a, b), value)| *value *= table[[factor.samples[a], factor.samples[b]]]);
            }
            prior
        };
        let prior = (estimate && cells.len() < grid_size(factors)).then(|| Cholesky::ridged_from(prior, NOISE));
        Ok(Self { factors, shares, covariances, prior: prior.transpose()? })
    }

    /// Outputs × samples. For each factor, `mixes` has the weight of each level in each output.
    pub fn weights(&self, mixes: &[Array2<f64>]) -> Array2<f64> {
        let outputs = mixes[0].nrows();
        let product = |table: &dyn Fn(usize) -> Array2<f64>| {
            let each = (0..mixes.len()).map(|k| submatrix(table(k).view(), 0..outputs, &self.factors[k].samples));
            each.reduce(|product, own| product * own).expect("there is a factor")
        };
        let present = product(&|factor| mixes[factor].clone()) * self.shares.view().insert_axis(Axis(0));
        let Some(prior) = &self.prior else { return present };
        // The present combinations as they are, plus the expected value of the rest, comes to (K + σI)⁻¹(k + σp).
        let mut weights = product(&|factor| multiply(&mixes[factor], &self.covariances[factor])) + present * NOISE;
        prior.solve_rows(weights.view_mut());
        weights
    }
}
