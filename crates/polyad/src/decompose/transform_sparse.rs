//! [`transform`](super::transform()) for samples that are a sparse tensor, at the cost of their entries.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use polyad_linalg::{Cholesky, fused, gram, multiply, threads};

use super::cp::CpOptions;
use super::nnls::nnls;
use super::regress::Regression;
use super::transform::{TransformOptions, Transformed, ensure_samples, leverage_among, scores_by_cp};
use crate::error::ensure;
use crate::solve::{Loss, Observer, check};
use crate::tensor::{Absent, Cp, Factored, Pointwise, Sparse, Tucker, unfolded};
use crate::{Result, Tensor};

/// The scores of sparse samples along `mode`, under the loss and the constraints that the model was fitted with.
pub fn transform_cp(
    model: &Cp<f64>,
    fitted_with: &CpOptions,
    samples: &Sparse,
    mode: usize,
    robust: bool,
    observer: &mut dyn Observer,
) -> Result<Transformed> {
    ensure_samples(&model.shape(), samples.shape(), mode)?;
    let scores = scores_by_cp(model, fitted_with, &Tensor::<f64>::sparse(samples)?, mode, robust, observer)?;
    let mut own = model.clone();
    let known = std::mem::replace(&mut own.factors[mode], scores.clone());
    diagnose(&own, fitted_with.loss, samples, mode, &known, scores)
}

/// The least-squares scores of sparse samples.
pub fn transform_tucker(
    model: &Tucker<f64>,
    samples: &Sparse,
    options: &TransformOptions,
    observer: &mut dyn Observer,
) -> Result<Transformed> {
    let mode = options.mode;
    ensure_samples(&model.shape(), samples.shape(), mode)?;
    ensure!(model.factors[mode].is_some(), "mode {mode} is left whole, so its samples must be a dense array");
    let data = Tensor::<f64>::sparse(samples)?;
    if options.robust {
        data.ensure_no_absent_zeros("a robust transform by a Tucker model", "a CP model")?;
    }
    let unit = data.unit();
    let mut scaled = model.clone().without_nan();
    scaled.core /= unit;
    let whole_gram = multiply(&unfolded(scaled.core.view(), mode), &scaled.core_times_grams(mode).t());
    let mut members = vec![Vec::new(); samples.shape()[mode]];
    samples.indices()[mode].iter().enumerate().for_each(|(entry, &sample)| members[sample as usize].push(entry));
    let score = |entries: &Vec<usize>| {
        let index = |(row, mode): (usize, usize)| samples.indices()[mode][entries[row]] as usize;
        let basis = scaled.basis_at(&Array2::from_shape_fn((entries.len(), samples.shape().len()), index), Some(mode));
        let values: Array1<f64> = entries.iter().map(|&entry| samples.values()[entry] / unit).collect();
        match samples.absent() {
            Absent::Zero => among_zeros(&basis, values.view(), &whole_gram, options.nonnegative),
            Absent::Missing if entries.is_empty() => Ok(Array1::from_elem(whole_gram.nrows(), f64::NAN)),
            Absent::Missing => {
                let mut regression = Regression::new(basis.view(), options.robust);
                regression.nonnegative = options.nonnegative;
                Ok(regression.fit(values.insert_axis(Axis(0)).view())?.coefficients.remove_axis(Axis(0)))
            }
        }
    };
    let mut scores = Array2::zeros((members.len(), whole_gram.nrows()));
    for (mut row, own) in
        scores.rows_mut().into_iter().zip(threads::map(members.iter(), score, &mut || check(observer))?)
    {
        row.assign(&own?);
    }
    let mut own = model.clone();
    let known = own.factors[mode].replace(scores.clone()).expect("it has a factor");
    diagnose(&own, Loss::Squares, samples, mode, &known, scores)
}

/// The scores of a sample that is zero but for some `values`, whose rows of the whole basis are given.
fn among_zeros(
    basis: &Array2<f64>,
    values: ArrayView1<f64>,
    whole_gram: &Array2<f64>,
    nonnegative: bool,
) -> Result<Array1<f64>> {
    let holes: Vec<usize> = (0..values.len()).filter(|&entry| values[entry].is_nan()).collect();
    let normal = whole_gram - gram(&basis.select(Axis(0), &holes).t());
    let right = values.mapv(fused::or_zero).dot(basis);
    let mut scores = right.clone();
    if nonnegative {
        nnls(normal.view(), right.view(), scores.view_mut())?;
    } else {
        Cholesky::ridged(&normal, 0.0)?.solve_rows(scores.view_mut().insert_axis(Axis(0)));
    }
    Ok(scores)
}

/// What `model`, which has these `scores` in place of the `known` ones, leaves of each sample.
fn diagnose(
    model: &impl Pointwise,
    loss: Loss,
    samples: &Sparse,
    mode: usize,
    known: &Array2<f64>,
    scores: Array2<f64>,
) -> Result<Transformed> {
    let entries = samples.entries();
    let unit = fused::magnitude(samples.values()).largest.max(f64::MIN_POSITIVE);
    let mut fitted = Array1::from(model.values_at(&entries));
    loss.to_means(&mut fitted);
    let squares = |of: &dyn Fn(usize) -> f64| {
        Array1::from(entries.slice_sums(mode, |entry| fused::or_zero(of(entry) / unit).powi(2)))
    };
    let mut left = squares(&|entry| samples.values()[entry] - fitted[entry]);
    if samples.absent() == Absent::Zero {
        let whole: Array1<f64> = model.slice_totals(mode, unit).iter().map(|own| own.squares).collect();
        left += &(whole - squares(&|entry| fitted[entry])).mapv(|at_zeros| at_zeros.max(0.0));
    }
    // A sample with nothing observed has NaN for its scores, and so for all else.
    let left = left.sqrt() + &scores.column(0) * 0.0;
    let sizes = squares(&|entry| samples.values()[entry]).sqrt();
    let relative_residual =
        left.iter().zip(sizes).map(|(&left, size)| if left == 0.0 { 0.0 } else { left / size }).collect();
    let leverage = leverage_among(known, &scores)?;
    Ok(Transformed { scores, residual: left * unit, relative_residual, leverage, outliers: None })
}
