//! `polyad decompose`.

use std::path::PathBuf;

use ndarray::ArrayD;
use polyad::decompose::{Loss, ModeId, OnModes, Rank};
use polyad::model::{Compiled, Decomposition, MethodName, Model, Request};
use polyad::score::flagged;
use polyad::solve::Stopping;
use polyad::{Error, Result};
use polyad_io::{Data, Element, load_model, save_model, write_data};

use crate::arrays::{Input, beside, data_path, with_values, write_outliers};
use crate::choice;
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
    #[arg(long, default_value = "tucker", value_parser = choice::<MethodName>, value_name = "tucker|cp|hosvd|hosvd-l1|svd-l1")]
    method: MethodName,
    /// One rank, or one for each mode; `whole` leaves a mode as it is [default: chosen on held-out entries]
    #[arg(long, value_parser = rank)]
    rank: Option<Rank>,
    /// Use the lowest ranks whose relative error is within this target
    #[arg(long, conflicts_with = "rank", value_name = "TARGET")]
    error: Option<f64>,
    /// Ceiling of the search for a rank [default: 64]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
    /// Ignore outliers, and flag them
    #[arg(long)]
    robust: bool,
    /// For cp: squares, huber, poisson, bernoulli or gamma [default: squares]
    #[arg(long, value_parser = choice::<Loss>)]
    loss: Option<Loss>,
    #[command(flatten)]
    constraints: Constraints,
    /// For cp and tucker: model file to start from
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Modes of --init that stay as they are, such as 1,2; for cp, time=0+2 fixes two components of one mode
    #[arg(long, value_name = "MODES", value_delimiter = ',', value_parser = fixed, requires = "init")]
    fixed: Vec<(ModeId, Option<Vec<usize>>)>,
    /// For cp: the number of random starts [default: up to 8, until two agree]
    #[arg(long, value_name = "N")]
    restarts: Option<usize>,
    /// For cp: accelerated or als. For hosvd: sequential, classical or randomized. For svd-l1 and hosvd-l1: adaptive or thesis [default: the first]
    #[arg(long)]
    variant: Option<String>,
    /// Array that says how much each entry counts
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

#[derive(clap::Args)]
struct Constraints {
    /// For cp and tucker: keep the factors non-negative; all of them, or those of some modes, such as --nonnegative=0,time
    #[arg(long, value_name = "MODES", value_parser = modes, num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    nonnegative: Option<OnModes>,
    /// For cp: give each column of these modes one peak; `all`, or modes by number or name
    #[arg(long, value_name = "MODES", value_parser = modes)]
    unimodal: Option<OnModes>,
    /// For cp: make each column of these modes non-negative with the sum 1
    #[arg(long, value_name = "MODES", value_parser = modes)]
    simplex: Option<OnModes>,
    /// For cp: smooth the columns of these modes; time=0.5 gives a strength [default strength: chosen on held-out entries]
    #[arg(long, value_name = "MODES", value_parser = modes)]
    smooth: Option<OnModes>,
    /// For cp: make the columns of these modes sparse; a strength is as for --smooth
    #[arg(long, value_name = "MODES", value_parser = modes)]
    l1: Option<OnModes>,
    /// For cp: shrink the components; a strength is as for --smooth
    #[arg(long, value_name = "MODES", value_parser = modes)]
    ridge: Option<OnModes>,
}

/// A mode, and what follows its `=`.
fn mode_and_value(text: &str) -> (ModeId, Option<&str>) {
    let (mode, value) = text.rsplit_once('=').map_or((text, None), |(mode, value)| (mode, Some(value.trim())));
    (mode.trim().parse().map_or_else(|_| ModeId::Name(mode.trim().into()), ModeId::Number), value)
}

fn modes(text: &str) -> std::result::Result<OnModes, &'static str> {
    let with_strength = |text: &str| {
        let (mode, strength) = mode_and_value(text);
        Ok((mode, strength.map(str::parse).transpose().map_err(|_| "write it as all, as 0,time or as time=0.5")?))
    };
    let modes = text.split(',').map(with_strength).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(match &modes[..] {
        [(ModeId::Name(name), strength)] if name == "all" => strength.map_or(OnModes::All(true), OnModes::AllWith),
        _ => OnModes::SomeWith(modes),
    })
}

