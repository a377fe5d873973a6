//! From the solver's last iterate to the model that the caller gets.

use ndarray::{Array1, Axis};
use polyad_linalg::Real;

use super::diagnose::degeneracy;
use super::problem::Problem;
use super::solver::{Candidate, Solver};
use super::starts::constrained;
use crate::decompose::constraint::Constraint;
use crate::decompose::fit::{Fit, Limit, hole_warnings};
use crate::decompose::passes::{residual, resolved_squares};
use crate::decompose::rank::cp_unknowns;
use crate::score::OutlierRule;
use crate::solve::{Observer, Report};
use crate::tensor::{Cp, column_signs, norm};
use crate::{Error, Result};

/// Orders the components, fixes the signs, restores the units, measures the error, and puts NaN where nothing was observed.
pub fn finish<T: Real>(
    solver: &Solver<T>,
    candidate: &Candidate,
    mut report: Report,
    observer: &mut dyn Observer,
) -> Result<Fit<Cp<T>>> {
    let data = solver.data();
    let problem = &solver.problem;
    let mut factors = candidate.factors.clone();
    if !problem.constraints.is_relaxed() {
        // AO-ADMM meets all but its last constraint only to within the tolerance.
        factors = constrained(factors, problem);
    }
    let unfixed = || (0..data.shape().len()).filter(|&mode| problem.given.fixed[mode].is_empty());
    unfixed().for_each(|mode| data.fill_empty(mode, &mut factors[mode], 0, 0.0));
    let mut model = Cp::normalized(factors);
    model.weights /= solver.units();
    if data.norm() == 0.0 && problem.loss.models_the_mean() {
        model.weights.fill(0.0);
    }
    if !problem.given.fixes_any() {
        model = largest_first(&model);
    }
    fix_signs(&mut model, problem);
    report.warnings.extend(degeneracy(&model));
    let fixed_numbers: usize =
        problem.given.fixed.iter().zip(data.shape()).map(|(own, size)| own.len() * (size - 1)).sum();
    let unknowns = cp_unknowns(data.shape(), candidate.rank()) - fixed_numbers;
    // The log-odds are not on the scale of the data.
    let size = if problem.loss.models_the_mean() { model.norm() } else { 0.0 };
    report.warnings.extend(hole_warnings(data, unknowns, size));
    scale_columns(&mut model, problem);

    let rule =
        problem.robust.then(|| OutlierRule::fit(data, problem.loss, &|at| model.at(at), observer)).transpose()?;
    let mut model: Cp<T> = model.cast();
    if !model.weights.iter().all(|weight| weight.is_finite()) {
        return Err(Error::Overflow);
    }
    // The last sweep's own figure saves a pass, where it is this error and has kept enough digits.
    let is_plain = problem.loss.is_squares() && !problem.robust && data.weight_unit().is_none();
    let known = report.history.last().filter(|&error| error * error > resolved_squares::<T>());
    let outliers;
    (report.relative_error, outliers) = match known.filter(|_| is_plain && problem.constraints.is_relaxed()) {
        Some(&error) => (error, None),
        None => residual(data, &model, problem.loss, rule.as_ref(), observer)?,
    };
    unfixed().for_each(|mode| data.fill_empty(mode, &mut model.factors[mode], 0, T::nan()));
    Ok(Fit { model, report, outliers, limit: rule.map(Limit) })
}

fn largest_first(model: &Cp<f64>) -> Cp<f64> {
    let mut order: Vec<usize> = (0..model.weights.len()).collect();
    order.sort_by(|&a, &b| model.weights[b].total_cmp(&model.weights[a]));
    let factors = model.factors.iter().map(|factor| factor.select(Axis(1), &order).as_standard_layout().into_owned());
    Cp { weights: model.weights.select(Axis(0), &order), factors: factors.collect() }
}

/// Among the columns of a component that may change sign, makes the entry of largest size positive in all but the first.
fn fix_signs(model: &mut Cp<f64>, problem: &Problem) {
    let signs: Vec<Array1<f64>> = model.factors.iter().map(|factor| column_signs(factor.view())).collect();
    for component in 0..model.weights.len() {
        let may_change =
            |&mode: &usize| problem.constraints.is_symmetric(mode) && !problem.given.fixed[mode].contains(&component);
        let mut modes = (0..signs.len()).filter(may_change);
        let Some(first) = modes.next() else { continue };
        for mode in modes.filter(|&mode| signs[mode][component] < 0.0) {
            [first, mode]
                .into_iter()
                .for_each(|own| model.factors[own].column_mut(component).mapv_inplace(|value| -value));
        }
    }
}

/// Gives fixed columns the caller's own values, and makes those on the simplex sum to one. The weights make up for it.
fn scale_columns(model: &mut Cp<f64>, problem: &Problem) {
    for (mode, factor) in model.factors.iter_mut().enumerate() {
        let is_simplex = problem.constraints.of(mode).any(|own| own == Constraint::Simplex);
        for (component, (mut column, weight)) in factor.columns_mut().into_iter().zip(&mut model.weights).enumerate() {
            let given = problem.given.factors[mode].as_ref().filter(|_| problem.given.fixed[mode].contains(&component));
            if let Some(given) = given {
                column.assign(&given.column(component));
                *weight /= norm(&column).max(f64::MIN_POSITIVE);
            } else if is_simplex {
                let sum = column.sum();
                let even = (column.len() as f64).recip();
                column.mapv_inplace(|value| if sum > 0.0 { value / sum } else { even });
                *weight *= sum;
            }
        }
    }
}
