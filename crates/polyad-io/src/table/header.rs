//! Whether the first row of a table is a header or data.

use super::numbers::{is_hole, is_word, number_in};
use super::sheet::Layout;
use crate::ReadOptions;
use crate::time::is_time;

/// The rows from which the kind of a column is judged.
const EXAMPLES: usize = 32;
/// So many measurements are in order by chance once in 360 rows.
const RARELY_ORDERED: usize = 6;
/// And so many, once in 20,000.
const NEVER_ORDERED: usize = 8;
/// Whole numbers that are likely to be years.
const YEARS: std::ops::RangeInclusive<f64> = 1800.0..=2200.0;

/// What a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Header,
    Data,
    Unclear,
}

/// What most cells of a column are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Numbers,
    Times,
    Words,
    Holes,
}

pub fn cell(row: &[String], column: usize) -> &str {
    row.get(column).map_or("", String::as_str)
}

pub fn is_whole(cell: &str) -> bool {
    let digits = cell.strip_prefix('-').unwrap_or(cell);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the values rise or fall at every step.
pub fn are_ordered(values: &[f64]) -> bool {
    values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)
}

/// Whether there are at least three values, in equal steps.
pub fn are_evenly_spaced(values: &[f64]) -> bool {
    let [first, second, _, ..] = *values else { return false };
    let step = second - first;
    step != 0.0 && values.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() <= 1e-6 * step.abs())
}

pub fn are_years(values: &[f64]) -> bool {
    !values.is_empty() && values.iter().all(|value| YEARS.contains(value) && value.fract() == 0.0)
}

/// Whether two names differ only in their digits, as S1 and S2 do.
pub fn are_numbered_alike(a: &str, b: &str) -> bool {
    let stem = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
    stem(a) != a && stem(a) == stem(b)
}

/// The rows below a row that may be a header.
pub struct Body<'a> {
    rows: &'a [Vec<String>],
    pub kinds: Vec<Kind>,
    options: &'a ReadOptions,
}

/// How much a row of numbers is like names, such as years or wavelengths, beside the rows below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Unlike,
    Possible,
    /// Enough if a word beside the numbers is like a name too.
    Likely,
    Sure,
}

impl<'a> Body<'a> {
    pub fn new(rows: &'a [Vec<String>], width: usize, options: &'a ReadOptions) -> Self {
        let kind = |column: usize| {
            let cells = rows.iter().map(|row| cell(row, column)).filter(|cell| !is_hole(cell)).take(EXAMPLES);
            let (words, numbers): (Vec<&str>, Vec<&str>) = cells.partition(|cell| is_word(cell, options));
            match words.first() {
                None if numbers.is_empty() => Kind::Holes,
                Some(word) if words.len() > numbers.len() && is_time(word) => Kind::Times,
                Some(_) if words.len() > numbers.len() => Kind::Words,
                _ => Kind::Numbers,
            }
        };
        Self { rows, kinds: (0..width).map(kind).collect(), options }
    }

    fn columns(&self, kind: Kind) -> impl Iterator<Item = usize> {
        (0..self.kinds.len()).filter(move |&column| self.kinds[column] == kind)
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.rows.iter().map(move |row| cell(row, column))
    }

    /// Whether a row's cell comes again in its column, other than in a copy of the row.
    fn recurs(&self, row: &[String], column: usize) -> bool {
        let own = cell(row, column);
        !own.is_empty() && self.rows.iter().any(|other| cell(other, column) == own && other != row)
    }

    /// The columns in which a row has a word that can only be a name: above numbers or times, and found nowhere else.
    pub fn named_by(&self, row: &[String]) -> Vec<usize> {
        let is_name = |&column: &usize| {
            let own = cell(row, column);
            let is_foreign = self.kinds[column] == Kind::Numbers || self.kinds[column] == Kind::Times && !is_time(own);
            is_foreign && is_word(own, self.options) && !self.recurs(row, column)
        };
        (0..self.kinds.len()).filter(is_name).collect()
    }

    /// Whether a row has a label like those below it.
    fn shares_a_label(&self, row: &[String]) -> bool {
        let is_alike = |column: usize| {
            self.recurs(row, column) || self.cells(column).any(|other| are_numbered_alike(cell(row, column), other))
        };
        self.columns(Kind::Times).any(|column| is_time(cell(row, column))) || self.columns(Kind::Words).any(is_alike)
    }

