//! The signs of the scores, which the iterations cannot change.

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::{dual_basis, eigh, gram, multiply, threads};

use super::als::{COLUMNS, Candidate, Problem, ROWS, SLICES, descend, project};
use super::slices::Slice;
use crate::Result;
use crate::solve::{Observer, Stopping};
use crate::tensor::norm;

/// Signs are mended at most so often.
pub const MOST_MENDINGS: usize = 12;
/// How far a start with signs goes before it has any, and then between two mendings.
const UNCORRELATED: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(30) };
const BETWEEN_MENDINGS: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(8) };

/// Gives the scores of each slice the signs that its cross products suggest, where that lowers its loss by `least_gain`.
/// Returns whether any changed.
///
/// A score cannot pass through zero in the iterations, since the projection turns with it. With Z = Xₖ(Cᵀ)⁺, the matrix
/// ZᵀZ ⊙ HᵀH is near (aₖaₖᵀ) ⊙ (HᵀH)², whose leading eigenvector has the signs of aₖ.
pub fn mend_signs(slices: &[Slice], candidate: &mut Candidate, least_gain: f64) -> Result<bool> {
    let factors = &candidate.factors;
    let dual = dual_basis(&factors[COLUMNS])?.t().as_standard_layout().into_owned();
    let cross_products = gram(&factors[ROWS].t());
    let mended = |(slice, scores): (&Slice, ndarray::ArrayView1<f64>)| -> Result<Option<Array1<f64>>> {
        let mut evidence = gram(&multiply(&dual, &slice.values.t())) * &cross_products;
        evidence.diag_mut().fill(0.0);
        let suggested = scores.abs() * eigh(&evidence)?.vectors.column(0).signum();
        if suggested == scores || suggested == -&scores {
            return Ok(None);
        }
        let loss = |scores| project(&mut slice.clone(), scores, factors).loss;
        let gain = loss(scores) - loss(suggested.view());
        Ok((gain > least_gain + f64::EPSILON * slice.squares).then_some(suggested))
    };
    let changes = threads::collect(slices.iter().zip(factors[SLICES].outer_iter()), mended);
    let mut has_changed = false;
    for (mut scores, change) in candidate.factors[SLICES].outer_iter_mut().zip(changes) {
        if let Some(suggested) = change? {
            scores.assign(&suggested);
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Takes a random start on square slices towards a model whose scores have either sign.
///
/// Over slices of random signs the correlations between profiles cancel, so the loadings are first found as if there
/// were none. The slice in which no component is faint then gives H, and the others take their signs from that.
pub fn signed_start(slices: &mut [Slice], start: &mut Candidate, observer: &mut dyn Observer) -> Result<()> {
    descend(
        slices,
        start,
        Problem { reflects: true, is_root_fixed: true, ..Problem::default() },
        &UNCORRELATED,
        observer,
    )?;
    let dual = dual_basis(&start.factors[COLUMNS])?;
    let lengths = |matrix: &Array2<f64>| matrix.map_axis(Axis(0), |column| norm(&column).max(f64::MIN_POSITIVE));
    let profiles: Vec<Array2<f64>> = slices.iter().map(|slice| multiply(&slice.values, &dual)).collect();
    let scores = &mut start.factors[SLICES];
    scores.outer_iter_mut().zip(&profiles).for_each(|(mut scores, own)| scores.assign(&lengths(own)));
    let faintest = (&*scores / lengths(scores)).fold_axis(Axis(1), f64::MAX, |least, &own| least.min(own));
    let clearest = &profiles[crate::label::best(faintest.view())];
    start.factors[ROWS] = clearest / lengths(clearest);
    for _ in 0..MOST_MENDINGS {
        if !mend_signs(slices, start, 0.0)? {
            break;
        }
        descend(slices, start, Problem::default(), &BETWEEN_MENDINGS, observer)?;
    }
    Ok(())
}
