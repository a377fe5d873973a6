//! From the bytes of a text table to rows with one delimiter between their cells.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::StringRecord;

use super::numbers::{is_hole, number_in};

/// The rows from which the layout is judged.
pub const SAMPLE: usize = 200;

/// The text of a table.
#[derive(Clone, Debug)]
pub struct Text {
    pub body: String,
    /// The line of the file on which the body starts.
    pub first_line: u64,
    pub delimiter: u8,
    /// Whether runs of spaces parted the cells, so that no cell can be empty.
    pub is_aligned: bool,
    /// The last line of the comments above the body, without its `#`.
    pub comment: Option<String>,
}

pub fn decoded(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let enough = bytes.len().min(encoding_rs::Encoding::ascii_valid_up_to(bytes) + (1 << 20));
    detector.feed(&bytes[..enough], enough == bytes.len());
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0.into_owned()
}

pub fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The lines with their ends, which are CR only in a text that has no LF.
fn lines(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split_inclusive(if text.contains('\n') { '\n' } else { '\r' })
}

fn first_rows(text: &str, delimiter: u8) -> Vec<StringRecord> {
    reader(text, delimiter).records().take(SAMPLE).flatten().collect()
}

/// The most rows that have the same number of cells, of more than one.
fn most_alike(widths: impl Iterator<Item = usize>) -> usize {
    let mut widths: Vec<usize> = widths.filter(|&cells| cells > 1).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).map(<[usize]>::len).max().unwrap_or(0)
}

fn rows_cut_alike(text: &str, delimiter: u8) -> usize {
    if delimiter == b' ' {
        let [single, runs] = rows_spaced_alike(text);
        return single.max(runs);
    }
    most_alike(reader(text, delimiter).byte_records().take(SAMPLE).flatten().map(|row| row.len()))
}

fn filled_cells(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// The rows that single spaces cut alike, and those that runs of spaces do.
fn rows_spaced_alike(text: &str) -> [usize; 2] {
    let rows = first_rows(text, b' ');
    [most_alike(rows.iter().map(StringRecord::len)), most_alike(rows.iter().map(filled_cells))]
}

/// Whether runs of spaces part the cells. Otherwise each space does, and two in a row enclose an empty cell.
fn is_aligned(text: &str) -> bool {
    let [single, runs] = rows_spaced_alike(text);
    let rows = first_rows(text, b' ');
    let gaps = |row: &StringRecord| row.iter().map(str::is_empty).collect::<Vec<_>>();
    let last_gaps = rows.last().map(gaps).unwrap_or_default();
    let is_padded = 2 * rows.iter().filter(|row| gaps(row) == last_gaps).count() > rows.len();
    let gap_count = last_gaps.iter().filter(|&&gap| gap).count();
    let is_one_column = rows.iter().skip(1).all(|row| filled_cells(row) == 1) && rows.len() > 1;
    is_one_column || runs > single || runs == single && (gap_count > 1 || gap_count == 1 && is_padded)
}

/// Whether most lines are several numbers with spaces between them. Their commas, if any, are then decimal.
fn has_spaced_numbers(text: &str) -> bool {
    let is_value = |cell: &str| cell.trim_matches(',') == cell && (number_in(cell).is_some() || is_hole(cell));
    let is_spaced = |line: &&str| {
        if !line.contains(' ') {
            return false;
        }
        // What is in quotes counts as one value.
        let line = line.split('"').step_by(2).collect::<Vec<_>>().join(" 0 ");
        line.split_whitespace().nth(1).is_some() && line.split_whitespace().all(is_value)
    };
    let sample: Vec<&str> = lines(text).filter(|line| !line.trim().is_empty()).take(SAMPLE).collect();
    2 * sample.iter().copied().filter(is_spaced).count() > sample.len()
}

/// The first delimiter that cuts about as many rows alike as any does. Commas may be decimal, so they come late.
///
/// The sniffing libraries take over a hundred columns for a wrong guess, and tables of features have more.
fn delimiter(text: &str, spaces: bool) -> u8 {
    let candidates = &b"\t;|, "[..4 + usize::from(spaces)];
    let tried: Vec<(u8, usize)> = candidates.iter().map(|&own| (own, rows_cut_alike(text, own))).collect();
    let most = tried.iter().map(|&(_, rows)| rows).max().unwrap_or(0);
    match tried.iter().find(|&&(_, rows)| rows > 0 && 4 * rows >= 3 * most) {
        Some((b',', _)) | None if has_spaced_numbers(text) => b' ',
        found => found.map_or(b',', |&(delimiter, _)| delimiter),
    }
}

/// The text with one space between the cells of a line, and none round them.
fn single_spaced(text: &str) -> String {
    let mut single = String::with_capacity(text.len());
    let mut is_quoted = false;
    let mut is_due = false;
    for letter in text.chars() {
        if letter == ' ' && !is_quoted {
            is_due = !single.is_empty() && !single.ends_with(['\n', '\r']);
            continue;
        }
        let ends_line = matches!(letter, '\n' | '\r');
        if std::mem::take(&mut is_due) && !ends_line {
            single.push(' ');
        }
        is_quoted = !ends_line && is_quoted != (letter == '"');
        single.push(letter);
    }
    single
}

/// Whether a line is empty, or a comment as `numpy.savetxt` writes them.
fn is_comment(line: &&str) -> bool {
    line.starts_with("# ") || ["", "#"].contains(&line.trim())
}

impl Text {
    /// The table in a text, less so many lines at its start, and less the comments above and below it.
    ///
    /// Spaces may part cells of any kind if `spaces` is set, and else only numbers.
    pub fn new(mut body: String, skip: usize, spaces: bool) -> Self {
        let above: Vec<&str> = lines(&body).take(skip).chain(lines(&body).skip(skip).take_while(is_comment)).collect();
        let comment = above.iter().skip(skip).rev().find_map(|line| line.strip_prefix('#'));
        let comment = comment.map(|line| line.trim_start_matches(' ').trim_end().to_owned());
        let first_line = 1 + above.len() as u64;
        let start: usize = above.iter().map(|line| line.len()).sum();
        body.drain(..start);
        let below: usize = lines(&body).rev().take_while(is_comment).map(str::len).sum();
        body.truncate(body.len() - below);

        let delimiter = delimiter(&body, spaces);
        let is_aligned = delimiter == b' ' && is_aligned(&body);
        Self { body: if is_aligned { single_spaced(&body) } else { body }, first_line, delimiter, is_aligned, comment }
    }

    /// The names in the comment above the table, if it has so many.
    pub fn names_in_comment(&self, columns: usize) -> Option<Vec<String>> {
        let comment = self.comment.as_deref()?;
        let names = |delimiter: u8| -> Option<Vec<String>> {
            let line = if delimiter == b' ' { single_spaced(comment) } else { comment.to_owned() };
            let names = first_rows(&line, delimiter).pop().filter(|names| names.len() == columns)?;
            Some(names.iter().map(|name| name.trim().to_owned()).collect())
        };
        b"\t;|, ".iter().find_map(|&delimiter| names(delimiter))
    }
}
