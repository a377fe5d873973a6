//! A sparse matrix of samples whose absent values are zero: its products, and its PCA without centring it.

use ndarray::{Array1, Array2, ArrayRef2, ArrayView1, Axis, concatenate};
use polyad_linalg::{Spectrum, eigh, left_singular, multiply, orthonormalize, threads};

use super::nmf::Products;
use super::pca::Principal;
use crate::decompose::tucker::{Keep, Lanczos};
use crate::error::ensure;
use crate::solve::{Observer, check};
use crate::tensor::pass::Reading;
use crate::tensor::{Sparse, norm};
use crate::{Result, Tensor};

/// Up to this many rows or columns, all components come from a Gram matrix. Beyond, only a few can be asked for.
const LARGEST_GRAM: usize = 8192;
/// Lanczos is quicker than a Gram matrix if the short side exceeds the first number plus the second for each vector.
const LANCZOS_PAYS: [usize; 2] = [124, 5];
/// It stops when a block adds this share of what is kept.
const LANCZOS_TOLERANCE: f64 = 1e-5;
/// The rows of a Gram matrix that are found at a time.
const BATCH: usize = 64;

/// Samples × features, divided by the data's unit, less a mean.
pub struct SparseRows<'a> {
    matrix: &'a Sparse,
    scale: f64,
    mean: Array1<f64>,
    /// The sum of its squares.
    total: f64,
}

impl<'a> SparseRows<'a> {
    /// `data` is the checked form of `matrix`.
    pub fn new(matrix: &'a Sparse, data: &Tensor<f64>) -> Self {
        let total = (data.norm() / data.unit()).powi(2);
        Self { matrix, scale: data.unit().recip(), mean: Array1::zeros(matrix.shape()[1]), total }
    }

    /// The same samples for a model that has this `unit` and this `mean` in it.
    pub fn about(matrix: &'a Sparse, unit: f64, mean: ArrayView1<f64>) -> Self {
        Self { matrix, scale: unit.recip(), mean: mean.to_owned(), total: f64::NAN }
    }

    fn centred(self) -> Self {
        let entries = self.matrix.entries();
        let count = entries.shape[0] as f64;
        let value = |entry: usize| entries.stored[entry] * self.scale;
        let mean = Array1::from(entries.slice_sums(1, value)) / count;
        let listed = entries.slice_sums(1, |entry| (value(entry) - mean[entries.indices[1][entry] as usize]).powi(2));
        let zeros = count - Array1::from(entries.slice_sums(1, |_| 1.0));
        Self { total: listed.iter().sum::<f64>() + zeros.dot(&mean.pow2()), mean, ..self }
    }

    /// The matrix before centring, contracted with `rows` along the other mode than `kept`.
    fn contracted(&self, rows: &ArrayRef2<f64>, kept: usize) -> Array2<f64> {
        let mut factors = vec![Array2::zeros((0, rows.nrows())); 2];
        factors[1 - kept] = rows.t().as_standard_layout().mapv(|value| value * self.scale);
        let parts = threads::collect(self.matrix.blocks().into_iter(), |range| {
            let entries = self.matrix.block(range, Reading::PLAIN);
            entries.mttkrp(entries.stored, &factors, &[kept]).into_array()
        });
        let sum = parts.into_iter().reduce(|sum, part| sum + part).expect("there is a block");
        sum.into_dimensionality::<ndarray::Ix2>().expect("a mode and the columns").reversed_axes()
    }

    /// Some rows times the Gram matrix of the shorter side.
    fn times_gram(&self, rows: &ArrayRef2<f64>) -> Array2<f64> {
        if self.is_tall() { self.combined(&self.projected(rows)) } else { self.projected(&self.combined(rows)) }
    }

    fn is_tall(&self) -> bool {
        self.matrix.shape()[0] >= self.matrix.shape()[1]
    }

    /// The squared singular values that `keep` asks for, with their vectors on the shorter side.
    fn squares(&self, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
        let size = self.matrix.shape()[usize::from(self.is_tall())];
        if let Keep::Rank(count) = keep
            && size.saturating_sub(LANCZOS_PAYS[0]) / LANCZOS_PAYS[1] > count
        {
            let (total, tolerance, epsilon) = (self.total, LANCZOS_TOLERANCE, f64::EPSILON);
            let lanczos = Lanczos { size, total, count, most: size, tolerance, epsilon, seed };
            if let Some(squares) =
                lanczos.run(|rows, observer| check(observer).map(|()| self.times_gram(rows)), observer)?
            {
                return Ok(squares);
            }
        }
        ensure!(
            size <= LARGEST_GRAM,
            "only the leading components of a sparse matrix of shape {:?} can be found; give a small number of them",
            self.matrix.shape()
        );
        let mut batches = Vec::new();
        for start in (0..size).step_by(BATCH) {
            check(observer)?;
            let unit_rows =
                Array2::from_shape_fn((BATCH.min(size - start), size), |(row, own)| f64::from(start + row == own));
            batches.push(self.times_gram(&unit_rows));
        }
        let gram = concatenate(Axis(0), &batches.iter().map(|own| own.view()).collect::<Vec<_>>());
        let squares = eigh(&gram.expect("the batches have one width"))?;
        let rank = keep.split(&squares.values).0;
        Ok(squares.leading(rank))
    }

    /// The principal components that `keep` asks for, given the sum of squares about the mean.
    pub fn principal(self, keep: impl Fn(f64) -> Keep, seed: u64, observer: &mut dyn Observer) -> Result<Principal> {
        let centred = self.centred();
        let total = centred.total;
        let kept = centred.leading(keep(total), seed, observer)?;
        let left = (total - norm(&kept.values).powi(2)).max(0.0);
        Ok(Principal { mean: centred.mean, kept, total, relative_error: (left / total.max(f64::MIN_POSITIVE)).sqrt() })
    }
}

impl Products for SparseRows<'_> {
    fn dim(&self) -> (usize, usize) {
        (self.matrix.shape()[0], self.matrix.shape()[1])
    }

    fn combined(&self, codes: &ArrayRef2<f64>) -> Array2<f64> {
        let of_mean = multiply(&codes.sum_axis(Axis(1)).insert_axis(Axis(1)), &self.mean.view().insert_axis(Axis(0)));
        of_mean.mapv_into(|value| -value) + self.contracted(codes, 1)
    }

    fn projected(&self, parts: &ArrayRef2<f64>) -> Array2<f64> {
        (self.contracted(parts, 0) - parts.dot(&self.mean).insert_axis(Axis(1))).as_standard_layout().into_owned()
    }

    fn leading(&self, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
        let Spectrum { values, vectors } = self.squares(keep, seed, observer)?;
        if self.is_tall() {
            return Ok(Spectrum { values: values.mapv(|square| square.max(0.0).sqrt()), vectors });
        }
        Ok(left_singular(&self.combined(&orthonormalize(&vectors)?.t()).t(), vectors.ncols())?)
    }

    fn exact_residual(&self, _: &Array2<f64>, _: &Array2<f64>) -> Option<f64> {
        None
    }
}
