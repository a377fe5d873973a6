//! A learned background, and its use on frames.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, Slice};
use polyad_linalg::fused::{add_scaled, or_zero, vectorized};
use polyad_linalg::{Cholesky, Real, multiply, threads};
use serde::{Deserialize, Serialize};

use super::shadow::{Comparison, Evidence, Shadows};
use super::shake::{Anchors, shifted};
use super::{BackgroundOptions, Separated, mask};
use crate::error::ensure_shape;
use crate::score::{median, quantile};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, check};
use crate::vision::{Frame, single};
use crate::{Error, Observed, Result};

/// The highest rank that may be asked for.
pub const MOST_RANK: usize = 16;

// The values below were tuned on CDnet's highway clip.
/// The values of a frame from which its mix is found, and the iterations of IRLS.
const SAMPLE: usize = 512;
const ITERATIONS: usize = 6;
/// The usual residual is this quantile of one in so many of those values. It is low, since most of a frame may be covered.
const USUAL_QUANTILE: f64 = 0.2;
const USUAL_STEP: usize = 4;
/// The scale of the Geman–McClure weight: so many of the pixel's tolerances and so many usual residuals, in quadrature.
const TOLERANCES: f64 = 0.5;
const USUAL_RESIDUALS: f64 = 3.0;
/// A mix with less than the first share of the mean background, and the second share of its level as a constant, has
/// fitted a flat object that fills the frame.
const LEAST_GAIN: f64 = 0.5;
const MOST_OFFSET: f64 = 0.25;
/// Marquardt's damping, as a share of the diagonal.
const DAMPING: f64 = 1e-4;

/// One in so many key frames shows how far objects stand out, in at most so many of its pixels.
const KEY_STEP: usize = 3;
const MOST_PIXELS: usize = 1 << 13;
/// Objects are the pixels beyond so many tolerances. The least contrast is this share of how far they usually stand
/// out, which keeps halos and reflections out of the mask. That changes which pixels are objects, so it is repeated.
const OBJECT_SCORE: f32 = 2.0;
const OF_CONTRAST: f32 = 0.2;
const CONTRAST_ROUNDS: usize = 3;

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub options: BackgroundOptions,
    pub frame_shape: Vec<usize>,
    pub unit: f64,
    /// No pixel that is nearer than this to its background is foreground.
    #[serde(default)]
    pub least_contrast: f32,
    #[serde(default)]
    pub shadows: Shadows,
}

/// The background of a scene, which can be saved and used on later frames.
#[derive(Clone, Debug)]
pub struct Background {
    pub(crate) learned: Learned,
    /// The pictures that a background is a mix of, as rows. The first is the mean one, and the last is constant.
    pub(crate) pictures: Array2<f32>,
    /// How far each pixel may be from its background.
    pub(crate) tolerance: Array1<f32>,
    frame: Frame,
    anchors: Anchors,
    sample: Vec<usize>,
    sampled: Array2<f64>,
}

/// One frame in a model's units.
pub fn read<T: Real>(data: &Observed<T>, frame: usize, unit: f64) -> Vec<f32> {
    single(data, frame..frame + 1, unit).into_raw_vec_and_offset().0
}

