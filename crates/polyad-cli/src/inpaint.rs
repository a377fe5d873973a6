//! `polyad inpaint`.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis, Slice, Zip};
use polyad::restore::{InpaintMethod, InpaintOptions, InpaintReport, Inpainted, inpaint};
use polyad::{Observed, Real, Result};
use polyad_io::{
    Element, Picture, ReadOptions, check_data_output, check_output, is_array, is_picture, read_data, write_data,
};
use serde_json::json;

use crate::arrays::{in_file, with_values};
use crate::choice;
use crate::console::Console;
use crate::describe::{Description, by, percent};
use crate::report::pictures::{limits, picture};
use crate::report::{Page, Report, figure, figures, section};

/// A value under this share of a mask's brightest marks nothing. What JPEG adds round a mark is fainter.
const FAINT: f32 = 0.25;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad inpaint photo.png --missing scratches.png -o restored.png")]
pub struct Arguments {
    /// Picture, or array of height × width × channels. Transparent pixels and NaN are missing
    input: PathBuf,
    /// Picture or array that is bright where pixels are missing; if it has transparency, opaque there
    #[arg(long, value_name = "FILE")]
    missing: Option<PathBuf>,
    /// Picture to write, at the input's depth; or array, if the input is one
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Also find and replace impulse noise that nothing marks
    #[arg(long)]
    impulses: bool,
    /// yes or no: whether to clean the ringing that JPEG leaves round a scratch [default: if the picture clearly shows it]
    #[arg(long, value_name = "YES|NO", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    ringing: Option<bool>,
    /// auto, smooth, l1, halrtc, lrtc, silrtc, silrtc-exact, falrtc or falrtc-exact [default: auto]
    #[arg(long, value_parser = choice::<InpaintMethod>)]
    method: Option<InpaintMethod>,
    /// Which array of an .npz, .mat or HDF5 file
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    #[command(flatten)]
    report: Report,
}

/// Height × width × channels or one: true where a value is missing.
fn read_mask(path: &Path, shape: &[usize]) -> Result<ArrayD<bool>> {
    let marks = if is_picture(path) {
        let picture = Picture::read(path)?;
        let Picture { values, white } = &picture;
        let alpha = values.index_axis(Axis(2), values.dim().2 - 1);
        let colours = values.slice_axis(Axis(2), Slice::from(..picture.colours()));
        let layered = values.dim().2 % 2 == 0 && alpha.iter().any(|&opacity| opacity < white / 2.0);
        if layered { alpha.to_owned() } else { colours.fold_axis(Axis(2), 0.0, |most: &f32, &own| most.max(own)) }
            .into_dyn()
    } else {
        read_data(path, &ReadOptions::default())?.values.cast()
    };
    if marks.shape() != shape && Some(marks.shape()) != shape.get(..2) {
        return Err(in_file(
            path,
            format!("is {}, but the picture is {} (height × width)", by(marks.shape()), by(shape)),
        ));
    }
    let faint = FAINT * marks.fold(0.0, |most: f32, &mark| most.max(mark));
    let marks = marks.mapv(|mark| mark > faint);
    Ok(if marks.ndim() < shape.len() { marks.insert_axis(Axis(2)) } else { marks })
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, missing, output, key, report, .. } = arguments;
    check_output(output, missing.iter().chain([input]).map(PathBuf::as_path))?;
    report.check([output])?;
    // A TIFF file is a picture if it can be read and written as one.
    let mut stored = match is_picture(input).then(|| Picture::read(input)) {
        Some(read) if read.as_ref().is_ok_and(Picture::is_writable) || !is_array(input) => read?,
        _ => {
            check_data_output(output)?;
            let values = read_data(input, &ReadOptions { key: key.clone(), ..ReadOptions::default() })?.values;
            return with_values!(values, |values| fill(arguments, values, seed, console, |filled| write_data(
                output,
                filled.view(),
                None
            )));
        }
    };
    stored.check_output(output)?;
    let colours = Slice::from(..stored.colours());
    let white = stored.white;
    let mut values = stored.values.slice_axis(Axis(2), colours).to_owned();
    for mut alpha in stored.values.axis_iter_mut(Axis(2)).skip(values.dim().2) {
        Zip::from(values.lanes_mut(Axis(2))).and(&mut alpha).for_each(|mut pixel, alpha| {
            if *alpha == 0.0 {
                pixel.fill(f32::NAN);
                // Beside a mask, transparency is meant to stay.
                *alpha = if missing.is_none() { white } else { 0.0 };
            }
        });
    }
    fill(arguments, values.into_dyn(), seed, console, |filled| {
        stored.values.slice_axis_mut(Axis(2), colours).assign(filled);
        stored.write(output)
    })
}

