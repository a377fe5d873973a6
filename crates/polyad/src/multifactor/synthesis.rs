//! The gallery as a full tensor, absent combinations included.
//!
//! The multilinear model says that two samples covary as the product of how their levels covary in each factor.
//! An absent combination is its expected value under that model, given all the samples.

use ndarray::{Array2, ArrayD, ArrayView2, Axis};
use polyad_linalg::{Cholesky, cast, eigh, gram, multiply};

use super::Factor;
use super::factor::cell_shares;
use crate::Result;
use crate::error::ensure_room;
use crate::tensor::{reshaped, unravel};

/// The share of a sample's energy that the model is not asked to explain.
const NOISE: f64 = 1e-3;

/// Levels of the first factor × levels of the second × … × the values of a sample.
pub fn completed(gallery: ArrayView2<f32>, factors: &[Factor]) -> Result<ArrayD<f32>> {
    let grid: Vec<usize> = factors.iter().map(|factor| factor.levels.len()).collect();
    ensure_room::<f64>(
        "the tensor of all combinations",
        &[&grid[..], &[gallery.nrows().max(gallery.ncols())]].concat(),
    )?;
    let (samples, cells) = (gallery.nrows(), grid.iter().product());
    let index = |sample: usize| -> Vec<usize> { factors.iter().map(|factor| factor.samples[sample]).collect() };
    let mut mixes = Array2::zeros((cells, samples));
    for (sample, share) in cell_shares(factors).into_iter().enumerate() {
        mixes[[index(sample).iter().zip(&grid).fold(0, |cell, (level, size)| cell * size + level), sample]] = share;
    }
    let absent: Vec<usize> = (0..cells).filter(|&cell| mixes.row(cell).sum() == 0.0).collect();
    if !absent.is_empty() {
        let products = cast(&gram(&gallery));
        let tables = (0..factors.len())
            .map(|factor| covariance(products.view(), factors, factor))
            .collect::<Result<Vec<_>>>()?;
        let against_samples = |indices: Vec<Vec<usize>>| {
            let entry = |(row, sample): (usize, usize)| {
                tables
                    .iter()
                    .zip(factors)
                    .zip(&indices[row])
                    .map(|((table, factor), &level)| table[[level, factor.samples[sample]]])
                    .product()
            };
            Array2::<f64>::from_shape_fn((indices.len(), samples), entry)
        };
        let mut weights = against_samples(absent.iter().map(|&cell| unravel(cell, &grid)).collect());
        Cholesky::ridged(&against_samples((0..samples).map(index).collect()), NOISE)?.solve_rows(weights.view_mut());
        absent.iter().zip(weights.axis_iter(Axis(0))).for_each(|(&cell, weights)| mixes.row_mut(cell).assign(&weights));
    }
    Ok(reshaped(multiply(&cast(&mixes), &gallery), [&grid[..], &[gallery.ncols()]].concat()))
}

/// How the levels of one factor covary, from the pairs of samples that differ in nothing else. Its diagonal is near one.
fn covariance(products: ArrayView2<f64>, factors: &[Factor], factor: usize) -> Result<Array2<f64>> {
    let Factor { levels, samples, .. } = &factors[factor];
    let alike = |a: usize, b: usize| {
        factors.iter().enumerate().all(|(other, labels)| other == factor || labels.samples[a] == labels.samples[b])
    };
    let size = (levels.len(), levels.len());
    let (mut crossed, mut own, mut energies) =
        (Array2::<f64>::zeros(size), Array2::<f64>::zeros(size), vec![(0.0, 0.0); levels.len()]);
    for ((a, b), product) in products.indexed_iter().filter(|&((a, b), _)| alike(a, b)) {
        crossed[[samples[a], samples[b]]] += product;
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
