//! Predicting the factors of probes, and restoring them.

use ndarray::{Array1, Array2, ArrayD, Zip};
use polyad_linalg::{Real, fused, gram};

use super::encoder::Encoder;
use super::matcher::{Gallery, Matcher};
use super::model::Prepared;
use super::{Hyperparameters, Learned, Multifactor, Strangers};
use crate::error::{ensure, ensure_shape};
use crate::kernel::inner_products;
use crate::label::{Factor, Prediction};
use crate::recognize::{Input, Recognize, predict};
use crate::solve::{Observer, Silent, Warning};
use crate::tensor::reshaped;
use crate::vision::{Frame, FrontEnd, in_batches, stacked};
use crate::{Observed, Result};

/// Samples with their holes filled and their outliers replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Restored<T> {
    /// The samples. Inliers are exactly as they were.
    pub samples: ArrayD<T>,
    /// True at each value that was replaced.
    pub outliers: ArrayD<bool>,
}

/// The distinct items, each with the positions that have it.
fn positions<A: PartialEq>(items: impl Iterator<Item = (usize, A)>) -> Vec<(A, Vec<usize>)> {
    let mut found: Vec<(A, Vec<usize>)> = Vec::new();
    for (position, item) in items {
        match found.iter_mut().find(|(known, _)| *known == item) {
            Some((_, positions)) => positions.push(position),
            None => found.push((item, vec![position])),
        }
    }
    found
}

impl Multifactor {
    /// Predicts every factor of each probe. Probes may have holes and outliers of their own. [`Rule`](super::Rule)
    /// says what a score is.
    ///
    /// # Errors
    /// If the probes do not have the shape of the gallery's samples, or one has nothing observed.
    pub fn predict<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Vec<Prediction>> {
        predict(self, probes, observer)
    }

    /// For each probe, by how many standard deviations its best score in the first factor is above a stranger's.
    ///
    /// `prediction` is the first that [`Self::predict`] returns. Strangers score about 0, and one in forty over 2.
    ///
    /// # Errors
    /// If it does not have one level for each probe, and one score for each level of the first factor.
    pub fn familiarity(&self, prediction: &Prediction) -> Result<Array1<f64>> {
        let Prediction { levels, scores } = prediction;
        ensure_shape("the array of scores", scores.shape(), &[levels.len(), self.factors()[0].levels.len()])?;
        ensure!(
            levels.iter().all(|&level| level < scores.ncols()),
            "a predicted level is not one of the first factor's"
        );
        let Strangers { mean, deviation } = self.report().strangers;
        Ok(scores.outer_iter().zip(levels).map(|(scores, &level)| (scores[level] - mean) / deviation).collect())
    }

    /// Fills the holes of each sample, and replaces and flags its outliers.
    ///
    /// A hole stays NaN if its whole sample is missing, or if no sample of the gallery has a value there.
    ///
    /// # Errors
    /// If the samples do not have the shape of the gallery's.
    pub fn restore<T: Real>(&self, data: &Observed<T>, observer: &mut dyn Observer) -> Result<Restored<T>> {
        let robust = self.options().robust.unwrap_or(true);
        let frame = Frame::of(self.sample_shape());
        let batches =
            in_batches(data, self.sample_shape(), self.learned.unit, "restoring", observer, |mut samples| {
                let outliers = self.arrays.cleaner.clean(samples.view_mut(), frame, robust, &mut Silent)?;
                Ok((samples, outliers))
            })?;
        let cleaned = reshaped(stacked(batches.iter().map(|batch| &batch.0)), data.shape());
        let outliers = reshaped(stacked(batches.iter().map(|batch| &batch.1)), data.shape());
        let mut samples = data.with_nan(0..data.shape()[0]);
        Zip::from(&mut samples).and(&cleaned).and(&outliers).for_each(|value, &cleaned, &outlier| {
            if outlier || value.is_nan() {
                *value = T::of(f64::from(cleaned) * self.learned.unit);
            }
        });
        Ok(Restored { samples, outliers })
    }

    /// The front ends and the matchers of the default chain.
    fn prepared(&self) -> Result<&[Prepared]> {
        if let Some(prepared) = self.prepared.get() {
            return Ok(prepared);
        }
        let samples = self.arrays.gallery.view();
        let chosen: Vec<Hyperparameters> = self.report().chosen.iter().map(|trial| trial.hyperparameters).collect();
        let prepare = |(front_end, factors): (FrontEnd, Vec<usize>)| {
            let encoder = Encoder::new(front_end, samples, self.sample_shape(), self.options())?;
            let encoded = encoder.encode(samples);
            let products = gram(&encoded);
            let gallery = Gallery {
                products: products.view(),
                factors: self.factors(),
                modes: self.mode_matrices(),
                scarce: self.report().scarce.as_ref(),
                ranks: &self.options().rank,
            };
            let matcher = |(hyperparameters, wanted): (Hyperparameters, Vec<usize>)| {
                Matcher::new(&hyperparameters, &gallery, &wanted).map(|matcher| (wanted, matcher))
            };
            let matchers =
                positions(factors.into_iter().map(|factor| (factor, chosen[factor]))).into_iter().map(matcher);
            Ok(Prepared { matchers: matchers.collect::<Result<_>>()?, encoder, gallery: encoded })
        };
        let front_ends = positions(chosen.iter().map(|own| own.front_end).enumerate());
        let prepared = front_ends.into_iter().map(prepare).collect::<Result<_>>()?;
        Ok(self.prepared.get_or_init(|| prepared))
    }
}

impl Recognize for Multifactor {
    fn factors(&self) -> &[Factor] {
        &self.learned.factors
    }

    fn input(&self) -> Input<'_> {
        let Learned { options, sample_shape, unit, .. } = &self.learned;
        Input { sample_shape, unit: *unit, resize: options.resize, columns: &options.columns, refuses_holes: None }
    }

    fn warnings(&self) -> Vec<Warning> {
        self.report().warnings.clone()
    }

    fn prepare(&self) -> Result<()> {
        if self.options().published { self.projection(&mut Silent).map(drop) } else { self.prepared().map(drop) }
    }

    fn clean(&self, mut batch: Array2<f32>) -> Result<Array2<f32>> {
        let frame = Frame::of(self.sample_shape());
        self.arrays.cleaner.clean(batch.view_mut(), frame, self.report().robust, &mut Silent)?;
        Ok(batch.mapv_into(fused::or_zero))
    }

    fn scores(&self, cleaned: Array2<f32>) -> Result<Vec<Array2<f64>>> {
        if self.options().published {
            return Ok(self.projection(&mut Silent)?.cosines(cleaned.view(), self.mode_matrices()));
        }
        let mut scores = vec![Array2::zeros((0, 0)); self.factors().len()];
        for Prepared { encoder, gallery, matchers } in self.prepared()? {
            let products = inner_products(&encoder.encode(cleaned.view()), gallery);
            for (wanted, matcher) in matchers {
                wanted.iter().zip(matcher.scores(products.view())).for_each(|(&factor, own)| scores[factor] = own);
            }
        }
        Ok(scores)
    }
}
