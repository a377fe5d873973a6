//! Signs that a CP model is not to be trusted.

use ndarray::Array2;
use polyad_linalg::{Cholesky, Real, cast, gram};

use super::OUTLYING;
use super::descend::{Candidate, Solver};
use super::passes::ProjectResidual;
use crate::Result;
use crate::solve::{Observer, Warning};
use crate::tensor::{Cp, norm};

/// The pair of components that cancel most, if they are nearly opposite and not small beside the whole model.
pub fn degeneracy(model: &Cp<f64>) -> Option<Warning> {
    let (congruences, whole) = (model.congruences(model), model.norm());
    let large = congruences.indexed_iter().filter(|&((a, b), _)| a < b && model.weights[b] > 0.05 * whole);
    let ((a, b), &congruence) = large.min_by(|a, b| a.1.total_cmp(b.1))?;
    (congruence < -0.85).then_some(Warning::Degenerate { components: [a, b], congruence })
}

/// The mean congruence of the components of two models, matched greedily.
pub fn agreement(a: &Cp<f64>, b: &Cp<f64>) -> f64 {
    let (mut congruences, mut total) = (a.congruences(b), 0.0);
    for _ in 0..a.weights.len() {
        let Some(((row, column), &best)) = congruences.indexed_iter().max_by(|a, b| a.1.total_cmp(b.1)) else { break };
        total += best.max(0.0);
        congruences.row_mut(row).fill(-1.0);
        congruences.column_mut(column).fill(-1.0);
    }
    total / a.weights.len() as f64
}

/// 1 − ‖G − I‖²/rank, where G is the least-squares Tucker core for the model's factors (Bro and Kiers 2003).
///
/// Holes and outliers take the model's values. `None` where G is not determined, or is huge.
pub fn core_consistency<T: Real>(
    solver: &mut Solver<T>,
    candidate: &Candidate,
    observer: &mut dyn Observer,
) -> Result<Option<f64>> {
    let (rank, shape) = (candidate.rank(), solver.data().shape());
    if (rank as f64).powi(shape.len() as i32) > 1e6 || shape.iter().any(|&size| size < rank) {
        return Ok(None);
    }
    let pseudo_inverse = |factor: &Array2<f64>| -> Result<Array2<T>> {
        let mut rows = factor.clone();
        Cholesky::ridged(&gram(&factor.t()), 0.0)?.solve_rows(rows.view_mut());
        Ok(cast(&rows))
    };
    let matrices = candidate.factors.iter().map(pseudo_inverse).collect::<Result<_>>()?;
    let pass = ProjectResidual {
        model: candidate.model().cast(),
        limit: candidate.spread.map(|spread| spread.times(OUTLYING, 0.0)),
        matrices,
    };
    let off = norm(&solver.als.runner.run(&pass, observer)?.into_array());
    Ok(Some(1.0 - off * off / rank as f64).filter(|consistency| consistency.is_finite()))
}
