//! Any file of numbers, by its extension.

use std::io;
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD};
use ndarray_npy::WriteNpyExt;
use polyad::label::Mode;
use polyad::tensor::Absent;
use polyad::{Real, Result};
use serde::Deserialize;

use crate::array::{is_netcdf, matlab, read_labelled_array, tiff};
use crate::decode::read_stored;
use crate::sparse::read_coordinate_file;
use crate::table::{number_in, write_long};
use crate::{
    AnyArray, Case, Coordinates, Decimal, Element, EmptyRows, Table, has_extension, is_array, is_picture, is_table,
};
use crate::{SparseData, is_coordinate_file, list_matrices, unreadable, write_file};

/// The kinds of file that [`read_data`] reads, in words.
pub const KINDS: &str =
    ".npy, .npz, .mat, .h5, .nc, .tif, .tns, .mtx, .csv, .tsv, .txt, .dat, .xlsx, .xls, .ods and pictures";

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
    /// What the cells that have no row or entry stand for. Unset, they are missing in a long table, and zero in a list
    /// of coordinates.
    pub absent: Option<Absent>,
    /// Whether the rows of a table are events, to be counted over the [modes](crate::EventModes).
    pub count: bool,
    /// The column of such a table that is added up instead.
    pub sum: Option<String>,
}

impl ReadOptions {
    /// Whether the rows of a table are events.
    pub fn counts_events(&self) -> bool {
        self.count || self.sum.is_some()
    }

    /// Checks that the options go with each other, and with this kind of file.
    fn check(&self, path: &Path) -> std::result::Result<(), &'static str> {
        let has_columns = is_table(path) && !path.is_dir();
        let has_layout = self.wide || self.average || self.value.is_some();
        if self.counts_events()
            && (has_layout || self.count == self.sum.is_some() || self.absent == Some(Absent::Missing))
        {
            Err("--count and --sum go neither with each other nor with --wide, --value, --average or --absent missing")
        } else if !has_columns && (self.counts_events() || !path.is_dir() && (has_layout || !self.modes.is_empty())) {
            Err("is not a table, so --wide, --value, --modes, --average, --count and --sum do not apply")
        } else if self.absent.is_some() && (self.wide || !has_columns && !is_coordinate_file(path)) {
            Err("has no absent cells, so --absent does not apply; it is for long tables, .tns and .mtx files")
        } else if is_coordinate_file(path) && !self.missing.is_empty() {
            Err("is a list of coordinates, so --missing does not apply; write nan for a missing value")
        } else {
            Ok(())
        }
    }
}

/// The labels of an array, and all that is needed to write another like it.
#[derive(Clone, Debug)]
pub enum Labelling {
    /// It was read from a table.
    Table(Box<Table>),
    /// It was read from a netCDF file, a MATLAB DataSet or a folder, or was given labels.
    Coordinates(Coordinates),
}

impl Labelling {
    /// The name and the labels of each mode.
    pub fn modes(&self) -> &[Mode] {
        match self {
            Self::Table(table) => table.modes(),
            Self::Coordinates(coordinates) => &coordinates.modes,
        }
    }

    /// The table, if the array was read from one.
    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The modes whose labels are times, once [`Self::on_time_grid`] has found them.
    pub fn times(&self) -> Vec<usize> {
        match self {
            Self::Table(table) => table.times().to_vec(),
            Self::Coordinates(coordinates) => coordinates.places.keys().copied().collect(),
        }
    }

    /// Puts each mode of dates or timestamps in order and on its grid, with NaN in `values` for the times that were missing.
    ///
    /// # Errors
    /// If dates are ambiguous, or `values` do not have the shape of the labels.
    pub fn on_time_grid<T: Real>(&mut self, values: ArrayD<T>) -> Result<ArrayD<T>> {
        match self {
            Self::Table(table) => table.on_time_grid(values),
            Self::Coordinates(coordinates) => coordinates.on_time_grid(values),
        }
    }
}

/// The numbers of a file, with NaN in each hole.
#[derive(Clone, Debug)]
pub struct Data {
    /// The numbers.
    pub values: AnyArray,
    /// Their labels, if the file has any.
    pub labelling: Option<Labelling>,
    /// For a folder, a line on the files that were skipped.
    pub skipped: Option<String>,
}

impl From<AnyArray> for Data {
    fn from(values: AnyArray) -> Self {
        Self { values, labelling: None, skipped: None }
    }
}

impl Data {
    pub(crate) fn labelled(values: AnyArray, coordinates: Coordinates) -> Self {
        Self { labelling: Some(Labelling::Coordinates(coordinates)), ..values.into() }
    }

    /// The name and the labels of each mode; none unless the file has labels.
    pub fn modes(&self) -> &[Mode] {
        self.labelling.as_ref().map_or(&[], Labelling::modes)
    }

    /// The modes whose labels are times, once [`Self::on_time_grid`] has found them.
    pub fn times(&self) -> Vec<usize> {
        self.labelling.as_ref().map_or_else(Vec::new, Labelling::times)
    }

