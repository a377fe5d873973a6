//! SVD-L1 of a factor's unfolding (Luu 2013, §4.2.3).

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{cast, fused, gram, multiply, orthonormalize};

use super::Mode;
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::multifactor::submanifold::Submanifold;
use crate::solve::{Observer, Stopping};
use crate::{Observed, Result};

/// When an L1 fit stops. Empirical.
pub const L1_STOPPING: Stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(100) };

impl Mode<'_> {
    /// The share of the unfolding's samples that are present.
    pub fn present(&self) -> f64 {
        let cells: usize = self.groups.iter().map(|group| group.len()).sum();
        cells as f64 / self.unfolded_samples() as f64
    }

    /// The samples that the unfolding has room for.
    pub fn unfolded_samples(&self) -> usize {
        self.levels() * self.groups.len()
    }

    /// Absent combinations are holes, and repeats take turns.
    fn unfolding(&self, samples: ArrayView2<f32>) -> Array2<f32> {
        let length = samples.ncols();
        let mut unfolding = Array2::from_elem((self.levels(), self.groups.len() * length), f32::NAN);
        for (mut band, group) in unfolding.axis_chunks_iter_mut(Axis(1), length).zip(&self.groups) {
            for (&level, repeats) in group {
                let values = (0..length).zip(repeats.iter().cycle()).map(|(value, &sample)| samples[[sample, value]]);
                band.row_mut(level).assign(&values.collect::<Array1<f32>>());
            }
        }
        unfolding
    }

    /// Takes the columns, and the submanifolds that an alignment sees, from the L1 fit of `samples` at this rank.
    /// Returns the fitted unfolding.
    pub fn svd_l1(
        &mut self,
        samples: ArrayView2<f32>,
        rank: usize,
        observer: &mut dyn Observer,
    ) -> Result<Array2<f32>> {
        let options =
            L1Options { rank: Rank::All(rank), stopping: L1_STOPPING, seed: self.seed, ..L1Options::default() };
        let fit = svd_l1(&Observed::new(self.unfolding(samples).view())?, &options, observer)?;
        let left = fit.model.u.mapv(fused::or_zero);
        let fitted = multiply(&(&left * &fit.model.s), &fit.model.vt.mapv(fused::or_zero));
        self.columns = orthonormalize(&cast(&left))?;
        for (band, Submanifold { levels, products }) in
            fitted.axis_chunks_iter(Axis(1), samples.ncols()).zip(&mut self.submanifolds)
        {
            *products = cast(&gram(&band.select(Axis(0), levels)));
        }
        Ok(fitted)
    }

    /// What [`Self::svd_l1`] makes of each sample, from its `unfolding`.
    pub fn refolded(&self, unfolding: &Array2<f32>) -> Array2<f32> {
        let length = unfolding.ncols() / self.groups.len();
        let mut samples = Array2::zeros((self.factor.samples.len(), length));
        for (band, group) in unfolding.axis_chunks_iter(Axis(1), length).zip(&self.groups) {
            for (&level, repeats) in group {
                repeats.iter().for_each(|&sample| samples.row_mut(sample).assign(&band.row(level)));
            }
        }
        samples
    }
}
