//! Line charts and scatter plots, as SVG.

use std::ops::RangeInclusive;

use maud::{Markup, html};

use super::figure;
use super::panel::rounded;

/// Okabe and Ito's colours, which most colour-blind people tell apart.
pub const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
/// The left, the right, the bottom and the top of the plot.
const BOX: [f64; 4] = [64.0, 440.0, 230.0, 10.0];
/// The margin beyond the values, as a share of their range.
const MARGIN: f64 = 0.03;
/// A curve that hardly changes should look flat. So a side reaches at least so many decades from its middle or, if it is
/// linear, this share of its largest value beyond its ends.
const LEAST_DECADES: f64 = 0.15;
const LEAST_MARGIN: f64 = 1e-3;
/// A logarithmic side of so many decades has ticks at 1, 2 and 5. A longer one has them at powers of ten.
const FEW_DECADES: RangeInclusive<f64> = 0.7..=2.0;
/// Any other side has about so many ticks, and at most so many characters in the label of each.
const INTERVALS: u8 = 6;
const LONGEST_LABEL: usize = 10;
/// The stretches that a long line is thinned to, and the most points that get a dot each.
const STRETCHES: usize = 500;
const MOST_DOTS: usize = 40;

/// How values are placed along one side.
#[derive(Clone, Copy)]
pub enum Scale<'a> {
    Linear,
    Log,
    /// Whole numbers, which have these labels if there are any.
    Counted(&'a [String]),
}

/// A scale with its ends.
pub struct Side<'a>(Scale<'a>, f64, f64);

impl<'a> Side<'a> {
    pub fn new(scale: Scale<'a>, values: impl Iterator<Item = f64>) -> Self {
        let placed = values.map(|value| Self(scale, 0.0, 1.0).share(value)).filter(|value| value.is_finite());
        let (least, most) =
            placed.fold((f64::MAX, f64::MIN), |(least, most), value| (least.min(value), most.max(value)));
        let (least, most) = if least > most { (0.0, 1.0) } else { (least, most) };
        let widening =
            if let Scale::Log = scale { LEAST_DECADES - (most - least) / 2.0 } else { LEAST_MARGIN * most.abs() };
        let room = (MARGIN * (most - least)).max(widening).max(1e-300);
        Self(scale, least - room, most + room)
    }

    pub fn share(&self, value: f64) -> f64 {
        (if let Scale::Log = self.0 { value.log10() } else { value } - self.1) / (self.2 - self.1)
    }

    /// Round values, with their labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        self.ticks_at_most(INTERVALS)
    }

    /// Those that leave at most about so many intervals.
    pub fn ticks_at_most(&self, intervals: u8) -> Vec<(f64, String)> {
        let Self(scale, least, most) = *self;
        if matches!(scale, Scale::Log) && FEW_DECADES.contains(&(most - least)) {
            let values = (0..9).map(|tick| [1.0, 2.0, 5.0][tick % 3] * 10f64.powf(least.floor() + (tick / 3) as f64));
            return values
                .filter(|value| (least..most).contains(&value.log10()))
                .map(|value| (value, figure(value)))
                .collect();
        }
        let decades = matches!(scale, Scale::Log) && most - least > *FEW_DECADES.end();
        let (least, most) =
            if matches!(scale, Scale::Log) && !decades { (10f64.powf(least), 10f64.powf(most)) } else { (least, most) };
        let rough = (most - least) / f64::from(intervals);
        let whole = decades || matches!(scale, Scale::Counted(_));
        let steps = [1.0, 2.0, 5.0, 10.0].map(|step| step * 10f64.powf(rough.log10().floor()));
        let step = steps.into_iter().find(|&step| step >= rough).unwrap_or(rough).max(f64::from(whole));
        let values = (0..intervals + 2)
            .map(|count| ((least / step).ceil() + f64::from(count)) * step)
            .take_while(|&value| value <= most);
        let tick = |value: f64| match scale {
            Scale::Counted(labels) if !labels.is_empty() => {
                (value, labels.get(value as usize).map_or_else(String::new, |label| shortened(label)))
            }
            _ if decades => (10f64.powf(value), figure(10f64.powf(value))),
            _ => (value, figure(value)),
        };
        values.map(tick).collect()
    }
}

