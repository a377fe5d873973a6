//! What the commands on labelled samples share.

use std::path::{Path, PathBuf};

use polyad::label::Factor;
use polyad::model::{Model, Recognizer};
use polyad::multifactor::Multifactor;
use polyad::solve::Warning;
use polyad::{Error, Result};
use polyad_io::{AnyArray, Conform, Pattern, ReadOptions, check_output, is_table, list_pictures, load_model};
use polyad_io::{read_data, read_labels, read_pictures, read_samples};

use crate::arrays::{Reading, in_file, samples_summary};
use crate::console::Console;

/// Samples, and where their labels are.
#[derive(clap::Args, Default)]
pub struct Source {
    /// Folder of pictures, in which transparent pixels are missing; or an array or a table with one sample to a row
    pub input: PathBuf,
    /// How paths give labels: {name} captures a factor, * matches anything [default: sub-folders are the classes]
    #[arg(long)]
    pub pattern: Option<Pattern>,
    /// Table with a column for each factor: for a folder, beside the file names; else with a row for each sample, or an array
    #[arg(long, value_name = "FILE", conflicts_with = "pattern")]
    pub labels: Option<PathBuf>,
    /// The columns of a table that hold the labels [default: those of words]; or the array of an .npz or .mat file that does
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "pattern")]
    pub factors: Vec<String>,
    #[command(flatten)]
    pub reading: Reading,
}

pub struct Gallery {
    pub samples: AnyArray,
    pub factors: Vec<Factor>,
    /// The file of each sample, if they are pictures.
    pub paths: Vec<PathBuf>,
    /// The name of each feature, if they are from a table that has them.
    pub columns: Vec<String>,
}

impl Source {
    /// Reads the samples, once it is clear that `output` is none of their files. A table must have the features `wanted`.
    pub fn read(
        &self,
        conform: Conform,
        wanted: &[String],
        output: Option<&Path>,
        console: &mut Console,
    ) -> Result<Gallery> {
        let Self { input, pattern, labels, factors: names, reading } = self;
        output
            .iter()
            .try_for_each(|output| check_output(output, labels.iter().chain([input]).map(PathBuf::as_path)))?;
        let chosen = |all: Vec<Factor>| -> Result<Vec<Factor>> {
            if names.is_empty() {
                Ok(all)
            } else {
                names.iter().map(|name| Ok(all[Factor::position(&all, name)?].clone())).collect()
            }
        };
        if !input.is_file() {
            let mut listing = list_pictures(input)?;
            output.iter().try_for_each(|output| check_output(output, listing.paths.iter().map(PathBuf::as_path)))?;
            let factors = chosen(if let Some(table) = labels {
                listing.label_by_table(table)?
            } else {
                listing.label(pattern.as_ref())?
            })?;
            console.note(listing.skipped());
            return Ok(Gallery {
                samples: AnyArray::F32(read_pictures(&listing.paths, conform, console)?),
                factors,
                paths: listing.paths,
                columns: Vec::new(),
            });
        }
        if pattern.is_some() || conform.resize {
            return Err(in_file(input, "is not a folder, so --pattern and --resize do not apply"));
        }
        let (samples, own, columns) = if is_table(input) {
            let modes = if labels.is_none() { names.clone() } else { Vec::new() };
            let mut table = read_samples(input, &ReadOptions { modes, ..reading.options() }, &[])?;
            console.note([samples_summary(&table)]);
            let factors = std::mem::take(&mut table.factors);
            let columns = table.columns.clone();
            (AnyArray::F64(table.matched(wanted)?.into_dyn()), factors, columns)
        } else {
            (read_data(input, &reading.options())?.values, Vec::new(), Vec::new())
        };
        let count = samples.shape().first().copied().unwrap_or_default();
        let of_key = |file: &Path, name: &String| -> Result<Vec<Factor>> {
            let mut found = read_labels(file, Some(name), count)?;
            found.iter_mut().for_each(|factor| {
                factor.name = factor.name.replace("class", name).replace("factor ", &format!("{name} "))
            });
            Ok(found)
        };
        let factors = match labels.as_ref().unwrap_or(input) {
            file if is_table(file) && labels.is_some() => chosen(read_labels(file, None, count)?)?,
            file if !is_table(file) && !names.is_empty() => {
                names.iter().map(|name| of_key(file, name)).collect::<Result<Vec<_>>>()?.concat()
            }
            file if labels.is_some() => read_labels(file, None, count)?,
            _ => own,
        };
        if factors.is_empty() {
            return Err(in_file(
                input,
                "has no labels of its own; name them with --factors, or give a file of them with --labels",
            ));
        }
        Ok(Gallery { samples, factors, paths: Vec::new(), columns })
    }
}

impl Gallery {
    /// Shows a model's warnings, with files in place of the numbers of samples.
    pub fn warn(&self, model: &Recognizer, console: &mut Console) {
        for warning in model.warnings() {
            match warning {
                Warning::EmptySamples { indices } if !self.paths.is_empty() => {
                    console.warn(indices.iter().map(|&index| {
                        format!("{} is wholly transparent; it was left out", self.paths[index].display())
                    }))
                }
                other => console.warn([other]),
            }
        }
    }
}

/// An error about a picture's hole, with its file in place of its number.
pub fn with_file(error: Error, paths: &[PathBuf]) -> Error {
    match error {
        Error::Hole { method, index, instead } if !paths.is_empty() => Error::File {
            path: paths[index[0]].clone(),
            cause: format!(
                "the pixel at row {}, column {} is transparent, and {method} cannot take missing values; use {instead}",
                index[1], index[2]
            ),
        },
        other => other,
    }
}

pub fn load_recognizer(path: &Path) -> Result<Recognizer> {
    match load_model(path)? {
        Model::Recognizer(model) => Ok(model),
        _ => Err(in_file(path, "holds a model that names no factors; make one with `polyad fit`")),
    }
}

/// What pictures must be for a model.
pub fn conform(model: &Recognizer, resize: bool) -> Result<Conform> {
    let ([height, width] | [height, width, 3]) = *model.sample_shape() else {
        return Err(Error::Invalid(
            "the model was not fitted to grey or colour pictures; give it an array or a table".into(),
        ));
    };
    Ok(Conform {
        size: Some([height, width]),
        resize: resize || model.resizes(),
        colour: Some(model.sample_shape().len() == 3),
    })
}

/// The model, if it is of a kind that can do `job`.
pub fn multifactor<'a>(model: &'a Recognizer, job: &str) -> Result<&'a Multifactor> {
    match model {
        Recognizer::Multifactor(model) => Ok(model),
        other => Err(Error::Invalid(format!("a model of {} cannot {job}; one of csma can", other.method().name()))),
    }
}

/// Height and width, from `WIDTHxHEIGHT`.
pub fn size(text: &str) -> std::result::Result<[usize; 2], &'static str> {
    let sides =
        text.split_once(['x', 'X', '×']).and_then(|(width, height)| Some([height.parse().ok()?, width.parse().ok()?]));
    sides.filter(|sides| !sides.contains(&0)).ok_or("write it as WIDTHxHEIGHT, such as 84x96")
}
