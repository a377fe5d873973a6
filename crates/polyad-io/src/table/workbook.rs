//! One sheet of a workbook as the text of a table.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Cell, Data, DataRef, Dimensions, ExcelDateTime, Range, Reader, Sheets, Xlsx, XlsxError};
use rust_xlsxwriter::utility::row_col_to_cell;

use super::numbers::number_in;
use super::text::Text;
use crate::{has_extension, some_of};

/// Stands before a number that is stored as text. Only such a one can have a decimal comma or marks of thousands.
pub const TEXT_MARK: char = '\u{1}';
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;

type Book = Sheets<BufReader<File>>;
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub fn is_workbook(path: &Path) -> bool {
    has_extension(path, &["xlsx", "xlsm", "xls", "ods"])
}

/// The cells of a sheet, and the place of the first formula that has no stored value.
struct Cells {
    range: Range<Data>,
    uncomputed: Option<(u32, u32)>,
}

fn cells_of_xlsx(book: &mut Xlsx<BufReader<File>>, name: &str) -> Outcome<Cells> {
    let (mut cells, mut uncomputed) = (Vec::new(), None);
    let mut reader = match book.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Ok(Cells { range: Range::empty(), uncomputed }),
        reader => reader?,
    };
    while let Some(cell) = reader.next_cell_with_formula_metadata()? {
        match cell.value {
            DataRef::Empty => uncomputed = uncomputed.or(cell.formula.map(|_| cell.pos)),
            value => cells.push(Cell::new(cell.pos, value.into())),
        }
    }
    Ok(Cells { range: Range::from_sparse(cells)?, uncomputed })
}

fn cells_of(book: &mut Book, name: &str) -> Outcome<Cells> {
    match book {
        Sheets::Xlsx(book) => cells_of_xlsx(book, name),
        other => Ok(Cells { range: other.worksheet_range(name)?, uncomputed: None }),
    }
}

/// Whether some label has an empty cell below it, within the table. Only then is the sheet read again for merged cells.
fn may_be_merged(range: &Range<Data>) -> bool {
    let has_gap = |(above, row): (&[Data], &[Data])| {
        let is_gap = |(column, (above, cell)): (usize, (&Data, &Data))| {
            *cell == Data::Empty && (matches!(above, Data::String(_)) || column == 0 && *above != Data::Empty)
        };
        above.iter().zip(row).enumerate().any(is_gap) && row.iter().any(|cell| *cell != Data::Empty)
    };
    range.rows().zip(range.rows().skip(1)).any(has_gap)
}

/// Repeats the value of each merged cell down its rows, as it is shown. pandas writes a `MultiIndex` so.
fn fill_down(book: &mut Book, name: &str, range: &mut Range<Data>) -> Outcome<()> {
    let merged = match book {
        Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(name)?,
        Sheets::Xls(book) => book.merge_cells_by_sheet_name(name)?,
        _ => Vec::new(),
    };
    let last_row = range.end().map_or(0, |(row, _)| row);
    for Dimensions { start, end } in merged {
        if let Some(value) = range.get_value(start).cloned() {
            (start.0 + 1..=end.0.min(last_row)).for_each(|row| range.set_value((row, start.1), value.clone()));
        }
    }
    Ok(())
}

fn clock(hours: u64, minutes: u64, seconds: u64, milliseconds: u64) -> String {
    let fraction = if milliseconds == 0 { String::new() } else { format!(".{milliseconds:03}") };
    format!("{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

fn time_text(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let total = (time.as_f64().abs() * MILLISECONDS_A_DAY).round() as u64;
        let sign = if time.as_f64() < 0.0 && total > 0 { "-" } else { "" };
        return format!("{sign}{}", clock(total / 3_600_000, total / 60_000 % 60, total / 1000 % 60, total % 1000));
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, milli) => {
            format!("{year}-{month:02}-{day:02} {}", clock(hour.into(), minute.into(), second.into(), milli.into()))
        }
    }
}

fn cell_text(cell: &Data) -> String {
    match cell {
        Data::DateTime(time) => time_text(time),
        Data::String(text) if text.contains(['.', ',']) && number_in(text.trim()).is_some() => {
            format!("{TEXT_MARK}{}", text.trim())
        }
        Data::String(text) => text.replace('\n', " "),
        other => other.to_string(),
    }
}

/// The sheet of this name, or the only one that holds anything, as CSV with a line for each row after the first `skip`.
pub fn read(path: &Path, name: Option<&str>, skip: usize) -> Outcome<Text> {
    let mut book = calamine::open_workbook_auto(path).map_err(|cause| format!("is not a whole workbook ({cause})"))?;
    let (names, mut filled) = (book.sheet_names(), Vec::new());
    for own in names.iter().filter(|own| name.is_none_or(|name| name == *own)) {
        let cells = cells_of(&mut book, own)?;
        if !cells.range.is_empty() || cells.uncomputed.is_some() {
            filled.push((own, cells));
        }
    }
    let [(name, Cells { range, uncomputed })] = &mut filled[..] else {
        return Err(format!("has the sheets {}; pick one that holds a table with --key", some_of(&names)).into());
    };
    if let Some((row, column)) = *uncomputed {
        let cell = row_col_to_cell(row, column as u16);
        let cause =
            format!("the formula in {cell} has no stored value; open the workbook in a spreadsheet and save it");
        return Err(cause.into());
    }
    if may_be_merged(range) {
        fill_down(&mut book, name, range)?;
    }
    let first_row = range.start().map_or(0, |(row, _)| row as usize);
    let mut writer = csv::Writer::from_writer(Vec::new());
    range
        .rows()
        .skip(skip.saturating_sub(first_row))
        .try_for_each(|row| writer.write_record(row.iter().map(cell_text)))?;
    let (body, first_line) = (String::from_utf8(writer.into_inner()?)?, (first_row.max(skip) as u64).saturating_add(1));
    Ok(Text { body, first_line, delimiter: b',', is_aligned: false, comment: None })
}
