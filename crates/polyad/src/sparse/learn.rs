//! Learning a dictionary: coding the signals and updating the atoms in turn.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{Real, cast};
use serde::{Deserialize, Serialize};

use super::update::Training;
use super::{Coded, Dictionary, PursuitOptions, omp};
use crate::error::{ensure, ensure_room, ensure_shape};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::column_signs;
use crate::{Observed, Result};

/// The table of the atoms' inner products has 2 GB at this size.
const MOST_ATOMS: usize = 16_384;
/// Unless a number of atoms is given, there are at least so many signals for each. Empirical.
const SIGNALS_PER_ATOM: usize = 5;
/// The defaults of [`KsvdOptions::stopping`].
const TOLERANCE: f64 = 1e-3;
const ITERATIONS: usize = 200;
/// An error within so many roundings is an exact fit.
const EXACT: f64 = 100.0;
/// Iterations over which the fall of the error is judged.
const PATIENCE: usize = 5;

/// How the atoms are updated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// Each atom and its weights by one step of the power method (Rubinstein, Zibulevsky and Elad 2008).
    #[default]
    Approximate,
    /// Each atom and its weights by the leading singular pair: K-SVD as Aharon, Elad and Bruckstein (2006) gave it.
    Exact,
    /// All atoms at once by least squares: the method of optimal directions (Engan, Aase and Husøy 1999).
    Mod,
}

/// Options of [`Ksvd::fit`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KsvdOptions {
    /// The number of atoms. Unset, that of the start; or twice a signal's values, but at most a fifth of the signals.
    pub components: Option<usize>,
    /// The most atoms for a signal. If neither this nor `max_residual` is set, a tenth of its values.
    pub nonzeros: Option<usize>,
    /// The length of a residual that is small enough, in the signals' units.
    pub max_residual: Option<f64>,
    /// How the atoms are updated.
    pub update: Update,
    /// By default, a tolerance of 1e-3 of the error in an iteration, and at most 200 iterations.
    pub stopping: Stopping,
    /// Seeds the choice of the signals that are the first atoms.
    pub seed: u64,
}

impl KsvdOptions {
    pub(super) fn pursuit(&self) -> PursuitOptions {
        PursuitOptions { nonzeros: self.nonzeros, max_residual: self.max_residual, ..PursuitOptions::default() }
    }
}

/// A learned dictionary.
#[derive(Clone, Debug)]
pub struct Ksvd {
    pub(crate) learned: Learned,
    atoms: Array2<f64>,
    dictionary: Dictionary,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub options: KsvdOptions,
    pub sample_shape: Vec<usize>,
    pub report: Report,
}

impl Ksvd {
    /// Minimises ‖X − CD‖ over atoms D of unit length and sparse codes C (Luu 2013, equation 5.26). Signals may have holes.
    ///
    /// It begins from `start`, such as the atoms of a saved model, or else from some of the signals. In each iteration,
    /// atoms that are unused or nearly repeat another are dropped, and those whose signals are fitted worst are split.
    ///
    /// # Errors
    /// If an option cannot be used, there are over 16,384 atoms, or the start has another shape.
    pub fn fit<T: Real>(
        signals: &Observed<T>,
        start: Option<&Dictionary>,
        options: &KsvdOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let (count, length) = signals.samples()?;
        let atoms = options
            .components
            .or(start.map(|start| start.shape()[0]))
            .unwrap_or((2 * length).min(count / SIGNALS_PER_ATOM).clamp(1, MOST_ATOMS));
        ensure!((1..=MOST_ATOMS).contains(&atoms), "the number of atoms must be from 1 to {MOST_ATOMS}, not {atoms}");
        start
            .iter()
            .try_for_each(|start| ensure_shape("the dictionary to start from", &start.shape(), &[atoms, length]))?;
        ensure_room::<f64>("the dictionary", &[atoms, 4 * length])?;
        options.stopping.validate()?;
        let scale = signals.unit().recip();
        let pursuit =
            PursuitOptions { max_residual: options.max_residual.map(|bound| bound * scale), ..options.pursuit() };
        let rows = signals.rows(0..count, |value| T::of(value * scale));
        let mut training = Training::new(rows, start, atoms, pursuit, seeded(options.seed, Stream::Start))?;

        // With a bound on the residual the error stays put, and it is the number of non-zeros that falls.
        let loss = |training: &Training<T>| {
            if options.nonzeros.is_none() && options.max_residual.is_some() {
                training.nonzeros()
            } else {
                training.error()
            }
        };
        training.code(observer)?;
        let mut lowest = vec![loss(&training)];
        let mut best = training.atoms.clone();
        let mut relative_error = training.error();
        let mut report = options.stopping.iterate(ITERATIONS, observer, |observer| {
            training.update(options.update)?;
            training.replace_idle_atoms();
            training.code(observer)?;
            let loss = loss(&training);
            let least = lowest[lowest.len() - 1];
            if loss < least {
                best = training.atoms.clone();
                relative_error = training.error();
            }
            lowest.push(loss.min(least));
            let fall = lowest
                .iter()
                .rev()
                .nth(PATIENCE)
                .map_or(f64::INFINITY, |before| (before - loss.min(least)) / PATIENCE as f64);
            let converged = fall <= options.stopping.tolerance.unwrap_or(TOLERANCE) * least
                || training.error() <= EXACT * T::EPSILON;
            Ok(Step { error: training.error(), converged })
        })?;
        report.relative_error = relative_error;
        let mut atoms: Array2<f64> = cast(&best);
        atoms *= &column_signs(atoms.t()).insert_axis(Axis(1));
        Self::assemble(Learned { options: options.clone(), sample_shape: signals.shape()[1..].to_vec(), report }, atoms)
    }

    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, atoms: Array2<f64>) -> Result<Self> {
        let length = learned.sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        ensure_shape("the dictionary", atoms.shape(), &[atoms.nrows(), length])?;
        Ok(Self { dictionary: Dictionary::new(&Observed::new(atoms.view())?)?.reused(), learned, atoms })
    }

    /// Atoms × values. Each is of unit length, with its entry of largest size positive.
    pub fn atoms(&self) -> ArrayView2<'_, f64> {
        self.atoms.view()
    }

    /// The atoms, ready for any solver.
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// The shape of one signal.
    pub fn sample_shape(&self) -> &[usize] {
        &self.learned.sample_shape
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &KsvdOptions {
        &self.learned.options
    }

    /// How the fit went. The error is that of [`Self::transform`] on the signals that it learned from.
    pub fn report(&self) -> &Report {
        &self.learned.report
    }

    /// The codes of signals, by [`omp`] with the limits of the fit.
    ///
    /// # Errors
    /// If a signal has another shape.
    pub fn transform<T: Real>(&self, signals: &Observed<T>, observer: &mut dyn Observer) -> Result<Coded<T>> {
        signals.ensure_samples_like(self.sample_shape())?;
        omp(signals, &self.dictionary, &self.options().pursuit(), observer)
    }
}
