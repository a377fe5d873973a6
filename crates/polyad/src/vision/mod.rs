//! What all recognisers do to a sample before they compare it.

mod batches;
pub(crate) mod filter;
mod fourier;
mod front_end;
mod gradients;
mod pyramid;

pub(crate) use batches::{in_batches, single, stacked};
pub(crate) use fourier::Fourier;
pub use front_end::FrontEnd;
pub(crate) use front_end::{Features, to_unit_rows};
pub use pyramid::{PyramidOptions, SpatialPyramid};

/// The layout of a picture that is stored row by row, with its channels side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Frame {
    /// The frame of samples of this shape, if they are pictures.
    pub fn of(sample_shape: &[usize]) -> Option<Self> {
        match *sample_shape {
            [height, width] => Some(Self { height, width, channels: 1 }),
            [height, width, channels] => Some(Self { height, width, channels }),
            _ => None,
        }
    }

    /// The positions of the same channel in the pixels around `position`, up to eight.
    pub fn neighbours(self, position: usize) -> impl Iterator<Item = usize> {
        let Self { height, width, channels } = self;
        let pixel = position / channels;
        let channel = position % channels;
        let row = pixel / width;
        let column = pixel % width;
        let near = |centre: usize, size: usize| centre.saturating_sub(1)..(centre + 2).min(size);
        let pixels = near(row, height).flat_map(move |row| near(column, width).map(move |column| row * width + column));
        pixels.filter(move |&other| other != pixel).map(move |other| other * channels + channel)
    }
}
