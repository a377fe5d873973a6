//! Rows of text, for a spreadsheet or for the eye.

use crate::console::printable;

pub fn csv(records: impl Iterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer.write_record(record.into_iter().map(inert)).expect("records of one length, into memory");
    }
    writer.into_inner().expect("into memory")
}

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula.
fn inert(cell: String) -> String {
    let formula = cell.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !cell.parse::<f64>().is_ok_and(f64::is_finite);
    if formula { format!("'{cell}") } else { cell }
}

/// Rows of one length in columns: the first flush left, and the others flush right.
pub fn aligned(rows: Vec<Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(printable).collect()).collect();
    let cell = |(column, text): (usize, &String)| {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80);
        if column == 0 { format!("{text:width$}") } else { format!("  {text:>width$}") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>() + "\n").collect()
}
