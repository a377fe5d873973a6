//! Multivariate statistical process control (Nomikos and MacGregor 1995), with limits from held-out samples.
//!
//! T² says how unusual a sample's scores are, and Q how badly the model fits it. A fault in one variable is lost in Q
//! among the noise of all others. So the score that raises the alarm is T² plus, for each variable, the squared
//! standard scores of the mean and of the size of its residuals. Those terms are the variables' contributions.

mod calibration;
mod statistics;

use ndarray::{Array1, Array2, ArrayD, Axis};
use polyad_linalg::{Real, cast};
use serde::{Deserialize, Serialize};

pub use self::calibration::Calibration;
use self::calibration::place_of;
use self::statistics::Statistics;
use super::samples::with_rows;
use super::{Decomposition, Modes, Request};
use crate::decompose::ModeId;
use crate::error::{ensure, ensure_shape};
use crate::label::Mode;
use crate::solve::{Observer, Warning};
use crate::{Observed, Result};

/// A monitor needs few components: the variables' own statistics see what those leave. So its search ends here.
const HIGHEST_RANK: usize = 6;
/// A new batch is often a few rows longer than any normal one. Beyond this share of the values, that gets a warning.
const MANY_UNJUDGED: f64 = 0.05;

/// Options of a [`Monitor`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorOptions {
    /// The mode of the samples; the first by default.
    pub mode: ModeId,
    /// The mode of the variables; by default the last that is not the samples'.
    pub variables: Option<ModeId>,
    /// The share of normal samples that stay within each limit; 0.95 by default.
    pub level: f64,
}

impl Default for MonitorOptions {
    fn default() -> Self {
        Self { mode: ModeId::Number(0), variables: None, level: 0.95 }
    }
}

/// A model of normal samples that tells whether new ones are like them.
#[derive(Clone, Debug, PartialEq)]
pub struct Monitor {
    pub(super) model: Decomposition,
    pub(super) calibration: Calibration,
}

/// The values that a normal sample stays within, each with the probability `level`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "they are the statistics of Checked")]
pub struct Limits {
    pub level: f64,
    pub t2: f64,
    pub q: f64,
    pub score: f64,
}

/// New samples as a [`Monitor`] sees them. All is NaN for a sample with nothing observed.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    /// Samples × components.
    pub scores: Array2<f64>,
    /// Hotelling's T² of those scores.
    pub t2: Array1<f64>,
    /// The mean of the squared residuals, after centring and scaling.
    pub q: Array1<f64>,
    /// The statistic that raises the alarm.
    pub score: Array1<f64>,
    /// The share of normal samples whose score is at least as high.
    pub p_value: Array1<f64>,
    /// Samples × variables. Each row adds up to the score.
    pub contributions: Array2<f64>,
    /// The same for T². They may be negative.
    pub t2_contributions: Array2<f64>,
    /// The same for Q.
    pub q_contributions: Array2<f64>,
    /// Set if many values could not be judged, because no normal sample has a value there.
    pub warning: Option<Warning>,
}

impl MonitorOptions {
    /// The modes of the samples and of the variables.
    fn resolve(&self, order: usize, modes: &[Mode]) -> Result<[usize; 2]> {
        ensure!(order > 1, "a monitor needs samples × variables, and the data has one mode");
        let names: Vec<&str> = modes.iter().map(|mode| mode.name.as_str()).collect();
        let mode = self.mode.resolve(order, &names)?;
        let last = if mode + 1 == order { order - 2 } else { order - 1 };
        let variables = self.variables.as_ref().map_or(Ok(last), |own| own.resolve(order, &names))?;
        ensure!(mode != variables, "the samples and the variables cannot both lie along mode {mode}");
        Ok([mode, variables])
    }
}

impl Monitor {
    /// Fits `request` to normal samples, and calibrates it.
    ///
    /// Unless the request says otherwise, the data is centred across the samples and scaled within the variables, and
    /// the rank is at most 6.
    ///
    /// # Errors
    /// Those of [`Request::fit`] and of [`Self::calibrate`].
    pub fn fit<T: Real>(
        request: &Request,
        data: &Observed<T>,
        modes: Vec<Mode>,
        options: &MonitorOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let [mode, variables] = options.resolve(data.shape().len(), &modes)?;
        place_of(options.level, data.observed_slices(mode).len())?;
        let values: ArrayD<f64> = cast(&data.dense_for("a monitor")?.values);
        let mut own = request.clone();
        let or_else = |mode: usize| Modes::One(ModeId::Number(mode as i64));
        if request.loss.is_none_or(|loss| loss.traits().is_additive) {
            own.center.get_or_insert(or_else(mode));
            own.scale.get_or_insert(or_else(variables));
        }
        own.max_rank.get_or_insert(HIGHEST_RANK);
        let data = Observed::new(values.view())?;
        let mut model = own.fit(&data, modes, observer)?;
        // Few components, or none that predict, serve a monitor well enough.
        let is_beside_the_point = |warning: &Warning| match warning {
            Warning::RankCeiling { .. } => request.max_rank.is_none(),
            _ => matches!(warning, Warning::NotReplicated { .. } | Warning::NoStructure | Warning::Degenerate { .. }),
        };
        model.fit.report.warnings.retain(|warning| !is_beside_the_point(warning));
        Self::calibrate(model, &data, options, observer)
    }

