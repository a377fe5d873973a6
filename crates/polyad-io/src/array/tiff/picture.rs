//! A TIFF file as one picture, as a viewer shows it.

use std::sync::Arc;

use ndarray::{Array3, Axis, Slice};
use tiff_reader::source::BytesSource;
use tiff_reader::{ColorModel, ExtraSample, RasterLayout};

use super::hyperstack::Hyperstack;
use super::pages::{FAX, Pages, SIGNED, UNSIGNED, kind_of};
use crate::Picture;
use crate::array::raw::filled;
use crate::array::{Outcome, undecoded, unsupported};
use crate::picture::{ensure_size, several};

const ORIENTATION: u16 = 274;

/// The picture in the bytes of a file; `None` if it is a fax, which only the picture library decodes.
pub fn read_picture(bytes: &[u8]) -> Outcome<Option<Picture>> {
    let file = super::open(Arc::new(BytesSource::new(bytes.to_vec())))?;
    let pages = Pages::of(&file)?;
    let page = pages.directories[0];
    ensure_size(page.width(), page.height())?;
    match Hyperstack::of(&pages)?.order.len() {
        1 if FAX.contains(&page.compression()) => return Ok(None),
        1 => {}
        count => return Err(several(&format!("{count} pages"))),
    }
    let (colours, extra, inverted, is_stored) = match page.color_model().map_err(undecoded)? {
        ColorModel::Grayscale { white_is_zero, extra_samples } => (1, extra_samples, white_is_zero, true),
        ColorModel::Rgb { extra_samples } => (3, extra_samples, false, true),
        ColorModel::Palette { extra_samples, .. }
        | ColorModel::Cmyk { extra_samples }
        | ColorModel::YCbCr { extra_samples, .. }
        | ColorModel::CieLab { extra_samples } => (3, extra_samples, false, false),
        ColorModel::TransparencyMask | ColorModel::Separated { .. } => {
            return Err(unsupported("inks or a mask as colours"));
        }
    };
    let (values, white) = if is_stored && !pages.layout.is_bit_packed() {
        let white = white_of(&pages.layout);
        let mut values = pages.read::<f32>(&[0], pages.shape().to_vec())?;
        if inverted {
            values.index_axis_mut(Axis(2), 0).mapv_inplace(|value| white - value);
        }
        (values, white)
    } else {
        let layout = page.decoded_raster_layout().map_err(undecoded)?;
        let bytes = file.read_decoded_image_bytes_from_ifd(page).map_err(undecoded)?;
        let values = filled(&[layout.height, layout.width, layout.samples_per_pixel], false, |values| {
            kind_of(&layout).decode(&bytes, values);
            Ok(())
        })?;
        (values, white_of(&layout))
    };
    let values = shown_channels(values.into_dimensionality().expect("it has three modes"), colours, &extra, white)?;
    let orientation = page.tag(ORIENTATION).and_then(|tag| tag.value.as_u16());
    Ok(Some(Picture { values: upright(values, orientation.unwrap_or(1)), white }))
}

/// The largest integer of the type, or one for floats.
fn white_of(layout: &RasterLayout) -> f32 {
    match layout.sample_format {
        UNSIGNED => f32::from(layout.bits_per_sample).exp2() - 1.0,
        SIGNED => f32::from(layout.bits_per_sample - 1).exp2() - 1.0,
        _ => 1.0,
    }
}

/// The colours and the alpha. A viewer does not show the further bands of a colour picture.
fn shown_channels(mut values: Array3<f32>, colours: usize, extra: &[ExtraSample], white: f32) -> Outcome<Array3<f32>> {
    let has_alpha = matches!(extra.first(), Some(ExtraSample::AssociatedAlpha | ExtraSample::UnassociatedAlpha));
    if colours == 1 && extra.len() > usize::from(has_alpha) {
        return Err(several(&format!("{} bands", 1 + extra.len())));
    }
    values.slice_axis_inplace(Axis(2), Slice::from(..colours + usize::from(has_alpha)));
    // Such colours are stored multiplied by the alpha.
    if extra.first() == Some(&ExtraSample::AssociatedAlpha) {
        for mut pixel in values.lanes_mut(Axis(2)).into_iter().filter(|pixel| pixel[colours] > 0.0) {
            let gain = white / pixel[colours];
            pixel.iter_mut().take(colours).for_each(|value| *value *= gain);
        }
    }
    Ok(values)
}

/// The orientations from 5 on have rows and columns swapped, and each names the sides at which those start.
fn upright(mut values: Array3<f32>, orientation: u16) -> Array3<f32> {
    if matches!(orientation, 5..=8) {
        values.swap_axes(0, 1);
    }
    if matches!(orientation, 3 | 4 | 7 | 8) {
        values.invert_axis(Axis(0));
    }
    if matches!(orientation, 2 | 3 | 6 | 7) {
        values.invert_axis(Axis(1));
    }
    if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned() }
}
