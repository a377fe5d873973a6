//! Greedy pursuits.

use std::array;

use polyad_linalg::Real;
use polyad_linalg::fused::vectorized;
use serde::{Deserialize, Serialize};

use super::batch::{Code, Job, Signal};
use super::dictionary::{RUN, dependence};
use super::{Coded, Dictionary};
use crate::error::ensure;
use crate::solve::Observer;
use crate::{Observed, Result};

/// Matching pursuit stops after so many steps for each atom that it may take.
const REVISITS: usize = 1000;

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
        Ok(self.nonzeros.unwrap_or(if self.max_residual.is_some() { atoms } else { (length / 10).max(1) }).min(atoms))
    }

    /// The squared residual at which the unit form of a signal is done.
    pub(super) fn enough<T>(&self, signal: &Signal<T>) -> f64 {
        self.max_residual.map_or(f64::NEG_INFINITY, |bound| (bound / signal.length).powi(2))
    }
}

/// The least-squares fit of a signal by a growing list of atoms, kept as every atom's view of it.
#[derive(Clone, Default)]
pub struct Greedy<T> {
    /// Each atom's inner product with the residual, and its squared distance from the span of those taken.
    pub correlations: Vec<T>,
    pub distances: Vec<T>,
    /// For each atom taken, the inner products of all atoms with the new direction that it adds.
    pub directions: Vec<T>,
    pub atoms: Vec<usize>,
    /// The signal's part along each of those directions, and the squared length of the rest.
    pub parts: Vec<f64>,
    pub left: f64,
    /// About the rounding of a correlation.
    noise: f64,
    squares: Vec<T>,
    scratch: Vec<T>,
}

/// The position and the size of the highest correlation² / scale among the atoms whose distance is above `floor`.
#[inline(always)]
pub fn highest<T: Real>(correlations: &[T], scales: &[T], distances: &[T], floor: T) -> (usize, f64) {
    const LANES: usize = RUN / 2;
    let (mut best, mut places, mut place) = ([T::zero(); LANES], [T::zero(); LANES], T::zero());
    for ((c, scales), distances) in correlations
        .as_chunks::<LANES>()
        .0
        .iter()
        .zip(scales.as_chunks::<LANES>().0)
        .zip(distances.as_chunks::<LANES>().0)
    {
        for lane in 0..LANES {
            let score = c[lane] * c[lane] / scales[lane];
            let better = (distances[lane] > floor) & (score > best[lane]);
            (best[lane], places[lane]) =
                (if better { score } else { best[lane] }, if better { place } else { places[lane] });
        }
        place += T::one();
    }
    // Of equal scores the first wins, so a repeated atom does not change the code.
    let candidates = (0..LANES).map(|lane| (places[lane].wide() as usize * LANES + lane, best[lane].wide()));
    candidates.fold((0, 0.0), |top, own| if own.1 > top.1 || own.1 == top.1 && own.0 < top.0 { own } else { top })
}

impl<T: Real> Greedy<T> {
    #[inline(always)]
    pub fn start(&mut self, signal: &Signal<T>) {
        signal.correlations.clone_into(&mut self.correlations);
        signal.geometry.squares(&mut self.squares);
        self.distances.clone_from(&self.squares);
        self.atoms.clear();
        self.parts.clear();
        (self.left, self.noise) = (1.0, 4.0 * T::EPSILON);
    }

    /// Becomes `other`, in the memory that it has.
    pub fn copy(&mut self, other: &Self) {
        self.correlations.clone_from(&other.correlations);
        self.distances.clone_from(&other.distances);
        self.directions.clone_from(&other.directions);
        self.atoms.clone_from(&other.atoms);
        self.parts.clone_from(&other.parts);
        (self.left, self.noise) = (other.left, other.noise);
    }

    /// The best of the atoms from the run of `first` on, unless none lowers the residual by more than rounding.
    #[inline(always)]
    pub fn choose(&self, selection: Selection, first: usize) -> Option<usize> {
        let (scales, first) =
            (if selection == Selection::Residual { &self.distances } else { &self.squares }, first / RUN * RUN);
        let (atom, score) =
            highest(&self.correlations[first..], &scales[first..], &self.distances[first..], T::of(dependence::<T>()));
        (score > 0.0 && self.correlations[first + atom].wide().abs() > self.noise).then_some(first + atom)
    }

