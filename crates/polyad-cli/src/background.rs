//! `polyad background`.

use std::path::{Path, PathBuf};

use ndarray::{Array4, ArrayD, Axis};
use polyad::model::Model;
use polyad::restore::{Background, BackgroundOptions, Separated, Subtractor};
use polyad::solve::Progress;
use polyad::{Error, Observed, Observer, Result, Silent, threads};
use polyad_io::{Frames, check_output, load_model, save_model, write_picture};
use serde_json::json;

use crate::arrays::in_file;
use crate::console::Console;
use crate::describe::{Description, by, percent};
use crate::outputs::mirrored;
use crate::report::chart::{Scale, lines};
use crate::report::pictures::picture;
use crate::report::{Page, Report, figures, section};

#[derive(clap::Args)]
#[command(
    after_help = "Writes a PNG for each frame into foreground/ and background/, and model.safetensors.\n\nExample:\n  polyad background clip.mp4 -o out/"
)]
pub struct Arguments {
    /// Video file (needs ffmpeg), folder of frames, or array of frames × height × width (× 3)
    input: PathBuf,
    /// Folder to write into
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,
    /// Use the model that an earlier run wrote, and learn nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rank", "threshold", "window"])]
    model: Option<PathBuf>,
    /// Write no backgrounds, which is faster
    #[arg(long)]
    masks_only: bool,
    /// How far a pixel must stand out; higher finds less [default: 1]
    #[arg(long)]
    threshold: Option<f64>,
    /// Pictures that each background is a mix of [default: up to 4, as the clip needs]
    #[arg(long, value_name = "N")]
    rank: Option<usize>,
    /// Frames after which the background is learned again [default: 300, or down to 48 for large frames]
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// Which array of an .npz, .mat or HDF5 file
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    #[command(flatten)]
    report: Report,
}

/// Where the pictures of each frame go: under the name of its file if it has one, and else under its number.
struct Outputs {
    folders: [PathBuf; 2],
    named: [Vec<[PathBuf; 1]>; 2],
}

impl Outputs {
    fn new(folder: &Path, files: &[PathBuf]) -> Result<Self> {
        let names: Vec<PathBuf> = files.iter().map(|file| file.file_name().unwrap_or_default().into()).collect();
        let folders = ["foreground", "background"].map(|part| folder.join(part));
        Ok(Self {
            named: [mirrored(&folders[0], files, &names, ["png"])?, mirrored(&folders[1], files, &names, ["png"])?],
            folders,
        })
    }

    fn write(&self, part: usize, frame: usize, shades: &ArrayD<f32>) -> Result<()> {
        let folder = &self.folders[part];
        std::fs::create_dir_all(folder).map_err(|source| Error::Io { path: folder.clone(), source })?;
        write_picture(
            &self.named[part]
                .get(frame)
                .map_or_else(|| folder.join(format!("{:06}.png", frame + 1)), |[path]| path.clone()),
            shades.view(),
            false,
        )
    }
}

/// The next frames, as many as `count` says for the values of one. Grey ones have no mode for the channel.
fn window(frames: &mut Frames, count: impl Fn(usize) -> usize) -> Result<Option<ArrayD<f32>>> {
    let Some(first) = frames.next().transpose()? else { return Ok(None) };
    let (height, width, channels) = first.dim();
    let count = count(first.len());
    let mut values = Vec::new();
    values
        .try_reserve_exact(count.min(frames.total.unwrap_or(count)).saturating_mul(first.len()))
        .map_err(|_| Error::Invalid("a window does not fit in memory; lower --window".into()))?;
    for frame in [Ok(first)].into_iter().chain(frames).take(count) {
        values.extend_from_slice(frame?.as_slice().expect("frames are in C order"));
    }
    let all = Array4::from_shape_vec((values.len() / (height * width * channels), height, width, channels), values)
        .expect("whole frames");
    Ok(Some(if channels == 1 { all.remove_axis(Axis(3)).into_dyn() } else { all.into_dyn() }))
}

