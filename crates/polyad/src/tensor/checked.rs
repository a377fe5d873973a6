//! A tensor that has been checked once, wherever it lies.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use ndarray::{ArrayD, ArrayRef, ArrayViewD, Axis, RemoveAxis};
use polyad_linalg::Real;

use super::blocks::{Ranges, part};
use super::domain::{Domain, Violations};
use super::pass::{Block, Patch, Reading};
use super::runner::Runner;
use super::sketch::{Sketch, Sketched};
use super::source::{Journal, Source};
use super::sparse::{Absent, Sparse, cells};
use super::statistics::{Gather, Statistics, Summarize};
use crate::error::ensure;
use crate::solve::{Observer, Silent, Warning};
use crate::{Error, Result};

/// The share of a stream's memory that a summary may take. The rest is for slabs.
const SUMMARY_SHARE: f64 = 0.4;
/// A fit holds about so many copies of a mode against a sketch of this width in each other mode.
const SKETCH_COPIES: usize = 8;
const SKETCH_WIDTH: usize = 16;
/// Two to this power, and its reciprocal, are normal numbers.
const LARGEST_EXPONENT: f64 = 1000.0;

/// Cells are counted up to this number, which only a sparse tensor can exceed.
const MOST_COUNTED: usize = usize::MAX / size_of::<f64>();

/// `ArrayViewD`, with the element named so that the lifetime can shrink.
type View<'a, T> = ndarray::ArrayBase<ndarray::ViewRepr<&'a T>, ndarray::IxDyn, T>;

/// The entries of a summary that a worker may send, beside factors.
const MESSAGE: usize = 1 << 18;

#[derive(Clone)]
pub(super) struct Memory<'a, T> {
    pub values: View<'a, T>,
    pub mask: Option<View<'a, bool>>,
    pub weights: Option<View<'a, T>>,
    pub weight_unit: f64,
    pub pieces: Option<Vec<Vec<Range<usize>>>>,
}

impl<T> Memory<'_, T> {
    pub fn block(&self, ranges: Ranges, reading: Reading) -> Block<'_, T> {
        Block {
            shape: self.values.shape(),
            stored: part(self.values.view(), &ranges),
            mask: self.mask.as_ref().map(|mask| part(mask.view(), &ranges)),
            weights: self.weights.as_ref().map(|weights| part(weights.view(), &ranges)),
            weight_unit: self.weight_unit,
            ranges,
            reading,
        }
    }
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for a whole tensor")]
pub(super) enum Place<'a, T> {
    Memory(Memory<'a, T>),
    Sparse(&'a Sparse),
    /// With its journal, and the sorted indices of entries that are left out.
    OutOfCore(Source<'a, T>, Option<&'a dyn Journal>, Vec<Vec<usize>>),
}

/// What a decomposition takes: a tensor in which every observed value is finite, and at least one is observed.
///
/// An [`Observed`](super::Observed) is a dense array in memory. [`Tensor::sparse`] gives a list of entries, and
/// [`Tensor::open`] a tensor that is not in memory.
#[derive(Clone)]
pub struct Tensor<'a, T> {
    pub(super) place: Place<'a, T>,
    shape: Vec<usize>,
    largest: f64,
    norm: f64,
    /// For each mode, the observed entries of each slice.
    counts: Vec<Vec<usize>>,
    count: usize,
    /// If it is sparse, the same for the entries that it lists.
    listed: Vec<Vec<usize>>,
    /// Taken with the summary statistics, if the tensor is not in memory, to spare the first fit a pass.
    sketch: Option<Arc<Mutex<Option<Sketched<T>>>>>,
}

impl<T> std::fmt::Debug for Tensor<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Tensor").field("shape", &self.shape).finish_non_exhaustive()
    }
}

impl<T> AsRef<Self> for Tensor<'_, T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Which entries are held out.
pub(crate) enum Hidden {
    /// True at the observed entries that remain.
    Mask(ArrayD<bool>),
    Listed(Vec<Vec<usize>>),
    /// The entries that remain of a sparse tensor.
    Rest(Sparse),
}

impl<'a, T: Real> Tensor<'a, T> {
    /// Checks a tensor that is not in memory, in one pass. With a `journal`, fits to it can be resumed.
    ///
    /// # Errors
    /// If it cannot be read or is empty, a value is infinite, or nothing is observed.
    pub fn open(source: Source<'a, T>, journal: Option<&'a dyn Journal>, observer: &mut dyn Observer) -> Result<Self> {
        Self::checked(Place::OutOfCore(source, journal, Vec::new()), observer)
    }

    /// Checks a sparse tensor. Nothing that is done with it costs in proportion to its cells.
    ///
    /// # Errors
    /// If nothing is observed, or a mode is so long that its factor would not fit in memory.
    pub fn sparse(sparse: &'a Sparse) -> Result<Self> {
        Self::checked(Place::Sparse(sparse), &mut Silent)
    }

