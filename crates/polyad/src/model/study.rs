//! Whether the components of a model can be trusted: split-half analysis, and the study of ranks.

use ndarray::Array2;
use serde::Serialize;

use super::{Compiled, Decomposition, Form, MethodName, Request};
use crate::decompose::halves::splits;
use crate::decompose::matching::match_of;
use crate::decompose::{FactorMatch, Rank, Start};
use crate::error::ensure;
use crate::label::Mode;
use crate::solve::random::{Stream, seeded, uniform};
use crate::solve::{Observer, Progress};
use crate::tensor::ensure_mode;
use crate::{Error, Result, Tensor};

/// A study splits the samples if each half has so many.
const FEWEST_IN_A_HALF: usize = 2;

/// The fits to two halves of the samples, and how well they agree.
#[derive(Clone, Debug, PartialEq)]
pub struct SplitHalf {
    /// The match of the two models in all modes but that of the samples.
    pub matched: FactorMatch,
    /// The samples of each half.
    pub halves: [Vec<usize>; 2],
    /// The model of each half.
    pub models: [Decomposition; 2],
}

/// One start at one rank.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Restart {
    /// The number of components.
    pub rank: usize,
    /// Its place among the starts of that rank, by their errors. 0 is the best.
    pub restart: usize,
    /// The relative error, after any centring and scaling.
    pub error: f64,
    /// The core consistency, where it is defined.
    pub core_consistency: Option<f64>,
    /// The factor match score against the best start of that rank.
    pub similarity: f64,
    /// For the best start, the split-half score of that rank, if the data can be split.
    pub split_half: Option<f64>,
    /// Whether the solver met its tolerance.
    pub converged: bool,
}

impl Form {
    /// The factors by which components are compared. For PARAFAC2, that of the rows is all profiles, one below another.
    ///
    /// # Errors
    /// For a Tucker model, whose components can be rotated.
    pub fn components(&self) -> Result<Vec<Array2<f64>>> {
        match self {
            Self::Cp(model) => Ok(model.factors.clone()),
            Self::Parafac2(model) => Ok(vec![model.scores.clone(), model.stacked_profiles(), model.loadings.clone()]),
            Self::Tucker(_) => Err(not_unique()),
        }
    }
}

fn not_unique() -> Error {
    Error::Invalid(
        "only the components of CP and PARAFAC2 models can be compared; those of the others can be rotated".into(),
    )
}

impl Request {
    fn ensure_comparable(&self) -> Result<()> {
        ensure!(self.init.is_none(), "init would tie the fits to each other, and they must be independent");
        matches!(self.method, MethodName::Cp | MethodName::Parafac2).then_some(()).ok_or_else(not_unique)
    }

    /// Fits two random halves of the samples along `mode`, each on its own, and matches their components.
    ///
    /// A rank that is left out is chosen on all samples.
    ///
    /// # Errors
    /// Those of [`Self::fit`]; and if the method is not CP or PARAFAC2, there are under two samples, or the data is not
    /// a dense array in memory.
    pub fn split_half<'a, T: Compiled>(
        &self,
        data: &impl AsRef<Tensor<'a, T>>,
        modes: &[Mode],
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<SplitHalf> {
        self.ensure_comparable()?;
        let data = data.as_ref();
        ensure_mode(mode, data.shape().len())?;
        let has_profiles = self.method == MethodName::Parafac2;
        ensure!(!has_profiles || mode == 0, "the samples of a PARAFAC2 model are its slices, which lie along mode 0");
        let dense = data.dense_for("a split into halves")?;
        let samples = data.observed_slices(mode);
        ensure!(samples.len() > 1, "mode {mode} has one observed sample, which cannot be split");
        let mut request = self.clone();
        if self.rank == Rank::Auto {
            request.rank = Rank::All(self.fit(data, modes.to_vec(), observer)?.fit.model.rank()[0]);
        }
        let halves = splits(&samples, self.seed).next().expect("there is no end of them");
        let mut fit = |half: &[usize]| {
            let mut modes = modes.to_vec();
            if let Some(own) = modes.get_mut(mode).filter(|own| own.levels.len() == data.shape()[mode]) {
                own.levels = half.iter().map(|&sample| own.levels[sample].clone()).collect();
            }
            // Equal seeds would give both halves the same starts.
            request.seed = request.seed.wrapping_add(1);
            request.fit(&dense.select(mode, half).observe()?, modes, observer)
        };
        let models = [fit(&halves[0])?, fit(&halves[1])?];
        let skipped = if has_profiles { vec![0, 1] } else { vec![mode] };
        let matched = match_of(&models[0].fit.model.components()?, &models[1].fit.model.components()?, &skipped)?;
        Ok(SplitHalf { matched, halves, models })
    }

