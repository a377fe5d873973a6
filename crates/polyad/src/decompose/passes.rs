//! The passes that read blocks as they lie.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayD, Ix2, Zip};
use polyad_linalg::{Real, cast, fused};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::score::OutlierRule;
use crate::solve::{Loss, Observer};
use crate::tensor::entries::Entries;
use crate::tensor::pass::{Block, Cut, Merge, Pass, Patch, State};
use crate::tensor::runner::Runner;
use crate::tensor::sketch::Project;
use crate::tensor::{Absent, Factored, Pointwise, in_memory_order, norm};
use crate::{Result, Tensor};

/// The data times the transpose of `factor(mode)` in each mode that has one.
pub fn project<'f, T: Real>(
    runner: &mut Runner<T>,
    factor: impl Fn(usize) -> Option<&'f Array2<f64>>,
    observer: &mut dyn Observer,
) -> Result<ArrayD<T>> {
    let factors = (0..runner.shape().len()).map(|mode| factor(mode).map(|factor| cast(factor))).collect();
    Ok(runner.run(&Project { factors }, observer)?.into_array())
}

/// A summary of two modes as a matrix in double precision.
pub fn matrix<T: Real>(patch: Patch<T>) -> Array2<f64> {
    cast(&patch.into_array().into_dimensionality::<Ix2>().expect("the summary is a matrix"))
}

/// A squared error that is found as a difference of sums of squares has kept enough digits above this share of them.
pub fn resolved_squares<T: Real>() -> f64 {
    10.0 * T::EPSILON.sqrt()
}

/// The norm of what a model leaves of the observed values, and which of them are outliers.
#[derive(Serialize, Deserialize)]
pub struct Residual<M> {
    model: M,
    loss: Loss,
    rule: Option<OutlierRule>,
}

#[derive(Serialize, Deserialize)]
pub struct Norm(f64);

impl Merge for Norm {
    fn merge(&mut self, other: Self) {
        self.0 = self.0.hypot(other.0);
    }
}

impl<T: Real, M: Factored<T> + Pointwise + Serialize + DeserializeOwned> Pass<T> for Residual<M> {
    /// The norm of the residuals, and of the model at the entries that stand out from absent zeros; and the outliers.
    type Summary = ((Norm, Norm), Option<Patch<u8>>);

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Self::Summary {
        let values = block.values();
        let mut residual = self.model.block_within(&block.ranges);
        let flag = |rule: &OutlierRule| rule.flags(&block.ranges, values.view(), residual.view()).mapv(u8::from);
        let flags = self.rule.as_ref().map(|rule| Patch::new(block, flag(rule), Some));
        self.loss.to_means(&mut residual);
        Zip::from(&mut residual).and(&values).for_each(|fitted, &value| *fitted = value - *fitted);
        ((Norm(fused::magnitude(&in_memory_order(residual.view())).norm), Norm(0.0)), flags)
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Self::Summary {
        let mut fitted = Array1::from(self.model.values_at(entries));
        self.loss.to_means(&mut fitted);
        let listed = if entries.absent == Absent::Zero { norm(&fitted) } else { 0.0 };
        fitted.iter_mut().zip(entries.stored).for_each(|(fitted, value)| *fitted = fused::or_zero(value - *fitted));
        ((Norm(norm(&fitted)), Norm(listed)), None)
    }
}

/// The relative error of `model` on the observed entries, and, in memory, the outliers under `rule`.
pub fn residual<T: Real>(
    data: &Tensor<T>,
    model: &(impl Factored<T> + Pointwise + Clone + Serialize + DeserializeOwned),
    loss: Loss,
    rule: Option<&OutlierRule>,
    observer: &mut dyn Observer,
) -> Result<(f64, Option<ArrayD<bool>>)> {
    let pass = Residual { model: model.clone(), loss, rule: rule.filter(|_| data.is_in_memory()).cloned() };
    let ((Norm(mut norm), Norm(listed)), flags) = Runner::around(data, 1.0).run(&pass, observer)?;
    if data.has_absent_zeros() {
        let unit = data.unit();
        let at_zeros = model.totals(unit).squares - (listed / unit).powi(2);
        norm = norm.hypot(unit * at_zeros.max(0.0).sqrt());
    }
    // No model of log-odds is exactly zero, so on data that is, the error is the absolute one.
    let size = if data.norm() > 0.0 { data.norm() } else { (data.count() as f64).sqrt() };
    Ok((norm / size, flags.map(|flags| flags.into_array().mapv(|flag| flag > 0))))
}

/// Counts the non-zero observed values by size, four bins to a factor of two.
#[derive(Serialize, Deserialize)]
pub struct Sizes {
    unit: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Histogram(BTreeMap<usize, usize>);

/// The bits of an `f64` below its exponent and first two binary places.
const BIN_SHIFT: u32 = 50;

impl Merge for Histogram {
    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(bin, count)| *self.0.entry(bin).or_default() += count);
    }
}

impl<T: Real> Pass<T> for Sizes {
    type Summary = Histogram;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Histogram {
        self.of(&in_memory_order(block.values().view()))
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Histogram {
        self.of(entries.stored)
    }
}

impl Sizes {
    fn of<T: Real>(&self, values: &[T]) -> Histogram {
        let mut counts = vec![0; 1 << (63 - BIN_SHIFT)];
        for &value in values {
            counts[((fused::or_zero(value).wide() / self.unit).abs().to_bits() >> BIN_SHIFT) as usize] += 1;
        }
        Histogram(counts.into_iter().enumerate().skip(1).filter(|&(_, count)| count > 0).collect())
    }
}

/// About the median size of the non-zero observed values; zero if there are none.
pub fn typical_size<T: Real>(data: &Tensor<T>, observer: &mut dyn Observer) -> Result<f64> {
    if data.largest() == 0.0 {
        return Ok(0.0);
    }
    // Bins that move with the data, and whose edges miss round numbers, make the answer scale with the data.
    let unit = data.largest() * std::f64::consts::LN_2;
    let Histogram(counts) = Runner::around(data, 1.0).run(&Sizes { unit }, observer)?;
    let total = counts.values().sum::<usize>();
    let mut seen = 0;
    let middle = counts.into_iter().find(|&(_, count)| {
        seen += count;
        2 * seen >= total
    });
    Ok(middle.map_or(0.0, |(bin, _)| f64::from_bits((bin as u64) << BIN_SHIFT) * unit))
}
