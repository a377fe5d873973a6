//! `polyad render`.

use std::path::PathBuf;

use ndarray::{ArrayD, Axis};
use polyad::classify::Nearest;
use polyad::model::Recognizer;
use polyad::multifactor::Setting;
use polyad::vision::FrontEnd;
use polyad::{Error, Observed, Result};
use polyad_io::{check_output, read_pictures, write_picture};
use serde_json::json;

use crate::console::Console;
use crate::describe::Description;
use crate::gallery::{conform, load_recognizer, multifactor};
use crate::method::{rank, ranks};
use crate::outputs::white_of;
use crate::sheet::contact_sheet;

/// Basis pictures in a row.
const SHOWN: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  polyad render model.safetensors --set person=ada --set light=left -o ada.png\n  \
polyad render model.safetensors --from photo.png --set light=left -o relit.png\n  polyad render model.safetensors --bases -o bases.png")]
pub struct Arguments {
    /// Model file from `polyad fit`
    model: PathBuf,
    /// A factor's level. Several of one factor are blended; a factor with none is averaged, or as in --from
    #[arg(long, value_name = "FACTOR=LEVEL", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Picture to change. It keeps what the model does not explain, unless the first factor is set
    #[arg(long, value_name = "PICTURE")]
    from: Option<PathBuf>,
    /// A level that the picture of --from is known to have [default: estimated]
    #[arg(long, value_name = "FACTOR=LEVEL", value_parser = setting, requires = "from")]
    known: Vec<(String, String)>,
    /// Keep only so many components of a factor, such as light=2
    #[arg(long, value_name = "FACTOR=N", value_delimiter = ',', value_parser = rank)]
    rank: Vec<(String, usize)>,
    /// Draw a sheet of the basis pictures instead
    #[arg(long, conflicts_with_all = ["set", "from", "rank"])]
    bases: bool,
    /// Stretch the picture of --from to the model's size
    #[arg(long, requires = "from")]
    resize: bool,
    /// PNG file to write
    #[arg(long, short, value_name = "FILE", value_parser = png_path)]
    output: PathBuf,
}

fn setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(factor, level)| (factor.into(), level.into()))
        .ok_or("write it as FACTOR=LEVEL, such as light=left")
}

/// The levels of one factor weigh the same.
fn blended(levels: &[(String, String)]) -> Vec<Setting> {
    let setting = |(factor, level): &(String, String)| Setting {
        factor: factor.clone(),
        level: level.as_str().into(),
        weight: (levels.iter().filter(|(other, _)| other == factor).count() as f64).recip(),
    };
    levels.iter().map(setting).collect()
}

fn png_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    if text.to_lowercase().ends_with(".png") { Ok(text.into()) } else { Err("the name must end in .png") }
}

pub fn run(
    Arguments { model: path, set, from, known, rank, bases, resize, output }: &Arguments,
    console: &mut Console,
) -> Result<()> {
    check_output(output, from.iter().chain([path]).map(PathBuf::as_path))?;
    let model = load_recognizer(path)?;
    let conform = conform(&model, *resize)?;
    let picture = if *bases {
        let title = format!("Basis pictures of {}, the strongest first", model.method().name());
        contact_sheet(&title, &self::bases(&model, console)?).into_dyn()
    } else {
        let model = multifactor(&model, "render more than its --bases")?;
        let ranks = ranks(rank, model.factors())?;
        let settings = blended(set);
        let made = match from {
            Some(from) => {
                let probe = read_pictures(std::slice::from_ref(from), conform, console)?;
                model.rerender_from(&Observed::new(probe.view())?, &blended(known), &settings, &ranks, console)?
            }
            None => model.render(&[settings], &ranks, console)?,
        };
        let white = white_of(made.fold(0.0, |largest: f64, &value| largest.max(value)));
        made.index_axis(Axis(0), 0).mapv(|value| (value / white) as f32)
    };
    write_picture(output, picture.view(), false)?;
    let mut description = Description::new(json!({ "picture": output.to_string_lossy() }));
    description.line("wrote", output.display());
    console.show(&description)
}

/// For each factor, its name and its first basis pictures, each from 0 to 1.
pub fn bases(model: &Recognizer, console: &mut Console) -> Result<Vec<(String, ArrayD<f32>)>> {
    let names = model.factors().iter().map(|factor| factor.name.clone());
    let mut rows: Vec<(String, ArrayD<f64>)> = match model {
        Recognizer::Multifactor(model) => names.zip(model.bases(SHOWN, console)?).collect(),
        Recognizer::Nearest(model) => {
            names.enumerate().map(|(factor, name)| Ok((name, components(model, factor)?))).collect::<Result<_>>()?
        }
        Recognizer::Classifier(_) => {
            return Err(Error::Invalid(format!("a model of {} has no basis pictures", model.method().name())));
        }
    };
    rows.dedup_by(|(_, later), (name, earlier)| (later == earlier).then(|| *name = "all".into()).is_some());
    let stretched = |(name, mut pictures): (String, ArrayD<f64>)| {
        for mut picture in pictures.outer_iter_mut() {
            let (least, most) =
                picture.fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
            picture.mapv_inplace(|value| (value - least) / (most - least).max(f64::MIN_POSITIVE));
        }
        (name, pictures.mapv(|value| value as f32))
    };
    Ok(rows.into_iter().map(stretched).collect())
}

/// The first patterns of a factor's space, as pictures.
fn components(model: &Nearest, factor: usize) -> Result<ArrayD<f64>> {
    let space = model.space(factor).expect("each factor has a space");
    let mut all = space.patterns().unwrap_or_else(|| space.components());
    all.slice_axis_inplace(Axis(0), (..SHOWN.min(all.nrows())).into());
    let sides = match model.options().front_end {
        Some(FrontEnd::Gradients) => return Err(Error::Invalid("the components of gradients are not pictures".into())),
        Some(FrontEnd::Lighting) => &model.sample_shape()[..2],
        _ => model.sample_shape(),
    };
    Ok(all.to_shape([&[all.nrows()], sides].concat()).expect("one value for each pixel").into_owned())
}
