//! How alike the components of two models are.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{fused, multiply};
use serde::Serialize;

use crate::Result;
use crate::error::ensure;
use crate::tensor::{ensure_mode, norm};

/// The best pairing of the components of two models.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FactorMatch {
    /// The mean congruence, from 0 to 1. A component that is left without a partner counts as 0.
    pub score: f64,
    /// Each pair: a component of the first model, and one of the second.
    pub pairs: Vec<[usize; 2]>,
    /// For each pair, the product over the modes of the absolute cosines between their columns.
    pub congruences: Vec<f64>,
    /// The lowest of those as a geometric mean over the modes, so that it means the same at any order.
    pub weakest: f64,
}

/// The factor match score of two sets of factors, in the modes that are not skipped.
///
/// Order, signs and scales do not count. A row that is NaN in either model is left out of both.
///
/// ```
/// use polyad::{decompose::factor_match, ndarray::array};
///
/// let (a, b) = (array![[1.0, 0.0], [1.0, 2.0]], array![[0.0, -3.0], [1.0, -3.0]]);
/// assert_eq!(factor_match(&[a.view()], &[b.view()], &[])?.pairs, [[0, 1], [1, 0]]);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the models differ in their modes, the factors of one differ in their columns, or every mode is skipped.
pub fn factor_match(first: &[ArrayView2<f64>], second: &[ArrayView2<f64>], skip: &[usize]) -> Result<FactorMatch> {
    ensure!(first.len() == second.len(), "one model has {} modes and the other {}", first.len(), second.len());
    skip.iter().try_for_each(|&mode| ensure_mode(mode, first.len()))?;
    let modes: Vec<usize> = (0..first.len()).filter(|mode| !skip.contains(mode)).collect();
    ensure!(!modes.is_empty(), "no mode is left to compare");
    let ranks = (first[modes[0]].ncols(), second[modes[0]].ncols());
    ensure!(ranks.0 > 0 && ranks.1 > 0, "a model has no components");
    let mut congruences = Array2::<f64>::ones(ranks);
    for &mode in &modes {
        let (a, b) = (first[mode], second[mode]);
        ensure!((a.ncols(), b.ncols()) == ranks, "the factors of a model must all have one column for each component");
        ensure!(
            a.nrows() == b.nrows(),
            "mode {mode} has {} rows in one model and {} in the other; skip it if they are different samples",
            a.nrows(),
            b.nrows()
        );
        ensure!(
            !a.iter().chain(&b).any(|value| value.is_infinite()),
            "a factor of mode {mode} holds an infinite value"
        );
        congruences *= &multiply(&directions(a, b).t(), &directions(b, a)).mapv(|cosine| cosine.abs().min(1.0));
    }
    let pairs = best_pairs(congruences.view());
    let matched: Vec<f64> = pairs.iter().map(|&pair| congruences[pair]).collect();
    let lowest = if ranks.0 == ranks.1 { matched.iter().copied().fold(1.0, f64::min) } else { 0.0 };
    Ok(FactorMatch {
        score: matched.iter().sum::<f64>() / ranks.0.max(ranks.1) as f64,
        weakest: lowest.powf(1.0 / modes.len() as f64),
        congruences: matched,
        pairs,
    })
}

/// [`factor_match`] of factors that are owned.
pub(crate) fn match_of(first: &[Array2<f64>], second: &[Array2<f64>], skip: &[usize]) -> Result<FactorMatch> {
    let [first, second] = [first, second].map(|factors| factors.iter().map(|own| own.view()).collect::<Vec<_>>());
    factor_match(&first, &second, skip)
}

/// The columns at unit length, with zeros in the rows that either factor lacks.
fn directions(factor: ArrayView2<f64>, other: ArrayView2<f64>) -> Array2<f64> {
    let mut columns = factor.mapv(fused::or_zero);
    for (mut row, other) in columns.outer_iter_mut().zip(other.outer_iter()) {
        if other.iter().any(|value| value.is_nan()) {
            row.fill(0.0);
        }
    }
    let lengths = columns.map_axis(Axis(0), |column| norm(&column).max(f64::MIN_POSITIVE));
    columns / lengths
}

/// The pairs of a row and a column, each used once, whose gains have the largest sum. They are in the order of the rows.
///
/// This is the Hungarian method by shortest augmenting paths (Jonker and Volgenant 1987).
fn best_pairs(gains: ArrayView2<f64>) -> Vec<[usize; 2]> {
    let (rows, columns) = gains.dim();
    if rows > columns {
        let mut pairs: Vec<_> = best_pairs(gains.t()).into_iter().map(|[column, row]| [row, column]).collect();
        pairs.sort_unstable();
        return pairs;
    }
    // Each path starts from a spare column, which holds the row that is being placed.
    let spare = columns;
    let mut owners: Vec<Option<usize>> = vec![None; columns + 1];
    let mut row_prices = vec![0.0; rows];
    let mut column_prices = vec![0.0; columns + 1];
    for placed in 0..rows {
        owners[spare] = Some(placed);
        let mut distances = vec![f64::INFINITY; columns + 1];
        let mut previous = vec![spare; columns + 1];
        let mut reached = vec![false; columns + 1];
        let mut column = spare;
        while let Some(row) = owners[column] {
            reached[column] = true;
            let open = || (0..columns).filter(|&next| !reached[next]);
            for next in open() {
                let distance = -gains[[row, next]] - row_prices[row] - column_prices[next];
                if distance < distances[next] {
                    distances[next] = distance;
                    previous[next] = column;
                }
            }
            column = open().min_by(|&a, &b| distances[a].total_cmp(&distances[b])).expect("a column is free");
            let step = distances[column];
            for other in 0..=columns {
                match owners[other].filter(|_| reached[other]) {
                    Some(owner) => {
                        row_prices[owner] += step;
                        column_prices[other] -= step;
                    }
                    None => distances[other] -= step,
                }
            }
        }
        while column != spare {
            owners[column] = owners[previous[column]];
            column = previous[column];
        }
    }
    let mut pairs: Vec<_> = (0..columns).filter_map(|column| Some([owners[column]?, column])).collect();
    pairs.sort_unstable();
    pairs
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_pairing_is_the_best_one_and_not_the_greedy_one() {
        let gains = array![[0.9, 0.8, 0.0], [0.8, 0.1, 0.2]];
        assert_eq!(best_pairs(gains.view()), [[0, 1], [1, 0]]);
        assert_eq!(best_pairs(gains.t()), [[0, 1], [1, 0]]);
    }
}
