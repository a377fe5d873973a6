//! FISTA and ADMM for the Lasso and the group Lasso. A batch moves together, and each signal leaves it when it is done.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut1, Axis, Zip, s};
use polyad_linalg::fused::or_zero;
use polyad_linalg::{Real, Spectrum, left_singular, multiply};

use super::batch::{Batch, Code, Job, Tally};
use super::lasso::{USUAL_SHARE, checked_weights};
use super::{Coded, Dictionary, LassoOptions};
use crate::Result;
use crate::decompose::tucker::Keep;
use crate::error::ensure;
use crate::linear::principal::leading;
use crate::solve::{Momentum, Observer, Progress, check};

/// The signals that move together.
const BATCH: usize = 256;
/// Iterations between two tests of whether a signal is done.
const STRETCH: usize = 10;
/// The absolute tolerance of ADMM over the relative one, for a signal of unit length.
const FLOOR: f64 = 1e-3;
/// The defaults of [`LassoOptions::stopping`].
const TOLERANCE: f64 = 1e-8;
const ITERATIONS: usize = 50_000;
/// FISTA's step is shorter by this factor than the estimated Lipschitz constant allows, which may be slightly low.
const STEP_SAFETY: f64 = 1.01;
/// ADMM's over-relaxation, within the 1.5 to 1.8 that Boyd et al. (2011, §3.4.3) advise.
const RELAXATION: f64 = 1.6;
// Residual balancing follows their §3.4.1; these values are empirical.
/// The least ρ to start from, and the values that it may take later.
const LEAST_FIRST_RHO: f64 = 1e-4;
const RHOS: Range<f64> = 1e-9..1e9;
/// ρ stays if it would change by a factor in this range, and changes by at most this factor.
const BALANCED: Range<f64> = 0.5..2.0;
const LARGEST_CHANGE: f64 = 5.0;
/// ADMM converges once ρ is fixed, so after so many iterations ρ is changed ever more seldom.
const BALANCING_ITERATIONS: usize = 200;

/// The penalty Σ cost · ‖weights of a group‖, on atoms that are scaled so that the longest of each group has length one.
pub struct Groups {
    atoms: Array2<f64>,
    /// Each atom's length after that scaling, and its group.
    lengths: Array1<f64>,
    groups: Vec<usize>,
    costs: Vec<f64>,
    nonnegative: bool,
}

impl Groups {
    pub fn new(
        dictionary: &Dictionary,
        groups: Option<&[usize]>,
        weights: Option<&[f64]>,
        nonnegative: bool,
    ) -> Result<Self> {
        let count = dictionary.shape()[0];
        let (what, groups) =
            groups.map_or_else(|| ("atoms", (0..count).collect()), |groups| ("groups", groups.to_vec()));
        ensure!(groups.len() == count, "there are {count} atoms, but the groups of {}", groups.len());
        ensure!(
            groups.iter().all(|&group| group < count),
            "groups are counted from 0, and there are no more than atoms"
        );
        let mut longest = vec![0.0f64; groups.iter().max().map_or(0, |last| last + 1)];
        groups
            .iter()
            .zip(&dictionary.lengths)
            .for_each(|(&group, &length)| longest[group] = longest[group].max(length));
        let weights = checked_weights(weights, longest.len(), what)?;
        let lengths: Array1<f64> = groups
            .iter()
            .zip(&dictionary.lengths)
            .map(|(&group, length)| length / longest[group].max(f64::MIN_POSITIVE))
            .collect();
        let atoms = &dictionary.units::<f64>().atoms.slice(s![..count, ..]) * &lengths.view().insert_axis(Axis(1));
        let costs = weights
            .iter()
            .zip(longest)
            .map(|(weight, longest)| if longest > 0.0 { weight / longest } else { 0.0 })
            .collect();
        Ok(Self { atoms, lengths, groups, costs, nonnegative })
    }

