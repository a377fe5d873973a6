//! The recovered tensor, from which the core is taken.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip};

use crate::decompose::regress::DEVIATIONS_PER_MEDIAN;
use crate::multifactor::evidence::sampled;
use crate::score::{median, quantile};

/// A value is replaced from so many robust deviations on. That is stricter than the rule by which decompositions flag
/// outliers, since an inlier that is replaced costs the core little. Tuned on PIE.
const DEVIATIONS: f64 = 4.0;
/// A residual under this share of the fitted value is within the tolerance of the fit.
const NEGLIGIBLE: f32 = 1e-3;
/// Leaving out a larger share of the residuals would let the outliers set the deviation.
const MOST_EXACT: f64 = 0.6;

/// Samples without holes.
pub struct Recovered {
    pub samples: Array2<f32>,
    /// How many values were replaced as outliers.
    pub outliers: usize,
}

impl Recovered {
    /// The inliers of `damaged`, and `fitted` elsewhere. A value's deviation follows both its sample and its place.
    ///
    /// An L1 fit passes through one value for each of its unknowns, so that share of the residuals, `exact`, is left out.
    pub fn new(damaged: ArrayView2<f32>, mut fitted: Array2<f32>, exact: f64) -> Self {
        // Zeros may be most of the data, as in counts, and would bring the deviation to nothing.
        let residuals =
            Zip::from(damaged).and(&fitted).map_collect(|&own, fit| if own == 0.0 { f32::NAN } else { own - fit });
        let typical = |residuals: ArrayView1<f32>| quantile(sampled(residuals), (1.0 + exact.min(MOST_EXACT)) / 2.0);
        let of_samples: Array1<f64> = residuals.map_axis(Axis(1), typical);
        let of_places: Array1<f64> = residuals.map_axis(Axis(0), typical);
        let gain = DEVIATIONS * DEVIATIONS_PER_MEDIAN / median(of_places.to_vec()).max(f64::MIN_POSITIVE);
        let mut outliers = 0;
        Zip::indexed(&mut fitted).and(damaged).for_each(|(sample, place), fit, &own| {
            let limit = ((gain * of_samples[sample] * of_places[place]) as f32).max(NEGLIGIBLE * fit.abs());
            let is_outlier = (own - *fit).abs() > limit;
            outliers += usize::from(is_outlier);
            *fit = if is_outlier || own.is_nan() { *fit } else { own };
        });
        Self { samples: fitted, outliers }
    }
}
