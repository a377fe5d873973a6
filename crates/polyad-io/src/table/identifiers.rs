//! Which columns of a wide table label its rows, and so are no measurements.

use foldhash::HashSet;
use polyad::Result;

use super::header::{are_evenly_spaced, are_numbered_alike, are_ordered, are_years, is_whole};
use super::numbers::{is_hole, is_word, number_in};
use super::sheet::Sheet;
use crate::ReadOptions;
use crate::time::is_time;

/// What `--modes` is given to say that no column holds labels.
const NONE: &str = "none";
/// Fewer cells than this show a pattern by chance too often.
const ENOUGH_CELLS: usize = 5;
/// The last word in the name of a column of whole numbers that are identifiers.
const IDENTIFIERS: [&str; 9] = ["id", "code", "no", "nr", "key", "index", "zip", "sku", "year"];
/// Whole names of columns whose numbers are usually labels, where they come before the measurements.
const MARGINS: [&str; 14] = [
    "store", "shop", "station", "site", "subject", "patient", "sample", "trial", "month", "week", "day", "hour",
    "time", "date",
];

/// The words of a name such as `store_id`, `storeId` or `Store ID`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(std::iter::once(' ').chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(letter);
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Whether the name ends as that of an identifier does. NO alone is nitric oxide.
fn names_an_identifier(name: &str) -> bool {
    name != "NO" && words_of(name).last().is_some_and(|word| IDENTIFIERS.contains(&word.as_str()))
}

fn numbers(sheet: &Sheet, column: usize) -> Vec<f64> {
    sheet.first_cells(column).filter_map(number_in).collect()
}

/// Whether a cell is a whole number, in whatever form: pandas writes 104.0 in a column of floats.
fn is_whole_number(cell: &str) -> bool {
    number_in(cell).is_some_and(|value| value.fract() == 0.0)
}

fn are_distinct(sheet: &Sheet, column: usize) -> bool {
    sheet.first_cells(column).collect::<HashSet<_>>().len() == sheet.top.len()
}

/// Whether a column holds no measurements, whatever its place: it has words, or has no name and comes first or is empty.
fn holds_text(sheet: &Sheet, column: usize, options: &ReadOptions) -> bool {
    let cells = sheet.first_cells(column);
    let words = cells.clone().filter(|cell| is_word(cell, options)).count();
    let is_margin = (0..=column).all(|own| sheet.is_unnamed(own)) || cells.clone().all(str::is_empty);
    words > 0 && 2 * words > cells.filter(|cell| !is_hole(cell)).count() || sheet.is_unnamed(column) && is_margin
}

/// Whether a column of samples is no feature: it holds text, or it numbers the rows.
pub fn labels_samples(sheet: &Sheet, column: usize, options: &ReadOptions) -> bool {
    let numbers_rows = || {
        let rises = column == 0 && sheet.top.len() >= ENOUGH_CELLS && numbers(sheet, column).is_sorted_by(|a, b| a < b);
        let is_id = words_of(&sheet.name(column)).last().is_some_and(|word| word == "id");
        (rises || is_id) && sheet.first_cells(column).all(is_whole) && are_distinct(sheet, column)
    };
    holds_text(sheet, column, options) || sheet.header.is_some() && numbers_rows()
}

/// Whether a column rises or falls in equal steps, as a time or a wavelength does, and the next one does not.
fn is_axis(sheet: &Sheet, column: usize) -> bool {
    let values = numbers(sheet, column);
    values.len() >= ENOUGH_CELLS && are_evenly_spaced(&values) && !are_evenly_spaced(&numbers(sheet, column + 1))
}

/// Whether the first column has another whole number in every row.
fn may_be_identifiers(sheet: &Sheet) -> bool {
    sheet.top.len() > 1 && sheet.first_cells(0).all(is_whole_number) && are_distinct(sheet, 0)
}

/// Whether the first column is unlike the others of a bare matrix: it is an axis, or its whole numbers are of their own kind.
fn stands_apart(sheet: &Sheet, width: usize) -> bool {
    let is_of_its_own_kind = || {
        let others: Vec<f64> =
            (1..width).flat_map(|column| numbers(sheet, column)).filter(|own| !own.is_nan()).collect();
        let least = numbers(sheet, 0).into_iter().fold(f64::INFINITY, f64::min);
        others.iter().any(|value| value.fract() != 0.0)
            || sheet.top.len() >= ENOUGH_CELLS && others.iter().all(|&value| value < least)
    };
    width > 1 && (is_axis(sheet, 0) || may_be_identifiers(sheet) && is_of_its_own_kind())
}

/// Whether a column of numbers, with only labels before it, labels the rows. `None` if that is not clear.
fn is_margin(sheet: &Sheet, column: usize, width: usize) -> Option<bool> {
    let name = sheet.name(column);
    let others: Vec<String> = (column + 1..width).map(|other| sheet.name(other)).collect();
    let is_coordinate = |name: &str| number_in(name).is_some() || is_time(name);
    let Some(next) = others.first() else { return Some(false) };
    if sheet.header.is_none() || is_coordinate(&name) || are_numbered_alike(&name, next) {
        return (sheet.header.is_some() || column > 0 || !stands_apart(sheet, width)).then_some(false);
    }
    let values = numbers(sheet, column);
    let are_whole = sheet.first_cells(column).all(is_whole_number);
    let is_ordered = values.len() >= ENOUGH_CELLS && are_ordered(&values);
    let has_leading_zero = |cell: &str| cell.len() > 1 && cell.starts_with('0') && is_whole(cell);
    if others.len() > 1 && others.iter().take(ENOUGH_CELLS).all(|other| is_coordinate(other))
        || MARGINS.contains(&name.to_lowercase().as_str()) && (are_whole || is_ordered)
        || are_whole && (sheet.first_cells(column).any(has_leading_zero) || is_ordered && are_years(&values))
    {
        return Some(true);
    }
    // A comment is the header of an array that NumPy wrote, and letters name columns of one kind.
    let is_array = sheet.is_named_by_comment || name.len() == 1 && others.iter().all(|other| other.len() == 1);
    match column {
        0 if is_array => (!stands_apart(sheet, width)).then_some(false),
        0 if is_ordered && sheet.first_cells(0).all(is_whole) && (values[0] < values[1] || is_axis(sheet, 0)) => {
            Some(true)
        }
        0 if is_axis(sheet, 0) || may_be_identifiers(sheet) => None,
        _ => Some(false),
    }
}

/// The columns, among the first `width`, that label the rows.
pub fn label_columns(sheet: &Sheet, width: usize, options: &ReadOptions) -> Result<Vec<usize>> {
    match &options.modes[..] {
        [] => {}
        [name] if name == NONE && sheet.column(name).is_err() => return Ok(Vec::new()),
        names => return names.iter().map(|name| sheet.column(name)).collect(),
    }
    let mut labels = Vec::new();
    for column in 0..width {
        let name = sheet.name(column);
        let ask = || {
            sheet.refuse(format!(
                "the first column may hold identifiers or values; give --modes '{name}' with any other columns of labels, or --modes {NONE}"
            ))
        };
        let has_identifiers = || {
            let mut cells = sheet.first_cells(column);
            names_an_identifier(&name) && cells.all(|cell| is_whole_number(cell) || is_hole(cell))
        };
        if holds_text(sheet, column, options)
            || has_identifiers()
            || labels.len() == column && is_margin(sheet, column, width).ok_or_else(ask)?
        {
            labels.push(column);
        }
    }
    Ok(labels)
}
