//! Loops over slices that do several things in one sweep, compiled for the widest vectors at hand.
//!
//! NaN marks a hole. Sums run over a fixed number of lanes, so they do not depend on the vector width.

use std::array;

use crate::Real;

const LANES: usize = 16;

/// Runs `work` compiled for this processor. Mark the closure, and all that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

#[inline(always)]
fn total<T: Real>(lanes: [T; LANES]) -> f64 {
    lanes.iter().map(|lane| lane.wide()).sum()
}

/// `value` within ±`limit`. NaN stays NaN.
#[inline(always)]
pub fn clip<T: Real>(value: T, limit: T) -> T {
    let value = if value > limit { limit } else { value };
    if value < -limit { -limit } else { value }
}

/// `value`, or zero for a hole.
#[inline(always)]
pub fn or_zero<T: Real>(value: T) -> T {
    if value.is_nan() { T::zero() } else { value }
}

/// The inner product of two slices.
#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [T::zero(); LANES];
    for (a, b) in a.iter().zip(b) {
        sums = array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    total(sums) + a_rest.iter().zip(b_rest).map(|(&a, &b)| (a * b).wide()).sum::<f64>()
}

/// Adds `factor` · `from` to `to`.
#[inline(always)]
pub fn add_scaled<T: Real>(to: &mut [T], factor: T, from: &[T]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to += factor * from;
    }
}

/// What one sweep learns about the size of some values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Magnitude {
    /// The largest absolute value.
    pub largest: f64,
    /// The Euclidean norm, free of overflow and underflow on the way.
    pub norm: f64,
    /// The number of holes.
    pub holes: usize,
}

/// Measures the values that are not holes.
pub fn magnitude<T: Real>(values: &[T]) -> Magnitude {
    let sweep = |scale: f64| {
        vectorized(
            #[inline(always)]
            || {
                let (mut largest, mut squares, mut holes) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
                let (runs, rest) = values.as_chunks::<LANES>();
                let rest = array::from_fn(|lane| rest.get(lane).copied().unwrap_or_default());
                for runs in [runs, &[rest]] {
                    for run in runs {
                        let sizes: [f64; LANES] = array::from_fn(|lane| or_zero(run[lane].wide()).abs() * scale);
                        holes = array::from_fn(|lane| holes[lane] + if run[lane].is_nan() { 1.0 } else { 0.0 });
                        largest = array::from_fn(
                            |lane| if sizes[lane] > largest[lane] { sizes[lane] } else { largest[lane] },
                        );
                        squares = array::from_fn(|lane| squares[lane] + sizes[lane] * sizes[lane]);
                    }
                }
                let largest = largest.into_iter().fold(0.0, f64::max);
                Magnitude {
                    largest: largest / scale,
                    norm: total(squares).sqrt() / scale,
                    holes: total(holes) as usize,
                }
            },
        )
    };
    let plain = sweep(1.0);
    match plain.largest {
        largest if largest > 1e120 => sweep((-600.0f64).exp2()),
        largest if largest > 0.0 && largest < 1e-120 => sweep(600.0f64.exp2()),
        _ => plain,
    }
}

/// Replaces `fitted` by `values` − `fitted`, zero at holes, and returns the sum of its squares.
pub fn residual<T: Real>(values: &[T], fitted: &mut [T]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            let mut sum = 0.0;
            // Short runs keep the second loop in cache and single-precision sums exact enough.
            for (values, fitted) in values.chunks(1024).zip(fitted.chunks_mut(1024)) {
                for (&value, fitted) in values.iter().zip(fitted.iter_mut()) {
                    *fitted = or_zero(value - *fitted);
                }
                sum += dot(fitted, fitted);
            }
            sum
        },
    )
}

/// The settings of one [`absorb_outliers`] sweep.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Absorb {
    /// The shrinkage threshold τ = 1/β.
    pub threshold: f64,
    /// Residuals count towards [`Absorbed::capped`] up to this size.
    pub cap: f64,
}

/// The sums that one [`absorb_outliers`] sweep gathers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Absorbed {
    /// Σ (Y′ − Y)².
    pub change: f64,
    /// Σ min(|X − L|, cap).
    pub capped: f64,
}

