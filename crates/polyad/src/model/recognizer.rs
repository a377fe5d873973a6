//! Any way to predict the factors of samples.

use ndarray::Axis;
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::classify::{Classifier, ClassifierMethod, ClassifierOptions, Nearest, NearestOptions};
use crate::error::ensure;
use crate::label::{Factor, Mode, Prediction};
use crate::linear::LinearMethod;
use crate::multifactor::{Multifactor, MultifactorOptions, Variant};
use crate::recognize::{Recognize, predict};
use crate::solve::{Observer, Warning};
use crate::{Error, Observed, Result};

/// A method of recognition with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recognition {
    /// CSMA, TensorFaces, MICA or SPMA.
    Multifactor(MultifactorOptions),
    /// The nearest sample under PCA, LDA, LPP, ICA or NMF.
    Nearest(NearestOptions),
    /// SCFA or one of its rivals.
    Classifier(ClassifierOptions),
}

/// A fitted [`Recognition`].
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum Recognizer {
    Multifactor(Box<Multifactor>),
    Nearest(Box<Nearest>),
    Classifier(Box<Classifier>),
}

impl Recognition {
    /// The names of all methods, the default first.
    pub const NAMES: [&str; 19] = [
        "csma",
        "tensorfaces",
        "mica",
        "spma",
        "pca",
        "lda",
        "lpp",
        "ica",
        "nmf",
        "scfa",
        "kcfa",
        "cfa",
        "mace",
        "otsdf",
        "src",
        "ksvd",
        "dksvd",
        "lcksvd",
        "lcksvd1",
    ];

    /// The method that has one of the [names](Self::NAMES), with its default options.
    ///
    /// # Errors
    /// If there is none.
    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|method| method.name() == name).ok_or_else(|| {
            Error::Invalid(format!("there is no method {name}; the methods are {}", Self::NAMES.join(", ")))
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        let variants = [Variant::Csma, Variant::TensorFaces, Variant::Mica, Variant::Spma];
        let linear = [
            LinearMethod::Pca(Default::default()),
            LinearMethod::Lda(Default::default()),
            LinearMethod::Lpp(Default::default()),
            LinearMethod::Ica(Default::default()),
            LinearMethod::Nmf(Default::default()),
        ];
        let classifiers = [
            ClassifierMethod::Scfa(Default::default()),
            ClassifierMethod::Kcfa(Default::default()),
            ClassifierMethod::Cfa(Default::default()),
            ClassifierMethod::Mace(Default::default()),
            ClassifierMethod::Otsdf(Default::default()),
            ClassifierMethod::Src(Default::default()),
            ClassifierMethod::Ksvd(Default::default()),
            ClassifierMethod::Dksvd(Default::default()),
            ClassifierMethod::Lcksvd(Default::default()),
            ClassifierMethod::Lcksvd1(Default::default()),
        ];
        let multifactor = variants.into_iter().map(|variant| Self::Multifactor(MultifactorOptions::of(variant)));
        multifactor
            .chain(linear.map(|method| Self::Nearest(method.into())))
            .chain(classifiers.map(|method| Self::Classifier(method.into())))
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Multifactor(options) => options.variant.name(),
            Self::Nearest(options) => options.method.name(),
            Self::Classifier(options) => options.method.name(),
        }
    }

    /// Learns the factors of `data`, whose first mode is the samples.
    ///
    /// # Errors
    /// Those of the method.
    pub fn fit<T: Real>(
        &self,
        data: &Observed<T>,
        factors: &[Factor],
        observer: &mut dyn Observer,
    ) -> Result<Recognizer> {
        Ok(match self {
            Self::Multifactor(options) => {
                Recognizer::Multifactor(Multifactor::fit(data, factors, options, observer)?.into())
            }
            Self::Nearest(options) => Recognizer::Nearest(Nearest::fit(data, factors, options, observer)?.into()),
            Self::Classifier(options) => {
                Recognizer::Classifier(Classifier::fit(data, factors, options, observer)?.into())
            }
        })
    }
}

impl Recognizer {
    /// The method and the options that it was fitted with.
    pub fn method(&self) -> Recognition {
        match self {
            Self::Multifactor(model) => Recognition::Multifactor(model.options().clone()),
            Self::Nearest(model) => Recognition::Nearest(model.options().clone()),
            Self::Classifier(model) => Recognition::Classifier(model.options().clone()),
        }
    }

    fn fitted(&self) -> &dyn Recognize {
        match self {
            Self::Multifactor(model) => &**model,
            Self::Nearest(model) => &**model,
            Self::Classifier(model) => &**model,
        }
    }

    /// The factors, with their levels.
    pub fn factors(&self) -> &[Factor] {
        self.fitted().factors()
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        self.fitted().input().sample_shape
    }

    /// Whether its pictures were stretched to their size, so that probes should be too.
    pub fn resizes(&self) -> bool {
        self.fitted().input().resize
    }

    /// The name of each feature; none if they had none.
    pub fn columns(&self) -> &[String] {
        self.fitted().input().columns
    }

    /// What the caller should know of the fit.
    pub fn warnings(&self) -> Vec<Warning> {
        self.fitted().warnings()
    }

    /// Predicts every factor of each probe.
    ///
    /// # Errors
    /// Those of the method.
    pub fn predict<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Vec<Prediction>> {
        predict(self.fitted(), probes, observer)
    }

    /// [`Self::predict`], but each factor that `among` names gets only the levels that it lists there. The scores of
    /// all levels stay as they are.
    ///
    /// # Errors
    /// If a factor or a level does not exist, or a list is empty; and those of the method.
    pub fn predict_among<T: Real>(
        &self,
        probes: &Observed<T>,
        among: &[Mode],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Prediction>> {
        let mut allowed = vec![Vec::new(); self.factors().len()];
        for Mode { name, levels } in among {
            let factor = Factor::position(self.factors(), name)?;
            ensure!(!levels.is_empty(), "at least one level of the factor {name} is needed to predict among");
            for level in levels {
                allowed[factor].push(self.factors()[factor].level(level)?);
            }
        }
        let mut predictions = self.predict(probes, observer)?;
        for (prediction, allowed) in predictions.iter_mut().zip(allowed).filter(|(_, allowed)| !allowed.is_empty()) {
            let limited = Prediction::from(prediction.scores.select(Axis(1), &allowed));
            prediction.levels = limited.levels.into_iter().map(|place| allowed[place]).collect();
        }
        Ok(predictions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_are_those_of_all_methods() {
        assert_eq!(Recognition::all().map(|method| method.name()).collect::<Vec<_>>(), Recognition::NAMES);
    }
}
