//! The door: values in memory, and which of them are observed, checked once.

use std::ops::{Deref, Range};

use ndarray::{Array1, Array2, ArrayView, Dimension};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{Real, elements, in_bands};

use super::Tensor;
use super::blocks::{Ranges, pieces};
use super::checked::{Memory, Place};
use super::pass::{Block, Reading};
use crate::error::{ensure, ensure_shape};
use crate::solve::Silent;
use crate::{Error, Result};

/// Values that a thread converts at a time.
const BAND: usize = 1 << 16;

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
pub struct Observed<'a, T>(Tensor<'a, T>);

impl<'a, T> AsRef<Tensor<'a, T>> for Observed<'a, T> {
    fn as_ref(&self) -> &Tensor<'a, T> {
        self
    }
}

impl<'a, T> Deref for Observed<'a, T> {
    type Target = Tensor<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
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
    /// A weight multiplies its entry's loss in every decomposition but `hosvd`, which refuses weights.
    ///
    /// # Errors
    /// As [`Observed::new`]; and if a shape differs, or a weight is negative or not finite.
    pub fn with<D: Dimension>(
        values: ArrayView<'a, T, D>,
        mask: Option<ArrayView<'a, bool, D>>,
        weights: Option<ArrayView<'a, T, D>>,
    ) -> Result<Self> {
        let (mask, weights) = (mask.map(ArrayView::into_dyn), weights.map(ArrayView::into_dyn));
        let (shape, mut weight_unit) = (values.shape(), 1.0);
        mask.iter().try_for_each(|mask| ensure_shape("the mask", mask.shape(), shape))?;
        if let Some(weights) = &weights {
            ensure_shape("the array of weights", weights.shape(), shape)?;
            let bad = |weight: &T| !(weight.is_finite() && *weight >= T::zero());
            if let Some(position) = weights.iter().position(bad) {
                let index = unravel(position, shape);
                return Err(Error::Invalid(format!("the weight at index {index:?} is negative or not finite")));
            }
            let positive = weights.iter().filter(|&&weight| weight > T::zero()).count();
            weight_unit = super::norm(weights) / (positive as f64).sqrt();
        }
        let memory = Memory { values: values.into_dyn(), mask, weights, weight_unit, pieces: None };
        Tensor::checked(Place::Memory(memory), &mut Silent).map(Self)
    }

    /// Makes every pass run on the grid of blocks that have the given lengths in each mode.
    ///
    /// Results are the same to rounding. Left alone, blocks are chosen for speed.
    ///
    /// # Errors
    /// If the lengths of a mode are not positive or do not add up to its size.
    pub fn in_blocks(mut self, lengths: &[Vec<usize>]) -> Result<Self> {
        let pieces = pieces(self.shape(), lengths)?;
        if let Place::Memory(memory) = &mut self.0.place {
            memory.pieces = Some(pieces);
        }
        Ok(self)
    }

    /// A block in its own units.
    pub(crate) fn block(&self, ranges: Ranges) -> Block<'_, T> {
        let Place::Memory(memory) = &self.0.place else { unreachable!("it was made from an array") };
        memory.block(ranges, Reading::PLAIN)
    }

    fn slices(&self, slices: Range<usize>) -> Block<'_, T> {
        self.block([slices].into_iter().chain(self.shape()[1..].iter().map(|&size| 0..size)).collect())
    }

    /// Some slices of the first mode in their own units, with NaN in every hole.
    pub(crate) fn with_nan(&self, slices: Range<usize>) -> ndarray::ArrayD<T> {
        polyad_linalg::ordered(self.slices(slices).values().view())
    }

    /// The number of slices of the first mode, which are the samples, and of values in each.
    pub(crate) fn samples(&self) -> Result<(usize, usize)> {
        let shape = self.shape();
        ensure!(
            shape.len() > 1,
            "the data must be samples × features or samples × height × width, not of shape {shape:?}"
        );
        Ok((shape[0], self.entries() / shape[0]))
    }

    /// Checks that each sample has this shape. Either may be the other flattened.
    pub(crate) fn ensure_samples_like(&self, sample_shape: &[usize]) -> Result<()> {
        let flattened = self.samples()?.1 == sample_shape.iter().product::<usize>()
            && (self.shape().len() == 2 || sample_shape.len() == 1);
        if flattened { Ok(()) } else { ensure_shape("each sample", &self.shape()[1..], sample_shape) }
    }

    /// Some samples as rows, with `convert` applied to each value. A hole is NaN before that.
    pub(crate) fn rows<U: Real>(&self, samples: Range<usize>, convert: impl Fn(f64) -> U + Sync) -> Array2<U> {
        self.converted(samples, &|from, to: &mut [U]| {
            vectorized(
                #[inline(always)]
                || to.iter_mut().zip(from).for_each(|(to, from)| *to = convert(from.wide())),
            );
        })
    }

    /// Some samples as rows, times `scale` and then less `centre`.
    pub(crate) fn rows_less<U: Real>(&self, samples: Range<usize>, scale: f64, centre: &Array1<f64>) -> Array2<U> {
        let centre = centre.as_slice().expect("it is contiguous");
        self.converted(samples, &|from, to: &mut [U]| {
            vectorized(
                #[inline(always)]
                || {
                    for (to, from) in to.chunks_exact_mut(centre.len()).zip(from.chunks_exact(centre.len())) {
                        for ((to, from), centre) in to.iter_mut().zip(from).zip(centre) {
                            *to = U::of(from.wide() * scale - centre);
                        }
                    }
                },
            );
        })
    }

    /// The sum of those rows.
    pub(crate) fn sum_less(&self, samples: Range<usize>, scale: f64, centre: &Array1<f64>) -> Array1<f64> {
        let (centre, block) = (centre.as_slice().expect("it is contiguous"), self.slices(samples));
        let (values, mut sums) = (block.values(), vec![0.0; centre.len()]);
        let values = elements(values.view());
        vectorized(
            #[inline(always)]
            || {
                for row in values.chunks_exact(centre.len()) {
                    for ((sum, value), centre) in sums.iter_mut().zip(row).zip(centre) {
                        *sum += value.wide() * scale - centre;
                    }
                }
            },
        );
        sums.into()
    }

    fn converted<U: Real>(&self, samples: Range<usize>, convert: &(impl Fn(&[T], &mut [U]) + Sync)) -> Array2<U> {
        let length = self.entries() / self.shape()[0];
        in_bands((samples.len(), length), BAND.div_ceil(length), &|start, rows| {
            let block = self.slices(samples.start + start..samples.start + start + rows.nrows());
            convert(&elements(block.values().view()), rows.into_slice().expect("just made"));
        })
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
