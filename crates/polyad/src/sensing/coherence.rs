//! What is quick to compute of how well a dictionary lets sparse codes be found (Luu 2013, §3.1 and §3.2).

use ndarray::{Array1, Array2, Axis, s};
use polyad_linalg::fused::magnitude;
use polyad_linalg::{Real, eigh, gram, left_singular, multiply, threads};
use serde::Serialize;

use crate::error::ensure;
use crate::{Observed, Result};

/// A singular value under this share of the largest is rounding.
const RANK_TOLERANCE: f64 = 1e-11;
/// A bound within this of a whole number is not rounded up past it.
const ROUNDING: f64 = 1e-9;
/// The atoms whose inner products with all others are held at a time.
const BAND: usize = 96;

/// The atoms as rows in double precision.
pub(super) fn rows<T: Real>(atoms: &Observed<T>) -> Result<Array2<f64>> {
    let count = atoms.samples()?.0;
    atoms.ensure_complete("a dictionary", "whole atoms")?;
    Ok(atoms.rows(0..count, |value| value))
}

/// The same at unit length. A zero atom stays zero.
pub(super) fn unit_rows<T: Real>(atoms: &Observed<T>) -> Result<Array2<f64>> {
    let mut rows = rows(atoms)?;
    rows.outer_iter_mut().for_each(|mut atom| atom *= crate::tensor::norm(&atom).max(f64::MIN_POSITIVE).recip());
    Ok(rows)
}

/// Orthonormal columns that span the atoms.
pub(super) fn span(units: &Array2<f64>) -> Result<Array2<f64>> {
    let all = left_singular(&units.t(), usize::MAX)?;
    let rank = all.values.iter().filter(|&&value| value > RANK_TOLERANCE * all.values[0]).count();
    Ok(all.leading(rank).vectors)
}

/// For each atom, the `count` largest sizes of its inner products with the others, and which those are.
fn closest(atoms: &Array2<f64>, count: usize) -> Vec<Vec<(f64, usize)>> {
    let band = |start: usize| -> Vec<Vec<(f64, usize)>> {
        let products = multiply(&atoms.slice(s![start..atoms.nrows().min(start + BAND), ..]), &atoms.t());
        let own = |(atom, products): (usize, ndarray::ArrayView1<f64>)| {
            let mut sizes: Vec<(f64, usize)> =
                products.iter().map(|product| product.abs()).zip(0..).filter(|&(_, other)| other != atom).collect();
            if count < sizes.len() {
                sizes.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
            }
            sizes[..count.min(sizes.len())].to_vec()
        };
        (start..).zip(products.outer_iter()).map(own).collect()
    };
    threads::collect((0..atoms.nrows()).step_by(BAND), band).concat()
}

fn largest_cosine(units: &Array2<f64>) -> f64 {
    let band = |start: usize| {
        let later = units.slice(s![start.., ..]);
        let mut cosines = multiply(&later.slice(s![..later.nrows().min(BAND), ..]), &later.t());
        cosines.diag_mut().fill(0.0);
        magnitude(cosines.as_slice().expect("just made")).largest
    };
    threads::collect((0..units.nrows()).step_by(BAND), band).into_iter().fold(0.0, f64::max).min(1.0)
}

/// The mutual coherence: the largest size of the cosine of two atoms. Zero atoms are passed over.
///
/// # Errors
/// If the atoms are not the rows of a complete array.
pub fn coherence<T: Real>(atoms: &Observed<T>) -> Result<f64> {
    Ok(largest_cosine(&unit_rows(atoms)?))
}

/// The least coherence that so many atoms of so many values can have (Welch 1974).
pub fn welch_bound(atoms: usize, length: usize) -> f64 {
    if atoms <= length.max(1) {
        0.0
    } else {
        ((atoms - length) as f64 / (length.max(1) as f64 * (atoms - 1) as f64)).sqrt()
    }
}

/// How far the eigenvalues of the Gram matrix of some atoms are from one.
pub(super) fn distortion(products: &Array2<f64>) -> Result<f64> {
    let values = eigh(products)?.values;
    Ok((values[0] - 1.0).max(1.0 - values[values.len() - 1]))
}

