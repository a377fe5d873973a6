//! Riemannian steps on the manifold of tensors of one multilinear rank: tangents, retraction and vector transport.
//!
//! Fits with holes or outliers cannot take an SVD of their data. Each iteration instead finds a correction D on
//! the observed entries, keeps the part of D that is tangent to the current model, and retracts along it
//! (Kressner, Steinlechner and Vandereycken 2014). That is one warm-started HOOI sweep on L + D, with all modes
//! updated from a single pass.

use ndarray::{Array1, Array2, ArrayD, Axis, concatenate};
use polyad_linalg::{Real, Write, cast, fused, left_singular, multiply, multiply_into, orthonormalize};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::hooi::Hooi;
use super::spectrum::sparse_mode_basis;
use crate::Result;
use crate::decompose::passes::{matrix, project};
use crate::decompose::rank::{Ranks, truncating};
use crate::decompose::start::Given;
use crate::solve::Observer;
use crate::tensor::entries::{Entries, converted};
use crate::tensor::pass::{Block, Cut, Merge, Pass, Patch, State};
use crate::tensor::product::{times, times_each};
use crate::tensor::runner::Runner;
use crate::tensor::tile::{Tile, tile_order, with_scratch};
use crate::tensor::{Absent, Factored, Totals, Tucker, cells, norm, reshaped, unfolded};

/// A shrunk component keeps this share of its size, so that its direction can go on improving.
const DORMANT: f64 = 1e-4;
/// If under this share is observed, and no mode is longer than this, the start takes a Gram matrix of each mode.
const FEW_ENTRIES: f64 = 0.25;
const SHORT_MODE: usize = 400;
/// Noise is never credited with more than this share of the singular value that a real component would have.
const OF_REAL_COMPONENT: f64 = 0.25;
/// A slice of the core below this share of the largest is zero to rounding.
const NEGLIGIBLE: f64 = 1e-14;

/// How a loss turns the model's values on a tile into the correction D.
pub trait Correction<T: Real>: Clone + Serialize + DeserializeOwned + Sync {
    type Sums: Merge + Serialize + DeserializeOwned + Send;
    /// Whether it uses `kept`.
    const KEEPS: bool;

    /// Replaces `fitted` by D. `kept` lasts from one pass to the next.
    fn correct(&self, tile: &Tile<T>, kept: &mut Vec<f32>, fitted: &mut [T]) -> Self::Sums;

    /// Counts squared residuals at absent zeros. Only least squares is fitted to those.
    fn add_squares(_: &mut Self::Sums, _: f64) {}
}

/// Finds D block by block, and sums its products with the model.
#[derive(Serialize, Deserialize)]
pub struct TangentPass<T, C> {
    /// The model with its modes in tile order.
    model: Tucker<T>,
    order: Vec<usize>,
    correction: C,
}

impl<T: Real, C: Correction<T>> Pass<T> for TangentPass<T, C> {
    /// D times all factors; for each factor, D times the rest of the model; and the correction's sums.
    type Summary = ((Patch<T>, Vec<Option<Patch<T>>>), C::Sums);

    fn cut(&self) -> Cut {
        Cut::Tiles(self.order[self.order.len() - 1])
    }

    fn sets_state(&self) -> bool {
        C::KEEPS
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Self::Summary {
        let model = &self.model;
        let last = self.order.len() - 1;
        let ranges: Vec<_> = self.order.iter().map(|&mode| block.ranges[mode].clone()).collect();
        let core = model.core_within(&ranges);
        let right = model.rows(last, &ranges).expect("the inner mode has a factor");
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
            let rows = leading(axis)?;
            let partial = without(axis);
            projected.get_or_insert_with(|| times(partial.view(), rows.t(), axis));
            Some(share(axis, multiply(&unfolded(partial.view(), axis), &unfolded(core.view(), axis).t())))
        };
        let mut factors: Vec<_> = (0..last).map(&mut factor_share).collect();
        factors.push(Some(share(last, along_last)));
        let whole = |axis: usize| model.factors[axis].is_none().then_some(self.order[axis]);
        ((Patch::new(block, projected.unwrap_or(across), whole), factors), sums)
    }