impl Background {
    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, pictures: Array2<f32>, tolerance: Array1<f32>) -> Result<Self> {
        let frame =
            Frame::of(&learned.frame_shape).ok_or_else(|| Error::Invalid("the background has no frame".into()))?;
        let pixels = frame.height.saturating_mul(frame.width);
        ensure_shape(
            "the array of pictures",
            pictures.shape(),
            &[pictures.nrows().clamp(2, MOST_RANK + 1), pixels.saturating_mul(frame.channels)],
        )?;
        ensure_shape("the array of tolerances", tolerance.shape(), &[pixels])?;
        let pictures = pictures.as_standard_layout().into_owned();
        let mut sample = subset(pictures.ncols(), SAMPLE, &mut seeded(learned.options.seed, Stream::Sketch));
        sample.retain(|&at| pictures.column(at).iter().all(|value| value.is_finite()));
        let anchors = Anchors::new(pictures.row(0).to_slice().expect("in C order"), frame);
        let sampled = pictures.select(Axis(1), &sample).mapv(f64::from);
        Ok(Self { learned, pictures, tolerance, frame, anchors, sample, sampled })
    }

    /// The options that it was learned with.
    pub fn options(&self) -> &BackgroundOptions {
        &self.learned.options
    }

    /// The shape of one frame.
    pub fn frame_shape(&self) -> &[usize] {
        &self.learned.frame_shape
    }

    /// The pictures that a background is a mix of.
    pub fn rank(&self) -> usize {
        self.pictures.nrows() - 1
    }

    /// The mix of the pictures that fits most of a frame, by IRLS from the mean background.
    fn mix(&self, values: &[f32]) -> Result<Array1<f64>> {
        let own: Array1<f64> = self.sample.iter().map(|&at| f64::from(values[at])).collect();
        let tolerance = |&at: &usize| f64::from(self.tolerance[at / self.frame.channels]);
        let mean_background = Array1::from_shape_fn(self.pictures.nrows(), |picture| f64::from(picture == 0));
        let mut mix = mean_background.clone();
        for _ in 0..ITERATIONS {
            let residuals = &own - mix.dot(&self.sampled);
            let sizes: Vec<f64> =
                residuals.iter().step_by(USUAL_STEP).map(|miss| miss.abs()).filter(|size| !size.is_nan()).collect();
            let usual = quantile(sizes, USUAL_QUANTILE);
            let weight = |(miss, at): (&f64, &usize)| {
                let square = (TOLERANCES * tolerance(at)).powi(2) + (USUAL_RESIDUALS * usual).powi(2);
                or_zero(square / (square + miss * miss).powi(2))
            };
            let weighted = &self.sampled * &residuals.iter().zip(&self.sample).map(weight).collect::<Array1<f64>>();
            let mut normal = multiply(&weighted, &self.sampled.t());
            let mut step = weighted.dot(&residuals.mapv(or_zero)).insert_axis(Axis(0));
            normal.diag_mut().mapv_inplace(|value| value * (1.0 + DAMPING));
            Cholesky::ridged(&normal, 1e-30)?.solve_rows(step.view_mut());
            mix += &step.row(0);
        }
        let level = self.sampled.row(0).mean().unwrap_or(0.0);
        let fits_an_object = mix[0] < LEAST_GAIN && mix[self.rank()] / level > MOST_OFFSET && self.rank() == 1;
        Ok(if fits_an_object { mean_background } else { mix })
    }

    /// The background of a steady frame, and by how many tolerances each pixel stands out from it.
    fn compare(&self, steady: &[f32]) -> Result<(Vec<f32>, Vec<f32>)> {
        let frame = self.frame;
        let mix = self.mix(steady)?;
        let mut behind = vec![0.0; steady.len()];
        let mut scores = Vec::with_capacity(self.tolerance.len());
        vectorized(
            #[inline(always)]
            || {
                let pictures: ArrayView2<f32> = self.pictures.view();
                pictures.outer_iter().zip(&mix).for_each(|(picture, &share)| {
                    add_scaled(&mut behind, share as f32, picture.to_slice().expect("in C order"))
                });
                let residuals = steady.iter().zip(&behind);
                let tolerance = self.tolerance.as_slice().expect("in order");
                if frame.channels == 1 {
                    scores.extend(
                        residuals
                            .zip(tolerance)
                            .map(|((value, behind), tolerance)| or_zero((value - behind).abs() / tolerance)),
                    );
                } else {
                    let residuals: Vec<f32> =
                        residuals.map(|(value, behind)| or_zero((value - behind).abs())).collect();
                    let most =
                        |pixel: &[f32]| pixel.iter().fold(0.0, |most, &miss| if miss > most { miss } else { most });
                    scores.extend(
                        residuals
                            .chunks_exact(frame.channels)
                            .zip(tolerance)
                            .map(|(pixel, tolerance)| most(pixel) / tolerance),
                    );
                }
                // The square lets an object of the usual contrast keep a high score, however small it is.
                for (score, tolerance) in scores.iter_mut().zip(tolerance) {
                    let cap = (*score * tolerance / self.learned.least_contrast).powi(2);
                    *score = if cap < *score { cap } else { *score };
                }
            },
        );
        Ok((behind, scores))
    }

    fn comparison<'a>(&'a self, values: &'a [f32], behind: &'a [f32]) -> Comparison<'a> {
        let tolerances = self.tolerance.as_slice().expect("in order");
        Comparison { frame: self.frame, values, behind, tolerances, least_contrast: self.learned.least_contrast }
    }

    /// Learns from the steady key frames how far objects stand out, and which shadows they cast.
    pub(super) fn learn_objects(&mut self, keys: &[&[f32]], noise: f32) -> Result<()> {
        let keys: Vec<&[f32]> = keys.iter().copied().step_by(KEY_STEP).collect();
        let sample = |key: &&[f32]| {
            let scores = self.compare(key)?.1;
            let pixels = scores.iter().zip(&self.tolerance).step_by(scores.len().div_ceil(MOST_PIXELS) | 1);
            Ok(pixels.filter(|(score, _)| **score > OBJECT_SCORE).map(|(score, tolerance)| score * tolerance).collect())
        };
        let contrasts = threads::collect(keys.iter(), sample).into_iter().collect::<Result<Vec<Vec<f32>>>>()?.concat();
        let above =
            |least: f32| contrasts.iter().filter(|&&own| own > OBJECT_SCORE * least).map(|&own| own.into()).collect();
        self.learned.least_contrast =
            (0..CONTRAST_ROUNDS).fold(0.0, |least, _| or_zero(OF_CONTRAST * median(above(least)) as f32));

        let evidence = |key: &&[f32]| {
            self.compare(key).map(|(behind, scores)| Evidence::of(&self.comparison(key, &behind), &scores, noise))
        };
        self.learned.shadows =
            Shadows::new(&threads::collect(keys.iter(), evidence).into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    fn separate_one<T: Real>(&self, values: &[f32], background: &mut [T], foreground: &mut [bool]) -> Result<()> {
        let frame = self.frame;
        let shift = self.anchors.find(values);
        let moved = (shift != [0, 0]).then(|| shifted(values, frame, shift));
        let steady = moved.as_deref().unwrap_or(values);
        let unit = self.learned.unit;
        let (mut behind, mut scores) = self.compare(steady)?;
        self.learned.shadows.clear(&self.comparison(steady, &behind), &mut scores);
        if moved.is_some() {
            // What the model has never had in view is taken for background.
            let back = shift.map(|pixels| -pixels);
            scores = shifted(&scores, Frame { channels: 1, ..frame }, back).into_iter().map(or_zero).collect();
            behind = shifted(&behind, frame, back)
                .into_iter()
                .zip(values)
                .map(|(behind, &value)| if behind.is_nan() { value } else { behind })
                .collect();
        }
        vectorized(
            #[inline(always)]
            || background.iter_mut().zip(&behind).for_each(|(out, &value)| *out = T::of(f64::from(value) * unit)),
        );
        mask::tidy(&scores, frame.width, foreground);
        Ok(())
    }

    pub(super) fn separate_into<T: Real>(
        &self,
        data: &Observed<T>,
        frames: Range<usize>,
        out: &mut Separated<T>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let mut backgrounds = out.background.slice_axis_mut(Axis(0), Slice::from(frames.clone()));
        let mut foregrounds = out.foreground.slice_axis_mut(Axis(0), Slice::from(frames.clone()));
        let jobs = frames.zip(backgrounds.outer_iter_mut().zip(foregrounds.outer_iter_mut()));
        let each =
            |(frame, (background, foreground)): (usize, (ndarray::ArrayViewMutD<T>, ndarray::ArrayViewMut2<bool>))| {
                let background = background.into_slice().expect("in C order");
                let foreground = foreground.into_slice().expect("in C order");
                self.separate_one(&read(data, frame, self.learned.unit), background, foreground)
            };
        threads::map(jobs, each, &mut || check(observer))?.into_iter().collect()
    }

    /// Separates more frames of the same scene, without learning from them.
    ///
    /// # Errors
    /// If they have another shape than the model's.
    pub fn separate<T: Real>(&self, frames: &Observed<T>, observer: &mut dyn Observer) -> Result<Separated<T>> {
        ensure_shape("each frame", &frames.shape()[1..], self.frame_shape())?;
        let mut separated = Separated::like(frames, self.frame)?;
        self.separate_into(frames, 0..frames.shape()[0], &mut separated, observer).map(|()| separated)
    }
}
