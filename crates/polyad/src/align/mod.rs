//! Bringing shapes, and pictures with landmarks, into one frame.

mod alternating;
mod pictures;
mod procrustes;
mod shape;
mod stratified;

pub use pictures::{Framing, Placement};
pub(crate) use procrustes::reference;
pub use procrustes::{Aligned, ProcrustesMethod, ProcrustesOptions, procrustes};
pub use shape::Motion;
pub(crate) use shape::Shape;
