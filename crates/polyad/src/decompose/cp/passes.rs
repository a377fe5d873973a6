//! The passes of alternating least squares.
//!
//! The matricised tensor times Khatri-Rao product (MTTKRP) gives a factor its right-hand sides. A pass contracts the
//! data with all modes outside one group. Every mode of the group then finishes its MTTKRP from that result, so a sweep
//! takes two passes whatever the order (a dimension tree).

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, Zip, s};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use crate::score::{RunningScale, ScaleSums};
use crate::solve::Loss;
use crate::solve::loss::linearize;
use crate::tensor::entries::{Entries, converted};
use crate::tensor::pass::{Block, Cut, Pass, Patch, State};
use crate::tensor::product::{times, times_each};
use crate::tensor::tile::{Tile, tile_order, with_scratch};
use crate::tensor::{Absent, Cp, Factored, Totals, column_products, reshaped};

/// Geman and McClure's weight is a quarter at this many scales. It was tuned on planted outliers, and the second, for
/// skewed noise, on planted rainfall.
const TOLERATED: f32 = 6.0;
const TOLERATED_IF_SKEWED: f32 = 24.0;
/// Under a skewed noise law any weight below 1 biases the mean, so residuals within this many scales keep all of it.
const UNTOUCHED: f32 = 2.5;
/// Beyond this many scales, a weight would underflow.
const WEIGHTLESS: f32 = 1e8;

fn rows<'a, T: Real>(matrices: &'a [Array2<T>], block: &Block<T>, mode: usize) -> ArrayView2<'a, T> {
    matrices[mode].slice(s![block.ranges[mode].clone(), ..])
}

fn khatri_rao<T: Real>(matrices: &[Array2<T>], block: &Block<T>, modes: &[usize]) -> Array2<T> {
    column_products(modes.iter().map(|&mode| rows(matrices, block, mode)), matrices[0].ncols())
}

/// A matrix whose rows run over `modes` of the block, with those modes as axes again.
fn unflattened<T: Real>(matrix: Array2<T>, block: &Block<T>, modes: &[usize]) -> ArrayD<T> {
    let shape: Vec<usize> = modes.iter().map(|&mode| block.ranges[mode].len()).chain([matrix.ncols()]).collect();
    reshaped(
        if matrix.is_standard_layout() {
            matrix
        } else {
            polyad_linalg::ordered(matrix.view().into_dyn()).into_dimensionality().expect("a matrix")
        },
        shape,
    )
}

/// Sums `partial`, whose last axis is the columns, against one matrix along each axis that has one.
pub fn reduce<'a, T: Real>(partial: ArrayViewD<T>, matrix: impl Fn(usize) -> Option<ArrayView2<'a, T>>) -> ArrayD<T> {
    let mut reduced = ndarray::CowArray::from(partial);
    for (axis, matrix) in (0..reduced.ndim() - 1).rev().filter_map(|axis| Some((axis, matrix(axis)?))) {
        let mut shape = reduced.shape().to_vec();
        let columns = matrix.ncols();
        let matrix = matrix.as_standard_layout();
        let size = shape.remove(axis);
        let inner = shape[axis..].iter().product::<usize>();
        let entries = polyad_linalg::elements(reduced.view());
        let mut out = ArrayD::zeros(shape);
        let sums = out.as_slice_mut().expect("just made");
        let weights = matrix.as_slice().expect("in standard layout");
        fused::vectorized(
            #[inline(always)]
            || {
                for (sums, slab) in sums.chunks_exact_mut(inner).zip(entries.chunks_exact(size * inner)) {
                    for (entries, weights) in slab.chunks_exact(inner).zip(weights.chunks_exact(columns)) {
                        for (sums, entries) in sums.chunks_exact_mut(columns).zip(entries.chunks_exact(columns)) {
                            for ((sum, &entry), &weight) in sums.iter_mut().zip(entries).zip(weights) {
                                *sum += entry * weight;
                            }
                        }
                    }
                }
            },
        );
        drop(entries);
        reduced = out.into();
    }
    reduced.into_owned()
}

/// Complete data, as it lies. The summary has the modes of the group, in order, and then the components.
#[derive(Serialize, Deserialize)]
pub struct Mttkrp<T> {
    pub factors: Vec<Array2<T>>,
    pub group: Vec<usize>,
}

