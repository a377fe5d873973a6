//! Recovering a gallery through its labels, which helps most where a sample has few values of its own to go by.

use ndarray::{Array2, ArrayView2, Zip};

use super::MultifactorOptions;
use super::synthesis::combinations;
use crate::decompose::{Rank, TuckerOptions, tucker};
use crate::label::Factor;
use crate::solve::{Observer, Staged, Stopping};
use crate::tensor::{Factored, reshaped};
use crate::{Observed, Result};

/// The model must have at least so many samples for each entry of its core, or it would fit the outliers. Empirical.
const SAMPLES_PER_UNKNOWN: usize = 8;
const STOPPING: Stopping = Stopping { tolerance: Some(1e-6), max_iterations: Some(300) };

/// Takes the holes and the outliers of `damaged` from a robust Tucker model of all combinations at the given ranks,
/// and its other values as they are. Returns the number of outliers; `None`, with nothing done, if the ranks cut too
/// little to tell them, or a combination repeats, or most are absent.
pub fn recover(
    gallery: &mut Array2<f32>,
    damaged: ArrayView2<f32>,
    factors: &[Factor],
    options: &MultifactorOptions,
    observer: &mut dyn Observer,
) -> Result<Option<usize>> {
    let (count, length) = damaged.dim();
    let grid = factors.iter().map(|factor| factor.levels.len()).collect::<Vec<_>>();
    let ranks: Vec<Option<usize>> =
        (0..grid.len()).map(|factor| options.rank_of(factor).filter(|&rank| rank < grid[factor])).collect();
    let cells = grid.iter().fold(1usize, |cells, &levels| cells.saturating_mul(levels));
    let unknowns =
        ranks.iter().zip(&grid).fold(1usize, |product, (rank, &levels)| product.saturating_mul(rank.unwrap_or(levels)));
    if cells > 2 * count || unknowns > count / SAMPLES_PER_UNKNOWN || combinations(factors).len() < count {
        return Ok(None);
    }
    let cell =
        |sample: usize| factors.iter().fold(0, |cell, factor| cell * factor.levels.len() + factor.samples[sample]);
    let mut all = Array2::from_elem((cells, length), f32::NAN);
    damaged.outer_iter().enumerate().for_each(|(sample, values)| all.row_mut(cell(sample)).assign(&values));
    let all = reshaped(all, [&grid[..], &[length]].concat());
    let options = TuckerOptions {
        rank: Rank::Each([ranks, vec![None]].concat()),
        robust: true,
        stopping: STOPPING,
        seed: options.seed,
        ..TuckerOptions::default()
    };
    let fit = tucker(&Observed::new(all.view())?, &options, &mut Staged::new(observer, "recovering the gallery"))?;
    drop(all);
    let fitted = reshaped(fit.model.to_tensor()?, (cells, length));
    let outliers = reshaped(fit.outliers.expect("the fit is robust"), (cells, length));
    for (sample, (values, damaged)) in gallery.outer_iter_mut().zip(damaged.outer_iter()).enumerate() {
        Zip::from(values).and(damaged).and(fitted.row(cell(sample))).and(outliers.row(cell(sample))).for_each(
            |value, &own, &fitted, &outlier| {
                *value = Some(if outlier || own.is_nan() { fitted } else { own })
                    .filter(|value| !value.is_nan())
                    .unwrap_or(*value);
            },
        );
    }
    Ok(Some(outliers.iter().filter(|&&outlier| outlier).count()))
}
