//! Ridge regression on the indicators of classes.

use ndarray::{Array2, ArrayView2};
use polyad_linalg::{Cholesky, cast, gram, multiply};

use crate::Result;
use crate::kernel::LEAST_RIDGE;

/// One row for each sample, which is one at its class.
pub fn indicators(samples: &[usize], classes: usize) -> Array2<f32> {
    Array2::from_shape_fn((samples.len(), classes), |(sample, class)| f32::from(samples[sample] == class))
}

/// The W that minimises ‖design · W − targets‖² + ridge‖W‖², through the smaller Gram matrix.
pub fn least_squares(design: ArrayView2<f32>, targets: ArrayView2<f32>, ridge: f64) -> Result<Array2<f32>> {
    let wide = design.ncols() > design.nrows();
    let products = || cast(&if wide { gram(&design) } else { gram(&design.t()) });
    let mut solved: Array2<f64> = cast(&if wide { targets.to_owned() } else { multiply(&design.t(), &targets) });
    Cholesky::ridged_from(products, ridge.max(LEAST_RIDGE))?.solve_rows(solved.view_mut().reversed_axes());
    Ok(if wide { multiply(&design.t(), &cast(&solved)) } else { cast(&solved) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::random::{Stream, normal, seeded};
    use crate::tensor::norm;

    #[test]
    fn the_gradient_vanishes_for_tall_and_for_wide_designs() {
        for (count, length) in [(9, 4), (4, 9)] {
            let design: Array2<f32> = cast(&normal((count, length), &mut seeded(0, Stream::Synthetic)));
            let targets = indicators(&(0..count).map(|sample| sample % 3).collect::<Vec<_>>(), 3);
            let weights = least_squares(design.view(), targets.view(), 0.5).unwrap();
            assert!(norm(&(design.t().dot(&(design.dot(&weights) - targets)) + weights * 0.5)) < 1e-4);
        }
    }
}
