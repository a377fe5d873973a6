//! One sweep of alternating optimisation: each factor in turn is fitted while the others are held.
//!
//! For least squares this is ALS (Luu 2013, Algorithm 1). With K the Khatri-Rao product of the other factors, row i
//! of the factor solves
//!
//! ```text
//! (Kᵀ Wᵢ K) aᵢ = Kᵀ Wᵢ xᵢ
//! ```
//!
//! where Wᵢ holds the weights of slice i, zero in its holes. The right-hand sides are an MTTKRP. Any other loss
//! takes one step of IRLS, and any constraint but non-negativity is left to [AO-ADMM](super::ao_admm).

use ndarray::{Array2, ArrayD, Ix2};
use polyad_linalg::{Real, cast, multiply};

use super::ao_admm::{self, Multipliers};
use super::em;
use super::equations::{Normal, Subproblem};
use super::passes::{Mttkrp, WeightedMttkrp, reduce};
use crate::Result;
use crate::decompose::constraint::{Constraint, Constraints};
use crate::solve::{Loss, Observer};
use crate::tensor::runner::Runner;
use crate::tensor::{Cp, Pointwise, balanced_split, inner};

pub type Factors = Vec<Array2<f64>>;

/// IRLS weights can leave a row's equations singular, as where a slice has few counts.
const IRLS_DAMPING: f64 = 1e-6;
/// A part of a step never reaches zero. An entry that has fallen to this share of its column's largest is set to it.
const VANISHED: f64 = 1e-12;
/// A summary of this many entries is never too large to share between modes.
const SMALL_SUMMARY: usize = 1 << 18;
/// Out of core, a shared summary may have this many entries, or this share of the data's.
const SMALL_MESSAGE: usize = 1 << 16;
const DATA_PER_MESSAGE: usize = 1024;
/// A sparse tensor has so many entries for each number of a shared summary.
const ENTRIES_PER_SUMMARY: usize = 2;

/// What a sweep achieved. Both are on the scale of a weighted sum of squares, which is twice the loss.
#[derive(Clone, Copy, Default)]
pub struct Swept {
    /// What the model leaves. For least squares it is a difference, so only good to ε of the data's own sum.
    pub left: f64,
    /// How far the model moved. Free of that limit.
    pub moved: f64,
}

/// What one sweep minimises, in the solver's units.
pub struct Objective<'a> {
    pub loss: Loss,
    /// The standard deviation of the noise, for Huber's loss.
    pub deviation: f64,
    pub constraints: &'a Constraints,
    /// For each mode, the columns that stay.
    pub fixed: &'a [Vec<usize>],
    /// A ridge on the entries of all factors.
    pub ridge: f64,
}

pub struct Als<'a, T> {
    pub runner: Runner<'a, T>,
    robust: bool,
    /// Whether rows need normal equations of their own.
    weighted: bool,
    /// Whether the weights stay the same when a factor changes, so that modes can share a pass.
    is_quadratic: bool,
}

/// The products of all pairs of columns, the lower triangle row by row.
fn pairs<T: Real>(factor: &Array2<T>) -> Array2<T> {
    let rank = factor.ncols();
    let mut products = Vec::with_capacity(factor.nrows() * rank * (rank + 1) / 2);
    for row in factor.as_standard_layout().as_slice().expect("in standard layout").chunks_exact(rank) {
        (0..rank).for_each(|a| products.extend(row[..=a].iter().map(|&b| row[a] * b)));
    }
    Array2::from_shape_vec((factor.nrows(), rank * (rank + 1) / 2), products).expect("one product for each pair")
}

/// The data contracted with all factors outside a group of modes.
struct Partial<T> {
    right: ArrayD<T>,
    /// The same of the weights and the pairs of columns, if rows need their own equations.
    normal: Option<ArrayD<T>>,
    /// For least squares, the weighted sum of the squared data. Otherwise twice the loss.
    total: f64,
}

impl<'a, T: Real> Als<'a, T> {
    pub fn new(runner: Runner<'a, T>, loss: Loss, robust: bool) -> Self {
        let is_quadratic = loss == Loss::Squares;
        let weighted = robust || !is_quadratic || !runner.data.is_uniform() || runner.shape().len() == 1;
        Self { runner, robust, weighted, is_quadratic }
    }

    /// The longest mode, along which tiles lie.
    pub fn inner(&self) -> usize {
        (0..self.runner.shape().len()).max_by_key(|&mode| self.runner.shape()[mode]).expect("a tensor has a mode")
    }

    /// About the multiplications of one sweep.
    pub fn cost(&self, rank: usize) -> f64 {
        /// What a listed entry costs beside a dense one, and the multiplications that reading and weighing an entry are worth.
        const LISTED: usize = 4;
        const READING: f64 = 4.0;
        const WEIGHING: f64 = 10.0;
        let data = self.runner.data;
        let rank = rank as f64;
        let entries =
            if data.is_sparse() || data.is_mostly_missing() { LISTED * data.stored() } else { data.entries() } as f64;
        let passes = if self.is_quadratic { 2.0 } else { 2.0 * data.shape().len() as f64 };
        passes * entries * if self.weighted { rank * (rank + 3.0) / 2.0 + WEIGHING } else { rank + READING }
    }

