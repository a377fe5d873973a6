//! `polyad info`.

use std::path::{Path, PathBuf};

use ndarray::ArrayViewD;
use polyad::{Real, Result, Silent};
use polyad_io::{
    AnyArray, Conform, Pattern, array_names, is_array, is_picture, list_pictures, load_model, read_array, read_pictures,
};
use serde_json::json;

use crate::console::Console;
use crate::describe::{self, Description, by};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad info faces/ --pattern '{person}/*_{light}.png'")]
pub struct Arguments {
    /// Model file, .npy or .npz array, picture, or folder of pictures
    file: PathBuf,
    /// For a folder: show the labels that this pattern finds
    #[arg(long)]
    pattern: Option<Pattern>,
}

pub fn run(Arguments { file, pattern }: &Arguments, console: &mut Console) -> Result<()> {
    let description = if file.is_dir() {
        folder(file, pattern.as_ref(), console)?
    } else if is_array(file) {
        arrays(file)?
    } else if is_picture(file) {
        let picture = read_pictures(std::slice::from_ref(file), Conform::default(), &mut Silent)?;
        let mut description = Description::new(json!({ "arrays": [] }));
        add_array(&mut description, "picture", picture.index_axis(ndarray::Axis(0), 0));
        description
    } else {
        describe::model(&load_model(file)?)
    };
    console.show(&description)
}

fn folder(folder: &Path, pattern: Option<&Pattern>, console: &mut Console) -> Result<Description> {
    let mut listing = list_pictures(folder)?;
    let factors = if pattern.is_some() { listing.label(pattern)? } else { listing.label(None).unwrap_or_default() };
    console.note(listing.skipped());
    let levels: Vec<_> = factors.iter().map(|factor| json!({ "name": factor.name, "levels": factor.levels })).collect();
    let mut description = Description::new(json!({ "pictures": listing.paths.len(), "factors": levels }));
    description.line("pictures", listing.paths.len());
    for factor in &factors {
        description.line(&factor.name, format!("{} levels: {}", factor.levels.len(), factor.some_levels()));
    }
    Ok(description)
}

fn arrays(file: &Path) -> Result<Description> {
    let (names, mut description) = (array_names(file)?, Description::new(json!({ "arrays": [] })));
    let keys = if names.is_empty() { vec![None] } else { names.iter().map(|name| Some(name.as_str())).collect() };
    for key in keys {
        let name = key.unwrap_or("array");
        match read_array(file, key) {
            Ok(AnyArray::F32(array)) => add_array(&mut description, name, array.view()),
            Ok(AnyArray::F64(array)) => add_array(&mut description, name, array.view()),
            Err(polyad::Error::File { cause, .. }) if names.len() > 1 => description.line(name, cause),
            Err(error) => return Err(error),
        }
    }
    Ok(description)
}

fn add_array<T: Real>(description: &mut Description, name: &str, array: ArrayViewD<T>) {
    let (least, most, missing) = array.fold((f64::NAN, f64::NAN, 0), |(least, most, missing), value| {
        (least.min(value.wide()), most.max(value.wide()), missing + usize::from(value.is_nan()))
    });
    description.line(
        name,
        format!("{}; values from {:?} to {:?}; {missing} missing", by(array.shape()), T::of(least), T::of(most)),
    );
    let entry = json!({ "name": name, "shape": array.shape(), "min": least, "max": most, "missing": missing });
    description.json["arrays"].as_array_mut().into_iter().for_each(|arrays| arrays.push(entry.clone()));
}
