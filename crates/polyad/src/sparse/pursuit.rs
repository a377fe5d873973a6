//! Greedy pursuits.

use polyad_linalg::Real;
use polyad_linalg::fused::vectorized;
use serde::{Deserialize, Serialize};

use super::batch::{Code, Job, Signal};
use super::greedy::Greedy;
use super::{Coded, Dictionary};
use crate::error::ensure;
use crate::solve::Observer;
use crate::{Observed, Result};

/// Matching pursuit stops after so many steps for each atom that it may take.
const REVISITS: usize = 1000;
/// It also stops at a squared correlation that is only rounding.
const NEGLIGIBLE: f64 = 1e-24;
/// With no limit given, a code has one atom for so many values of a signal, as in scikit-learn.
const VALUES_PER_ATOM: usize = 10;

/// Which atom [`omp`] takes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// The one that lowers the residual most: order-recursive matching pursuit (Cotter et al. 1999).
    #[default]
    Residual,
    /// The one that correlates most with the residual (Pati, Rezaiifar and Krishnaprasad 1993).
    Correlation,
}

/// When a pursuit stops: at whichever limit comes first, or when no atom lowers the residual.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PursuitOptions {
    /// The most atoms for a signal. If neither limit is set, a tenth of its values.
    pub nonzeros: Option<usize>,
    /// The length of a residual that is small enough, in the signals' units.
    pub max_residual: Option<f64>,
    /// For [`omp`], which atom is next.
    pub selection: Selection,
}

impl PursuitOptions {
    /// The most atoms, for a dictionary of this shape.
    pub(super) fn most(&self, [atoms, length]: [usize; 2]) -> Result<usize> {
        ensure!(self.nonzeros != Some(0), "the number of non-zeros must be at least 1");
        ensure!(self.max_residual.is_none_or(|bound| bound >= 0.0), "the bound on the residual must not be negative");
        Ok(self
            .nonzeros
            .unwrap_or(if self.max_residual.is_some() { atoms } else { (length / VALUES_PER_ATOM).max(1) })
            .min(atoms))
    }

    /// The squared residual at which the unit form of a signal is done.
    pub(super) fn enough<T>(&self, signal: &Signal<T>) -> f64 {
        self.max_residual.map_or(f64::NEG_INFINITY, |bound| (bound / signal.length).powi(2))
    }
}

/// Orthogonal matching pursuit: takes one atom at a time, and fits the signal by least squares on all taken.
///
/// An atom that those taken already span is skipped. k atoms of K cost O(k²K) for a signal, beside its correlations.
///
/// # Errors
/// If the signals and the atoms differ in length, or a limit cannot be used.
pub fn omp<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    options: &PursuitOptions,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let most = options.most(dictionary.shape())?;
    let steps = if options.nonzeros.is_some() { most } else { most.min(dictionary.shape()[1] / 4 + 1) };
    Job::<T, T>::new(signals, dictionary, steps)?.run(observer, |greedy: &mut Greedy<T>, signal, code| {
        greedy.pursue(signal, most, options, code);
        Ok(())
    })
}

/// Matching pursuit (Mallat and Zhang 1993): takes the atom that correlates most out of the residual, again and again.
///
/// It may return to an atom. It stops before it would take one more than `nonzeros`.
///
/// # Errors
/// As [`omp`].
pub fn matching_pursuit<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    options: &PursuitOptions,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let most = options.most(dictionary.shape())?;
    let cap = REVISITS * most.min(dictionary.shape()[1]);
    let job = Job::<T, f64>::new(signals, dictionary, most.min(dictionary.shape()[1]))?;
    job.run(observer, |greedy: &mut Greedy<f64>, signal, code| {
        *code = Code::default();
        vectorized(
            #[inline(always)]
            || {
                greedy.start(signal, Selection::Correlation);
                while let Some((atom, score)) = greedy.choose(0).filter(|_| greedy.left > options.enough(signal)) {
                    let place = code.atoms.iter().position(|&own| own == atom).unwrap_or(code.atoms.len());
                    code.capped = code.steps == cap;
                    if code.capped || place == most || score < NEGLIGIBLE {
                        break;
                    }
                    if place == code.atoms.len() {
                        code.atoms.push(atom);
                        code.weights.push(0.0);
                    }
                    code.weights[place] += greedy.deflate(signal, atom);
                    code.steps += 1;
                }
            },
        );
        Ok(())
    })
}
