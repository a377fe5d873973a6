//! The constrained update of one factor in AO-ADMM (Huang, Sidiropoulos and Liavas 2016).
//!
//! The factor X has a copy Zₖ for each proximal operator, with multipliers Uₖ. An iteration is
//!
//! ```text
//! xᵢ ← (Nᵢ + K·diag(ρᵢ))⁻¹ (bᵢ + ρᵢ ⊙ Σₖ (zₖᵢ − uₖᵢ))     for each row
//! Zₖ ← proxₖ(X + Uₖ)                                      for each column
//! Uₖ ← Uₖ + X − Zₖ
//! ```
//!
//! The paper has one ρ. Here each entry has its own, from the diagonal of Nᵢ, since holes and counts make rows very unlike.

use ndarray::{Array1, Array2, Axis, Zip, s};
use polyad_linalg::{Cholesky, Real, multiply};

use super::equations::{Subproblem, System};
use crate::Result;
use crate::decompose::constraint::Constraint;

/// It stops when its residuals are this share of the way that it has come, as in the paper, or at the cap.
const TOLERANCE: f64 = 1e-2;
const CAP: usize = 50;
/// No ρ is below this share of its column's mean, so that a slice with few entries still follows the constraint.
const LEAST_METRIC: f64 = 1e-3;
/// A component whose other columns are shorter than this has vanished.
const VANISHED: f64 = 1e-50;
/// Under convex constraints the residual never rises. If it has risen by this factor at the cap, the iterates are
/// cycling, which a larger ρ stops. ρ is then doubled, at most so many times.
const CYCLING: f64 = 1.01;
const MOST_DOUBLINGS: i32 = 10;

/// What one mode keeps from sweep to sweep.
#[derive(Clone, Default)]
pub struct Multipliers {
    /// For each copy, ρU as it would be if the other modes' columns had unit length.
    scaled: Vec<Array2<f64>>,
    doublings: i32,
}

pub struct Solution {
    pub columns: Array2<f64>,
    /// Σ ρ(X − Z)²: how far the copies still disagree, in the units of the loss.
    pub disagreement: f64,
}

/// The operators of each copy. The entrywise ones compose exactly, so they share the last.
fn copies(constraints: &[Constraint]) -> Vec<Vec<Constraint>> {
    let (entrywise, others): (Vec<_>, Vec<_>) = constraints.iter().partition(|own| own.operator().is_entrywise());
    others.into_iter().map(|own| vec![own]).chain([entrywise]).filter(|own| !own.is_empty()).collect()
}

/// Solves `problem` under the constraints. `lengths` are the products of the other modes' column lengths.
pub fn solve<T: Real>(
    problem: &Subproblem<T>,
    constraints: &[Constraint],
    lengths: &Array1<f64>,
    kept: &mut Multipliers,
) -> Result<Solution> {
    let copies = copies(constraints);
    let lengths = lengths.select(Axis(0), &problem.free);
    let inverse_lengths = lengths.mapv(|length| if length > VANISHED { length.recip() } else { 0.0 });
    let start = problem.free_columns();
    let systems: Vec<_> = problem.systems(0..start.nrows()).collect();

    let mut metric = Array2::<f64>::zeros(start.dim());
    systems.iter().for_each(|system| metric.slice_mut(s![system.rows.clone(), ..]).assign(&system.normal.diag()));
    let least = metric.sum_axis(Axis(0)) * (LEAST_METRIC / start.nrows() as f64) + VANISHED * VANISHED;
    let share = 2f64.powi(kept.doublings) / copies.len() as f64;
    Zip::from(&mut metric).and_broadcast(&least).for_each(|metric, &least| *metric = metric.max(least) * share);
    let factorize = |system: &System| {
        let mut normal = system.normal.clone();
        normal.diag_mut().scaled_add(copies.len() as f64, &metric.row(system.rows.start));
        let root = Cholesky::ridged(&normal, 0.0)?.inverse_factor();
        Ok(multiply(&root.t(), &root))
    };
    let inverses = systems.iter().map(factorize).collect::<Result<Vec<_>>>()?;
    let metric_columns: Vec<Vec<f64>> = metric.columns().into_iter().map(|column| column.to_vec()).collect();
    let squared = |a: &Array2<f64>, b: &Array2<f64>| {
        Zip::from(a).and(b).and(&metric).fold(0.0, |sum, a, b, metric| sum + metric * (a - b) * (a - b))
    };

    if kept.scaled.len() != copies.len() || kept.scaled[0].dim() != start.dim() {
        kept.scaled = vec![Array2::zeros(start.dim()); copies.len()];
    }
    let mut multipliers: Vec<Array2<f64>> = kept.scaled.iter().map(|own| own * &lengths / &metric).collect();
    let mut auxiliary = vec![start.clone(); copies.len()];
    let mut primal = start.clone();
    let mut disagreement = 0.0;
    let mut lowest = f64::INFINITY;
    for iteration in 1..=CAP {
        let pull =
            auxiliary.iter().zip(&multipliers).fold(Array2::<f64>::zeros(start.dim()), |sum, (z, u)| sum + z - u)
                * &metric;
        for (system, inverse) in systems.iter().zip(&inverses) {
            let rows = s![system.rows.clone(), ..];
            primal.slice_mut(rows).assign(&multiply(&(&system.right + &pull.slice(rows)), inverse));
        }
        let mut change = 0.0;
        disagreement = 0.0;
        for ((operators, auxiliary), multipliers) in copies.iter().zip(&mut auxiliary).zip(&mut multipliers) {
            let mut next = &primal + &*multipliers;
            for ((mut column, metric), length) in next.columns_mut().into_iter().zip(&metric_columns).zip(&lengths) {
                let mut values = column.to_vec();
                for constraint in operators {
                    let operator = constraint.operator();
                    let strength = constraint.strength().unwrap_or(0.0) * length.powi(operator.degree());
                    operator.proximal(&mut values, metric, strength);
                }
                column.assign(&Array1::from(values));
            }
            *multipliers += &(&primal - &next);
            change += squared(&next, auxiliary);
            disagreement += squared(&next, &primal);
            *auxiliary = next;
        }
        if change + disagreement <= TOLERANCE * TOLERANCE * squared(&auxiliary[copies.len() - 1], &start) {
            break;
        }
        if iteration == CAP && change + disagreement > CYCLING * lowest {
            kept.doublings = MOST_DOUBLINGS.min(kept.doublings + 1);
        }
        lowest = lowest.min(change + disagreement);
    }
    kept.scaled = multipliers.into_iter().map(|own| own * &metric * &inverse_lengths).collect();
    Ok(Solution { columns: auxiliary.pop().expect("there is a constraint"), disagreement })
}
