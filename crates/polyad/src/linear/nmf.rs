//! Non-negative matrix factorisation by hierarchical alternating least squares with extrapolation (Cichocki and Phan
//! 2009; Ang and Gillis 2019).

use ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, Zip};
use polyad_linalg::{Real, Spectrum, cast, gram, multiply, threads};
use serde::{Deserialize, Serialize};

use super::parts::{Parts, ensure_components, shortfall};
use super::principal::{FEW_VALUES, cancellation, leading, signal_rank};
use crate::decompose::nnls::{hals, nnls};
use crate::decompose::tucker::Keep;
use crate::error::ensure;
use crate::solve::{Momentum, Observer, Report, Step, Stopping, check};
use crate::tensor::{inner, norm};
use crate::{Result, Tensor};

/// The defaults of [`NmfOptions::stopping`].
const TOLERANCE: f64 = 1e-4;
const ITERATIONS: usize = 2000;
/// The iterations over which the fall of the objective is averaged.
const PATIENCE: usize = 5;
/// The penalty counts as at most this, in the model's units, which keeps the equations finite.
const LARGEST_PENALTY: f64 = 1e30;
/// What a vanished component's length, and its entry on the diagonal of the normal matrix, are taken as.
const VANISHED: f64 = 1e-12;
/// The most components, unless a number is given. Twice as many singular values are found, to see the noise.
const DEFAULT_COMPONENTS: usize = 64;
/// With few singular values, those above this share of the largest count as components. Empirical.
const SIGNIFICANT: f64 = 0.01;
/// The start keeps this share of the size of a value that it clips. An exact zero could silence a component for good.
const LEAK: f64 = 0.01;
/// The samples that a thread codes at a time.
const BATCH: usize = 64;

/// Options of NMF, which minimises ½‖X − CD‖² + `alpha`‖C‖₁ over codes C ≥ 0 and components D ≥ 0 of unit length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NmfOptions {
    /// How many to find. Unset, as many as there are singular values above the noise, up to 64.
    pub components: Option<usize>,
    /// The penalty that makes the codes sparse, in the data's units.
    pub alpha: f64,
    /// By default, a tolerance of 1e-4 of the objective and at most 2,000 iterations.
    pub stopping: Stopping,
    /// Seeds the singular vectors that are the start.
    pub seed: u64,
}

impl NmfOptions {
    pub(super) fn validate(&self) -> Result<()> {
        ensure_components(self.components)?;
        ensure!(
            (0.0..f64::INFINITY).contains(&self.alpha),
            "alpha must be finite and not negative, not {}",
            self.alpha
        );
        self.stopping.validate()
    }

    /// `alpha` for data that is divided by `unit`.
    pub(super) fn penalty(&self, unit: f64) -> f64 {
        (self.alpha / unit).min(LARGEST_PENALTY)
    }

    pub(super) fn stopping_or_default(&self) -> Stopping {
        Stopping {
            tolerance: self.stopping.tolerance.or(Some(TOLERANCE)),
            max_iterations: self.stopping.max_iterations.or(Some(ITERATIONS)),
        }
    }
}

/// Both factors have a row for each component.
#[derive(Clone)]
struct Factors {
    codes: Array2<f64>,
    parts: Array2<f64>,
}

/// What NMF needs of a matrix X of samples × features, dense or sparse.
pub trait Products {
    fn dim(&self) -> (usize, usize);

    /// `codes` · X.
    fn combined(&self, codes: &ArrayRef2<f64>) -> Array2<f64>;

    /// `parts` · Xᵀ.
    fn projected(&self, parts: &ArrayRef2<f64>) -> Array2<f64>;

    /// The largest singular values, and their right vectors.
    fn leading(&self, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum>;

    /// ‖X − `codes` · `parts`‖² without cancellation, where that is affordable.
    fn exact_residual(&self, codes: &Array2<f64>, parts: &Array2<f64>) -> Option<f64>;
}

impl<T: Real> Products for Array2<T> {
    fn dim(&self) -> (usize, usize) {
        (self.nrows(), self.ncols())
    }

    fn combined(&self, codes: &ArrayRef2<f64>) -> Array2<f64> {
        cast(&multiply(&cast(codes), self))
    }

    fn projected(&self, parts: &ArrayRef2<f64>) -> Array2<f64> {
        cast(&multiply(&cast(parts), &self.t()))
    }

    fn leading(&self, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
        leading(self.view(), keep, seed, observer)
    }

