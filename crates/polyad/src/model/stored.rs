//! Models as named arrays and one JSON entry: what a model file holds.

use std::collections::BTreeMap;

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use super::{Calibration, Method, Precision};
use crate::decompose::Limit;
use crate::label::Mode;
use crate::{Report, classify, linear, multifactor, restore, sparse, vision};

/// The newest format. Every earlier one must still open.
pub(super) const FORMAT_VERSION: u64 = 3;

/// An array of a stored model.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum StoredArray {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
    Bool(ArrayD<bool>),
}

/// A model taken apart for storage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// JSON with the format version, the method, its options, the labels and the report.
    pub metadata: String,
    /// The arrays, by name.
    pub arrays: BTreeMap<String, StoredArray>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    pub format_version: u64,
    #[serde(flatten)]
    pub model: Described,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "model", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "there is one for a whole file")]
pub(super) enum Described {
    Decomposition {
        method: Method,
        precision: Precision,
        report: Report,
        #[serde(default)]
        modes: Vec<Mode>,
        limit: Option<Limit>,
        /// For PARAFAC2, the rows of each slice and then those of the tensor.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lengths: Vec<usize>,
        /// For a monitor, its limits.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        calibration: Option<Calibration>,
    },
    Linear(linear::Learned),
    Ksvd(sparse::Learned),
    Pyramid {
        options: vision::PyramidOptions,
        dictionary: sparse::Learned,
    },
    Background(restore::background::Learned),
    Imputer(Box<restore::Imputer>),
    Classifier(classify::Described),
    Multifactor(multifactor::Learned),
    Nearest {
        recognizer: classify::Learned,
        spaces: Vec<linear::Learned>,
    },
    /// Format version 1 only: TensorFaces without mode matrices.
    TensorFaces(multifactor::Learned),
}