    /// Where absent cells are zero, D is minus the model there. The caller subtracts the whole model, so the listed
    /// entries add it back.
    fn map_sparse(&self, entries: &Entries, state: &mut State<T>) -> Self::Summary {
        let axes = crate::tensor::inverse_order(&self.order);
        let factors = axes.iter().map(|&axis| self.model.factors[axis].clone()).collect();
        let model = Tucker { core: self.model.core.clone().permuted_axes(&axes[..]), factors };
        let fitted = entries.tucker_values(&model);
        let mut correction: Vec<T> = converted(&fitted);
        let mut sums = self.correction.correct(&Tile::of_entries(entries), state.kept(), &mut correction);
        let mut correction: Vec<f64> = converted(&correction);
        if entries.absent == Absent::Zero {
            fused::add_scaled(&mut correction, 1.0, &fitted);
            C::add_squares(&mut sums, -Totals::of(&fitted).squares);
        }
        let Tucker { core, mut factors } = entries.tucker_gradient(&correction, &model, |_| true);
        let shares = self.order.iter().map(|&mode| Some(Patch::whole(factors[mode].take()?.into_dyn())));
        ((Patch::whole(core.permuted_axes(&self.order[..])), shares.collect()), sums)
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
}

/// A Tucker model whose core has orthogonal slices along every mode that has a factor.
pub struct Point {
    pub model: Tucker<f64>,
    /// For each mode with a factor, the norms of those slices.
    sizes: Vec<Array1<f64>>,
    /// For each mode, whether its factor must keep its span.
    fixed: Vec<bool>,
}

/// Where a step led.
pub struct Retraction {
    pub to: Point,
    /// For each mode, the new factor's transpose times the old.
    overlaps: Vec<Option<Array2<f64>>>,
}

impl Retraction {
    fn turned(&self, core: &ArrayD<f64>) -> ArrayD<f64> {
        times_each(core.view(), |mode| self.overlaps[mode].as_ref().map(|overlap| overlap.view())).into_owned()
    }

    /// Vector transport: the same direction, in the coordinates of the new point.
    pub fn transport(&self, direction: &Tangent) -> Tangent {
        let part = |(part, overlap): (&Option<Array2<f64>>, &Option<Array2<f64>>)| {
            Some(multiply(part.as_ref()?, &overlap.as_ref()?.t()))
        };
        Tangent {
            core: self.turned(&direction.core),
            factors: direction.factors.iter().zip(&self.overlaps).map(part).collect(),
        }
    }

