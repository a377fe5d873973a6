//! The sections on decompositions and repairs.

use maud::Markup;
use ndarray::{ArrayD, ArrayViewD, Axis, Ix2};
use polyad::label::Mode;
use polyad::score::Flagged;
use polyad::solve::Warning;
use polyad::{Real, Report, Result};

use super::chart::{Line, Scale, lines};
use super::panel::Ruler;
use super::pictures::{heat_map, limits};
use super::{figure, figures, section, table};

/// The most outliers that are listed, and labels that a warning gives.
const LISTED: usize = 20;
const LABELS: usize = 10;
/// The share of the values at either end that a heat map's colours leave out.
const TRIM: f64 = 0.005;

/// The names and the labels of the modes, or their numbers where they have none.
pub struct Names<'a>(pub &'a [Mode]);

impl Names<'_> {
    pub fn mode(&self, mode: usize) -> String {
        self.0.get(mode).map_or_else(|| format!("mode {mode}"), |own| own.name.clone())
    }

    /// The mode that has this name or number.
    pub fn position(&self, name: &str, order: usize) -> Result<usize> {
        let named = (0..order).find(|&mode| self.mode(mode).eq_ignore_ascii_case(name));
        named.or(name.parse().ok().filter(|&mode| mode < order)).ok_or_else(|| {
            let modes: Vec<String> = (0..order).map(|mode| self.mode(mode)).collect();
            polyad::Error::Invalid(format!("there is no mode {name}; the modes are {}", modes.join(", ")))
        })
    }

    pub fn level(&self, mode: usize, index: usize) -> String {
        self.0.get(mode).map_or_else(|| index.to_string(), |own| own.levels[index].to_string())
    }

    /// The labels of one cell.
    pub fn levels(&self, index: &[usize]) -> Vec<String> {
        index.iter().enumerate().map(|(mode, &index)| self.level(mode, index)).collect()
    }

    /// A warning, with labels in place of the numbers of slices.
    pub fn warning(&self, warning: &Warning) -> String {
        match warning {
            Warning::EmptySlices { mode, indices } if !self.0.is_empty() => {
                let labels: Vec<String> = indices.iter().take(LABELS).map(|&index| self.level(*mode, index)).collect();
                let more = if indices.len() > labels.len() { ", …" } else { "" };
                format!("nothing is observed for {} {}{more}, so it stays empty", self.mode(*mode), labels.join(", "))
            }
            Warning::Swamped { mode, largest, ratio } => format!(
                "{name} {} is {ratio:.0} times as large as the smallest, so the fit ignores the small ones; if they are in different units, add --scale {mode}",
                self.level(*mode, *largest),
                name = self.0.get(*mode).map_or_else(|| format!("in mode {mode}, slice"), |own| own.name.clone()),
            ),
            other => other.to_string(),
        }
    }

    /// The header of a list of outliers, and one row of it.
    pub fn header(&self, order: usize) -> Vec<String> {
        (0..order).map(|mode| self.mode(mode)).chain(["value", "estimate", "score"].map(str::to_owned)).collect()
    }

    pub fn row(&self, Flagged { index, value, estimate, score }: &Flagged) -> (Vec<String>, Vec<f64>) {
        (self.levels(index), vec![*value, *estimate, (score * 10.0).round() / 10.0])
    }
}

pub fn ending(report: &Report) -> String {
    match (report.iterations, report.converged()) {
        (0, _) => "The fit is direct, with no iterations.".into(),
        (iterations, true) => {
            format!("The fit converged in {iterations} iteration{}.", if iterations == 1 { "" } else { "s" })
        }
        (iterations, false) => format!("The fit did not converge in {iterations} iterations."),
    }
}

