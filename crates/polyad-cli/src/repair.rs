//! `polyad repair`.

use std::path::PathBuf;

use ndarray::ArrayD;
use polyad::restore::{RepairOptions, Repaired, repair};
use polyad::{Real, Result};
use polyad_io::{Data, Element, write_data};
use serde_json::json;

use crate::arrays::{Input, data_path, with_values, write_outliers};
use crate::console::Console;
use crate::describe::{Description, by, percent};
use crate::report::arrays::{self, Names};
use crate::report::{Page, Report, figure};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad repair counts.csv -o clean.csv --outliers flagged.csv --report repair.html")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Where to write the repaired data: .csv, .tsv or .xlsx, laid out as the input was; or .npy, .mat or .tif
    #[arg(long, short, value_name = "FILE", value_parser = data_path)]
    output: PathBuf,
    /// Write what was replaced: as a table, each cell's labels, value, estimate and score; as an array, true at each
    #[arg(long, value_name = "FILE", value_parser = data_path)]
    outliers: Option<PathBuf>,
    /// Ceiling of the search for a rank [default: 64]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
    #[command(flatten)]
    report: Report,
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    arguments.input.check(None, &[Some(&arguments.output), arguments.outliers.as_ref(), arguments.report.path()])?;
    let data = arguments.input.read(console)?;
    with_values!(&data.values, |values| mend(arguments, &data, values, seed, console))
}

fn mend<T: Real + Element>(
    arguments: &Arguments,
    data: &Data,
    values: &ArrayD<T>,
    seed: u64,
    console: &mut Console,
) -> Result<()> {
    let (checked, names) = (arguments.input.observe(values, None)?, Names(data.modes()));
    let Repaired { tensor, outliers, flagged, report } =
        repair(&checked, &RepairOptions { max_rank: arguments.max_rank, seed }, console)?;
    console.warn(report.fit.warnings.iter().map(|warning| names.warning(warning)));
    write_data(&arguments.output, tensor.view(), data.table.as_ref())?;
    arguments
        .outliers
        .iter()
        .try_for_each(|path| write_outliers(path, outliers.view(), &flagged, data.table.as_ref()))?;

    let observed = checked.count();
    let filled = tensor.iter().filter(|value| !value.is_nan()).count() - observed;
    let replaced = flagged.len();
    let mut description =
        Description::new(json!({ "shape": tensor.shape(), "filled": filled, "outliers": replaced, "report": report }));
    description.line("data", by(tensor.shape()));
    description.line("filled", format!("{filled} holes"));
    description.line(
        "replaced",
        format!("{replaced} wild values, {} of those observed", percent(replaced as f64 / observed as f64)),
    );
    let models = [
        (report.cp_share, format!("CP of rank {}", report.cp_rank)),
        (1.0 - report.cp_share, format!("Tucker of rank {}", by(&report.tucker_rank))),
    ];
    let used: Vec<String> = models
        .iter()
        .filter(|(share, _)| *share > 0.0)
        .map(|(share, model)| format!("{model} ({:.0}%)", 100.0 * share))
        .collect();
    description.line("model", used.join(", "));
    description.line(
        "held-out error",
        format!("RMSE {}, {} of the data", figure(report.held_out_rmse), percent(report.held_out_error)),
    );
    arguments.report.write(&format!("Repair of {}", arguments.input.input.display()), &description, console, |_| {
        let (error, share, ending) = (figure(report.held_out_rmse), percent(report.held_out_error), arrays::ending(&report.fit));
        let slices = arrays::before_and_after(values.view(), tensor.view(), &flagged, &names)?;
        Ok(Page {
            verdict: format!("{filled} holes were filled and {replaced} wild values replaced. On held-out values the error was {error}, which is {share} of their size; expect that in a hole. {ending}"),
            sections: slices.into_iter().chain(arrays::outliers(&flagged, &names)).chain(arrays::course(&report.fit)).collect(),
        })
    })?;
    console.show(&description)
}
