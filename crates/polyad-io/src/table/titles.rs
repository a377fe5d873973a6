//! Where a table starts: which of its first lines are titles, and which a header or data that is only short.

use foldhash::HashSet;

use super::header::{Body, Kind, Verdict, cell, is_whole};
use super::numbers::{is_hole, is_word, number_in};
use super::sheet::Layout;
use crate::ReadOptions;
use crate::time::is_time;

/// How a row lies in the file.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub line: u64,
    /// Its cells, with the empty ones at its end.
    pub fields: usize,
    /// Whether its first cell is in quotes.
    pub is_quoted: bool,
}

/// The first row of a table, among those that are not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// It may be a header or data.
    Row(usize),
    /// It is a header that has no name for the last columns.
    ShortHeader(usize),
    /// It is a header without the cell above the names of the rows, as R writes it.
    ShiftedHeader(usize),
}

/// What tells a title or a note of one cell from a row that has a label and no values.
#[derive(Clone, Copy, Debug)]
pub struct Remarks {
    pub layout: Layout,
    pub width: usize,
    pub first_column: Kind,
}

impl Remarks {
    /// Whether a row that has only this first cell, and so many fields, is no data. An empty line may set it apart.
    pub fn include(&self, cell: &str, fields: usize, is_apart: bool) -> bool {
        let is_like_data =
            is_hole(cell) || number_in(cell).is_some() || self.first_column == Kind::Times && is_time(cell);
        if self.width == 1 || is_like_data || fields == 1 {
            return self.width > 1 && !is_like_data;
        }
        let is_sentence = cell.contains(": ") || cell.contains(' ') && (self.layout == Layout::Long || is_apart);
        self.width > 2 && (is_sentence || self.first_column != Kind::Words)
    }
}

/// The width of the widest rows, but for a few.
pub fn usual_width(rows: &[Vec<String>]) -> usize {
    let mut widths: Vec<usize> = rows.iter().map(Vec::len).collect();
    widths.sort_unstable_by(|a, b| b.cmp(a));
    let width = widths.get(widths.len() / 20 + usize::from(widths.len() > 4)).copied().unwrap_or(0);
    if width == 1 && widths.len() <= 4 { widths[0] } else { width }
}

/// Whether the first column can be R's row names, which are distinct, and quoted or else words or whole numbers.
fn has_row_names(rows: &[Vec<String>], places: &[Place]) -> bool {
    let names: HashSet<&str> = rows.iter().map(|row| cell(row, 0)).collect();
    let is_name = |name: &&str| is_whole(name) || number_in(name).is_none();
    names.len() == rows.len() && (places[0].is_quoted || names.iter().all(is_name))
}

/// Finds the first row of full width, and goes up from it for as long as the rows belong to the table.
///
/// The error is the question to ask.
pub fn find_start(
    rows: &[Vec<String>],
    places: &[Place],
    layout: Layout,
    options: &ReadOptions,
) -> Result<Start, String> {
    let width = usual_width(rows);
    let full = rows.iter().position(|row| row.len() >= width).unwrap_or(0);
    if full == 0 {
        return Ok(Start::Row(0));
    }
    let below = Body::new(&rows[full + 1..], width, options);
    if !below.named_by(&rows[full]).is_empty() {
        return Ok(Start::Row(full));
    }
    let may_be_header = options.header.unwrap_or_else(|| below.judge(&rows[full], layout) == Verdict::Header);
    let body = Body::new(&rows[full..], width, options);
    let remarks = Remarks { layout, width, first_column: body.kinds[0] };
    for above in (0..full).rev() {
        let row = &rows[above];
        let [place, next] = [places[above], places[above + 1]];
        let is_adjacent = place.line + 1 == next.line;
        let has_word = row.iter().any(|cell| is_word(cell, options));
        let can_name = is_adjacent && options.header != Some(false);
        let is_one_short = place.fields + 1 == next.fields && place.fields == row.len();
        if can_name
            && is_one_short
            && (has_word || place.is_quoted)
            && has_row_names(&rows[above + 1..], &places[above + 1..])
        {
            return Ok(Start::ShiftedHeader(above));
        }
        let is_named = !body.named_by(row).is_empty();
        if can_name && is_named && row.len() > 1 && 2 * row.len() >= width && place.fields >= width {
            return Ok(Start::ShortHeader(above));
        }
        let is_remark =
            row.len() == 1 && (layout == Layout::Long || remarks.include(&row[0], place.fields, !is_adjacent));
        if is_named || has_word && (may_be_header || is_remark || place.fields < width) {
            return Ok(Start::Row(above + 1));
        }
        if place.fields < width {
            return Err(format!(
                "line {0} is shorter than the rows below it; give --skip {0} if it is a title, or --skip {1} if it is data",
                place.line,
                place.line - 1
            ));
        }
    }
    Ok(Start::Row(0))
}
