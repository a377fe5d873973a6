//! Linear discriminant analysis with a shrunken covariance.

use ndarray::{Array1, Array2, Axis, s};
use polyad_linalg::{Cholesky, Real, Spectrum, eigh, gram, multiply, triangle};
use serde::{Deserialize, Serialize};

use super::parts::{Discriminants, Parts, ensure_components, shortfall};
use super::principal::Centred;
use crate::error::{ensure, ensure_room};
use crate::label::Factor;
use crate::solve::{Observer, Report, check};
use crate::tensor::norm;
use crate::{Observed, Result};

/// A shrinkage that makes a singular covariance solvable, and changes no other.
const LEAST_SHRINKAGE: f64 = 1e-9;
/// A feature is constant if its deviation is within so many roundings of its mean.
const ROUNDINGS: f64 = 8.0;
/// A feature's variance within the classes counts as at least this share of that between them, which bounds its gain.
const LEAST_WITHIN: f64 = 1e-4;
/// An eigenvalue under this share of the largest is rounding, even for data in double precision.
const RANK_TOLERANCE: f64 = 1e-11;

/// Options of LDA.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LdaOptions {
    /// How many to keep; if unset, one fewer than there are classes. Predictions always use all.
    pub components: Option<usize>,
    /// From 0 to 1, how far the covariance within the classes is moved towards its diagonal. Unset, it is the estimate
    /// of Ledoit and Wolf (2004).
    pub shrinkage: Option<f64>,
}

pub fn fit<T: Real>(
    data: &Observed<T>,
    classes: &Factor,
    options: &LdaOptions,
    observer: &mut dyn Observer,
) -> Result<(Parts, Report)> {
    ensure_components(options.components)?;
    ensure!(options.shrinkage.is_none_or(|share| (0.0..=1.0).contains(&share)), "the shrinkage must be from 0 to 1");
    classes.ensure_classes()?;
    fit_centred(Centred::new(data), classes, options, observer)
}

fn fit_centred(
    centred: Centred<f64>,
    classes: &Factor,
    options: &LdaOptions,
    observer: &mut dyn Observer,
) -> Result<(Parts, Report)> {
    let Centred { mut rows, mean, rounding } = centred;
    let (count, length) = rows.dim();
    ensure_room::<f64>("the covariance", &[count.min(length), 2 * count.min(length)])?;
    let priors: Array1<f64> = classes.members().iter().map(|members| members.len() as f64 / count as f64).collect();
    let mut centres = Array2::<f64>::zeros((priors.len(), length));
    for (row, &class) in rows.rows().into_iter().zip(&classes.samples) {
        centres.row_mut(class).scaled_add((priors[class] * count as f64).recip(), &row);
    }
    let mut within = Array1::<f64>::zeros(length);
    for (mut row, &class) in rows.rows_mut().into_iter().zip(&classes.samples) {
        row -= &centres.row(class);
        within.zip_mut_with(&row, |sum, value| *sum += value * value / count as f64);
    }
    // Each feature is scaled by its deviation within the classes; one that has next to none, by a share of that between.
    let gain = |((within, between), mean): ((f64, f64), &f64)| {
        if (within + between).sqrt() > ROUNDINGS * rounding * mean.abs() + 1e-100 {
            within.max(LEAST_WITHIN * between).sqrt().recip()
        } else {
            0.0
        }
    };
    let gains: Array1<f64> = within.into_iter().zip(priors.dot(&centres.pow2())).zip(&mean).map(gain).collect();
    rows *= &gains;
    centres *= &gains;

    let mut between = &centres * &priors.sqrt().insert_axis(Axis(1));
    if between.nrows() > length {
        between = triangle(&between)?;
    }
    let solved = solve_within(&rows, between.clone(), options.shrinkage, observer)?;
    let Spectrum { values, vectors } = eigh(&multiply(&solved, &between.t()))?;
    let most = (classes.levels_in_use().len() - 1).min(length);
    let rank =
        values.iter().take(most).filter(|&&value| value > rounding.max(RANK_TOLERANCE) * values[0] + 1e-20).count();
    let warnings = shortfall(options.components.unwrap_or(most), rank)?;
    let values = values.slice_move(s![..rank]);
    let components = multiply(&(&vectors.slice(s![.., ..rank]) / &values.sqrt()).t(), &solved);

    let codes = multiply(&centres, &components.t());
    let offsets = priors.mapv(|prior| prior.max(1e-300).ln()) - 0.5 * codes.pow2().sum_axis(Axis(1));
    let components = components * &gains;
    let kept = options.components.unwrap_or(rank).min(rank);
    let mut parts = Parts::new(
        mean,
        components.slice(s![..kept, ..]).to_owned(),
        values.slice(s![..kept]).to_owned(),
        values.sum(),
    );
    parts.discriminants = Some(Discriminants { weights: multiply(&codes, &components), offsets });
    Ok((parts, Report { warnings, ..Report::default() }))
}

/// `right` times the inverse of the shrunken covariance of `rows`, through the smaller of their two Gram matrices.
fn solve_within(
    rows: &Array2<f64>,
    mut right: Array2<f64>,
    shrinkage: Option<f64>,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let (count, length) = rows.dim();
    let wide = length > count;
    let mut products = if wide { gram(rows) } else { gram(&rows.t()) } / count as f64;
    check(observer)?;
    let shrinkage = shrinkage.unwrap_or_else(|| ledoit_wolf(rows, &products));
    let ridge = shrinkage.max(LEAST_SHRINKAGE);
    products *= 1.0 - ridge;
    let cholesky = Cholesky::ridged(&products, ridge)?;
    if !wide {
        cholesky.solve_rows(right.view_mut());
        return Ok(right);
    }
    let mut mixes = multiply(&right, &rows.t()) * ((1.0 - ridge) / count as f64);
    cholesky.solve_rows(mixes.view_mut());
    Ok((right - multiply(&mixes, rows)) / ridge)
}

/// The shrinkage of Ledoit and Wolf (2004): the sampling variance of the covariance over its squared distance from a
/// multiple of the identity, up to one. `products` is either Gram matrix of `rows`, over their number.
fn ledoit_wolf(rows: &Array2<f64>, products: &Array2<f64>) -> f64 {
    let count = rows.nrows() as f64;
    let squares = norm(products).powi(2);
    let fourth_powers: f64 = rows.outer_iter().map(|row| row.dot(&row).powi(2)).sum();
    let variance = (fourth_powers / count - squares) / count;
    let distance = squares - products.diag().sum().powi(2) / rows.ncols() as f64;
    if variance > LEAST_SHRINKAGE * squares && distance > variance { variance / distance } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Silent;
    use crate::solve::random::{Stream, normal, seeded};

    #[test]
    fn both_gram_matrices_invert_the_shrunken_covariance() {
        let mut random = seeded(0, Stream::Synthetic);
        for (count, length) in [(12, 5), (5, 12)] {
            let rows = normal((count, length), &mut random);
            let right = normal((2, length), &mut random);
            let shrunken = gram(&rows.t()) * (0.7 / count as f64) + Array2::<f64>::eye(length) * 0.3;
            let solved = solve_within(&rows, right.clone(), Some(0.3), &mut Silent).unwrap();
            assert!(norm(&(solved.dot(&shrunken) - right)) < 1e-12);
        }
    }
}
