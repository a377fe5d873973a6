//! Entries that are hidden from a fit, to compare models on.

use std::collections::HashSet;

use ndarray::{Array1, Array2};
use polyad_linalg::Real;
use rand::RngExt;

use super::{Excess, Gaps, Spread, first_unbeaten, median};
use crate::solve::random::{Random, Stream, seeded};
use crate::solve::{Observer, RankTrial};
use crate::tensor::grid::Grid;
use crate::tensor::{Hidden, norm, unravel};
use crate::{Result, Tensor};

/// The share of the observed entries that is hidden, unless that is more than [`MOST`].
const SHARE: f64 = 0.1;
/// More entries than this would cost time and settle nothing.
const MOST: f64 = 20_000.0;
/// At least so many separate gaps are hidden.
const FEWEST_GAPS: usize = 16;

/// Errors that differ by less than this share of the data say more about when the fits stopped than about the models.
const RESOLUTION: f64 = 1e-4;
/// A value is wild beyond this many spreads of the held-out residuals. Real residuals have heavy tails, so this is
/// further out than a decomposition's flags.
const WILD: f64 = 8.0;

/// How a prediction's miss is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Squared,
    /// A wild entry adds the same to every model's absolute loss, so it cannot sway a comparison.
    Absolute,
}

impl Loss {
    pub fn of(robust: bool) -> Self {
        if robust { Self::Absolute } else { Self::Squared }
    }
}

pub struct HeldOut {
    hidden: Hidden,
    /// One row for each hidden entry.
    pub indices: Array2<usize>,
    pub values: Array1<f64>,
    loss: Loss,
    /// A typical size of the values, by which misses are divided.
    unit: f64,
}

/// Moved copies of the gaps of an array in memory, if its holes clump. Each slice keeps half of its entries.
fn in_gaps<T: Real>(data: &Tensor<T>, wanted: usize, random: &mut Random) -> Option<Vec<Vec<usize>>> {
    let (grid, mut missing) = (Grid::new(data.shape()), data.missing()?);
    // The model has no value in an empty slice, so that is no gap to be filled.
    let mut holes = missing.clone();
    for mode in 0..grid.order() {
        data.empty_slices(mode).into_iter().flat_map(|index| grid.slice(mode, index)).for_each(|at| holes[at] = false);
    }
    let gaps = Some(Gaps::new(&grid, &holes, wanted, FEWEST_GAPS)).filter(Gaps::are_clumped)?;
    let mut spare: Vec<Vec<usize>> =
        data.counts().iter().map(|counts| counts.iter().map(|count| count / 2).collect()).collect();
    let mut taken = Vec::new();
    gaps.hide(random, |at| {
        let index = unravel(at, data.shape());
        if missing[at] || index.iter().zip(&spare).any(|(&index, spare)| spare[index] == 0) {
            return 0;
        }
        index.iter().zip(&mut spare).for_each(|(&index, spare)| spare[index] -= 1);
        missing[at] = true;
        taken.push(index);
        1
    });
    Some(taken)
}

