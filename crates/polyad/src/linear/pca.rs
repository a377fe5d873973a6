//! Principal component analysis.

use ndarray::{Array1, Array2, Axis, Zip};
use polyad_linalg::{Real, Spectrum, eigh, gram, threads};
use serde::{Deserialize, Serialize};

use super::nmf::Products;
use super::parts::{Parts, ensure_components, shortfall};
use super::principal::{Centred, cancellation, leading, mean_of, rounding_floor};
use super::sparse::SparseRows;
use crate::decompose::tucker::Keep;
use crate::error::ensure;
use crate::solve::{Observer, Report, check};
use crate::tensor::norm;
use crate::{Observed, Result};

/// The covariance is summed in one pass if samples have at most so many values, and are so many times as numerous.
const SHORT_SAMPLE: usize = 1000;
const SAMPLES_PER_VALUE: usize = 10;
/// The values in a batch of that pass, which fit the cache.
const BATCH_VALUES: usize = 1 << 16;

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

impl PcaOptions {
    pub(super) fn validate(&self) -> Result<()> {
        ensure_components(self.components)?;
        ensure!(
            self.components.is_none() || self.variance.is_none(),
            "give a number of components or a share of the variance, not both"
        );
        ensure!(
            self.variance.is_none_or(|share| share > 0.0 && share <= 1.0),
            "the share of the variance must be above 0 and at most 1"
        );
        Ok(())
    }

    /// What to keep of so many samples of this length, whose squares about their mean add up to `total`.
    fn keep(&self, count: usize, length: usize, total: f64) -> Keep {
        match self.variance {
            Some(share) if share < 1.0 && total > 0.0 => Keep::AllBut((1.0 - share) * total),
            _ => Keep::Rank(self.components.unwrap_or(length.min(count - 1))),
        }
    }
}

pub fn fit<T: Real>(data: &Observed<T>, options: &PcaOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    options.validate()?;
    let (count, length) = data.samples()?;
    let keep = |total: f64| options.keep(count, length, total);
    let principal = match in_one_pass(data, keep, observer)? {
        Some(found) => found,
        None => {
            let centred = Centred::<T>::new(data);
            let total = norm(&centred.rows).powi(2);
            let kept = match keep(total) {
                Keep::Rank(wanted) if options.whiten => centred.components(wanted, options.seed, observer)?,
                keep => leading(centred.rows.view(), keep, options.seed, observer)?,
            };
            Principal { relative_error: centred.unexplained(&kept, total), mean: centred.mean, kept, total }
        }
    };
    finish(principal, count, options)
}

/// The same for a sparse matrix. Its components come from a Gram matrix, which hides those below √ε of the largest.
pub fn fit_sparse(rows: SparseRows, options: &PcaOptions, observer: &mut dyn Observer) -> Result<(Parts, Report)> {
    const RESOLVED: f64 = 1e-6;
    options.validate()?;
    let (count, length) = rows.dim();
    let mut principal = rows.principal(|total| options.keep(count, length, total), options.seed, observer)?;
    if options.whiten {
        let values = &principal.kept.values;
        let resolved = values.iter().filter(|&&value| value > RESOLVED * values[0]).count();
        principal.kept = principal.kept.leading(resolved);
    }
    finish(principal, count, options)
}

fn finish(principal: Principal, count: usize, options: &PcaOptions) -> Result<(Parts, Report)> {
    let Principal { mean, kept, total, relative_error } = principal;
    let &PcaOptions { components, whiten, .. } = options;
    let warnings = shortfall(components.unwrap_or(0), kept.values.len())?;
    let freedom = (count - 1) as f64;
    let mut parts = Parts::new(mean, kept.vectors.reversed_axes(), kept.values.pow2() / freedom, total / freedom);
    if whiten {
        let deviations = parts.strengths.sqrt().insert_axis(Axis(1));
        parts.patterns = Some(&parts.components * &deviations);
        parts.components /= &deviations;
    }
    Ok((parts, Report { relative_error, warnings, ..Report::default() }))
}

/// The mean, the components that are kept, and the sum of the squares of all.
pub struct Principal {
    pub mean: Array1<f64>,
    pub kept: Spectrum,
    pub total: f64,
    pub relative_error: f64,
}

/// For many short samples, from a covariance that is summed batch by batch. `None` where that keeps too few digits.
fn in_one_pass<T: Real>(
    data: &Observed<T>,
    keep: impl Fn(f64) -> Keep,
    observer: &mut dyn Observer,
) -> Result<Option<Principal>> {
    let (count, length) = data.samples()?;
    let scale = data.unit().recip();
    if length > SHORT_SAMPLE || count < SAMPLES_PER_VALUE * length {
        return Ok(None);
    }
    // Each batch is centred on its own mean, so no offset or drift cancels.
    let batch = (BATCH_VALUES / length).max(2 * length);
    let summarise = |start: usize| {
        let samples = start..count.min(start + batch);
        let mean = mean_of(data, samples.clone());
        (samples.len() as f64, gram(&data.rows_less::<T>(samples, scale, &mean).t()), mean)
    };
    let mut seen = 0.0;
    let mut products = Array2::<f64>::zeros((length, length));
    let mut mean = Array1::zeros(length);
    let merge = |(more, own, centre): (f64, Array2<T>, Array1<f64>)| {
        let step = centre - &mean;
        let share = more / (seen + more);
        for ((mut row, own), along) in products.outer_iter_mut().zip(own.outer_iter()).zip(&step * (seen * share)) {
            Zip::from(&mut row).and(&own).and(&step).for_each(|sum, own, step| *sum += own.wide() + along * step);
        }
        mean.scaled_add(share, &step);
        seen += more;
    };
    threads::map_merge((0..count).step_by(batch), summarise, merge, &mut || check(observer))?;

    let total = products.diag().sum();
    let squares = eigh(&products)?;
    let (rank, left) = keep(total).split(&squares.values);
    let rounded = squares.values[rank - 1] <= rounding_floor(T::EPSILON, count, length).powi(2);
    if rounded
        || !keep(total).is_resolved(&squares.values, T::EPSILON)
        || rank < length && left < cancellation::<T>(total)
    {
        return Ok(None);
    }
    let Spectrum { values, vectors } = squares.leading(rank);
    Ok(Some(Principal {
        mean,
        kept: Spectrum { values: values.sqrt(), vectors },
        total,
        relative_error: (left / total).sqrt(),
    }))
}
