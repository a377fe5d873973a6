//! Tables: CSV, TSV and workbooks.

mod column;
mod crossing;
mod events;
mod header;
mod identifiers;
mod labels;
mod landmarks;
mod long;
mod numbers;
mod sheet;
mod text;
mod timed;
mod titles;
mod wide;
mod workbook;
mod write;

use std::path::Path;

pub use column::Case;
pub use crossing::{Coded, check_crossing, check_grid, check_numbered, determinants};
pub use labels::read_labels;
pub use landmarks::read_landmarks;
use ndarray::ArrayD;
pub use numbers::Decimal;
pub(crate) use numbers::{is_hole, number_in, numbers_in};
use polyad::Result;
use polyad::label::Mode;
pub use sheet::EmptyRows;
use sheet::{Layout, Sheet};
pub(crate) use text::decoded;
pub use wide::{Samples, read_samples};
pub(crate) use write::write_long;
pub use write::{csv_text, write_rows};

use crate::{AnyArray, Data, Labelling, Loaded, ReadOptions, Storage, check_absent, has_extension, some_of};

/// How the command line says what absent rows stand for.
const ABSENT_FLAGS: [&str; 2] = ["--absent zero", "--absent missing"];

/// Whether the extension is that of a table.
pub fn is_table(path: &Path) -> bool {
    has_extension(path, &["csv", "tsv", "tab", "txt", "dat"]) || workbook::is_workbook(path)
}

/// A table that an array was read from: its labels, and all that is needed to write another like it.
#[derive(Clone, Debug)]
pub struct Table {
    sheet: Sheet,
    modes: Vec<Mode>,
    /// The columns of the labels, and of the values.
    labels: Vec<usize>,
    values: Vec<usize>,
    wide: bool,
    /// The modes whose labels are times on their grid.
    times: Vec<usize>,
    /// For each row, the position in the array of its first value. A wide table's others follow that.
    entries: Vec<usize>,
    /// What each value cell holds.
    cells: Vec<f64>,
    decimal: Decimal,
    /// The notes below the table.
    notes: usize,
    /// Whether it is long, and the options did not say what its absent rows stand for.
    has_unstated_absences: bool,
}

impl From<(ArrayD<f64>, Table)> for Loaded {
    fn from((values, table): (ArrayD<f64>, Table)) -> Self {
        Self::Dense(Data { labelling: Some(Labelling::Table(table.into())), ..AnyArray::F64(values).into() })
    }
}

impl Table {
    pub(crate) fn read(path: &Path, options: &ReadOptions, storage: Storage) -> Result<Loaded> {
        let mut sheet = Sheet::open(path, options, if options.wide { Layout::Wide } else { Layout::Long })?;
        if options.counts_events() {
            sheet.find_header(&events::naming_columns(options))?;
            return events::read(&sheet, options).map(Loaded::Sparse);
        }
        sheet.find_header(options)?;
        if options.wide { wide::read(sheet, options).map(Loaded::from) } else { long::read(sheet, options, storage) }
    }

    /// For a long table whose absent rows were not explained, the position in the array of each row that it has.
    pub fn listed_cells(&self) -> Option<&[usize]> {
        self.has_unstated_absences.then_some(&self.entries)
    }

    /// [`check_absent`], unless the options said what absent rows stand for.
    ///
    /// # Errors
    /// If they could well be zeros.
    pub fn check_absent(&self) -> Result<()> {
        let shape: Vec<usize> = self.modes.iter().map(|mode| mode.levels.len()).collect();
        let check = |_| {
            check_absent(&self.cells, self.cells.len(), &shape, ABSENT_FLAGS).map_err(|cause| self.sheet.refuse(cause))
        };
        self.listed_cells().map_or(Ok(()), check)
    }

    /// The name and the labels of each mode.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// What the columns and the lines were taken for, beyond the modes: one phrase for each decision.
    pub fn decisions(&self) -> Vec<String> {
        let names = |columns: &[usize]| some_of(columns.iter().map(|&column| self.sheet.name(column)));
        let is_carried = |column: &usize| !self.labels.contains(column) && !self.values.contains(column);
        let carried: Vec<usize> =
            if self.wide { Vec::new() } else { (0..self.sheet.width()).filter(is_carried).collect() };
        let passed = self.sheet.titles + self.notes;
        let phrases = [
            self.sheet.header.is_none().then(|| "no header".to_owned()),
            (!self.wide).then(|| format!("values from {}", names(&self.values))),
            (self.wide && !self.labels.is_empty()).then(|| format!("rows labelled by {}", names(&self.labels))),
            (self.wide && self.labels.is_empty()).then(|| "values in every column".to_owned()),
            (!carried.is_empty()).then(|| format!("{} carried along", names(&carried))),
            (passed > 0).then(|| format!("titles and notes passed over: {passed}")),
        ];
        phrases.into_iter().flatten().collect()
    }
}
