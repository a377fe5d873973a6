//! `polyad apply`.

use std::path::PathBuf;

use ndarray::{Array1, Array2, ArrayD, Axis};
use polyad::decompose::ModeId;
use polyad::label::{Alignment, Label, Mode};
use polyad::model::{Decomposition, Form, Model, Monitor};
use polyad::{Error, Observed, Result};
use polyad_io::{Data, csv_text, load_model, write_rows};
use serde_json::{Value, json};

use crate::arrays::{Input, in_file};
use crate::console::Console;
use crate::describe::{self, percent};
use crate::fitting;
use crate::report::arrays::Names;
use crate::report::panel::Ruler;
use crate::report::{Page, Report, monitoring};
use crate::samples::Selection;

#[derive(clap::Args)]
#[command(
    after_help = "Prints CSV with a row for each sample: its residual, leverage and scores or, for a monitor, its alarm, the variable that contributes most, its statistics and its scores.\n\nExample:\n  polyad apply model.safetensors new.npy > scores.csv"
)]
pub struct Arguments {
    /// Model file from `polyad decompose` or `polyad monitor`
    model: PathBuf,
    #[command(flatten)]
    input: Input,
    /// For a decomposition: the mode of the samples [default: the first]
    #[arg(long, value_parser = fitting::mode)]
    mode: Option<ModeId>,
    /// For a monitor: the share of normal samples that stay within the limit [default: the monitor's own]
    #[arg(long)]
    level: Option<f64>,
    /// Write the table to this file, not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// For a monitor: write each variable's contribution to each score
    #[arg(long, value_name = "FILE")]
    contributions: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    selection: Selection,
}

/// Columns with a row for each sample: first those of words, and then those of numbers.
struct Table {
    words: Vec<(String, Vec<Value>)>,
    numbers: Vec<(String, Array1<f64>)>,
}

/// New samples, laid out as the model is.
struct Samples {
    values: ArrayD<f64>,
    labels: Mode,
}

pub fn run(arguments: &Arguments, console: &mut Console) -> Result<()> {
    let Arguments { model: path, input, mode, level, output, contributions, report, .. } = arguments;
    input.check(Some(path), &[output.as_ref(), contributions.as_ref(), report.path()])?;
    let table = match load_model(path)? {
        Model::Decomposition(_) if level.is_some() || contributions.is_some() || report.path().is_some() => {
            return Err(in_file(
                path,
                "has no limits, which --level, --contributions and --report need; polyad monitor sets them",
            ));
        }
        Model::Decomposition(model) => transformed(arguments, &model, console)?,
        Model::Monitor(_) if mode.is_some() => {
            return Err(Error::Invalid("a monitor knows the mode of its samples; leave out --mode".into()));
        }
        Model::Monitor(monitor) => checked(arguments, &monitor, console)?,
        _ => return Err(in_file(path, "is not a decomposition or a monitor; for a recogniser, use polyad predict")),
    };
    match output {
        Some(path) => table.write(path),
        None if console.json => console.print(format!("{:#}\n", table.json()).as_bytes()),
        None => console.print(&table.csv()),
    }
}

fn read(
    arguments: &Arguments,
    model: &Decomposition,
    mode: usize,
    is_ragged: bool,
    console: &mut Console,
) -> Result<Samples> {
    let data: Data = arguments.selection.read(&arguments.input, is_ragged, console)?;
    let given = data.modes().to_vec();
    let mut values = data.values.cast::<f64>();
    let mut labels = given.get(mode).cloned();
    if !given.is_empty() && !model.modes.is_empty() {
        let mut own = model.modes.clone();
        if is_ragged {
            own[1] = Mode { name: "row".into(), levels: Vec::new() };
        }
        let alignment =
            Alignment::with_model(&own, &given, mode).map_err(|cause| in_file(&arguments.input.input, cause))?;
        let is_own = |given: &&Mode| given.name.eq_ignore_ascii_case(&own[mode].name);
        labels = given.iter().find(is_own).cloned().or(labels).filter(|_| given.len() == own.len());
        values = alignment.apply(values.view()).into_owned();
    } else if values.ndim() + 1 == model.fit.model.shape().len() {
        values.insert_axis_inplace(Axis(mode));
        labels = None;
    }
    let count = values.shape().get(mode).copied().unwrap_or(0);
    let numbered = || Mode { name: "sample".into(), levels: (0..count as i64).map(Label::from).collect() };
    Ok(Samples { values, labels: labels.unwrap_or_else(numbered) })
}

fn transformed(arguments: &Arguments, model: &Decomposition, console: &mut Console) -> Result<Table> {
    let names: Vec<&str> = model.modes.iter().map(|mode| mode.name.as_str()).collect();
    let mode = arguments.mode.as_ref().map_or(Ok(0), |mode| mode.resolve(model.fit.model.shape().len(), &names))?;
    let samples = read(arguments, model, mode, matches!(model.fit.model, Form::Parafac2(_)), console)?;
    let found = model.transform(&arguments.input.observe(&samples.values, None)?, mode, None, console)?;
    let numbers =
        [("residual", found.residual), ("relative_residual", found.relative_residual), ("leverage", found.leverage)];
    Ok(Table::of(&samples.labels)
        .with(numbers)
        .with_columns(&found.scores, |component| format!("component_{component}")))
}

