//! One picture, as it is stored.

use std::io::Cursor;
use std::path::Path;

use image::{ColorType, DynamicImage, ImageFormat};
use ndarray::{Array3, ArrayViewD, Axis, s};
use polyad::Result;

use crate::array::Outcome;
use crate::{decode, has_extension, refused, unreadable, write_file};

/// The most pixels in one picture.
pub const MOST_PIXELS: u64 = 1 << 27;

pub(crate) fn ensure_size(width: u32, height: u32) -> Outcome<()> {
    if (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Ok(());
    }
    Err(format!("claims {width}x{height} pixels; the limit is {MOST_PIXELS}"))
}

/// The cause for a file that holds more than one picture, such as "3 pages".
pub(crate) fn several(parts: &str) -> String {
    format!("has {parts}, which is not supported where one picture is needed; it can be read as an array")
}

/// Whether the extension is that of a picture.
pub fn is_picture(path: &Path) -> bool {
    has_extension(path, &["png", "jpg", "jpeg", "tif", "tiff", "bmp", "gif", "webp", "pgm", "ppm", "pbm", "pnm"])
}

/// A picture, upright and at full depth.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// Height × width × channels: grey or red, green and blue, and then alpha if their number is even.
    pub values: Array3<f32>,
    /// The value of white: the largest of its type of integer, or 1 for floating point.
    pub white: f32,
}

impl Picture {
    /// Reads a picture of any common format.
    ///
    /// # Errors
    /// If the file is cut short or is not one picture, or has over 2²⁷ pixels.
    pub fn read(path: &Path) -> Result<Self> {
        decode::picture(&std::fs::read(path).map_err(refused(path))?).map_err(|cause| unreadable(path, cause))
    }

    pub(crate) fn of(image: &DynamicImage) -> Self {
        let shape = (image.height() as usize, image.width() as usize, usize::from(image.color().channel_count()));
        let (values, white) =
            match (image.as_flat_samples_u8(), image.as_flat_samples_u16(), image.as_flat_samples_f32()) {
                (Some(narrow), ..) => (narrow.samples.iter().map(|&value| value.into()).collect(), 255.0),
                (_, Some(wide), _) => (wide.samples.iter().map(|&value| value.into()).collect(), 65535.0),
                (.., float) => (float.map_or_else(Vec::new, |float| float.samples.to_vec()), 1.0),
            };
        Self { values: Array3::from_shape_vec(shape, values).expect("a picture has a value for each channel"), white }
    }

    /// The number of channels before alpha.
    pub fn colours(&self) -> usize {
        (self.values.dim().2 - 1) | 1
    }

    /// The colours from 0 to 1, with NaN where it is wholly transparent. If all three are equal, there is one.
    pub fn shades(mut self) -> Array3<f32> {
        let (colours, channels, mut grey) = (self.colours(), self.values.dim().2, true);
        self.values /= self.white;
        if channels == 1 {
            return self.values;
        }
        for mut pixel in self.values.lanes_mut(Axis(2)) {
            if pixel.get(colours) == Some(&0.0) {
                pixel.fill(f32::NAN);
            } else {
                let equals_first = |channel: usize| pixel[channel].to_bits() == pixel[0].to_bits();
                grey = grey && equals_first(colours / 2) && equals_first(colours - 1);
            }
        }
        self.values.slice_collapse(s![.., .., ..if grey { 1 } else { 3 }]);
        if self.values.is_standard_layout() { self.values } else { self.values.as_standard_layout().into_owned() }
    }

    /// Whether some picture format can be written with its values. A TIFF file of any other type is better read as an array.
    pub fn is_writable(&self) -> bool {
        matches!((self.white, self.colours()), (255.0 | 65535.0, _) | (1.0, 3))
    }

