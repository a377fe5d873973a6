//! Kriging from a hole's neighbours, under a covariance that is tuned on held-out entries.
//!
//! With K the covariances among the neighbours, k theirs with the hole and y their values, the estimate is kᵀK⁻¹y.
//! The covariance is a constant, a nugget, and three terms wₜ ρₜ(dₜ) with dₜ² = Σ (sₜ꜀ Δ꜀)² over the coordinates c.
//! The first ρ is Matérn's of order 3/2, (1 + d)e⁻ᵈ, and the others are e⁻ᵈ.

use polyad_linalg::batched::{self, LANES, Lanes, packed};
use polyad_linalg::fused::{exp, vectorized};
use polyad_linalg::threads;
use serde::{Deserialize, Serialize};

use super::neighbours::{Neighbourhoods, Stencil};
use crate::Result;
use crate::solve::{Observer, check};

/// The first guess at each term's range, in steps of the smoothest mode.
const RANGES: [f32; 3] = [3.0, 10.0, 60.0];
const FIRST_NUGGET: f32 = 0.1;
/// The nugget stays above this share of the variance, which single precision needs.
const LEAST_NUGGET: f32 = 2e-5;
/// Steps of Adam (Kingma and Ba 2015), the batches of holes in each, and the first step's length in the logarithms.
const STEPS: usize = 120;
const BATCHES: usize = 16;
const RATE: f32 = 0.3;
/// A parameter whose relative slope is below this moves slowly, and does not wander off on noise.
const FAINT_SLOPE: f32 = 4e-3;
/// A miss pulls on the parameters no harder than one of this many root mean squares.
const HUBER: f32 = 4.0;
/// Holes that one thread fills at a time.
const CHUNK: usize = 64 * LANES;
/// Beyond so many ranges the correlation is nil, and its square would be subnormal.
const UNCORRELATED: f32 = 20.0;
/// Keeps the slope of the exponential kernel finite at zero.
const LEAST_DISTANCE: f32 = 1e-6;
/// Few trials get fewer steps, so that the covariance cannot overfit them.
const FEWEST_STEPS: usize = 8;
const STEPS_PER_TRIAL: usize = 4;

/// The logarithms of the constant and the nugget; then, for each term, of its weight and of each s².
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Covariance(Vec<f32>);

/// Held-out entries with their neighbours, their true values, and how much each counts.
pub struct Trial {
    pub neighbours: Neighbourhoods,
    pub truth: Lanes,
    pub weights: Lanes,
}

/// A covariance out of its logarithms.
struct Kernel {
    constant: f32,
    nugget: f32,
    /// For each term, its weight and then each s².
    terms: Vec<f32>,
    width: usize,
}

/// ρ(d) and −ρ′(d)/2d.
#[inline(always)]
fn correlation(term: usize, squared: Lanes) -> (Lanes, Lanes) {
    let distance = squared.map(f32::sqrt);
    // Far tails are cut off before they reach the slow subnormal numbers.
    let decay = distance.map(|distance| exp(-if distance < UNCORRELATED { distance } else { UNCORRELATED }));
    if term == 0 {
        (
            decay + decay * distance.map(|distance| if distance < UNCORRELATED { distance } else { UNCORRELATED }),
            decay * Lanes::splat(0.5),
        )
    } else {
        (decay, decay.zip(distance, |decay, distance| 0.5 * decay / (distance + LEAST_DISTANCE)))
    }
}

impl Kernel {
    /// The squared differences in each coordinate between two neighbours. The one after the last is the hole.
    #[inline(always)]
    fn differences(&self, found: &Neighbourhoods, a: usize, b: usize, squares: &mut [Lanes]) {
        for (coordinate, square) in squares.iter_mut().enumerate() {
            let own = found.coordinates.get(a * self.width + coordinate).copied().unwrap_or_default();
            let difference = own - found.coordinates[b * self.width + coordinate];
            *square = difference * difference;
        }
    }

    #[inline(always)]
    fn term(&self, term: usize, squares: &[Lanes]) -> (&[f32], Lanes, Lanes) {
        let own = &self.terms[term * (self.width + 1)..][..self.width + 1];
        let mut squared = Lanes::default();
        for (&square, &scale) in squares.iter().zip(&own[1..]) {
            squared += square * Lanes::splat(scale);
        }
        let (value, slope) = correlation(term, squared);
        (own, value, slope)
    }

