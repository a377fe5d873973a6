//! The door: values, and which of them are observed, checked once.

use std::ops::Range;

use ndarray::{Array2, ArrayView, ArrayViewD, Axis, Dimension};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Real, threads, zeros};

use super::blocks::{Ranges, part};
use super::pass::{Block, Reading};
use super::runner::Runner;
use super::survey::{Negatives, Survey, Surveyed};
use crate::error::{ensure, ensure_shape};
use crate::solve::{Silent, Warning};
use crate::{Error, Result};

/// `ArrayViewD`, with the element named so that the lifetime can shrink.
type View<'a, T> = ndarray::ArrayBase<ndarray::ViewRepr<&'a T>, ndarray::IxDyn, T>;

/// A borrowed tensor in which every observed value is finite, and at least one is observed.
///
/// An entry is a hole if it is NaN, if its mask is false, or if its weight is zero. What lies under a
/// mask is never used.
///
/// ```
/// use polyad::{Observed, ndarray::array};
///
/// let values = array![[1.0, f64::NAN], [3.0, 4.0]];
/// assert_eq!(Observed::new(values.view())?.count(), 3);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Observed<'a, T> {
    values: View<'a, T>,
    mask: Option<View<'a, bool>>,
    weights: Option<View<'a, T>>,
    weight_unit: f64,
    pieces: Option<Vec<Vec<Range<usize>>>>,
    largest: f64,
    norm: f64,
    /// For each mode, the observed entries of each slice.
    counts: Vec<Vec<usize>>,
}

impl<'a, T: Real> Observed<'a, T> {
    /// Checks `values`, in which NaN is missing.
    ///
    /// # Errors
    /// If the array is empty, a value is infinite, or nothing is observed.
    pub fn new<D: Dimension>(values: ArrayView<'a, T, D>) -> Result<Self> {
        Self::with(values, None, None)
    }

    /// Checks `values` with a mask that is true where they are observed, and weights that say how much each counts.
    ///
    /// Only `svd_l1` and the robust Tucker fits use the size of a weight.
    ///
    /// # Errors
    /// As [`Observed::new`]; and if a shape differs, or a weight is negative or not finite.
    pub fn with<D: Dimension>(
        values: ArrayView<'a, T, D>,
        mask: Option<ArrayView<'a, bool, D>>,
        weights: Option<ArrayView<'a, T, D>>,
    ) -> Result<Self> {
        let (mask, weights) = (mask.map(ArrayView::into_dyn), weights.map(ArrayView::into_dyn));
        let data = Self {
            values: values.into_dyn(),
            mask,
            weights,
            weight_unit: 1.0,
            pieces: None,
            largest: 0.0,
            norm: 0.0,
            counts: Vec::new(),
        };
        data.surveyed()
    }

    fn surveyed(mut self) -> Result<Self> {
        let shape = self.shape().to_vec();
        if shape.is_empty() || self.values.is_empty() {
            return Err(Error::Empty { shape });
        }
        if let Some(mask) = &self.mask {
            ensure_shape("the mask", mask.shape(), &shape)?;
        }
        if let Some(weights) = &self.weights {
            ensure_shape("the array of weights", weights.shape(), &shape)?;
            let bad = |weight: &T| !(weight.is_finite() && *weight >= T::zero());
            if let Some(position) = weights.iter().position(bad) {
                let index = unravel(position, &shape);
                return Err(Error::Invalid(format!("the weight at index {index:?} is negative or not finite")));
            }
            let positive = weights.iter().filter(|&&weight| weight > T::zero()).count();
            self.weight_unit = super::norm(weights) / (positive as f64).sqrt();
        }
        let Surveyed { largest, norm, holes } = Runner::around(&self, 1.0).run(&Survey, &mut Silent)?;
        (self.largest, self.norm) = (largest, norm);
        if largest.is_infinite() {
            return Err(Error::Infinite { index: self.first(|value| value.is_infinite()) });
        }
        self.counts = shape.iter().map(|&size| vec![self.values.len() / size; size]).collect();
        for (counts, holes) in self.counts.iter_mut().zip(holes.into_iter().flatten()) {
            counts.iter_mut().zip(holes.into_array()).for_each(|(count, holes)| *count -= holes as usize);
        }
        if self.count() == 0 {
            return Err(Error::NothingObserved { shape });
        }
        if norm.is_infinite() {
            return Err(Error::Overflow);
        }
        self.mask.take_if(|_| self.counts[0].iter().sum::<usize>() == self.values.len());
        Ok(self)
    }

