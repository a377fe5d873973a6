//! Files for polyad: arrays, tables, pictures, video and models.
//!
//! Every error names its file. Every output is written beside its destination and then renamed, so a failure
//! leaves what was there before.
//!
//! The cargo features `hdf5`, which MATLAB 7.3 needs too, and `netcdf` are on by default.

mod array;
mod checkpoint;
mod coordinates;
mod data;
mod decode;
mod folder;
mod matrices;
mod memory;
mod model;
mod output;
mod pattern;
mod picture;
mod pictures;
mod placement;
mod slices;
mod sparse;
mod stream;
mod table;
mod time;
mod video;

use std::path::Path;

pub use array::{AnyArray, Element, Variable, is_array, is_netcdf, list_arrays, read_array};
pub use checkpoint::Checkpoint;
pub use coordinates::Coordinates;
pub use data::{
    Data, KINDS, Labelling, Loaded, ReadOptions, Storage, check_data_output, read_data, read_tensor, write_data,
};
pub use folder::{Listing, list_pictures};
pub use matrices::{Matrices, list_matrices};
pub use memory::{available_memory, bytes_in};
pub use model::{
    is_model, load_annotated_model, load_model, model_from_bytes, model_to_bytes, save_annotated_model, save_model,
};
pub use output::{abandon_outputs, check_output, write_file};
pub use pattern::Pattern;
pub use picture::{Picture, is_picture, write_picture};
pub use pictures::{Conform, read_pictures};
pub use placement::Placement;
use polyad::Error;
pub use slices::read_slices;
pub use sparse::{Coding, EventModes, SparseData, check_absent, is_coordinate_file, write_sparse};
pub use stream::{ArrayFile, scratch_in, streaming_memory, write_blocks};
pub use table::{
    Case, Coded, Decimal, EmptyRows, Samples, Table, check_crossing, check_grid, check_numbered, csv_text,
    determinants, is_table, read_labels, read_landmarks, read_samples, write_rows,
};
pub use time::{TimeGrid, may_repeat, row_order};
pub use video::Frames;

fn unreadable(path: &Path, cause: impl ToString) -> Error {
    Error::File { path: path.to_owned(), cause: cause.to_string() }
}

fn refused(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// The first few names.
fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names: Vec<String> = names.into_iter().take(21).map(|name| name.to_string()).collect();
    names.iter_mut().skip(20).for_each(|name| *name = "…".into());
    names.join(", ")
}
