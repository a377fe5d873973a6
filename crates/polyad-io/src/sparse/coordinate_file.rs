//! Text files with a line for each entry, whose coordinates count from 1: FROSTT's .tns, and Matrix Market.

use std::path::Path;

use ndarray::{Array2, ShapeBuilder};
use polyad::Result;
use polyad::tensor::{Absent, Sparse};

use super::{SparseData, from_lines};
use crate::table::decoded;
use crate::{AnyArray, Loaded, has_extension, refused, unreadable, write_file};

type Parsed<T> = std::result::Result<T, String>;

/// Whether the extension is that of a list of coordinates.
pub fn is_coordinate_file(path: &Path) -> bool {
    has_extension(path, &["tns", "mtx"])
}

/// The lines that are neither empty nor comments, with their numbers.
fn content(text: &str) -> impl Iterator<Item = (u64, &str)> + Clone {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '%']))
}

fn number(field: &str) -> Parsed<f64> {
    field.parse().map_err(|_| format!("{field} is not a number"))
}

/// The whole numbers of a line of a header.
fn sizes(line: Option<(u64, &str)>) -> Parsed<Vec<usize>> {
    let (number, line) = line.ok_or("ends within its header")?;
    let size = |field: &str| field.parse().map_err(|_| format!("line {number}: {field} is not a size"));
    line.split_ascii_whitespace().map(size).collect()
}

/// What a file says of itself before its entries.
struct Header {
    order: usize,
    /// The shape and the number of entries, if it gives them.
    declared: Option<(Vec<usize>, usize)>,
    /// The first index of a mode.
    base: f64,
    /// Whether the lines have only coordinates, and stand for ones.
    is_pattern: bool,
    /// For a matrix of which one triangle is stored, what the other is multiplied by.
    mirror: Option<f64>,
}

impl Header {
    fn of_order(order: usize, declared: Option<(Vec<usize>, usize)>) -> Self {
        Self { order, declared, base: 1.0, is_pattern: false, mirror: None }
    }

    /// A .tns file has no header, that of the Tensor Toolbox, or a line with the order and the entries above the shape.
    fn of_tns<'a>(lines: &mut (impl Iterator<Item = (u64, &'a str)> + Clone)) -> Parsed<Self> {
        let first = lines.clone().next().ok_or("is empty")?.1;
        let widths: Vec<usize> = lines.clone().take(3).map(|(_, line)| line.split_ascii_whitespace().count()).collect();
        if first.starts_with("sptensor") {
            let shape = sizes(lines.nth(2))?;
            let count = sizes(lines.next())?[0];
            let base = if first.ends_with("indices-start-at-zero") { 0.0 } else { 1.0 };
            return Ok(Self { base, ..Self::of_order(shape.len(), Some((shape, count))) });
        }
        if let [2, order, width] = widths[..]
            && width == order + 1
            && let Ok(&[stated, count]) = sizes(lines.clone().next()).as_deref()
            && stated == order
        {
            return Ok(Self::of_order(order, Some((sizes(lines.nth(1))?, count))));
        }
        Ok(Self::of_order((widths[0] - 1).max(1), None))
    }

    fn index(&self, field: &str, mode: usize) -> Parsed<u32> {
        let index = field.parse::<u32>().map_or_else(|_| number(field), |whole| Ok(whole.into()))? - self.base;
        let size = self.declared.as_ref().map_or(u32::MAX as usize, |(shape, _)| shape[mode]);
        match index {
            _ if index.fract() != 0.0 => Err(format!("the coordinate {field} is not a whole number")),
            ..0.0 => Err(format!("the coordinate {field} is out of range, since coordinates count from {}", self.base)),
            _ if index >= size as f64 => {
                Err(format!("the coordinate {field} is out of range for a mode of size {size}"))
            }
            _ => Ok(index as u32),
        }
    }

    /// Appends the indices of one line, and returns its value.
    fn entry(&self, line: &str, indices: &mut [Vec<u32>]) -> Parsed<f64> {
        let wanted = self.order + usize::from(!self.is_pattern);
        let miscounted =
            || format!("it has {} numbers, but an entry has {wanted}", line.split_ascii_whitespace().count());
        let mut fields = line.split_ascii_whitespace();
        for (mode, own) in indices.iter_mut().enumerate() {
            own.push(self.index(fields.next().ok_or_else(miscounted)?, mode)?);
        }
        let value = if self.is_pattern { 1.0 } else { number(fields.next().ok_or_else(miscounted)?)? };
        match fields.next() {
            Some(_) => Err(miscounted()),
            None if value.is_infinite() => Err("the value is infinite".into()),
            None => Ok(value),
        }
    }

    fn read<'a>(&self, lines: impl Iterator<Item = (u64, &'a str)> + Clone, absent: Absent) -> Parsed<Loaded> {
        let mut indices = vec![Vec::new(); self.order];
        let entry = |(number, line)| self.entry(line, &mut indices).map_err(|cause| format!("line {number}: {cause}"));
        let mut values = lines.clone().map(entry).collect::<Parsed<Vec<f64>>>()?;
        let count = values.len();
        let shape = match &self.declared {
            Some((shape, stated)) if *stated == count => shape.clone(),
            Some((_, stated)) => return Err(format!("has {count} entries, but its header says {stated}")),
            None => indices.iter().map(|own| own.iter().max().map_or(0, |&last| last as usize + 1)).collect(),
        };
        let mut sources: Vec<usize> = Vec::new();
        if let (Some(sign), [rows, columns]) = (self.mirror, &mut indices[..]) {
            sources.extend((0..count).filter(|&entry| rows[entry] != columns[entry]));
            for &entry in &sources {
                rows.push(columns[entry]);
                columns.push(rows[entry]);
                values.push(sign * values[entry]);
            }
        }
        let source = |entry: usize| entry.checked_sub(count).map_or(entry, |mirrored| sources[mirrored]);
        let line = |entry: usize| lines.clone().nth(source(entry)).map_or(0, |(number, _)| number);
        Ok(Loaded::Sparse(SparseData { entries: from_lines(shape, indices, values, absent, line)?, modes: Vec::new() }))
    }
}

