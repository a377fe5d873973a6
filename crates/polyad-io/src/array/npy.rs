//! NumPy's .npy and .npz files.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use ndarray_npy::npy::header::Header;
use polyad::Result;
use zip::ZipArchive;

use super::raw::{Kind, damaged};
use super::{AnyArray, Archive, Outcome, Variable, not_real};
use crate::{Data, refused, unreadable};

/// What the header of a .npy file says.
pub struct Layout {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub fortran: bool,
}

impl Layout {
    pub fn read(reader: &mut dyn Read) -> Outcome<Self> {
        let header =
            Header::from_reader(&mut reader.take(1 << 16)).map_err(|cause| format!("is not a .npy file ({cause})"))?;
        let dtype = header.type_descriptor.as_string().map_or("records", String::as_str).to_owned();
        Ok(Self { dtype, shape: header.shape, fortran: header.layout.is_fortran() })
    }

    /// How its numbers are stored, or what it holds instead.
    pub fn kind(&self) -> Outcome<Kind> {
        let (dtype, big_endian) = (&self.dtype, self.dtype.starts_with('>'));
        match *dtype.trim_start_matches(['<', '>', '|', '=']).as_bytes() {
            [letter @ b'f', width @ (b'2' | b'4' | b'8')]
            | [letter @ (b'i' | b'u' | b'b'), width @ (b'1' | b'2' | b'4' | b'8')] => {
                Ok(Kind { letter, width: usize::from(width - b'0'), big_endian })
            }
            [b'f', ..] => Err("long doubles, whose layout depends on the machine".into()),
            [b'c', ..] => Err(format!("complex numbers, {dtype}")),
            [b'U' | b'S', ..] => Err(format!("text, {dtype}")),
            _ => Err(format!("values of type {dtype}")),
        }
    }

    /// As [`Self::kind`], for values that must be numbers and lie within `length` bytes.
    pub fn numbers(&self, length: u64) -> Outcome<Kind> {
        let kind = self.kind().map_err(|kind| not_real(&kind))?;
        kind.ensure_within(&self.shape, length).map(|()| kind)
    }

    fn values(&self, reader: &mut dyn Read, length: u64) -> Outcome<AnyArray> {
        let kind = self.numbers(length)?;
        let array = kind.read(reader, &self.shape, self.fortran, kind.is_single())?;
        // An archive compares its checksum only when it is read to the end.
        reader.read(&mut [0]).map(|_| array).map_err(damaged)
    }
}

/// A file that stands at its values, its header and its length.
pub fn open(path: &Path) -> Result<(BufReader<File>, Layout, u64)> {
    let file = File::open(path).map_err(refused(path))?;
    let (length, mut reader) = (file.metadata().map_err(refused(path))?.len(), BufReader::new(file));
    let layout = Layout::read(&mut reader).map_err(|cause| unreadable(path, cause))?;
    Ok((reader, layout, length))
}

pub fn read(path: &Path) -> Result<AnyArray> {
    let (mut reader, layout, length) = open(path)?;
    layout.values(&mut reader, length).map_err(|cause| unreadable(path, cause))
}

/// The array, if it is one of Unicode text.
pub fn read_text(path: &Path) -> Result<Option<ndarray::ArrayD<String>>> {
    let (mut reader, Layout { dtype, shape, fortran }, length) = open(path)?;
    let Some(Ok(letters @ 1..=65536)) = dtype.strip_prefix("<U").map(str::parse::<usize>) else { return Ok(None) };
    let stored = Kind { letter: b'u', width: 4 * letters, big_endian: false };
    stored.ensure_within(&shape, length).map_err(|cause| unreadable(path, cause))?;
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(refused(path))?;
    let text = |cell: &[u8]| -> String {
        let codes = cell.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
        codes.take_while(|&code| code > 0).filter_map(char::from_u32).collect()
    };
    let shape = ndarray::ShapeBuilder::set_f(shape, fortran);
    let array = ndarray::ArrayD::from_shape_vec(shape, bytes.chunks_exact(stored.width).map(text).collect());
    array.map(Some).map_err(|_| unreadable(path, "is cut short"))
}

pub fn open_archive(path: &Path) -> Result<ZipArchive<File>> {
    ZipArchive::new(File::open(path).map_err(refused(path))?)
        .map_err(|cause| unreadable(path, format!("is not a whole .npz file ({cause})")))
}

impl Archive for ZipArchive<File> {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        let names: Vec<String> =
            self.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())).collect();
        let variable = |name: String| {
            let layout = Layout::read(&mut self.by_name(&format!("{name}.npy")).map_err(|cause| cause.to_string())?);
            let layout = layout.map_err(|cause| format!("the array {name} {cause}"))?;
            Ok(Variable { name, shape: layout.kind().map(|_| layout.shape) })
        };
        names.into_iter().map(variable).collect()
    }

    fn read(&mut self, key: &str) -> Outcome<Option<Data>> {
        let Some(index) = self.index_for_name(&format!("{key}.npy")) else { return Ok(None) };
        let mut entry = self.by_index(index).map_err(|cause| cause.to_string())?;
        let length = entry.size();
        Ok(Some(Layout::read(&mut entry)?.values(&mut entry, length)?.into()))
    }
}
