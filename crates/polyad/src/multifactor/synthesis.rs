//! The gallery as a full tensor, with repeats averaged and absent combinations estimated.
//!
//! The multilinear model says that two samples covary as the product of how their levels covary in each factor.
//! An absent combination is its expected value under that model, given all the samples.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayD, ArrayView2};
use polyad_linalg::{Cholesky, cast, eigh, elements, gram, multiply};

use super::Factor;
use super::rule::submatrix;
use crate::Result;
use crate::error::ensure_room;
use crate::tensor::{reshaped, unravel};

/// The share of a sample's energy that the model is not asked to explain.
const NOISE: f64 = 1e-3;

/// One sample for each combination of labels, as a mix of the gallery's samples.
pub struct Cells {
    /// The labels of the combinations, in C order.
    pub factors: Vec<Factor>,
    pub mixes: Mixes,
    /// For each factor, how its levels covary.
    pub covariances: Vec<Array2<f64>>,
}

#[derive(Clone, Debug)]
pub struct Mixes {
    /// The samples of each combination, which are averaged.
    samples: Vec<Vec<usize>>,
    /// For each combination that has none, in order, the weight of every sample.
    estimates: Array2<f64>,
}

impl Mixes {
    /// From one column for each sample to one for each combination.
    pub fn of_columns(&self, matrix: ArrayView2<f64>) -> Array2<f64> {
        let (estimated, matrix) = (multiply(&matrix, &self.estimates.t()), elements(matrix.into_dyn()));
        let mut mixed = Array2::zeros((estimated.nrows(), self.samples.len()));
        for ((mut mixed, row), estimated) in
            mixed.outer_iter_mut().zip(matrix.chunks(self.estimates.ncols())).zip(estimated.outer_iter())
        {
            let mut estimated = estimated.iter();
            for (mixed, samples) in mixed.iter_mut().zip(&self.samples) {
                *mixed = match samples[..] {
                    [] => *estimated.next().expect("one estimate for each absent combination"),
                    [only] => row[only],
                    _ => samples.iter().map(|&sample| row[sample]).sum::<f64>() / samples.len() as f64,
                };
            }
        }
        mixed
    }
}

impl Cells {
    /// All combinations of the levels in use; but if they are over `most`, only those that are present.
    pub fn new(products: ArrayView2<f64>, factors: &[Factor], most: usize) -> Result<Self> {
        let labels = |sample: usize| -> Vec<usize> { factors.iter().map(|factor| factor.samples[sample]).collect() };
        let mut cells = BTreeMap::<Vec<usize>, Vec<usize>>::new();
        (0..products.nrows()).for_each(|sample| cells.entry(labels(sample)).or_default().push(sample));
        let used: Vec<Vec<usize>> = factors.iter().map(Factor::levels_in_use).collect();
        let grid: Vec<usize> = used.iter().map(Vec::len).collect();
        for position in 0..grid
            .iter()
            .try_fold(1usize, |count, &size| count.checked_mul(size))
            .filter(|&count| count <= most)
            .unwrap_or(0)
        {
            cells
                .entry(unravel(position, &grid).into_iter().zip(&used).map(|(place, used)| used[place]).collect())
                .or_default();
        }

        let covariances =
            (0..factors.len()).map(|factor| covariance(products, factors, factor)).collect::<Result<Vec<_>>>()?;
        let against_samples = |labels: &[Vec<usize>]| {
            let mut products = Array2::<f64>::ones((labels.len(), products.nrows()));
            for (position, (table, factor)) in covariances.iter().zip(factors).enumerate() {
                products *= &submatrix(table.view(), labels.iter().map(|labels| labels[position]), &factor.samples);
            }
            products
        };
        let absent: Vec<Vec<usize>> =
            cells.iter().filter(|(_, samples)| samples.is_empty()).map(|(labels, _)| labels.clone()).collect();
        let mut estimates = against_samples(&absent);
        if !absent.is_empty() {
            Cholesky::ridged(&against_samples(&(0..products.nrows()).map(labels).collect::<Vec<_>>()), NOISE)?
                .solve_rows(estimates.view_mut());
        }
        let of_cells = |(position, factor): (usize, &Factor)| Factor {
            samples: cells.keys().map(|labels| labels[position]).collect(),
            ..factor.clone()
        };
        let factors = factors.iter().enumerate().map(of_cells).collect();
        Ok(Self { factors, mixes: Mixes { samples: cells.into_values().collect(), estimates }, covariances })
    }
}