    /// The change of the model since `from`, as a direction at the new point.
    pub fn displacement(&self, from: &Point) -> Tangent {
        let part = |mode: usize| {
            let overlap = self.overlaps[mode].as_ref()?;
            let left_behind = multiply(&self.to.model.factor(mode)?, overlap) - from.model.factor(mode)?;
            Some(multiply(&left_behind, &(overlap * &from.sizes[mode]).t()))
        };
        Tangent {
            core: &self.to.model.core - self.turned(&from.model.core),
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
    /// The caller's model if it is whole. Otherwise the least-squares fit, within the caller's factors, to the data with
    /// holes as zeros and values clipped to `limit`, made up for the holes.
    pub fn start<T: Real>(
        runner: &Runner<T>,
        ranks: &Ranks,
        given: &Given,
        limit: f64,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let data = runner.data;
        let is_whole = ranks.iter().zip(&given.factors).all(|(rank, factor)| rank.is_none() || factor.is_some());
        if let Some(core) = given.core.as_ref().filter(|_| is_whole) {
            let model = Tucker { core: core * runner.reading.scale, factors: given.factors.clone() };
            return Self::new(model.orthonormalized()?, given);
        }
        let ranks = truncating(ranks, data.shape());
        let filled = &mut runner.filled(limit);
        let is_short = ranks.iter().zip(data.shape()).all(|(rank, &size)| rank.is_none() || size <= SHORT_MODE);
        let by_gram_matrices = is_short && data.is_in_memory() && data.fraction() < FEW_ENTRIES;
        let compressed =
            (!by_gram_matrices && !is_whole).then(|| Hooi::compress(filled, &ranks, seed, observer)).transpose()?;
        let mut model = match compressed {
            Some(model) if given.is_empty() => model,
            _ => {
                let mut basis = |mode: usize, rank: usize| match (&given.factors[mode], &compressed) {
                    (Some(factor), _) => Ok(Some(orthonormalize(factor)?)),
                    (None, Some(model)) => Ok(model.factors[mode].clone()),
                    (None, None) => sparse_mode_basis(filled, mode, rank, observer).map(Some),
                };
                let factors =
                    ranks.iter().enumerate().map(|(mode, rank)| rank.map_or(Ok(None), |rank| basis(mode, rank)));
                let factors: Vec<_> = factors.collect::<Result<_>>()?;
                Tucker { core: cast(&project(filled, |mode| factors[mode].as_ref(), observer)?), factors }
            }
        };
        model.core /= data.fraction();
        Self::new(model, given)
    }

    /// A model whose factors are orthonormal, as a point.
    pub fn new(mut model: Tucker<f64>, given: &Given) -> Result<Self> {
        if model.factored_modes().is_empty() {
            // Tiles lie along a mode that has a factor.
            let shape = model.shape();
            let shortest = (0..shape.len()).min_by_key(|&mode| shape[mode]).expect("a tensor has a mode");
            model.factors[shortest] = Some(Array2::eye(shape[shortest]));
        }
        Ok(Self::aligned(model, given.fixed.iter().map(|own| !own.is_empty()).collect())?.0)
    }

    pub fn shrunk(mut self, shrink: Shrink) -> Result<Self> {
        shrink.apply(&mut self.model)?;
        Ok(Self::aligned(self.model, self.fixed)?.0)
    }

    /// `model` as a point, and the rotation of each mode that this took.
    fn aligned(mut model: Tucker<f64>, fixed: Vec<bool>) -> Result<(Self, Vec<Option<Array2<f64>>>)> {
        let order = model.factors.len();
        let mut sizes = vec![Array1::zeros(0); order];
        let mut rotations = vec![None; order];
        for mode in model.factored_modes() {
            let turn = model.align(mode, usize::MAX)?;
            sizes[mode] = turn.values;
            rotations[mode] = Some(turn.vectors);
        }
        Ok((Self { model, sizes, fixed }, rotations))
    }

    /// About the largest singular value that the model could find in noise of unit size on a `fraction` of the
    /// entries; but well below what a real component of such entries would give, which matters in small problems.
    pub fn noise_gain(&self, fraction: f64) -> f64 {
        let whole = self.model.core.shape().iter().zip(&self.model.factors).filter(|(_, factor)| factor.is_none());
        let whole = whole.map(|(&size, _)| size as f64).product::<f64>();
        let factored = self.model.factors.iter().flatten().map(|factor| (factor.nrows() as f64).sqrt()).sum::<f64>();
        let gain = (factored + if whole > 1.0 { whole.sqrt() } else { 0.0 }) * fraction.sqrt();
        let entries = cells(&self.model.shape());
        gain.min(OF_REAL_COMPONENT * fraction * entries.sqrt())
    }

    fn inverse_sizes(&self, mode: usize) -> Array1<f64> {
        let sizes = &self.sizes[mode];
        sizes.mapv(|size| if size > NEGLIGIBLE * sizes[0] && size.is_normal() { size.recip() } else { 0.0 })
    }

    /// One pass: the tangent part of the correction D, and the sums gathered with it.
    pub fn tangent_of<T: Real, C: Correction<T>>(
        &self,
        runner: &mut Runner<T>,
        correction: &C,
        observer: &mut dyn Observer,
    ) -> Result<(Tangent, C::Sums)> {
        let inner = self.model.factored_modes().into_iter().max_by_key(|&mode| runner.shape()[mode]);
        let order = tile_order(self.sizes.len(), inner.expect("a point has a factor"));
        let core = cast(&self.model.core.view().permuted_axes(&order[..]).as_standard_layout());
        let factors = order.iter().map(|&mode| self.model.factor(mode).map(|factor| cast(&factor))).collect();
        let pass = TangentPass { model: Tucker { core, factors }, order, correction: correction.clone() };
        let ((core, products), mut sums) = runner.run(&pass, observer)?;

        let axes = crate::tensor::inverse_order(&pass.order);
        let mut products = products;
        let part = |(mode, &axis): (usize, &usize)| Some(matrix(products[axis].take()?) * self.inverse_sizes(mode));
        let factors = axes.iter().enumerate().map(part).collect();
        let mut core: ArrayD<f64> = cast(&core.into_array().permuted_axes(axes));
        if runner.data.has_absent_zeros() {
            // The model's own tangent is its core.
            core -= &self.model.core;
            C::add_squares(&mut sums, norm(&self.model.core).powi(2));
        }
        Ok((self.tangential(Tangent { core, factors }), sums))
    }

    /// `direction` with each factor's part made orthogonal to that factor, or zero if the factor is fixed.
    pub fn tangential(&self, mut direction: Tangent) -> Tangent {
        for (mode, part) in direction.factors.iter_mut().enumerate() {
            let (Some(part), Some(factor)) = (part, self.model.factor(mode)) else { continue };
            if self.fixed[mode] {
                part.fill(0.0);
            } else {
                let inside = -multiply(&factor.t(), part);
                multiply_into(part.view_mut(), &factor, &inside, Write::Add);
            }
        }
        direction
    }

    /// This point plus `step` exactly, which takes twice the ranks.
    pub fn plus(&self, step: &Tangent) -> Tucker<f64> {
        let ranks = self.model.core.shape();
        let doubled = |mode: usize| if step.factors[mode].is_some() { 2 * ranks[mode] } else { ranks[mode] };
        let mut core = ArrayD::zeros((0..ranks.len()).map(doubled).collect::<Vec<_>>());
        let mut put = |shifted: Option<usize>, block: ArrayD<f64>| {
            let range = |mode: usize| if shifted == Some(mode) { ranks[mode]..2 * ranks[mode] } else { 0..ranks[mode] };
            core.slice_each_axis_mut(|axis| range(axis.axis.index()).into()).assign(&block);
        };
        put(None, &self.model.core + &step.core);
        for mode in self.model.factored_modes() {
            put(Some(mode), times(self.model.core.view(), Array2::from_diag(&self.inverse_sizes(mode)).view(), mode));
        }
        let joined = |mode: usize| Some(concatenate![Axis(1), self.model.factor(mode)?, *step.factors[mode].as_ref()?]);
        Tucker { core, factors: (0..ranks.len()).map(joined).collect() }
    }

    /// The retraction: the point of the same ranks that is near this one plus `step`.
    pub fn retract(&self, step: &Tangent, shrink: Shrink) -> Result<Retraction> {
        let stepped = &self.model.core + &step.core;
        let mut core = stepped.clone();
        let mut old_core = self.model.core.clone();
        let mut factors = vec![None; self.sizes.len()];
        let mut overlaps = vec![None; self.sizes.len()];
        for (mode, part) in step.factors.iter().enumerate() {
            let (Some(part), Some(old)) = (part, self.model.factor(mode)) else { continue };
            let inverse = self.inverse_sizes(mode);
            let inside =
                multiply(&unfolded(stepped.view(), mode), &unfolded(self.model.core.view(), mode).t()) * &inverse;
            let basis =
                if self.fixed[mode] { old.to_owned() } else { orthonormalize(&(multiply(&old, &inside) + part))? };
            let overlap = multiply(&basis.t(), &old);
            let outside = multiply(&basis.t(), part) * &inverse;
            core = times(core.view(), overlap.view(), mode) + times(old_core.view(), outside.view(), mode);
            old_core = times(old_core.view(), overlap.view(), mode);
            factors[mode] = Some(basis);
            overlaps[mode] = Some(overlap);
        }
        let mut model = Tucker { core, factors };
        shrink.apply(&mut model)?;
        let (to, rotations) = Self::aligned(model, self.fixed.clone())?;
        let turn = |(overlap, turn): (Option<Array2<f64>>, Option<Array2<f64>>)| Some(multiply(&turn?.t(), &overlap?));
        Ok(Retraction { to, overlaps: overlaps.into_iter().zip(rotations).map(turn).collect() })
    }
}
