//! What the commands say about a model, in words and as JSON.

use std::fmt::{self, Display};

use polyad::Report;
use polyad::classify::{Classifier, Nearest};
use polyad::decompose::Loss;
use polyad::linear::Linear;
use polyad::model::{Decomposition, Method, Model, Monitor, Recognizer};
use polyad::multifactor::Multifactor;
use polyad::restore::Imputer;
use polyad::sparse::Ksvd;
use serde::Serialize;
use serde_json::{Value, json};

use crate::console::printable;
use crate::report::arrays::Names;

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

    pub fn lines(&self) -> &[(String, String)] {
        &self.lines
    }

    /// The lines on how a solver ended.
    pub fn report(&mut self, report: &Report) {
        self.line("relative error", format!("{:.4e} on the observed entries", report.relative_error));
        if let Some(error) = report.preprocessed_error {
            self.line("preprocessed error", format!("{error:.4e} on the centred and scaled entries"));
        }
        if let Some(consistency) = report.core_consistency {
            self.line("core consistency", crate::report::figure(consistency));
        }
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

/// The first few labels.
pub fn some_of(labels: &[String]) -> String {
    const LISTED: usize = 10;
    match labels.len() {
        0 => "none".into(),
        count if count <= LISTED => labels.join(", "),
        count => format!("{} and {} more", labels[..LISTED].join(", "), count - LISTED),
    }
}

/// The name that the library gives to a choice.
fn name(choice: impl Serialize) -> String {
    json!(choice).as_str().unwrap_or_default().to_owned()
}

pub fn model(model: &Model) -> Description {
    match model {
        Model::Decomposition(model) => decomposition(model),
        Model::Monitor(model) => monitor(model),
        Model::Linear(model) => linear(model),
        Model::Ksvd(model) => ksvd("ksvd", model),
        Model::Pyramid(model) => ksvd("spatial pyramid", model.dictionary()),
        Model::Background(model) => {
            let mut description = Description::new(
                json!({ "method": "background", "options": model.options(), "frame_shape": model.frame_shape(), "rank": model.rank() }),
            );
            description.line("method", "background");
            description.line("frames", format!("{}, rank {}", by(model.frame_shape()), model.rank()));
            description
        }
        Model::Imputer(model) => imputer(model),
        Model::Recognizer(model) => recognizer(model),
    }
}

pub fn decomposition(
    Decomposition { method: fitted_by, precision, fit, modes, preprocessing }: &Decomposition,
) -> Description {
    let (method, shape, rank) = (json!(fitted_by), fit.model.shape(), fit.model.rank());
    let outliers = fit.outliers.as_ref().map(|outliers| outliers.iter().filter(|&&outlier| outlier).count());
    let mut description = Description::new(json!({
        "method": method["name"], "options": method["options"], "precision": precision, "shape": shape, "rank": rank,
        "converged": fit.report.converged(), "relative_error": fit.report.relative_error, "outliers": outliers, "report": fit.report, "modes": modes,
    }));
    description
        .line("method", name(&method["name"]) + if method["options"]["robust"] == true { ", robust" } else { "" });
    if let Method::Cp(options) = &fitted_by {
        (options.loss != Loss::Squares).then(|| description.line("loss", name(options.loss)));
        for &(mode, constraint) in &options.constraints {
            let strength = constraint.strength().map_or(String::new(), |strength| format!(", strength {strength:.3e}"));
            let mode = modes.get(mode).map_or(format!("mode {mode}"), |own| own.name.clone());
            description.line(constraint.name(), format!("{mode}{strength}"));
        }
    }
    description.line("data", format!("{}, {}", by(&shape), name(precision)));
    if !modes.is_empty() {
        description.line("modes", modes.iter().map(|mode| mode.name.as_str()).collect::<Vec<_>>().join(" × "));
    }
    let [center, scale] = preprocessing.modes();
    for (key, words, listed) in [("center", "centred across", center), ("scale", "scaled within", scale)] {
        if !listed.is_empty() {
            description.line(words, listed.iter().map(|&mode| Names(modes).mode(mode)).collect::<Vec<_>>().join(", "));
            description.json[key] = json!(listed);
        }
    }
    let choice = fit.report.rank_choice.as_ref().map_or(String::new(), |choice| {
        match choice.trials.iter().rev().find(|trial| trial.replication.is_some()) {
            Some(highest) if highest.rank != rank => {
                format!(", the highest that replicates; {} predicts best", by(&highest.rank))
            }
            Some(_) => ", chosen on held-out entries, and it replicates".into(),
            None => ", chosen on held-out entries".into(),
        }
    });
    description.line("rank", by(&rank) + &choice);
    description.report(&fit.report);
    if let Some(outliers) = outliers {
        description.line("outliers", outliers);
    }
    description
}

pub fn monitor(monitor: &Monitor) -> Description {
    let mut description = decomposition(monitor.model());
    let calibration = monitor.calibration();
    let names = Names(&monitor.model().modes);
    let [samples, variables] = [calibration.mode, calibration.variables].map(|mode| names.mode(mode));
    description.line(
        "monitor",
        format!("{} normal samples along {samples}; variables along {variables}", calibration.held_out.len()),
    );
    if let Ok(limits) = monitor.limits(None) {
        let [t2, q, score] = [limits.t2, limits.q, limits.score].map(crate::report::figure);
        description.line(format!("{} limits", percent(limits.level)), format!("T² {t2}, Q {q}, score {score}"));
        description.json["limits"] = json!(limits);
    }
    description
}

fn imputer(model: &Imputer) -> Description {
    let mut description = Description::new(json!({
        "method": "imputer", "options": model.options(), "shape": model.shape(), "report": model.report(), "modes": model.modes(),
    }));
    let names = Names(model.modes());
    description.line("method", "imputer");
    description
        .line("data", format!("{}; new data comes along {}", by(model.shape()), names.mode(model.options().mode)));
    crate::repair::describe_model(&mut description, model.report(), &names);
    description
}

fn linear(model: &Linear) -> Description {
    let (method, components) = (model.method().name(), model.shares().len());
    let mut description = Description::new(json!({
        "method": method, "options": json!(model.method())["options"], "sample_shape": model.sample_shape(),
        "components": components, "report": model.report(),
    }));
    description.line("method", method);
    description.line("components", format!("{components} of {}", by(model.sample_shape())));
    if model.patterns().is_some() {
        description.report(model.report());
    }
    description
}

fn ksvd(method: &str, model: &Ksvd) -> Description {
    let atoms = model.atoms().nrows();
    let mut description = Description::new(json!({
        "method": method, "options": model.options(), "sample_shape": model.sample_shape(), "components": atoms, "report": model.report(),
    }));
    description.line("method", method);
    description.line("atoms", format!("{atoms} of {}", by(model.sample_shape())));
    description.report(model.report());
    description
}

pub fn recognizer(model: &Recognizer) -> Description {
    let (method, samples) = (model.method().name(), model.factors()[0].samples.len());
    let factors: Vec<Value> =
        model.factors().iter().map(|factor| json!({ "name": factor.name, "levels": factor.levels })).collect();
    let mut description = Description::new(
        json!({ "method": method, "samples": samples, "sample_shape": model.sample_shape(), "factors": factors }),
    );
    description.line("method", method);
    description.line("gallery", format!("{samples} samples of {}", by(model.sample_shape())));
    match model {
        Recognizer::Multifactor(model) => multifactor(model, &mut description),
        Recognizer::Nearest(model) => nearest(model, &mut description),
        Recognizer::Classifier(model) => classifier(model, &mut description),
    }
    description
}

fn classifier(model: &Classifier, description: &mut Description) {
    (description.json["options"], description.json["recipes"]) =
        (json!(model.options()), json!(model.hyperparameters()));
    for (factor, recipe) in model.factors().iter().zip(model.hyperparameters()) {
        let check = recipe.accuracy.map(|accuracy| format!("; {} of the left-out samples right", percent(accuracy)));
        let steps = format!("{} front end, whitening {}", name(recipe.front_end), name(recipe.whitening));
        description.line(&factor.name, format!("{} levels; {steps}{}", factor.levels.len(), check.unwrap_or_default()));
    }
}

fn nearest(model: &Nearest, description: &mut Description) {
    description.json["options"] = json!(model.options());
    for (position, factor) in model.factors().iter().enumerate() {
        let components = model.space(position).map_or(0, |space| space.shares().len());
        description
            .line(&factor.name, format!("{} levels; nearest sample in {components} components", factor.levels.len()));
    }
}

fn multifactor(model: &Multifactor, description: &mut Description) {
    let report = model.report();
    (description.json["options"], description.json["report"]) = (json!(model.options()), json!(report));
    let mut steps: Vec<String> = report.steps.iter().map(|step| name(step.name)).collect();
    steps.dedup();
    if model.options().published {
        description.line("as published", steps.join(", "));
        report.skipped.iter().for_each(|step| description.line("skipped", step));
    } else {
        description.line("chain", "clean, describe, classify; --published runs the paper");
    }
    description.line(
        "damage",
        format!("{} of the values missing, {} replaced as outliers", percent(report.missing), percent(report.outliers)),
    );
    report.compressed.iter().for_each(|size| description.line("compressed", format!("to {size} values")));
    if let Some(scarce) = &report.scarce {
        description.line("few samples", format!("{} levels, scored by what the others show", scarce.levels.len()));
    }
    for (position, (factor, trial)) in model.factors().iter().zip(&report.chosen).enumerate() {
        let aligned = if let Some(Some(_)) = report.alignments.get(position) { "aligned" } else { "not aligned" };
        let mode =
            format!("{} levels, rank {}, {aligned}", factor.levels.len(), model.mode_matrices()[position].ncols());
        let reader =
            format!("{} rule, {} front end", name(trial.hyperparameters.rule), name(trial.hyperparameters.front_end));
        let check = match trial.probes {
            0 => "not validated".to_owned(),
            probes => format!("right in {} of {probes} left-out trials", percent(trial.accuracy)),
        };
        description.line(&factor.name, format!("{mode}; {reader}; {check}"));
    }
}
