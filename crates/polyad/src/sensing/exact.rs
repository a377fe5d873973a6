//! The spark, and the restricted isometry and null-space constants, by trying every subset of the atoms.

use ndarray::Array2;
use polyad_linalg::fused::{add_scaled, dot};
use polyad_linalg::{Real, gram, multiply};

use super::coherence::{distortion, ensure_order, rows, span, unit_rows};
use crate::error::ensure;
use crate::solve::{Observer, check};
use crate::{Observed, Result};

/// The most subsets that are tried.
const MOST_SUBSETS: f64 = 2e6;
/// The distance from a span within which a unit atom lies in it.
const DEPENDENT: f64 = 1e-11;
/// A smaller weight in a zero mix is the rounding of that test, amplified by the solution.
const NEGLIGIBLE: f64 = 1e3 * DEPENDENT;
/// The subsets of up to so many things are over 2¹¹⁰⁰, and so infinite in double precision.
const OVERFLOWING: usize = 1100;

/// The number of subsets of `total` things that have from 1 to `most` of them.
pub(crate) fn subsets(total: usize, most: usize) -> f64 {
    (1..=most.min(total).min(OVERFLOWING))
        .scan(1.0, |count, size| Some(*count * (total + 1 - size) as f64 / size as f64).inspect(|next| *count = *next))
        .sum::<f64>()
        .max(1.0)
}

fn ensure_few(subsets: f64, what: &str, bound: &str) -> Result<()> {
    ensure!(
        subsets <= MOST_SUBSETS,
        "{what} needs {subsets:.1e} subsets of the atoms, and the limit is {MOST_SUBSETS:.0e}; use the bound {bound} of guarantees"
    );
    Ok(())
}

/// The search for circuits: sets of atoms that are dependent, but not without one of them.
struct Circuits<'a> {
    /// The atoms in the coordinates of their span.
    atoms: Array2<f64>,
    /// Those taken, orthonormal directions for them, and each one's coordinates in those directions.
    taken: Vec<usize>,
    directions: Vec<Vec<f64>>,
    coordinates: Vec<Vec<f64>>,
    observer: &'a mut dyn Observer,
}

impl<'a> Circuits<'a> {
    fn new(units: &Array2<f64>, observer: &'a mut dyn Observer) -> Result<Self> {
        let atoms = multiply(units, &span(units)?);
        Ok(Self { atoms, taken: Vec::new(), directions: Vec::new(), coordinates: Vec::new(), observer })
    }

    /// Calls `found` with the atoms of dependent sets of up to `most`, among them every circuit, and their mix that is zero.
    fn search(&mut self, most: usize, found: &mut dyn FnMut(&[usize], &[f64])) -> Result<()> {
        check(self.observer)?;
        for atom in self.taken.last().map_or(0, |last| last + 1)..self.atoms.nrows() {
            let mut rest = self.atoms.row(atom).to_vec();
            let mut own = vec![0.0; self.taken.len()];
            // Gram–Schmidt runs twice, which makes it orthogonal to rounding.
            for _ in 0..2 {
                for (direction, own) in self.directions.iter().zip(&mut own) {
                    let along = dot(direction, &rest);
                    add_scaled(&mut rest, -along, direction);
                    *own += along;
                }
            }
            let distance = dot(&rest, &rest).sqrt();
            self.taken.push(atom);
            if distance <= DEPENDENT {
                for (depth, coordinates) in self.coordinates.iter().enumerate().rev() {
                    own[depth] /= coordinates[depth];
                    let share = own[depth];
                    add_scaled(&mut own[..depth], -share, coordinates);
                }
                own.push(-1.0);
                found(&self.taken, &own);
            } else if self.taken.len() < most {
                own.push(distance);
                self.directions.push(rest.iter().map(|value| value / distance).collect());
                self.coordinates.push(own);
                self.search(most, found)?;
                self.directions.pop();
                self.coordinates.pop();
            }
            self.taken.pop();
        }
        Ok(())
    }
}

