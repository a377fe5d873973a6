//! The modes of a table of events: its columns, parts of its timestamps, bins of its numbers, and combinations of those.

use jiff::ToSpan;
use jiff::civil::{Date, DateTime, date};
use polyad::label::{Label, Mode};
use polyad::tensor::{Absent, Sparse};
use polyad::{Error, Result};

use super::SparseData;
use crate::coordinates::number_labels;
use crate::some_of;
use crate::table::{is_hole, numbers_in};
use crate::time::wall_clocks;

/// The label of the events that have no value in a column. They are counted like any others.
const NO_VALUE: &str = "NA";
/// The most bins, or days, in one mode.
const MOST_STEPS: f64 = 1e7;
/// A number within this share of a bin below its edge is on that edge, as 0.3 is for a width of 0.1.
const ON_THE_EDGE: f64 = 1e-9;
/// A Monday, from which days and weeks are counted.
const ORIGIN: Date = date(2001, 1, 1);
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A column as its distinct labels, in order, and each row's position among them.
#[derive(Clone, Debug)]
pub struct Coding {
    /// The distinct labels.
    pub levels: Vec<Label>,
    /// For each row, a position among them.
    pub rows: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum TimeUnit {
    Year,
    Month,
    Week,
    Day,
    Weekday,
    Hour,
}

impl TimeUnit {
    const NAMES: [(&str, Self); 6] = [
        ("year", Self::Year),
        ("month", Self::Month),
        ("week", Self::Week),
        ("day", Self::Day),
        ("weekday", Self::Weekday),
        ("hour", Self::Hour),
    ];

    /// The number of the step that a moment falls in.
    fn step(self, moment: DateTime) -> i64 {
        let days = i64::from((moment.date() - ORIGIN).get_days());
        match self {
            Self::Year => moment.year().into(),
            Self::Month => 12 * i64::from(moment.year()) + i64::from(moment.month()) - 1,
            Self::Week => days.div_euclid(7),
            Self::Day => days,
            Self::Weekday => days.rem_euclid(7),
            Self::Hour => moment.hour().into(),
        }
    }

    fn label(self, step: i64) -> Label {
        match self {
            Self::Year | Self::Hour => step.into(),
            Self::Month => format!("{}-{:02}", step / 12, step % 12 + 1).into(),
            Self::Week => Self::Day.label(7 * step),
            Self::Day => ORIGIN.saturating_add(step.days()).to_string().into(),
            Self::Weekday => WEEKDAYS[step as usize].into(),
        }
    }
}

/// How the cells of a column become labels.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    Labels,
    Time(TimeUnit),
    /// Bins of this width, each labelled by its lower edge.
    Bins(f64),
}

impl Cut {
    fn named(name: &str) -> Option<Self> {
        let unit = TimeUnit::NAMES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        let width = name.parse().ok().filter(|&width: &f64| width > 0.0 && width.is_finite());
        unit.map(|&(_, unit)| Self::Time(unit)).or(width.map(Self::Bins))
    }

    /// The labels of the steps from `first` to `last`.
    fn labels(self, first: i64, last: i64) -> Vec<Label> {
        match self {
            Self::Labels => Vec::new(),
            Self::Time(unit) => (first..=last).map(|step| unit.label(step)).collect(),
            Self::Bins(width) => {
                let edge = |step: i64| format!("{:.14e}", step as f64 * width).parse().unwrap_or(f64::NAN);
                number_labels((first..=last).map(edge)).unwrap_or_default()
            }
        }
    }

    /// The column with its new labels. Steps are consecutive, so a day without events is a slice of zeros.
    fn apply(self, column: &Coding) -> std::result::Result<Coding, String> {
        let texts = || column.levels.iter().map(Label::to_string).filter(|text| !is_hole(text)).collect::<Vec<_>>();
        let steps: Vec<f64> = match self {
            Self::Labels => return Ok(column.clone()),
            Self::Time(unit) => wall_clocks(&texts())?.into_iter().map(|moment| unit.step(moment) as f64).collect(),
            Self::Bins(width) => {
                numbers_in(&texts())?.iter().map(|number| (number / width + ON_THE_EDGE).floor()).collect()
            }
        };
        let first = steps.iter().copied().reduce(f64::min).ok_or("no row has a value")?;
        let last = steps.iter().copied().fold(first, f64::max);
        if last - first >= MOST_STEPS || last.abs() >= 1.0 / f64::EPSILON {
            return Err(format!("the values span more than {MOST_STEPS} bins; make the bins wider"));
        }
        let mut levels = self.labels(first as i64, last as i64);
        let without_value = levels.len() as u32;
        levels.extend((steps.len() < column.levels.len()).then(|| NO_VALUE.into()));
        let mut places = steps.into_iter().map(|step| (step - first) as u32);
        let place =
            |label: &Label| if is_hole(&label.to_string()) { None } else { places.next() }.unwrap_or(without_value);
        let places: Vec<u32> = column.levels.iter().map(place).collect();
        Ok(Coding { levels, rows: column.rows.iter().map(|&level| places[level as usize]).collect() })
    }
}

