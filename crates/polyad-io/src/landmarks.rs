//! A table of the landmarks of a folder's pictures.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ndarray::Array3;
use polyad::Result;

use crate::table::{Row, is_ambiguous, number, read_rows};
use crate::{Listing, is_picture, unreadable};

/// Reads a table with one row for each picture: its path below the folder, then the x and y of each point.
///
/// Returns pictures × points × (x, y), with NaN for an empty cell, and drops from the listing the pictures that have no
/// row. If there is a header whose names start or end with x and y, it says which column is which.
///
/// # Errors
/// If a row names no picture of the folder or one that another names, or a cell is not a number.
pub fn read_landmarks(path: &Path, listing: &mut Listing) -> Result<Array3<f64>> {
    let all = read_rows(path)?;
    let names_picture = |cell: &String| is_picture(Path::new(cell));
    let first = all.iter().enumerate().find_map(|(row, own)| Some((row, own.cells.iter().position(names_picture)?)));
    let (first, name) = first.ok_or_else(|| {
        unreadable(path, "no row names a picture; each needs a file name, then x and y of each point")
    })?;
    let (rows, header) = (&all[first..], first.checked_sub(1).map(|row| &all[row]));
    let width =
        rows.iter().filter_map(|row| row.cells.iter().rposition(|cell| !cell.is_empty())).max().unwrap_or(0) + 1;
    let columns = header.and_then(named_columns).or_else(|| {
        let (numbers, mut columns) = (width - name - 1, name + 1..width);
        (numbers > 0 && numbers % 2 == 0)
            .then(|| std::iter::from_fn(|| Some([columns.next()?, columns.next()?])).collect())
    });
    let columns = columns.ok_or_else(|| {
        unreadable(path, "each point needs an x and a y after the file name, but the columns are odd in number")
    })?;

    let cell = |row: &'_ Row, column: usize| row.cells.get(column).cloned().unwrap_or_default();
    let with_commas = || {
        rows.iter()
            .flat_map(|row| columns.iter().flatten().map(move |&column| (row.line, cell(row, column))))
            .filter(|(_, cell)| cell.contains(','))
    };
    if let Some((line, cell)) = with_commas().next().filter(|_| with_commas().all(|(_, cell)| is_ambiguous(&cell))) {
        return Err(unreadable(
            path,
            format!(
                "line {line}: the comma of {cell} may part decimals or thousands; write numbers with a decimal point only"
            ),
        ));
    }
    let mut pictures: HashMap<&Path, (&PathBuf, Option<u64>)> =
        listing.paths.iter().map(|own| (listing.inside(own), (own, None))).collect();
    let (mut paths, mut values) = (Vec::new(), Vec::new());
    for row in rows {
        let (line, file) = (row.line, cell(row, name).replace('\\', "/"));
        let refuse = |cause: String| unreadable(path, format!("line {line}: {cause}"));
        let (picture, seen) = pictures
            .get_mut(Path::new(file.trim_start_matches("./")))
            .ok_or_else(|| refuse(format!("the folder has no picture {file}")))?;
        if let Some(earlier) = seen.replace(line) {
            return Err(refuse(format!("{file} is also on line {earlier}")));
        }
        paths.push((*picture).clone());
        for cell in columns.iter().flatten().map(|&column| cell(row, column)) {
            values.push(number(&cell).ok_or_else(|| refuse(format!("{cell} is not a number")))?);
        }
    }
    (listing.unlabelled, listing.paths) = (listing.paths.len() - paths.len(), paths);
    Ok(Array3::from_shape_vec((rows.len(), columns.len(), 2), values).expect("two values for each point"))
}

/// The columns of x and of y of each point, if the header has as many of one as of the other.
fn named_columns(header: &Row) -> Option<Vec<[usize; 2]>> {
    let of = |axis: &str| -> Vec<usize> {
        let marks = |cell: &String| {
            let capital =
                cell.strip_suffix(&axis.to_uppercase()).is_some_and(|rest| rest.ends_with(char::is_lowercase));
            capital || cell.split(|c: char| !c.is_alphabetic()).any(|word| word.eq_ignore_ascii_case(axis))
        };
        (0..header.cells.len()).filter(|&column| marks(&header.cells[column])).collect()
    };
    let (x, y) = (of("x"), of("y"));
    (!x.is_empty() && x.len() == y.len()).then(|| x.into_iter().zip(y).map(|(x, y)| [x, y]).collect())
}
