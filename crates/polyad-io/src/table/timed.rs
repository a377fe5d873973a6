//! A table whose times are put on their grid, and writing it back with the rows that it lacked.

use std::io;
use std::path::Path;

use ndarray::ArrayD;
use polyad::label::Label;
use polyad::{Real, Result};

use super::Table;
use super::numbers::Decimal;
use super::write::Rows;
use crate::time::{TimeGrid, row_order};

/// The name of the column that marks the filled rows.
pub const FILLED: &str = "filled";
/// Values with more decimals than this were computed, not read off an instrument, and new ones are not rounded like them.
const MOST_DECIMALS: usize = 9;

/// What the cells of one series show of its precision.
#[derive(Clone, Copy)]
struct Digits {
    fewest: usize,
    most: usize,
}

impl Digits {
    const UNKNOWN: Self = Self { fewest: usize::MAX, most: 0 };

    fn take_in(&mut self, cell: &str, decimal: Decimal) {
        let after =
            cell.rsplit_once(if decimal == Decimal::Comma { ',' } else { '.' }).map_or(0, |(_, after)| after.len());
        let decimals = if cell.contains(['e', 'E']) { MOST_DECIMALS + 1 } else { after };
        *self = Self { fewest: self.fewest.min(decimals), most: self.most.max(decimals) };
    }

    /// A number with as many decimals as the others have. `None` if they give no guide.
    fn write(self, value: f64) -> Option<String> {
        let text = (self.fewest <= self.most && self.most <= MOST_DECIMALS && value.is_finite())
            .then(|| format!("{value:.0$}", self.most))?;
        let spare = text.bytes().rev().take(self.most - self.fewest).take_while(|&digit| digit == b'0').count();
        let text = text[..text.len() - spare].trim_end_matches('.');
        Some(
            if text.bytes().all(|byte| b"-0.".contains(&byte)) { text.trim_start_matches('-') } else { text }
                .to_owned(),
        )
    }
}

/// What new rows take from those that there are.
pub struct Habits {
    /// For each series, which is an entry with its times set to the first.
    digits: foldhash::HashMap<usize, Digits>,
    /// For each column that is carried along, a mode that determines it, and its cell for each label of that.
    carried: Vec<(usize, Option<usize>, Vec<Option<String>>)>,
}

impl Table {
    /// The modes whose labels are times, once [`Self::on_time_grid`] has found them.
    pub fn times(&self) -> &[usize] {
        &self.times
    }

    /// Puts each mode of dates or timestamps in order and on its grid, with NaN in `values` for the times that were missing.
    ///
    /// # Errors
    /// If dates are ambiguous, or `values` do not have the table's shape.
    pub fn on_time_grid<T: Real>(&mut self, mut values: ArrayD<T>) -> Result<ArrayD<T>> {
        self.ensure_fits(values.shape(), self.sheet.path())?;
        self.times.clear();
        for mode in 0..self.modes.len() {
            let labels: Vec<String> = self.modes[mode].levels.iter().map(Label::to_string).collect();
            let grid = TimeGrid::of(&labels).map_err(|cause| self.sheet.refuse(cause))?;
            // A wide table cannot gain columns.
            let Some(grid) = grid.filter(|grid| !self.wide || mode == 0 || grid.labels == labels) else { continue };
            let inner: usize = values.shape()[mode + 1..].iter().product();
            let whole = grid.spread(&values, mode).map_err(|cause| self.sheet.refuse(cause))?;
            for entry in &mut self.entries {
                let (outer, index) = (*entry / inner / labels.len(), *entry / inner % labels.len());
                *entry = (outer * grid.labels.len() + grid.places[index]) * inner + *entry % inner;
            }
            (values, self.modes[mode].levels) = (whole, grid.labels.into_iter().map(Label::Text).collect());
            self.times.push(mode);
        }
        Ok(values)
    }

    pub(super) fn ensure_fits(&self, shape: &[usize], path: &Path) -> Result<()> {
        if shape == self.shape() {
            return Ok(());
        }
        Err(crate::unreadable(path, format!("an array of shape {shape:?} does not fit the table")))
    }

    fn shape(&self) -> Vec<usize> {
        self.modes.iter().map(|mode| mode.levels.len()).collect()
    }

