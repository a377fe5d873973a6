//! Passes: the only way in which a decomposition touches its data.
//!
//! A pass maps one block, the small factors that it carries, and that block's state to new state and a
//! summary. Summaries merge into one. A pass knows nothing of threads or of where blocks come from.

use std::ops::Range;

use ndarray::{ArrayD, ArrayViewD, CowArray, IxDyn, LinalgScalar, ShapeBuilder, Zip};
use polyad_linalg::{Real, fused, ordered, zeros};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::blocks::{Ranges, bricks, part, slabs};
use super::entries::Entries;
use super::tile::Tile;

/// Entries of a block that is read once.
const SLAB: usize = 1 << 17;
/// A block that spans modes whole is so many times as deep as it is wide, up to this depth.
const DEPTH_PER_SIDE: usize = 4;
const MOST_DEPTH: usize = 2048;

/// One sweep over the data.
pub trait Pass<T: Real>: Serialize + DeserializeOwned + Sync {
    type Summary: Merge + Serialize + DeserializeOwned + Send;

    /// The blocks that suit this pass.
    fn cut(&self) -> Cut;

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Self::Summary;

    /// The same for some entries of a sparse tensor. A pass that needs [`Cut::Whole`] has no such form.
    fn map_sparse(&self, _: &Entries, _: &mut State<T>) -> Self::Summary {
        unreachable!("only a dense array in memory is cut along whole modes")
    }

    /// Whether later passes need the state that this one leaves.
    fn sets_state(&self) -> bool {
        false
    }

    /// If this pass takes a digest of the data, what finds it in the summary. A journal is then tied to that digest.
    fn digest(&self) -> Option<fn(&Self::Summary) -> u64> {
        None
    }
}

/// What a pass needs or prefers of its blocks.
pub enum Cut {
    /// Any blocks; they are faster if long in these modes.
    Long(Vec<usize>),
    /// Blocks that span these modes whole. Only a tensor in memory has them.
    Whole(Vec<usize>),
    /// Any blocks, read as [`Tile`]s along this mode. Blocks and their state last from one such pass to the next.
    Tiles(usize),
}

impl Cut {
    pub fn long(&self) -> Vec<usize> {
        match self {
            Self::Long(modes) | Self::Whole(modes) => modes.clone(),
            Self::Tiles(inner) => vec![*inner],
        }
    }

    /// Such blocks of a tensor whose modes lie in `order`. A tile has up to `tile` entries.
    pub fn blocks(&self, shape: &[usize], order: &[usize], tile: usize) -> Vec<Ranges> {
        match self {
            Self::Long(long) => slabs(shape, order, &[], long, SLAB),
            Self::Whole(whole) => {
                // Such passes give a summary that is square in those modes; a block should outweigh it.
                let side: usize = whole.iter().map(|&mode| shape[mode]).product();
                slabs(shape, order, whole, &[], side.saturating_mul((DEPTH_PER_SIDE * side).min(MOST_DEPTH)).max(SLAB))
            }
            Self::Tiles(inner) => bricks(shape, *inner, tile),
        }
    }
}

/// What a block keeps between passes.
#[derive(Default)]
pub struct State<T> {
    /// The block laid out for iteration. It can always be made again from the data.
    tile: Option<Tile<T>>,
    /// A multiplier or a weight for each entry of the tile, or none yet. Single precision is ample for either.
    values: Vec<f32>,
}

impl<T: Real> State<T> {
    /// Lends `work` a state with these values, whose tile is not kept.
    pub fn lending<R>(values: &mut Vec<f32>, work: impl FnOnce(&mut Self) -> R) -> R {
        let mut state = Self { tile: None, values: std::mem::take(values) };
        let result = work(&mut state);
        *values = state.values;
        result
    }

    /// The values kept for the entries of a sparse block.
    pub fn kept(&mut self) -> &mut Vec<f32> {
        &mut self.values
    }

    /// The tile of `block`, made on first use, and the values kept for its entries.
    pub fn open(&mut self, block: &Block<T>, inner: usize) -> (&Tile<T>, &mut Vec<f32>) {
        (self.tile.get_or_insert_with(|| Tile::new(block, inner)), &mut self.values)
    }
}

/// How a block's values are presented.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// A power of two that brings the values near one.
    pub scale: f64,
    /// If set, holes read as zero and scaled values are clipped to this size.
    pub filled: Option<f64>,
}

impl Reading {
    /// The values as they are stored.
    pub const PLAIN: Self = Self { scale: 1.0, filled: None };
}

