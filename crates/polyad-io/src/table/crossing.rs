//! Which columns of labels in a long table are crossed with each other, and so are modes.
//!
//! A column that is not would multiply the tensor's size with combinations that cannot occur.

use foldhash::HashMap;
use polyad::{Error, Result};

use crate::memory::fits;

/// A large tensor may have so many entries for each row of its table.
const SPARSEST: u64 = 1000;
/// Columns are suspect if, were they crossed, so many pairs of rows should differ in them alone, and next to none do.
const EXPECTED_PAIRS: f64 = 3.0;
/// "Next to none" is this share of those that are expected, which leaves room for a few duplicate rows.
const STRAY_PAIRS: f64 = 0.01;

/// A column of labels, as the position of each row's label among the distinct ones.
#[derive(Clone, Copy, Debug)]
pub struct Coded<'a> {
    /// The name of the column.
    pub name: &'a str,
    /// The number of distinct labels.
    pub levels: usize,
    /// For each row, a number below `levels`.
    pub rows: &'a [u32],
}

/// A number for a row's labels in some columns. It tells them apart unless those have over 2⁶⁴ combinations.
pub(super) fn combination(columns: &[&Coded], row: usize) -> u64 {
    columns.iter().fold(0, |key, own| key.wrapping_mul(own.levels as u64).wrapping_add(own.rows[row].into()))
}

/// Whether each label of `column` has one label of `other` in all its rows, and has enough rows to show that.
fn determines(column: &Coded, other: &Coded) -> bool {
    let has_evidence = other.levels > 1 && other.levels <= column.levels && 2 * column.levels <= column.rows.len();
    let mut known = vec![None; if has_evidence { column.levels } else { 0 }];
    has_evidence
        && column.rows.iter().zip(other.rows).all(|(&own, &other)| *known[own as usize].get_or_insert(other) == other)
}

/// For each column, the mode that determines it, as a station does its region. `None` for the modes themselves.
///
/// Of two columns that determine each other, the first is the mode.
pub fn determinants(columns: &[Coded]) -> Vec<Option<usize>> {
    let mut found = vec![None; columns.len()];
    let mut order: Vec<usize> = (0..columns.len()).collect();
    order.sort_by_key(|&column| std::cmp::Reverse(columns[column].levels));
    for (position, &column) in order.iter().enumerate() {
        let is_determinant = |&mode: &usize| found[mode].is_none() && determines(&columns[mode], &columns[column]);
        found[column] = order[..position].iter().copied().find(is_determinant);
    }
    found
}

/// The chance that two rows have the same label in a column.
fn agreement(column: &Coded) -> f64 {
    let mut counts = vec![0.0f64; column.levels];
    column.rows.iter().for_each(|&level| counts[level as usize] += 1.0);
    counts.iter().map(|count| (count / column.rows.len() as f64).powi(2)).sum()
}

/// Whether the columns `keys` tell the rows apart without the `others`, beyond what chance gives a sparse tensor.
fn suffice(keys: &[&Coded], others: &[&Coded]) -> bool {
    let rows = keys[0].rows.len();
    let grid: f64 = keys.iter().map(|column| column.levels as f64).product();
    if rows as f64 >= 2.0 * grid || others.iter().all(|other| other.levels == 1) {
        return false;
    }
    let difference = 1.0 - others.iter().map(|other| agreement(other)).product::<f64>();
    let expected = (rows as f64).powi(2) / (2.0 * grid) * difference;
    let is_full = rows > 2 && grid == rows as f64;
    let allowed = (STRAY_PAIRS * expected) as usize;
    let mut first_rows = HashMap::default();
    let differs_in_others = |&row: &usize| {
        let first = *first_rows.entry(combination(keys, row)).or_insert(row);
        others.iter().any(|other| other.rows[first] != other.rows[row])
    };
    (is_full || expected >= EXPECTED_PAIRS) && (0..rows).filter(differs_in_others).nth(allowed).is_none()
}

/// Checks that no column has just one label for each combination of the others, as a second measurement has.
///
/// # Errors
/// If some have. The message names them, and the other columns after `advice`.
pub fn check_crossing(columns: &[Coded], advice: &str) -> Result<()> {
    let count = columns.len();
    let tails = (1..count).map(|start| start..count);
    for suspects in tails.chain((0..count.saturating_sub(1)).rev().map(|column| column..column + 1)) {
        let others: Vec<&Coded> = columns[suspects.clone()].iter().collect();
        let keys: Vec<&Coded> = columns[..suspects.start].iter().chain(&columns[suspects.end..]).collect();
        if suffice(&keys, &others) {
            let names = |columns: &[&Coded]| columns.iter().map(|column| column.name).collect::<Vec<_>>().join(",");
            let (keys, others) = (names(&keys), names(&others));
            return Err(Error::Invalid(format!(
                "the rows are told apart without {others}, which may hold measurements and not labels; {advice} {keys}"
            )));
        }
    }
    Ok(())
}

/// Checks that no column of labels in a long table of so many rows is one of row numbers or measurements.
///
/// # Errors
/// If one has a new label in every row. The message names it.
pub fn check_numbered(names: &[String], shape: &[usize], rows: usize) -> Result<()> {
    let has_others = shape.iter().filter(|&&size| size > 1).count() > 1;
    if shape.iter().max() == Some(&rows) && rows > 4 && has_others {
        Err(too_empty(names, shape, rows))
    } else {
        Ok(())
    }
}

/// Checks that too, and that the dense array is worth making.
///
/// # Errors
/// If it would be too large for memory, or have next to nothing observed. The message names the longest mode.
pub fn check_grid(names: &[String], shape: &[usize], rows: usize) -> Result<()> {
    check_numbered(names, shape, rows)?;
    let entries = shape.iter().fold(1u64, |product, &size| product.saturating_mul(size as u64));
    let is_worthwhile = entries <= (1 << 24).max(SPARSEST * rows as u64) && fits(shape, 8);
    if is_worthwhile { Ok(()) } else { Err(too_empty(names, shape, rows)) }
}

fn too_empty(names: &[String], shape: &[usize], rows: usize) -> Error {
    let longest = names.iter().zip(shape).rev().max_by_key(|(_, size)| **size);
    let (name, longest) = longest.map_or(("", 0), |(name, &size)| (name, size));
    Error::Invalid(format!(
        "the column {name} has {longest} labels in {rows} rows, so the tensor would have shape {shape:?}, which is too large or too empty"
    ))
}