fn saved(path: &Path) -> Result<Background> {
    match load_model(path)? {
        Model::Background(model) => Ok(*model),
        _ => Err(in_file(path, "holds no background; `polyad background` writes one")),
    }
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { input, output, model, masks_only, threshold, rank, window: length, key, report } = arguments;
    let fixed = model.as_deref().map(saved).transpose()?;
    let model_path = output.join("model.safetensors");
    let mut subtractor =
        Subtractor::new(&BackgroundOptions { rank: *rank, threshold: *threshold, window: *length, seed })?;
    let mut frames = Frames::open(input, key.as_deref())?;
    console.note(frames.skipped.take());
    let outputs = Outputs::new(output, &frames.files)?;
    std::fs::create_dir_all(output).map_err(|source| Error::Io { path: output.clone(), source })?;
    report.check([])?;
    check_output(&model_path, [input.as_path()])?;

    // The share of foreground in each frame, and the frame that has the most with its background and its mask.
    let mut shares = Vec::<f64>::new();
    let mut busiest = None::<(usize, [ArrayD<f32>; 3])>;
    let mut white = None;
    while let Some(clip) = window(&mut frames, |values| subtractor.window(values))? {
        let first = shares.len();
        let data = Observed::new(clip.view()).map_err(|cause| in_file(input, cause))?;
        console.progress(Progress { stage: "separating", done: first, total: frames.total });
        let separated = if let Some(model) = &fixed {
            model.separate(&data, &mut Silent)
        } else {
            subtractor.push(&data, &mut Silent)
        };
        let Separated { background, foreground } = separated.map_err(|cause| in_file(input, cause))?;
        let white = *white.get_or_insert_with(|| {
            crate::outputs::white_of(clip.fold(0.0, |most: f32, &value| most.max(value)).into()) as f32
        });
        let pictures = |frame: usize| {
            [
                foreground.index_axis(Axis(0), frame).mapv(f32::from).into_dyn(),
                &background.index_axis(Axis(0), frame) / white,
            ]
        };
        let write = |frame: usize| {
            let pictures = pictures(frame);
            (0..2 - usize::from(*masks_only))
                .try_for_each(|part| outputs.write(part, first + frame, &pictures[part]))?;
            Ok(pictures[0].mean().map_or(0.0, f64::from))
        };
        shares.extend(threads::collect(0..foreground.dim().0, write).into_iter().collect::<Result<Vec<f64>>>()?);
        let most = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).filter(|&most| most >= first);
        if let Some(most) = most {
            let [mask, behind] = pictures(most - first);
            busiest = Some((most, [&clip.index_axis(Axis(0), most - first) / white, behind, mask]));
        }
    }
    let (model, (most, shown)) =
        fixed.as_ref().or(subtractor.model()).zip(busiest).ok_or_else(|| in_file(input, "has no frame"))?;
    if fixed.is_none() {
        save_model(&model_path, &model.clone().into())?;
    }
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    let mut description = Description::new(
        json!({ "frames": shares.len(), "frame_shape": model.frame_shape(), "rank": model.rank(), "foreground": mean }),
    );
    description.line("frames", format!("{} of {}", shares.len(), by(model.frame_shape())));
    description.line("background", format!("of rank {} at the end", model.rank()));
    description.line("foreground", format!("{} of the pixels", percent(mean)));
    description.line("wrote", output.display());
    report.write(&format!("Background of {}", input.display()), &description, console, |_| {
        let shown = ["Frame", "Background", "Foreground"]
            .iter()
            .zip(&shown)
            .map(|(caption, own)| picture(caption, own.view(), [0.0, 1.0]));
        let points = (1..).zip(&shares).map(|(frame, &share)| [frame.into(), share]).collect();
        let chart =
            lines(("frame", Scale::Counted(&[])), ("share of foreground", Scale::Linear), &[(String::new(), points)]);
        Ok(Page {
            verdict: format!(
                "In {} frames, {} of the pixels are foreground, and at most {} of one frame.",
                shares.len(),
                percent(mean),
                percent(shares[most])
            ),
            sections: vec![
                section(
                    "The busiest frame",
                    &format!("It is frame {}.", most + 1),
                    figures(shown.collect::<Result<Vec<_>>>()?),
                ),
                section(
                    "Over time",
                    "A leap to a large share is more likely a cut or a moved camera than an object.",
                    figures([chart]),
                ),
            ],
        })
    })?;
    console.show(&description)
}
