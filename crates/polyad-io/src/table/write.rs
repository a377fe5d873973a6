//! Writing tables, so that a spreadsheet takes each cell for what it is.

use std::io::{self, Write};
use std::path::Path;

use ndarray::{ArrayViewD, Dimension};
use polyad::Result;
use rust_xlsxwriter::Workbook;

use super::Table;
use super::numbers::Decimal;
use super::sheet::Row;
use super::timed::FILLED;
use crate::{Element, has_extension, write_file};

/// Whether a spreadsheet would run the cell.
pub fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !cell.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
}

/// Takes one row after another.
pub type Rows<'a> = &'a mut dyn FnMut(&[String]) -> io::Result<()>;

fn delimited(writer: &mut dyn Write, delimiter: u8, rows: impl FnOnce(Rows) -> io::Result<()>) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(writer);
    rows(&mut |row| {
        row.iter().try_for_each(|cell| {
            if is_formula(cell) { writer.write_field(format!("'{cell}")) } else { writer.write_field(cell) }
        })?;
        Ok(writer.write_record(None::<&[u8]>)?)
    })?;
    writer.flush()
}

/// A cell is a number only if it is written as that number would be, so 007 stays text.
fn workbook(writer: &mut dyn Write, rows: impl FnOnce(Rows) -> io::Result<()>) -> io::Result<()> {
    let (mut book, mut line) = (Workbook::new(), 0);
    let sheet = book.add_worksheet();
    rows(&mut |row| {
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let column = column.try_into().unwrap_or(u16::MAX);
            match cell
                .parse::<f64>()
                .ok()
                .filter(|&number| number.is_finite() && written(number, Decimal::Point) == *cell)
            {
                Some(number) => sheet.write_number(line, column, number),
                None => sheet.write_string(line, column, cell),
            }
            .map_err(|cause| io::Error::other(format!("{cause} Write a .csv file")))?;
        }
        line += 1;
        Ok(())
    })?;
    writer.write_all(&book.save_to_buffer().map_err(io::Error::other)?)
}

/// The shortest text that reads back as the number; none for NaN.
fn written(number: f64, decimal: Decimal) -> String {
    let text = match number.abs() {
        size if size.is_nan() => String::new(),
        0.0 | 1e-5..1e16 => number.to_string(),
        _ => format!("{number:e}"),
    };
    if decimal == Decimal::Comma { text.replace('.', ",") } else { text }
}

/// Single precision has fewer digits to show.
fn shown<T: Element>(value: T) -> f64 {
    if size_of::<T>() == 4 { format!("{value:?}").parse().unwrap_or(f64::NAN) } else { value.into() }
}

/// A text table is written as the one that it is `like`, for the program that saved that one.
fn decimal_of(path: &Path, like: Option<&Table>) -> Decimal {
    like.filter(|_| !has_extension(path, &["xlsx"])).map_or(Decimal::Point, |table| table.decimal)
}

fn write(path: &Path, like: Option<&Table>, rows: impl FnOnce(Rows) -> io::Result<()>) -> Result<()> {
    if has_extension(path, &["xlsx"]) {
        return write_file(path, |writer| workbook(writer, rows));
    }
    let semicolons = like.is_some_and(|table| table.sheet.delimiter() == b';' || table.decimal == Decimal::Comma);
    let delimiter = if has_extension(path, &["tsv"]) {
        b'\t'
    } else if semicolons {
        b';'
    } else {
        b','
    };
    write_file(path, |writer| {
        // Without this mark, Excel takes UTF-8 for its own code page.
        if like.is_some_and(|table| !table.sheet.is_ascii()) {
            writer.write_all("\u{feff}".as_bytes())?;
        }
        delimited(writer, delimiter, rows)
    })
}

/// Rows as CSV.
pub fn csv_text(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut text = Vec::new();
    delimited(&mut text, b',', |put| rows.into_iter().try_for_each(|row| put(&row)))
        .expect("rows of one length, into memory");
    text
}

/// Writes rows of labels and then numbers under a header, as .xlsx, .tsv or else CSV, in the manner of the table `like`.
///
/// # Errors
/// If the file cannot be written.
pub fn write_rows(
    path: &Path,
    like: Option<&Table>,
    header: &[String],
    rows: impl IntoIterator<Item = (Vec<String>, Vec<f64>)>,
) -> Result<()> {
    let decimal = decimal_of(path, like);
    write(path, like, |put| {
        put(header)?;
        rows.into_iter().try_for_each(|(mut cells, numbers)| {
            cells.extend(numbers.iter().map(|&number| written(number, decimal)));
            put(&cells)
        })
    })
}

