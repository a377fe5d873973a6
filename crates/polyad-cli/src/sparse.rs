//! What `polyad decompose` writes for a sparse tensor. A table has a row for each entry, and not for each cell.

use std::path::Path;

use polyad::Result;
use polyad::model::Decomposition;
use polyad::tensor::{Absent, Sparse};
use polyad_io::{Coordinates, Labelling, SparseData, is_table, write_data, write_rows, write_sparse};

use crate::report::arrays::Names;

/// Writes a table of the entries that `is_kept` picks, with the model's estimate beside each value.
fn write_entries(path: &Path, model: &Decomposition, data: &Sparse, is_kept: impl Fn(usize) -> bool) -> Result<()> {
    let names = Names(&model.modes);
    let estimates = model.at(data.indices())?;
    let header: Vec<String> =
        (0..data.shape().len()).map(|mode| names.mode(mode)).chain(["value".into(), "estimate".into()]).collect();
    let row = |entry: usize| (names.levels(&data.index(entry)), vec![data.values()[entry], estimates[entry]]);
    write_rows(path, None, &header, (0..estimates.len()).filter(|&entry| is_kept(entry)).map(row))
}

pub fn write_restored(path: &Path, model: &Decomposition, data: &SparseData) -> Result<()> {
    if is_table(path) {
        return write_entries(path, model, &data.entries, |_| true);
    }
    let labelling = (!data.modes.is_empty()).then(|| Labelling::Coordinates(Coordinates::new(data.modes.clone())));
    write_data(path, model.to_tensor::<f64>()?.view(), labelling.as_ref())
}

pub fn write_outliers(path: &Path, model: &Decomposition, SparseData { entries, modes }: &SparseData) -> Result<()> {
    let flags = model.outliers_among(entries)?;
    if is_table(path) {
        return write_entries(path, model, entries, |entry| flags[entry]);
    }
    let ones = flags.into_iter().map(f64::from).collect();
    write_sparse(path, &Sparse::new(entries.shape().to_vec(), entries.indices().to_vec(), ones, Absent::Zero)?, modes)
}
