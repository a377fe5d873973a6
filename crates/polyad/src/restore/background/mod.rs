//! Telling what moves in a clip from its background (Luu 2013, §6.2).

mod learn;
mod mask;
mod model;
mod plate;
mod shadow;
mod shake;

use std::ops::Range;

use ndarray::{Array3, ArrayD, Axis};
use polyad_linalg::{Real, threads};
use serde::{Deserialize, Serialize};

pub use model::Background;
pub(crate) use model::Learned;
use model::MOST_RANK;

use crate::error::{ensure, ensure_room, ensure_shape};
use crate::solve::{Observer, Progress};
use crate::vision::Frame;
use crate::{Observed, Result};

/// The frames that a model is learned from, and the longest default window. Tuned on CDnet's highway clip.
const KEYS: usize = 48;
const WINDOW: usize = 300;
/// A default window is cut to so many values, which are 128 MB in single precision.
const WINDOW_VALUES: usize = 1 << 25;

/// Options of [`background`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BackgroundOptions {
    /// The pictures that each background is a mix of. Unset, up to 4, as far as each explains the clip clearly better.
    pub rank: Option<usize>,
    /// How far a pixel must stand out to be foreground, as a multiple of the usual 1.
    pub threshold: Option<f64>,
    /// The frames after which the model is learned again. Unset, 300, or down to 48 if frames are large.
    pub window: Option<usize>,
    /// Seeds the sample of pixels.
    pub seed: u64,
}

/// Frames, taken apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Separated<T> {
    /// The background of each frame, in its shape and units.
    pub background: ArrayD<T>,
    /// Frames × height × width, true where something is in front of it.
    pub foreground: Array3<bool>,
}

impl<T: Real> Separated<T> {
    fn like(data: &Observed<T>, frame: Frame) -> Result<Self> {
        ensure_room::<[T; 2]>("the background", data.shape())?;
        let foreground = Array3::from_elem((data.shape()[0], frame.height, frame.width), false);
        Ok(Self { background: polyad_linalg::zeros(data.shape()), foreground })
    }
}

fn frame_of<T: Real>(data: &Observed<T>) -> Result<Frame> {
    let shape = data.shape();
    let frame = Frame::of(&data.shape()[1..]);
    ensure!(frame.is_some(), "a clip is frames × height × width, or that × channels, not of shape {shape:?}");
    Ok(frame.expect("just checked"))
}

/// Separates a clip of any length, a window of frames at a time, in memory that does not grow.
///
/// Each window gets a model of its own, learned from 48 frames: half from that window, and half from ever earlier ones.
#[derive(Clone, Debug, Default)]
pub struct Subtractor {
    options: BackgroundOptions,
    keys: Vec<Vec<f32>>,
    model: Option<Background>,
}

impl Subtractor {
    /// # Errors
    /// If an option cannot be used.
    pub fn new(options: &BackgroundOptions) -> Result<Self> {
        ensure!(
            options.rank.is_none_or(|rank| (1..=MOST_RANK).contains(&rank)),
            "the rank must be from 1 to {MOST_RANK}"
        );
        ensure!(
            options.threshold.is_none_or(|own| (1e-3..=1e3).contains(&own)),
            "the threshold must be from 0.001 to 1,000"
        );
        ensure!(options.window.is_none_or(|frames| frames > 1), "a window needs at least two frames");
        Ok(Self { options: options.clone(), ..Self::default() })
    }

    /// The frames, each of so many values, that [`Self::push`] should be given at a time.
    pub fn window(&self, values: usize) -> usize {
        self.options.window.unwrap_or((WINDOW_VALUES / values.max(1)).clamp(KEYS, WINDOW))
    }

    /// The model of the last window.
    pub fn model(&self) -> Option<&Background> {
        self.model.as_ref()
    }

    /// Separates the next window.
    ///
    /// # Errors
    /// If its frames differ in shape from the earlier ones, or the first window has one frame.
    pub fn push<T: Real>(&mut self, frames: &Observed<T>, observer: &mut dyn Observer) -> Result<Separated<T>> {
        let mut separated = Separated::like(frames, frame_of(frames)?)?;
        self.take(frames, 0..frames.shape()[0], &mut separated, observer).map(|()| separated)
    }

    fn take<T: Real>(
        &mut self,
        data: &Observed<T>,
        frames: Range<usize>,
        out: &mut Separated<T>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let frame = frame_of(data)?;
        let shape = &data.shape()[1..];
        ensure!(
            self.keys.len() + frames.len() > 1,
            "one frame has no background to tell from its foreground; give at least two"
        );
        self.model.iter().try_for_each(|model| ensure_shape("each frame", shape, model.frame_shape()))?;
        let unit = self.model.as_ref().map_or_else(|| data.unit(), |model| model.learned.unit);
        let window = self.window(shape.iter().product());
        let new = if self.keys.is_empty() { KEYS } else { (KEYS / 2 * frames.len()).div_ceil(window).min(KEYS / 2) }
            .min(frames.len());
        let old = std::mem::take(&mut self.keys);
        let kept = KEYS - new;
        let count = old.len();
        self.keys.extend(
            old.into_iter()
                .enumerate()
                .filter(|(key, _)| (key + 1) * kept / count > key * kept / count)
                .map(|(_, key)| key),
        );
        let key = |key: usize| model::read(data, frames.start + (2 * key + 1) * frames.len() / (2 * new), unit);
        self.keys.extend(threads::collect(0..new, key));
        let learned = Learned {
            options: self.options.clone(),
            frame_shape: shape.to_vec(),
            unit,
            least_contrast: 0.0,
            shadows: Default::default(),
        };
        self.model
            .insert(learn::learn(&self.keys, frame, learned, observer)?)
            .separate_into(data, frames, out, observer)
    }
}

/// Separates a clip, which is frames × height × width or that × channels, and gives the model of its last window.
///
/// A background is a mix of a few pictures, so it follows changes of light. A shaking camera is followed by whole pixels, and
/// each pixel has its own tolerance, so leaves may sway. A part of the scene may be covered nearly all the time, and
/// shadows are left out of the mask where the clip shows them to be such.
///
/// # Errors
/// If the array has another number of modes or one frame, or an option cannot be used.
pub fn background<T: Real>(
    data: &Observed<T>,
    options: &BackgroundOptions,
    observer: &mut dyn Observer,
) -> Result<(Separated<T>, Background)> {
    let mut subtractor = Subtractor::new(options)?;
    let mut separated = Separated::like(data, frame_of(data)?)?;
    let total = separated.foreground.len_of(Axis(0));
    let window = subtractor.window(data.samples()?.1);
    for start in (0..total).step_by(window) {
        observer.progress(Progress { stage: "separating", done: start, total: Some(total) });
        subtractor.take(data, start..total.min(start.saturating_add(window)), &mut separated, observer)?;
    }
    Ok((separated, subtractor.model.expect("there was a window")))
}
