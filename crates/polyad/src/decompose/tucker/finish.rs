//! From a solver's last iterate to the model that the caller gets.

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::{Real, dual_basis, multiply, orthonormalize};

use crate::decompose::fit::{Fit, Limit, hole_warnings};
use crate::decompose::passes::{residual, resolved_squares};
use crate::decompose::rank::{Ranks, unknowns};
use crate::score::OutlierRule;
use crate::solve::{Loss, Observer, Report};
use crate::tensor::product::times;
use crate::tensor::runner::Runner;
use crate::tensor::{Tucker, norm};
use crate::{Error, Result, Tensor};

/// Below this share of ‖X‖², the difference ‖X‖² − ‖core‖² has next to no digits left, however large the tensor.
pub fn unresolvable<T: Real>() -> f64 {
    const ROUNDING_ERRORS: f64 = 100.0;
    const IN_DOUBLE: f64 = 1e-10;
    IN_DOUBLE.max(ROUNDING_ERRORS * T::EPSILON)
}

/// The least share of ‖X‖² at which that difference gives the error. Rounding averages out over a large tensor, so where
/// a pass is dear, three digits of the error are settled for.
fn resolved<T: Real>(data: &Tensor<T>) -> f64 {
    const LARGE: usize = 1 << 24;
    if data.is_in_memory() || data.entries() < LARGE { resolved_squares::<T>() } else { unresolvable::<T>() }
}

/// A Tucker model as a solver leaves it.
pub struct Solved {
    /// The model of the data times `scale`.
    pub model: Tucker<f64>,
    pub scale: f64,
    /// The norm of the scaled data, if the core is their projection on the factors.
    pub projected_from: Option<f64>,
    /// Whether outliers are to be flagged.
    pub robust: bool,
    /// For each mode, the factor that the caller fixed, if any. The model's own has the same span.
    pub fixed: Vec<Option<Array2<f64>>>,
}

impl Solved {
    pub fn new(model: Tucker<f64>, scale: f64) -> Self {
        Self { fixed: vec![None; model.factors.len()], model, scale, projected_from: None, robust: false }
    }

    pub fn projection<T: Real>(model: Tucker<f64>, runner: &Runner<T>) -> Self {
        Self { projected_from: Some(runner.norm()), ..Self::new(model, runner.reading.scale) }
    }

    /// The model's values at some indices, in the data's units.
    pub fn at(&self, indices: &Array2<usize>) -> Array1<f64> {
        self.model.at(indices) / self.scale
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
                self.model.expand(mode);
                continue;
            };
            let empty = data.empty_slices(mode);
            if let Some(factor) = self.model.factors[mode].as_mut().filter(|_| !empty.is_empty()) {
                // The factor must be orthonormal on the slices that remain.
                let seen: Vec<usize> =
                    (0..factor.nrows()).filter(|index| empty.binary_search(index).is_err()).collect();
                let rows = factor.select(Axis(0), &seen);
                let basis = orthonormalize(&rows)?;
                self.model.core = times(self.model.core.view(), multiply(&basis.t(), &rows).view(), mode);
                factor.fill(0.0);
                seen.iter().zip(basis.rows()).for_each(|(&index, row)| factor.row_mut(index).assign(&row));
            }
            self.model.align(mode, rank)?;
        }
        Ok(self)
    }

    /// Expresses each fixed mode in the caller's own factor.
    fn restore_fixed<T: Real>(&mut self, data: &Tensor<T>) -> Result<()> {
        for (mode, (own, fixed)) in self.model.factors.iter_mut().zip(&self.fixed).enumerate() {
            let (Some(own), Some(fixed)) = (own, fixed) else { continue };
            if own != fixed {
                let mut observed = fixed.clone();
                data.fill_empty(mode, &mut observed, 0, 0.0);
                self.model.core =
                    times(self.model.core.view(), multiply(&dual_basis(&observed)?.t(), own).view(), mode);
                own.clone_from(fixed);
            }
        }
        Ok(())
    }

    /// Fixes the signs, restores the units, measures the error, and puts NaN where nothing was observed.
    pub fn finish<T: Real>(
        mut self,
        data: &Tensor<T>,
        mut report: Report,
        observer: &mut dyn Observer,
    ) -> Result<Fit<Tucker<T>>> {
        self.model.fix_signs();
        self.restore_fixed(data)?;
        let mut model = self.in_data_units()?;
        let rule =
            self.robust.then(|| OutlierRule::fit(data, Loss::Squares, &|at| self.at(at), observer)).transpose()?;
        let outliers;
        (report.relative_error, outliers) = match self.error(data) {
            Some(error) => (error, None),
            None => residual(data, &model, Loss::Squares, rule.as_ref(), observer)?,
        };
        let ranks: Ranks = model.core.shape().iter().map(|&rank| Some(rank)).collect();
        let seen: Vec<usize> = data
            .shape()
            .iter()
            .zip(model.core.shape())
            .enumerate()
            .map(|(mode, (&size, &rank))| (size - data.empty_slices(mode).len()).max(rank))
            .collect();
        if !data.is_complete() {
            let size = norm(&self.model.clone().orthonormalized()?.core) / self.scale;
            report.warnings.extend(hole_warnings(data, unknowns(&ranks, &seen), size));
        }
        for (mode, factor) in model.factors.iter_mut().enumerate().filter(|(mode, _)| self.fixed[*mode].is_none()) {
            match factor {
                Some(factor) => data.fill_empty(mode, factor, 0, T::nan()),
                None => data.fill_empty(mode, &mut model.core, mode, T::nan()),
            }
        }
        Ok(Fit { model, report, outliers, limit: rule.map(Limit) })
    }
}
