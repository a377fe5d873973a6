//! Factors that the caller gives to start from, and which of them stay as they are.

use ndarray::{Array2, ArrayD};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::tensor::{Cp, Tucker, ensure_mode};

/// A model, or part of one, to start from. It converts from a fitted [`Cp`] or [`Tucker`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    /// The weights of a CP model or the core of a Tucker model, if they are known.
    pub core: Option<ArrayD<f64>>,
    /// For each mode, size × components, if it is known. A CP factor may hold only the first components. NaN reads as zero.
    pub factors: Vec<Option<Array2<f64>>>,
}

/// Columns of a [`Start`] that a fit does not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fixed {
    /// The mode of the factor.
    pub mode: usize,
    /// The columns; all that the start has, if unset.
    pub components: Option<Vec<usize>>,
}

impl From<usize> for Fixed {
    /// The whole factor of this mode.
    fn from(mode: usize) -> Self {
        Self { mode, components: None }
    }
}

impl<T: Real> From<&Cp<T>> for Start {
    fn from(model: &Cp<T>) -> Self {
        let Cp { weights, factors } = model.cast();
        Self { core: Some(weights.into_dyn()), factors: factors.into_iter().map(Some).collect() }
    }
}

impl<T: Real> From<&Tucker<T>> for Start {
    fn from(model: &Tucker<T>) -> Self {
        let Tucker { core, factors } = model.cast();
        Self { core: Some(core), factors }
    }
}

/// A start that has been checked against the data.
#[derive(Clone)]
pub struct Given {
    pub core: Option<ArrayD<f64>>,
    pub factors: Vec<Option<Array2<f64>>>,
    /// For each mode, the columns that are fixed, in order.
    pub fixed: Vec<Vec<usize>>,
}

impl Given {
    pub fn nothing(order: usize) -> Self {
        Self { core: None, factors: vec![None; order], fixed: vec![Vec::new(); order] }
    }

    pub fn new(start: Option<&Start>, fixed: &[Fixed], shape: &[usize]) -> Result<Self> {
        let order = shape.len();
        let mut given = Self::nothing(order);
        if let Some(Start { core, factors }) = start {
            ensure!(factors.len() == order, "init has {} factors, but the data has {order} modes", factors.len());
            let mut values = core.iter().flatten().chain(factors.iter().flatten().flatten());
            ensure!(!values.any(|value| value.is_infinite()), "init holds an infinite value");
            given.core = core.as_ref().map(|core| core.mapv(fused::or_zero));
            for (mode, factor) in factors.iter().enumerate().filter_map(|(mode, own)| Some((mode, own.as_ref()?))) {
                ensure!(
                    factor.nrows() == shape[mode] && factor.ncols() > 0,
                    "init's factor of mode {mode} has shape {:?}, but needs {} rows and a column",
                    factor.shape(),
                    shape[mode]
                );
                given.factors[mode] = Some(factor.as_standard_layout().mapv(fused::or_zero));
            }
        }
        for Fixed { mode, components } in fixed {
            ensure_mode(*mode, order)?;
            let columns = given.columns(*mode);
            ensure!(columns > 0, "mode {mode} is to be fixed, but init gives no factor for it");
            let own = &mut given.fixed[*mode];
            own.extend(components.clone().unwrap_or_else(|| (0..columns).collect()));
            own.sort_unstable();
            own.dedup();
            ensure!(
                own.last().is_none_or(|&last| last < columns),
                "components {own:?} of mode {mode} are to be fixed, but init gives it only {columns}"
            );
        }
        Ok(given)
    }

    /// The number of columns that `mode` is given.
    pub fn columns(&self, mode: usize) -> usize {
        self.factors[mode].as_ref().map_or(0, Array2::ncols)
    }

    pub fn is_empty(&self) -> bool {
        self.factors.iter().all(Option::is_none)
    }

    pub fn fixes_any(&self) -> bool {
        self.fixed.iter().any(|own| !own.is_empty())
    }
}