/// The size of the smallest dependent set of atoms; `None` if they are independent.
///
/// # Errors
/// If that takes over 2·10⁶ subsets and no quick look at the smallest sets settles it.
pub fn spark<T: Real>(atoms: &Observed<T>, observer: &mut dyn Observer) -> Result<Option<usize>> {
    let mut circuits = Circuits::new(&unit_rows(atoms)?, observer)?;
    let (count, rank) = circuits.atoms.dim();
    if count == rank {
        return Ok(None);
    }
    for size in 1..=rank {
        if subsets(count, size) * rank as f64 > MOST_SUBSETS {
            ensure_few(subsets(count, rank), "the spark", "spark_at_least")?;
        }
        let mut any = false;
        circuits.search(size, &mut |_, _| any = true)?;
        if any {
            return Ok(Some(size));
        }
    }
    Ok(Some(rank + 1))
}

/// The least γ for which every zero mix η of the atoms has ‖η on any `order` atoms‖₁ ≤ γ‖η on the others‖₁.
///
/// Basis pursuit finds every code of `order` non-zeros exactly if it is below one. The worst mix is a circuit.
///
/// # Errors
/// If that takes over 2·10⁶ subsets, or `order` is not from 1 to the number of atoms.
pub fn null_space_constant<T: Real>(atoms: &Observed<T>, order: usize, observer: &mut dyn Observer) -> Result<f64> {
    let lengths: Vec<f64> =
        rows(atoms)?.outer_iter().map(|atom| crate::tensor::norm(&atom).max(f64::MIN_POSITIVE)).collect();
    ensure_order(order, lengths.len())?;
    let mut circuits = Circuits::new(&unit_rows(atoms)?, observer)?;
    let (count, rank) = circuits.atoms.dim();
    let mut worst = 0.0f64;
    if count > rank {
        ensure_few(subsets(count, rank + 1), "the null-space constant", "null_space_at_most")?;
        circuits.search(rank + 1, &mut |atoms, mix| {
            let used = atoms.iter().zip(mix).filter(|(_, share)| share.abs() > NEGLIGIBLE);
            let mut sizes: Vec<f64> = used.map(|(&atom, share)| share.abs() / lengths[atom]).collect();
            sizes.sort_by(|a, b| b.total_cmp(a));
            let (largest, rest) = sizes.split_at(order.min(sizes.len()));
            worst = worst.max(largest.iter().sum::<f64>() / rest.iter().sum::<f64>().abs());
        })?;
    }
    Ok(worst)
}

/// The least δ for which (1 − δ)‖c‖² ≤ ‖cD‖² ≤ (1 + δ)‖c‖² for every code of `order` non-zeros.
///
/// # Errors
/// If that takes over 2·10⁶ subsets, or `order` is not from 1 to the number of atoms.
pub fn rip_constant<T: Real>(atoms: &Observed<T>, order: usize, observer: &mut dyn Observer) -> Result<f64> {
    let atoms = rows(atoms)?;
    let count = atoms.nrows();
    ensure_order(order, count)?;
    ensure_few(subsets(count, order.min(count - order)), "the isometry constant", "rip_at_most")?;
    if order == 1 {
        return Ok(atoms.outer_iter().map(|atom| (atom.dot(&atom) - 1.0).abs()).fold(0.0, f64::max));
    }
    let products = gram(&atoms);
    let mut chosen = (0..order).collect::<Vec<usize>>();
    let mut worst = 0.0f64;
    loop {
        let own = Array2::from_shape_fn((order, order), |(a, b)| products[[chosen[a], chosen[b]]]);
        // The distance from the identity bounds that of every eigenvalue from one.
        if own.indexed_iter().map(|((a, b), product)| (product - f64::from(a == b)).powi(2)).sum::<f64>()
            > worst * worst
        {
            check(observer)?;
            worst = worst.max(distortion(&own)?);
        }
        let Some(place) = (0..order).rfind(|&place| chosen[place] < count - order + place) else { return Ok(worst) };
        let next = chosen[place] + 1;
        chosen[place..].iter_mut().zip(next..).for_each(|(atom, next)| *atom = next);
    }
}
