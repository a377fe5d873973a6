//! The text of a table, and where in it the header and the rows are.

use std::path::{Path, PathBuf};

use calamine::{Data, Reader};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::StringRecord;
use polyad::{Error, Result};

use super::write::is_formula;
use crate::{has_extension, refused, some_of, unreadable};

/// The rows from which the layout is judged.
const SAMPLE: usize = 200;

pub fn is_workbook(path: &Path) -> bool {
    has_extension(path, &["xlsx", "xlsm", "xls", "ods"])
}

#[derive(Clone, Debug)]
pub struct Sheet {
    path: PathBuf,
    text: String,
    pub delimiter: u8,
    /// The first rows that are not empty, from the first that is no title, and the line of that one.
    pub top: Vec<Vec<String>>,
    start: u64,
    /// The name of each column; none if the first row is data.
    pub header: Option<Vec<String>>,
}

/// A row that is not empty.
pub struct Row<'a> {
    pub line: u64,
    record: &'a StringRecord,
}

impl<'a> Row<'a> {
    /// A cell, without the spaces round it or the apostrophe that keeps it from being a formula.
    pub fn cell(&self, column: usize) -> &'a str {
        let cell = self.record.get(column).unwrap_or_default().trim();
        cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
    }

    /// The columns up to the last that holds anything.
    fn width(&self) -> usize {
        (0..self.record.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

fn decoded(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let enough = bytes.len().min(encoding_rs::Encoding::ascii_valid_up_to(bytes) + (1 << 20));
    detector.feed(&bytes[..enough], enough == bytes.len());
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0.into_owned()
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The first delimiter that cuts about as many rows alike as any does. Commas may be decimal, so they come late.
///
/// The sniffing libraries take over a hundred columns for a wrong guess, and tables of features have more.
fn delimiter(text: &str, spaces: bool) -> u8 {
    let alike = |&delimiter: &u8| {
        let mut widths: Vec<usize> = reader(text, delimiter)
            .byte_records()
            .take(SAMPLE)
            .flatten()
            .map(|row| row.len())
            .filter(|&cells| cells > 1)
            .collect();
        widths.sort_unstable();
        (delimiter, widths.chunk_by(|a, b| a == b).map(<[usize]>::len).max().unwrap_or(0))
    };
    let tried: Vec<(u8, usize)> = b"\t;|, "[..4 + usize::from(spaces)].iter().map(alike).collect();
    let most = tried.iter().map(|&(_, rows)| rows).max().unwrap_or(0);
    tried.iter().find(|&&(_, rows)| rows > 0 && 4 * rows >= 3 * most).map_or(b',', |&(delimiter, _)| delimiter)
}

/// One sheet of a workbook as CSV, with a line for each of its rows.
fn workbook(path: &Path, name: Option<&str>) -> std::result::Result<String, Box<dyn std::error::Error>> {
    let mut book = calamine::open_workbook_auto(path).map_err(|cause| format!("is not a whole workbook ({cause})"))?;
    let (names, mut filled) = (book.sheet_names(), Vec::new());
    for own in names.iter().filter(|own| name.is_none_or(|name| name == *own)) {
        filled.extend(Some(book.worksheet_range(own)?).filter(|range| !range.is_empty()));
    }
    let [range] = &filled[..] else {
        return Err(format!("has the sheets {}; pick one that holds a table with --key", some_of(names)).into());
    };
    let text = |cell: &Data| match cell {
        Data::DateTime(time) => match time.to_ymd_hms_milli() {
            _ if time.is_duration() || time.as_f64() < 1.0 => {
                let seconds = (time.as_f64() * 86400.0).round() as u64;
                format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
            }
            (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string().replace('\n', " "),
    };
    let mut writer = csv::Writer::from_writer(vec![b'\n'; range.start().map_or(0, |(row, _)| row as usize)]);
    range.rows().try_for_each(|row| writer.write_record(row.iter().map(text)))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

impl Sheet {
    /// The table starts at its first row that is as wide as those below it.
    pub fn open(path: &Path, name: Option<&str>) -> Result<Self> {
        let (text, delimiter) = if is_workbook(path) {
            path.metadata().map_err(refused(path))?;
            (workbook(path, name).map_err(|cause| unreadable(path, cause))?, b',')
        } else {
            let text = decoded(&std::fs::read(path).map_err(refused(path))?);
            let delimiter = delimiter(&text, has_extension(path, &["txt"]));
            (text, delimiter)
        };
        // A space that does not break looks like any other, and would make a second label of one.
        let text = if text.contains('\u{a0}') { text.replace('\u{a0}', " ") } else { text };
        let mut sheet = Self { path: path.to_owned(), text, delimiter, top: Vec::new(), start: 0, header: None };
        let mut top: Vec<(u64, Vec<String>)> = Vec::new();
        sheet.scan(|row| {
            top.push((row.line, (0..row.width()).map(|column| row.cell(column).to_owned()).collect()));
            Ok(top.len() < SAMPLE)
        })?;
        let mut widths: Vec<usize> = top.iter().map(|(_, cells)| cells.len()).collect();
        widths.sort_unstable_by(|a, b| b.cmp(a));
        let usual = widths.get(1 + widths.len() / 20).or(widths.first()).ok_or_else(|| sheet.refuse("is empty"))?;
        top.drain(..top.iter().position(|(_, cells)| cells.len() >= *usual).unwrap_or(0));
        (sheet.start, sheet.top) = (top[0].0, top.into_iter().map(|(_, cells)| cells).collect());
        Ok(sheet)
    }

    /// Takes the first row for the names of the columns.
    pub fn take_header(&mut self) {
        (self.header, self.start) = (Some(self.top.remove(0)), self.start + 1);
    }

    /// Undoes [`Self::take_header`].
    pub fn put_back_header(&mut self) {
        if let Some(header) = self.header.take() {
            self.top.insert(0, header);
            self.start -= 1;
        }
    }

    /// Whether the last column is the one that marks the rows that a repair has filled. It holds neither labels nor values.
    pub fn has_marks(&self) -> bool {
        let is_mark = |cell: &str| ["true", "false"].iter().any(|mark| cell.eq_ignore_ascii_case(mark));
        let (names, last) = (self.header.as_ref().unwrap_or_else(|| &self.top[0]), self.width() - 1);
        last > 1
            && names.get(last).is_some_and(|name| name == super::timed::FILLED)
            && self.first_cells(last).skip(1).all(is_mark)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_ascii(&self) -> bool {
        self.text.is_ascii()
    }

    pub fn width(&self) -> usize {
        self.header.as_ref().map_or_else(|| self.top.iter().map(Vec::len).max().unwrap_or(0), Vec::len)
    }

    pub fn name(&self, column: usize) -> String {
        let name = self.header.as_ref().and_then(|header| header.get(column)).filter(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| format!("column {}", column + 1))
    }

    /// Whether the header leaves the column without a name, as pandas and R do their row numbers.
    pub fn is_unnamed(&self, column: usize) -> bool {
        self.header.as_ref().is_some_and(|header| header[column].is_empty())
    }

    /// The cells of a column in the first rows.
    pub fn first_cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.top.iter().map(move |cells| cells.get(column).map_or("", String::as_str))
    }

    /// The column of this name, in any case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let names: Vec<String> = (0..self.width()).map(|column| self.name(column)).collect();
        let position = names.iter().position(|own| own == name);
        let position =
            position.or_else(|| names.iter().position(|own| own.to_lowercase() == name.trim().to_lowercase()));
        position.ok_or_else(|| self.refuse(format!("has no column {name}; its columns are {}", some_of(names))))
    }

    pub fn refuse(&self, cause: impl ToString) -> Error {
        unreadable(&self.path, cause)
    }

    /// Hands `take` each row that is not empty, until it answers false.
    fn scan(&self, mut take: impl FnMut(Row) -> std::result::Result<bool, String>) -> Result<()> {
        let mut reader = reader(&self.text, self.delimiter);
        let (mut record, bytes, mut counted, mut line) = (StringRecord::new(), self.text.as_bytes(), 0, 1);
        while reader.read_record(&mut record).map_err(|cause| self.refuse(cause))? {
            // The reader's own count is of where it began to look, which is before any empty lines.
            let looked = record.position().map_or(0, |position| position.byte() as usize);
            let begins = looked + bytes[looked..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
            let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
            (line, counted) = (line + (counted..begins).filter(ends_line).count() as u64, begins);
            let row = Row { line, record: &record };
            if row.width() > 0 && !take(row).map_err(|cause| self.refuse(format!("line {line}: {cause}")))? {
                break;
            }
        }
        Ok(())
    }

    /// Hands `take` each row of data. A repeated header is none, nor is a note of one cell below the table.
    pub fn rows(&self, mut take: impl FnMut(Row) -> std::result::Result<(), String>) -> Result<()> {
        let (width, mut note, mut any) = (self.width(), None, false);
        let is_header = |row: &Row| {
            self.header.as_ref().is_some_and(|names| (0..width).all(|column| row.cell(column) == names[column]))
        };
        self.scan(|row| {
            if row.line < self.start || is_header(&row) {
                return Ok(true);
            }
            if row.record.len() == 1 && width > 1 || row.width() == 1 && width > 2 && row.cell(0).contains(' ') {
                note = note.or(Some(row.line));
                return Ok(true);
            }
            if let Some(line) = note {
                return Err(format!("the table goes on below line {line}, which has only one cell"));
            }
            if row.record.len() > width && row.width() > width {
                return Err(format!("it has {} cells, but the table has {width} columns", row.width()));
            }
            any = true;
            take(row).map(|()| true)
        })?;
        if any { Ok(()) } else { Err(self.refuse("has no row of data")) }
    }
}
