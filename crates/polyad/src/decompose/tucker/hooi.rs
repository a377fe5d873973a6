//! Higher-order orthogonal iteration (De Lathauwer, De Moor and Vandewalle 2000), arranged to read the data seldom.
//!
//! One pass contracts the data with the freshest factors only, as few as make the result small. Every other
//! factor is then updated on that result, so a pass over a cube updates two modes.

use std::cmp::Reverse;

use ndarray::{Array2, ArrayD, ArrayRef2, Axis, concatenate};
use polyad_linalg::{Real, cast, left_singular, multiply, orthonormalize};

use super::hosvd::{Goal, sequential};
use crate::Result;
use crate::decompose::passes::project;
use crate::decompose::rank::{Ranks, clamped};
use crate::solve::random::{Random, Stream, normal, seeded};
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::product::{times, times_each};
use crate::tensor::runner::Runner;
use crate::tensor::{Tucker, norm, unfolded};

/// The iteration stops when the error would fall by less than this share of itself.
const TOLERANCE: f64 = 1e-4;
/// The slowest convergence that the stopping rule reckons with, as a ratio of successive gains.
const SLOWEST: f64 = 0.9;

/// A little more than the rank, in whole vectors.
fn sketch_width(rank: usize) -> usize {
    (rank + 4).next_multiple_of(8)
}

pub struct Hooi {
    ranks: Ranks,
    pub model: Tucker<f64>,
    /// The truncated modes, the one updated longest ago first.
    stalest: Vec<usize>,
    /// For each mode, whether its factor is still a random sketch.
    sketched: Vec<bool>,
    random: Random,
    /// The most steps in one update. Spare components only span noise, and are not worth converging.
    krylov_steps: usize,
}

/// What an update achieved.
#[derive(Clone, Copy, Default)]
struct Gain {
    /// The fall in the squared error.
    squares: f64,
    /// The squares that the update had to discard, against the weakest component kept. Bounds the rate of convergence.
    coupling: f64,
}

impl Hooi {
    /// Starts from the sequential HOSVD where a Gram matrix is about as cheap as a sketch, and from a sketch elsewhere.
    pub fn start<T: Real>(
        runner: &mut Runner<T>,
        ranks: &Ranks,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let shape = runner.shape();
        let entries: usize = shape.iter().product();
        let cheap = |mode: usize| shape[mode].min(entries / shape[mode]) <= 6 * sketch_width(ranks[mode].unwrap_or(0));
        let truncated: Vec<usize> = (0..shape.len()).filter(|&mode| ranks[mode].is_some()).collect();
        if truncated.len() < 2 || truncated.iter().all(|&mode| cheap(mode)) {
            return Ok(Self::resume(sequential(runner, &Goal::Ranks(ranks.clone()), observer)?.0, seed));
        }
        // Sweeps at the wanted ranks would keep whichever components the sketch happened to favour. So they first
        // run with room to spare, and the core then tells which are the largest.
        let wide: Ranks = ranks.iter().map(|rank| rank.map(sketch_width)).collect();
        let (wide, mut stalest, mut random) =
            (clamped(&wide, runner.data, &mut Vec::new())?, truncated, seeded(seed, Stream::Start));
        stalest.sort_by_key(|&mode| Reverse(shape[mode]));
        let mut factors = vec![None; shape.len()];
        for (position, &mode) in stalest.iter().enumerate().skip(1) {
            // From the third on, a sketch multiplies columns that are already enough, so half its width will do.
            let width = wide[mode]
                .map(|width| if position > 1 { (width / 2).next_multiple_of(8).clamp(1, width) } else { width });
            factors[mode] =
                width.map(|width| orthonormalize(&normal((shape[mode], width), &mut random))).transpose()?;
        }
        let (model, sketched) =
            (Tucker { core: ArrayD::zeros(vec![]), factors }, ranks.iter().map(Option::is_some).collect());
        let mut hooi = Self { ranks: wide, model, stalest, sketched, random, krylov_steps: 1 };
        while hooi.sketched.contains(&true) {
            hooi.pass(runner, observer)?;
        }
        for (mode, rank) in ranks.iter().enumerate() {
            rank.map(|rank| hooi.model.align(mode, rank)).transpose()?;
        }
        Ok(Self { stalest: hooi.stalest, ..Self::resume(hooi.model, seed) })
    }

    /// Goes on from a model whose core is the data's projection on its factors.
    fn resume(model: Tucker<f64>, seed: u64) -> Self {
        let ranks = model.factors.iter().map(|factor| factor.as_ref().map(Array2::ncols)).collect();
        let (stalest, sketched) = (model.factored_modes(), vec![false; model.factors.len()]);
        Self { ranks, model, stalest, sketched, random: seeded(seed, Stream::Start), krylov_steps: 8 }
    }

