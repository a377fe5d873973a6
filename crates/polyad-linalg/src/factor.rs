//! Eigenvalue, singular value and QR factorisations.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Conj, Mat, Par};
use ndarray::{Array1, Array2, ArrayRef2, Axis, ShapeBuilder, s};

use crate::view::{borrow, borrow_mut};
use crate::{gram, multiply, threads};

/// A Gram matrix gives an eigenvalue to about ε of the largest. Below this share, too few digits are left.
const GRAM_RANGE: f64 = 1e-8;

/// A factorisation did not converge, which happens only when its input holds NaN or infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct NoConvergence;

/// Eigenvalues or singular values, largest first, with their vectors as columns.
#[derive(Clone, Debug)]
pub struct Spectrum {
    /// The values, in descending order.
    pub values: Array1<f64>,
    /// One orthonormal column for each value.
    pub vectors: Array2<f64>,
}

impl Spectrum {
    /// The first `count` values and vectors, or all if there are fewer.
    #[must_use]
    pub fn leading(self, count: usize) -> Self {
        let count = count.min(self.values.len());
        Self { values: self.values.slice_move(s![..count]), vectors: self.vectors.slice(s![.., ..count]).to_owned() }
    }
}

/// Runs a cubic factorisation of order `size`, on all threads where that pays.
pub(crate) fn with_threads<R: Send>(size: usize, work: impl FnOnce(Par) -> R + Send) -> R {
    match (size >= 512).then(threads::pool).flatten() {
        Some(pool) => pool.install(|| work(Par::rayon(pool.current_num_threads()))),
        None => work(Par::Seq),
    }
}

pub(crate) fn with_scratch<R>(need: StackReq, work: impl FnOnce(&mut MemStack) -> R) -> R {
    work(MemStack::new(&mut MemBuffer::new(need)))
}

/// `matrix` in column-major order with its largest entry near one, and the power of two that undoes this.
fn balanced(matrix: &ArrayRef2<f64>) -> Result<(Array2<f64>, f64), NoConvergence> {
    let largest =
        matrix.fold(0.0, |largest: f64, value| if value.is_nan() { f64::INFINITY } else { largest.max(value.abs()) });
    if largest.is_infinite() {
        return Err(NoConvergence);
    }
    let unit = if largest.is_normal() { largest.log2().floor().exp2() } else { 1.0 };
    let mut copy = Array2::zeros(matrix.dim().f());
    copy.zip_mut_with(matrix, |to, from| *to = from * unit.recip());
    Ok((copy, unit))
}

/// The eigenvalues and eigenvectors of a symmetric matrix.
///
/// # Errors
/// If the matrix is not finite.
pub fn eigh(matrix: &ArrayRef2<f64>) -> Result<Spectrum, NoConvergence> {
    let (matrix, unit) = balanced(matrix)?;
    let size = matrix.nrows();
    let (mut values, mut vectors) = (Diag::zeros(size), Array2::zeros((size, size).f()));
    with_threads(size, |par| {
        let need = evd::self_adjoint_evd_scratch::<f64>(size, ComputeEigenvectors::Yes, par, Default::default());
        let vectors = Some(borrow_mut(vectors.view_mut()));
        with_scratch(need, |stack| {
            evd::self_adjoint_evd(borrow(matrix.view()), values.as_mut(), vectors, par, stack, Default::default())
        })
    })
    .map_err(|_| NoConvergence)?;
    Ok(Spectrum {
        values: (0..size).rev().map(|k| values[k] * unit).collect(),
        vectors: Array2::from_shape_fn((size, size), |(row, k)| vectors[[row, size - 1 - k]]),
    })
}

/// The `count` largest singular values of `matrix` and their left vectors.
///
/// Goes through the Gram matrix of the shorter side, unless the smallest value wanted would be lost there.
///
/// # Errors
/// If the matrix is not finite.
pub fn left_singular(matrix: &ArrayRef2<f64>, count: usize) -> Result<Spectrum, NoConvergence> {
    let wide = matrix.nrows() <= matrix.ncols();
    let squared = eigh(&if wide { gram(matrix) } else { gram(&matrix.t()) }).map(|all| all.leading(count));
    let usable = |values: &Array1<f64>| values.iter().all(|&value| value > GRAM_RANGE * values[0] && value > 1e-280);
    match squared {
        Ok(Spectrum { values, vectors }) if usable(&values) => {
            let vectors = if wide { vectors } else { orthonormalize(&multiply(matrix, &vectors))? };
            Ok(Spectrum { values: values.mapv(f64::sqrt), vectors })
        }
        _ => Ok(direct_left_singular(matrix)?.leading(count)),
    }
}

