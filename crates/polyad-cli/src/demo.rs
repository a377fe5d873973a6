//! `polyad demo`: the main job on synthetic heads, through the same files that a user would have.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis, IxDyn};
use polyad::model::{Recognition, Recognizer};
use polyad::multifactor::{Multifactor, MultifactorOptions};
use polyad::solve::Progress;
use polyad::synthetic::{Head, spoil};
use polyad::{Error, Observed, Observer, Result, threads};
use polyad_io::{Conform, write_picture};
use serde_json::json;

use crate::console::Console;
use crate::describe::{self, percent};
use crate::fit::fit_and_save;
use crate::gallery::Source;
use crate::report::{Report, recognition, section};
use crate::sheet::contact_sheet;

const PEOPLE: u64 = 16;
const SIZE: usize = 64;
const MISSING: f64 = 0.2;
const SPECKS: f64 = 0.05;
/// One combination in so many is absent from the gallery.
const ABSENT_EVERY: usize = 7;
/// The height of the light in degrees.
const ELEVATION: f64 = 15.0;
/// The probes on the contact sheet, and the distance between them. It is odd, so that their poses and lights vary.
const SHOWN: usize = 8;
const SHOWN_STRIDE: usize = 37;
const PATTERN: &str = "{person}/pose{pose}_light{light}.png";
/// Angles in degrees: those that the gallery shows, and those that only probes do.
const POSES: [&[i32]; 2] = [&[-24, -12, 0, 12, 24], &[-18, -6, 6, 18]];
const LIGHTS: [&[i32]; 2] = [&[-60, -30, 0, 30, 60], &[-45, -15, 15, 45]];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad demo out/")]
pub struct Arguments {
    /// Where to write the pictures, the model and the contact sheet
    #[arg(default_value = "polyad-demo")]
    folder: PathBuf,
    #[command(flatten)]
    report: Report,
}

/// A person, a pose and a light.
type Shot = (u64, i32, i32);

fn shots(poses: &[i32], lights: &[i32]) -> Vec<Shot> {
    let of = |person| poses.iter().flat_map(move |&pose| lights.iter().map(move |&light| (person, pose, light)));
    (0..PEOPLE).flat_map(of).collect()
}

fn labels((person, pose, light): Shot) -> [String; 3] {
    [format!("head{:02}", person + 1), format!("{pose:+03}"), format!("{light:+03}")]
}

/// Renders, damages and saves the shots. Returns the pictures before and after the damage.
fn photograph(shots: &[Shot], folder: &Path, seeds: (u64, u64), console: &mut Console) -> Result<[ArrayD<f32>; 2]> {
    let mut clean = ArrayD::zeros(IxDyn(&[shots.len(), SIZE, SIZE]));
    let mut done = 0;
    let render = |(&(person, pose, light), mut picture): (&Shot, ndarray::ArrayViewMutD<f32>)| {
        let head = Head::random(seeds.0.wrapping_mul(PEOPLE).wrapping_add(person));
        picture.assign(
            &head.render(SIZE, pose.into(), [light.into(), ELEVATION]).mapv(|value| (value * 255.0).round() / 255.0),
        );
    };
    threads::map(shots.iter().zip(clean.outer_iter_mut()), render, &mut || {
        console.progress(Progress {
            stage: "rendering synthetic heads",
            done: done.min(shots.len()),
            total: Some(shots.len()),
        });
        done += threads::count();
        Ok::<(), Error>(())
    })?;
    let mut damaged = clean.clone();
    spoil(&mut damaged, MISSING, SPECKS, seeds.1);
    for (&shot, picture) in shots.iter().zip(damaged.outer_iter()) {
        let [person, pose, light] = labels(shot);
        let folder = folder.join(person);
        std::fs::create_dir_all(&folder).map_err(|source| Error::Io { path: folder.clone(), source })?;
        write_picture(&folder.join(format!("pose{pose}_light{light}.png")), picture, false)?;
    }
    Ok([clean, damaged])
}

/// For each factor, the share of the shots whose label is predicted correctly.
fn accuracies(model: &Multifactor, shots: &[Shot], pictures: &ArrayD<f32>, console: &mut Console) -> Result<Vec<f64>> {
    let predictions = model.predict(&Observed::new(pictures.view())?, console)?;
    let accuracy = |factor: usize| {
        let named = predictions[factor].levels.iter().map(|&level| model.factors()[factor].levels[level].to_string());
        shots.iter().zip(named).filter(|(shot, named)| labels(**shot)[factor] == *named).count() as f64
            / shots.len() as f64
    };
    Ok((0..predictions.len()).map(accuracy).collect())
}

