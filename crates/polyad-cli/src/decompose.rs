//! `polyad decompose`.

use std::path::PathBuf;

use ndarray::ArrayD;
use polyad::decompose::Rank;
use polyad::model::{Decomposition, Method};
use polyad::score::flagged;
use polyad::{Error, Real, Result};
use polyad_io::{Data, Element, save_model, write_data};
use serde_json::{Value, json};

use crate::arrays::{Input, beside, data_path, with_values, write_outliers};
use crate::console::Console;
use crate::describe::{self, by, percent};
use crate::report::arrays::{self, Names};
use crate::report::{Page, Report};
use crate::streamed::{Large, is_npy};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad decompose x.npy --rank 8,8,8 --robust -o model.safetensors --restored clean.npy"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Decomposition
    #[arg(long, default_value = "tucker", value_parser = method_name, value_name = "tucker|cp|hosvd|hosvd-l1|svd-l1")]
    method: String,
    /// One rank, or one for each mode; `whole` leaves a mode as it is [default: chosen on held-out entries]
    #[arg(long, value_parser = rank)]
    rank: Option<Rank>,
    /// Use the lowest ranks whose relative error is within this target
    #[arg(long, conflicts_with = "rank", value_name = "TARGET")]
    error: Option<f64>,
    /// Ceiling of the search for a rank [default: 64]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
    /// Ignore gross errors, and flag them
    #[arg(long)]
    robust: bool,
    /// For cp: keep the factors non-negative
    #[arg(long)]
    nonnegative: bool,
    /// For cp: the number of random starts [default: up to 8, until two agree]
    #[arg(long, value_name = "N")]
    restarts: Option<usize>,
    /// For cp: accelerated or als. For hosvd: sequential, classical or randomized. For svd-l1 and hosvd-l1: adaptive or thesis [default: the first]
    #[arg(long)]
    variant: Option<String>,
    /// Array that says how much each entry counts in a robust fit
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Relative accuracy at which to stop
    #[arg(long)]
    tol: Option<f64>,
    /// Cap on the iterations
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the model's tensor, which has no holes and no outliers, as an array or a table
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    restored: Option<PathBuf>,
    /// Write a robust fit's outliers: as a table, each cell's labels, value, estimate and score; as an array, true at each
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    outliers: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    large: Large,
}

fn method_name(text: &str) -> serde_json::Result<String> {
    let name = text.replace('-', "_");
    serde_json::from_value::<Method>(json!({ "name": name, "options": {} })).map(|_| name)
}

fn rank(text: &str) -> std::result::Result<Rank, &'static str> {
    let one = |part: &str| if part.trim() == "whole" { Ok(None) } else { part.trim().parse().map(Some) };
    match text.split(',').map(one).collect::<std::result::Result<Vec<_>, _>>().as_deref() {
        Ok(&[Some(rank)]) => Ok(Rank::All(rank)),
        Ok(ranks) => Ok(Rank::Each(ranks.to_vec())),
        Err(_) => Err("write it as 8, as 8,8,4 or as whole,8,8"),
    }
}

impl Arguments {
    /// The method with its options, or what is wrong with their combination.
    pub fn method(&self, seed: u64) -> std::result::Result<Method, String> {
        let (name, always_robust) = (&self.method, self.method.ends_with("l1"));
        for (flag, given) in [("--outliers", self.outliers.is_some()), ("--weights", self.weights.is_some())] {
            if given && !(self.robust || always_robust) {
                return Err(format!("{flag} needs --robust"));
            }
        }
        if self.weights.is_some() && name == "cp" {
            return Err("--weights does not apply to --method cp".into());
        }
        let stopping = (self.tol.is_some() || self.max_iter.is_some())
            .then(|| json!({ "tolerance": self.tol, "max_iterations": self.max_iter }));
        let given = [
            ("--rank", "rank", json!(self.error.map(Rank::Error).or(self.rank.clone()))),
            ("--max-rank", "max_rank", json!(self.max_rank)),
            ("--robust", "robust", json!((self.robust && !always_robust).then_some(true))),
            ("--nonnegative", "nonnegative", json!(self.nonnegative.then_some(true))),
            ("--restarts", "restarts", json!(self.restarts)),
            ("--variant", "variant", json!(self.variant)),
            ("--tol or --max-iter", "stopping", json!(stopping)),
        ];
        let parse = |options: &Value| serde_json::from_value::<Method>(json!({ "name": name, "options": options }));
        let mut options = json!({ "seed": seed });
        for (flag, key, value) in given.into_iter().filter(|(_, _, value)| !value.is_null()) {
            options[key] = value;
            parse(&options).map_err(|cause| match cause.to_string() {
                cause if cause.starts_with("unknown field") => format!("{flag} does not apply to --method {name}"),
                cause => format!("{flag}: {cause}"),
            })?;
        }
        parse(&options).map_err(|cause| cause.to_string())
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, weights, output, restored, outliers, report, large, .. } = arguments;
    let method = arguments.method(seed).map_err(Error::Invalid)?;
    input.check(
        weights.as_ref(),
        &[output.as_ref(), restored.as_ref(), outliers.as_ref(), report.path(), large.checkpoint.as_ref()],
    )?;
    let streams = || match input.mask.is_some()
        || weights.is_some()
        || !restored.iter().chain(outliers).all(|path| is_npy(path))
    {
        true => Err(Error::Invalid(
            "data that streams takes no --mask and no --weights, and its outputs are .npy files; raise --memory".into(),
        )),
        false => Ok(()),
    };
    let first = output.as_ref().or(restored.as_ref()).or(outliers.as_ref());
    if let Some(streamed) = large.open(&input.input, &input.layout.options(), first, streams, console)? {
        let model = streamed.fit(method, [restored.as_ref(), outliers.as_ref()], console);
        return streamed.finish(model.and_then(|model| finish(arguments, model, Vec::new(), console)));
    }
    let data = input.read(console)?;
    with_values!(&data.values, |values| in_memory(arguments, method, &data, values, console))
}

