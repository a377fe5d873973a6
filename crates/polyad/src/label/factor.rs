//! Labels.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result};

/// The name of one level of a factor. It keeps the type that it was given in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum Label {
    Flag(bool),
    Integer(i64),
    Number(f64),
    Text(String),
}

impl Label {
    /// Numbers by value, and text as people sort it: S2 before S10.
    fn natural_order(&self, other: &Self) -> Ordering {
        let key = |label: &Self| match *label {
            Self::Flag(flag) => (0, f64::from(flag), 0),
            Self::Integer(value) => (1, value as f64, value),
            Self::Number(value) => (1, value, i64::MAX),
            Self::Text(_) => (2, 0.0, 0),
        };
        match (self, other, key(self), key(other)) {
            (Self::Text(a), Self::Text(b), ..) => natord::compare(a, b).then_with(|| a.cmp(b)),
            (_, _, a, b) => a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2)),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Label {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Label {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

/// One mode of a labelled tensor, such as the station or the day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    /// What the mode is called.
    pub name: String,
    /// The label of each of its slices.
    pub levels: Vec<Label>,
}

impl Mode {
    /// The first few labels, in words.
    pub fn some_levels(&self) -> String {
        some_of(self.levels.iter())
    }
}

/// One way in which samples vary, such as the person or the light, and each sample's level of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    /// What the factor is called.
    pub name: String,
    /// Its distinct labels.
    pub levels: Vec<Label>,
    /// For each sample, its position in `levels`.
    pub samples: Vec<usize>,
}

impl Factor {
    /// A factor from each sample's label. The levels are put in natural order.
    pub fn new(name: &str, labels: impl IntoIterator<Item = impl Into<Label>>) -> Self {
        let labels: Vec<Label> = labels.into_iter().map(Into::into).collect();
        let mut levels = labels.clone();
        levels.sort_by(Label::natural_order);
        levels.dedup_by(|a, b| a.natural_order(b).is_eq());
        let samples =
            labels.iter().map(|label| levels.partition_point(|level| level.natural_order(label).is_lt())).collect();
        Self { name: name.to_owned(), levels, samples }
    }

    /// The position of the factor that has this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn position(factors: &[Self], name: &str) -> Result<usize> {
        factors.iter().position(|factor| factor.name == name).ok_or_else(|| {
            let names = some_of(factors.iter().map(|factor| &factor.name));
            Error::Invalid(format!("there is no factor {name}; the factors are {names}"))
        })
    }

    /// The position of the level that has this label or, failing that, is written the same.
    ///
    /// # Errors
    /// If there is none.
    pub fn level(&self, label: &Label) -> Result<usize> {
        let written = || self.levels.iter().position(|level| level.to_string() == label.to_string());
        self.levels.iter().position(|level| level == label).or_else(written).ok_or_else(|| {
            Error::Invalid(format!(
                "the factor {} has no level {label}; its levels are {}",
                self.name,
                self.some_levels()
            ))
        })
    }

    /// The first few levels, in words.
    pub fn some_levels(&self) -> String {
        some_of(self.levels.iter())
    }

    /// Appends the samples of `more`. Levels that are new come after those there are.
    pub(crate) fn extend(&mut self, more: &Self) {
        let position = |label: &Label| {
            self.level(label).unwrap_or_else(|_| {
                self.levels.push(label.clone());
                self.levels.len() - 1
            })
        };
        let positions: Vec<usize> = more.levels.iter().map(position).collect();
        self.samples.extend(more.samples.iter().map(|&level| positions[level]));
    }

    /// Checks that there is something to tell apart.
    pub(crate) fn ensure_classes(&self) -> Result<()> {
        ensure!(
            self.levels_in_use().len() > 1,
            "the factor {} has only one class; at least two are needed to tell them apart",
            self.name
        );
        Ok(())
    }

    pub(crate) fn validate(&self, samples: usize) -> Result<()> {
        let (name, labels) = (&self.name, self.samples.len());
        ensure!(labels == samples, "there are {samples} samples, but {labels} labels of the factor {name}");
        ensure!(
            self.samples.iter().all(|&level| level < self.levels.len()),
            "a sample of the factor {name} has no level"
        );
        let finite = |label: &Label| !matches!(label, Label::Number(value) if !value.is_finite());
        ensure!(self.levels.iter().all(finite), "a label of the factor {name} is NaN or infinite");
        Ok(())
    }

    /// The same factor over some of the samples. All levels stay.
    pub(crate) fn select(&self, samples: &[usize]) -> Self {
        Self {
            samples: samples.iter().map(|&sample| self.samples[sample]).collect(),
            name: self.name.clone(),
            levels: self.levels.clone(),
        }
    }

    /// The same factor with only the levels that have a sample.
    pub(crate) fn without_unused(&self) -> Self {
        let used = self.levels_in_use();
        Self {
            name: self.name.clone(),
            levels: used.iter().map(|&level| self.levels[level].clone()).collect(),
            samples: self.samples.iter().map(|&own| used.partition_point(|&level| level < own)).collect(),
        }
    }

    /// The samples of each level.
    pub(crate) fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.levels.len()];
        self.samples.iter().enumerate().for_each(|(sample, &level)| members[level].push(sample));
        members
    }

    /// The levels that have a sample.
    pub(crate) fn levels_in_use(&self) -> Vec<usize> {
        self.members().iter().enumerate().filter(|(_, members)| !members.is_empty()).map(|(level, _)| level).collect()
    }
}

pub(super) fn some_of(names: impl ExactSizeIterator<Item = impl fmt::Display>) -> String {
    let more = if names.len() > 8 { ", …" } else { "" };
    names.take(8).map(|name| name.to_string()).collect::<Vec<_>>().join(", ") + more
}
