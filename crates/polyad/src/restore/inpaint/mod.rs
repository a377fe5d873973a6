//! Filling the holes of a picture.

mod distance;
mod impulses;
mod low_rank;
mod mix;
mod patch_match;
mod patches;
mod ringing;
mod smooth;
mod spectra;
mod texture;
mod tiles;

use ndarray::{Array3, ArrayD, Zip};
use polyad_linalg::{Real, ordered_with};
use serde::{Deserialize, Serialize};

pub use mix::Mix;
use ringing::Surroundings;

use super::{CompleteMethod, CompleteOptions, complete};
use crate::decompose::{L1Options, Rank, hosvd_l1};
use crate::error::ensure;
use crate::solve::{Observer, Stopping, Warning};
use crate::tensor::Factored;
use crate::vision::Frame;
use crate::{Observed, Result};

const MOST_CHANNELS: usize = 512;
// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The range of a photograph, in standard deviations of its values.
const RANGE: f64 = 4.5;
/// The tolerances of the LRTC family and of the L1 decomposition.
const LRTC_TOLERANCE: f64 = 1e-4;
const L1_TOLERANCE: f64 = 1e-3;

/// Channels × height × width, scaled so that the range of a photograph is about one. NaN is a hole.
type Planes = Array3<f32>;

/// How holes are filled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InpaintMethod {
    /// Smoothness, low rank, local spectra and similar patches, in the mix that best predicts held-out pixels.
    /// Holes that are much wider than a patch get texture from the rest of the picture.
    #[default]
    Auto,
    /// Smoothness alone: thin-plate splines under tension, with the channels tied together.
    Smooth,
    /// The thesis's L1 decomposition (Luu 2013, §6.3), at a rank that is chosen on held-out values.
    L1,
    /// A member of the LRTC family.
    #[serde(untagged)]
    Lrtc(CompleteMethod),
}

/// Options of [`inpaint`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InpaintOptions {
    /// The method.
    pub method: InpaintMethod,
    /// Whether to find impulse noise too, and replace it.
    pub impulses: bool,
    /// Whether to clean the ringing that JPEG compression leaves round a scratch, which changes pixels beside the holes.
    /// Unset, the default method does so if the picture clearly shows it.
    pub ringing: Option<bool>,
    /// Seeds the choice of held-out pixels, and the search for texture.
    pub seed: u64,
}

/// What [`inpaint`] did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InpaintReport {
    /// The values that were missing.
    pub holes: usize,
    /// The values that were replaced as impulses.
    pub impulses: usize,
    /// The values beside the holes that were cleaned of ringing.
    pub ringing: usize,
    /// The missing values that were filled with copied texture.
    pub textured: usize,
    /// For the default method, the share of each estimate in the other holes.
    pub mix: Option<Mix>,
    /// The root mean square error on values that were held out in holes of the same shapes, in the picture's units.
    pub held_out_rmse: Option<f64>,
    /// What the caller should know.
    pub warnings: Vec<Warning>,
}

/// A picture with its holes filled.
#[derive(Clone, Debug, PartialEq)]
pub struct Inpainted<T> {
    /// Observed values, other than impulses and ringing, are exactly as they were. The estimates are within their range.
    pub picture: ArrayD<T>,
    /// What was done.
    pub report: InpaintReport,
}

/// The methods that see the picture as a tensor. They leave NaN in a row or a column that has nothing observed.
fn by_tensor(
    planes: Planes,
    options: &InpaintOptions,
    report: &mut InpaintReport,
    observer: &mut dyn Observer,
) -> Result<Planes> {
    let data = Observed::new(planes.view())?;
    let (estimate, fit) = match options.method {
        InpaintMethod::Lrtc(method) => {
            let stopping = Stopping { tolerance: Some(LRTC_TOLERANCE), max_iterations: None };
            let completed =
                complete(&data, &CompleteOptions { method, stopping, ..CompleteOptions::default() }, observer)?;
            (completed.tensor, completed.report)
        }
        InpaintMethod::L1 => {
            let stopping = Stopping { tolerance: Some(L1_TOLERANCE), max_iterations: None };
            let fit = hosvd_l1(
                &data,
                &L1Options { rank: Rank::default(), stopping, seed: options.seed, ..L1Options::default() },
                observer,
            )?;
            (fit.model.to_tensor()?, fit.report)
        }
        InpaintMethod::Auto | InpaintMethod::Smooth => return Ok(planes),
    };
    report
        .warnings
        .extend(fit.warnings.into_iter().filter(|warning| matches!(warning, Warning::IterationLimit { .. })));
    Ok(Zip::from(planes.view().into_dyn())
        .and(&estimate)
        .map_collect(|&known, &filled| if known.is_nan() { filled } else { known })
        .into_dimensionality()
        .expect("as it was"))
}

