//! Tables: CSV, TSV and workbooks.

mod column;
mod crossing;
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
pub use crossing::{Coded, check_crossing, check_grid, determinants};
pub use labels::read_labels;
pub use landmarks::read_landmarks;
use ndarray::ArrayD;
pub use numbers::Decimal;
pub(crate) use numbers::number_in;
use polyad::Result;
use polyad::label::Mode;
pub use sheet::EmptyRows;
use sheet::{Layout, Sheet};
pub use wide::{Samples, read_samples};
pub(crate) use write::write_long;
pub use write::{csv_text, write_rows};

use crate::{ReadOptions, has_extension, some_of};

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
}

impl Table {
    pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<(ArrayD<f64>, Self)> {
        let mut sheet = Sheet::open(path, options, if options.wide { Layout::Wide } else { Layout::Long })?;
        sheet.find_header(options)?;
        if options.wide { wide::read(sheet, options) } else { long::read(sheet, options) }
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
