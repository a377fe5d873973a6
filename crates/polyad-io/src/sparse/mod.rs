//! Sparse tensors in files: lists of coordinates, long tables and tables of events.

mod coordinate_file;
mod events;

use std::path::Path;

pub use coordinate_file::is_coordinate_file;
pub(crate) use coordinate_file::read as read_coordinate_file;
pub use events::{Coding, EventModes};
use polyad::label::Mode;
use polyad::tensor::{Absent, Sparse};
use polyad::{Error, Result};

use crate::memory::fits;
use crate::{AnyArray, Coordinates, Data, Labelling, is_table, unreadable, write_data, write_rows};

/// Whole numbers may be counts if this share of the cells is absent, or the second share if the least of them is 1.
const MOSTLY_ABSENT: f64 = 0.5;
const OFTEN_ABSENT: f64 = 0.1;

/// A sparse tensor with its labels.
#[derive(Clone, Debug)]
pub struct SparseData {
    /// The entries.
    pub entries: Sparse,
    /// The name and the labels of each mode; none unless the file has labels.
    pub modes: Vec<Mode>,
}

impl SparseData {
    /// The same as a dense array.
    ///
    /// # Errors
    /// If that does not fit in memory.
    pub fn to_dense(&self) -> Result<Data> {
        let shape = self.entries.shape();
        if !fits(shape, size_of::<f64>()) {
            return Err(Error::Invalid(format!(
                "the dense array would have shape {shape:?}, which does not fit in memory"
            )));
        }
        let labelling = (!self.modes.is_empty()).then(|| Labelling::Coordinates(Coordinates::new(self.modes.clone())));
        Ok(Data { labelling, ..AnyArray::F64(self.entries.to_dense()?).into() })
    }
}

/// Checks that a long table, which has so many rows with such values, is not one whose absent rows could well be zeros.
///
/// # Errors
/// If the values are positive whole numbers and many cells have no row. The message offers the two `choices`.
pub fn check_absent(values: &[f64], rows: usize, shape: &[usize], choices: [&str; 2]) -> Result<()> {
    let absent = 1.0 - shape.iter().fold(rows as f64, |share, &size| share / size as f64);
    let observed = || values.iter().filter(|value| !value.is_nan());
    let often = if observed().any(|&value| value == 1.0) { OFTEN_ABSENT } else { MOSTLY_ABSENT };
    if absent <= often || observed().next().is_none() || !observed().all(|&value| value > 0.0 && value.fract() == 0.0) {
        return Ok(());
    }
    let [zero, missing] = choices;
    Err(Error::Invalid(format!(
        "the values are positive whole numbers, and {}% of the combinations of labels have no row. If they are counts, \
         those are zero: give {zero}. If they are ratings or measurements, those are missing: give {missing}",
        (100.0 * absent).floor()
    )))
}

/// Writes the entries as .tns, .mtx or a long table, or the dense array in any other format of [`write_data`].
///
/// # Errors
/// If the format cannot hold the tensor, or the file cannot be written.
pub fn write_sparse(path: &Path, entries: &Sparse, modes: &[Mode]) -> Result<()> {
    if is_coordinate_file(path) {
        return coordinate_file::write(path, entries);
    }
    if is_table(path) {
        let name = |mode: usize| modes.get(mode).map_or_else(|| format!("mode {mode}"), |own| own.name.clone());
        let label = |(mode, index): (usize, usize)| {
            modes.get(mode).map_or_else(|| index.to_string(), |own| own.levels[index].to_string())
        };
        let header: Vec<String> = (0..entries.shape().len()).map(name).chain(["value".into()]).collect();
        let row = |(entry, &value)| (entries.index(entry).into_iter().enumerate().map(label).collect(), vec![value]);
        return write_rows(path, None, &header, entries.values().iter().enumerate().map(row));
    }
    let data = SparseData { entries: entries.clone(), modes: modes.to_vec() }
        .to_dense()
        .map_err(|cause| unreadable(path, cause))?;
    write_data(path, data.values.cast::<f64>().view(), data.labelling.as_ref())
}

/// [`Sparse::new`] for entries that came from these lines of a file.
pub(crate) fn from_lines(
    shape: Vec<usize>,
    indices: Vec<Vec<u32>>,
    values: Vec<f64>,
    absent: Absent,
    line: impl Fn(usize) -> u64,
) -> std::result::Result<Sparse, String> {
    Sparse::new(shape, indices, values, absent).map_err(|cause| match cause {
        Error::Repeated { entries: [a, b], .. } => {
            format!(
                "lines {} and {} are for the same cell; give --absent zero to add them, or for a table --average",
                line(a),
                line(b)
            )
        }
        other => other.to_string(),
    })
}
