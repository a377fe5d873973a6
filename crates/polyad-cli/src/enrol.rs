//! `polyad enrol`.

use std::path::PathBuf;

use polyad::model::Recognizer;
use polyad::{Observed, Result};
use polyad_io::{check_output, save_model};

use crate::console::Console;
use crate::describe;
use crate::gallery::{Folder, load_recognizer, multifactor};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad enrol model.safetensors newcomers/ --pattern '{person}/*_{light}.png' -o more.safetensors"
)]
pub struct Arguments {
    /// Model file from `polyad fit`
    model: PathBuf,
    #[command(flatten)]
    folder: Folder,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Stretch pictures of another size to the model's
    #[arg(long)]
    resize: bool,
}

pub fn run(Arguments { model, folder, output, resize }: &Arguments, console: &mut Console) -> Result<()> {
    check_output(output, [model.as_path()])?;
    let (model, conform) = load_recognizer(model, *resize)?;
    let (model, gallery) = (multifactor(&model, "enrol more pictures")?, folder.read(conform, Some(output), console)?);
    let model = Recognizer::Multifactor(
        model.enrol(&Observed::new(gallery.pictures.view())?, &gallery.factors, console)?.into(),
    );
    gallery.warn(&model, console);
    let model = model.into();
    save_model(output, &model)?;
    console.show(&describe::model(&model))
}
