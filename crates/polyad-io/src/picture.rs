//! Pictures as arrays of values from 0 to 1, with NaN where they are transparent.

use std::collections::BTreeMap;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use image::codecs::png::PngEncoder;
use image::imageops::{FilterType, resize};
use image::{DynamicImage, ExtendedColorType, ImageBuffer, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, Luma};
use ndarray::{Array3, ArrayD, ArrayViewD, Axis, IxDyn, Zip, s};
use polyad::solve::Progress;
use polyad::{Error, Observer, Result, threads};

use crate::{has_extension, refused, unreadable, write_file};

/// The most pixels in one picture.
const MOST_PIXELS: u64 = 1 << 27;

/// Whether the extension is that of a picture.
pub fn is_picture(path: &Path) -> bool {
    has_extension(path, &["png", "jpg", "jpeg", "pgm", "ppm", "pbm", "pnm"])
}

/// What the pictures of one batch must be, or be made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conform {
    /// Height and width. Unset, it is the size that most of the pictures have.
    pub size: Option<[usize; 2]>,
    /// Whether pictures of another size are stretched to it, rather than refused.
    pub resize: bool,
    /// Whether to keep three channels. Unset, they are kept if any picture has colour.
    pub colour: Option<bool>,
}

/// Reads pictures, on all threads, as pictures × height × width, and × 3 if in colour.
///
/// # Errors
/// If a file is cut short or is no picture, or its size does not conform.
pub fn read_pictures(paths: &[PathBuf], conform: Conform, observer: &mut dyn Observer) -> Result<ArrayD<f32>> {
    if conform
        .size
        .is_some_and(|[height, width]| !(1..=MOST_PIXELS).contains(&(height as u64).saturating_mul(width as u64)))
    {
        return Err(Error::Invalid(format!("a picture must have from 1 to {MOST_PIXELS} pixels")));
    }
    let finished = AtomicUsize::new(0);
    let read = |path: &PathBuf| {
        let picture = read_picture(path)?;
        finished.fetch_add(1, Ordering::Relaxed);
        Ok(match conform.size {
            Some(size) if conform.resize && picture.shape()[..2] != size => resized(&picture, size),
            _ => picture,
        })
    };
    let mut proceed = || {
        observer.progress(Progress {
            stage: "reading pictures",
            done: finished.load(Ordering::Relaxed),
            total: Some(paths.len()),
        });
        if observer.cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    };
    let pictures: Vec<Array3<f32>> =
        threads::map(paths.iter(), read, &mut proceed)?.into_iter().collect::<Result<_>>()?;

    let size_of = |picture: &Array3<f32>| [picture.dim().0, picture.dim().1];
    let mut counts = BTreeMap::new();
    pictures.iter().for_each(|picture| *counts.entry(size_of(picture)).or_insert(0) += 1);
    let usual = pictures.iter().rev().map(size_of).max_by_key(|size| counts[size]);
    let [height, width] = conform.size.or(usual).unwrap_or_default();
    if let Some((path, odd)) = paths.iter().zip(&pictures).find(|(_, picture)| size_of(picture) != [height, width]) {
        let ([own_height, own_width], others) =
            (size_of(odd), if conform.size.is_some() { "the model's are" } else { "the others are" });
        let option = if conform.size.is_some() { "--resize".to_owned() } else { format!("--resize {width}x{height}") };
        return Err(unreadable(
            path,
            format!("is {own_width}x{own_height} pixels, but {others} {width}x{height}; use {option}"),
        ));
    }

    let colour = conform.colour.unwrap_or_else(|| pictures.iter().any(|picture| picture.dim().2 == 3));
    let shape = [pictures.len(), height, width, 3];
    let (shape, mut values) = (&shape[..if colour { 4 } else { 3 }], Vec::new());
    values
        .try_reserve_exact(shape.iter().product())
        .map_err(|_| Error::Invalid("the pictures do not fit in memory; use --resize".into()))?;
    for picture in pictures {
        let own = picture.as_slice().expect("pictures are contiguous");
        match (picture.dim().2 == 3, colour) {
            (true, false) => {
                values.extend(own.chunks_exact(3).map(|rgb| 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]))
            }
            (false, true) => values.extend(own.iter().flat_map(|&grey| [grey; 3])),
            _ => values.extend_from_slice(own),
        }
    }
    Ok(ArrayD::from_shape_vec(IxDyn(shape), values).expect("all pictures have one size"))
}

