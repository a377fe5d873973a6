//! `polyad predict`.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis};
use polyad::label::{Factor, Label, Mode};
use polyad::model::Recognizer;
use polyad::multifactor::Multifactor;
use polyad::solve::Progress;
use polyad::{Error, Observed, Observer, Real, Result, Silent};
use polyad_io::{
    AnyArray, check_output, csv_text, is_array, is_picture, is_table, list_pictures, read_data, read_pictures,
    read_samples, write_file,
};
use serde_json::{Value, json};

use crate::arrays::{Reading, with_values};
use crate::console::Console;
use crate::gallery::{conform, load_recognizer, multifactor, with_file};
use crate::outputs::{mirrored, write_like};

/// Values of the probes that are in memory at a time.
const BATCH: usize = 1 << 22;

#[derive(clap::Args)]
#[command(
    after_help = "Prints CSV: the file or the row, a column for each factor, each factor's score, then the familiarity: below about 2, the picture may be a stranger's.\n\nExample:\n  polyad predict model.safetensors new/ > names.csv"
)]
pub struct Arguments {
    /// Model file from `polyad fit`
    model: PathBuf,
    /// Pictures, and folders of them; or one array or table with a sample in each row
    #[arg(required = true, value_name = "FILE_OR_FOLDER")]
    inputs: Vec<PathBuf>,
    /// Write the table to this file, not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write each picture with its holes filled and its outliers replaced, and a mask of those outliers
    #[arg(long, value_name = "FOLDER")]
    restored: Option<PathBuf>,
    /// Name only these levels of the first factor, or of FACTOR
    #[arg(long, value_name = "[FACTOR=]A,B")]
    among: Vec<String>,
    /// Also give each factor's coefficient vector, from multilinear projection
    #[arg(long)]
    coefficients: bool,
    /// Stretch pictures of another size to the model's
    #[arg(long)]
    resize: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments, console: &mut Console) -> Result<()> {
    let model = load_recognizer(&arguments.model)?;
    let inputs = || arguments.inputs.iter().chain([&arguments.model]).map(PathBuf::as_path);
    arguments.output.iter().try_for_each(|output| check_output(output, inputs()))?;
    let rows = match &arguments.inputs[..] {
        [file] if is_table(file) || is_array(file) && !is_picture(file) => {
            of_samples(&model, file, arguments, console)?
        }
        _ => of_pictures(&model, arguments, console)?,
    };
    let table = if console.json { format!("{:#}\n", json!(rows)).into_bytes() } else { csv(&rows) };
    match &arguments.output {
        Some(output) => write_file(output, |writer| writer.write_all(&table)),
        None => console.print(&table),
    }
}

fn of_samples(model: &Recognizer, file: &Path, arguments: &Arguments, console: &mut Console) -> Result<Vec<Value>> {
    if arguments.restored.is_some() {
        return Err(Error::Invalid("--restored is for pictures".into()));
    }
    let options = arguments.reading.options();
    let factors = model.factors().iter().map(|factor| factor.name.as_str()).collect::<Vec<_>>();
    let samples = if is_table(file) {
        AnyArray::F64(read_samples(file, &options, &factors)?.matched(model.columns())?.into_dyn())
    } else {
        read_data(file, &options)?.values
    };
    with_values!(samples, |samples| {
        let samples = if samples.shape() == model.sample_shape() { samples.insert_axis(Axis(0)) } else { samples };
        predicted(model, &samples, arguments, |row| json!({ "row": row }), console)
    })
}

fn of_pictures(model: &Recognizer, arguments: &Arguments, console: &mut Console) -> Result<Vec<Value>> {
    let conform = conform(model, arguments.resize)?;
    let (paths, names) = probes(&arguments.inputs, console)?;
    arguments.output.iter().try_for_each(|output| check_output(output, paths.iter().map(PathBuf::as_path)))?;
    let restored = |folder: &PathBuf| -> Result<_> {
        Ok((multifactor(model, "restore pictures")?, mirrored(folder, &paths, &names, ["png", "outliers.png"])?))
    };
    let restored = arguments.restored.as_ref().map(restored).transpose()?;

    let mut rows = Vec::new();
    let batch = (BATCH / model.sample_shape().iter().product::<usize>()).max(polyad::threads::count());
    for start in (0..paths.len()).step_by(batch) {
        console.progress(Progress { stage: "predicting", done: start, total: Some(paths.len()) });
        let range = start..paths.len().min(start + batch);
        let pictures = read_pictures(&paths[range.clone()], conform, &mut Silent)?;
        let own = &paths[range.clone()];
        if let Some(blank) = pictures.outer_iter().position(|picture| picture.iter().all(|value| value.is_nan())) {
            return Err(Error::File {
                path: own[blank].clone(),
                cause: "is wholly transparent, so nothing can be predicted for it".into(),
            });
        }
        let file = |probe: usize| json!({ "file": own[probe].to_string_lossy() });
        rows.extend(predicted(model, &pictures, arguments, file, &mut Silent).map_err(|error| with_file(error, own))?);
        if let Some((model, restored)) = &restored {
            restore(model, &pictures, &restored[range])?;
        }
    }
    Ok(rows)
}