    /// The same data with each mode of dates or timestamps in order and on its grid. Missing times are holes.
    ///
    /// # Errors
    /// If the dates are ambiguous.
    pub fn on_time_grid(mut self) -> Result<Self> {
        if let Some(labelling) = &mut self.labelling {
            self.values = match self.values {
                AnyArray::F32(values) => AnyArray::F32(labelling.on_time_grid(values)?),
                AnyArray::F64(values) => AnyArray::F64(labelling.on_time_grid(values)?),
            };
        }
        Ok(self)
    }
}

/// The numbers of a file, as an array or as a list of entries.
#[derive(Clone, Debug)]
pub enum Loaded {
    /// An array.
    Dense(Data),
    /// A list of entries.
    Sparse(SparseData),
}

/// How a long table whose absent rows are missing values is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// As an array, or not at all.
    Dense,
    /// As an array, unless that is too large or next to empty. The array remembers how to write the table again.
    DenseIfPractical,
    /// As a list if that is smaller.
    Smaller,
}

/// Reads an array, a table, a list of coordinates, a picture, or a folder that has a matrix for each sample.
///
/// A picture has its values as they are stored, its alpha as a last channel, and its frames, if it moves, as a first mode.
///
/// # Errors
/// If the file cannot be read, or is ambiguous. The message names the cause, and the option that settles it.
pub fn read_data(path: &Path, options: &ReadOptions) -> Result<Data> {
    match read_tensor(path, options, Storage::Dense)? {
        Loaded::Dense(data) => Ok(data),
        Loaded::Sparse(data) => data.to_dense().map_err(|cause| unreadable(path, cause)),
    }
}

/// [`read_data`], except that lists of coordinates, events, and long tables whose absent rows are zero stay sparse.
///
/// # Errors
/// As [`read_data`].
pub fn read_tensor(path: &Path, options: &ReadOptions, storage: Storage) -> Result<Loaded> {
    options.check(path).map_err(|cause| unreadable(path, cause))?;
    if path.is_dir() {
        list_matrices(path)?.read(options).map(Loaded::Dense)
    } else if is_table(path) {
        Table::read(path, options, storage)
    } else if is_coordinate_file(path) {
        read_coordinate_file(path, options.absent.unwrap_or_default())
    } else {
        read_array_or_picture(path, options).map(Loaded::Dense)
    }
}

fn read_array_or_picture(path: &Path, options: &ReadOptions) -> Result<Data> {
    let mut data = if is_array(path) {
        read_labelled_array(path, options.key.as_deref())?
    } else if is_picture(path) {
        AnyArray::F32(read_stored(path)?).into()
    } else {
        path.metadata().map_err(crate::refused(path))?;
        return Err(unreadable(path, format!("is of an unknown kind; data is read from {KINDS}")));
    };
    match &mut data.values {
        AnyArray::F32(array) => blank(array, &options.missing),
        AnyArray::F64(array) => blank(array, &options.missing),
    }
    Ok(data)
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
    if has_extension(path, &["npy", "mat", "tif", "tiff", "csv", "tsv", "xlsx"]) || is_netcdf(path) {
        return Ok(());
    }
    Err(unreadable(path, "the name must end in .npy, .mat, .nc, .tif, .csv, .tsv or .xlsx"))
}

/// Writes an array in the format of its extension. A table or a netCDF file is laid out `like` the one that the array came
/// from. Otherwise a table is long, and both have the labels of `like`, or else indices.
///
/// # Errors
/// If the format cannot hold the array, or the file cannot be written.
pub fn write_data<T: Element>(path: &Path, array: ArrayViewD<T>, like: Option<&Labelling>) -> Result<()> {
    check_data_output(path)?;
    let coordinates = || {
        let coordinates = match like {
            Some(Labelling::Coordinates(coordinates)) => coordinates.clone(),
            Some(Labelling::Table(table)) => Coordinates::new(table.modes().to_vec()),
            None => return Ok(Coordinates::new(Vec::new())),
        };
        coordinates.ensure_fits(array.shape()).map(|()| coordinates).map_err(|cause| unreadable(path, cause))
    };
    match like {
        Some(Labelling::Table(table)) if is_table(path) => table.write(path, array),
        _ if is_table(path) => write_long(path, array.view(), &coordinates()?.modes),
        #[cfg(feature = "netcdf")]
        _ if is_netcdf(path) => {
            let coordinates = coordinates()?;
            write_file(path, |writer| crate::array::netcdf::write(writer, array, &coordinates))
        }
        #[cfg(not(feature = "netcdf"))]
        _ if is_netcdf(path) => Err(crate::array::not_built(path, "netcdf")),
        _ if has_extension(path, &["mat"]) => write_file(path, |writer| matlab::write(writer, array)),
        _ if has_extension(path, &["npy"]) => {
            write_file(path, |writer| array.write_npy(writer).map_err(io::Error::other))
        }
        _ => write_file(path, |writer| tiff::write(writer, array)),
    }
}
