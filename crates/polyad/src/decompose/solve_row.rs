//! Small normal equations, with or without the constraint that the answer is not negative.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis};
use polyad_linalg::Cholesky;

use crate::Result;

fn unconstrained(normal: ArrayView2<f64>, mut right: ArrayViewMut1<f64>) -> Result<()> {
    Cholesky::ridged(&normal, 0.0)?.solve_rows(right.view_mut().insert_axis(Axis(0)));
    Ok(())
}

/// Replaces `row` by the x that minimises xᵀNx − 2bᵀx, over x ≥ 0 if `nonnegative`.
///
/// The constrained case is block principal pivoting (Kim and Park 2011), started from the positive entries of `row`.
pub fn solve_row(
    normal: ArrayView2<f64>,
    right: ArrayView1<f64>,
    mut row: ArrayViewMut1<f64>,
    nonnegative: bool,
) -> Result<()> {
    if !nonnegative {
        row.assign(&right);
        return unconstrained(normal, row);
    }
    let size = row.len();
    let (mut free, slack) =
        (row.mapv(|value| value > 0.0), 1e-12 * right.fold(0.0, |largest: f64, value| largest.max(value.abs())));
    let (mut fewest, mut chances) = (size + 1, 3);
    for _ in 0..10 * size {
        let chosen: Vec<usize> = (0..size).filter(|&k| free[k]).collect();
        let mut part: Array1<f64> = chosen.iter().map(|&k| right[k]).collect();
        unconstrained(
            Array2::from_shape_fn((chosen.len(), chosen.len()), |(a, b)| normal[[chosen[a], chosen[b]]]).view(),
            part.view_mut(),
        )?;
        row.fill(0.0);
        chosen.iter().zip(part).for_each(|(&k, value)| row[k] = value);
        let mut wrong: Vec<usize> = (0..size)
            .filter(|&k| if free[k] { row[k] < 0.0 } else { normal.row(k).dot(&row) < right[k] - slack })
            .collect();
        if wrong.is_empty() {
            break;
        }
        // Swapping all at once is quick but can cycle; swapping only the last cannot.
        if wrong.len() < fewest {
            (fewest, chances) = (wrong.len(), 3);
        } else if chances > 0 {
            chances -= 1;
        } else {
            wrong.drain(..wrong.len() - 1);
        }
        wrong.into_iter().for_each(|k| free[k] = !free[k]);
    }
    row.mapv_inplace(|value| value.max(0.0));
    Ok(())
}
