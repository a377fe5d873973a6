//! A digest of a tensor's values, which ties a journal to its data.

use ndarray::{Axis, Dimension};
use polyad_linalg::Real;
use twox_hash::XxHash3_64;

use super::memory_order;
use super::pass::Block;

/// The entries of a fibre that repay the cost of starting a hash.
const LONG_FIBRE: usize = 32;

/// The wrapping sum, over the block's fibres along its fastest long mode, of their XXH3 hashes, each seeded by its place.
///
/// The sum over all blocks does not depend on how the other modes are cut, and so not on the memory or the threads.
pub fn digest_of<T: Real>(block: &Block<T>) -> u64 {
    let order = memory_order(&block.stored);
    let along = order.into_iter().max_by_key(|&mode| block.ranges[mode].len().min(LONG_FIBRE)).unwrap_or(0);
    let mut starts = block.stored.raw_dim();
    starts[along] = 1;
    let mut copy = Vec::new();
    let fibres = ndarray::indices(starts).into_iter().zip(block.stored.lanes(Axis(along)));
    fibres.fold(0, |sum: u64, (start, fibre)| {
        let indices = start.slice().iter().zip(&block.ranges).map(|(index, range)| range.start + index);
        let place = indices.zip(block.shape).fold(0, |place, (index, size)| place * size + index);
        let values = fibre.as_slice().unwrap_or_else(|| {
            copy.clear();
            copy.extend(fibre.iter().copied());
            &copy
        });
        sum.wrapping_add(XxHash3_64::oneshot_with_seed(place as u64, bytemuck::cast_slice(values)))
    })
}
