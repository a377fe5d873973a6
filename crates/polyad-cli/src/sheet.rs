//! Contact sheets.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyle, ascii::FONT_9X15};
use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Size};
use embedded_graphics::text::Text;
use ndarray::{Array3, ArrayD, ArrayView1, s};

const ZOOM: usize = 2;
const GAP: usize = 6;
/// Room for the names of the rows, and for the title.
const LEFT: usize = 90;
const TOP: usize = 32;
const HOLE: [f32; 3] = [0.15, 0.45, 0.9];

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

/// A colour picture with one named row for each stack of grey pictures. Holes are blue.
pub fn contact_sheet(title: &str, rows: &[(&str, ArrayD<f32>)]) -> Array3<f32> {
    let shape = rows[0].1.shape();
    let (height, width) = (ZOOM * shape[1] + GAP, ZOOM * shape[2] + GAP);
    let mut canvas = Canvas(Array3::ones((TOP + rows.len() * height, LEFT + shape[0] * width, 3)));
    canvas.write(title, TOP - 2 * GAP);
    for (row, (name, pictures)) in rows.iter().enumerate() {
        canvas.write(name, TOP + row * height + height / 2);
        for (index, &value) in pictures.indexed_iter() {
            let (y, x) = (TOP + row * height + ZOOM * index[1], LEFT + index[0] * width + ZOOM * index[2]);
            canvas.0.slice_mut(s![y..y + ZOOM, x..x + ZOOM, ..]).assign(&ArrayView1::from(&if value.is_nan() {
                HOLE
            } else {
                [value; 3]
            }));
        }
    }
    canvas.0
}
