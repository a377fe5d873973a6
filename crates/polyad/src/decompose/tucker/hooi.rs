//! Higher-order orthogonal iteration (De Lathauwer, De Moor and Vandewalle 2000), arranged to read the data seldom.
//!
//! One pass contracts the data with the freshest factors only, as few as make the result small. Every other
//! factor is then updated on that result, so a pass over a cube updates two modes.
//!
//! A tensor that is not in memory may have a mode so long that even it alone would make too large a result. That mode is
//! always contracted, and gets a pass of its own: one power step, whose result is no larger than its factor.

use std::cmp::Reverse;

use ndarray::{Array2, ArrayD, ArrayRef2, Axis, concatenate};
use polyad_linalg::{Real, cast, left_singular, multiply, orthonormalize};

use super::finish::unresolvable;
use super::power;
use super::truncate::{Goal, sequential};
use crate::decompose::passes::project;
use crate::decompose::rank::{Ranks, clamped};
use crate::solve::random::{Random, Stream, normal, seeded};
use crate::solve::{Observer, Report, Step, Stopping};
use crate::tensor::pass::Reading;
use crate::tensor::product::{times, times_each};
use crate::tensor::runner::Runner;
use crate::tensor::sketch::Sketched;
use crate::tensor::{Tucker, norm, unfolded};
use crate::{Result, Tensor};

/// The iteration stops when the error would fall by less than this share of itself, in memory and out of core.
const TOLERANCE: f64 = 1e-4;
const OUT_OF_CORE_TOLERANCE: f64 = 1e-3;
const CAP: usize = 500;
/// The fastest and the slowest convergence that the stopping rule reckons with, as ratios of successive gains.
const FASTEST: f64 = 0.01;
const SLOWEST: f64 = 0.9;
/// Gains within so many rounding errors of the data's sum of squares are noise.
const ROUNDING_ERRORS: f64 = 16.0;
/// Columns that a sketch has beyond the rank (Halko, Martinsson and Tropp 2011), and the entries of one vector.
const OVERSAMPLING: usize = 4;
const VECTOR: usize = 8;

// The remaining constants were tuned for speed on planted tensors with flat and with falling spectra.
/// A Gram matrix is about as cheap as a sketch up to so many times the sketch's width.
const GRAM_PER_SKETCH: usize = 6;
/// Once a gain is over this share of the one before it, each step is lengthened by the first number plus the second
/// times its last lengthening.
const CRAWLING: f64 = 0.5;
const OVER_RELAXATION: [f64; 2] = [0.5, 0.35];
/// The result of a pass may be this many times smaller than the data, or have this many entries.
const DATA_PER_PARTIAL: usize = 8;
const SMALL_PARTIAL: usize = 1 << 17;
/// An unfolding shows how flat the spectrum is only if it has so many columns for each component.
const COLUMNS_PER_COMPONENT: usize = 4;
/// A full SVD is cheaper than Krylov steps up to that many columns for each component, and so many more.
const DIRECT_COLUMNS: usize = 16;
/// The most Krylov steps in an update. They end once what is left is this share of the weakest component, or a step
/// gains the second share of what is at stake.
const KRYLOV_STEPS: usize = 8;
const OF_WEAKEST: f64 = 0.1;
const KRYLOV_TOLERANCE: f64 = 0.01;

