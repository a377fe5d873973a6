//! Any file of numbers, by its extension.

use std::io;
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, Axis};
use ndarray_npy::WriteNpyExt;
use polyad::label::Mode;
use polyad::{Real, Result};
use serde::Deserialize;

use crate::array::{mat, tiff};
use crate::table::{number_in, write_long};
use crate::{
    AnyArray, Case, Decimal, Element, EmptyRows, Picture, Table, has_extension, is_array, is_picture, is_table,
};
use crate::{read_array, unreadable, write_file};

/// How a file of numbers is read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// Which array of a file of several, or which sheet of a workbook.
    pub key: Option<String>,
    /// Values and words that stand for a hole, such as 0 or −999.
    pub missing: Vec<String>,
    /// Whether a table is a matrix. Otherwise it is long: one row for each entry.
    pub wide: bool,
    /// The column of the values in a long table; the last if unset.
    pub value: Option<String>,
    /// The columns of labels. If none is named, all others in a long table, and those of words in a wide one.
    pub modes: Vec<String>,
    /// The decimal mark, for a table whose numbers do not show it.
    pub decimal: Option<Decimal>,
    /// Whether rows with the same labels are averaged, rather than refused.
    pub average: bool,
    /// Whether the first row of a table names its columns, for one that does not show it.
    pub header: Option<bool>,
    /// The lines above a table. If unset, its titles are found.
    pub skip: Option<usize>,
    /// Whether the empty rows of a matrix without labels are spacing or missing values.
    pub empty_rows: Option<EmptyRows>,
    /// Whether labels of a long table that differ only in case are one.
    pub case: Option<Case>,
}

/// The numbers of a file, with NaN in each hole.
#[derive(Clone, Debug)]
pub struct Data {
    /// The numbers.
    pub values: AnyArray,
    /// The table that they came from, if they did.
    pub table: Option<Table>,
}

impl Data {
    /// The name and the labels of each mode; none unless it is from a table.
    pub fn modes(&self) -> &[Mode] {
        self.table.as_ref().map_or(&[], Table::modes)
    }

    /// The same data with each mode of dates or timestamps in order and on its grid. Missing times are holes.
    ///
    /// # Errors
    /// If the dates are ambiguous.
    pub fn on_time_grid(self) -> Result<Self> {
        match self {
            Self { values: AnyArray::F64(values), table: Some(mut table) } => {
                Ok(Self { values: AnyArray::F64(table.on_time_grid(values)?), table: Some(table) })
            }
            other => Ok(other),
        }
    }
}

/// Reads an array, a table or a picture. A picture has its values as they are stored, and its alpha as a last channel.
///
/// # Errors
/// If the file cannot be read, or is ambiguous. The message names the cause, and the option that settles it.
pub fn read_data(path: &Path, options: &ReadOptions) -> Result<Data> {
    if is_table(path) {
        let (values, table) = Table::read(path, options)?;
        return Ok(Data { values: AnyArray::F64(values), table: Some(table) });
    }
    if options.wide || options.average || options.value.is_some() || !options.modes.is_empty() {
        return Err(unreadable(path, "is not a table, so --wide, --value, --modes and --average do not apply"));
    }
    let mut values = if is_array(path) {
        read_array(path, options.key.as_deref())?
    } else if is_picture(path) {
        let values = Picture::read(path)?.values;
        AnyArray::F32(if values.dim().2 == 1 { values.remove_axis(Axis(2)).into_dyn() } else { values.into_dyn() })
    } else {
        let kinds = ".npy, .npz, .mat, .h5, .tif, .csv, .tsv, .txt, .xlsx, .xls, .ods and pictures";
        return Err(unreadable(path, format!("is of no kind that can be read; those are {kinds}")));
    };
    match &mut values {
        AnyArray::F32(array) => blank(array, &options.missing),
        AnyArray::F64(array) => blank(array, &options.missing),
    }
    Ok(Data { values, table: None })
}

/// Puts NaN in place of the values that stand for a hole.
pub(crate) fn blank<T: Real>(array: &mut ArrayD<T>, missing: &[String]) {
    for hole in missing.iter().filter_map(|text| number_in(text)).map(T::of) {
        array.mapv_inplace(|value| if value == hole { T::nan() } else { value });
    }
}

/// Checks, before any work is done, that [`write_data`] knows the extension.
///
/// # Errors
/// If it does not.
pub fn check_data_output(path: &Path) -> Result<()> {
    if has_extension(path, &["npy", "mat", "tif", "tiff", "csv", "tsv", "xlsx"]) {
        return Ok(());
    }
    Err(unreadable(path, "the name must end in .npy, .mat, .tif, .csv, .tsv or .xlsx"))
}

/// Writes an array in the format of its extension. A table is laid out `like` the one that the array came from, or else
/// is long, with indices for labels.
///
/// # Errors
/// If the format cannot hold the array, or the file cannot be written.
pub fn write_data<T: Element>(path: &Path, array: ArrayViewD<T>, like: Option<&Table>) -> Result<()> {
    check_data_output(path)?;
    match like {
        Some(table) if is_table(path) => table.write(path, array),
        None if is_table(path) => write_long(path, array),
        _ if has_extension(path, &["mat"]) => write_file(path, |writer| mat::write(writer, array)),
        _ if has_extension(path, &["npy"]) => {
            write_file(path, |writer| array.write_npy(writer).map_err(io::Error::other))
        }
        _ => write_file(path, |writer| tiff::write(writer, array)),
    }
}
