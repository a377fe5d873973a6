//! Bayesian CP by mean-field variational inference, for predicting entries rather than for reading factors.
//!
//! Each row of a factor is normal, about a mean and with a covariance that are learned for its mode (Chen, He and
//! Sun 2019; Zhao, Zhang and Cichocki 2015). A row that has little data therefore falls back on the typical row, and
//! components that the data does not support fade away. With noise variance σ², tempering κ and prior N(μ, Σ), and
//! with z the product of the other modes' rows at an observed entry x, a row's posterior has
//!
//! ```text
//! covariance σ²C,  C = (Σ E[zzᵀ] + κσ²Σ⁻¹)⁻¹,  and mean C (Σ x E[z] + κσ²Σ⁻¹μ).
//! ```
//!
//! κ = 1 is the textbook update. A larger κ suits residuals that are correlated, and so tell less than their number.
//! A robust fit takes the noise as Student's t, which weights each term of the sums by (ν + 1)/(ν + r²/s²).
//! The rows of the first mode are visited in bands, so that only the other modes keep a covariance for each row.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewMut2, Axis, Ix2, Zip, concatenate, s};
use polyad_linalg::batched::{self, LANES, Lanes, packed};
use polyad_linalg::fused::{inner, or_zero, vectorized};
use polyad_linalg::{Cholesky, Write, cast, gram, multiply, multiply_into, threads};
use serde::{Deserialize, Serialize};

use super::passes::reduce;
use crate::Result;
use crate::solve::random::{Random, normal};
use crate::solve::{Observer, Report, Step, Stopping, check};
use crate::tensor::{column_products, reshaped};

/// The noise variance of a random start, as a share of the data's mean square.
const FIRST_NOISE: f64 = 0.05;
/// Sweeps from a random start before the noise and the priors are learned. Earlier, they would remove components.
const WARM_UP: usize = 3;
/// ν of a robust fit.
const DEGREES: f32 = 4.0;
/// Its s² falls no faster than this a sweep, and no lower, so that entries that are slow to be fitted keep a say.
const TIGHTENING: f64 = 0.5;
const LEAST_SCALE: f64 = 1e-7;
/// The least noise variance, for data of size one. Single precision resolves no less.
const LEAST_NOISE: f64 = 1e-11;
/// A component is dropped when its mean square is below this share of the noise variance.
const VANISHED: f64 = 1e-5;
/// A pull towards the present row, relative to the diagonal, that keeps singular equations from amplifying rounding.
const DAMPING: f32 = 2e-5;
/// Entries of the largest array that a band of rows needs.
const BAND: usize = 1 << 18;
/// Products lose speed on bands of fewer rows.
const LEAST_ROWS: usize = 64;
/// An entry's leverage is capped here, since leaving it out divides its residual by one less the leverage.
const MOST_LEVERAGE: f32 = 0.95;
/// The variance of a component that has vanished.
const LEAST_VARIANCE: f64 = 1e-20;
/// A thread takes about so many multiplications at a time, of which the setting up of a row is worth the second.
const BATCH: usize = 1 << 16;
const OVERHEAD: usize = 256;

/// What is known of one mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    /// The posterior means, size × rank. A model file holds them as an array of their own.
    #[serde(skip)]
    pub rows: Array2<f32>,
    /// The mean over the rows of C, packed.
    uncertainty: Array1<f32>,
    prior_mean: Array1<f64>,
    prior_precision: Array2<f64>,
}

/// A fitted model, or one on its way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posterior {
    pub factors: Vec<Factor>,
    /// σ².
    noise: f64,
    /// κ.
    tempering: f64,
    /// In a robust fit, s²: the weighted mean square of the last residuals.
    pub robust_scale: Option<f64>,
    /// Sweeps left before the noise and the priors are learned.
    warm_up: usize,
    /// C for each row of each mode but the first, packed. Without it, the mode's mean C stands in.
    #[serde(skip)]
    covariances: Vec<Array2<f32>>,
}

/// The positions (row, column) of a packed matrix.
fn triangle(rank: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rank).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

/// For each row, the packed products of pairs of its entries plus `noise` times its packed `covariances`.
fn second_moments(rows: ArrayView2<f32>, covariances: ArrayView2<f32>, noise: f64) -> Array2<f32> {
    let rank = rows.ncols();
    let rows = rows.as_standard_layout();
    let mut moments = covariances.as_standard_layout().mapv(|value| value * noise as f32);
    let all = moments.as_slice_mut().expect("in standard layout").chunks_exact_mut(packed(rank));
    vectorized(
        #[inline(always)]
        || {
            for (moments, row) in all.zip(rows.as_slice().expect("in standard layout").chunks_exact(rank)) {
                for (a, &own) in row.iter().enumerate() {
                    moments[packed(a)..packed(a + 1)].iter_mut().zip(row).for_each(|(sum, other)| *sum += own * other);
                }
            }
        },
    );
    moments
}

