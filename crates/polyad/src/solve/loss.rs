//! Losses: what a fit pays for missing one entry.
//!
//! Each is half the unit deviance of a noise law, so it is zero where the model is right. The solvers see only the
//! trait [`Entrywise`]. Generalised CP is due to Hong, Kolda and Duersch (2020).

use ndarray::{ArrayRef, Dimension};
use polyad_linalg::Real;
use polyad_linalg::elementary::{exp, ln};
use polyad_linalg::fused::{clip, dot, vectorized};
use serde::{Deserialize, Serialize};

use crate::tensor::{Domain, Totals};

/// Huber's threshold in standard deviations, which keeps 95% of the efficiency of squares on normal noise.
const HUBER_THRESHOLD: f64 = 1.345;
/// A mean that must be positive is read as at least this, so that no ratio or logarithm is infinite.
const LEAST_MEAN: f64 = 1e-12;
/// Entries that are handled at a time, in buffers that stay in the first-level cache.
const RUN: usize = 256;

/// What a fit minimises, summed over the observed entries x. The model's value is m.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// ½(x − m)², for normal noise.
    #[default]
    Squares,
    /// Squares up to 1.345 robust standard deviations of the residuals, and linear beyond.
    Huber,
    /// m − x·ln m, for counts. The model is the mean, and its factors are non-negative.
    Poisson,
    /// ln(1 + eᵐ) − x·m, for zeros and ones. The model is the log-odds.
    Bernoulli,
    /// x/m + ln m, for positive data whose noise is in proportion. The model is the mean, and its factors are non-negative.
    Gamma,
}

impl Loss {
    /// The loss as functions. Only Huber's needs `deviation`, the standard deviation of the noise.
    pub(crate) fn entrywise(self, deviation: f64) -> Box<dyn Entrywise> {
        match self {
            Self::Squares => Box::new(Squares),
            Self::Huber => Box::new(Huber { threshold: HUBER_THRESHOLD * deviation }),
            Self::Poisson => Box::new(Poisson),
            Self::Bernoulli => Box::new(Bernoulli),
            Self::Gamma => Box::new(Gamma),
        }
    }

    pub(crate) fn is_squares(self) -> bool {
        self == Self::Squares
    }

    pub(crate) fn traits(self) -> Traits {
        self.entrywise(1.0).traits()
    }

    /// Whether the model's values are the means of the data, and not a link function of them.
    pub(crate) fn models_the_mean(self) -> bool {
        self.entrywise(1.0).mean(0.0) == 0.0
    }

    /// Replaces a model's values by the means of the data that they stand for. Only Bernoulli's differ.
    pub fn to_means<T: Real, D: Dimension>(self, model: &mut ArrayRef<T, D>) {
        if !self.models_the_mean() {
            let entrywise = self.entrywise(1.0);
            model.mapv_inplace(|value| T::of(entrywise.mean(value.wide())));
        }
    }
}

/// What a solver must know of a loss beside its functions.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The values that the data may have.
    pub domain: Domain,
    /// Whether the loss depends on x − m alone, so that residuals are in the data's units.
    pub is_additive: bool,
    /// Whether the model must be positive, which is ensured by non-negative factors.
    pub needs_positive_model: bool,
    /// The share of an IRLS step that is sure to lower the loss.
    pub step: f64,
    /// Multiplying the data and the model by c multiplies the loss by c to this power. `None` if the data has no unit.
    pub degree: Option<i32>,
    /// Whether the noise law fixes the variance, so that a deviance residual is about 1 in the data's own unit.
    pub has_unit_dispersion: bool,
    /// A ridge on all factors, for a loss that may have no minimum without one.
    pub ridge: f64,
    /// The loss at a value of zero, if its sum over all cells has a closed form.
    pub at_zero: Option<AtZero>,
}

/// A loss that is slope · m + ½ · curvature · m² where the value is zero.
#[derive(Clone, Copy)]
pub struct AtZero {
    pub slope: f64,
    pub curvature: f64,
}

impl AtZero {
    /// The loss over cells at which the model has these totals.
    pub fn loss(self, totals: Totals) -> f64 {
        self.slope * totals.sum + 0.5 * self.curvature * totals.squares
    }
}

const ADDITIVE: Traits = Traits {
    domain: Domain::Real,
    is_additive: true,
    needs_positive_model: false,
    step: 1.0,
    degree: Some(2),
    has_unit_dispersion: false,
    ridge: 0.0,
    // An absent zero is never an outlier, so this serves Huber's loss too.
    at_zero: Some(AtZero { slope: 0.0, curvature: 1.0 }),
};

/// A loss as functions of one value and the model's value there. Mark them `#[inline(always)]`, so that they vectorise.
pub trait Entrywise: Sync {
    fn traits(&self) -> Traits;

    fn objective(&self, value: f64, model: f64) -> f64;

    /// The derivative of the objective by the model's value.
    fn derivative(&self, value: f64, model: f64) -> f64;

    /// The curvature of the quadratic that stands in for the loss in iteratively reweighted least squares (IRLS).
    fn irls_weight(&self, value: f64, model: f64) -> f64;