    pub(super) fn checked(place: Place<'a, T>, observer: &mut dyn Observer) -> Result<Self> {
        let shape = match &place {
            Place::Memory(memory) => memory.values.shape().to_vec(),
            Place::Sparse(sparse) => sparse.shape().to_vec(),
            Place::OutOfCore(Source::Stream(stream, _), ..) => stream.shape(),
            Place::OutOfCore(Source::Cluster(cluster), ..) => cluster.shape(),
        };
        if shape.is_empty() || shape.contains(&0) {
            return Err(Error::Empty { shape });
        }
        shape.iter().try_for_each(|&size| crate::error::ensure_room::<[f64; 4]>("a factor", &[size]))?;
        let mut data = Self {
            place,
            shape: shape.clone(),
            largest: 0.0,
            norm: 0.0,
            counts: Vec::new(),
            count: 0,
            listed: Vec::new(),
            sketch: None,
        };
        let entries = data.entries();
        ensure!(entries < MOST_COUNTED || data.is_sparse(), "a tensor of shape {shape:?} has too many entries");
        let sketch = matches!(&data.place, Place::OutOfCore(.., hidden) if hidden.is_empty() && !data.is_sparse())
            .then(|| Sketch::new(&shape, data.room(), data.long_mode()))
            .flatten();
        let digested = matches!(&data.place, Place::OutOfCore(_, Some(_), hidden) if hidden.is_empty());
        let pass = Summarize { sketch, digested };
        let Statistics { largest, norm, holes, listed, sketched, .. } =
            Runner::around(&data, 1.0).run(&pass, observer)?;
        (data.largest, data.norm) = (largest, norm);
        if largest.is_infinite() {
            return Err(Error::Infinite { index: data.first(Domain::Real)? });
        }
        let sketched = pass.sketch.zip(sketched).filter(|_| holes.is_none());
        data.sketch = sketched.map(|(sketch, product)| {
            Arc::new(Mutex::new(Some(Sketched { factors: sketch.factors, product: product.into_array() })))
        });
        data.count_slices(holes.unwrap_or_default(), listed.unwrap_or_default());
        match data.count() {
            0 => Err(Error::NothingObserved { shape }),
            _ if norm.is_infinite() => Err(Error::Overflow),
            count => {
                if let Place::Memory(memory) = &mut data.place {
                    memory.mask.take_if(|_| count == entries);
                }
                Ok(data)
            }
        }
    }

