//! Finding the lowest of PARAFAC2's minima.
//!
//! The starts run on slices that are compressed to rank × rank, and only the winner is refined on the data. The
//! constants were tuned on planted slices.

use ndarray::{Array1, Array2, Axis, s};
use polyad_linalg::{fused, multiply, orthonormalize, threads, triangle};

use super::als::{COLUMNS, Candidate, Problem, descend};
use super::signs::signed_start;
use super::slices::{Slice, stacked};
use crate::decompose::cp::cp_with_prior;
use crate::decompose::{CpOptions, Rank};
use crate::solve::random::{Random, normal, uniform};
use crate::solve::{Observer, Staged, Stopping};
use crate::tensor::Factored;
use crate::{Observed, Result};

const MOST_STARTS: usize = 8;
/// How far each start is taken before they are compared, and how far the matrix that first fills the holes is.
const ROUGHLY: Stopping = Stopping { tolerance: Some(1e-4), max_iterations: Some(200) };
const FILLING: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(30) };
/// Two starts have found the same minimum if their losses differ by this share, or by the second share of the data.
const AGREEMENT: f64 = 1e-2;
const NEGLIGIBLE: f64 = 1e-10;
/// The sketch of the columns has so many directions to spare, and is refined so often (Halko, Martinsson and Tropp 2011).
const OVERSAMPLING: usize = 3;
const POWER_STEPS: usize = 2;
/// Singular values below this share of the largest are noise, which whitening must not blow up.
const LEAST_SINGULAR_VALUE: f64 = 1e-6;
/// A sign is worth so many variances of the noise, as a parameter is in Akaike's criterion.
const PRICE_OF_A_SIGN: f64 = 2.0;

/// Fills the holes from a matrix of low rank through the rows of all slices.
pub fn fill_holes(slices: &mut [Slice], rank: usize, seed: u64, observer: &mut dyn Observer) -> Result<()> {
    if slices.iter().all(|slice| slice.holes.is_empty()) {
        return Ok(());
    }
    let rows = stacked(slices);
    let rank = Rank::All(rank.min(rows.ncols()));
    let options = CpOptions { rank, restarts: Some(1), stopping: FILLING, seed, ..CpOptions::default() };
    let model = cp_with_prior(&*Observed::new(rows.view())?, &options, 1.0, observer)?.model;
    let mut first = 0;
    for slice in slices {
        let estimates = model.block(&[first..first + slice.rows.len(), 0..rows.ncols()])?;
        slice.holes.iter().for_each(|&hole| slice.values[hole] = fused::or_zero(estimates[hole]));
        slice.keep_estimates();
        first += slice.rows.len();
    }
    Ok(())
}

/// Orthonormal columns that span the `rank` strongest directions among the rows of all slices.
fn row_space(slices: &[Slice], rank: usize, random: &mut Random) -> Result<Array2<f64>> {
    let columns = slices[0].values.ncols();
    let mut basis = orthonormalize(&normal((columns, (rank + OVERSAMPLING).min(columns)), random))?;
    let mut image = Array2::zeros(basis.t().dim());
    for step in 0..POWER_STEPS {
        if step > 0 {
            basis = orthonormalize(&image.t())?;
        }
        let directions = basis.t().as_standard_layout().into_owned();
        let parts =
            threads::collect(slices.iter(), |slice| multiply(&multiply(&directions, &slice.values.t()), &slice.values));
        image = parts.into_iter().reduce(|sum, part| sum + part).expect("there is a slice");
    }
    Ok(polyad_linalg::left_singular(&image.t(), rank)?.vectors)
}

/// Slices of `rank` rows that have the cross products of `slices` · `basis`, and so the same PARAFAC2 model.
fn compressed(slices: &[Slice], basis: &Array2<f64>, rank: usize) -> Result<Vec<Slice>> {
    let directions = basis.t().as_standard_layout().into_owned();
    let compress = |slice: &Slice| {
        let upper = triangle(&multiply(&directions, &slice.values.t()).t())?;
        let mut values = Array2::zeros((rank, basis.ncols()));
        values.slice_mut(s![..upper.nrows(), ..]).assign(&upper);
        Ok(Slice::new(values, slice.position))
    };
    threads::collect(slices.iter(), compress).into_iter().collect()
}

