//! Linear models of samples: the baselines that the multifactor models are measured against.
//!
//! | Method | Finds |
//! |---|---|
//! | PCA | The directions of most variance: eigenfaces |
//! | LDA | Those that part the classes best: Fisherfaces |
//! | LPP | Those that keep neighbours together: Laplacianfaces |
//! | ICA | Independent codes, or independent basis pictures |
//! | NMF | Non-negative parts |

mod ica;
mod incomplete;
mod lda;
mod lpp;
mod model;
mod nmf;
mod parts;
mod pca;
pub(crate) mod principal;
mod sparse;
pub(crate) mod unmix;

pub use ica::{Architecture, IcaOptions};
pub use lda::LdaOptions;
pub use lpp::LppOptions;
pub(crate) use model::Learned;
pub use model::{Linear, LinearMethod};
pub use nmf::NmfOptions;
pub(crate) use parts::{Discriminants, Parts};
pub use pca::PcaOptions;
