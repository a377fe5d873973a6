//! The gallery as a full tensor, for the projection: repeats averaged and absent combinations estimated.

use ndarray::{Array2, ArrayView2};
use polyad_linalg::{elements, multiply};

use super::submanifold::{Submanifold, groups};
use super::synthesis::{Synthesizer, combinations, grid_size, one_hot};
use crate::Result;
use crate::label::Factor;
use crate::tensor::unravel;

/// One sample for each combination of labels, as a mix of the gallery's samples.
pub struct Cells {
    /// The labels of the combinations, in C order.
    pub factors: Vec<Factor>,
    pub mixes: Mixes,
    /// For each factor, how its levels covary.
    pub covariances: Vec<Array2<f64>>,
}

#[derive(Clone, Debug)]
pub struct Mixes {
    /// The samples of each combination, which are averaged.
    samples: Vec<Vec<usize>>,
    /// For each combination that has none, in order, the weight of every sample.
    estimates: Array2<f64>,
}

impl Mixes {
    /// From one column for each sample to one for each combination.
    pub fn of_columns(&self, matrix: ArrayView2<f64>) -> Array2<f64> {
        let estimated = multiply(&matrix, &self.estimates.t());
        let matrix = elements(matrix.into_dyn());
        let mut mixed = Array2::zeros((estimated.nrows(), self.samples.len()));
        for ((mut mixed, row), estimated) in
            mixed.outer_iter_mut().zip(matrix.chunks(self.estimates.ncols())).zip(estimated.outer_iter())
        {
            let mut estimated = estimated.iter();
            for (mixed, samples) in mixed.iter_mut().zip(&self.samples) {
                *mixed = match samples[..] {
                    [] => *estimated.next().expect("one estimate for each absent combination"),
                    [only] => row[only],
                    _ => samples.iter().map(|&sample| row[sample]).sum::<f64>() / samples.len() as f64,
                };
            }
        }
        mixed
    }
}

impl Cells {
    /// All combinations of the levels in use. Where most are absent, estimating them would cost much and say little,
    /// so then only those that are present.
    pub fn new(products: ArrayView2<f64>, factors: &[Factor]) -> Result<Self> {
        let mut cells = combinations(factors);
        let estimate = grid_size(factors) <= 2 * products.nrows();
        let used: Vec<Vec<usize>> = factors.iter().map(Factor::levels_in_use).collect();
        let grid: Vec<usize> = used.iter().map(Vec::len).collect();
        for position in 0..if estimate { grid_size(factors) } else { 0 } {
            cells
                .entry(unravel(position, &grid).into_iter().zip(&used).map(|(place, used)| used[place]).collect())
                .or_default();
        }
        let synthesizer =
            Synthesizer::new(factors, |factor| Submanifold::of_products(&groups(factors, factor), products), estimate)?;
        let absent: Vec<&Vec<usize>> =
            cells.iter().filter(|(_, samples)| samples.is_empty()).map(|(labels, _)| labels).collect();
        let of_absent = |(position, factor): (usize, &Factor)| {
            one_hot(absent.iter().map(|labels| labels[position]), factor.levels.len())
        };
        let estimates = synthesizer.weights(&factors.iter().enumerate().map(of_absent).collect::<Vec<_>>());
        let of_cells = |(position, factor): (usize, &Factor)| Factor {
            samples: cells.keys().map(|labels| labels[position]).collect(),
            ..factor.clone()
        };
        let factors = factors.iter().enumerate().map(of_cells).collect();
        let covariances = synthesizer.covariances;
        Ok(Self { factors, mixes: Mixes { samples: cells.into_values().collect(), estimates }, covariances })
    }
}