    /// The Cholesky factor of K, followed by k.
    #[inline(always)]
    fn system(&self, found: &Neighbourhoods) -> Vec<Lanes> {
        let size = found.values.len();
        let variance = self.constant + self.terms.iter().step_by(self.width + 1).sum::<f32>();
        let mut system = Vec::with_capacity(packed(size + 1));
        let mut squares = vec![Lanes::default(); self.width];
        for a in 0..=size {
            let present = found.present.get(a).copied().unwrap_or(Lanes::splat(1.0));
            for b in 0..a {
                self.differences(found, a, b, &mut squares);
                let mut sum = Lanes::splat(self.constant);
                for term in 0..RANGES.len() {
                    let (own, value, _) = self.term(term, &squares);
                    sum += Lanes::splat(own[0]) * value;
                }
                system.push(sum * present * found.present[b]);
            }
            system.push(Lanes::splat(variance * (1.0 + LEAST_NUGGET) + self.nugget));
        }
        batched::factor(&mut system, size);
        system
    }

    /// The estimates, K⁻¹k and the system.
    #[inline(always)]
    fn solve(&self, found: &Neighbourhoods) -> (Lanes, Vec<Lanes>, Vec<Lanes>) {
        let size = found.values.len();
        let system = self.system(found);
        let mut weights = system[packed(size)..][..size].to_vec();
        batched::solve(&system, &mut weights);
        (batched::dot(&weights, &found.values), weights, system)
    }

    fn estimate(&self, found: &Neighbourhoods) -> Lanes {
        vectorized(
            #[inline(always)]
            || self.solve(found).0,
        )
    }

    /// The gradient of the weighted Huber loss in the logarithms, and the weighted squared misses.
    ///
    /// With w = K⁻¹k and α = K⁻¹y, an estimate changes by dkᵀα − wᵀdKα.
    fn gradient(&self, trial: &Trial, limit: f32) -> (Vec<f32>, f32) {
        let found = &trial.neighbours;
        let size = trial.neighbours.values.len();
        let mut sums = vec![Lanes::default(); 2 + self.terms.len()];
        let mut squares = vec![Lanes::default(); self.width];
        let misses = vectorized(
            #[inline(always)]
            || {
                let (estimate, mut weights, system) = self.solve(found);
                let misses = estimate - trial.truth;
                let mut alphas = found.values.clone();
                batched::solve(&system, &mut alphas);
                let diagonal = batched::dot(&weights, &alphas);
                weights.push(Lanes::splat(-1.0));
                alphas.push(Lanes::default());
                sums[0] -= diagonal * Lanes::splat(self.constant);
                sums[1] -= diagonal * Lanes::splat(self.nugget);
                for first in (0..self.terms.len()).step_by(self.width + 1) {
                    sums[2 + first] -= diagonal * Lanes::splat(self.terms[first]);
                }
                for a in 1..=size {
                    for b in 0..a {
                        let pair = weights[a] * alphas[b] + weights[b] * alphas[a];
                        self.differences(found, a, b, &mut squares);
                        sums[0] -= pair * Lanes::splat(self.constant);
                        for (term, sums) in sums[2..].chunks_exact_mut(self.width + 1).enumerate() {
                            let (own, value, slope) = self.term(term, &squares);
                            let pair = pair * Lanes::splat(own[0]);
                            sums[0] -= pair * value;
                            for ((sum, &square), &scale) in sums[1..].iter_mut().zip(&squares).zip(&own[1..]) {
                                *sum += pair * slope * square * Lanes::splat(scale);
                            }
                        }
                    }
                }
                misses
            },
        );
        let pulls = misses.map(|miss| miss.clamp(-limit, limit)) * trial.weights;
        (sums.iter().map(|&sum| (sum * pulls).sum()).collect(), (misses * misses * trial.weights).sum())
    }
}

impl Covariance {
    fn guess(stencil: &Stencil) -> Self {
        let units = stencil.units();
        let term = |range: f32| [0.0].into_iter().chain(units.iter().map(move |unit| 2.0 * (unit / range).ln()));
        Self([0.0, FIRST_NUGGET.ln()].into_iter().chain(RANGES.into_iter().flat_map(term)).collect())
    }