fn fill<T: Real + Element>(
    arguments: &Arguments,
    mut values: ArrayD<T>,
    seed: u64,
    console: &mut Console,
    write: impl FnOnce(&ArrayD<T>) -> Result<()>,
) -> Result<()> {
    if let Some(path) = &arguments.missing {
        let mask = read_mask(path, values.shape())?;
        values.zip_mut_with(&mask, |value, &missing| *value = if missing { T::nan() } else { *value });
    }
    let options = InpaintOptions {
        method: arguments.method.unwrap_or_default(),
        impulses: arguments.impulses,
        ringing: arguments.ringing,
        seed,
    };
    let data = Observed::new(values.view()).map_err(|cause| in_file(&arguments.input, cause))?;
    let Inpainted { picture: filled, report } = inpaint(&data, &options, console)?;
    console.warn(&report.warnings);
    console.warn(
        (report.holes == 0 && !options.impulses)
            .then_some("nothing is marked as missing, so nothing was changed; give --missing or --impulses"),
    );
    write(&filled)?;
    let description = describe(&report, values.shape());
    arguments.report.write(&format!("Inpainting of {}", arguments.input.display()), &description, console, |_| {
        let [before, after] = [&values, &filled].map(|own| own.mapv(|value| value.wide() as f32));
        let range = limits(after.view(), 0.0);
        let changed = Zip::from(&before).and(&after).map_collect(|a, b| f32::from(a != b));
        let shown = [
            ("Before; holes are blue", &before, range),
            ("After", &after, range),
            ("What was replaced", &changed, [0.0, 1.0]),
        ];
        let shown = shown
            .into_iter()
            .map(|(caption, values, range)| picture(caption, values.view(), range))
            .collect::<Result<Vec<_>>>()?;
        let check = report.held_out_rmse.map(|error| {
            format!("On held-out values in holes like these, the error was {} (root mean square).", figure(error))
        });
        let others = match report.ringing {
            0 => "Every other value is exactly as it was.",
            _ => {
                "The ringing of JPEG compression was cleaned beside the holes. Every other value is exactly as it was."
            }
        };
        Ok(Page {
            verdict: format!(
                "{} holes were filled and {} impulses replaced. {}",
                report.holes,
                report.impulses,
                check.unwrap_or("No values were held out.".into())
            ),
            sections: vec![section("Before and after", others, figures(shown))],
        })
    })?;
    console.show(&description)
}

fn describe(report: &InpaintReport, shape: &[usize]) -> Description {
    let mut description = Description::new(json!({ "shape": shape, "report": report }));
    description.line("picture", by(shape));
    description.line(
        "filled",
        format!("{} values, {}", report.holes, percent(report.holes as f64 / shape.iter().product::<usize>() as f64)),
    );
    if report.impulses > 0 {
        description.line("replaced", format!("{} impulses", report.impulses));
    }
    if report.ringing > 0 {
        description.line("cleaned", format!("{} values beside the holes, of JPEG ringing", report.ringing));
    }
    if report.textured > 0 {
        description.line("texture", format!("copied into {} values of wide holes", report.textured));
    }
    if let Some(mix) = report.mix {
        let shares = [
            ("smoothness", mix.smooth),
            ("low rank", mix.low_rank),
            ("local spectra", mix.spectra),
            ("similar patches", mix.patches),
        ];
        description.line("mix", shares.map(|(name, share)| format!("{name} {:.0}%", 100.0 * share)).join(", "));
    }
    report
        .held_out_rmse
        .iter()
        .for_each(|&error| description.line("held-out error", format!("RMSE {}", figure(error))));
    description
}
