//! The passes of alternating least squares.
//!
//! A pass contracts the data with the Khatri-Rao product of all modes outside one group. Every mode of the group
//! is then updated from that result, so a sweep takes two passes whatever the order (a dimension tree).

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, Zip, s};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use crate::score::{Spread, SpreadSums};
use crate::tensor::pass::{Block, Cut, Pass, Patch, State};
use crate::tensor::product::{times, times_each};
use crate::tensor::tile::{tile_order, with_scratch};
use crate::tensor::{Cp, Factored, column_products, reshaped};

/// An entry that misses by this many spreads has a quarter of the weight.
const TOLERATED: f32 = 6.0;

fn rows<'a, T: Real>(matrices: &'a [Array2<T>], block: &Block<T>, mode: usize) -> ArrayView2<'a, T> {
    matrices[mode].slice(s![block.ranges[mode].clone(), ..])
}

fn khatri_rao<T: Real>(matrices: &[Array2<T>], block: &Block<T>, modes: &[usize]) -> Array2<T> {
    column_products(modes.iter().map(|&mode| rows(matrices, block, mode)), matrices[0].ncols())
}

/// A matrix whose rows run over `modes` of the block, with those modes as axes again.
fn spread_out<T: Real>(matrix: Array2<T>, block: &Block<T>, modes: &[usize]) -> ArrayD<T> {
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
        let (mut shape, columns, matrix) = (reduced.shape().to_vec(), matrix.ncols(), matrix.as_standard_layout());
        let (size, inner) = (shape.remove(axis), shape[axis..].iter().product::<usize>());
        let (entries, mut out) = (polyad_linalg::elements(reduced.view()), ArrayD::zeros(shape));
        let (sums, weights) = (out.as_slice_mut().expect("just made"), matrix.as_slice().expect("in standard layout"));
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
pub struct Contract<T> {
    pub factors: Vec<Array2<T>>,
    pub group: Vec<usize>,
}

impl<T: Real> Pass<T> for Contract<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        Cut::Long(vec![self.first()])
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let (first, order) = (self.first(), tile_order(self.factors.len(), self.first()));
        let partial =
            times(block.values().view(), rows(&self.factors, block, first).t(), first).permuted_axes(&order[..]);
        let other = |axis: usize| (!self.group.contains(&order[axis])).then(|| rows(&self.factors, block, order[axis]));
        let partial = if self.group.len() + 1 == order.len() { partial } else { reduce(partial.view(), other) };
        Patch::new(block, partial, |axis| self.group.get(axis).copied())
    }
}

impl<T> Contract<T> {
    /// The longest mode outside the group. It is contracted by a matrix product, which leaves little for the others.
    fn first(&self) -> usize {
        let others = (0..self.factors.len()).filter(|mode| !self.group.contains(mode));
        others.max_by_key(|&mode| self.factors[mode].nrows()).expect("a group is not all modes")
    }
}

/// Data with holes or weights W. Contracts W ⊙ X with the factors, and W with the products of pairs of their
/// columns, which gives every row its own normal equations. The group is the inner mode, or does not hold it.
#[derive(Serialize, Deserialize)]
pub struct ContractWeighted<T> {
    pub factors: Vec<Array2<T>>,
    pub pairs: Vec<Array2<T>>,
    pub group: Vec<usize>,
    pub inner: usize,
}

impl<T: Real> Pass<T> for ContractWeighted<T> {
    /// The right-hand sides, the packed normal matrices, and Σ W ⊙ X².
    type Summary = ((Patch<T>, Patch<T>), f64);

    fn cut(&self) -> Cut {
        Cut::Tiles(self.inner)
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Self::Summary {
        let (tile, weights) = state.open(block, self.inner);
        if weights.is_empty() {
            weights.extend(tile.values.iter().map(|value| f32::from(!value.is_nan())));
        }
        let leading = &tile_order(self.factors.len(), self.inner)[..self.factors.len() - 1];
        let contract = |entries: &[T], columns: &[Array2<T>]| {
            let partial = if self.group == [self.inner] {
                spread_out(tile.transposed_times(entries, &khatri_rao(columns, block, leading)), block, &self.group)
            } else {
                let partial = spread_out(tile.times(entries, &rows(columns, block, self.inner)), block, leading);
                let other =
                    |axis: usize| (!self.group.contains(&leading[axis])).then(|| rows(columns, block, leading[axis]));
                if self.group == leading { partial } else { reduce(partial.view(), other) }
            };
            Patch::new(block, partial, |axis| self.group.get(axis).copied())
        };
        with_scratch(|entries: &mut Vec<T>| {
            entries.clear();
            entries.extend(weights.iter().map(|&weight| T::of(weight.into())));
            let normals = contract(entries, &self.pairs);
            let squares = fused::weigh(entries, &tile.values);
            ((contract(entries, &self.factors), normals), squares)
        })
    }
}

/// Sets each entry's weight from how far it is from the model (Geman and McClure's loss).
#[derive(Serialize, Deserialize)]
pub struct Reweigh<T> {
    pub factors: Vec<Array2<T>>,
    pub inner: usize,
    pub spread: Spread,
}

impl<T: Real> Pass<T> for Reweigh<T> {
    type Summary = SpreadSums;

    fn cut(&self) -> Cut {
        Cut::Tiles(self.inner)
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> SpreadSums {
        let (tile, weights) = state.open(block, self.inner);
        let leading = &tile_order(self.factors.len(), self.inner)[..self.factors.len() - 1];
        weights.resize(tile.values.len(), 0.0);
        let sums = with_scratch(|fitted: &mut Vec<T>| {
            tile.fitted(&khatri_rao(&self.factors, block, leading), &rows(&self.factors, block, self.inner), fitted);
            self.spread.measure(&tile.values, fitted, weights)
        });
        // A hole has no weight; nor has a miss so far out that its weight would underflow.
        fused::vectorized(
            #[inline(always)]
            || {
                for miss in weights.iter_mut() {
                    let root = 1.0 / (1.0 + *miss * *miss * (1.0 / (TOLERATED * TOLERATED)));
                    *miss = if *miss < 1e8 { root * root } else { 0.0 };
                }
            },
        );
        sums
    }

    fn sets_state(&self) -> bool {
        true
    }
}

/// The model's residual, zero in holes and beyond a limit, times one matrix in each mode.
#[derive(Serialize, Deserialize)]
pub struct ProjectResidual<T> {
    pub model: Cp<T>,
    pub limit: Option<Spread>,
    pub matrices: Vec<Array2<T>>,
}

impl<T: Real> Pass<T> for ProjectResidual<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let mut residual = self.model.block(&block.ranges);
        Zip::from(&mut residual).and(&block.values()).for_each(|fitted, &value| {
            let wild = self.limit.is_some_and(|limit| limit.is_exceeded(value.wide(), fitted.wide()));
            *fitted = if wild { T::zero() } else { fused::or_zero(value - *fitted) };
        });
        let projected = times_each(residual.view(), |mode| Some(rows(&self.matrices, block, mode).reversed_axes()));
        Patch::new(block, projected.into_owned(), |_| None)
    }
}
