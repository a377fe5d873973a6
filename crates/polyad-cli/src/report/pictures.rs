//! Pictures and heat maps, within the page.

use std::path::Path;

use base64::Engine;
use maud::{Markup, html};
use ndarray::{Array3, ArrayView2, ArrayViewD, Axis, Slice};
use polyad::Result;
use polyad_io::Picture;

use super::panel::{Ruler, framed_map};
use crate::sheet::HOLE;

/// The most pixels along a side. Of a larger picture, every so many are shown.
const SIDE: usize = 900;
/// A wider picture is shown smoothed, and a narrower one with its pixels.
const FINE_WIDTH: usize = 200;
/// The values from which the limits of a picture are taken.
const SAMPLE: usize = 100_000;

fn thinned(mut values: ArrayViewD<f32>, evenly: bool) -> ArrayViewD<f32> {
    let steps = [0, 1].map(|side| values.shape()[side].div_ceil(SIDE) as isize);
    for side in 0..2 {
        values.slice_axis_inplace(
            Axis(side),
            Slice::new(0, None, if evenly { steps[0].max(steps[1]) } else { steps[side] }),
        );
    }
    values
}

/// A picture as the source of an image.
fn embedded(colours: &Array3<f32>) -> Result<String> {
    let bytes = Picture::from_shades(colours.view().into_dyn(), 255.0)?.encode(Path::new("page.png"))?;
    Ok(format!("data:image/png;base64,{}", base64::prelude::BASE64_STANDARD.encode(bytes)))
}

/// The least and the greatest value, but for the share `trim` at either end.
pub fn limits(values: ArrayViewD<f32>, trim: f64) -> [f32; 2] {
    let mut sorted: Vec<f32> =
        values.iter().step_by((values.len() / SAMPLE) | 1).copied().filter(|value| value.is_finite()).collect();
    sorted.sort_by(f32::total_cmp);
    let cut = (trim * sorted.len() as f64) as usize;
    [cut, sorted.len().saturating_sub(cut + 1)].map(|rank| sorted.get(rank).copied().unwrap_or_default())
}

/// Height × width (× channels), from `black` to `white`. Holes are blue. Of more than three channels, three are shown.
pub fn picture(caption: &str, values: ArrayViewD<f32>, [black, white]: [f32; 2]) -> Result<Markup> {
    let values = thinned(if values.ndim() == 2 { values.insert_axis(Axis(2)) } else { values }, true);
    let shape = values.shape();
    let range = (white - black).max(f32::MIN_POSITIVE);
    let colours = Array3::from_shape_fn((shape[0], shape[1], 3), |(row, column, colour)| {
        let pixel = [0, 1, 2].map(|colour| values[[row, column, colour * (shape[2] - 1) / 2]]);
        if pixel.iter().any(|value| value.is_nan()) { HOLE[colour] } else { (pixel[colour] - black) / range }
    });
    Ok(
        html! { figure { img.fine[shape[1] > FINE_WIDTH] src=(embedded(&colours)?) alt=(caption); figcaption { (caption) } } },
    )
}

/// A matrix with its axes, down and across, and a colour bar: from pale at `least` to dark blue at `most`. Holes are grey, and what is `marked` is red.
pub fn heat_map(
    caption: &str,
    values: ArrayView2<f32>,
    [least, most]: [f32; 2],
    marked: Option<ArrayView2<bool>>,
    rulers: &[Ruler; 2],
) -> Result<Markup> {
    const STOPS: [[f32; 3]; 3] = [[1.0, 1.0, 0.85], [0.25, 0.71, 0.77], [0.03, 0.11, 0.35]];
    const GREY: f32 = 0.8;
    const RED: [f32; 3] = [0.9, 0.1, 0.1];
    let mut shares = values.mapv(|value| ((value - least) / (most - least).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0));
    marked
        .iter()
        .for_each(|marked| shares.zip_mut_with(marked, |share, &marked| *share = if marked { -1.0 } else { *share }));
    let shares = thinned(shares.view().into_dyn(), false);
    let colours = Array3::from_shape_fn((shares.shape()[0], shares.shape()[1], 3), |(row, column, colour)| {
        match 2.0 * shares[[row, column]] {
            share if share.is_nan() => GREY,
            ..0.0 => RED[colour],
            share => STOPS
                .iter()
                .enumerate()
                .map(|(stop, own)| own[colour] * (1.0 - (share - stop as f32).abs()).max(0.0))
                .sum(),
        }
    });
    Ok(framed_map(caption, &embedded(&colours)?, rulers, &STOPS, [least.into(), most.into()]))
}