/// The elementwise half of an ADMM iteration for min ‖W ⊙ (X − L)‖₁.
///
/// Sets the multipliers to Y′ = clip(Y + (X − L)/τ, ±W) and replaces `fitted`, which holds L, by
/// 2Y′ − Y. The next low-rank step aims at L + τ(2Y′ − Y). Y stays zero on holes.
pub fn absorb_outliers<T: Real>(
    values: &[T],
    weights: Option<&[T]>,
    multipliers: &mut [f32],
    fitted: &mut [T],
    settings: Absorb,
) -> Absorbed {
    const RUN: usize = 512;
    let (penalty, cap) = (T::of(settings.threshold.recip()), T::of(settings.cap));
    let ones = [T::one(); RUN];
    vectorized(
        #[inline(always)]
        || {
            let mut sums = Absorbed::default();
            let (mut changes, mut capped) = ([T::zero(); RUN], [T::zero(); RUN]);
            let runs = values.chunks(RUN).zip(multipliers.chunks_mut(RUN)).zip(fitted.chunks_mut(RUN));
            for (run, ((values, multipliers), fitted)) in runs.enumerate() {
                let length = values.len();
                let weights = weights.map_or(&ones[..length], |weights| &weights[run * RUN..][..length]);
                let (multipliers, fitted) = (&mut multipliers[..length], &mut fitted[..length]);
                let (changes, capped) = (&mut changes[..length], &mut capped[..length]);
                for k in 0..length {
                    let residual = or_zero(values[k] - fitted[k]);
                    let multiplier = T::of(multipliers[k].into());
                    multipliers[k] = clip(multiplier + residual * penalty, weights[k]).wide() as f32;
                    let next = T::of(multipliers[k].into());
                    changes[k] = next - multiplier;
                    capped[k] = if residual.abs() < cap { residual.abs() } else { cap };
                    fitted[k] = next + changes[k];
                }
                sums.change += dot(changes, changes);
                sums.capped += dot(capped, &ones[..length]);
            }
            sums
        },
    )
}

/// The inner product of two slices of any length, on all threads.
pub fn inner<T: Real>(a: &[T], b: &[T]) -> f64 {
    let piece = |(a, b): (&[T], &[T])| {
        vectorized(
            #[inline(always)]
            || {
                let mut sum = 0.0;
                for (a, b) in a.chunks(1024).zip(b.chunks(1024)) {
                    sum += dot(a, b);
                }
                sum
            },
        )
    };
    const PIECE: usize = 1 << 17;
    if a.len() <= PIECE {
        return piece((a, b));
    }
    crate::threads::collect(a.chunks(PIECE).zip(b.chunks(PIECE)), piece).into_iter().sum()
}

/// Multiplies `weights` by `values`, with zero for holes, and returns the weighted sum of the squared values.
pub fn weigh<T: Real>(weights: &mut [T], values: &[T]) -> f64 {
    const RUN: usize = 1024;
    vectorized(
        #[inline(always)]
        || {
            let (mut sum, mut counted) = (0.0, [T::zero(); RUN]);
            for (weights, values) in weights.chunks_mut(RUN).zip(values.chunks(RUN)) {
                for ((weight, counted), &value) in weights.iter_mut().zip(&mut counted).zip(values) {
                    *counted = if *weight > T::zero() { value } else { T::zero() };
                    *weight *= *counted;
                }
                sum += dot(weights, &counted[..weights.len()]);
            }
            sum
        },
    )
}

/// e^`value` to a relative 3e-7, in operations that run as vectors. Below −80 it is e⁻⁸⁰, and above 80 e⁸⁰.
#[inline(always)]
pub fn exp(value: f32) -> f32 {
    // Adding this rounds to a whole number and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let value = clip(value, 80.0);
    let shifted = value * std::f32::consts::LOG2_E + ROUNDER;
    let doublings = shifted - ROUNDER;
    let rest = value - doublings * 0.693_359_4 + doublings * 2.121_944_4e-4;
    let series = [120.0f32, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(1.0 / 720.0, |sum, term| sum * rest + term.recip());
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

/// Replaces each y of `values` by tanh y, and returns Σ log(2 cosh y) and Σ tanh² y.
pub fn tanh_and_sums(values: &mut [f32]) -> [f64; 2] {
    // log(2 cosh y) = |y| + log(1 + e^(−2|y|)), and the logarithms of one run are taken of their product.
    const RUN: usize = 64 * LANES;
    vectorized(
        #[inline(always)]
        || {
            let (mut sums, mut sizes, mut terms) = ([0.0; 2], [0.0f32; RUN], [0.0f32; RUN]);
            for values in values.chunks_mut(RUN) {
                for ((value, size), term) in values.iter_mut().zip(&mut sizes).zip(&mut terms) {
                    *size = value.abs();
                    *term = 1.0 + exp(-2.0 * *size);
                    *value = (2.0 / *term - 1.0).copysign(*value);
                }
                terms[values.len()..].fill(1.0);
                let mut products = [1.0; LANES];
                for terms in terms.as_chunks::<LANES>().0 {
                    products = array::from_fn(|lane| products[lane] * terms[lane]);
                }
                let logarithms =
                    products.chunks(8).map(|half| half.iter().map(|&p| f64::from(p)).product::<f64>().ln());
                sums[0] += dot(&sizes[..values.len()], &[1.0; RUN][..values.len()]) + logarithms.sum::<f64>();
                sums[1] += dot(values, values);
            }
            sums
        },
    )
}
