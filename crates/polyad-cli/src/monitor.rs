//! `polyad monitor`.

use std::path::PathBuf;

use polyad::Result;
use polyad::decompose::{ModeId, Rank};
use polyad::model::{MethodName, Monitor, MonitorOptions, Request};
use polyad_io::save_model;

use crate::arrays::{Input, with_values};
use crate::choice;
use crate::console::Console;
use crate::describe::{self, percent};
use crate::fitting::{self, Fitting};
use crate::report::arrays::Names;
use crate::report::{Page, Report, components};
use crate::samples::Selection;

#[derive(clap::Args)]
#[command(
    after_help = "The data is centred across the samples and scaled within the variables, unless --center or --scale says otherwise.\n\nExample:\n  polyad monitor normal/ -o monitor.safetensors\n  polyad apply monitor.safetensors new/"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Decomposition
    #[arg(long, default_value = "cp", value_parser = choice::<MethodName>, value_name = "cp|parafac2|tucker")]
    method: MethodName,
    /// The number of components [default: chosen]
    #[arg(long, value_parser = fitting::rank)]
    rank: Option<Rank>,
    /// The mode of the samples
    #[arg(long, default_value = "0", value_parser = fitting::mode)]
    mode: ModeId,
    /// The mode of the variables [default: the last]
    #[arg(long, value_name = "MODE", value_parser = fitting::mode)]
    variables: Option<ModeId>,
    /// The share of normal samples that stay within each limit [default: 0.95]
    #[arg(long)]
    level: Option<f64>,
    #[command(flatten)]
    fitting: Fitting,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    /// Checks that the options go together.
    pub fn check(&self) -> Result<()> {
        fitting::check(&self.fitting.request(self.method, 0))
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, method, rank, mode, variables, level, output, report, .. } = arguments;
    input.check(None, &[Some(output), report.path()])?;
    let data = arguments.selection.read(input, true, console)?;
    let request = Request { rank: rank.clone().unwrap_or_default(), ..arguments.fitting.request(*method, seed) };
    let level = level.unwrap_or(MonitorOptions::default().level);
    let options = MonitorOptions { mode: mode.clone(), variables: variables.clone(), level };
    let monitor = with_values!(&data.values, |values| {
        Monitor::fit(&request, &input.observe(values, None)?, data.modes().to_vec(), &options, console)?
    });
    let model = monitor.model();
    console.warn(model.fit.report.warnings.iter().map(|warning| Names(&model.modes).warning(warning)));
    save_model(output, &monitor.clone().into())?;
    let description = describe::monitor(&monitor);
    let verdict = format!(
        "The limits keep {} of the {} normal samples, each checked by a model that had not seen it.",
        percent(level),
        monitor.calibration().held_out.len()
    );
    let page = |_: &mut Console| Ok(Page { verdict, sections: vec![components::loadings(model)] });
    report.write(&format!("Monitor of {}", input.input.display()), &description, console, page)?;
    console.show(&description)
}
