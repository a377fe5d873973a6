//! Labels from a file of their own: for the pictures of a folder, or for the samples of an array.

use std::collections::HashMap;
use std::path::Path;

use ndarray::{ArrayD, Axis};
use ndarray_npy::read_npy;
use polyad::Result;
use polyad::label::{Factor, Label};

use super::column::composed;
use super::sheet::{Layout, Row, Sheet};
use crate::array::npy::read_text;
use crate::{Listing, ReadOptions, has_extension, is_array, is_picture, read_array, unreadable};

/// A table in which each row names a picture, and the column that does.
pub fn of_pictures(path: &Path) -> Result<(Sheet, usize)> {
    let mut sheet = Sheet::open(path, &ReadOptions::default(), Layout::Long)?;
    let names_picture = |cells: &Vec<String>| cells.iter().position(|cell| is_picture(Path::new(cell)));
    let column = sheet.top.iter().find_map(names_picture);
    let column =
        column.ok_or_else(|| sheet.refuse("no row names a picture; each needs a file name with its extension"))?;
    if names_picture(&sheet.top[0]).is_none() {
        sheet.take_header();
    }
    Ok((sheet, column))
}

impl Listing {
    /// Hands `take` each row, and keeps just the pictures that the rows name, in their order.
    pub(super) fn follow(
        &mut self,
        sheet: &Sheet,
        column: usize,
        mut take: impl FnMut(&Row) -> std::result::Result<(), String>,
    ) -> Result<()> {
        // A picture goes by its path below the folder, by its whole path, or by its name if no other has that.
        let mut known: HashMap<&Path, Option<usize>> = HashMap::new();
        for (picture, path) in self.paths.iter().enumerate() {
            known
                .entry(path.file_name().unwrap_or_default().as_ref())
                .and_modify(|one| *one = None)
                .or_insert(Some(picture));
        }
        known.extend(
            self.paths
                .iter()
                .enumerate()
                .flat_map(|(picture, path)| [path, self.inside(path)].map(|path| (path, Some(picture)))),
        );
        let (mut lines, mut paths) = (vec![None; self.paths.len()], Vec::new());
        sheet.rows(|row| {
            let file = row.cell(column).replace('\\', "/");
            let picture = known
                .get(Path::new(file.trim_start_matches("./")))
                .ok_or_else(|| format!("the folder has no picture {file}"))?;
            let picture =
                picture.ok_or_else(|| format!("several pictures are called {file}; give its path below the folder"))?;
            lines[picture]
                .replace(row.line)
                .map_or(Ok(()), |earlier| Err(format!("{file} is also on line {earlier}")))?;
            paths.push(self.paths[picture].clone());
            take(&row)
        })?;
        (self.unlabelled, self.paths) = (self.paths.len() - paths.len(), paths);
        Ok(())
    }

    /// Reads each picture's labels from a table of file names with a column for each factor. Pictures with no row are dropped.
    ///
    /// # Errors
    /// If a row names no picture of the folder or one that another names, or lacks a label.
    pub fn label_by_table(&mut self, path: &Path) -> Result<Vec<Factor>> {
        let (sheet, files) = of_pictures(path)?;
        let mut columns = Columns::new(&sheet, Some(files))?;
        self.follow(&sheet, files, |row| columns.push(row))?;
        Ok(columns.factors())
    }
}

/// Whether a cell stands for a missing label. NA does not, since it is also North America and Namibia.
pub fn is_no_class(cell: &str) -> bool {
    ["", "nan", "NaN", "<NA>", "#N/A"].contains(&cell)
}

/// The columns of labels in a table, and their cells.
struct Columns(Vec<(usize, String, Vec<String>)>);

impl Columns {
    fn new(sheet: &Sheet, except: Option<usize>) -> Result<Self> {
        let used = |&column: &usize| {
            Some(column) != except && !sheet.is_unnamed(column) && !sheet.first_cells(column).all(str::is_empty)
        };
        let columns: Vec<usize> = (0..sheet.width()).filter(used).collect();
        let name = |column: usize| {
            if sheet.header.is_none() && columns.len() == 1 { "class".into() } else { sheet.name(column) }
        };
        let all: Vec<_> = columns.iter().map(|&column| (column, name(column), Vec::new())).collect();
        if all.is_empty() { Err(sheet.refuse("has no column of labels")) } else { Ok(Self(all)) }
    }

