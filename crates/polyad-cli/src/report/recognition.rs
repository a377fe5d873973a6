//! The sections on recognisers.

use maud::{Markup, html};
use ndarray::{Array2, ArrayD, Axis};
use polyad::evaluate::Outcome;
use polyad::label::Factor;
use polyad::model::Recognizer;
use polyad::multifactor::Multifactor;
use polyad::{Observed, Result, Silent};

use super::arrays::Names;
use super::chart::{Line, Scale, lines};
use super::components;
use super::panel::Ruler;
use super::pictures::{heat_map, limits, picture};
use super::{Page, figures, section, table};
use crate::console::Console;
use crate::describe::percent;
use crate::render::bases;

/// The most pictures in a strip.
const SHOWN: usize = 8;
/// The most rows of a confusion matrix. More levels share a row and a column.
const CONFUSION_SIDE: usize = 500;
/// The most confusions, and the most levels, that are listed.
const LISTED_MISTAKES: usize = 10;
const LISTED_LEVELS: usize = 24;
/// The rate of false accepts at which the ROC chart starts.
const LEAST_FALSE_ACCEPTS: f64 = 1e-4;

/// Named stacks of pictures, one under the other.
pub fn strips(rows: &[(String, ArrayD<f32>)], range: [f32; 2]) -> Result<Markup> {
    let strip = |(name, pictures): &(String, ArrayD<f32>)| -> Result<Markup> {
        let each = pictures
            .outer_iter()
            .enumerate()
            .map(|(number, own)| picture(&format!("{name} {}", number + 1), own, range));
        Ok(html! { .figures.small { @for figure in each.collect::<Result<Vec<_>>>()? { (figure) } } })
    };
    Ok(html! { @for strip in rows.iter().map(strip).collect::<Result<Vec<_>>>()? { (strip) } })
}

fn restored(model: &Multifactor, samples: &ArrayD<f32>) -> Result<Markup> {
    let seen: Vec<usize> = (0..samples.shape()[0])
        .filter(|&sample| samples.index_axis(Axis(0), sample).iter().any(|value| !value.is_nan()))
        .collect();
    let some =
        samples.select(Axis(0), &seen.iter().copied().step_by(seen.len().div_ceil(SHOWN).max(1)).collect::<Vec<_>>());
    let restored = model.restore(&Observed::new(some.view())?, &mut Silent)?;
    let [black, white] = limits(restored.samples.view(), 0.0);
    let outliers = restored.outliers.mapv(|outlier| if outlier { white } else { black });
    let rows = [("before", some), ("after", restored.samples), ("outliers", outliers)]
        .map(|(name, pictures)| (name.to_owned(), pictures));
    Ok(section(
        "Before and after",
        "Some pictures of the gallery. Holes are blue, and outliers white.",
        strips(&rows, [black, white])?,
    ))
}

pub fn model(model: &Recognizer, samples: Option<&ArrayD<f32>>, console: &mut Console) -> Result<Page> {
    let checks: Vec<Option<f64>> = match model {
        Recognizer::Multifactor(model) => {
            model.report().chosen.iter().map(|trial| (trial.probes > 0).then_some(trial.accuracy)).collect()
        }
        Recognizer::Classifier(model) => model.hyperparameters().iter().map(|own| own.accuracy).collect(),
        Recognizer::Nearest(_) => Vec::new(),
    };
    let checked: Vec<String> = model
        .factors()
        .iter()
        .zip(checks)
        .filter_map(|(factor, share)| Some(format!("{} in {}", factor.name, percent(share?))))
        .collect();
    let verdict = format!(
        "A model of {} was fitted to {} samples. ",
        model.method().name(),
        model.factors()[0].samples.len()
    ) + &if checked.is_empty() {
        "No samples were held out; polyad evaluate says how well it does.".into()
    } else {
        format!(
            "On held-out samples it named {} of the cases. These also chose its settings; polyad evaluate is the fair test.",
            checked.join(", ")
        )
    };
    let pictures = (2..=3).contains(&model.sample_shape().len());
    let mut sections = Vec::new();
    if let Some(rows) = pictures.then(|| bases(model, console).ok()).flatten() {
        sections.push(section(
            "Basis pictures",
            "The patterns in which each factor varies, the strongest first.",
            strips(&rows, [0.0, 1.0])?,
        ));
    }
    if let Recognizer::Multifactor(model) = model {
        sections.extend(samples.filter(|_| pictures).map(|samples| restored(model, samples)).transpose()?);
        let modes: Vec<_> = model
            .factors()
            .iter()
            .map(|own| polyad::label::Mode { name: own.name.clone(), levels: own.levels.clone() })
            .collect();
        sections.push(components::factors(model.mode_matrices(), &Names(&modes)));
    }
    Ok(Page { verdict, sections })
}

