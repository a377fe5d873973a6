//! Telling a sample's outliers from what the model merely does not know.
//!
//! A new pose or light also leaves large residuals. But those are smooth, and outliers are not: in a picture, an
//! outlier is a speck unlike its neighbours, or a patch with a sharp edge.

use ndarray::{Array1, ArrayView1};

use crate::decompose::regress::DEVIATIONS_PER_MEDIAN;
use crate::score::{even_sample, median, quantile};
use crate::vision::Frame;
use crate::vision::filter::{isolation, regions};

// The values below are empirical.
/// The deviations from the model at which a value is suspect, and at which it is an outlier with no other evidence.
const SUSPECT: f32 = 2.5;
const FAR_OUT: f32 = 6.0;
/// The least residual of a speck and of a patch, as shares of the picture's bright level.
const SPECK: f32 = 0.12;
const PATCH: f32 = 0.5;
/// The share of a patch's residual that must appear within one pixel of its edge.
const SHARP: f64 = 0.75;
/// The bright level is this quantile of the fitted picture.
const BRIGHT: f64 = 0.95;
/// A speck must stand out from its neighbours by so many times their own median deviation, besides its least residual.
const ISOLATION: f32 = 2.5;

/// The sizes of some of the values that are not NaN, spread evenly over them.
pub fn sampled(values: ArrayView1<f32>) -> Vec<f64> {
    even_sample(values.len(), |position| Some(f64::from(values[position].abs())).filter(|size| !size.is_nan()))
}

pub struct Evidence<'a> {
    sample: &'a [f32],
    residual: &'a [f32],
    /// Each residual's size, against what is usual for its place and for this sample.
    scores: Array1<f32>,
    bright: f32,
}

impl<'a> Evidence<'a> {
    pub fn new(
        sample: ArrayView1<'a, f32>,
        fitted: ArrayView1<f32>,
        residual: ArrayView1<'a, f32>,
        deviations: ArrayView1<f32>,
    ) -> Self {
        let mut scores = (&residual / &deviations).mapv_into(f32::abs);
        scores *= ((DEVIATIONS_PER_MEDIAN * median(sampled(scores.view()))) as f32).max(1.0).recip();
        let sample = sample.to_slice().expect("rows are contiguous");
        let residual = residual.to_slice().expect("as above");
        Self { sample, residual, scores, bright: quantile(sampled(fitted), BRIGHT) as f32 }
    }

    pub fn flag(&self, frame: Option<Frame>, outliers: &mut [bool]) {
        let Some(frame) = frame else {
            return outliers.iter_mut().zip(&self.scores).for_each(|(outlier, &score)| *outlier = score > FAR_OUT);
        };
        let suspects: Vec<usize> = (0..self.sample.len()).filter(|&position| self.is_suspect(position)).collect();
        self.flag_specks(frame, &suspects, outliers);
        self.flag_patches(frame, &suspects, outliers);
    }

    fn is_suspect(&self, position: usize) -> bool {
        (self.scores[position] > SUSPECT) & (self.residual[position].abs() > SPECK * self.bright)
    }

    /// A second round finds the specks that hid among those of the first.
    fn flag_specks(&self, frame: Frame, suspects: &[usize], outliers: &mut [bool]) {
        let least = SPECK * self.bright;
        let mut rest = self.sample.to_vec();
        let mut candidates: Vec<usize> = suspects
            .iter()
            .copied()
            .filter(|&position| isolation(self.residual, frame, position, 0.0) > least)
            .collect();
        for _ in 0..2 {
            let specks: Vec<usize> =
                candidates.extract_if(.., |position| isolation(&rest, frame, *position, ISOLATION) > least).collect();
            specks.into_iter().for_each(|position| (outliers[position], rest[position]) = (true, f32::NAN));
        }
    }

    fn flag_patches(&self, frame: Frame, suspects: &[usize], outliers: &mut [bool]) {
        let deep = PATCH * self.bright;
        let seeds = suspects
            .iter()
            .copied()
            .filter(|&position| self.scores[position] > FAR_OUT && self.residual[position].abs() > deep);
        for region in regions(frame, seeds, |position| self.is_suspect(position)) {
            let depth = median(region.iter().map(|&position| f64::from(self.residual[position].abs())).collect());
            let outside = |inner: usize| {
                frame.neighbours(inner).filter(|&outer| !self.is_suspect(outer)).map(move |outer| (inner, outer))
            };
            let steps = region
                .iter()
                .flat_map(|&inner| outside(inner))
                .map(|(inner, outer)| f64::from((self.sample[inner] - self.sample[outer]).abs()));
            if depth > f64::from(deep) && median(steps.filter(|step| !step.is_nan()).collect()) > SHARP * depth {
                region.into_iter().for_each(|position| outliers[position] = true);
            }
        }
    }
}
