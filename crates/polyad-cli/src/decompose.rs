//! `polyad decompose`.

use std::path::PathBuf;

use ndarray::ArrayD;
use ndarray_npy::WritableElement;
use polyad::decompose::Rank;
use polyad::model::{Method, Model};
use polyad::{Error, Real, Result};
use polyad_io::{AnyArray, save_model, write_array};
use serde_json::{Value, json};

use crate::arrays::{Input, npy_path};
use crate::console::Console;
use crate::describe;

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
    /// Write the model's tensor, which has no holes and no outliers, as .npy
    #[arg(long, value_name = "FILE", value_parser = npy_path)]
    restored: Option<PathBuf>,
    /// Write a robust fit's outliers as a boolean .npy
    #[arg(long, value_name = "FILE", value_parser = npy_path)]
    outliers: Option<PathBuf>,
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
    let Arguments { input, weights, output, restored, outliers, .. } = arguments;
    let method = arguments.method(seed).map_err(Error::Invalid)?;
    match input.read(weights.as_ref(), &[output.as_ref(), restored.as_ref(), outliers.as_ref()])? {
        AnyArray::F32(values) => decompose(arguments, method, values, console),
        AnyArray::F64(values) => decompose(arguments, method, values, console),
    }
}

fn decompose<T: Real + WritableElement>(
    arguments: &Arguments,
    method: Method,
    values: ArrayD<T>,
    console: &mut Console,
) -> Result<()> {
    let decomposition =
        arguments.input.observe(values, arguments.weights.as_ref(), |data| method.fit(data, console))?;
    console.warn(&decomposition.fit.report.warnings);
    if let Some(path) = &arguments.restored {
        write_array(path, decomposition.fit.model.to_tensor::<T>()?.view())?;
    }
    if let Some((path, outliers)) = arguments.outliers.as_ref().zip(decomposition.fit.outliers.as_ref()) {
        write_array(path, outliers.view())?;
    }
    let model = Model::from(decomposition);
    arguments.output.iter().try_for_each(|path| save_model(path, &model))?;
    console.show(&describe::model(&model))
}