    fn index(&self, entry: usize, mode: usize) -> usize {
        entry / self.modes[mode + 1..].iter().map(|own| own.levels.len()).product::<usize>()
            % self.modes[mode].levels.len()
    }

    fn series(&self, entry: usize) -> usize {
        let others = (0..self.modes.len()).filter(|mode| !self.times.contains(mode));
        others.fold(0, |series, mode| series * self.modes[mode].levels.len() + self.index(entry, mode))
    }

    /// The first entry of each row that is to be written: those that there are, in their order, with new ones among them.
    pub(super) fn row_order(&self) -> Vec<usize> {
        if !self.wide {
            return row_order(&self.entries, &self.shape(), &self.times);
        }
        let rows: Vec<usize> = self.entries.iter().map(|entry| entry / self.values.len()).collect();
        let times = if self.times.contains(&0) { &[0][..] } else { &[] };
        row_order(&rows, &self.shape()[..1], times).into_iter().map(|row| row * self.values.len()).collect()
    }

    /// Reads the table for its digits and for its other columns. Only a table with times has digits to keep.
    pub(super) fn habits(&self) -> Result<Habits> {
        let is_carried = |column: &usize| !self.labels.contains(column) && !self.values.contains(column);
        let guesses = |column: usize| {
            let of_mode = move |mode: usize| (column, Some(mode), vec![None; self.modes[mode].levels.len()]);
            [(column, None, vec![None])].into_iter().chain((0..self.modes.len()).map(of_mode))
        };
        let mut habits = Habits {
            digits: <_>::default(),
            carried: (0..self.sheet.width()).filter(is_carried).flat_map(guesses).collect(),
        };
        if self.times.is_empty() && (self.wide || habits.carried.is_empty()) {
            return Ok(habits);
        }
        let mut rows = self.entries.iter().zip(self.cells.chunks(self.values.len()));
        self.sheet.rows(|row| {
            let (&first, cells) = rows.next().expect("one entry for each row");
            let timed =
                (first..).zip(&self.values).zip(cells).filter(|(_, cell)| !cell.is_nan() && !self.times.is_empty());
            for ((entry, &column), _) in timed {
                habits
                    .digits
                    .entry(self.series(entry))
                    .or_insert(Digits::UNKNOWN)
                    .take_in(row.cell(column), self.decimal);
            }
            habits.carried.retain_mut(|(column, mode, cells)| {
                let known = &mut cells[mode.map_or(0, |mode| self.index(first, mode))];
                known.get_or_insert_with(|| row.cell(*column).to_owned()) == row.cell(*column)
            });
            Ok(())
        })?;
        Ok(habits)
    }

    /// A new value with the digits of its series, if those are known.
    pub(super) fn like_its_neighbours(
        &self,
        habits: &Habits,
        entry: usize,
        value: f64,
        decimal: Decimal,
    ) -> Option<String> {
        let text = habits.digits.get(&self.series(entry))?.write(value)?;
        Some(if decimal == Decimal::Comma { text.replace('.', ",") } else { text })
    }

    /// Writes a row that the table lacked, with its labels and with the other columns that those determine.
    pub(super) fn put_new_row(
        &self,
        habits: &Habits,
        first: usize,
        value: impl Fn(usize) -> String,
        marked: bool,
        put: Rows,
    ) -> io::Result<()> {
        let mut cells = vec![String::new(); self.sheet.width()];
        for (column, mode, known) in &habits.carried {
            known[mode.map_or(0, |mode| self.index(first, mode))]
                .iter()
                .for_each(|cell| cells[*column].clone_from(cell));
        }
        let label = |mode: usize| self.modes[mode].levels[self.index(first, mode)].to_string();
        // The label of a wide table's row joins its columns of labels, such as a date and a time.
        let labels: Vec<String> = if self.wide {
            label(0).splitn(self.labels.len(), ' ').map(str::to_owned).collect()
        } else {
            (0..self.modes.len()).map(label).collect()
        };
        self.labels.iter().zip(labels).for_each(|(&column, label)| cells[column] = label);
        (first..).zip(&self.values).for_each(|(entry, &column)| cells[column] = value(entry));
        cells.resize(cells.len() + usize::from(marked), String::new());
        cells
            .last_mut()
            .into_iter()
            .filter(|_| marked || self.sheet.has_marks())
            .for_each(|mark| *mark = true.to_string());
        put(&cells)
    }
}
