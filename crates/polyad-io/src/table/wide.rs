//! Wide tables: a matrix, with names above it and labels beside it.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use ndarray::{Array2, ArrayD, Axis};
use polyad::label::{Factor, Label, Mode};
use polyad::{Error, Result};

use super::Table;
use super::column::composed;
use super::header::cell;
use super::identifiers::{label_columns, labels_samples};
use super::labels::is_no_class;
use super::numbers::{Decimal, Numbers, is_word};
use super::sheet::{EmptyRows, Layout, Passed, Sheet};
use crate::ReadOptions;

struct Wide {
    matrix: Array2<f64>,
    decimal: Decimal,
    /// The columns of the values, and the other ones with their cells.
    values: Vec<usize>,
    labels: Vec<(usize, Vec<String>)>,
    passed: Passed,
}

/// Whether the first row below the header is a second one: the names repeat, and it crosses them with its own cells.
fn has_second_header(sheet: &Sheet, values: &[usize]) -> bool {
    let Some(header) = &sheet.header else { return false };
    let pairs: HashSet<(&str, &str)> =
        values.iter().map(|&own| (cell(header, own), cell(&sheet.top[0], own))).collect();
    let (names, cells): (HashSet<&str>, HashSet<&str>) = pairs.iter().copied().unzip();
    names.len() > 1 && cells.len() > 1 && pairs.len() == values.len() && names.len() * cells.len() == values.len()
}

fn matrix(sheet: &Sheet, labels: Vec<usize>, options: &ReadOptions) -> Result<Wide> {
    let values: Vec<usize> =
        (0..sheet.width() - usize::from(sheet.has_marks())).filter(|column| !labels.contains(column)).collect();
    if values.is_empty() {
        return Err(sheet.refuse("has no column of numbers"));
    }
    if has_second_header(sheet, &values) && options.header.is_none() {
        let line = sheet.first_line();
        return Err(sheet.refuse(format!(
            "line {line} may be a second row of names; give --skip {} to take it for the header, or --header yes if it is data",
            line - 1
        )));
    }
    let mut labels: Vec<_> = labels.into_iter().map(|column| (column, Vec::new())).collect();
    let mut numbers = Numbers::new(options, sheet);
    let passed = sheet.rows(|row| {
        labels.iter_mut().for_each(|(column, cells)| cells.push(composed(row.cell(*column))));
        values.iter().try_for_each(|&column| {
            numbers.push(&row, column).map_err(|cause| {
                let may_label = column == 0 && sheet.header.is_some() && is_word(row.cell(column), options);
                let advice = if may_label { ", and if the column holds labels, with --modes" } else { "" };
                format!("in the column {}, {cause}{advice}", sheet.name(column))
            })
        })
    })?;
    let (cells, decimal) = numbers.finish().map_err(|cause| sheet.refuse(cause))?;
    let matrix = Array2::from_shape_vec((cells.len() / values.len(), values.len()), cells).expect("whole rows");
    Ok(Wide { matrix, decimal, values, labels, passed })
}

pub fn read(mut sheet: Sheet, options: &ReadOptions) -> Result<(ArrayD<f64>, Table)> {
    if options.value.is_some() || options.average {
        return Err(sheet.refuse("--value and --average are for a long table, not a wide one"));
    }
    let labels = label_columns(&sheet, sheet.width() - usize::from(sheet.has_marks()), options)?;
    sheet.keeps_empty_rows = options.empty_rows == Some(EmptyRows::Keep);
    let Wide { matrix, decimal, values, labels, passed } = matrix(&sheet, labels, options)?;
    // Where rows have labels, one without is no row. Where they have only their places, dropping one moves all others.
    if let Some(line) = passed.empty_row.filter(|_| labels.is_empty() && options.empty_rows.is_none()) {
        return Err(sheet.refuse(format!(
            "line {line} has only empty cells; give --empty-rows keep if its values are missing, or --empty-rows skip"
        )));
    }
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
        Table {
            sheet,
            modes,
            labels,
            values,
            wide: true,
            times: Vec::new(),
            entries,
            cells,
            decimal,
            notes: passed.notes,
            has_unstated_absences: false,
        },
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
    let mut sheet = Sheet::open(path, options, Layout::Wide)?;
    sheet.find_header(options)?;
    let named = options.modes.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>>>()?;
    let ignored: Vec<usize> = ignored.iter().filter_map(|name| sheet.column(name).ok()).collect();
    let others = (0..sheet.width())
        .filter(|own| !named.contains(own) && (ignored.contains(own) || labels_samples(&sheet, *own, options)));
    let Wide { matrix, labels, values, .. } = matrix(&sheet, named.iter().copied().chain(others).collect(), options)?;
    let mut factors = Vec::new();
    for (column, cells) in labels.into_iter().filter(|(column, _)| !ignored.contains(column)) {
        let (gap, factor) = (cells.iter().position(|cell| is_no_class(cell)), Factor::new(&sheet.name(column), cells));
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
