//! Long tables: columns of labels, which become the modes, and a column of values.

use foldhash::{HashMap, HashSet};
use ndarray::ArrayD;
use polyad::Result;
use polyad::label::{Factor, Label, Mode};

use super::Table;
use super::numbers::{Numbers, is_word, number_in};
use super::sheet::Sheet;
use crate::ReadOptions;
use crate::memory::fits;
use crate::time::{are_times, may_repeat};

const MOST_MODES: usize = 16;
/// A large tensor may have so many entries for each row of its table.
const SPARSEST: u64 = 1000;

/// The distinct labels of a column, as they come, and which each row has.
#[derive(Default)]
struct Column {
    known: HashMap<String, u32>,
    rows: Vec<u32>,
}

impl Column {
    fn push(&mut self, label: &str) {
        let next = self.known.len() as u32;
        self.rows.push(match self.known.get(label) {
            Some(&known) => known,
            None => *self.known.entry(label.to_owned()).or_insert(next),
        });
    }

    /// The labels in order, which is by value if all are numbers, and each row's place among them.
    fn sorted(self) -> (Vec<Label>, Vec<u32>) {
        let (labels, codes): (Vec<String>, Vec<u32>) = self.known.into_iter().unzip();
        let Factor { levels, samples, .. } = Factor::new("", labels);
        let mut order: Vec<usize> = (0..levels.len()).collect();
        if let Some(numbers) = levels.iter().map(|level| number_in(&level.to_string())).collect::<Option<Vec<f64>>>() {
            order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        }
        let (mut ranks, mut places) = (vec![0; order.len()], vec![0; order.len()]);
        order.iter().enumerate().for_each(|(rank, &level)| ranks[level] = rank as u32);
        codes.iter().zip(samples).for_each(|(&code, level)| places[code as usize] = ranks[level]);
        (
            order.iter().map(|&level| levels[level].clone()).collect(),
            self.rows.iter().map(|&code| places[code as usize]).collect(),
        )
    }
}