/// The search for the rank, and the course of the fit.
pub fn course(report: &Report) -> Vec<Markup> {
    let ranks = report.rank_choice.iter().filter(|choice| choice.trials.len() > 1).map(|choice| {
        let of = |name: &str, single: bool| {
            let trials = choice.trials.iter().filter(|trial| (trial.rank.len() == 1) == single);
            let mut points: Vec<[f64; 2]> = trials
                .map(|trial| [trial.rank.iter().max().map_or(0.0, |&rank| rank as f64), trial.held_out_error])
                .collect();
            points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
            points.dedup_by_key(|point| point[0]);
            (!points.is_empty()).then(|| (name.to_owned(), points))
        };
        let drawn: Vec<Line> = of("CP", true).into_iter().chain(of("Tucker, by its highest rank", false)).collect();
        lines(("rank", Scale::Counted(&[])), ("held-out error", Scale::Log), &drawn)
    });
    let history = (report.history.len() > 1).then(|| {
        let points = (1..).zip(&report.history).map(|(iteration, &error)| [iteration.into(), error]).collect();
        figures([lines(
            ("iteration", Scale::Counted(&[])),
            ("relative residual", Scale::Log),
            &[(String::new(), points)],
        )])
    });
    let guide = "The relative error on entries that each trial had not seen. The simplest model that no other clearly beats is taken; for components, the highest up to that which replicates.";
    let history = history.map(|chart| section("Convergence", "The curve should have levelled off.", chart));
    ranks.map(|chart| section("Rank", guide, figures([chart]))).chain(history).collect()
}

/// One slice along the two longest modes: the one with the most outliers.
pub fn before_and_after<T: Real>(
    before: ArrayViewD<T>,
    after: ArrayViewD<T>,
    flagged: &[Flagged],
    names: &Names,
) -> Result<Option<Markup>> {
    let shape = before.shape();
    let mut modes = (0..before.ndim()).collect::<Vec<_>>();
    modes.sort_by_key(|&mode| std::cmp::Reverse(shape[mode]));
    let Some(([a, b], fixed)) = modes.split_first_chunk_mut() else { return Ok(None) };
    fixed.sort_unstable();
    let place = |own: &Flagged| fixed.iter().map(|&mode| own.index[mode]).collect::<Vec<_>>();
    let mut places: Vec<Vec<usize>> = flagged.iter().map(place).collect();
    places.sort_unstable();
    let chosen = places
        .chunk_by(|a, b| a == b)
        .max_by_key(|same| same.len())
        .map_or_else(|| vec![0; fixed.len()], |same| same[0].clone());
    let slice = |tensor: &ArrayViewD<T>| {
        let slice = fixed
            .iter()
            .zip(&chosen)
            .rev()
            .fold(tensor.view(), |rest, (&mode, &index)| rest.index_axis_move(Axis(mode), index));
        let values: ArrayD<f32> = slice.mapv(|value| value.wide() as f32);
        values.into_dimensionality::<Ix2>().expect("two modes are left")
    };
    let [down, across] = [*a.min(b), *a.max(b)];
    let before = slice(&before);
    let after = slice(&after);
    let range = limits(after.view().into_dyn(), TRIM);
    let mut marked = before.mapv(|_| false);
    flagged
        .iter()
        .filter(|own| place(own) == chosen)
        .for_each(|own| marked[[own.index[down], own.index[across]]] = true);
    let at: String = fixed
        .iter()
        .zip(&chosen)
        .map(|(&mode, &index)| format!(", where {} is {}", names.mode(mode), names.level(mode, index)))
        .collect();
    let rulers = [down, across].map(|mode| Ruler::by_position(names, mode, shape[mode]));
    let mut maps = vec![
        heat_map("Before; holes are grey", before.view(), range, None, &rulers)?,
        heat_map("After", after.view(), range, None, &rulers)?,
    ];
    maps.extend(
        (!flagged.is_empty())
            .then(|| heat_map("Outliers, in red", after.view(), range, Some(marked.view()), &rulers))
            .transpose()?,
    );
    Ok(Some(section(
        "Before and after",
        &format!("{} down and {} across{at}.", names.mode(down), names.mode(across)),
        figures(maps),
    )))
}

pub fn outliers(flagged: &[Flagged], names: &Names) -> Option<Markup> {
    let mut worst: Vec<&Flagged> = flagged.iter().collect();
    worst.sort_by(|a, b| b.score.abs().total_cmp(&a.score.abs()));
    let rows = worst
        .iter()
        .take(LISTED)
        .map(|own| names.row(own))
        .map(|(labels, numbers)| labels.into_iter().chain(numbers.into_iter().map(figure)).collect());
    let rows: Vec<Vec<String>> = [names.header(flagged.first()?.index.len())].into_iter().chain(rows).collect();
    let guide = format!(
        "The worst {} of {}; --outliers lists them all. The score is in standard deviations of the noise.",
        rows.len() - 1,
        flagged.len()
    );
    Some(section("Outliers", &guide, table(&rows)))
}
