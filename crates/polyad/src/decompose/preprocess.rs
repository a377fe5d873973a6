//! Centring across modes and scaling within them (Bro and Smilde 2003).
//!
//! These are the two kinds of preprocessing that keep multilinear data multilinear.

use std::ops::Range;

use ndarray::{Array1, ArrayD, ArrayViewD, Axis, Slice, Zip};
use polyad_linalg::{Real, ordered};

use crate::Result;
use crate::error::{ensure, ensure_shape};
use crate::tensor::dense::{root_mean_square, slice_sizes};
use crate::tensor::reshaped;

/// A slice that centring leaves smaller than so many rounding errors of its old size never changed.
const ROUNDING_ERRORS: f64 = 8.0;
/// Scaling within one mode disturbs the others, so they take turns until no scale changes by this share, or so often.
const SETTLED: f64 = 1e-6;
const MOST_ROUNDS: usize = 100;

/// What was taken from the data before it was fitted. The default takes nothing.
///
/// Each array has the order of the data, and broadcasts against it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preprocessing {
    /// Each mode that was centred across, with the means that were subtracted. A mean of nothing is NaN.
    pub centers: Vec<(usize, ArrayD<f64>)>,
    /// Each mode that was then scaled within, with what its slices were divided by.
    pub scales: Vec<(usize, ArrayD<f64>)>,
}

impl Preprocessing {
    /// Centres and then scales `values`, in which NaN is missing. The modes must exist, and be in order.
    pub(crate) fn fit<T: Real>(values: ArrayViewD<T>, center: &[usize], scale: &[usize]) -> Result<(Self, ArrayD<T>)> {
        for &mode in center {
            ensure!(
                values.shape()[mode] > 1,
                "center: mode {mode} has one slice, so centring across it leaves nothing"
            );
        }
        let before: Vec<Array1<f64>> = scale.iter().map(|&mode| slice_sizes(values.view(), mode)).collect();
        let mut values = ordered(values);
        let centers = center.iter().map(|&mode| (mode, center_across(&mut values, mode))).collect();
        let mut scales = Vec::new();
        for (&mode, before) in scale.iter().zip(&before) {
            scales.push((mode, along(flatten_constant(&mut values, mode, before), mode, values.ndim())));
        }
        for _ in 0..if scale.len() > 1 { MOST_ROUNDS } else { 1 } {
            let mut is_settled = true;
            for (mode, divisors) in &mut scales {
                let more = scale_within(&mut values, *mode);
                is_settled &= more.iter().all(|divisor| (divisor - 1.0).abs() < SETTLED.max(T::EPSILON));
                *divisors *= &more;
            }
            if is_settled {
                break;
            }
        }
        Ok((Self { centers, scales }, values))
    }

    /// Whether it leaves the data as it is.
    pub fn is_empty(&self) -> bool {
        self.centers.is_empty() && self.scales.is_empty()
    }

    /// The modes that were centred across, and those that were scaled within.
    pub fn modes(&self) -> [Vec<usize>; 2] {
        [&self.centers, &self.scales].map(|steps| steps.iter().map(|&(mode, _)| mode).collect())
    }

    /// Checks that it belongs to data of this shape.
    pub(crate) fn validate(&self, shape: &[usize]) -> Result<()> {
        let sizes = |keeps: &dyn Fn(usize) -> bool| -> Vec<usize> {
            (0..shape.len()).map(|mode| if keeps(mode) { shape[mode] } else { 1 }).collect()
        };
        for (mode, means) in &self.centers {
            ensure_shape("the array of means", means.shape(), &sizes(&|other| other != *mode))?;
        }
        for (mode, divisors) in &self.scales {
            ensure_shape("the array of scales", divisors.shape(), &sizes(&|other| other == *mode))?;
        }
        Ok(())
    }

    /// Treats new samples along `mode` as the fitted ones were. What each fitted sample had of its own, each new one has.
    ///
    /// Each other mode has the fitted size, unless nothing that is kept varies along it.
    pub(crate) fn apply_to_samples<T: Real>(&self, samples: ArrayViewD<T>, mode: usize) -> ArrayD<T> {
        let mut values = ordered(samples);
        for (across, means) in &self.centers {
            if *across == mode {
                combine(&mut values, means.view(), |value, mean| value - mean);
            } else {
                center_across(&mut values, *across);
            }
        }
        for (_, divisors) in self.scales.iter().filter(|&&(within, _)| within != mode) {
            combine(&mut values, divisors.view(), |value, divisor| value / divisor);
        }
        if self.scales.iter().any(|&(within, _)| within == mode) {
            scale_within(&mut values, mode);
        }
        values
    }

