//! `polyad repair`.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayViewD};
use polyad::model::Model;
use polyad::restore::{Imputer, ImputerOptions, RepairOptions, RepairReport, Repaired, repair_where};
use polyad::{Error, Real, Result};
use polyad_io::{
    Data, Element, Labelling, ReadOptions, is_netcdf, is_table, list_arrays, load_model, read_data, save_model,
    write_data, write_rows,
};
use serde_json::json;

use crate::arrays::{Input, aligned, data_path, in_file, with_values, write_outliers};
use crate::console::Console;
use crate::describe::{Description, by, percent};
use crate::report::arrays::Names;
use crate::report::{Report, figure, repair as page};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad repair readings.csv -o clean.csv --outliers flagged.csv --report repair.html
  polyad repair sea.nc --key SST --where mask -o clean.nc
  polyad repair march.csv -o clean.csv --save meters.safetensors
  polyad repair april.csv -o clean.csv --model meters.safetensors")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Where to write the repaired data: .csv, .tsv, .xlsx or .nc, laid out as the input was; or .npy, .mat or .tif
    #[arg(long, short, value_name = "FILE", value_parser = data_path)]
    output: PathBuf,
    /// Write what was replaced: as a table, each cell's labels, value, estimate and score; as an array, true at each
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    outliers: Option<PathBuf>,
    /// Write what is unusual but was left alone, in the same way
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    anomalies: Option<PathBuf>,
    /// Write an interval for each estimate: as a table, its labels, estimate and ends; as an array, the low and the high ends
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    intervals: Option<PathBuf>,
    /// The probability that an interval holds the true value
    #[arg(long, value_name = "P", default_value_t = 0.9, value_parser = probability)]
    level: f64,
    /// Array that is non-zero where values may be filled or replaced: a file, or another array of the input. It may lack the first modes
    #[arg(long = "where", value_name = "FILE")]
    region: Option<PathBuf>,
    /// The modes along which neighbours are alike, by name or number, or `none` [default: the times, and those that the data shows]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    ordered: Option<Vec<String>>,
    /// Only fill the holes. Errors are listed with the anomalies
    #[arg(long)]
    no_replace: bool,
    /// Ceiling of the search for a rank [default: 64]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
    /// Save the model, to repair new samples or days with --model
    #[arg(long, value_name = "MODEL", conflicts_with = "region")]
    save: Option<PathBuf>,
    /// The mode along which new data will come [default: the times, or else the first]
    #[arg(long, value_name = "MODE", requires = "save")]
    along: Option<String>,
    /// Apply a saved model, without fitting again
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["save", "ordered", "max_rank", "no_replace"])]
    model: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
}

fn probability(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&level| level > 0.0 && level < 1.0).ok_or("it must be between 0 and 1, such as 0.9")
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, output, outliers, anomalies, intervals, save, .. } = arguments;
    let outputs = [
        Some(output),
        outliers.as_ref(),
        anomalies.as_ref(),
        intervals.as_ref(),
        save.as_ref(),
        arguments.report.path(),
    ];
    [&arguments.region, &arguments.model].into_iter().try_for_each(|other| input.check(other.as_ref(), &outputs))?;
    let data = input.read(console)?;
    let read = data.values.shape().to_vec();
    let data = data.on_time_grid()?;
    let added = |(mode, &before): (&polyad::label::Mode, &usize)| {
        (mode.levels.len() > before)
            .then(|| format!("{} times are missing from {}; they are holes", mode.levels.len() - before, mode.name))
    };
    console.note(data.modes().iter().zip(&read).filter_map(added));
    if is_netcdf(&input.input) && is_netcdf(output) && data.values.shape() != read {
        console.note([format!("{} keeps the input's coordinates, and so leaves those times out", output.display())]);
    }
    with_values!(&data.values, |values| mend(arguments, &data, values, seed, console))
}

/// Where values may change. If `path` is no file, it may be the key of an array in `input`.
fn read_region(path: &Path, input: &Path, data: &Data) -> Result<ArrayD<bool>> {
    let others = if path.exists() { Vec::new() } else { list_arrays(input)? };
    let key = others.into_iter().map(|other| other.name).find(|name| path == Path::new(name));
    let file = if key.is_some() { input } else { path };
    let region = read_data(file, &ReadOptions { key, ..ReadOptions::default() })?.on_time_grid()?;
    Ok(aligned::<f64>(path, region, data)?.mapv(|inside| inside.abs() > 0.0))
}

fn load_imputer(path: &Path) -> Result<Imputer> {
    match load_model(path)? {
        Model::Imputer(imputer) => Ok(*imputer),
        _ => Err(in_file(path, "is not a model that `polyad repair --save` wrote")),
    }
}

