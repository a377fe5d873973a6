//! What all factored forms can do.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, Axis, IxDyn};
use polyad_linalg::{Real, elements, multiply, threads, zeros};

use super::blocks::slabs;
use super::entries::Entries;
use crate::Result;
use crate::error::{ensure, ensure_room};

/// A tensor that is held as small factors.
pub trait Factored<T: Real>: Sync {
    /// The shape of the tensor that it stands for.
    fn shape(&self) -> Vec<usize>;

    /// Checks that its parts fit together.
    ///
    /// # Errors
    /// If they do not, or one is empty.
    fn validate(&self) -> Result<()>;

    /// [`Self::block`] for a valid model, and ranges that are known to lie inside it and not to be empty.
    #[doc(hidden)]
    fn block_within(&self, ranges: &[Range<usize>]) -> ArrayD<T>;

    /// The block of the tensor that has these ranges of indices.
    ///
    /// # Errors
    /// If the parts do not fit together, there is not one range inside each mode, or the block does not fit in memory.
    fn block(&self, ranges: &[Range<usize>]) -> Result<ArrayD<T>> {
        self.validate()?;
        let shape = self.shape();
        let inside = ranges.len() == shape.len()
            && ranges.iter().zip(&shape).all(|(range, &size)| range.start <= range.end && range.end <= size);
        ensure!(inside, "the block {ranges:?} is not within the shape {shape:?}");
        let lengths: Vec<usize> = ranges.iter().map(Range::len).collect();
        ensure_room::<T>("the block", &lengths)?;
        Ok(if lengths.contains(&0) { ArrayD::zeros(lengths) } else { self.block_within(ranges) })
    }

    /// The whole tensor, in C order.
    ///
    /// # Errors
    /// If the parts do not fit together, or it does not fit in memory.
    fn to_tensor(&self) -> Result<ArrayD<T>> {
        /// Entries that a thread fills at a time.
        const SLAB: usize = 1 << 17;
        self.validate()?;
        let shape = self.shape();
        ensure_room::<T>("the tensor", &shape)?;
        let mut tensor = zeros(IxDyn(&shape));
        let mut rest = tensor.as_slice_mut().expect("just made");
        let blocks = slabs(&shape, &(0..shape.len()).collect::<Vec<_>>(), &[], &[], SLAB).into_iter().map(|ranges| {
            let entries = ranges.iter().map(Range::len).product();
            (ranges, rest.split_off_mut(..entries).expect("the slabs tile the tensor"))
        });
        threads::for_each(blocks, |(ranges, out)| {
            let block = self.block_within(&ranges);
            out.copy_from_slice(&elements(block.view()));
        });
        Ok(tensor)
    }
}

/// A model's sums over all cells. With them, the absent zeros of a sparse tensor need not be visited.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    pub sum: f64,
    pub squares: f64,
}

impl Totals {
    /// The same sums over these values.
    pub fn of(values: &[f64]) -> Self {
        Self { sum: values.iter().sum(), squares: polyad_linalg::fused::dot(values, values) }
    }

    /// The sums over the other cells, when `part` is those over some.
    #[must_use]
    pub fn without(self, part: Self) -> Self {
        Self { sum: self.sum - part.sum, squares: (self.squares - part.squares).max(0.0) }
    }
}

/// A model that can be compared with a sparse tensor.
pub trait Pointwise {
    /// Its value at each entry.
    fn values_at(&self, entries: &Entries) -> Vec<f64>;

    /// Its sums over each slice of `mode`, in multiples of `unit`.
    fn slice_totals(&self, mode: usize, unit: f64) -> Vec<Totals>;

    /// Its sums over all cells, in multiples of `unit`. A slice that is NaN counts for nothing.
    fn totals(&self, unit: f64) -> Totals {
        let add = |all: Totals, own: Totals| Totals { sum: all.sum + own.sum, squares: all.squares + own.squares };
        self.slice_totals(0, unit).into_iter().fold(Totals::default(), add)
    }
}

/// The totals of slices whose `scores` multiply a basis that has these column sums and this Gram matrix.
pub(super) fn totals_of_scores(scores: &Array2<f64>, sums: &Array1<f64>, gram: &Array2<f64>) -> Vec<Totals> {
    let squares = (multiply(scores, gram) * scores).sum_axis(Axis(1));
    scores.dot(sums).into_iter().zip(squares).map(|(sum, squares)| Totals { sum, squares: squares.max(0.0) }).collect()
}