    /// Centres and scales the block of the fitted data that has these ranges.
    pub(crate) fn apply<T: Real>(&self, ranges: &[Range<usize>], block: &mut ArrayD<T>) {
        self.centers.iter().for_each(|(_, own)| combine(block, part(own, ranges), |value, mean| value - mean));
        self.scales.iter().for_each(|(_, own)| combine(block, part(own, ranges), |value, divisor| value / divisor));
    }

    /// What the fitted value at `index` had subtracted from it, and what it was then divided by.
    pub(crate) fn at(&self, index: &[usize]) -> (f64, f64) {
        let broadcast = |(_, array): &(usize, ArrayD<f64>)| {
            array[&index.iter().zip(array.shape()).map(|(&index, &size)| index.min(size - 1)).collect::<Vec<_>>()[..]]
        };
        (self.centers.iter().map(broadcast).sum(), self.scales.iter().map(broadcast).product())
    }

    /// Brings the block of a model that has these ranges back to the data's units.
    pub(crate) fn undo<T: Real>(&self, ranges: &[Range<usize>], block: &mut ArrayD<T>) {
        self.scales.iter().for_each(|(_, own)| combine(block, part(own, ranges), |value, divisor| value * divisor));
        self.centers.iter().for_each(|(_, own)| combine(block, part(own, ranges), |value, mean| value + mean));
    }
}

/// The part of an array that broadcasts against the block with these ranges.
fn part<'a>(array: &'a ArrayD<f64>, ranges: &[Range<usize>]) -> ArrayViewD<'a, f64> {
    array.slice_each_axis(|own| if own.len == 1 { Slice::from(..) } else { ranges[own.axis.index()].clone().into() })
}

/// A number for each slice of `mode`, in the shape that broadcasts against a tensor of this order.
fn along(numbers: Array1<f64>, mode: usize, order: usize) -> ArrayD<f64> {
    let shape: Vec<usize> = (0..order).map(|other| if other == mode { numbers.len() } else { 1 }).collect();
    reshaped(numbers, shape)
}

fn combine<T: Real>(values: &mut ArrayD<T>, with: ArrayViewD<f64>, operation: impl Fn(f64, f64) -> f64) {
    values.zip_mut_with(&with, |value, &own| *value = T::of(operation(value.wide(), own)));
}

/// Subtracts from each fibre of `mode` the mean of its observed values, and returns the means.
///
/// They are running means, which are exact for a fibre that never changes.
fn center_across<T: Real>(values: &mut ArrayD<T>, mode: usize) -> ArrayD<f64> {
    let mut means = ArrayD::<f64>::zeros(values.index_axis(Axis(mode), 0).raw_dim());
    let mut counts = means.clone();
    for slice in values.axis_iter(Axis(mode)) {
        Zip::from(&mut means).and(&mut counts).and(&slice).for_each(|mean, count, value| {
            if !value.is_nan() {
                *count += 1.0;
                *mean += (value.wide() - *mean) / *count;
            }
        });
    }
    means.zip_mut_with(&counts, |mean, &count| *mean = if count > 0.0 { *mean } else { f64::NAN });
    let means = means.insert_axis(Axis(mode));
    combine(values, means.view(), |value, mean| value - mean);
    means
}

/// Zeroes each slice of which centring has left only rounding. Returns its size `before` that, and 1 for the others.
///
/// That size is then its scale, so that a later change in a variable that never changed is judged against its level.
fn flatten_constant<T: Real>(values: &mut ArrayD<T>, mode: usize, before: &Array1<f64>) -> Array1<f64> {
    let divisor = |(mut slice, &before): (ndarray::ArrayViewMutD<T>, &f64)| {
        let is_constant = before > 0.0 && root_mean_square(slice.view()) <= ROUNDING_ERRORS * T::EPSILON * before;
        if is_constant {
            slice.mapv_inplace(|value| value * T::zero());
        }
        if is_constant { before } else { 1.0 }
    };
    values.axis_iter_mut(Axis(mode)).zip(before).map(divisor).collect()
}

/// Divides each slice of `mode` by its root mean square, and returns those. A slice of zeros or holes gets 1.
fn scale_within<T: Real>(values: &mut ArrayD<T>, mode: usize) -> ArrayD<f64> {
    let sizes = slice_sizes(values.view(), mode).mapv(|size| if size > 0.0 { size } else { 1.0 });
    let divisors = along(sizes, mode, values.ndim());
    combine(values, divisors.view(), |value, divisor| value / divisor);
    divisors
}
