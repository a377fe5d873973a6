//! From the stored form of any format version to a model.

use ndarray::{Array, Array1, Array2, ArrayD, Dimension, s};
use polyad_linalg::{Real, cast};
use serde::Deserialize;

use super::stored::{Described, FORMAT_VERSION, Metadata};
use super::{Decomposition, Form, Method, Model, Monitor, Recognizer, Stored, StoredArray};
use crate::classify::{self, Classifier, Nearest, Space};
use crate::decompose::{Fit, Parafac2, Preprocessing};
use crate::error::{ensure, ensure_shape};
use crate::linear::{self, Discriminants, Linear, Parts};
use crate::multifactor::{Arrays, Cleaner, Multifactor, Published, Variant};
use crate::restore::Background;
use crate::sparse::Ksvd;
use crate::tensor::{Cp, Factored, Tucker};
use crate::vision::SpatialPyramid;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Version {
    format_version: u64,
}

fn broken(cause: serde_json::Error) -> Error {
    Error::Invalid(format!("the model's description cannot be read: {cause}"))
}

impl Stored {
    /// The format version that a model's metadata declares.
    ///
    /// # Errors
    /// If it declares none, or one that is newer than this library reads.
    pub fn format_version(metadata: &str) -> Result<u64> {
        let Version { format_version } = serde_json::from_str(metadata).map_err(broken)?;
        ensure!(
            format_version <= FORMAT_VERSION,
            "the model has format version {format_version}, newer than this polyad reads ({FORMAT_VERSION}); upgrade polyad"
        );
        Ok(format_version)
    }

    fn take_any<T: Real, D: Dimension>(&mut self, name: &str) -> Result<Option<Array<T, D>>> {
        let array = match self.arrays.remove(name) {
            Some(StoredArray::F32(array)) => cast(&array),
            Some(StoredArray::F64(array)) => cast(&array),
            _ => return Ok(None),
        };
        ensure!(!array.is_empty() && array.ndim() > 0, "the array {name} is empty");
        let wrong = |_| Error::Invalid(format!("the array {name} has the wrong number of modes"));
        array.into_dimensionality().map(Some).map_err(wrong)
    }

    fn take<T: Real, D: Dimension>(&mut self, name: &str) -> Result<Array<T, D>> {
        self.take_any(name)?.ok_or_else(|| Error::Invalid(format!("the model lacks the array {name}")))
    }

    fn take_cp(&mut self) -> Result<Cp<f64>> {
        let (weights, mut factors): (Array1<f64>, Vec<Array2<f64>>) =
            (self.take("weights")?, vec![self.take("factor.0")?]);
        while let Some(factor) = self.take_any(&format!("factor.{}", factors.len()))? {
            factors.push(factor);
        }
        factors
            .iter()
            .try_for_each(|factor| ensure_shape("a factor", factor.shape(), &[factor.nrows(), weights.len()]))?;
        Ok(Cp { weights, factors })
    }

    fn take_tucker(&mut self) -> Result<Tucker<f64>> {
        let core: ArrayD<f64> = self.take("core")?;
        let factor = |(mode, &rank): (usize, &usize)| {
            let factor: Option<Array2<f64>> = self.take_any(&format!("factor.{mode}"))?;
            factor.iter().try_for_each(|factor| ensure_shape("a factor", factor.shape(), &[factor.nrows(), rank]))?;
            Ok(factor)
        };
        Ok(Tucker { factors: core.shape().iter().enumerate().map(factor).collect::<Result<_>>()?, core })
    }

    fn take_parafac2(&mut self, lengths: &[usize]) -> Result<Parafac2> {
        let stacked: Array2<f64> = self.take("profiles")?;
        let (&rows, lengths) = lengths.split_last().unwrap_or((&0, &[]));
        let total = lengths.iter().try_fold(0usize, |total, &length| total.checked_add(length));
        ensure!(total == Some(stacked.nrows()), "the profiles do not have the lengths of the slices");
        let mut end = 0;
        let next = |&length: &usize| {
            end += length;
            stacked.slice(s![end - length..end, ..]).to_owned()
        };
        let model = Parafac2 {
            weights: self.take("weights")?,
            scores: self.take("factor.0")?,
            profiles: lengths.iter().map(next).collect(),
            loadings: self.take("factor.2")?,
            root: self.take("root")?,
            rows,
        };
        crate::error::ensure_room::<f64>("a slice", &[rows, model.loadings.nrows()])?;
        Factored::<f64>::validate(&model).map(|()| model)
    }

    fn take_preprocessing(&mut self, shape: &[usize]) -> Result<Preprocessing> {
        let mut steps = |name: &str| -> Result<Vec<_>> {
            let of_mode = |mode: usize| Ok(self.take_any(&format!("{name}.{mode}"))?.map(|own| (mode, own)));
            (0..shape.len()).map(of_mode).filter_map(Result::transpose).collect()
        };
        let preprocessing = Preprocessing { centers: steps("center")?, scales: steps("scale")? };
        preprocessing.validate(shape).map(|()| preprocessing)
    }

