//! Multilinear projection: one coefficient vector for each factor, all found at once.
//!
//! A probe x is modelled as D ×₁ a ×₂ b ×₃ …, where D holds one sample for each combination of labels. The
//! ridge-regularised pseudo-inverse gives the response tensor, whose best rank-one factors start an alternating
//! fit of x itself. Only inner products are needed.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use polyad_linalg::{Cholesky, Spectrum, eigh, gram, multiply, threads};

use super::cells::{Cells, Mixes};
use crate::Result;
use crate::kernel::submatrix;
use crate::label::Factor;
use crate::tensor::column_signs;

/// The alternating fit keeps this many of each factor's strongest levels, so its cost does not grow with the gallery.
const SHORTLIST: usize = 6;
/// The sweeps over all factors, of the power method and of that fit. Tuned on PIE, Yale B and cmu-faces, like the shortlist.
const SWEEPS: usize = 3;

#[derive(Clone, Debug)]
pub struct Projector {
    /// The combinations as mixes of the gallery's samples, and their inner products and labels.
    mixes: Mixes,
    products: Array2<f64>,
    inverse: Cholesky,
    factors: Vec<Factor>,
    /// The combinations of each level of the first factor.
    members: Vec<Vec<usize>>,
    /// Each factor that is to be predicted, and its mode matrix: one row for each level, without the directions that
    /// are below the ridge.
    wanted: Vec<(usize, Array2<f64>)>,
    ridge: f64,
}

impl Projector {
    pub fn new(
        mut products: Array2<f64>,
        factors: &[Factor],
        modes: &[Array2<f64>],
        wanted: &[usize],
        ridge: f64,
    ) -> Result<Self> {
        let Cells { factors, mixes, covariances } = Cells::new(products.view(), factors)?;
        for _ in 0..2 {
            products = mixes.of_columns(products.view());
            products = products.t().as_standard_layout().into_owned();
        }
        let mode_matrix = |&factor: &usize| {
            let Spectrum { values, vectors } = eigh(&covariances[factor])?;
            // Each direction is scaled by √(λ / (λ + ridge)), of which the Gram matrix needs the root.
            let fade = gram(&(vectors * values.mapv(|value| (value.max(0.0) / (value.max(0.0) + ridge)).powf(0.25))));
            Ok((factor, multiply(&fade, &modes[factor])))
        };
        let wanted = wanted.iter().map(mode_matrix).collect::<Result<_>>()?;
        let inverse = Cholesky::ridged(&products, ridge)?;
        Ok(Self { members: factors[0].members(), mixes, products, inverse, factors, wanted, ridge })
    }

    /// For each wanted factor, probes × levels: the cosines between the probe's coefficient vector and the rows of
    /// the mode matrix. A vector's sign is free, so the largest cosine is made positive.
    pub fn cosines(&self, products: ArrayView2<f64>) -> Vec<Array2<f64>> {
        let products = self.mixes.of_columns(products);
        let mut responses = products.clone();
        self.inverse.solve_rows(responses.view_mut());
        let probes = threads::collect(responses.outer_iter().zip(products.outer_iter()), |(response, products)| {
            let mut vectors = self.rank_one(&response.to_vec());
            self.refine(&mut vectors, products);
            vectors
        });
        let unit_rows = |mut matrix: Array2<f64>| {
            matrix.outer_iter_mut().for_each(|mut row| row /= row.dot(&row).sqrt().max(f64::MIN_POSITIVE));
            matrix
        };
        let cosines = |(factor, matrix): &(usize, Array2<f64>)| {
            let mixes =
                Array2::from_shape_fn((probes.len(), matrix.nrows()), |(probe, level)| probes[probe][*factor][level]);
            let cosines = multiply(&unit_rows(multiply(&mixes, matrix)), &unit_rows(matrix.clone()).t());
            &cosines * column_signs(cosines.t()).insert_axis(Axis(1))
        };
        self.wanted.iter().map(cosines).collect()
    }

