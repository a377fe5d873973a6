//! The polar factor of a matrix with few rows.

use ndarray::{Array2, ArrayRef2};

use polyad_linalg::fused::{add_scaled, dot, vectorized};
use polyad_linalg::{gram, multiply};

/// Jacobi's method converges quadratically, and needs under ten sweeps unless the matrix is not finite.
const MOST_SWEEPS: usize = 30;
/// After a sweep in which no cosine exceeded this, the next would find them near its square, which is rounding.
const LAST_COSINE: f64 = 1e-8;
/// A Gram matrix gives an eigenvalue to about ε of the largest. Below this share, too few digits are left.
const GRAM_RANGE: f64 = 1e-5;
/// A row this much shorter than the longest is rounding, and has no direction.
const VANISHED: f64 = 1e-14;

/// The matrix with orthonormal rows that is nearest to `matrix`, which has no more rows than columns.
///
/// It is UVᵀ for the SVD UΣVᵀ, and solves the orthogonal Procrustes problem. Where the rank is short, the missing
/// directions are arbitrary. One call on a few rows takes microseconds, which is less than a library's SVD needs to start.
pub fn polar(matrix: &ArrayRef2<f64>) -> Array2<f64> {
    if matrix.ncols() > 2 * matrix.nrows() {
        let (turn, _, squares) = orthogonal_rows(&gram(matrix));
        let largest = squares.iter().copied().fold(0.0, f64::max);
        if squares.iter().all(|&square| square > GRAM_RANGE * largest) {
            let scaled = Array2::from_shape_fn(turn.dim(), |(row, column)| turn[[row, column]] / squares[row].sqrt());
            return multiply(&multiply(&turn.t(), &scaled), matrix);
        }
    }
    let (turn, mut rows, lengths) = orthogonal_rows(matrix);
    let least = VANISHED * lengths.iter().copied().fold(0.0, f64::max);
    for (mut row, &length) in rows.outer_iter_mut().zip(&lengths) {
        row *= if length > least { length.recip() } else { 0.0 };
    }
    (0..lengths.len()).filter(|&row| lengths[row] <= least).for_each(|row| complete(&mut rows, row));
    multiply(&turn.t(), &rows)
}

/// One-sided Jacobi (Hestenes 1958): an orthogonal Q, the orthogonal rows of Q · `matrix`, and their lengths.
fn orthogonal_rows(matrix: &ArrayRef2<f64>) -> (Array2<f64>, Array2<f64>, Vec<f64>) {
    let (count, width) = matrix.dim();
    let mut turn = Array2::eye(count);
    let mut rows = matrix.as_standard_layout().into_owned();
    let turns = turn.as_slice_mut().expect("just made");
    let values = rows.as_slice_mut().expect("just made");
    let lengths = vectorized(
        #[inline(always)]
        || {
            for _ in 0..MOST_SWEEPS {
                let mut is_last = true;
                for (first, second) in (0..count).flat_map(|second| (0..second).map(move |first| (first, second))) {
                    let (a, b) = two_rows(values, width, first, second);
                    let (aa, bb, ab) = (short_dot(a, a), short_dot(b, b), short_dot(a, b));
                    is_last &= ab * ab <= LAST_COSINE * LAST_COSINE * aa * bb;
                    if ab * ab > f64::EPSILON * f64::EPSILON * aa * bb {
                        let gap = 0.5 * (bb - aa);
                        let tangent = ab / (gap + (gap * gap + ab * ab).sqrt().copysign(gap));
                        let cosine = (1.0 + tangent * tangent).sqrt().recip();
                        rotate((a, b), cosine, cosine * tangent);
                        rotate(two_rows(turns, count, first, second), cosine, cosine * tangent);
                    }
                }
                if is_last {
                    break;
                }
            }
            values.chunks_exact(width).map(|row| short_dot(row, row).sqrt()).collect()
        },
    );
    (turn, rows, lengths)
}

#[inline(always)]
fn short_dot(a: &[f64], b: &[f64]) -> f64 {
    /// Below this length, adding up the lanes costs more than they save.
    const SHORT: usize = 32;
    if a.len() < SHORT { a.iter().zip(b).map(|(a, b)| a * b).sum() } else { dot(a, b) }
}

#[inline(always)]
fn two_rows(values: &mut [f64], width: usize, first: usize, second: usize) -> (&mut [f64], &mut [f64]) {
    let (above, below) = values.split_at_mut(second * width);
    (&mut above[first * width..][..width], &mut below[..width])
}

#[inline(always)]
fn rotate((a, b): (&mut [f64], &mut [f64]), cosine: f64, sine: f64) {
    for (a, b) in a.iter_mut().zip(b) {
        (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
    }
}

/// Replaces a row of zeros by a unit vector that is orthogonal to the others, which are orthonormal or zero.
fn complete(rows: &mut Array2<f64>, row: usize) {
    let covered = |column: usize| rows.column(column).dot(&rows.column(column));
    let axis = (0..rows.ncols()).min_by(|&a, &b| covered(a).total_cmp(&covered(b))).unwrap_or(0);
    let mut direction = vec![0.0; rows.ncols()];
    direction[axis] = 1.0;
    for other in rows.outer_iter() {
        add_scaled(&mut direction, -other[axis], other.as_slice().expect("in standard layout"));
    }
    let length = dot(&direction, &direction).sqrt();
    rows.row_mut(row).iter_mut().zip(direction).for_each(|(entry, own)| *entry = own / length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_is_orthonormal_and_leaves_a_symmetric_one_at_any_rank() {
        for (width, size) in [(4, 1.0), (50, 1.0), (50, 1e-7), (4, 0.0), (50, 0.0)] {
            let entry = |(row, column): (usize, usize)| ((1 + row * column + column * column) as f64).sin();
            let mut matrix = Array2::from_shape_fn((4, width), entry);
            matrix.row_mut(1).mapv_inplace(|value| value * size);
            let factor = polar(&matrix);
            let symmetric = multiply(&matrix, &factor.t());
            assert!((gram(&factor) - Array2::<f64>::eye(4)).iter().all(|error| error.abs() < 1e-10));
            assert!((&symmetric - &symmetric.t()).iter().all(|error| error.abs() < 1e-10));
            assert!(polyad_linalg::eigh(&symmetric).unwrap().values[3] > -1e-10);
        }
    }
}
