//! Entries that are hidden from a fit, to compare models on.

use std::collections::HashSet;

use ndarray::{Array1, Array2};
use polyad_linalg::Real;
use rand::RngExt;

use super::thinning::Thinning;
use super::{Excess, Gaps, OutlierRule, Ties, first_unbeaten, median};
use crate::solve::random::{Random, Stream, seeded};
use crate::solve::{Loss, Observer, RankTrial};
use crate::tensor::grid::Grid;
use crate::tensor::{Cp, Hidden, Pointwise, Sample, Totals, norm, unravel};
use crate::{Result, Tensor};

/// The share of the observed entries that is hidden, unless that is more than [`MOST`].
const SHARE: f64 = 0.1;
/// More entries than this would cost time and settle nothing.
const MOST: f64 = 20_000.0;
/// At least so many separate gaps are hidden.
const FEWEST_GAPS: usize = 16;

/// Errors that differ by less than this share of the data say more about when the fits stopped than about the models.
const RESOLUTION: f64 = 1e-4;
/// A candidate wins if its mean loss is lower by so many standard errors.
const STANDARD_ERRORS: f64 = 2.0;
/// Where a few large entries swamp that mean, it wins by so many standard errors of the relative differences.
const RELATIVE_STANDARD_ERRORS: f64 = 5.0;
/// Residuals are cut off at so many units, so that their squares can be summed.
const LARGEST: f64 = 1e12;
/// A mean that must be positive is taken as at least this share of the data's, or one count at a mean of zero would decide.
const LEAST_MEAN: f64 = 1e-3;
/// Entries are drawn from data that is not in memory so many at a time.
const BATCH: usize = 1 << 20;

pub struct HeldOut {
    hidden: Hidden,
    entries: Sample,
    loss: Loss,
    /// For a robust comparison, the residual up to which the loss is quadratic. Beyond it, an outlier adds the same to
    /// every candidate's loss, and cannot sway the comparison.
    quadratic_up_to: Option<f64>,
    /// A typical size of the values, by which they and the predictions are divided.
    unit: f64,
    /// If absent cells are zero, how those are scored.
    thinning: Option<Thinning>,
}

/// One candidate's values at the held-out entries, and its loss at each.
#[derive(Clone)]
pub struct Scored {
    predicted: Array1<f64>,
    losses: Array1<f64>,
    /// Its norm over the absent zeros that go with those entries.
    at_zeros: f64,
}

/// Moved copies of the gaps of an array in memory, if its holes clump. Each slice keeps half of its entries.
fn in_gaps<T: Real>(data: &Tensor<T>, wanted: usize, random: &mut Random) -> Option<Vec<Vec<usize>>> {
    let grid = Grid::new(data.shape());
    let mut missing = data.missing()?;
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
    let mut left = data.stored_counts().to_vec();
    let mut seen = HashSet::new();
    let mut taken = Vec::new();
    let mut values = Vec::new();
    let mut take = |indices: Vec<Vec<usize>>, found: Vec<f64>| {
        for (index, value) in indices.into_iter().zip(found) {
            if !value.is_nan()
                && index.iter().zip(&left).all(|(&index, left)| left[index] > 1)
                && seen.insert(index.clone())
            {
                index.iter().zip(&mut left).for_each(|(&index, left)| left[index] -= 1);
                values.push(value);
                taken.push(index);
            }
        }
    };
    if data.is_sparse() {
        let (drawn, found) = data.draw(wanted, random.random(), observer)?;
        take(drawn, found);
        return Ok((taken, values));
    }
    let draws = (wanted / data.fraction()).ceil() as usize;
    for start in (0..draws).step_by(BATCH) {
        let draw = |_| unravel(random.random_range(0..data.entries() as u64) as usize, data.shape());
        let drawn: Vec<Vec<usize>> = (start..draws.min(start + BATCH)).map(draw).collect();
        let found = data.at(&drawn, observer)?;
        take(drawn, found);
    }
    Ok((taken, values))
}

