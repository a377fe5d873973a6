//! Filling the holes of a sample and replacing its gross errors.
//!
//! A robust low-rank model of the gallery says what each value should be, and how far off it usually is. A
//! picture has a second witness in its neighbouring pixels, which also carry into a hole the detail that the
//! low-rank model lacks.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, Ix2, s};
use polyad_linalg::threads;

use super::evidence::{Evidence, sampled};
use crate::decompose::regress::{BATCH, DEVIATIONS_PER_MEDIAN, Regression};
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::score::{median, quantile};
use crate::solve::{Observer, Staged, Stopping, check};
use crate::tensor::{Factored, Svd};
use crate::vision::Frame;
use crate::vision::filter::spread_into_holes;
use crate::{Observed, Result};

/// The rank is a ceiling: the fit leaves unused the components that the data does not support.
const MOST_COMPONENTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Cleaner {
    /// Values × components, scaled so that the coefficients of a sample of size one have unit variance.
    /// NaN for a value that no sample of the gallery has.
    pub basis: Array2<f32>,
    /// How far each value usually is from the model, in a sample of size one.
    pub deviations: Array1<f32>,
}

/// A size of the sample that a quarter of its values can neither raise without bound nor bring to zero.
fn size(sample: ArrayView1<f32>) -> f32 {
    let size = quantile(sampled(sample).into_iter().filter(|&size| size > 0.0).collect(), 0.7) as f32;
    if size > 0.0 { size.max(1e-15) } else { 1.0 }
}

/// The samples divided by their sizes, and the sizes.
fn levelled(samples: ArrayView2<f32>) -> (Array2<f32>, Array2<f32>) {
    let sizes = samples.map_axis(Axis(1), size).insert_axis(Axis(1));
    ((&samples / &sizes).mapv_into(|value| value.clamp(-1e12, 1e12)), sizes)
}

impl Cleaner {
    pub fn fit(gallery: ArrayView2<f32>, frame: Option<Frame>, seed: u64, observer: &mut dyn Observer) -> Result<Self> {
        let levelled = levelled(gallery).0;
        let data = Observed::new(levelled.view())?;
        let rank = (gallery.nrows().min(gallery.ncols()) as f64 * data.fraction() / 3.0) as usize;
        let rank = rank.clamp(1, if frame.is_some() { MOST_COMPONENTS } else { 2 * MOST_COMPONENTS });
        // The neighbours of a pixel make up for what an early stop leaves.
        let stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(if frame.is_some() { 12 } else { 200 }) };
        let options = L1Options { rank: Rank::All(rank), stopping, seed, ..L1Options::default() };
        let svd = svd_l1(&data, &options, &mut Staged::new(observer, "learning the gallery"))?.model;

        let residuals = svd.to_tensor()?.into_dimensionality::<Ix2>().expect("a matrix") - &levelled;
        let columns = threads::collect(residuals.axis_iter(Axis(1)), |column| {
            (DEVIATIONS_PER_MEDIAN * median(sampled(column))) as f32
        });
        let usual = median(columns.iter().map(|&deviation| f64::from(deviation)).collect()) as f32;
        let deviations = columns.iter().map(|deviation| deviation.hypot(0.5 * usual).max(2e-4)).collect();

        let Svd { s, vt, .. } = svd;
        let used = s.iter().filter(|&&value| value > 1e-5 * s[0]).count().max(1);
        let basis = &vt.slice(s![..used, ..]).t() * &s.slice(s![..used]) / (gallery.nrows() as f32).sqrt();
        Ok(Self { basis, deviations })
    }

    /// Fills the holes of each row of `samples`; with `robust`, also replaces its gross errors, and returns where they were.
    ///
    /// What the gallery never showed stays NaN, or becomes it.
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
        // Residuals of neighbouring pixels are alike, so together they are worth fewer independent values.
        regression.ridge = if frame.is_some() { 3.0 } else { 1.0 };
        let batches = samples.axis_chunks_iter_mut(Axis(0), BATCH).zip(outliers.axis_chunks_iter_mut(Axis(0), BATCH));
        let clean = |(mut samples, mut outliers): (ArrayViewMut2<f32>, ArrayViewMut2<bool>)| -> Result<()> {
            let (levelled, sizes) = levelled(samples.view());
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
