//! Matrices of inner products, and the Gaussian kernel of the unit vectors that have them.

use ndarray::{Array2, ArrayRef2, ArrayView2};
use polyad_linalg::fused::{exp, vectorized};
use polyad_linalg::{Real, cast, multiply, zeros};

/// Vectors up to this long are multiplied in double precision, where that costs little. The rounding of a product in
/// single precision depends on the size of the batch, and later steps amplify it.
pub const SHORT: usize = 64;
/// The least ridge on inner products of unit vectors in single precision. A smaller one would amplify their rounding.
pub const LEAST_RIDGE: f64 = 1e-6;
/// The least squared width of a kernel, for the same reason.
const LEAST_WIDTH: f64 = 1e-5;

/// The mean squared distance from the mean, of the vectors that have these inner products.
pub fn variance<T: Real>(products: ArrayView2<T>) -> f64 {
    let sum: f64 = products.rows().into_iter().map(|row| row.sum().wide()).sum();
    products.diag().sum().wide() / products.nrows() as f64 - sum / products.len() as f64
}

/// The factor in the exponent of the kernel whose squared width is so many of those variances.
pub fn sharpness(products: ArrayView2<f32>, width: f64) -> f32 {
    (width * variance(products)).max(LEAST_WIDTH).recip() as f32
}

/// Inner products in the feature space of the kernel, if there is one.
pub fn lifted(products: ArrayView2<f32>, sharpness: Option<f32>) -> Array2<f64> {
    let Some(sharpness) = sharpness else { return cast(&products) };
    let products = products.as_standard_layout();
    let mut lifted = zeros(products.dim());
    let pairs =
        lifted.as_slice_mut().expect("just made").iter_mut().zip(products.as_slice().expect("in standard layout"));
    vectorized(
        #[inline(always)]
        || pairs.for_each(|(out, product)| *out = f64::from(exp((sharpness * (product - 1.0)).min(0.0)))),
    );
    lifted
}

/// The inner products of each probe with each row of `gallery`.
pub fn inner_products(probes: &Array2<f32>, gallery: &ArrayRef2<f32>) -> Array2<f32> {
    if gallery.ncols() <= SHORT {
        cast(&multiply::<f64>(&cast(probes), &cast(&gallery.t())))
    } else {
        multiply(probes, &gallery.t())
    }
}

/// The entries of `matrix` in these rows and columns.
pub fn submatrix<T: Copy>(
    matrix: ArrayView2<T>,
    rows: impl ExactSizeIterator<Item = usize>,
    columns: &[usize],
) -> Array2<T> {
    let shape = (rows.len(), columns.len());
    let matrix = matrix.as_standard_layout();
    let all = matrix.as_slice().expect("in standard layout");
    let mut entries = Vec::with_capacity(shape.0 * shape.1);
    for row in rows.map(|row| &all[row * matrix.ncols()..]) {
        entries.extend(columns.iter().map(|&column| row[column]));
    }
    Array2::from_shape_vec(shape, entries).expect("one entry for each row and column")
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use polyad_linalg::gram;

    use super::*;

    #[test]
    fn the_kernel_is_the_gaussian_of_the_distance() {
        // The two vectors are √2 apart, so their variance is 1/2.
        let products = gram(&array![[1.0f32, 0.0], [0.0, 1.0]]);
        assert_eq!(variance(products.view()), 0.5);
        let kernel = lifted(products.view(), Some(sharpness(products.view(), 3.0)));
        assert!((kernel[[0, 1]] - (-2.0f64 / (2.0 * 3.0 * 0.5)).exp()).abs() < 1e-6);
    }
}