    /// The mean of the data: the inverse of the link function.
    fn mean(&self, model: f64) -> f64 {
        model
    }

    /// The model's value that gives this mean.
    fn link(&self, mean: f64) -> f64 {
        mean
    }

    /// The deviance residual, which is roughly normal under the loss's noise law.
    fn residual(&self, value: f64, model: f64) -> f64 {
        (2.0 * self.objective(value, model).abs()).sqrt().copysign(value - self.mean(model))
    }

    /// The weighted sum of the objective over one run of entries.
    fn sum_run(&self, values: &[f64; RUN], model: &[f64; RUN], weights: &[f64; RUN]) -> f64 {
        vectorized(
            #[inline(always)]
            || {
                let mut objectives = [0.0; RUN];
                for (((objective, &value), &model), &weight) in
                    objectives.iter_mut().zip(values).zip(model).zip(weights)
                {
                    *objective = weighted(weight, self.objective(value, model));
                }
                dot(&objectives, &[1.0; RUN])
            },
        )
    }

    /// [`linearize`] for one run of entries.
    fn linearize_run(&self, values: &[f64; RUN], model: &mut [f64; RUN], weights: &mut [f64; RUN]) {
        vectorized(
            #[inline(always)]
            || {
                for ((&value, model), weight) in values.iter().zip(model).zip(weights) {
                    let downhill = weighted(*weight, -self.derivative(value, *model));
                    *weight = weighted(*weight, self.irls_weight(value, *model));
                    *model = downhill;
                }
            },
        );
    }
}

/// An entry of weight zero counts for nothing, even if it is a hole.
#[inline(always)]
fn weighted(weight: f64, quantity: f64) -> f64 {
    if weight > 0.0 { weight * quantity } else { 0.0 }
}

/// Expands the loss about the model: `model` becomes minus the weighted derivative, and each weight is multiplied by
/// the IRLS weight.
///
/// Returns the weighted sum of the loss if it is `summed`, which costs more than all the rest, and otherwise zero.
pub fn linearize<T: Real>(loss: &dyn Entrywise, values: &[T], model: &mut [T], weights: &mut [T], summed: bool) -> f64 {
    let mut total = 0.0;
    let mut buffers = [[0.0; RUN]; 3];
    vectorized(
        #[inline(always)]
        || {
            for ((values, model), weights) in values.chunks(RUN).zip(model.chunks_mut(RUN)).zip(weights.chunks_mut(RUN))
            {
                for (buffer, own) in buffers.iter_mut().zip([values, model, weights]) {
                    buffer.iter_mut().zip(own).for_each(|(to, from)| *to = from.wide());
                    buffer[own.len()..].fill(0.0);
                }
                let [wide_values, wide_model, wide_weights] = &mut buffers;
                total += if summed { loss.sum_run(wide_values, wide_model, wide_weights) } else { 0.0 };
                loss.linearize_run(wide_values, wide_model, wide_weights);
                model.iter_mut().zip(wide_model).for_each(|(to, from)| *to = T::of(*from));
                weights.iter_mut().zip(wide_weights).for_each(|(to, from)| *to = T::of(*from));
            }
        },
    );
    total
}

struct Squares;

impl Entrywise for Squares {
    fn traits(&self) -> Traits {
        ADDITIVE
    }

    #[inline(always)]
    fn objective(&self, value: f64, model: f64) -> f64 {
        0.5 * (model - value) * (model - value)
    }

    #[inline(always)]
    fn derivative(&self, value: f64, model: f64) -> f64 {
        model - value
    }

    #[inline(always)]
    fn irls_weight(&self, _: f64, _: f64) -> f64 {
        1.0
    }

    fn residual(&self, value: f64, model: f64) -> f64 {
        value - model
    }
}

struct Huber {
    threshold: f64,
}

impl Entrywise for Huber {
    fn traits(&self) -> Traits {
        ADDITIVE
    }

    #[inline(always)]
    fn objective(&self, value: f64, model: f64) -> f64 {
        let slope = self.derivative(value, model);
        slope * (model - value - 0.5 * slope)
    }

    #[inline(always)]
    fn derivative(&self, value: f64, model: f64) -> f64 {
        clip(model - value, self.threshold)
    }

    #[inline(always)]
    fn irls_weight(&self, value: f64, model: f64) -> f64 {
        let size = (model - value).abs();
        if size > self.threshold { self.threshold / size } else { 1.0 }
    }

    fn residual(&self, value: f64, model: f64) -> f64 {
        value - model
    }
}

#[inline(always)]
fn positive(mean: f64) -> f64 {
    if mean < LEAST_MEAN { LEAST_MEAN } else { mean }
}

#[inline(always)]
fn inverse(mean: f64) -> f64 {
    positive(mean).recip()
}

struct Poisson;

