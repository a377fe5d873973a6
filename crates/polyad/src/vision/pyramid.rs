//! Spatial pyramids of sparse codes (Lazebnik, Schmid and Ponce 2006; Yang, Yu, Gong and Huang 2009).

use ndarray::{Array2, ArrayView3, ArrayViewMut1, Axis, s};
use polyad_linalg::fused::vectorized;
use polyad_linalg::{threads, zeros};
use serde::{Deserialize, Serialize};

use super::filter::blur;
use super::front_end::to_unit;
use super::gradients::{DIRECTIONS, Grid};
use super::stacked;
use crate::error::{ensure, ensure_room};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Progress, Silent, Stopping, check};
use crate::sparse::{Ksvd, KsvdOptions};
use crate::{Observed, Result};

/// A descriptor has this many cells along each side.
const CELLS: usize = 4;
const LENGTH: usize = CELLS * CELLS * DIRECTIONS;
// The values below were tuned on a split of Caltech-101.
/// For each size of patch, the side of a cell as a share of the picture's longer side, and the cells between two patches.
const SCALES: [(f32, usize); 2] = [(4.0 / 300.0, 2), (7.0 / 300.0, 1)];
/// The pyramid's grids.
const GRIDS: [usize; 3] = [1, 2, 4];
/// The most descriptors that each atom is learned from, and the most pictures that those come from.
const EXAMPLES: usize = 100;
const PICTURES: usize = 1000;
/// The defaults of [`PyramidOptions`], and when the dictionary's fit stops.
const ATOMS: usize = 1024;
const NONZEROS: usize = 10;
const STOPPING: Stopping = Stopping { tolerance: Some(5e-3), max_iterations: Some(30) };
/// The side of a cell: the least in pixels, and in standard deviations of the blur before it.
const LEAST_CELL: f32 = 2.0;
const CELL_PER_BLUR: f32 = 5.0;
/// A patch whose edges add up to less than this, for each pixel of a cell's side, is not scaled up to unit length.
const LEAST_CONTRAST: f32 = 0.8;

/// The descriptors that are coded at a time.
const BATCH: usize = 1024;

/// Options of [`SpatialPyramid::fit`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PyramidOptions {
    /// The atoms of the dictionary; 1,024 if unset. A picture gets 21 features for each.
    pub components: Option<usize>,
    /// The atoms for a descriptor; 10 if unset.
    pub nonzeros: Option<usize>,
    /// Seeds the choice of the descriptors to learn from.
    pub seed: u64,
}

/// Features of whole pictures, of any size, that bear changes of place and shape.
///
/// Dense SIFT descriptors are coded in a learned dictionary. For each atom and each cell of a 1 × 1, a 2 × 2 and a 4 × 4
/// grid, the feature is the largest weight in that cell. Each picture's features are of unit length.
#[derive(Clone, Debug)]
pub struct SpatialPyramid {
    pub(crate) options: PyramidOptions,
    pub(crate) dictionary: Ksvd,
}

/// Descriptors of patches on a grid (Lowe 2004), square-rooted (Arandjelović and Zisserman 2012), and their centres as
/// shares of the height and the width. Patches of little contrast stay short.
fn dense_sift(picture: ArrayView3<f32>) -> Result<(Array2<f32>, Vec<[f32; 2]>)> {
    let (height, width, _) = picture.dim();
    let data = Observed::new(picture.view())?;
    data.ensure_complete("a spatial pyramid", "whole pictures")?;
    let white = (data.largest() * picture.dim().2 as f64).max(f64::MIN_POSITIVE);
    let grey: Vec<f32> = picture
        .lanes(Axis(2))
        .into_iter()
        .map(|pixel| (pixel.fold(0.0, |sum, &value| sum + f64::from(value)) / white) as f32)
        .collect();
    let mut descriptors = Vec::new();
    let mut centres = Vec::new();
    for (share, stride) in SCALES {
        let side = (share * height.max(width) as f32).max(LEAST_CELL);
        let [down, across] = [height, width].map(|pixels| ((pixels as f32 / side).round() as usize).max(CELLS));
        let smooth = blur(&grey, width, side / CELL_PER_BLUR);
        let grid = Grid::new([height, width], [down, across]);
        let cells = vectorized(
            #[inline(always)]
            || grid.edges(&smooth),
        );
        for (row, column) in (0..=down - CELLS)
            .step_by(stride)
            .flat_map(|row| (0..=across - CELLS).step_by(stride).map(move |column| (row, column)))
        {
            let patch = cells.slice(s![row * DIRECTIONS..(row + CELLS) * DIRECTIONS, column..column + CELLS]);
            let gain = patch.sum().max(LEAST_CONTRAST * side).recip();
            patch
                .rows()
                .into_iter()
                .for_each(|cells| descriptors.extend(cells.iter().map(|strength| (strength * gain).sqrt())));
            centres.push([(row + CELLS / 2) as f32 / down as f32, (column + CELLS / 2) as f32 / across as f32]);
        }
    }
    Ok((Array2::from_shape_vec((centres.len(), LENGTH), descriptors).expect("one row for each patch"), centres))
}

