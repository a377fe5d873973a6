//! From a sample to the unit vector that is compared.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::fused::{dot, vectorized};
use polyad_linalg::{threads, zeros};
use serde::{Deserialize, Serialize};

use super::Frame;
use super::filter::blur;
use super::gradients::Gradients;
use crate::{Error, Result};

// These two sizes were tuned on PIE, Yale B, cmu-faces and other picture sets.
/// The shortest side of a picture for the front ends that look at neighbours.
const LEAST_SIDE: usize = 8;
/// A picture whose shorter side is over this is blurred to about this resolution.
const RESOLUTION: f32 = 128.0;
/// A feature is constant if its deviation is under this share of its mean, which is near the rounding of single precision.
const CONSTANT: f64 = 1e-6;
/// The values that a thread takes at a time.
const BATCH_VALUES: usize = 1 << 15;

/// What is done to a sample before it is scaled to unit length and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrontEnd {
    /// Nothing.
    Plain,
    /// The square root of each value, which lifts the shadows.
    Gamma,
    /// The lighting normalisation of Tan and Triggs (2010): gamma, a difference of Gaussians, and contrast
    /// equalisation. Pictures only; colour is averaged to grey.
    Lighting,
    /// The strength of the edges in eight directions, after [`Self::Gamma`], in each cell of a 12 × 12 and a 4 × 4 grid;
    /// and the tint of each cell of the coarser. It bears small shifts and turns. Pictures only.
    Gradients,
    /// Each feature centred and scaled as in the gallery. The only one that sees a sample's overall size.
    Standardized,
}

impl FrontEnd {
    /// Those that are worth trying on samples of this shape, the preferred first.
    pub(crate) fn suiting(sample_shape: &[usize]) -> Vec<Self> {
        if Self::suits_pictures(sample_shape) {
            vec![Self::Gradients, Self::Plain, Self::Lighting, Self::Standardized]
        } else {
            vec![Self::Standardized, Self::Plain]
        }
    }

    /// Whether samples of this shape are pictures large enough for the front ends that look at neighbours.
    pub(crate) fn suits_pictures(sample_shape: &[usize]) -> bool {
        Frame::of(sample_shape).is_some_and(|frame| frame.height.min(frame.width) >= LEAST_SIDE)
    }
}

/// A front end, with what it learned from the gallery.
#[derive(Clone, Debug)]
pub enum Features {
    Plain,
    Gamma,
    Lighting(Frame),
    Gradients(Box<Gradients>),
    Standardized { means: Array1<f32>, gains: Array1<f32> },
}

impl Features {
    pub fn new(front_end: FrontEnd, gallery: ArrayView2<f32>, sample_shape: &[usize]) -> Result<Self> {
        Ok(match (front_end, Frame::of(sample_shape)) {
            (FrontEnd::Plain, _) => Self::Plain,
            (FrontEnd::Gamma, _) => Self::Gamma,
            (FrontEnd::Lighting, Some(frame)) => Self::Lighting(frame),
            (FrontEnd::Gradients, Some(frame)) => Self::Gradients(Gradients::new(frame).into()),
            (FrontEnd::Lighting | FrontEnd::Gradients, None) => {
                return Err(Error::Invalid(format!(
                    "this front end needs pictures, not samples of shape {sample_shape:?}"
                )));
            }
            (FrontEnd::Standardized, _) => {
                let moments = gallery.map_axis(Axis(0), |feature| {
                    let feature = feature.mapv(f64::from);
                    (feature.sum() / feature.len() as f64, feature.std(0.0))
                });
                let gain = |(mean, deviation): (f64, f64)| {
                    if deviation > CONSTANT * mean.abs() { deviation.recip().min(1e15) as f32 } else { 0.0 }
                };
                Self::Standardized { means: moments.mapv(|(mean, _)| mean as f32), gains: moments.mapv(gain) }
            }
        })
    }

    /// The number of features of a sample that has so many values.
    pub fn length(&self, values: usize) -> usize {
        match self {
            Self::Plain | Self::Gamma => values,
            Self::Lighting(frame) => frame.height * frame.width,
            Self::Gradients(gradients) => gradients.length(),
            Self::Standardized { .. } => values + 1,
        }
    }

