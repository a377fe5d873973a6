//! `polyad predict`.

use std::path::PathBuf;

use ndarray::{ArrayD, Axis};
use polyad::model::Recognizer;
use polyad::multifactor::Multifactor;
use polyad::solve::Progress;
use polyad::{Error, Observed, Observer, Result, Silent};
use polyad_io::{check_output, list_pictures, read_pictures, write_file};
use serde_json::{Value, json};

use crate::console::Console;
use crate::gallery::{load_recognizer, multifactor, with_file};
use crate::outputs::{mirrored, write_like};
use crate::table;

/// Values of the probes that are in memory at a time.
const BATCH: usize = 1 << 22;

#[derive(clap::Args)]
#[command(
    after_help = "Prints CSV: the file, a column for each factor, each factor's score, then the familiarity: below about 2, the picture may be a stranger's.\n\nExample:\n  polyad predict model.safetensors new/ > names.csv"
)]
pub struct Arguments {
    /// Model file from `polyad fit`
    model: PathBuf,
    /// Pictures, and folders of them
    #[arg(required = true, value_name = "FILE_OR_FOLDER")]
    inputs: Vec<PathBuf>,
    /// Write the table to this file, not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write each picture with its holes filled and its errors replaced, and a mask of those errors
    #[arg(long, value_name = "FOLDER")]
    restored: Option<PathBuf>,
    /// Stretch pictures of another size to the model's
    #[arg(long)]
    resize: bool,
}

pub fn run(arguments: &Arguments, console: &mut Console) -> Result<()> {
    let (model, conform) = load_recognizer(&arguments.model, arguments.resize)?;
    let (paths, names) = probes(&arguments.inputs, console)?;
    let inputs = || paths.iter().chain([&arguments.model]).map(PathBuf::as_path);
    arguments.output.iter().try_for_each(|output| check_output(output, inputs()))?;
    let restored = |folder: &PathBuf| -> Result<_> {
        Ok((multifactor(&model, "restore pictures")?, mirrored(folder, &paths, &names, ["png", "outliers.png"])?))
    };
    let restored = arguments.restored.as_ref().map(restored).transpose()?;

    let (mut rows, batch) =
        (Vec::new(), (BATCH / model.sample_shape().iter().product::<usize>()).max(polyad::threads::count()));
    for start in (0..paths.len()).step_by(batch) {
        console.progress(Progress { stage: "naming", done: start, total: Some(paths.len()) });
        let range = start..paths.len().min(start + batch);
        let pictures = read_pictures(&paths[range.clone()], conform, &mut Silent)?;
        rows.extend(name(&model, &paths[range.clone()], &pictures)?);
        if let Some((model, restored)) = &restored {
            restore(model, &pictures, &restored[range])?;
        }
    }
    let table = if console.json { format!("{:#}\n", json!(rows)).into_bytes() } else { csv(&model, &rows) };
    match &arguments.output {
        Some(output) => write_file(output, |writer| writer.write_all(&table)),
        None => console.print(&table),
    }
}

/// Every probe's path, and its name within the argument that brought it.
fn probes(inputs: &[PathBuf], console: &mut Console) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut paths, mut names) = (Vec::new(), Vec::new());
    for input in inputs {
        if input.is_dir() {
            let listing = list_pictures(input)?;
            console.note(listing.skipped());
            names.extend(listing.paths.iter().map(|path| listing.inside(path).to_owned()));
            paths.extend(listing.paths);
        } else {
            names.push(input.file_name().unwrap_or_default().into());
            paths.push(input.clone());
        }
    }
    Ok((paths, names))
}

fn name(model: &Recognizer, paths: &[PathBuf], pictures: &ArrayD<f32>) -> Result<Vec<Value>> {
    if let Some(blank) = pictures.outer_iter().position(|picture| picture.iter().all(|value| value.is_nan())) {
        return Err(Error::File {
            path: paths[blank].clone(),
            cause: "is wholly transparent, so it cannot be named".into(),
        });
    }
    let namings =
        model.predict(&Observed::new(pictures.view())?, &mut Silent).map_err(|error| with_file(error, paths))?;
    let familiarity =
        if let Recognizer::Multifactor(model) = model { Some(model.familiarity(&namings[0])) } else { None };
    let row = |(probe, path): (usize, &PathBuf)| {
        let mut row = json!({ "file": path.to_string_lossy(), "labels": {}, "scores": {} });
        for (factor, naming) in model.factors().iter().zip(&namings) {
            row["labels"][&factor.name] = json!(factor.levels[naming.levels[probe]]);
            row["scores"][&factor.name] = json!(naming.scores[[probe, naming.levels[probe]]]);
        }
        familiarity.iter().for_each(|familiarity| row["familiarity"] = json!(familiarity[probe]));
        row
    };
    Ok(paths.iter().enumerate().map(row).collect())
}

fn restore(model: &Multifactor, pictures: &ArrayD<f32>, outputs: &[[PathBuf; 2]]) -> Result<()> {
    let restored = model.restore(&Observed::new(pictures.view())?, &mut Silent)?;
    for (probe, [picture, mask]) in outputs.iter().enumerate() {
        write_like(picture, restored.samples.index_axis(Axis(0), probe), pictures.index_axis(Axis(0), probe))?;
        let outliers = restored.outliers.index_axis(Axis(0), probe).mapv(f32::from);
        write_like(mask, outliers.view(), outliers.view())?;
    }
    Ok(())
}

fn csv(model: &Recognizer, rows: &[Value]) -> Vec<u8> {
    let names = || model.factors().iter().map(|factor| &factor.name);
    let last = matches!(model, Recognizer::Multifactor(_)).then_some("familiarity");
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let scores = names().map(|name| format!("{name}_score")).chain(last.map(str::to_owned));
    let header: Vec<String> = ["file".to_owned()].into_iter().chain(names().cloned()).chain(scores).collect();
    let record = |row: &Value| {
        let scores = names().map(|name| &row["scores"][name]).chain(last.map(|last| &row[last]));
        let scores = scores.map(|score| format!("{:.4}", score.as_f64().unwrap_or(f64::NAN)));
        [text(&row["file"])].into_iter().chain(names().map(|name| text(&row["labels"][name]))).chain(scores).collect()
    };
    table::csv([header].into_iter().chain(rows.iter().map(record)))
}
