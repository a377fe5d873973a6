//! One sweep of alternating least squares (Luu 2013, Algorithm 1), with holes, weights, a ridge and non-negativity.

use ndarray::{Array2, ArrayD, ArrayView1, ArrayView2, ArrayViewMut2, Axis, Ix2, s};
use polyad_linalg::{Cholesky, Real, cast, gram, multiply, threads};

use super::passes::{Contract, ContractWeighted, Reweigh, reduce};
use crate::Result;
use crate::decompose::solve_row::solve_row;
use crate::score::{Spread, SpreadSums};
use crate::solve::Observer;
use crate::tensor::balanced_split;
use crate::tensor::runner::Runner;

pub type Factors = Vec<Array2<f64>>;

/// What a sweep achieved, in weighted sums of squares.
#[derive(Clone, Copy, Default)]
pub struct Swept {
    /// What the model leaves. Found as a difference, so only good to ε of the data's own sum.
    pub left: f64,
    /// How far the model moved. Free of that limit.
    pub moved: f64,
}

pub struct Als<'a, T> {
    pub runner: Runner<'a, T>,
    pub nonnegative: bool,
    /// Whether rows need normal equations of their own.
    weighted: bool,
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

fn unpack<T: Real>(packed: ArrayView1<T>, normal: &mut Array2<f64>) {
    let places = (0..normal.nrows()).flat_map(|a| (0..=a).map(move |b| (a, b))).collect::<Vec<_>>();
    places
        .into_iter()
        .zip(packed)
        .for_each(|((a, b), value)| (normal[[a, b]], normal[[b, a]]) = (value.wide(), value.wide()));
}

impl<'a, T: Real> Als<'a, T> {
    pub fn new(runner: Runner<'a, T>, robust: bool, nonnegative: bool) -> Self {
        Self { weighted: robust || !runner.data.is_complete() || runner.shape().len() == 1, runner, nonnegative }
    }

    /// The longest mode, along which tiles lie.
    fn inner(&self) -> usize {
        (0..self.runner.shape().len()).max_by_key(|&mode| self.runner.shape()[mode]).expect("a tensor has a mode")
    }

    /// About the multiplications of one sweep.
    pub fn cost(&self, rank: usize) -> f64 {
        let (data, rank) = (self.runner.data, rank as f64);
        let entries = if data.is_sparse() { 4 * data.count() } else { data.entries() } as f64;
        2.0 * entries * if self.weighted { rank * (rank + 3.0) / 2.0 + 10.0 } else { rank + 4.0 }
    }

    /// The modes that share a pass.
    fn groups(&self, rank: usize) -> Vec<Vec<usize>> {
        let (shape, inner) = (self.runner.shape(), self.inner());
        let groups: Vec<Vec<usize>> = if self.weighted {
            let leading = (0..shape.len()).filter(|&mode| mode != inner);
            let summary = leading.clone().map(|mode| shape[mode]).product::<usize>().saturating_mul(rank * rank / 2);
            let shared = summary <= self.runner.data.count().max(1 << 18);
            let leading = if shared { vec![leading.collect()] } else { leading.map(|mode| vec![mode]).collect() };
            [leading, vec![vec![inner]]].concat()
        } else {
            vec![(0..balanced_split(shape)).collect(), (balanced_split(shape)..shape.len()).collect()]
        };
        // Where summaries travel or are recorded, large ones cost more than the passes that they save.
        let (data, width) = (self.runner.data, if self.weighted { rank * (rank + 3) / 2 } else { rank });
        let room = if data.is_in_memory() { usize::MAX } else { data.room().min(data.entries() / 1024).max(1 << 16) };
        let large = |group: &[usize]| {
            group.iter().fold(width, |product, &mode| product.saturating_mul(shape[mode])) > room
                || data.long_mode().is_some_and(|long| group.contains(&long))
        };
        let split = |group: Vec<usize>| {
            if large(&group) { group.into_iter().map(|mode| vec![mode]).collect() } else { vec![group] }
        };
        groups.into_iter().filter(|group| !group.is_empty()).flat_map(split).collect()
    }

    pub fn reweigh(&mut self, factors: &Factors, spread: Spread, observer: &mut dyn Observer) -> Result<SpreadSums> {
        let pass =
            Reweigh { factors: factors.iter().map(|factor| cast(factor)).collect(), inner: self.inner(), spread };
        self.runner.run(&pass, observer)
    }

