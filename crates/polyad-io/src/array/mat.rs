//! MATLAB's Level 5 files, which are those of versions 5 to 7.
//!
//! A file is a list of elements, each a type, a length and that many bytes. A variable is an element of elements, and
//! may be compressed. The fields of a single struct are listed as `name.field`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::ArrayViewD;
use polyad::Result;

use super::raw::{Kind, damaged};
use super::{AnyArray, Archive, Element, Outcome, Variable};
use crate::{refused, unreadable};

const HEADER: u64 = 128;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

pub struct Level5 {
    file: File,
    big_endian: bool,
}

/// One walk through the variables, which lists them and reads the one that is wanted.
struct Walk<'a> {
    big_endian: bool,
    wanted: Option<&'a str>,
    listed: Vec<Variable>,
    found: Option<AnyArray>,
}

impl Level5 {
    /// `None` for a file of version 7.3, which is HDF5.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let (mut file, mut header) = (File::open(path).map_err(refused(path))?, [0; HEADER as usize]);
        match file.read_exact(&mut header).map(|()| &header[124..]) {
            Ok([0, 1, b'I', b'M']) => Ok(Some(Self { file, big_endian: false })),
            Ok([1, 0, b'M', b'I']) => Ok(Some(Self { file, big_endian: true })),
            Ok([0, 2, b'I', b'M']) => Ok(None),
            _ => Err(unreadable(path, "is not a MATLAB file of version 5 to 7.3; save it with -v7")),
        }
    }

    fn walk<'a>(&mut self, wanted: Option<&'a str>) -> Outcome<Walk<'a>> {
        let mut walk = Walk { big_endian: self.big_endian, wanted, listed: Vec::new(), found: None };
        let (mut start, length) = (HEADER, self.file.metadata().map_err(damaged)?.len());
        while start < length && walk.found.is_none() {
            self.file.seek(SeekFrom::Start(start)).map_err(damaged)?;
            let (kind, size) = (walk.word(&mut self.file)?, u64::from(walk.word(&mut self.file)?));
            start += 8 + size;
            if start > length {
                return Err("is cut short".into());
            }
            let mut element = BufReader::new((&self.file).take(size));
            if kind == COMPRESSED {
                let mut inflated = flate2::bufread::ZlibDecoder::new(element);
                walk.nested(&mut inflated, None, 0, false)?;
                // The checksum is compared only at the end.
                walk.found
                    .iter()
                    .try_for_each(|_| io::copy(&mut inflated, &mut io::sink()).map(drop))
                    .map_err(damaged)?;
            } else if kind == MATRIX {
                walk.matrix(&mut element, None, 0)?;
            }
        }
        Ok(walk)
    }
}

