//! `polyad study`.

use std::path::PathBuf;

use polyad::Result;
use polyad::decompose::ModeId;
use polyad::model::{MethodName, Restart};
use polyad_io::write_rows;
use serde_json::json;

use crate::arrays::{Input, with_values};
use crate::choice;
use crate::console::Console;
use crate::describe::Description;
use crate::fitting::{self, Fitting};
use crate::report::{Page, Report, components, figure};
use crate::samples::Selection;

/// Halves that match this well are commonly taken as the same.
const SAME: f64 = 0.95;
/// No decomposition takes a higher rank.
const HIGHEST_RANK: usize = 2048;

#[derive(clap::Args)]
#[command(
    after_help = "Trust the highest rank at which the error has fallen and the other figures are near 1.\n\nExample:\n  polyad study x.npy --ranks 1-6 --report ranks.html"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Decomposition
    #[arg(long, default_value = "cp", value_parser = choice::<MethodName>, value_name = "cp|parafac2")]
    method: MethodName,
    /// The ranks to fit, such as 1-6 or 2,4,8
    #[arg(long, default_value = "1-6", value_delimiter = ',', value_parser = ranks)]
    ranks: Vec<std::ops::RangeInclusive<usize>>,
    /// The starts at each rank
    #[arg(long, default_value_t = 5, value_name = "N")]
    restarts: usize,
    /// The mode of the samples, which are split in halves
    #[arg(long, default_value = "0", value_parser = fitting::mode)]
    mode: ModeId,
    #[command(flatten)]
    fitting: Fitting,
    /// Write a table with a row for each start
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    selection: Selection,
}

fn ranks(text: &str) -> std::result::Result<std::ops::RangeInclusive<usize>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match [first, last].map(|own| own.trim().parse()) {
        [Ok(first), Ok(last @ ..=HIGHEST_RANK)] if first <= last => Ok(first..=last),
        _ => Err("write it as 1-6 or as 2,4,8"),
    }
}

impl Arguments {
    /// Checks that the options go together.
    pub fn check(&self) -> Result<()> {
        fitting::check(&self.fitting.request(self.method, 0))
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, method, restarts, output, report, .. } = arguments;
    input.check(None, &[output.as_ref(), report.path()])?;
    let data = arguments.selection.read(input, *method == MethodName::Parafac2, console)?;
    let names: Vec<&str> = data.modes().iter().map(|mode| mode.name.as_str()).collect();
    let mode = arguments.mode.resolve(data.values.shape().len(), &names)?;
    let ranks: Vec<usize> = arguments.ranks.iter().cloned().flatten().collect();
    let request = arguments.fitting.request(*method, seed);
    let rows = with_values!(&data.values, |values| {
        request.rank_study(&input.observe(values, None)?, data.modes(), (&ranks, *restarts), mode, console)?
    });
    if let Some(path) = output {
        let header = ["rank", "restart", "converged", "error", "core_consistency", "similarity", "split_half"];
        let row = |own: &Restart| {
            let figures = [Some(own.error), own.core_consistency, Some(own.similarity), own.split_half];
            let labels = vec![own.rank.to_string(), own.restart.to_string(), own.converged.to_string()];
            (labels, figures.map(|own| own.unwrap_or(f64::NAN)).to_vec())
        };
        write_rows(path, None, &header.map(str::to_owned), rows.iter().map(row))?;
    }
    let description = described(&rows);
    let page = |_: &mut Console| Ok(Page { verdict: verdict(&rows), sections: vec![components::study(&rows)] });
    report.write(&format!("Ranks of {}", input.input.display()), &description, console, page)?;
    console.show(&description)
}

/// A line for each rank, on its best start.
fn described(rows: &[Restart]) -> Description {
    let mut description = Description::new(json!(rows));
    let line = |[error, consistency, split]: [&str; 3], similar: &str| {
        format!("{error:>10}  {consistency:>16}  {split:>10}  {similar}")
    };
    description.line("rank", line(["error", "core consistency", "split-half"], "similarity of the other starts"));
    for starts in rows.chunk_by(|_, next| next.restart > 0) {
        let best = &starts[0];
        let figures =
            [Some(best.error), best.core_consistency, best.split_half].map(|own| own.map(figure).unwrap_or_default());
        let similarities: Vec<String> = starts[1..].iter().map(|own| format!("{:.2}", own.similarity)).collect();
        description.line(best.rank, line(figures.each_ref().map(String::as_str), &similarities.join(" ")));
    }
    description
}

fn verdict(rows: &[Restart]) -> String {
    let agreeing = rows.iter().filter(|row| row.split_half.is_some_and(|score| score >= SAME));
    match agreeing.map(|row| row.rank).max() {
        Some(rank) => format!("Rank {rank} is the highest at which two halves of the samples agree to {SAME}."),
        None if rows.iter().all(|row| row.split_half.is_none()) => {
            "There are too few samples to split in halves.".into()
        }
        None => format!("At no rank do two halves of the samples agree to {SAME}."),
    }
}
