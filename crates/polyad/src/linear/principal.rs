//! Centred samples, and their leading singular vectors.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Real, Spectrum, cast, eigh, multiply, orthonormalize, threads};

use crate::decompose::tucker::{Keep, mode_basis};
use crate::solve::random::{Stream, normal, seeded};
use crate::solve::{Observer, Progress, check};
use crate::tensor::norm;
use crate::tensor::runner::Runner;
use crate::{Observed, Result};

/// Lanczos stops when a block adds less than this share of the variance that is kept, or of what is left if that is less.
const TOLERANCE: f64 = 1e-4;

/// Samples less their mean, as rows and in units near their largest value.
pub struct Centred<T> {
    pub rows: Array2<T>,
    pub mean: Array1<f64>,
    /// The size below which a value of `rows` may be the input's rounding.
    pub rounding: f64,
}

impl<T: Real> Centred<T> {
    pub fn new<U: Real>(data: &Observed<U>) -> Self {
        let (count, scale) = (data.shape()[0], data.unit().recip());
        let mut rows = data.rows(0..count, |value| T::of(value * scale));
        let (batch, first) = ((1usize << 17).div_ceil(rows.ncols()).max(16), rows.row(0).mapv(T::wide));
        // Summing the differences from one sample leaves a constant feature exactly zero.
        let sums = threads::collect(rows.axis_chunks_iter(Axis(0), batch), |rows| {
            let mut sum = Array1::<f64>::zeros(rows.ncols());
            for row in rows.rows() {
                ndarray::Zip::from(&mut sum)
                    .and(&row)
                    .and(&first)
                    .for_each(|sum, value, first| *sum += value.wide() - first);
            }
            sum
        });
        let mean = sums.into_iter().fold(first, |mean, sum| mean + sum / count as f64);
        let narrow: Array1<T> = cast(&mean);
        threads::for_each(rows.axis_chunks_iter_mut(Axis(0), batch), |mut rows| rows -= &narrow);
        Self { rows, mean, rounding: U::EPSILON.max(T::EPSILON) }
    }

    /// The leading components that stand above rounding, up to `count` of them.
    pub fn components(&self, count: usize, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
        let (samples, length) = self.rows.dim();
        let all = leading(self.rows.view(), Keep::Rank(count.min(samples - 1).max(1)), seed, observer)?;
        let floor = self.rounding * (4.0 * ((samples + length) as f64).sqrt()).max(100.0 * all.values[0]);
        let rank = all.values.iter().filter(|&&value| value > floor).count();
        Ok(all.leading(rank))
    }

    /// The relative error of keeping only these components, given the sum of the squares of all rows.
    pub fn unexplained(&self, kept: &Spectrum, total: f64) -> f64 {
        if kept.values.len() >= self.rows.ncols().min(self.rows.nrows() - 1) || total == 0.0 {
            return 0.0;
        }
        let mut left = total - kept.values.powi(2).sum();
        // Where the difference has cancelled, the residual itself is taken.
        if left < 10.0 * T::EPSILON.sqrt() * total {
            let basis: Array2<T> = cast(&kept.vectors);
            let miss = |rows: ArrayView2<T>| norm(&(multiply(&multiply(&rows, &basis), &basis.t()) - rows)).powi(2);
            left = self.rows.axis_chunks_iter(Axis(0), 256).map(miss).sum();
        }
        (left / total).sqrt()
    }
}

/// The largest singular values of `rows` and their right vectors.
///
/// They are exact to rounding unless few are wanted of a large matrix. Then block Lanczos finds them to [`TOLERANCE`].
pub fn leading<T: Real>(rows: ArrayView2<T>, keep: Keep, seed: u64, observer: &mut dyn Observer) -> Result<Spectrum> {
    let (short, long) = (rows.nrows().min(rows.ncols()), rows.nrows().max(rows.ncols()));
    let cheap = long <= 500 || short <= 1000 && long >= 10 * short;
    if let Keep::Rank(count) = keep
        && !cheap
        && short > 128 + 5 * count
        && let Some(spectrum) = lanczos(rows, count, seed, observer)?
    {
        return Ok(spectrum);
    }
    let data = Observed::new(rows)?;
    let vectors = mode_basis(&mut Runner::around(&data, 1.0), 1, keep, observer)?.0;
    let (narrow, mut squares): (Array2<T>, _) = (cast(&vectors), Array1::<f64>::zeros(vectors.ncols()));
    for rows in rows.axis_chunks_iter(Axis(0), 4096) {
        for code in multiply(&rows, &narrow).rows() {
            squares.zip_mut_with(&code, |sum, value| *sum += value.wide().powi(2));
        }
    }
    Ok(Spectrum { values: squares.mapv(f64::sqrt), vectors })
}

/// `None` if the smallest value wanted is lost in the squares that this works with, or it does not settle.
fn lanczos<T: Real>(
    rows: ArrayView2<T>,
    count: usize,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Option<Spectrum>> {
    let wide = rows.nrows() <= rows.ncols();
    let matrix = if wide { rows } else { rows.reversed_axes() };
    let (short, block) = (matrix.nrows(), (count / 3).next_multiple_of(16).max(16));
    let (total, mut random) = (norm(&rows).powi(2), seeded(seed, Stream::Start));
    // Rows of `basis` are orthonormal, and `products` is the short side's Gram matrix as they see it.
    let (mut basis, mut products) = (Array2::<f64>::zeros((0, short)), Array2::<f64>::zeros((0, 0)));
    let (mut next, mut kept) = (normal((block, short), &mut random), 0.0);
    while basis.nrows() + block <= short.min(10 * count + 512) {
        check(observer)?;
        observer.progress(Progress { stage: "finding the components", done: basis.nrows() / block, total: None });
        for _ in 0..2 {
            next -= &multiply(&multiply(&next, &basis.t()), &basis);
            next = orthonormalize(&next.t())?.reversed_axes();
        }
        basis.append(Axis(0), next.view()).expect("rows of one length");
        next = cast(&multiply(&multiply(&cast(&next), &matrix), &matrix.t()));
        let (size, known, fresh) = (basis.nrows(), products.nrows(), multiply(&next, &basis.t()));
        products = Array2::from_shape_fn((size, size), |(a, b)| {
            if a.max(b) < known { products[[a, b]] } else { fresh[[a.max(b) - known, a.min(b)]] }
        });
        if size < 2 * count {
            continue;
        }
        let Spectrum { values, vectors } = eigh(&products)?.leading(count);
        let gain = values.sum() - std::mem::replace(&mut kept, values.sum());
        if gain <= TOLERANCE * (0.1 * kept).min(total - kept).max(1e4 * T::EPSILON * total) {
            if values[count - 1] <= 100.0 * T::EPSILON * values[0] {
                break;
            }
            let vectors = multiply(&basis.t(), &vectors);
            return Ok(Some(if wide {
                let long: Array2<f64> = cast(&multiply(&cast(&vectors.t()), &matrix));
                Spectrum { values: values.mapv(f64::sqrt), vectors: orthonormalize(&long.t())? }
            } else {
                Spectrum { values: values.mapv(f64::sqrt), vectors }
            }));
        }
    }
    Ok(None)
}

/// How many of the singular values stand out from a bulk of noise: those over 2.86 medians (Gavish and Donoho 2014).
pub fn signal_rank(values: &[f64]) -> usize {
    let floor = 2.86 * crate::score::median(values.to_vec());
    values.iter().filter(|&&value| value > floor.max(1e-3 * values[0])).count().max(1)
}