    fn exact_residual(&self, codes: &Array2<f64>, parts: &Array2<f64>) -> Option<f64> {
        Some(norm(&(multiply::<T>(&cast(codes), &cast(parts)) - self)).powi(2))
    }
}

/// Factorises `rows`, which are the samples of `data` divided by its unit.
pub fn fit<T: Real>(
    data: &Tensor<T>,
    rows: &dyn Products,
    options: &NmfOptions,
    observer: &mut dyn Observer,
) -> Result<(Parts, Report)> {
    let NmfOptions { components, stopping, seed, .. } = options;
    options.validate()?;
    let scale = data.unit().recip();
    let (count, length) = rows.dim();
    let alpha = options.penalty(data.unit());
    let total = (data.norm() * scale).powi(2).max(f64::MIN_POSITIVE);
    let mut best = start(rows, *components, *seed, observer)?;
    let mut warnings = shortfall(components.unwrap_or(0), best.parts.nrows())?;
    warnings.extend(data.negative_warning(observer)?);

    let mut ahead = best.clone();
    let mut momentum = Momentum::default();
    let mut lowest = f64::INFINITY;
    let mut recent = Vec::new();
    let mut report = stopping.iterate(ITERATIONS, observer, |_| {
        // The penalty is alpha·‖code‖₁·‖part‖₂, which rescaling leaves alone. For the parts, a ridge bounds it.
        let mut normal = gram(&ahead.codes);
        let lengths = ahead.parts.map_axis(Axis(1), |part| part.dot(&part).sqrt().max(VANISHED));
        normal.diag_mut().scaled_add(alpha, &(ahead.codes.sum_axis(Axis(1)) / lengths));
        let parts = hals(&ahead.parts, &normal, rows.combined(&ahead.codes));
        ahead.parts = extrapolated(&parts, &best.parts, momentum.weight());

        let normal = gram(&ahead.parts);
        let right = rows.projected(&ahead.parts) - (normal.diag().sqrt() * alpha).insert_axis(Axis(1));
        let codes = hals(&ahead.codes, &normal, right.clone());
        let objective = (total - 2.0 * inner(&codes, &right)? + inner(&gram(&codes), &normal)?).max(0.0);
        if objective <= lowest {
            ahead.codes = extrapolated(&codes, &best.codes, momentum.weight());
            best = Factors { codes, parts };
            lowest = objective;
            momentum.advance(true);
        } else {
            ahead = best.clone();
            momentum.advance(false);
        }
        recent.push(lowest);
        let gain =
            recent.iter().rev().nth(PATIENCE).map_or(f64::INFINITY, |before| (before - lowest) / PATIENCE as f64);
        let converged = gain <= stopping.tolerance.unwrap_or(TOLERANCE) * lowest + T::EPSILON * total;
        Ok(Step { error: (lowest / total).sqrt(), converged })
    })?;

    let lengths = best.parts.map_axis(Axis(1), |part| part.dot(&part).sqrt());
    let parts = best.parts / lengths.mapv(|length| length.max(f64::MIN_POSITIVE)).insert_axis(Axis(1));
    let right = rows.projected(&parts).t().as_standard_layout().into_owned();
    let codes = codes(&parts, right.clone(), alpha, observer)?;
    let mut left = total - 2.0 * inner(&codes, &right)? + inner(&gram(&codes.t()), &gram(&parts))?;
    if left < cancellation::<T>(total) {
        left = rows.exact_residual(&codes, &parts).unwrap_or(left.max(0.0));
    }
    report.relative_error = if data.norm() > 0.0 { (left / total).sqrt() } else { 0.0 };
    let strengths = codes.pow2().sum_axis(Axis(0)) / count as f64;
    let mut order: Vec<usize> = (0..strengths.len()).collect();
    order.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
    let parts = parts.select(Axis(0), &order);
    let strengths = strengths.select(Axis(0), &order);
    let notes = Report { warnings, ..Report::default() };
    Ok((Parts::new(Array1::zeros(length), parts, strengths, total / count as f64), report.after(notes)))
}

/// The exact codes of samples, from their inner products with the components.
pub fn codes(
    parts: &Array2<f64>,
    mut products: Array2<f64>,
    alpha: f64,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let mut normal = gram(parts);
    normal.diag_mut().mapv_inplace(|value| value + VANISHED);
    products -= alpha;
    let near = hals(&Array2::zeros(products.t().dim()), &normal, products.t().as_standard_layout().into_owned());
    let mut codes = near.t().as_standard_layout().into_owned();
    let batches = codes.axis_chunks_iter_mut(Axis(0), BATCH).zip(products.axis_chunks_iter(Axis(0), BATCH));
    let solve = |(mut codes, products): (ndarray::ArrayViewMut2<f64>, ArrayView2<f64>)| {
        codes.outer_iter_mut().zip(products.outer_iter()).try_for_each(|(code, right)| nnls(normal.view(), right, code))
    };
    threads::map(batches, solve, &mut || check(observer))?.into_iter().collect::<Result<()>>()?;
    Ok(codes)
}

/// NNDSVD: the larger non-negative half of each pair of singular vectors (Boutsidis and Gallopoulos 2008).
fn start(rows: &dyn Products, components: Option<usize>, seed: u64, observer: &mut dyn Observer) -> Result<Factors> {
    let mut spectrum = rows.leading(Keep::Rank(components.unwrap_or(2 * DEFAULT_COMPONENTS)), seed, observer)?;
    if components.is_none() {
        let values = spectrum.values.to_vec();
        let rank = if values.len() < FEW_VALUES {
            values.iter().filter(|&&value| value > SIGNIFICANT * values[0]).count()
        } else {
            signal_rank(&values)
        };
        spectrum = spectrum.leading(rank.clamp(1, DEFAULT_COMPONENTS));
    }
    let Spectrum { vectors, .. } = spectrum;
    let mut parts = vectors.t().as_standard_layout().into_owned();
    let mut codes = rows.projected(&parts);
    for (mut code, mut part) in codes.outer_iter_mut().zip(parts.outer_iter_mut()) {
        let half =
            |sign: f64| [&code, &part].map(|each| each.fold(0.0, |sum, value| sum + (sign * value).max(0.0).powi(2)));
        let sign = if half(1.0).iter().product::<f64>() >= half(-1.0).iter().product() { 1.0 } else { -1.0 };
        code.iter_mut().chain(&mut part).for_each(|value| *value = (sign * *value).max(-LEAK * sign * *value));
    }
    Ok(Factors { codes, parts })
}

fn extrapolated(now: &Array2<f64>, before: &Array2<f64>, momentum: f64) -> Array2<f64> {
    Zip::from(now).and(before).map_collect(|now, before| (now + momentum * (now - before)).max(0.0))
}
