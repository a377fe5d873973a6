//! The rows of a table, and where among them the header and the data are.

use std::path::{Path, PathBuf};

use csv::StringRecord;
use polyad::{Error, Result};
use serde::Deserialize;

use super::column::composed;
use super::header::{Body, Verdict, cell};
use super::numbers::{is_hole, number_in};
use super::text::{SAMPLE, Text, decoded, reader};
use super::titles::{Place, Remarks, Start, find_start};
use super::workbook::{self, TEXT_MARK, is_workbook};
use super::write::is_formula;
use crate::{ReadOptions, has_extension, refused, some_of, unreadable};

/// How a table holds its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One in each row.
    Long,
    /// As a matrix.
    Wide,
}

/// What to do with the rows of a matrix that have only empty cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EmptyRows {
    /// They are spacing.
    Skip,
    /// They are rows in which every value is missing.
    Keep,
}

#[derive(Clone, Debug)]
pub struct Sheet {
    path: PathBuf,
    text: Text,
    is_workbook: bool,
    layout: Layout,
    pub keeps_empty_rows: bool,
    /// The first rows of the table that are not empty, and their lines.
    pub top: Vec<Vec<String>>,
    lines: Vec<u64>,
    /// The line from which the rows are data.
    start: u64,
    /// The rows above the table that were taken for titles.
    pub titles: usize,
    /// The name of each column; none if the first row is data.
    pub header: Option<Vec<String>>,
    pub is_named_by_comment: bool,
}

/// A row of a table.
pub struct Row<'a> {
    pub line: u64,
    record: &'a StringRecord,
    is_quoted: bool,
}

/// What was passed over among the rows of data and below them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passed {
    pub notes: usize,
    /// The first line that has only empty cells and lies between two rows, or between the header and a row.
    pub empty_row: Option<u64>,
}

