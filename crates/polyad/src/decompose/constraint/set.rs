//! The constraints of all modes of one fit.

use ndarray::{Array1, Array2, ArrayView1};

use super::kinds::Constraint;
use crate::Result;
use crate::error::ensure;
use crate::tensor::{Cp, ensure_mode};

/// For each mode its constraints, the penalties first. A penalty whose strength is unset does not act.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraints(Vec<Vec<Constraint>>);

impl Constraints {
    pub fn none(order: usize) -> Self {
        Self(vec![Vec::new(); order])
    }

    /// Checks constraints for a tensor of this shape.
    pub fn new(given: impl IntoIterator<Item = (usize, Constraint)>, shape: &[usize]) -> Result<Self> {
        let mut modes = Self::none(shape.len()).0;
        for (mode, constraint) in given {
            ensure_mode(mode, shape.len())?;
            let name = constraint.name();
            if let Some(strength) = constraint.strength() {
                ensure!(
                    (0.0..f64::INFINITY).contains(&strength),
                    "the strength of {name} on mode {mode} must be finite and not negative, not {strength}"
                );
            }
            match modes[mode].iter().find(|own| own.name() == name) {
                Some(&earlier) => {
                    ensure!(earlier == constraint, "mode {mode} is given {name} twice, with different strengths");
                }
                None => modes[mode].push(constraint),
            }
        }
        for (mode, own) in modes.iter_mut().enumerate() {
            ensure!(
                !(own.contains(&Constraint::Simplex) && own.iter().any(|own| matches!(own, Constraint::L1(_)))),
                "simplex and l1 contradict each other on mode {mode}: a column that sums to 1 has an L1 norm of 1; \
                 use nonnegative with l1"
            );
            // Clipping at zero keeps a column unimodal, so it comes last.
            own.sort_by_key(|own| (!own.is_penalty(), own.is_nonnegative()));
        }
        Ok(Self(modes))
    }

    /// Each constraint with its mode.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Constraint)> {
        self.0.iter().enumerate().flat_map(|(mode, own)| own.iter().map(move |&constraint| (mode, constraint)))
    }

    /// Those of `mode` that act.
    pub fn of(&self, mode: usize) -> impl Iterator<Item = Constraint> {
        self.0[mode]
            .iter()
            .copied()
            .filter(|own| !own.is_penalty() || own.strength().is_some_and(|strength| strength > 0.0))
    }

    pub fn is_nonnegative(&self, mode: usize) -> bool {
        self.of(mode).any(Constraint::is_nonnegative)
    }

    /// Whether a column of `mode` may change its sign.
    pub fn is_symmetric(&self, mode: usize) -> bool {
        self.of(mode).all(Constraint::is_penalty)
    }

    /// Only the non-negativity, which the starts can keep to cheaply.
    #[must_use]
    pub fn relaxed(&self) -> Self {
        Self((0..self.0.len()).map(|mode| self.of(mode).filter(|own| own.is_nonnegative()).collect()).collect())
    }

    /// Whether no more than non-negativity acts.
    pub fn is_relaxed(&self) -> bool {
        (0..self.0.len()).all(|mode| self.of(mode).all(Constraint::is_nonnegative))
    }

    /// The same constraints, with the strength that `strength` gives to each penalty of each mode.
    #[must_use]
    pub fn with_strengths(&self, strength: impl Fn(usize, Constraint) -> Option<f64>) -> Self {
        let mut modes = self.0.clone();
        for (mode, own) in modes.iter_mut().enumerate() {
            for constraint in own {
                let new = strength(mode, *constraint);
                constraint.strength_mut().into_iter().for_each(|place| *place = new);
            }
        }
        Self(modes)
    }

    /// The nearest column to this one that meets the hard constraints of `mode`, or one that is close to that.
    pub fn projected(&self, mode: usize, column: ArrayView1<f64>) -> Array1<f64> {
        let mut column = column.to_vec();
        let metric = vec![1.0; column.len()];
        for constraint in self.of(mode).filter(|own| !own.is_penalty()) {
            constraint.operator().proximal(&mut column, &metric, 0.0);
        }
        column.into()
    }

    /// For each component, the ridge on the factor of `mode` that stands for penalties on the component's weight.
    ///
    /// Those are the other modes' penalties, and this mode's own ridge. A penalty c·wᵖ with p ≤ 2 lies below the
    /// parabola in w that touches it at the present weight.
    pub fn ridge(&self, factors: &[Array2<f64>], mode: usize) -> Array1<f64> {
        let mut ridge = Array1::zeros(factors[0].ncols());
        if self.is_relaxed() {
            return ridge;
        }
        let model = Cp::normalized(factors.to_vec());
        let least_weight = model.weights.fold(f64::MIN_POSITIVE, |least, weight| least.max(f64::EPSILON * weight));
        for (other, factor) in model.factors.iter().enumerate() {
            let is_on_weight =
                |own: &Constraint| own.is_penalty() && (other != mode || matches!(own, Constraint::Ridge(_)));
            for constraint in self.of(other).filter(is_on_weight) {
                let operator = constraint.operator();
                let degree = operator.degree();
                for ((ridge, column), weight) in ridge.iter_mut().zip(factor.columns()).zip(&model.weights) {
                    let penalty = constraint.strength().unwrap_or(0.0) * operator.penalty(&column.to_vec());
                    *ridge += f64::from(degree) * penalty * weight.max(least_weight).powi(degree - 2);
                }
            }
        }
        ridge * Cp::lengths_without(factors, mode).pow2()
    }
}
