//! Moving among the tensors of one multilinear rank.
//!
//! Fits with holes or outliers cannot take an SVD of their data. Each iteration instead finds a correction D on
//! the observed entries, keeps the part of D that is tangent to the current model, and moves along it
//! (Kressner, Steinlechner and Vandereycken 2014). That is one warm-started HOOI sweep on L + D, with all modes
//! updated from a single pass.

use ndarray::{Array1, Array2, ArrayD};
use polyad_linalg::{Real, Write, cast, left_singular, multiply, multiply_into, orthonormalize};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::hooi::Hooi;
use super::spectrum::sparse_mode_basis;
use crate::Result;
use crate::decompose::passes::{matrix, project};
use crate::decompose::rank::{Ranks, truncating};
use crate::solve::Observer;
use crate::tensor::pass::{Block, Cut, Merge, Pass, Patch, State};
use crate::tensor::product::{times, times_each};
use crate::tensor::runner::Runner;
use crate::tensor::tile::{Tile, tile_order, with_scratch};
use crate::tensor::{Factored, Tucker, reshaped, unfolded};

/// A shrunk component keeps this share of its size, so that its direction can go on improving.
const DORMANT: f64 = 1e-4;

/// How a loss turns the model's values on a tile into the correction D.
pub trait Correction<T: Real>: Clone + Serialize + DeserializeOwned + Sync {
    type Sums: Merge + Serialize + DeserializeOwned + Send;
    /// Whether it uses `kept`.
    const KEEPS: bool;

    /// Replaces `fitted` by D. `kept` lasts from one pass to the next.
    fn correct(&self, tile: &Tile<T>, kept: &mut Vec<f32>, fitted: &mut [T]) -> Self::Sums;
}

/// Finds D block by block, and sums its products with the model.
#[derive(Serialize, Deserialize)]
pub struct Sweep<T, C> {
    /// The model with its modes in tile order.
    model: Tucker<T>,
    order: Vec<usize>,
    correction: C,
}

impl<T: Real, C: Correction<T>> Pass<T> for Sweep<T, C> {
    /// D times all factors; for each factor, D times the rest of the model; and the correction's sums.
    type Summary = ((Patch<T>, Vec<Option<Patch<T>>>), C::Sums);

    fn cut(&self) -> Cut {
        Cut::Tiles(self.order[self.order.len() - 1])
    }

    fn sets_state(&self) -> bool {
        C::KEEPS
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Self::Summary {
        let (model, last) = (&self.model, self.order.len() - 1);
        let ranges: Vec<_> = self.order.iter().map(|&mode| block.ranges[mode].clone()).collect();
        let (core, right) =
            (model.core_within(&ranges), model.rows(last, &ranges).expect("the inner mode has a factor"));
        let leading = |axis: usize| model.rows(axis, &ranges).filter(|_| axis != last);
        let expanded = times_each(core.view(), leading);
        let left = unfolded(expanded.view(), last).reversed_axes();

        let (tile, kept) = state.open(block, self.order[last]);
        let (sums, along_last, across) = with_scratch(|correction: &mut Vec<T>| {
            tile.fitted(&left, &right, correction);
            let sums = self.correction.correct(tile, kept, correction);
            (sums, tile.transposed_times(correction, &left), tile.times(correction, &right))
        });

        let across = reshaped(across, expanded.shape());
        let without = |skipped: usize| {
            times_each(across.view(), |axis| leading(axis).filter(|_| axis != skipped).map(|rows| rows.reversed_axes()))
        };
        let share =
            |axis: usize, rows: Array2<T>| Patch::new(block, rows.into_dyn(), |k| (k == 0).then_some(self.order[axis]));
        let mut projected = None;
        let mut factor_share = |axis: usize| {
            let (rows, partial) = (leading(axis)?, without(axis));
            projected.get_or_insert_with(|| times(partial.view(), rows.t(), axis));
            Some(share(axis, multiply(&unfolded(partial.view(), axis), &unfolded(core.view(), axis).t())))
        };
        let mut factors: Vec<_> = (0..last).map(&mut factor_share).collect();
        factors.push(Some(share(last, along_last)));
        let whole = |axis: usize| model.factors[axis].is_none().then_some(self.order[axis]);
        ((Patch::new(block, projected.unwrap_or(across), whole), factors), sums)
    }
}

/// A direction at a [`Point`]: a change of the core, and for each factor a part orthogonal to it, scaled so
/// that inner products are plain sums.
#[derive(Clone)]
pub struct Tangent {
    core: ArrayD<f64>,
    pub factors: Vec<Option<Array2<f64>>>,
}

impl Tangent {
    pub fn dot(&self, other: &Self) -> f64 {
        let inner = |a, b| crate::tensor::inner(a, b).expect("tangents at one point have one shape");
        let pairs = self.factors.iter().flatten().zip(other.factors.iter().flatten());
        crate::tensor::inner(&self.core, &other.core).expect("as above") + pairs.map(|(a, b)| inner(a, b)).sum::<f64>()
    }

