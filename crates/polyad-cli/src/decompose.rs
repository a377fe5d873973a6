//! `polyad decompose`.

use std::path::PathBuf;

use ndarray::ArrayD;
use polyad::decompose::{Loss, ModeId, Rank};
use polyad::model::{Compiled, Decomposition, Influence, MethodName, Model, Request, SplitHalf};
use polyad::score::flagged;
use polyad::tensor::{Absent, Sparse};
use polyad::{Error, Observed, Result};
use polyad_io::{Data, Element, Labelling, Loaded, SparseData, Storage, Table, load_model, save_model, write_data};

use crate::anomalies::{Anomalies, Ranking};
use crate::arrays::{Input, beside, data_path, with_values, write_outliers};
use crate::console::Console;
use crate::describe::{self, by, percent};
use crate::fitting::{self, Fitting, mode_and_value, rank};
use crate::report::arrays::{self, Names};
use crate::report::{Page, Report, components};
use crate::samples::{Selection, without};
use crate::streamed::{Large, is_npy};
use crate::{choice, sparse};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  polyad decompose x.npy --rank 8,8,8 --robust -o model.safetensors --restored clean.npy\n  polyad decompose spectra/ --method cp --hide-scatter --without-outlying --split-half --report page.html\n  polyad decompose trips.csv --count --modes start:day,start:hour,station --by day"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    selection: Selection,
    /// Decomposition [default: tucker; with --count, cp with the Poisson loss]
    #[arg(long, default_value = "tucker", default_value_if("count", "true", "cp"), hide_default_value = true, value_parser = choice::<MethodName>, value_name = "tucker|cp|parafac2|hosvd|hosvd-l1|svd-l1")]
    method: MethodName,
    /// One rank, or one for each mode; `whole` leaves a mode as it is [default: chosen on held-out entries]
    #[arg(long, value_parser = rank)]
    rank: Option<Rank>,
    /// Use the lowest ranks whose relative error is within this target
    #[arg(long, conflicts_with = "rank", value_name = "TARGET")]
    error: Option<f64>,
    #[command(flatten)]
    fitting: Fitting,
    /// For cp and tucker: model file to start from
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Modes of --init that stay as they are, such as 1,2; for cp, time=0+2 fixes two components of one mode
    #[arg(long, value_name = "MODES", value_delimiter = ',', value_parser = fixed, requires = "init")]
    fixed: Vec<(ModeId, Option<Vec<usize>>)>,
    /// For cp and parafac2: the number of random starts [default: up to 8, until two agree]
    #[arg(long, value_name = "N")]
    restarts: Option<usize>,
    /// Array that says how much each entry counts
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Leave out the outlying samples of the first mode, and fit the others again
    #[arg(long, conflicts_with_all = ["weights", "init"])]
    without_outlying: bool,
    /// For cp and parafac2: also fit two halves of the samples of the first mode, and say how well they agree
    #[arg(long, conflicts_with = "init")]
    split_half: bool,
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
    anomalies: Anomalies,
    #[command(flatten)]
    large: Large,
}

fn fixed(text: &str) -> std::result::Result<(ModeId, Option<Vec<usize>>), &'static str> {
    let (mode, components) = mode_and_value(text);
    let components = components.map(|components| components.split('+').map(str::parse).collect());
    Ok((mode, components.transpose().map_err(|_| "write it as 1, as time or as time=0+2")?))
}

impl Arguments {
    /// The options, with an empty start in place of the one in `--init`.
    fn request(&self, seed: u64) -> Request {
        let fitting = self.fitting.request(self.method, seed);
        let is_poisson = self.input.layout.count && self.method == MethodName::Cp;
        Request {
            loss: fitting.loss.or(is_poisson.then_some(Loss::Poisson)),
            rank: self.error.map(Rank::Error).or(self.rank.clone()).unwrap_or_default(),
            init: self.init.as_ref().map(|_| Default::default()),
            fixed: self.fixed.clone(),
            restarts: self.restarts,
            ..fitting
        }
    }