impl HeldOut {
    /// Hides observed entries, in gaps like the data's own if those clump. `None` if too few can be spared.
    pub fn new<T: Real>(
        data: &Tensor<T>,
        loss: Loss,
        robust: bool,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Option<Self>> {
        let mut random = seeded(seed, Stream::HeldOut);
        let wanted = (SHARE * data.stored() as f64).min(MOST);
        let (taken, values) = match in_gaps(data, wanted as usize, &mut random) {
            Some(taken) => data.at(&taken, observer).map(|values| (taken, values))?,
            None => scattered(data, wanted, &mut random, observer)?,
        };
        let entries = Sample::new(data.shape(), &taken, values);
        let values = &entries.values;
        let robust = robust || loss == Loss::Huber;
        let sizes: Vec<f64> = values.iter().map(|value| value.abs()).filter(|&size| size > 0.0).collect();
        let unit = match robust {
            _ if loss.traits().degree.is_none() => 1.0,
            _ if sizes.is_empty() => data.largest().max(f64::MIN_POSITIVE),
            true => median(sizes),
            false => norm(values) / (values.len() as f64).sqrt(),
        };
        // Absolute residuals would favour the model that is zero everywhere, so there a typical miss counts by its square.
        let is_tied =
            || !loss.traits().is_additive || data.has_absent_zeros() || Ties::of(values.to_vec()).is_intermittent();
        let quadratic_up_to = robust.then(|| if is_tied() { 1.0 } else { 0.0 });
        if values.len() < 2 {
            return Ok(None);
        }
        let hidden = data.hiding(taken);
        let thinning = match data.has_absent_zeros() {
            true => Some(Thinning::new(data, &data.without(&hidden, observer)?, &entries, seed, observer)?),
            false => None,
        };
        Ok(Some(Self { hidden, entries, loss, quadratic_up_to, unit, thinning }))
    }

    /// The cells at which a model's values are needed to score it, one in each row.
    pub fn indices(&self) -> &Array2<usize> {
        self.thinning.as_ref().map_or(&self.entries.indices, |thinning| &thinning.indices)
    }

    /// `data` without the hidden entries.
    pub fn training<'a, T: Real>(&'a self, data: &'a Tensor<T>, observer: &mut dyn Observer) -> Result<Tensor<'a, T>> {
        data.without(&self.hidden, observer)
    }

    /// Scores a CP model of the training data, which is in `units` of the data's own.
    pub fn score_cp(&self, model: &Cp<f64>, units: f64) -> Scored {
        self.score_with(model.at(self.indices()) / units, |unit| model.totals(unit * units))
    }

    /// Scores a model by its values at [`Self::indices`]. If absent cells are zero, `totals` is asked for the model's
    /// totals in multiples of some unit.
    pub fn score_with(&self, values: Array1<f64>, totals: impl FnOnce(f64) -> Totals) -> Scored {
        let traits = self.loss.traits();
        let (predicted, zeros) = match &self.thinning {
            Some(thinning) => {
                let (predicted, zeros) = thinning.split(&(values / self.unit), totals(self.unit));
                (predicted * self.unit, zeros)
            }
            None => (values, Totals::default()),
        };
        let values = &self.entries.values;
        let mean = values.mean().unwrap_or(0.0);
        let least = |entry: usize| match traits.needs_positive_model {
            true => LEAST_MEAN * self.thinning.as_ref().map_or(mean, |thinning| thinning.independent[entry]),
            false => f64::MIN,
        };
        // The entries share the zeros' loss. Their own is a squared residual, or half of that if robust.
        let of_zeros = traits.at_zero.map_or(0.0, |zero| zero.loss(zeros)) / values.len() as f64;
        let of_zeros = if self.quadratic_up_to.is_some() { of_zeros } else { 2.0 * of_zeros };
        let entrywise = self.loss.entrywise(1.0);
        let loss = |(entry, (value, predicted)): (usize, (&f64, &f64))| {
            let size =
                entrywise.residual(value / self.unit, predicted.max(least(entry)) / self.unit).abs().min(LARGEST);
            self.quadratic_up_to.map_or(size * size, |bend| size.hypot(bend) - bend) + of_zeros
        };
        let losses = values.iter().zip(&predicted).enumerate().map(loss).collect();
        Scored { losses, predicted, at_zeros: self.unit * zeros.squares.sqrt() }
    }

    /// The score of the model that has the held-out entries' own mean or, if robust, their median everywhere.
    pub fn score_of_constant(&self) -> Scored {
        if let Some(thinning) = &self.thinning {
            return self.score_with(thinning.constant(1.0).0, |unit| thinning.constant(unit).1);
        }
        let values = &self.entries.values;
        let centre = match self.quadratic_up_to {
            Some(0.0) => median(values.to_vec()),
            _ => (values / values.len() as f64).sum(),
        };
        self.score_with(Array1::from_elem(values.len(), self.loss.entrywise(1.0).link(centre)), |_| Totals::default())
    }

    /// Which entries count in an error: all or, in a robust comparison, the inliers about these predictions.
    ///
    /// The best predictions at hand should judge, since a poor model would call all that it misses an outlier.
    pub fn inliers(&self, judge: &Scored) -> Vec<bool> {
        let rule = self.quadratic_up_to.map(|_| OutlierRule::of_entries(&self.entries, &judge.predicted, self.loss));
        let is_inlier = |(&value, &fitted)| rule.as_ref().is_none_or(|rule| !rule.is_exceeded(&[], value, fitted));
        self.entries.values.iter().zip(&judge.predicted).map(is_inlier).collect()
    }

    /// The norm of the errors of the predicted means over the norm of the values, on the inliers.
    pub fn error(&self, candidate: &Scored, inliers: &[bool]) -> f64 {
        let norm_of_inliers = |values: &Array1<f64>| {
            norm(
                &values
                    .iter()
                    .zip(inliers)
                    .filter(|&(_, &kept)| kept)
                    .map(|(&value, _)| value)
                    .collect::<Array1<f64>>(),
            )
        };
        let entrywise = self.loss.entrywise(1.0);
        let error = norm_of_inliers(&(candidate.predicted.mapv(|model| entrywise.mean(model)) - &self.entries.values));
        let error = error.hypot(candidate.at_zeros);
        if error > 0.0 { (error / norm_of_inliers(&self.entries.values)).min(LARGEST) } else { 0.0 }
    }

    /// A trial of this candidate, judged by itself.
    pub fn trial(&self, rank: Vec<usize>, candidate: &Scored) -> RankTrial {
        RankTrial { rank, held_out_error: self.error(candidate, &self.inliers(candidate)), ..RankTrial::default() }
    }

    /// Whether `challenger` predicts better than `holder` by more than chance, and by more than fits can resolve.
    pub fn beats(&self, challenger: &Scored, holder: &Scored) -> bool {
        let resolution = if self.quadratic_up_to == Some(0.0) { RESOLUTION } else { RESOLUTION * RESOLUTION };
        if holder.mean_loss() - challenger.mean_loss() <= resolution {
            return false;
        }
        let pairs = || holder.losses.iter().zip(&challenger.losses);
        Excess::of(pairs().map(|(holder, challenger)| holder - challenger - resolution)).is_significant(STANDARD_ERRORS)
            || Excess::of(
                pairs().map(|(holder, challenger)| (holder - challenger) / (holder + challenger + resolution)),
            )
            .is_significant(RELATIVE_STANDARD_ERRORS)
    }

    /// Of candidates listed from simple to complex, the first that none beats.
    pub fn simplest(&self, candidates: &[Scored]) -> usize {
        first_unbeaten(candidates, |challenger, holder| self.beats(challenger, holder))
    }

    /// Whether the values vary, and yet `best` predicts them no better than a constant does.
    pub fn shows_no_structure(&self, best: &Scored) -> bool {
        /// With fewer entries, a real gain could not be told from chance.
        const FEWEST_ENTRIES: usize = 50;
        let constant = self.score_of_constant();
        self.entries.values.len() >= FEWEST_ENTRIES
            && !self.beats(best, &constant)
            && Ties::of(self.entries.values.to_vec()).share < 1.0
    }
}

impl Scored {
    pub fn mean_loss(&self) -> f64 {
        self.losses.sum() / self.losses.len() as f64
    }
}
