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

/// Picard's defaults: the past steps that L-BFGS remembers, the steps that a line search tries, and the floor under the
/// curvature of a pair of signals.
const MEMORY: usize = 7;
const LINE_SEARCH_STEPS: usize = 10;
const LEAST_CURVATURE: f64 = 0.01;
/// FastICA goes on while each step raises the contrast by this factor. Empirical.
const LEAST_GAIN: f64 = 1.002;
/// The defaults of the stopping rule.
const TOLERANCE: f64 = 1e-5;
const ITERATIONS: usize = 2000;
/// About the rounding of the loss and of the gradient, which are summed from single precision.
const LOSS_ROUNDING: f64 = 1e-7;
const GRADIENT_ROUNDING: f64 = 2e-7;
/// A direction is constant if its variance is under this share of the signals' mean square.
const CONSTANT: f64 = 1e-8;
/// The observations that a thread takes at a time.
const BATCH: usize = 768;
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
        let size: usize = rotation.nrows();
        let narrow: Array2<f32> = cast(&rotation);
        let block = |signals: ArrayView2<f32>| {
            let mut scores = multiply(&narrow, &signals.t());
            let sums =
                scores.rows_mut().into_iter().map(|row| fused::tanh_and_sums(row.into_slice().expect("just made")));
            (sums.collect::<Vec<_>>(), multiply(&scores, &signals))
        };
        let mut contrasts = Array1::from_elem(size, -NORMAL);
        let mut moments = Array2::<f64>::zeros((size, size));
        let mut slopes = Array1::<f64>::ones(size);
        let share = (signals.nrows() as f64).recip();
        let merge = |(sums, products): (Vec<[f64; 2]>, Array2<f32>)| {
            moments.zip_mut_with(&products, |mean, &product| *mean += share * f64::from(product));
            for (signal, [contrast, squares]) in sums.into_iter().enumerate() {
                contrasts[signal] += share * contrast;
                slopes[signal] -= share * squares;
            }
        };
        threads::map_merge(signals.axis_chunks_iter(Axis(0), BATCH), block, merge, &mut || check(observer))?;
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

    /// The retraction: the rotation times the Cayley transform of a skew-symmetric `step`.
    fn retracted(&self, step: &Array2<f64>) -> Result<Array2<f64>> {
        let half = Array2::<f64>::eye(step.nrows()) + step / 2.0;
        let mut turn = multiply(&half, &half);
        Cholesky::ridged(&gram(&half), 0.0)?.solve_rows(turn.view_mut());
        Ok(multiply(&turn, &self.rotation))
    }

    /// The two-loop recursion, on the curvature that independent signals would have.
    fn direction(&self, memory: &VecDeque<[Array2<f64>; 2]>) -> Array2<f64> {
        let inner = |a: &Array2<f64>, b: &Array2<f64>| (a * b).sum();
        let mut direction = -self.gradient();
        let mut shares = Vec::new();
        for [step, change] in memory.iter().rev() {
            shares.push(inner(step, &direction) / inner(step, change));
            direction.scaled_add(-shares[shares.len() - 1], change);
        }
        let curvature = |signal: usize| self.moments[[signal, signal]].abs();
        direction
            .indexed_iter_mut()
            .for_each(|((a, b), value)| *value /= (0.5 * (curvature(a) + curvature(b))).max(LEAST_CURVATURE));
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
    let mut fast_ica = true;
    let mut memory = VecDeque::new();
    let report = stopping.iterate(ITERATIONS, observer, |observer| {
        let mut stuck = false;
        if fast_ica {
            let next = Point::new(signals, point.fixed_point()?, observer)?;
            let before = point.contrasts.abs().sum();
            let after = next.contrasts.abs().sum();
            fast_ica = after > LEAST_GAIN * before;
            if after > before {
                point = next;
            }
        } else {
            let signs = point.signs();
            let mut step = point.direction(&memory);
            let mut found = None;
            for _ in 0..LINE_SEARCH_STEPS {
                let next = Point::new(signals, point.retracted(&step)?, observer)?;
                // Near the end, the loss changes by less than its rounding.
                if signs.dot(&(&next.contrasts - &point.contrasts)) < LOSS_ROUNDING {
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
        Ok(Step { error, converged: stuck || error <= stopping.tolerance.unwrap_or(TOLERANCE).max(GRADIENT_ROUNDING) })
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
    let floor = CONSTANT * signals.pow2().sum() / signals.len() as f64;
    let rank = values.iter().filter(|&&value| value > floor).count();
    let mut basis = &vectors * &column_signs(vectors.view());
    let mut report = Report::default();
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

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::tensor::norm;

    #[test]
    fn the_retraction_is_a_rotation_that_follows_the_step_to_first_order() {
        let point = Point { rotation: Array2::eye(3), contrasts: Array1::zeros(3), moments: Array2::zeros((3, 3)) };
        let step = array![[0.0, 1.0, -2.0], [-1.0, 0.0, 3.0], [2.0, -3.0, 0.0]];
        assert!(norm(&(gram(&point.retracted(&step).unwrap()) - &point.rotation)) < 1e-12);
        let short = step * 1e-4;
        assert!(norm(&(point.retracted(&short).unwrap() - &point.rotation - &short)) < norm(&short).powi(2));
    }
}
