//! Filling the holes of a sample and replacing its outliers.
//!
//! A robust low-rank model of the gallery says what each value should be, and how far off it usually is. In a
//! picture, the neighbouring pixels are evidence too, and their residuals give a hole the detail that the model lacks.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};
use polyad_linalg::{cast, multiply, threads};

use super::evidence::{Evidence, sampled};
use crate::decompose::regress::{BATCH, DEVIATIONS_PER_MEDIAN, Regression};
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::score::{median, quantile};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Staged, Stopping, check};
use crate::tensor::Svd;
use crate::vision::Frame;
use crate::vision::filter::spread_into_holes;
use crate::{Observed, Result};

// The values below are empirical.
/// How the model is fitted to one kind of sample.
struct Policy {
    /// A ceiling on the rank. The fit leaves unused the components that the data does not support.
    most_components: usize,
    iterations: usize,
    /// The ridge of a sample's coefficients.
    ridge: f64,
}

/// The fit of pictures stops early, since neighbouring pixels make up for the rest. Their residuals are correlated, so
/// they count for less against the ridge.
const PICTURES: Policy = Policy { most_components: 32, iterations: 12, ridge: 3.0 };
const VECTORS: Policy = Policy { most_components: 64, iterations: 200, ridge: 1.0 };
/// The tolerance of the fit. A component under this share of the first is unused.
const TOLERANCE: f64 = 1e-5;
/// The fit needs so many observed values in a row and in a column for each component.
const VALUES_PER_COMPONENT: f64 = 3.0;
/// A sample's size is this quantile of its non-zero sizes, which outliers in a quarter of its values cannot ruin.
const SIZE_QUANTILE: f64 = 0.7;
/// Each value's deviation has this share of the median one added in quadrature, and has this floor.
const POOLED_DEVIATION: f32 = 0.5;
const LEAST_DEVIATION: f32 = 2e-4;

