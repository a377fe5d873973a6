//! Adding samples to a fitted model.

use ndarray::{Array2, Axis, concatenate, s};
use polyad_linalg::Real;

use super::Multifactor;
use super::fit::Enrolled;
use super::model::ensure_size;
use crate::error::{ensure, ensure_shape};
use crate::label::{Factor, ensure_labelled};
use crate::solve::Observer;
use crate::vision::Frame;
use crate::{Observed, Result};

impl Multifactor {
    /// This model with more samples in its gallery, such as those of a new person. Nothing is fitted or chosen again.
    ///
    /// `factors` are the model's, in any order. A new level comes after the others, with a column of its own in the mode
    /// matrix.
    ///
    /// # Errors
    /// If the samples or the factors are not like the model's, or there would be over 20,000 samples.
    pub fn enrol<T: Real>(&self, data: &Observed<T>, factors: &[Factor], observer: &mut dyn Observer) -> Result<Self> {
        ensure_labelled(data, factors)?;
        ensure_shape("each sample", &data.shape()[1..], self.sample_shape())?;
        ensure_size(self.gallery.nrows() + data.shape()[0])?;
        let own = self.factors().len();
        let given = factors.len();
        ensure!(own == given, "the model has {own} factors, but the new samples are labelled by {given}");
        let enrolled = Enrolled::new(data, factors, self.learned.unit);
        let added = enrolled.cleaned(&self.cleaner, Frame::of(self.sample_shape()), self.report().robust, observer)?.0;

        let mut learned = self.learned.clone();
        let mut modes = Vec::new();
        for (factor, matrix) in learned.factors.iter_mut().zip(&self.modes) {
            factor.extend(&enrolled.factors[Factor::position(factors, &factor.name)?]);
            let (levels, rank) = matrix.dim();
            let new = factor.levels.len() - matrix.nrows();
            let mut grown = Array2::zeros((levels + new, rank + new));
            grown.slice_mut(s![..levels, ..rank]).assign(matrix);
            grown.slice_mut(s![levels.., rank..]).diag_mut().fill(1.0);
            modes.push(grown);
        }
        learned.report.warnings = enrolled.warnings;
        Self::assemble(learned, concatenate![Axis(0), self.gallery, added], self.cleaner.clone(), modes)
    }
}
