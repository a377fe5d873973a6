//! Choosing a multilinear rank by the error on held-out entries.
//!
//! A model with room to spare is fitted to the other entries, and each mode keeps the fewest components that
//! predict as well as any number does. Modes that use up their room get twice as much, until none does. The
//! path does not depend on the ceiling, so neither does the answer, unless the ceiling is reached.

use ndarray::{Array1, Array2, ArrayRefD, Axis, s};
use polyad_linalg::{Real, multiply, threads};

use super::solve::solve;
use crate::decompose::rank::{Rank, Ranks, ceiling, clamped, unknowns};
use crate::decompose::start::Given;
use crate::score::{HeldOut, Scored};
use crate::solve::{Loss, Observer, RankChoice, Report, Staged, Stopping, Warning};
use crate::tensor::{Totals, Tucker, norm, unfolded};
use crate::{Error, Result, Tensor};

/// Components that a mode must leave unused for its rank to count as found.
const SPARE: usize = 2;
/// How far the fits of a search are taken, by least squares and robustly. Both were tuned on planted tensors.
const LEAST_SQUARES: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(400) };
const ROBUST: Stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(100) };
/// Numbers in the Kronecker rows that a thread makes at a time.
const BATCH: usize = 1 << 16;

pub struct Search {
    pub robust: bool,
    pub ceiling: Option<usize>,
    pub seed: u64,
}

/// The ranks to fit: those given, as far as the shape allows, or those that a search finds.
pub fn settle<T: Real>(
    rank: &Rank,
    data: &Tensor<T>,
    search: &Search,
    notes: &mut Report,
    observer: &mut dyn Observer,
) -> Result<Ranks> {
    match rank {
        Rank::All(rank) => clamped(&vec![Some(*rank); data.shape().len()], data, &mut notes.warnings),
        Rank::Each(ranks) => clamped(ranks, data, &mut notes.warnings),
        Rank::Error(_) => Err(Error::Invalid(
            "a target error needs complete data without weights, and a least-squares fit; give a rank, or leave it out"
                .into(),
        )),
        Rank::Auto => {
            let choice = choose(data, search, &mut notes.warnings, &mut Staged::new(observer, "choosing the rank"))?;
            Ok(notes.rank_choice.insert(choice).rank.iter().map(|&rank| Some(rank)).collect())
        }
    }
}

fn choose<T: Real>(
    data: &Tensor<T>,
    search: &Search,
    warnings: &mut Vec<Warning>,
    observer: &mut dyn Observer,
) -> Result<RankChoice> {
    let ceiling = ceiling(search.ceiling)?;
    let Some(held_out) = HeldOut::new(data, Loss::Squares, search.robust, search.seed, observer)? else {
        return Ok(RankChoice { rank: vec![1; data.shape().len()], trials: Vec::new() });
    };
    let (choice, best) = grow(&held_out.training(data, observer)?, &held_out, search, observer)?;
    warnings.extend(held_out.shows_no_structure(&best).then_some(Warning::NoStructure));
    if choice.rank.iter().zip(data.shape()).any(|(&rank, &size)| rank == ceiling && rank < size) {
        warnings.push(Warning::RankCeiling { ceiling });
    }
    Ok(choice)
}

