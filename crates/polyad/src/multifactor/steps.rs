//! The record of what a fit did, and of what it could not do.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Alignment, Basis, MultifactorOptions, Rule};
use crate::sensing::Sketch;
use crate::solve::Warning;

/// What a step of a fit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Fills the gallery's holes and, if robust, replaces its outliers.
    Clean,
    /// Shortens the samples by a sketch.
    Compress,
    /// Finds the pixel basis by the SVD.
    PixelSvd,
    /// Finds it by SVD-L1, which also recovers the gallery.
    PixelSvdL1,
    /// Makes its columns independent.
    PixelIca,
    /// Finds a mode matrix by the SVD of an unfolding.
    Svd,
    /// Finds it by SVD-L1.
    SvdL1,
    /// Makes its columns independent.
    Ica,
    /// Refines the cut mode matrices in turn.
    IterativeReduction,
    /// Replaces a mode matrix by the reference of its submanifolds.
    Align,
    /// Computes the core tensor.
    Core,
    /// Chooses a factor's front end.
    Describe,
    /// Chooses a factor's rule.
    Classify,
    /// Estimates the scores of strangers, and weighs the levels that have few samples.
    Calibrate,
}

/// One step of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What it does.
    pub name: Action,
    /// The factor that it is about, if it is about one.
    pub factor: Option<String>,
    /// What came of it or, if it was skipped, why.
    pub note: String,
}

/// The name that a choice has in a model file and in the manual.
pub fn name_of(choice: impl Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().to_owned()
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let factor = self.factor.as_ref().map_or(String::new(), |factor| format!(" ({factor})"));
        write!(f, "{}{factor}: {}", name_of(self.name), self.note)
    }
}

/// The steps of a fit so far.
#[derive(Default)]
pub struct Log {
    pub steps: Vec<Step>,
    pub skipped: Vec<Step>,
}

impl Log {
    pub fn ran(&mut self, name: Action, factor: Option<&str>, note: impl Into<String>) {
        self.steps.push(Step { name, factor: factor.map(str::to_owned), note: note.into() });
    }

    pub fn skip(&mut self, name: Action, factor: Option<&str>, reason: impl Into<String>) {
        self.skipped.push(Step { name, factor: factor.map(str::to_owned), note: reason.into() });
    }

    /// The sketch for samples of this shape, if there is one, with its entry in the log.
    pub fn sketch(&mut self, options: &MultifactorOptions, shape: (usize, usize)) -> Option<Sketch> {
        let sketch = options.sketch_for(shape);
        let length = shape.1;
        match sketch {
            Some(Sketch { kind, size, .. }) => {
                self.ran(Action::Compress, None, format!("{} sketch, {size} of {length} values", name_of(kind)));
            }
            None if options.wants_sketch() => {
                let reason = format!("samples of {length} values are too short to gain from it; give a compression");
                self.skip(Action::Compress, None, reason);
            }
            None => {}
        }
        sketch
    }

    /// A warning for each option that was given and changed nothing.
    pub fn unused(&self, options: &MultifactorOptions) -> Vec<Warning> {
        let basis = if options.published && options.basis() == Basis::L1 { Action::PixelSvdL1 } else { Action::SvdL1 };
        let asked = [
            ("basis", options.basis == Some(Basis::L1), basis),
            ("basis", matches!(options.basis, Some(Basis::Ica | Basis::IcaFibres)), Action::Ica),
            ("alignment", options.alignment.is_some_and(|own| own != Alignment::None), Action::Align),
            ("sketch", options.sketch.is_some(), Action::Compress),
            ("distortion", options.distortion.is_some(), Action::Compress),
        ];
        let why_not = |action: Action| {
            let has_run = self.steps.iter().any(|step| step.name == action);
            self.skipped.iter().find(|step| step.name == action && !has_run).map(|step| step.note.as_str())
        };
        let skipped = asked.into_iter().filter(|&(_, is_given, _)| is_given);
        let skipped = skipped.filter_map(|(option, _, action)| Some((option, why_not(action)?)));
        let lacks_kernel = options.rule.is_some_and(|rule| rule != Rule::Kernel);
        let overruled = [
            (options.width.is_some() && lacks_kernel, "width", "only the kernel rule has one"),
            (options.distortion.and(options.compression).is_some(), "distortion", "the compression sizes the sketch"),
            (options.sketch.is_some() && !options.wants_sketch(), "sketch", "a compression of 1 keeps every value"),
        ];
        let overruled = overruled.into_iter().filter_map(|(is, option, reason)| is.then_some((option, reason)));
        let warning =
            |(option, reason): (&str, &str)| Warning::UnusedOption { option: option.into(), reason: reason.into() };
        skipped.chain(overruled).map(warning).collect()
    }
}
