//! Days that are unlike the days around them. A low-rank model learns such a day, so its residuals do not show it.

use super::frame::Frame;
use super::screen::Surprise;
use crate::score::{median, quantile};

/// A day is compared with so many like days on either side.
const PEERS: isize = 3;
const FEWEST_DAYS: usize = 7;
/// An unusual day departs from its peers so many times as far as the median day, and as four days in five do.
const BEYOND_MEDIAN: f64 = 2.5;
const BEYOND_MOST: f64 = 1.5;
/// The entries of such a day are listed if they depart so many times as far as those of the median day.
const LISTED: f64 = 3.0;
/// Periods up to this one are weeks, so that each slice is a day.
const WEEK: usize = 7;
/// Days that usually depart by less than this, in standard units, repeat exactly.
const EXACT: f64 = 1e-4;
/// The share of the days that counts as most of them.
const MOST_DAYS: f64 = 0.8;
/// The mean size of normal noise, in standard deviations.
const MEAN_SIZE: f32 = 0.8;

/// The mode that the days lie along, the slices in each, and the lag between like days.
fn days(frame: &Frame) -> Option<(usize, usize, usize)> {
    let Frame { grid, layout, units } = frame;
    match layout.cycle {
        Some(cycle) if cycle.period <= WEEK => Some((cycle.mode, 1, cycle.period)),
        Some(cycle) => Some((cycle.mode, cycle.period, cycle.longer.unwrap_or(cycle.period))),
        // An array that is folded already has series, days, and a smooth mode within the day.
        None => {
            let within = layout.ordered.first()?.mode;
            let series = units.mode?;
            let others =
                (0..grid.order()).filter(|&mode| mode != within && mode != series && grid.shape()[mode] >= FEWEST_DAYS);
            others.max_by_key(|&mode| grid.shape()[mode]).map(|mode| (mode, 1, 1))
        }
    }
}

/// The entries that make a day unusual. Each is scored against the median of its like days.
pub fn find(frame: &Frame, values: &[f32]) -> Vec<Surprise> {
    let Some((mode, length, lag)) = days(frame) else { return Vec::new() };
    let grid = &frame.grid;
    let count = frame.grid.shape()[mode].div_ceil(length);
    let usual = |at: usize, index: usize| {
        let mut peers = [0.0; 2 * PEERS as usize];
        let mut found = 0;
        for steps in (-PEERS..=PEERS).filter(|&own| own != 0).map(|own| own * lag as isize) {
            if index.checked_add_signed(steps).is_some_and(|index| index < grid.shape()[mode]) {
                peers[found] = values[at.wrapping_add_signed(steps * grid.stride(mode) as isize)];
                found += usize::from(!peers[found].is_nan());
            }
        }
        peers[..found].sort_unstable_by(f32::total_cmp);
        if found < 2 { f32::NAN } else { (peers[(found - 1) / 2] + peers[found / 2]) / 2.0 }
    };
    let observed = || grid.indices(mode).enumerate().filter(|&(at, _)| !values[at].is_nan());
    let mut sums = vec![[0.0; 2]; count];
    for (at, index) in observed() {
        let size = f64::from(values[at] - usual(at, index)).abs();
        if !size.is_nan() {
            sums[index / length] = [sums[index / length][0] + size, sums[index / length][1] + 1.0];
        }
    }
    let departures: Vec<f64> = sums.iter().map(|[sum, count]| sum / count).collect();
    let known: Vec<f64> = departures.iter().copied().filter(|own| !own.is_nan()).collect();
    let typical = median(known.clone());
    if known.len() < FEWEST_DAYS || typical < EXACT {
        return Vec::new();
    }
    let least = (BEYOND_MEDIAN * typical).max(BEYOND_MOST * quantile(known, MOST_DAYS));
    let surprise = |(position, index): (usize, usize)| {
        let predicted = usual(position, index);
        let score = f64::from(values[position] - predicted) / typical;
        (score.abs() > LISTED).then_some(Surprise { position, predicted, score: MEAN_SIZE * score as f32 })
    };
    observed().filter(|(_, index)| departures[index / length] > least).filter_map(surprise).collect()
}