    /// The modes that share a pass: the branches of a dimension tree.
    fn groups(&self, rank: usize) -> Vec<Vec<usize>> {
        let data = self.runner.data;
        let shape = data.shape();
        let width = if self.weighted { rank * (rank + 3) / 2 } else { rank };
        if data.is_sparse() {
            return self.sparse_groups(width);
        }
        let groups: Vec<Vec<usize>> = if self.weighted {
            let leading = (0..shape.len()).filter(|&mode| mode != self.inner());
            let summary = leading.clone().map(|mode| shape[mode]).product::<usize>().saturating_mul(rank * rank / 2);
            let shared = self.is_quadratic && summary <= data.count().max(SMALL_SUMMARY);
            let leading = if shared { vec![leading.collect()] } else { leading.map(|mode| vec![mode]).collect() };
            [leading, vec![vec![self.inner()]]].concat()
        } else {
            vec![(0..balanced_split(shape)).collect(), (balanced_split(shape)..shape.len()).collect()]
        };
        // Where summaries travel or are recorded, large ones cost more than the passes that they save.
        let room = match data.is_in_memory() {
            true => usize::MAX,
            false => data.room().min(data.entries() / DATA_PER_MESSAGE).max(SMALL_MESSAGE),
        };
        let is_large = |group: &[usize]| {
            group.iter().fold(width, |product, &mode| product.saturating_mul(shape[mode])) > room
                || data.long_mode().is_some_and(|long| group.contains(&long))
        };
        let split = |group: Vec<usize>| {
            if is_large(&group) { group.into_iter().map(|mode| vec![mode]).collect() } else { vec![group] }
        };
        groups.into_iter().filter(|group| !group.is_empty()).flat_map(split).collect()
    }

    /// In a sparse tensor, the shortest modes share a pass while their summary, of `width` columns, is small beside it.
    fn sparse_groups(&self, width: usize) -> Vec<Vec<usize>> {
        let data = self.runner.data;
        let shape = data.shape();
        let room = if self.is_quadratic { data.room().min(data.stored() / ENTRIES_PER_SUMMARY) } else { 0 };
        let mut modes: Vec<usize> = (0..shape.len()).collect();
        modes.sort_by_key(|&mode| shape[mode]);
        let fits =
            |&count: &usize| modes[..count].iter().fold(width, |size, &mode| size.saturating_mul(shape[mode])) <= room;
        let (shared, alone) = modes.split_at((2..shape.len()).take_while(fits).last().unwrap_or(1));
        [shared.to_vec()].into_iter().chain(alone.iter().map(|&mode| vec![mode])).collect()
    }

    /// Whether the problem is plain Poisson CP of sparse counts, for which [`em`] is far cheaper than IRLS.
    fn suits_em(&self, objective: &Objective) -> bool {
        let data = self.runner.data;
        let is_plain = objective.constraints.is_relaxed() && objective.fixed.iter().all(Vec::is_empty);
        objective.loss == Loss::Poisson && data.has_absent_zeros() && data.is_complete() && !self.robust && is_plain
    }

    /// Updates each factor in turn.
    pub fn sweep(
        &mut self,
        factors: &mut Factors,
        objective: &Objective,
        multipliers: &mut [Multipliers],
        observer: &mut dyn Observer,
    ) -> Result<Swept> {
        if self.suits_em(objective) {
            return em::sweep(&mut self.runner, factors, observer);
        }
        let rank = factors[0].ncols();
        let is_free = |mode: &usize| objective.fixed[*mode].len() < rank;
        let mut swept = Swept::default();
        let mut groups = self.groups(rank);
        groups.retain(|group| group.iter().any(is_free));
        for group in &groups {
            let partial = self.contract(factors, group, objective, groups.last() == Some(group), observer)?;
            for mode in group.iter().copied().filter(is_free) {
                let (mut normal, mut right) = equations(&partial, factors, group, mode);
                if self.weighted && self.runner.data.has_absent_zeros() {
                    add_absent_zeros(&mut normal, &mut right, factors, mode, objective.loss);
                }
                if !self.is_quadratic {
                    // The pass gave minus the gradient at the current factor.
                    right += &normal.times(&factors[mode]);
                }
                let (updated, disagreement) =
                    update(&normal, &right, factors, mode, objective, &mut multipliers[mode])?;
                let step = &updated - &factors[mode];
                swept.moved += inner(&step, &normal.times(&step))? + disagreement;
                swept.left = match self.is_quadratic {
                    true => (partial.total + inner(&updated, &(normal.times(&updated) - right * 2.0))?).max(0.0),
                    false => partial.total.max(0.0),
                };
                factors[mode] = updated;
            }
        }
        Ok(swept)
    }