/// A Matrix Market array: its values column by column, or those on and below the diagonal.
fn market_array<'a>(
    lines: impl Iterator<Item = (u64, &'a str)>,
    shape: (usize, usize),
    mirror: Option<f64>,
) -> Parsed<Loaded> {
    let value = |(line, text): (u64, &str)| number(text).map_err(|cause| format!("line {line}: {cause}"));
    let values = lines.map(value).collect::<Parsed<Vec<f64>>>()?;
    let miscounted = format!("has {} values, which do not make a matrix of shape {shape:?}", values.len());
    let Some(sign) = mirror else {
        let matrix = Array2::from_shape_vec(shape.f(), values).map_err(|_| miscounted)?;
        return Ok(Loaded::Dense(AnyArray::F64(matrix.into_dyn()).into()));
    };
    let below = usize::from(sign < 0.0);
    let side = shape.0.saturating_sub(below);
    if side.checked_mul(side.saturating_add(1)) != Some(2 * values.len()) {
        return Err(miscounted);
    }
    let mut matrix = Array2::zeros(shape);
    let places = (0..shape.1).flat_map(|column| (column + below..shape.0).map(move |row| (row, column)));
    for ((row, column), value) in places.zip(values) {
        matrix[[column, row]] = sign * value;
        matrix[[row, column]] = value;
    }
    Ok(Loaded::Dense(AnyArray::F64(matrix.into_dyn()).into()))
}

fn market(text: &str, absent: Absent) -> Parsed<Loaded> {
    let banner = text.trim_start().lines().next().unwrap_or_default().to_lowercase();
    let ["%%matrixmarket", "matrix", format, field, symmetry] = banner.split_ascii_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(
            "does not start with a Matrix Market banner, such as %%MatrixMarket matrix coordinate real general".into(),
        );
    };
    if field == "complex" {
        return Err("holds complex numbers, and polyad takes real ones".into());
    }
    let mirror = match symmetry {
        "general" => None,
        "symmetric" | "hermitian" => Some(1.0),
        "skew-symmetric" => Some(-1.0),
        _ => return Err(format!("has the unknown symmetry {symmetry}")),
    };
    let mut lines = content(text);
    match (format, &sizes(lines.next())?[..]) {
        (_, [rows, columns, ..]) if mirror.is_some() && rows != columns => {
            Err(format!("is {symmetry}, but not square"))
        }
        ("array", &[rows, columns]) => market_array(lines, (rows, columns), mirror),
        ("coordinate", &[rows, columns, count]) => {
            let header = Header::of_order(2, Some((vec![rows, columns], count)));
            Header { is_pattern: field == "pattern", mirror, ..header }.read(lines, absent)
        }
        _ => Err(format!("has no line of sizes that suits the format {format}")),
    }
}

pub fn read(path: &Path, absent: Absent) -> Result<Loaded> {
    let text = decoded(&std::fs::read(path).map_err(refused(path))?);
    let mut lines = content(&text);
    let loaded = match has_extension(path, &["mtx"]) {
        true => market(&text, absent),
        false => Header::of_tns(&mut lines).and_then(|header| header.read(lines, absent)),
    };
    loaded.map_err(|cause| unreadable(path, cause))
}

pub fn write(path: &Path, entries: &Sparse) -> Result<()> {
    let shape = entries.shape();
    let is_market = has_extension(path, &["mtx"]);
    if is_market && shape.len() != 2 {
        return Err(unreadable(
            path,
            format!("holds only a matrix, not a tensor of shape {shape:?}; write a .tns file"),
        ));
    }
    write_file(path, |writer| {
        if is_market {
            let count = entries.values().len();
            writeln!(writer, "%%MatrixMarket matrix coordinate real general\n{} {} {count}", shape[0], shape[1])?;
        }
        for (entry, value) in entries.values().iter().enumerate() {
            entries.indices().iter().try_for_each(|own| write!(writer, "{} ", u64::from(own[entry]) + 1))?;
            writeln!(writer, "{value:?}")?;
        }
        // A .tns file shows its shape only by its last indices, so the last cell is listed if they fall short.
        let falls_short = |(own, &size): (&Vec<u32>, &usize)| !own.contains(&(size as u32 - 1));
        if !is_market && entries.indices().iter().zip(shape).any(falls_short) {
            shape.iter().try_for_each(|size| write!(writer, "{size} "))?;
            writeln!(writer, "{}", if entries.absent() == Absent::Zero { 0.0 } else { f64::NAN })?;
        }
        Ok(())
    })
}
