//! The workers' side of a fit on a cluster.

use polyad_linalg::Real;
use polyad_linalg::fused::Absorb;

use super::cp::passes::{Contract, ContractWeighted, ProjectResidual, Reweigh};
use super::passes::{Residual, Sizes};
use super::tucker::{Against, Squares, Sweep};
use crate::tensor::part::{answer, decode, heading};
use crate::tensor::sketch::Project;
use crate::tensor::survey::{First, Gather, Negatives, Survey};
use crate::tensor::{Chunk, Cp, Tucker};
use crate::{Error, Result};

/// Runs a job of a [`Cluster`](crate::tensor::Cluster) on some chunks, and merges their answer into the `earlier` one.
///
/// # Errors
/// If the job is from another version of polyad or for another precision, or a chunk is not part of its tensor.
pub fn serve<T: Real>(job: &[u8], chunks: &mut [Chunk<T>], earlier: Option<&[u8]>) -> Result<Vec<u8>> {
    let (name, rest): (String, _) = decode(job)?;
    macro_rules! try_each {
        ($($pass:ty),*) => {$(
            if name == heading::<$pass>() {
                return answer::<T, $pass>(rest, chunks, earlier);
            }
        )*};
    }
    try_each!(Survey<T>, First, Gather, Negatives, Sizes, Project<T>, Against<T>, Sweep<T, Absorb>, Sweep<T, Squares>);
    try_each!(Contract<T>, ContractWeighted<T>, Reweigh<T>, ProjectResidual<T>, Residual<Tucker<T>>, Residual<Cp<T>>);
    Err(Error::Invalid(format!("a worker does not know the job {name}; install one version of polyad everywhere")))
}
