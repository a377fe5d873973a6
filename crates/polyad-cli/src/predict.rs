//! `polyad predict`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis};
use polyad::model::Model;
use polyad::multifactor::TensorFaces;
use polyad::solve::Progress;
use polyad::{Error, Observed, Observer, Result, Silent};
use polyad_io::{Conform, check_output, list_pictures, load_model, read_pictures, write_file, write_picture};
use serde_json::{Value, json};

use crate::console::Console;

/// Values of the probes that are in memory at a time.
const BATCH: usize = 1 << 22;

#[derive(clap::Args)]
#[command(
    after_help = "Prints CSV: the file, a column for each factor, then each factor's score.\n\nExample:\n  polyad predict model.safetensors new/ > names.csv"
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
    let refuse = |cause: &str| Error::File { path: arguments.model.clone(), cause: cause.to_owned() };
    let Model::TensorFaces(model) = load_model(&arguments.model)? else {
        return Err(refuse("holds a decomposition, which names nothing; make a model with `polyad fit`"));
    };
    let conform = match *model.sample_shape() {
        [height, width] | [height, width, 3] => Conform {
            size: Some([height, width]),
            resize: arguments.resize || model.options().resize,
            colour: Some(model.sample_shape().len() == 3),
        },
        _ => return Err(refuse("was not fitted to grey or colour pictures; use it from Python or Rust")),
    };
    let (paths, names) = probes(&arguments.inputs, console)?;
    let inputs = || paths.iter().chain([&arguments.model]).map(PathBuf::as_path);
    arguments.output.iter().try_for_each(|output| check_output(output, inputs()))?;
    let restored = arguments.restored.as_ref().map(|folder| restored_paths(folder, &paths, &names)).transpose()?;

    let (mut rows, batch) =
        (Vec::new(), (BATCH / model.sample_shape().iter().product::<usize>()).max(polyad::threads::count()));
    for start in (0..paths.len()).step_by(batch) {
        console.progress(Progress { stage: "naming", done: start, total: Some(paths.len()) });
        let range = start..paths.len().min(start + batch);
        let pictures = read_pictures(&paths[range.clone()], conform, &mut Silent)?;
        rows.extend(name(&model, &paths[range.clone()], &pictures)?);
        if let Some(restored) = &restored {
            restore(&model, &pictures, &restored[range])?;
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
            names.extend(listing.paths.iter().map(|path| path.strip_prefix(input).unwrap_or(path).to_owned()));
            paths.extend(listing.paths);
        } else {
            names.push(input.file_name().unwrap_or_default().into());
            paths.push(input.clone());
        }
    }
    Ok((paths, names))
}

/// Where each probe's restored picture and mask go. None of them may be a probe, or the same as another.
fn restored_paths(folder: &Path, paths: &[PathBuf], names: &[PathBuf]) -> Result<Vec<[PathBuf; 2]>> {
    let outputs: Vec<[PathBuf; 2]> =
        names.iter().map(|name| ["png", "outliers.png"].map(|end| folder.join(name).with_extension(end))).collect();
    let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut taken: HashMap<PathBuf, &Path> = paths.iter().map(|path| (identity(path), path.as_path())).collect();
    for (path, output) in
        paths.iter().zip(&outputs).flat_map(|(path, outputs)| outputs.iter().map(move |output| (path, output)))
    {
        if let Some(other) = taken.insert(identity(output), path) {
            let cause = format!("would overwrite the input {} or its result; choose another folder", other.display());
            return Err(Error::File { path: output.clone(), cause });
        }
    }
    Ok(outputs)
}

fn name(model: &TensorFaces, paths: &[PathBuf], pictures: &ArrayD<f32>) -> Result<Vec<Value>> {
    if let Some(blank) = pictures.outer_iter().position(|picture| picture.iter().all(|value| value.is_nan())) {
        return Err(Error::File {
            path: paths[blank].clone(),
            cause: "is wholly transparent, so it cannot be named".into(),
        });
    }
    let namings = model.predict(&Observed::new(pictures.view())?, &mut Silent)?;
    let row = |(probe, path): (usize, &PathBuf)| {
        let mut row = json!({ "file": path.to_string_lossy(), "labels": {}, "scores": {} });
        for (factor, naming) in model.factors().iter().zip(&namings) {
            row["labels"][&factor.name] = json!(factor.levels[naming.levels[probe]]);
            row["scores"][&factor.name] = json!(naming.scores[[probe, naming.levels[probe]]]);
        }
        row
    };
    Ok(paths.iter().enumerate().map(row).collect())
}

fn restore(model: &TensorFaces, pictures: &ArrayD<f32>, outputs: &[[PathBuf; 2]]) -> Result<()> {
    let restored = model.restore(&Observed::new(pictures.view())?, &mut Silent)?;
    for (probe, [picture, mask]) in outputs.iter().enumerate() {
        let folder = picture.parent().unwrap_or(picture);
        std::fs::create_dir_all(folder).map_err(|source| Error::Io { path: folder.to_owned(), source })?;
        let deep = pictures
            .index_axis(Axis(0), probe)
            .iter()
            .any(|value| (value * 255.0 - (value * 255.0).round()).abs() > 1e-3);
        write_picture(picture, restored.samples.index_axis(Axis(0), probe), deep)?;
        write_picture(mask, restored.outliers.index_axis(Axis(0), probe).mapv(f32::from).view(), false)?;
    }
    Ok(())
}

fn csv(model: &TensorFaces, rows: &[Value]) -> Vec<u8> {
    let names = || model.factors().iter().map(|factor| &factor.name);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let header: Vec<String> = ["file".to_owned()]
        .into_iter()
        .chain(names().cloned())
        .chain(names().map(|name| format!("{name}_score")))
        .collect();
    let record = |row: &Value| {
        let scores = names().map(|name| format!("{:.4}", row["scores"][name].as_f64().unwrap_or(f64::NAN)));
        [text(&row["file"])].into_iter().chain(names().map(|name| text(&row["labels"][name]))).chain(scores).collect()
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in [header].into_iter().chain(rows.iter().map(record)) {
        writer.write_record(record.into_iter().map(inert)).expect("records of one length, into memory");
    }
    writer.into_inner().expect("into memory")
}

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula.
fn inert(cell: String) -> String {
    let formula = cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !cell.parse::<f64>().is_ok_and(f64::is_finite);
    if formula { format!("'{cell}") } else { cell }
}
