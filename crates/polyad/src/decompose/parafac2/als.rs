//! Direct fitting (Kiers, ten Berge and Bro 1999), with momentum.
//!
//! ```text
//! Pₖ ← polar(Xₖ · C · diag(aₖ) · Hᵀ)         for each slice
//! A, H, C ← ALS sweeps on Yₖ = PₖᵀXₖ         a CP of slices × rank × columns
//! ```
//!
//! Holes are imputed by the model after each projection, with a momentum of their own. Projections and profiles are held transposed, as rank × rows.

use ndarray::{Array2, ArrayView1, Axis};
use polyad_linalg::{Cholesky, gram, multiply, threads};

use super::polar::polar;
use super::slices::Slice;
use crate::Result;
use crate::decompose::cp::{Extrapolation, REVIVING_SWEEPS, revived};
use crate::decompose::nnls::hals;
use crate::solve::{Observer, Report, Step, Stopping, check};
use crate::tensor::{Cp, column_products, inner, reshaped};

/// The modes: the slices with their scores A, the rows with H or the profiles, and the columns with their loadings C.
pub const SLICES: usize = 0;
pub const ROWS: usize = 1;
pub const COLUMNS: usize = 2;

/// The default tolerance, as a share of the error, and the default cap.
pub const TOLERANCE: f64 = 1e-7;
pub const CAP: usize = 2000;
/// A fit that leaves this share of the sum of squares is exact.
pub const EXACT: f64 = 1e-22;
/// Below this share of a slice's sum of squares, ‖X‖² − 2⟨X, M⟩ + ‖M‖² has too few digits, so the residual is formed.
pub const CANCELLING: f64 = 1e-6;
/// Sweeps for each projection. They cost far less than it does.
const SWEEPS: usize = 3;

/// What is asked of the factors.
#[derive(Clone, Copy, Default)]
pub struct Problem {
    pub nonnegative: [bool; 3],
    /// Whether the scores are replaced by their sizes. That keeps a start from the minima in which slices have wrong signs.
    pub reflects: bool,
    /// Whether H stays as it is, but for its scale.
    pub is_root_fixed: bool,
    /// Whether H and C stay as they are, as for new slices.
    pub scores_only: bool,
}

/// A, H and C on their way to a minimum.
#[derive(Clone)]
pub struct Candidate {
    pub factors: Vec<Array2<f64>>,
    /// The sum of the squared residuals.
    pub loss: f64,
}

/// One slice beside the model.
pub struct Projected {
    pub projection: Array2<f64>,
    /// Yₖ, rank × columns.
    pub values: Array2<f64>,
    pub loss: f64,
}

impl Candidate {
    pub fn new(factors: Vec<Array2<f64>>) -> Self {
        Self { factors, loss: f64::INFINITY }
    }
}

/// Finds the projection of a slice that has these scores, and imputes its holes.
pub fn project(slice: &mut Slice, scores: ArrayView1<f64>, factors: &[Array2<f64>]) -> Projected {
    let model = multiply(&(&factors[ROWS] * &scores), &factors[COLUMNS].t());
    slice.look_ahead();
    let projection = polar(&multiply(&model, &slice.values.t()));
    let squares = slice.impute(&projection, &model);
    let values = multiply(&projection, &slice.values);
    let loss = squares + model.iter().zip(&values).map(|(model, value)| model * (model - 2.0 * value)).sum::<f64>();
    let loss = if loss > CANCELLING * squares { loss } else { missed(slice, &projection, &model) };
    Projected { projection, values, loss }
}

/// The sum of the squares of what `profiles`ᵀ · `loadings` leaves of a slice.
pub fn missed(slice: &Slice, profiles: &Array2<f64>, loadings: &Array2<f64>) -> f64 {
    let residual = multiply(&profiles.t(), loadings) - &slice.values;
    inner(&residual, &residual).expect("it has its own shape")
}

pub fn project_all(
    slices: &mut [Slice],
    factors: &[Array2<f64>],
    observer: &mut dyn Observer,
) -> Result<Vec<Projected>> {
    let pairs = slices.iter_mut().zip(factors[SLICES].outer_iter());
    threads::map(pairs, |(slice, scores)| project(slice, scores, factors), &mut || check(observer))
}

