//! The page on a repair: what happened, as events, and the series that it touched most.

use std::collections::HashMap;

use maud::Markup;
use ndarray::{ArrayViewD, Dimension};
use polyad::restore::Repaired;
use polyad::score::Flagged;
use polyad::{Real, Result};

use super::arrays::{self, Names};
use super::chart::{Step, series};
use super::events::{Event, gather, overlapping};
use super::{Page, figure, section, table};
use crate::describe::percent;

/// The most events of a kind that are listed, and the most series that are drawn.
const LISTED: usize = 15;
const DRAWN: usize = 6;
/// A chart shows at most so many steps, around the longest stretch that was changed.
const WINDOW: usize = 500;
/// Unusual values this close in time belong to one event.
const SLACK: usize = 2;

/// The array as series along one mode.
struct Series<'a> {
    time: usize,
    names: &'a Names<'a>,
    shape: &'a [usize],
}

impl Series<'_> {
    fn name(&self, index: &[usize]) -> String {
        let modes = (0..index.len()).filter(|&mode| mode != self.time && self.shape[mode] > 1);
        let labels: Vec<String> =
            modes.map(|mode| format!("{} {}", self.names.mode(mode), self.names.level(mode, index[mode]))).collect();
        if labels.is_empty() { "the series".into() } else { labels.join(", ") }
    }

    fn list(&self, heading: &str, guide: &str, events: &[Event]) -> Option<Markup> {
        let all = self.shape.iter().product::<usize>() / self.shape[self.time];
        let row = |event: &Event| {
            let series = match event.series.len() {
                1 => self.name(&event.series[0]),
                count if count == all => format!("all {count} series"),
                count => format!("{count} series, such as {}", self.name(&event.series[0])),
            };
            let [first, last] = [event.first, event.last].map(|step| self.names.level(self.time, step));
            vec![event.kind.into(), series, first, last, event.entries.to_string()]
        };
        let time = self.names.mode(self.time);
        let header = vec!["what".into(), "where".into(), format!("from {time}"), "to".into(), "values".into()];
        let rows: Vec<Vec<String>> = [header].into_iter().chain(events.iter().take(LISTED).map(row)).collect();
        let shown = if events.len() > LISTED {
            format!(" The largest {LISTED} of {} are listed.", events.len())
        } else {
            String::new()
        };
        (!events.is_empty()).then(|| section(heading, &format!("{guide}{shown}"), table(&rows)))
    }

    /// The gaps. Times at which nothing at all was observed are black-outs, and are left out of each series' own outages.
    fn outages<T: Real>(&self, before: ArrayViewD<T>, after: ArrayViewD<T>) -> Vec<Event> {
        let dark: Vec<bool> = before
            .axis_iter(ndarray::Axis(self.time))
            .map(|slice| slice.len() > 1 && slice.iter().all(|own| own.is_nan()))
            .collect();
        let filled =
            || before.indexed_iter().zip(&after).filter(|((_, before), after)| before.is_nan() && !after.is_nan());
        let of = |black_out: bool| {
            let own = filled().filter(|((index, _), _)| dark[index[self.time]] == black_out);
            let kind = |run: &[(usize, ())]| {
                if black_out {
                    "black-out"
                } else if run.len() > 1 {
                    "outage"
                } else {
                    "missing value"
                }
            };
            gather(own.map(|((index, _), _)| (index.slice().to_vec(), ())), self.time, 0, kind)
        };
        let mut events: Vec<Event> = of(true).into_iter().chain(of(false)).collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.entries));
        events
    }

    /// The series with the most values replaced, and then those with the most filled.
    fn worst(&self, faults: &[Event], outages: &[Event]) -> Vec<(Vec<usize>, usize)> {
        let mut found: Vec<(Vec<usize>, usize)> = Vec::new();
        let own_outages = outages.iter().filter(|event| event.series.len() == 1);
        for event in faults.iter().take(DRAWN / 2).chain(own_outages).chain(outages).chain(faults) {
            if found.len() < DRAWN && found.iter().all(|(series, _)| *series != event.series[0]) {
                found.push((event.series[0].clone(), (event.first + event.last) / 2));
            }
        }
        found
    }
}