/// The slices with each column at unit size over all of them, and those sizes.
///
/// They have the same structure, but with components of like size that are far from parallel, which are found easily.
fn whitened(slices: &[Slice]) -> (Vec<Slice>, Array1<f64>) {
    let squares = slices.iter().map(|slice| slice.values.pow2().sum_axis(Axis(0))).reduce(|sum, own| sum + own);
    let sizes = squares.expect("there is a slice").sqrt();
    let least = (LEAST_SINGULAR_VALUE * sizes[0]).max(f64::MIN_POSITIVE);
    let sizes = sizes.mapv(|size| size.max(least));
    (slices.iter().map(|slice| Slice::new(&slice.values / &sizes, slice.position)).collect(), sizes)
}

/// The variance of the noise, from what compression has left out of the slices; zero if that is nothing.
fn noise_variance(slices: &[Slice], kept: f64, rank: usize) -> f64 {
    let all: f64 = slices.iter().map(|slice| slice.squares).sum();
    let freedom: usize = slices.iter().map(|slice| slice.count().saturating_sub(slice.rows.len() * rank)).sum();
    if freedom > 0 { (all - kept).max(0.0) / freedom as f64 } else { 0.0 }
}

/// What noise of unit variance leaves of the compressed slices under the right model: the degrees of freedom, plus two
/// of their standard deviations. Each slice has its correlations, and H and C take those of three slices.
fn loss_of_noise(slices: usize, rank: usize) -> f64 {
    let freedom = (slices.saturating_sub(3) * rank * (rank - 1) / 2) as f64;
    freedom + 2.0 * (2.0 * freedom).sqrt()
}

/// The best of `restarts` starts or, by default, of as many as it takes for two to agree or for one to leave only noise.
///
/// If the scores `may_be_signed`, every other start looks for such. It wins only by more than signs could gain by chance.
pub fn best_start(
    slices: &[Slice],
    rank: usize,
    restarts: Option<usize>,
    may_be_signed: bool,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Candidate> {
    let observer = &mut Staged::new(observer, "trying starts");
    let basis = row_space(slices, rank, random)?;
    let mut small = compressed(slices, &basis, rank)?;
    let (mut white, sizes) = whitened(&small);
    let total: f64 = small.iter().map(|slice| slice.squares).sum();
    let variance = noise_variance(slices, total, rank);
    let by_chance = PRICE_OF_A_SIGN * (slices.len() * rank) as f64 * variance;
    let unbeatable = (variance * loss_of_noise(slices.len(), rank)).max(NEGLIGIBLE * total);
    let mut found: Vec<(Candidate, f64)> = Vec::new();
    for attempt in 0..restarts.unwrap_or(MOST_STARTS) {
        let scores = uniform((slices.len(), rank), random) + 1.0;
        let mut start = Candidate::new(vec![scores, Array2::eye(rank), normal((basis.ncols(), rank), random)]);
        let is_signed = may_be_signed && attempt % 2 == 1;
        if is_signed {
            signed_start(&mut white, &mut start, observer)?;
        }
        let problem = Problem { reflects: !is_signed, ..Problem::default() };
        descend(&mut white, &mut start, problem, &ROUGHLY, observer)?;
        start.factors[COLUMNS] *= &sizes.view().insert_axis(Axis(1));
        descend(&mut small, &mut start, problem, &ROUGHLY, observer)?;
        found.push((start, if is_signed { by_chance + NEGLIGIBLE * total } else { 0.0 }));
        found.sort_by(|(a, price_a), (b, price_b)| (a.loss + price_a).total_cmp(&(b.loss + price_b)));
        let best = found[0].0.loss;
        let agrees = |(other, _): &(Candidate, f64)| (other.loss - best).abs() <= AGREEMENT * best;
        if restarts.is_none() && (best <= unbeatable || found[1..].iter().any(agrees)) {
            break;
        }
    }
    let mut factors = found.swap_remove(0).0.factors;
    factors[COLUMNS] = multiply(&basis, &factors[COLUMNS]);
    Ok(Candidate::new(factors))
}