    /// Checks that the options go together.
    pub fn check(&self) -> Result<()> {
        let request = self.request(0);
        let is_robust = self.fitting.robust || matches!(self.method, MethodName::HosvdL1 | MethodName::SvdL1);
        let is_unweighted = matches!(self.method, MethodName::Hosvd | MethodName::Parafac2);
        let has_components = matches!(self.method, MethodName::Cp | MethodName::Parafac2);
        let own =
            [("weights", self.weights.is_some() && is_unweighted), ("split_half", self.split_half && !has_components)];
        match request.foreign_option().or(own.into_iter().find_map(|(option, is_foreign)| is_foreign.then_some(option)))
        {
            Some(option) => Err(fitting::foreign(option)),
            None if self.outliers.is_some() && !is_robust => Err(Error::Invalid("--outliers needs --robust".into())),
            None => request.check(),
        }
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, weights, init, output, restored, outliers, report, large, anomalies, .. } = arguments;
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
        &[
            output.as_ref(),
            restored.as_ref(),
            outliers.as_ref(),
            report.path(),
            large.checkpoint.as_ref(),
            anomalies.anomalies.as_ref(),
        ],
    )?;
    let takes_samples_apart = arguments.selection.is_set() || arguments.without_outlying || arguments.split_half;
    let streams = || {
        let refusal = if takes_samples_apart {
            "data that streams cannot be taken apart into samples or lose its scatter"
        } else if anomalies.are_wanted() {
            "anomalies are not ranked in data that streams"
        } else if input.mask.is_some() || weights.is_some() || !restored.iter().chain(outliers).all(|path| is_npy(path))
        {
            "data that streams takes no --mask and no --weights, and its outputs are .npy files"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("{refusal}; raise --memory")))
    };
    let first = output.as_ref().or(restored.as_ref()).or(outliers.as_ref());
    if let Some(streamed) = large.open(&input.input, &input.layout.options(), first, streams, console)? {
        let model = streamed.fit(&request, [restored.as_ref(), outliers.as_ref()], console);
        return streamed.finish(model.and_then(|model| finish(arguments, model, Findings::default(), console)));
    }
    let is_ragged = arguments.method == MethodName::Parafac2;
    let data = if takes_samples_apart || is_ragged || input.mask.is_some() || weights.is_some() {
        arguments.selection.read(input, is_ragged, console)?
    } else {
        // A long table is restored with all its rows, and in its own layout, if its array is not too large.
        let storage =
            if restored.is_some() || outliers.is_some() { Storage::DenseIfPractical } else { Storage::Smaller };
        match input.read_tensor(storage, console)? {
            Loaded::Dense(data) => data,
            Loaded::Sparse(data) => return of_sparse(arguments, &request, &data, console),
        }
    };
    data.labelling.iter().filter_map(Labelling::table).filter(|_| !is_ragged).try_for_each(Table::check_absent)?;
    anomalies.mode(&Names(data.modes()), data.values.shape().len())?;
    with_values!(&data.values, |values| in_memory(arguments, &request, &data, values, None, console))
}

fn of_sparse(arguments: &Arguments, request: &Request, data: &SparseData, console: &mut Console) -> Result<()> {
    let SparseData { entries, modes } = data;
    arguments.anomalies.mode(&Names(modes), entries.shape().len())?;
    let model = request.fit_sparse::<f64>(entries, modes.clone(), console)?;
    // The model is saved first, since its dense form may be refused.
    arguments.output.iter().try_for_each(|path| save_model(path, &model.clone().into()))?;
    arguments.restored.iter().try_for_each(|path| sparse::write_restored(path, &model, data))?;
    arguments.outliers.iter().try_for_each(|path| sparse::write_outliers(path, &model, data))?;
    let is_ranked = arguments.anomalies.are_wanted() || arguments.report.path().is_some();
    let ranking = is_ranked.then(|| arguments.anomalies.rank(&model, entries, console)).transpose()?;
    let total =
        Some(entries.values().iter().sum()).filter(|total: &f64| entries.absent() == Absent::Zero && !total.is_nan());
    finish(arguments, model, Findings { ranking, total, ..Findings::default() }, console)
}

/// What needs the data to be found.
#[derive(Default)]
struct Findings {
    influence: Option<Influence>,
    /// The labels of the samples that were left out as outlying.
    left_out: Option<Vec<String>>,
    split: Option<SplitHalf>,
    ranking: Option<Ranking>,
    /// For counts, their sum.
    total: Option<f64>,
    sections: Vec<maud::Markup>,
}

/// The influence of the samples, where it is asked for or the components are likely to be interpreted.
fn influence<T: Compiled>(
    arguments: &Arguments,
    model: &Decomposition,
    data: &Observed<T>,
    console: &mut Console,
) -> Result<Option<Influence>> {
    let has_components = matches!(arguments.method, MethodName::Cp | MethodName::Parafac2);
    (has_components || arguments.without_outlying).then(|| model.influence(data, 0, console)).transpose()
}

