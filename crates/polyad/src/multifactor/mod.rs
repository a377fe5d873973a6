//! Samples that vary by several labelled factors: learning the factors, and naming those of new samples.

mod cleaner;
mod evidence;
mod factor;
mod projection;
mod rule;
mod synthesis;
mod tensor_faces;
mod validation;

pub(crate) use cleaner::Cleaner;
pub use factor::{Factor, Label};
pub use rule::Rule;
pub(crate) use tensor_faces::Learned;
pub use tensor_faces::{Naming, Restored, TensorFaces, TensorFacesOptions, TensorFacesReport};
pub use validation::{Reader, Trial};
