//! The classifiers and their options.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::vision::FrontEnd;

/// The atoms in an OMP code unless an option says otherwise, as for LC-KSVD on faces (Jiang, Lin and Davis 2011).
pub(super) const NONZEROS: usize = 30;
/// The α of whitening by power and of OTSDF, unless an option says otherwise. Empirical.
pub(super) const TRADEOFF: f64 = 0.3;
/// The values that options may have. Samples are of unit length, so these are far wider than what is useful.
const COUNTS: RangeInclusive<usize> = 1..=1_000_000_000;
const SCALES: RangeInclusive<f64> = 1e-6..=1e6;
const PENALTIES: RangeInclusive<f64> = 0.0..=1e6;

/// Options of [`Classifier::fit`](super::Classifier::fit).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassifierOptions {
    /// The method.
    pub method: ClassifierMethod,
    /// What is done to a sample first. Unset, it is chosen by validation inside the gallery.
    pub front_end: Option<FrontEnd>,
    /// Records that the pictures were stretched to their size, so that probes read from files are stretched too.
    #[serde(default)]
    pub resize: bool,
    /// The name of each feature, if they have any. A table of probes is matched to them.
    #[serde(default)]
    pub columns: Vec<String>,
    /// Seeds the folds and the dictionaries.
    #[serde(default)]
    pub seed: u64,
}

impl From<ClassifierMethod> for ClassifierOptions {
    fn from(method: ClassifierMethod) -> Self {
        Self { method, front_end: None, resize: false, columns: Vec::new(), seed: 0 }
    }
}

/// A classifier with its own options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "options", rename_all = "snake_case")]
pub enum ClassifierMethod {
    /// Sparse class-dependent feature analysis (Luu 2013, §5.3). By default, KCFA's response plus each class's sum in
    /// the probe's sparse, non-negative code.
    Scfa(FilterOptions),
    /// Kernel class-dependent feature analysis: one kernel filter for each class, on pre-whitened samples.
    Kcfa(FilterOptions),
    /// Class-dependent feature analysis: one linear filter for each class, that gives 1 for it and 0 for the others.
    Cfa(FilterOptions),
    /// One minimum average correlation energy filter for each class (Mahalanobis, Kumar and Casasent 1987).
    Mace(CorrelationOptions),
    /// One optimal trade-off filter for each class (Réfrégier 1990).
    Otsdf(CorrelationOptions),
    /// Sparse representation classification (Wright et al. 2009).
    Src(SrcOptions),
    /// K-SVD, then ridge regression on the codes.
    Ksvd(DictionaryOptions),
    /// Discriminative K-SVD (Zhang and Li 2010), which learns the classifier with the dictionary.
    Dksvd(DictionaryOptions),
    /// Label-consistent K-SVD (Jiang, Lin and Davis 2011), with ridge regression afterwards.
    Lcksvd1(DictionaryOptions),
    /// Label-consistent K-SVD, which learns the classifier with the dictionary.
    Lcksvd(DictionaryOptions),
}

/// How samples are pre-whitened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Whitening {
    /// Not at all.
    None,
    /// By the thesis's T = αD + √(1 − α²)·I, where D is the mean power: of each frequency in a grey picture, or else of
    /// each feature.
    Power,
    /// By the shrunken covariance within the classes, in its 256 strongest directions.
    Covariance,
}

