//! Non-negative least squares (NNLS) from the normal equations: min xᵀNx − 2bᵀx over x ≥ 0.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Cholesky, threads};

use crate::Result;

/// A gradient within this share of the right-hand side is zero to rounding.
const SLACK: f64 = 1e-12;
/// Exchanges of all infeasible variables that may fail before only one is exchanged, as in Kim and Park (2011).
const CHANCES: usize = 3;
/// Exchanges for each variable before the search gives up. It needs a few in all unless N is singular.
const MOST_EXCHANGES: usize = 10;

/// Replaces `row` by the exact solution. This is block principal pivoting (Kim and Park 2011), started from the
/// positive entries of `row`.
pub fn nnls(normal: ArrayView2<f64>, right: ArrayView1<f64>, mut row: ArrayViewMut1<f64>) -> Result<()> {
    let size = row.len();
    let slack = SLACK * right.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let mut free = row.mapv(|value| value > 0.0);
    let mut fewest = size + 1;
    let mut chances = CHANCES;
    for _ in 0..MOST_EXCHANGES * size {
        let chosen: Vec<usize> = (0..size).filter(|&k| free[k]).collect();
        let mut part: Array1<f64> = chosen.iter().map(|&k| right[k]).collect();
        let products = || Array2::from_shape_fn((chosen.len(), chosen.len()), |(a, b)| normal[[chosen[a], chosen[b]]]);
        Cholesky::ridged_from(products, 0.0)?.solve_rows(part.view_mut().insert_axis(Axis(0)));
        row.fill(0.0);
        chosen.iter().zip(part).for_each(|(&k, value)| row[k] = value);
        let mut infeasible: Vec<usize> = (0..size)
            .filter(|&k| if free[k] { row[k] < 0.0 } else { normal.row(k).dot(&row) < right[k] - slack })
            .collect();
        if infeasible.is_empty() {
            break;
        }
        // Exchanging all at once is quick but can cycle; exchanging only the last cannot.
        if infeasible.len() < fewest {
            fewest = infeasible.len();
            chances = CHANCES;
        } else if chances > 0 {
            chances -= 1;
        } else {
            infeasible.drain(..infeasible.len() - 1);
        }
        infeasible.into_iter().for_each(|k| free[k] = !free[k]);
    }
    row.mapv_inplace(|value| value.max(0.0));
    Ok(())
}

/// From `start`, lowers the objective for each column b of `right`, one coordinate at a time. This is hierarchical
/// alternating least squares (HALS; Cichocki and Phan 2009), with the repeated sweeps of Gillis and Glineur (2012).
pub fn hals(start: &Array2<f64>, normal: &Array2<f64>, mut right: Array2<f64>) -> Array2<f64> {
    /// Sweeps over the coordinates. Forming the normal equations costs far more than one.
    const SWEEPS: usize = 8;
    /// Columns that move together, held in registers.
    const WIDTH: usize = 32;
    /// A coordinate with less curvature than this belongs to a component that has vanished.
    const VANISHED: f64 = 1e-100;
    let rank = normal.nrows();
    let normal = normal.as_standard_layout();
    let normal = normal.as_slice().expect("in standard layout");
    threads::for_each(
        right.axis_chunks_iter_mut(Axis(1), WIDTH).zip(start.axis_chunks_iter(Axis(1), WIDTH)),
        |(mut right, start)| {
            let padded = |rows: ArrayView2<f64>| -> Vec<[f64; WIDTH]> {
                rows.outer_iter().map(|row| std::array::from_fn(|lane| row.get(lane).copied().unwrap_or(0.0))).collect()
            };
            let targets = padded(right.view());
            let mut values = padded(start);
            vectorized(
                #[inline(always)]
                || {
                    for own in (0..SWEEPS * rank).map(|step| step % rank) {
                        let weights = &normal[own * rank..][..rank];
                        let mut slope = targets[own];
                        for (weight, values) in weights.iter().zip(&values) {
                            slope = std::array::from_fn(|lane| slope[lane] - weight * values[lane]);
                        }
                        let length = if weights[own] > VANISHED { weights[own].recip() } else { 0.0 };
                        values[own] = std::array::from_fn(|lane| (values[own][lane] + length * slope[lane]).max(0.0));
                    }
                },
            );
            right.indexed_iter_mut().for_each(|((row, lane), out)| *out = values[row][lane]);
        },
    );
    right
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn both_solvers_hold_a_negative_coordinate_at_zero() {
        let normal = array![[2.0, 1.0], [1.0, 2.0]];
        let mut exact = array![1.0, 1.0];
        nnls(normal.view(), array![4.0, -1.0].view(), exact.view_mut()).unwrap();
        assert!((exact[0] - 2.0).abs() < 1e-12 && exact[1] == 0.0);
        assert_eq!(hals(&Array2::ones((2, 1)), &normal, array![[4.0], [-1.0]]), array![[2.0], [0.0]]);
    }
}