    /// The length of each group's values, of which only the positive count if the code must not be negative.
    fn sizes(&self, values: ArrayView1<f64>) -> Vec<f64> {
        let mut squares = vec![0.0; self.costs.len()];
        let least = if self.nonnegative { 0.0 } else { f64::NEG_INFINITY };
        self.groups.iter().zip(values).for_each(|(&group, value)| squares[group] += value.max(least).powi(2));
        squares.into_iter().map(f64::sqrt).collect()
    }

    /// The proximal operator: soft thresholding of each group (Luu 2013, equation 5.21).
    fn shrink(&self, mut values: ArrayViewMut1<f64>, level: f64) {
        let mut shares = self.sizes(values.view());
        shares.iter_mut().zip(&self.costs).for_each(|(size, cost)| *size = (1.0 - level * cost / *size).max(0.0));
        let least = if self.nonnegative { 0.0 } else { f64::NEG_INFINITY };
        values.iter_mut().zip(&self.groups).for_each(|(value, &group)| *value = value.max(least) * shares[group]);
    }

    /// The level from which these correlations leave every group that has a cost at zero.
    fn highest_level(&self, correlations: ArrayView1<f64>) -> f64 {
        self.sizes(correlations)
            .iter()
            .zip(&self.costs)
            .filter(|(_, cost)| **cost > 0.0)
            .map(|(size, cost)| size / cost)
            .fold(0.0, f64::max)
    }
}

/// The signals that are still moving, each in a row of every array.
struct Moving {
    positions: Vec<usize>,
    signals: Array2<f64>,
    seen: Option<Array2<f64>>,
    levels: Array1<f64>,
    codes: Array2<f64>,
    /// For FISTA, the point that the next step starts from. For ADMM, the scaled multipliers.
    others: Array2<f64>,
    /// For FISTA, how far that point is ahead.
    momenta: Array1<Momentum>,
    /// For ADMM, the penalty parameter ρ.
    rhos: Array1<f64>,
    /// For ADMM, the least-squares half of the split.
    fitted: Array2<f64>,
}

impl Moving {
    fn keep(&mut self, rows: &[usize]) {
        self.positions = rows.iter().map(|&row| self.positions[row]).collect();
        for array in
            [&mut self.signals, &mut self.codes, &mut self.others, &mut self.fitted].into_iter().chain(&mut self.seen)
        {
            *array = array.select(Axis(0), rows);
        }
        self.levels = self.levels.select(Axis(0), rows);
        self.momenta = self.momenta.select(Axis(0), rows);
        self.rhos = self.rhos.select(Axis(0), rows);
    }

    fn residuals(&self, codes: &Array2<f64>, groups: &Groups) -> Array2<f64> {
        let mut residuals = &self.signals - multiply(codes, &groups.atoms);
        self.seen.iter().for_each(|seen| residuals *= seen);
        residuals
    }

    /// Some steps of FISTA (Beck and Teboulle 2009), which restarts when it moves against its momentum. Then, for each
    /// signal, whether its duality gap is within the tolerance.
    fn fista(&mut self, groups: &Groups, curvature: f64, steps: usize, tolerance: f64) -> Vec<bool> {
        for _ in 0..steps {
            let mut next =
                multiply(&(self.residuals(&self.others, groups) / curvature), &groups.atoms.t()) + &self.others;
            let rows = Zip::from(next.rows_mut()).and(self.codes.rows()).and(self.others.rows_mut());
            rows.and(&self.levels).and(&mut self.momenta).for_each(|mut next, code, mut ahead, level, momentum| {
                groups.shrink(next.view_mut(), level / curvature);
                let against = Zip::from(&next)
                    .and(&code)
                    .and(&ahead)
                    .fold(0.0, |sum, next, code, ahead| sum + (ahead - next) * (next - code));
                momentum.advance(against <= 0.0);
                let weight = momentum.weight();
                Zip::from(&mut ahead)
                    .and(&next)
                    .and(&code)
                    .for_each(|ahead, next, code| *ahead = next + weight * (next - code));
            });
            self.codes = next;
        }
        let residuals = self.residuals(&self.codes, groups);
        let correlations = multiply(&residuals, &groups.atoms.t());
        let done = |row: usize| {
            let residual = residuals.row(row);
            let level = self.levels[row];
            let penalty = groups
                .sizes(self.codes.row(row))
                .iter()
                .zip(&groups.costs)
                .map(|(size, cost)| size * cost)
                .sum::<f64>();
            let left = residual.dot(&residual);
            let share = if level > 0.0 { (level / groups.highest_level(correlations.row(row))).min(1.0) } else { 1.0 };
            let primal = 0.5 * left + level * penalty;
            let dual = share * residual.dot(&self.signals.row(row)) - 0.5 * share * share * left;
            // No scaling makes the residual feasible for a group that is free; its correlation has to vanish.
            let free = groups
                .sizes(correlations.row(row))
                .into_iter()
                .zip(&groups.costs)
                .all(|(size, cost)| level * cost > 0.0 || size <= tolerance);
            free && primal - dual <= tolerance * primal + 1e-15
        };
        (0..self.positions.len()).map(done).collect()
    }