fn in_memory<T: Compiled + Element>(
    arguments: &Arguments,
    request: &Request,
    data: &Data,
    values: &ArrayD<T>,
    left_out: Option<Vec<String>>,
    console: &mut Console,
) -> Result<()> {
    let weights = arguments.weights.as_ref().map(|path| beside(path, data)).transpose()?;
    let observed = arguments.input.observe(values, weights.as_ref())?;
    let model = request.fit(&observed, data.modes().to_vec(), console)?;
    let (fit, table, names) = (&model.fit, data.labelling.as_ref(), Names(data.modes()));
    let influence = influence(arguments, &model, &observed, console)?;
    let outlying = influence.as_ref().map_or(&[][..], |own| &own.outlying);
    if arguments.without_outlying && left_out.is_none() && !outlying.is_empty() {
        let labels = outlying.iter().map(|&sample| names.level(0, sample)).collect();
        let rest = without(data, outlying);
        return with_values!(&rest.values, |values| in_memory(
            arguments,
            request,
            &rest,
            values,
            Some(labels),
            console
        ));
    }
    let at_its_rank = Request { rank: Rank::All(fit.model.rank()[0]), ..request.clone() };
    let split =
        arguments.split_half.then(|| at_its_rank.split_half(&observed, data.modes(), 0, console)).transpose()?;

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
    let sections = slices.flatten().into_iter().chain(arrays::outliers(&flagged, &names)).collect();
    let rank = || arguments.anomalies.rank(&model, &Sparse::of_observed(values.view())?, console);
    let ranking = arguments.anomalies.are_wanted().then(rank).transpose()?;
    finish(arguments, model, Findings { influence, left_out, split, ranking, total: None, sections }, console)
}

/// Saves the model and says how it went.
fn finish(arguments: &Arguments, model: Decomposition, findings: Findings, console: &mut Console) -> Result<()> {
    let Findings { influence, left_out, split, ranking, total, sections } = findings;
    let (report, names) = (&model.fit.report, Names(&model.modes));
    let mut description = describe::decomposition(&model);
    if let Some(labels) = left_out {
        description.line("left out", describe::some_of(&labels));
        description.json["left_out"] = labels.into();
    }
    if let Some(influence) = &influence {
        let labels: Vec<String> = influence.outlying.iter().map(|&sample| names.level(0, sample)).collect();
        description.line("outlying samples", describe::some_of(&labels));
        description.json["outlying"] = labels.into();
    }
    if let Some(SplitHalf { matched, .. }) = &split {
        description.line("split-half score", format!("{:.4}", matched.score));
        description.json["split_half"] = serde_json::json!(matched);
    }
    if let Some((own, total)) = total.and_then(|total| Some((model.total()?, total))) {
        description.line("total", format!("{own:.0} in the model, {total:.0} in the data"));
        description.json["model_total"] = own.into();
        description.json["data_total"] = total.into();
    }
    ranking.iter().for_each(|ranking| ranking.describe(&mut description));
    console.warn(report.warnings.iter().map(|warning| names.warning(warning)));
    arguments.output.iter().try_for_each(|path| save_model(path, &model.clone().into()))?;
    let page = |_: &mut Console| {
        let judged = [
            Some(components::loadings(&model)),
            ranking.as_ref().map(Ranking::section),
            split.map(|split| components::halves(&split)),
            influence.map(|influence| components::influence(&influence, &names)),
        ];
        let sections = judged.into_iter().flatten().chain(arrays::course(report)).chain(sections).collect();
        Ok(Page { verdict: verdict(&model), sections })
    };
    let title = format!("Decomposition of {}", arguments.input.input.display());
    arguments.report.write(&title, &description, console, page)?;
    console.show(&description)
}

fn verdict(model: &Decomposition) -> String {
    let report = &model.fit.report;
    let trial =
        report.rank_choice.iter().find_map(|choice| choice.trials.iter().find(|trial| trial.rank == choice.rank));
    let check = trial.map_or("No values were held out.".into(), |trial| {
        format!("On held-out values the error was {}.", percent(trial.held_out_error))
    });
    let rank = by(&model.fit.model.rank());
    let error = percent(report.preprocessed_error.unwrap_or(report.relative_error));
    let values =
        if model.preprocessing.is_empty() { "observed values" } else { "observed values, as centred and scaled," };
    let included = if model.fit.limit.is_some() { ", outliers included" } else { "" };
    format!(
        "{} At rank {rank}, the error on the {values} is {error} of their size{included}. {check}",
        arrays::ending(report)
    )
}