    /// The request for one of a study's fits. The first is the usual fit, which tries several starts; the others have one.
    fn one_start(&self, number: usize, shape: &[usize], rank: usize) -> Self {
        let seed = self.seed.wrapping_add(number as u64);
        if number == 0 || self.method != MethodName::Cp {
            return Self { restarts: (number > 0).then_some(1), seed, ..self.clone() };
        }
        // Left to itself, CP starts from a compressed tensor, which is the same for every seed.
        let mut random = seeded(seed, Stream::Start);
        let factors = shape.iter().map(|&size| Some(uniform((size, rank), &mut random))).collect();
        Self { init: Some(Start { core: None, factors }), seed, ..self.clone() }
    }

    /// Fits each of `ranks` so many times, and splits the samples along `mode` at each.
    ///
    /// # Errors
    /// Those of [`Self::fit`]; and if the method is not CP or PARAFAC2, or there is no rank or no start.
    pub fn rank_study<'a, T: Compiled>(
        &self,
        data: &impl AsRef<Tensor<'a, T>>,
        modes: &[Mode],
        (ranks, restarts): (&[usize], usize),
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Restart>> {
        self.ensure_comparable()?;
        ensure!(!ranks.is_empty() && restarts > 0, "a study needs at least one rank and one start");
        let data = data.as_ref();
        ensure_mode(mode, data.shape().len())?;
        let can_split = data.observed_slices(mode).len() >= 2 * FEWEST_IN_A_HALF && data.is_in_memory();
        let mut rows = Vec::new();
        for (done, &rank) in ranks.iter().enumerate() {
            observer.progress(Progress { stage: "studying the ranks", done, total: Some(ranks.len()) });
            let observer = &mut Muted(observer);
            let request = Self { rank: Rank::All(rank), restarts: None, ..self.clone() };
            let start =
                |number: usize| request.one_start(number, data.shape(), rank).fit(data, modes.to_vec(), observer);
            let fits = (0..restarts).map(start).collect::<Result<Vec<_>>>()?;
            let split = can_split.then(|| request.split_half(data, modes, mode, observer)).transpose()?;
            rows.extend(compared(fits, split.map(|split| split.matched.score))?);
        }
        Ok(rows)
    }
}

/// Passes on a wish to stop, and hides the progress of the fits behind that of the study.
struct Muted<'a>(&'a mut dyn Observer);

impl Observer for Muted<'_> {
    fn cancelled(&mut self) -> bool {
        self.0.cancelled()
    }
}

/// The rows for the starts of one rank, best first.
fn compared(mut fits: Vec<Decomposition>, split_half: Option<f64>) -> Result<Vec<Restart>> {
    fits.sort_by(|a, b| a.fitted_error().total_cmp(&b.fitted_error()));
    let best = fits[0].fit.model.components()?;
    let row = |(restart, own): (usize, &Decomposition)| {
        Ok(Restart {
            rank: own.fit.model.rank()[0],
            restart,
            error: own.fitted_error(),
            core_consistency: own.fit.report.core_consistency,
            similarity: match_of(&best, &own.fit.model.components()?, &[])?.score,
            split_half: split_half.filter(|_| restart == 0),
            converged: own.fit.report.converged(),
        })
    };
    fits.iter().enumerate().map(row).collect()
}
