//! Files for polyad: NumPy arrays, picture folders, landmarks and models.
//!
//! Every error names its file. Every output is written beside its destination and then renamed, so a failure
//! leaves what was there before.

mod array;
mod folder;
mod landmarks;
mod model;
mod output;
mod pattern;
mod picture;
mod table;

use std::path::Path;

pub use array::{AnyArray, array_names, is_array, read_array, write_array};
pub use folder::{Listing, list_pictures};
pub use landmarks::read_landmarks;
pub use model::{load_model, model_from_bytes, model_to_bytes, save_model};
pub use output::{abandon_outputs, check_output, write_file};
pub use pattern::Pattern;
pub use picture::{Conform, is_picture, read_pictures, write_picture};
use polyad::Error;

fn unreadable(path: &Path, cause: impl ToString) -> Error {
    Error::File { path: path.to_owned(), cause: cause.to_string() }
}

fn refused(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}
