//! What every linear method finds: components, with their strengths.

use ndarray::{Array1, Array2};

use crate::Result;
use crate::error::ensure;
use crate::solve::Warning;

/// The arrays of a model. Each matrix has a row for each component, or class, and a column for each value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parts {
    pub mean: Array1<f64>,
    pub components: Array2<f64>,
    /// What each code adds to the mean, if the method says so and it is not the component itself.
    pub patterns: Option<Array2<f64>>,
    pub strengths: Array1<f64>,
    pub shares: Array1<f64>,
    pub discriminants: Option<Discriminants>,
}

/// Log-probabilities of the classes, up to a constant: (x − mean) · weightsᵀ + offsets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Discriminants {
    pub weights: Array2<f64>,
    pub offsets: Array1<f64>,
}

impl Parts {
    /// Components with their strengths, whose shares are of `total`.
    pub fn new(mean: Array1<f64>, components: Array2<f64>, strengths: Array1<f64>, total: f64) -> Self {
        let shares = &strengths / total.max(f64::MIN_POSITIVE);
        Self { mean, components, patterns: None, strengths, shares, discriminants: None }
    }

    /// Makes a PCA hold for samples that are multiplied by `factor`.
    pub fn rescale(&mut self, factor: f64) {
        self.mean *= factor;
        self.strengths *= factor * factor;
        if let Some(patterns) = &mut self.patterns {
            *patterns *= factor;
            self.components /= factor;
        }
    }
}

/// Checks a number of components that was asked for.
pub(super) fn ensure_components(components: Option<usize>) -> Result<()> {
    ensure!(components != Some(0), "the number of components must be at least 1");
    Ok(())
}

/// Says so if there are fewer components than wanted, and refuses to return none.
pub(super) fn shortfall(wanted: usize, found: usize) -> Result<Vec<Warning>> {
    ensure!(found > 0, "there is no component to find: the samples, or the means of their classes, are all the same");
    Ok((found < wanted).then_some(Warning::FewerComponents { wanted, found }).into_iter().collect())
}
