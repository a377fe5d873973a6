//! Decompositions of sparse tensors, and any decomposition at single cells.

use ndarray::Array1;
use polyad_linalg::threads;

use super::decomposition::{Decomposition, Form, Method, Precision};
use super::preprocessed::Modes;
use super::request::{Compiled, MethodName, Request};
use crate::decompose::transform_sparse::{transform_cp, transform_tucker};
use crate::decompose::{CpOptions, TransformOptions, Transformed};
use crate::error::ensure_shape;
use crate::label::{Alignment, Mode};
use crate::solve::{Loss, Observer};
use crate::tensor::entries::Entries;
use crate::tensor::{Absent, Pointwise, Sparse, cells, ensure_indices};
use crate::{Error, Observed, Result, Tensor};

/// A method that has no sparse form is run on the dense array, up to so many cells.
const MOST_CELLS_FOR_DENSE_METHODS: f64 = (1 << 25) as f64;
/// A thread evaluates a model at no fewer cells than this.
const FEWEST_CELLS: usize = 1 << 14;

impl Request {
    /// Whether the method would have to visit the absent cells.
    fn needs_every_cell(&self, absent: Absent) -> bool {
        let visits_zeros = match self.method {
            MethodName::Cp => self.loss == Some(Loss::Bernoulli),
            MethodName::Tucker => self.robust,
            MethodName::Hosvd => self.variant.is_some(),
            MethodName::HosvdL1 | MethodName::SvdL1 | MethodName::Parafac2 => true,
        };
        let is_preprocessed = [&self.center, &self.scale].into_iter().flatten().any(|own| *own != Modes::Usual(false));
        visits_zeros && absent == Absent::Zero || is_preprocessed || self.method == MethodName::Parafac2
    }

    /// Runs the method on a sparse tensor, in the precision `T`. A small one is fitted as a dense array, which is quicker.
    ///
    /// # Errors
    /// Those of [`Self::fit`]; and if the method must visit every cell, and they are too many.
    pub fn fit_sparse<T: Compiled>(
        &self,
        data: &Sparse,
        modes: Vec<Mode>,
        observer: &mut dyn Observer,
    ) -> Result<Decomposition> {
        // Expectation maximisation on the list is quicker than a dense Poisson fit, however full a large grid is.
        let has_em = self.loss == Some(Loss::Poisson) && data.absent() == Absent::Zero;
        let is_small = if has_em { Sparse::suits_an_array(data.shape(), 0, Absent::Zero) } else { data.is_small() };
        if is_small || self.needs_every_cell(data.absent()) && cells(data.shape()) <= MOST_CELLS_FOR_DENSE_METHODS {
            return self.fit(&Observed::new(data.to_dense::<T>()?.view())?, modes, observer);
        }
        // Sums over scattered entries gain nothing from single precision, so only the result has it.
        let mut model = self.fit(&Tensor::<f64>::sparse(data)?, modes, observer)?;
        if T::EPSILON > f64::EPSILON {
            model.precision = Precision::Float32;
            model.fit.model = match model.fit.model {
                Form::Cp(own) => Form::Cp(own.cast::<T>().cast()),
                Form::Tucker(own) => Form::Tucker(own.cast::<T>().cast()),
                other => other,
            };
        }
        Ok(model)
    }
}

impl Form {
    pub(super) fn pointwise(&self) -> Result<&(dyn Pointwise + Sync)> {
        match self {
            Self::Cp(model) => Ok(model),
            Self::Tucker(model) => Ok(model),
            Self::Parafac2(_) => {
                Err(Error::Invalid("a PARAFAC2 model is compared with whole slices, not with single cells".into()))
            }
        }
    }
}

impl Decomposition {
    /// The model's values, before any link function and in the units of the fit, at cells that lie inside it.
    pub(super) fn values_at(&self, indices: &[Vec<u32>]) -> Result<Vec<f64>> {
        let model = self.fit.model.pointwise()?;
        let shape = self.fit.model.shape();
        let count = indices[0].len();
        let batch = count.div_ceil(threads::count()).max(FEWEST_CELLS);
        let of_batch = |start: usize| {
            let cells = Entries::of_cells(&shape, indices.iter().map(|own| &own[start..count.min(start + batch)]));
            model.values_at(&cells)
        };
        Ok(threads::collect((0..count).step_by(batch), of_batch).concat())
    }

