//! The core tensor (Luu 2013, equation 4.14), from the recovered gallery and not the raw one.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, cast, gram, multiply};

use super::Steps;
use super::pixels::PixelBasis;
use super::recovered::Recovered;
use crate::Result;
use crate::label::Factor;
use crate::multifactor::modes::Mode;
use crate::multifactor::source::{Source, outer_products};
use crate::multifactor::steps::Action;
use crate::multifactor::synthesis::{combinations, grid_size};
use crate::solve::{Observer, check};
use crate::tensor::norm;

/// Where combinations are absent, the core is corrected so many times. Empirical.
const CORRECTIONS: usize = 3;
/// The least ridge of a correction. A direction of the core that every combination shows has the weight one.
const LEAST_RIDGE: f64 = 1e-6;

/// The flat core that these mode matrices take nearest to the samples, and its relative error.
///
/// Absent combinations are first estimated from the others. If the samples outnumber the core's rows, it is then
/// corrected towards their least-squares fit, under a ridge that is the share which it leaves unexplained.
pub fn least_squares_core(
    samples: ArrayView2<f32>,
    factors: &[Factor],
    modes: &[Array2<f64>],
    observer: &mut dyn Observer,
) -> Result<(Array2<f32>, f64)> {
    let mut core = Source::gallery(samples, factors)?.core(modes, observer)?;
    let rows = |(matrix, factor): (&Array2<f64>, &Factor)| matrix.select(Axis(0), &factor.samples);
    let design: Array2<f32> = cast(&outer_products(&modes.iter().zip(factors).map(rows).collect::<Vec<_>>()));
    let size = norm(&samples).max(f64::MIN_POSITIVE);
    let mut residuals = &samples - multiply(&design, &core);
    let present = combinations(factors).len();
    if (core.nrows()..grid_size(factors)).contains(&present) {
        let normal: Array2<f64> = cast(&gram(&design.t()));
        for _ in 0..CORRECTIONS {
            check(observer)?;
            let ridge = (norm(&residuals) / size).powi(2).max(LEAST_RIDGE);
            let mut correction: Array2<f64> = cast(&multiply(&residuals.t(), &design));
            Cholesky::ridged(&normal, ridge)?.solve_rows(correction.view_mut());
            core += &cast::<f64, f32, _>(&correction.t());
            residuals = &samples - multiply(&design, &core);
        }
    }
    Ok((core, norm(&residuals) / size))
}

impl Steps<'_> {
    /// Z = X ×₁ V₁⁺ ×₂ V₂⁺ …, within the span of the pixel basis.
    pub(super) fn core(&mut self, x: &Recovered, u: &PixelBasis, v: &[Mode]) -> Result<Array2<f32>> {
        let modes: Vec<Array2<f64>> = v.iter().map(Mode::matrix).collect();
        let (core, error) =
            least_squares_core(u.within(x.samples.view())?.view(), self.factors(), &modes, self.observer)?;
        let ranks: Vec<String> = modes.iter().map(|matrix| matrix.ncols().to_string()).collect();
        self.log.ran(Action::Core, None, format!("rank {}, relative error {error:.3}", ranks.join(" × ")));
        Ok(core)
    }
}
