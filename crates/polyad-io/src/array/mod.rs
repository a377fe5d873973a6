//! Files of arrays: NumPy's, MATLAB's, HDF5 and TIFF.

mod hdf5;
pub(crate) mod mat;
pub(crate) mod npy;
pub(crate) mod raw;
pub(crate) mod tiff;

use std::path::Path;

use ndarray::ArrayD;
use polyad::Result;

use crate::{has_extension, some_of, unreadable};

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
    /// Its shape if it is an array of real numbers, or else what it is, such as "a cell array".
    pub shape: std::result::Result<Vec<usize>, String>,
}

impl std::fmt::Display for Variable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.shape {
            Ok(shape) if shape.is_empty() => write!(f, "{} (one number)", self.name),
            Ok(shape) => {
                write!(f, "{} ({})", self.name, shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × "))
            }
            Err(kind) => write!(f, "{} ({kind})", self.name),
        }
    }
}

/// A file that holds arrays by name. Its errors are the causes alone.
trait Archive {
    fn list(&mut self) -> Outcome<Vec<Variable>>;
    fn read(&mut self, name: &str) -> Outcome<AnyArray>;
}

type Outcome<T> = std::result::Result<T, String>;

/// Whether the extension is that of an array file.
pub fn is_array(path: &Path) -> bool {
    has_extension(path, &["npy", "npz", "mat", "h5", "hdf5", "tif", "tiff"])
}

fn archive(path: &Path) -> Result<Option<Box<dyn Archive>>> {
    Ok(Some(if has_extension(path, &["npz"]) {
        Box::new(npy::open_archive(path)?)
    } else if has_extension(path, &["mat"]) {
        match mat::Level5::open(path)? {
            Some(file) => Box::new(file),
            None => Box::new(hdf5::open(path)?),
        }
    } else if has_extension(path, &["h5", "hdf5"]) {
        Box::new(hdf5::open(path)?)
    } else {
        return Ok(None);
    }))
}

/// What an .npz, .mat or HDF5 file holds; nothing for a file of one array.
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
    let Some(mut archive) = archive(path)? else {
        return if has_extension(path, &["tif", "tiff"]) { tiff::read(path) } else { npy::read(path) };
    };
    let all = archive.list().map_err(|cause| unreadable(path, cause))?;
    let of_size = |least: usize| -> Vec<&Variable> {
        let entries = |shape: &Vec<usize>| shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        all.iter().filter(|own| own.shape.as_ref().is_ok_and(|shape| entries(shape) >= least)).collect()
    };
    let candidates = match key {
        Some(key) => all.iter().filter(|own| own.name == key).collect(),
        None => Some(of_size(2)).filter(|found| !found.is_empty()).unwrap_or_else(|| of_size(0)),
    };
    let cause = match (&candidates[..], key) {
        ([Variable { name, shape: Ok(_) }], _) => match archive.read(name) {
            Ok(array) => return Ok(array),
            Err(cause) => format!("the array {name} {cause}"),
        },
        ([Variable { name, shape: Err(kind) }], _) => format!("{name} is {kind}, not an array of real numbers"),
        _ if all.is_empty() => "holds no array".into(),
        ([], None) => format!("holds no array of real numbers, only {}", some_of(&all)),
        ([], Some(key)) => format!("holds no {key}, but {}; pick one with --key", some_of(&all)),
        _ => format!("holds {}; pick one with --key", some_of(&all)),
    };
    Err(unreadable(path, cause))
}
