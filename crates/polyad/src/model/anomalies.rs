//! The cells and the slices of the data that are most surprising under a fitted model.

use ndarray::{Array1, Array2, ArrayView1, Dimension};
use polyad_linalg::{fused, threads};
use serde::Serialize;

use super::decomposition::{Decomposition, Form};
use crate::error::ensure_shape;
use crate::score::OutlierRule;
use crate::score::slices::{Misfit, misfit_scores, profile_scores};
use crate::solve::Observer;
use crate::tensor::entries::Entries;
use crate::tensor::largest::{keep_largest, largest_cells};
use crate::tensor::{Absent, Pointwise, Sparse, Totals, ensure_mode, norm};
use crate::{Result, Tensor};

/// Surprising zeros are looked for among the largest cells of each component: so many for each entry of the data in
/// all, and within these bounds for each component.
const CELLS_PER_ENTRY: usize = 2;
const CELLS_PER_COMPONENT: [usize; 2] = [1000, 50_000];
/// In a Tucker model, the components are the largest entries of the core, at most so many.
const MOST_COMPONENTS: usize = 64;
/// The variance of a squared normal residual over its squared mean. More than that is the work of anomalies.
const NORMAL_DISPERSION: f64 = 2.0;

/// A cell that is far from its model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnusualCell {
    /// Where it is.
    pub index: Vec<usize>,
    /// The data's value.
    pub value: f64,
    /// The model's value.
    pub expected: f64,
    /// Half its squared standard residual. It is about minus the logarithm of the chance of so large a difference.
    pub surprise: f64,
}

/// A slice that is unlike the others of its mode.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnusualSlice {
    /// Its index in the mode.
    pub index: usize,
    /// The sum of its values.
    pub total: f64,
    /// How much worse the model fits it than other slices of its size, in robust standard deviations.
    pub misfit: f64,
    /// How far its mix of components is from the usual one, in robust standard deviations.
    pub profile: f64,
    /// Half the square of the larger of those two, if that is above zero.
    pub surprise: f64,
}

/// The data beside its model.
struct Comparison<'a> {
    model: &'a Decomposition,
    form: &'a (dyn Pointwise + Sync),
    /// The data, centred and scaled as it was for the fit.
    data: &'a Sparse,
    fitted: Vec<f64>,
    /// The scale of the noise, unless the loss fixes it.
    noise: Option<OutlierRule>,
}

