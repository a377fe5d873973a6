//! Singular value thresholding of an unfolding: the proximal operator of its nuclear norm.

use ndarray::{ArrayD, ArrayViewD, s};
use polyad_linalg::{Spectrum, eigh, gram, multiply, ordered};

use crate::Result;
use crate::tensor::product::times;
use crate::tensor::{fold, unfolded};

/// `tensor` in C order, with each singular value of its unfolding along `mode` lowered by `threshold`, down to zero.
pub fn shrunk(tensor: ArrayViewD<f64>, mode: usize, threshold: f64) -> Result<ArrayD<f64>> {
    let unfolding = unfolded(tensor.view(), mode);
    let tall = unfolding.nrows() > unfolding.ncols();
    let Spectrum { values, vectors } = eigh(&if tall { gram(&unfolding.t()) } else { gram(&unfolding) })?;
    let kept = values.iter().filter(|&&square| square > threshold * threshold).count().max(1);
    let vectors = vectors.slice(s![.., ..kept]);
    let shares = values.slice(s![..kept]).mapv(|square| (1.0 - threshold / square.sqrt()).max(0.0));
    let scaled = &vectors * &shares;
    let result = if tall {
        fold(multiply(&multiply(&unfolding, &scaled), &vectors.t()).view(), mode, tensor.shape())?
    } else if 2 * kept < vectors.nrows() {
        times(times(tensor, scaled.t(), mode).view(), vectors, mode)
    } else {
        times(tensor, multiply(&scaled, &vectors.t()).view(), mode)
    };
    Ok(if result.is_standard_layout() { result } else { ordered(result.view()) })
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::tensor::norm;

    #[test]
    fn each_singular_value_falls_by_the_threshold() {
        let diagonal = |values: [f64; 3]| {
            Array2::from_shape_fn((3, 4), |(row, column)| if row == column { values[row] } else { 0.0 }).into_dyn()
        };
        for mode in 0..2 {
            for (threshold, expected) in [(1.0, [4.0, -1.0, 0.0]), (3.0, [2.0, 0.0, 0.0])] {
                let found = shrunk(diagonal([5.0, -2.0, 0.5]).view(), mode, threshold).unwrap();
                assert!(norm(&(found - diagonal(expected))) < 1e-12);
            }
        }
    }
}
