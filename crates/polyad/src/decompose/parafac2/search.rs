//! Choosing a PARAFAC2 rank that both predicts and replicates.

use ndarray::Axis;

use super::als::{COLUMNS, Candidate, Problem};
use super::fit::solve;
use super::slices::{Slice, Slices, stacked};
use crate::decompose::halves::{REPLICATES, by_majority};
use crate::decompose::matching::match_of;
use crate::decompose::{CpOptions, cp};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Report, Staged, Stopping, Warning};
use crate::{Observed, Result};

/// The search looks at about so many values, in at least so many rows. More would cost time and settle nothing.
const MOST_VALUES: usize = 100_000;
const FEWEST_ROWS: usize = 300;
/// The model is unique from four slices on (ten Berge and Kiers 1996), but only just. Each half needs twice that.
const FEWEST_SLICES: usize = 16;
/// How far the fits that are compared are taken.
const ROUGHLY: Stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(200) };

/// A report with the choice and its warnings.
///
/// The rows of all slices together are a matrix of the model's rank, so that is chosen on held-out entries. The rank
/// then falls until the loadings come back in halves of the slices or, if those are few, from other starts.
pub fn choose_rank(
    slices: &Slices,
    ceiling: usize,
    problem: Problem,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Report> {
    let observer = &mut Staged::new(observer, "choosing the rank");
    let rows = stacked(&slices.observed);
    let wanted = (MOST_VALUES / rows.ncols()).max(FEWEST_ROWS);
    let rows = rows.select(Axis(0), &subset(rows.nrows(), wanted, &mut seeded(seed, Stream::Sketch)));
    let shortest = slices.shortest();
    let max_rank = Some(ceiling.min(shortest.rows.len()));
    let options = CpOptions { max_rank, restarts: Some(1), stopping: ROUGHLY, seed, ..CpOptions::default() };
    let Report { rank_choice, mut warnings, .. } = cp(&Observed::new(rows.view())?, &options, observer)?.report;
    warnings.retain(|warning| matches!(warning, Warning::RankCeiling { .. } | Warning::NoStructure));
    let mut choice = rank_choice.unwrap_or_default();
    for trial in &mut choice.trials {
        trial.agreement = None;
        trial.core_consistency = None;
    }

    let predictive = choice.rank[0];
    while let rank @ 2.. = choice.rank[0] {
        let replication = replication(&slices.observed, rank, problem, seed, observer)?;
        choice.trials[rank - 1].replication = Some(replication);
        if replication >= REPLICATES {
            break;
        }
        choice.rank[0] -= 1;
    }
    if choice.rank[0] < predictive {
        warnings = Warning::not_replicated(&choice.trials[choice.rank[0] - 1], &choice.trials[predictive - 1])
            .into_iter()
            .collect();
    } else if predictive == shortest.rows.len() && predictive < ceiling {
        warnings = vec![Warning::ShortSlice { slice: shortest.position, rows: predictive }];
    }
    Ok(Report { rank_choice: Some(choice), warnings, ..Report::default() })
}

/// The congruence of the weakest loading between two independent fits.
fn replication(slices: &[Slice], rank: usize, problem: Problem, seed: u64, observer: &mut dyn Observer) -> Result<f64> {
    let all: Vec<usize> = (0..slices.len()).collect();
    let mut fits = 0;
    by_majority(&all, seed, |halves| {
        let mut fit = |half: &[usize]| -> Result<Candidate> {
            let chosen = if slices.len() >= FEWEST_SLICES { half } else { &all };
            let mut own: Vec<Slice> = chosen.iter().map(|&slice| slices[slice].clone()).collect();
            fits += 1;
            Ok(solve(&mut own, rank, None, problem, &ROUGHLY, seed.wrapping_add(fits), observer)?.0)
        };
        let (first, second) = (fit(&halves[0])?, fit(&halves[1])?);
        Ok(match_of(&first.factors[COLUMNS..], &second.factors[COLUMNS..], &[])?.weakest)
    })
}
