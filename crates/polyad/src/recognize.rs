//! What every fitted recogniser does: it cleans a batch of probes, describes them, and scores each level of each factor.

use ndarray::Array2;
use polyad_linalg::Real;

use crate::error::ensure;
use crate::label::{Factor, Prediction};
use crate::solve::{Observer, Warning};
use crate::vision::{in_batches, stacked};
use crate::{Observed, Result};

/// What a recogniser expects of its probes.
pub struct Input<'a> {
    pub sample_shape: &'a [usize],
    /// The value that is one in a batch.
    pub unit: f64,
    /// Whether its pictures were stretched to their size.
    pub resize: bool,
    /// The name of each feature, if they have any.
    pub columns: &'a [String],
    /// What to call it in an error, if it cannot take holes.
    pub refuses_holes: Option<&'static str>,
}

/// A fitted recogniser. A batch has one sample in each row, in the input's unit and with NaN in its holes.
pub trait Recognize: Sync {
    fn factors(&self) -> &[Factor];

    fn input(&self) -> Input<'_>;

    /// What the caller should know of the fit.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    /// Does, on all threads, the work that would otherwise fall to the first batch.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// The batch without holes and, as far as the method finds them, without outliers.
    fn clean(&self, batch: Array2<f32>) -> Result<Array2<f32>> {
        Ok(batch)
    }

    /// For each factor, samples × levels of a cleaned batch. Higher is better.
    fn scores(&self, cleaned: Array2<f32>) -> Result<Vec<Array2<f64>>>;
}

/// Checks and cleans the probes, and hands them to `work` in batches, on all threads.
pub fn in_cleaned_batches<T: Real, R: Send>(
    model: &dyn Recognize,
    probes: &Observed<T>,
    observer: &mut dyn Observer,
    work: impl Fn(Array2<f32>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let Input { sample_shape, unit, refuses_holes, .. } = model.input();
    if let Some(name) = refuses_holes {
        probes.ensure_complete(name, "csma")?;
    }
    let empty = probes.empty_slices(0);
    ensure!(empty.is_empty(), "nothing is observed in sample {}, so nothing can be predicted for it", empty[0]);
    in_batches(probes, sample_shape, unit, "predicting", observer, |batch| work(model.clean(batch)?))
}

/// Predicts every factor of each probe.
pub fn predict<T: Real>(
    model: &dyn Recognize,
    probes: &Observed<T>,
    observer: &mut dyn Observer,
) -> Result<Vec<Prediction>> {
    model.prepare()?;
    let batches = in_cleaned_batches(model, probes, observer, |cleaned| model.scores(cleaned))?;
    Ok((0..model.factors().len()).map(|factor| stacked(batches.iter().map(|scores| &scores[factor])).into()).collect())
}