impl<T: Real> Pass<T> for Mttkrp<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        Cut::Long(vec![self.first()])
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let first = self.first();
        let order = tile_order(self.factors.len(), self.first());
        let partial =
            times(block.values().view(), rows(&self.factors, block, first).t(), first).permuted_axes(&order[..]);
        let other = |axis: usize| (!self.group.contains(&order[axis])).then(|| rows(&self.factors, block, order[axis]));
        let partial = if self.group.len() + 1 == order.len() { partial } else { reduce(partial.view(), other) };
        Patch::new(block, partial, |axis| self.group.get(axis).copied())
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Patch<T> {
        entries.mttkrp(&entries.values(), &self.factors, &self.group)
    }
}

impl<T> Mttkrp<T> {
    /// The longest mode outside the group. It is contracted by a matrix product, which leaves little for the others.
    fn first(&self) -> usize {
        let others = (0..self.factors.len()).filter(|mode| !self.group.contains(mode));
        others.max_by_key(|&mode| self.factors[mode].nrows()).expect("a group is not all modes")
    }
}

/// Data with holes or weights W. Contracts W ⊙ X with the factors, and W with the products of pairs of their
/// columns, which gives every row its own normal equations. The group is the inner mode, or does not hold it.
///
/// For a loss other than squares, W includes its IRLS weights, and minus its derivative takes the place of X.
///
/// Where absent cells are zero, the caller adds the terms of a tensor that is zero everywhere. Each listed entry then
/// gives only what it changes in them.
#[derive(Serialize, Deserialize)]
pub struct WeightedMttkrp<T> {
    pub factors: Vec<Array2<T>>,
    pub pairs: Vec<Array2<T>>,
    pub group: Vec<usize>,
    pub inner: usize,
    pub loss: Loss,
    /// The standard deviation of the noise, for Huber's loss.
    pub deviation: f64,
    /// Whether a loss other than squares is to be summed.
    pub summed: bool,
}

/// The model's values at the entries of a tile.
fn fitted<T: Real>(factors: &[Array2<T>], block: &Block<T>, tile: &Tile<T>, inner: usize, out: &mut Vec<T>) {
    let leading = &tile_order(factors.len(), inner)[..factors.len() - 1];
    tile.fitted(&khatri_rao(factors, block, leading), &rows(factors, block, inner), out);
}

impl<T: Real> Pass<T> for WeightedMttkrp<T> {
    /// The right-hand sides, the packed normal matrices, and Σ W ⊙ X² or else twice the loss.
    type Summary = ((Patch<T>, Patch<T>), f64);

    fn cut(&self) -> Cut {
        Cut::Tiles(self.inner)
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Self::Summary {
        let (tile, robust_weights) = state.open(block, self.inner);
        let leading = &tile_order(self.factors.len(), self.inner)[..self.factors.len() - 1];
        let contract = |entries: &[T], columns: &[Array2<T>]| {
            let partial = if self.group == [self.inner] {
                unflattened(tile.transposed_times(entries, &khatri_rao(columns, block, leading)), block, &self.group)
            } else {
                let partial = unflattened(tile.times(entries, &rows(columns, block, self.inner)), block, leading);
                let other =
                    |axis: usize| (!self.group.contains(&leading[axis])).then(|| rows(columns, block, leading[axis]));
                if self.group == leading { partial } else { reduce(partial.view(), other) }
            };
            Patch::new(block, partial, |axis| self.group.get(axis).copied())
        };
        with_scratch(|weights: &mut Vec<T>| {
            tile.entry_weights(robust_weights, weights);
            if self.loss.is_squares() {
                let normals = contract(weights, &self.pairs);
                let squares = fused::weigh(weights, &tile.values);
                return ((contract(weights, &self.factors), normals), squares);
            }
            with_scratch(|downhill: &mut Vec<T>| {
                fitted(&self.factors, block, tile, self.inner, downhill);
                let loss =
                    linearize(&*self.loss.entrywise(self.deviation), &tile.values, downhill, weights, self.summed);
                ((contract(downhill, &self.factors), contract(weights, &self.pairs)), 2.0 * loss)
            })
        })
    }

    fn map_sparse(&self, entries: &Entries, state: &mut State<T>) -> Self::Summary {
        let tile = Tile::<f64>::of_entries(entries);
        let at_zero = self.loss.traits().at_zero.filter(|_| entries.absent == Absent::Zero);
        let mut weights = Vec::new();
        tile.entry_weights(state.kept(), &mut weights);
        let mut right;
        let mut total;
        if self.loss.is_squares() {
            right = weights.clone();
            total = fused::weigh(&mut right, &tile.values);
        } else {
            let fitted = entries.cp_values(&self.factors);
            right = fitted.clone();
            let loss = self.loss.entrywise(self.deviation);
            total = 2.0 * linearize(&*loss, &tile.values, &mut right, &mut weights, self.summed);
            if let Some(zero) = at_zero {
                right
                    .iter_mut()
                    .zip(&fitted)
                    .for_each(|(downhill, model)| *downhill += zero.slope + zero.curvature * model);
                total -= 2.0 * zero.loss(Totals::of(&fitted));
            }
        }
        at_zero.iter().for_each(|zero| weights.iter_mut().for_each(|weight| *weight -= zero.curvature));
        (
            (entries.mttkrp(&right, &self.factors, &self.group), entries.mttkrp(&weights, &self.pairs, &self.group)),
            total,
        )
    }
}

/// Measures the residuals against a robust scale. In a robust fit, it sets the IRLS weights of Geman and McClure's loss.
#[derive(Serialize, Deserialize)]
pub struct Reweight<T> {
    pub factors: Vec<Array2<T>>,
    pub inner: usize,
    pub scale: RunningScale,
    pub loss: Loss,
    pub robust: bool,
}

impl<T: Real> Pass<T> for Reweight<T> {
    type Summary = ScaleSums;

