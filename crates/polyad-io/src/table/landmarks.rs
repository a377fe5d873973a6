//! A table of the landmarks of a folder's pictures.

use std::path::Path;

use ndarray::Array3;
use polyad::Result;

use super::labels::of_pictures;
use super::numbers::Numbers;
use crate::{Listing, ReadOptions};

/// Reads a table with one row for each picture: its path below the folder, then the x and y of each point.
///
/// Returns pictures × points × (x, y), with NaN for an empty cell, and drops from the listing the pictures that have no
/// row. If there is a header whose names start or end with x and y, it says which column is which.
///
/// # Errors
/// If a row names no picture of the folder or one that another names, or a cell is not a number.
pub fn read_landmarks(path: &Path, listing: &mut Listing, options: &ReadOptions) -> Result<Array3<f64>> {
    let (sheet, name) = of_pictures(path)?;
    let columns = sheet.header.as_deref().and_then(named_columns).or_else(|| {
        let mut columns = name + 1..sheet.width();
        (!columns.is_empty() && columns.len() % 2 == 0)
            .then(|| std::iter::from_fn(|| Some([columns.next()?, columns.next()?])).collect())
    });
    let columns = columns.ok_or_else(|| {
        sheet.refuse("each point needs an x and a y after the file name, but the columns are odd in number")
    })?;
    let mut numbers = Numbers::new(options, &sheet);
    listing.follow(&sheet, name, |row| columns.iter().flatten().try_for_each(|&column| numbers.push(row, column)))?;
    let values = numbers.finish().map_err(|cause| sheet.refuse(cause))?.0;
    Ok(Array3::from_shape_vec((listing.paths.len(), columns.len(), 2), values).expect("two values for each point"))
}

/// The columns of x and of y of each point, if the header has as many of one as of the other.
fn named_columns(header: &[String]) -> Option<Vec<[usize; 2]>> {
    let of = |axis: &str| -> Vec<usize> {
        let marks = |cell: &String| {
            let capital =
                cell.strip_suffix(&axis.to_uppercase()).is_some_and(|rest| rest.ends_with(char::is_lowercase));
            capital || cell.split(|c: char| !c.is_alphabetic()).any(|word| word.eq_ignore_ascii_case(axis))
        };
        (0..header.len()).filter(|&column| marks(&header[column])).collect()
    };
    let (x, y) = (of("x"), of("y"));
    (!x.is_empty() && x.len() == y.len()).then(|| x.into_iter().zip(y).map(|(x, y)| [x, y]).collect())
}
