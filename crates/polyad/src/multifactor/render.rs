//! Making samples from the model.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, Axis, concatenate, s};
use polyad_linalg::{Cholesky, Real, cast, dual_basis, fused, gram, multiply, threads};
use serde::{Deserialize, Serialize};

use super::Multifactor;
use super::modes::truncation;
use super::options::ensure_ranks;
use super::submanifold::{Submanifold, groups};
use super::synthesis::{Synthesizer, one_hot};
use crate::error::{ensure, ensure_room};
use crate::label::{Factor, Label, best};
use crate::solve::{Observer, check};
use crate::tensor::{reshaped, unravel};
use crate::vision::stacked;
use crate::{Observed, Result};

/// The samples that are made at a time.
const BATCH: usize = 256;
// The values by which a probe is explained are empirical.
/// The sweeps over all factors.
const SWEEPS: usize = 5;
/// The pull towards the previous mix, as a share of the mean diagonal of the normal equations.
const RIDGE: f64 = 1e-3;
/// A mix is normalised by its largest weight, not by its sum, if the sum has cancelled to under this share of that.
const CANCELLED: f64 = 0.3;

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
        ensure_room::<f64>("the samples", &[scenes.len(), self.gallery.ncols()])?;
        let mean = |factor: &Factor| {
            let used = factor.levels_in_use();
            let row = one_hot(used.iter().copied(), factor.levels.len()).sum_axis(Axis(0)) / used.len() as f64;
            Array2::zeros((scenes.len(), row.len())) + row
        };
        let mut mixes: Vec<Array2<f64>> = self.factors().iter().map(mean).collect();
        scenes.iter().enumerate().try_for_each(|(row, settings)| self.set(&mut mixes, row, settings))?;
        self.synthesized(&self.synthesizer()?, self.truncated(mixes, ranks)?, observer)
    }

    /// Each probe as the model explains it, with some factors changed: under another light, say, or in another pose.
    ///
    /// What the gallery cannot explain of a probe is left out.
    ///
    /// # Errors
    /// As [`Self::render`] and [`Self::predict`].
    pub fn rerender<T: Real>(
        &self,
        probes: &Observed<T>,
        settings: &[Setting],
        ranks: &[Option<usize>],
        observer: &mut dyn Observer,
    ) -> Result<ArrayD<f64>> {
        let predictions = self.predict(probes, observer)?;
        let synthesizer = self.synthesizer()?;
        let cleaned = self.cleaned(probes, self.report().robust, "cleaning", observer, |cleaned, _| {
            cleaned.mapv_into(fused::or_zero)
        })?;
        let cleaned = stacked(cleaned.iter());
        let explain = |(number, probe): (usize, ArrayView1<f32>)| {
            self.explain(&synthesizer, probe, predictions.iter().map(|prediction| prediction.levels[number]))
        };
        let each = threads::map(cleaned.outer_iter().enumerate(), explain, &mut || check(observer))?
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let mut mixes: Vec<Array2<f64>> =
            (0..predictions.len()).map(|factor| stacked(each.iter().map(|mixes| &mixes[factor]))).collect();
        (0..each.len()).try_for_each(|row| self.set(&mut mixes, row, settings))?;
        self.synthesized(&synthesizer, self.truncated(mixes, ranks)?, observer)
    }

    /// The core tensor: one mode for each factor's components, and a last one for the values of a sample.
    ///
    /// Its products with the [mode matrices](Self::mode_matrices) give the model of every combination.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn core(&self, observer: &mut dyn Observer) -> Result<ArrayD<f64>> {
        let ranks: Vec<usize> = self.modes.iter().map(Array2::ncols).collect();
        let shape = [&ranks[..], &[self.gallery.ncols()]].concat();
        ensure_room::<f64>(
            "the core",
            &[&ranks[..], &[self.gallery.ncols() + self.modes.iter().map(Array2::nrows).sum::<usize>()]].concat(),
        )?;
        let places: Vec<Vec<usize>> = (0..ranks.iter().product()).map(|position| unravel(position, &ranks)).collect();
        Ok(reshaped(self.core_at(&places, observer)?, shape))
    }

    /// For each factor, the basis samples of its first `count` components, with every other factor at its first.
    ///
    /// # Errors
    /// If the observer cancels.
    pub fn bases(&self, count: usize, observer: &mut dyn Observer) -> Result<Vec<ArrayD<f64>>> {
        let along = |factor: usize| {
            let place = move |component: usize| {
                (0..self.modes.len()).map(|own| if own == factor { component } else { 0 }).collect()
            };
            (0..count.min(self.modes[factor].ncols())).map(place).collect::<Vec<Vec<usize>>>()
        };
        (0..self.modes.len()).map(|factor| self.core_at(&along(factor), observer)).collect()
    }

    fn core_at(&self, places: &[Vec<usize>], observer: &mut dyn Observer) -> Result<ArrayD<f64>> {
        let mixes = |(factor, matrix): (usize, &Array2<f64>)| {
            Ok(dual_basis(matrix)?.t().select(Axis(0), &places.iter().map(|place| place[factor]).collect::<Vec<_>>()))
        };
        self.synthesized(
            &self.synthesizer()?,
            self.modes.iter().enumerate().map(mixes).collect::<Result<_>>()?,
            observer,
        )
    }

    fn synthesizer(&self) -> Result<Synthesizer<'_>> {
        Synthesizer::new(
            self.factors(),
            |factor| Submanifold::of_samples(&groups(self.factors(), factor), self.gallery.view()),
            true,
        )
    }

    /// Replaces one row of the mixes of each factor that is set.
    fn set(&self, mixes: &mut [Array2<f64>], row: usize, settings: &[Setting]) -> Result<()> {
        let mut cleared = vec![false; mixes.len()];
        for Setting { factor, level, weight } in settings {
            ensure!(weight.abs() < 1e12, "the weight of the level {level} must be finite");
            let factor = Factor::position(self.factors(), factor)?;
            if !std::mem::replace(&mut cleared[factor], true) {
                mixes[factor].row_mut(row).fill(0.0);
            }
            mixes[factor][[row, self.factors()[factor].level(level)?]] += weight;
        }
        Ok(())
    }

    /// The mixes as the model sees them at these ranks or, where none is given, at those that it was fitted with.
    fn truncated(&self, mut mixes: Vec<Array2<f64>>, ranks: &[Option<usize>]) -> Result<Vec<Array2<f64>>> {
        ensure_ranks(ranks, self.factors())?;
        for (factor, (mixes, matrix)) in mixes.iter_mut().zip(&self.modes).enumerate() {
            let given = ranks.get(factor).copied().flatten().filter(|&rank| rank < matrix.nrows());
            if let Some(rank) = given.or(self.options().rank_of(factor).map(|_| usize::MAX)) {
                *mixes = multiply(mixes, &truncation(matrix, rank)?);
            }
        }
        Ok(mixes)
    }

    fn synthesized(
        &self,
        synthesizer: &Synthesizer,
        mixes: Vec<Array2<f64>>,
        observer: &mut dyn Observer,
    ) -> Result<ArrayD<f64>> {
        let count = mixes[0].nrows();
        let mut samples = Array2::zeros((count, self.gallery.ncols()));
        for (mut samples, start) in samples.axis_chunks_iter_mut(Axis(0), BATCH).zip((0..).step_by(BATCH)) {
            check(observer)?;
            let own: Vec<_> =
                mixes.iter().map(|mixes| mixes.slice(s![start..start + samples.nrows(), ..]).to_owned()).collect();
            let made = multiply(&cast(&synthesizer.weights(&own)), &self.gallery);
            samples.zip_mut_with(&made, |out, &value| *out = f64::from(value) * self.learned.unit);
        }
        Ok(reshaped(samples, [&[count], self.sample_shape()].concat()))
    }

    /// For each factor, the mix of levels that together come nearest to the probe, by alternating ridge regression from
    /// the predicted levels. Each mix but the first adds up to one, so the first carries the probe's overall size.
    fn explain(
        &self,
        synthesizer: &Synthesizer,
        probe: ArrayView1<f32>,
        predicted: impl Iterator<Item = usize>,
    ) -> Result<Vec<Array2<f64>>> {
        let mut mixes: Vec<Array2<f64>> = predicted
            .zip(self.factors())
            .map(|(level, factor)| one_hot([level].into_iter(), factor.levels.len()))
            .collect();
        for factor in (0..SWEEPS).flat_map(|_| (0..self.modes.len()).rev()) {
            let levels = mixes[factor].ncols();
            let each = |(other, mix): (usize, &Array2<f64>)| {
                if other == factor { Array2::eye(levels) } else { Array2::zeros((levels, 1)) + mix }
            };
            let weights = synthesizer.weights(&mixes.iter().enumerate().map(each).collect::<Vec<_>>());
            let products: Array2<f64> = cast(&gram(&concatenate![
                Axis(0),
                multiply(&cast(&weights), &self.gallery),
                probe.insert_axis(Axis(0))
            ]));
            let normal = products.slice(s![..levels, ..levels]);
            let right: Array1<f64> = products.slice(s![levels, ..levels]).to_owned();
            let ridge = RIDGE * normal.diag().sum() / levels as f64;
            let mut mix = &mixes[factor] * ridge + right;
            Cholesky::ridged(&normal, ridge)?.solve_rows(mix.view_mut());
            let sum = mix.sum();
            let largest = mix[[0, best(mix.abs().row(0))]];
            let size = if sum.abs() > CANCELLED * largest.abs() { sum } else { largest };
            mixes[factor] = mix;
            if factor > 0 && size.is_normal() {
                mixes[factor] /= size;
                mixes[0] *= size;
            }
        }
        Ok(mixes)
    }
}
