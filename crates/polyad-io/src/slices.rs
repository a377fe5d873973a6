//! Slices of different lengths, from any file or folder.

use std::path::Path;

use polyad::Result;
use polyad::label::slices_of;

use crate::{AnyArray, Coordinates, Data, ReadOptions, is_table, list_matrices, read_data, read_samples, unreadable};

/// As [`read_data`], but the samples may differ in their rows: they are slices × rows × columns, with NaN for what one lacks.
///
/// A folder has a matrix for each slice. In a table, `options.modes` names the column of the slices, and then perhaps
/// those of the rows and of the columns, as [`slices_of`] takes them. If it names none, a table that does not read as
/// an array of three modes has its slices in its columns of words.
///
/// # Errors
/// Those of [`read_data`] and of [`slices_of`].
pub fn read_slices(path: &Path, options: &ReadOptions) -> Result<Data> {
    if path.is_dir() {
        return list_matrices(path)?.read_as(options, true);
    }
    if !is_table(path) || options.wide || options.average {
        return read_data(path, options);
    }
    if options.modes.is_empty() {
        return match read_data(path, options) {
            Ok(data) if data.modes().len() > 2 => Ok(data),
            usual => from_table(path, options).ok().flatten().map_or(usual, Ok),
        };
    }
    from_table(path, options)?.map_or_else(|| read_data(path, options), Ok)
}

/// `None` if the table is a matrix, or has more than three modes.
fn from_table(path: &Path, options: &ReadOptions) -> Result<Option<Data>> {
    let mut samples = read_samples(path, &ReadOptions { value: None, ..options.clone() }, &[])?;
    let position = |name: &str| options.modes.iter().position(|own| own.eq_ignore_ascii_case(name));
    let mut factors = std::mem::take(&mut samples.factors);
    factors.sort_by_key(|factor| position(&factor.name));
    let names = samples.columns.clone();
    let values = samples.matched(options.value.as_slice()).map_err(|cause| unreadable(path, cause))?;
    if !(1..=3).contains(&factors.len()) || factors.len() < 3 && values.ncols() == 1 {
        return Ok(None);
    }
    let (values, modes) = slices_of(&factors, values.view(), &names).map_err(|cause| unreadable(path, cause))?;
    Ok(Some(Data::labelled(AnyArray::F64(values), Coordinates::new(modes))))
}
