//! The statistics of normal samples under models that had not seen them.

use ndarray::{ArrayD, ArrayViewD, Axis};
use serde::{Deserialize, Serialize};

use super::statistics::{Reference, Statistics};
use crate::Result;
use crate::decompose::unpadded;
use crate::error::ensure;
use crate::model::{Decomposition, Form};
use crate::solve::{Observer, Staged};
use crate::tensor::dense::Dense;

/// Each sample is held out once, among so many folds.
const FOLDS: usize = 10;
/// With fewer samples, the standard scores of a fold would rest on next to nothing.
const FEWEST_SAMPLES: usize = 5;

/// What the held-out samples showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The mode of the samples.
    pub mode: usize,
    /// The mode of the variables.
    pub variables: usize,
    /// The share of normal samples that stay within each limit.
    pub level: f64,
    /// Whether the normal samples differ in length, so that new ones may too.
    pub is_ragged: bool,
    /// T², Q and the score of each normal sample, under a model that had not seen it.
    pub held_out: Vec<[f64; 3]>,
    pub(super) reference: Reference,
}

/// The place among so many sorted values below which a new one falls with at least this probability.
pub fn place_of(level: f64, count: usize) -> Result<usize> {
    /// So that 0.95 · 20 counts as 19.
    const ROUNDING: f64 = 1e-9;
    ensure!(0.0 < level && level < 1.0, "the level must be between 0 and 1, such as 0.95, not {level}");
    let place = (((count + 1) as f64 * level - ROUNDING).ceil() as usize).max(1);
    let needed = (level / (1.0 - level) - ROUNDING).ceil();
    ensure!(
        place <= count,
        "a limit at level {level} needs {needed} normal samples, and there are {count}; lower the level"
    );
    Ok(place - 1)
}

impl Calibration {
    pub(super) fn new(
        model: &Decomposition,
        values: ArrayD<f64>,
        samples: &[usize],
        [mode, variables]: [usize; 2],
        level: f64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        ensure!(
            samples.len() >= FEWEST_SAMPLES,
            "a monitor needs {FEWEST_SAMPLES} normal samples, not {}",
            samples.len()
        );
        place_of(level, samples.len())?;
        let has_profiles = matches!(model.fit.model, Form::Parafac2(_));
        ensure!(
            !has_profiles || [mode, variables] == [0, 2],
            "PARAFAC2 has its samples along mode 0 and its variables along mode 2"
        );
        let is_ragged = [mode, variables] == [0, 2] && (has_profiles || has_short_slices(values.view()));
        let dense = Dense { values: values.into(), weights: None };
        let observer = &mut Staged::new(observer, "calibrating the limits");
        let count = FOLDS.min(samples.len());
        let mut folds = Vec::new();
        for fold in 0..count {
            let part = |is_held: bool| -> Vec<usize> {
                samples
                    .iter()
                    .zip((0..count).cycle())
                    .filter(|&(_, own)| (own == fold) == is_held)
                    .map(|(&own, _)| own)
                    .collect()
            };
            let refitted =
                model.refitted(&dense.select(mode, &part(false)).observe()?, mode, &part(false), observer)?;
            folds.push(Statistics::of(
                &refitted,
                dense.select(mode, &part(true)).values.view(),
                [mode, variables],
                observer,
            )?);
        }

        let mut held_out = Vec::new();
        for (fold, own) in folds.iter().enumerate() {
            let others = folds.iter().enumerate().filter(|&(other, _)| other != fold).map(|(_, other)| other);
            let parts = [&own.t2, &own.q, &Reference::of(others).contributions(own)].map(|part| part.sum_axis(Axis(1)));
            held_out.extend((0..own.scores.nrows()).map(|sample| parts.each_ref().map(|part| part[sample])));
        }
        held_out.retain(|own: &[f64; 3]| own.iter().all(|value| value.is_finite()));
        place_of(level, held_out.len())?;
        Ok(Self { mode, variables, level, is_ragged, held_out, reference: Reference::of(folds.iter()) })
    }
}

/// Whether some sample of samples × rows × variables ends before the last row.
fn has_short_slices(values: ArrayViewD<f64>) -> bool {
    unpadded(values.view())
        .is_ok_and(|slices| slices.iter().any(|slice| (1..values.shape()[1]).contains(&slice.nrows())))
}
