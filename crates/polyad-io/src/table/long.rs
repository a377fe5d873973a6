//! Long tables: columns of labels, which become the modes, and a column of values.

use foldhash::{HashMap, HashSet};
use ndarray::ArrayD;
use polyad::Result;
use polyad::label::Mode;
use polyad::tensor::{Absent, Sparse};

use super::column::{Case, Column, Unsorted};
use super::crossing::{Coded, check_crossing, check_grid, check_numbered, determinants};
use super::numbers::{Numbers, is_word, number_in};
use super::sheet::Sheet;
use super::{ABSENT_FLAGS, Table};
use crate::sparse::from_lines;
use crate::time::{are_times, is_time, may_repeat};
use crate::{Loaded, ReadOptions, SparseData, Storage, check_absent};

const MOST_MODES: usize = 16;

/// Whether a column only numbers or names the rows: it has no name, and its cells are neither times nor few.
pub fn numbers_rows(sheet: &Sheet, column: usize) -> bool {
    let labels: HashSet<&str> = sheet.first_cells(column).collect();
    sheet.is_unnamed(column) && 2 * labels.len() > sheet.top.len() && !sheet.first_cells(column).take(1).any(is_time)
}

/// The columns that may hold labels, and that of the values.
fn lay_out(sheet: &Sheet, options: &ReadOptions) -> Result<(Vec<usize>, usize)> {
    let width = sheet.width() - usize::from(sheet.has_marks());
    let value = options.value.as_ref().map_or(Ok(width - 1), |name| sheet.column(name))?;
    let words = sheet.first_cells(value).filter(|cell| is_word(cell, options)).count();
    if words > 0 && options.value.is_none() && sheet.first_cells(value).all(|cell| number_in(cell).is_none()) {
        let name = sheet.name(value);
        return Err(
            sheet.refuse(format!("the last column, {name}, holds words; name the column of values with --value"))
        );
    }
    let mut labels = options.modes.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>>>()?;
    if labels.is_empty() {
        let empty = |column: usize| sheet.first_cells(column).all(str::is_empty);
        labels.extend((0..width).filter(|&column| column != value && !numbers_rows(sheet, column) && !empty(column)));
    }
    if let Some(twice) = (0..labels.len()).find(|&own| labels[own] == value || labels[..own].contains(&labels[own])) {
        return Err(
            sheet.refuse(format!("the column {} is named twice by --modes and --value", sheet.name(labels[twice])))
        );
    }
    if !(1..=MOST_MODES).contains(&labels.len()) {
        let count = labels.len();
        return Err(sheet.refuse(format!(
            "has {count} columns of labels, and a long table has 1 to {MOST_MODES}; give --wide if it is a matrix"
        )));
    }
    Ok((labels, value))
}

/// Whether the rows are a logger's: a new time in each, but for a repeated hour, and then several numbers. Those are all values.
fn is_log(columns: &[Column]) -> bool {
    let [times, others @ ..] = columns else { return false };
    let are_numbers = |column: &Column| {
        let words = column.texts().iter().filter(|cell| is_word(cell, &ReadOptions::default())).count();
        column.levels.len() > 1 && 2 * words < column.levels.len()
    };
    !others.is_empty()
        && times.levels.len() > 4
        && 100 * times.levels.len() >= 99 * times.rows.len()
        && are_times(&times.texts())
        && others.iter().all(are_numbers)
}

/// Gives a second label to each time of `mode` that a series has twice because the clocks went back.
fn part_repeated_hours(columns: &mut [Column], mode: usize) {
    if !is_time(&columns[mode].levels[0].to_string()) {
        return;
    }
    let early = |label: &str| [" 0", "T0", " 1:", " 2:", " 3:"].iter().any(|hour| label.contains(hour));
    let repeatable: Vec<bool> = columns[mode].texts().iter().map(|label| early(label) && may_repeat(label)).collect();
    let (mut seen, mut again) = (HashSet::default(), HashMap::default());
    for row in 0..columns[mode].rows.len() {
        let level = columns[mode].rows[row];
        if repeatable[level as usize] && !seen.insert(columns.iter().map(|own| own.rows[row]).collect::<Vec<_>>()) {
            let Column { levels, rows, .. } = &mut columns[mode];
            rows[row] = *again.entry(level).or_insert_with(|| {
                levels.push(levels[level as usize].clone());
                levels.len() as u32 - 1
            });
        }
    }
}

