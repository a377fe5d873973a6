//! Histograms of gradient directions over a fine and a coarse grid (after Lowe 2004; Dalal and Triggs 2005).

use std::f32::consts::FRAC_1_SQRT_2;

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::fused::add_scaled;
use polyad_linalg::multiply;

use super::Frame;
use super::front_end::{root, to_unit};

pub const DIRECTIONS: usize = 8;
// The grids and the tint were tuned on PIE, Yale B, cmu-faces and other picture sets.
/// Cells along each side.
const FINE: usize = 12;
const COARSE: usize = 4;
/// The weight of the tints, against one for each grid of edges.
const TINT: f32 = 6.0;

/// Pixels × cells along each side: a pixel is shared between the two nearest cells.
#[derive(Clone, Debug)]
pub struct Grid {
    down: Array2<f32>,
    across: Array2<f32>,
}

impl Grid {
    pub fn new(pixels: [usize; 2], cells: [usize; 2]) -> Self {
        let [down, across] = [0, 1].map(|side| {
            let place = |pixel: usize| (pixel as f32 + 0.5) * cells[side] as f32 / pixels[side] as f32 - 0.5;
            Array2::from_shape_fn((pixels[side], cells[side]), |(pixel, cell)| {
                (1.0 - (place(pixel) - cell as f32).abs()).max(0.0)
            })
        });
        Self { down, across }
    }

    /// With up to so many cells along each side, none under two pixels wide.
    fn up_to(height: usize, width: usize, cells: usize) -> Self {
        Self::new([height, width], [height, width].map(|pixels| cells.min(pixels.div_ceil(2))))
    }

    /// Rows of cells × directions × cells in a row: the strength of the edges of a grey picture.
    #[inline(always)]
    pub fn edges(&self, grey: &[f32]) -> Array2<f32> {
        let height = self.down.nrows();
        let width = self.across.nrows();
        let mut padded = vec![0.0; width + 2];
        let line = |row: usize| &grey[row.min(height - 1) * width..][..width];
        self.pool(
            DIRECTIONS,
            #[inline(always)]
            |row, strengths| {
                padded[1..=width].copy_from_slice(line(row));
                padded[0] = padded[1];
                padded[width + 1] = padded[width];
                directions([&padded[..width], &padded[2..]], [line(row.saturating_sub(1)), line(row + 1)], strengths);
            },
        )
    }

    fn cells(&self) -> usize {
        self.down.ncols() * self.across.ncols()
    }

    /// Rows of cells × layers × cells in a row, of the picture whose rows, each layers × width, `line` writes.
    #[inline(always)]
    fn pool(&self, layers: usize, mut line: impl FnMut(usize, &mut [f32])) -> Array2<f32> {
        let width = self.across.nrows();
        let mut bands = vec![0.0; self.down.ncols() * layers * width];
        let mut values = vec![0.0; layers * width];
        for (row, shares) in self.down.outer_iter().enumerate() {
            line(row, &mut values);
            for (band, &share) in bands.chunks_exact_mut(layers * width).zip(shares) {
                if share > 0.0 {
                    add_scaled(band, share, &values);
                }
            }
        }
        multiply(&ArrayView2::from_shape((bands.len() / width, width), &bands).expect("as made"), &self.across)
    }
}

/// The grids of one size of picture.
#[derive(Clone, Debug)]
pub struct Gradients {
    pub frame: Frame,
    fine: Grid,
    /// Over the cells of the fine grid.
    coarse: Grid,
    /// For colour pictures, a coarse grid over the pixels.
    tints: Option<Grid>,
}

impl Gradients {
    pub fn new(frame: Frame) -> Self {
        let fine = Grid::up_to(frame.height, frame.width, FINE);
        let coarse = Grid::up_to(fine.down.ncols(), fine.across.ncols(), COARSE);
        Self {
            frame,
            fine,
            coarse,
            tints: (frame.channels > 1).then(|| Grid::up_to(frame.height, frame.width, COARSE)),
        }
    }

    pub fn length(&self) -> usize {
        DIRECTIONS * (self.fine.cells() + self.coarse.cells())
            + self.tints.as_ref().map_or(0, Grid::cells) * self.frame.channels
    }

    /// Writes the square root of each cell's strength in each direction of the `grey` picture, then the tints of `picture`.
    #[inline(always)]
    pub fn write(&self, grey: &[f32], picture: &[f32], out: &mut [f32]) {
        let Frame { width, channels, .. } = self.frame;
        let fine = self.fine.edges(grey);
        let cells = fine.as_slice().expect("just made");
        let coarse = self
            .coarse
            .pool(DIRECTIONS, |row, values| values.copy_from_slice(&cells[row * values.len()..][..values.len()]));
        let mut rest = out;
        for cells in [cells, coarse.as_slice().expect("just made")] {
            let own = rest.split_off_mut(..cells.len()).expect("there is room for both grids");
            own.iter_mut().zip(cells).for_each(|(out, strength)| *out = strength.sqrt());
            to_unit(own);
        }
        let Some(grid) = &self.tints else { return };
        let mut colours = grid.pool(channels, |row, values| {
            for (channel, values) in values.chunks_exact_mut(width).enumerate() {
                values
                    .iter_mut()
                    .zip(picture[row * width * channels + channel..].iter().step_by(channels))
                    .for_each(|(out, &value)| *out = root(value));
            }
        });
        to_unit(colours.as_slice_mut().expect("just made"));
        for mut band in colours.axis_chunks_iter_mut(Axis(0), channels) {
            band -= &(band.sum_axis(Axis(0)) / channels as f32);
        }
        rest.iter_mut().zip(&colours).for_each(|(out, tint)| *out = TINT * tint);
    }
}

/// For each direction, a row of strengths: the gradient's size times the eighth power of its cosine with the direction.
#[inline(always)]
fn directions([left, right]: [&[f32]; 2], [above, below]: [&[f32]; 2], strengths: &mut [f32]) {
    const AXES: [[f32; 2]; DIRECTIONS / 2] =
        [[1.0, 0.0], [FRAC_1_SQRT_2, FRAC_1_SQRT_2], [0.0, 1.0], [-FRAC_1_SQRT_2, FRAC_1_SQRT_2]];
    let width = above.len();
    let left = &left[..width];
    let right = &right[..width];
    let below = &below[..width];
    for ([cosine, sine], pair) in AXES.into_iter().zip(strengths.chunks_exact_mut(2 * width)) {
        let (forth, back) = pair.split_at_mut(width);
        for k in 0..width {
            let x = right[k] - left[k];
            let y = below[k] - above[k];
            let along = x * cosine + y * sine;
            let square = x * x + y * y;
            let share = along * along / (square + 1e-30);
            let strength = square.sqrt() * (share * share) * (share * share);
            (forth[k], back[k]) = if along > 0.0 { (strength, 0.0) } else { (0.0, strength) };
        }
    }
}