impl SpatialPyramid {
    /// Learns the dictionary from pictures, each height × width × channels. Colour is averaged to grey.
    ///
    /// # Errors
    /// If there is no picture, one is empty or has a hole, or an option cannot be used.
    pub fn fit(pictures: &[ArrayView3<f32>], options: &PyramidOptions, observer: &mut dyn Observer) -> Result<Self> {
        ensure!(!pictures.is_empty(), "at least one picture is needed");
        let atoms = options.components.unwrap_or(ATOMS);
        let seed = options.seed;
        let chosen = subset(pictures.len(), PICTURES, &mut seeded(seed, Stream::Start));
        let sample = |&picture: &usize| -> Result<Array2<f32>> {
            let all = dense_sift(pictures[picture].view())?.0;
            let each = atoms.saturating_mul(EXAMPLES).div_ceil(chosen.len());
            Ok(all.select(
                Axis(0),
                &subset(all.nrows(), each, &mut seeded(seed.wrapping_add(picture as u64), Stream::Sketch)),
            ))
        };
        let samples =
            threads::map(chosen.iter(), sample, &mut || check(observer))?.into_iter().collect::<Result<Vec<_>>>()?;
        let learning = KsvdOptions {
            components: Some(atoms),
            nonzeros: options.nonzeros.or(Some(NONZEROS)),
            stopping: STOPPING,
            seed,
            ..KsvdOptions::default()
        };
        Ok(Self {
            options: options.clone(),
            dictionary: Ksvd::fit(&Observed::new(stacked(samples.iter()).view())?, None, &learning, observer)?,
        })
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &PyramidOptions {
        &self.options
    }

    /// The dictionary of descriptors.
    pub fn dictionary(&self) -> &Ksvd {
        &self.dictionary
    }

    /// Pictures × features.
    ///
    /// # Errors
    /// If a picture is empty or has a hole, or the features do not fit in memory.
    pub fn transform(&self, pictures: &[ArrayView3<f32>], observer: &mut dyn Observer) -> Result<Array2<f32>> {
        let atoms = self.dictionary.atoms().nrows();
        let shape = [pictures.len(), atoms * GRIDS.iter().map(|cells| cells * cells).sum::<usize>()];
        ensure_room::<f32>("the features", &shape)?;
        let mut features = zeros(shape);
        let mut done = 0;
        let pool = |(picture, out): (&ArrayView3<f32>, ArrayViewMut1<f32>)| {
            let (descriptors, centres) = dense_sift(picture.view())?;
            let out = out.into_slice().expect("just made");
            for (descriptors, centres) in descriptors.axis_chunks_iter(Axis(0), BATCH).zip(centres.chunks(BATCH)) {
                let codes = self.dictionary.transform(&Observed::new(descriptors)?, &mut Silent)?.codes;
                for (code, centre) in codes.as_slice().expect("just made").chunks_exact(atoms).zip(centres) {
                    let mut first = 0;
                    for cells in GRIDS {
                        let [row, column] = centre.map(|share| ((share * cells as f32) as usize).min(cells - 1));
                        let pairs = out[(first + row * cells + column) * atoms..].iter_mut().zip(code);
                        vectorized(
                            #[inline(always)]
                            || {
                                pairs.for_each(|(most, weight)| {
                                    *most = if weight.abs() > *most { weight.abs() } else { *most }
                                })
                            },
                        );
                        first += cells * cells;
                    }
                }
            }
            to_unit(out);
            Ok(())
        };
        let mut proceed = || {
            observer.progress(Progress {
                stage: "describing pictures",
                done: done.min(shape[0]),
                total: Some(shape[0]),
            });
            done += threads::count();
            check(observer)
        };
        threads::map(pictures.iter().zip(features.outer_iter_mut()), pool, &mut proceed)?
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(features)
    }
}
