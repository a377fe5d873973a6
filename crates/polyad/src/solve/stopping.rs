//! The loop that every iterative solver runs.

use serde::{Deserialize, Serialize};

use super::{Observer, Progress, Report, Stop, Warning, check};
use crate::Result;
use crate::error::ensure;

/// When an iterative solver stops. What is left unset takes the solver's own default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    /// The relative accuracy to reach.
    pub tolerance: Option<f64>,
    /// The cap on iterations. Reaching it gives a warning, not an error.
    pub max_iterations: Option<usize>,
}

/// What one iteration found.
pub(crate) struct Step {
    /// The entry for the report's history.
    pub error: f64,
    pub converged: bool,
}

impl Stopping {
    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(tolerance) = self.tolerance {
            ensure!((0.0..1.0).contains(&tolerance), "the tolerance must be at least 0 and below 1, not {tolerance}");
        }
        ensure!(self.max_iterations != Some(0), "the cap on iterations must be at least 1");
        Ok(())
    }

    /// Calls `step` until it converges or the cap, by default `default_cap`, is reached.
    pub(crate) fn iterate(
        &self,
        default_cap: usize,
        observer: &mut dyn Observer,
        mut step: impl FnMut(&mut dyn Observer) -> Result<Step>,
    ) -> Result<Report> {
        let mut report = Report::default();
        while report.iterations < self.max_iterations.unwrap_or(default_cap) {
            check(observer)?;
            let Step { error, converged } = step(observer)?;
            report.iterations += 1;
            report.history.push(error);
            observer.progress(Progress { stage: "fitting", done: report.iterations, total: None });
            if converged {
                return Ok(report);
            }
        }
        report.stop = Stop::IterationLimit;
        report.warnings.push(Warning::IterationLimit { iterations: report.iterations });
        Ok(report)
    }
}