/// A block of the data, as it is stored.
pub struct Block<'a, T> {
    /// The shape of the whole tensor.
    pub shape: &'a [usize],
    pub ranges: Ranges,
    pub stored: ArrayViewD<'a, T>,
    pub mask: Option<ArrayViewD<'a, bool>>,
    pub weights: Option<ArrayViewD<'a, T>>,
    /// The root mean square of the positive weights of the whole tensor.
    pub weight_unit: f64,
    pub reading: Reading,
}

impl<T: Real> Block<'_, T> {
    /// The values in the solver's units, with NaN in every hole. They are copied only if they must change.
    pub fn values(&self) -> CowArray<'_, T, IxDyn> {
        let Reading { scale, filled } = self.reading;
        if scale == 1.0 && filled.is_none() && self.mask.is_none() && self.weights.is_none() {
            return self.stored.view().into();
        }
        let order = super::memory_order(&self.stored);
        let mut values = ordered(self.stored.view().permuted_axes(&order[..]));
        if let Some(mask) = &self.mask {
            let mask = mask.view().permuted_axes(&order[..]);
            Zip::from(&mut values).and(mask).for_each(|value, &seen| *value = if seen { *value } else { T::nan() });
        }
        if let Some(weights) = &self.weights {
            let weights = weights.view().permuted_axes(&order[..]);
            Zip::from(&mut values)
                .and(weights)
                .for_each(|value, &weight| *value = if weight > T::zero() { *value } else { T::nan() });
        }
        let entries = values.as_slice_mut().expect("just made");
        fused::vectorized(
            #[inline(always)]
            || match filled {
                Some(limit) => entries
                    .iter_mut()
                    .for_each(|value| *value = T::of(fused::clip(fused::or_zero(value.wide()) * scale, limit))),
                None if scale != 1.0 => entries.iter_mut().for_each(|value| *value = T::of(value.wide() * scale)),
                None => {}
            },
        );
        values.permuted_axes(super::inverse_order(&order)).into()
    }
}

/// A summary that can take in the summary of a later block.
pub trait Merge {
    fn merge(&mut self, other: Self);
}

impl Merge for f64 {
    fn merge(&mut self, other: Self) {
        *self += other;
    }
}

impl<A: Merge, B: Merge> Merge for (A, B) {
    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
        self.1.merge(other.1);
    }
}

impl<M: Merge> Merge for Vec<M> {
    fn merge(&mut self, other: Self) {
        self.iter_mut().zip(other).for_each(|(own, other)| own.merge(other));
    }
}

impl<M: Merge> Merge for Option<M> {
    fn merge(&mut self, other: Self) {
        match (self.as_mut(), other) {
            (Some(own), Some(other)) => own.merge(other),
            (None, other) => *self = other,
            (_, None) => {}
        }
    }
}

/// A block's share of an array that is zero elsewhere. Shares add where they overlap, and stack where they do not.
#[derive(Serialize, Deserialize)]
pub struct Patch<T> {
    shape: Vec<usize>,
    ranges: Ranges,
    values: ArrayD<T>,
}

impl<T: LinalgScalar> Patch<T> {
    /// `values` as the share of `block`. Axis k follows the block's mode `along(k)`, or is complete if that is `None`.
    pub fn new<U>(block: &Block<U>, values: ArrayD<T>, along: impl Fn(usize) -> Option<usize>) -> Self {
        let axis = |(axis, &size): (usize, &usize)| -> (usize, Range<usize>) {
            along(axis).map_or((size, 0..size), |mode| (block.shape[mode], block.ranges[mode].clone()))
        };
        let (shape, ranges) = values.shape().iter().enumerate().map(axis).unzip();
        Self { shape, ranges, values }
    }

    /// A share that may reach every entry.
    pub fn whole(values: ArrayD<T>) -> Self {
        Self { shape: values.shape().to_vec(), ranges: values.shape().iter().map(|&size| 0..size).collect(), values }
    }

    /// The whole array.
    pub fn into_array(mut self) -> ArrayD<T> {
        self.widen();
        self.values
    }

    fn widen(&mut self) {
        if self.values.shape() != self.shape {
            // Keeping the shares' layout lets each be added in runs.
            let fortran = !self.values.is_standard_layout() && self.values.t().is_standard_layout();
            let mut whole = zeros(IxDyn(&self.shape).set_f(fortran));
            part(whole.view_mut(), &self.ranges).assign(&self.values);
            (self.values, self.ranges) = (whole, self.shape.iter().map(|&size| 0..size).collect());
        }
    }
}

impl<T: LinalgScalar> Merge for Patch<T> {
    fn merge(&mut self, other: Self) {
        self.widen();
        let order = super::memory_order(&self.values.view());
        let mut own = part(self.values.view_mut(), &other.ranges).permuted_axes(&order[..]);
        own.zip_mut_with(&other.values.permuted_axes(order), |own, &other| *own = *own + other);
    }
}
