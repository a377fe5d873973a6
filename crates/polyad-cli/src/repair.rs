//! `polyad repair`.

use std::path::PathBuf;

use ndarray::ArrayD;
use ndarray_npy::WritableElement;
use polyad::restore::{RepairOptions, Repaired, repair};
use polyad::{Real, Result};
use polyad_io::{AnyArray, write_array};
use serde_json::json;

use crate::arrays::{Input, npy_path};
use crate::console::Console;
use crate::describe::{Description, by, percent};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad repair counts.npy -o clean.npy --outliers flagged.npy")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Where to write the repaired array, as .npy
    #[arg(long, short, value_name = "FILE", value_parser = npy_path)]
    output: PathBuf,
    /// Write which values were replaced, as a boolean .npy
    #[arg(long, value_name = "FILE", value_parser = npy_path)]
    outliers: Option<PathBuf>,
    /// Ceiling of the search for a rank [default: 64]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let options = RepairOptions { max_rank: arguments.max_rank, seed };
    match arguments.input.read(None, &[Some(&arguments.output), arguments.outliers.as_ref()])? {
        AnyArray::F32(values) => mend(arguments, &options, values, console),
        AnyArray::F64(values) => mend(arguments, &options, values, console),
    }
}

fn mend<T: Real + WritableElement>(
    arguments: &Arguments,
    options: &RepairOptions,
    values: ArrayD<T>,
    console: &mut Console,
) -> Result<()> {
    let (observed, Repaired { tensor, outliers, report }) =
        arguments.input.observe(values, None, |data| Ok((data.count(), repair(data, options, console)?)))?;
    console.warn(&report.fit.warnings);
    write_array(&arguments.output, tensor.view())?;
    arguments.outliers.iter().try_for_each(|path| write_array(path, outliers.view()))?;

    let filled = tensor.iter().filter(|value| !value.is_nan()).count() - observed;
    let replaced = outliers.iter().filter(|&&outlier| outlier).count();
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
        format!("RMSE {:.4e}, {} of the data", report.held_out_rmse, percent(report.held_out_error)),
    );
    console.show(&description)
}
