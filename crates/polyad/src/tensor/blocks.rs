//! How a tensor is cut into blocks.

use std::ops::Range;

use ndarray::{ArrayBase, IxDyn, RawData, Slice};

use crate::Result;
use crate::error::{ensure, ensure_shape};

/// Products run at full speed on so many indices of a mode. A block may be so many times its size to span long modes.
const LONG_RUN: usize = 128;
const LONG_BLOCK: usize = 8;

/// A block's range of indices in each mode.
pub type Ranges = Vec<Range<usize>>;

/// The part of `tensor` that `ranges` covers.
pub fn part<S: RawData>(mut tensor: ArrayBase<S, IxDyn>, ranges: &[Range<usize>]) -> ArrayBase<S, IxDyn> {
    tensor.slice_each_axis_inplace(|axis| Slice::from(ranges[axis.axis.index()].clone()));
    tensor
}

/// Every block of the grid that has the given pieces in each mode, the last mode varying fastest.
pub fn grid(pieces: &[Vec<Range<usize>>]) -> Vec<Ranges> {
    pieces.iter().fold(vec![Vec::new()], |blocks, pieces| {
        let extended = |block: &Ranges, piece: &Range<usize>| block.iter().chain([piece]).cloned().collect();
        blocks.iter().flat_map(|block| pieces.iter().map(move |piece| extended(block, piece))).collect()
    })
}

/// The ranges that have the given lengths in each mode.
pub fn pieces(shape: &[usize], lengths: &[Vec<usize>]) -> Result<Vec<Vec<Range<usize>>>> {
    let sums: Vec<usize> =
        lengths.iter().map(|lengths| lengths.iter().fold(0usize, |sum, &length| sum.saturating_add(length))).collect();
    ensure_shape("the grid of blocks", &sums, shape)?;
    ensure!(lengths.iter().flatten().all(|&length| length > 0), "a block cannot have length 0");
    let ranges = |lengths: &Vec<usize>| {
        lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
    };
    Ok(lengths.iter().map(ranges).collect())
}

/// Blocks of about `entries` entries that lie in a file as a few long runs. With no `long` mode, each is one run, and they
/// are in the file's order. Otherwise each spans up to 128 indices of the slowest of those modes.
pub fn runs(shape: &[usize], fortran: bool, long: &[usize], entries: usize) -> Vec<Ranges> {
    if fortran {
        let (reversed, long): (Vec<_>, Vec<_>) =
            (shape.iter().rev().copied().collect(), long.iter().map(|mode| shape.len() - 1 - mode).collect());
        return runs(&reversed, false, &long, entries)
            .into_iter()
            .map(|ranges| ranges.into_iter().rev().collect())
            .collect();
    }
    let mut extents = vec![1; shape.len()];
    long.iter().min().into_iter().for_each(|&mode| extents[mode] = shape[mode].min(LONG_RUN));
    for mode in (0..shape.len()).rev() {
        extents[mode] =
            (entries / (extents.iter().product::<usize>() / extents[mode])).clamp(extents[mode], shape[mode]);
        if extents[mode] < shape[mode] {
            break;
        }
    }
    even_grid(shape, &extents)
}

/// The grid whose blocks are as even as possible and no longer than `extents`.
fn even_grid(shape: &[usize], extents: &[usize]) -> Vec<Ranges> {
    let pieces = |(&size, &extent): (&usize, &usize)| {
        let count = size.div_ceil(extent);
        (0..count).map(|piece| piece * size / count..(piece + 1) * size / count).collect()
    };
    grid(&shape.iter().zip(extents).map(pieces).collect::<Vec<_>>())
}

/// Blocks of about `entries` entries that are as contiguous as they can be in a tensor whose modes lie in `order`.
///
/// Modes in `whole` are never cut. Modes in `long` are cut only once the others span few entries.
pub fn slabs(shape: &[usize], order: &[usize], whole: &[usize], long: &[usize], entries: usize) -> Vec<Ranges> {
    /// Matrix products lose speed when the modes that they do not contract span less than this.
    const NARROWEST: usize = 512;
    let mut extents = shape.to_vec();
    let free: Vec<usize> = order.iter().copied().filter(|mode| !whole.contains(mode) && !long.contains(mode)).collect();
    let span = |extents: &[usize], modes: &[usize]| modes.iter().map(|&mode| extents[mode]).product::<usize>();
    let long: Vec<usize> = order.iter().copied().filter(|mode| long.contains(mode)).collect();
    for (modes, entries, narrowest) in
        [(&free, entries, if long.is_empty() { 1 } else { NARROWEST }), (&long, LONG_BLOCK * entries, 1)]
    {
        for &mode in modes {
            let fitting = entries / (span(&extents, order) / extents[mode]);
            extents[mode] = fitting.max(narrowest.div_ceil(span(&extents, modes) / extents[mode])).min(extents[mode]);
            if extents[mode] > 1 && extents[mode] < shape[mode] {
                // Cutting a faster mode as well would scatter the block.
                break;
            }
        }
    }
    even_grid(shape, &extents)
}

/// Blocks of at most `entries` entries with small faces, and about as long in mode `inner` as in all others together.
pub fn bricks(shape: &[usize], inner: usize, entries: usize) -> Vec<Ranges> {
    let mut extents = shape.to_vec();
    while extents.iter().product::<usize>() > entries {
        let others = extents.iter().product::<usize>() / extents[inner];
        let widest = (0..shape.len()).rev().filter(|&mode| mode != inner).max_by_key(|&mode| extents[mode]);
        let mode = widest.filter(|_| 2 * others > extents[inner] && others > 1).unwrap_or(inner);
        extents[mode] = extents[mode].div_ceil(2);
    }
    even_grid(shape, &extents)
}