    pub fn norm(&self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn cosine(&self, other: &Self) -> f64 {
        self.dot(other) / (self.norm() * other.norm()).max(f64::MIN_POSITIVE)
    }

    #[must_use]
    pub fn scaled(mut self, factor: f64) -> Self {
        self.core *= factor;
        self.factors.iter_mut().flatten().for_each(|part| *part *= factor);
        self
    }

    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.core.scaled_add(factor, &other.core);
        self.factors
            .iter_mut()
            .flatten()
            .zip(other.factors.iter().flatten())
            .for_each(|(own, other)| own.scaled_add(factor, other));
    }

    /// The same direction in the coordinates of the point that `moved` reached.
    pub fn carried(&self, moved: &Move) -> Self {
        let carry = |(part, overlap): (&Option<Array2<f64>>, &Option<Array2<f64>>)| {
            Some(multiply(part.as_ref()?, &overlap.as_ref()?.t()))
        };
        Self { core: moved.carry(&self.core), factors: self.factors.iter().zip(&moved.overlaps).map(carry).collect() }
    }
}

/// A Tucker model whose core has orthogonal slices along every mode that has a factor.
pub struct Point {
    pub model: Tucker<f64>,
    /// For each mode with a factor, the norms of those slices.
    sizes: Vec<Array1<f64>>,
}

/// Where a step led.
pub struct Move {
    pub to: Point,
    /// For each mode, the new factor's transpose times the old.
    overlaps: Vec<Option<Array2<f64>>>,
}

impl Move {
    fn carry(&self, core: &ArrayD<f64>) -> ArrayD<f64> {
        times_each(core.view(), |mode| self.overlaps[mode].as_ref().map(|overlap| overlap.view())).into_owned()
    }

    /// The change of the model since `from`, as a direction at the new point.
    pub fn displacement(&self, from: &Point) -> Tangent {
        let part = |mode: usize| {
            let overlap = self.overlaps[mode].as_ref()?;
            let left_behind = multiply(&self.to.model.factor(mode)?, overlap) - from.model.factor(mode)?;
            Some(multiply(&left_behind, &(overlap * &from.sizes[mode]).t()))
        };
        Tangent {
            core: &self.to.model.core - self.carry(&from.model.core),
            factors: (0..self.overlaps.len()).map(part).collect(),
        }
    }
}

/// What happens to the singular values of the core after a step.
#[derive(Clone, Copy)]
pub enum Shrink {
    Not,
    /// σ − t: the proximal step of the nuclear norm.
    Soft(f64),
    /// σ − t²/σ: silences what is below t, and hardly touches what is well above.
    Garrote(f64),
}

impl Shrink {
    fn apply(self, model: &mut Tucker<f64>) -> Result<()> {
        let (threshold, power) = match self {
            Self::Not => return Ok(()),
            Self::Soft(threshold) => (threshold, 1),
            Self::Garrote(threshold) => (threshold, 2),
        };
        let mut modes = model.factored_modes();
        if model.core.shape().iter().enumerate().filter(|&(mode, &rank)| rank > 1 || modes.contains(&mode)).count() <= 2
        {
            // The two modes of a matrix share their singular values.
            modes.truncate(1);
        }
        for mode in modes {
            let spectrum = left_singular(&unfolded(model.core.view(), mode), usize::MAX)?;
            let kept = spectrum.values.mapv(|size| (1.0 - (threshold / size).powi(power)).max(DORMANT));
            model.core =
                times(model.core.view(), multiply(&(&spectrum.vectors * &kept), &spectrum.vectors.t()).view(), mode);
        }
        Ok(())
    }
}

impl Point {
    /// The least-squares fit to the data with holes as zeros and values clipped to `limit`, made up for the holes.
    pub fn start<T: Real>(
        runner: &Runner<T>,
        ranks: &Ranks,
        limit: f64,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let shape = runner.shape();
        let (ranks, filled) = (truncating(ranks, shape), &mut runner.filled(limit));
        // Few entries call for a Gram matrix of each mode, where the modes are short enough for that to be cheap.
        let short = ranks.iter().zip(shape).all(|(rank, &size)| rank.is_none() || size <= 400);
        let mut model = if short && runner.data.is_in_memory() && runner.data.fraction() < 0.25 {
            let basis = |(mode, rank): (usize, &Option<usize>)| {
                rank.map(|rank| sparse_mode_basis(filled, mode, rank, observer)).transpose()
            };
            let factors: Vec<_> = ranks.iter().enumerate().map(basis).collect::<Result<_>>()?;
            Tucker { core: cast(&project(filled, |mode| factors[mode].as_ref(), observer)?), factors }
        } else {
            Hooi::compress(filled, &ranks, seed, observer)?
        };
        model.core /= runner.data.fraction();
        if model.factored_modes().is_empty() {
            // Tiles lie along a mode that has a factor.
            let shortest = (0..shape.len()).min_by_key(|&mode| shape[mode]).expect("a tensor has a mode");
            model.factors[shortest] = Some(Array2::eye(shape[shortest]));
        }
        Ok(Self::aligned(model)?.0)
    }