    /// Checks, before any work is done, that the format of the extension can hold it without loss.
    ///
    /// # Errors
    /// If it cannot.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        let formats: &[&str] = match self.white {
            1.0 => &["tif", "tiff"],
            _ if self.values.dim().2 == 2 => &["png"],
            255.0 => &["png", "tif", "tiff", "bmp", "webp"],
            _ => &["png", "tif", "tiff"],
        };
        if has_extension(path, formats) {
            return Ok(());
        }
        Err(unreadable(path, format!("to keep every value as it is, the name must end in .{}", formats.join(" or ."))))
    }

    /// The bytes of its file, in the format of the extension of `path`.
    ///
    /// # Errors
    /// As [`Self::check_output`].
    pub fn encode(&self, path: &Path) -> Result<Vec<u8>> {
        use ColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgb32F, Rgba8, Rgba16, Rgba32F};
        self.check_output(path)?;
        if !self.is_writable() {
            return Err(unreadable(
                path,
                "a picture that is written has 8 or 16 unsigned bits, or is of colour floats",
            ));
        }
        let ((height, width, channels), values) = (self.values.dim(), self.values.as_standard_layout());
        let values = values.as_slice().expect("in standard layout").iter();
        let (bytes, kinds): (Vec<u8>, _) = match self.white {
            255.0 => (values.map(|value| (value + 0.5) as u8).collect(), [L8, La8, Rgb8, Rgba8]),
            1.0 => (values.flat_map(|value| value.to_ne_bytes()).collect(), [L8, La8, Rgb32F, Rgba32F]),
            _ => (values.flat_map(|value| ((value + 0.5) as u16).to_ne_bytes()).collect(), [L16, La16, Rgb16, Rgba16]),
        };
        let kind = kinds
            .get(channels.wrapping_sub(1))
            .filter(|kind| usize::from(kind.bytes_per_pixel()) * height * width == bytes.len());
        let kind = kind.ok_or_else(|| unreadable(path, format!("a picture cannot have {channels} such channels")))?;
        let (mut file, format) = (Cursor::new(Vec::new()), ImageFormat::from_path(path).unwrap_or(ImageFormat::Png));
        image::write_buffer_with_format(&mut file, &bytes, width as u32, height as u32, *kind, format)
            .map_err(|cause| unreadable(path, cause))?;
        Ok(file.into_inner())
    }

    /// Writes it in the format of the extension.
    ///
    /// # Errors
    /// As [`Self::check_output`]; and if the file cannot be written.
    pub fn write(&self, path: &Path) -> Result<()> {
        let bytes = self.encode(path)?;
        write_file(path, |writer| writer.write_all(&bytes))
    }

    /// The picture that has these shades: height × width, or × 3, from 0 to 1. NaN is transparent.
    ///
    /// # Errors
    /// If the array has another shape.
    pub fn from_shades(shades: ArrayViewD<f32>, white: f32) -> Result<Self> {
        let ([height, width] | [height, width, 1 | 3]) = *shades.shape() else {
            return Err(polyad::Error::Invalid(format!("an array of shape {:?} is not a picture", shades.shape())));
        };
        let (shades, holes) = (shades.as_standard_layout(), shades.iter().any(|value| value.is_nan()));
        let colours = shades.shape().get(2).copied().unwrap_or(1);
        let values = shades.as_slice().expect("in standard layout").chunks_exact(colours).flat_map(|pixel| {
            pixel.iter().copied().chain(holes.then(|| f32::from(!pixel.iter().any(|value| value.is_nan()))))
        });
        let shape = (height, width, colours + usize::from(holes));
        Ok(Self {
            values: Array3::from_shape_vec(shape, values.map(|value| value * white).collect()).expect("whole pixels"),
            white,
        })
    }
}

/// Writes [shades](Picture::from_shades) with 8 bits a value, or 16 if `deep`.
///
/// # Errors
/// If the array has another shape, or the file cannot be written.
pub fn write_picture(path: &Path, shades: ArrayViewD<f32>, deep: bool) -> Result<()> {
    Picture::from_shades(shades, if deep { 65535.0 } else { 255.0 })?.write(path)
}