    /// A good projection at the given ranks, for the fewest passes.
    pub fn compress<T: Real>(
        runner: &mut Runner<T>,
        ranks: &Ranks,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Tucker<f64>> {
        let mut hooi = Self::start(runner, ranks, seed, observer)?;
        if hooi.stalest.len() > 1 {
            hooi.pass(runner, observer)?;
        }
        Ok(hooi.model)
    }

    /// Runs passes until the gain still to come, judged by the rate so far, is within the tolerance.
    pub fn converge<T: Real>(
        &mut self,
        runner: &mut Runner<T>,
        stopping: &Stopping,
        observer: &mut dyn Observer,
    ) -> Result<Report> {
        if self.stalest.len() < 2 {
            return Ok(Report::default());
        }
        let (total, tolerance) = (runner.norm().powi(2), stopping.tolerance.unwrap_or(TOLERANCE));
        let mut previous = f64::INFINITY;
        stopping.iterate(500, observer, |observer| {
            let gain = self.pass(runner, observer)?;
            let left = (total - norm(&self.model.core).powi(2)).max(0.0);
            let rate = (gain.squares / previous).max(gain.coupling).clamp(0.01, SLOWEST);
            let to_come = gain.squares * rate / (1.0 - rate);
            let noise = total * (16.0 * f64::EPSILON).max(16.0 * T::EPSILON * T::EPSILON);
            let converged = gain.squares <= noise || (to_come <= 2.0 * tolerance * left.max(T::EPSILON * total));
            previous = gain.squares;
            Ok(Step { error: if left > 0.0 { (left / total).sqrt() } else { 0.0 }, converged })
        })
    }

    fn pass<T: Real>(&mut self, runner: &mut Runner<T>, observer: &mut dyn Observer) -> Result<Gain> {
        let (updated, contracted) = self.stalest.split_at(self.modes_to_update(runner.shape()));
        let (mut updated, contracted) = (updated.to_vec(), contracted.to_vec());
        let partial =
            project(runner, |mode| self.model.factors[mode].as_ref().filter(|_| contracted.contains(&mode)), observer)?;
        let mut total = Gain::default();
        for &mode in &updated {
            let factor = |other| {
                self.model
                    .factor(other)
                    .filter(|_| other != mode && updated.contains(&other))
                    .map(|factor| cast(&factor))
            };
            let others: Vec<Option<Array2<T>>> = (0..self.ranks.len()).map(factor).collect();
            let reduced = cast(&times_each(partial.view(), |other| others[other].as_ref().map(|factor| factor.t())));
            let gain = self.update(mode, &reduced)?;
            total = Gain { squares: total.squares + gain.squares, coupling: total.coupling.max(gain.coupling) };
        }
        // Of the modes just updated, the last is the quickest to contract in C order.
        updated.sort_unstable();
        self.stalest = [contracted, updated].concat();
        Ok(total)
    }

    /// How many of the stalest modes can stay uncontracted, with the result an eighth of the data or simply small.
    fn modes_to_update(&self, shape: &[usize]) -> usize {
        let mut entries: usize = shape.iter().product();
        let budget = (entries / 8).max(1 << 17);
        for count in (2..self.stalest.len()).rev() {
            let mode = self.stalest[count];
            entries = entries / shape[mode] * self.model.factor(mode).map_or(shape[mode], |factor| factor.ncols());
            if entries <= budget {
                return count;
            }
        }
        1
    }

    /// Fits the factor of `mode` to `reduced`, the data contracted in all other modes.
    fn update(&mut self, mode: usize, reduced: &ArrayD<f64>) -> Result<Gain> {
        let (unfolding, rank) =
            (unfolded(reduced.view(), mode), self.ranks[mode].expect("only truncated modes are updated"));
        let old = self.model.factors[mode].take().filter(|_| !self.sketched[mode]);
        self.sketched[mode] = false;
        let before = old.as_ref().map_or(0.0, |old| norm(&multiply(&old.t(), &unfolding)).powi(2));
        let (basis, weakest) = leading_basis(&unfolding, rank, old, self.krylov_steps, &mut self.random)?;
        self.model.core = times(reduced.view(), basis.t(), mode);
        self.model.factors[mode] = Some(basis);
        let after = norm(&self.model.core).powi(2);
        // With few columns, little is discarded here however flat the spectrum of the data is.
        let coupling =
            if unfolding.ncols() >= 4 * rank { (norm(reduced).powi(2) - after) / weakest.powi(2) } else { 1.0 };
        Ok(Gain { squares: (after - before).max(0.0), coupling })
    }
}

/// The leading left singular vectors of `matrix` and the last of their values: directly if that is cheap, else by
/// block Krylov steps from `start`.
fn leading_basis(
    matrix: &ArrayRef2<f64>,
    rank: usize,
    start: Option<Array2<f64>>,
    steps: usize,
    random: &mut Random,
) -> Result<(Array2<f64>, f64)> {
    if matrix.nrows().min(matrix.ncols()) <= 4 * rank + 16 {
        let spectrum = left_singular(matrix, rank)?;
        return Ok((spectrum.vectors, spectrum.values.last().copied().unwrap_or(0.0)));
    }
    let mut basis = match start {
        Some(start) => start,
        None => orthonormalize(&multiply(matrix, &normal((matrix.ncols(), rank), random)))?,
    };
    let mut coordinates = multiply(&basis.t(), matrix);
    let (total, at_start) = (norm(matrix).powi(2), norm(&coordinates).powi(2));
    let (mut captured, mut weakest) = (at_start, 0.0);
    for _ in 0..steps {
        let mut fresh = multiply(matrix, &orthonormalize(&coordinates.t())?);
        fresh -= &multiply(&basis, &multiply(&basis.t(), &fresh));
        let span = orthonormalize(&concatenate![Axis(1), basis, fresh])?;
        let projected = multiply(&span.t(), matrix);
        let best = left_singular(&projected, rank)?;
        (basis, coordinates) = (multiply(&span, &best.vectors), multiply(&best.vectors.t(), &projected));
        let before = std::mem::replace(&mut captured, best.values.powi(2).sum());
        weakest = best.values[rank - 1];
        if total - captured < 0.1 * weakest * weakest
            || captured - before <= 0.01 * (captured - at_start).min(total - captured)
        {
            break;
        }
    }
    Ok((basis, weakest))
}
