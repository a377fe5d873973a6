//! MATLAB's Level 5 files, which are those of versions 5 to 7.
//!
//! A file is a list of elements, each a type, a length and that many bytes. A variable is an element of elements, and
//! may be compressed. See "MAT-File Format", by MathWorks.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use ndarray::{ArrayD, ShapeBuilder};

use super::{DEEPEST, Format, HEADER, Named, Node};
use crate::array::raw::{Kind, damaged, ensure_room};
use crate::array::{AnyArray, Outcome};

/// Types of element.
pub const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const UTF8: u32 = 16;

/// Classes of matrix. Those from `DOUBLE` to `UINT64` are numeric.
const CELL: usize = 1;
const STRUCT: usize = 2;
const OBJECT: usize = 3;
const CHAR: usize = 4;
const SPARSE: usize = 5;
const DOUBLE: usize = 6;
const SINGLE: usize = 7;
const UINT64: usize = 15;
const FUNCTION: usize = 16;
const OPAQUE: usize = 17;
/// The flag of a complex matrix, which is in one word with the class.
const COMPLEX: usize = 1 << 11;

/// The bytes of an element's type and length.
const TAG: u64 = 8;
/// The most bytes in a name, a shape or a piece of text.
const LONGEST: u64 = 1 << 24;

pub struct Level5 {
    file: File,
    big_endian: bool,
    places: Vec<Place>,
}

/// Where the values of a matrix lie.
struct Place {
    /// The start of its variable in the file.
    variable: u64,
    /// The start of their tag in the variable, once that is inflated.
    position: u64,
    shape: Vec<usize>,
    single: bool,
}

/// The bytes of one variable, which can only be read forwards.
struct Stream<'a> {
    reader: Box<dyn Read + 'a>,
    big_endian: bool,
    compressed: bool,
    /// The start and the end of the variable in the file.
    variable: u64,
    end: u64,
    position: u64,
}

/// What every matrix starts with.
struct Head {
    flags: usize,
    shape: Vec<usize>,
    name: String,
    /// The position at which the matrix ends.
    end: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.reader.read(out).inspect(|&count| self.position += count as u64)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)).into_owned()
}

impl<'a> Stream<'a> {
    /// The variable that starts at a byte of the file.
    fn open(mut file: &'a File, variable: u64, big_endian: bool) -> Outcome<Self> {
        file.seek(SeekFrom::Start(variable)).map_err(damaged)?;
        let mut stream =
            Self { reader: Box::new(file), big_endian, compressed: false, variable, end: variable, position: 0 };
        stream.compressed = stream.word()? == COMPRESSED;
        stream.end += TAG + u64::from(stream.word()?);
        if stream.end > file.metadata().map_err(damaged)?.len() {
            return Err("is cut short".into());
        }
        // What is inflated has a tag of its own.
        let start = if stream.compressed { variable + TAG } else { variable };
        file.seek(SeekFrom::Start(start)).map_err(damaged)?;
        let stored = BufReader::new(file.take(stream.end - start));
        stream.reader =
            if stream.compressed { Box::new(flate2::bufread::ZlibDecoder::new(stored)) } else { Box::new(stored) };
        stream.position = 0;
        Ok(stream)
    }

    fn number(&self, bytes: [u8; 4]) -> u32 {
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    fn word(&mut self) -> Outcome<u32> {
        let mut bytes = [0; 4];
        self.read_exact(&mut bytes).map(|()| self.number(bytes)).map_err(damaged)
    }

    fn skip_to(&mut self, position: u64) -> Outcome<()> {
        let count = position.checked_sub(self.position).ok_or("is damaged (an element overruns its length)")?;
        if io::copy(&mut self.take(count), &mut io::sink()).map_err(damaged)? < count {
            return Err("is cut short".into());
        }
        Ok(())
    }

    /// The type of the next element, its length, and that with padding. A short one has all in eight bytes.
    fn tag(&mut self) -> Outcome<(u32, u64, u64)> {
        let first = self.word()?;
        if first >> 16 > 0 {
            return Ok((first & 0xFFFF, u64::from(first >> 16).min(4), 4));
        }
        self.word().map(u64::from).map(|length| (first, length, length.next_multiple_of(TAG)))
    }

    fn exactly(&mut self, count: u64) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        if (self.take(count.min(LONGEST)).read_to_end(&mut bytes).map_err(damaged)? as u64) < count {
            return Err("is cut short".into());
        }
        Ok(bytes)
    }

