//! Predicting the factors of probes, and restoring them.

use ndarray::{Array1, Array2, ArrayD, Zip};
use polyad_linalg::{Real, fused, gram};

use super::encoder::Encoder;
use super::matcher::{Gallery, Matcher};
use super::model::Prepared;
use super::{Hyperparameters, Multifactor, Strangers};
use crate::error::{ensure, ensure_shape};
use crate::kernel::inner_products;
use crate::label::Prediction;
use crate::solve::{Observer, Silent};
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
        let empty = probes.empty_slices(0);
        ensure!(empty.is_empty(), "nothing is observed in sample {}, so nothing can be predicted for it", empty[0]);
        let prepared = match self.prepared.get() {
            Some(prepared) => prepared,
            None => self.prepare().map(|prepared| self.prepared.get_or_init(|| prepared))?,
        };
        let batches = self.cleaned(probes, self.report().robust, "predicting", observer, |cleaned, _| {
            let cleaned = cleaned.mapv_into(fused::or_zero);
            let mut scores = vec![Array2::zeros((0, 0)); self.factors().len()];
            for Prepared { encoder, gallery, matchers } in prepared {
                let products = inner_products(&encoder.encode(cleaned.view()), gallery);
                for (wanted, matcher) in matchers {
                    wanted.iter().zip(matcher.scores(products.view())).for_each(|(&factor, own)| scores[factor] = own);
                }
            }
            scores
        })?;
        Ok((0..self.factors().len())
            .map(|factor| stacked(batches.iter().map(|scores| &scores[factor])).into())
            .collect())
    }

    /// For each probe, by how many standard deviations its best score in the first factor is above a stranger's.
    ///
    /// `prediction` is the first that [`Self::predict`] returns. Strangers score about 0 ± 1; reject below about 2.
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
        let batches = self.cleaned(data, robust, "restoring", observer, |cleaned, outliers| (cleaned, outliers))?;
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

    /// Cleans the samples batch by batch, on all threads, and hands each batch and its outliers to `work`.
    pub(super) fn cleaned<T: Real, R: Send>(
        &self,
        data: &Observed<T>,
        robust: bool,
        stage: &str,
        observer: &mut dyn Observer,
        work: impl Fn(Array2<f32>, Array2<bool>) -> R + Sync,
    ) -> Result<Vec<R>> {
        in_batches(data, self.sample_shape(), self.learned.unit, stage, observer, |mut samples| {
            let outliers =
                self.cleaner.clean(samples.view_mut(), Frame::of(self.sample_shape()), robust, &mut Silent)?;
            Ok(work(samples, outliers))
        })
    }

    fn prepare(&self) -> Result<Vec<Prepared>> {
        let chosen: Vec<Hyperparameters> = self.report().chosen.iter().map(|trial| trial.hyperparameters).collect();
        let prepare = |(front_end, factors): (FrontEnd, Vec<usize>)| {
            let encoder = Encoder::new(front_end, self.gallery.view(), self.sample_shape(), self.options())?;
            let encoded = encoder.encode(self.gallery.view());
            let products = gram(&encoded);
            let gallery = Gallery {
                products: products.view(),
                factors: self.factors(),
                modes: &self.modes,
                ranks: &self.options().rank,
            };
            let matcher = |(hyperparameters, wanted): (Hyperparameters, Vec<usize>)| {
                Matcher::new(&hyperparameters, &gallery, &wanted).map(|matcher| (wanted, matcher))
            };
            let matchers =
                positions(factors.into_iter().map(|factor| (factor, chosen[factor]))).into_iter().map(matcher);
            Ok(Prepared { matchers: matchers.collect::<Result<_>>()?, encoder, gallery: encoded })
        };
        positions(chosen.iter().map(|own| own.front_end).enumerate()).into_iter().map(prepare).collect()
    }
}