impl Walk<'_> {
    fn number(&self, bytes: [u8; 4]) -> u32 {
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    fn word(&self, reader: &mut dyn Read) -> Outcome<u32> {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| self.number(bytes)).map_err(damaged)
    }

    /// The type of the next element, its length, and that with padding. A short one has all in eight bytes.
    fn tag(&self, reader: &mut dyn Read) -> Outcome<(u32, u64, u64)> {
        let first = self.word(reader)?;
        if first >> 16 > 0 {
            return Ok((first & 0xFFFF, u64::from(first >> 16).min(4), 4));
        }
        self.word(reader).map(u64::from).map(|length| (first, length, length.next_multiple_of(8)))
    }

    fn bytes(&self, reader: &mut dyn Read) -> Outcome<Vec<u8>> {
        let ((_, length, padded), mut bytes) = (self.tag(reader)?, Vec::new());
        if reader.take(padded.min(1 << 24)).read_to_end(&mut bytes).map_err(damaged)? < padded as usize {
            return Err("is cut short".into());
        }
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    fn words(&self, reader: &mut dyn Read) -> Outcome<Vec<usize>> {
        Ok(self.bytes(reader)?.as_chunks().0.iter().map(|&word| self.number(word) as usize).collect())
    }

    /// A matrix with its tag. If `more` follow, it is read to its end.
    fn nested(&mut self, reader: &mut dyn Read, name: Option<String>, depth: usize, more: bool) -> Outcome<()> {
        let (kind, length, _) = self.tag(reader)?;
        let mut element = reader.take(length);
        if kind == MATRIX && length > 0 {
            self.matrix(&mut element, name, depth)?;
        }
        if more { io::copy(&mut element, &mut io::sink()).map(drop).map_err(damaged) } else { Ok(()) }
    }

    fn matrix(&mut self, reader: &mut dyn Read, name: Option<String>, depth: usize) -> Outcome<()> {
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)).into_owned();
        let flags = self.words(reader)?.first().copied().unwrap_or_default();
        let (class, complex) = (flags & 0xFF, flags & 0x800 > 0);
        let shape = if class == 17 { Vec::new() } else { self.words(reader)? };
        let name = name.unwrap_or(text(&self.bytes(reader)?));
        let instead = match class {
            // What has no name is the hidden store of the objects.
            _ if name.is_empty() => return Ok(()),
            2 if shape.iter().all(|&size| size == 1) && depth < 8 => {
                let width = self.words(reader)?.first().copied().unwrap_or_default().max(1);
                let fields = self.bytes(reader)?;
                return fields.chunks(width).try_for_each(|field| {
                    self.nested(reader, Some(format!("{name}.{}", text(field))), depth + 1, true)
                });
            }
            1 => "a cell array",
            2 => "an array of structs",
            4 => "text",
            5 => "a sparse matrix",
            6..=15 if complex => "complex numbers",
            6..=15 if self.wanted == Some(&name) => return self.values(reader, &shape, class == 7),
            6..=15 => "",
            16 => "a function",
            _ => "an object",
        };
        self.listed.push(Variable { name, shape: if instead.is_empty() { Ok(shape) } else { Err(instead.into()) } });
        Ok(())
    }

    /// MATLAB stores the values of any class in the narrowest type that holds them.
    fn values(&mut self, reader: &mut dyn Read, shape: &[usize], single: bool) -> Outcome<()> {
        let (stored, length, _) = self.tag(reader)?;
        let (letter, width) = match stored {
            1..=6 => (if stored % 2 == 1 { b'i' } else { b'u' }, 1 << ((stored - 1) / 2)),
            7 => (b'f', 4),
            9 => (b'f', 8),
            12 => (b'i', 8),
            13 => (b'u', 8),
            _ => return Err(format!("is damaged (its values are of type {stored})")),
        };
        let kind = Kind { letter, width, big_endian: self.big_endian };
        kind.ensure_within(shape, length)?;
        kind.read(reader, shape, true, single).map(|array| self.found = Some(array))
    }
}

impl Archive for Level5 {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        Ok(self.walk(None)?.listed)
    }

    fn read(&mut self, name: &str) -> Outcome<AnyArray> {
        self.walk(Some(name))?.found.ok_or_else(|| "is gone".into())
    }
}

/// Writes a file that holds the array as the doubles `x`.
pub fn write<T: Element>(writer: &mut dyn Write, array: ArrayViewD<T>) -> io::Result<()> {
    if array.len() >= (1 << 28) - 1024 {
        return Err(io::Error::other("a .mat file holds at most 2 GB; write a .npy file"));
    }
    let mut shape: Vec<u32> = array.shape().iter().map(|&size| size as u32).collect();
    shape.resize(shape.len().max(2), 1);
    let (modes, values) = (4 * shape.len() as u32, 8 * array.len() as u32);
    shape.resize(shape.len().next_multiple_of(2), 0);
    // The flags with the class double, the shape, the name, and the tag of the values.
    let head = [&[6, 8, 6, 0, 5, modes], &shape[..], &[0x1_0001, b'x'.into(), 9, values]].concat();
    write!(writer, "{:116}\0\0\0\0\0\0\0\0\0\x01IM", "MATLAB 5.0 MAT-file, written by polyad")?;
    [MATRIX, 4 * head.len() as u32 + values]
        .iter()
        .chain(&head)
        .try_for_each(|word| writer.write_all(&word.to_le_bytes()))?;
    array.t().iter().try_for_each(|&value| writer.write_all(&value.into().to_le_bytes()))
}
