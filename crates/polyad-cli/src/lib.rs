//! The `polyad` command, as a library so that the Python package can carry it too.

mod align;
mod anomalies;
mod apply;
mod arrays;
mod background;
mod console;
mod decompose;
mod demo;
mod describe;
mod enrol;
mod evaluate;
mod fit;
mod fitting;
mod gallery;
mod info;
mod inpaint;
mod method;
mod monitor;
mod outputs;
mod predict;
mod render;
mod repair;
mod report;
mod samples;
mod sheet;
mod sparse;
mod streamed;
mod study;
mod table;

use std::ffi::OsString;
use std::io::ErrorKind;

use clap::{CommandFactory, Parser, Subcommand};
use console::Console;
use polyad::{Error, Result};
use serde::de::DeserializeOwned;

/// Multi-way data analysis that survives holes and outliers.
#[derive(Parser)]
#[command(name = "polyad", version, after_help = "Try `polyad demo`: it needs no data.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "General options")]
    json: bool,
    /// Show no progress and no notes; warnings and errors still show
    #[arg(long, short, global = true, help_heading = "General options")]
    quiet: bool,
    /// Threads to use [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "General options")]
    threads: Option<u16>,
    /// Seed of every random choice [default: 0]
    #[arg(long, global = true, value_name = "N", help_heading = "General options")]
    seed: Option<u64>,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one for a whole run")]
enum Command {
    /// Render synthetic heads, damage them, learn them and recognise them
    Demo(demo::Arguments),
    /// Learn the factors of labelled pictures or samples
    Fit(fit::Arguments),
    /// Name the factors of new pictures or samples
    Predict(predict::Arguments),
    /// Add pictures to a model, such as a new person's, without fitting again
    #[command(alias = "enroll")]
    Enrol(enrol::Arguments),
    /// Compare methods on the same splits of labelled pictures or samples
    Evaluate(evaluate::Arguments),
    /// Make a picture from a model: any combination of labels, a probe changed, or the bases
    Render(render::Arguments),
    /// Warp pictures so that their landmarks meet
    Align(align::Arguments),
    /// Decompose an array or a table
    Decompose(decompose::Arguments),
    /// Compare the ranks of a CP or PARAFAC2 model: error, core consistency, restarts and split halves
    Study(study::Arguments),
    /// Learn what normal samples look like, with limits for new ones
    Monitor(monitor::Arguments),
    /// Describe new samples by a saved decomposition, or check them with a saved monitor
    Apply(apply::Arguments),
    /// Fill the holes of an array or a table and replace its errors
    Repair(repair::Arguments),
    /// Fill the holes, scratches or lettering of a picture
    Inpaint(inpaint::Arguments),
    /// Tell what moves in a video from its background
    Background(background::Arguments),
    /// Describe a model, an array, a table, a picture or a folder of pictures
    Info(info::Arguments),
    /// Print the script that completes polyad's commands in a shell
    #[command(after_help = "Example:\n  source <(polyad completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Reads one of the library's own names for a choice, such as `subspace`, so that they are listed only there.
fn choice<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.replace('-', "_").into())
}

/// Runs the command and returns its exit status: 0 done, 1 bad input, 2 bad usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => return usage_error(&usage),
    };
    let conflict = match &arguments.command {
        Command::Decompose(command) => command.check().err().map(|usage| usage.to_string()),
        Command::Study(command) => command.check().err().map(|usage| usage.to_string()),
        Command::Monitor(command) => command.check().err().map(|usage| usage.to_string()),
        Command::Fit(command) => command.check().err().map(|usage| usage.to_string()),
        Command::Evaluate(command) => command.check().err().map(|usage| usage.to_string()),
        _ => None,
    };
    if let Some(usage) = conflict {
        return usage_error(&clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{usage}\n")));
    }
    clean_up_on_signals();
    polyad::threads::set_count(arguments.threads.map_or(0, usize::from));
    let mut console = Console::new(arguments.json, arguments.quiet);
    match dispatch(&arguments.command, arguments.seed.unwrap_or_default(), &mut console) {
        Ok(()) => 0,
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::BrokenPipe => 0,
        Err(error) => {
            console.complain("error", error);
            1
        }
    }
}

/// Has Ctrl-C and SIGTERM delete unfinished outputs. Where no handler can be set, they still end the process.
fn clean_up_on_signals() {
    /// A shell reports the end by a signal as this plus the signal's number.
    const SIGNALLED: i32 = 128;
    let _ = ctrlc::set_handler(|| polyad_io::abandon_outputs(SIGNALLED + 2));
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]) {
        std::thread::spawn(move || {
            signals.forever().next().map(|signal| polyad_io::abandon_outputs(SIGNALLED + signal))
        });
    }
}

fn usage_error(usage: &clap::Error) -> u8 {
    let _ = usage.print();
    usage.exit_code() as u8
}

fn dispatch(command: &Command, seed: u64, console: &mut Console) -> Result<()> {
    match command {
        Command::Demo(command) => demo::run(command, seed, console),
        Command::Fit(command) => fit::run(command, seed, console),
        Command::Predict(command) => predict::run(command, console),
        Command::Enrol(command) => enrol::run(command, console),
        Command::Evaluate(command) => evaluate::run(command, seed, console),
        Command::Render(command) => render::run(command, console),
        Command::Align(command) => align::run(command, console),
        Command::Decompose(command) => decompose::run(command, seed, console),
        Command::Study(command) => study::run(command, seed, console),
        Command::Monitor(command) => monitor::run(command, seed, console),
        Command::Apply(command) => apply::run(command, console),
        Command::Repair(command) => repair::run(command, seed, console),
        Command::Inpaint(command) => inpaint::run(command, seed, console),
        Command::Background(command) => background::run(command, seed, console),
        Command::Info(command) => info::run(command, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "polyad", &mut script);
            console.print(&script)
        }
    }
}