impl Comparison<'_> {
    /// The squared standard residual. Without an index, all slices are held to one scale.
    fn squared_residual(&self, index: &[usize], value: f64, fitted: f64) -> f64 {
        fused::or_zero(match &self.noise {
            Some(noise) => noise.score(index, value, fitted).powi(2),
            None => 2.0 * self.model.method.loss().entrywise(1.0).objective(value, fitted),
        })
    }

    /// The squared standard residual of each entry.
    fn squared_residuals(&self, by_slice: bool) -> Vec<f64> {
        let entries = self.data.entries();
        let index = |entry: usize| if by_slice { entries.index(entry) } else { Vec::new() };
        let of_entry = |entry: usize| self.squared_residual(&index(entry), entries.stored[entry], self.fitted[entry]);
        threads::collect(self.data.blocks().into_iter(), |range| range.map(of_entry).collect::<Vec<_>>()).concat()
    }

    /// For each component, its column in every mode.
    fn components(&self) -> Vec<Vec<Array1<f64>>> {
        match &self.model.fit.model {
            Form::Cp(model) => {
                let columns =
                    |component| model.factors.iter().map(|factor| factor.column(component).to_owned()).collect();
                (0..model.weights.len()).map(columns).collect()
            }
            Form::Parafac2(_) => Vec::new(),
            Form::Tucker(model) => {
                let mut terms: Vec<_> = model.core.indexed_iter().map(|(index, value)| (value.abs(), index)).collect();
                keep_largest(&mut terms, MOST_COMPONENTS);
                let column = |(mode, &own): (usize, &usize)| match &model.factors[mode] {
                    Some(factor) => factor.column(own).to_owned(),
                    None => Array1::from_shape_fn(model.core.shape()[mode], |slice| f64::from(slice == own)),
                };
                terms.iter().map(|(_, index)| index.slice().iter().enumerate().map(column).collect()).collect()
            }
        }
    }

    /// The `count` absent zeros of each component at which the model is largest, with the model's values there.
    fn largest_at_zeros(&self, count: usize) -> Vec<(Vec<usize>, f64)> {
        let components = self.components();
        let [fewest, most] = CELLS_PER_COMPONENT;
        let searched = (CELLS_PER_ENTRY * self.fitted.len() / components.len()).clamp(fewest, most);
        let search = |columns: &Vec<Array1<f64>>| {
            let indices = largest_cells(&columns.iter().map(|own| own.view()).collect::<Vec<_>>(), searched);
            let fitted = self.form.values_at(&Entries::of_cells(self.data.shape(), indices.iter().map(Vec::as_slice)));
            let mut cells: Vec<(f64, usize)> = fitted.iter().map(|value| value.abs()).zip(0..).collect();
            keep_largest(&mut cells, searched);
            let cell = |(_, cell): (f64, usize)| (indices.iter().map(|own| own[cell] as usize).collect(), fitted[cell]);
            let is_absent = |(index, _): &(Vec<usize>, f64)| self.data.get(index).is_none();
            cells.into_iter().map(cell).filter(is_absent).take(count).collect::<Vec<_>>()
        };
        let mut cells = threads::collect(components.iter(), search).concat();
        cells.sort_by(|a, b| a.0.cmp(&b.0));
        cells.dedup_by(|a, b| a.0 == b.0);
        cells
    }

    /// For each slice of `mode`, what the model leaves of it.
    fn misfits(&self, mode: usize, squares: &[f64]) -> Vec<Misfit> {
        let entries = self.data.entries();
        let unit = self.noise.as_ref().map_or(1.0, OutlierRule::usual_scale);
        let loss = self.model.method.loss().traits();
        let fitted = |entry: usize| fused::or_zero(self.fitted[entry] / unit);
        let mut losses = entries.slice_sums(mode, |entry| squares[entry]);
        let mut sizes = entries.slice_sums(mode, |entry| fitted(entry).powi(2));
        if let Some(zero) = loss.at_zero.filter(|_| self.data.absent() == Absent::Zero) {
            let sums = entries.slice_sums(mode, fitted);
            let whole = self.form.slice_totals(mode, unit);
            for (slice, whole) in whole.into_iter().enumerate() {
                losses[slice] += 2.0 * zero.loss(whole.without(Totals { sum: sums[slice], squares: sizes[slice] }));
                sizes[slice] = whole.squares;
            }
        }
        let counts = entries.slice_sums(mode, |entry| f64::from(entries.stored[entry].abs() > 0.0));
        (0..counts.len())
            .map(|slice| Misfit { loss: losses[slice], count: counts[slice], size: sizes[slice].sqrt() })
            .collect()
    }
}

impl Decomposition {
    /// Runs `work` on the data beside this model. The zeros of a small tensor are listed like its other values.
    fn compare<R>(
        &self,
        data: &Sparse,
        observer: &mut dyn Observer,
        work: impl FnOnce(&Comparison) -> Result<R>,
    ) -> Result<R> {
        ensure_shape("the data", data.shape(), &self.fit.model.shape())?;
        let loss = self.method.loss();
        let form = self.fit.model.pointwise()?;
        let lists_zeros = data.absent() == Absent::Zero && (data.is_small() || loss.traits().at_zero.is_none());
        let as_fitted = || {
            let mut values = data.to_dense::<f64>()?;
            self.preprocessing.apply(&data.shape().iter().map(|&size| 0..size).collect::<Vec<_>>(), &mut values);
            Sparse::of_observed(values.view())
        };
        let whole = (lists_zeros || !self.preprocessing.is_empty()).then(as_fitted).transpose()?;
        let data = whole.as_ref().unwrap_or(data);
        let at = |indices: &Array2<usize>| {
            let of_mode = |column: ArrayView1<usize>| column.iter().map(|&index| index as u32).collect();
            let indices: Vec<Vec<u32>> = indices.columns().into_iter().map(of_mode).collect();
            Array1::from(form.values_at(&Entries::of_cells(data.shape(), indices.iter().map(Vec::as_slice))))
        };
        let noise = match loss.traits().has_unit_dispersion {
            true => None,
            false => Some(OutlierRule::fit(&Tensor::<f64>::sparse(data)?, loss, &at, observer)?),
        };
        work(&Comparison { model: self, form, data, fitted: self.values_at(data.indices())?, noise })
    }

