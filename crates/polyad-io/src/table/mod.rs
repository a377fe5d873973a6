//! Tables: CSV, TSV and workbooks.

mod labels;
mod landmarks;
mod long;
mod numbers;
mod sheet;
mod timed;
mod wide;
mod write;

use std::path::Path;

pub use labels::read_labels;
pub use landmarks::read_landmarks;
pub use long::check_grid;
use ndarray::ArrayD;
pub use numbers::Decimal;
pub(crate) use numbers::number_in;
use polyad::Result;
use polyad::label::Mode;
use sheet::Sheet;
pub use wide::{Samples, read_samples};
pub(crate) use write::write_long;
pub use write::{csv_text, write_rows};

use crate::{ReadOptions, has_extension};

/// Whether the extension is that of a table.
pub fn is_table(path: &Path) -> bool {
    has_extension(path, &["csv", "tsv", "tab", "txt"]) || sheet::is_workbook(path)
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
}

impl Table {
    pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<(ArrayD<f64>, Self)> {
        let sheet = Sheet::open(path, options.key.as_deref())?;
        if options.wide { wide::read(sheet, options) } else { long::read(sheet, options) }
    }

    /// The name and the labels of each mode.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }
}
