//! The rows of a table as slices of different lengths.

use ndarray::{Array3, ArrayD, ArrayView2};

use super::{Factor, Label, Mode};
use crate::Result;
use crate::error::{ensure, ensure_room};

/// The slices share the labels of their rows if there are at most so many times as many as the longest slice has.
const SHARED: f64 = 1.5;

/// A table as slices × rows × columns with its modes. What a slice lacks is NaN.
///
/// The first factor says which slice a line belongs to. The second, if there is one, puts the rows of a slice in order;
/// where its labels differ from slice to slice, each starts at row 0.
/// The third says which column the line's one value is in. Without it,
/// `values` has the columns, which have these names if they have any.
///
/// # Errors
/// If there are no factors or over three, they do not label every line, or two lines are for the same place.
pub fn slices_of(factors: &[Factor], values: ArrayView2<f64>, names: &[String]) -> Result<(ArrayD<f64>, Vec<Mode>)> {
    ensure!(
        (1..=3).contains(&factors.len()),
        "slices need one to three columns of labels (the slice, the row and the column), not {}",
        factors.len()
    );
    factors.iter().try_for_each(|factor| factor.validate(values.nrows()))?;
    let column = factors.get(2);
    ensure!(
        column.is_none() || values.ncols() == 1,
        "a table with labels for the slice, the row and the column needs one column of values, not {}",
        values.ncols()
    );
    let slices = &factors[0];
    let key = |line: usize| (slices.samples[line], factors.get(1).map_or(line, |rows| rows.samples[line]));
    let place = |line: usize| (key(line), column.map_or(0, |column| column.samples[line]));
    let mut lines: Vec<usize> = (0..values.nrows()).collect();
    lines.sort_by_key(|&line| place(line));
    if let Some(pair) = lines.windows(2).find(|pair| place(pair[0]) == place(pair[1])) {
        let labels: Vec<String> = factors.iter().map(|own| own.levels[own.samples[pair[0]]].to_string()).collect();
        let [first, second] = [pair[0] + 1, pair[1] + 1];
        return Err(crate::Error::Invalid(format!(
            "rows {first} and {second} both have the labels {}",
            labels.join(", ")
        )));
    }

    let in_slices = || lines.chunk_by(|&a, &b| key(a).0 == key(b).0).map(|own| own.chunk_by(|&a, &b| key(a) == key(b)));
    let longest = in_slices().map(Iterator::count).max().unwrap_or(0);
    let shared = factors.get(1).filter(|rows| rows.levels.len() as f64 <= SHARED * longest as f64);
    let shape = [
        slices.levels.len(),
        shared.map_or(longest, |rows| rows.levels.len()),
        column.map_or(values.ncols(), |column| column.levels.len()),
    ];
    ensure_room::<f64>("the slices as one array", &shape)?;
    let mut array = Array3::from_elem(shape, f64::NAN);
    for (row, own) in in_slices().flat_map(Iterator::enumerate) {
        for &line in own {
            let ((slice, label), first) = place(line);
            let row = if shared.is_some() { label } else { row };
            values.row(line).iter().zip(first..).for_each(|(&value, column)| array[[slice, row, column]] = value);
        }
    }

    let positions = |size: usize| (0..size as i64).map(Label::Integer).collect();
    let of = |factor: &Factor| Mode { name: factor.name.clone(), levels: factor.levels.clone() };
    let named = (names.len() == shape[2]).then(|| names.iter().map(|name| name.as_str().into()).collect());
    let columns =
        column.map_or_else(|| Mode { name: "column".into(), levels: named.unwrap_or_else(|| positions(shape[2])) }, of);
    let rows = shared.map_or_else(|| Mode { name: "row".into(), levels: positions(longest) }, of);
    Ok((array.into_dyn(), vec![of(slices), rows, columns]))
}
