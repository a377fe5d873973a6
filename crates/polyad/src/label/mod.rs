//! Labels, and what a recogniser says about them.

mod alignment;
mod factor;
mod slices;

pub use alignment::Alignment;
pub use factor::{Factor, Label, Mode};
use ndarray::{Array2, ArrayView1};
use polyad_linalg::Real;
pub use slices::slices_of;

use crate::error::ensure;
use crate::{Observed, Result};

/// One factor of some probes, as a model predicts it.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// For each probe, its position among the factor's levels.
    pub levels: Vec<usize>,
    /// Probes × levels. Higher is better.
    pub scores: Array2<f64>,
}

impl Prediction {
    /// The same prediction in a factor of so many levels, where its own are at `positions`. The others score lowest.
    pub(crate) fn among(&self, positions: &[usize], levels: usize) -> Self {
        let mut scores = Array2::from_elem((self.scores.nrows(), levels), f64::MIN);
        self.scores
            .columns()
            .into_iter()
            .zip(positions)
            .for_each(|(own, &level)| scores.column_mut(level).assign(&own));
        Self { levels: self.levels.iter().map(|&level| positions[level]).collect(), scores }
    }
}

impl From<Array2<f64>> for Prediction {
    /// Predicts the level with the highest score.
    fn from(scores: Array2<f64>) -> Self {
        Self { levels: scores.rows().into_iter().map(best).collect(), scores }
    }
}

/// The position of the first highest score.
pub(crate) fn best(scores: ArrayView1<f64>) -> usize {
    (0..scores.len()).fold(0, |best, level| if scores[level] > scores[best] { level } else { best })
}

/// Checks that `data` is a stack of samples, and that each factor has its own name and a label for each of them.
pub(crate) fn ensure_labelled<T: Real>(data: &Observed<T>, factors: &[Factor]) -> Result<()> {
    let count = data.samples()?.0;
    ensure!(!factors.is_empty(), "at least one factor is needed");
    for (position, factor) in factors.iter().enumerate() {
        let name = &factor.name;
        ensure!(factors[..position].iter().all(|other| other.name != *name), "two factors are called {name}");
        factor.validate(count)?;
    }
    Ok(())
}
