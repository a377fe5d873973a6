//! The least-squares fit of a signal by a growing list of atoms, kept as each atom's correlation and distance.

use std::array;

use polyad_linalg::Real;
use polyad_linalg::fused::vectorized;

use super::batch::{Code, Signal};
use super::dictionary::{RUN, dependence};
use super::{PursuitOptions, Selection};

/// Directions whose values for one run of atoms lie side by side in memory.
const STACK: usize = 8;
/// Runs of a row of the table that are prefetched.
const AHEAD: usize = 6;
/// The running squared residual is reported only if it is so many times its rounding, and so has eight digits.
const ACCURATE: f64 = 1e8;
/// Within so many roundings of its limit, it is computed afresh.
const DOUBTFUL: f64 = 16.0;

/// One value for each atom of a run.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Run<T>([T; RUN]);

#[derive(Clone, Copy)]
struct View<T> {
    /// Each atom's inner product with the residual, and its squared distance from the span of those taken.
    correlations: Run<T>,
    distances: Run<T>,
    squares: Run<T>,
    /// How good a choice it is; zero if it is spanned.
    scores: Run<T>,
}

impl<T: Real> View<T> {
    /// One bit for each atom whose score is at least `bar`.
    #[inline(always)]
    fn reaching(&self, bar: T) -> u32 {
        let mut hits = 0;
        for (lane, &score) in self.scores.0.iter().enumerate() {
            hits |= u32::from(score >= bar) << lane;
        }
        hits
    }

    #[inline(always)]
    fn rescore(&mut self, selection: Selection, floor: T) {
        let scales = if selection == Selection::Residual { self.distances.0 } else { self.squares.0 };
        for (lane, scale) in scales.into_iter().enumerate() {
            let score = self.correlations.0[lane] * self.correlations.0[lane] / scale;
            self.scores.0[lane] = if self.distances.0[lane] > floor { score } else { T::zero() };
        }
    }
}

#[derive(Clone, Default)]
pub struct Greedy<T> {
    views: Vec<View<T>>,
    /// For each atom taken, the inner products of all atoms with the new direction that it adds.
    directions: Vec<[Run<T>; STACK]>,
    pub atoms: Vec<usize>,
    /// The signal's part along each of those directions, and the squared length of the rest.
    parts: Vec<f64>,
    pub left: f64,
    /// About the rounding of a correlation.
    noise: f64,
    selection: Selection,
    shares: Vec<T>,
    scratch: Vec<T>,
}

#[inline(always)]
fn larger<T: Real>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

impl<T: Real> Greedy<T> {
    #[inline(always)]
    pub fn start(&mut self, signal: &Signal<T>, selection: Selection) {
        signal.geometry.squares(&mut self.scratch);
        let blank = Run([T::zero(); RUN]);
        self.views.resize(
            signal.geometry.count / RUN,
            View { correlations: blank, distances: blank, squares: blank, scores: blank },
        );
        let runs = signal.correlations.as_chunks::<RUN>().0.iter().zip(self.scratch.as_chunks::<RUN>().0);
        for (view, (&correlations, &squares)) in self.views.iter_mut().zip(runs) {
            view.correlations.0 = correlations;
            view.distances.0 = squares;
            view.squares.0 = squares;
            view.rescore(selection, T::of(dependence::<T>()));
        }
        self.atoms.clear();
        self.parts.clear();
        self.left = 1.0;
        self.noise = 4.0 * T::EPSILON;
        self.selection = selection;
    }

    /// Copies `other`, without allocating.
    pub fn copy(&mut self, other: &Self) {
        self.views.clone_from(&other.views);
        self.directions.clone_from(&other.directions);
        self.atoms.clone_from(&other.atoms);
        self.parts.clone_from(&other.parts);
        self.left = other.left;
        self.noise = other.noise;
        self.selection = other.selection;
    }

    #[inline(always)]
    fn correlation(&self, atom: usize) -> f64 {
        self.views[atom / RUN].correlations.0[atom % RUN].wide()
    }

    #[inline(always)]
    pub fn distance(&self, atom: usize) -> f64 {
        self.views[atom / RUN].distances.0[atom % RUN].wide()
    }

    #[inline(always)]
    fn direction(&self, depth: usize, atom: usize) -> T {
        self.directions[depth / STACK * self.views.len() + atom / RUN][depth % STACK].0[atom % RUN]
    }

