//! Any decomposition, whatever its method and precision.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayD, ArrayViewD};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::decompose::{
    CpOptions, Fit, HosvdOptions, L1Options, Loss, Start, TransformOptions, Transformed, TuckerOptions, cp, hosvd,
    hosvd_l1, leverage, svd_l1, transform, transform_cp, tucker,
};
use crate::error::ensure_shape;
use crate::label::Mode;
use crate::solve::{Observer, Report};
use crate::tensor::{Cp, Factored, Tucker};
use crate::{Observed, Result, Tensor};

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
}

impl Method {
    /// The loss whose link function gives the data's mean from the model.
    fn loss(&self) -> Loss {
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
            Self::Hosvd(_) | Self::HosvdL1(_) | Self::SvdL1(_) => {}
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
        };
        let precision = if T::EPSILON > f64::EPSILON { Precision::Float32 } else { Precision::Float64 };
        Ok(Decomposition { method: self.into_fitted(&fit.report), precision, fit, modes: Vec::new() })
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
        Ok(limit.0.flags(ranges, values, fitted.view()))
    }

    /// The mean of the data at every entry. It is the model's tensor, unless that holds log-odds.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn to_tensor<T: Real>(&self) -> Result<ArrayD<T>> {
        let mut tensor = self.fit.model.to_tensor()?;
        self.method.loss().to_means(&mut tensor);
        Ok(tensor)
    }

    /// The block of [`Self::to_tensor`] that has these ranges of indices.
    ///
    /// # Errors
    /// If there is not one range inside each mode.
    pub fn block(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let mut block = self.fit.model.block(ranges)?;
        self.method.loss().to_means(&mut block);
        Ok(block)
    }

    /// [`transform`] under the loss and the constraints that the model was fitted with. Unless `robust` is set, it is as
    /// robust as the fit was.
    ///
    /// # Errors
    /// Those of [`transform`]; and if a value is outside the domain of the loss.
    pub fn transform<T: Real>(
        &self,
        data: &Observed<T>,
        mode: usize,
        robust: Option<bool>,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        let robust = robust.unwrap_or(self.fit.outliers.is_some() || self.fit.limit.is_some());
        let nonnegative = matches!(&self.method, Method::Tucker(options) if options.nonnegative.contains(&mode));
        let options = TransformOptions { mode, robust, nonnegative };
        match (&self.fit.model, &self.method) {
            (Form::Cp(model), Method::Cp(options)) => transform_cp(model, options, data, mode, robust, observer),
            (Form::Cp(model), _) => transform(model, data, &options, observer),
            (Form::Tucker(model), _) => transform(model, data, &options, observer),
        }
    }
}

impl From<&Form> for Start {
    fn from(form: &Form) -> Self {
        match form {
            Form::Tucker(model) => model.into(),
            Form::Cp(model) => model.into(),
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
        }
    }

    /// For each mode, size × rank; `None` for one that is left whole.
    pub fn factors(&self) -> Vec<Option<&Array2<f64>>> {
        match self {
            Self::Tucker(model) => model.factors.iter().map(Option::as_ref).collect(),
            Self::Cp(model) => model.factors.iter().map(Some).collect(),
        }
    }

    /// The shape of the tensor.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.shape(),
            Self::Cp(model) => model.shape(),
        }
    }

    /// The rank of each mode or, for CP, the one rank.
    pub fn rank(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.core.shape().to_vec(),
            Self::Cp(model) => vec![model.weights.len()],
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
        }
    }
}
