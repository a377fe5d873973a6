//! Writing a Level 5 file.

use std::io::{self, Write};

use ndarray::ArrayViewD;

use super::level5::MATRIX;
use crate::Element;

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
