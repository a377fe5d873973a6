//! Coordinate storage: a tensor as a list of its entries.

use ndarray::{ArrayD, ArrayViewD, Dimension};
use polyad_linalg::{Real, fused, threads};
use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::pass::Reading;
use crate::error::{ensure, ensure_room};
use crate::{Error, Result};

/// The most modes, and the most slices of a mode or entries of a list, which are counted in 32 bits.
const MOST_MODES: usize = 32;
const MOST_INDICES: usize = u32::MAX as usize;
/// A dense array is used if it has at most so many cells for each entry, since it is then about as small as the list.
const CELLS_PER_ENTRY: f64 = 8.0;
/// It is also used up to so many cells. Absent zeros cost a dense fit as much as entries do, and holes far less.
const SMALL_WITH_ZEROS: f64 = (1 << 17) as f64;
const SMALL_WITH_HOLES: f64 = (1 << 20) as f64;
/// Fewer entries than this are sorted on one thread.
const PARALLEL_SORT: usize = 1 << 15;

/// What a cell stands for if it is not listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Absent {
    /// Zero, as in a table of counts.
    #[default]
    Zero,
    /// A missing value, as in a table of ratings.
    Missing,
}

/// A tensor as a list of entries, each with an index in every mode. NaN is missing.
///
/// [`Tensor::sparse`](super::Tensor::sparse) hands it to a decomposition, whose cost then follows the entries.
///
/// ```
/// use polyad::tensor::{Absent, Sparse};
///
/// // The entries (0, 5), (2, 1) and (0, 5) again, as the indices of each mode.
/// let counts = Sparse::new(vec![3, 6], vec![vec![0, 2, 0], vec![5, 1, 5]], vec![1.0; 3], Absent::Zero)?;
/// assert_eq!(counts.get(&[0, 5]), Some(2.0));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    shape: Vec<usize>,
    /// For each mode, the index of every entry. The entries are sorted by [`storage_order`], and none repeats.
    indices: Vec<Vec<u32>>,
    values: Vec<f64>,
    absent: Absent,
}

/// The modes from the shortest to the longest. Sorted in this order, neighbouring entries share the most indices.
pub fn storage_order(shape: &[usize]) -> Vec<usize> {
    let mut modes: Vec<usize> = (0..shape.len()).collect();
    modes.sort_by_key(|&mode| shape[mode]);
    modes
}

