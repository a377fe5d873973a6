//! The fast Walsh–Hadamard transform.

use ndarray::Array2;
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Real, zeros};

use super::sketch::{LANES, in_lanes};
use crate::error::ensure;
use crate::{Observed, Result};

/// Each signal times the square Hadamard [`measurement_matrix`](super::measurement_matrix), in O(n log n). It is its own inverse.
///
/// # Errors
/// If a value is missing, or the length of a signal is not a power of two.
pub fn hadamard_transform<T: Real>(signals: &Observed<T>) -> Result<Array2<T>> {
    let (count, length) = signals.samples()?;
    ensure!(
        length.is_power_of_two(),
        "the Hadamard transform needs a power of two of values, not {length}; pad with zeros"
    );
    signals.ensure_complete("the Hadamard transform", "whole signals")?;
    let gain = (length as f64).sqrt().recip();
    let mut rows = signals.rows(0..count, |value| T::of(value * gain));
    if count < LANES {
        rows.outer_iter_mut().for_each(|row| transform(row.into_slice().expect("just made"), 1));
        return Ok(rows);
    }
    let mut out = zeros(rows.dim());
    in_lanes(rows.view(), out.view_mut(), length, |input, output| {
        transform(input, LANES);
        output.copy_from_slice(input);
    });
    Ok(out)
}

/// Multiplies `lanes` interleaved vectors by Sylvester's matrix of ±1. Their length must be a power of two.
pub fn transform<T: Real>(values: &mut [T], lanes: usize) {
    /// Pieces of this many values stay in the nearest cache through all their stages.
    const CACHED: usize = 4096;
    let mut first = lanes;
    if values.len() > CACHED.max(lanes) {
        first = values.len() / 2;
        values.chunks_exact_mut(first).for_each(|half| transform(half, lanes));
    }
    vectorized(
        #[inline(always)]
        || {
            while first < values.len() {
                for pair in values.chunks_exact_mut(2 * first) {
                    let (left, right) = pair.split_at_mut(first);
                    for (a, b) in left.iter_mut().zip(right) {
                        (*a, *b) = (*a + *b, *a - *b);
                    }
                }
                first *= 2;
            }
        },
    );
}
