//! The policies that steer the sweeps: a ridge that is annealed, extrapolation, and the revival of vanished components.
//!
//! The constants were tuned on planted tensors with holes, outliers and components of very different sizes.

use ndarray::Array2;

use super::als::Factors;
use crate::Result;
use crate::solve::Momentum;
use crate::tensor::{Cp, inner};

/// A ridge, as a share of a component's sum of squares, that falls with each sweep. It lets a random start find the
/// large components first.
#[derive(Clone, Copy, Default)]
pub struct AnnealedRidge {
    pub share: f64,
    decay: f64,
}

impl AnnealedRidge {
    /// Starts alternate between these. The second takes longer, but finds weak components more often.
    pub const KINDS: [Self; 2] = [Self { share: 0.01, decay: 0.5 }, Self { share: 0.1, decay: 0.75 }];
    /// It is switched off below this share of the unexplained sum of squares, and counts as off below the second.
    const OF_UNEXPLAINED: f64 = 1e-3;
    const NEGLIGIBLE: f64 = 1e-12;

    /// One sweep later, when the model leaves this share of the data's sum of squares.
    pub fn decay(&mut self, unexplained: f64) {
        self.share = if self.share > Self::OF_UNEXPLAINED * unexplained { self.decay * self.share } else { 0.0 };
    }

    pub fn is_off(self) -> bool {
        self.share < Self::NEGLIGIBLE
    }
}

/// Nesterov's extrapolation of the factors, restarted whenever a sweep pulls against it.
pub struct Extrapolation {
    before: Factors,
    momentum: Momentum,
}

impl Extrapolation {
    pub fn new(factors: &Factors) -> Self {
        Self { before: factors.clone(), momentum: Momentum::default() }
    }

    /// Where the next sweep starts. If `least_share(mode)` is set, no entry of that mode falls below this share of itself.
    pub fn ahead(&self, factors: &Factors, least_share: impl Fn(usize) -> Option<f64>) -> Factors {
        let weight = self.momentum.weight();
        let extrapolated = |(mode, (now, before)): (usize, (&Array2<f64>, &Array2<f64>))| {
            let mut ahead = now * (1.0 + weight) - before * weight;
            if let Some(share) = least_share(mode) {
                ahead.zip_mut_with(now, |ahead, now| *ahead = ahead.max(share * now));
            }
            ahead
        };
        factors.iter().zip(&self.before).enumerate().map(extrapolated).collect()
    }

    /// Takes note of a sweep from `start` to `reached`. Returns how many sweeps' worth of gain the momentum made of it.
    pub fn follow(&mut self, start: &Factors, reached: &Factors, before: Factors) -> Result<f64> {
        let mut along = 0.0;
        let mut pull = f64::MIN_POSITIVE;
        for ((start, reached), before) in start.iter().zip(reached).zip(&before) {
            let step = reached - start;
            along += inner(&step, &(reached - before))?;
            pull += inner(&step, &step)?;
        }
        self.before = before;
        self.momentum.advance(along > 0.0);
        Ok((along / pull).abs().max(1.0))
    }
}

/// Sweeps during which a component that has vanished is given another chance.
pub const REVIVING_SWEEPS: usize = 30;

/// The factors with no component far smaller than `residual`, the norm of what the model leaves.
///
/// A ridge or a constraint can drive a component to zero, where it would stay.
pub fn revived(factors: Factors, residual: f64) -> Factors {
    const LEAST_OF_RESIDUAL: f64 = 1e-3;
    let mut model = Cp::normalized(factors);
    model.weights.mapv_inplace(|weight| weight.max(LEAST_OF_RESIDUAL * residual));
    for mut column in model.factors.iter_mut().flat_map(|factor| factor.columns_mut()) {
        if column.iter().all(|&value| value == 0.0) {
            let even = (column.len() as f64).sqrt().recip();
            column.fill(even);
        }
    }
    model.balanced()
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn a_vanished_component_comes_back_small_and_the_others_stay() {
        let model = Cp::normalized(revived(vec![array![[3.0, 0.0], [4.0, 0.0]], array![[2.0, 1.0]]], 50.0));
        assert!((model.weights[0] - 10.0).abs() < 1e-12 && (model.weights[1] - 0.05).abs() < 1e-12);
    }

    #[test]
    fn the_ridge_ends_once_it_is_far_below_the_error() {
        let mut ridge = AnnealedRidge::KINDS[0];
        let mut sweeps = 0;
        while !ridge.is_off() {
            ridge.decay(0.01);
            sweeps += 1;
        }
        assert_eq!(sweeps, 11);
    }
}
