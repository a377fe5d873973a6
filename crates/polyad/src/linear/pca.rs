//! Principal component analysis.

use ndarray::Axis;
use polyad_linalg::{Real, Spectrum};
use serde::{Deserialize, Serialize};

use super::Parts;
use super::model::{ensure_components, shortfall};
use super::principal::{Centred, leading};
use crate::decompose::tucker::Keep;
use crate::error::ensure;
use crate::solve::{Observer, Report};
use crate::tensor::norm;
use crate::{Observed, Result};

/// Options of PCA.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PcaOptions {
    /// How many to keep; all if unset.
    pub components: Option<usize>,
    /// Keeps as few as explain this share of the variance, in place of a number.
    pub variance: Option<f64>,
    /// Whether each code is scaled to unit variance. Components with none are then left out.
    pub whiten: bool,
    /// Seeds the search for a few components of a large matrix.
    pub seed: u64,
}

pub fn fit<T: Real>(data: &Observed<T>, options: &PcaOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    let &PcaOptions { components, variance, whiten, seed } = options;
    ensure_components(components)?;
    ensure!(
        components.is_none() || variance.is_none(),
        "give a number of components or a share of the variance, not both"
    );
    ensure!(
        variance.is_none_or(|share| share > 0.0 && share <= 1.0),
        "the share of the variance must be above 0 and at most 1"
    );
    let centred = Centred::<T>::new(data);
    let ((count, length), total) = (centred.rows.dim(), norm(&centred.rows).powi(2));
    let most = length.min(count - 1);
    let kept = match (variance.filter(|&share| share < 1.0 && total > 0.0), whiten) {
        (Some(share), _) => leading(centred.rows.view(), Keep::AllBut((1.0 - share) * total), seed, observer)?,
        (None, true) => centred.components(components.unwrap_or(most), seed, observer)?,
        (None, false) => leading(centred.rows.view(), Keep::Rank(components.unwrap_or(most)), seed, observer)?,
    };
    let warnings = shortfall(components.unwrap_or(0), kept.values.len())?;
    let (relative_error, freedom) = (centred.unexplained(&kept, total), (count - 1) as f64);
    let Spectrum { values, vectors } = kept;
    let mut parts = Parts::new(centred.mean, vectors.reversed_axes(), values.powi(2) / freedom, total / freedom);
    if whiten {
        let deviations = parts.strengths.sqrt().insert_axis(Axis(1));
        parts.patterns = Some(&parts.components * &deviations);
        parts.components /= &deviations;
    }
    Ok((parts, Report { relative_error, warnings, ..Report::default() }))
}