/// Writes a row for each entry. Without `modes`, the labels are indices.
pub fn write_long<T: Element>(path: &Path, array: ArrayViewD<T>, modes: &[polyad::label::Mode]) -> Result<()> {
    let name = |mode: usize| modes.get(mode).map_or_else(|| format!("mode {mode}"), |own| own.name.clone());
    let label = |(mode, &index): (usize, &usize)| {
        modes.get(mode).map_or_else(|| index.to_string(), |own| own.levels[index].to_string())
    };
    let header: Vec<String> = (0..array.ndim()).map(name).chain(["value".into()]).collect();
    let rows = array
        .indexed_iter()
        .map(|(index, &value)| (index.slice().iter().enumerate().map(label).collect(), vec![shown(value)]));
    write_rows(path, None, &header, rows)
}

impl Table {
    /// The rows as they were, with the values of `array`, and a row for each entry that had none and is not NaN.
    ///
    /// A table with times that gains rows also gains a column, which marks the rows with a value that was missing.
    pub(crate) fn write<T: Element>(&self, path: &Path, array: ArrayViewD<T>) -> Result<()> {
        self.ensure_fits(array.shape(), path)?;
        let (array, decimal, habits) = (array.as_standard_layout(), decimal_of(path, Some(self)), self.habits()?);
        let (values, is_workbook) = (array.as_slice().expect("in standard layout"), has_extension(path, &["xlsx"]));
        let new_value = |entry: usize| {
            let rounded = self.like_its_neighbours(&habits, entry, shown(values[entry]), decimal);
            // A workbook takes a cell for a number only in its shortest form.
            let rounded =
                rounded.map(|text| text.parse().ok().filter(|_| is_workbook).map_or(text, |own| written(own, decimal)));
            rounded.unwrap_or_else(|| written(shown(values[entry]), decimal))
        };
        let mut is_new = vec![true; values.len()];
        self.entries.iter().for_each(|&entry| is_new[entry] = false);
        let mut order = self.row_order();
        order.retain(|&first| {
            !is_new[first] || values[first..][..self.values.len()].iter().any(|&value| !value.into().is_nan())
        });
        let marked = !self.times.is_empty() && order.len() > self.entries.len() && !self.sheet.has_marks();
        let marked = marked && self.sheet.header.is_some();
        write(path, Some(self), |put| {
            for header in self.sheet.header.iter() {
                put(&header.iter().cloned().chain(marked.then(|| FILLED.to_owned())).collect::<Vec<_>>())?;
            }
            let (mut order, mut originals) = (order.into_iter(), self.cells.chunks(self.values.len()));
            let mut put_new_rows = |put: Rows| -> io::Result<Option<usize>> {
                for first in order.by_ref() {
                    if !is_new[first] {
                        return Ok(Some(first));
                    }
                    self.put_new_row(&habits, first, new_value, marked, put)?;
                }
                Ok(None)
            };
            let mut cells = vec![String::new(); self.sheet.width() + usize::from(marked)];
            let mut put_row = |row: Row| {
                let first = put_new_rows(put)?.expect("each row is in the order");
                cells.iter_mut().enumerate().for_each(|(column, text)| row.cell(column).clone_into(text));
                let mut filled = false;
                for ((entry, &column), &original) in
                    (first..).zip(&self.values).zip(originals.next().unwrap_or_default())
                {
                    // A value that has not changed keeps its digits.
                    match self.decimal.parse(&cells[column]).filter(|_| shown(values[entry]) == original) {
                        _ if row.is_text(column) => cells[column] = written(shown(values[entry]), decimal),
                        Some(kept) if is_workbook => cells[column] = written(kept, decimal),
                        Some(_) => {}
                        None => cells[column] = new_value(entry),
                    }
                    filled |= original.is_nan() && !cells[column].is_empty();
                }
                cells.iter_mut().skip(self.sheet.width()).for_each(|mark| *mark = filled.to_string());
                put(&cells)
            };
            let mut failure = Ok(());
            let rows = self.sheet.rows(|row| {
                failure = put_row(row);
                failure.as_ref().map_err(ToString::to_string).copied()
            });
            failure.and(rows.map_err(io::Error::other))?;
            put_new_rows(put).map(drop)
        })
    }
}