    /// One unit vector for each row of `samples`, which has no holes.
    pub fn of(&self, samples: ArrayView2<f32>) -> Array2<f32> {
        let length = self.length(samples.ncols());
        let samples = samples.as_standard_layout();
        let mut features = zeros((samples.nrows(), length));
        let batch = BATCH_VALUES.div_ceil(length.max(samples.ncols()));
        threads::for_each(
            features.axis_chunks_iter_mut(Axis(0), batch).zip(samples.axis_chunks_iter(Axis(0), batch)),
            |(mut features, samples)| {
                for (features, sample) in features.rows_mut().into_iter().zip(samples.rows()) {
                    let features = features.into_slice().expect("rows are contiguous");
                    let sample = sample.to_slice().expect("as above");
                    vectorized(
                        #[inline(always)]
                        || self.write(sample, features),
                    );
                }
            },
        );
        features
    }

    #[inline(always)]
    fn write(&self, sample: &[f32], out: &mut [f32]) {
        match self {
            Self::Plain => out.copy_from_slice(sample),
            Self::Gamma => out.iter_mut().zip(sample).for_each(|(out, &value)| *out = root(value)),
            Self::Lighting(frame) => normalize_lighting(sample, *frame, out),
            Self::Gradients(gradients) => {
                let frame = gradients.frame;
                let mut grey = vec![0.0; gradients.frame.height * gradients.frame.width];
                to_grey(sample, frame, &mut grey);
                grey.iter_mut().for_each(|value| *value = root(*value));
                if coarseness(frame) > 1.0 {
                    grey = blur(&grey, frame.width, coarseness(frame));
                }
                gradients.write(&grey, sample, out);
            }
            Self::Standardized { means, gains } => {
                // A constant as large as a typical sample keeps the sample's size through the scaling to unit length.
                out.fill((sample.len() as f32).sqrt());
                for ((out, value), (mean, gain)) in out.iter_mut().zip(sample).zip(means.iter().zip(gains)) {
                    *out = ((value - mean) * gain).clamp(-1e12, 1e12);
                }
            }
        }
        to_unit(out);
    }
}

#[inline(always)]
pub(super) fn to_unit(vector: &mut [f32]) {
    let length = dot(vector, vector).sqrt() as f32;
    if length > 0.0 {
        vector.iter_mut().for_each(|value| *value /= length);
    }
}

/// Each row at unit length, unless it is zero.
pub fn to_unit_rows(rows: Array2<f32>) -> Array2<f32> {
    let mut rows = if rows.is_standard_layout() { rows } else { rows.as_standard_layout().into_owned() };
    rows.rows_mut().into_iter().for_each(|row| to_unit(row.into_slice().expect("in standard layout")));
    rows
}

#[inline(always)]
fn to_grey(picture: &[f32], frame: Frame, out: &mut [f32]) {
    if frame.channels == 1 {
        out.copy_from_slice(picture);
    } else {
        out.iter_mut().zip(picture.chunks_exact(frame.channels)).for_each(|(out, pixel)| *out = pixel.iter().sum());
    }
}

/// The size in pixels of the finest detail that counts: one, or more in pictures over 128 pixels.
fn coarseness(frame: Frame) -> f32 {
    (frame.height.min(frame.width) as f32 / RESOLUTION).max(1.0)
}

#[inline(always)]
pub(super) fn root(value: f32) -> f32 {
    value.abs().sqrt().copysign(value)
}

/// Tan and Triggs's chain, with exponents 1/4 and 1/8 for their 0.2 and 0.1, and an algebraic sigmoid for
/// their tanh: these take only square roots, which run as vectors.
#[inline(always)]
fn normalize_lighting(picture: &[f32], frame: Frame, out: &mut [f32]) {
    /// Their τ.
    const CEILING: f32 = 10.0;
    /// A difference of Gaussians under this share of the level is rounding, and a flat region must come out as zero.
    const FLAT: f32 = 1e-5;
    to_grey(picture, frame, out);
    out.iter_mut().for_each(|value| *value = root(root(*value)));
    let sigma = coarseness(frame);
    let mut fine = blur(out, frame.width, sigma);
    let coarse = blur(out, frame.width, 2.0 * sigma);
    for ((out, &fine), &coarse) in out.iter_mut().zip(&fine).zip(&coarse) {
        *out = if (fine - coarse).abs() > FLAT * coarse.abs() { fine - coarse } else { 0.0 };
    }
    for ceiling in [f32::INFINITY, CEILING] {
        fine.iter_mut()
            .zip(&*out)
            .for_each(|(power, value)| *power = value.abs().min(ceiling).sqrt().sqrt().sqrt().sqrt());
        let contrast = ((dot(&fine, &fine) / out.len() as f64).powi(8) as f32).max(1e-12);
        out.iter_mut().for_each(|value| *value = (*value / contrast).clamp(-1e12, 1e12));
    }
    out.iter_mut().for_each(|value| *value /= (CEILING * CEILING + *value * *value).sqrt());
}