/// Height × width × channels, upright. A picture whose three channels are equal has one.
fn read_picture(path: &Path) -> Result<Array3<f32>> {
    let bytes = std::fs::read(path).map_err(refused(path))?;
    let image =
        decode(&bytes).map_err(|cause| unreadable(path, format!("is cut short or is not a picture ({cause})")))?;
    let (height, width, channels) =
        (image.height() as usize, image.width() as usize, usize::from(image.color().channel_count()));
    let values = match (image.as_flat_samples_u8(), image.as_flat_samples_u16()) {
        (Some(narrow), _) => narrow.samples.iter().map(|&value| f32::from(value) / 255.0).collect(),
        (_, wide) => wide.iter().flat_map(|wide| wide.samples).map(|&value| f32::from(value) / 65535.0).collect(),
    };
    let mut picture = Array3::from_shape_vec((height, width, channels), values)
        .map_err(|_| unreadable(path, "has an unknown kind of pixel"))?;
    if channels == 1 {
        return Ok(picture);
    }
    let (colours, mut grey) = (if image.color().has_color() { 3 } else { 1 }, true);
    for pixel in picture.as_slice_mut().expect("just made").chunks_exact_mut(channels) {
        if pixel.get(colours) == Some(&0.0) {
            pixel.fill(f32::NAN);
        } else {
            grey &= pixel[1..colours].iter().all(|&value| value == pixel[0]);
        }
    }
    Ok(picture.slice(s![.., .., ..if grey { 1 } else { 3 }]).as_standard_layout().into_owned())
}

fn decode(bytes: &[u8]) -> std::result::Result<DynamicImage, Box<dyn std::error::Error>> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    if reader.format() == Some(ImageFormat::Jpeg) && !jpeg_ends(bytes) {
        return Err("the JPEG data does not end".into());
    }
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Err(format!("it claims {width}x{height} pixels; the limit is {MOST_PIXELS}").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether an end marker follows the headers. The decoder would fill a cut picture with grey and say nothing.
fn jpeg_ends(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    // The headers are skipped, because a thumbnail among them has an end marker of its own.
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let [0xFF, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length = if marker == 0xFF { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == [0xFF, 0xD9])
}

/// A new pixel is the mean of the observed pixels that it covers, and a hole if they are under a quarter of them.
fn resized(picture: &Array3<f32>, [height, width]: [usize; 2]) -> Array3<f32> {
    let mut out = Array3::zeros((height, width, picture.dim().2));
    for (plane, out) in picture.axis_iter(Axis(2)).zip(out.axis_iter_mut(Axis(2))) {
        let stretched = |value: fn(f32) -> f32| {
            let image = ImageBuffer::from_fn(plane.ncols() as u32, plane.nrows() as u32, |x, y| {
                Luma([value(plane[[y as usize, x as usize]])])
            });
            resize(&image, width as u32, height as u32, FilterType::Triangle)
        };
        let (sums, weights) = (stretched(|value| value.max(0.0)), stretched(|value| f32::from(!value.is_nan())));
        Zip::indexed(out).for_each(|(y, x), out| {
            let at = (x as u32, y as u32);
            *out = if weights[at][0] < 0.25 { f32::NAN } else { sums[at][0] / weights[at][0] };
        });
    }
    out
}

/// Writes height × width, or height × width × 3, values from 0 to 1 as a PNG. NaN is transparent.
///
/// It has 8 bits a value, or 16 if `deep`.
///
/// # Errors
/// If the array has another shape, or the file cannot be written.
pub fn write_picture(path: &Path, picture: ArrayViewD<f32>, deep: bool) -> Result<()> {
    use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
    let (height, width, channels) = match *picture.shape() {
        [height, width] => (height, width, 1),
        [height, width, channels @ (1 | 3)] => (height, width, channels),
        _ => return Err(unreadable(path, format!("an array of shape {:?} is not a picture", picture.shape()))),
    };
    let (picture, holes) = (picture.as_standard_layout(), picture.iter().any(|value| value.is_nan()));
    let pixels = picture.as_slice().expect("in standard layout").chunks_exact(channels);
    let values = pixels.flat_map(|pixel| {
        pixel.iter().copied().chain(holes.then(|| f32::from(!pixel.iter().any(|value| value.is_nan()))))
    });
    let bytes: Vec<u8> = if deep {
        values.flat_map(|value| ((value * 65535.0).round() as u16).to_ne_bytes()).collect()
    } else {
        values.map(|value| (value * 255.0).round() as u8).collect()
    };
    let kind =
        [[L8, La8, Rgb8, Rgba8], [L16, La16, Rgb16, Rgba16]][usize::from(deep)][channels - 1 + usize::from(holes)];
    write_file(path, |writer| {
        PngEncoder::new(writer).write_image(&bytes, width as u32, height as u32, kind).map_err(io::Error::other)
    })
}