impl Policy {
    fn of(frame: Option<Frame>) -> Self {
        if frame.is_some() { PICTURES } else { VECTORS }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cleaner {
    /// Values × components, scaled so that the coefficients of a sample of size one have unit variance.
    /// NaN for a value that no sample of the gallery has.
    pub basis: Array2<f32>,
    /// How far each value usually is from the model, in a sample of size one.
    pub deviations: Array1<f32>,
}

/// A robust size of the sample.
fn size(sample: ArrayView1<f32>) -> f32 {
    let size = quantile(sampled(sample).into_iter().filter(|&size| size > 0.0).collect(), SIZE_QUANTILE) as f32;
    if size > 0.0 { size.max(1e-15) } else { 1.0 }
}

/// One row for each sample, with its size.
fn sizes(samples: ArrayView2<f32>) -> Array2<f32> {
    samples.map_axis(Axis(1), size).insert_axis(Axis(1))
}

/// The samples divided by their sizes.
fn levelled(mut samples: Array2<f32>, sizes: &Array2<f32>) -> Array2<f32> {
    samples.zip_mut_with(sizes, |value, size| *value = (*value / size).clamp(-1e12, 1e12));
    samples
}

impl Cleaner {
    /// The L1 fit sees `kept` of the values, sampled at random, since a sketch that mixes them would smear their
    /// outliers. The other values are then regressed on its result.
    pub fn fit(
        gallery: Array2<f32>,
        frame: Option<Frame>,
        kept: usize,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let (count, length) = gallery.dim();
        let sizes = sizes(gallery.view());
        let gallery = levelled(gallery, &sizes);
        let some = (kept < length)
            .then(|| gallery.select(Axis(1), &subset(length, kept, &mut seeded(seed, Stream::Sketch))))
            .filter(|some| some.iter().any(|value| !value.is_nan()));
        let Svd { u, s, vt } = low_rank(some.as_ref().unwrap_or(&gallery), frame, seed, observer)?;
        let used = s.iter().filter(|&&value| value > TOLERANCE as f32 * s[0]).count().max(1);
        let left = u.slice(s![.., ..used]);
        let right = &vt.slice(s![..used, ..]).t() * &s.slice(s![..used]);
        let regression = (right.nrows() < length).then(|| Regression::new(left, true));

        let mut basis = Array2::zeros((length, used));
        let mut deviations = Array1::<f32>::zeros(length);
        let bands = basis.axis_chunks_iter_mut(Axis(0), BATCH).zip(deviations.axis_chunks_iter_mut(Axis(0), BATCH));
        let band = |((mut basis, mut deviations), start): ((ArrayViewMut2<f32>, ArrayViewMut1<f32>), usize)| {
            let band = start..start + basis.nrows();
            let values = gallery.slice(s![.., band.clone()]).reversed_axes();
            match &regression {
                Some(regression) => basis.assign(&cast(&regression.fit(values.view())?.coefficients)),
                None => basis.assign(&right.slice(s![band, ..])),
            }
            let residuals = multiply(&basis, &left.t()) - values;
            deviations
                .assign(&residuals.map_axis(Axis(1), |own| (DEVIATIONS_PER_MEDIAN * median(sampled(own))) as f32));
            Ok(())
        };
        threads::map(bands.zip((0..length).step_by(BATCH)), band, &mut || check(observer))?
            .into_iter()
            .collect::<Result<()>>()?;
        let usual = median(deviations.iter().map(|&deviation| f64::from(deviation)).collect()) as f32;
        deviations.mapv_inplace(|deviation| deviation.hypot(POOLED_DEVIATION * usual).max(LEAST_DEVIATION));
        Ok(Self { basis: basis / (count as f32).sqrt(), deviations })
    }

    /// Fills the holes of each row of `samples`; with `robust`, also replaces its outliers, and returns where they were.
    ///
    /// A value that no sample of the gallery has cannot be estimated, and is NaN where an estimate is needed.
    pub fn clean(
        &self,
        mut samples: ArrayViewMut2<f32>,
        frame: Option<Frame>,
        robust: bool,
        observer: &mut dyn Observer,
    ) -> Result<Array2<bool>> {
        let mut outliers = Array2::from_elem(samples.dim(), false);
        if !robust && !samples.iter().any(|value| value.is_nan()) {
            return Ok(outliers);
        }
        let mut regression = Regression::new(self.basis.view(), true);
        regression.ridge = Policy::of(frame).ridge;
        let batches = samples.axis_chunks_iter_mut(Axis(0), BATCH).zip(outliers.axis_chunks_iter_mut(Axis(0), BATCH));
        let clean = |(mut samples, mut outliers): (ArrayViewMut2<f32>, ArrayViewMut2<bool>)| -> Result<()> {
            let sizes = sizes(samples.view());
            let levelled = levelled(samples.to_owned(), &sizes);
            let fitted = regression.fit(levelled.view())?.fitted;
            for (row, (mut sample, mut outliers)) in samples.rows_mut().into_iter().zip(outliers.rows_mut()).enumerate()
            {
                let mut residual = &levelled.row(row) - &fitted.row(row);
                if robust {
                    let evidence =
                        Evidence::new(levelled.row(row), fitted.row(row), residual.view(), self.deviations.view());
                    evidence.flag(frame, outliers.as_slice_mut().expect("rows are contiguous"));
                }
                residual.zip_mut_with(&outliers, |value, &outlier| *value = if outlier { f32::NAN } else { *value });
                let lost: Vec<usize> = (0..residual.len()).filter(|&position| residual[position].is_nan()).collect();
                match frame {
                    Some(frame) => spread_into_holes(residual.as_slice_mut().expect("just made"), frame),
                    None => residual.fill(0.0),
                }
                lost.into_iter().for_each(|position| {
                    sample[position] = (fitted[[row, position]] + residual[position]) * sizes[[row, 0]]
                });
            }
            Ok(())
        };
        threads::map(batches, clean, &mut || check(observer))?.into_iter().collect::<Result<()>>()?;
        Ok(outliers)
    }
}

fn low_rank(samples: &Array2<f32>, frame: Option<Frame>, seed: u64, observer: &mut dyn Observer) -> Result<Svd<f32>> {
    let data = Observed::new(samples.view())?;
    let rank = (samples.nrows().min(samples.ncols()) as f64 * data.fraction() / VALUES_PER_COMPONENT) as usize;
    let policy = Policy::of(frame);
    let rank = rank.clamp(1, policy.most_components);
    let stopping = Stopping { tolerance: Some(TOLERANCE), max_iterations: Some(policy.iterations) };
    let options = L1Options { rank: Rank::All(rank), stopping, seed, ..L1Options::default() };
    Ok(svd_l1(&data, &options, &mut Staged::new(observer, "learning the gallery"))?.model)
}