    /// Some steps of ADMM (Luu 2013, §5.3.1), with ρ balanced for each signal; one SVD of the atoms serves every ρ. Then,
    /// for each signal, whether both residuals are within the tolerance. Holes are filled from the last fit.
    fn admm(
        &mut self,
        groups: &Groups,
        Spectrum { values, vectors }: &Spectrum,
        steps: usize,
        tolerance: f64,
        balance: bool,
    ) -> Vec<bool> {
        let rhos = self.rhos.clone().insert_axis(Axis(1));
        let squares = values.pow2();
        let fades = &squares / (&squares + &rhos);
        let mut before = self.codes.clone();
        let mut fitted = std::mem::take(&mut self.fitted);
        let mut pulls = Array2::zeros((0, 0));
        for step in 0..steps {
            if step == 0 || self.seen.is_some() {
                let filled = self.seen.as_ref().map_or_else(
                    || self.signals.clone(),
                    |_| self.residuals(&fitted, groups) + multiply(&fitted, &groups.atoms),
                );
                pulls = multiply(&multiply(&filled, &groups.atoms.t()), vectors) / (&squares + &rhos);
            }
            fitted = &self.codes - &self.others;
            fitted += &multiply(&(&pulls - multiply(&fitted, vectors) * &fades), &vectors.t());
            // Over-relaxation (Eckstein and Bertsekas 1992).
            Zip::from(&mut self.others)
                .and(&fitted)
                .and(&self.codes)
                .for_each(|other, fitted, code| *other += RELAXATION * fitted - (RELAXATION - 1.0) * code);
            before = std::mem::replace(&mut self.codes, self.others.clone());
            Zip::from(self.codes.rows_mut())
                .and(&self.levels)
                .and(&self.rhos)
                .for_each(|code, level, rho| groups.shrink(code, level / rho));
            self.others -= &self.codes;
        }
        let length = |rows: &Array2<f64>| rows.map_axis(Axis(1), |row| row.dot(&row).sqrt());
        let sizes = length(&self.codes) + length(&fitted);
        let multipliers = length(&self.others);
        let primal = length(&(&fitted - &self.codes));
        let dual = length(&(before - &self.codes));
        self.fitted = fitted;
        let done = |row: usize| {
            let primal = primal[row] / (tolerance * (0.5 * sizes[row] + FLOOR) + 1e-15);
            let dual = dual[row] / (tolerance * (multipliers[row] + FLOOR) + 1e-15 * sizes[row]);
            let change = (primal / dual).sqrt().clamp(LARGEST_CHANGE.recip(), LARGEST_CHANGE);
            if balance && change.is_finite() && !BALANCED.contains(&change) && RHOS.contains(&(self.rhos[row] * change))
            {
                self.rhos[row] *= change;
                self.others.row_mut(row).mapv_inplace(|multiplier| multiplier / change);
            }
            primal <= 1.0 && dual <= 1.0
        };
        (0..primal.len()).map(done).collect()
    }
}