impl<'a> Row<'a> {
    /// A cell, without the spaces round it or the apostrophe that keeps it from being a formula.
    pub fn cell(&self, column: usize) -> &'a str {
        let cell = self.record.get(column).unwrap_or_default().trim();
        match cell.strip_prefix(['\'', TEXT_MARK]) {
            Some(rest) if cell.starts_with(TEXT_MARK) || is_formula(rest) => rest,
            _ => cell,
        }
    }

    /// Whether a workbook stores the number in a cell as text.
    pub fn is_text(&self, column: usize) -> bool {
        self.record.get(column).is_some_and(|cell| cell.starts_with(TEXT_MARK))
    }

    /// The columns up to the last that holds anything. None in a rule: a row of dashes with an empty first cell.
    fn width(&self) -> usize {
        let is_blank = |cell: &str| cell.trim().is_empty();
        if self.record.get(0).is_some_and(is_blank) && self.record.iter().all(|cell| is_blank(cell) || cell == "-") {
            return 0;
        }
        (0..self.record.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

/// Whether a header has words, so that a row which is equal to it is a copy. One of numbers may be equal to a row of data.
fn has_words(names: &[String]) -> bool {
    names.iter().any(|name| !is_hole(name) && number_in(name).is_none())
}

impl Sheet {
    /// Opens a table and passes over its titles. It has a header only if that lies apart from the rows or is short.
    pub fn open(path: &Path, options: &ReadOptions, layout: Layout) -> Result<Self> {
        let skip = options.skip.unwrap_or(0);
        let mut text = if is_workbook(path) {
            path.metadata().map_err(refused(path))?;
            workbook::read(path, options.key.as_deref(), skip).map_err(|cause| unreadable(path, cause))?
        } else {
            Text::new(decoded(&std::fs::read(path).map_err(refused(path))?), skip, has_extension(path, &["txt", "dat"]))
        };
        // A space that does not break looks like any other, and would make a second label of one.
        if text.body.contains('\u{a0}') {
            text.body = text.body.replace('\u{a0}', " ");
        }
        let mut sheet = Self {
            path: path.to_owned(),
            text,
            is_workbook: is_workbook(path),
            layout,
            keeps_empty_rows: false,
            top: Vec::new(),
            lines: Vec::new(),
            start: 0,
            titles: 0,
            header: None,
            is_named_by_comment: false,
        };
        sheet.pass_titles(options)?;
        Ok(sheet)
    }

    fn pass_titles(&mut self, options: &ReadOptions) -> Result<()> {
        let (mut top, mut places) = (Vec::<Vec<String>>::new(), Vec::new());
        self.scan(|row| {
            if row.width() > 0 {
                top.push((0..row.width()).map(|column| row.cell(column).to_owned()).collect());
                places.push(Place { line: row.line, fields: row.record.len(), is_quoted: row.is_quoted });
            }
            Ok(top.len() < SAMPLE)
        })?;
        if top.is_empty() {
            return Err(self.refuse("is empty"));
        }
        let found = find_start(&top, &places, self.layout, options);
        let start = match found {
            Ok(start @ (Start::ShortHeader(0) | Start::ShiftedHeader(0))) => start,
            _ if options.skip.is_some() => Start::Row(0),
            found => found.map_err(|question| self.refuse(question))?,
        };
        let (Start::Row(first) | Start::ShortHeader(first) | Start::ShiftedHeader(first)) = start;
        self.titles = first;
        self.start = if first == 0 { 0 } else { places[first].line };
        self.top = top.split_off(first);
        self.lines = places[first..].iter().map(|place| place.line).collect();
        let width = self.width();
        let remarks = self.remarks();
        while self.top.len() > 1 {
            let last = first + self.top.len() - 1;
            let is_apart = places[last].line > places[last - 1].line + 1;
            let is_note =
                |row: &mut Vec<String>| row.len() == 1 && remarks.include(&row[0], places[last].fields, is_apart);
            if self.top.pop_if(is_note).is_none() {
                break;
            }
        }
        match start {
            Start::Row(_) => return Ok(()),
            Start::ShortHeader(_) => self.top[0].resize(width, String::new()),
            Start::ShiftedHeader(_) => self.top[0].insert(0, String::new()),
        }
        self.take_header();
        Ok(())
    }

    fn remarks(&self) -> Remarks {
        let first_column = Body::new(&self.top, 1, &ReadOptions::default()).kinds[0];
        Remarks { layout: self.layout, width: self.width(), first_column }
    }

    /// Takes the first row for the names of the columns, unless they have names already.
    pub fn take_header(&mut self) {
        if self.header.is_none() {
            let names = self.top.remove(0);
            self.start = self.lines.remove(0) + 1;
            self.top.retain(|row| *row != names || !has_words(&names));
            self.header = Some(names);
        }
    }

    /// Finds the names of the columns, if there are any: in the first row, or in the comment above it.
    ///
    /// # Errors
    /// If the first row could be a header or data, or no data follows the header.
    pub fn find_header(&mut self, options: &ReadOptions) -> Result<()> {
        if self.header.is_some() || options.header == Some(false) {
            return Ok(());
        }
        let first = &self.top[0];
        let width = self.width();
        let is_named = |name: &String| first.iter().any(|own| own.eq_ignore_ascii_case(name));
        let body = Body::new(&self.top[1..], width, options);
        let commented =
            self.text.names_in_comment(width).filter(|_| self.titles == 0 && body.named_by(first).is_empty());
        let verdict = if options.value.iter().chain(&options.modes).any(is_named) {
            Verdict::Header
        } else if commented.is_some() {
            self.header = commented;
            self.is_named_by_comment = true;
            return Ok(());
        } else if options.header == Some(true) {
            Verdict::Header
        } else {
            body.judge(first, self.layout)
        };
        match verdict {
            Verdict::Data => {}
            Verdict::Header => self.take_header(),
            Verdict::Unclear => {
                let (line, cells) = (self.lines[0], some_of(first.iter().take(4)));
                let question =
                    format!("line {line} ({cells}) may be a header or data; give --header yes or --header no");
                return Err(self.refuse(question));
            }
        }
        if self.top.is_empty() { Err(self.refuse("has no row of data")) } else { Ok(()) }
    }

    /// The line of the first row of data.
    pub fn first_line(&self) -> u64 {
        self.lines.first().copied().unwrap_or(self.start)
    }

    /// Whether the last column is the one that marks the rows that a repair has filled. It holds neither labels nor values.
    pub fn has_marks(&self) -> bool {
        let is_mark = |cell: &str| ["true", "false"].iter().any(|mark| cell.eq_ignore_ascii_case(mark));
        let last = self.width() - 1;
        last > 1 && self.name(last) == super::timed::FILLED && self.first_cells(last).all(is_mark)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn delimiter(&self) -> u8 {
        self.text.delimiter
    }

    pub fn is_workbook(&self) -> bool {
        self.is_workbook
    }

    pub fn is_ascii(&self) -> bool {
        self.text.body.is_ascii()
    }

    pub fn width(&self) -> usize {
        self.header.as_ref().map_or_else(|| self.top.iter().map(Vec::len).max().unwrap_or(0), Vec::len)
    }

    pub fn name(&self, column: usize) -> String {
        let name = self.header.as_ref().and_then(|header| header.get(column)).filter(|name| !name.is_empty());
        name.map_or_else(|| format!("column {}", column + 1), |name| composed(name))
    }

    /// Whether the header leaves the column without a name, as pandas and R do their row numbers.
    ///
    /// pandas calls such a column `Unnamed: 0` once it has read it.
    pub fn is_unnamed(&self, column: usize) -> bool {
        self.header.as_ref().is_some_and(|header| header[column].is_empty() || header[column].starts_with("Unnamed: "))
    }

    /// The cells of a column in the first rows.
    pub fn first_cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.top.iter().map(move |cells| cell(cells, column))
    }

    /// The column of this name, in any case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let (name, names): (_, Vec<String>) =
            (composed(name), (0..self.width()).map(|column| self.name(column)).collect());
        let position = names.iter().position(|own| *own == name);
        let position =
            position.or_else(|| names.iter().position(|own| own.to_lowercase() == name.trim().to_lowercase()));
        position.ok_or_else(|| self.refuse(format!("has no column {name}; its columns are {}", some_of(names))))
    }

    pub fn refuse(&self, cause: impl ToString) -> Error {
        unreadable(&self.path, cause)
    }

    /// Hands `take` each row, until it answers false.
    fn scan(&self, mut take: impl FnMut(Row) -> std::result::Result<bool, String>) -> Result<()> {
        let Text { body, delimiter, first_line, .. } = &self.text;
        let mut reader = reader(body, *delimiter);
        let (mut record, bytes, mut counted, mut line) = (StringRecord::new(), body.as_bytes(), 0, *first_line);
        while reader.read_record(&mut record).map_err(|cause| self.refuse(cause))? {
            // The reader's own count is of where it began to look, which is before any empty lines.
            let looked = record.position().map_or(0, |position| position.byte() as usize);
            let begins = looked + bytes[looked..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
            let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
            (line, counted) = (line + (counted..begins).filter(ends_line).count() as u64, begins);
            let row = Row { line, record: &record, is_quoted: bytes.get(begins) == Some(&b'"') };
            if !take(row).map_err(|cause| self.refuse(format!("line {line}: {cause}")))? {
                break;
            }
        }
        Ok(())
    }

    /// Hands `take` each row of data. A repeated header is none, nor is a note of one cell below the table.
    pub fn rows(&self, mut take: impl FnMut(Row) -> std::result::Result<(), String>) -> Result<Passed> {
        let width = self.width();
        let remarks = self.remarks();
        let words = self.header.as_ref().filter(|names| has_words(names));
        let is_header =
            |row: &Row| words.is_some_and(|names| (0..width).all(|column| row.cell(column) == names[column]));
        let mut passed = Passed::default();
        let mut note = None;
        let mut empty_row = None;
        let mut last_line = None;
        self.scan(|row| {
            let filled = row.width();
            if row.line < self.start || is_header(&row) {
                return Ok(true);
            }
            if filled == 0 && !(self.keeps_empty_rows && row.record.len() >= width && note.is_none()) {
                empty_row = empty_row.or(Some(row.line).filter(|_| row.record.len() >= width));
                return Ok(true);
            }
            let is_apart = last_line.is_some_and(|line| row.line > line + 1);
            if filled == 1 && remarks.include(row.cell(0), row.record.len(), is_apart) {
                (note, passed.notes) = (note.or(Some(row.line)), passed.notes + 1);
                return Ok(true);
            }
            if let Some(line) = note {
                return Err(format!("the table goes on below line {line}, which has only one cell"));
            }
            if filled > width || filled < width && self.text.is_aligned || row.record.len() == 1 && width > 1 {
                return Err(format!("it has {filled} cells, but the table has {width} columns"));
            }
            (passed.empty_row, last_line) = (passed.empty_row.or(empty_row), Some(row.line));
            take(row).map(|()| true)
        })?;
        if last_line.is_some() { Ok(passed) } else { Err(self.refuse("has no row of data")) }
    }
}
