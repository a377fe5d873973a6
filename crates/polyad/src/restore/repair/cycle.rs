//! Finding a period, such as the day in hourly readings, along an ordered mode.

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;
use serde::{Deserialize, Serialize};

use crate::tensor::grid::Grid;

/// The data must hold this many whole cycles.
const FEWEST_CYCLES: usize = 3;
const SHORTEST_PERIOD: usize = 3;
/// Entries of the fibres from which the variogram is taken.
const SAMPLE: usize = 1 << 17;
/// The variogram must fall by this share of its highest earlier value at a period, and at its first multiples.
const LEAST_DIP: f64 = 0.08;
/// Sampling noise makes dips of about this many over the root of the number of pairs.
const NOISE_DIP: f64 = 8.0;
/// A multiple of the period is a period of its own, as the week is, if the variogram there is this share lower.
const LONGER_GAIN: f64 = 0.1;
const MOST_MULTIPLES: usize = 12;
/// Standardised values are clipped to this size, so that outliers cannot hide a period.
const CLIP: f32 = 4.0;
/// A dip comes near the deepest within this factor. Its period is refined within this part of itself.
const NEAR_DEEPEST: f64 = 3.0;
const NEARBY: usize = 8;

/// A period along one mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cycle {
    pub mode: usize,
    pub period: usize,
    /// A multiple of the period at which values repeat more closely still.
    pub longer: Option<usize>,
    /// The place within the period of the mode's first slice.
    pub phase: usize,
}

/// For each lag, the mean squared difference between values that far apart along `mode`, and the number of pairs.
fn variogram(grid: &Grid, values: &[f32], mode: usize) -> Vec<(f64, f64)> {
    let size = grid.shape()[mode].min(SAMPLE);
    let length = (size + size / 2).next_power_of_two();
    let mut planner = FftPlanner::<f64>::new();
    let forward = planner.plan_fft_forward(length);
    let mut squares = vec![Complex::ZERO; length];
    let mut pairs = vec![Complex::ZERO; length];
    for fibre in grid.fibres(mode).step_by((grid.len() / SAMPLE) | 1) {
        // With m the mask, Σ (x − x′)² m m′ is made of the correlations of m, x and x².
        let [mask, plain, squared] = [0, 1, 2].map(|power| {
            let term = |at: usize| if values[at].is_nan() { 0.0 } else { values[at].clamp(-CLIP, CLIP).powi(power) };
            let mut series: Vec<_> = fibre.clone().take(size).map(|at| Complex::from(f64::from(term(at)))).collect();
            series.resize(length, Complex::ZERO);
            forward.process(&mut series);
            series
        });
        for k in 0..length {
            squares[k] += 2.0 * ((squared[k] * mask[k].conj()).re - plain[k].norm_sqr());
            pairs[k] += mask[k].norm_sqr();
        }
    }
    forward.process(&mut squares);
    forward.process(&mut pairs);
    let at_lag = |lag: usize| {
        let count = (pairs[lag].re / length as f64).round();
        (if count >= 1.0 { (squares[lag].re / pairs[lag].re).max(0.0) } else { f64::NAN }, count)
    };
    (0..=size / 2).map(at_lag).collect()
}

impl Cycle {
    /// The period along `mode` of standardised values, if they have one, and how deep its dip is.
    pub fn find(grid: &Grid, values: &[f32], mode: usize) -> Option<(Self, f64)> {
        let longest = grid.shape()[mode].min(SAMPLE) / FEWEST_CYCLES;
        if longest < SHORTEST_PERIOD {
            return None;
        }
        let (variogram, pairs): (Vec<f64>, Vec<f64>) = variogram(grid, values, mode).into_iter().unzip();
        // How far the variogram at a multiple of the period lies below the middles of the cycles on either side.
        let dip = |period: usize, multiple: usize| {
            let lag = period * multiple;
            let side = |lag: usize| variogram.get(lag).copied().unwrap_or(f64::NAN);
            let before = side(lag - period / 2);
            let after = side(lag + period / 2);
            let depth = 1.0 - side(lag) / if after.is_nan() { before } else { (before + after) / 2.0 };
            depth - NOISE_DIP / pairs[lag].sqrt()
        };
        let multiples = |period: usize| 1..=((variogram.len() - 1) / period).min(4);
        let is_minimum =
            |lag: usize| variogram[lag] <= variogram[lag - 1].min(*variogram.get(lag + 1).unwrap_or(&f64::MAX));
        let depth = |period: usize| {
            multiples(period).map(|own| dip(period, own)).sum::<f64>() / multiples(period).count() as f64
        };
        let candidates: Vec<(usize, f64)> = (SHORTEST_PERIOD..=longest)
            // A smooth series has a convex variogram at short lags, but never a minimum.
            .filter(|&period| {
                multiples(period).any(|own| {
                    (own * period - 1..=own * period + 1).any(|lag| lag < variogram.len() && is_minimum(lag))
                })
            })
            .filter(|&period| multiples(period).all(|own| dip(period, own) > 0.0))
            .filter(|&period| dip(period, 1) > LEAST_DIP / 2.0)
            .map(|period| (period, depth(period)))
            .filter(|&(period, depth)| depth > LEAST_DIP * 4.0 / multiples(period).count() as f64)
            .collect();
        // Odd multiples of a period dip as deeply as it does, so the shortest that comes near the deepest is taken.
        let deepest = candidates.iter().map(|&(_, depth)| depth).fold(0.0, f64::max);
        let (first, _) = *candidates.iter().find(|&&(_, depth)| depth > deepest / NEAR_DEEPEST)?;
        let nearby = candidates.iter().filter(|&&(period, _)| (first..=first + first / NEARBY + 1).contains(&period));
        let (period, depth) = *nearby.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let lags = (3..=MOST_MULTIPLES).map(|multiple| multiple * period).filter(|&lag| lag < variogram.len());
        let longer = lags.into_iter().find(|&lag| {
            let lower =
                |other: usize| variogram.get(other).is_none_or(|&other| variogram[lag] < (1.0 - LONGER_GAIN) * other);
            lower(lag - 2 * period) && lower(lag - period) && lower(lag + period)
        });
        Some((Self { mode, period, longer, phase: 0 }, depth))
    }

    /// The number of cycles that `size` slices touch.
    pub fn count(&self, size: usize) -> usize {
        (self.phase + size).div_ceil(self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::random::{Stream, normal, seeded};

    fn cycle_of(signal: impl Fn(usize) -> f64) -> Option<Cycle> {
        let noise = normal(1000, &mut seeded(0, Stream::Synthetic));
        let value = |at: usize| if at % 17 == 3 { f32::NAN } else { (signal(at) + 0.2 * noise[at]) as f32 };
        Cycle::find(&Grid::new(&[1000]), &(0..1000).map(value).collect::<Vec<_>>(), 0).map(|(cycle, _)| cycle)
    }

    #[test]
    fn the_day_and_the_week_are_found_and_a_trend_has_no_period() {
        let day = |hour: usize| (hour as f64 * std::f64::consts::TAU / 24.0).sin();
        let cycle = cycle_of(|hour| day(hour) - f64::from(hour / 24 % 7 > 4)).unwrap();
        assert_eq!((cycle.period, cycle.longer), (24, Some(168)));
        assert_eq!(cycle_of(|hour| hour as f64 / 300.0 - 1.5), None);
        assert_eq!(cycle_of(|_| 0.0), None);
    }
}