pub fn shortened(label: &str) -> String {
    if label.chars().count() > LONGEST_LABEL {
        label.chars().take(LONGEST_LABEL - 1).chain(['…']).collect()
    } else {
        label.to_owned()
    }
}

/// A name, which is shown if there are several, and the points.
pub type Line = (String, Vec<[f64; 2]>);

/// A long line keeps its lowest and its highest point in each stretch.
pub fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let ends = |stretch: &[[f64; 2]]| {
        let by_height = |a: &&[f64; 2], b: &&[f64; 2]| a[1].total_cmp(&b[1]);
        let mut ends: Vec<[f64; 2]> =
            stretch.iter().min_by(by_height).into_iter().chain(stretch.iter().max_by(by_height)).copied().collect();
        ends.sort_by(|a, b| a[0].total_cmp(&b[0]));
        ends.dedup();
        ends
    };
    points.chunks(points.len().div_ceil(STRETCHES).max(1)).flat_map(ends).collect()
}

/// The two sides of a chart.
struct Frame<'a>(Side<'a>, Side<'a>);

impl Frame<'_> {
    fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [left, right, bottom, top] = BOX;
        [left + self.0.share(x) * (right - left), bottom + self.1.share(y) * (top - bottom)].map(rounded)
    }

    /// The grid and the names of the sides, around `marks`.
    fn draw(&self, [across, up]: [&str; 2], marks: &Markup) -> Markup {
        let [left, right, bottom, top] = BOX;
        html! { svg viewBox="0 0 480 275" role="img" aria-label={ (up) " by " (across) } {
            @for (value, label) in self.1.ticks() {
                @let [_, y] = self.place([value; 2]);
                line x1=(left) x2=(right) y1=(y) y2=(y) stroke="#e4e8ed" {}
                text x=(left - 5.0) y=(y + 4.0) text-anchor="end" { (label) }
            }
            @for (value, label) in self.0.ticks() {
                @let [x, _] = self.place([value; 2]);
                line x1=(x) x2=(x) y1=(top) y2=(bottom + 4.0) stroke="#e4e8ed" {}
                text x=(x) y=(bottom + 18.0) text-anchor="middle" { (label) }
            }
            text x=((left + right) / 2.0) y="269" text-anchor="middle" font-weight="bold" { (across) }
            text transform="rotate(-90)" x=(-bottom / 2.0) y="11" text-anchor="middle" font-weight="bold" { (up) }
            (marks)
        } }
    }
}

pub fn lines((across, x): (&str, Scale), (up, y): (&str, Scale), lines: &[Line]) -> Markup {
    let all = || lines.iter().flat_map(|(_, points)| points);
    let frame = Frame(Side::new(x, all().map(|point| point[0])), Side::new(y, all().map(|point| point[1])));
    let placed = |points: &[[f64; 2]]| -> Vec<[f64; 2]> {
        thinned(points).into_iter().map(|point| frame.place(point)).filter(|[x, y]| (x + y).is_finite()).collect()
    };
    let marks = html! { @for ((_, points), colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        @let points = placed(points);
        polyline points=(points.iter().map(|[x, y]| format!("{x},{y} ")).collect::<String>()) fill="none" stroke=(colour) stroke-width="1.6" {}
        @for [x, y] in points.iter().filter(|_| points.len() <= MOST_DOTS) { circle cx=(x) cy=(y) r="2.5" fill=(colour) {} }
    } };
    html! { figure {
        (frame.draw([across, up], &marks))
        @if lines.len() > 1 { figcaption {
            @for ((name, _), colour) in lines.iter().zip(COLOURS.iter().cycle()) { span.key { span style={ "color:" (colour) } { "● " } (name) } " " }
        } }
    } }
}

/// One point of a scatter plot.
pub struct Dot {
    pub at: [f64; 2],
    pub colour: &'static str,
    pub label: Option<String>,
}