/// Bounds on what is exponential to compute, for codes of some number k of non-zeros.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Guarantees {
    /// The mutual coherence μ.
    pub coherence: f64,
    /// The least that it could be for this shape.
    pub welch_bound: f64,
    /// 1 + 1/μ, rounded up. `None` if the atoms are independent.
    pub spark_at_least: Option<usize>,
    /// The rank plus one. `None` if the atoms are independent.
    pub spark_at_most: Option<usize>,
    /// A code with no more non-zeros is the only sparsest one of its signal: they are under half the spark's lower bound.
    pub unique_up_to: usize,
    /// OMP and, if the atoms are of one length, basis pursuit find every code with no more non-zeros: under (1 + 1/μ)/2.
    pub recovered_up_to: usize,
    /// The restricted isometry constant of order k, on the k atoms that lie closest together.
    pub rip_at_least: f64,
    /// Its bound by Gershgorin's discs.
    pub rip_at_most: f64,
    /// The null-space constant's bound √2·δ/(1 − δ), from that of the isometry constant δ of order 2k (Candès 2008).
    /// `None` if that is not below one.
    pub null_space_at_most: Option<f64>,
}

/// The bounds for codes of `order` non-zeros. The isometry and null-space constants are of the atoms as they are.
///
/// # Errors
/// If the atoms are not the rows of a complete array, or `order` is not from 1 to their number.
pub fn guarantees<T: Real>(atoms: &Observed<T>, order: usize) -> Result<Guarantees> {
    let given = rows(atoms)?;
    let units = unit_rows(atoms)?;
    let (count, length) = given.dim();
    ensure_order(order, count)?;
    let squares: Array1<f64> = given.pow2().sum_axis(Axis(1));
    let discs = |order: usize| {
        let disc = |(atom, near): (usize, Vec<(f64, usize)>)| {
            ((squares[atom] - 1.0).abs() + near.iter().map(|own| own.0).sum::<f64>(), atom, near)
        };
        closest(&given, order - 1)
            .into_iter()
            .enumerate()
            .map(disc)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there is an atom")
    };
    let (rip_at_most, centre, near) = discs(order);
    let twice = discs(2 * order).0;
    let crowd: Vec<usize> = near.iter().map(|own| own.1).chain([centre]).collect();
    let coherence = largest_cosine(&units);
    let rank = span(&units)?.ncols();
    let has_zero = units.outer_iter().any(|atom| atom.dot(&atom) == 0.0);
    let least =
        if has_zero { 1 } else { (1.0 + coherence.recip() - ROUNDING).ceil().min(2.0 * count as f64 + 1.0) as usize };
    let dependent = rank < count;
    Ok(Guarantees {
        coherence,
        welch_bound: welch_bound(count, length),
        spark_at_least: dependent.then_some(least),
        spark_at_most: dependent.then_some(if has_zero { 1 } else { rank + 1 }),
        unique_up_to: if dependent { (least - 1) / 2 } else { count },
        recovered_up_to: (least - 1) / 2,
        rip_at_least: distortion(&gram(&given.select(Axis(0), &crowd)))?,
        rip_at_most,
        null_space_at_most: if dependent {
            (twice < 1.0).then(|| 2f64.sqrt() * twice / (1.0 - twice))
        } else {
            Some(0.0)
        },
    })
}

pub(super) fn ensure_order(order: usize, atoms: usize) -> Result<()> {
    ensure!((1..=atoms).contains(&order), "the order must be from 1 to the {atoms} atoms, not {order}");
    Ok(())
}

/// For each signal, the `power`-norm of all but its `kept` largest values (Luu 2013, equation 3.11).
///
/// # Errors
/// If a value is missing, or the power is not above zero.
pub fn best_term_error<T: Real>(signals: &Observed<T>, kept: usize, power: f64) -> Result<Array1<f64>> {
    ensure!(power > 0.0, "the power of a norm must be above 0, not {power}");
    let count = signals.samples()?.0;
    signals.ensure_complete("best_term_error", "whole signals")?;
    Ok(signals.rows(0..count, f64::abs).map_axis(Axis(1), |sizes| {
        let mut sizes = sizes.to_vec();
        if kept >= sizes.len() {
            return 0.0;
        }
        let (_, &mut next, rest) = sizes.select_nth_unstable_by(kept, |a, b| b.total_cmp(a));
        if next == 0.0 {
            0.0
        } else {
            next * (1.0 + rest.iter().map(|size| (size / next).powf(power)).sum::<f64>()).powf(power.recip())
        }
    }))
}
