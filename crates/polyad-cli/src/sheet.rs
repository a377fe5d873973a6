//! Contact sheets.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_9X15};
use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Size};
use embedded_graphics::text::Text;
use ndarray::{Array3, ArrayD, s};

/// Small pictures are enlarged to about this many pixels.
const SIDE: usize = 128;
const GAP: usize = 6;
/// Room for the title.
const TOP: usize = 32;
/// Room is left for at most so many characters of a text.
const LONGEST_TEXT: usize = 100;
/// The colour of a missing pixel.
pub const HOLE: [f32; 3] = [0.15, 0.45, 0.9];

struct Canvas(Array3<f32>);

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.0.dim().1 as u32, self.0.dim().0 as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(Point { x, y }, _) in pixels {
            (0..3).for_each(|channel| {
                self.0.get_mut([y as usize, x as usize, channel]).into_iter().for_each(|value| *value = 0.0)
            });
        }
        Ok(())
    }
}

impl Canvas {
    fn write(&mut self, text: &str, baseline: usize) {
        let Ok(_) =
            Text::new(text, Point::new(GAP as i32, baseline as i32), MonoTextStyle::new(&FONT_9X15, BinaryColor::On))
                .draw(self);
    }
}

/// A colour picture with one named row for each stack of grey or colour pictures. Holes are blue.
pub fn contact_sheet(title: &str, rows: &[(String, ArrayD<f32>)]) -> Array3<f32> {
    let shape = rows[0].1.shape();
    let zoom = (SIDE / shape[1].max(shape[2])).max(1);
    let height = zoom * shape[1] + GAP;
    let width = zoom * shape[2] + GAP;
    let room = |text: &str| text.chars().count().min(LONGEST_TEXT) * FONT_9X15.character_size.width as usize + 3 * GAP;
    let left = rows.iter().map(|(name, _)| room(name)).max().unwrap_or(0);
    let columns = rows.iter().map(|(_, pictures)| pictures.shape()[0]).max().unwrap_or(0);
    let mut canvas = Canvas(Array3::ones((TOP + rows.len() * height, room(title).max(left + columns * width), 3)));
    canvas.write(title, TOP - 2 * GAP);
    for (row, (name, pictures)) in rows.iter().enumerate() {
        canvas.write(name, TOP + row * height + height / 2);
        for (index, &value) in pictures.indexed_iter() {
            let y = TOP + row * height + zoom * index[1];
            let x = left + index[0] * width + zoom * index[2];
            for channel in if pictures.ndim() == 4 { index[3]..index[3] + 1 } else { 0..3 } {
                canvas.0.slice_mut(s![y..y + zoom, x..x + zoom, channel]).fill(if value.is_nan() {
                    HOLE[channel]
                } else {
                    value
                });
            }
        }
    }
    canvas.0
}
