//! `polyad align`.

use std::path::PathBuf;

use ndarray::{Array3, Axis};
use polyad::align::{Framing, Motion, Placement, ProcrustesOptions};
use polyad::solve::Progress;
use polyad::{Error, Observed, Observer, Result, Silent, threads};
use polyad_io::{Conform, list_pictures, read_landmarks, read_pictures};
use serde_json::json;

use crate::arrays::Reading;
use crate::choice;
use crate::console::Console;
use crate::describe::{Description, percent};
use crate::gallery::size;
use crate::outputs::{mirrored, write_like};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad align photos/ --landmarks eyes.csv --size 96x112 -o faces/")]
pub struct Arguments {
    /// Folder of pictures, of any sizes
    folder: PathBuf,
    /// Table with a row for each picture: its path in the folder, then x and y of each point in pixels. Empty is hidden
    #[arg(long, value_name = "FILE")]
    landmarks: PathBuf,
    /// Folder for the aligned pictures. What lay outside a picture is transparent
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,
    /// Size of the aligned pictures, of which the landmarks span 60% [default: that of the first, with the landmarks in their mean place]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    size: Option<[usize; 2]>,
    /// What to undo: rigid, similarity or affine [default: similarity]
    #[arg(long, value_parser = choice::<Motion>)]
    motion: Option<Motion>,
    #[command(flatten)]
    reading: Reading,
}

/// Height × width × channels.
fn read(path: &PathBuf) -> Result<Array3<f32>> {
    let picture = read_pictures(std::slice::from_ref(path), Conform::default(), &mut Silent)?;
    let shape = (picture.shape()[1], picture.shape()[2], picture.shape().get(3).copied().unwrap_or(1));
    Ok(picture.into_shape_with_order(shape).expect("one picture"))
}

pub fn run(
    Arguments { folder, landmarks: table, output, size, motion, reading }: &Arguments,
    console: &mut Console,
) -> Result<()> {
    let mut listing = list_pictures(folder)?;
    let all = listing.paths.clone();
    let landmarks = read_landmarks(table, &mut listing, &reading.options())?;
    console.note(listing.skipped());
    let names: Vec<PathBuf> = listing.paths.iter().map(|path| listing.inside(path).to_owned()).collect();
    let outputs = mirrored(output, &[&listing.paths[..], &all].concat(), &names, ["png"])?;
    let options = ProcrustesOptions { motion: motion.unwrap_or_default(), ..ProcrustesOptions::default() };
    let needed = 2 + usize::from(options.motion == Motion::Affine);
    let whole = landmarks.map_axis(Axis(2), |point| usize::from(!point.sum().is_nan())).sum_axis(Axis(1));
    if let Some(few) = whole.iter().position(|&points| points < needed) {
        return Err(Error::File {
            path: table.clone(),
            cause: format!("{} has fewer than the {needed} points that are needed", names[few].display()),
        });
    }
    let (size, placement) = match size {
        Some(size) => (*size, Placement::Centred),
        None => (read(&listing.paths[0]).map(|first| [first.dim().0, first.dim().1])?, Placement::Mean),
    };
    let framing = Framing::new(&Observed::new(landmarks.view())?, size, placement, &options, console)?;
    let warp = |(position, (path, [output])): (usize, (&PathBuf, &[PathBuf; 1]))| {
        let picture = read(path)?;
        write_like(output, framing.warp(position, picture.view())?.view().into_dyn(), picture.view().into_dyn())
    };
    let mut done = 0;
    let mut proceed = || {
        console.progress(Progress { stage: "aligning", done: done.min(names.len()), total: Some(names.len()) });
        done += threads::count();
        Ok::<(), Error>(())
    };
    threads::map(listing.paths.iter().zip(&outputs).enumerate(), warp, &mut proceed)?
        .into_iter()
        .collect::<Result<()>>()?;

    let aligned = framing.aligned();
    let reference: Vec<Vec<f64>> = aligned.reference.outer_iter().map(|point| point.to_vec()).collect();
    let mut description = Description::new(
        json!({ "pictures": names.len(), "reference": reference, "relative_error": aligned.report.relative_error }),
    );
    description.line("aligned", format!("{} pictures of {}x{} in {}", names.len(), size[1], size[0], output.display()));
    description.line(
        "landmarks",
        format!("{}, apart by {} of their spread", reference.len(), percent(aligned.report.relative_error)),
    );
    console.show(&description)
}