fn coded(columns: &[Column]) -> Vec<Coded<'_>> {
    columns.iter().map(Column::coded).collect()
}

/// Checks that every row has a label in each column, and that none is another in the wrong case.
fn check_labels(columns: &[Column], lines: &[u64], options: &ReadOptions) -> std::result::Result<(), String> {
    for column in columns {
        let name = &column.name;
        let empty = column.levels.iter().position(|level| *level == "".into());
        if let Some(row) = empty.and_then(|empty| column.rows.iter().position(|&level| level as usize == empty)) {
            let advice = if options.modes.is_empty() { "; if it is no mode, name the others with --modes" } else { "" };
            return Err(format!("line {}: the column {name} has no label{advice}", lines[row]));
        }
    }
    check_case(columns, options)
}

/// Checks that no label is another in the wrong case, unless the options say what to do.
pub fn check_case(columns: &[Column], options: &ReadOptions) -> std::result::Result<(), String> {
    let all = coded(columns);
    for (mode, column) in columns.iter().enumerate() {
        let name = &column.name;
        let others: Vec<&Coded> = all[..mode].iter().chain(&all[mode + 1..]).collect();
        if let Some([a, b]) = options.case.is_none().then(|| column.slip_of_case(&others)).flatten() {
            return Err(format!(
                "in the column {name}, {a} and {b} differ only in case; give --case ignore if they are one label, or --case keep"
            ));
        }
    }
    Ok(())
}

fn names_and_shape(columns: &[Column]) -> (Vec<String>, Vec<usize>) {
    columns.iter().map(|own| (own.name.clone(), own.levels.len())).unzip()
}

/// The columns that are modes. Unless the options name them, those that another determines are only carried along.
fn modes_among(
    mut columns: Vec<Column>,
    lines: &[u64],
    options: &ReadOptions,
    storage: Storage,
) -> std::result::Result<Vec<Column>, String> {
    if options.case == Some(Case::Ignore) {
        columns.iter_mut().for_each(Column::ignore_case);
    }
    if options.modes.is_empty() {
        let mut determinants = determinants(&coded(&columns)).into_iter();
        columns.retain(|_| determinants.next().flatten().is_none());
    }
    check_labels(&columns, lines, options)?;
    let (names, shape) = names_and_shape(&columns);
    (if storage == Storage::Dense { check_grid } else { check_numbered })(&names, &shape, lines.len())
        .map_err(|cause| format!("{cause}; name the columns of labels with --modes, or give --wide for a matrix"))?;
    if options.modes.is_empty() {
        let advice = "give --wide for a matrix, or name the columns of labels, as in --modes";
        check_crossing(&coded(&columns), advice).map_err(|cause| cause.to_string())?;
    }
    Ok(columns)
}

/// Whether a table of so many rows is better kept as a list of them.
fn stays_sparse(columns: &[Column], rows: usize, options: &ReadOptions, storage: Storage) -> bool {
    let (names, shape) = names_and_shape(columns);
    match storage {
        _ if options.absent == Some(Absent::Zero) => true,
        Storage::Dense => false,
        Storage::DenseIfPractical => check_grid(&names, &shape, rows).is_err(),
        Storage::Smaller => !Sparse::suits_an_array(&shape, rows, Absent::Missing),
    }
}