    /// The `count` cells of the fitted data that are most surprising, the most surprising first.
    ///
    /// Absent zeros are among them where the model is large. [`Sparse::of_observed`] lists a dense array.
    ///
    /// # Errors
    /// If the data does not have the model's shape.
    pub fn unusual_cells(&self, data: &Sparse, count: usize, observer: &mut dyn Observer) -> Result<Vec<UnusualCell>> {
        let loss = self.method.loss().entrywise(1.0);
        self.compare(data, observer, |own| {
            let cell = |index: Vec<usize>, value: f64, fitted: f64| {
                let surprise = own.squared_residual(&index, value, fitted) / 2.0;
                let (mean, scale) = self.preprocessing.at(&index);
                let [value, expected] = [value, loss.mean(fitted)].map(|own| mean + scale * own);
                (surprise, UnusualCell { index, value, expected, surprise })
            };
            let mut entries: Vec<(f64, usize)> = own.squared_residuals(true).into_iter().zip(0..).collect();
            entries.retain(|&(_, entry)| !own.data.values()[entry].is_nan());
            keep_largest(&mut entries, count);
            let listed =
                |(_, entry): (f64, usize)| cell(own.data.index(entry), own.data.values()[entry], own.fitted[entry]);
            let mut cells: Vec<_> = entries.into_iter().map(listed).collect();
            if own.data.absent() == Absent::Zero {
                cells.extend(own.largest_at_zeros(count).into_iter().map(|(index, fitted)| cell(index, 0.0, fitted)));
            }
            keep_largest(&mut cells, count);
            Ok(cells.into_iter().map(|(_, cell)| cell).collect())
        })
    }

    /// The `count` slices of one mode of the fitted data that are most surprising, the most surprising first.
    ///
    /// A model can miss an unusual slice, or bend to fit it. So a slice counts as surprising both if it is fitted badly
    /// and if its scores are unlike the others'.
    ///
    /// # Errors
    /// If there is no such mode, or the data does not have the model's shape.
    pub fn unusual_slices(
        &self,
        data: &Sparse,
        mode: usize,
        count: usize,
        observer: &mut dyn Observer,
    ) -> Result<Vec<UnusualSlice>> {
        ensure_mode(mode, data.shape().len())?;
        self.compare(data, observer, |own| {
            let squares = own.squared_residuals(false);
            let dispersion =
                (norm(&ArrayView1::from(&squares)) / squares.iter().sum::<f64>()).powi(2) * squares.len() as f64 - 1.0;
            let misfits =
                misfit_scores(&own.misfits(mode, &squares), fused::or_zero(dispersion).min(NORMAL_DISPERSION));
            let profiles = profile_scores(&self.fit.model.scores(mode))?;
            let totals = data.entries().slice_sums(mode, |entry| fused::or_zero(data.values()[entry]));
            let slice = |index: usize| {
                let [misfit, profile] =
                    [misfits[index], profiles[index]].map(|score| if score.is_finite() { score } else { 0.0 });
                let surprise = misfit.max(profile).max(0.0).powi(2) / 2.0;
                UnusualSlice { index, total: totals[index], misfit, profile, surprise }
            };
            let mut slices: Vec<UnusualSlice> = (0..totals.len()).map(slice).collect();
            slices.sort_by(|a, b| b.surprise.total_cmp(&a.surprise));
            slices.truncate(count);
            Ok(slices)
        })
    }
}
