//! Models as named arrays and one JSON entry: what a model file holds.

use std::collections::BTreeMap;

use ndarray::{Array, ArrayD, Dimension};
use polyad_linalg::cast;
use serde::{Deserialize, Serialize};

use super::{Decomposition, Form, Method, Model, Precision};
use crate::decompose::Fit;
use crate::error::{ensure, ensure_shape};
use crate::multifactor::{Cleaner, Learned, TensorFaces};
use crate::tensor::{Cp, Tucker};
use crate::{Error, Report, Result};

/// The newest format. Every earlier one must still open.
const FORMAT_VERSION: u64 = 1;

/// An array of a stored model.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum StoredArray {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
    Bool(ArrayD<bool>),
}

/// A model taken apart for storage.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// JSON with the format version, the method, its options, the labels and the report.
    pub metadata: String,
    /// The arrays, by name.
    pub arrays: BTreeMap<String, StoredArray>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u64,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    format_version: u64,
    #[serde(flatten)]
    model: Described,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "model", rename_all = "snake_case")]
enum Described {
    Decomposition { method: Method, precision: Precision, report: Report },
    TensorFaces(Learned),
}

impl Stored {
    fn take<D: Dimension>(&mut self, name: &str) -> Result<Array<f64, D>> {
        let array = match self.arrays.remove(name) {
            Some(StoredArray::F32(array)) => cast(&array),
            Some(StoredArray::F64(array)) => array,
            _ => return Err(Error::Invalid(format!("the model lacks the array {name}"))),
        };
        ensure!(!array.is_empty() && array.ndim() > 0, "the array {name} is empty");
        array
            .into_dimensionality()
            .map_err(|_| Error::Invalid(format!("the array {name} has the wrong number of modes")))
    }

    fn take_cp(&mut self) -> Result<Cp<f64>> {
        let (weights, mut factors): (ndarray::Array1<f64>, Vec<ndarray::Array2<f64>>) =
            (self.take("weights")?, Vec::new());
        while factors.is_empty() || self.arrays.contains_key(&format!("factor.{}", factors.len())) {
            let factor: ndarray::Array2<f64> = self.take(&format!("factor.{}", factors.len()))?;
            ensure_shape("a factor", factor.shape(), &[factor.nrows(), weights.len()])?;
            factors.push(factor);
        }
        Ok(Cp { weights, factors })
    }

    fn take_tucker(&mut self) -> Result<Tucker<f64>> {
        let core: ArrayD<f64> = self.take("core")?;
        let factor = |(mode, &rank): (usize, &usize)| {
            let name = format!("factor.{mode}");
            let Some(factor) = self.arrays.contains_key(&name).then(|| self.take::<ndarray::Ix2>(&name)).transpose()?
            else {
                return Ok(None);
            };
            ensure_shape("a factor", factor.shape(), &[factor.nrows(), rank])?;
            Ok(Some(factor))
        };
        Ok(Tucker { factors: core.shape().iter().enumerate().map(factor).collect::<Result<_>>()?, core })
    }
}

impl From<&Model> for Stored {
    fn from(model: &Model) -> Self {
        let mut arrays = BTreeMap::new();
        let model = match model {
            Model::Decomposition(model) => {
                let Decomposition { method, precision, fit } = &**model;
                let mut put = |name: String, array: ndarray::ArrayViewD<f64>| {
                    let single = *precision == Precision::Float32;
                    arrays.insert(
                        name,
                        if single { StoredArray::F32(cast(&array)) } else { StoredArray::F64(array.to_owned()) },
                    );
                };
                match &fit.model {
                    Form::Cp(cp) => {
                        put("weights".into(), cp.weights.view().into_dyn());
                        cp.factors
                            .iter()
                            .enumerate()
                            .for_each(|(mode, factor)| put(format!("factor.{mode}"), factor.view().into_dyn()));
                    }
                    Form::Tucker(tucker) => {
                        put("core".into(), tucker.core.view());
                        (0..tucker.factors.len())
                            .filter_map(|mode| Some((mode, tucker.factor(mode)?)))
                            .for_each(|(mode, factor)| put(format!("factor.{mode}"), factor.into_dyn()));
                    }
                }
                arrays.extend(fit.outliers.clone().map(|outliers| ("outliers".into(), StoredArray::Bool(outliers))));
                Described::Decomposition { method: method.clone(), precision: *precision, report: fit.report.clone() }
            }
            Model::TensorFaces(model) => {
                let Cleaner { basis, deviations } = &model.cleaner;
                let parts = [
                    ("gallery", model.gallery.view().into_dyn()),
                    ("basis", basis.view().into_dyn()),
                    ("deviations", deviations.view().into_dyn()),
                ];
                arrays.extend(parts.map(|(name, array)| (name.into(), StoredArray::F32(array.to_owned()))));
                Described::TensorFaces(model.learned.clone())
            }
        };
        let metadata =
            serde_json::to_string(&Metadata { format_version: FORMAT_VERSION, model }).expect("all keys are text");
        Self { metadata, arrays }
    }
}

impl TryFrom<Stored> for Model {
    type Error = Error;

    fn try_from(mut stored: Stored) -> Result<Self> {
        let broken =
            |cause: serde_json::Error| Error::Invalid(format!("the model's description cannot be read: {cause}"));
        let Version { format_version } = serde_json::from_str(&stored.metadata).map_err(broken)?;
        ensure!(
            format_version <= FORMAT_VERSION,
            "the model has format version {format_version}, newer than this polyad reads ({FORMAT_VERSION}); upgrade polyad"
        );
        Ok(match serde_json::from_str::<Metadata>(&stored.metadata).map_err(broken)?.model {
            Described::Decomposition { method, precision, report } => {
                let model = if let Method::Cp(_) = method {
                    Form::Cp(stored.take_cp()?)
                } else {
                    Form::Tucker(stored.take_tucker()?)
                };
                let outliers = match stored.arrays.remove("outliers") {
                    Some(StoredArray::Bool(outliers)) => {
                        ensure_shape("the array of outliers", outliers.shape(), &model.shape())
                            .map(|()| Some(outliers))?
                    }
                    _ => None,
                };
                Decomposition { method, precision, fit: Fit { model, report, outliers } }.into()
            }
            Described::TensorFaces(learned) => {
                let cleaner =
                    Cleaner { basis: cast(&stored.take("basis")?), deviations: cast(&stored.take("deviations")?) };
                TensorFaces::assemble(learned, cast(&stored.take("gallery")?), cleaner)?.into()
            }
        })
    }
}