fn fault(run: &[(usize, &Flagged)]) -> &'static str {
    let first = run[0].1;
    let same = run.iter().all(|(_, own)| own.value == run[0].1.value);
    match run.len() {
        _ if same && first.value == 0.0 => "drop to zero",
        1 if first.value > first.estimate => "spike",
        1 => "dip",
        _ if same => "stuck at one value",
        _ => "run of errors",
    }
}

/// `time` is the mode of the timestamps, if there is one.
pub fn page<T: Real>(
    before: ArrayViewD<T>,
    repaired: &Repaired<T>,
    time: Option<usize>,
    level: f64,
    names: &Names,
) -> Result<Page> {
    let Repaired { tensor, flagged, anomalies, report, .. } = repaired;
    let longest = (0..tensor.ndim()).max_by_key(|&mode| tensor.shape()[mode]).unwrap_or(0);
    let ordered = time.or(report.periodic_mode).or(report.ordered.first().copied());
    let all = Series { time: ordered.unwrap_or(longest), names, shape: tensor.shape() };
    let outages = all.outages(before.view(), tensor.view());
    let faults = gather(flagged.iter().map(|own| (own.index.clone(), own)), all.time, 0, fault);
    let unusual =
        overlapping(gather(anomalies.iter().map(|own| (own.index.clone(), ())), all.time, SLACK, |_| "unusual"));

    let [low, high] = repaired.interval(level)?;
    let replaced: HashMap<&[usize], f64> = flagged.iter().map(|own| (&own.index[..], own.value)).collect();
    let chart = |(mut index, middle): (Vec<usize>, usize)| {
        let length = tensor.shape()[all.time];
        let first = middle.saturating_sub(WINDOW / 2).min(length.saturating_sub(WINDOW));
        let name = all.name(&index);
        let mut steps = Vec::new();
        for step in first..length.min(first + WINDOW) {
            index[all.time] = step;
            let at = &index[..];
            let error = replaced.get(&index[..]).copied();
            let interval = (before[at].is_nan() || error.is_some()).then(|| [low[at].wide(), high[at].wide()]);
            steps.push(Step { label: names.level(all.time, step), value: tensor[at].wide(), interval, error });
        }
        series(&name, &steps)
    };
    let charts: Vec<Markup> = all.worst(&faults, &outages).into_iter().map(chart).collect();
    let guide = format!(
        "Along {}. Observed values are blue, estimates orange with their {:.0}% intervals shaded, and replaced values red. A replaced value that is off the chart is drawn at its edge.",
        names.mode(all.time),
        100.0 * level
    );
    let drawn = (!charts.is_empty())
        .then(|| section("The worst series", &guide, maud::html! { @for chart in charts { (chart) } }));

    let filled: usize = outages.iter().map(|event| event.entries).sum();
    let verdict = format!(
        "{filled} holes were filled and {} errors replaced; {} unusual values were left alone. On held-out values in gaps like these, the error to expect is {}, which is {} of the data's size.",
        flagged.len(),
        anomalies.len(),
        figure(report.held_out_rmse),
        percent(report.held_out_error)
    );
    let sections = [
        all.list("Outages", "Stretches with nothing observed, which were filled.", &outages),
        all.list("Faults", "Values that are surely errors, which were replaced.", &faults),
        all.list(
            "Unusual, but left alone",
            "Values that their neighbours bear out, or that are not surely errors; --anomalies lists them all.",
            &unusual,
        ),
        drawn,
        arrays::before_and_after(before, tensor.view(), flagged, names)?,
        arrays::outliers(flagged, names),
    ];
    Ok(Page { verdict, sections: sections.into_iter().flatten().collect() })
}