fn fixed(text: &str) -> std::result::Result<(ModeId, Option<Vec<usize>>), &'static str> {
    let (mode, components) = mode_and_value(text);
    let components = components.map(|components| components.split('+').map(str::parse).collect());
    Ok((mode, components.transpose().map_err(|_| "write it as 1, as time or as time=0+2")?))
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
    /// The options, with an empty start in place of the one in `--init`.
    fn request(&self, seed: u64) -> Request {
        let modes = |modes: &Option<OnModes>| modes.clone().unwrap_or_default();
        let Constraints { nonnegative, unimodal, simplex, smooth, l1, ridge } = &self.constraints;
        Request {
            method: self.method,
            rank: self.error.map(Rank::Error).or(self.rank.clone()).unwrap_or_default(),
            max_rank: self.max_rank,
            loss: self.loss,
            robust: self.robust,
            nonnegative: modes(nonnegative),
            unimodal: modes(unimodal),
            simplex: modes(simplex),
            smooth: modes(smooth),
            l1: modes(l1),
            ridge: modes(ridge),
            init: self.init.as_ref().map(|_| Default::default()),
            init_modes: Vec::new(),
            fixed: self.fixed.clone(),
            variant: self.variant.clone(),
            restarts: self.restarts,
            stopping: Stopping { tolerance: self.tol, max_iterations: self.max_iter },
            seed,
        }
    }

    /// Checks that the options go together.
    pub fn check(&self) -> Result<()> {
        let request = self.request(0);
        let is_robust = self.robust || matches!(self.method, MethodName::HosvdL1 | MethodName::SvdL1);
        let unweighted = (self.weights.is_some() && self.method == MethodName::Hosvd).then_some("weights");
        match request.foreign_option().or(unweighted) {
            Some(option) => {
                Err(Error::Invalid(format!("--{} does not apply to this --method", option.replace('_', "-"))))
            }
            None if self.outliers.is_some() && !is_robust => Err(Error::Invalid("--outliers needs --robust".into())),
            None => request.check(),
        }
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, weights, init, output, restored, outliers, report, large, .. } = arguments;
    let mut request = arguments.request(seed);
    if let Some(path) = init {
        let Model::Decomposition(start) = load_model(path)? else {
            return Err(Error::File {
                path: path.clone(),
                cause: "--init needs a decomposition, and this is another model".into(),
            });
        };
        request.init = Some((&start.fit.model).into());
        request.init_modes = start.modes;
    }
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
        let model = streamed.fit(&request, [restored.as_ref(), outliers.as_ref()], console);
        return streamed.finish(model.and_then(|model| finish(arguments, model, Vec::new(), console)));
    }
    let data = input.read(console)?;
    with_values!(&data.values, |values| in_memory(arguments, &request, &data, values, console))
}

fn in_memory<T: Compiled + Element>(
    arguments: &Arguments,
    request: &Request,
    data: &Data,
    values: &ArrayD<T>,
    console: &mut Console,
) -> Result<()> {
    let weights = arguments.weights.as_ref().map(|path| beside(path, data)).transpose()?;
    let model = request.fit(&arguments.input.observe(values, weights.as_ref())?, data.modes().to_vec(), console)?;
    let (fit, table, names) = (&model.fit, data.labelling.as_ref(), Names(data.modes()));
    let listed = arguments.outliers.as_deref().is_some_and(polyad_io::is_table) || arguments.report.path().is_some();
    let tensor = (listed || arguments.restored.is_some()).then(|| model.to_tensor::<T>()).transpose()?;
    let pair = tensor.as_ref().zip(fit.outliers.as_ref()).filter(|_| listed);
    let flagged =
        pair.map_or(Ok(Vec::new()), |(tensor, outliers)| flagged(values.view(), tensor.view(), outliers.view()))?;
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
            let included = if model.fit.limit.is_some() { ", outliers included" } else { "" };
            Ok(Page {
                verdict: format!(
                    "{} At rank {rank}, the error on the observed values is {error} of their size{included}. {check}",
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