    /// The first of the best atoms from the run of `first` on, and its score, unless its correlation is only rounding.
    #[inline(always)]
    pub fn choose(&self, first: usize) -> Option<(usize, f64)> {
        let views = &self.views[first / RUN..];
        let mut best = [T::zero(); RUN];
        for view in views {
            best = array::from_fn(|lane| larger(view.scores.0[lane], best[lane]));
        }
        let best: [T; RUN / 4] = array::from_fn(|k| {
            larger(larger(best[k], best[k + RUN / 4]), larger(best[k + RUN / 2], best[k + 3 * RUN / 4]))
        });
        let best = best.into_iter().fold(T::zero(), larger);
        for (run, view) in (first / RUN..).zip(views) {
            let hits = view.reaching(best);
            if hits != 0 {
                let atom = run * RUN + hits.trailing_zeros() as usize;
                return (best > T::zero() && self.correlation(atom).abs() > self.noise).then_some((atom, best.wide()));
            }
        }
        None
    }

    #[inline(always)]
    pub fn take(&mut self, signal: &Signal<T>, atom: usize) {
        let runs = self.views.len();
        let depth = self.atoms.len();
        if self.directions.len() < (depth / STACK + 1) * runs {
            self.directions.resize((depth / STACK + 1) * runs, [Run([T::zero(); RUN]); STACK]);
        }
        self.shares.clear();
        for earlier in 0..depth {
            self.shares.push(self.direction(earlier, atom));
        }
        let gain = self.distance(atom).sqrt().recip();
        let part = self.correlation(atom) * gain;
        let narrow_gain = T::of(gain);
        let narrow_part = T::of(part);
        let floor = T::of(dependence::<T>());
        self.views[atom / RUN].distances.0[atom % RUN] = T::zero();
        let rows = signal.geometry.row(atom, &mut self.scratch).as_chunks::<RUN>().0;
        for (run, (row, view)) in rows.iter().zip(&mut self.views).enumerate() {
            rows.get(run + AHEAD).into_iter().for_each(|row| polyad_linalg::prefetch(row));
            let mut own = *row;
            for (stack, shares) in self.shares.chunks(STACK).enumerate() {
                for (along, &share) in self.directions[stack * runs + run].iter().zip(shares) {
                    for (own, along) in own.iter_mut().zip(along.0) {
                        *own -= share * along;
                    }
                }
            }
            for (lane, own) in own.iter_mut().enumerate() {
                *own *= narrow_gain;
                view.correlations.0[lane] -= narrow_part * *own;
                view.distances.0[lane] -= *own * *own;
            }
            self.directions[depth / STACK * runs + run][depth % STACK].0 = own;
            view.rescore(self.selection, floor);
        }
        self.left -= part * part;
        self.noise += 4.0 * T::EPSILON * part.abs() * gain;
        self.atoms.push(atom);
        self.parts.push(part);
    }

    /// Takes an atom's own part out of the residual, as matching pursuit does, and returns its weight.
    #[inline(always)]
    pub fn deflate(&mut self, signal: &Signal<T>, atom: usize) -> f64 {
        let weight = self.correlation(atom) / self.distance(atom);
        self.left -= weight * self.correlation(atom);
        for (row, view) in signal.geometry.row(atom, &mut self.scratch).as_chunks::<RUN>().0.iter().zip(&mut self.views)
        {
            view.correlations
                .0
                .iter_mut()
                .zip(row)
                .for_each(|(correlation, &product)| *correlation -= T::of(weight) * product);
            view.rescore(self.selection, T::of(dependence::<T>()));
        }
        weight
    }

    /// The weights of the atoms taken.
    #[inline(always)]
    pub fn solve(&self, code: &mut Code) {
        code.atoms.clone_from(&self.atoms);
        code.weights.clone_from(&self.parts);
        code.steps = self.atoms.len();
        code.left = Some(self.left).filter(|&left| left > ACCURATE * self.noise);
        for (depth, &atom) in self.atoms.iter().enumerate().rev() {
            let weight = code.weights[depth] / self.direction(depth, atom).wide();
            code.weights[depth] = weight;
            for earlier in 0..depth {
                code.weights[earlier] -= weight * self.direction(earlier, atom).wide();
            }
        }
    }

    /// Whether the squared residual is within `enough`. The running figure is a difference, so near the limit the
    /// residual itself is taken.
    #[inline(always)]
    pub fn is_done(&self, signal: &Signal<T>, enough: f64) -> bool {
        if (self.left - enough).abs() > DOUBTFUL * self.noise {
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
                self.start(signal, options.selection);
                while self.atoms.len() < most.min(signal.values.len()) && !self.is_done(signal, enough) {
                    let Some((atom, _)) = self.choose(0) else { break };
                    self.take(signal, atom);
                }
                self.solve(code);
            },
        );
    }
}
