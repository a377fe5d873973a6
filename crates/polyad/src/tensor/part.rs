//! A pass over one part of a tensor that is not in memory: a slab of a stream, or a chunk of a cluster.

use ndarray::{ArrayViewD, CowArray, IxDyn};
use polyad_linalg::{Real, threads};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::blocks::{Ranges, part};
use super::pass::{Block, Merge, Pass, Reading, State};
use super::{Sparse, memory_order};
use crate::error::{ensure, ensure_shape};
use crate::{Error, Result};

/// What one chunk keeps between the passes of a robust fit.
#[derive(Clone, Debug, Default)]
pub struct Kept(pub(super) Vec<Vec<f32>>);

/// One chunk of a tensor, for [`serve`](crate::decompose::serve).
pub struct Chunk<'a, T> {
    /// The index of its first entry in the whole tensor.
    pub origin: Vec<usize>,
    /// Its values. NaN is missing.
    pub values: ArrayViewD<'a, T>,
    /// Its state.
    pub kept: &'a mut Kept,
}

/// Some entries of a sparse tensor, for [`serve_sparse`](crate::decompose::serve_sparse).
pub struct Partition<'a> {
    /// The entries, with the shape of the whole tensor.
    pub entries: &'a Sparse,
    /// Their state.
    pub kept: &'a mut Kept,
}

/// What a worker holds.
pub trait Part<T: Real> {
    /// Merges the summary of each of its blocks into `total`.
    fn map<P: Pass<T>>(&mut self, setting: &Setting, pass: &P, total: &mut Option<P::Summary>) -> Result<()>;
}

impl<T: Real> Part<T> for Chunk<'_, T> {
    fn map<P: Pass<T>>(&mut self, setting: &Setting, pass: &P, total: &mut Option<P::Summary>) -> Result<()> {
        let Self { origin, values, kept } = self;
        if values.is_empty() {
            return Ok(());
        }
        let ends = origin.iter().zip(values.shape()).map(|(start, size)| start + size);
        let fits = [origin.len(), values.ndim()] == [setting.shape.len(); 2]
            && ends.zip(&setting.shape).all(|(end, &size)| end <= size);
        ensure!(
            fits,
            "a chunk of shape {:?} at {origin:?} is not within the shape {:?}",
            values.shape(),
            setting.shape
        );
        setting.map(pass, origin, values.view().into(), kept, |summary| total.merge(Some(summary)));
        Ok(())
    }
}

impl<T: Real> Part<T> for Partition<'_> {
    fn map<P: Pass<T>>(&mut self, setting: &Setting, pass: &P, total: &mut Option<P::Summary>) -> Result<()> {
        ensure_shape("a partition", self.entries.shape(), &setting.shape)?;
        let rest = (!setting.hidden.is_empty()).then(|| self.entries.without(&setting.hidden));
        let sparse = rest.as_ref().unwrap_or(self.entries);
        let blocks = sparse.blocks();
        self.kept.0.resize(blocks.len(), Vec::new());
        threads::map_merge(
            blocks.into_iter().zip(&mut self.kept.0),
            |(range, kept)| State::lending(kept, |state| pass.map_sparse(&sparse.block(range, setting.reading), state)),
            |summary| total.merge(Some(summary)),
            &mut || Ok(()),
        )
    }
}

/// What a part must know of the whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub shape: Vec<usize>,
    pub reading: Reading,
    /// The entries of a tile.
    pub tile: usize,
    /// The indices of entries that are left out, in order.
    pub hidden: Vec<Vec<usize>>,
}

/// Those of the sorted `indices` that are in a block.
pub fn within<'a>(
    indices: &'a [Vec<usize>],
    ranges: &'a [std::ops::Range<usize>],
) -> impl Iterator<Item = (usize, Vec<usize>)> + 'a {
    let [start, end] = [ranges[0].start, ranges[0].end].map(|bound| indices.partition_point(|index| index[0] < bound));
    let inside =
        move |&position: &usize| indices[position].iter().zip(ranges).all(|(index, range)| range.contains(index));
    let local =
        move |position: usize| indices[position].iter().zip(ranges).map(|(index, range)| index - range.start).collect();
    (start..end).filter(inside).map(move |position| (position, local(position)))
}

impl Setting {
    /// Hands `merge` the summary of each block of a part, in order.
    pub fn map<T: Real, P: Pass<T>>(
        &self,
        pass: &P,
        origin: &[usize],
        mut values: CowArray<T, IxDyn>,
        kept: &mut Kept,
        merge: impl FnMut(P::Summary) + Send,
    ) {
        let moved = |ranges: &Ranges| -> Ranges {
            ranges.iter().zip(origin).map(|(own, start)| start + own.start..start + own.end).collect()
        };
        let whole = moved(&values.shape().iter().map(|&size| 0..size).collect());
        within(&self.hidden, &whole).for_each(|(_, index)| values[&index[..]] = T::nan());
        let blocks = pass.cut().blocks(values.shape(), &memory_order(&values.view()), self.tile);
        kept.0.resize(blocks.len(), Vec::new());
        let map = |(ranges, kept): (&Ranges, &mut Vec<f32>)| {
            let (stored, reading) = (part(values.view(), ranges), self.reading);
            let block = Block {
                shape: &self.shape,
                ranges: moved(ranges),
                stored,
                mask: None,
                weights: None,
                weight_unit: 1.0,
                reading,
            };
            State::lending(kept, |state| pass.map(&block, state))
        };
        let Ok(()) = threads::map_merge(blocks.iter().zip(&mut kept.0), map, merge, &mut || {
            Ok::<(), std::convert::Infallible>(())
        });
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("passes and summaries are plain data")
}

/// A value, and the bytes after it.
pub fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Result<(V, &[u8])> {
    postcard::take_from_bytes(bytes)
        .map_err(|cause| Error::Invalid(format!("a message between the parts of a fit is damaged ({cause})")))
}

/// The start of a job, which says what follows.
pub fn heading<P>() -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), std::any::type_name::<P>())
}

/// Runs what follows the heading of a job on some parts, and merges their summaries into the `earlier` answer.
pub fn answer<T: Real, P: Pass<T>>(job: &[u8], parts: &mut [impl Part<T>], earlier: Option<&[u8]>) -> Result<Vec<u8>> {
    let (setting, pass): (Setting, P) = decode(job)?.0;
    let mut total: Option<P::Summary> = earlier.map(decode).transpose()?.and_then(|(total, _)| total);
    parts.iter_mut().try_for_each(|part| part.map(&setting, &pass, &mut total))?;
    Ok(encode(&total))
}