/// The rows as a list of entries.
fn listed(
    columns: Vec<Column>,
    cells: Vec<f64>,
    lines: &[u64],
    options: &ReadOptions,
) -> std::result::Result<SparseData, String> {
    let shape = names_and_shape(&columns).1;
    if options.absent.is_none() {
        check_absent(&cells, cells.len(), &shape, ABSENT_FLAGS).map_err(|cause| cause.to_string())?;
    }
    let absent = options.absent.unwrap_or(Absent::Missing);
    let (modes, indices): (_, Vec<_>) =
        columns.into_iter().map(|own| (Mode { name: own.name, levels: own.levels }, own.rows)).unzip();
    let entries = match options.average {
        true => Sparse::averaging(shape, indices, cells, absent).map_err(|cause| cause.to_string())?,
        false => from_lines(shape, indices, cells, absent, |row| lines[row])?,
    };
    Ok(SparseData { entries, modes })
}

pub fn read(sheet: Sheet, options: &ReadOptions, storage: Storage) -> Result<Loaded> {
    let (labels, value) = lay_out(&sheet, options)?;
    let mut columns: Vec<Unsorted> = labels.iter().map(|_| Unsorted::default()).collect();
    let (mut numbers, mut lines) = (Numbers::new(options, &sheet), Vec::new());
    let passed = sheet.rows(|row| {
        columns.iter_mut().zip(&labels).for_each(|(column, &position)| column.push(row.cell(position)));
        lines.push(row.line);
        numbers.push(&row, value).map_err(|cause| format!("in the column {}, {cause}", sheet.name(value)))
    })?;
    let (cells, decimal) = numbers.finish().map_err(|cause| sheet.refuse(cause))?;
    let sorted = |(column, position): (Unsorted, usize)| column.sorted(position, sheet.name(position));
    let columns: Vec<Column> = columns.into_iter().zip(labels).map(sorted).collect();
    if options.modes.is_empty() && options.value.is_none() && is_log(&columns) {
        return super::wide::read(sheet, options).map(Loaded::from);
    }
    let mut columns = modes_among(columns, &lines, options, storage).map_err(|cause| sheet.refuse(cause))?;
    if !options.average && options.absent != Some(Absent::Zero) {
        (0..columns.len()).for_each(|mode| part_repeated_hours(&mut columns, mode));
    }
    if stays_sparse(&columns, lines.len(), options, storage) {
        return listed(columns, cells, &lines, options).map(Loaded::Sparse).map_err(|cause| sheet.refuse(cause));
    }

    let (labels, shape): (Vec<usize>, Vec<usize>) = columns.iter().map(|own| (own.position, own.levels.len())).unzip();
    let (mut entries, mut modes) = (vec![0; cells.len()], Vec::new());
    for Column { name, levels, rows, .. } in columns {
        entries.iter_mut().zip(rows).for_each(|(entry, place)| *entry = *entry * levels.len() + place as usize);
        modes.push(Mode { name, levels });
    }
    let mut tensor = ArrayD::from_elem(shape, f64::NAN);
    let values = tensor.as_slice_mut().expect("just made");
    let (mut taken, mut counts) = (vec![false; values.len()], HashMap::<usize, f64>::default());
    for (row, (&entry, &cell)) in entries.iter().zip(&cells).enumerate() {
        if std::mem::replace(&mut taken[entry], true) && !options.average {
            let earlier = entries.iter().position(|&other| other == entry).expect("it was taken");
            return Err(sheet.refuse(format!(
                "lines {} and {} have the same labels; give --average to take their mean",
                lines[earlier], lines[row]
            )));
        }
        if values[entry].is_nan() {
            values[entry] = cell;
        } else if !cell.is_nan() {
            values[entry] +=
                (cell - values[entry]) / *counts.entry(entry).and_modify(|count| *count += 1.0).or_insert(2.0);
        }
    }
    // A row that went into a mean stays as it is unless that mean is replaced.
    let cells =
        entries.iter().zip(cells).map(|(&entry, cell)| if cell.is_nan() { cell } else { values[entry] }).collect();
    Ok(Loaded::from((
        tensor,
        Table {
            sheet,
            modes,
            labels,
            values: vec![value],
            wide: false,
            times: Vec::new(),
            entries,
            cells,
            decimal,
            notes: passed.notes,
            has_unstated_absences: options.absent.is_none(),
        },
    )))
}