    /// Sets the counts from each slice's holes and, for a sparse tensor, from its listed entries that are observed.
    fn count_slices(&mut self, holes: Vec<Patch<f64>>, listed: Vec<Patch<f64>>) {
        let as_counts = |sums: Patch<f64>| sums.into_array().iter().map(|&sum| sum as usize).collect::<Vec<_>>();
        self.listed = listed.into_iter().map(as_counts).collect();
        if self.absent() == Some(Absent::Missing) {
            self.counts = self.listed.clone();
            self.count = self.stored();
            return;
        }
        let holes: Vec<Vec<usize>> = holes.into_iter().map(as_counts).collect();
        self.count = self.entries() - holes.first().map_or(0, |holes| holes.iter().sum());
        self.counts = self.shape.iter().map(|&size| vec![self.entries() / size; size]).collect();
        for (counts, holes) in self.counts.iter_mut().zip(holes) {
            counts.iter_mut().zip(holes).for_each(|(count, holes)| *count = count.saturating_sub(holes));
        }
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of observed entries, up to 2⁶¹. The absent zeros of a sparse tensor are among them.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether every entry is observed.
    pub fn is_complete(&self) -> bool {
        self.count() == self.entries()
    }

    pub(crate) fn entries(&self) -> usize {
        self.shape.iter().fold(1usize, |product, &size| product.saturating_mul(size)).min(MOST_COUNTED)
    }

    /// For a sparse tensor, what its absent cells stand for.
    pub(crate) fn absent(&self) -> Option<Absent> {
        match self.place {
            Place::Sparse(sparse) => Some(sparse.absent()),
            Place::OutOfCore(Source::Cluster(cluster), ..) => cluster.absent(),
            Place::Memory(_) | Place::OutOfCore(Source::Stream(..), ..) => None,
        }
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.absent().is_some()
    }

    /// If so, passes see only the listed entries, and their callers add the zeros' part in closed form.
    pub(crate) fn has_absent_zeros(&self) -> bool {
        self.absent() == Some(Absent::Zero)
    }

    /// Refuses absent zeros on behalf of a `method` that has no closed form for them.
    pub(crate) fn ensure_no_absent_zeros(&self, method: &str, instead: &str) -> Result<()> {
        ensure!(
            !self.has_absent_zeros(),
            "{method} would have to visit each absent zero, and a sparse tensor of shape {:?} has too many; use {instead}",
            self.shape
        );
        Ok(())
    }

    /// The observed entries that are held: all of a dense tensor's, and those that a sparse one lists.
    pub(crate) fn stored(&self) -> usize {
        self.listed.first().map_or(self.count, |counts| counts.iter().sum())
    }

    /// For each mode, those of each slice.
    pub(crate) fn stored_counts(&self) -> &[Vec<usize>] {
        if self.is_sparse() { &self.listed } else { &self.counts }
    }

    /// Whether it is a dense array in memory. If so, a pass may ask for blocks that span whole modes, and its summary may be as large as the tensor.
    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.place, Place::Memory(_))
    }

    /// The entries that a summary should stay within.
    pub(crate) fn room(&self) -> usize {
        match self.place {
            Place::Memory(_) => usize::MAX,
            Place::Sparse(sparse) => sparse.values().len(),
            Place::OutOfCore(Source::Stream(_, memory), ..) => {
                (SUMMARY_SHARE * memory as f64) as usize / size_of::<T>()
            }
            Place::OutOfCore(Source::Cluster(_), ..) => MESSAGE,
        }
    }

    /// A mode along which no summary may have more than a factor has. On a cluster it is the longest, if that stands out.
    pub(crate) fn long_mode(&self) -> Option<usize> {
        let longest = (0..self.shape.len()).max_by_key(|&mode| self.shape[mode])?;
        let others = self.shape.iter().enumerate().filter(|&(mode, _)| mode != longest).map(|(_, &size)| size);
        let long = match self.place {
            Place::Memory(_) | Place::Sparse(_) => false,
            Place::OutOfCore(Source::Cluster(_), ..) => {
                others.max().is_some_and(|next| self.shape[longest] >= 2 * next)
            }
            // A fit holds several copies, in double precision, of the mode against a sketch of all others.
            Place::OutOfCore(..) => {
                others.fold(SKETCH_COPIES * self.shape[longest], |product, size| {
                    product.saturating_mul(size.min(SKETCH_WIDTH))
                }) > self.room()
            }
        };
        long.then_some(longest)
    }

    pub(crate) fn take_sketch(&self) -> Option<Sketched<T>> {
        self.sketch.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The values at some indices, with NaN for a hole.
    pub(crate) fn at(&self, indices: &[Vec<usize>], observer: &mut dyn Observer) -> Result<Vec<f64>> {
        if let Place::Memory(Memory { values, mask, weights, .. }) = &self.place {
            let seen = |index: &[usize]| {
                mask.as_ref().is_none_or(|mask| mask[index])
                    && weights.as_ref().is_none_or(|weights| weights[index] > T::zero())
            };
            return Ok(indices
                .iter()
                .map(|index| if seen(index) { values[&index[..]].wide() } else { f64::NAN })
                .collect());
        }
        let mut order: Vec<usize> = (0..indices.len()).collect();
        let mut values = vec![if self.has_absent_zeros() { 0.0 } else { f64::NAN }; indices.len()];
        order.sort_by_key(|&position| &indices[position]);
        let found = Runner::around(self, 1.0)
            .run(&Gather(order.iter().map(|&position| indices[position].clone()).collect()), observer)?;
        found.0.into_iter().for_each(|(rank, value)| values[order[rank]] = value);
        Ok(values)
    }

    /// For a tensor in memory that has holes, whether each entry in C order is one.
    pub(crate) fn missing(&self) -> Option<Vec<bool>> {
        let Place::Memory(memory) = &self.place else { return None };
        let whole = memory.block(self.shape.iter().map(|&size| 0..size).collect(), Reading::PLAIN);
        (!self.is_complete())
            .then(|| polyad_linalg::elements(whole.values().view()).iter().map(|value| value.is_nan()).collect())
    }

    /// Leaves out some entries. In a sparse tensor they become absent, and so may become zeros.
    pub(crate) fn hiding(&self, mut indices: Vec<Vec<usize>>) -> Hidden {
        if let Place::Sparse(sparse) = self.place {
            return Hidden::Rest(sparse.without(&indices));
        }
        let Place::Memory(Memory { values, mask, .. }) = &self.place else {
            indices.sort_unstable();
            return Hidden::Listed(indices);
        };
        let mut remaining = mask.as_ref().map_or_else(|| values.mapv(|_| true), ArrayViewD::to_owned);
        indices.iter().for_each(|index| remaining[&index[..]] = false);
        Hidden::Mask(remaining)
    }

    /// The same data without the entries that [`Self::hiding`] was given.
    pub(crate) fn without<'b>(&'b self, hidden: &'b Hidden, observer: &mut dyn Observer) -> Result<Tensor<'b, T>> {
        let mut place: Place<'b, T> = self.place.clone();
        match (&mut place, hidden) {
            (Place::Memory(memory), Hidden::Mask(remaining)) => memory.mask = Some(remaining.view()),
            (Place::Sparse(sparse), Hidden::Rest(rest)) => *sparse = rest,
            (Place::OutOfCore(.., own), Hidden::Listed(indices)) => own.clone_from(indices),
            _ => unreachable!("they were made for this tensor"),
        }
        Tensor::checked(place, observer)
    }

    /// Refuses holes on behalf of `method`.
    pub(crate) fn ensure_complete(&self, method: &'static str, instead: &'static str) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        ensure!(
            self.absent() != Some(Absent::Missing),
            "{method} cannot take missing values, and the absent cells of this sparse tensor are missing; use {instead}"
        );
        Err(Error::Hole { method, index: self.first(Domain::Observed)?, instead })
    }

    /// The index of the first entry that is known to lie outside `domain`.
    fn first(&self, domain: Domain) -> Result<Vec<usize>> {
        Ok(self.outside(domain, &mut Silent)?.map(|violations| violations.index).unwrap_or_default())
    }

    /// The entries that lie outside `domain`, if there are any.
    pub(crate) fn outside(&self, domain: Domain, observer: &mut dyn Observer) -> Result<Option<Violations>> {
        Runner::around(self, 1.0).run(&domain, observer)
    }

    /// A warning for a non-negative model, if some observed values are below zero.
    pub(crate) fn negative_warning(&self, observer: &mut dyn Observer) -> Result<Option<Warning>> {
        Ok(self.outside(Domain::NonNegative, observer)?.map(|negative| Warning::NegativeData { count: negative.count }))
    }

    /// The root mean square of the positive weights, by which a tile's weights are divided. `None` without weights.
    pub(crate) fn weight_unit(&self) -> Option<f64> {
        match &self.place {
            Place::Memory(memory) => memory.weights.as_ref().map(|_| memory.weight_unit),
            Place::Sparse(_) | Place::OutOfCore(..) => None,
        }
    }

    /// Whether every entry is observed and counts the same.
    pub(crate) fn is_uniform(&self) -> bool {
        self.is_complete() && self.weight_unit().is_none()
    }

    /// A power of two near the largest value, whose reciprocal is finite too.
    pub(crate) fn unit(&self) -> f64 {
        if self.largest > 0.0 {
            self.largest.log2().floor().clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp2()
        } else {
            1.0
        }
    }

    /// For each mode, the observed entries of each slice.
    pub(crate) fn counts(&self) -> &[Vec<usize>] {
        &self.counts
    }

    pub(crate) fn largest(&self) -> f64 {
        self.largest
    }

    pub(crate) fn norm(&self) -> f64 {
        self.norm
    }

    /// The share of entries that are observed.
    pub(crate) fn fraction(&self) -> f64 {
        self.count() as f64 / self.cells()
    }

    /// The cells that the counts are shares of. Unlike zeros, holes are not counted, so they have no limit.
    fn cells(&self) -> f64 {
        if self.has_absent_zeros() { self.entries() as f64 } else { cells(&self.shape) }
    }

    /// The share of each slice of `mode` that is observed.
    pub(crate) fn slice_fractions(&self, mode: usize) -> impl Iterator<Item = f64> {
        let entries = self.cells() / self.shape()[mode] as f64;
        self.counts[mode].iter().map(move |&count| count as f64 / entries)
    }

    /// The largest share that is observed of any slice.
    pub(crate) fn densest_slice(&self) -> f64 {
        (0..self.counts.len()).flat_map(|mode| self.slice_fractions(mode)).fold(0.0, f64::max)
    }

    /// Whether so little is observed that a tile lists its entries.
    pub(crate) fn is_mostly_missing(&self) -> bool {
        self.fraction() < super::tile::SPARSE
    }

    /// The slices of `mode` in which nothing is observed.
    pub(crate) fn empty_slices(&self, mode: usize) -> Vec<usize> {
        (0..self.shape()[mode]).filter(|&index| self.counts[mode][index] == 0).collect()
    }

    /// Puts `value` in each slice of `array` along `axis` that stands for an empty slice of `mode`.
    pub(crate) fn fill_empty<U: Copy, D: RemoveAxis>(
        &self,
        mode: usize,
        array: &mut ArrayRef<U, D>,
        axis: usize,
        value: U,
    ) {
        self.empty_slices(mode).into_iter().for_each(|index| array.index_axis_mut(Axis(axis), index).fill(value));
    }

    pub(crate) fn empty_slice_warnings(&self) -> impl Iterator<Item = Warning> {
        let slices = (0..self.shape().len()).map(|mode| (mode, self.empty_slices(mode)));
        slices.filter(|(_, indices)| !indices.is_empty()).map(|(mode, indices)| Warning::EmptySlices { mode, indices })
    }
}
