//! What a model leaves of each variable of each sample, and how unusual that is.

use ndarray::{Array1, Array2, ArrayViewD, Axis, Zip, concatenate};
use polyad_linalg::{Cholesky, fused, gram, multiply};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::samples::Explained;
use crate::model::{Decomposition, Form};
use crate::solve::Observer;
use crate::tensor::dense::root_mean_square;
use crate::tensor::norm;

/// The mean and the deviation of normal samples leave out those beyond so many deviations, in so many rounds.
const TRIMMED_AT: f64 = 4.0;
const TRIMMINGS: usize = 3;
/// No deviation is below this share of the data, so that a variable that never changed has finite standard scores.
const LEAST_DEVIATION: f64 = 1e-6;
/// The ridge on the scores' correlations, which bears components that never vary.
const RIDGE: f64 = 1e-10;

/// Each array is samples × variables, but for the scores.
pub struct Statistics {
    pub scores: Array2<f64>,
    /// The contributions to T² and to Q.
    pub t2: Array2<f64>,
    pub q: Array2<f64>,
    /// The mean and the root mean square of the residuals; NaN where the variable is not observed.
    bias: Array2<f64>,
    size: Array2<f64>,
    /// Whether a variable has one value in each sample, so that its size says no more than its bias.
    is_single: bool,
    /// The root mean square of the samples, after centring and scaling.
    unit: f64,
    /// The values that have a residual.
    pub judged: usize,
}

impl Statistics {
    pub fn of(
        model: &Decomposition,
        samples: ArrayViewD<f64>,
        [mode, variables]: [usize; 2],
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let prepared = model.prepared(samples, mode)?;
        let Explained { scores, residual } = model.explain(prepared.view(), mode, observer)?;
        let shape = (residual.shape()[mode], residual.shape()[variables]);
        let within = variables - usize::from(variables > mode);
        let [mut counts, mut sums, mut squares] = [(); 3].map(|()| Array2::<f64>::zeros(shape));
        for (sample, values) in residual.axis_iter(Axis(mode)).enumerate() {
            for (variable, values) in values.axis_iter(Axis(within)).enumerate() {
                let add = |[count, sum, square]: [f64; 3], value: &f64| match value.is_nan() {
                    true => [count, sum, square],
                    false => [count + 1.0, sum + value, square + value * value],
                };
                let at = [sample, variable];
                [counts[at], sums[at], squares[at]] = values.fold([0.0; 3], add);
            }
        }
        Ok(Self {
            t2: t2_contributions(&model.fit.model, &scores, [mode, variables])?,
            q: &squares / counts.sum_axis(Axis(1)).insert_axis(Axis(1)),
            bias: sums / &counts,
            size: (squares / &counts).sqrt(),
            is_single: residual.len() == counts.len(),
            unit: root_mean_square(prepared.view()),
            judged: counts.sum() as usize,
            scores,
        })
    }
}