    fn push(&mut self, row: &Row) -> std::result::Result<(), String> {
        self.0.iter_mut().try_for_each(|(column, name, cells)| {
            cells.push(composed(row.cell(*column)));
            if is_no_class(row.cell(*column)) { Err(format!("the column {name} has no label")) } else { Ok(()) }
        })
    }

    fn factors(self) -> Vec<Factor> {
        self.0.into_iter().map(|(_, name, cells)| Factor::new(&name, cells)).collect()
    }
}

/// From here on, doubles no longer tell whole numbers apart.
const FIRST_INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The labels of a .npy file of 64-bit integers.
fn long_integers(path: &Path) -> Option<ArrayD<Label>> {
    let unsigned = |value: u64| i64::try_from(value).map_or_else(|_| value.to_string().into(), Label::Integer);
    let signed = read_npy(path).map(|values: ArrayD<i64>| values.mapv(Label::Integer));
    signed.or_else(|_| read_npy(path).map(|values: ArrayD<u64>| values.mapv(unsigned))).ok()
}

fn labels_in(path: &Path, key: Option<&str>) -> Result<ArrayD<Label>> {
    let is_npy = has_extension(path, &["npy"]);
    if is_npy && let Some(text) = read_text(path)? {
        return Ok(text.mapv(Label::Text));
    }
    let values = read_array(path, key)?.cast::<f64>();
    if let Some(large) = values.iter().find(|value| value.is_finite() && value.abs() >= FIRST_INEXACT) {
        let cause =
            format!("has labels as large as {large:e}; to tell them apart, give them as integers in .npy or .csv");
        return is_npy.then(|| long_integers(path)).flatten().ok_or_else(|| unreadable(path, cause));
    }
    Ok(values.mapv(|value| if value.fract() == 0.0 { Label::Integer(value as i64) } else { Label::Number(value) }))
}

fn of_array(path: &Path, key: Option<&str>, samples: usize) -> Result<Vec<Factor>> {
    let labels = labels_in(path, key)?;
    let of_column = |(number, column): (usize, ndarray::ArrayViewD<Label>)| {
        Factor::new(&format!("factor {number}"), column.iter().cloned())
    };
    match *labels.shape() {
        _ if labels.len() == samples => Ok(vec![Factor::new("class", labels)]),
        [rows, _] if rows == samples => Ok(labels.axis_iter(Axis(1)).enumerate().map(of_column).collect()),
        _ => {
            Err(unreadable(path, format!("has labels of shape {:?}, but there are {samples} samples", labels.shape())))
        }
    }
}

/// Reads the labels of so many samples, one row for each, from an array or a table. One row more is the header.
///
/// # Errors
/// If the file cannot be read, or has another number of rows.
pub fn read_labels(path: &Path, key: Option<&str>, samples: usize) -> Result<Vec<Factor>> {
    if is_array(path) {
        return of_array(path, key, samples);
    }
    let (mut sheet, mut rows) = (Sheet::open(path, &ReadOptions::default(), Layout::Long)?, 0);
    sheet.rows(|_| {
        rows += 1;
        Ok(())
    })?;
    if rows == samples + 1 && sheet.header.is_none() {
        sheet.take_header();
    } else if rows != samples {
        return Err(sheet.refuse(format!("has {rows} rows, but there are {samples} samples")));
    }
    let mut columns = Columns::new(&sheet, None)?;
    sheet.rows(|row| columns.push(&row))?;
    // Names or numbers of the samples tell nothing apart.
    let (factors, names): (Vec<_>, Vec<_>) =
        columns.factors().into_iter().partition(|factor| factor.levels.len() < samples);
    Ok(if factors.is_empty() { names } else { factors })
}