    /// Sets the limits of a `model` that was fitted to these normal samples.
    ///
    /// The model, its means and its scales are fitted again without each tenth of the samples, and that tenth is
    /// checked. Each limit is the order statistic of those checks that split conformal prediction calls for.
    ///
    /// # Errors
    /// If the data does not have the model's shape, a mode does not exist, or the samples are too few for the level.
    pub fn calibrate<T: Real>(
        model: Decomposition,
        data: &Observed<T>,
        options: &MonitorOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        ensure_shape("the data that was fitted", data.shape(), &model.fit.model.shape())?;
        let modes = options.resolve(data.shape().len(), &model.modes)?;
        let values = cast(&data.dense_for("a monitor")?.values);
        let calibration =
            Calibration::new(&model, values, &data.observed_slices(modes[0]), modes, options.level, observer)?;
        Ok(Self { model, calibration })
    }

    pub(super) fn assemble(model: Decomposition, calibration: Calibration) -> Result<Self> {
        let shape = model.fit.model.shape();
        let Calibration { mode, variables, level, is_ragged, held_out, reference } = &calibration;
        let are_modes = *mode < shape.len() && *variables < shape.len() && mode != variables;
        ensure!(
            are_modes && reference.variables() == Some(shape[*variables]) && (!is_ragged || shape.len() == 3),
            "the limits do not belong to the model"
        );
        place_of(*level, held_out.len())?;
        Ok(Self { model, calibration })
    }

    /// The model of the normal samples.
    pub fn model(&self) -> &Decomposition {
        &self.model
    }

    /// What the held-out samples showed.
    pub fn calibration(&self) -> &Calibration {
        &self.calibration
    }

    /// The limits at this level, or else at the monitor's own.
    ///
    /// # Errors
    /// If the normal samples are too few for it: 0.95 needs 19, and 0.99 needs 99.
    pub fn limits(&self, level: Option<f64>) -> Result<Limits> {
        let level = level.unwrap_or(self.calibration.level);
        let place = place_of(level, self.calibration.held_out.len())?;
        let [t2, q, score] = [0, 1, 2].map(|statistic| {
            let mut values: Vec<f64> = self.calibration.held_out.iter().map(|own| own[statistic]).collect();
            *values.select_nth_unstable_by(place, f64::total_cmp).1
        });
        Ok(Limits { level, t2, q, score })
    }

    /// The statistics of new samples, which may have holes.
    ///
    /// # Errors
    /// If their other modes do not have the model's sizes.
    pub fn check<T: Real>(&self, samples: &Observed<T>, observer: &mut dyn Observer) -> Result<Checked> {
        self.check_values(cast(&samples.dense_for("a monitor")?.values), samples.count(), observer)
    }

    fn check_values(&self, mut values: ArrayD<f64>, observed: usize, observer: &mut dyn Observer) -> Result<Checked> {
        let Calibration { mode, variables, is_ragged, held_out, reference, .. } = &self.calibration;
        if *is_ragged && values.ndim() == 3 && !self.model.has_free_rows() {
            values = with_rows(values.view(), self.model.fit.model.shape()[1]);
        }
        let statistics = Statistics::of(&self.model, values.view(), [*mode, *variables], observer)?;
        let contributions = reference.contributions(&statistics);
        let score = contributions.sum_axis(Axis(1));
        let mut normal: Vec<f64> = held_out.iter().map(|own| own[2]).collect();
        normal.sort_by(f64::total_cmp);
        let at_least = |score: f64| normal.len() - normal.partition_point(|&own| own < score);
        let p_value =
            |score: f64| if score.is_nan() { score } else { (1 + at_least(score)) as f64 / (1 + normal.len()) as f64 };
        let count = observed.saturating_sub(statistics.judged);
        Ok(Checked {
            t2: statistics.t2.sum_axis(Axis(1)),
            q: statistics.q.sum_axis(Axis(1)),
            p_value: score.mapv(p_value),
            warning: (count as f64 > MANY_UNJUDGED * observed as f64).then_some(Warning::Unjudged { count }),
            scores: statistics.scores,
            t2_contributions: statistics.t2,
            q_contributions: statistics.q,
            contributions,
            score,
        })
    }
}
