//! Noticing that slices are in different units, so that the large ones swamp a least-squares fit.

use ndarray::{Array1, Array2, ArrayViewD, Axis};
use polyad_linalg::{Real, fused, gram, multiply};

use super::{Decomposition, Form};
use crate::score::median;
use crate::solve::Warning;
use crate::tensor::dense::{root_mean_square, slice_sizes};
use crate::tensor::{norm, unfolded};

/// Among at least so many slices, one swamps the others if it holds this share of the sum of squares, and the
/// residuals are the last share of the median slice.
const FEWEST_SLICES: usize = 4;
const MOST_OF_THE_SQUARES: f64 = 0.95;
const POORLY: f64 = 0.3;
/// A slice is drowned if it is this much smaller than the residuals. Under noise of one size none can be.
const DROWNED: f64 = 10.0;
/// The tails of a spectrum are drowned too, but they fade. Units change by such a factor between neighbours.
const JUMP: f64 = 100.0;
/// It matters if this share of the slices is drowned.
const MANY: f64 = 0.05;
/// A fit with a lower error has missed nothing.
const EXACT: f64 = 1e-6;

impl Decomposition {
    /// The modes in which the model's own slices look swamped. This does not touch the data.
    pub(super) fn suspect_modes(&self) -> Vec<usize> {
        let is_judged = self.method.loss().is_squares()
            && self.preprocessing.scales.is_empty()
            && self.fit.limit.is_none()
            && self.fitted_error() > EXACT;
        let is_suspect = |&mode: &usize| {
            is_judged
                && self
                    .fit
                    .model
                    .slice_sizes(mode)
                    .is_some_and(|sizes| swamped(&sizes, mode, self.fitted_error()).is_some())
        };
        (0..self.fit.model.shape().len()).filter(is_suspect).collect()
    }

    /// The warning for the first of those modes in which the values that were fitted are swamped too.
    pub(super) fn swamped_among<T: Real>(&self, modes: &[usize], values: ArrayViewD<T>) -> Option<Warning> {
        modes.iter().rev().find_map(|&mode| swamped(&slice_sizes(values.view(), mode), mode, self.fitted_error()))
    }

    /// The relative error of the fit to the values as they were centred and scaled.
    pub(super) fn fitted_error(&self) -> f64 {
        self.fit.report.preprocessed_error.unwrap_or(self.fit.report.relative_error)
    }
}

impl Form {
    /// The size of each slice of `mode`, up to a factor; for a Tucker model, as if its factors were orthonormal.
    fn slice_sizes(&self, mode: usize) -> Option<Array1<f64>> {
        let cross_products = |factor: &Array2<f64>| gram(&factor.mapv(fused::or_zero).t());
        let weighted = |weights: &Array1<f64>, others: Array2<f64>| {
            let weights = weights / norm(weights);
            others * &weights * weights.insert_axis(Axis(1))
        };
        let (factor, metric) = match self {
            Self::Cp(model) => {
                let others = model.factors.iter().enumerate().filter(|&(other, _)| other != mode);
                let others = others.map(|(_, own)| cross_products(own)).reduce(|product, own| product * own)?;
                (&model.factors[mode], weighted(&model.weights, others))
            }
            Self::Parafac2(model) if mode == 2 => {
                (&model.loadings, weighted(&model.weights, cross_products(&model.scores) * cross_products(&model.root)))
            }
            Self::Parafac2(_) => return None,
            Self::Tucker(model) => match &model.factors[mode] {
                Some(factor) => (factor, gram(&unfolded((&model.core / norm(&model.core)).view(), mode))),
                None => return Some(slice_sizes(model.core.view(), mode)),
            },
        };
        Some((multiply(factor, &metric) * factor).sum_axis(Axis(1)).sqrt())
    }
}

/// The warning, if slices of these sizes swamp a fit that has this relative error.
fn swamped(sizes: &Array1<f64>, mode: usize, error: f64) -> Option<Warning> {
    let slices: Vec<usize> = (0..sizes.len()).filter(|&slice| sizes[slice] > 0.0).collect();
    let largest = *slices.iter().max_by(|&&a, &&b| sizes[a].total_cmp(&sizes[b]))?;
    let shares: Array1<f64> = slices.iter().map(|&slice| sizes[slice] / sizes[largest]).collect();
    let residual = error * root_mean_square(shares.view().into_dyn());
    let one_dominates = shares.len() >= FEWEST_SLICES
        && MOST_OF_THE_SQUARES * shares.dot(&shares) < 1.0
        && residual > POORLY * median(shares.to_vec());
    let drowned = shares.iter().filter(|&&share| DROWNED * share < residual).count();
    let jumps = shares.iter().zip(shares.iter().skip(1)).any(|(a, b)| a.max(*b) > JUMP * a.min(*b));
    let ratio = shares.fold(1.0, |least: f64, &share| least.min(share)).max(f64::EPSILON).recip();
    (one_dominates || jumps && drowned as f64 >= MANY * shares.len() as f64).then_some(Warning::Swamped {
        mode,
        largest,
        ratio,
    })
}
