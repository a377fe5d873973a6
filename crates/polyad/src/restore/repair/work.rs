//! The array that is being repaired, from the input to the result.

use ndarray::{ArrayD, ArrayViewD};
use polyad_linalg::{Real, threads};

use super::ensemble::{Ensemble, Hole};
use super::frame::Frame;
use super::report::{Intervals, RepairReport, Repaired};
use super::runs::Runs;
use super::screen::{Screen, Surprise, Verdict};
use super::uncertainty::Estimate;
use crate::error::ensure_shape;
use crate::score::Flagged;
use crate::tensor::grid::Grid;
use crate::tensor::unravel;
use crate::{Observed, Result};

/// An anomaly beyond this many standard deviations of its slice stays in the data, but is kept out of the fits.
const OVERWHELMING: f32 = 30.0;
/// So are all suspects, if there are this many errors for each.
const ERRORS_PER_SUSPECT: usize = 2;
/// A single value is put back if the final model, which has not seen it, comes within this many standard errors of it.
const ACQUITTED: f64 = 4.0;
/// Or within this share of its distance from its level, which is as near as a fit that stops in time may come.
const ROUNDING: f64 = 0.02;
/// Rounding is reckoned from at least this size, in standard units.
const LEAST_SIZE: f64 = 0.1;

pub struct Work<T> {
    /// The values, with NaN in each hole and at each value that was taken out.
    tensor: ArrayD<T>,
    /// False where nothing may be filled or replaced. Empty if anything may.
    region: Vec<bool>,
    /// The values that were taken out as errors, by position.
    taken: Vec<(usize, T)>,
    /// The positions of those that were judged singly and not as part of a run, in order.
    singles: Vec<usize>,
    anomalies: Vec<Surprise>,
    replace: bool,
}

impl<T: Real> Work<T> {
    pub fn new(data: &Observed<T>, region: Option<ArrayViewD<bool>>, replace: bool) -> Result<Self> {
        Self::of(data.with_nan(0..data.shape()[0]), region, replace)
    }

    /// New samples need no observed value, since the model has seen others.
    pub fn of_new_samples(values: ArrayViewD<T>, region: Option<ArrayViewD<bool>>, replace: bool) -> Result<Self> {
        match Observed::new(values.view()) {
            Ok(_) | Err(crate::Error::NothingObserved { .. }) => {
                Self::of(polyad_linalg::ordered(values), region, replace)
            }
            Err(error) => Err(error),
        }
    }

    fn of(tensor: ArrayD<T>, region: Option<ArrayViewD<bool>>, replace: bool) -> Result<Self> {
        region.iter().try_for_each(|region| ensure_shape("the region to fill", region.shape(), tensor.shape()))?;
        let region = region.map_or_else(Vec::new, |region| region.iter().copied().collect());
        Ok(Self { tensor, region, taken: Vec::new(), singles: Vec::new(), anomalies: Vec::new(), replace })
    }

    pub fn grid(&self) -> Grid {
        Grid::new(self.tensor.shape())
    }

    pub fn values(&self) -> &[T] {
        self.tensor.as_slice().expect("in C order")
    }

    fn may_change(&self, position: usize) -> bool {
        self.region.get(position).is_none_or(|&inside| inside)
    }

    /// Makes holes of some values.
    pub fn take_out(&mut self, positions: impl IntoIterator<Item = usize>) {
        let values = self.tensor.as_slice_mut().expect("in C order");
        self.taken.extend(positions.into_iter().map(|at| (at, std::mem::replace(&mut values[at], T::nan()))));
    }

    /// Takes the errors out, of the `standard` values too, and notes the anomalies.
    pub fn accept(
        &mut self,
        frame: &Frame,
        mut verdict: Verdict,
        runs: &Runs,
        shared: Vec<Surprise>,
        standard: &mut [f32],
    ) {
        verdict.errors.retain(|error| runs.events.binary_search(&error.position).is_err());
        self.singles = verdict.errors.iter().map(|error| error.position).collect();
        self.take_out(self.singles.clone());
        verdict.errors.iter().for_each(|error| standard[error.position] = f32::NAN);
        // Among many errors, a suspect is most often a smaller error.
        if verdict.errors.len() > ERRORS_PER_SUSPECT * verdict.suspects.len() {
            verdict.suspects.iter().for_each(|&at| standard[at] = f32::NAN);
        }
        self.anomalies = [shared, verdict.events, verdict.doubts].concat();
        for at in self.anomalies.iter().map(|anomaly| anomaly.position) {
            standard[at] = if standard[at].abs() > OVERWHELMING { f32::NAN } else { standard[at] };
        }
        self.anomalies.extend(super::holidays::find(frame, standard));
    }

    /// Whether no inlier is negative.
    pub fn is_nonnegative(&self) -> bool {
        !self.values().iter().any(|&value| value < T::zero())
    }