fn direct_left_singular(matrix: &ArrayRef2<f64>) -> Result<Spectrum, NoConvergence> {
    let (matrix, unit) = balanced(matrix)?;
    let (rows, columns) = matrix.dim();
    let size = rows.min(columns);
    let (mut values, mut vectors) = (Diag::zeros(size), Array2::zeros((rows, size).f()));
    with_threads(size, |par| {
        let need = svd::svd_scratch::<f64>(
            rows,
            columns,
            ComputeSvdVectors::Thin,
            ComputeSvdVectors::No,
            par,
            Default::default(),
        );
        let vectors = Some(borrow_mut(vectors.view_mut()));
        with_scratch(need, |stack| {
            svd::svd(borrow(matrix.view()), values.as_mut(), vectors, None, par, stack, Default::default())
        })
    })
    .map_err(|_| NoConvergence)?;
    Ok(Spectrum { values: (0..size).map(|k| values[k] * unit).collect(), vectors })
}

/// Overwrites `matrix` with its Householder QR and returns the block reflectors' factors.
fn householder_qr(matrix: &mut Array2<f64>) -> Mat<f64> {
    let (rows, columns) = matrix.dim();
    let block = qr::recommended_block_size::<f64>(rows, columns);
    let mut factors = Mat::zeros(block, rows.min(columns));
    let need = qr::qr_in_place_scratch::<f64>(rows, columns, block, Par::Seq, Default::default());
    with_scratch(need, |stack| {
        qr::qr_in_place(borrow_mut(matrix.view_mut()), factors.as_mut(), Par::Seq, stack, Default::default())
    });
    factors
}

/// The triangle R of `matrix` = QR, with as many rows as the shorter side.
///
/// # Errors
/// If the matrix is not finite.
pub fn triangle(matrix: &ArrayRef2<f64>) -> Result<Array2<f64>, NoConvergence> {
    let (mut matrix, unit) = balanced(matrix)?;
    householder_qr(&mut matrix);
    let shape = (matrix.nrows().min(matrix.ncols()), matrix.ncols());
    Ok(Array2::from_shape_fn(shape, |(row, column)| if row <= column { matrix[[row, column]] * unit } else { 0.0 }))
}

/// Orthonormal columns whose span holds the columns of `matrix`, as many as its shorter side.
///
/// Columns that are already nearly orthogonal keep their order and direction. Dependent columns are
/// replaced by other directions.
///
/// # Errors
/// If the matrix is not finite.
pub fn orthonormalize(matrix: &ArrayRef2<f64>) -> Result<Array2<f64>, NoConvergence> {
    if matrix.nrows() >= matrix.ncols() {
        // Cholesky QR is all products. It loses orthogonality as the square of the condition; a second round restores it.
        match cholesky_qr(matrix) {
            Some((basis, least_pivot)) if least_pivot > 0.25 => return Ok(basis),
            Some((basis, _)) => {
                if let Some((basis, least_pivot)) = cholesky_qr(&basis)
                    && least_pivot > 0.25
                {
                    return Ok(basis);
                }
            }
            None => {}
        }
    }
    let (mut matrix, _) = balanced(matrix)?;
    let factors = householder_qr(&mut matrix);
    let (rows, size) = (matrix.nrows(), factors.ncols());
    let mut basis = Array2::zeros((rows, size).f());
    basis.diag_mut().fill(1.0);
    let need =
        householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(rows, factors.nrows(), size);
    with_scratch(need, |stack| {
        let (reflectors, basis) = (borrow(matrix.slice(s![.., ..size])), borrow_mut(basis.view_mut()));
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            reflectors,
            factors.as_ref(),
            Conj::No,
            basis,
            Par::Seq,
            stack,
        );
    });
    Ok(basis)
}

/// One round of Cholesky QR, with the reciprocal of how much it magnified a column. `None` if that is too much.
fn cholesky_qr(matrix: &ArrayRef2<f64>) -> Option<(Array2<f64>, f64)> {
    let products = gram(&matrix.t());
    let lengths = products.diag().mapv(f64::sqrt).insert_axis(Axis(1));
    if !lengths.iter().all(|length| (1e-140..1e140).contains(length)) {
        return None;
    }
    let inverse = crate::Cholesky::new(products)?.inverse_factor().reversed_axes();
    let least_pivot = (&inverse * &lengths).fold(0.0, |largest: f64, value| largest.max(value.abs())).recip();
    (least_pivot > 1e-5).then(|| (multiply(matrix, &inverse), least_pivot))
}
