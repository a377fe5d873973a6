//! `polyad fit`.

use std::path::{Path, PathBuf};

use polyad::model::{Recognition, Recognizer};
use polyad::{Observed, Result};
use polyad_io::{AnyArray, save_model};

use crate::arrays::with_values;
use crate::console::Console;
use crate::describe;
use crate::gallery::{Gallery, Source, with_file};
use crate::method::Options;
use crate::report::{Report, recognition};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  polyad fit faces/ --pattern '{person}/*_{light}.png' -o model.safetensors\n  \
polyad fit embeddings.npy --labels labels.csv --method scfa -o model.safetensors")]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Kind of model
    #[arg(long, value_parser = Recognition::NAMES, default_value = Recognition::NAMES[0])]
    method: String,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    pub fn check(&self) -> Result<()> {
        self.options.check(std::slice::from_ref(&self.method))
    }
}

pub fn run(
    Arguments { source, output, method, report, options }: &Arguments,
    seed: u64,
    console: &mut Console,
) -> Result<()> {
    report.check([output])?;
    let gallery = source.read(options.conform(), &[], Some(output), console)?;
    let model = fit_and_save(&gallery, &options.method(method, &gallery, seed)?, output, console)?;
    let description = describe::recognizer(&model);
    report.write(&format!("Model of {}", source.input.display()), &description, console, |console| {
        match &gallery.samples {
            AnyArray::F32(samples) => recognition::model(&model, Some(samples), console),
            other => recognition::model(&model, Some(&other.cast()), console),
        }
    })?;
    console.show(&description)
}

pub fn fit_and_save(
    gallery: &Gallery,
    method: &Recognition,
    output: &Path,
    console: &mut Console,
) -> Result<Recognizer> {
    let model = with_values!(&gallery.samples, |samples| method.fit(
        &Observed::new(samples.view())?,
        &gallery.factors,
        console
    ));
    let model = model.map_err(|error| with_file(error, &gallery.paths))?;
    gallery.warn(&model, console);
    let model = model.into();
    save_model(output, &model)?;
    let polyad::model::Model::Recognizer(model) = model else { unreachable!("it was made from one") };
    Ok(model)
}
