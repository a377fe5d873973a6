//! The pixel basis U: the mode matrix of a sample's values.

use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2};
use polyad_linalg::{Spectrum, cast, dual_basis, eigh, fused, gram, left_singular, multiply, threads};

use super::Steps;
use super::recovered::Recovered;
use crate::decompose::regress::{BATCH, Regression};
use crate::decompose::tucker::Keep;
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::linear::principal::leading;
use crate::multifactor::modes::{L1_STOPPING, independent};
use crate::multifactor::steps::Action;
use crate::solve::check;
use crate::tensor::{Svd, column_signs};
use crate::vision::stacked;
use crate::{Observed, Result};

/// Unless a number is given, the most components that are found, as for [`Ica`](crate::linear::IcaOptions).
const COMPONENTS: usize = 100;
/// The L1 fit then has so many observed values for each component, in a row and in a column. Empirical.
const VALUES_PER_COMPONENT: f64 = 3.0;
/// A singular value under this share of the largest is within the tolerance of the fits.
const NEGLIGIBLE: f64 = 1e-4;

pub struct PixelBasis {
    /// Values × components.
    pub columns: Array2<f64>,
    /// Whether the model keeps only what they span.
    pub is_cut: bool,
}

impl PixelBasis {
    pub fn matrix(&self) -> Array2<f32> {
        cast(&(&self.columns * &column_signs(self.columns.view())))
    }

    /// What the model keeps of these samples.
    pub fn within<'a>(&self, samples: ArrayView2<'a, f32>) -> Result<CowArray<'a, f32, Ix2>> {
        if !self.is_cut {
            return Ok(samples.into());
        }
        let codes = multiply(&samples, &cast(&dual_basis(&self.columns)?));
        Ok(multiply(&codes, &cast(&self.columns.t())).into())
    }
}

/// Rows with the inner products of these, and no more values than there are rows.
pub fn shortened(samples: ArrayView2<f32>) -> Result<Array2<f32>> {
    if samples.ncols() <= samples.nrows() {
        return Ok(samples.to_owned());
    }
    let Spectrum { values, vectors } = eigh(&gram::<f64>(&cast(&samples)))?;
    Ok(cast(&(vectors * values.mapv(|value| value.max(0.0).sqrt()))))
}

/// How many of the singular values count; at least one.
fn significant(values: impl Iterator<Item = f64> + Clone) -> usize {
    let largest = values.clone().fold(0.0, f64::max);
    values.filter(|&value| value > NEGLIGIBLE * largest).count().max(1)
}

impl Steps<'_> {
    fn pixel_basis(&mut self, action: Action, spectrum: Spectrum) -> PixelBasis {
        let count = significant(spectrum.values.iter().copied());
        let columns = spectrum.leading(count).vectors;
        let values = columns.nrows();
        let note = match self.problem.options.components {
            Some(asked) if asked > count => format!("{count} components of {values} values; the data gives no {asked}"),
            Some(_) => format!("{count} components of {values} values"),
            None => format!("the leading {count} components of {values} values, which are not cut"),
        };
        self.log.ran(action, None, note);
        PixelBasis { columns, is_cut: self.problem.options.components.is_some() }
    }

    /// The singular vectors of the unfolding along the values.
    pub(super) fn pixel_svd(&mut self, x: &Recovered) -> Result<PixelBasis> {
        let options = self.problem.options;
        let rank = options.components.unwrap_or(COMPONENTS).min(x.samples.nrows()).min(x.samples.ncols());
        let spectrum = leading(x.samples.view(), Keep::Rank(rank), options.seed, self.observer)?;
        Ok(self.pixel_basis(Action::PixelSvd, spectrum))
    }

    /// SVD-L1 of the compressed unfolding, and the gallery as it recovers it.
    ///
    /// The values that the sketch left out are then regressed on its coefficients, as in equation 4.17.
    pub(super) fn pixel_svd_l1(&mut self) -> Result<(PixelBasis, Recovered)> {
        let options = self.problem.options;
        let damaged = self.damaged();
        let compressed = self.compressed(damaged);
        let data = Observed::new(compressed.view())?;
        let side = compressed.nrows().min(compressed.ncols());
        let supported = (side as f64 * data.fraction() / VALUES_PER_COMPONENT) as usize;
        let rank = Rank::All(options.components.unwrap_or(supported.min(COMPONENTS)).clamp(1, side));
        let l1 = L1Options { rank, stopping: L1_STOPPING, seed: options.seed, ..L1Options::default() };
        let fit = svd_l1(&data, &l1, self.observer)?;

        let Svd { u, s, vt } = fit.model;
        let kept = ndarray::s![.., ..significant(s.iter().map(|&value| f64::from(value)))];
        let left = u.slice(kept).mapv(fused::or_zero);
        let mut right = (vt.t().to_owned() * s).slice_move(kept);
        let unknowns = left.ncols() * (left.nrows() + right.nrows() - left.ncols());
        let mut exact = unknowns as f64 / (data.fraction() * compressed.len() as f64);
        if self.sketch.is_some() {
            exact = 0.0;
            let regression = Regression::new(left.view(), true);
            let regress = |values: ArrayView2<f32>| Ok(cast(&regression.fit(values.t())?.coefficients));
            let bands = threads::map(damaged.axis_chunks_iter(Axis(1), BATCH), regress, &mut || check(self.observer))?;
            right = stacked(bands.into_iter().collect::<Result<Vec<_>>>()?.iter());
        }
        right.mapv_inplace(fused::or_zero);
        let recovered = Recovered::new(damaged, multiply(&left, &right.t()), exact);
        Ok((self.pixel_basis(Action::PixelSvdL1, left_singular(&cast(&right), usize::MAX)?), recovered))
    }

    /// Turns the basis into pictures that are independent over their pixels: architecture I of the slides.
    pub(super) fn pixel_ica(&mut self, u: &mut PixelBasis) -> Result<()> {
        let (values, components) = u.columns.dim();
        let count = if u.is_cut { components } else { components.min((values as f64 / VALUES_PER_COMPONENT) as usize) };
        if count < 2 {
            self.log.skip(
                Action::PixelIca,
                None,
                format!("{values} values do not give two components to make independent"),
            );
            return Ok(());
        }
        let leading = ndarray::s![.., ..count];
        let turned = independent(u.columns.slice(leading), self.problem.options.seed, self.observer)?;
        u.columns.slice_mut(leading).assign(&turned);
        self.log.ran(Action::PixelIca, None, format!("{count} of {components} components"));
        Ok(())
    }
}
