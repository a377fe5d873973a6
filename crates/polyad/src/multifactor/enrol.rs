//! Adding samples to a fitted model.

use ndarray::{Array2, Axis, concatenate, s};
use polyad_linalg::{Real, cast};

use super::chain::recalibrate;
use super::fit::Enrolled;
use super::model::ensure_size;
use super::templates::scarce_levels;
use super::{Arrays, Multifactor};
use crate::error::{ensure, ensure_shape};
use crate::label::{Factor, ensure_labelled};
use crate::solve::Observer;
use crate::tensor::reshaped;
use crate::vision::Frame;
use crate::{Observed, Result};

impl Multifactor {
    /// This model with more samples in its gallery, such as those of a new person. Nothing is fitted or chosen again,
    /// but the scores are calibrated anew, so that a level with few samples is judged fairly and the familiarity keeps
    /// its meaning. The papers have no enrolment, so a published model is fitted again.
    ///
    /// `factors` are the model's, in any order. A new level comes after the others, with a column of its own in the mode
    /// matrix.
    ///
    /// # Errors
    /// If the samples or the factors are not like the model's, or there would be over 20,000 samples.
    pub fn enrol<T: Real>(&self, data: &Observed<T>, factors: &[Factor], observer: &mut dyn Observer) -> Result<Self> {
        ensure_labelled(data, factors)?;
        ensure_shape("each sample", &data.shape()[1..], self.sample_shape())?;
        ensure_size(self.arrays.gallery.nrows() + data.shape()[0])?;
        let own = self.factors().len();
        let given = factors.len();
        ensure!(own == given, "the model has {own} factors, but the new samples are labelled by {given}");
        let enrolled = Enrolled::new(data, factors, self.learned.unit);
        let mut learned = self.learned.clone();
        for factor in &mut learned.factors {
            factor.extend(&enrolled.factors[Factor::position(factors, &factor.name)?]);
        }
        let Arrays { gallery, cleaner, modes, .. } = &self.arrays;
        if self.options().published {
            let all = cast::<f32, f64, _>(&concatenate![Axis(0), *gallery, enrolled.damaged]) * learned.unit;
            let all = reshaped(all, [&[learned.factors[0].samples.len()], self.sample_shape()].concat());
            let mut model = Self::fit(&Observed::new(all.view())?, &learned.factors, self.options(), observer)?;
            model.learned.report.warnings = enrolled.warnings;
            return Ok(model);
        }

        let added = enrolled.cleaned(cleaner, Frame::of(self.sample_shape()), self.report().robust, observer)?.0;
        let gallery = concatenate![Axis(0), *gallery, added];
        let modes =
            modes.iter().zip(&learned.factors).map(|(matrix, factor)| grown(matrix, factor.levels.len())).collect();
        let arrays = Arrays { gallery, cleaner: cleaner.clone(), modes, published: None };
        let scarce = scarce_levels(&learned.factors[0]);
        recalibrate(&mut learned, &arrays, scarce, observer)?;
        learned.report.warnings = enrolled.warnings;
        Self::assemble(learned, arrays)
    }
}

/// The mode matrix with so many rows, each new one with a column of its own.
fn grown(matrix: &Array2<f64>, levels: usize) -> Array2<f64> {
    let (known, rank) = matrix.dim();
    let mut grown = Array2::zeros((levels, rank + levels - known));
    grown.slice_mut(s![..known, ..rank]).assign(matrix);
    grown.slice_mut(s![known.., rank..]).diag_mut().fill(1.0);
    grown
}