    /// The higher-order power method on the response tensor, started from the norms of its slices.
    fn rank_one(&self, response: &[f64]) -> Vec<Vec<f64>> {
        let levels: Vec<&[usize]> = self.factors.iter().map(|factor| &factor.samples[..]).collect();
        let summed = |factor: usize, terms: &[f64]| {
            let mut sums = vec![0.0; self.factors[factor].levels.len()];
            levels[factor].iter().zip(terms).for_each(|(&level, term)| sums[level] += term);
            sums
        };
        let squares: Vec<f64> = response.iter().map(|value| value * value).collect();
        let mut vectors: Vec<Vec<f64>> =
            (0..levels.len()).map(|factor| summed(factor, &squares).into_iter().map(f64::sqrt).collect()).collect();
        for factor in (0..SWEEPS).flat_map(|_| 0..levels.len()) {
            vectors[factor] = unit(summed(factor, &weighted(response, &vectors, &levels, factor)));
        }
        vectors
    }

    /// Alternating ridge regression of the probe on the samples whose levels are all shortlisted.
    fn refine(&self, vectors: &mut [Vec<f64>], probe: ArrayView1<f64>) {
        let shortlist = |vector: &Vec<f64>| {
            let mut levels: Vec<usize> = (0..vector.len()).collect();
            levels.sort_by(|&a, &b| vector[b].abs().total_cmp(&vector[a].abs()));
            levels.truncate(SHORTLIST);
            levels
        };
        let shortlists: Vec<Vec<usize>> = vectors.iter().map(shortlist).collect();
        let mut samples: Vec<usize> = shortlists[0].iter().flat_map(|&level| &self.members[level]).copied().collect();
        for (factor, shortlist) in self.factors.iter().zip(&shortlists) {
            samples.retain(|&sample| shortlist.contains(&factor.samples[sample]));
        }
        if samples.is_empty() {
            return;
        }
        let slots_of = |(factor, shortlist): (&Factor, &Vec<usize>)| -> Vec<usize> {
            samples
                .iter()
                .filter_map(|&sample| shortlist.iter().position(|&level| level == factor.samples[sample]))
                .collect()
        };
        let slots: Vec<Vec<usize>> = self.factors.iter().zip(&shortlists).map(slots_of).collect();
        let slots: Vec<&[usize]> = slots.iter().map(Vec::as_slice).collect();
        let products = submatrix(self.products.view(), samples.iter().copied(), &samples);
        let probe: Array1<f64> = samples.iter().map(|&sample| probe[sample]).collect();

        let listed =
            |(vector, shortlist): (&Vec<f64>, &Vec<usize>)| shortlist.iter().map(|&level| vector[level]).collect();
        let mut short: Vec<Vec<f64>> = vectors.iter().zip(&shortlists).map(listed).collect();
        for factor in (0..SWEEPS).flat_map(|_| 0..slots.len()) {
            // Row k mixes the samples into the picture that level k would give under the other coefficients.
            let mut mixes = Array2::zeros((short[factor].len(), samples.len()));
            for (sample, weight) in weighted(&vec![1.0; samples.len()], &short, &slots, factor).into_iter().enumerate()
            {
                mixes[[slots[factor][sample], sample]] = weight;
            }
            let Ok(normal) = Cholesky::ridged(&multiply(&multiply(&mixes, &products), &mixes.t()), self.ridge) else {
                return;
            };
            let mut solution = mixes.dot(&probe).insert_axis(Axis(0));
            normal.solve_rows(solution.view_mut());
            short[factor] = unit(solution.into_iter().collect());
        }
        for ((vector, shortlist), short) in vectors.iter_mut().zip(shortlists).zip(short) {
            vector.fill(0.0);
            shortlist.into_iter().zip(short).for_each(|(level, value)| vector[level] = value);
        }
    }
}

/// Each sample's term times the coefficients of its levels in every factor but `skipped`.
fn weighted(terms: &[f64], vectors: &[Vec<f64>], levels: &[&[usize]], skipped: usize) -> Vec<f64> {
    let mut terms = terms.to_vec();
    for factor in (0..vectors.len()).filter(|&factor| factor != skipped) {
        terms.iter_mut().zip(levels[factor]).for_each(|(term, &level)| *term *= vectors[factor][level]);
    }
    terms
}

fn unit(mut vector: Vec<f64>) -> Vec<f64> {
    let length = vector.iter().map(|value| value * value).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
    vector
}
