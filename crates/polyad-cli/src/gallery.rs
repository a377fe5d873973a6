//! What the commands on labelled folders share.

use std::path::{Path, PathBuf};

use ndarray::ArrayD;
use polyad::label::Factor;
use polyad::model::{Model, Recognizer};
use polyad::multifactor::Multifactor;
use polyad::solve::Warning;
use polyad::{Error, Result};
use polyad_io::{Conform, Pattern, check_output, list_pictures, load_model, read_pictures};

use crate::console::Console;

/// A folder of pictures, and how its paths give labels.
#[derive(clap::Args)]
pub struct Folder {
    /// Folder of PNG, PGM or JPEG pictures. Transparent pixels are missing
    pub folder: PathBuf,
    /// How paths give labels: {name} captures a factor, * matches anything [default: sub-folders are the classes]
    #[arg(long)]
    pub pattern: Option<Pattern>,
}

pub struct Gallery {
    pub pictures: ArrayD<f32>,
    pub factors: Vec<Factor>,
    pub paths: Vec<PathBuf>,
}

impl Folder {
    /// Reads the pictures, once it is clear that `output` is none of them.
    pub fn read(&self, conform: Conform, output: Option<&Path>, console: &mut Console) -> Result<Gallery> {
        let mut listing = list_pictures(&self.folder)?;
        output.iter().try_for_each(|output| check_output(output, listing.paths.iter().map(PathBuf::as_path)))?;
        let factors = listing.label(self.pattern.as_ref())?;
        console.note(listing.skipped());
        Ok(Gallery { pictures: read_pictures(&listing.paths, conform, console)?, factors, paths: listing.paths })
    }
}

impl Gallery {
    /// Shows a model's warnings, with files in place of the numbers of samples.
    pub fn warn(&self, model: &Recognizer, console: &mut Console) {
        for warning in model.warnings() {
            match warning {
                Warning::EmptySamples { indices } => {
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
        Error::Hole { method, index, instead } => Error::File {
            path: paths[index[0]].clone(),
            cause: format!(
                "the pixel at row {}, column {} is transparent, and {method} cannot take missing values; use {instead}",
                index[1], index[2]
            ),
        },
        other => other,
    }
}

/// A model that names the factors of pictures, and what pictures must be for it.
pub fn load_recognizer(path: &Path, resize: bool) -> Result<(Recognizer, Conform)> {
    let refuse = |cause: &str| Error::File { path: path.to_owned(), cause: cause.to_owned() };
    let Model::Recognizer(model) = load_model(path)? else {
        return Err(refuse("holds a model that names no factors; make one with `polyad fit`"));
    };
    let ([height, width] | [height, width, 3]) = *model.sample_shape() else {
        return Err(refuse("was not fitted to grey or colour pictures; use it from Python or Rust"));
    };
    let conform = Conform {
        size: Some([height, width]),
        resize: resize || model.resizes(),
        colour: Some(model.sample_shape().len() == 3),
    };
    Ok((model, conform))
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