    /// One pass over the data. Only the last of a sweep needs the loss `summed`.
    fn contract(
        &mut self,
        factors: &Factors,
        group: &[usize],
        objective: &Objective,
        summed: bool,
        observer: &mut dyn Observer,
    ) -> Result<Partial<T>> {
        let rank = factors[0].ncols();
        let at_zero =
            objective.loss.traits().at_zero.filter(|_| self.runner.data.has_absent_zeros() && !self.is_quadratic);
        let of_zeros = at_zero.map_or(0.0, |zero| 2.0 * zero.loss(Cp::normalized(factors.clone()).totals(1.0)));
        let factors: Vec<Array2<T>> = factors.iter().map(|factor| cast(factor)).collect();
        if !self.weighted {
            let right = self.runner.run(&Mttkrp { factors, group: group.to_vec() }, observer)?.into_array();
            return Ok(Partial { right, normal: None, total: self.runner.norm().powi(2) });
        }
        // A mode of the group is not contracted in this pass, so it needs no pairs.
        let needed = |(mode, factor): (usize, &Array2<T>)| {
            if group.contains(&mode) { Array2::zeros((0, rank * (rank + 1) / 2)) } else { pairs(factor) }
        };
        let pass = WeightedMttkrp {
            pairs: factors.iter().enumerate().map(needed).collect(),
            factors,
            group: group.to_vec(),
            inner: self.inner(),
            loss: objective.loss,
            deviation: objective.deviation,
            summed,
        };
        let ((right, normal), total) = self.runner.run(&pass, observer)?;
        Ok(Partial { right: right.into_array(), normal: Some(normal.into_array()), total: total + of_zeros })
    }
}

/// The normal equations of `mode`, by contracting the other modes of its group.
fn equations<T: Real>(
    partial: &Partial<T>,
    factors: &Factors,
    group: &[usize],
    mode: usize,
) -> (Normal<T>, Array2<f64>) {
    let reduced = |partial: &ArrayD<T>, columns: fn(&Array2<T>) -> Array2<T>| {
        let others: Vec<_> =
            group.iter().map(|&other| (other != mode).then(|| columns(&cast(&factors[other])))).collect();
        let reduced = reduce(partial.view(), |axis| others[axis].as_ref().map(|matrix| matrix.view()));
        reduced.into_dimensionality::<Ix2>().expect("one mode and the columns are left")
    };
    let normal = match &partial.normal {
        Some(normal) => Normal::Packed(reduced(normal, pairs)),
        None => Normal::Shared(Cp::gram_without(factors, mode)),
    };
    (normal, cast(&reduced(&partial.right, Array2::clone)))
}

/// Adds to the equations of `mode` those of a tensor that is zero everywhere.
fn add_absent_zeros<T: Real>(
    normal: &mut Normal<T>,
    right: &mut Array2<f64>,
    factors: &Factors,
    mode: usize,
    loss: Loss,
) {
    let zero = loss.traits().at_zero.expect("other losses are refused");
    let curvature = Cp::gram_without(factors, mode) * zero.curvature;
    if !loss.is_squares() {
        *right -= &(multiply(&factors[mode], &curvature) + Cp::sums_without(factors, mode) * zero.slope);
    }
    normal.add(&curvature);
}

/// The next factor of `mode`, and how far AO-ADMM still is from meeting its constraints.
fn update<T: Real>(
    normal: &Normal<T>,
    right: &Array2<f64>,
    factors: &Factors,
    mode: usize,
    objective: &Objective,
    multipliers: &mut Multipliers,
) -> Result<(Array2<f64>, f64)> {
    let current = &factors[mode];
    let traits = objective.loss.traits();
    let problem = Subproblem {
        normal,
        right,
        current,
        ridge: objective.constraints.ridge(factors, mode) + objective.ridge,
        free: (0..current.ncols()).filter(|component| !objective.fixed[mode].contains(component)).collect(),
        damping: if traits.needs_positive_model { IRLS_DAMPING } else { 0.0 },
    };
    let own: Vec<_> = objective.constraints.of(mode).filter(|own| !matches!(own, Constraint::Ridge(_))).collect();
    let (columns, disagreement) = if own.iter().all(|own| own.is_nonnegative()) {
        (problem.solve(!own.is_empty())?, 0.0)
    } else {
        let solution = ao_admm::solve(&problem, &own, &Cp::lengths_without(factors, mode), multipliers)?;
        (solution.columns, solution.disagreement)
    };
    if problem.free.len() == current.ncols() && traits.step == 1.0 {
        return Ok((columns, disagreement));
    }
    let mut updated = current.clone();
    for (&component, solved) in problem.free.iter().zip(columns.columns()) {
        let mut column = updated.column_mut(component);
        let vanished = VANISHED * column.fold(0.0, |largest: f64, value| largest.max(value.abs()));
        column.zip_mut_with(&solved, |value, &solved| {
            *value = if solved == 0.0 && value.abs() < vanished {
                0.0
            } else {
                solved + (1.0 - traits.step) * (*value - solved)
            }
        });
    }
    Ok((updated, disagreement))
}