    fn bytes(&mut self) -> Outcome<Vec<u8>> {
        let (_, length, padded) = self.tag()?;
        let mut bytes = self.exactly(padded)?;
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    fn words(&mut self) -> Outcome<Vec<usize>> {
        Ok(self.bytes()?.as_chunks().0.iter().map(|&word| self.number(word) as usize).collect())
    }

    /// The head of the next matrix. An empty cell has none, and is given that of `[]`.
    fn head(&mut self) -> Outcome<Head> {
        let (kind, length, _) = self.tag()?;
        let end = self.position + length;
        if kind != MATRIX {
            return Err(format!("is damaged (an element of type {kind} stands for a matrix)"));
        }
        if length == 0 {
            return Ok(Head { flags: DOUBLE, shape: vec![0, 0], name: String::new(), end });
        }
        let flags = self.words()?.first().copied().unwrap_or_default();
        let shape = if flags & 0xFF == OPAQUE { Vec::new() } else { self.words()? };
        Ok(Head { flags, shape, name: text(&self.bytes()?), end })
    }

    /// The rest of a matrix, up to its values, whose place is added to `places`.
    fn node(&mut self, Head { flags, shape, .. }: Head, depth: usize, places: &mut Vec<Place>) -> Outcome<Node> {
        let class = flags & 0xFF;
        let mut place = || {
            let (variable, position) = (self.variable, self.position);
            places.push(Place { variable, position, shape: shape.clone(), single: class == SINGLE });
            places.len() - 1
        };
        Ok(match class {
            DOUBLE..=UINT64 if flags & COMPLEX > 0 => Node::Other("complex numbers".into()),
            DOUBLE..=UINT64 if shape.contains(&0) => Node::Empty(shape),
            DOUBLE..=UINT64 => Node::Numbers { place: place(), shape },
            CHAR if shape.contains(&0) => Node::Other("text".into()),
            CHAR => Node::Text { place: place() },
            CELL | STRUCT | OBJECT if depth == DEEPEST => Node::too_deep(),
            CELL => Node::Cells { items: self.items(&shape, 1, depth, places)?, shape },
            STRUCT | OBJECT => {
                let class = (class == OBJECT).then(|| self.bytes()).transpose()?.map(|name| text(&name));
                Node::Fields { class, fields: self.fields(&shape, depth, places)? }
            }
            SPARSE => Node::Other("a sparse matrix".into()),
            FUNCTION => Node::Other("a function".into()),
            // The name of the type system comes before that of the class.
            OPAQUE => Node::object(&text(&self.bytes().and_then(|_| self.bytes())?)),
            _ => return Err(format!("is damaged (a matrix is of class {class})")),
        })
    }

    /// The matrices in a container that has `each` of them at every index of its shape.
    fn items(&mut self, shape: &[usize], each: usize, depth: usize, places: &mut Vec<Place>) -> Outcome<Vec<Node>> {
        ensure_room(&[shape, &[each]].concat(), size_of::<Node>() + size_of::<Place>())?;
        let mut items = Vec::new();
        // The values of the last one need not be inflated to get past them.
        let mut end = self.position;
        for _ in 0..each * shape.iter().product::<usize>() {
            self.skip_to(end)?;
            let head = self.head()?;
            end = head.end;
            items.push(self.node(head, depth + 1, places)?);
        }
        Ok(items)
    }

    /// The fields of a struct. In an array of structs, each is a cell array.
    fn fields(&mut self, shape: &[usize], depth: usize, places: &mut Vec<Place>) -> Outcome<Named> {
        let width = self.words()?.first().copied().unwrap_or_default().max(1);
        let names: Vec<String> = self.bytes()?.chunks(width).map(text).collect();
        let items = self.items(shape, names.len(), depth, places)?;
        if items.len() == names.len() {
            return Ok(names.into_iter().zip(items).collect());
        }
        let mut columns: Vec<Vec<Node>> = names.iter().map(|_| Vec::new()).collect();
        items.into_iter().enumerate().for_each(|(position, item)| columns[position % names.len()].push(item));
        Ok(names
            .into_iter()
            .zip(columns.into_iter().map(|items| Node::Cells { shape: shape.to_vec(), items }))
            .collect())
    }

    /// MATLAB stores the values of any class in the narrowest type that holds them.
    fn values(&mut self, Place { position, shape, single, .. }: &Place) -> Outcome<AnyArray> {
        self.skip_to(*position)?;
        let (stored, length, _) = self.tag()?;
        let (letter, width) = match stored {
            1..=6 => (if stored % 2 == 1 { b'i' } else { b'u' }, 1 << ((stored - 1) / 2)),
            7 => (b'f', 4),
            9 => (b'f', 8),
            12 => (b'i', 8),
            13 => (b'u', 8),
            // Text in UTF-8, UTF-16 and UTF-32.
            16..=18 => (b'u', 1 << (stored - UTF8)),
            _ => return Err(format!("is damaged (its values are of type {stored})")),
        };
        let kind = Kind { letter, width, big_endian: self.big_endian };
        kind.ensure_within(shape, length)?;
        if stored != UTF8 {
            return kind.read(self, shape, true, *single);
        }
        let text = String::from_utf8_lossy(&self.exactly(length)?).into_owned();
        let codes = text.chars().chain(std::iter::repeat(' ')).map(|own| f64::from(u32::from(own)));
        let codes = codes.take(shape.iter().product()).collect();
        Ok(AnyArray::F64(ArrayD::from_shape_vec(shape.clone().f(), codes).expect("one code for each entry")))
    }
}

impl Level5 {
    pub fn new(file: File, big_endian: bool) -> Self {
        Self { file, big_endian, places: Vec::new() }
    }
}

impl Format for Level5 {
    fn variables(&mut self, wanted: &dyn Fn(&str) -> bool) -> Outcome<Named> {
        let length = self.file.metadata().map_err(damaged)?.len();
        let mut variables = Vec::new();
        let mut start = HEADER as u64;
        while start < length {
            let mut stream = Stream::open(&self.file, start, self.big_endian)?;
            let head = stream.head()?;
            // What has no name is the hidden store of the objects of classdef classes.
            if !head.name.is_empty() && wanted(&head.name) {
                variables.push((head.name.clone(), stream.node(head, 0, &mut self.places)?));
            }
            start = stream.end;
        }
        Ok(variables)
    }

    fn load(&self, places: &[usize]) -> Outcome<Vec<AnyArray>> {
        let Some(&first) = places.first() else { return Ok(Vec::new()) };
        let mut stream = Stream::open(&self.file, self.places[first].variable, self.big_endian)?;
        // Places are numbered in the order of the file.
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&own| places[own]);
        let mut arrays = vec![None; places.len()];
        for own in order {
            arrays[own] = Some(stream.values(&self.places[places[own]])?);
        }
        // The checksum is compared only at the end.
        if stream.compressed {
            io::copy(&mut stream, &mut io::sink()).map_err(damaged)?;
        }
        Ok(arrays.into_iter().flatten().collect())
    }
}