    #[inline(always)]
    pub fn take(&mut self, signal: &Signal<T>, atom: usize) {
        let (count, depth) = (self.correlations.len(), self.atoms.len());
        if self.directions.len() < (depth + 1) * count {
            self.directions.resize((depth + 1) * count, T::zero());
        }
        let gain = self.distances[atom].wide().sqrt().recip();
        let part = self.correlations[atom].wide() * gain;
        let (earlier, own) = self.directions.split_at_mut(depth * count);
        let row = signal.geometry.row(atom, &mut self.scratch).as_chunks::<RUN>().0;
        let state = self.correlations.as_chunks_mut::<RUN>().0.iter_mut().zip(self.distances.as_chunks_mut::<RUN>().0);
        let (narrow_gain, narrow_part) = (T::of(gain), T::of(part));
        for (run, ((row, own), (correlations, distances))) in
            row.iter().zip(own.as_chunks_mut::<RUN>().0).zip(state).enumerate()
        {
            let mut products = *row;
            for direction in earlier.chunks_exact(count) {
                let (share, along) = (direction[atom], &direction.as_chunks::<RUN>().0[run]);
                products = array::from_fn(|lane| products[lane] - share * along[lane]);
            }
            for lane in 0..RUN {
                own[lane] = products[lane] * narrow_gain;
                correlations[lane] -= narrow_part * own[lane];
                distances[lane] -= own[lane] * own[lane];
            }
        }
        self.distances[atom] = T::zero();
        (self.left, self.noise) = (self.left - part * part, self.noise + 4.0 * T::EPSILON * part.abs() * gain);
        self.atoms.push(atom);
        self.parts.push(part);
    }

    /// The weights of the atoms taken.
    #[inline(always)]
    pub fn solve(&self, code: &mut Code) {
        code.atoms.clone_from(&self.atoms);
        code.weights.clone_from(&self.parts);
        code.steps = self.atoms.len();
        for (depth, direction) in
            self.directions.chunks_exact(self.correlations.len()).enumerate().take(code.steps).rev()
        {
            let later: f64 = code.entries().skip(depth + 1).map(|(atom, weight)| direction[atom].wide() * weight).sum();
            code.weights[depth] = (code.weights[depth] - later) / direction[self.atoms[depth]].wide();
        }
    }

    /// Whether the squared residual is within `enough`. The running figure is a difference, so near zero the residual
    /// itself is taken.
    #[inline(always)]
    pub fn is_done(&self, signal: &Signal<T>, enough: f64) -> bool {
        if (self.left - enough).abs() > 16.0 * self.noise {
            return self.left <= enough;
        }
        let mut code = Code::default();
        self.solve(&mut code);
        signal.residual(&code, &mut vec![T::zero(); signal.values.len()]) <= enough
    }

    /// Orthogonal matching pursuit of one signal.
    pub fn pursue(&mut self, signal: &Signal<T>, most: usize, options: &PursuitOptions, code: &mut Code) {
        let enough = options.enough(signal);
        vectorized(
            #[inline(always)]
            || {
                self.start(signal);
                while self.atoms.len() < most.min(signal.values.len()) && !self.is_done(signal, enough) {
                    let Some(atom) = self.choose(options.selection, 0) else { break };
                    self.take(signal, atom);
                }
                self.solve(code);
            },
        );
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
    Job::<T, f64>::new(signals, dictionary, most.min(dictionary.shape()[1]))?.run(
        observer,
        |state: &mut Greedy<f64>, signal, code| {
            let (enough, Code { atoms, weights, steps, capped }) = (options.enough(signal), code);
            (*atoms, *weights, *steps, *capped) = (Vec::new(), Vec::new(), 0, false);
            vectorized(
                #[inline(always)]
                || {
                    state.start(signal);
                    while let Some(atom) = state.choose(Selection::Correlation, 0).filter(|_| state.left > enough) {
                        let (weight, place) =
                            (state.correlations[atom] / state.squares[atom], atoms.iter().position(|&own| own == atom));
                        *capped = *steps == cap;
                        match place {
                            _ if *capped || state.correlations[atom].abs() < 1e-12 => break,
                            None if atoms.len() == most => break,
                            None => {
                                atoms.push(atom);
                                weights.push(weight);
                            }
                            Some(place) => weights[place] += weight,
                        }
                        (state.left, *steps) = (state.left - weight * state.correlations[atom], *steps + 1);
                        signal.geometry.add_products([(atom, -weight)].into_iter(), &mut state.correlations);
                    }
                },
            );
            Ok(())
        },
    )
}