/// A little more than the rank, in whole vectors.
fn sketch_width(rank: usize) -> usize {
    (rank + OVERSAMPLING).next_multiple_of(VECTOR)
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
    /// The long mode, which is not among the stalest, and what the last pass gained if that shows how far there is to go.
    long: Option<usize>,
    gained: Option<Gain>,
    /// How much further than the best for now each factor is moved. Where the modes hold each other back, that saves passes.
    over_relaxation: f64,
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
        let cheap = |mode: usize| {
            shape[mode].min(entries / shape[mode]) <= GRAM_PER_SKETCH * sketch_width(ranks[mode].unwrap_or(0))
        };
        let truncated: Vec<usize> = (0..shape.len()).filter(|&mode| ranks[mode].is_some()).collect();
        if truncated.is_empty()
            || runner.data.is_in_memory() && (truncated.len() < 2 || truncated.iter().all(|&mode| cheap(mode)))
        {
            return Ok(Self::resume(sequential(runner, &Goal::Ranks(ranks.clone()), observer)?.0, seed));
        }
        // Sweeps at the wanted ranks would keep whichever components the sketch happened to favour. So they first
        // run with room to spare, and the core then tells which are the largest.
        let wide: Ranks = ranks.iter().map(|rank| rank.map(sketch_width)).collect();
        let wide = clamped(&wide, runner.data, &mut Vec::new())?;
        let mut stalest = truncated;
        let mut random = seeded(seed, Stream::Start);
        let alone = (stalest.len() == 1).then(|| stalest[0]);
        let long = alone.or(runner.data.long_mode().filter(|mode| stalest.contains(mode)));
        let usable = |Sketched { factors, .. }: &Sketched<T>| {
            let suits = |mode: usize| {
                factors[mode].as_ref().map_or(Some(mode) != long, |own| {
                    ranks[mode].is_some_and(|rank| rank + OVERSAMPLING <= own.ncols())
                })
            };
            runner.reading == Reading::PLAIN && (0..shape.len()).all(suits)
        };
        let (mut factors, product) = match runner.data.take_sketch().filter(usable) {
            Some(Sketched { factors, product }) => {
                (factors.iter().map(|own| own.as_ref().map(|own| cast(own))).collect(), Some(product))
            }
            None => (vec![None; shape.len()], None),
        };
        stalest.sort_by_key(|&mode| (factors[mode].is_some() || Some(mode) == long, Reverse(shape[mode])));
        let unsketched: Vec<(usize, usize)> =
            stalest.iter().copied().enumerate().filter(|&(_, mode)| factors[mode].is_none()).collect();
        for &(position, mode) in unsketched.iter().filter(|&&(position, mode)| position > 0 || Some(mode) == long) {
            // From the third on, a sketch multiplies columns that are already enough, so half its width will do.
            let width = wide[mode].map(|width| {
                if position > 1 && Some(mode) != long {
                    (width / 2).next_multiple_of(VECTOR).clamp(1, width)
                } else {
                    width
                }
            });
            factors[mode] =
                width.map(|width| orthonormalize(&normal((shape[mode], width), &mut random))).transpose()?;
        }
        stalest.retain(|&mode| Some(mode) != long);
        let model = Tucker { core: ArrayD::zeros(vec![]), factors };
        let sketched = (0..shape.len()).map(|mode| stalest.contains(&mode)).collect();
        let mut hooi = Self {
            ranks: wide,
            model,
            stalest,
            sketched,
            random,
            krylov_steps: 1,
            long,
            gained: None,
            over_relaxation: 0.0,
        };
        match product {
            Some(product) => hooi.absorb(product, unsketched.len()).map(drop)?,
            None if long.is_some() => hooi.sweep(runner, observer).map(drop)?,
            None => {}
        }
        while hooi.sketched.contains(&true) {
            hooi.sweep(runner, observer)?;
        }
        long.map(|mode| power::step(runner, &mut hooi.model, mode, ranks[mode], observer)).transpose()?;
        for &mode in &hooi.stalest.clone() {
            ranks[mode].map(|rank| hooi.model.align(mode, rank)).transpose()?;
        }
        let mut hooi = Self { stalest: hooi.stalest, long, ..Self::resume(hooi.model, seed) };
        hooi.gained = long.map(|_| hooi.sweep(runner, observer)).transpose()?;
        Ok(hooi)
    }

    /// Goes on from a model whose core is the data's projection on its factors.
    fn resume(model: Tucker<f64>, seed: u64) -> Self {
        let ranks = model.factors.iter().map(|factor| factor.as_ref().map(Array2::ncols)).collect();
        let stalest = model.factored_modes();
        let sketched = vec![false; model.factors.len()];
        Self {
            ranks,
            model,
            stalest,
            sketched,
            random: seeded(seed, Stream::Start),
            krylov_steps: KRYLOV_STEPS,
            long: None,
            gained: None,
            over_relaxation: 0.0,
        }
    }

    /// A good projection at the given ranks, for the fewest passes.
    pub fn compress<T: Real>(
        runner: &mut Runner<T>,
        ranks: &Ranks,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Tucker<f64>> {
        if runner.data.is_sparse() {
            return power::compress(runner, ranks, seed, observer);
        }
        let mut hooi = Self::start(runner, ranks, seed, observer)?;
        if hooi.can_improve() {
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
        let total = runner.norm().powi(2);
        let data = runner.data;
        let exact = !data.is_in_memory() && total - norm(&self.model.core).powi(2) <= unresolvable::<T>() * total;
        if !self.can_improve() || exact && stopping.tolerance.is_none() {
            return Ok(Report::default());
        }
        let tolerance =
            stopping.tolerance.unwrap_or(if data.is_in_memory() { TOLERANCE } else { OUT_OF_CORE_TOLERANCE });
        let mut previous = f64::INFINITY;
        stopping.iterate(CAP, observer, |observer| {
            let gain = self
                .gained
                .take()
                .filter(|_| !self.stalest.is_empty())
                .map_or_else(|| self.pass(runner, observer), Ok)?;
            let left = (total - norm(&self.model.core).powi(2)).max(0.0);
            let rate = (gain.squares / previous).max(gain.coupling).clamp(FASTEST, SLOWEST);
            let to_come = gain.squares * rate / (1.0 - rate);
            let noise = total * ROUNDING_ERRORS * f64::EPSILON.max(T::EPSILON * T::EPSILON);
            let converged = gain.squares <= noise || (to_come <= 2.0 * tolerance * left.max(T::EPSILON * total));
            if gain.squares > CRAWLING * previous {
                self.over_relaxation = OVER_RELAXATION[0] + OVER_RELAXATION[1] * self.over_relaxation;
            }
            previous = gain.squares;
            Ok(Step { error: if left > 0.0 { (left / total).sqrt() } else { 0.0 }, converged })
        })
    }

    fn can_improve(&self) -> bool {
        self.stalest.len() > 1 || self.long.is_some()
    }

    fn pass<T: Real>(&mut self, runner: &mut Runner<T>, observer: &mut dyn Observer) -> Result<Gain> {
        let Some(long) = self.long else { return self.sweep(runner, observer) };
        let before = norm(&self.model.core).powi(2);
        power::step(runner, &mut self.model, long, self.ranks[long], observer)?;
        let coupling = self.sweep(runner, observer)?.coupling;
        Ok(Gain { squares: (norm(&self.model.core).powi(2) - before).max(0.0), coupling })
    }

    /// One pass, that updates the stalest modes and the core.
    fn sweep<T: Real>(&mut self, runner: &mut Runner<T>, observer: &mut dyn Observer) -> Result<Gain> {
        let count = self.modes_to_update(runner.data);
        let contracted =
            |mode: usize| self.model.factors[mode].as_ref().filter(|_| !self.stalest[..count].contains(&mode));
        let partial = project(runner, contracted, observer)?;
        self.absorb(partial, count)
    }

    /// Updates the `count` stalest modes from `partial`, the data contracted in all others.
    fn absorb<T: Real>(&mut self, partial: ArrayD<T>, count: usize) -> Result<Gain> {
        let mut updated = self.stalest[..count].to_vec();
        let contracted = self.stalest[count..].to_vec();
        if updated.is_empty() {
            self.model.core = cast(&partial);
            return Ok(Gain { squares: 0.0, coupling: 1.0 });
        }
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
    fn modes_to_update<T: Real>(&self, data: &Tensor<T>) -> usize {
        let shape = data.shape();
        let budget = (data.entries() / DATA_PER_PARTIAL).max(SMALL_PARTIAL).min(data.room());
        let contracted = |entries: usize, mode: usize| {
            entries / shape[mode] * self.model.factor(mode).map_or(shape[mode], |factor| factor.ncols())
        };
        let mut entries = self.long.into_iter().fold(data.entries(), contracted);
        for count in (2..=self.stalest.len()).rev() {
            entries = self.stalest.get(count).into_iter().fold(entries, |entries, &mode| contracted(entries, mode));
            if entries <= budget && (count < self.stalest.len() || self.long.is_some()) {
                return count;
            }
        }
        self.stalest.len().min(1)
    }

    /// Fits the factor of `mode` to `reduced`, the data contracted in all other modes.
    fn update(&mut self, mode: usize, reduced: &ArrayD<f64>) -> Result<Gain> {
        let unfolding = unfolded(reduced.view(), mode);
        let rank = self.ranks[mode].expect("only truncated modes are updated");
        let old = self.model.factors[mode].take().filter(|_| !self.sketched[mode]);
        self.sketched[mode] = false;
        let before = old.as_ref().map_or(0.0, |old| norm(&multiply(&old.t(), &unfolding)).powi(2));
        let (mut basis, weakest) = leading_basis(&unfolding, rank, old.clone(), self.krylov_steps, &mut self.random)?;
        if let Some(old) = old.filter(|_| self.over_relaxation > 0.0) {
            let moved = &basis - multiply(&old, &multiply(&old.t(), &basis));
            let further = orthonormalize(&(moved * self.over_relaxation + &basis))?;
            if norm(&multiply(&further.t(), &unfolding)).powi(2) > before {
                basis = further;
            }
        }
        self.model.core = times(reduced.view(), basis.t(), mode);
        self.model.factors[mode] = Some(basis);
        let after = norm(&self.model.core).powi(2);
        // With few columns, little is discarded here however flat the spectrum of the data is.
        let coupling = if unfolding.ncols() >= COLUMNS_PER_COMPONENT * rank {
            (norm(reduced).powi(2) - after) / weakest.powi(2)
        } else {
            1.0
        };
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
    if matrix.nrows().min(matrix.ncols()) <= COLUMNS_PER_COMPONENT * rank + DIRECT_COLUMNS {
        let spectrum = left_singular(matrix, rank)?;
        return Ok((spectrum.vectors, spectrum.values.last().copied().unwrap_or(0.0)));
    }
    let mut basis = match start {
        Some(start) => start,
        None => orthonormalize(&multiply(matrix, &normal((matrix.ncols(), rank), random)))?,
    };
    let mut coordinates = multiply(&basis.t(), matrix);
    let total = norm(matrix).powi(2);
    let at_start = norm(&coordinates).powi(2);
    let mut captured = at_start;
    let mut weakest = 0.0;
    for _ in 0..steps {
        let mut fresh = multiply(matrix, &orthonormalize(&coordinates.t())?);
        fresh -= &multiply(&basis, &multiply(&basis.t(), &fresh));
        let span = orthonormalize(&concatenate![Axis(1), basis, fresh])?;
        let projected = multiply(&span.t(), matrix);
        let best = left_singular(&projected, rank)?;
        basis = multiply(&span, &best.vectors);
        coordinates = multiply(&best.vectors.t(), &projected);
        let before = std::mem::replace(&mut captured, best.values.pow2().sum());
        weakest = best.values[rank - 1];
        if total - captured < OF_WEAKEST * weakest * weakest
            || captured - before <= KRYLOV_TOLERANCE * (captured - at_start).min(total - captured)
        {
            break;
        }
    }
    Ok((basis, weakest))
}
