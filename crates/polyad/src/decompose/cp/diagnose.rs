//! Signs that a CP model is not to be trusted.

use ndarray::Array2;
use polyad_linalg::{Cholesky, Real, cast, gram};

use super::passes::ProjectResidual;
use super::solver::{Candidate, Solver};
use crate::Result;
use crate::decompose::matching::match_of;
use crate::solve::{Observer, Warning};
use crate::tensor::{Cp, norm};

/// Two components are degenerate below this congruence (Krijnen, Dijkstra and Stegeman 2008), if each is above the
/// second share of the whole model.
const OPPOSITE: f64 = -0.85;
const LARGE: f64 = 0.05;
/// The core consistency is not found for a core of more entries than this.
const LARGEST_CORE: f64 = 1e6;
/// It leaves out residuals beyond so many robust scales, which is five standard deviations of normal noise.
const OUTLYING: f64 = 5.6;

/// The pair of components that cancel most, if they are nearly opposite and not small beside the whole model.
pub fn degeneracy(model: &Cp<f64>) -> Option<Warning> {
    let congruences = model.congruences(model);
    let whole = model.norm();
    let large = congruences.indexed_iter().filter(|&((a, b), _)| a < b && model.weights[b] > LARGE * whole);
    let ((a, b), &congruence) = large.min_by(|a, b| a.1.total_cmp(b.1))?;
    (congruence < OPPOSITE).then_some(Warning::Degenerate { components: [a, b], congruence })
}

/// The factor match score of two models of the same data.
pub fn agreement(a: &Cp<f64>, b: &Cp<f64>) -> f64 {
    match_of(&a.factors, &b.factors, &[]).map_or(0.0, |found| found.score)
}

/// 1 − ‖G − I‖²/rank, where G is the least-squares Tucker core for the model's factors (Bro and Kiers 2003).
///
/// Holes and outliers take the model's values. `None` where G is not determined or is huge, for a likelihood, and for sparse data.
pub fn core_consistency<T: Real>(
    solver: &mut Solver<T>,
    candidate: &Candidate,
    observer: &mut dyn Observer,
) -> Result<Option<f64>> {
    let rank = candidate.rank();
    let shape = solver.data().shape();
    if !solver.problem.loss.traits().is_additive
        || solver.data().is_sparse()
        || (rank as f64).powi(shape.len() as i32) > LARGEST_CORE
        || shape.iter().any(|&size| size < rank)
    {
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
        limit: candidate.scale.map(|scale| scale.times(OUTLYING)),
        matrices,
    };
    let off = norm(&solver.als.runner.run(&pass, observer)?.into_array());
    Ok(Some(1.0 - off * off / rank as f64).filter(|consistency| consistency.is_finite()))
}