/// Options of SCFA, KCFA and CFA. What is unset is chosen by validation inside the gallery, unless it says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilterOptions {
    /// Whether the method is as the thesis prints it: whitened by power and, for SCFA, with L1 filters on OMP codes.
    pub published: bool,
    /// Whether the filters are in the space of a Gaussian kernel. Unset, they are, except CFA's.
    pub kernel: Option<bool>,
    /// The kernel's squared width, in variances of the gallery.
    pub width: Option<f64>,
    /// The ridge of the filters, as a share of that variance.
    pub ridge: Option<f64>,
    /// How samples are pre-whitened.
    pub whitening: Option<Whitening>,
    /// What is added to the covariance, as a multiple of its mean eigenvalue.
    pub shrinkage: Option<f64>,
    /// The α of whitening by power; 0.3 if unset.
    pub tradeoff: Option<f64>,
    /// The atoms of each class, learned by K-SVD. Unset, the samples themselves are the atoms.
    pub atoms: Option<usize>,
    /// The penalty of SCFA's codes; 0.03 if unset. Samples are of unit length.
    pub alpha: Option<f64>,
    /// The atoms in a code of the published SCFA; 30 if unset.
    pub nonzeros: Option<usize>,
    /// Makes the filters L1, with this λ (equation 5.15). Unset, only the published SCFA's are, with 0.01.
    pub penalty: Option<f64>,
    /// The weights F of the L1 penalty: one for each atom or, if `grouped`, for each class.
    pub weights: Option<Vec<f64>>,
    /// Whether the L1 penalty is on the length of each class's part of a filter (equation 5.21).
    pub grouped: bool,
}

/// Options of MACE and OTSDF.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CorrelationOptions {
    /// From 0, which bears the most noise, to 1, which gives the sharpest peak. Unset, 1 for MACE and 0.3 for OTSDF.
    pub tradeoff: Option<f64>,
}

/// Options of SRC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SrcOptions {
    /// The penalty of the codes, for samples of unit length. Unset, it is a tenth of 1 − the usual cosine between
    /// a sample and its nearest.
    pub alpha: Option<f64>,
    /// Whether a probe may also have a sparse error of any size.
    pub occlusion: bool,
}

/// Options of the classifiers on a learned dictionary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DictionaryOptions {
    /// The atoms for each class; 32 if unset. A class has no more than it has samples.
    pub atoms: Option<usize>,
    /// The atoms in a code; 30 if unset, but at most half the values of a sample.
    pub nonzeros: Option<usize>,
    /// The weight of the term that ties each atom to a class; 0.001 if unset. Samples are of unit length.
    pub consistency: Option<f64>,
    /// The weight of the classifier's error; 0.01 if unset.
    pub discrimination: Option<f64>,
}

impl ClassifierMethod {
    /// Its name in lower case.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scfa(_) => "scfa",
            Self::Kcfa(_) => "kcfa",
            Self::Cfa(_) => "cfa",
            Self::Mace(_) => "mace",
            Self::Otsdf(_) => "otsdf",
            Self::Src(_) => "src",
            Self::Ksvd(_) => "ksvd",
            Self::Dksvd(_) => "dksvd",
            Self::Lcksvd1(_) => "lcksvd1",
            Self::Lcksvd(_) => "lcksvd",
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        match self {
            Self::Scfa(options) | Self::Kcfa(options) | Self::Cfa(options) => {
                ensure_within("width", options.width, SCALES)?;
                ensure_within("ridge", options.ridge, PENALTIES)?;
                ensure_within("shrinkage", options.shrinkage, SCALES)?;
                ensure_within("tradeoff", options.tradeoff, 0.0..=1.0)?;
                ensure_within("atoms", options.atoms, COUNTS)?;
                ensure_within("alpha", options.alpha, PENALTIES)?;
                ensure_within("nonzeros", options.nonzeros, COUNTS)?;
                ensure_within("penalty", options.penalty, PENALTIES)
            }
            Self::Mace(options) | Self::Otsdf(options) => ensure_within("tradeoff", options.tradeoff, 0.0..=1.0),
            Self::Src(options) => ensure_within("alpha", options.alpha, PENALTIES),
            Self::Ksvd(options) | Self::Dksvd(options) | Self::Lcksvd1(options) | Self::Lcksvd(options) => {
                ensure_within("atoms", options.atoms, COUNTS)?;
                ensure_within("nonzeros", options.nonzeros, COUNTS)?;
                ensure_within("consistency", options.consistency, PENALTIES)?;
                ensure_within("discrimination", options.discrimination, PENALTIES)
            }
        }
    }
}

fn ensure_within<V: PartialOrd + Display>(name: &str, value: Option<V>, range: RangeInclusive<V>) -> Result<()> {
    if let Some(value) = value {
        ensure!(range.contains(&value), "{name} must be from {} to {}, not {value}", range.start(), range.end());
    }
    Ok(())
}
