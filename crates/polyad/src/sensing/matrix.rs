//! Measurement matrices.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::sketch::dense_weights;
use crate::Result;
use crate::error::{ensure, ensure_room};
use crate::solve::random::{Stream, seeded, subset};

/// A way to measure (Luu 2013, §3.2.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MatrixKind {
    /// Independent normal entries: the matrix of the Gaussian sketch.
    #[default]
    Gaussian,
    /// Independent signs: the matrix of the Bernoulli sketch.
    Bernoulli,
    /// Random columns of Sylvester's matrix, in order. If the matrix is square, of a power of two, that is all of it.
    Hadamard,
    /// Random columns of an S-matrix: Sylvester's without its first row and column, with 0 for 1 and 1 for −1.
    SMatrix,
    /// One normal pulse, shifted by one value from each measurement to the next.
    Toeplitz,
}

/// A matrix Φ of `length` × `measurements`, so that signals · Φ are the measurements, and Φ is their dictionary.
///
/// Its rows are of unit length, on average if they are normal. An S-matrix has only zeros and ones.
///
/// # Errors
/// If a side is zero or too long, or a Hadamard matrix or an S-matrix of that length has fewer columns.
pub fn measurement_matrix(kind: MatrixKind, length: usize, measurements: usize, seed: u64) -> Result<Array2<f64>> {
    let shape = (length, measurements);
    let mut random = seeded(seed, Stream::Sketch);
    ensure!(length > 0 && measurements > 0, "a matrix cannot be empty");
    ensure_room::<f64>("the matrix", &[length, measurements])?;
    let gain = (measurements as f64).sqrt().recip();
    Ok(match kind {
        MatrixKind::Gaussian | MatrixKind::Bernoulli => {
            dense_weights(shape, kind == MatrixKind::Bernoulli, &mut random)
        }
        MatrixKind::Toeplitz => {
            let pulse = crate::solve::random::normal(length + measurements - 1, &mut random) * gain;
            Array2::from_shape_fn(shape, |(value, measurement)| pulse[measurement + length - 1 - value])
        }
        MatrixKind::Hadamard | MatrixKind::SMatrix => {
            let (first, [even, odd]) = if kind == MatrixKind::Hadamard { (0, [gain, -gain]) } else { (1, [0.0, 1.0]) };
            let columns = (length + first).next_power_of_two() - first;
            ensure!(measurements <= columns, "such a matrix for {length} values has at most {columns} measurements");
            let kept = subset(columns, measurements, &mut random);
            Array2::from_shape_fn(shape, |(row, column)| {
                if ((row + first) & (kept[column] + first)).count_ones().is_multiple_of(2) { even } else { odd }
            })
        }
    })
}