/// The columns of the labels, and that of the values.
fn lay_out(sheet: &mut Sheet, options: &ReadOptions) -> Result<(Vec<usize>, usize)> {
    let first = &sheet.top[0];
    let named =
        options.value.iter().chain(&options.modes).any(|name| first.iter().any(|own| own.eq_ignore_ascii_case(name)));
    if named || first.last().is_some_and(|last| is_word(last, options)) {
        sheet.take_header();
    }
    if sheet.top.is_empty() {
        return Err(sheet.refuse("has no row of data"));
    }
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
        labels.extend((0..width).filter(|&column| column != value && !sheet.is_unnamed(column) && !empty(column)));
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

/// Checks, before the tensor is made, that no column of labels in a long table is one of row numbers or measurements.
///
/// # Errors
/// If the tensor would be too large for memory, or have next to nothing observed. The message names the longest mode.
pub fn check_grid(names: &[String], shape: &[usize], rows: usize) -> Result<()> {
    let entries = shape.iter().fold(1u64, |product, &size| product.saturating_mul(size as u64));
    let Some((name, &longest)) = names.iter().zip(shape).rev().max_by_key(|(_, size)| **size) else { return Ok(()) };
    let numbered = longest == rows && rows > 4 && entries > rows as u64;
    if numbered || entries > (1 << 24).max(SPARSEST * rows as u64) || !fits(shape, 8) {
        return Err(polyad::Error::Invalid(format!(
            "the column {name} has {longest} labels in {rows} rows, so the tensor would have shape {shape:?}, which is too large or too empty"
        )));
    }
    Ok(())
}

fn texts(levels: &[Label]) -> Vec<String> {
    levels.iter().map(Label::to_string).collect()
}

/// Whether the rows are a logger's: a new time in each, but for a repeated hour, and then several numbers. Those are all values.
fn is_log(columns: &[(Vec<Label>, Vec<u32>)]) -> bool {
    let [(times, rows), others @ ..] = columns else { return false };
    let are_numbers = |(levels, _): &(Vec<Label>, _)| {
        levels.len() > 1 && texts(levels).iter().all(|cell| !is_word(cell, &ReadOptions::default()))
    };
    !others.is_empty()
        && times.len() > 4
        && 100 * times.len() >= 99 * rows.len()
        && are_times(&texts(times))
        && others.iter().all(are_numbers)
}

/// Gives a second label to each time of `mode` that a series has twice because the clocks went back.
fn part_repeated_hours(columns: &mut [(Vec<Label>, Vec<u32>)], mode: usize) {
    let levels = &columns[mode].0;
    if !are_times(&texts(&levels[..1])) {
        return;
    }
    let early = |label: &str| [" 0", "T0", " 1:", " 2:", " 3:"].iter().any(|hour| label.contains(hour));
    let repeatable: Vec<bool> = texts(levels).iter().map(|label| early(label) && may_repeat(label)).collect();
    let (mut seen, mut again) = (HashSet::default(), HashMap::default());
    for row in 0..columns[mode].1.len() {
        let level = columns[mode].1[row];
        if repeatable[level as usize] && !seen.insert(columns.iter().map(|(_, rows)| rows[row]).collect::<Vec<_>>()) {
            let (levels, rows) = &mut columns[mode];
            rows[row] = *again.entry(level).or_insert_with(|| {
                levels.push(levels[level as usize].clone());
                levels.len() as u32 - 1
            });
        }
    }
}

pub fn read(mut sheet: Sheet, options: &ReadOptions) -> Result<(ArrayD<f64>, Table)> {
    let (labels, value) = lay_out(&mut sheet, options)?;
    let mut columns: Vec<Column> = labels.iter().map(|_| Column::default()).collect();
    let (mut numbers, mut lines) = (Numbers::new(options, sheet.delimiter), Vec::new());
    let mut unlabelled = None;
    sheet.rows(|row| {
        for (column, &position) in columns.iter_mut().zip(&labels) {
            match row.cell(position) {
                "" => {
                    unlabelled.get_or_insert((row.line, position));
                    column.push("");
                }
                label => column.push(label),
            }
        }
        lines.push(row.line);
        numbers.push(row.cell(value), row.line).map_err(|cause| format!("in the column {}, {cause}", sheet.name(value)))
    })?;
    let (cells, decimal) = numbers.finish().map_err(|cause| sheet.refuse(cause))?;
    let mut columns: Vec<(Vec<Label>, Vec<u32>)> = columns.into_iter().map(Column::sorted).collect();
    if options.modes.is_empty() && options.value.is_none() && is_log(&columns) {
        sheet.put_back_header();
        return super::wide::read(sheet, options);
    }
    if let Some((line, column)) = unlabelled {
        return Err(sheet.refuse(format!("line {line}: the column {} has no label", sheet.name(column))));
    }
    let shape = |columns: &[(Vec<Label>, _)]| columns.iter().map(|(levels, _)| levels.len()).collect::<Vec<_>>();
    let names: Vec<String> = labels.iter().map(|&column| sheet.name(column)).collect();
    check_grid(&names, &shape(&columns), cells.len()).map_err(|cause| {
        sheet.refuse(format!("{cause}; name the columns of labels with --modes, or give --wide for a matrix"))
    })?;
    if !options.average {
        (0..columns.len()).for_each(|mode| part_repeated_hours(&mut columns, mode));
    }

    let (shape, mut entries, mut modes) = (shape(&columns), vec![0; cells.len()], Vec::new());
    for ((levels, places), name) in columns.into_iter().zip(names) {
        entries.iter_mut().zip(places).for_each(|(entry, place)| *entry = *entry * levels.len() + place as usize);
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
    Ok((
        tensor,
        Table { sheet, modes, labels, values: vec![value], wide: false, times: Vec::new(), entries, cells, decimal },
    ))
}