    /// Makes every pass run on the grid of blocks that have the given lengths in each mode.
    ///
    /// Results are the same to rounding. Left alone, blocks are chosen for speed.
    ///
    /// # Errors
    /// If the lengths of a mode are not positive or do not add up to its size.
    pub fn in_blocks(mut self, lengths: &[Vec<usize>]) -> Result<Self> {
        let sums: Vec<usize> = lengths
            .iter()
            .map(|lengths| lengths.iter().fold(0usize, |sum, &length| sum.saturating_add(length)))
            .collect();
        ensure_shape("the grid of blocks", &sums, self.shape())?;
        ensure!(lengths.iter().flatten().all(|&length| length > 0), "a block cannot have length 0");
        let ranges = |lengths: &Vec<usize>| {
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
        };
        self.pieces = Some(lengths.iter().map(ranges).collect());
        Ok(self)
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    /// The number of observed entries.
    pub fn count(&self) -> usize {
        self.counts[0].iter().sum()
    }

    /// Whether every entry is observed.
    pub fn is_complete(&self) -> bool {
        self.count() == self.values.len()
    }

    /// The same data, seen only where `mask` is true. The mask must hide every hole that the present one hides.
    pub(crate) fn restricted<'b>(&'b self, mask: ArrayViewD<'b, bool>) -> Result<Observed<'b, T>> {
        let weights = self.weights.as_ref().map(|weights| weights.view());
        let (values, pieces) = (self.values.view(), self.pieces.clone());
        Observed {
            values,
            mask: Some(mask),
            weights,
            weight_unit: 1.0,
            pieces,
            largest: 0.0,
            norm: 0.0,
            counts: Vec::new(),
        }
        .surveyed()
    }

    pub(crate) fn values(&self) -> ArrayViewD<'_, T> {
        self.values.view()
    }