fn confusion(outcome: &Outcome, factor: &Factor, counts: &[[usize; 3]]) -> Result<Markup> {
    let size = factor.levels.len();
    let mut mistakes = counts.iter().filter(|[truth, named, _]| truth != named).collect::<Vec<_>>();
    let side = size.min(CONFUSION_SIDE);
    let mut shares = Array2::<f32>::zeros((side, side));
    counts.iter().for_each(|&[truth, named, count]| shares[[truth * side / size, named * side / size]] += count as f32);
    shares /= &shares.sum_axis(Axis(1)).insert_axis(Axis(1));
    mistakes.sort_by_key(|[.., count]| std::cmp::Reverse(*count));
    let row = |&&[truth, named, count]: &&[usize; 3]| {
        vec![factor.levels[truth].to_string(), factor.levels[named].to_string(), count.to_string()]
    };
    let rows: Vec<Vec<String>> = [["truth", "named as", "times"].map(str::to_owned).to_vec()]
        .into_iter()
        .chain(mistakes.iter().take(LISTED_MISTAKES).map(row))
        .collect();
    let mut order: Vec<String> = factor.levels.iter().map(ToString::to_string).collect();
    if size > LISTED_LEVELS {
        order.splice(3..size - 1, ["…".to_owned()]);
    }
    let guide = format!("The true {} down and the one named across, in the order {}.", factor.name, order.join(", "));
    let listed = if mistakes.is_empty() {
        html! { p { "There was no mistake." } }
    } else {
        table(&rows)
    };
    let rulers = ["true", "named"].map(|side| Ruler::of_labels(format!("{side} {}", factor.name), &factor.levels));
    let heading = format!("Confusion of {} by {}", factor.name, outcome.method);
    Ok(section(
        &heading,
        &guide,
        figures([
            heat_map("Shares of each row", shares.view(), [0.0, 1.0], None, &rulers)?,
            html! { figure { (listed) } },
        ]),
    ))
}

pub fn evaluation(outcomes: &[Outcome], factors: &[Factor], summary: &[Vec<String>]) -> Result<Page> {
    let of = |outcome: &Outcome| {
        outcome.accuracy.iter().enumerate().find_map(|(factor, own)| Some((factor, own.as_ref()?.mean)))
    };
    let best = outcomes
        .iter()
        .rev()
        .filter_map(|outcome| Some((outcome, of(outcome)?)))
        .max_by(|a, b| a.1.1.total_cmp(&b.1.1));
    let verdict = best.map_or("No probe had a level that was enrolled.".into(), |(outcome, (factor, share))| {
        format!(
            "On held-out samples, {} did best: it named the {} in {} of the cases.",
            outcome.method,
            factors[factor].name,
            percent(share)
        )
    });
    let curve = |outcome: &Outcome| {
        let roc = outcome.roc.as_ref()?;
        Some((
            outcome.method.clone(),
            roc.false_accepts
                .iter()
                .zip(&roc.true_accepts)
                .filter(|(x, _)| **x >= LEAST_FALSE_ACCEPTS)
                .map(|(&x, &y)| [x, y])
                .collect(),
        ))
    };
    let curves: Vec<Line> = outcomes.iter().filter_map(curve).collect();
    let chart = lines(("false claims accepted", Scale::Log), ("true claims accepted", Scale::Linear), &curves);
    let mut sections = vec![
        section("Methods", "The share of the probes that each named correctly, on the same splits.", table(summary)),
        section("ROC", "Each probe claims to be of each enrolled level. Higher is better.", figures([chart])),
    ];
    for (outcome, _) in best.iter() {
        for (factor, accuracy) in factors.iter().zip(&outcome.accuracy) {
            sections.extend(accuracy.as_ref().map(|own| confusion(outcome, factor, &own.confusion)).transpose()?);
        }
    }
    Ok(Page { verdict, sections })
}
