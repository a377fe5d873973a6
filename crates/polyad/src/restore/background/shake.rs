//! Following a shaking camera, by whole pixels.

use polyad_linalg::fused::{clip, or_zero, vectorized};

use crate::vision::Frame;

// The values below were tuned on clips made from CDnet's highway.
/// The cells along each side, in each of which the strongest edge is an anchor.
const CELLS: usize = 16;
/// The largest shift is one of so many parts of the shorter side.
const PARTS: usize = 16;
/// A shift must match more anchors than no shift does: this share of them, counted as at least so many.
const QUORUM: f32 = 0.2;
const FEWEST_ANCHORS: usize = 32;

/// Edges of a reference frame that are looked for in the others.
#[derive(Clone, Debug)]
pub struct Anchors {
    frame: Frame,
    reach: usize,
    /// For each, its position, the distance to the values on either side, and their difference.
    edges: Vec<(usize, usize, f32)>,
}

impl Anchors {
    pub fn new(reference: &[f32], frame: Frame) -> Self {
        let Frame { height, width, channels } = frame;
        let reach = height.min(width) / PARTS;
        let mut edges = Vec::new();
        let span = |cell: usize, size: usize| {
            let room = size.saturating_sub(2 * reach + 2);
            reach + 1 + cell * room / CELLS..reach + 1 + (cell + 1) * room / CELLS
        };
        for cell in 0..CELLS * CELLS {
            let step = if (cell + cell / CELLS).is_multiple_of(2) { channels } else { channels * width };
            let places = span(cell / CELLS, height).flat_map(|row| {
                span(cell % CELLS, width).map(move |column| (row * width + column) * channels + channels / 2)
            });
            let found = places.map(|at| (at, step, or_zero(reference[at + step] - reference[at - step])));
            edges.extend(found.max_by(|a, b| a.2.abs().total_cmp(&b.2.abs())));
        }
        Self { frame, reach, edges }
    }

    /// By how many rows and columns the view has moved in `values`. It has not, unless a fifth of the anchors say so.
    pub fn find(&self, values: &[f32]) -> [isize; 2] {
        let Frame { width, channels, .. } = self.frame;
        let side = 2 * self.reach + 1;
        let run = (side - 1) * channels + 1;
        let mut matches = vec![0.0f32; side * run];
        vectorized(
            #[inline(always)]
            || {
                for &(at, step, edge) in self.edges.iter().filter(|(.., edge)| *edge != 0.0) {
                    let corner = at - self.reach * (width + 1) * channels;
                    let inverse = edge.recip();
                    for (row, matches) in matches.chunks_exact_mut(run).enumerate() {
                        let start = corner + row * width * channels;
                        for ((sum, after), before) in
                            matches.iter_mut().zip(&values[start + step..]).zip(&values[start - step..])
                        {
                            *sum += or_zero(1.0 - clip(((after - before) * inverse - 1.0).abs(), 1.0));
                        }
                    }
                }
            },
        );
        let at = |place: usize| matches[place / side * run + place % side * channels];
        let best = (0..side * side).max_by(|&a, &b| at(a).total_cmp(&at(b))).unwrap_or(0);
        let still = side * side / 2;
        let place =
            if at(best) - at(still) > QUORUM * self.edges.len().max(FEWEST_ANCHORS) as f32 { best } else { still };
        [place / side, place % side].map(|at| at as isize - self.reach as isize)
    }
}

/// The frame whose pixels are those of `values` so many rows and columns further on, and NaN where there is none.
pub fn shifted(values: &[f32], Frame { height, width, channels }: Frame, [down, across]: [isize; 2]) -> Vec<f32> {
    let mut out = vec![f32::NAN; values.len()];
    let line = width * channels;
    let [to, from] = [-across, across].map(|columns| (columns.max(0) as usize * channels).min(line));
    for (row, out) in out.chunks_exact_mut(line).enumerate() {
        if let Some(source) = row.checked_add_signed(down).filter(|&source| source < height) {
            out[to..line - from].copy_from_slice(&values[source * line..][from..line - to]);
        }
    }
    out
}