/// Levels of the first factor × levels of the second × … × the values of a sample. NaN for a level with no sample.
pub fn completed(gallery: ArrayView2<f32>, factors: &[Factor]) -> Result<ArrayD<f64>> {
    let grid: Vec<usize> = factors.iter().map(|factor| factor.levels.len()).collect();
    ensure_room::<f64>(
        "the tensor of all combinations",
        &[&grid[..], &[gallery.nrows().max(gallery.ncols()) + 32]].concat(),
    )?;
    let cells = Cells::new(cast(&gram(&gallery)).view(), factors, usize::MAX)?;
    let mut tensor = Array2::from_elem((grid.iter().product(), gallery.ncols()), f64::NAN);
    for (cell, values) in cells.mixes.of_columns(cast(&gallery.t()).view()).columns().into_iter().enumerate() {
        tensor
            .row_mut(cells.factors.iter().fold(0, |row, factor| row * factor.levels.len() + factor.samples[cell]))
            .assign(&values);
    }
    Ok(reshaped(tensor, [&grid[..], &[gallery.ncols()]].concat()))
}

/// How the levels of one factor covary, from the pairs of samples that differ in nothing else. Its diagonal is near one.
fn covariance(products: ArrayView2<f64>, factors: &[Factor], factor: usize) -> Result<Array2<f64>> {
    let Factor { levels, samples, .. } = &factors[factor];
    let mut groups = BTreeMap::<Vec<usize>, Vec<usize>>::new();
    for sample in 0..samples.len() {
        let others = factors.iter().enumerate().filter(|&(other, _)| other != factor);
        groups.entry(others.map(|(_, other)| other.samples[sample]).collect()).or_default().push(sample);
    }
    let size = (levels.len(), levels.len());
    let (mut crossed, mut own, mut energies) =
        (Array2::<f64>::zeros(size), Array2::<f64>::zeros(size), vec![(0.0, 0.0); levels.len()]);
    for (&a, &b) in groups.values().flat_map(|group| group.iter().flat_map(move |a| group.iter().map(move |b| (a, b))))
    {
        crossed[[samples[a], samples[b]]] += products[[a, b]];
        own[[samples[a], samples[b]]] += products[[a, a]];
    }
    samples
        .iter()
        .zip(products.diag())
        .for_each(|(&level, energy)| energies[level] = (energies[level].0 + energy, energies[level].1 + 1.0));
    let mean = (products.diag().sum() / samples.len() as f64).max(f64::MIN_POSITIVE);
    let sizes: Vec<f64> = energies.iter().map(|(sum, count)| (sum / f64::max(*count, 1.0) / mean).sqrt()).collect();
    // Two levels that never meet are taken to be as alike as the average two samples.
    let usual = products.sum() / products.len() as f64 / mean;
    let correlation = |a: usize, b: usize| {
        Some(crossed[[a, b]] / (own[[a, b]] * own[[b, a]]).sqrt()).filter(|value| value.is_finite()).unwrap_or(usual)
    };
    let spectrum = eigh(&Array2::from_shape_fn(size, |(a, b)| correlation(a, b) * sizes[a] * sizes[b]))?;
    // Pairs seen under different conditions need not agree; the negative eigenvalues show by how much.
    let floor = spectrum.values.iter().fold(0.0, |floor: f64, &value| floor.max(-value));
    Ok(multiply(&(&spectrum.vectors * &spectrum.values.mapv(|value| value.max(floor))), &spectrum.vectors.t()))
}