fn checked(arguments: &Arguments, monitor: &Monitor, console: &mut Console) -> Result<Table> {
    let calibration = monitor.calibration();
    let limits = monitor.limits(arguments.level)?;
    let samples = read(arguments, monitor.model(), calibration.mode, calibration.is_ragged, console)?;
    let found = monitor.check(&Observed::new(samples.values.view())?, console)?;
    console.warn(&found.warning);
    let variable = |variable: usize| Names(&monitor.model().modes).level(calibration.variables, variable);
    if let Some(path) = &arguments.contributions {
        Table::of(&samples.labels).with_columns(&found.contributions, variable).write(path)?;
    }
    let alarms: Vec<bool> = found.score.iter().map(|&score| score > limits.score).collect();
    let count = alarms.iter().filter(|&&alarm| alarm).count();
    let verdict = format!("{count} of {} samples are beyond the {} limit", alarms.len(), percent(limits.level));
    console.note([&verdict]);
    let page = |_: &mut Console| {
        let Mode { name, levels } = &samples.labels;
        let statistics = [&found.t2, &found.q, &found.score].map(|own| own.to_vec());
        let charts = monitoring::control_charts(statistics, &limits, &Ruler::of_labels(name.clone(), levels));
        let labels: Vec<String> = levels.iter().map(Label::to_string).collect();
        let sections =
            [charts].into_iter().chain(monitoring::contributions(monitor, &found, &limits, &labels)).collect();
        Ok(Page { verdict: verdict + ".", sections })
    };
    arguments.report.write(
        &format!("Check of {}", arguments.input.input.display()),
        &describe::monitor(monitor),
        console,
        page,
    )?;

    let most = |row: ndarray::ArrayView1<f64>| {
        let known = (0..row.len()).filter(|&own| !row[own].is_nan());
        known.max_by(|&a, &b| row[a].total_cmp(&row[b])).map_or(Value::Null, |own| variable(own).into())
    };
    let mut table = Table::of(&samples.labels);
    table.words.push(("alarm".into(), alarms.into_iter().map(Value::from).collect()));
    table.words.push(("variable".into(), found.contributions.outer_iter().map(most).collect()));
    let numbers = [("score", found.score), ("p_value", found.p_value), ("t2", found.t2), ("q", found.q)];
    Ok(table.with(numbers).with_columns(&found.scores, |component| format!("component_{component}")))
}

impl Table {
    fn of(samples: &Mode) -> Self {
        Self {
            words: vec![(samples.name.clone(), samples.levels.iter().map(|label| json!(label)).collect())],
            numbers: Vec::new(),
        }
    }

    fn with<N: Into<String>>(mut self, columns: impl IntoIterator<Item = (N, Array1<f64>)>) -> Self {
        self.numbers.extend(columns.into_iter().map(|(name, values)| (name.into(), values)));
        self
    }

    fn with_columns(self, matrix: &Array2<f64>, name: impl Fn(usize) -> String) -> Self {
        self.with(matrix.columns().into_iter().enumerate().map(|(number, column)| (name(number), column.to_owned())))
    }

    fn header(&self) -> Vec<String> {
        self.words.iter().map(|(name, _)| name).chain(self.numbers.iter().map(|(name, _)| name)).cloned().collect()
    }

    fn rows(&self) -> impl Iterator<Item = (Vec<String>, Vec<f64>)> {
        let text = |word: &Value| match word {
            Value::Null => String::new(),
            _ => word.as_str().map_or_else(|| word.to_string(), str::to_owned),
        };
        (0..self.words[0].1.len()).map(move |row| {
            (
                self.words.iter().map(|(_, own)| text(&own[row])).collect(),
                self.numbers.iter().map(|(_, own)| own[row]).collect(),
            )
        })
    }

    fn write(&self, path: &std::path::Path) -> Result<()> {
        write_rows(path, None, &self.header(), self.rows())
    }

    fn csv(&self) -> Vec<u8> {
        let number = |value: f64| if value.is_nan() { String::new() } else { format!("{value:?}") };
        let rows =
            self.rows().map(|(words, numbers)| words.into_iter().chain(numbers.into_iter().map(number)).collect());
        csv_text([self.header()].into_iter().chain(rows))
    }

    fn json(&self) -> Value {
        let row = |row: usize| -> Value {
            let words = self.words.iter().map(|(name, own)| (name.clone(), own[row].clone()));
            words.chain(self.numbers.iter().map(|(name, own)| (name.clone(), json!(own[row])))).collect()
        };
        (0..self.words[0].1.len()).map(row).collect()
    }
}