/// Cleans the ringing round the holes if that is wanted, and then returns the planes as they were.
fn clean_ringing(
    planes: &mut Planes,
    options: &InpaintOptions,
    report: &mut InpaintReport,
    observer: &mut dyn Observer,
) -> Result<Option<Planes>> {
    if !options.ringing.unwrap_or(options.method == InpaintMethod::Auto) {
        return Ok(None);
    }
    let surroundings = Surroundings::of(planes);
    ensure!(
        surroundings.is_some() || options.ringing.is_none(),
        "ringing is cleaned only in pictures of one or three channels"
    );
    let Some(surroundings) = surroundings.filter(|own| options.ringing.is_some() || own.show_ringing()) else {
        return Ok(None);
    };
    let original = planes.clone();
    surroundings.clean(planes, observer)?;
    report.ringing = planes.iter().zip(&original).filter(|(own, original)| !own.is_nan() && own != original).count();
    Ok(Some(original))
}

/// Copies texture into the wide holes, and mixes estimates in the others. Also returns the error to expect in all.
fn by_default(
    mut planes: Planes,
    seed: u64,
    report: &mut InpaintReport,
    observer: &mut dyn Observer,
) -> Result<(Planes, Option<f64>)> {
    let textured = texture::fill(&mut planes, seed, observer)?;
    let holes = report.holes + report.impulses;
    report.textured = textured.values;
    let mut squares = (textured.values > 0).then_some(textured.squares);
    if textured.values < holes {
        let (filled, mix, error) = mix::fill(&planes, seed, observer)?;
        planes = filled;
        report.mix = Some(mix);
        squares = error.map(|error| textured.squares + error * error * (holes - textured.values) as f64);
    }
    Ok((planes, squares.map(|squares| (squares / holes as f64).sqrt())))
}

/// Fills the holes of a picture, which is height × width or height × width × channels.
///
/// ```
/// use polyad::restore::{InpaintOptions, inpaint};
/// use polyad::{Observed, Silent, ndarray::Array2};
///
/// let mut ramp = Array2::from_shape_fn((40, 40), |(row, column)| (row + 2 * column) as f64);
/// ramp[[20, 10]] = f64::NAN;
/// let filled = inpaint(&Observed::new(ramp.view())?, &InpaintOptions::default(), &mut Silent)?.picture;
/// assert!((filled[[20, 10]] - 40.0).abs() < 0.1);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the array has another number of modes, or over 512 channels.
pub fn inpaint<T: Real>(
    data: &Observed<T>,
    options: &InpaintOptions,
    observer: &mut dyn Observer,
) -> Result<Inpainted<T>> {
    let shape = data.shape();
    let frame = Frame::of(shape).filter(|frame| frame.channels <= MOST_CHANNELS);
    ensure!(
        frame.is_some(),
        "a picture is height × width, or that × up to {MOST_CHANNELS} channels, not of shape {shape:?}"
    );
    let Frame { height, width, channels } = frame.expect("just checked");
    let mut picture = data.with_nan(0..shape[0]);
    let values = picture.as_slice_mut().expect("in C order");
    let unit = data.unit();
    let known = || values.iter().map(|value| value.wide() / unit).filter(|value| !value.is_nan());
    let (least, most, sum) = known()
        .fold((f64::MAX, f64::MIN, 0.0), |(least, most, sum), value| (least.min(value), most.max(value), sum + value));
    let mean = sum / data.count() as f64;
    let range = RANGE * (known().map(|value| (value - mean).powi(2)).sum::<f64>() / data.count() as f64).sqrt()
        + f64::MIN_POSITIVE;

    let mut pixels = ndarray::ArrayViewMut3::from_shape((height, width, channels), values)
        .expect("its own shape")
        .permuted_axes([2, 0, 1]);
    // The low-rank methods do best if the picture keeps its offset, up to its own range.
    let centre = mean - mean.clamp(-range, range);
    let mut planes: Planes =
        ordered_with(pixels.view().into_dyn(), |value| ((value.wide() / unit - centre) / range) as f32)
            .into_dimensionality()
            .expect("as it was");
    let mut report = InpaintReport { holes: pixels.len() - data.count(), ..InpaintReport::default() };
    if options.impulses {
        report.impulses = impulses::remove(&mut planes, observer)?;
    }
    if report.holes + report.impulses > 0 {
        let original = clean_ringing(&mut planes, options, &mut report, observer)?;
        // NaN differs from itself, so this marks the holes too.
        Zip::from(&mut pixels)
            .and(&planes)
            .and(original.as_ref().unwrap_or(&planes))
            .for_each(|value, own, original| *value = if own == original { *value } else { T::nan() });
        drop(original);
        let planes = by_tensor(planes, options, &mut report, observer)?;
        let filled = if options.method == InpaintMethod::Auto {
            let (filled, error) = by_default(planes, options.seed, &mut report, observer)?;
            report.held_out_rmse = error.map(|error| error * range * unit);
            filled
        } else {
            smooth::fill(&planes, observer)?
        };
        Zip::from(&mut pixels).and(&filled).for_each(|value, &own| {
            *value = if value.is_nan() {
                T::of((f64::from(own) * range + centre).clamp(least, most) * unit)
            } else {
                *value
            };
        });
    }
    Ok(Inpainted { picture, report })
}