    fn cut(&self) -> Cut {
        Cut::Tiles(self.inner)
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> ScaleSums {
        let (tile, weights) = state.open(block, self.inner);
        with_scratch(|model: &mut Vec<T>| {
            fitted(&self.factors, block, tile, self.inner, model);
            self.reweight(&tile.values, model, weights)
        })
    }

    fn map_sparse(&self, entries: &Entries, state: &mut State<T>) -> ScaleSums {
        self.reweight(&converted(&entries.values()), &mut converted(&entries.cp_values(&self.factors)), state.kept())
    }

    fn sets_state(&self) -> bool {
        self.robust
    }
}

impl<T: Real> Reweight<T> {
    fn reweight(&self, values: &[T], model: &mut [T], weights: &mut Vec<f32>) -> ScaleSums {
        let is_additive = self.loss.traits().is_additive;
        weights.resize(values.len(), 0.0);
        let sums = if is_additive {
            self.scale.measure(values, model, weights)
        } else {
            let loss = self.loss.entrywise(1.0);
            model.iter_mut().zip(values).for_each(|(own, value)| *own = T::of(loss.residual(value.wide(), own.wide())));
            self.scale.measure(model, &vec![T::zero(); model.len()], weights)
        };
        if !self.robust {
            weights.clear();
        }
        let steepness = if self.scale.is_skewed { TOLERATED_IF_SKEWED } else { TOLERATED }.powi(-2);
        let untouched = if is_additive { 0.0 } else { UNTOUCHED };
        fused::vectorized(
            #[inline(always)]
            || {
                for score in weights.iter_mut() {
                    let excess = if *score < untouched { 0.0 } else { *score - untouched };
                    let root = 1.0 / (1.0 + excess * excess * steepness);
                    // A hole has the score NaN, and so no weight.
                    *score = if *score < WEIGHTLESS { root * root } else { 0.0 };
                }
            },
        );
        sums
    }
}

/// The model's residual, zero in holes and beyond a limit, times one matrix in each mode.
#[derive(Serialize, Deserialize)]
pub struct ProjectResidual<T> {
    pub model: Cp<T>,
    pub limit: Option<RunningScale>,
    pub matrices: Vec<Array2<T>>,
}

impl<T: Real> Pass<T> for ProjectResidual<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let mut residual = self.model.block_within(&block.ranges);
        Zip::from(&mut residual).and(&block.values()).for_each(|fitted, &value| {
            let is_outlier = self.limit.is_some_and(|limit| (value - *fitted).wide().abs() > limit.at(fitted.wide()));
            *fitted = if is_outlier { T::zero() } else { fused::or_zero(value - *fitted) };
        });
        let projected = times_each(residual.view(), |mode| Some(rows(&self.matrices, block, mode).reversed_axes()));
        Patch::new(block, projected.into_owned(), |_| None)
    }
}