impl Entrywise for Poisson {
    /// A Newton step to non-negative factors changes a mean by a share t ≥ −1. A part s of that step lowers the loss
    /// if st − ln(1 + st) ≤ st² for all such t, which holds up to s = 0.79.
    fn traits(&self) -> Traits {
        Traits {
            domain: Domain::NonNegative,
            is_additive: false,
            needs_positive_model: true,
            step: 0.75,
            degree: Some(1),
            has_unit_dispersion: true,
            ridge: 0.0,
            at_zero: Some(AtZero { slope: 1.0, curvature: 0.0 }),
        }
    }

    #[inline(always)]
    fn objective(&self, value: f64, model: f64) -> f64 {
        model - value + value * ln(positive(value * inverse(model)))
    }

    #[inline(always)]
    fn derivative(&self, value: f64, model: f64) -> f64 {
        1.0 - value * inverse(model)
    }

    #[inline(always)]
    fn irls_weight(&self, value: f64, model: f64) -> f64 {
        value * inverse(model) * inverse(model)
    }
}

struct Bernoulli;

impl Entrywise for Bernoulli {
    /// Where the model can part the ones from the zeros, the log-odds grow without end. The ridge is a normal prior
    /// with a standard deviation of 10 on each entry of a factor.
    fn traits(&self) -> Traits {
        Traits {
            domain: Domain::Binary,
            is_additive: false,
            degree: None,
            has_unit_dispersion: true,
            ridge: 0.01,
            at_zero: None,
            ..ADDITIVE
        }
    }

    #[inline(always)]
    fn objective(&self, value: f64, model: f64) -> f64 {
        0.5 * (model + model.abs()) - value * model + ln(1.0 + exp(-model.abs()))
    }

    #[inline(always)]
    fn derivative(&self, value: f64, model: f64) -> f64 {
        self.mean(model) - value
    }

    /// The least curvature whose parabola lies above the loss (Jaakkola and Jordan 2000).
    #[inline(always)]
    fn irls_weight(&self, _: f64, model: f64) -> f64 {
        const NEAR_ZERO: f64 = 1e-4;
        if model.abs() < NEAR_ZERO { 0.25 } else { (self.mean(model) - 0.5) / model }
    }

    #[inline(always)]
    fn mean(&self, model: f64) -> f64 {
        let odds_against = exp(-model.abs());
        (if model < 0.0 { odds_against } else { 1.0 }) / (1.0 + odds_against)
    }

    fn link(&self, mean: f64) -> f64 {
        (positive(mean) / positive(1.0 - mean)).ln()
    }
}

struct Gamma;

impl Entrywise for Gamma {
    /// By the argument given for Poisson, half a step with the weight x/m³ lowers the loss.
    fn traits(&self) -> Traits {
        Traits {
            domain: Domain::Positive,
            is_additive: false,
            needs_positive_model: true,
            step: 0.5,
            degree: Some(0),
            at_zero: None,
            ..ADDITIVE
        }
    }

    #[inline(always)]
    fn objective(&self, value: f64, model: f64) -> f64 {
        let ratio = value * inverse(model);
        ratio - 1.0 - ln(positive(ratio))
    }

    #[inline(always)]
    fn derivative(&self, value: f64, model: f64) -> f64 {
        (1.0 - value * inverse(model)) * inverse(model)
    }

    #[inline(always)]
    fn irls_weight(&self, value: f64, model: f64) -> f64 {
        value * inverse(model) * inverse(model) * inverse(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Loss; 5] = [Loss::Squares, Loss::Huber, Loss::Poisson, Loss::Bernoulli, Loss::Gamma];
    const MODELS: [f64; 5] = [0.01, 0.3, 1.0, 2.5, 20.0];

    fn cases() -> impl Iterator<Item = (Box<dyn Entrywise>, f64, f64)> {
        let values = |loss: Loss| [0.0, 1.0, 7.0].into_iter().filter(move |&value| loss.traits().domain.holds(value));
        let pairs = ALL.into_iter().flat_map(move |loss| values(loss).map(move |value| (loss, value)));
        pairs.flat_map(|(loss, value)| MODELS.map(|model| (loss.entrywise(1.0), value, model)))
    }

    #[test]
    fn each_derivative_is_the_slope_of_its_objective() {
        for (loss, value, model) in cases() {
            let step = 1e-6 * model;
            let slope = (loss.objective(value, model + step) - loss.objective(value, model - step)) / (2.0 * step);
            assert!((slope - loss.derivative(value, model)).abs() < 1e-6 * (1.0 + slope.abs()), "{value} {model}");
        }
    }

    /// An exact IRLS step d has derivative · d ≤ −weight · d² in the sum, so this bound on each entry makes it descend.
    #[test]
    fn the_stated_share_of_an_irls_step_is_sure_to_descend() {
        for (loss, value, model) in cases() {
            let share = loss.traits().step;
            for step in [-1.0, -0.5, 0.1, 1.0, 30.0].map(|relative| relative * model) {
                let linear = loss.objective(value, model) + share * step * loss.derivative(value, model);
                let remainder = loss.objective(value, model + share * step) - linear;
                assert!(remainder <= share * loss.irls_weight(value, model) * step * step + 1e-9, "{value} {model}");
            }
        }
    }
}