/// The rank that predicts best, and its score.
fn grow<T: Real>(
    training: &Tensor<T>,
    held_out: &HeldOut,
    search: &Search,
    observer: &mut dyn Observer,
) -> Result<(RankChoice, Scored)> {
    let ceiling = ceiling(search.ceiling)?;
    let shape = training.shape();
    let mut choice = RankChoice::default();
    let allowed = |ranks: &[usize]| -> Result<Vec<usize>> {
        let asked: Ranks = ranks.iter().map(|&rank| Some(rank.min(ceiling))).collect();
        Ok(clamped(&asked, training, &mut Vec::new())?.into_iter().flatten().collect())
    };
    let as_ranks = |ranks: &[usize]| -> Ranks { ranks.iter().map(|&rank| Some(rank)).collect() };
    let stopping = if search.robust { ROBUST } else { LEAST_SQUARES };
    let nothing = Given::nothing(shape.len());
    let indices = held_out.indices();

    let mut room = allowed(&vec![1 + SPARE; shape.len()])?;
    let mut best: Option<Scored> = None;
    loop {
        // More unknowns than half the values cannot be judged; small tensors get less room than asked for.
        while unknowns(&as_ranks(&room), shape) * 2 > training.count() && room.iter().any(|&rank| rank > 1) {
            let widest = (0..room.len()).max_by_key(|&mode| room[mode]).expect("a tensor has a mode");
            room[widest] -= 1;
            room = allowed(&room)?;
        }
        let (solved, _) = solve(training, &as_ranks(&room), search.robust, &nothing, &stopping, search.seed, observer)?;
        let mut model = solved.model;
        model.core /= solved.scale;
        let needed = |mode: usize| {
            let score = |(last, predicted): (usize, Array1<f64>)| {
                let kept = model.core.slice_axis(Axis(mode), (..=last).into());
                held_out.score_with(predicted, |unit| squares_of(&kept, unit))
            };
            let scores: Vec<_> =
                predictions_by_rank(&model, mode, indices).into_iter().enumerate().map(score).collect();
            1 + held_out.simplest(&scores)
        };
        let used = allowed(&(0..shape.len()).map(needed).collect::<Vec<_>>())?;
        let model = truncated(&model, &used);
        let predicted = predictions_by_rank(&model, 0, indices).pop().expect("a rank is at least 1");
        let predicted = held_out.score_with(predicted, |unit| squares_of(&model.core, unit));
        choice.trials.push(held_out.trial(used.clone(), &predicted));
        if best.as_ref().is_some_and(|best| !held_out.beats(&predicted, best)) {
            break;
        }
        best = Some(predicted);
        choice.rank = used;
        let wanted = |(&used, &room): (&usize, &usize)| if used + SPARE > room { 2 * room } else { room };
        let next = allowed(&choice.rank.iter().zip(&room).map(wanted).collect::<Vec<_>>())?;
        if next == room {
            break;
        }
        room = next;
    }
    Ok((choice, best.expect("the first trial is kept")))
}

/// The totals that least squares needs, of a model that has this core and orthonormal factors.
fn squares_of(core: &ArrayRefD<f64>, unit: f64) -> Totals {
    Totals { sum: 0.0, squares: (norm(core) / unit).powi(2) }
}

/// The leading components of each mode.
fn truncated(model: &Tucker<f64>, ranks: &[usize]) -> Tucker<f64> {
    let core = model.core.slice_each_axis(|axis| (..ranks[axis.axis.index()]).into()).to_owned();
    let factors =
        model.factors.iter().zip(ranks).map(|(factor, &rank)| Some(factor.as_ref()?.slice(s![.., ..rank]).to_owned()));
    Tucker { core, factors: factors.collect() }
}

/// The model's values at `indices` when `mode` keeps 1, 2, … of its components.
fn predictions_by_rank(model: &Tucker<f64>, mode: usize, indices: &Array2<usize>) -> Vec<Array1<f64>> {
    let core = unfolded(model.core.view(), mode);
    let order = model.factors.len();
    let factor = |mode: usize| model.factor(mode).expect("every mode of a candidate has a factor");
    let batches = threads::collect(indices.axis_chunks_iter(Axis(0), BATCH.div_ceil(core.ncols())), |indices| {
        let mut others = Array2::zeros((indices.nrows(), core.ncols()));
        for (index, mut product) in indices.rows().into_iter().zip(others.rows_mut()) {
            // The Kronecker product of the other modes' rows, grown in place from the last mode to the first.
            let product = product.as_slice_mut().expect("rows are contiguous");
            let mut length = 1;
            product[0] = 1.0;
            for other in (0..order).rev().filter(|&other| other != mode) {
                let row = factor(other).index_axis_move(Axis(0), index[other]);
                let (done, rest) = product.split_at_mut(length);
                for (copy, &weight) in rest.chunks_exact_mut(length).zip(row.iter().skip(1)) {
                    copy.iter_mut().zip(&*done).for_each(|(to, from)| *to = weight * from);
                }
                done.iter_mut().for_each(|value| *value *= row[0]);
                length *= row.len();
            }
        }
        let mut terms = multiply(&others, &core.t()) * factor(mode).select(Axis(0), &indices.column(mode).to_vec());
        terms.accumulate_axis_inplace(Axis(1), |before, sum| *sum += before);
        terms
    });
    (0..core.nrows()).map(|rank| batches.iter().flat_map(|terms| terms.column(rank)).copied().collect()).collect()
}
