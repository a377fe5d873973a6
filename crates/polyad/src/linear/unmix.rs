//! The rotation that makes white signals most independent.
//!
//! It maximises how far each signal's mean log cosh is from a normal one's, on either side. FastICA's fixed-point steps
//! (Hyvärinen 1999) are taken while they gain quickly. They can stall on real data, so Picard-O's preconditioned L-BFGS
//! (Ablin, Cardoso and Gramfort 2018) finishes.

use std::collections::VecDeque;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use polyad_linalg::{Cholesky, Spectrum, cast, eigh, fused, gram, multiply, orthonormalize, threads};

use crate::Result;
use crate::solve::random::{Stream, normal, seeded};
use crate::solve::{Observer, Report, Step, Stopping, check};
use crate::tensor::column_signs;

/// Past steps that L-BFGS remembers.
const MEMORY: usize = 7;
/// The mean of log(2 cosh y) for a standard normal y.
const NORMAL: f64 = 1.067_714_4;

/// A rotation, and the means over the signals y that it gives.
struct Point {
    rotation: Array2<f64>,
    /// log(2 cosh y), less that of a normal signal.
    contrasts: Array1<f64>,
    /// tanh(y) yᵀ − diag(tanh′ y). A diagonal entry is negative for a peaked signal and positive for a flat one.
    moments: Array2<f64>,
}

impl Point {
    fn new(signals: ArrayView2<f32>, rotation: Array2<f64>, observer: &mut dyn Observer) -> Result<Self> {
        let (size, narrow): (usize, Array2<f32>) = (rotation.nrows(), cast(&rotation));
        let block = |signals: ArrayView2<f32>| {
            let mut scores = multiply(&narrow, &signals.t());
            let sums =
                scores.rows_mut().into_iter().map(|row| fused::tanh_and_sums(row.into_slice().expect("just made")));
            (sums.collect::<Vec<_>>(), multiply(&scores, &signals))
        };
        let (mut contrasts, mut moments) = (Array1::from_elem(size, -NORMAL), Array2::<f64>::zeros((size, size)));
        let mut slopes = Array1::<f64>::ones(size);
        let share = (signals.nrows() as f64).recip();
        let merge = |(sums, products): (Vec<[f64; 2]>, Array2<f32>)| {
            moments.zip_mut_with(&products, |mean, &product| *mean += share * f64::from(product));
            for (signal, [contrast, squares]) in sums.into_iter().enumerate() {
                contrasts[signal] += share * contrast;
                slopes[signal] -= share * squares;
            }
        };
        threads::map_merge(signals.axis_chunks_iter(Axis(0), 768), block, merge, &mut || check(observer))?;
        Ok(Self { moments: multiply(&moments, &rotation.t()) - Array2::from_diag(&slopes), rotation, contrasts })
    }

    /// One for each signal whose contrast is to be lowered, and minus one for each whose is to be raised.
    fn signs(&self) -> Array1<f64> {
        self.moments.diag().mapv(|moment| if moment < 0.0 { 1.0 } else { -1.0 })
    }

    fn gradient(&self) -> Array2<f64> {
        let signed = &self.moments * &self.signs().insert_axis(Axis(1));
        (&signed - &signed.t()) / 2.0
    }

    /// FastICA's symmetric update.
    fn fixed_point(&self) -> Result<Array2<f64>> {
        let spectrum = eigh(&gram(&self.moments))?;
        let roots = spectrum.values.mapv(|value| value.max(1e-14 * spectrum.values[0] + 1e-200).powf(0.25));
        let turn = multiply(&gram(&(spectrum.vectors / roots)), &self.moments);
        Ok(orthonormalize(&multiply(&turn, &self.rotation).t())?.reversed_axes())
    }

    /// The rotation turned by Cayley's approximation of the exponential of a skew-symmetric `step`.
    fn turned(&self, step: &Array2<f64>) -> Result<Array2<f64>> {
        let half = Array2::<f64>::eye(step.nrows()) + step / 2.0;
        let mut turn = multiply(&half, &half);
        Cholesky::ridged(&gram(&half), 0.0)?.solve_rows(turn.view_mut());
        Ok(multiply(&turn, &self.rotation))
    }

