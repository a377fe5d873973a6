//! Where a tensor can lie other than in memory: in a stream of blocks, or with the workers of a cluster.

use std::io::{Read, Seek, Write};
use std::ops::Range;

use ndarray::ArrayD;

use super::Absent;
use crate::Result;

/// A tensor that is read block by block, such as one in a file. NaN is missing.
pub trait Stream<T>: Sync {
    /// The size of each mode.
    fn shape(&self) -> Vec<usize>;

    /// Whether the first mode varies fastest.
    fn is_fortran(&self) -> bool {
        false
    }

    /// The lengths, in each mode, of the blocks that it must be read in, if it has such.
    fn chunks(&self) -> Option<Vec<Vec<usize>>> {
        None
    }

    /// The block that has these ranges of indices. Many threads call this at once.
    ///
    /// # Errors
    /// If it cannot be read.
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<T>>;

    /// An empty place for what a robust fit keeps of each entry, which is four bytes.
    ///
    /// # Errors
    /// If there is none.
    fn scratch(&self) -> Result<Box<dyn Scratch>>;
}

/// A temporary file, or the like.
pub trait Scratch: Read + Write + Seek + Send {}

impl<S: Read + Write + Seek + Send> Scratch for S {}

/// A tensor whose chunks lie with workers, each of which answers with [`serve`](crate::decompose::serve).
pub trait Cluster: Sync {
    /// The size of each mode.
    fn shape(&self) -> Vec<usize>;

    /// For a sparse tensor, what its absent cells stand for. The workers then hold [`Partition`](super::Partition)s that
    /// have no cell in common, and answer with [`serve_sparse`](crate::decompose::serve_sparse).
    fn absent(&self) -> Option<Absent> {
        None
    }

    /// Has `job` served on every chunk once, and returns the answers, in an order that does not depend on timing.
    ///
    /// Each chunk has its own [`Kept`](super::Kept) for each `state`, made on first use and kept until it is released.
    /// `None` says that one which was made has been lost.
    ///
    /// # Errors
    /// If the workers fail in any other way.
    fn run(&self, job: &[u8], state: Option<u64>) -> Result<Option<Vec<Vec<u8>>>>;

    /// Lets the workers forget a state.
    fn release(&self, state: u64);
}

/// The summaries of a fit's passes, in order. A fit that is run again takes them from here, and so soon is where it was.
///
/// The first key depends on every value of the data, so the summaries of other data are never recalled.
pub trait Journal: Sync {
    /// The next summary, if it was recorded under this key.
    ///
    /// # Errors
    /// If it cannot be read.
    fn recall(&self, key: u64) -> Result<Option<Vec<u8>>>;

    /// Records a summary after those that were recalled or recorded so far, in place of any others.
    ///
    /// # Errors
    /// If it cannot be written.
    fn record(&self, key: u64, summary: &[u8]) -> Result<()>;
}

/// A tensor that is not in memory.
#[derive(Clone, Copy)]
pub enum Source<'a, T> {
    /// A stream, and the bytes that a fit may take beside its factors.
    Stream(&'a dyn Stream<T>, usize),
    /// A cluster.
    Cluster(&'a dyn Cluster),
}
