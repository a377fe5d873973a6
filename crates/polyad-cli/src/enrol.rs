//! `polyad enrol`.

use std::path::PathBuf;

use polyad::model::Recognizer;
use polyad::{Observed, Result};
use polyad_io::{check_output, save_model};

use crate::arrays::with_values;
use crate::console::Console;
use crate::describe;
use crate::gallery::{Source, conform, load_recognizer, multifactor};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad enrol model.safetensors newcomers/ --pattern '{person}/*_{light}.png' -o more.safetensors"
)]
pub struct Arguments {
    /// Model file from `polyad fit`
    model: PathBuf,
    #[command(flatten)]
    source: Source,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Stretch pictures of another size to the model's
    #[arg(long)]
    resize: bool,
}

pub fn run(Arguments { model, source, output, resize }: &Arguments, console: &mut Console) -> Result<()> {
    check_output(output, [model.as_path()])?;
    let model = load_recognizer(model)?;
    let conform = if source.input.is_dir() { conform(&model, *resize)? } else { Default::default() };
    let columns = model.columns();
    let model = multifactor(&model, "enrol more pictures")?;
    let gallery = source.read(conform, columns, Some(output), console)?;
    let model = Recognizer::Multifactor(
        with_values!(&gallery.samples, |samples| model.enrol(
            &Observed::new(samples.view())?,
            &gallery.factors,
            console
        ))?
        .into(),
    );
    gallery.warn(&model, console);
    let model = model.into();
    save_model(output, &model)?;
    console.show(&describe::model(&model))
}
