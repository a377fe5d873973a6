//! From a solver's last iterate to the model that the caller gets.

use crate::decompose::{Fit, Limit, hole_warnings};
use crate::score::Spread;
use ndarray::Axis;
use polyad_linalg::{Real, orthonormalize};

use crate::decompose::passes::residual;
use crate::decompose::rank::{Ranks, unknowns};
use crate::solve::{Observer, Report};
use crate::tensor::product::times;
use crate::tensor::runner::Runner;
use crate::tensor::{Tucker, norm};
use crate::{Error, Result, Tensor};

/// The least share of ‖X‖² that ‖X‖² − ‖core‖² resolves. Rounding averages out over a large tensor, so where a pass is dear,
/// three digits of the error are settled for.
fn resolved<T: Real>(data: &Tensor<T>) -> f64 {
    if data.is_in_memory() || data.entries() < 1 << 24 {
        10.0 * T::EPSILON.sqrt()
    } else {
        (100.0 * T::EPSILON).max(1e-10)
    }
}

/// A Tucker model as a solver leaves it.
pub struct Solved {
    /// The model of the data times `scale`.
    pub model: Tucker<f64>,
    pub scale: f64,
    /// The norm of the scaled data, if the core is their projection on the factors.
    pub projected_from: Option<f64>,
    /// Entries further than this from the model, in the data's units, are outliers.
    pub threshold: Option<f64>,
}

impl Solved {
    pub fn projection<T: Real>(model: Tucker<f64>, runner: &Runner<T>) -> Self {
        Self { model, scale: runner.reading.scale, projected_from: Some(runner.norm()), threshold: None }
    }

    /// The relative error from ‖X‖² − ‖core‖², unless that difference has lost too many digits.
    pub fn error<T: Real>(&self, data: &Tensor<T>) -> Option<f64> {
        let squared = 1.0 - (norm(&self.model.core) / self.projected_from?).powi(2);
        (squared > resolved(data)).then(|| squared.sqrt())
    }

    pub fn in_data_units<T: Real>(&self) -> Result<Tucker<T>> {
        let mut model = self.model.cast::<T>();
        model.core.zip_mut_with(&self.model.core, |out, value| *out = T::of(value / self.scale));
        if model.core.iter().all(|value| value.is_finite()) { Ok(model) } else { Err(Error::Overflow) }
    }

    /// Gives a factor to each mode that has a rank, and orders all components by size.
    pub fn aligned<T: Real>(mut self, ranks: &Ranks, data: &Tensor<T>) -> Result<Self> {
        for (mode, &rank) in ranks.iter().enumerate() {
            let Some(rank) = rank else {
                // A solver may have given a whole mode a square factor.
                if let Some(factor) = self.model.factors[mode].take() {
                    self.model.core = times(self.model.core.view(), factor.view(), mode);
                }
                continue;
            };
            let empty = data.empty_slices(mode);
            if let Some(factor) = self.model.factors[mode].as_mut().filter(|_| !empty.is_empty()) {
                // The factor must be orthonormal on the slices that remain.
                let seen: Vec<usize> =
                    (0..factor.nrows()).filter(|index| empty.binary_search(index).is_err()).collect();
                let rows = factor.select(Axis(0), &seen);
                let basis = orthonormalize(&rows)?;
                self.model.core =
                    times(self.model.core.view(), polyad_linalg::multiply(&basis.t(), &rows).view(), mode);
                factor.fill(0.0);
                seen.iter().zip(basis.rows()).for_each(|(&index, row)| factor.row_mut(index).assign(&row));
            }
            self.model.align(mode, rank)?;
        }
        Ok(self)
    }

    /// Fixes the signs, restores the units, measures the error, and puts NaN where nothing was observed.
    pub fn finish<T: Real>(
        mut self,
        data: &Tensor<T>,
        mut report: Report,
        observer: &mut dyn Observer,
    ) -> Result<Fit<Tucker<T>>> {
        self.model.fix_signs();
        let mut model = self.in_data_units()?;
        let limit = self.threshold.map(Spread::constant);
        let outliers;
        (report.relative_error, outliers) = match self.error(data) {
            Some(error) => (error, None),
            None => residual(data, &model, limit, observer)?,
        };
        let ranks: Ranks = model.core.shape().iter().map(|&rank| Some(rank)).collect();
        let seen: Vec<usize> = data
            .shape()
            .iter()
            .zip(model.core.shape())
            .enumerate()
            .map(|(mode, (&size, &rank))| (size - data.empty_slices(mode).len()).max(rank))
            .collect();
        report.warnings.extend(hole_warnings(data, unknowns(&ranks, &seen), norm(&model.core)));
        for (mode, factor) in model.factors.iter_mut().enumerate() {
            match factor {
                Some(factor) => data.fill_empty(mode, factor, 0, T::nan()),
                None => data.fill_empty(mode, &mut model.core, mode, T::nan()),
            }
        }
        Ok(Fit { model, report, outliers, limit: limit.map(Limit) })
    }
}
