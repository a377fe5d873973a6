//! Truncating one mode after another, to given ranks or to a given error.

use ndarray::ArrayD;
use polyad_linalg::{Real, Spectrum, cast};

use super::spectrum::{Accuracy, Keep, mode_spectrum};
use crate::decompose::passes::project;
use crate::decompose::rank::Ranks;
use crate::error::ensure;
use crate::solve::{Observer, Progress};
use crate::tensor::Tucker;
use crate::tensor::runner::Runner;
use crate::{Observed, Result};

/// What a truncation aims at.
pub enum Goal {
    Ranks(Ranks),
    /// The sum of squares that all modes together may discard.
    Budget(f64),
}

impl Goal {
    pub fn error<T: Real>(target: f64, runner: &Runner<T>) -> Result<Self> {
        ensure!((0.0..1.0).contains(&target), "the target error must be at least 0 and below 1, not {target}");
        Ok(Self::Budget((target * runner.norm()).powi(2)))
    }

    /// Spends what is left of a budget. An early mode keeps much noise to stay within its share, which the later ones then remove.
    fn trim(&self, mut model: Tucker<f64>, mut discarded: f64) -> Result<(Tucker<f64>, f64)> {
        let Self::Budget(budget) = self else { return Ok((model, discarded)) };
        let modes = model.factored_modes();
        for (done, &mode) in modes.iter().enumerate() {
            let squares = model.align(mode, usize::MAX)?.values.pow2();
            let (rank, lost) =
                Keep::AllBut((budget - discarded).max(0.0) / (modes.len() - done) as f64).split(&squares);
            model.align(mode, rank)?;
            discarded += lost;
        }
        Ok((model, discarded))
    }

    /// What to keep of `mode`, when the modes before it have discarded `spent`: the rest is shared evenly.
    fn keep(&self, mode: usize, shape: &[usize], spent: f64) -> Option<Keep> {
        let sharing = shape[mode..].iter().filter(|&&size| size > 1).count().max(1);
        match self {
            Self::Ranks(ranks) => ranks[mode].map(Keep::Rank),
            Self::Budget(budget) => Some(Keep::AllBut((budget - spent).max(0.0) / sharing as f64)),
        }
    }
}

/// The classical HOSVD in the runner's units, and the sum of squares that it discards.
pub fn classical<T: Real>(
    runner: &mut Runner<T>,
    goal: &Goal,
    observer: &mut dyn Observer,
) -> Result<(Tucker<f64>, f64)> {
    let shape = runner.shape();
    let mut discarded = 0.0;
    let mut factors = vec![None; shape.len()];
    for (mode, factor) in factors.iter_mut().enumerate() {
        if let Some(keep) = goal.keep(mode, shape, discarded) {
            let (Spectrum { vectors: basis, .. }, lost) =
                mode_spectrum(runner, mode, keep, Accuracy::Rounding, observer)?;
            *factor = Some(basis);
            discarded += lost;
        }
        observer.progress(Progress { stage: "fitting", done: mode + 1, total: Some(shape.len()) });
    }
    let core = project(runner, |mode| factors[mode].as_ref(), observer)?;
    goal.trim(Tucker { core: cast(&core), factors }, discarded)
}

/// The sequentially truncated HOSVD in the runner's units, and the sum of squares that it discards.
pub fn sequential<T: Real>(
    runner: &mut Runner<T>,
    goal: &Goal,
    observer: &mut dyn Observer,
) -> Result<(Tucker<f64>, f64)> {
    let shape = runner.shape();
    let mut discarded = 0.0;
    let mut factors = vec![None; shape.len()];
    let mut core = None::<ArrayD<T>>;
    for (mode, factor) in factors.iter_mut().enumerate() {
        let Some(keep) = goal.keep(mode, shape, discarded) else { continue };
        let mut cut = |runner: &mut Runner<T>| -> Result<_> {
            let (Spectrum { vectors: basis, .. }, lost) =
                mode_spectrum(runner, mode, keep, Accuracy::Rounding, observer)?;
            let smaller = project(runner, |other| (other == mode).then_some(&basis), observer)?;
            *factor = Some(basis);
            discarded += lost;
            Ok(smaller)
        };
        core = Some(match &core {
            Some(core) => cut(&mut Runner::around(Observed::new(core.view())?.as_ref(), 1.0))?,
            None => cut(runner)?,
        });
        observer.progress(Progress { stage: "fitting", done: mode + 1, total: Some(shape.len()) });
    }
    let core = core.map_or_else(|| project(runner, |_| None, observer), Ok)?;
    goal.trim(Tucker { core: cast(&core), factors }, discarded)
}