impl Factor {
    fn random(size: usize, rank: usize, entry: f64, random: &mut Random) -> Self {
        Self::around(cast(&(normal((size, rank), random) * entry)), entry)
    }

    /// A factor with these rows, and a prior that knows only the size of an `entry`.
    fn around(rows: Array2<f32>, entry: f64) -> Self {
        let rank = rows.ncols();
        let prior_precision = Array2::eye(rank) / (entry * entry);
        Self { rows, uncertainty: Array1::zeros(packed(rank)), prior_mean: Array1::zeros(rank), prior_precision }
    }

    /// Sets the prior from the rows. Its correlations are shrunk as if by `rank` more rows that had none.
    fn learn_prior(&mut self, noise: f64) -> Result<()> {
        let (size, rank) = self.rows.dim();
        let mut rows: Array2<f64> = cast(&self.rows);
        self.prior_mean = rows.sum_axis(Axis(0)) / (size + 1) as f64;
        rows -= &self.prior_mean;
        let mut covariance = gram(&rows.t());
        for ((a, b), &uncertainty) in triangle(rank).zip(&self.uncertainty) {
            let squares = covariance[[a, b]] + self.prior_mean[a] * self.prior_mean[b];
            let own = squares / size as f64 + noise * f64::from(uncertainty);
            covariance[[a, b]] = if a == b { own + LEAST_VARIANCE } else { own * size as f64 / (size + rank) as f64 };
            covariance[[b, a]] = covariance[[a, b]];
        }
        self.prior_precision = gram(&Cholesky::ridged(&covariance, 0.0)?.inverse_factor().t());
        Ok(())
    }

    /// Updates the rows from `first` on, given Σ E[zzᵀ] and Σ x E[z] for each. `normals` becomes their C.
    fn update_rows(&mut self, first: usize, normals: &mut Array2<f32>, rights: ArrayView2<f32>, ridge: f64) {
        let rank = rights.ncols();
        let precision: Vec<f32> = triangle(rank).map(|(a, b)| (ridge * self.prior_precision[[a, b]]) as f32).collect();
        let pull: Array1<f32> = cast(&(self.prior_precision.dot(&self.prior_mean) * ridge));
        let mut rows = self.rows.slice_mut(s![first..first + rights.nrows(), ..]);
        let batch = LANES * BATCH.div_ceil(rank.pow(3) + OVERHEAD);
        let batches = rows.axis_chunks_iter_mut(Axis(0), batch).zip(normals.axis_chunks_iter_mut(Axis(0), batch));
        threads::for_each(batches.zip(rights.axis_chunks_iter(Axis(0), batch)), |((rows, normals), rights)| {
            solve_rows(rows, normals, (&rights + &pull).view(), &precision);
        });
    }

    fn select(&mut self, kept: &[usize]) {
        self.rows = self.rows.select(Axis(1), kept).as_standard_layout().into_owned();
        self.uncertainty = triangle(kept.len()).map(|(a, b)| self.uncertainty[packed(kept[a]) + kept[b]]).collect();
        self.prior_mean = self.prior_mean.select(Axis(0), kept);
        self.prior_precision = self.prior_precision.select(Axis(0), kept).select(Axis(1), kept);
    }
}

/// Solves (N + `precision`) row = right for each row, and replaces each packed N by the inverse of that sum.
fn solve_rows(mut rows: ArrayViewMut2<f32>, normals: ArrayViewMut2<f32>, rights: ArrayView2<f32>, precision: &[f32]) {
    let rank = rows.ncols();
    let width = precision.len();
    let mut matrix = vec![Lanes::default(); width];
    let mut inverse = vec![Lanes::default(); width];
    let mut solution = vec![Lanes::default(); rank];
    let batches = normals.into_slice().expect("in standard layout").chunks_mut(LANES * width);
    vectorized(
        #[inline(always)]
        || {
            for (first, normals) in (0..).step_by(LANES).zip(batches) {
                let count = normals.len() / width;
                matrix.iter_mut().zip(precision).for_each(|(entry, &prior)| *entry = Lanes::splat(prior));
                solution.fill(Lanes::default());
                for (lane, normal) in normals.chunks_exact(width).enumerate() {
                    matrix.iter_mut().zip(normal).for_each(|(entry, own)| entry.0[lane] += own);
                    for a in 0..rank {
                        let damping = DAMPING * normal[packed(a) + a];
                        matrix[packed(a) + a].0[lane] += damping;
                        solution[a].0[lane] = rights[[first + lane, a]] + damping * rows[[first + lane, a]];
                    }
                }
                batched::factor(&mut matrix, rank);
                batched::solve(&matrix, &mut solution);
                batched::invert(&mut matrix, rank, &mut inverse);
                for (lane, normal) in normals.chunks_exact_mut(width).enumerate().take(count) {
                    normal.iter_mut().zip(&inverse).for_each(|(own, entry)| *own = entry.0[lane]);
                    (0..rank).for_each(|a| rows[[first + lane, a]] = solution[a].0[lane]);
                }
            }
        },
    );
}

