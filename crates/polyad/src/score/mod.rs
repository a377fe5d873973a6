//! Judging models on data that they have not seen.

mod flagged;
mod gaps;
mod held_out;
mod limit;
pub(crate) mod noise;
mod quality;
mod roc;
pub(crate) mod running_scale;
mod selection;
pub(crate) mod slices;
mod splits;
mod thinning;
pub(crate) mod ties;

pub use flagged::{Flagged, flagged};
pub(crate) use gaps::Gaps;
pub(crate) use held_out::{HeldOut, Scored};
pub(crate) use limit::OutlierRule;
pub use quality::{Detection, detection, psnr, ssim};
pub use roc::Roc;
pub(crate) use running_scale::{RunningScale, ScaleSums};
pub(crate) use selection::{Excess, first_unbeaten};
pub use splits::{Division, Pick, Protocol, Split};
pub(crate) use ties::Ties;

/// An even sample has about so many positions, and must find values at so many.
const SAMPLE: usize = 512;
const FEWEST: usize = 128;

/// The value that has this share of the others below it; zero if there is none.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let position = ((values.len() as f64 * share) as usize).min(values.len().saturating_sub(1));
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(position, f64::total_cmp).1 }
}

pub(crate) fn median(values: Vec<f64>) -> f64 {
    quantile(values, 0.5)
}

/// What `get` has at some 500 positions that are spread evenly below `length`; at all of them, if that is too little.
pub(crate) fn even_sample<V>(length: usize, get: impl Fn(usize) -> Option<V>) -> Vec<V> {
    let every = |step: usize| (0..length).step_by(step).filter_map(&get).collect::<Vec<V>>();
    let step = (length / SAMPLE) | 1;
    Some(every(step)).filter(|some| step == 1 || some.len() >= FEWEST).unwrap_or_else(|| every(1))
}