/// One column whose labels are the pairs that occur in two.
fn joined(first: Coding, second: Coding) -> Coding {
    let pairs = || first.rows.iter().copied().zip(second.rows.iter().copied());
    let mut known: Vec<(u32, u32)> = pairs().collect();
    known.sort_unstable();
    known.dedup();
    let label = |&(a, b): &(u32, u32)| format!("{}-{}", first.levels[a as usize], second.levels[b as usize]).into();
    let rows = pairs().map(|pair| known.partition_point(|&other| other < pair) as u32).collect();
    Coding { levels: known.iter().map(label).collect(), rows }
}

/// The modes that were asked for, such as `origin+dest`, `time:day` and `distance:100`.
#[derive(Clone, Debug)]
pub struct EventModes {
    /// For each mode, its name and the columns that it is made from.
    modes: Vec<(String, Vec<(usize, Cut)>)>,
    names: Vec<String>,
}

impl EventModes {
    /// Reads the modes, for a table whose columns have these names.
    ///
    /// # Errors
    /// If a column does not exist, or what follows its colon is no unit of time and no width.
    pub fn new(modes: &[String], names: &[String]) -> Result<Self> {
        let column = |name: &str| {
            let position = names.iter().position(|own| own == name);
            position.or_else(|| names.iter().position(|own| own.to_lowercase() == name.trim().to_lowercase()))
        };
        let part = |text: &str| {
            let (name, cut) = text.rsplit_once(':').filter(|_| column(text).is_none()).unzip();
            let name = name.unwrap_or(text);
            let position = column(name).ok_or_else(|| {
                Error::Invalid(format!("there is no column {name}; the columns are {}", some_of(names)))
            })?;
            let cut = cut.map_or(Some(Cut::Labels), |cut| Cut::named(cut.trim())).ok_or_else(|| {
                let units = some_of(TimeUnit::NAMES.map(|(name, _)| name));
                Error::Invalid(format!(
                    "in {text}, the colon must be followed by the width of a bin or by one of {units}"
                ))
            })?;
            Ok((position, cut))
        };
        let parts = |text: &String| match column(text) {
            Some(position) => Ok(vec![(position, Cut::Labels)]),
            None => text.split('+').map(part).collect::<Result<Vec<_>>>(),
        };
        let all: Vec<_> = modes.iter().map(parts).collect::<Result<_>>()?;
        if let Some(twice) = (0..all.len()).find(|&mode| all[..mode].contains(&all[mode])) {
            return Err(Error::Invalid(format!("the mode {} is named twice", modes[twice])));
        }
        let short = |(text, parts): (&String, &Vec<(usize, Cut)>)| match parts[..] {
            [(_, Cut::Time(unit))] => format!("{unit:?}").to_lowercase(),
            [(position, _)] => names[position].clone(),
            _ => text.clone(),
        };
        let short: Vec<String> = modes.iter().zip(&all).map(short).collect();
        let is_taken = |name: &String| short.iter().filter(|&other| other == name).count() > 1;
        let chosen = short.iter().zip(modes).map(|(short, text)| if is_taken(short) { text } else { short }.clone());
        Ok(Self { modes: chosen.zip(all).collect(), names: names.to_vec() })
    }

    /// The positions of the columns that are needed, in order.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<usize> = self.modes.iter().flat_map(|(_, parts)| parts).map(|part| part.0).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The sum of the rows' `values` in each cell, given the [needed columns](Self::columns). NaN adds nothing.
    ///
    /// # Errors
    /// If a column cannot be cut as was asked, or the columns do not have a label for each value.
    pub fn tabulate(&self, columns: &[Coding], mut values: Vec<f64>) -> Result<SparseData> {
        let positions = self.columns();
        let has_labels = |own: &Coding| {
            own.rows.len() == values.len() && own.rows.iter().all(|&level| (level as usize) < own.levels.len())
        };
        if values.is_empty()
            || positions.is_empty()
            || columns.len() != positions.len()
            || !columns.iter().all(has_labels)
        {
            return Err(Error::Invalid("a table of events needs a mode, a row, and a label for each row".into()));
        }
        let part = |&(position, cut): &(usize, Cut)| {
            cut.apply(&columns[positions.partition_point(|&own| own < position)])
                .map_err(|cause| Error::Invalid(format!("in the column {}, {cause}", self.names[position])))
        };
        let mut modes = Vec::new();
        let mut indices = Vec::new();
        for (name, parts) in &self.modes {
            let parts: Vec<Coding> = parts.iter().map(part).collect::<Result<_>>()?;
            let Coding { levels, rows } = parts.into_iter().reduce(joined).expect("a mode has a column");
            let named = |label: Label| if label == "".into() { NO_VALUE.into() } else { label };
            modes.push(Mode { name: name.clone(), levels: levels.into_iter().map(named).collect() });
            indices.push(rows);
        }
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        let shape = modes.iter().map(|mode| mode.levels.len()).collect();
        Ok(SparseData { entries: Sparse::new(shape, indices, values, Absent::Zero)?, modes })
    }
}
