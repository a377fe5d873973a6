//! TIFF files as arrays: pages × height × width × channels, less the first and the last of these if they are one.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, Axis};
use polyad::Result;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::{SampleFormat, Tag};

use super::raw::Kind;
use super::{AnyArray, Element};
use crate::memory::fits;
use crate::{refused, unreadable};

pub fn read(path: &Path) -> Result<AnyArray> {
    let file = File::open(path).map_err(refused(path))?;
    pages(file).map_err(|cause| unreadable(path, format!("cannot be read as a stack of TIFF pictures ({cause})")))
}

/// The bytes of the wanted pages, one after the other.
struct Pages {
    decoder: Decoder<BufReader<File>>,
    wanted: std::iter::Enumerate<std::vec::IntoIter<bool>>,
    page: DecodingResult,
    done: usize,
}

impl Read for Pages {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.done == self.page.as_buffer(0).as_bytes().len() {
            let Some((number, _)) = self.wanted.find(|&(_, wanted)| wanted) else { return Ok(0) };
            self.decoder.seek_to_image(number).map_err(io::Error::other)?;
            self.decoder.read_image_to_buffer(&mut self.page).map_err(io::Error::other)?;
            self.done = 0;
        }
        let count = (&self.page.as_buffer(0).as_bytes()[self.done..]).read(out)?;
        self.done += count;
        Ok(count)
    }
}

fn pages(file: File) -> std::result::Result<AnyArray, Box<dyn std::error::Error>> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 1 << 31;
    let mut decoder = Decoder::new(BufReader::new(file))?.with_limits(limits);
    let (mut wanted, mut first, mut count) = (Vec::new(), None, 0);
    let (own, bits, planar, format) = loop {
        let ((width, height), colour) = (decoder.dimensions()?, decoder.colortype()?);
        let (shape, layout) =
            ([height as usize, width as usize, colour.num_samples().into()], decoder.image_buffer_layout()?);
        let own = (shape, usize::from(colour.bit_depth()), layout.planes > 1, layout.sample_format);
        // A page that is marked as a reduced copy of another is a thumbnail.
        let whole = first.is_none() || decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 0;
        wanted.push(whole);
        if whole {
            count += 1;
            if *first.get_or_insert(own) != own {
                return Err(format!("page {count} differs from the first in size or kind").into());
            }
            if ![8, 16, 32, 64].contains(&own.1) || !fits(&[&[count], &shape[..]].concat(), 8) {
                return Err(format!(
                    "pages of shape {shape:?} with {} bits a value are too large or too narrow",
                    own.1
                )
                .into());
            }
        }
        if !decoder.more_images() {
            break first.unwrap_or(own);
        }
        decoder.next_image()?;
    };
    let letter = match format {
        SampleFormat::IEEEFP if bits > 8 => b'f',
        SampleFormat::Int => b'i',
        _ => b'u',
    };
    let (kind, [height, width, channels]) =
        (Kind { letter, width: bits / 8, big_endian: cfg!(target_endian = "big") }, own);
    let shape = if planar { [count, channels, height, width] } else { [count, height, width, channels] };
    fn arranged<T>(array: ArrayD<T>, planar: bool) -> ArrayD<T> {
        let array = if planar { array.permuted_axes(vec![0, 2, 3, 1]) } else { array };
        [3, 0]
            .into_iter()
            .fold(array, |array, mode| if array.shape()[mode] == 1 { array.remove_axis(Axis(mode)) } else { array })
    }
    let mut bytes =
        Pages { decoder, wanted: wanted.into_iter().enumerate(), page: DecodingResult::U8(Vec::new()), done: 0 };
    Ok(match kind.read(&mut bytes, &shape, false, kind.is_single())? {
        AnyArray::F32(array) => AnyArray::F32(arranged(array, planar)),
        AnyArray::F64(array) => AnyArray::F64(arranged(array, planar)),
    })
}

/// Writes a matrix, or pages of them, as doubles.
pub fn write<T: Element>(writer: &mut dyn Write, array: ArrayViewD<T>) -> io::Result<()> {
    let ([height, width] | [_, height, width]) = *array.shape() else {
        return Err(io::Error::other("only an array of two or three modes can be a TIFF file; write a .npy file"));
    };
    let (values, mut bytes): (Vec<f64>, _) =
        (array.iter().map(|&value| value.into()).collect(), Cursor::new(Vec::new()));
    let mut encoder = TiffEncoder::new(&mut bytes).map_err(io::Error::other)?;
    for page in values.chunks((height * width).max(1)) {
        encoder.write_image::<colortype::Gray64Float>(width as u32, height as u32, page).map_err(io::Error::other)?;
    }
    writer.write_all(bytes.get_ref())
}