fn in_memory<T: Real + Element>(
    arguments: &Arguments,
    method: Method,
    data: &Data,
    values: &ArrayD<T>,
    console: &mut Console,
) -> Result<()> {
    let weights = arguments.weights.as_ref().map(|path| beside(path, data)).transpose()?;
    let model =
        method.fit(&arguments.input.observe(values, weights.as_ref())?, console)?.labelled(data.modes().to_vec())?;
    let (fit, table, names) = (&model.fit, data.table.as_ref(), Names(data.modes()));
    let listed = arguments.outliers.as_deref().is_some_and(polyad_io::is_table) || arguments.report.path().is_some();
    let tensor = (listed || arguments.restored.is_some()).then(|| fit.model.to_tensor::<T>()).transpose()?;
    let pair = tensor.as_ref().zip(fit.outliers.as_ref()).filter(|_| listed);
    let flagged =
        pair.map_or_else(Vec::new, |(tensor, outliers)| flagged(values.view(), tensor.view(), outliers.view()));
    arguments.restored.iter().zip(&tensor).try_for_each(|(path, tensor)| write_data(path, tensor.view(), table))?;
    arguments
        .outliers
        .iter()
        .zip(&fit.outliers)
        .try_for_each(|(path, outliers)| write_outliers(path, outliers.view(), &flagged, table))?;
    let shown = tensor.filter(|_| arguments.report.path().is_some());
    let slices =
        shown.map(|tensor| arrays::before_and_after(values.view(), tensor.view(), &flagged, &names)).transpose()?;
    finish(arguments, model, slices.flatten().into_iter().chain(arrays::outliers(&flagged, &names)).collect(), console)
}

/// Saves the model and says how it went. `more` are sections of the page that need the data.
fn finish(arguments: &Arguments, model: Decomposition, more: Vec<maud::Markup>, console: &mut Console) -> Result<()> {
    let (report, names, description) = (&model.fit.report, Names(&model.modes), describe::decomposition(&model));
    console.warn(report.warnings.iter().map(|warning| names.warning(warning)));
    arguments.output.iter().try_for_each(|path| save_model(path, &model.clone().into()))?;
    arguments.report.write(
        &format!("Decomposition of {}", arguments.input.input.display()),
        &description,
        console,
        |_| {
            let trial = report
                .rank_choice
                .iter()
                .find_map(|choice| choice.trials.iter().find(|trial| trial.rank == choice.rank));
            let check = trial.map_or("No values were held out.".into(), |trial| {
                format!("On held-out values the error was {}.", percent(trial.held_out_error))
            });
            let (rank, error) = (by(&model.fit.model.rank()), percent(report.relative_error));
            let wild = if model.fit.limit.is_some() { ", outliers included" } else { "" };
            Ok(Page {
                verdict: format!(
                    "{} At rank {rank}, the error on the observed values is {error} of their size{wild}. {check}",
                    arrays::ending(report)
                ),
                sections: [arrays::loadings(model.fit.model.factors(), &names)]
                    .into_iter()
                    .chain(arrays::course(report))
                    .chain(more)
                    .collect(),
            })
        },
    )?;
    console.show(&description)
}
