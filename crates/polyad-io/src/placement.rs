//! How the slices of a mode lie along the axis of a plot.

use ndarray::{ArrayView2, Axis, s};
use polyad::label::Label;
use serde::Serialize;

use crate::table::number_in;
use crate::time::{are_times, seconds_since_1970};

/// Loadings are smooth if the squares of their steps are under this share of twice their variance, which is the same as
/// a lag-one correlation above a half. Fewer slices than this can look smooth by chance.
const SMOOTH: f64 = 0.5;
const FEWEST_SLICES: usize = 12;
/// Numbers are evenly spaced if their steps differ by less than this share.
const EVEN: f64 = 0.2;

/// Whether a mode is ordered, so that a line may join its slices, and where those are.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    /// Whether its slices follow each other, as wavelengths and times do. If not, they are categories.
    pub is_ordered: bool,
    /// Whether the positions are seconds since 1970.
    pub is_time: bool,
    /// The position of each slice, if the labels are times or numbers that only rise or only fall.
    pub positions: Option<Vec<f64>>,
}

impl Placement {
    /// The placement of a mode that has these labels, if any, and this factor.
    ///
    /// Dates and times of day are ordered, and words are not. Numbers may be wavelengths or the codes of stations: they
    /// are ordered if they are evenly spaced but do not just count, or if the loadings are smooth along them.
    pub fn of(labels: &[Label], factor: ArrayView2<f64>) -> Self {
        let texts: Vec<String> = labels.iter().map(Label::to_string).collect();
        if are_times(&texts) {
            let positions = seconds_since_1970(&texts).filter(|own| is_monotonic(own));
            return Self { is_ordered: true, is_time: positions.is_some(), positions };
        }
        let numbers: Option<Vec<f64>> = texts.iter().map(|text| number_in(text)).collect();
        let positions = numbers.filter(|own| own.iter().all(|own| own.is_finite()) && is_monotonic(own));
        let is_ordered = match &positions {
            Some(numbers) => is_a_grid(numbers) || is_smooth(factor),
            None => texts.iter().all(|text| is_time_of_day(text)) && texts.is_sorted(),
        };
        Self { is_ordered, is_time: false, positions: positions.filter(|own| !own.is_empty()) }
    }
}

fn is_monotonic(numbers: &[f64]) -> bool {
    numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b)
}

fn is_time_of_day(text: &str) -> bool {
    text.contains(':') && text.split(':').all(|part| part.parse::<u8>().is_ok())
}

fn is_a_grid(numbers: &[f64]) -> bool {
    let [first, second, _, ..] = numbers else { return false };
    let step = second - first;
    let counts = step.abs() == 1.0 && *first <= 1.0;
    !counts && numbers.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() <= EVEN * step.abs())
}

fn is_smooth(factor: ArrayView2<f64>) -> bool {
    let known: Vec<usize> =
        (0..factor.nrows()).filter(|&row| factor.row(row).iter().all(|own| own.is_finite())).collect();
    let factor = factor.select(Axis(0), &known);
    factor.mean_axis(Axis(0)).filter(|_| known.len() >= FEWEST_SLICES).is_some_and(|mean| {
        let steps = (&factor.slice(s![1.., ..]) - &factor.slice(s![..-1, ..])).pow2().sum();
        steps < SMOOTH * 2.0 * (factor - mean).pow2().sum()
    })
}
