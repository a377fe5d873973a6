//! Any decomposition, whatever its method and precision.

use ndarray::{Array1, ArrayD};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::decompose::{
    CpOptions, Fit, HosvdOptions, L1Options, TransformOptions, Transformed, TuckerOptions, cp, hosvd, hosvd_l1,
    leverage, svd_l1, transform, tucker,
};
use crate::solve::Observer;
use crate::tensor::{Cp, Factored, Tucker};
use crate::{Observed, Result};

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
}

impl Method {
    /// Runs the method.
    ///
    /// # Errors
    /// Those of the method.
    pub fn fit<T: Real>(self, data: &Observed<T>, observer: &mut dyn Observer) -> Result<Decomposition> {
        let form = |model: Tucker<T>| Form::Tucker(model.cast());
        let fit = match &self {
            Self::Tucker(options) => tucker(data, options, observer)?.map(form),
            Self::Cp(options) => cp(data, options, observer)?.map(|model| Form::Cp(model.cast())),
            Self::Hosvd(options) => hosvd(data, options, observer)?.map(form),
            Self::HosvdL1(options) => hosvd_l1(data, options, observer)?.map(form),
            Self::SvdL1(options) => svd_l1(data, options, observer)?.map(|svd| form(svd.into())),
        };
        let precision = if T::EPSILON > f64::EPSILON { Precision::Float32 } else { Precision::Float64 };
        Ok(Decomposition { method: self, precision, fit })
    }
}

impl Decomposition {
    /// [`transform`] under the constraint that the model was fitted with and, unless `robust` is set, under its loss.
    ///
    /// # Errors
    /// Those of [`transform`].
    pub fn transform<T: Real>(
        &self,
        data: &Observed<T>,
        mode: usize,
        robust: Option<bool>,
        observer: &mut dyn Observer,
    ) -> Result<Transformed> {
        let nonnegative = matches!(&self.method, Method::Cp(options) if options.nonnegative);
        let options = TransformOptions { mode, robust: robust.unwrap_or(self.fit.outliers.is_some()), nonnegative };
        match &self.fit.model {
            Form::Tucker(model) => transform(model, data, &options, observer),
            Form::Cp(model) => transform(model, data, &options, observer),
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
