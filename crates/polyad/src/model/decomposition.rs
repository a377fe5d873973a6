//! Any decomposition, whatever its method and precision.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, ArrayViewD};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::decompose::{
    CpOptions, Fit, HosvdOptions, L1Options, Loss, Parafac2, Parafac2Options, Preprocessing, Start, TuckerOptions, cp,
    hosvd, hosvd_l1, leverage, leverage_among, parafac2, svd_l1, tucker, unpadded,
};
use crate::error::{ensure, ensure_shape};
use crate::label::Mode;
use crate::solve::{Observer, Report};
use crate::tensor::{Cp, Factored, Tucker};
use crate::{Result, Tensor};

/// A decomposition with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "options", rename_all = "snake_case")]
pub enum Method {
    /// [`tucker`].
    Tucker(TuckerOptions),
    /// [`cp`].
    Cp(CpOptions),
    /// [`hosvd`].
    Hosvd(HosvdOptions),
    /// [`hosvd_l1`].
    HosvdL1(L1Options),
    /// [`svd_l1`]. Its result is held as a Tucker form with a diagonal core.
    SvdL1(L1Options),
    /// [`parafac2()`], of slices × rows × columns in which shorter slices end in NaN.
    Parafac2(Parafac2Options),
}

/// The floating-point type of the data that a model was fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// `f32`.
    Float32,
    /// `f64`.
    Float64,
}

/// A factored tensor. Double precision holds the factors of either precision exactly.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// A core and factors.
    Tucker(Tucker<f64>),
    /// Weights and factors.
    Cp(Cp<f64>),
    /// Weights, scores, the profiles of each slice, and loadings.
    Parafac2(Parafac2),
}

/// A fitted decomposition that knows how it was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Decomposition {
    /// The method and its options.
    pub method: Method,
    /// The precision of the data.
    pub precision: Precision,
    /// The factors, the report and the outliers.
    pub fit: Fit<Form>,
    /// The name and the labels of each mode; none if the data had none.
    pub modes: Vec<Mode>,
    /// The means and the scales that were taken from the data. The factors describe what that left.
    pub preprocessing: Preprocessing,
}

impl Method {
    /// The loss whose link function gives the data's mean from the model.
    pub(super) fn loss(&self) -> Loss {
        if let Self::Cp(options) = self { options.loss } else { Loss::Squares }
    }

    /// The method as it is stored with its fit: without its start, and with the strengths that validation chose.
    fn into_fitted(mut self, report: &Report) -> Self {
        match &mut self {
            Self::Tucker(options) => options.init = None,
            Self::Cp(options) => {
                options.init = None;
                for (mode, constraint) in &mut options.constraints {
                    report.strengths.iter().for_each(|chosen| constraint.adopt(*mode, chosen));
                }
            }
            Self::Hosvd(_) | Self::HosvdL1(_) | Self::SvdL1(_) | Self::Parafac2(_) => {}
        }
        self
    }

    /// Runs the method.
    ///
    /// # Errors
    /// Those of the method.
    pub fn fit<'a, T: Real>(
        self,
        data: &impl AsRef<Tensor<'a, T>>,
        observer: &mut dyn Observer,
    ) -> Result<Decomposition> {
        let data = data.as_ref();
        let form = |model: Tucker<T>| Form::Tucker(model.cast());
        let fit = match &self {
            Self::Tucker(options) => tucker(data, options, observer)?.map(form),
            Self::Cp(options) => cp(data, options, observer)?.map(|model| Form::Cp(model.cast())),
            Self::Hosvd(options) => hosvd(data, options, observer)?.map(form),
            Self::HosvdL1(options) => hosvd_l1(data, options, observer)?.map(form),
            Self::SvdL1(options) => svd_l1(data, options, observer)?.map(|svd| form(svd.into())),
            Self::Parafac2(options) => {
                ensure!(data.weight_unit().is_none(), "PARAFAC2 takes no weights");
                let dense = data.dense_for("PARAFAC2")?;
                let fit = parafac2(&unpadded(dense.values.view())?, options, observer)?;
                fit.map(|model| Form::Parafac2(Parafac2 { rows: data.shape()[1], ..model }))
            }
        };
        Ok(self.with::<T>(fit))
    }

    /// The decomposition that this method has fitted to data of type `T`.
    pub(super) fn with<T: Real>(self, fit: Fit<Form>) -> Decomposition {
        let precision = if T::EPSILON > f64::EPSILON { Precision::Float32 } else { Precision::Float64 };
        let method = self.into_fitted(&fit.report);
        Decomposition { method, precision, fit, modes: Vec::new(), preprocessing: Preprocessing::default() }
    }
}