    fn take_linear(&mut self, prefix: &str, learned: linear::Learned) -> Result<Linear> {
        let name = |name: &str| format!("{prefix}{name}");
        let discriminants = self.take_any(&name("weights"))?.zip(self.take_any(&name("offsets"))?);
        let parts = Parts {
            mean: self.take(&name("mean"))?,
            components: self.take(&name("components"))?,
            patterns: self.take_any(&name("patterns"))?,
            strengths: self.take(&name("strengths"))?,
            shares: self.take(&name("shares"))?,
            discriminants: discriminants.map(|(weights, offsets)| Discriminants { weights, offsets }),
        };
        Linear::assemble(learned, parts)
    }

    fn take_head(&mut self, factor: usize) -> Result<classify::Parts> {
        let mut parts = classify::Parts::default();
        for (name, array) in parts.named() {
            *array = self.take_any(&format!("factor.{factor}.{name}"))?;
        }
        Ok(parts)
    }

    fn take_multifactor(&mut self, factors: usize) -> Result<Arrays> {
        let modes = (0..factors).map(|factor| self.take(&format!("factor.{factor}"))).collect::<Result<_>>()?;
        let published = self.take_any("pixel_basis")?.zip(self.take_any("core")?);
        let published = published.map(|(pixel_basis, core)| Published { pixel_basis, core });
        Ok(Arrays { gallery: self.take("gallery")?, cleaner: self.take_cleaner()?, modes, published })
    }

    fn take_cleaner(&mut self) -> Result<Cleaner> {
        Ok(Cleaner { basis: self.take("basis")?, deviations: self.take("deviations")? })
    }
}

impl TryFrom<Stored> for Model {
    type Error = Error;

    fn try_from(mut stored: Stored) -> Result<Self> {
        Stored::format_version(&stored.metadata)?;
        Ok(match serde_json::from_str::<Metadata>(&stored.metadata).map_err(broken)?.model {
            Described::Decomposition { method, precision, report, modes, limit, lengths, calibration } => {
                let model = match method {
                    Method::Cp(_) => Form::Cp(stored.take_cp()?),
                    Method::Parafac2(_) => Form::Parafac2(stored.take_parafac2(&lengths)?),
                    _ => Form::Tucker(stored.take_tucker()?),
                };
                let preprocessing = stored.take_preprocessing(&model.shape())?;
                let outliers = match stored.arrays.remove("outliers") {
                    Some(StoredArray::Bool(outliers)) => {
                        ensure_shape("the array of outliers", outliers.shape(), &model.shape())
                            .map(|()| Some(outliers))?
                    }
                    _ => None,
                };
                let fit = Fit { model, report, outliers, limit };
                let model =
                    Decomposition { method, precision, fit, modes: Vec::new(), preprocessing }.labelled(modes)?;
                match calibration {
                    Some(calibration) => Monitor::assemble(model, calibration)?.into(),
                    None => model.into(),
                }
            }
            Described::Linear(learned) => stored.take_linear("", learned)?.into(),
            Described::Ksvd(learned) => Ksvd::assemble(learned, stored.take("atoms")?)?.into(),
            Described::Pyramid { options, dictionary } => {
                SpatialPyramid { options, dictionary: Ksvd::assemble(dictionary, stored.take("atoms")?)? }.into()
            }
            Described::Background(learned) => {
                Background::assemble(learned, stored.take("pictures")?, stored.take("tolerance")?)?.into()
            }
            Described::Imputer(mut model) => {
                for (name, array) in model.arrays() {
                    *array = stored.take(&name)?;
                }
                model.checked()?.into()
            }
            Described::Classifier(described) => {
                let parts =
                    (0..described.factors.len()).map(|factor| stored.take_head(factor)).collect::<Result<_>>()?;
                Recognizer::Classifier(Classifier::assemble(described, parts)?.into()).into()
            }
            Described::Multifactor(learned) => {
                let arrays = stored.take_multifactor(learned.factors.len())?;
                Recognizer::Multifactor(Multifactor::assemble(learned, arrays)?.into()).into()
            }
            Described::TensorFaces(mut learned) => {
                learned.options.variant = Variant::TensorFaces;
                Recognizer::Multifactor(
                    Multifactor::from_gallery(learned, stored.take("gallery")?, stored.take_cleaner()?)?.into(),
                )
                .into()
            }
            Described::Nearest { recognizer, spaces } => {
                let space = |(number, learned): (usize, linear::Learned)| {
                    let model = stored.take_linear(&format!("space.{number}."), learned)?;
                    Ok(Space { model, codes: stored.take(&format!("space.{number}.codes"))? })
                };
                let spaces = spaces.into_iter().enumerate().map(space).collect::<Result<_>>()?;
                Recognizer::Nearest(Nearest::assemble(recognizer, spaces)?.into()).into()
            }
        })
    }
}
