//! Writing a TIFF file.

use std::io::{self, Cursor, Write};

use ndarray::ArrayViewD;
use tiff::encoder::{TiffEncoder, colortype};

use crate::Element;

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
