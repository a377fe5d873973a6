//! NumPy's .npy and .npz files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use ndarray_npy::npy::header::Header;
use ndarray_npy::{WritableElement, WriteNpyExt};
use polyad::Result;
use zip::ZipArchive;

use crate::{has_extension, refused, unreadable, write_file};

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
}

/// Whether the extension is that of an array file.
pub fn is_array(path: &Path) -> bool {
    has_extension(path, &["npy", "npz"])
}

fn archive(path: &Path) -> Result<Option<(ZipArchive<File>, Vec<String>)>> {
    if !has_extension(path, &["npz"]) {
        return Ok(None);
    }
    let archive = ZipArchive::new(File::open(path).map_err(refused(path))?);
    let archive = archive.map_err(|cause| unreadable(path, format!("is not a whole .npz file ({cause})")))?;
    let names = archive.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())).collect();
    Ok(Some((archive, names)))
}

/// The names of the arrays in an .npz file; none for a .npy file.
///
/// # Errors
/// If the file cannot be read.
pub fn array_names(path: &Path) -> Result<Vec<String>> {
    Ok(archive(path)?.map(|(_, names)| names).unwrap_or_default())
}

/// Reads a .npy file, or the array `key` of an .npz file. `key` may be left out if there is only one.
///
/// # Errors
/// If the file is cut short or of another kind, the values are not real numbers, or the choice of array is not clear.
pub fn read_array(path: &Path, key: Option<&str>) -> Result<AnyArray> {
    let Some((mut archive, names)) = archive(path)? else {
        let file = File::open(path).map_err(refused(path))?;
        let length = file.metadata().map_err(refused(path))?.len();
        return read_npy(io::BufReader::new(file), length).map_err(|cause| unreadable(path, cause));
    };
    let name = match (key, &names[..]) {
        (Some(key), _) if names.iter().any(|name| name == key) => key,
        (None, [only]) => only,
        (_, []) => return Err(unreadable(path, "holds no array")),
        _ => return Err(unreadable(path, format!("holds the arrays {}; pick one with --key", names.join(", ")))),
    };
    let entry = archive.by_name(&format!("{name}.npy")).map_err(|cause| unreadable(path, cause))?;
    let length = entry.size();
    read_npy(entry, length).map_err(|cause| unreadable(path, format!("the array {name} {cause}")))
}

/// Reads one array from a source that has at most `length` bytes.
fn read_npy(mut reader: impl Read, length: u64) -> std::result::Result<AnyArray, String> {
    let header = Header::from_reader(&mut reader.by_ref().take(1 << 16))
        .map_err(|cause| format!("is not a .npy file ({cause})"))?;
    let dtype = header.type_descriptor.as_string().map_or("records", String::as_str);
    let (big_endian, kind) = (dtype.starts_with('>'), dtype.trim_start_matches(['<', '>', '|', '=']));
    macro_rules! read {
        ($variant:ident, $stored:ty, $convert:expr) => {
            AnyArray::$variant(if big_endian {
                read_values(reader, &header, length, |bytes| $convert(<$stored>::from_be_bytes(bytes)))?
            } else {
                read_values(reader, &header, length, |bytes| $convert(<$stored>::from_le_bytes(bytes)))?
            })
        };
    }
    Ok(match kind {
        "f8" => read!(F64, f64, f64::from),
        "f4" => read!(F32, f32, f32::from),
        "f2" => read!(F32, half::f16, f32::from),
        "i8" => read!(F64, i64, |value| value as f64),
        "u8" => read!(F64, u64, |value| value as f64),
        "i4" => read!(F64, i32, f64::from),
        "u4" => read!(F64, u32, f64::from),
        "i2" => read!(F64, i16, f64::from),
        "u2" => read!(F64, u16, f64::from),
        "i1" => read!(F64, i8, f64::from),
        "u1" | "b1" => read!(F64, u8, f64::from),
        "f12" | "f16" => {
            return Err("holds long doubles, whose layout depends on the machine; save it as float64".into());
        }
        _ if kind.starts_with('c') => return Err(format!("holds complex numbers ({dtype}), not real ones")),
        _ => return Err(format!("holds values of type {dtype}, not real numbers")),
    })
}

fn read_values<T, const WIDTH: usize>(
    mut reader: impl Read,
    header: &Header,
    length: u64,
    decode: impl Fn([u8; WIDTH]) -> T,
) -> std::result::Result<ArrayD<T>, String> {
    let shape = &header.shape;
    let cut_short = || format!("is cut short: its header claims the shape {shape:?}, which {length} bytes cannot hold");
    let bytes = shape.iter().try_fold(WIDTH, |product, &size| product.checked_mul(size));
    let mut left = bytes.filter(|&bytes| bytes as u64 <= length).ok_or_else(cut_short)?;
    let (mut values, mut buffer) = (Vec::new(), vec![0; 1 << 18]);
    values.try_reserve_exact(left / WIDTH).map_err(|_| format!("has shape {shape:?}, which does not fit in memory"))?;
    while left > 0 {
        let piece = &mut buffer[..left.min(1 << 18)];
        reader.read_exact(piece).map_err(|cause| {
            if cause.kind() == io::ErrorKind::UnexpectedEof { cut_short() } else { format!("is damaged ({cause})") }
        })?;
        values.extend(piece.as_chunks::<WIDTH>().0.iter().map(|&bytes| decode(bytes)));
        left -= piece.len();
    }
    // An archive compares its checksum only when it is read to the end.
    reader.read(&mut [0]).map_err(|cause| format!("is damaged ({cause})"))?;
    ArrayD::from_shape_vec(IxDyn(shape).set_f(header.layout.is_fortran()), values).map_err(|_| cut_short())
}

/// Writes a .npy file.
///
/// # Errors
/// If the file cannot be written.
pub fn write_array<T: WritableElement>(path: &Path, array: ArrayViewD<T>) -> Result<()> {
    write_file(path, |writer| array.write_npy(writer).map_err(io::Error::other))
}
