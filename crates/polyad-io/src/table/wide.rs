//! Wide tables: a matrix, with names above it and labels beside it.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use ndarray::{Array2, ArrayD, Axis};
use polyad::label::{Factor, Label, Mode};
use polyad::{Error, Result};

use super::Table;
use super::numbers::{Decimal, Numbers, is_word};
use super::sheet::Sheet;
use crate::ReadOptions;

struct Wide {
    matrix: Array2<f64>,
    decimal: Decimal,
    /// The columns of the values, and the other ones with their cells.
    values: Vec<usize>,
    labels: Vec<(usize, Vec<String>)>,
}

/// The first row is a header if it has a word, an empty corner, or the numbers 0, 1, 2… as pandas writes them.
fn find_header(sheet: &mut Sheet, options: &ReadOptions) {
    let (first, below) = (&sheet.top[0], &sheet.top[1..]);
    let counted = first.len() > 1 && first.iter().enumerate().all(|(column, cell)| *cell == column.to_string());
    let corner = first[0].is_empty() && below.iter().all(|cells| !cells[0].is_empty());
    if counted || corner || first.iter().any(|cell| is_word(cell, options)) {
        sheet.take_header();
    }
}

/// Whether a column labels the rows: most of it is words, it has no name, or it comes first and counts upwards.
fn labels_rows(sheet: &Sheet, column: usize, options: &ReadOptions) -> bool {
    let (cells, rows) = (sheet.first_cells(column), sheet.top.len());
    let counts = cells
        .clone()
        .map(str::parse)
        .collect::<std::result::Result<Vec<i64>, _>>()
        .is_ok_and(|numbers| numbers.is_sorted_by(|a, b| a < b));
    let words =
        2 * cells.clone().filter(|cell| is_word(cell, options)).count() > cells.filter(|cell| !cell.is_empty()).count();
    words || sheet.is_unnamed(column) || column == 0 && sheet.header.is_some() && rows > 4 && counts
}

fn matrix(sheet: &Sheet, labels: Vec<usize>, options: &ReadOptions) -> Result<Wide> {
    let values: Vec<usize> =
        (0..sheet.width() - usize::from(sheet.has_marks())).filter(|column| !labels.contains(column)).collect();
    if values.is_empty() {
        return Err(sheet.refuse("has no column of numbers"));
    }
    let mut labels: Vec<_> = labels.into_iter().map(|column| (column, Vec::new())).collect();
    let mut numbers = Numbers::new(options, sheet.delimiter);
    sheet.rows(|row| {
        labels.iter_mut().for_each(|(column, cells)| cells.push(row.cell(*column).to_owned()));
        values.iter().try_for_each(|&column| {
            numbers
                .push(row.cell(column), row.line)
                .map_err(|cause| format!("in the column {}, {cause}", sheet.name(column)))
        })
    })?;
    let (cells, decimal) = numbers.finish().map_err(|cause| sheet.refuse(cause))?;
    let matrix = Array2::from_shape_vec((cells.len() / values.len(), values.len()), cells).expect("whole rows");
    Ok(Wide { matrix, decimal, values, labels })
}