    /// The mean of the data at some cells, as [`Self::to_tensor`] has it. `indices` holds, for each mode, the index of
    /// every cell.
    ///
    /// # Errors
    /// If there is not one list for each mode, their lengths differ, or an index is out of range.
    pub fn at(&self, indices: &[Vec<u32>]) -> Result<Array1<f64>> {
        let shape = self.fit.model.shape();
        ensure_indices(&shape, indices, indices.first().map_or(0, Vec::len))?;
        let cells = Entries::of_cells(&shape, indices.iter().map(Vec::as_slice));
        if let Form::Parafac2(_) = self.fit.model {
            let ranges = |cell: usize| cells.index(cell).into_iter().map(|index| index..index + 1).collect::<Vec<_>>();
            return (0..indices[0].len()).map(|cell| Ok(self.block(&ranges(cell))?.sum())).collect();
        }
        let mut values = Array1::from(self.values_at(indices)?);
        self.method.loss().to_means(&mut values);
        for (cell, value) in values.iter_mut().enumerate().filter(|_| !self.preprocessing.is_empty()) {
            let (mean, scale) = self.preprocessing.at(&cells.index(cell));
            *value = mean + scale * *value;
        }
        Ok(values)
    }

    /// The indices and the shape of entries that have the labels `given`, laid out as the model is. The slices along
    /// `samples` are their own. Without labels on both sides, they go by position.
    ///
    /// # Errors
    /// If the modes differ, an index has no label, or the model lacks a label.
    pub fn locate(
        &self,
        indices: &[Vec<u32>],
        given: &[Mode],
        samples: Option<usize>,
    ) -> Result<(Vec<Vec<u32>>, Vec<usize>)> {
        let sizes: Vec<usize> = given.iter().map(|mode| mode.levels.len()).collect();
        ensure_indices(&sizes, indices, indices.first().map_or(0, Vec::len))?;
        if self.modes.is_empty() {
            return Ok((indices.to_vec(), sizes));
        }
        let located = |(mode, (axis, places)): (usize, (usize, Option<Vec<u32>>))| match places {
            Some(places) => {
                (indices[axis].iter().map(|&index| places[index as usize]).collect(), self.modes[mode].levels.len())
            }
            None => (indices[axis].clone(), sizes[axis]),
        };
        Ok(Alignment::places_in_model(&self.modes, given, samples)?.into_iter().enumerate().map(located).unzip())
    }

    /// The sum of [`Self::to_tensor`], without making it. `None` where it has no closed form.
    pub fn total(&self) -> Option<f64> {
        let is_plain = self.method.loss().models_the_mean() && self.preprocessing.is_empty();
        self.fit.model.pointwise().ok().filter(|_| is_plain).map(|model| model.totals(1.0).sum)
    }

    /// For each entry of the sparse tensor that a robust model was fitted to, whether it is an outlier.
    ///
    /// # Errors
    /// If the fit was not robust, or the shapes differ.
    pub fn outliers_among(&self, data: &Sparse) -> Result<Vec<bool>> {
        ensure_shape("the data", data.shape(), &self.fit.model.shape())?;
        let Some(limit) = &self.fit.limit else { return Err(Error::Invalid("only a robust fit has outliers".into())) };
        let is_outlier = |(entry, fitted): (usize, f64)| {
            let index = data.index(entry);
            let (mean, scale) = self.preprocessing.at(&index);
            limit.is_exceeded(&index, (data.values()[entry] - mean) / scale, fitted)
        };
        Ok(self.values_at(data.indices())?.into_iter().enumerate().map(is_outlier).collect())
    }

    /// [`Self::transform`] for sparse samples. Unless they are small, their outliers are left out but not flagged.
    ///
    /// # Errors
    /// Those of [`Self::transform`]; and if it would have to visit every cell, and they are too many.
    pub fn transform_sparse(
        &self,
        samples: &Sparse,
        mode: usize,
        robust: Option<bool>,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        let is_robust = robust.unwrap_or(self.fit.limit.is_some());
        let visits_zeros = match &self.fit.model {
            Form::Cp(_) => self.method.loss() == Loss::Bernoulli,
            Form::Tucker(model) => is_robust || model.factors.get(mode).is_some_and(Option::is_none),
            Form::Parafac2(_) => true,
        };
        let is_dense = samples.is_small() || visits_zeros && cells(samples.shape()) <= MOST_CELLS_FOR_DENSE_METHODS;
        if is_dense || !self.preprocessing.is_empty() {
            return self.transform(&Observed::new(samples.to_dense::<f64>()?.view())?, mode, robust, observer);
        }
        match (&self.fit.model, &self.method) {
            (Form::Cp(model), Method::Cp(options)) => transform_cp(model, options, samples, mode, is_robust, observer),
            (Form::Cp(model), _) => transform_cp(model, &CpOptions::default(), samples, mode, is_robust, observer),
            (Form::Tucker(model), method) => {
                let nonnegative = matches!(method, Method::Tucker(options) if options.nonnegative.contains(&mode));
                transform_tucker(model, samples, &TransformOptions { mode, robust: is_robust, nonnegative }, observer)
            }
            (Form::Parafac2(_), _) => {
                Err(Error::Invalid("PARAFAC2 takes dense slices, and these would be too large".into()))
            }
        }
    }
}