    pub fn shrunk(mut self, shrink: Shrink) -> Result<Self> {
        shrink.apply(&mut self.model)?;
        Ok(Self::aligned(self.model)?.0)
    }

    /// `model` as a point, and the turn of each mode that this took.
    pub fn aligned(mut model: Tucker<f64>) -> Result<(Self, Vec<Option<Array2<f64>>>)> {
        let order = model.factors.len();
        let (mut sizes, mut turns) = (vec![Array1::zeros(0); order], vec![None; order]);
        for mode in model.factored_modes() {
            let turn = model.align(mode, usize::MAX)?;
            (sizes[mode], turns[mode]) = (turn.values, Some(turn.vectors));
        }
        Ok((Self { model, sizes }, turns))
    }

    /// About the largest singular value that the model could find in noise of unit size on a `fraction` of the
    /// entries; but well below what a real component of such entries would give, which matters in small problems.
    pub fn noise_gain(&self, fraction: f64) -> f64 {
        let whole = self.model.core.shape().iter().zip(&self.model.factors).filter(|(_, factor)| factor.is_none());
        let whole = whole.map(|(&size, _)| size as f64).product::<f64>();
        let factored = self.model.factors.iter().flatten().map(|factor| (factor.nrows() as f64).sqrt()).sum::<f64>();
        let feigned = (factored + if whole > 1.0 { whole.sqrt() } else { 0.0 }) * fraction.sqrt();
        let entries = self.model.shape().iter().product::<usize>() as f64;
        feigned.min(0.25 * fraction * entries.sqrt())
    }

    fn inverse_sizes(&self, mode: usize) -> Array1<f64> {
        let sizes = &self.sizes[mode];
        sizes.mapv(|size| if size > 1e-14 * sizes[0] && size.is_normal() { size.recip() } else { 0.0 })
    }

    /// One pass: the tangent part of the correction D, and the sums gathered with it.
    pub fn sweep<T: Real, C: Correction<T>>(
        &self,
        runner: &mut Runner<T>,
        correction: &C,
        observer: &mut dyn Observer,
    ) -> Result<(Tangent, C::Sums)> {
        let inner = self.model.factored_modes().into_iter().max_by_key(|&mode| runner.shape()[mode]);
        let order = tile_order(self.sizes.len(), inner.expect("a point has a factor"));
        let core = cast(&self.model.core.view().permuted_axes(&order[..]).as_standard_layout());
        let factors = order.iter().map(|&mode| self.model.factor(mode).map(|factor| cast(&factor))).collect();
        let sweep = Sweep { model: Tucker { core, factors }, order, correction: correction.clone() };
        let ((core, products), sums) = runner.run(&sweep, observer)?;

        let (axes, mut products) = (crate::tensor::inverse_order(&sweep.order), products);
        let part = |(mode, &axis): (usize, &usize)| Some(matrix(products[axis].take()?) * self.inverse_sizes(mode));
        let factors = axes.iter().enumerate().map(part).collect();
        Ok((self.tangential(Tangent { core: cast(&core.into_array().permuted_axes(axes)), factors }), sums))
    }

    /// `direction` with each factor's part made orthogonal to that factor.
    pub fn tangential(&self, mut direction: Tangent) -> Tangent {
        for (part, factor) in direction.factors.iter_mut().flatten().zip(self.model.factors.iter().flatten()) {
            let inside = -multiply(&factor.t(), part);
            multiply_into(part.view_mut(), factor, &inside, Write::Add);
        }
        direction
    }

    /// The point of the same ranks that is near this one plus `step`.
    pub fn moved(&self, step: &Tangent, shrink: Shrink) -> Result<Move> {
        let stepped = &self.model.core + &step.core;
        let (mut core, mut old_core) = (stepped.clone(), self.model.core.clone());
        let (mut factors, mut overlaps) = (vec![None; self.sizes.len()], vec![None; self.sizes.len()]);
        for (mode, part) in step.factors.iter().enumerate() {
            let (Some(part), Some(old)) = (part, self.model.factor(mode)) else { continue };
            let inverse = self.inverse_sizes(mode);
            let inside =
                multiply(&unfolded(stepped.view(), mode), &unfolded(self.model.core.view(), mode).t()) * &inverse;
            let basis = orthonormalize(&(multiply(&old, &inside) + part))?;
            let (overlap, outside) = (multiply(&basis.t(), &old), multiply(&basis.t(), part) * &inverse);
            core = times(core.view(), overlap.view(), mode) + times(old_core.view(), outside.view(), mode);
            old_core = times(old_core.view(), overlap.view(), mode);
            (factors[mode], overlaps[mode]) = (Some(basis), Some(overlap));
        }
        let mut model = Tucker { core, factors };
        shrink.apply(&mut model)?;
        let (to, turns) = Self::aligned(model)?;
        let turn = |(overlap, turn): (Option<Array2<f64>>, Option<Array2<f64>>)| Some(multiply(&turn?.t(), &overlap?));
        Ok(Move { to, overlaps: overlaps.into_iter().zip(turns).map(turn).collect() })
    }
}
