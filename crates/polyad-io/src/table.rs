//! Delimited text as rows of cells.

use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use polyad::Result;

use crate::{refused, unreadable};

/// A row that is not empty, and the line that it starts on.
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

/// The rows of a CSV or TSV file in any encoding, with the spaces round each cell taken off.
pub fn read_rows(path: &Path) -> Result<Vec<Row>> {
    let bytes = std::fs::read(path).map_err(refused(path))?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes, true);
    let text = detector.guess(None, Utf8Detection::Allow).decode(&bytes).0;
    let dialect =
        csv_nose::Sniffer::new().sniff_bytes(text.as_bytes()).map_err(|cause| unreadable(path, cause))?.dialect;
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(dialect.delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let row = |record: csv::StringRecord| Row {
        line: record.position().map_or(0, csv::Position::line),
        cells: record.iter().map(str::to_owned).collect(),
    };
    let rows = reader.from_reader(text.as_bytes()).into_records().map(|record| record.map(row));
    let rows = rows.collect::<csv::Result<Vec<Row>>>().map_err(|cause| unreadable(path, cause))?;
    Ok(rows.into_iter().filter(|row| row.cells.iter().any(|cell| !cell.is_empty())).collect())
}

/// The number in a cell, with a decimal point or comma; NaN if it is empty or says that it is missing.
pub fn number(cell: &str) -> Option<f64> {
    if ["", "NA", "N/A", "#N/A", "NULL", "-"].iter().any(|missing| cell.eq_ignore_ascii_case(missing)) {
        return Some(f64::NAN);
    }
    cell.replace(',', ".").replace('−', "-").parse().ok().filter(|value: &f64| !value.is_infinite())
}

/// Whether the comma of a number could part thousands as well as decimals, as in `1,234`.
pub fn is_ambiguous(cell: &str) -> bool {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches('-').split_once(',').is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3 && digits(whole) && digits(rest)
    })
}
