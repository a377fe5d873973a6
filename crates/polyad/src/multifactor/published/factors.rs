//! The mode matrices V of the labelled factors.

use ndarray::Array2;
use polyad_linalg::cast;

use super::Steps;
use super::pixels::PixelBasis;
use super::recovered::Recovered;
use crate::decompose::{Rank, TuckerOptions, tucker};
use crate::label::Factor;
use crate::multifactor::modes::Mode;
use crate::multifactor::source::Source;
use crate::multifactor::steps::Action;
use crate::multifactor::synthesis::one_hot;
use crate::tensor::reshaped;
use crate::{Observed, Result};

/// Unless a rank is given, the most dimensions of a shape. It bounds the cost of Gauss–Newton.
const DIMENSIONS: usize = 128;

impl<'a> Steps<'a> {
    fn singular_vectors(&mut self, x: &Recovered, factor: usize) -> Result<Mode<'a>> {
        let samples = self.compressed(x.samples.view());
        let mut mode = Mode::svd(samples.view(), self.factors(), factor, self.problem.options, self.observer)?;
        mode.drop_null_columns();
        Ok(mode)
    }

    /// The singular vectors of each factor's unfolding.
    pub(super) fn mode_svd(&mut self, x: &Recovered) -> Result<Vec<Mode<'a>>> {
        let modes =
            (0..self.factors().len()).map(|factor| self.singular_vectors(x, factor)).collect::<Result<Vec<_>>>()?;
        modes.iter().for_each(|mode| mode.log(Action::Svd, self.log));
        Ok(modes)
    }

    /// SVD-L1 of each factor's unfolding.
    ///
    /// An L1 fit with few values for each unknown learns the outliers. So a factor is fitted to the damaged gallery only
    /// if it has more than any fit before it, and then recovers `x` anew; otherwise it is fitted to `x`.
    pub(super) fn mode_svd_l1(&mut self, u: &PixelBasis, x: &mut Recovered) -> Result<Vec<Mode<'a>>> {
        let damaged = self.compressed(self.damaged());
        let mut most = damaged.nrows().min(damaged.ncols()) as f64 / u.columns.ncols() as f64;
        let mut modes = Vec::new();
        for factor in 0..self.factors().len() {
            let mut mode = self.singular_vectors(x, factor)?;
            if let Some(rank) = mode.cut() {
                let per_unknown = mode.levels() as f64 * mode.present() / rank as f64;
                if per_unknown > most {
                    most = per_unknown;
                    let fitted = mode.svd_l1(damaged.view(), rank, self.observer)?;
                    if self.sketch.is_none() {
                        *x = Recovered::new(damaged.view(), mode.refolded(&fitted), per_unknown.recip());
                    }
                } else {
                    mode.svd_l1(self.compressed(x.samples.view()).view(), rank, self.observer)?;
                }
                mode.log(Action::SvdL1, self.log);
            } else {
                self.log.skip(Action::SvdL1, mode.name(), "at full rank it fits every value; give a lower rank");
                mode.log(Action::Svd, self.log);
            }
            modes.push(mode);
        }
        Ok(modes)
    }

    /// Aligns the local coordinates of each factor, if the method does. Returns whether any mode matrix changed.
    pub(super) fn align(&mut self, v: &mut [Mode]) -> Result<bool> {
        for mode in &mut *v {
            let most = mode.supported_dimensions().min(DIMENSIONS);
            mode.align(self.problem.options.alignment(), most, self.log, self.observer)?;
        }
        Ok(v.iter().any(|mode| mode.misfit.is_some()))
    }

    /// Makes the columns of each mode matrix independent.
    pub(super) fn mode_ica(&mut self, v: &mut [Mode]) -> Result<()> {
        let damaged = self.damaged();
        v.iter_mut().try_for_each(|mode| mode.ica(self.problem.options.basis(), damaged, self.log, self.observer))
    }

    /// Alternating least squares over the modes that are cut, which is higher-order orthogonal iteration.
    pub(super) fn reduce_iteratively(&mut self, x: &Recovered, u: &mut PixelBasis, v: &mut [Mode]) -> Result<()> {
        let pixels = (u.is_cut && self.sketch.is_none()).then_some(u.columns.ncols());
        let ranks: Vec<Option<usize>> = v.iter().map(Mode::cut).chain([pixels]).collect();
        if ranks.iter().flatten().count() < 2 {
            self.log.skip(Action::IterativeReduction, None, "the SVD is the best fit unless two modes are cut");
            return Ok(());
        }
        let samples = self.compressed(x.samples.view());
        let in_use = |factor: &Factor| one_hot(factor.levels_in_use().into_iter(), factor.levels.len()).reversed_axes();
        let identities: Vec<Array2<f64>> = self.factors().iter().map(in_use).collect();
        let tensor = Source::gallery(samples.view(), self.factors())?.core(&identities, self.observer)?;
        let tensor = reshaped(tensor, v.iter().map(Mode::levels).chain([samples.ncols()]).collect::<Vec<_>>());
        let options =
            TuckerOptions { rank: Rank::Each(ranks), seed: self.problem.options.seed, ..TuckerOptions::default() };
        let fit = tucker(&Observed::new(tensor.view())?, &options, self.observer)?;
        let columns = v.iter_mut().map(|mode| &mut mode.columns).chain([&mut u.columns]);
        for (columns, found) in columns.zip(&fit.model.factors) {
            found.iter().for_each(|found| *columns = cast(found));
        }
        let note = format!("{} iterations, relative error {:.3}", fit.report.iterations, fit.report.relative_error);
        self.log.ran(Action::IterativeReduction, None, note);
        Ok(())
    }
}
