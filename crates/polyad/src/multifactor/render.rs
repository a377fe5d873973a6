//! Making samples from the model.

use ndarray::{Array2, ArrayD, Axis};
use polyad_linalg::multiply;
use serde::{Deserialize, Serialize};

use super::Multifactor;
use super::modes::truncation;
use super::options::ensure_ranks;
use super::source::Source;
use super::synthesis::one_hot;
use crate::Result;
use crate::error::{ensure, ensure_room};
use crate::label::{Factor, Label};
use crate::solve::Observer;
use crate::tensor::reshaped;

/// One level of one factor, in a sample that is to be made. Several of one factor are mixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// The factor's name.
    pub factor: String,
    /// Its level.
    pub level: Label,
    /// The level's weight in the mix, which is used as it is.
    pub weight: f64,
}

/// One row, in which the levels that have samples weigh the same.
pub(super) fn even_mix(factor: &Factor) -> Array2<f64> {
    let used = factor.levels_in_use();
    one_hot(used.iter().copied(), factor.levels.len()).sum_axis(Axis(0)).insert_axis(Axis(0)) / used.len() as f64
}

impl Multifactor {
    /// One sample for each list of settings, whether or not the gallery has that combination.
    ///
    /// A factor that is not set is averaged over its levels. `ranks` is empty or has, for each factor, the components to
    /// keep: cutting one factor alone is the strategic compression of Vasilescu and Terzopoulos (2003).
    ///
    /// # Errors
    /// If a factor or a level does not exist, or a rank cannot be used.
    pub fn render(
        &self,
        scenes: &[Vec<Setting>],
        ranks: &[Option<usize>],
        observer: &mut dyn Observer,
    ) -> Result<ArrayD<f64>> {
        ensure_room::<f64>("the samples", &[scenes.len(), self.arrays.gallery.ncols()])?;
        let mean = |factor: &Factor| Array2::zeros((scenes.len(), 1)) + even_mix(factor);
        let mut mixes: Vec<Array2<f64>> = self.factors().iter().map(mean).collect();
        for (row, settings) in scenes.iter().enumerate() {
            for (mixes, mix) in mixes.iter_mut().zip(self.mixes_of(settings)?) {
                mix.iter().for_each(|mix| mixes.row_mut(row).assign(&mix.row(0)));
            }
        }
        Ok(self.shaped(&self.source()?.in_batches(&self.truncated(mixes, ranks)?, observer)?))
    }

    /// The core tensor: one mode for each factor's components, and a last one for the values of a sample.
    ///
    /// Its products with the [mode matrices](Self::mode_matrices) give the model of every combination.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn core(&self, observer: &mut dyn Observer) -> Result<ArrayD<f64>> {
        let core = self.source()?.core(self.mode_matrices(), observer)?;
        let shape: Vec<usize> = self.mode_matrices().iter().map(Array2::ncols).chain([core.ncols()]).collect();
        Ok(reshaped(self.shaped(&core), shape))
    }

    /// For each factor, the basis samples of its first `count` components, with every other factor at its first.
    ///
    /// # Errors
    /// If the observer cancels.
    pub fn bases(&self, count: usize, observer: &mut dyn Observer) -> Result<Vec<ArrayD<f64>>> {
        let modes = self.mode_matrices();
        let source = self.source()?;
        let along = |factor: usize| {
            let place =
                |component: usize| (0..modes.len()).map(|own| if own == factor { component } else { 0 }).collect();
            let places: Vec<Vec<usize>> = (0..count.min(modes[factor].ncols())).map(place).collect();
            Ok(self.shaped(&source.core_at(modes, &places, observer)?))
        };
        (0..modes.len()).map(along).collect()
    }

    /// What samples are made from.
    pub(super) fn source(&self) -> Result<Source<'_>> {
        match &self.arrays.published {
            Some(published) => Ok(Source::Core(published.core.view(), self.mode_matrices())),
            None => Source::gallery(self.arrays.gallery.view(), self.factors()),
        }
    }

    /// Rows in the model's unit, as samples in the data's.
    pub(super) fn shaped(&self, rows: &Array2<f32>) -> ArrayD<f64> {
        let samples = rows.mapv(|value| f64::from(value) * self.learned.unit);
        reshaped(samples, [&[rows.nrows()], self.sample_shape()].concat())
    }

    /// For each factor that is set, one row with the weight of each level.
    pub(super) fn mixes_of(&self, settings: &[Setting]) -> Result<Vec<Option<Array2<f64>>>> {
        let mut mixes = vec![None; self.factors().len()];
        for Setting { factor, level, weight } in settings {
            ensure!(weight.abs() < 1e12, "the weight of the level {level} must be finite");
            let position = Factor::position(self.factors(), factor)?;
            let factor = &self.factors()[position];
            let mix = mixes[position].get_or_insert_with(|| Array2::zeros((1, factor.levels.len())));
            mix[[0, factor.level(level)?]] += weight;
        }
        Ok(mixes)
    }

    /// The mixes as the model sees them at these ranks or, where none is given, at those that it was fitted with.
    pub(super) fn truncated(&self, mut mixes: Vec<Array2<f64>>, ranks: &[Option<usize>]) -> Result<Vec<Array2<f64>>> {
        ensure_ranks(ranks, self.factors())?;
        for (factor, (mixes, matrix)) in mixes.iter_mut().zip(self.mode_matrices()).enumerate() {
            let given = ranks.get(factor).copied().flatten().filter(|&rank| rank < matrix.nrows());
            if let Some(rank) = given.or(self.options().rank_of(factor).map(|_| usize::MAX)) {
                *mixes = multiply(mixes, &truncation(matrix, rank)?);
            }
        }
        Ok(mixes)
    }
}
