//! `polyad fit`.

use std::path::{Path, PathBuf};

use polyad::model::{Model, Recognition};
use polyad::{Observed, Result};
use polyad_io::save_model;

use crate::console::Console;
use crate::describe;
use crate::gallery::{Folder, Gallery, with_file};
use crate::method::Options;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad fit faces/ --pattern '{person}/*_{light}.png' -o model.safetensors")]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Kind of model
    #[arg(long, value_parser = Recognition::NAMES, default_value = Recognition::NAMES[0])]
    method: String,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    pub fn check(&self) -> Result<()> {
        self.options.check(std::slice::from_ref(&self.method))
    }
}

pub fn run(Arguments { folder, output, method, options }: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let gallery = folder.read(options.conform(), Some(output), console)?;
    let model = fit_and_save(&gallery, &options.method(method, &gallery.factors, seed)?, output, console)?;
    console.show(&describe::model(&model))
}

pub fn fit_and_save(gallery: &Gallery, method: &Recognition, output: &Path, console: &mut Console) -> Result<Model> {
    let model = method.fit(&Observed::new(gallery.pictures.view())?, &gallery.factors, console);
    let model = model.map_err(|error| with_file(error, &gallery.paths))?;
    gallery.warn(&model, console);
    let model = model.into();
    save_model(output, &model)?;
    Ok(model)
}
