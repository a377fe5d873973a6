//! Symmetric positive definite systems.

use faer::linalg::cholesky::llt::factor;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use ndarray::{Array2, ArrayRef2, ArrayViewMut2};

use crate::factor::{with_scratch, with_threads};
use crate::view::{borrow, borrow_mut};

/// The factorisation A = LLᵀ.
#[derive(Clone, Debug)]
pub struct Cholesky {
    /// L in the lower triangle; the rest is never read.
    lower: Array2<f64>,
}

impl Cholesky {
    /// Factors a symmetric matrix. `None` if it is not positive definite.
    pub fn new(matrix: Array2<f64>) -> Option<Self> {
        let mut lower = if matrix.is_standard_layout() { matrix.reversed_axes() } else { matrix };
        let size = lower.nrows();
        with_threads(size, |par| {
            let need = factor::cholesky_in_place_scratch::<f64>(size, par, Default::default());
            let lower = borrow_mut(lower.view_mut());
            with_scratch(need, |stack| {
                factor::cholesky_in_place(lower, Default::default(), par, stack, Default::default()).ok()
            })
        })?;
        Some(Self { lower })
    }

    /// Replaces each row b of `rows` by the solution x of xA = b.
    pub fn solve_rows(&self, rows: ArrayViewMut2<f64>) {
        let (lower, mut columns) = (borrow(self.lower.view()), borrow_mut(rows.reversed_axes()));
        with_threads(lower.nrows(), |par| {
            solve_lower_triangular_in_place(lower, columns.as_mut(), par);
            solve_upper_triangular_in_place(lower.transpose(), columns, par);
        });
    }

    /// L⁻¹, so that bᵀA⁻¹b = ‖L⁻¹b‖².
    pub fn inverse_factor(&self) -> Array2<f64> {
        let mut inverse = Array2::zeros(self.lower.dim());
        with_threads(inverse.nrows(), |par| {
            invert_lower_triangular(borrow_mut(inverse.view_mut()), borrow(self.lower.view()), par)
        });
        inverse
    }

    /// Factors `matrix` + `ridge`·I, for a positive semi-definite `matrix`, raising the ridge as far as rounding requires.
    ///
    /// # Errors
    /// If the matrix is not finite.
    pub fn ridged(matrix: &ArrayRef2<f64>, ridge: f64) -> Result<Self, crate::NoConvergence> {
        Self::ridged_from(|| matrix.to_owned(), ridge)
    }

    /// [`Self::ridged`] without a copy: `make` gives the matrix, and is asked again for each higher ridge.
    ///
    /// # Errors
    /// If the matrix is not finite.
    pub fn ridged_from(mut make: impl FnMut() -> Array2<f64>, ridge: f64) -> Result<Self, crate::NoConvergence> {
        let attempt = |extra: f64| {
            let mut matrix = make();
            let largest = matrix.diag().fold(f64::MIN_POSITIVE.sqrt(), |largest, &value| largest.max(value));
            matrix.diag_mut().mapv_inplace(|value| value + ridge + extra * largest);
            Self::new(matrix)
        };
        [0.0, 1e-12, 1e-8, 1e-4, 1.0].into_iter().find_map(attempt).ok_or(crate::NoConvergence)
    }
}

/// The transposed pseudo-inverse D of a matrix B of independent columns: DᵀB = I, and D spans what B does.
///
/// # Errors
/// If the matrix is not finite.
pub fn dual_basis(basis: &ArrayRef2<f64>) -> Result<Array2<f64>, crate::NoConvergence> {
    let mut dual = basis.to_owned();
    Cholesky::ridged(&crate::gram(&basis.t()), 0.0)?.solve_rows(dual.view_mut());
    Ok(dual)
}
