//! Files of arrays: NumPy's, MATLAB's, HDF5, netCDF and TIFF.

#[cfg(feature = "hdf5")]
mod hdf5;
pub(crate) mod matlab;
#[cfg(feature = "netcdf")]
pub(crate) mod netcdf;
pub(crate) mod npy;
pub(crate) mod raw;
pub(crate) mod stack;
pub(crate) mod tiff;

use std::path::Path;

use ndarray::ArrayD;
use polyad::Result;

use crate::{Data, has_extension, some_of, unreadable};

/// An array of real numbers. Half and single precision are read as `f32`, all else as `f64`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum AnyArray {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
}

impl AnyArray {
    /// The values in the precision `T`.
    pub fn cast<T: polyad::Real>(&self) -> ArrayD<T> {
        match self {
            Self::F32(array) => array.mapv(|value| T::of(value.into())),
            Self::F64(array) => array.mapv(T::of),
        }
    }

    /// The size of each mode.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::F32(array) => array.shape(),
            Self::F64(array) => array.shape(),
        }
    }
}

/// What an array that is written may hold: `f32`, `f64` or `bool`.
pub trait Element: ndarray_npy::WritableElement + Copy + Into<f64> + std::fmt::Debug + PartialEq {}

impl Element for f32 {}
impl Element for f64 {}
impl Element for bool {}

/// One of the things in a file that holds several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its key.
    pub name: String,
    /// Its shape if it is an array of real numbers, or else what it is, such as "text".
    pub shape: std::result::Result<Vec<usize>, String>,
}

impl std::fmt::Display for Variable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.shape {
            Ok(shape) if shape.is_empty() => write!(f, "{} (one number)", self.name),
            Ok(shape) => {
                write!(f, "{} ({})", self.name, by(shape))
            }
            Err(kind) => write!(f, "{} ({kind})", self.name),
        }
    }
}

/// A shape in words.
pub(crate) fn by(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

/// A file that holds arrays by name.
trait Archive {
    fn list(&mut self) -> Outcome<Vec<Variable>>;
    /// `None` if nothing has that key.
    fn read(&mut self, key: &str) -> Outcome<Option<Data>>;
}

/// A result whose error is the cause alone, worded to follow the name of a file or an array.
pub(crate) type Outcome<T> = std::result::Result<T, String>;

/// The cause for a valid file that uses something which cannot be read.
pub(crate) fn unsupported(what: impl std::fmt::Display) -> String {
    format!("uses {what}, which is not supported")
}

/// The cause for a variable of another kind than real numbers.
fn not_real(kind: &str) -> String {
    format!("is {kind}, which is not supported; it must be an array of real numbers")
}

/// The cause for a decoder's error. The decoders tell their own limits from damage only in their words.
pub(crate) fn undecoded(error: impl std::fmt::Display) -> String {
    let words = error.to_string();
    if ["unsupported", "not supported", "does not support"].iter().any(|limit| words.to_lowercase().contains(limit)) {
        format!("uses a feature that is not supported ({words})")
    } else {
        format!("is cut short or damaged ({words})")
    }
}

/// Whether the extension is that of an array file.
pub fn is_array(path: &Path) -> bool {
    has_extension(path, &["npy", "npz", "mat", "h5", "hdf5", "tif", "tiff"]) || is_netcdf(path)
}

/// Whether the extension is that of a netCDF file.
pub fn is_netcdf(path: &Path) -> bool {
    has_extension(path, &["nc", "nc4", "cdf"])
}

/// The error for a format that was left out of this build.
#[cfg(not(feature = "netcdf"))]
pub(crate) fn not_built(path: &Path, feature: &str) -> polyad::Error {
    unreadable(path, format!("is of a format that is not supported without the cargo feature {feature}"))
}

fn archive(path: &Path) -> Result<Option<Box<dyn Archive>>> {
    if has_extension(path, &["h5", "hdf5"]) {
        #[cfg(feature = "hdf5")]
        return Ok(Some(Box::new(hdf5::open(path)?)));
        #[cfg(not(feature = "hdf5"))]
        return Err(not_built(path, "hdf5"));
    }
    if is_netcdf(path) {
        #[cfg(feature = "netcdf")]
        return Ok(Some(Box::new(netcdf::open(path)?)));
        #[cfg(not(feature = "netcdf"))]
        return Err(not_built(path, "netcdf"));
    }
    if has_extension(path, &["mat"]) {
        return Ok(Some(Box::new(matlab::open(path)?)));
    }
    Ok(if has_extension(path, &["npz"]) { Some(Box::new(npy::open_archive(path)?)) } else { None })
}

/// What an .npz, .mat, HDF5 or netCDF file holds; nothing for a file of one array.
///
/// # Errors
/// If the file cannot be read.
pub fn list_arrays(path: &Path) -> Result<Vec<Variable>> {
    archive(path)?.map_or(Ok(Vec::new()), |mut archive| archive.list()).map_err(|cause| unreadable(path, cause))
}

/// Reads an array. In a file of several, `key` names it; it may be left out if only one has more than one number.
///
/// # Errors
/// If the file is cut short or of another kind, the values are not real numbers, or the choice of array is not clear.
pub fn read_array(path: &Path, key: Option<&str>) -> Result<AnyArray> {
    read_labelled_array(path, key).map(|data| data.values)
}

/// As [`read_array`], with the labels that the file gives the array.
pub(crate) fn read_labelled_array(path: &Path, key: Option<&str>) -> Result<Data> {
    match archive(path)? {
        Some(mut archive) => pick(archive.as_mut(), key).map_err(|cause| unreadable(path, cause)),
        None if has_extension(path, &["tif", "tiff"]) => tiff::read(path).map(Data::from),
        None => npy::read(path).map(Data::from),
    }
}

fn pick(archive: &mut dyn Archive, key: Option<&str>) -> Outcome<Data> {
    let key = match key {
        Some(key) => key.to_owned(),
        None => only_array(&archive.list()?)?,
    };
    match archive.read(&key).map_err(|cause| format!("the array {key} {cause}"))? {
        Some(data) => Ok(data),
        None => match &archive.list()?[..] {
            [] => Err("holds no array".into()),
            all => Err(format!("holds no {key}, but {}; pick one with --key", some_of(all))),
        },
    }
}

/// The key of the only array of several numbers or, if there is none, of the only array.
fn only_array(all: &[Variable]) -> Outcome<String> {
    let arrays: Vec<&Variable> = all.iter().filter(|own| own.shape.is_ok()).collect();
    let has_several = |shape: &Vec<usize>| !shape.contains(&0) && shape.iter().any(|&size| size > 1);
    let large: Vec<&Variable> = all.iter().filter(|own| own.shape.as_ref().is_ok_and(has_several)).collect();
    match (&large[..], &arrays[..]) {
        ([only], _) | ([], [only]) => Ok(only.name.clone()),
        _ if all.is_empty() => Err("holds no array".into()),
        (_, []) => Err(format!("holds no array of real numbers, only {}; other kinds are not supported", some_of(all))),
        _ => Err(format!("holds {}; pick one with --key", some_of(all))),
    }
}