    /// That of a random walk along the smoothest mode, under which kriging is linear interpolation.
    pub fn interpolating(stencil: &Stencil) -> Self {
        const ABSENT: f32 = -30.0;
        const LONG_RANGE: f32 = 300.0;
        const APART: f32 = 8.0;
        let mut covariance = Self::guess(stencil);
        let width = stencil.units().len();
        covariance.0.fill(ABSENT);
        let first = covariance.0.len() - width;
        covariance.0[first - 1..][..2].copy_from_slice(&[0.0, -2.0 * LONG_RANGE.ln()]);
        covariance.0[first + 1..][..stencil.spatial_width() - 1].fill(APART);
        covariance
    }

    /// Whether a stored covariance has the parameters that `stencil` calls for.
    pub fn fits(&self, stencil: &Stencil) -> bool {
        self.0.len() == Self::guess(stencil).0.len()
    }

    fn kernel(&self) -> Kernel {
        let terms: Vec<f32> = self.0[2..].iter().map(|own| own.exp()).collect();
        Kernel { constant: self.0[0].exp(), nugget: self.0[1].exp(), width: terms.len() / RANGES.len() - 1, terms }
    }

    /// The covariance that predicts the trials best. They should come in random order.
    pub fn tune(stencil: &Stencil, trials: &[Trial], observer: &mut dyn Observer) -> Result<Self> {
        const FORGETTING: [f32; 2] = [0.8, 0.95];
        let mut covariance = Self::guess(stencil);
        let mut means = vec![0.0; covariance.0.len()];
        let mut squares = vec![0.0; covariance.0.len()];
        let mut limit = f32::MAX;
        let mut batches = trials.chunks(trials.len().div_ceil(trials.len().div_ceil(BATCHES))).cycle();
        // Few trials get few steps, so that the first guess is not left for their noise.
        let steps = STEPS.min(FEWEST_STEPS + STEPS_PER_TRIAL * trials.len());
        for step in 1..=steps {
            let kernel = covariance.kernel();
            let batch = batches.next().expect("there is a trial");
            let found = threads::map(batch.iter(), |trial| kernel.gradient(trial, limit), &mut || check(observer))?;
            let weight: f32 = batch.iter().map(|trial| trial.weights.sum()).sum();
            let error = found.iter().map(|(_, squares)| squares).sum::<f32>() / weight + f32::MIN_POSITIVE;
            limit = HUBER * error.sqrt();
            let rate = RATE * (1.0 - (step - 1) as f32 / steps as f32);
            for (number, parameter) in covariance.0.iter_mut().enumerate() {
                let slope = found.iter().map(|(gradient, _)| gradient[number]).sum::<f32>() / (weight * error);
                let slope = if slope.is_finite() { slope } else { 0.0 };
                means[number] += (1.0 - FORGETTING[0]) * (slope - means[number]);
                squares[number] += (1.0 - FORGETTING[1]) * (slope * slope - squares[number]);
                let [mean, square] =
                    [0, 1].map(|own| [means[number], squares[number]][own] / (1.0 - FORGETTING[own].powi(step as i32)));
                *parameter -= rate * mean / (square.sqrt() + FAINT_SLOPE);
            }
        }
        Ok(covariance)
    }

    /// The estimates at the trials.
    pub fn at_trials(&self, trials: &[Trial]) -> Vec<Lanes> {
        let kernel = self.kernel();
        threads::collect(trials.iter(), |trial| kernel.estimate(&trial.neighbours))
    }

    /// The estimate at each hole. `value` gives the value at a position, or NaN.
    pub fn fill(
        &self,
        stencil: &Stencil,
        holes: &[usize],
        value: &(impl Fn(usize) -> f32 + Sync),
        observer: &mut dyn Observer,
    ) -> Result<Vec<f32>> {
        let kernel = self.kernel();
        let mut estimates = vec![0.0; holes.len()];
        let fill = |(holes, estimates): (&[usize], &mut [f32])| {
            for (holes, estimates) in holes.chunks(LANES).zip(estimates.chunks_mut(LANES)) {
                estimates.copy_from_slice(&kernel.estimate(&stencil.gather(holes, value)).0[..holes.len()]);
            }
        };
        threads::map(holes.chunks(CHUNK).zip(estimates.chunks_mut(CHUNK)), fill, &mut || check(observer))?;
        Ok(estimates)
    }
}