/// A scatter plot that reaches down to zero. The limit of a side is drawn unless it is far beyond all dots.
pub fn dots((across, x): (&str, Scale), up: &str, dots: &[Dot], limits: [Option<f64>; 2]) -> Markup {
    let along = |side: usize| dots.iter().map(move |dot| dot.at[side]);
    let limits = [0, 1].map(|side| limits[side].filter(|&limit| along(side).any(|value| limit < 2.0 * value)));
    let frame = Frame(
        Side::new(x, along(0).chain(limits[0])),
        Side::new(Scale::Linear, along(1).chain(limits[1]).chain([0.0])),
    );
    let [left, right, bottom, top] = BOX;
    let upright = limits[0].map(|limit| format!("M{},{top}V{bottom}", frame.place([limit; 2])[0]));
    let level = limits[1].map(|limit| format!("M{left},{}H{right}", frame.place([limit; 2])[1]));
    let mut drawn = std::collections::HashSet::new();
    let marks = html! {
        path d=(upright.into_iter().chain(level).collect::<String>()) stroke="#8a94a0" stroke-dasharray="5 3" {}
        @for Dot { at, colour, label } in dots {
            @let [x, y] = frame.place(*at);
            // Many samples would make a huge page, and dots in one place look like one.
            @if (x + y).is_finite() && (drawn.insert(([x, y].map(|own| own as i64 / 2), colour)) || label.is_some()) {
                circle cx=(x) cy=(y) r="3.5" fill=(colour) {}
                @if let Some(label) = label { text x=(x - 6.0) y=(y + 4.0) text-anchor="end" { (label) } }
            }
        }
    };
    html! { figure { (frame.draw([across, up], &marks)) } }
}

/// One step of a repaired series.
pub struct Step {
    pub label: String,
    pub value: f64,
    /// The ends of the interval, if the value is an estimate.
    pub interval: Option<[f64; 2]>,
    /// The value that the estimate replaced.
    pub error: Option<f64>,
}

/// A wide chart of a series, with its estimates, their intervals and the values that they replaced.
pub fn series(name: &str, steps: &[Step]) -> Markup {
    const WIDE_BOX: [f64; 4] = [64.0, 950.0, 180.0, 10.0];
    const TICKS: usize = 4;
    let [left, right, bottom, top] = WIDE_BOX;
    let y =
        Side::new(Scale::Linear, steps.iter().flat_map(|step| step.interval.into_iter().flatten().chain([step.value])));
    let width = (right - left) / steps.len() as f64;
    let at_x = |step: usize| (10.0 * (left + (step as f64 + 0.5) * width)).round() / 10.0;
    let at_y = |value: f64| (10.0 * (bottom + y.share(value).clamp(0.0, 1.0) * (top - bottom))).round() / 10.0;
    let known = || steps.iter().enumerate().filter(|(_, step)| !step.value.is_nan());
    // A segment with an estimate at either end is drawn as estimated.
    let path = |estimated: bool| -> String {
        let pairs = known()
            .zip(known().skip(1))
            .filter(|((a, from), (b, to))| b - a == 1 && from.interval.or(to.interval).is_some() == estimated);
        pairs
            .map(|((a, from), (b, to))| format!("M{},{}L{},{}", at_x(a), at_y(from.value), at_x(b), at_y(to.value)))
            .collect()
    };
    let band = |(number, step): (usize, &Step)| {
        step.interval.map(|[low, high]| format!("M{},{}V{}", at_x(number), at_y(low), at_y(high)))
    };
    html! { figure.wide {
        figcaption { (name) }
        svg viewBox="0 0 960 205" role="img" aria-label=(name) {
            @for (value, label) in y.ticks() {
                line x1=(left) x2=(right) y1=(at_y(value)) y2=(at_y(value)) stroke="#e4e8ed" {}
                text x=(left - 5.0) y=(at_y(value) + 4.0) text-anchor="end" { (label) }
            }
            @for (number, step) in steps.iter().enumerate().step_by(steps.len().div_ceil(TICKS)) {
                line x1=(at_x(number)) x2=(at_x(number)) y1=(top) y2=(bottom + 18.0) stroke="#e4e8ed" {}
                text x=(at_x(number) + 4.0) y=(bottom + 18.0) { (step.label.chars().take(25).collect::<String>()) }
            }
            path d=(known().filter_map(band).collect::<String>()) stroke="#fbdcb4" stroke-width=(width + 0.2) {}
            path d=(path(false)) fill="none" stroke=(COLOURS[0]) stroke-width="1.3" {}
            path d=(path(true)) fill="none" stroke=(COLOURS[1]) stroke-width="1.3" {}
            @for (number, error) in known().filter_map(|(number, step)| Some((number, step.error?))) {
                circle cx=(at_x(number)) cy=(at_y(error)) r="2.5" fill="#c1121f" {}
            }
        }
    } }
}