/// The factor F that minimises tr(F · `normal` · Fᵀ) − 2⟨F, `right`⟩; if non-negative, one nearer to that than `start`.
pub fn least_squares(
    start: &Array2<f64>,
    normal: &Array2<f64>,
    mut right: Array2<f64>,
    nonnegative: bool,
) -> Result<Array2<f64>> {
    if nonnegative {
        let solved = hals(&start.t().to_owned(), normal, right.reversed_axes());
        return Ok(solved.t().as_standard_layout().into_owned());
    }
    Cholesky::ridged(normal, 0.0)?.solve_rows(right.view_mut());
    Ok(right)
}

/// The projected slices as one matrix of slices × (rank · columns).
pub fn unfolding(projected: &[Projected]) -> Array2<f64> {
    let values: ndarray::Array1<f64> = projected.iter().flat_map(|own| &own.values).copied().collect();
    reshaped(values, (projected.len(), projected[0].values.len()))
}

/// One ALS sweep of the CP model of the projected slices.
fn sweep(unfolding: &Array2<f64>, factors: &mut [Array2<f64>], problem: Problem) -> Result<()> {
    let (columns, rank) = factors[COLUMNS].dim();
    let normal = |factors: &[Array2<f64>], [a, b]: [usize; 2]| gram(&factors[a].t()) * gram(&factors[b].t());
    let right = multiply(unfolding, &column_products(factors[ROWS..].iter().map(|own| own.view()), rank));
    factors[SLICES] =
        least_squares(&factors[SLICES], &normal(factors, [ROWS, COLUMNS]), right, problem.nonnegative[SLICES])?;
    if problem.reflects {
        factors[SLICES].mapv_inplace(f64::abs);
    }
    if problem.scores_only {
        return Ok(());
    }
    let partial = reshaped(multiply(&factors[SLICES].t(), unfolding), (rank, rank, columns));
    let right = Array2::from_shape_fn((rank, rank), |(row, own)| {
        partial.index_axis(Axis(0), own).row(row).dot(&factors[COLUMNS].column(own))
    });
    if !problem.is_root_fixed {
        factors[ROWS] = least_squares(&factors[ROWS], &normal(factors, [SLICES, COLUMNS]), right, false)?;
    }
    let right = Array2::from_shape_fn((columns, rank), |(column, own)| {
        (0..rank).map(|row| partial[[own, row, column]] * factors[ROWS][[row, own]]).sum()
    });
    factors[COLUMNS] =
        least_squares(&factors[COLUMNS], &normal(factors, [SLICES, ROWS]), right, problem.nonnegative[COLUMNS])?;
    Ok(())
}

/// Iterates until the error twice changes by less than the tolerance times itself, or the fit is exact.
pub fn descend(
    slices: &mut [Slice],
    candidate: &mut Candidate,
    problem: Problem,
    stopping: &Stopping,
    observer: &mut dyn Observer,
) -> Result<Report> {
    let total = slices.iter().map(|slice| slice.squares).sum::<f64>().max(f64::MIN_POSITIVE);
    let tolerance = stopping.tolerance.unwrap_or(TOLERANCE);
    let may_vanish = problem.nonnegative[SLICES] || problem.nonnegative[COLUMNS];
    let mut extrapolation = Extrapolation::new(&candidate.factors);
    let mut iterations = 0;
    let mut settled = 0;
    stopping.iterate(CAP, observer, |observer| {
        let is_bounded = |mode: usize| mode != ROWS && problem.nonnegative[mode];
        let mut start = extrapolation.ahead(&candidate.factors, |mode| is_bounded(mode).then_some(0.0));
        if may_vanish && !problem.scores_only && (1..REVIVING_SWEEPS).contains(&iterations) {
            start = revived(start, candidate.loss.sqrt());
        }
        iterations += 1;
        let projected = project_all(slices, &start, observer)?;
        let unfolding = unfolding(&projected);
        let mut factors = start.clone();
        (0..SWEEPS).try_for_each(|_| sweep(&unfolding, &mut factors, problem))?;
        let factors = if problem.scores_only { factors } else { Cp::normalized(factors).balanced() };
        let before = std::mem::replace(&mut candidate.factors, factors);
        extrapolation.follow(&start, &candidate.factors, before)?;

        let loss: f64 = projected.iter().map(|own| own.loss).sum();
        let gain = (std::mem::replace(&mut candidate.loss, loss) - loss).abs();
        settled = if gain <= 2.0 * tolerance * loss { settled + 1 } else { 0 };
        Ok(Step { error: (loss / total).sqrt(), converged: settled >= 2 || loss <= EXACT * total })
    })
}
