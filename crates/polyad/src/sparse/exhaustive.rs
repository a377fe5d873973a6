//! The sparsest code, by trying every subset of the atoms.

use polyad_linalg::Real;
use polyad_linalg::fused::vectorized;

use super::batch::{Code, Job, Signal};
use super::dictionary::dependence;
use super::greedy::Greedy;
use super::{Coded, Dictionary, PursuitOptions, Selection};
use crate::error::ensure;
use crate::sensing::subsets;
use crate::solve::Observer;
use crate::{Observed, Result};

/// The most subsets that are tried for one signal.
const MOST_SUBSETS: f64 = 1e7;
/// A signal of unit length is explained if its residual is within so many ε or, in double precision, within this.
const ROUNDINGS: f64 = 8.0;
const EXACT: f64 = 1e-12;

/// The fewest atoms, up to `nonzeros`, that explain each signal within `max_residual`; or else the best so many.
///
/// # Errors
/// If there are over 10⁷ subsets of that size; and as [`omp`](super::omp).
pub fn sparsest<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    options: &PursuitOptions,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let [atoms, length] = dictionary.shape();
    let most = options.most([atoms, length])?.min(length);
    let work = subsets(atoms, most.min(atoms / 2));
    ensure!(
        work <= MOST_SUBSETS,
        "there are {work:.1e} subsets of up to {most} of {atoms} atoms, and the limit is {MOST_SUBSETS:.0e}; use omp or basis_pursuit, \
         which find the sparsest code if it has fewer non-zeros than (1 + 1/coherence)/2"
    );
    Job::<T, f64>::new(signals, dictionary, most.max(work.sqrt() as usize))?.run(
        observer,
        |stack: &mut Vec<Greedy<f64>>, signal, code| {
            stack.resize_with(most + 1, Greedy::default);
            stack[0].start(signal, Selection::Residual);
            let enough = options.enough(signal).max((ROUNDINGS * T::EPSILON).max(EXACT).powi(2));
            let mut best = stack[0].clone();
            for size in 1..=most {
                if best.is_done(signal, enough) {
                    break;
                }
                search(&mut stack[..=size], signal, atoms, &mut best);
            }
            *code = Code::default();
            best.solve(code);
            Ok(())
        },
    )
}

/// Extends the first fit of `stack` by one atom for each of the others, in every way, and keeps the best fit.
fn search(stack: &mut [Greedy<f64>], signal: &Signal<f64>, atoms: usize, best: &mut Greedy<f64>) {
    let [fit, rest @ ..] = stack else { return };
    let first = fit.atoms.last().map_or(0, |last| last + 1);
    let extend = |next: &mut Greedy<f64>, atom: usize| {
        next.copy(fit);
        vectorized(
            #[inline(always)]
            || next.take(signal, atom),
        );
    };
    if rest.len() == 1 {
        // The best last atom is known without trying each.
        if let Some((atom, _)) = fit.choose(first).filter(|&(_, gain)| fit.left - gain < best.left) {
            extend(best, atom);
        }
        return;
    }
    for atom in (first..atoms).filter(|&atom| fit.distance(atom) > dependence::<f64>()) {
        extend(&mut rest[0], atom);
        search(rest, signal, atoms, best);
    }
}
