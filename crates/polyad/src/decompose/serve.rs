//! The workers' side of a fit on a cluster.

use polyad_linalg::Real;
use polyad_linalg::fused::Absorb;

use super::cp::em::ExpectedCounts;
use super::cp::passes::{Mttkrp, ProjectResidual, Reweight, WeightedMttkrp};
use super::passes::{Residual, Sizes};
use super::tucker::{Downhill, PowerStep, TangentPass};
use crate::tensor::draw::Draw;
use crate::tensor::part::{Part, answer, decode, heading};
use crate::tensor::sketch::Project;
use crate::tensor::statistics::{Gather, Summarize};
use crate::tensor::{Chunk, Cp, Domain, Partition, Tucker};
use crate::{Error, Result};

/// Runs a job of a [`Cluster`](crate::tensor::Cluster) on some chunks, and merges their answer into the `earlier` one.
///
/// # Errors
/// If the job is from another version of polyad or for another precision, or a chunk is not part of its tensor.
pub fn serve<T: Real>(job: &[u8], chunks: &mut [Chunk<T>], earlier: Option<&[u8]>) -> Result<Vec<u8>> {
    serve_parts(job, chunks, earlier)
}

/// [`serve`] for the partitions of a sparse tensor, which is fitted in double precision.
///
/// # Errors
/// If the job is from another version of polyad, or a partition has another shape than its tensor.
pub fn serve_sparse(job: &[u8], partitions: &mut [Partition], earlier: Option<&[u8]>) -> Result<Vec<u8>> {
    serve_parts::<f64>(job, partitions, earlier)
}

fn serve_parts<T: Real>(job: &[u8], parts: &mut [impl Part<T>], earlier: Option<&[u8]>) -> Result<Vec<u8>> {
    let (name, rest): (String, _) = decode(job)?;
    macro_rules! try_each {
        ($($pass:ty),*) => {$(
            if name == heading::<$pass>() {
                return answer::<T, $pass>(rest, parts, earlier);
            }
        )*};
    }
    try_each!(Summarize<T>, Domain, Gather, Draw, Sizes, Project<T>, PowerStep<T>, ExpectedCounts);
    try_each!(TangentPass<T, Absorb>, TangentPass<T, Downhill>);
    try_each!(Mttkrp<T>, WeightedMttkrp<T>, Reweight<T>, ProjectResidual<T>, Residual<Tucker<T>>, Residual<Cp<T>>);
    Err(Error::Invalid(format!("a worker does not know the job {name}; install one version of polyad everywhere")))
}
