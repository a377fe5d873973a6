//! What all factored forms can do.

use std::ops::Range;

use ndarray::{ArrayD, IxDyn};
use polyad_linalg::{Real, elements, threads, zeros};

use super::blocks::slabs;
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