/// Splits T² = dᵀS⁻¹d among the variables, for scores that are d from the mean of the fitted ones, whose covariance is S.
///
/// With the basis B, d is (BᵀB)⁻¹ · Σⱼ BⱼᵀBⱼd over the variables' rows Bⱼ. So variable j has the share dᵀS⁻¹(BᵀB)⁻¹BⱼᵀBⱼd
/// (Westerhuis, Gurden and Smilde 2000).
fn t2_contributions(form: &Form, scores: &Array2<f64>, [mode, variables]: [usize; 2]) -> Result<Array2<f64>> {
    let known = form.scores(mode);
    let observed: Vec<usize> = (0..known.nrows()).filter(|&row| !known[[row, 0]].is_nan()).collect();
    let known = known.select(Axis(0), &observed);
    let mean = known.sum_axis(Axis(0)) / known.nrows() as f64;
    let usable = |size: f64| if size.is_normal() { size } else { 1.0 };
    let basis = form.basis(mode)?.mapv(fused::or_zero);
    // In these units the basis has columns of unit length, and the largest score varies by about one.
    let lengths = basis.map_axis(Axis(0), |column| usable(norm(&column)));
    let basis = basis / &lengths;
    let centred = (known - &mean) * &lengths;
    let unit = usable(norm(&centred));
    let offsets = (scores - &mean) * &lengths / unit;

    let mut covariance = gram(&(centred / unit).t()) / observed.len().saturating_sub(1).max(1) as f64;
    covariance.diag_mut().mapv_inplace(|variance| variance * (1.0 + RIDGE) + RIDGE * RIDGE);
    let mut duals = offsets.mapv(fused::or_zero);
    Cholesky::ridged(&covariance, 0.0)?.solve_rows(duals.view_mut());
    Cholesky::ridged(&gram(&basis.t()), 0.0)?.solve_rows(duals.view_mut());

    let shape = form.shape();
    let stride: usize = (variables + 1..shape.len()).filter(|&other| other != mode).map(|other| shape[other]).product();
    let mut contributions = Array2::zeros((scores.nrows(), shape[variables]));
    for (variable, mut column) in contributions.columns_mut().into_iter().enumerate() {
        let runs = (variable * stride..basis.nrows()).step_by(stride * shape[variables]);
        let own = basis.select(Axis(0), &runs.flat_map(|first| first..first + stride).collect::<Vec<_>>());
        column.assign(&(multiply(&duals, &gram(&own.t())) * &offsets).sum_axis(Axis(1)));
    }
    Ok(contributions)
}

/// For each variable of normal samples, the mean and the deviation of the bias and of the size of its residuals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    bias: Vec<Option<[f64; 2]>>,
    size: Vec<Option<[f64; 2]>>,
}

impl Reference {
    pub fn of<'a>(folds: impl Iterator<Item = &'a Statistics> + Clone) -> Self {
        let least =
            (LEAST_DEVIATION * folds.clone().fold(0.0, |unit: f64, own| unit.max(own.unit))).max(f64::MIN_POSITIVE);
        let moments = |part: fn(&Statistics) -> &Array2<f64>| {
            let parts: Vec<_> = folds.clone().map(|own| part(own).view()).collect();
            let all = concatenate(Axis(0), &parts).expect("they have the same variables");
            all.columns().into_iter().map(|own| trimmed_moments(own.to_vec(), least)).collect()
        };
        Self { bias: moments(|own| &own.bias), size: moments(|own| &own.size) }
    }

    /// The number of variables, unless its parts disagree on that.
    pub fn variables(&self) -> Option<usize> {
        Some(self.bias.len()).filter(|&count| count == self.size.len())
    }

    /// Samples × variables: the share of T², plus the squared standard scores of the bias and of any excess in size.
    pub fn contributions(&self, statistics: &Statistics) -> Array2<f64> {
        let standard = |value: f64, moments: Option<[f64; 2]>| {
            moments.map_or(0.0, |[mean, deviation]| fused::or_zero((value - mean) / deviation))
        };
        Zip::indexed(&statistics.t2).and(&statistics.bias).and(&statistics.size).map_collect(
            |(_, variable), t2, &bias, &size| {
                let excess = if statistics.is_single { 0.0 } else { standard(size, self.size[variable]).max(0.0) };
                t2 + standard(bias, self.bias[variable]).powi(2) + excess.powi(2)
            },
        )
    }
}

/// The mean and the standard deviation, without the few values that are far out. `None` if there are under two.
fn trimmed_moments(mut values: Vec<f64>, least: f64) -> Option<[f64; 2]> {
    values.retain(|value| value.is_finite());
    let mut moments = None;
    for _ in 0..=TRIMMINGS {
        if values.len() < 2 {
            break;
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let centred: Array1<f64> = values.iter().map(|value| value - mean).collect();
        let deviation = (norm(&centred) / ((values.len() - 1) as f64).sqrt()).max(least);
        values.retain(|value| (value - mean).abs() <= TRIMMED_AT * deviation);
        moments = Some([mean, deviation]);
    }
    moments
}
