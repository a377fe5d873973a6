//! A few eigenvectors of a large Gram matrix that is never formed, by block Lanczos.

use ndarray::{Array2, Axis};
use polyad_linalg::{Spectrum, eigh, multiply, orthonormalize};

use crate::Result;
use crate::solve::random::{Stream, normal, seeded};
use crate::solve::{Observer, Progress};

/// A block has a third as many vectors as are wanted, in multiples of this width, which the products handle best.
const WANTED_PER_BLOCK: usize = 3;
const WIDTH: usize = 16;
/// The basis has at most so many vectors for each that is wanted, and so many more. Beyond that a Gram matrix is quicker.
const BASIS_PER_WANTED: usize = 10;
const SPARE_BASIS: usize = 512;
/// The share of what is kept that the tolerance refers to.
const OF_KEPT: f64 = 0.1;

pub struct Lanczos {
    /// The side and the trace of the matrix.
    pub size: usize,
    pub total: f64,
    /// The eigenvalues wanted, and the most vectors to build them from.
    pub count: usize,
    pub most: usize,
    /// It stops when a block adds less than this share of a tenth of what is kept, or of what is left if that is less.
    pub tolerance: f64,
    /// The precision of the products.
    pub epsilon: f64,
    pub seed: u64,
}

impl Lanczos {
    /// `times` multiplies rows by the matrix. `None` if it does not settle.
    pub fn run(
        &self,
        mut times: impl FnMut(&Array2<f64>, &mut dyn Observer) -> Result<Array2<f64>>,
        observer: &mut dyn Observer,
    ) -> Result<Option<Spectrum>> {
        let &Self { size, total, count, most, tolerance, epsilon, seed } = self;
        let block = (count / WANTED_PER_BLOCK).next_multiple_of(WIDTH).max(WIDTH);
        // Rows of `basis` are orthonormal, and `products` is the matrix as they see it.
        let mut basis = Array2::<f64>::zeros((0, size));
        let mut products = Array2::<f64>::zeros((0, 0));
        let mut next = normal((block, size), &mut seeded(seed, Stream::Start));
        let mut kept = 0.0;
        while basis.nrows() + block <= most.min(BASIS_PER_WANTED * count + SPARE_BASIS) {
            observer.progress(Progress { stage: "finding the components", done: basis.nrows() / block, total: None });
            for _ in 0..2 {
                next -= &multiply(&multiply(&next, &basis.t()), &basis);
                next = orthonormalize(&next.t())?.reversed_axes();
            }
            basis.append(Axis(0), next.view()).expect("rows of one length");
            next = times(&next, observer)?;
            let rows = basis.nrows();
            let known = products.nrows();
            let fresh = multiply(&next, &basis.t());
            products = Array2::from_shape_fn((rows, rows), |(a, b)| {
                if a.max(b) < known { products[[a, b]] } else { fresh[[a.max(b) - known, a.min(b)]] }
            });
            if rows < 2 * count {
                continue;
            }
            let Spectrum { values, vectors } = eigh(&products)?.leading(count);
            let gain = values.sum() - std::mem::replace(&mut kept, values.sum());
            if gain <= (tolerance * (OF_KEPT * kept).min(total - kept)).max(epsilon * total) {
                return Ok(Some(Spectrum { values, vectors: multiply(&basis.t(), &vectors) }));
            }
        }
        Ok(None)
    }
}
