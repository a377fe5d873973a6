//! Independent component analysis, in both architectures of Bartlett, Movellan and Sejnowski (2002).

use ndarray::{Array2, Axis};
use polyad_linalg::{Real, Spectrum, cast, dual_basis, multiply};
use serde::{Deserialize, Serialize};

use super::parts::{Parts, ensure_components, shortfall};
use super::principal::Centred;
use super::unmix::{independent_basis, unmix};
use crate::solve::{Observer, Report, Stopping};
use crate::tensor::{column_signs, norm};
use crate::{Observed, Result};

/// The most components, unless a number is given.
const DEFAULT_COMPONENTS: usize = 100;

/// What ICA makes independent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Architecture {
    /// The basis pictures, over their pixels: architecture I. They come out as local parts.
    Basis,
    /// The codes, over the samples: architecture II, and the usual unmixing of signals.
    #[default]
    Factorial,
}

/// Options of ICA.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IcaOptions {
    /// How many to keep; if unset, the rank of the data, up to 100.
    pub components: Option<usize>,
    /// What is made independent.
    pub architecture: Architecture,
    /// By default, a gradient of 1e-5 and at most 2,000 iterations.
    pub stopping: Stopping,
    /// Seeds the start.
    pub seed: u64,
}

pub fn fit<T: Real>(data: &Observed<T>, options: &IcaOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    let IcaOptions { components, architecture, stopping, seed } = options;
    ensure_components(*components)?;
    stopping.validate()?;
    let centred = Centred::<T>::new(data);
    let (count, length) = centred.rows.dim();
    let total = norm(&centred.rows).powi(2);
    let wanted = components.unwrap_or(length.min(count - 1).min(DEFAULT_COMPONENTS));
    let principal = centred.components(wanted, *seed, observer)?;
    let warnings = shortfall(wanted, principal.values.len())?;
    let relative_error = centred.unexplained(&principal, total);
    let Spectrum { values, mut vectors } = principal;
    vectors *= &column_signs(vectors.view());
    let deviations = values / (count as f64).sqrt();

    // Each column of `mixing` gives a pattern, and each of `unmixing` a component, as a mix of the principal ones.
    let (mixing, unmixing, report) = match architecture {
        Architecture::Factorial => {
            let signals: Array2<f32> = cast(&multiply(&centred.rows, &cast(&(&vectors / &deviations))));
            let (rotation, report) = unmix(signals.view(), stopping, *seed, observer)?;
            ((&rotation * &deviations).reversed_axes(), (rotation / &deviations).reversed_axes(), report)
        }
        Architecture::Basis => {
            let (mixing, report) = independent_basis(vectors.view(), stopping, *seed, observer)?;
            let unmixing = dual_basis(&mixing)?;
            (mixing, unmixing, report)
        }
    };
    let variances = mixing.pow2().sum_axis(Axis(0)) * deviations.pow2().dot(&unmixing.pow2());
    let mut order: Vec<usize> = (0..variances.len()).collect();
    order.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    let in_values = |mixes: &Array2<f64>| multiply(&mixes.select(Axis(1), &order).t(), &vectors.t());
    let mut parts =
        Parts::new(centred.mean, in_values(&unmixing), variances.select(Axis(0), &order), total / count as f64);
    parts.patterns = Some(in_values(&mixing));
    Ok((parts, Report { relative_error, ..report }.after(Report { warnings, ..Report::default() })))
}