/// Some rows of the first mode, just updated.
struct Band<'a> {
    first: usize,
    /// Zero in the holes, and one elsewhere unless the fit is robust.
    weights: Array2<f32>,
    /// The data times the weights.
    weighted: Array2<f32>,
    data: ArrayView2<'a, f32>,
    rows: ArrayView2<'a, f32>,
    covariances: Array2<f32>,
    fitted: Array2<f32>,
}

impl Posterior {
    /// A random start for data of this shape, which has at least two modes, and whose mean square is `energy`.
    pub fn random(shape: &[usize], energy: f64, rank: usize, tempering: f64, random: &mut Random) -> Self {
        let entry = (energy / rank as f64).powf(0.5 / shape.len() as f64);
        let factors = shape.iter().map(|&size| Factor::random(size, rank, entry, random)).collect();
        Self {
            factors,
            noise: FIRST_NOISE * energy / tempering.sqrt(),
            tempering,
            robust_scale: None,
            warm_up: WARM_UP,
            covariances: Vec::new(),
        }
    }

    pub fn rank(&self) -> usize {
        self.factors[0].rows.ncols()
    }

    /// Whether the parts have the sizes that `shape` and one rank call for.
    pub fn fits(&self, shape: &[usize]) -> bool {
        let fits = |(factor, &size): (&Factor, &usize)| {
            let rank = self.rank();
            factor.rows.dim() == (size, rank)
                && (factor.uncertainty.len(), factor.prior_mean.len()) == (packed(rank), rank)
                && factor.prior_precision.dim() == (rank, rank)
        };
        shape.len() > 1 && self.factors.len() == shape.len() && self.factors.iter().zip(shape).all(fits)
    }

    /// Adds random components, as large together as the noise, up to `rank`.
    pub fn widen(&mut self, rank: usize, random: &mut Random) {
        let extra = rank - self.rank();
        let entry = (self.noise / extra as f64).powf(0.5 / self.factors.len() as f64);
        for factor in &mut self.factors {
            let new = Factor::random(factor.rows.nrows(), extra, entry, random).rows;
            let rows = concatenate![Axis(1), factor.rows, new].as_standard_layout().into_owned();
            let sizes =
                rows.map_axis(Axis(0), |column| f64::from(column.dot(&column)) / column.len() as f64 + LEAST_VARIANCE);
            *factor = Factor { prior_precision: Array2::from_diag(&sizes.recip()), ..Factor::around(rows, entry) };
        }
        self.noise *= FIRST_NOISE.sqrt();
        self.warm_up = WARM_UP;
        self.covariances.clear();
    }

    /// The same model with `mode` first, and with `size` rows there that are not known yet.
    pub fn for_new_rows(&self, mode: usize, size: usize) -> Self {
        let mut model = Self { covariances: Vec::new(), robust_scale: None, ..self.clone() };
        model.factors[..=mode].rotate_right(1);
        model.factors[0].rows = Array2::zeros((size, self.rank()));
        model
    }