pub fn solve<T: Real>(
    job: &Job<T, f64>,
    groups: &Groups,
    options: &LassoOptions,
    admm: bool,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let spectrum = if admm {
        left_singular(&groups.atoms, usize::MAX)?
    } else {
        leading(groups.atoms.view(), Keep::Rank(1), 0, observer)?
    };
    let mut codes = job.blank();
    let mut tally = Tally::default();
    let count = codes.nrows();
    for (out, start) in codes.axis_chunks_iter_mut(Axis(0), BATCH).zip((0..count).step_by(BATCH)) {
        observer.progress(Progress { stage: "coding", done: start, total: Some(count) });
        let batch = job.batch(start..start + out.nrows());
        let mut found = solve_batch(&batch, groups, &spectrum, options, admm, observer)?;
        tally.merge(&job.write(&batch, out, |position, code| {
            *code = std::mem::take(&mut found[position]);
            Ok(())
        })?);
    }
    Ok(job.finish(codes, &tally))
}

fn solve_batch(
    batch: &Batch<f64>,
    groups: &Groups,
    spectrum: &Spectrum,
    options: &LassoOptions,
    admm: bool,
    observer: &mut dyn Observer,
) -> Result<Vec<Code>> {
    let tolerance = options.stopping.tolerance.unwrap_or(TOLERANCE);
    let cap = options.stopping.max_iterations.unwrap_or(ITERATIONS);
    let count = batch.lengths.len();
    let atoms = groups.lengths.len();
    let highest = multiply(&batch.signals, &groups.atoms.t())
        .map_axis(Axis(1), |correlations| groups.highest_level(correlations));
    let level = |row: usize| {
        options.alpha.map_or(USUAL_SHARE * highest[row], |alpha| (alpha / batch.lengths[row]).min(1e6 * highest[row]))
    };
    let levels = Array1::from_shape_fn(count, level);
    let rhos = (&levels / &highest).mapv(|share| or_zero(share).clamp(LEAST_FIRST_RHO, 1.0));
    let signals = batch.signals.clone();
    let seen = batch.seen.clone();
    let zeros = Array2::zeros((count, atoms));
    let mut moving = Moving {
        positions: (0..count).collect(),
        signals,
        seen,
        levels,
        codes: zeros.clone(),
        fitted: zeros.clone(),
        others: zeros,
        momenta: Array1::default(count),
        rhos,
    };
    let mut found = vec![Code::default(); count];
    let mut steps = 0;
    while !moving.positions.is_empty() {
        check(observer)?;
        let stretch = STRETCH.min(cap - steps);
        steps += stretch;
        let done = if admm {
            moving.admm(
                groups,
                spectrum,
                stretch,
                tolerance,
                steps <= BALANCING_ITERATIONS || (steps / STRETCH).is_power_of_two(),
            )
        } else {
            moving.fista(groups, (STEP_SAFETY * spectrum.values[0].powi(2)).max(1e-9), stretch, tolerance)
        };
        let (over, rest): (Vec<usize>, Vec<usize>) = (0..done.len()).partition(|&row| done[row] || steps == cap);
        for &row in &over {
            let weights = (&moving.codes.row(row) * &groups.lengths).into_iter().enumerate();
            let (atoms, weights) = weights.filter(|&(_, weight)| weight != 0.0).unzip();
            found[moving.positions[row]] = Code { atoms, weights, left: None, steps, capped: !done[row] };
        }
        if !over.is_empty() {
            moving.keep(&rest);
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_proximal_operator_shortens_each_group_by_its_threshold() {
        let dictionary = Dictionary::of(Array2::<f64>::eye(3).view());
        let shrunk = |nonnegative| {
            let mut values = array![3.0, -4.0, 0.5];
            Groups::new(&dictionary, Some(&[0, 0, 1]), None, nonnegative).unwrap().shrink(values.view_mut(), 1.0);
            values
        };
        assert!((shrunk(false) - array![2.4, -3.2, 0.0]).abs().sum() < 1e-12);
        assert!((shrunk(true) - array![2.0, 0.0, 0.0]).abs().sum() < 1e-12);
    }
}
