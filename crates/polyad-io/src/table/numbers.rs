//! Numbers as people write them.

use serde::Deserialize;

use super::sheet::{Row, Sheet};
use crate::ReadOptions;

/// The mark before the decimals. The other one may part thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        if let Some(plain) = cell.parse().ok().filter(|_| self == Self::Point || !cell.contains('.')) {
            return Some(plain);
        }
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (whole, rest) = cell.split_once(mark).unwrap_or((cell, ""));
        let (sign, whole) =
            whole.strip_prefix(['-', '−']).map_or(("", whole.strip_prefix('+').unwrap_or(whole)), |whole| ("-", whole));
        let groups: Vec<&str> = whole.split([other, ' ', '\u{202f}', '\'', '’']).collect();
        let grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        let text = format!("{sign}{}{}{rest}", groups.concat(), if rest.is_empty() { "" } else { "." });
        text.parse().ok().filter(|_| groups.len() == 1 && !whole.contains('.') || grouped)
    }
}

pub fn is_hole(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "#NV", "<NA>", "NULL", "None", "NaN", "-", "–", "."]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
}

/// The number in a cell, with either mark.
pub fn number_in(cell: &str) -> Option<f64> {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell))
}

/// The finite numbers in cells that share one decimal mark.
pub fn numbers_in(cells: &[String]) -> Result<Vec<f64>, String> {
    let finite = |number: Option<f64>| number.filter(|number| number.is_finite());
    let read = |mark: Decimal| cells.iter().map(|cell| finite(mark.parse(cell))).collect::<Option<Vec<f64>>>();
    match (read(Decimal::Point), read(Decimal::Comma), cells.iter().find(|cell| cell.contains(','))) {
        (Some(_), Some(_), Some(cell)) => Err(format!("the comma of {cell} may part decimals or thousands")),
        (Some(numbers), ..) | (_, Some(numbers), _) => Ok(numbers),
        _ => Err(match cells.iter().find(|cell| finite(number_in(cell)).is_none()) {
            Some(cell) => format!("{cell} is not a finite number"),
            None => "the numbers have different decimal marks".into(),
        }),
    }
}

/// Whether a cell is neither a number nor a hole.
pub fn is_word(cell: &str, options: &ReadOptions) -> bool {
    !is_hole(cell) && number_in(cell).is_none() && !options.missing.iter().any(|word| word == cell)
}

/// Reads cells that share one decimal mark, which the first cell that can have only one settles.
pub struct Numbers<'a> {
    missing: &'a [String],
    decimal: Option<Decimal>,
    values: Vec<f64>,
    /// Until then, the values that would differ with a decimal comma, and the first such cell with its line.
    others: Vec<(usize, f64)>,
    doubt: Option<(u64, String)>,
    /// Where semicolons part the cells, a point may part thousands.
    semicolons: bool,
    /// A workbook's numbers have no mark of their own; only those that it stores as text do.
    is_workbook: bool,
}

impl<'a> Numbers<'a> {
    pub fn new(options: &'a ReadOptions, sheet: &Sheet) -> Self {
        Self {
            missing: &options.missing,
            decimal: options.decimal,
            values: Vec::new(),
            others: Vec::new(),
            doubt: None,
            semicolons: sheet.delimiter() == b';',
            is_workbook: sheet.is_workbook(),
        }
    }

    pub fn push(&mut self, row: &Row, column: usize) -> Result<(), String> {
        let (cell, line) = (row.cell(column), row.line);
        let value = match self.decimal {
            _ if self.missing.iter().any(|word| word == cell) => Some(f64::NAN),
            _ if self.is_workbook && !row.is_text(column) => Decimal::Point.parse(cell),
            Some(decimal) => decimal.parse(cell),
            None if !cell.contains(['.', ',']) => Decimal::Point.parse(cell),
            None => match (Decimal::Point.parse(cell), Decimal::Comma.parse(cell)) {
                (Some(point), Some(comma)) => {
                    if self.doubt.is_none() && (self.semicolons || cell.contains(',')) {
                        self.doubt = Some((line, cell.to_owned()));
                    }
                    self.others.push((self.values.len(), comma));
                    Some(point)
                }
                (point, comma) => {
                    self.decimal = point.map(|_| Decimal::Point).or(comma.map(|_| Decimal::Comma));
                    point.or(comma)
                }
            },
        };
        self.values.push(match value {
            Some(value) if value.is_infinite() => {
                return Err(format!("{cell} is infinite; --missing {cell} takes it for a hole"));
            }
            Some(value) => value,
            None if is_hole(cell) => f64::NAN,
            None if number_in(cell).is_some() => {
                return Err(format!("{cell} has another decimal mark than the numbers before it"));
            }
            None => return Err(format!("{cell} is not a number; if it stands for a hole, name it with --missing")),
        });
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Vec<f64>, Decimal), String> {
        if let Some((line, cell)) = self.doubt.filter(|_| self.decimal.is_none()) {
            let mark = if cell.contains(',') { "comma" } else { "point" };
            return Err(format!(
                "line {line}: the {mark} of {cell} may part decimals or thousands; give --decimal point or --decimal comma"
            ));
        }
        if self.decimal == Some(Decimal::Comma) {
            self.others.iter().for_each(|&(position, value)| self.values[position] = value);
        }
        for hole in self.missing.iter().filter_map(|text| number_in(text)) {
            self.values.iter_mut().filter(|value| **value == hole).for_each(|value| *value = f64::NAN);
        }
        let usual = if self.semicolons { Decimal::Comma } else { Decimal::Point };
        Ok((self.values, self.decimal.filter(|_| !self.is_workbook).unwrap_or(usual)))
    }
}
