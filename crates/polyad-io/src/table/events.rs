//! Tables with a row for each event.

use polyad::Result;

use super::column::{Case, Column, Unsorted};
use super::long::{check_case, numbers_rows};
use super::numbers::Numbers;
use super::sheet::Sheet;
use crate::{Coding, EventModes, ReadOptions, SparseData};

/// The options by which the header is known: any column that the modes may name shows it.
pub fn naming_columns(options: &ReadOptions) -> ReadOptions {
    let parts = options.modes.iter().flat_map(|mode| mode.split(['+', ':']).map(str::to_owned));
    let names = parts.filter(|part| part.parse::<f64>().is_err()).chain(options.modes.clone());
    ReadOptions { modes: names.collect(), value: options.sum.clone(), ..options.clone() }
}

/// Counts the rows in each cell, or adds up one column.
pub fn read(sheet: &Sheet, options: &ReadOptions) -> Result<SparseData> {
    let names: Vec<String> = (0..sheet.width()).map(|column| sheet.name(column)).collect();
    let summed = options.sum.as_ref().map(|name| sheet.column(name)).transpose()?;
    let others = (0..names.len()).filter(|&column| Some(column) != summed && !numbers_rows(sheet, column));
    let asked = if options.modes.is_empty() {
        others.map(|column| names[column].clone()).collect()
    } else {
        options.modes.clone()
    };
    let modes = EventModes::new(&asked, &names).map_err(|cause| sheet.refuse(cause))?;
    let positions = modes.columns();
    let mut columns: Vec<Unsorted> = positions.iter().map(|_| Unsorted::default()).collect();
    let mut numbers = Numbers::new(options, sheet);
    let mut rows = 0;
    sheet.rows(|row| {
        for (column, &position) in columns.iter_mut().zip(&positions) {
            let cell = row.cell(position);
            column.push(if cell.is_empty() || options.missing.iter().any(|word| word == cell) { "NA" } else { cell });
        }
        rows += 1;
        let push = |column: usize| {
            numbers.push(&row, column).map_err(|cause| format!("in the column {}, {cause}", names[column]))
        };
        summed.map_or(Ok(()), push)
    })?;
    let values =
        if summed.is_some() { numbers.finish().map_err(|cause| sheet.refuse(cause))?.0 } else { vec![1.0; rows] };
    let sorted = |(column, position): (Unsorted, usize)| column.sorted(position, names[position].clone());
    let mut columns: Vec<Column> = columns.into_iter().zip(positions).map(sorted).collect();
    if options.case == Some(Case::Ignore) {
        columns.iter_mut().for_each(Column::ignore_case);
    }
    check_case(&columns, options).map_err(|cause| sheet.refuse(cause))?;
    let codings: Vec<Coding> = columns.into_iter().map(|Column { levels, rows, .. }| Coding { levels, rows }).collect();
    modes.tabulate(&codings, values).map_err(|cause| sheet.refuse(cause))
}
