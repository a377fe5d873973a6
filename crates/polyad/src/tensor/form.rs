//! What all factored forms can do.

use std::ops::Range;

use ndarray::{ArrayD, IxDyn};
use polyad_linalg::{Real, elements, threads, zeros};

use super::blocks::slabs;
use crate::Result;
use crate::error::ensure_room;

/// A tensor that is held as small factors.
pub trait Factored<T: Real>: Sync {
    /// The shape of the tensor that it stands for.
    fn shape(&self) -> Vec<usize>;

    /// The block of the tensor that has these ranges of indices.
    ///
    /// # Panics
    /// If there is not one range inside each mode.
    fn block(&self, ranges: &[Range<usize>]) -> ArrayD<T>;

    /// The whole tensor, in C order.
    ///
    /// # Errors
    /// If it does not fit in memory.
    fn to_tensor(&self) -> Result<ArrayD<T>> {
        let shape = self.shape();
        ensure_room::<T>("the tensor", &shape)?;
        let mut tensor = zeros(IxDyn(&shape));
        let mut rest = tensor.as_slice_mut().expect("just made");
        let blocks =
            slabs(&shape, &(0..shape.len()).collect::<Vec<_>>(), &[], &[], 1 << 17).into_iter().map(|ranges| {
                let entries = ranges.iter().map(Range::len).product();
                (ranges, rest.split_off_mut(..entries).expect("the slabs tile the tensor"))
            });
        threads::for_each(blocks, |(ranges, out)| {
            let block = self.block(&ranges);
            out.copy_from_slice(&elements(block.view()));
        });
        Ok(tensor)
    }
}
