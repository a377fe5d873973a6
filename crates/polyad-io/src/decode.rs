//! Decoding the picture formats, as one picture or as the array that a file stores.

use std::io::{Cursor, Read};
use std::path::Path;

use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::pnm::{PnmDecoder, PnmSubtype};
use image::codecs::webp::WebPDecoder;
use image::{
    AnimationDecoder, ColorType, DynamicImage, Frames, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits,
};
use ndarray::{ArrayD, Axis};
use polyad::Result;

use crate::array::raw::ensure_room;
use crate::array::{Outcome, tiff, undecoded};
use crate::picture::{ensure_size, several};
use crate::{Picture, refused, unreadable};

enum Decoded<'a> {
    Still(Picture),
    /// The frames, which are RGBA, and the channels that the file has.
    Animation(Frames<'a>, ColorType),
}

fn still(mut decoder: impl ImageDecoder) -> Outcome<Decoded<'static>> {
    let (width, height) = decoder.dimensions();
    ensure_size(width, height)?;
    let orientation = decoder.orientation().map_err(undecoded)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(undecoded)?;
    image.apply_orientation(orientation);
    Ok(Decoded::Still(Picture::of(&image)))
}

/// The channels of an animation, whose size is checked.
fn channels_of(decoder: &impl ImageDecoder) -> Outcome<ColorType> {
    let (width, height) = decoder.dimensions();
    ensure_size(width, height).map(|()| decoder.color_type())
}

fn decode(bytes: &[u8]) -> Outcome<Decoded<'_>> {
    let format = image::guess_format(bytes).map_err(|_| "is not a picture")?;
    let file = Cursor::new(bytes);
    match format {
        ImageFormat::Jpeg if !jpeg_ends(bytes) => return Err(undecoded("the JPEG data does not end")),
        ImageFormat::Tiff => {
            if let Some(picture) = tiff::read_picture(bytes)? {
                return Ok(Decoded::Still(picture));
            }
        }
        ImageFormat::Png => {
            let decoder = PngDecoder::with_limits(file, Limits::default()).map_err(undecoded)?;
            if !decoder.is_apng().map_err(undecoded)? {
                return still(decoder);
            }
            let channels = channels_of(&decoder)?;
            return Ok(Decoded::Animation(decoder.apng().map_err(undecoded)?.into_frames(), channels));
        }
        ImageFormat::WebP => {
            let decoder = WebPDecoder::new(file).map_err(undecoded)?;
            if !decoder.has_animation() {
                return still(decoder);
            }
            let channels = channels_of(&decoder)?;
            return Ok(Decoded::Animation(decoder.into_frames(), channels));
        }
        ImageFormat::Gif if gif_moves(bytes) => {
            let decoder = GifDecoder::new(file).map_err(undecoded)?;
            let channels = channels_of(&decoder)?;
            return Ok(Decoded::Animation(decoder.into_frames(), channels));
        }
        _ => {}
    }
    still(ImageReader::with_format(file, format).into_decoder().map_err(undecoded)?)
}

/// Whether a GIF has a second frame. Only the frames' headers are decoded.
fn gif_moves(bytes: &[u8]) -> bool {
    let mut options = gif::DecodeOptions::new();
    options.skip_frame_decoding(true);
    options.read_info(bytes).is_ok_and(|mut file| (0..2).all(|_| matches!(file.next_frame_info(), Ok(Some(_)))))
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

fn frame_of(frame: std::result::Result<image::Frame, ImageError>, channels: ColorType) -> Outcome<Picture> {
    let rgba = Picture::of(&frame.map_err(undecoded)?.into_buffer().into());
    let kept: &[usize] = match (channels.has_color(), channels.has_alpha()) {
        (true, true) => return Ok(rgba),
        (true, false) => &[0, 1, 2],
        (false, true) => &[0, 3],
        (false, false) => &[0],
    };
    Ok(Picture { values: rgba.values.select(Axis(2), kept).as_standard_layout().into_owned(), ..rgba })
}

/// The one picture that a file holds.
pub fn picture(bytes: &[u8]) -> Outcome<Picture> {
    match decode(bytes)? {
        Decoded::Still(picture) => Ok(picture),
        Decoded::Animation(mut frames, channels) => match (frames.next(), frames.next()) {
            (Some(only), None) => frame_of(only, channels),
            (None, _) => Err(undecoded("it has no frame")),
            (Some(first), Some(_)) => Err(first.map_or_else(undecoded, |_| several("several frames"))),
        },
    }
}

/// A PGM or PPM file with its own values. The decoder stretches them from the header's white to that of their type, so it is
/// given a header with the latter.
fn netpbm(bytes: &[u8]) -> Outcome<Option<Decoded<'_>>> {
    let Ok(decoder) = PnmDecoder::new(bytes) else { return Ok(None) };
    let (values, header) = decoder.into_inner();
    if !matches!(header.subtype(), PnmSubtype::Graymap(_) | PnmSubtype::Pixmap(_)) {
        return Ok(None);
    }
    let white = if header.maximal_sample() > u8::MAX.into() { u16::MAX } else { u8::MAX.into() };
    let magic = String::from_utf8_lossy(header.subtype().magic_constant());
    let header = format!("{magic} {} {} {white}\n", header.width(), header.height());
    still(PnmDecoder::new(header.as_bytes().chain(values)).map_err(undecoded)?).map(Some)
}

fn stored(bytes: &[u8]) -> Outcome<ArrayD<f32>> {
    let values = match netpbm(bytes)?.map_or_else(|| decode(bytes), Ok)? {
        Decoded::Still(picture) => picture.values.into_dyn(),
        Decoded::Animation(frames, channels) => {
            let mut shape = [0; 4];
            let mut values = Vec::new();
            for frame in frames {
                let frame = frame_of(frame, channels)?.values;
                let (height, width, channels) = frame.dim();
                shape = [shape[0] + 1, height, width, channels];
                // A frame may be stored as a few bytes of change, so the file's size says nothing of the array's.
                if values.capacity() < values.len() + frame.len() {
                    ensure_room(&shape, 2 * size_of::<f32>())?;
                }
                values.extend_from_slice(frame.as_slice().expect("in standard layout"));
            }
            let values = ArrayD::from_shape_vec(&shape[..], values).map_err(undecoded)?;
            if shape[0] == 1 { values.remove_axis(Axis(0)) } else { values }
        }
    };
    let channels = Axis(values.ndim() - 1);
    Ok(if values.len_of(channels) == 1 { values.remove_axis(channels) } else { values })
}

/// The values that a picture file stores: frames × height × width × channels, less the first and the last if they are one.
pub fn read_stored(path: &Path) -> Result<ArrayD<f32>> {
    stored(&std::fs::read(path).map_err(refused(path))?).map_err(|cause| unreadable(path, cause))
}
