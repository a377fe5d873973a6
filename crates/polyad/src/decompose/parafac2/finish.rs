//! From the solver's last iterate to the model that the caller gets.

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::{dual_basis, eigh, gram, multiply, threads};

use super::admm;
use super::als::{COLUMNS, Candidate, Problem, Projected, ROWS, SLICES, missed};
use super::form::Parafac2;
use super::slices::{Slice, Slices};
use crate::Result;
use crate::solve::{Observer, Report, Stopping};
use crate::tensor::{Cp, column_signs, norm};

/// Makes the loadings' entries of largest size positive, and the scores as positive as they can be. The profiles take the
/// signs, unless they must not be negative.
pub fn fix_signs(factors: &mut [Array2<f64>], projected: &mut [Projected], problem: Problem) -> Result<()> {
    let turn = |factors: &mut [Array2<f64>], modes: [usize; 2], signs: Array1<f64>| {
        modes.into_iter().for_each(|mode| factors[mode] *= &signs);
    };
    if !problem.scores_only && !problem.nonnegative[SLICES] {
        // A slice can change all its signs, so those of the columns come from what that leaves alone.
        let leading = eigh(&gram(&factors[SLICES].t()))?.leading(1).vectors;
        turn(factors, [SLICES, ROWS], (&leading * &column_signs(leading.view())).column(0).signum());
    }
    for (mut scores, own) in
        factors[SLICES].outer_iter_mut().zip(&mut *projected).filter(|(scores, _)| scores.sum() < 0.0)
    {
        scores *= -1.0;
        own.projection *= -1.0;
        own.values *= -1.0;
    }
    if problem.scores_only {
        return Ok(());
    }
    turn(factors, [COLUMNS, ROWS], column_signs(factors[COLUMNS].view()));
    let carrier = [COLUMNS, SLICES].into_iter().find(|&mode| !problem.nonnegative[mode]);
    if let Some(carrier) = carrier.filter(|_| problem.nonnegative[ROWS]) {
        let sums = projected
            .iter()
            .fold(Array1::zeros(factors[ROWS].nrows()), |sum, own| sum + own.projection.sum_axis(Axis(1)));
        turn(factors, [carrier, ROWS], sums.dot(&factors[ROWS]).signum());
    }
    Ok(())
}

/// The core consistency of the CP model of the projected slices (Kamstrup-Nielsen, Johnsen and Bro 2013).
pub fn core_consistency(projected: &[Projected], factors: &[Array2<f64>]) -> Result<Option<f64>> {
    let rank = factors[ROWS].nrows();
    if factors.iter().any(|factor| factor.nrows() < rank) {
        return Ok(None);
    }
    let duals = factors.iter().map(|factor| dual_basis(factor)).collect::<std::result::Result<Vec<_>, _>>()?;
    let small = |own: &Projected| multiply(&multiply(&duals[ROWS].t(), &own.values), &duals[COLUMNS]);
    let rows: Array1<f64> = projected.iter().flat_map(small).collect();
    let mut core = multiply(&duals[SLICES].t(), &crate::tensor::reshaped(rows, (projected.len(), rank * rank)));
    (0..rank).for_each(|own| core[[own, own * rank + own]] -= 1.0);
    Ok(Some(1.0 - norm(&core).powi(2) / rank as f64).filter(|consistency| consistency.is_finite()))
}

/// The profiles, as rank × rows, with the candidate's loss brought up to date. Non-negative ones have their own report.
pub fn profiles(
    slices: &mut [Slice],
    candidate: &mut Candidate,
    projected: Vec<Projected>,
    problem: Problem,
    stopping: &Stopping,
    observer: &mut dyn Observer,
) -> Result<(Vec<Array2<f64>>, Option<Report>)> {
    candidate.loss = projected.iter().map(|own| own.loss).sum();
    let projections = projected.into_iter().map(|own| own.projection);
    if !problem.nonnegative[ROWS] {
        return Ok((projections.map(|own| multiply(&candidate.factors[ROWS].t(), &own)).collect(), None));
    }
    let (profiles, report) = admm::descend(slices, candidate, projections.collect(), problem, stopping, observer)?;
    let each = slices.iter_mut().zip(&profiles).zip(candidate.factors[SLICES].outer_iter());
    let losses = threads::collect(each, |((slice, profiles), scores)| {
        let loadings = (&candidate.factors[COLUMNS] * &scores).reversed_axes();
        slice.impute(profiles, &loadings);
        missed(slice, profiles, &loadings)
    });
    candidate.loss = losses.into_iter().sum();
    Ok((profiles, Some(report)))
}

/// The model with columns of unit length, largest component first.
pub fn normalized(factors: Vec<Array2<f64>>, profiles: Vec<Array2<f64>>) -> Parafac2 {
    let lengths = factors[ROWS].map_axis(Axis(0), |column| norm(&column).max(f64::MIN_POSITIVE));
    let Cp { weights, factors } = Cp::normalized(factors);
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let sorted =
        |factor: &Array2<f64>| Array2::from_shape_fn(factor.dim(), |(row, column)| factor[[row, order[column]]]);
    Parafac2 {
        weights: weights.select(Axis(0), &order),
        scores: sorted(&factors[SLICES]),
        profiles: threads::collect(profiles.into_iter(), |own| sorted(&(own.reversed_axes() / &lengths))),
        loadings: sorted(&factors[COLUMNS]),
        root: sorted(&factors[ROWS]),
        rows: 0,
    }
}

/// A model of the observed slices and rows as one of all that were given, with NaN for the others.
pub fn with_empty_slices(model: Parafac2, slices: &Slices) -> Parafac2 {
    let rank = model.weights.len();
    let mut scores = Array2::from_elem((slices.lengths.len(), rank), f64::NAN);
    let mut profiles: Vec<_> = slices.lengths.iter().map(|&rows| Array2::from_elem((rows, rank), f64::NAN)).collect();
    for ((slice, own_scores), own) in slices.observed.iter().zip(model.scores.outer_iter()).zip(model.profiles) {
        scores.row_mut(slice.position).assign(&own_scores);
        let place = &mut profiles[slice.position];
        if own.dim() == place.dim() {
            *place = own;
        } else {
            slice.rows.iter().zip(own.outer_iter()).for_each(|(&row, own)| place.row_mut(row).assign(&own));
        }
    }
    Parafac2 { scores, profiles, rows: slices.lengths.iter().copied().max().unwrap_or(0), ..model }
}