/// Every probe's path, and its name within the argument that brought it.
fn probes(inputs: &[PathBuf], console: &mut Console) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut paths = Vec::new();
    let mut names = Vec::new();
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

/// The levels that one `--among` lists. What comes before `=` is a factor only if one has that name.
fn allowed(text: &str, factors: &[Factor]) -> Mode {
    let named = text.split_once('=').filter(|(name, _)| Factor::position(factors, name).is_ok());
    let (name, levels) = named.unwrap_or((&factors[0].name, text));
    Mode { name: name.to_owned(), levels: levels.split(',').map(Label::from).collect() }
}

/// For each probe, what `start` says of it, its labels and scores, and its familiarity or concentration.
fn predicted<T: Real>(
    model: &Recognizer,
    probes: &ArrayD<T>,
    arguments: &Arguments,
    start: impl Fn(usize) -> Value,
    observer: &mut dyn Observer,
) -> Result<Vec<Value>> {
    let probes = Observed::new(probes.view())?;
    let among: Vec<Mode> = arguments.among.iter().map(|text| allowed(text, model.factors())).collect();
    let predictions = model.predict_among(&probes, &among, observer)?;
    let vectors = if arguments.coefficients {
        multifactor(model, "give coefficients")?.coefficients(&probes, observer)?.vectors
    } else {
        Vec::new()
    };
    let belonging = match model {
        Recognizer::Multifactor(model) => Some(("familiarity", model.familiarity(&predictions[0])?.to_vec())),
        Recognizer::Classifier(own) if model.method().name() == "src" => {
            Some(("concentration", own.concentration(&probes, observer)?.to_vec()))
        }
        _ => None,
    };
    let row = |probe: usize| {
        let mut row = start(probe);
        for (factor, prediction) in model.factors().iter().zip(&predictions) {
            row["labels"][&factor.name] = json!(factor.levels[prediction.levels[probe]]);
            row["scores"][&factor.name] = json!(prediction.scores[[probe, prediction.levels[probe]]]);
        }
        belonging.iter().for_each(|(name, values)| row[name] = json!(values[probe]));
        for (factor, vectors) in model.factors().iter().zip(&vectors) {
            row["coefficients"][&factor.name] = json!(vectors.row(probe).to_vec());
        }
        row
    };
    Ok((0..probes.shape()[0]).map(row).collect())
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

/// The heading and the text of each cell that one member of a row's `section` gives.
fn cells(section: &str, name: &str, value: &Value) -> Vec<(String, String)> {
    let number = |value: &Value| format!("{:.4}", value.as_f64().unwrap_or(f64::NAN));
    match (section, value) {
        ("file" | "row" | "labels", _) => {
            vec![(name.to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))]
        }
        ("scores", _) => vec![(format!("{name}_score"), number(value))],
        (_, Value::Array(vector)) => {
            (1..).zip(vector).map(|(k, own)| (format!("{name}_{k}"), own.to_string())).collect()
        }
        _ => vec![(name.to_owned(), number(value))],
    }
}

/// The same rows, flat.
fn csv(rows: &[Value]) -> Vec<u8> {
    let flat = |row: &Value| {
        let mut all = Vec::new();
        for (key, value) in row.as_object().into_iter().flatten() {
            let inner: Vec<_> = value.as_object().map_or_else(|| vec![(key, value)], |inner| inner.iter().collect());
            all.extend(inner.into_iter().flat_map(|(name, value)| cells(key, name, value)));
        }
        all.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
    };
    csv_text(rows.first().map(|row| flat(row).0).into_iter().chain(rows.iter().map(|row| flat(row).1)))
}