    pub(crate) fn weights(&self) -> Option<ArrayViewD<'_, T>> {
        self.weights.as_ref().map(|weights| weights.view())
    }

    /// Some slices of the first mode in their own units, with NaN in every hole.
    pub(crate) fn with_nan(&self, slices: Range<usize>) -> ndarray::ArrayD<T> {
        let ranges = [slices].into_iter().chain(self.shape()[1..].iter().map(|&size| 0..size)).collect();
        polyad_linalg::ordered(self.block(ranges, Reading { scale: 1.0, filled: None }).values().view())
    }

    /// The number of slices of the first mode, which are the samples, and of values in each.
    pub(crate) fn samples(&self) -> Result<(usize, usize)> {
        let shape = self.shape();
        ensure!(
            shape.len() > 1,
            "the data must be samples × features or samples × height × width, not of shape {shape:?}"
        );
        Ok((shape[0], self.values.len() / shape[0]))
    }

    /// Checks that each sample has this shape. Either may be the other flattened.
    pub(crate) fn ensure_samples_like(&self, sample_shape: &[usize]) -> Result<()> {
        let flattened = self.samples()?.1 == sample_shape.iter().product::<usize>()
            && (self.shape().len() == 2 || sample_shape.len() == 1);
        if flattened { Ok(()) } else { ensure_shape("each sample", &self.shape()[1..], sample_shape) }
    }

    /// Some samples as rows, with `convert` applied to each value. A hole is NaN before that.
    pub(crate) fn rows<U: Real>(&self, samples: Range<usize>, convert: impl Fn(f64) -> U + Sync) -> Array2<U> {
        let length = self.values.len() / self.shape()[0];
        let (mut rows, batch) = (zeros((samples.len(), length)), (1usize << 16).div_ceil(length));
        threads::for_each(rows.axis_chunks_iter_mut(Axis(0), batch).zip(samples.step_by(batch)), |(rows, start)| {
            let values = self.with_nan(start..start + rows.nrows());
            let pairs = rows.into_slice().expect("just made").iter_mut().zip(values.as_slice().expect("in C order"));
            vectorized(
                #[inline(always)]
                || pairs.for_each(|(out, value)| *out = convert(value.wide())),
            );
        });
        rows
    }

    /// A power of two near the largest value, whose reciprocal is finite too.
    pub(crate) fn unit(&self) -> f64 {
        if self.largest > 0.0 { self.largest.log2().floor().clamp(-1000.0, 1000.0).exp2() } else { 1.0 }
    }

    /// True at each observed entry.
    pub(crate) fn observed(&self) -> ndarray::ArrayD<bool> {
        let mut observed = self.values.mapv(|value| !value.is_nan());
        if let Some(mask) = &self.mask {
            observed &= mask;
        }
        if let Some(weights) = &self.weights {
            observed.zip_mut_with(weights, |seen, &weight| *seen &= weight > T::zero());
        }
        observed
    }

    /// For each mode, the observed entries of each slice.
    pub(crate) fn counts(&self) -> &[Vec<usize>] {
        &self.counts
    }

    pub(crate) fn pieces(&self) -> Option<&[Vec<Range<usize>>]> {
        self.pieces.as_deref()
    }

    pub(crate) fn largest(&self) -> f64 {
        self.largest
    }

    pub(crate) fn norm(&self) -> f64 {
        self.norm
    }

    /// The share of entries that are observed.
    pub(crate) fn fraction(&self) -> f64 {
        self.count() as f64 / self.values.len() as f64
    }

    /// The share of each slice of `mode` that is observed.
    pub(crate) fn slice_fractions(&self, mode: usize) -> impl Iterator<Item = f64> {
        let entries = (self.values.len() / self.shape()[mode]) as f64;
        self.counts[mode].iter().map(move |&count| count as f64 / entries)
    }

    /// The number of observed values below zero.
    pub(crate) fn negatives(&self) -> Result<usize> {
        Ok(Runner::around(self, 1.0).run(&Negatives, &mut Silent)? as usize)
    }

    /// The largest share that is observed of any slice.
    pub(crate) fn densest_slice(&self) -> f64 {
        (0..self.counts.len()).flat_map(|mode| self.slice_fractions(mode)).fold(0.0, f64::max)
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.fraction() < super::tile::SPARSE
    }

    /// The slices of `mode` in which nothing is observed.
    pub(crate) fn empty_slices(&self, mode: usize) -> Vec<usize> {
        (0..self.shape()[mode]).filter(|&index| self.counts[mode][index] == 0).collect()
    }

    pub(crate) fn empty_slice_warnings(&self) -> impl Iterator<Item = Warning> {
        let slices = (0..self.shape().len()).map(|mode| (mode, self.empty_slices(mode)));
        slices.filter(|(_, indices)| !indices.is_empty()).map(|(mode, indices)| Warning::EmptySlices { mode, indices })
    }

    /// Refuses holes on behalf of `method`.
    pub(crate) fn ensure_complete(&self, method: &'static str, instead: &'static str) -> Result<()> {
        if self.is_complete() { Ok(()) } else { Err(Error::Hole { method, index: self.first(T::is_nan), instead }) }
    }

    pub(crate) fn block(&self, ranges: Ranges, reading: Reading) -> Block<'_, T> {
        Block {
            shape: self.shape(),
            stored: part(self.values.view(), &ranges),
            mask: self.mask.as_ref().map(|mask| part(mask.view(), &ranges)),
            weights: self.weights().map(|weights| part(weights, &ranges)),
            weight_unit: self.weight_unit,
            ranges,
            reading,
        }
    }

    /// The first index, in C order, whose value is `wanted`. Holes read as NaN.
    fn first(&self, wanted: impl Fn(T) -> bool) -> Vec<usize> {
        let order: Vec<usize> = (0..self.shape().len()).collect();
        let found = super::blocks::slabs(self.shape(), &order, &[], &[], 1 << 16).into_iter().find_map(|ranges| {
            let block = self.block(ranges, Reading { scale: 1.0, filled: None });
            let inside = unravel(block.values().iter().position(|&value| wanted(value))?, block.stored.shape());
            Some(inside.iter().zip(&block.ranges).map(|(index, range)| range.start + index).collect())
        });
        found.unwrap_or_default()
    }
}

/// The index of the entry at `position` in C order.
pub(crate) fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (index, size) in index.iter_mut().zip(shape).rev() {
        (*index, position) = (position % size, position / size);
    }
    index
}
