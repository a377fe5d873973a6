//! From a model to its stored form.

use ndarray::{ArrayRef, Dimension};
use polyad_linalg::{Real, cast};

use super::stored::{Described, FORMAT_VERSION, Metadata};
use super::{Calibration, Decomposition, Form, Model, Precision, Recognizer, Stored, StoredArray};
use crate::classify::{Classifier, Nearest};
use crate::linear::{Linear, Parts};
use crate::multifactor::{Arrays, Multifactor, Published};

impl Stored {
    fn put<T: Real, D: Dimension>(&mut self, name: impl Into<String>, array: &ArrayRef<T, D>, precision: Precision) {
        let array = match precision {
            Precision::Float32 => StoredArray::F32(cast(array).into_dyn()),
            Precision::Float64 => StoredArray::F64(cast(array).into_dyn()),
        };
        self.arrays.insert(name.into(), array);
    }

    fn put_decomposition(&mut self, model: &Decomposition, calibration: Option<Calibration>) -> Described {
        let Decomposition { method, precision, fit, modes, preprocessing } = model;
        let mut lengths = Vec::new();
        match &fit.model {
            Form::Cp(cp) => self.put("weights", &cp.weights, *precision),
            Form::Tucker(tucker) => self.put("core", &tucker.core, *precision),
            Form::Parafac2(model) => {
                self.put("weights", &model.weights, Precision::Float64);
                self.put("root", &model.root, Precision::Float64);
                self.put("profiles", &model.stacked_profiles(), Precision::Float64);
                lengths.extend(model.profiles.iter().map(|own| own.nrows()).chain([model.rows]));
            }
        }
        // PARAFAC2 is solved in double precision, whatever the data's.
        let kept = if lengths.is_empty() { precision } else { &Precision::Float64 };
        for (name, steps) in [("center", &preprocessing.centers), ("scale", &preprocessing.scales)] {
            steps.iter().for_each(|(mode, own)| self.put(format!("{name}.{mode}"), own, Precision::Float64));
        }
        for (mode, factor) in fit.model.factors().into_iter().enumerate() {
            factor.into_iter().for_each(|factor| self.put(format!("factor.{mode}"), factor, *kept));
        }
        self.arrays.extend(fit.outliers.clone().map(|outliers| ("outliers".into(), StoredArray::Bool(outliers))));
        Described::Decomposition {
            method: method.clone(),
            precision: *precision,
            report: fit.report.clone(),
            modes: modes.clone(),
            limit: fit.limit.clone(),
            lengths,
            calibration,
        }
    }

    fn put_linear(&mut self, prefix: &str, model: &Linear) {
        let Parts { mean, components, patterns, strengths, shares, discriminants } = &model.parts;
        let classes = discriminants.as_ref();
        let vectors = [
            ("mean", Some(mean)),
            ("strengths", Some(strengths)),
            ("shares", Some(shares)),
            ("offsets", classes.map(|own| &own.offsets)),
        ];
        let matrices = [
            ("components", Some(components)),
            ("patterns", patterns.as_ref()),
            ("weights", classes.map(|own| &own.weights)),
        ];
        let vectors = vectors.into_iter().filter_map(|(name, array)| Some((name, array?.view().into_dyn())));
        for (name, array) in
            vectors.chain(matrices.into_iter().filter_map(|(name, array)| Some((name, array?.view().into_dyn()))))
        {
            self.put(format!("{prefix}{name}"), &array, Precision::Float64);
        }
    }

    fn put_multifactor(&mut self, model: &Multifactor) -> Described {
        let Arrays { gallery, cleaner, modes, published } = &model.arrays;
        self.put("gallery", gallery, Precision::Float32);
        self.put("basis", &cleaner.basis, Precision::Float32);
        self.put("deviations", &cleaner.deviations, Precision::Float32);
        if let Some(Published { pixel_basis, core }) = published {
            self.put("pixel_basis", pixel_basis, Precision::Float32);
            self.put("core", core, Precision::Float32);
        }
        for (factor, matrix) in modes.iter().enumerate() {
            self.put(format!("factor.{factor}"), matrix, Precision::Float64);
        }
        Described::Multifactor(model.learned.clone())
    }

    fn put_classifier(&mut self, model: &Classifier) -> Described {
        for (factor, head) in model.heads.iter().enumerate() {
            for (name, array) in head.parts.clone().named() {
                array.iter().for_each(|array| self.put(format!("factor.{factor}.{name}"), array, Precision::Float32));
            }
        }
        Described::Classifier(model.described.clone())
    }

    fn put_nearest(&mut self, model: &Nearest) -> Described {
        for (number, space) in model.spaces.iter().enumerate() {
            self.put_linear(&format!("space.{number}."), &space.model);
            self.put(format!("space.{number}.codes"), &space.codes, Precision::Float32);
        }
        let spaces = model.spaces.iter().map(|space| space.model.learned.clone()).collect();
        Described::Nearest { recognizer: model.learned.clone(), spaces }
    }
}

impl From<&Model> for Stored {
    fn from(model: &Model) -> Self {
        let mut stored = Self::default();
        let model = match model {
            Model::Decomposition(model) => stored.put_decomposition(model, None),
            Model::Monitor(monitor) => stored.put_decomposition(&monitor.model, Some(monitor.calibration.clone())),
            Model::Linear(model) => {
                stored.put_linear("", model);
                Described::Linear(model.learned.clone())
            }
            Model::Ksvd(model) => {
                stored.put("atoms", &model.atoms(), Precision::Float64);
                Described::Ksvd(model.learned.clone())
            }
            Model::Pyramid(model) => {
                stored.put("atoms", &model.dictionary.atoms(), Precision::Float64);
                Described::Pyramid { options: model.options.clone(), dictionary: model.dictionary.learned.clone() }
            }
            Model::Background(model) => {
                stored.put("pictures", &model.pictures, Precision::Float32);
                stored.put("tolerance", &model.tolerance, Precision::Float32);
                Described::Background(model.learned.clone())
            }
            Model::Imputer(model) => {
                let mut model = model.clone();
                model.arrays().into_iter().for_each(|(name, array)| stored.put(name, array, Precision::Float32));
                Described::Imputer(model)
            }
            Model::Recognizer(Recognizer::Classifier(model)) => stored.put_classifier(model),
            Model::Recognizer(Recognizer::Multifactor(model)) => stored.put_multifactor(model),
            Model::Recognizer(Recognizer::Nearest(model)) => stored.put_nearest(model),
        };
        stored.metadata =
            serde_json::to_string(&Metadata { format_version: FORMAT_VERSION, model }).expect("all keys are text");
        stored
    }
}
