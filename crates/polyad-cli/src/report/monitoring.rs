//! The sections on samples that a monitor has checked.

use maud::{Markup, html};
use ndarray::Axis;
use polyad::model::{Checked, Limits, Monitor};

use super::arrays::Names;
use super::panel::{Panel, Ruler};
use super::{figures, section};

/// The most samples whose contributions are drawn.
const EXPLAINED: usize = 6;

/// Control charts of T², Q and the score, which are given in that order.
pub fn control_charts(statistics: [Vec<f64>; 3], limits: &Limits, samples: &Ruler) -> Markup {
    let titles = [("T²", limits.t2), ("Q", limits.q), ("score", limits.score)];
    let chart = |(values, (title, limit))| {
        html! { figure.panels { (Panel { ruler: samples, title, series: vec![values], has_axis: true, limit: Some(limit) }.draw()) } }
    };
    let guide = "T² is high where the scores are unusual, and Q where the model does not fit. The score raises the alarm. The dashed lines are the limits.";
    section("Control charts", guide, figures(statistics.into_iter().zip(titles).rev().map(chart)))
}

/// The contributions to the highest of the scores that raise an alarm.
pub fn contributions(monitor: &Monitor, checked: &Checked, limits: &Limits, labels: &[String]) -> Option<Markup> {
    let mut alarms: Vec<usize> = (0..labels.len()).filter(|&sample| checked.score[sample] > limits.score).collect();
    alarms.sort_by(|&a, &b| checked.score[b].total_cmp(&checked.score[a]));
    let chart = |&sample: &usize| {
        let values = checked.contributions.row(sample);
        let ruler =
            Ruler::of(&Names(&monitor.model().modes), monitor.calibration().variables, values.insert_axis(Axis(1)));
        let panel =
            Panel { ruler: &ruler, title: "contribution", series: vec![values.to_vec()], has_axis: true, limit: None };
        html! { figure { .panels { (panel.draw()) } figcaption { "Sample " (labels[sample]) } } }
    };
    let guide = "What each variable adds to the highest scores. Look first at the variable that stands out.";
    (!alarms.is_empty()).then(|| section("Contributions", guide, figures(alarms.iter().take(EXPLAINED).map(chart))))
}