fn fit_or_apply<T: Real>(
    arguments: &Arguments,
    data: &Data,
    values: &ArrayD<T>,
    seed: u64,
    console: &mut Console,
) -> Result<Repaired<T>> {
    let region = arguments.region.as_ref().map(|path| read_region(path, &arguments.input.input, data)).transpose()?;
    let (region, in_input) =
        (region.as_ref().map(|region| region.view()), |cause| in_file(&arguments.input.input, cause));
    if let Some(path) = &arguments.model {
        let imputer = load_imputer(path)?;
        return imputer
            .apply_labelled(values.view(), data.modes(), region, console)
            .map_err(|cause| if let Error::Cancelled = cause { cause } else { in_input(cause) });
    }
    let (checked, names) = (arguments.input.observe(values, None)?, Names(data.modes()));
    let mode = |name: &String| names.position(name, values.ndim());
    let ordered =
        arguments.ordered.as_ref().map(|modes| modes.iter().filter(|name| *name != "none").map(mode).collect());
    let times = data.times();
    let options = RepairOptions {
        ordered: ordered.transpose()?,
        times,
        replace: !arguments.no_replace,
        max_rank: arguments.max_rank,
        seed,
    };
    let Some(path) = &arguments.save else { return repair_where(&checked, region, &options, console) };
    let mode = arguments.along.as_ref().map_or(Ok(options.times.first().copied().unwrap_or(0)), mode)?;
    let (imputer, repaired) = Imputer::fit(&checked, &ImputerOptions { mode, repair: options }, console)?;
    save_model(path, &imputer.labelled(data.modes().to_vec())?.into())?;
    Ok(repaired)
}

fn write_intervals<T: Real + Element>(
    path: &Path,
    repaired: &Repaired<T>,
    changed: ArrayViewD<bool>,
    level: f64,
    data: &Data,
) -> Result<()> {
    let ([low, high], names) = (repaired.interval(level)?, Names(data.modes()));
    if !is_table(path) {
        return write_data(path, ndarray::stack![ndarray::Axis(0), low, high].view(), None);
    }
    let header: Vec<String> =
        (0..low.ndim()).map(|mode| names.mode(mode)).chain(["estimate", "low", "high"].map(str::to_owned)).collect();
    let rows = changed.indexed_iter().filter(|(_, changed)| **changed).map(|(index, _)| {
        let labels = (0..low.ndim()).map(|mode| names.level(mode, index[mode])).collect();
        (labels, [&repaired.tensor, &low, &high].map(|array| array[&index].wide()).to_vec())
    });
    write_rows(path, data.labelling.as_ref().and_then(Labelling::table), &header, rows)
}

/// The lines on what a repair found and chose.
pub fn describe_model(description: &mut Description, report: &RepairReport, names: &Names) {
    let ordered: Vec<String> = report.ordered.iter().map(|&mode| names.mode(mode)).collect();
    description.line("ordered", if ordered.is_empty() { "no mode".into() } else { ordered.join(", ") });
    if let Some(mode) = report.periodic_mode {
        let periods: Vec<String> = report.periods.iter().map(usize::to_string).collect();
        description.line("period", format!("{} steps of {}", periods.join(" and "), names.mode(mode)));
    }
    let parts = [
        (report.cp_share, format!("CP of rank up to {}", report.cp_rank)),
        (report.unfolding_share, "low-rank unfoldings".into()),
        (report.kriging_share, "kriging".into()),
        (1.0 - report.cp_share - report.unfolding_share - report.kriging_share, "levels".into()),
    ];
    let used = parts
        .iter()
        .filter(|(share, _)| *share >= 0.005)
        .map(|(share, part)| format!("{part} ({:.0}%)", 100.0 * share));
    description.line("model", used.collect::<Vec<_>>().join(", "));
    description.line(
        "expected error",
        format!("RMSE {}, {} of the data", figure(report.held_out_rmse), percent(report.held_out_error)),
    );
}

fn mend<T: Real + Element>(
    arguments: &Arguments,
    data: &Data,
    values: &ArrayD<T>,
    seed: u64,
    console: &mut Console,
) -> Result<()> {
    let repaired = fit_or_apply(arguments, data, values, seed, console)?;
    let (Repaired { tensor, outliers, flagged, anomalies, report, .. }, names) = (&repaired, Names(data.modes()));
    let like = data.labelling.as_ref();
    console.warn(report.fit.warnings.iter().map(|warning| names.warning(warning)));
    write_data(&arguments.output, tensor.view(), like)?;
    arguments.outliers.iter().try_for_each(|path| write_outliers(path, outliers.view(), flagged, like))?;
    if let Some(path) = &arguments.anomalies {
        let mut unusual = ArrayD::from_elem(tensor.shape(), false);
        anomalies.iter().for_each(|own| unusual[&own.index[..]] = true);
        write_outliers(path, unusual.view(), anomalies, like)?;
    }
    let filled = ndarray::Zip::from(values).and(tensor).map_collect(|before, after| before.is_nan() && !after.is_nan());
    arguments
        .intervals
        .iter()
        .try_for_each(|path| write_intervals(path, &repaired, (&filled | outliers).view(), arguments.level, data))?;

    let observed = values.iter().filter(|value| !value.is_nan()).count();
    let (holes, replaced) = (filled.iter().filter(|&&own| own).count(), flagged.len());
    let mut description = Description::new(json!({
        "shape": tensor.shape(), "filled": holes, "outliers": replaced, "anomalies": anomalies.len(), "report": report,
    }));
    description.line("data", by(tensor.shape()));
    description.line("filled", format!("{holes} holes"));
    description.line(
        "replaced",
        format!("{replaced} errors, {} of the observed values", percent(replaced as f64 / observed.max(1) as f64)),
    );
    description.line("left alone", format!("{} unusual values", anomalies.len()));
    describe_model(&mut description, report, &names);
    let title = format!("Repair of {}", arguments.input.input.display());
    arguments.report.write(&title, &description, console, |_| {
        let time = data.times().into_iter().max_by_key(|&mode| tensor.shape()[mode]);
        page::page(values.view(), &repaired, time, arguments.level, &names)
    })?;
    console.show(&description)
}