    fn likeness(&self, row: &[String], columns: &[usize]) -> Likeness {
        let numbers = |row: &[String]| -> Vec<f64> {
            let cells = columns.iter().filter_map(|&column| number_in(cell(row, column)));
            cells.filter(|value| !value.is_nan()).collect()
        };
        let values = numbers(row);
        if values.is_empty() || values.len() < columns.len() {
            return Likeness::Unlike;
        }
        let examples = &self.rows[..self.rows.len().min(EXAMPLES)];
        let below = || examples.iter().flat_map(|row| columns.iter().map(move |&column| cell(row, column)));
        let has_whole_numbers = columns.iter().all(|&column| is_whole(cell(row, column)));
        let is_written_apart = has_whole_numbers
            && 10 * below().filter(|cell| is_whole(cell)).count() < below().filter(|cell| !is_hole(cell)).count();
        let is_regular =
            |values: &[f64]| are_evenly_spaced(values) || values.len() >= RARELY_ORDERED && are_ordered(values);
        let stands_out =
            is_regular(&values) && 4 * examples.iter().filter(|row| is_regular(&numbers(row))).count() < examples.len();
        let is_count =
            has_whole_numbers && values.iter().zip(0..).all(|(&value, position)| value == f64::from(position));
        let is_calendar = has_whole_numbers
            && are_years(&values)
            && are_ordered(&values)
            && !examples.iter().any(|row| are_years(&numbers(row)));
        let is_varied = values.iter().any(|&value| value != values[0]);
        let largest_below = examples.iter().flat_map(|row| numbers(row)).fold(0.0, |most, value| value.abs().max(most));
        let towers =
            has_whole_numbers && is_varied && examples.len() > 2 && values.iter().all(|&own| own > 2.0 * largest_below);
        if is_count && (is_written_apart || stands_out && values.len() >= RARELY_ORDERED)
            || is_calendar && (is_written_apart || stands_out)
        {
            Likeness::Sure
        } else if is_calendar || is_written_apart && is_varied || stands_out && values.len() >= NEVER_ORDERED {
            Likeness::Likely
        } else if is_count || stands_out || towers {
            Likeness::Possible
        } else {
            Likeness::Unlike
        }
    }

    /// The verdict on a row with an empty first cell above a full column of numbers: a corner, or a hole.
    fn judge_corner(&self, row: &[String], numeric: &[usize]) -> Verdict {
        let margin: Vec<f64> = self.cells(0).filter_map(number_in).collect();
        let has_whole_margin = self.cells(0).all(is_whole);
        let likeness = self.likeness(row, numeric);
        if likeness >= Likeness::Likely
            || are_evenly_spaced(&margin) && (has_whole_margin || likeness > Likeness::Unlike)
        {
            Verdict::Header
        } else if likeness > Likeness::Unlike || has_whole_margin || are_ordered(&margin) {
            Verdict::Unclear
        } else {
            Verdict::Data
        }
    }

    /// Whether the row above these is their header.
    pub fn judge(&self, row: &[String], layout: Layout) -> Verdict {
        let has_word = row.iter().any(|own| is_word(own, self.options));
        let numeric: Vec<usize> =
            self.columns(Kind::Numbers).filter(|&column| number_in(cell(row, column)).is_some()).collect();
        let named = self.named_by(row);
        let shares_a_label = self.shares_a_label(row);
        if !named.is_empty() {
            // One word among measurements may be a note in place of a value.
            let values: Vec<f64> = numeric.iter().filter_map(|&column| number_in(cell(row, column))).collect();
            let is_clear = match layout {
                Layout::Long => !self.columns(Kind::Words).any(|column| self.recurs(row, column)) && values.len() <= 1,
                Layout::Wide => values.len() < named.len() && !shares_a_label || values.is_empty(),
            };
            let has_numbers_as_names =
                self.likeness(row, &numeric) > Likeness::Unlike || self.kinds[named[0]] == Kind::Times;
            return if is_clear || has_numbers_as_names { Verdict::Header } else { Verdict::Unclear };
        }
        if has_word && self.columns(Kind::Numbers).next().is_none() {
            return Verdict::Header;
        }
        if shares_a_label {
            return Verdict::Data;
        }
        if cell(row, 0).is_empty() && !self.rows.is_empty() && self.cells(0).all(|cell| !cell.is_empty()) {
            return if self.kinds[0] == Kind::Numbers { self.judge_corner(row, &numeric) } else { Verdict::Header };
        }
        let likeness = self.likeness(row, &numeric);
        match (layout, has_word, likeness) {
            (_, _, Likeness::Sure) | (_, true, Likeness::Likely) => Verdict::Header,
            (Layout::Long, true, Likeness::Possible) => Verdict::Unclear,
            (Layout::Long, ..) | (Layout::Wide, false, Likeness::Unlike) => Verdict::Data,
            (Layout::Wide, ..) => Verdict::Unclear,
        }
    }
}
