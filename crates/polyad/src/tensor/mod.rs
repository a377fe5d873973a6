//! Tensor algebra, checked input, factored forms, and passes over blocks.
//!
//! Modes count from 0. Unfolding is in C order: the last of the other modes varies fastest.

mod algebra;
pub(crate) mod blocks;
mod checked;
mod cp;
pub(crate) mod dense;
mod digest;
mod domain;
pub(crate) mod draw;
pub(crate) mod entries;
mod form;
pub(crate) mod grid;
mod kronecker;
pub(crate) mod largest;
mod observed;
mod out_of_core;
pub(crate) mod part;
pub(crate) mod pass;
pub(crate) mod product;
pub(crate) mod runner;
mod sample;
pub(crate) mod sketch;
mod source;
mod sparse;
pub(crate) mod statistics;
pub(crate) mod tile;
mod tucker;

pub(crate) use algebra::{ensure_mode, in_memory_order, inverse_order, memory_order, reshaped, unfolded};
pub use algebra::{fibre, fold, inner, norm, slice, unfold};
pub use blocks::runs;
pub(crate) use checked::Hidden;
pub use checked::Tensor;
pub use cp::Cp;
pub(crate) use cp::balanced_split;
pub(crate) use domain::Domain;
pub use form::Factored;
pub(crate) use form::{Pointwise, Totals};
pub(crate) use kronecker::column_products;
pub use kronecker::{hadamard, khatri_rao, kronecker};
pub use observed::Observed;
pub(crate) use observed::unravel;
pub use part::{Chunk, Kept, Partition};
pub use product::{mode_product, multi_mode_product};
pub(crate) use sample::{Sample, even_step};
pub use source::{Cluster, Journal, Scratch, Source, Stream};
pub use sparse::{Absent, Sparse, checked_indices};
pub(crate) use sparse::{cells, ensure_indices};
pub(crate) use tucker::column_signs;
pub use tucker::{Svd, Tucker};