    /// Updates each factor in turn, with `ridge` times the squares of its entries added to the loss.
    pub fn sweep(&mut self, factors: &mut Factors, ridge: f64, observer: &mut dyn Observer) -> Result<Swept> {
        let (rank, mut swept) = (factors[0].ncols(), Swept::default());
        for group in &self.groups(rank) {
            let narrow: Vec<Array2<T>> = factors.iter().map(|factor| cast(factor)).collect();
            let (rights, normals, squares) = if self.weighted {
                // A mode of the group is not contracted in this pass, so it needs no pairs.
                let needed = |(mode, factor): (usize, &Array2<T>)| {
                    if group.contains(&mode) { Array2::zeros((0, rank * (rank + 1) / 2)) } else { pairs(factor) }
                };
                let pass = ContractWeighted {
                    pairs: narrow.iter().enumerate().map(needed).collect(),
                    factors: narrow,
                    group: group.clone(),
                    inner: self.inner(),
                };
                let ((rights, normals), squares) = self.runner.run(&pass, observer)?;
                (rights.into_array(), Some(normals.into_array()), squares)
            } else {
                (
                    self.runner.run(&Contract { factors: narrow, group: group.clone() }, observer)?.into_array(),
                    None,
                    self.runner.norm().powi(2),
                )
            };
            for &mode in group {
                let reduced = |partial: &ArrayD<T>, columns: fn(&Array2<T>) -> Array2<T>| {
                    let others: Vec<_> =
                        group.iter().map(|&other| (other != mode).then(|| columns(&cast(&factors[other])))).collect();
                    let reduced = reduce(partial.view(), |axis| others[axis].as_ref().map(|matrix| matrix.view()));
                    reduced.into_dimensionality::<Ix2>().expect("one mode and the columns are left")
                };
                let right: Array2<f64> = cast(&reduced(&rights, Array2::clone));
                let own = match normals.as_ref().map(|normals| reduced(normals, pairs)) {
                    Some(normals) => self.solve_each(&mut factors[mode], &right, ridge, |row, normal| {
                        unpack(normals.row(row), normal)
                    })?,
                    None => self.solve_shared(factors, mode, &right, ridge)?,
                };
                swept = Swept { left: (squares + own.left).max(0.0), moved: swept.moved + own.moved };
            }
        }
        Ok(swept)
    }

    /// All rows have one normal matrix. `left` lacks the data's own sum of squares.
    fn solve_shared(&self, factors: &mut Factors, mode: usize, right: &Array2<f64>, ridge: f64) -> Result<Swept> {
        let others = factors.iter().enumerate().filter(|&(other, _)| other != mode);
        let normal = others
            .fold(Array2::ones((right.ncols(), right.ncols())), |product, (_, factor)| product * gram(&factor.t()));
        let factor = &mut factors[mode];
        if self.nonnegative {
            return self.solve_each(factor, right, ridge, |_, own| own.assign(&normal));
        }
        let damping = damping::<T>(normal.view());
        let mut solved = right + &*factor * damping;
        Cholesky::ridged(&normal, ridge + damping)?.solve_rows(solved.view_mut());
        let step = std::mem::replace(factor, solved) - &*factor;
        let inner = |a: &Array2<f64>, b: &Array2<f64>| crate::tensor::inner(a, b);
        Ok(Swept {
            left: inner(factor, &multiply(factor, &normal))? - 2.0 * inner(factor, right)?,
            moved: inner(&step, &multiply(&step, &normal))?,
        })
    }

    /// Each row has the normal matrix that `fill` writes.
    fn solve_each(
        &self,
        factor: &mut Array2<f64>,
        right: &Array2<f64>,
        ridge: f64,
        fill: impl Fn(usize, &mut Array2<f64>) + Sync,
    ) -> Result<Swept> {
        let (rank, nonnegative) = (factor.ncols(), self.nonnegative);
        let batch = (1usize << 14).div_ceil(rank * rank + 256);
        let solve = |(number, mut rows): (usize, ArrayViewMut2<f64>)| -> Result<Swept> {
            let (mut normal, mut swept) = (Array2::zeros((rank, rank)), Swept::default());
            for (position, (mut row, right)) in
                rows.rows_mut().into_iter().zip(right.slice(s![number * batch.., ..]).rows()).enumerate()
            {
                fill(number * batch + position, &mut normal);
                let (before, damping, mut ridged) = (row.to_owned(), damping::<T>(normal.view()), normal.clone());
                ridged.diag_mut().mapv_inplace(|value| value + ridge + damping);
                solve_row(ridged.view(), (&right + &before * damping).view(), row.view_mut(), nonnegative)?;
                let step = before - &row;
                swept.left += row.dot(&normal.dot(&row)) - 2.0 * row.dot(&right);
                swept.moved += step.dot(&normal.dot(&step));
            }
            Ok(swept)
        };
        let mut batches = threads::collect(factor.axis_chunks_iter_mut(Axis(0), batch).enumerate(), solve).into_iter();
        batches.try_fold(Swept::default(), |sum, own| {
            own.map(|own| Swept { left: sum.left + own.left, moved: sum.moved + own.moved })
        })
    }
}

/// A pull towards the present row, just above rounding. It moves no fixed point, and keeps singular equations from amplifying noise.
fn damping<T: Real>(normal: ArrayView2<f64>) -> f64 {
    (1e-12f64).max(4.0 * T::EPSILON) * normal.diag().fold(0.0, |largest: f64, &value| largest.max(value))
}
