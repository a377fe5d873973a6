//! `polyad fit`.

use std::path::{Path, PathBuf};

use polyad::model::Model;
use polyad::multifactor::{Rule, TensorFaces, TensorFacesOptions};
use polyad::vision::FrontEnd;
use polyad::{Observed, Result};
use polyad_io::{Conform, Pattern, check_output, list_pictures, read_pictures, save_model};

use crate::console::Console;
use crate::{choice, describe};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad fit faces/ --pattern '{person}/*_{light}.png' -o model.safetensors")]
pub struct Arguments {
    /// Folder of PNG, PGM or JPEG pictures. Transparent pixels are missing
    folder: PathBuf,
    /// How paths give labels: {name} captures a factor, * matches anything [default: sub-folders are the classes]
    #[arg(long)]
    pattern: Option<Pattern>,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Kind of model
    #[arg(long, value_parser = ["tensorfaces"], default_value = "tensorfaces")]
    method: String,
    /// subspace, projection or response [default: chosen for each factor by validation]
    #[arg(long, value_parser = choice::<Rule>)]
    rule: Option<Rule>,
    /// plain, gamma, lighting or standardized [default: chosen for each factor by validation]
    #[arg(long, value_parser = choice::<FrontEnd>)]
    front_end: Option<FrontEnd>,
    /// Ridge of the rule, as a share of the gallery's variance [default: chosen by validation]
    #[arg(long)]
    ridge: Option<f64>,
    /// Whether to replace gross errors before matching [default: unless validation shows that it hurts]
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    robust: Option<bool>,
    /// Stretch every picture, and later every probe, to this size
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    resize: Option<[usize; 2]>,
}

/// Height and width, from `WIDTHxHEIGHT`.
fn size(text: &str) -> std::result::Result<[usize; 2], &'static str> {
    let sides =
        text.split_once(['x', 'X', '×']).and_then(|(width, height)| Some([height.parse().ok()?, width.parse().ok()?]));
    sides.filter(|sides| !sides.contains(&0)).ok_or("write it as WIDTHxHEIGHT, such as 84x96")
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { folder, pattern, output, rule, front_end, ridge, robust, resize, .. } = arguments;
    let options = TensorFacesOptions {
        rule: *rule,
        front_end: *front_end,
        ridge: *ridge,
        robust: *robust,
        resize: resize.is_some(),
        seed,
    };
    let model = fit_folder(folder, pattern.as_ref(), *resize, &options, output, console)?;
    console.show(&describe::model(&model))
}

/// Reads a folder, fits it and saves the model.
pub fn fit_folder(
    folder: &Path,
    pattern: Option<&Pattern>,
    size: Option<[usize; 2]>,
    options: &TensorFacesOptions,
    output: &Path,
    console: &mut Console,
) -> Result<Model> {
    let mut listing = list_pictures(folder)?;
    check_output(output, listing.paths.iter().map(PathBuf::as_path))?;
    let factors = listing.label(pattern)?;
    console.note(listing.skipped());
    let pictures = read_pictures(&listing.paths, Conform { size, resize: options.resize, colour: None }, console)?;
    let model = TensorFaces::fit(&Observed::new(pictures.view())?, &factors, options, console)?;
    for warning in &model.report().warnings {
        match warning {
            polyad::solve::Warning::EmptySamples { indices } => {
                console.warn(indices.iter().map(|&index| {
                    format!("{} is wholly transparent; it was left out", listing.paths[index].display())
                }));
            }
            other => console.warn([other]),
        }
    }
    let model = model.into();
    save_model(output, &model)?;
    Ok(model)
}
