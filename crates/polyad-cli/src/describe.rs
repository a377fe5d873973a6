//! What the commands say about a model, in words and as JSON.

use std::fmt::{self, Display};

use polyad::Report;
use polyad::model::{Decomposition, Model};
use polyad::multifactor::TensorFaces;
use serde::Serialize;
use serde_json::{Value, json};

use crate::console::printable;

pub struct Description {
    lines: Vec<(String, String)>,
    pub json: Value,
}

impl Description {
    pub fn new(json: Value) -> Self {
        Self { lines: Vec::new(), json }
    }

    pub fn line(&mut self, name: impl Display, text: impl Display) {
        self.lines.push((printable(name), printable(text)));
    }

    /// The lines on how a solver ended.
    pub fn report(&mut self, report: &Report) {
        self.line("relative error", format!("{:.4e} on the observed entries", report.relative_error));
        if let Some(bound) = report.error_bound {
            self.line("error bound", format!("{bound:.4e}"));
        }
        if report.iterations > 0 {
            self.line(
                "iterations",
                format!("{}, {}", report.iterations, if report.converged() { "converged" } else { "not converged" }),
            );
        }
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(40);
        self.lines.iter().try_for_each(|(name, text)| writeln!(f, "{name:width$}  {text}"))
    }
}

pub fn by(sizes: &[usize]) -> String {
    sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The name that the library gives to a choice.
fn name(choice: impl Serialize) -> String {
    json!(choice).as_str().unwrap_or_default().to_owned()
}

pub fn model(model: &Model) -> Description {
    match model {
        Model::Decomposition(model) => decomposition(model),
        Model::TensorFaces(model) => tensor_faces(model),
    }
}

fn decomposition(Decomposition { method, precision, fit }: &Decomposition) -> Description {
    let (method, shape, rank) = (json!(method), fit.model.shape(), fit.model.rank());
    let outliers = fit.outliers.as_ref().map(|outliers| outliers.iter().filter(|&&outlier| outlier).count());
    let mut description = Description::new(json!({
        "method": method["name"], "options": method["options"], "precision": precision, "shape": shape, "rank": rank,
        "converged": fit.report.converged(), "relative_error": fit.report.relative_error, "outliers": outliers, "report": fit.report,
    }));
    description
        .line("method", name(&method["name"]) + if method["options"]["robust"] == true { ", robust" } else { "" });
    description.line("data", format!("{}, {}", by(&shape), name(precision)));
    description
        .line("rank", by(&rank) + if fit.report.rank_choice.is_some() { ", chosen on held-out entries" } else { "" });
    description.report(&fit.report);
    if let Some(outliers) = outliers {
        description.line("outliers", outliers);
    }
    description
}

fn tensor_faces(model: &TensorFaces) -> Description {
    let (report, samples) = (model.report(), model.factors()[0].samples.len());
    let factors: Vec<Value> =
        model.factors().iter().map(|factor| json!({ "name": factor.name, "levels": factor.levels })).collect();
    let mut description = Description::new(json!({
        "method": "tensorfaces", "options": model.options(), "samples": samples, "sample_shape": model.sample_shape(),
        "factors": factors, "report": report,
    }));
    description.line("method", "tensorfaces");
    description.line("gallery", format!("{samples} samples of {}", by(model.sample_shape())));
    description.line(
        "damage",
        format!("{} of the values missing, {} replaced as outliers", percent(report.missing), percent(report.outliers)),
    );
    for (factor, trial) in model.factors().iter().zip(&report.chosen) {
        let reader = format!("{} rule, {} front end", name(trial.reader.rule), name(trial.reader.front_end));
        let check = match trial.probes {
            0 => "not validated".to_owned(),
            probes => format!("{} of {probes} left-out samples right", percent(trial.accuracy)),
        };
        description.line(&factor.name, format!("{} levels; {reader}; {check}", factor.levels.len()));
    }
    description
}