pub fn read(mut sheet: Sheet, options: &ReadOptions) -> Result<(ArrayD<f64>, Table)> {
    if options.value.is_some() || options.average {
        return Err(sheet.refuse("--value and --average are for a long table, not a wide one"));
    }
    find_header(&mut sheet, options);
    let labels = match &options.modes[..] {
        [] => (0..sheet.width() - usize::from(sheet.has_marks()))
            .filter(|&column| labels_rows(&sheet, column, options))
            .collect(),
        names => names.iter().map(|name| sheet.column(name)).collect::<Result<_>>()?,
    };
    let Wide { matrix, decimal, values, labels } = matrix(&sheet, labels, options)?;
    let of_row =
        |row: usize| match labels.iter().map(|(_, cells)| cells[row].as_str()).collect::<Vec<_>>().join(" ").trim() {
            "" => Label::Integer(row as i64),
            text => text.into(),
        };
    let name = labels
        .iter()
        .find(|(column, _)| !sheet.is_unnamed(*column))
        .map_or("row".into(), |(column, _)| sheet.name(*column));
    let modes = vec![
        Mode { name, levels: (0..matrix.nrows()).map(of_row).collect() },
        Mode { name: "column".into(), levels: values.iter().map(|&column| sheet.name(column).into()).collect() },
    ];
    let (cells, labels) = (matrix.iter().copied().collect(), labels.into_iter().map(|(column, _)| column).collect());
    let entries = (0..matrix.len()).step_by(matrix.ncols()).collect();
    Ok((
        matrix.into_dyn(),
        Table { sheet, modes, labels, values, wide: true, times: Vec::new(), entries, cells, decimal },
    ))
}

/// A table with one row for each sample.
#[derive(Clone, Debug)]
pub struct Samples {
    /// Samples × features.
    pub features: Array2<f64>,
    /// The columns of labels.
    pub factors: Vec<Factor>,
    /// The name of each feature; none unless the table gives each its own.
    pub columns: Vec<String>,
}

impl Samples {
    /// The features that have these names, in their order. If either side has no names, all, as they stand.
    ///
    /// # Errors
    /// If one is absent.
    pub fn matched(self, wanted: &[String]) -> Result<Array2<f64>> {
        if wanted.is_empty() || self.columns.is_empty() {
            return Ok(self.features);
        }
        let places: HashMap<String, usize> = self.columns.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let place = |name: &String| {
            places.get(&name.to_lowercase()).copied().ok_or_else(|| {
                Error::Invalid(format!(
                    "the model needs the feature {name}, and the table has no such column of numbers"
                ))
            })
        };
        Ok(self.features.select(Axis(1), &wanted.iter().map(place).collect::<Result<Vec<_>>>()?))
    }
}

/// Reads a table of features. The factors are the columns that `options.modes` names or, if it names none, those of words
/// in which a label repeats. Columns of names or row numbers are left out, as are any that `ignored` names.
///
/// # Errors
/// If the file cannot be read, a feature is not a number, or a sample has no label.
pub fn read_samples(path: &Path, options: &ReadOptions, ignored: &[&str]) -> Result<Samples> {
    let mut sheet = Sheet::open(path, options.key.as_deref())?;
    find_header(&mut sheet, options);
    let named = options.modes.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>>>()?;
    let ignored: Vec<usize> = ignored.iter().filter_map(|name| sheet.column(name).ok()).collect();
    let others = (0..sheet.width())
        .filter(|own| !named.contains(own) && (ignored.contains(own) || labels_rows(&sheet, *own, options)));
    let Wide { matrix, labels, values, .. } = matrix(&sheet, named.iter().copied().chain(others).collect(), options)?;
    let mut factors = Vec::new();
    for (column, cells) in labels.into_iter().filter(|(column, _)| !ignored.contains(column)) {
        let (gap, factor) = (cells.iter().position(String::is_empty), Factor::new(&sheet.name(column), cells));
        if named.contains(&column)
            || named.is_empty() && factor.levels.len() < matrix.nrows() && !sheet.is_unnamed(column)
        {
            gap.map_or(Ok(()), |row| {
                Err(sheet.refuse(format!("sample {} has no label in the column {}", row + 1, factor.name)))
            })?;
            factors.push(factor);
        }
    }
    let mut columns: Vec<String> = values.iter().map(|&column| sheet.name(column)).collect();
    let distinct: HashSet<String> = columns.iter().map(|name| name.to_lowercase()).collect();
    if sheet.header.is_none() || distinct.len() < columns.len() || values.iter().any(|&column| sheet.is_unnamed(column))
    {
        columns.clear();
    }
    Ok(Samples { features: matrix, factors, columns })
}
