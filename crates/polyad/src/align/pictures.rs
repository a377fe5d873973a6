//! Warping pictures so that their landmarks meet.

use ndarray::{Array3, ArrayView3, ArrayViewMut3, Axis, array};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::shape::Transform;
use super::{Aligned, ProcrustesOptions, procrustes};
use crate::error::{ensure, ensure_room, ensure_shape};
use crate::solve::{Observer, Warning};
use crate::{Error, Observed, Result};

/// The share of the frame that centred landmarks span.
const SPAN: f64 = 0.6;
/// A warped pixel is missing unless over this share of its weight falls on observed pixels. Empirical.
const LEAST_OBSERVED: f64 = 0.25;

/// Where the mean shape of the landmarks lies in the aligned pictures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// At the size and the place that the landmarks have on average.
    Mean,
    /// In the centre, spanning 60% of the frame.
    Centred,
}

/// The warps that bring the landmarks of some pictures as near as they can come to their mean shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Framing {
    size: [usize; 2],
    aligned: Aligned,
}

impl Framing {
    /// `landmarks` is pictures × points × (x, y), in pixels from the centre of the top left one, with NaN for a point
    /// that is hidden. `size` is the height and width of the aligned pictures.
    ///
    /// # Errors
    /// If the landmarks have another shape, or a picture has too few to fix its transform.
    pub fn new(
        landmarks: &Observed<f64>,
        size: [usize; 2],
        placement: Placement,
        options: &ProcrustesOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let shape = landmarks.shape();
        ensure_shape("the array of landmarks", shape, &[shape[0], shape.get(1).copied().unwrap_or(1), 2])?;
        ensure!(!size.contains(&0), "a picture cannot be empty");
        let mut aligned = procrustes(landmarks, options, observer)?;
        if let Some(few) =
            aligned.report.warnings.iter().find(|warning| matches!(warning, Warning::TooFewPoints { .. }))
        {
            return Err(Error::Invalid(few.to_string()));
        }
        let ends = |end: fn(f64, f64) -> f64| aligned.reference.fold_axis(Axis(0), f64::NAN, |&a, &b| end(a, b));
        let least = ends(f64::min);
        let most = ends(f64::max);
        let frame = array![size[1] as f64, size[0] as f64];
        let zoom = SPAN * (&frame / (&most - &least)).fold(f64::INFINITY, |a, &b| a.min(b));
        ensure!(zoom.is_finite(), "the landmarks of each picture all lie on one point");
        let (zoom, centre) = match placement {
            Placement::Mean => (1.0, aligned.offsets.sum_axis(Axis(0)) / shape[0] as f64),
            Placement::Centred => (zoom, (frame - 1.0 - (least + most) * zoom) / 2.0),
        };
        aligned.reference = aligned.reference * zoom + &centre;
        aligned.shapes = aligned.shapes * zoom + &centre;
        aligned.matrices /= zoom;
        for (mut offset, matrix) in aligned.offsets.outer_iter_mut().zip(aligned.matrices.outer_iter()) {
            offset -= &centre.dot(&matrix);
        }
        Ok(Self { size, aligned })
    }

    /// The alignment of the landmarks, with its reference in the pixels of the aligned pictures.
    pub fn aligned(&self) -> &Aligned {
        &self.aligned
    }

    /// The picture at `position` among those of the landmarks, aligned. It is height × width × channels, of any size.
    /// What lies outside it is NaN.
    ///
    /// # Errors
    /// If there is no such position, or the result does not fit in memory.
    pub fn warp<T: Real>(&self, position: usize, picture: ArrayView3<T>) -> Result<Array3<T>> {
        let Aligned { matrices, offsets, .. } = &self.aligned;
        ensure!(position < offsets.nrows(), "there are landmarks for only {} pictures", offsets.nrows());
        let shape = [self.size[0], self.size[1], picture.dim().2];
        ensure_room::<T>("the aligned picture", &shape)?;
        let mut out = Array3::zeros(shape);
        let transform = Transform {
            matrix: matrices.index_axis(Axis(0), position).to_owned(),
            offset: offsets.row(position).to_owned(),
        };
        warp(picture, &transform, out.view_mut());
        Ok(out)
    }
}

/// Each pixel is a tent-weighted mean of the observed pixels around its source: bilinear, and wider when shrinking.
fn warp<T: Real>(picture: ArrayView3<T>, Transform { matrix, offset }: &Transform, mut out: ArrayViewMut3<T>) {
    let radii = [0, 1].map(|axis| matrix[[0, axis]].hypot(matrix[[1, axis]]).max(1.0));
    let sides = [picture.dim().1, picture.dim().0];
    for ((y, x, channel), out) in out.indexed_iter_mut() {
        let source = [0, 1].map(|axis| x as f64 * matrix[[0, axis]] + y as f64 * matrix[[1, axis]] + offset[axis]);
        let inside = (0..2).all(|axis| (-0.5..=sides[axis] as f64 - 0.5).contains(&source[axis]));
        let taps = |axis: usize| {
            let centre = source[axis];
            let radius = radii[axis];
            let end = if inside { ((centre + radius).ceil() as usize).min(sides[axis]) } else { 0 };
            ((centre - radius + 1.0) as usize..end)
                .map(move |pixel| (pixel, 1.0 - (pixel as f64 - centre).abs() / radius))
        };
        let mut sum = 0.0;
        let mut observed = 0.0;
        let mut all = 0.0;
        for (row, down) in taps(1) {
            for (column, across) in taps(0) {
                let value = picture[[row, column, channel]].wide();
                let weight = down * across;
                all += weight;
                if !value.is_nan() {
                    sum += weight * value;
                    observed += weight;
                }
            }
        }
        *out = if observed > LEAST_OBSERVED * all { T::of(sum / observed) } else { T::nan() };
    }
}
