//! Any decomposition, whatever its method and precision.

use ndarray::ArrayD;
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::decompose::{Fit, HosvdOptions, L1Options, TuckerOptions, hosvd, hosvd_l1, svd_l1, tucker};
use crate::solve::Observer;
use crate::tensor::{Factored, Tucker};
use crate::{Observed, Result};

/// A decomposition with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "options", rename_all = "snake_case")]
pub enum Method {
    /// [`tucker`].
    Tucker(TuckerOptions),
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
            Self::Hosvd(options) => hosvd(data, options, observer)?.map(form),
            Self::HosvdL1(options) => hosvd_l1(data, options, observer)?.map(form),
            Self::SvdL1(options) => svd_l1(data, options, observer)?.map(|svd| form(svd.into())),
        };
        let precision = if T::EPSILON > f64::EPSILON { Precision::Float32 } else { Precision::Float64 };
        Ok(Decomposition { method: self, precision, fit })
    }
}

impl Form {
    /// The shape of the tensor.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.shape(),
        }
    }

    /// The rank of each mode.
    pub fn rank(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.core.shape().to_vec(),
        }
    }

    /// The whole tensor.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn to_tensor<T: Real>(&self) -> Result<ArrayD<T>> {
        match self {
            Self::Tucker(model) => model.cast().to_tensor(),
        }
    }
}
