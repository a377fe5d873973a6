//! Matrices of inner products, and the Gaussian kernel of the unit vectors that have them.

use ndarray::{Array2, ArrayRef2, ArrayView2};
use polyad_linalg::fused::{exp, vectorized};
use polyad_linalg::{Real, cast, multiply, zeros};

/// Vectors up to this long are multiplied in double precision. It costs little beside what follows, which would amplify a
/// rounding that depends on the size of the batch.
pub const SHORT: usize = 64;

/// The mean squared distance from the mean, of the vectors that have these inner products.
pub fn variance<T: Real>(products: ArrayView2<T>) -> f64 {
    let sum: f64 = products.rows().into_iter().map(|row| row.sum().wide()).sum();
    products.diag().sum().wide() / products.nrows() as f64 - sum / products.len() as f64
}

/// The factor in the exponent of the kernel whose squared width is so many of those variances.
pub fn sharpness(products: ArrayView2<f32>, width: f64) -> f32 {
    (width * variance(products)).max(1e-5).recip() as f32
}

/// Inner products in the feature space of the kernel, if there is one.
pub fn lifted(products: ArrayView2<f32>, sharpness: Option<f32>) -> Array2<f64> {
    let Some(sharpness) = sharpness else { return cast(&products) };
    let (products, mut lifted) = (products.as_standard_layout(), zeros(products.dim()));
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
    let (shape, matrix) = ((rows.len(), columns.len()), matrix.as_standard_layout());
    let (all, mut entries) = (matrix.as_slice().expect("in standard layout"), Vec::with_capacity(shape.0 * shape.1));
    for row in rows.map(|row| &all[row * matrix.ncols()..]) {
        entries.extend(columns.iter().map(|&column| row[column]));
    }
    Array2::from_shape_vec(shape, entries).expect("one entry for each row and column")
}
