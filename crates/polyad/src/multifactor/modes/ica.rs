//! N-mode ICA (Vasilescu and Terzopoulos 2005): K = UW⁻¹, for the W that ICA finds.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};
use polyad_linalg::{cast, dual_basis, eigh, gram, multiply};

use super::{DIMENSIONS, LEVELS_PER_COMPONENT, Mode};
use crate::Result;
use crate::linear::principal::{FEW_VALUES, signal_rank};
use crate::linear::unmix::independent_basis;
use crate::multifactor::Basis;
use crate::multifactor::steps::{Action, Log};
use crate::multifactor::submanifold::{Group, means};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Stopping};

/// The most fibres that ICA sees.
const FIBRES: usize = 100_000;
/// The columns span the constant if they hold this share of its energy. Whitening would then stretch it sixfold.
const SPANS_CONSTANT: f64 = 0.97;

/// The mixes of these orthonormal columns that are most independent over the rows, each of unit length.
///
/// A mix that is all but constant stays a column of its own. ICA would whiten it, and so add a large constant to every
/// other column.
pub fn independent(columns: ArrayView2<f64>, seed: u64, observer: &mut dyn Observer) -> Result<Array2<f64>> {
    let mut turned = |columns: ArrayView2<f64>| -> Result<Array2<f64>> {
        Ok(multiply(&columns, &independent_basis(columns, &Stopping::default(), seed, observer)?.0))
    };
    let constant = columns.sum_axis(Axis(0)).insert_axis(Axis(1)) / (columns.nrows() as f64).sqrt();
    if constant.pow2().sum() < SPANS_CONSTANT {
        return turned(columns);
    }
    let constant_first = multiply(&columns, &eigh(&gram(&constant))?.vectors);
    let (first, rest) = constant_first.view().split_at(Axis(1), 1);
    Ok(concatenate![Axis(1), first, turned(rest)?])
}

impl Mode<'_> {
    /// If the basis is one of ICA's, turns the columns above the noise, or all if there is a rank.
    ///
    /// `samples` may have holes. They must not come from a sketch that mixes values, which would make the fibres normal.
    pub fn ica(
        &mut self,
        basis: Basis,
        samples: ArrayView2<f32>,
        log: &mut Log,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let most = match basis {
            Basis::Svd | Basis::L1 => return Ok(()),
            Basis::Ica => DIMENSIONS.min(self.levels() / LEVELS_PER_COMPONENT),
            Basis::IcaFibres => DIMENSIONS,
        };
        let sizes: Vec<f64> = self.squares.iter().map(|square| square.max(0.0).sqrt()).collect();
        let usual = if self.levels() < FEW_VALUES { self.levels() } else { signal_rank(&sizes) };
        let count = self.rank.unwrap_or(usual.min(most)).min(self.columns.ncols());
        let leading = self.columns.slice(s![.., ..count]);
        let turned = match basis {
            _ if count < 2 => None,
            Basis::Ica => Some(independent(leading, self.seed, observer)?),
            _ => self.independent_over_fibres(leading, samples, observer)?,
        };
        let Some(turned) = turned else {
            let reason = format!("{} levels do not give two components to make independent", self.levels());
            log.skip(Action::Ica, self.name(), reason);
            return Ok(());
        };
        self.columns.slice_mut(s![.., ..count]).assign(&by_strength(&turned, &self.covariance)?);
        log.ran(Action::Ica, self.name(), format!("{count} of {} components", self.columns.ncols()));
        Ok(())
    }

    /// The mixes of these columns whose coefficients are most independent over the fibres, if enough are whole.
    fn independent_over_fibres(
        &self,
        columns: ArrayView2<f64>,
        samples: ArrayView2<f32>,
        observer: &mut dyn Observer,
    ) -> Result<Option<Array2<f64>>> {
        let full: Vec<&Group> = self.groups.iter().filter(|group| group.len() >= columns.ncols()).collect();
        let each = (FIBRES / full.len().max(1)).max(1);
        let values = samples.select(Axis(1), &subset(samples.ncols(), each, &mut seeded(self.seed, Stream::Sketch)));
        let mut signals = Array2::<f64>::zeros((0, columns.ncols()));
        for group in full {
            let dual = dual_basis(&columns.select(Axis(0), &group.keys().copied().collect::<Vec<_>>()))?;
            let coefficients = multiply(&cast(&means(group, values.view()).t()), &dual);
            for whole in coefficients.rows().into_iter().filter(|row| row.sum().is_finite()) {
                signals.push_row(whole).expect("rows of one length");
            }
        }
        if signals.nrows() <= signals.ncols() {
            return Ok(None);
        }
        let unmixing = independent_basis(signals.view(), &Stopping::default(), self.seed, observer)?.0;
        let mixed = multiply(&columns, &dual_basis(&unmixing)?);
        Ok(Some(&mixed / mixed.pow2().sum_axis(Axis(0)).sqrt()))
    }
}

/// The columns in the order of the energy that the core has along them.
fn by_strength(matrix: &Array2<f64>, covariance: &Array2<f64>) -> Result<Array2<f64>> {
    let dual = dual_basis(matrix)?;
    let energies = (multiply(covariance, &dual) * dual).sum_axis(Axis(0));
    let mut order: Vec<usize> = (0..energies.len()).collect();
    order.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    Ok(matrix.select(Axis(1), &order))
}