pub fn run(Arguments { folder, report }: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|source| Error::Io { path: folder.clone(), source })?;
    report.check([])?;
    // The absent combinations are probes whose pose and light can be predicted.
    let (absent, enrolled): (Vec<_>, Vec<_>) = shots(POSES[0], LIGHTS[0])
        .into_iter()
        .enumerate()
        .partition(|(position, _)| position % ABSENT_EVERY == ABSENT_EVERY / 2);
    let [absent, enrolled] =
        [absent, enrolled].map(|shots| shots.into_iter().map(|(_, shot)| shot).collect::<Vec<_>>());
    let unseen = shots(POSES[1], LIGHTS[1]);
    let gallery = folder.join("synthetic-gallery");
    let probes = folder.join("synthetic-probes");
    let model_path = folder.join("model.safetensors");
    let sheet_path = folder.join("contact-sheet.png");
    photograph(&enrolled, &gallery, (seed, seed), console)?;
    let [_, absent_pictures] = photograph(&absent, &probes, (seed, seed ^ 1), console)?;
    let [clean, damaged] = photograph(&unseen, &probes, (seed, seed ^ 2), console)?;

    let gallery = Source { input: gallery, pattern: Some(PATTERN.parse()?), ..Source::default() }.read(
        Conform::default(),
        &[],
        Some(&model_path),
        console,
    )?;
    let method = Recognition::Multifactor(MultifactorOptions { seed, ..MultifactorOptions::default() });
    let fitted = fit_and_save(&gallery, &method, &model_path, console)?;
    let Recognizer::Multifactor(model) = &fitted else { unreachable!("the method says so") };
    let known = accuracies(model, &absent, &absent_pictures, console)?;
    let novel = accuracies(model, &unseen, &damaged, console)?[0];
    let restored = model.restore(&Observed::new(damaged.view())?, console)?;
    let psnr = -10.0 * f64::from((&restored.samples - &clean).mapv(|miss| miss * miss).mean().unwrap_or(0.0)).log10();

    let shown: Vec<usize> = (0..SHOWN).map(|column| column * SHOWN_STRIDE % unseen.len()).collect();
    let outliers = restored.outliers.mapv(f32::from);
    let rows = [("damaged", &damaged), ("restored", &restored.samples), ("outliers", &outliers), ("truth", &clean)];
    let title = "Synthetic heads in poses and lights that the model never saw. Blue is missing.";
    let rows = rows.map(|(name, pictures)| (name.to_owned(), pictures.select(Axis(0), &shown)));
    write_picture(&sheet_path, contact_sheet(title, &rows).view().into_dyn(), false)?;

    let mut description = describe::recognizer(&fitted);
    description.json = json!({
        "synthetic": true, "accuracy": novel, "absent_combinations": { "person": known[0], "pose": known[1], "light": known[2] },
        "restored_psnr": psnr, "contact_sheet": sheet_path.to_string_lossy(), "model": description.json,
    });
    description.line(
        "data",
        format!(
            "synthetic heads; in every picture {} of the pixels missing and {} black or white",
            percent(MISSING),
            percent(SPECKS)
        ),
    );
    description.line(
        "accuracy",
        format!("{} of {} probes in an unseen pose and light: person right", percent(novel), unseen.len()),
    );
    description.line(
        "",
        format!(
            "{} absent combinations: person {}, pose {}, light {}",
            absent.len(),
            percent(known[0]),
            percent(known[1]),
            percent(known[2])
        ),
    );
    description.line("restored", format!("{psnr:.1} dB against the undamaged probes"));
    description.line("look at", sheet_path.display());
    description.line("then try", format!("polyad predict {} {}", model_path.display(), probes.display()));
    report.write("Demonstration on synthetic heads", &description, console, |console| {
        let mut page = recognition::model(&fitted, None, console)?;
        page.verdict = format!(
            "The person was named in {} of {} damaged probes, each in a pose and a light that the model never saw.",
            percent(novel),
            unseen.len()
        );
        page.sections.insert(0, section("Before and after", title, recognition::strips(&rows, [0.0, 1.0])?));
        Ok(page)
    })?;
    console.show(&description)
}
