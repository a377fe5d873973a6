//! Running a solver over many signals, a batch at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array2, ArrayViewMut2, Axis};
use polyad_linalg::fused::{dot, vectorized};
use polyad_linalg::{Real, multiply, threads, zeros};

use super::Dictionary;
use super::dictionary::{Geometry, normalize};
use crate::error::{ensure, ensure_room};
use crate::solve::{Observer, Progress, Report, Stop, Warning, check};
use crate::{Error, Observed, Result};

/// A residual may pass its bound by this share of the signal's length, which covers single precision, with no warning.
const SLACK: f64 = 1e-5;
/// The most operations in a batch, so that it can be cancelled soon, and the most correlations, which fit the cache.
const BATCH_OPERATIONS: usize = 1 << 29;
const BATCH_CORRELATIONS: usize = 1 << 18;
/// The fewest batches, so that threads can share them, and the most signals in one.
const FEWEST_BATCHES: usize = 8;
const LARGEST_BATCH: usize = 192;

/// The codes of some signals.
#[derive(Clone, Debug, PartialEq)]
pub struct Coded<T> {
    /// Signals × atoms. NaN for a signal with nothing observed.
    pub codes: Array2<T>,
    /// The error of all the signals together, and the most steps that one took.
    pub report: Report,
}

/// The mix of unit atoms that a solver found for a signal of unit length.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub atoms: Vec<usize>,
    pub weights: Vec<f64>,
    /// The squared residual, if the solver knows it well.
    pub left: Option<f64>,
    pub steps: usize,
    /// Whether the solver stopped at its cap.
    pub capped: bool,
}

impl Code {
    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        self.atoms.iter().copied().zip(self.weights.iter().copied())
    }
}

/// Some signals at unit length, with zero in their holes.
pub struct Batch<'a, T> {
    pub geometry: Geometry<'a, T>,
    pub signals: Array2<T>,
    /// One at each observed value, if any signal has a hole.
    pub seen: Option<Array2<T>>,
    /// The length that each had, and its number of holes.
    pub lengths: Vec<f64>,
    pub holes: Vec<usize>,
    /// Signals × unit atoms.
    pub correlations: Array2<T>,
}

/// One signal of a batch.
pub struct Signal<'a, T> {
    pub geometry: Geometry<'a, T>,
    pub values: &'a [T],
    pub correlations: &'a [T],
    pub length: f64,
}

impl<T: Real> Signal<'_, T> {
    /// Writes the residual of the unit signal, and returns its squared length.
    #[inline(always)]
    pub fn residual(&self, code: &Code, out: &mut [T]) -> f64 {
        self.geometry.mix(code.entries(), out);
        out.iter_mut().zip(self.values).for_each(|(out, &value)| *out = value - *out);
        dot(out, out)
    }
}

impl<'a, T: Real> Batch<'a, T> {
    /// `signals` has NaN in its holes.
    pub fn new(mut signals: Array2<T>, dictionary: &Dictionary, geometry: Geometry<'a, T>) -> Self {
        let holes: Vec<usize> =
            signals.outer_iter().map(|row| row.fold(0, |holes, value| holes + usize::from(value.is_nan()))).collect();
        let seen =
            holes.iter().any(|&holes| holes > 0).then(|| signals.mapv(|value| T::of(f64::from(!value.is_nan()))));
        let lengths =
            signals.outer_iter_mut().map(|row| normalize(row.into_slice().expect("rows are contiguous"))).collect();
        Self {
            correlations: multiply(&signals, &dictionary.units().atoms.t()),
            geometry,
            signals,
            seen,
            lengths,
            holes,
        }
    }

    pub fn signal(&self, position: usize) -> Signal<'_, T> {
        let seen = self.seen.as_ref().filter(|_| self.holes[position] > 0).map(|seen| row(seen, position));
        let values = row(&self.signals, position);
        let correlations = row(&self.correlations, position);
        Signal { geometry: self.geometry.over(seen), values, correlations, length: self.lengths[position] }
    }
}

#[inline(always)]
pub fn row<T>(rows: &Array2<T>, position: usize) -> &[T] {
    rows.row(position).to_slice().expect("rows are contiguous")
}

/// What is known of the signals coded so far.
#[derive(Default)]
pub struct Tally {
    /// Σ (residual / the norm of all signals)².
    left: f64,
    steps: usize,
    capped: bool,
    /// The signals whose residual is over its bound.
    unexplained: usize,
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.left += other.left;
        self.unexplained += other.unexplained;
        self.steps = self.steps.max(other.steps);
        self.capped |= other.capped;
    }
}

/// The coding of one array of signals, in the precision `U`.
pub struct Job<'a, T, U> {
    data: &'a Observed<'a, T>,
    dictionary: &'a Dictionary,
    geometry: Geometry<'a, U>,
    /// About how many atoms a signal will take.
    steps: usize,
    /// The residual that the solver promises not to pass.
    pub bound: Option<f64>,
}