    /// The two-loop recursion, on the curvature that independent signals would have.
    fn direction(&self, memory: &VecDeque<[Array2<f64>; 2]>) -> Array2<f64> {
        let inner = |a: &Array2<f64>, b: &Array2<f64>| (a * b).sum();
        let (mut direction, mut shares) = (-self.gradient(), Vec::new());
        for [step, change] in memory.iter().rev() {
            shares.push(inner(step, &direction) / inner(step, change));
            direction.scaled_add(-shares[shares.len() - 1], change);
        }
        let curvature = |signal: usize| self.moments[[signal, signal]].abs();
        direction
            .indexed_iter_mut()
            .for_each(|((a, b), value)| *value /= (0.5 * (curvature(a) + curvature(b))).max(0.01));
        for ([step, change], share) in memory.iter().zip(shares.into_iter().rev()) {
            let excess = inner(change, &direction) / inner(step, change);
            direction.scaled_add(share - excess, step);
        }
        direction
    }
}

/// The rotation R for which the columns of `signals` · Rᵀ are most independent. `signals` is observations × signals,
/// with zero means and the identity as covariance.
///
/// By default it stops when no entry of the gradient is above 1e-5, or after 2,000 iterations. The history is that entry.
pub fn unmix(
    signals: ArrayView2<f32>,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Array2<f64>, Report)> {
    let start = orthonormalize(&normal((signals.ncols(), signals.ncols()), &mut seeded(seed, Stream::Start)))?;
    let mut point = Point::new(signals, start, observer)?;
    let (mut quick, mut memory) = (true, VecDeque::new());
    let report = stopping.iterate(2000, observer, |observer| {
        let mut stuck = false;
        if quick {
            let next = Point::new(signals, point.fixed_point()?, observer)?;
            let (before, after) = (point.contrasts.abs().sum(), next.contrasts.abs().sum());
            quick = after > 1.002 * before;
            if after > before {
                point = next;
            }
        } else {
            let (signs, mut step, mut found) = (point.signs(), point.direction(&memory), None);
            for _ in 0..10 {
                let next = Point::new(signals, point.turned(&step)?, observer)?;
                // Near the end, the loss changes by less than its rounding.
                if signs.dot(&(&next.contrasts - &point.contrasts)) < 1e-7 {
                    found = Some(next);
                    break;
                }
                step /= 2.0;
            }
            if let Some(next) = found {
                let change = next.gradient() - point.gradient();
                if next.signs() == signs && (&step * &change).sum() > 0.0 {
                    memory.push_back([step, change]);
                    memory.drain(..memory.len().saturating_sub(MEMORY));
                } else {
                    memory.clear();
                }
                point = next;
            } else {
                stuck = std::mem::take(&mut memory).is_empty();
            }
        }
        let error = point.gradient().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        Ok(Step { error, converged: stuck || error <= stopping.tolerance.unwrap_or(1e-5).max(2e-7) })
    })?;
    Ok((point.rotation, report))
}

/// An invertible T for which the columns of `signals` · T are most independent, and of unit length.
///
/// The signals may have any means and covariance. A direction in which they are constant stays a column of its own.
pub fn independent_basis(
    signals: ArrayView2<f64>,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Array2<f64>, Report)> {
    let count = signals.nrows() as f64;
    let centred = &signals - &(signals.sum_axis(Axis(0)) / count);
    let Spectrum { values, vectors } = eigh(&(gram(&centred.t()) / count))?;
    let floor = 1e-8 * signals.pow2().sum() / signals.len() as f64;
    let rank = values.iter().filter(|&&value| value > floor).count();
    let (mut basis, mut report) = (&vectors * &column_signs(vectors.view()), Report::default());
    if rank > 1 {
        let mut whiten = &basis.slice(s![.., ..rank]) / &values.slice(s![..rank]).sqrt();
        if rank == values.len() {
            // Nearly white signals have arbitrary eigenvectors; the symmetric whitening does not depend on them.
            whiten = multiply(&whiten, &basis.t());
        }
        let rotation;
        (rotation, report) = unmix(cast(&multiply(&centred, &whiten)).view(), stopping, seed, observer)?;
        basis.slice_mut(s![.., ..rank]).assign(&multiply(&whiten, &rotation.t()));
    }
    let lengths = multiply(&signals, &basis).pow2().sum_axis(Axis(0)).sqrt();
    Ok((basis / lengths.mapv(|length| if length * length > floor { length } else { 1.0 }), report))
}
