//! Multilinear projection: one coefficient vector for each factor, all found at once.
//!
//! A probe x is modelled as D ×₁ a ×₂ b ×₃ …, where D holds the gallery's mean sample for each combination of
//! labels, and zero for absent ones. The ridge-regularised pseudo-inverse gives the response tensor, whose best
//! rank-one factors start an alternating fit of x itself. Only inner products are needed.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use polyad_linalg::fused::{add_scaled, vectorized};
use polyad_linalg::{Cholesky, threads};

use super::Factor;
use super::factor::cell_shares;

/// The alternating fit keeps this many of each factor's strongest levels, so its cost does not grow with the gallery.
const SHORTLIST: usize = 8;

#[derive(Clone, Debug)]
pub struct Projector {
    products: Array2<f64>,
    inverse: Cholesky,
    factors: Vec<Factor>,
    shares: Vec<f64>,
    wanted: Vec<usize>,
    ridge: f64,
}

impl Projector {
    pub fn new(products: ArrayView2<f64>, inverse: Cholesky, factors: &[Factor], wanted: &[usize], ridge: f64) -> Self {
        Self { products: products.to_owned(), inverse, factors: factors.to_vec(), shares: cell_shares(factors), wanted: wanted.to_vec(), ridge }
    }

    /// For each wanted factor, probes × levels: unit vectors whose largest entry is positive.
    pub fn coefficients(&self, products: ArrayView2<f64>) -> Vec<Array2<f64>> {
        let mut responses = products.to_owned();
        self.inverse.solve_rows(responses.view_mut());
        let probes = threads::collect(responses.outer_iter().zip(products.outer_iter()), |(response, products)| {
            let mut vectors = self.rank_one(response);
            self.refine(&mut vectors, products);
            vectors
        });
        let stacked = |&factor: &usize| {
            let signs: Vec<f64> = probes.iter().map(|vectors| crate::tensor::column_signs(vectors[factor].view().insert_axis(Axis(1)))[0]).collect();
            Array2::from_shape_fn((probes.len(), self.factors[factor].levels.len()), |(probe, level)| signs[probe] * probes[probe][factor][level])
        };
        self.wanted.iter().map(stacked).collect()
    }

    /// The product of the coefficients that `sample` has in every factor but `skipped`.
    fn weight(&self, vectors: &[Array1<f64>], sample: usize, skipped: usize) -> f64 {
        let others = self.factors.iter().zip(vectors).enumerate().filter(|&(factor, _)| factor != skipped);
        others.map(|(_, (factor, vector))| vector[factor.samples[sample]]).product()
    }

    /// The higher-order power method on the response tensor, started from the norms of its slices.
    fn rank_one(&self, response: ArrayView1<f64>) -> Vec<Array1<f64>> {
        let summed = |factor: &Factor, term: &dyn Fn(usize) -> f64| {
            let mut sums = Array1::zeros(factor.levels.len());
            factor.samples.iter().enumerate().for_each(|(sample, &level)| sums[level] += term(sample));
            sums
        };
        let mut vectors: Vec<_> = self.factors.iter().map(|factor| summed(factor, &|sample| response[sample].powi(2)).sqrt()).collect();
        for _ in 0..4 {
            for (position, factor) in self.factors.iter().enumerate() {
                vectors[position] = unit(summed(factor, &|sample| response[sample] * self.weight(&vectors, sample, position)));
            }
        }
        vectors
    }

    /// Alternating ridge regression of the probe on the samples whose levels are all shortlisted.
    fn refine(&self, vectors: &mut [Array1<f64>], probe: ArrayView1<f64>) {
        let shortlist = |vector: &Array1<f64>| {
            let mut levels: Vec<usize> = (0..vector.len()).collect();
            levels.sort_by(|&a, &b| vector[b].abs().total_cmp(&vector[a].abs()));
            levels.truncate(SHORTLIST);
            levels
        };
        let shortlists: Vec<Vec<usize>> = vectors.iter().map(shortlist).collect();
        let slot = |factor: usize, sample: usize| shortlists[factor].iter().position(|&level| level == self.factors[factor].samples[sample]);
        let samples: Vec<usize> = (0..probe.len()).filter(|&sample| (0..vectors.len()).all(|factor| slot(factor, sample).is_some())).collect();
        if samples.is_empty() {
            return;
        }
        let products: Vec<f64> = samples.iter().flat_map(|&a| samples.iter().map(move |&b| self.products[[a, b]])).collect();
        let slots: Vec<Vec<usize>> = (0..vectors.len()).map(|factor| samples.iter().filter_map(|&sample| slot(factor, sample)).collect()).collect();
        for factor in (0..3).flat_map(|_| 0..slots.len()) {
            let (levels, slots) = (&shortlists[factor], &slots[factor]);
            let weights: Vec<f64> = samples.iter().map(|&sample| self.shares[sample] * self.weight(vectors, sample, factor)).collect();
            let mut rows = vec![0.0; levels.len() * samples.len()];
            vectorized(
                #[inline(always)]
                || {
                    for ((products, &slot), &weight) in products.chunks_exact(samples.len()).zip(slots).zip(&weights) {
                        add_scaled(&mut rows[slot * samples.len()..], weight, products);
                    }
                },
            );
            let (mut normal, mut solution) = (Array2::zeros((levels.len(), levels.len())), Array2::zeros((1, levels.len())));
            for (k, (&slot, &weight)) in slots.iter().zip(&weights).enumerate() {
                solution[[0, slot]] += weight * probe[samples[k]];
                (0..levels.len()).for_each(|other| normal[[slot, other]] += weight * rows[other * samples.len() + k]);
            }
            let Ok(inverse) = Cholesky::ridged(&normal, self.ridge) else { return };
            inverse.solve_rows(solution.view_mut());
            vectors[factor].fill(0.0);
            levels.iter().zip(unit(solution.remove_axis(Axis(0)))).for_each(|(&level, value)| vectors[factor][level] = value);
        }
    }
}

fn unit(vector: Array1<f64>) -> Array1<f64> {
    let length = vector.dot(&vector).sqrt();
    if length > 0.0 { vector / length } else { vector }
}