/// Random observed entries, never the last of a slice, and their values.
fn scattered<T: Real>(
    data: &Tensor<T>,
    wanted: f64,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<(Vec<Vec<usize>>, Vec<f64>)> {
    let (mut left, mut seen, mut taken, mut values) = (data.counts().to_vec(), HashSet::new(), Vec::new(), Vec::new());
    let draws = (wanted / data.fraction()).ceil() as usize;
    for start in (0..draws).step_by(1 << 20) {
        let draw = |_| unravel(random.random_range(0..data.entries() as u64) as usize, data.shape());
        let drawn: Vec<Vec<usize>> = (start..draws.min(start + (1 << 20))).map(draw).collect();
        for (value, index) in data.at(&drawn, observer)?.into_iter().zip(drawn) {
            if !value.is_nan()
                && index.iter().zip(&left).all(|(&index, left)| left[index] > 1)
                && seen.insert(index.clone())
            {
                index.iter().zip(&mut left).for_each(|(&index, left)| left[index] -= 1);
                values.push(value);
                taken.push(index);
            }
        }
    }
    Ok((taken, values))
}

impl HeldOut {
    /// Hides observed entries, in gaps like the data's own if those clump. `None` if too few can be spared.
    pub fn new<T: Real>(data: &Tensor<T>, loss: Loss, seed: u64, observer: &mut dyn Observer) -> Result<Option<Self>> {
        let (shape, mut random) = (data.shape(), seeded(seed, Stream::HeldOut));
        let wanted = (SHARE * data.count() as f64).min(MOST);
        let (taken, values) = match in_gaps(data, wanted as usize, &mut random) {
            Some(taken) => data.at(&taken, observer).map(|values| (taken, values))?,
            None => scattered(data, wanted, &mut random, observer)?,
        };
        let indices = taken.concat();
        let sizes: Vec<f64> = values.iter().map(|value| value.abs()).filter(|&size| size > 0.0).collect();
        let values = Array1::from(values);
        let unit = match loss {
            _ if sizes.is_empty() => data.largest().max(f64::MIN_POSITIVE),
            Loss::Squared => norm(&values) / (values.len() as f64).sqrt(),
            Loss::Absolute => median(sizes),
        };
        let indices = Array2::from_shape_vec((values.len(), shape.len()), indices).expect("one index for each value");
        Ok((values.len() >= 2).then(|| Self { hidden: data.hiding(taken), indices, values, loss, unit }))
    }

    /// `data` without the hidden entries.
    pub fn training<'a, T: Real>(&'a self, data: &'a Tensor<T>, observer: &mut dyn Observer) -> Result<Tensor<'a, T>> {
        data.without(&self.hidden, observer)
    }

    fn misses<'a>(&'a self, predicted: &'a Array1<f64>) -> impl Iterator<Item = f64> + 'a {
        self.values.iter().zip(predicted).map(|(value, predicted)| ((value - predicted) / self.unit).abs().min(1e12))
    }

    /// How far a value must be from its prediction to be wild, judged by these predictions.
    fn wild(&self, predicted: &Array1<f64>) -> Spread {
        Spread::of(&self.values.to_vec(), &predicted.to_vec(), self.unit).times(WILD, 1e-3)
    }

    /// Which entries count in an error: all or, under the absolute loss, those that these predictions find sound.
    ///
    /// The best predictions at hand should judge, since a poor model would call all that it misses wild.
    pub fn sound(&self, judge: &Array1<f64>) -> Vec<bool> {
        let limit = (self.loss == Loss::Absolute).then(|| self.wild(judge));
        self.values
            .iter()
            .zip(judge)
            .map(|(&value, &guess)| limit.is_none_or(|limit| !limit.is_exceeded(value, guess)))
            .collect()
    }

    /// The root mean square error of the predictions on the sound entries.
    fn rmse(&self, predicted: &Array1<f64>, sound: &[bool]) -> f64 {
        let misses: Array1<f64> = (&self.values - predicted)
            .into_iter()
            .zip(sound)
            .filter(|(_, sound)| **sound)
            .map(|(miss, _)| miss)
            .collect();
        norm(&misses) / (misses.len().max(1) as f64).sqrt()
    }

    /// That error over the root mean square of those entries.
    pub fn error(&self, predicted: &Array1<f64>, sound: &[bool]) -> f64 {
        let rmse = self.rmse(predicted, sound);
        if rmse > 0.0 { (rmse / self.rmse(&Array1::zeros(predicted.len()), sound)).min(1e12) } else { 0.0 }
    }

    /// A trial of these predictions, judged by themselves.
    pub fn trial(&self, rank: Vec<usize>, predicted: &Array1<f64>) -> RankTrial {
        RankTrial { rank, held_out_error: self.error(predicted, &self.sound(predicted)), ..RankTrial::default() }
    }

    /// By how much the loss of `worse` exceeds that of `better`.
    pub fn excess(&self, worse: &Array1<f64>, better: &Array1<f64>) -> Excess {
        let loss = |miss: f64| if self.loss == Loss::Squared { miss * miss } else { miss };
        Excess::of(self.misses(worse).zip(self.misses(better)).map(|(worse, better)| loss(worse) - loss(better)))
    }

    /// Whether `challenger` predicts better than `holder` by more than chance, and by more than fits can resolve.
    pub fn beats(&self, challenger: &Array1<f64>, holder: &Array1<f64>) -> bool {
        let mut excess = self.excess(holder, challenger);
        excess.mean -= if self.loss == Loss::Squared { RESOLUTION * RESOLUTION } else { RESOLUTION };
        excess.is_significant(2.0)
    }

    /// Of candidates listed from simple to complex, the first that none beats.
    pub fn simplest(&self, candidates: &[Array1<f64>]) -> usize {
        first_unbeaten(candidates, |challenger, holder| self.beats(challenger, holder))
    }
}