    /// For each entry, whether it needs an estimate.
    pub fn wanted(&self) -> Vec<bool> {
        let mut wanted: Vec<bool> =
            self.values().iter().enumerate().map(|(at, value)| value.is_nan() && self.may_change(at)).collect();
        self.taken.iter().for_each(|&(at, _)| wanted[at] = true);
        wanted
    }

    /// Writes the estimates into the holes, and lists what was replaced and what was left.
    pub fn finish(
        mut self,
        model: Model,
        positions: &[usize],
        estimates: Vec<Estimate>,
        hole: &(impl Fn(usize) -> Hole + Sync),
        mut report: RepairReport,
    ) -> Repaired<T> {
        const CHUNK: usize = 1 << 12;
        let Model { frame, screened, screen, ensemble, nonnegative } = model;
        let shape = frame.grid.shape();
        let mut standard_errors = self.tensor.mapv(|value| if value.is_nan() { value } else { T::zero() });
        let values = self.tensor.as_slice_mut().expect("in C order");
        let errors = standard_errors.as_slice_mut().expect("in C order");
        let describe = |(positions, estimates): (&[usize], &[Estimate])| -> Vec<(usize, f64, f64)> {
            let describe = |(&at, &estimate): (&usize, &Estimate)| {
                let hole = hole(at);
                let unit = frame.unit_of(at);
                let variance = ensemble.calibrated(hole.untied).uncertainty.variance(&hole.situation, estimate);
                (
                    at,
                    frame.units.restored(unit, estimate.value),
                    frame.units.scales[unit] * (variance.0 + variance.1).sqrt(),
                )
            };
            positions.iter().zip(estimates).map(describe).collect()
        };
        let write = |found: Vec<(usize, f64, f64)>| {
            for (at, value, error) in found {
                values[at] = T::of(if nonnegative { value.max(0.0) } else { value });
                errors[at] = T::of(error);
            }
        };
        let chunks = positions.chunks(CHUNK).zip(estimates.chunks(CHUNK));
        let Ok(()) = threads::map_merge(chunks, describe, write, &mut || Ok::<(), std::convert::Infallible>(()));

        let mut flagged = Vec::new();
        let mut anomalies = Vec::new();
        let mut outliers = ArrayD::from_elem(shape, false);
        let listed = |at: usize, value: T, estimate: f64, score: f32| Flagged {
            index: unravel(at, shape),
            value: value.wide(),
            estimate,
            score: score.into(),
        };
        self.taken.sort_unstable_by_key(|&(at, _)| at);
        for &(at, value) in &self.taken {
            let unit = frame.unit_of(at);
            let near = (ACQUITTED * errors[at].wide()).max(
                ROUNDING
                    * frame.units.scales[unit]
                    * f64::from(frame.units.standard(unit, value.wide()).abs()).max(LEAST_SIZE),
            );
            if (value - values[at]).wide().abs() <= near && self.singles.binary_search(&at).is_ok() {
                values[at] = value;
                errors[at] = T::zero();
                continue;
            }
            let standard = |value: T| screened.units.standard(frame.unit_of(at), value.wide());
            let score = screen.surprise(screened, at, standard(value), standard(values[at])).score;
            let entry = listed(at, value, values[at].wide(), score);
            if self.replace && self.region.get(at).is_none_or(|&inside| inside) && !values[at].is_nan() {
                outliers[&entry.index[..]] = true;
                flagged.push(entry);
            } else {
                values[at] = value;
                errors[at] = T::zero();
                anomalies.push(entry);
            }
        }
        let estimate = |own: &Surprise| screened.units.restored(frame.unit_of(own.position), own.predicted);
        anomalies.extend(
            self.anomalies.iter().map(|own| listed(own.position, values[own.position], estimate(own), own.score)),
        );
        anomalies.sort_by(|a, b| a.index.cmp(&b.index));
        anomalies.dedup_by(|a, b| a.index == b.index);

        let filled = positions.iter().filter(|at| self.taken.binary_search_by_key(*at, |&(at, _)| at).is_err());
        let largest = filled.clone().map(|&at| errors[at].wide()).fold(0.0, f64::max);
        if largest > 0.0 {
            let mean =
                filled.clone().map(|&at| (errors[at].wide() / largest).powi(2)).sum::<f64>() / filled.count() as f64;
            let rmse = largest * mean.sqrt();
            report.held_out_error *= rmse / report.held_out_rmse;
            report.held_out_rmse = rmse;
        }
        let intervals = Intervals { multiples: ensemble.tied.uncertainty.multiples.clone(), nonnegative };
        Repaired { tensor: self.tensor, outliers, flagged, anomalies, standard_errors, intervals, report }
    }
}

/// All that was learned about an array.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub frame: &'a Frame,
    /// The same with the robust units that the screen works in.
    pub screened: &'a Frame,
    pub screen: &'a Screen,
    pub ensemble: &'a Ensemble,
    pub nonnegative: bool,
}
