//! Numbers as bytes.

use std::io::{self, Read};

use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use polyad::Real;

use super::{AnyArray, Outcome};
use crate::memory::fits;

/// How each number is stored.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// NumPy's letter: f, i or u.
    pub letter: u8,
    pub width: usize,
    pub big_endian: bool,
}

impl Kind {
    pub fn is_single(self) -> bool {
        self.letter == b'f' && self.width <= 4
    }

    /// Whether the bytes are those of a `T` on this machine.
    pub fn is_native<T: Real>(self) -> bool {
        self.letter == b'f' && self.width == size_of::<T>() && self.big_endian == cfg!(target_endian = "big")
    }

    /// Fills `out` from as many numbers in `bytes`.
    pub fn decode<T: Real>(self, bytes: &[u8], out: &mut [T]) {
        macro_rules! each {
            ($stored:ty, $convert:expr) => {{
                let pairs = out.iter_mut().zip(bytes.as_chunks().0);
                if self.big_endian {
                    pairs.for_each(|(out, &bytes)| *out = T::of($convert(<$stored>::from_be_bytes(bytes))));
                } else {
                    pairs.for_each(|(out, &bytes)| *out = T::of($convert(<$stored>::from_le_bytes(bytes))));
                }
            }};
        }
        match (self.letter, self.width) {
            (b'f', 8) => each!(f64, f64::from),
            (b'f', 4) => each!(f32, f64::from),
            (b'f', _) => each!(half::f16, f64::from),
            (b'i', 8) => each!(i64, |value| value as f64),
            (b'i', 4) => each!(i32, f64::from),
            (b'i', 2) => each!(i16, f64::from),
            (b'i', _) => each!(i8, f64::from),
            (_, 8) => each!(u64, |value| value as f64),
            (_, 4) => each!(u32, f64::from),
            (_, 2) => each!(u16, f64::from),
            _ => each!(u8, f64::from),
        }
    }

    /// Fills `out` with the next numbers of `reader`.
    pub fn read_into<T: Real>(self, reader: &mut dyn Read, out: &mut [T]) -> io::Result<()> {
        if self.is_native::<T>() {
            return reader.read_exact(bytemuck::cast_slice_mut(out));
        }
        let mut bytes = vec![0; self.width * out.len().min(1 << 15)];
        out.chunks_mut(1 << 15).try_for_each(|out| {
            reader.read_exact(&mut bytes[..self.width * out.len()]).map(|()| self.decode(&bytes, out))
        })
    }

    /// Checks that `length` bytes can hold an array of this shape.
    pub fn ensure_within(self, shape: &[usize], length: u64) -> Outcome<()> {
        let bytes = shape.iter().fold(self.width as u64, |product, &size| product.saturating_mul(size as u64));
        if bytes <= length {
            return Ok(());
        }
        Err(format!("is cut short: its header claims the shape {shape:?}, which {length} bytes cannot hold"))
    }

    /// Reads an array, in single precision if `single`.
    pub fn read(self, reader: &mut dyn Read, shape: &[usize], fortran: bool, single: bool) -> Outcome<AnyArray> {
        fn read<T: Real>(kind: Kind, reader: &mut dyn Read, shape: &[usize], fortran: bool) -> Outcome<ArrayD<T>> {
            filled(shape, fortran, |values| kind.read_into(reader, values).map_err(damaged))
        }
        if single {
            read(self, reader, shape, fortran).map(AnyArray::F32)
        } else {
            read(self, reader, shape, fortran).map(AnyArray::F64)
        }
    }
}

/// Checks that an array of this shape fits in memory, at so many bytes an entry.
pub fn ensure_room(shape: &[usize], width: usize) -> Outcome<()> {
    if fits(shape, width) { Ok(()) } else { Err(format!("has shape {shape:?}, which does not fit in memory")) }
}

/// An array whose values `fill` writes in the order of memory. It is refused if it does not fit.
pub fn filled<T: Real>(
    shape: &[usize],
    fortran: bool,
    fill: impl FnOnce(&mut [T]) -> Outcome<()>,
) -> Outcome<ArrayD<T>> {
    ensure_room(shape, size_of::<T>())?;
    let mut array = polyad_linalg::zeros(IxDyn(shape).set_f(fortran));
    fill(array.as_slice_memory_order_mut().expect("just made"))?;
    Ok(array)
}

pub fn damaged(cause: io::Error) -> String {
    if cause.kind() == io::ErrorKind::UnexpectedEof { "is cut short".into() } else { format!("is damaged ({cause})") }
}
