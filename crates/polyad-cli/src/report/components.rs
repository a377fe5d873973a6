//! The sections by which components are read and judged.

use maud::{Markup, html};
use ndarray::{Array2, ArrayView2, Axis};
use polyad::model::{Decomposition, Form, Influence, Restart, SplitHalf};

use super::arrays::Names;
use super::chart::{COLOURS, Dot, Scale, dots, shortened};
use super::panel::{Panel, Ruler};
use super::{figures, section};

/// The most components that are drawn, profiles that are drawn over each other, and samples that a plot names.
const COMPONENTS: usize = 8;
const PROFILES: usize = 30;
const NAMED: usize = 15;
/// Core consistencies can be hugely negative. A plot stops here.
const LOWEST_DRAWN: f64 = -0.5;

/// One mode: its axis, and the factors that are drawn over each other.
type Column = (Ruler, Vec<Array2<f64>>);

/// That of a mode, unless it has none.
type Factor = Option<Array2<f64>>;

/// One row a component, and one column a mode.
fn grid(columns: &[Column]) -> Markup {
    html! { .panels { @for (number, (ruler, factors)) in columns.iter().enumerate() { div {
        @let rows = factors[0].ncols().min(COMPONENTS);
        @for component in 0..rows {
            @let series = factors.iter().map(|factor| factor.column(component).to_vec()).collect();
            @let title = if number == 0 || component >= columns[0].1[0].ncols() { format!("component {component}") } else { String::new() };
            (Panel { ruler, title: &title, series, has_axis: component + 1 == rows, limit: None }.draw())
        }
    } } } }
}

fn column(names: &Names, mode: usize, factor: ArrayView2<f64>) -> Column {
    (Ruler::of(names, mode, factor), vec![factor.to_owned()])
}

fn loadings_of(columns: &[Column]) -> Markup {
    let guide = "One row a component, strongest first, and one column a mode; up to eight are drawn. Lines run only along ordered modes.";
    section("Loadings", guide, grid(columns))
}

/// The loadings of a model that has a factor for each mode.
pub fn factors(factors: &[Array2<f64>], names: &Names) -> Markup {
    loadings_of(
        &factors.iter().enumerate().map(|(mode, factor)| column(names, mode, factor.view())).collect::<Vec<_>>(),
    )
}

pub fn loadings(model: &Decomposition) -> Markup {
    let names = Names(&model.modes);
    let factors = model.fit.model.factors().into_iter().enumerate();
    let mut columns: Vec<Column> =
        factors.filter_map(|(mode, factor)| Some(column(&names, mode, factor?.view()))).collect();
    if let Form::Parafac2(model) = &model.fit.model {
        let profiles = model.profiles.iter().step_by(model.profiles.len().div_ceil(PROFILES)).cloned().collect();
        columns.insert(1, (Ruler::of(&names, 1, model.mean_profiles().view()).ordered(), profiles));
    }
    loadings_of(&columns)
}

/// For a split of the first mode.
pub fn halves(SplitHalf { matched, models, .. }: &SplitHalf) -> Markup {
    let names = Names(&models[0].modes);
    let [first, second] = [0, 1].map(|half| {
        let order: Vec<usize> = matched.pairs.iter().map(|pair| pair[half]).collect();
        let factors = models[half].fit.model.factors().into_iter();
        factors.map(move |factor| Some(factor?.select(Axis(1), &order)))
    });
    let compared = |(mode, (first, second)): (usize, (Factor, Factor))| {
        let (first, second) = (first?, second?);
        let signs = (&first * &second).mapv(|own| if own.is_nan() { 0.0 } else { own }).sum_axis(Axis(0)).signum();
        Some((Ruler::of(&names, mode, first.view()), vec![first, second * signs]))
    };
    let columns: Vec<Column> = first.zip(second).enumerate().skip(1).filter_map(compared).collect();
    let guide = format!(
        "Two halves of the samples, each fitted on its own, in blue and in red. Their factor match score is {:.3}; from 0.95 on, they are commonly taken as the same.",
        matched.score
    );
    section("Split halves", &guide, grid(&columns))
}

/// For the samples of the first mode.
pub fn influence(influence: &Influence, names: &Names) -> Markup {
    let Influence { leverage, residual, leverage_limit, residual_limit, outlying } = influence;
    let dot = |sample: usize| {
        let place = outlying.binary_search(&sample).ok();
        let label = place.filter(|&place| place < NAMED).map(|_| shortened(&names.level(0, sample)));
        Dot { at: [leverage[sample], residual[sample]], colour: COLOURS[usize::from(place.is_some())], label }
    };
    let samples: Vec<Dot> = (0..leverage.len()).map(dot).collect();
    let limits = [Some(*leverage_limit), Some(*residual_limit)];
    let guide = "A dot for each sample. One to the right shapes the model on its own, and one high up is not fitted. Those beyond a dashed limit are outlying.";
    section(
        "Influence",
        guide,
        figures([dots(("leverage", Scale::Linear), "root mean square residual", &samples, limits)]),
    )
}

pub fn study(rows: &[Restart]) -> Markup {
    let chart = |title: &str, value: fn(&Restart) -> Option<f64>| {
        let dot = |row: &Restart| {
            let colour = if row.restart == 0 { COLOURS[0] } else { COLOURS[7] };
            Some(Dot { at: [row.rank as f64, value(row)?.max(LOWEST_DRAWN)], colour, label: None })
        };
        dots(("rank", Scale::Counted(&[])), title, &rows.iter().rev().filter_map(dot).collect::<Vec<_>>(), [None; 2])
    };
    let charts = [
        chart("relative error", |row| Some(row.error)),
        chart("core consistency", |row| row.core_consistency),
        chart("similarity to the best start", |row| Some(row.similarity).filter(|_| row.restart > 0)),
        chart("split-half score", |row| row.split_half),
    ];
    let guide = "A dot for each start; the best is blue. A core consistency below −0.5 is drawn there.";
    section("Ranks", guide, figures(charts))
}