    fn covariances(&self, mode: usize) -> ArrayView2<'_, f32> {
        let Factor { rows, uncertainty, .. } = &self.factors[mode];
        let shared = || uncertainty.broadcast((rows.nrows(), uncertainty.len())).expect("one for each row");
        self.covariances.get(mode - 1).map_or_else(shared, |own| own.view())
    }

    fn moments(&self, mode: usize) -> Array2<f32> {
        second_moments(self.factors[mode].rows.view(), self.covariances(mode), self.noise)
    }

    /// The Khatri-Rao product of one matrix for each mode but the first.
    fn across_others(&self, matrix: impl Fn(usize) -> Array2<f32>) -> Array2<f32> {
        let matrices: Vec<Array2<f32>> = (1..self.factors.len()).map(matrix).collect();
        column_products(matrices.iter().map(|own| own.view()), matrices[0].ncols())
    }

    /// Updates the rows of the first mode, and hands each band of them to `visit`.
    fn update_first(
        &mut self,
        data: ArrayView2<f32>,
        moments: &Array2<f32>,
        observer: &mut dyn Observer,
        mut visit: impl FnMut(Band),
    ) -> Result<()> {
        let means = self.across_others(|mode| self.factors[mode].rows.clone());
        let height = (BAND / data.ncols().max(moments.ncols())).max(LEAST_ROWS);
        let factor = &mut self.factors[0];
        let ridge = self.tempering * self.noise;
        factor.uncertainty.fill(0.0);
        for (first, band) in (0..).step_by(height).zip(data.axis_chunks_iter(Axis(0), height)) {
            check(observer)?;
            let weights = match self.robust_scale {
                None => band.mapv(|value| f32::from(!value.is_nan())),
                Some(scale) => {
                    let mut fitted = multiply(&factor.rows.slice(s![first..first + band.nrows(), ..]), &means.t());
                    let weight = |residual: f32| (DEGREES + 1.0) / (DEGREES + residual * residual / scale as f32);
                    fitted.zip_mut_with(&band, |fitted, value| *fitted = or_zero(weight(value - *fitted)));
                    fitted
                }
            };
            let weighted = Zip::from(&band).and(&weights).map_collect(|&value, weight| weight * or_zero(value));
            let mut covariances = multiply(&weights, moments);
            factor.update_rows(first, &mut covariances, multiply(&weighted, &means).view(), ridge);
            factor.uncertainty.scaled_add(1.0 / data.nrows() as f32, &covariances.sum_axis(Axis(0)));
            let rows = factor.rows.slice(s![first..first + band.nrows(), ..]);
            visit(Band {
                first,
                weights,
                weighted,
                data: band,
                rows,
                covariances,
                fitted: multiply(&rows, &means.t()),
            });
        }
        Ok(())
    }

    /// Updates every mode, then the priors and the noise. Returns the root mean square of the residuals.
    fn sweep(&mut self, data: ArrayView2<f32>, observer: &mut dyn Observer) -> Result<f64> {
        let rank = self.rank();
        let noise = self.noise;
        let mut rights = Array2::zeros((data.ncols(), rank));
        let mut normals = Array2::zeros((data.ncols(), packed(rank)));
        let mut squares = 0.0;
        let mut count = 0.0;
        let moments = self.across_others(|mode| self.moments(mode));
        self.update_first(data, &moments, observer, |band| {
            let moments = second_moments(band.rows, band.covariances.view(), noise);
            multiply_into(normals.view_mut(), &band.weights.t(), &moments, Write::Add);
            multiply_into(rights.view_mut(), &band.weighted.t(), &band.rows, Write::Add);
            let mut residuals = band.fitted;
            residuals.zip_mut_with(&band.data, |fitted, value| *fitted = or_zero(value - *fitted).powi(2));
            let [residuals, weights] = [&residuals, &band.weights].map(|own| own.as_slice().expect("just made"));
            squares += inner(residuals, weights);
            count += f64::from(band.weights.sum());
        })?;
        drop(moments);

        let sizes = || self.factors[1..].iter().map(|factor| factor.rows.nrows());
        let rights: ArrayD<f32> = reshaped(rights, sizes().chain([rank]).collect::<Vec<_>>());
        let normals: ArrayD<f32> = reshaped(normals, sizes().chain([packed(rank)]).collect::<Vec<_>>());
        self.covariances = (1..self.factors.len()).map(|mode| self.covariances(mode).to_owned()).collect();
        for mode in 1..self.factors.len() {
            let contracted = |partial: &ArrayD<f32>, matrix: &dyn Fn(usize) -> Array2<f32>| {
                let others: Vec<_> =
                    (1..self.factors.len()).map(|other| (other != mode).then(|| matrix(other))).collect();
                let reduced = reduce(partial.view(), |axis| others[axis].as_ref().map(|own| own.view()));
                reduced.into_dimensionality::<Ix2>().expect("one mode and the columns are left")
            };
            let right = contracted(&rights, &|other| self.factors[other].rows.clone());
            let mut covariances = contracted(&normals, &|other| self.moments(other));
            self.factors[mode].update_rows(0, &mut covariances, right.view(), self.tempering * noise);
            self.factors[mode].uncertainty = covariances.mean_axis(Axis(0)).expect("a mode has a row");
            self.covariances[mode - 1] = covariances;
        }

        self.robust_scale =
            self.robust_scale.map(|scale| (squares / count.max(1.0)).max(TIGHTENING * scale).max(LEAST_SCALE));
        if self.warm_up > 0 {
            self.warm_up -= 1;
        } else {
            // The expected squared residual adds σ² for each degree of freedom that the data has fixed.
            let freedom: f64 = self.factors.iter().map(|factor| self.degrees_of_freedom(factor)).sum();
            self.noise = ((squares + noise * freedom.min(count)) / count.max(1.0)).max(LEAST_NOISE);
            self.drop_vanished();
            self.factors.iter_mut().try_for_each(|factor| factor.learn_prior(noise))?;
        }
        Ok((squares / count.max(1.0)).sqrt())
    }

    /// Σ tr(C Σ E[zzᵀ]) over the rows of a factor.
    fn degrees_of_freedom(&self, factor: &Factor) -> f64 {
        let term = |((a, b), &entry): ((usize, usize), &f32)| {
            f64::from(entry) * factor.prior_precision[[a, b]] * if a == b { 1.0 } else { 2.0 }
        };
        let from_prior: f64 = triangle(self.rank()).zip(&factor.uncertainty).map(term).sum();
        factor.rows.nrows() as f64 * (self.rank() as f64 - self.tempering * self.noise * from_prior).max(0.0)
    }

    fn drop_vanished(&mut self) {
        let mean_square = |component: usize| -> f64 {
            let columns = self.factors.iter().map(|factor| factor.rows.column(component));
            columns.map(|column| f64::from(column.dot(&column)) / column.len() as f64).product()
        };
        let mut kept: Vec<usize> = (0..self.rank()).filter(|&own| mean_square(own) > VANISHED * self.noise).collect();
        if kept.is_empty() {
            kept.push(0);
        }
        if kept.len() < self.rank() {
            self.factors.iter_mut().for_each(|factor| factor.select(&kept));
            self.covariances.clear();
        }
    }

    /// Sweeps until one changes the residuals' size by less than the tolerance.
    pub fn fit(&mut self, data: ArrayView2<f32>, stopping: &Stopping, observer: &mut dyn Observer) -> Result<Report> {
        const CAP: usize = 300;
        const TOLERANCE: f64 = 5e-3;
        // Over so many sweeps the tolerance grows by its first value, since a slow creep is not worth waiting for.
        const PATIENCE: f64 = 20.0;
        let mut last = f64::INFINITY;
        let mut calm = 0;
        let mut slack = 1.0;
        stopping.iterate(CAP, observer, |observer| {
            let error = self.sweep(data, observer)?;
            let settled = (last - error).abs() <= slack * stopping.tolerance.unwrap_or(TOLERANCE) * error;
            slack = (slack + 1.0 / PATIENCE).min(3.0);
            calm = if self.warm_up == 0 && (settled || error * error < LEAST_NOISE) { calm + 1 } else { 0 };
            last = error;
            Ok(Step { error, converged: calm >= 2 })
        })
    }

    /// Updates the first mode, and replaces each entry of `data` by what the other entries predict there.
    ///
    /// At an observed entry that is x − r/(1 − h), for the residual r and the leverage h = Σ zᵀCz over the modes.
    pub fn predict(&mut self, data: ArrayView2<f32>, observer: &mut dyn Observer) -> Result<Array2<f32>> {
        let doubled: Array1<f32> = triangle(self.rank()).map(|(a, b)| if a == b { 1.0 } else { 2.0 }).collect();
        let moments = self.across_others(|mode| self.moments(mode));
        let mut from_others = Array2::zeros(moments.dim());
        for own in 1..self.factors.len() {
            let matrix = |mode: usize| if mode == own { self.covariances(mode).to_owned() } else { self.moments(mode) };
            from_others += &self.across_others(matrix);
        }
        let mut predicted = Array2::zeros(data.dim());
        self.update_first(data, &moments, observer, |band| {
            let pairs = second_moments(band.rows, band.covariances.view(), 0.0) * &doubled;
            let mut leverages = multiply(&(band.covariances * &doubled), &moments.t());
            multiply_into(leverages.view_mut(), &pairs, &from_others.t(), Write::Add);
            Zip::from(predicted.slice_mut(s![band.first..band.first + band.rows.nrows(), ..]))
                .and(&band.fitted)
                .and(&band.data)
                .and(&band.weights)
                .and(&leverages)
                .for_each(|predicted, &fitted, &value, &weight, &leverage| {
                    let leverage = (weight * leverage).clamp(0.0, MOST_LEVERAGE);
                    *predicted = fitted - or_zero(value - fitted) * leverage / (1.0 - leverage);
                });
        })?;
        Ok(predicted)
    }
}