impl<'a, T: Real, U: Real> Job<'a, T, U> {
    pub fn new(data: &'a Observed<'a, T>, dictionary: &'a Dictionary, steps: usize) -> Result<Self> {
        let (count, length) = data.samples()?;
        let [atoms, values] = dictionary.shape();
        ensure!(length == values, "a signal has {length} values, but an atom has {values}; signals and atoms are rows");
        ensure_room::<T>("the codes", &[count, atoms])?;
        let complete = data.counts()[0].iter().filter(|&&observed| observed == length).count();
        Ok(Self { data, dictionary, geometry: dictionary.geometry(complete.saturating_mul(steps)), steps, bound: None })
    }

    pub fn batch(&self, signals: Range<usize>) -> Batch<'a, U> {
        Batch::new(self.data.rows(signals, U::of), self.dictionary, self.geometry)
    }

    /// Writes the codes of a batch, which `solve` gives one by one, in the units of the signals and of the atoms.
    #[inline(always)]
    pub fn write(
        &self,
        batch: &Batch<U>,
        mut out: ArrayViewMut2<T>,
        mut solve: impl FnMut(usize, &mut Code) -> Result<()>,
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        let mut code = Code::default();
        let mut residual = vec![U::zero(); self.geometry.length];
        for (position, mut out) in out.outer_iter_mut().enumerate() {
            let signal = batch.signal(position);
            if batch.holes[position] == self.geometry.length {
                out.fill(T::nan());
            }
            if signal.length == 0.0 {
                continue;
            }
            solve(position, &mut code)?;
            for (atom, weight) in code.entries().filter(|&(_, weight)| weight != 0.0) {
                out[atom] = T::of(weight * (signal.length / self.dictionary.lengths[atom]));
                if !out[atom].is_finite() {
                    return Err(Error::Overflow);
                }
            }
            let left = if let Some(left) = code.left { left } else { signal.residual(&code, &mut residual) }.sqrt()
                * signal.length;
            let unexplained = self.bound.is_some_and(|bound| left > bound + SLACK * signal.length).into();
            tally.merge(&Tally {
                left: (left / self.data.norm()).powi(2),
                steps: code.steps,
                capped: code.capped,
                unexplained,
            });
        }
        Ok(tally)
    }

    pub fn blank(&self) -> Array2<T> {
        zeros((self.data.shape()[0], self.dictionary.shape()[0]))
    }

    pub fn finish(&self, codes: Array2<T>, tally: &Tally) -> Coded<T> {
        let mut report = Report { iterations: tally.steps, relative_error: tally.left.sqrt(), ..Report::default() };
        if tally.capped {
            report.stop = Stop::IterationLimit;
            report.warnings.push(Warning::IterationLimit { iterations: tally.steps });
        }
        let empty = self.data.empty_slices(0);
        report.warnings.extend((!empty.is_empty()).then_some(Warning::EmptySlices { mode: 0, indices: empty }));
        report.warnings.extend((tally.unexplained > 0).then_some(Warning::Unexplained { count: tally.unexplained }));
        Coded { codes, report }
    }

    /// Codes each signal on its own, on all threads. A thread keeps one `S` as its scratch space for a batch.
    pub fn run<S: Default>(
        &self,
        observer: &mut dyn Observer,
        solve: impl Fn(&mut S, &Signal<U>, &mut Code) -> Result<()> + Sync,
    ) -> Result<Coded<T>> {
        let count = self.data.shape()[0];
        let finished = AtomicUsize::new(0);
        let mut codes = self.blank();
        let size = batch_size(count, self.geometry.count, self.steps);
        let batch = |(out, start): (ArrayViewMut2<T>, usize)| {
            let batch = self.batch(start..start + out.nrows());
            let mut scratch = S::default();
            finished.fetch_add(out.nrows(), Ordering::Relaxed);
            vectorized(
                #[inline(always)]
                || self.write(&batch, out, |position, code| solve(&mut scratch, &batch.signal(position), code)),
            )
        };
        let mut proceed = || {
            observer.progress(Progress { stage: "coding", done: finished.load(Ordering::Relaxed), total: Some(count) });
            check(observer)
        };
        let mut total = Ok(Tally::default());
        let merge = |tally: Result<Tally>| match (&mut total, tally) {
            (Ok(total), Ok(tally)) => total.merge(&tally),
            (Ok(_), failure) => total = failure,
            (Err(_), _) => {}
        };
        threads::map_merge(
            codes.axis_chunks_iter_mut(Axis(0), size).zip((0..count).step_by(size)),
            batch,
            merge,
            &mut proceed,
        )?;
        Ok(self.finish(codes, &total?))
    }
}

/// Enough signals for their correlations to be one quick product, and few enough to share out and to cancel between.
pub fn batch_size(signals: usize, atoms: usize, steps: usize) -> usize {
    (BATCH_OPERATIONS / atoms.saturating_mul(steps.saturating_mul(steps)).max(1))
        .min(BATCH_CORRELATIONS / atoms)
        .min(signals.div_ceil(FEWEST_BATCHES))
        .clamp(1, LARGEST_BATCH)
}