impl Decomposition {
    /// The same model with these labels.
    ///
    /// # Errors
    /// If there are some, and they do not have its shape.
    pub fn labelled(self, modes: Vec<Mode>) -> Result<Self> {
        if !modes.is_empty() {
            let sizes: Vec<usize> = modes.iter().map(|mode| mode.levels.len()).collect();
            ensure_shape("the grid of labels", &sizes, &self.fit.model.shape())?;
        }
        Ok(Self { modes, ..self })
    }

    /// For a block of the data that has these ranges of indices, true at each outlier.
    ///
    /// # Errors
    /// If the fit was not robust, or the block is not one of the model's tensor.
    pub fn outliers_in<T: Real>(&self, ranges: &[Range<usize>], values: ArrayViewD<T>) -> Result<ArrayD<bool>> {
        let limit =
            self.fit.limit.as_ref().ok_or_else(|| crate::Error::Invalid("only a robust fit has outliers".into()))?;
        let fitted = self.fit.model.block(ranges)?;
        ensure_shape("the block", values.shape(), fitted.shape())?;
        let mut values = values.to_owned();
        self.preprocessing.apply(ranges, &mut values);
        Ok(limit.0.flags(ranges, values.view(), fitted.view()))
    }

    /// The mean of the data at every entry. It is the model's tensor, unless that holds log-odds, or the data was
    /// centred or scaled.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn to_tensor<T: Real>(&self) -> Result<ArrayD<T>> {
        let mut tensor = self.fit.model.to_tensor()?;
        self.method.loss().to_means(&mut tensor);
        let whole: Vec<_> = tensor.shape().iter().map(|&size| 0..size).collect();
        self.preprocessing.undo(&whole, &mut tensor);
        Ok(tensor)
    }

    /// The block of [`Self::to_tensor`] that has these ranges of indices.
    ///
    /// # Errors
    /// If there is not one range inside each mode.
    pub fn block(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let mut block = self.fit.model.block(ranges)?;
        self.method.loss().to_means(&mut block);
        self.preprocessing.undo(ranges, &mut block);
        Ok(block)
    }
}

impl From<&Form> for Start {
    fn from(form: &Form) -> Self {
        match form {
            Form::Tucker(model) => model.into(),
            Form::Cp(model) => model.into(),
            Form::Parafac2(model) => Self {
                core: Some(model.weights.clone().into_dyn()),
                factors: form.factors().into_iter().map(|factor| factor.cloned()).collect(),
            },
        }
    }
}

impl Form {
    /// The [`leverage`] of each slice of `mode`.
    ///
    /// # Errors
    /// If there is no such mode.
    pub fn leverage(&self, mode: usize) -> Result<Array1<f64>> {
        match self {
            Self::Tucker(model) => leverage(model, mode),
            Self::Cp(model) => leverage(model, mode),
            Self::Parafac2(_) => match self.factors().get(mode) {
                Some(Some(factor)) => leverage_among(factor, factor),
                _ => Err(crate::Error::Invalid("a PARAFAC2 model has leverages in modes 0 and 2 only".into())),
            },
        }
    }

    /// For each mode, size × rank; `None` for one that is left whole, and for the rows of a PARAFAC2 model.
    pub fn factors(&self) -> Vec<Option<&Array2<f64>>> {
        match self {
            Self::Tucker(model) => model.factors.iter().map(Option::as_ref).collect(),
            Self::Cp(model) => model.factors.iter().map(Some).collect(),
            Self::Parafac2(model) => vec![Some(&model.scores), None, Some(&model.loadings)],
        }
    }

    /// The shape of the tensor.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.shape(),
            Self::Cp(model) => model.shape(),
            Self::Parafac2(model) => Factored::<f64>::shape(model),
        }
    }

    /// The rank of each mode or, for CP and PARAFAC2, the one rank.
    pub fn rank(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.core.shape().to_vec(),
            Self::Cp(model) => vec![model.weights.len()],
            Self::Parafac2(model) => vec![model.weights.len()],
        }
    }

    /// The block of the tensor that has these ranges of indices.
    ///
    /// # Errors
    /// If there is not one range inside each mode.
    pub fn block(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        match self {
            Self::Tucker(model) => model.block(ranges),
            Self::Cp(model) => model.block(ranges),
            Self::Parafac2(model) => model.block(ranges),
        }
    }

    /// The whole tensor.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn to_tensor<T: Real>(&self) -> Result<ArrayD<T>> {
        match self {
            Self::Tucker(model) => model.cast().to_tensor(),
            Self::Cp(model) => model.cast().to_tensor(),
            Self::Parafac2(model) => model.to_tensor(),
        }
    }
}
