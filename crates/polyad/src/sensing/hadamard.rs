//! The fast Walsh–Hadamard transform.

use polyad_linalg::Real;
use polyad_linalg::fused::vectorized;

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