/// The number of cells, which may be beyond any integer type.
pub fn cells(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

/// Checks that a tensor of this shape could be held as a list.
fn ensure_listable(shape: &[usize], entries: usize) -> Result<()> {
    if shape.is_empty() || shape.contains(&0) {
        return Err(Error::Empty { shape: shape.to_vec() });
    }
    ensure!(shape.len() <= MOST_MODES, "a sparse tensor may have at most {MOST_MODES} modes, not {}", shape.len());
    ensure!(
        shape.iter().chain([&entries]).all(|&size| size <= MOST_INDICES),
        "a sparse tensor may have at most {MOST_INDICES} entries, and as many slices in a mode; this one has shape {shape:?}"
    );
    Ok(())
}

/// For each mode, the indices of so many entries, of which `coordinate(entry, mode)` gives each.
///
/// # Errors
/// If a coordinate is negative, fractional or beyond the shape. The message gives its position.
pub fn checked_indices(
    shape: &[usize],
    entries: usize,
    coordinate: impl Fn(usize, usize) -> f64 + Sync,
) -> Result<Vec<Vec<u32>>> {
    ensure_listable(shape, entries)?;
    let of_mode = |(mode, &size): (usize, &usize)| {
        let indices: Vec<u32> = (0..entries).map(|entry| coordinate(entry, mode) as u32).collect();
        let is_wrong =
            |&entry: &usize| f64::from(indices[entry]) != coordinate(entry, mode) || indices[entry] as usize >= size;
        let Some(entry) = (0..entries).find(is_wrong) else { return Ok(indices) };
        let value = coordinate(entry, mode);
        let cause = match value {
            ..0.0 => "is negative".to_owned(),
            _ if value.fract() != 0.0 => "is not a whole number".to_owned(),
            _ => format!("is out of range for a mode of size {size}"),
        };
        Err(Error::Invalid(format!("the coordinate {value} of entry {entry} in mode {mode} {cause}")))
    };
    threads::collect(shape.iter().enumerate(), of_mode).into_iter().collect()
}

/// Checks that `indices` has, for each mode, an index in range for each of so many entries.
pub fn ensure_indices(shape: &[usize], indices: &[Vec<u32>], entries: usize) -> Result<()> {
    ensure_listable(shape, entries)?;
    ensure!(
        indices.len() == shape.len() && indices.iter().all(|own| own.len() == entries),
        "a tensor of shape {shape:?} needs {} coordinates for each of the {entries} entries",
        shape.len()
    );
    if indices.iter().zip(shape).any(|(own, &size)| own.iter().fold(0, |a, &b| a.max(b)) as usize >= size) {
        checked_indices(shape, entries, |entry, mode| indices[mode][entry].into())?;
    }
    Ok(())
}

/// Sorts on all threads, by splitting at medians.
fn sort(keys: &mut [(u64, u32)]) {
    let mut parts = vec![keys];
    while parts.len() < threads::count() && parts[0].len() > PARALLEL_SORT {
        let halves = threads::collect(parts.into_iter(), |part| {
            part.select_nth_unstable_by_key(part.len() / 2, |key| key.0);
            <[_; 2]>::from(part.split_at_mut(part.len() / 2))
        });
        parts = halves.into_iter().flatten().collect();
    }
    threads::for_each(parts.into_iter(), |part| part.sort_unstable_by_key(|key| key.0));
}

/// The positions of the entries in the order of storage.
fn sorted_positions(shape: &[usize], indices: &[Vec<u32>]) -> Vec<u32> {
    let modes = storage_order(shape);
    let count = indices[0].len() as u32;
    let index = |position: u32| modes.iter().map(move |&mode| indices[mode][position as usize]);
    if cells(shape) >= u64::MAX as f64 {
        let mut positions: Vec<u32> = (0..count).collect();
        positions.sort_unstable_by(|&a, &b| index(a).cmp(index(b)));
        return positions;
    }
    let mut keys: Vec<(u64, u32)> = (0..count).map(|position| (0, position)).collect();
    for &mode in &modes {
        keys.iter_mut().zip(&indices[mode]).for_each(|(key, &own)| key.0 = key.0 * shape[mode] as u64 + u64::from(own));
    }
    sort(&mut keys);
    keys.iter().map(|key| key.1).collect()
}

fn gathered<V: Copy>(all: &[V], positions: &[u32]) -> Vec<V> {
    positions.iter().map(|&position| all[position as usize]).collect()
}

impl Sparse {
    /// The tensor that has these values. `indices` holds, for each mode, the index of every entry.
    ///
    /// Where absent cells are zero, entries with the same indices are added.
    ///
    /// # Errors
    /// If the lengths differ, an index is out of range, a value is infinite, or, where absent cells are missing, two
    /// entries have the same indices.
    pub fn new(shape: Vec<usize>, indices: Vec<Vec<u32>>, values: Vec<f64>, absent: Absent) -> Result<Self> {
        ensure_indices(&shape, &indices, values.len())?;
        let positions = sorted_positions(&shape, &indices);
        let indices = threads::collect(indices.into_iter(), |own| gathered(&own, &positions));
        let mut sparse = Self { values: gathered(&values, &positions), shape, indices, absent };
        drop(values);
        sparse.merge_repeats(&positions)?;
        match sparse.values.iter().position(|value| value.is_infinite()) {
            Some(entry) => Err(Error::Infinite { index: sparse.index(entry) }),
            None => Ok(sparse),
        }
    }

    /// [`Self::new`], except that entries with the same indices are replaced by the mean of those that are not NaN.
    ///
    /// # Errors
    /// If the lengths differ, an index is out of range, or a value is infinite.
    pub fn averaging(shape: Vec<usize>, indices: Vec<Vec<u32>>, values: Vec<f64>, absent: Absent) -> Result<Self> {
        let summed = |quantity: fn(f64) -> f64| {
            Self::new(shape.clone(), indices.clone(), values.iter().copied().map(quantity).collect(), Absent::Zero)
        };
        let sums = summed(fused::or_zero)?;
        let rows = summed(|_| 1.0)?;
        let counts = summed(|value| f64::from(!value.is_nan()))?;
        let mean = |index: Vec<usize>| sums.get(&index).unwrap_or(0.0) / counts.get(&index).unwrap_or(0.0);
        let means = (0..rows.values.len()).map(|entry| mean(rows.index(entry))).collect();
        Self::new(shape, rows.indices, means, absent)
    }

    /// Adds or refuses repeated entries, and drops those that say no more than their absence would.
    fn merge_repeats(&mut self, positions: &[u32]) -> Result<()> {
        let mut repeats = vec![true; self.values.len()];
        for own in &self.indices {
            repeats.iter_mut().skip(1).zip(own.windows(2)).for_each(|(repeats, pair)| *repeats &= pair[0] == pair[1]);
        }
        for entry in (1..repeats.len()).filter(|&entry| repeats[entry]) {
            if self.absent == Absent::Missing {
                let mut entries = [entry - 1, entry].map(|own| positions[own] as usize);
                entries.sort_unstable();
                return Err(Error::Repeated { entries, index: self.index(entry) });
            }
            self.values[entry] += std::mem::take(&mut self.values[entry - 1]);
        }
        let informs = |value: &f64| if self.absent == Absent::Zero { *value != 0.0 } else { !value.is_nan() };
        let kept: Vec<bool> = self.values.iter().map(informs).collect();
        self.retain(&kept);
        Ok(())
    }

    fn retain(&mut self, kept: &[bool]) {
        fn retain<V>(all: &mut Vec<V>, kept: &[bool]) {
            let mut kept = kept.iter();
            all.retain(|_| kept.next() == Some(&true));
            all.shrink_to_fit();
        }
        if kept.contains(&false) {
            threads::for_each(self.indices.iter_mut(), |own| retain(own, kept));
            retain(&mut self.values, kept);
        }
    }

    /// The observed entries of an array, in which NaN is missing.
    ///
    /// # Errors
    /// If it is empty, or a value is infinite.
    pub fn of_observed<T: Real>(array: ArrayViewD<T>) -> Result<Self> {
        ensure_listable(array.shape(), array.len())?;
        let mut indices = vec![Vec::new(); array.ndim()];
        let mut values = Vec::new();
        for (index, value) in array.indexed_iter().filter(|(_, value)| !value.is_nan()) {
            indices.iter_mut().zip(index.slice()).for_each(|(own, &index)| own.push(index as u32));
            values.push(value.wide());
        }
        Self::new(array.shape().to_vec(), indices, values, Absent::Missing)
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// For each mode, the index of every entry. The entries are not in the order in which they were given.
    pub fn indices(&self) -> &[Vec<u32>] {
        &self.indices
    }

    /// The value of every entry.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// What the other cells stand for.
    pub fn absent(&self) -> Absent {
        self.absent
    }

    /// The indices of one entry.
    ///
    /// # Panics
    /// If there are not so many entries.
    pub fn index(&self, entry: usize) -> Vec<usize> {
        self.entries().index(entry)
    }

    /// The value that is listed at `index`, if any is.
    pub fn get(&self, index: &[usize]) -> Option<f64> {
        self.entries().position(index).map(|entry| self.values[entry])
    }

    /// Whether a dense array of this shape, with so many entries, is small or about as small as their list.
    pub fn suits_an_array(shape: &[usize], entries: usize, absent: Absent) -> bool {
        let small = if absent == Absent::Zero { SMALL_WITH_ZEROS } else { SMALL_WITH_HOLES };
        cells(shape) <= small.max(CELLS_PER_ENTRY * entries as f64)
    }

    /// Whether [a dense array suits it](Self::suits_an_array). A fit to that is then the quicker one.
    pub fn is_small(&self) -> bool {
        Self::suits_an_array(&self.shape, self.values.len(), self.absent)
    }

    /// The dense array, with NaN in each hole.
    ///
    /// # Errors
    /// If it does not fit in memory. That is found before it is allocated.
    pub fn to_dense<T: Real>(&self) -> Result<ArrayD<T>> {
        ensure_room::<T>("the dense array", &self.shape)?;
        let mut array =
            ArrayD::from_elem(&self.shape[..], if self.absent == Absent::Zero { T::zero() } else { T::nan() });
        let cells = array.as_slice_mut().expect("just made");
        for (entry, &value) in self.values.iter().enumerate() {
            let place = |position: usize, (own, size): (&Vec<u32>, &usize)| position * size + own[entry] as usize;
            cells[self.indices.iter().zip(&self.shape).fold(0, place)] = T::of(value);
        }
        Ok(array)
    }

    /// The same list without the entries at these indices.
    pub(super) fn without(&self, hidden: &[Vec<usize>]) -> Self {
        let mut kept = vec![true; self.values.len()];
        hidden.iter().filter_map(|index| self.entries().position(index)).for_each(|entry| kept[entry] = false);
        let mut rest = self.clone();
        rest.retain(&kept);
        rest
    }

    /// All entries as one block.
    pub(crate) fn entries(&self) -> Entries<'_> {
        self.block(0..self.values.len(), Reading::PLAIN)
    }

    /// The entries in `range`, as a block of a pass.
    pub(crate) fn block(&self, range: std::ops::Range<usize>, reading: Reading) -> Entries<'_> {
        Entries {
            shape: &self.shape,
            indices: self.indices.iter().map(|own| &own[range.clone()]).collect(),
            stored: &self.values[range],
            absent: self.absent,
            reading,
        }
    }

    /// The ranges of entries that a pass takes at a time.
    ///
    /// Each block has a summary as large as the factors, so it must have many entries for each of their rows.
    pub(crate) fn blocks(&self) -> Vec<std::ops::Range<usize>> {
        /// A block has at least so many entries, and so many for each row. Beyond the third number, it would be slow to
        /// cancel, and its work arrays would be large.
        const FEWEST: usize = 1 << 13;
        const PER_ROW: usize = 2;
        const MOST: usize = 1 << 20;
        let entries = self.values.len();
        let least = FEWEST.max(PER_ROW * self.shape.iter().sum::<usize>());
        let count = entries.div_ceil(MOST).next_multiple_of(threads::count()).min(entries / least).max(1);
        (0..count).map(|block| block * entries / count..(block + 1) * entries / count).collect()
    }
}
