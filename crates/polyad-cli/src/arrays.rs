//! What the commands on arrays and tables share.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayViewD};
use polyad::label::Alignment;
use polyad::score::Flagged;
use polyad::tensor::Absent;
use polyad::{Error, Observed, Real, Result};
use polyad_io::{
    Case, Data, Decimal, EmptyRows, Labelling, Loaded, ReadOptions, Samples, SparseData, Storage, check_data_output,
    check_output, is_table, read_data, read_tensor, write_data, write_rows,
};

use crate::choice;
use crate::console::Console;
use crate::describe::by;
use crate::outputs::ensure_distinct;
use crate::report::arrays::Names;

/// Evaluates `$body` with `$values` standing for the array in an `AnyArray`.
macro_rules! with_values {
    ($any:expr, |$values:ident| $body:expr) => {
        match $any {
            polyad_io::AnyArray::F32($values) => $body,
            polyad_io::AnyArray::F64($values) => $body,
        }
    };
}
pub(crate) use with_values;

/// How any file of numbers is read.
#[derive(clap::Args, Default)]
pub struct Reading {
    /// Which array of an .npz, .mat, HDF5 or netCDF file, or which sheet of a workbook
    #[arg(long, value_name = "NAME", alias = "sheet", help_heading = "Reading")]
    pub key: Option<String>,
    /// A value or a word that stands for a hole, such as 0 or -999. May be repeated
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, help_heading = "Reading")]
    missing: Vec<String>,
    /// point or comma, for a table whose numbers could have either, such as 1,234
    #[arg(long, value_parser = choice::<Decimal>, help_heading = "Reading")]
    decimal: Option<Decimal>,
    /// yes or no: whether a table's first row names its columns, where it could be data too
    #[arg(long, value_name = "YES|NO", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true, help_heading = "Reading")]
    header: Option<bool>,
    /// The lines above a table [default: its titles are found]
    #[arg(long, value_name = "LINES", help_heading = "Reading")]
    skip: Option<usize>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            key: self.key.clone(),
            missing: self.missing.clone(),
            decimal: self.decimal,
            header: self.header,
            skip: self.skip,
            ..ReadOptions::default()
        }
    }
}

/// How a table is laid out.
#[derive(clap::Args)]
pub struct Layout {
    #[command(flatten)]
    reading: Reading,
    /// The table is a matrix [default: it is long, with columns of labels and one of values]
    #[arg(long, help_heading = "Reading")]
    wide: bool,
    /// The column of values [default: the last]
    #[arg(long, value_name = "COLUMN", conflicts_with = "wide", help_heading = "Reading")]
    value: Option<String>,
    /// The columns of labels, which become the modes; others are carried along. `none` for a matrix without [default: all others]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Reading")]
    modes: Vec<String>,
    /// Take the mean of rows that have the same labels
    #[arg(long, conflicts_with = "wide", help_heading = "Reading")]
    average: bool,
    /// keep or ignore: whether labels that differ only in case are different
    #[arg(long, value_parser = choice::<Case>, conflicts_with = "wide", help_heading = "Reading")]
    case: Option<Case>,
    /// keep or skip: whether the empty rows of a matrix are missing values or spacing
    #[arg(long, value_name = "KEEP|SKIP", value_parser = choice::<EmptyRows>, requires = "wide", help_heading = "Reading")]
    empty_rows: Option<EmptyRows>,
    /// zero or missing: what the cells that have no row stand for [default: missing in a long table, zero in .tns and .mtx]
    #[arg(long, value_name = "ZERO|MISSING", value_parser = choice::<Absent>, conflicts_with = "wide", help_heading = "Reading")]
    absent: Option<Absent>,
    /// Each row is an event: count them over --modes. There, time:day takes the year, month, week, day, weekday or hour
    /// of a timestamp, km:5 makes bins of width 5, and from+to makes one mode of two columns
    #[arg(long, conflicts_with_all = ["wide", "value", "average", "sum"], help_heading = "Reading")]
    pub count: bool,
    /// As --count, but add up this column
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["wide", "value", "average"], help_heading = "Reading")]
    sum: Option<String>,
}

impl Layout {
    pub fn options(&self) -> ReadOptions {
        let Self { reading, wide, value, modes, average, case, empty_rows, absent, count, sum } = self;
        ReadOptions {
            wide: *wide,
            value: value.clone(),
            modes: modes.clone(),
            average: *average,
            case: *case,
            empty_rows: *empty_rows,
            absent: *absent,
            count: *count,
            sum: sum.clone(),
            ..reading.options()
        }
    }
}

/// An array and which of its values are observed.
#[derive(clap::Args)]
pub struct Input {
    /// Array (.npy, .npz, .mat, .h5, .nc, .tif), table (.csv, .tsv, .xlsx), sparse tensor (.tns, .mtx), or folder with a matrix for each sample. NaN and empty cells are missing
    pub input: PathBuf,
    #[command(flatten)]
    pub layout: Layout,
    /// Array that is non-zero where the input is observed
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    pub mask: Option<PathBuf>,
}

impl Input {
    /// Checks that every output can be written, and is neither an input nor another output.
    pub fn check(&self, other_input: Option<&PathBuf>, outputs: &[Option<&PathBuf>]) -> Result<()> {
        let inputs =
            || [Some(&self.input), self.mask.as_ref(), other_input].into_iter().flatten().map(PathBuf::as_path);
        outputs.iter().flatten().try_for_each(|output| check_output(output, inputs()))?;
        ensure_distinct(outputs.iter().copied().flatten())
    }

    /// The values, with NaN wherever the mask hides one.
    pub fn read(&self, console: &mut Console) -> Result<Data> {
        self.masked(read_data(&self.input, &self.layout.options())?, console)
    }

    /// The input, which has no mask and may stay sparse.
    pub fn read_tensor(&self, storage: Storage, console: &mut Console) -> Result<Loaded> {
        match read_tensor(&self.input, &self.layout.options(), storage)? {
            Loaded::Dense(data) => self.masked(data, console).map(Loaded::Dense),
            Loaded::Sparse(data) => {
                console.note([format!("read {}", sparse_summary(&data))]);
                Ok(Loaded::Sparse(data))
            }
        }
    }

    fn masked(&self, mut data: Data, console: &mut Console) -> Result<Data> {
        console.note(&data.skipped);
        if let Some(path) = &self.mask {
            let mask = beside::<f64>(path, &data)?;
            with_values!(&mut data.values, |values| values.zip_mut_with(&mask, |value, seen| *value =
                if seen.abs() > 0.0 { *value } else { Real::of(f64::NAN) }));
        }
        console.note([summary(&data)]);
        Ok(data)
    }

    pub fn observe<'a, T: Real>(
        &self,
        values: &'a ArrayD<T>,
        weights: Option<&'a ArrayD<T>>,
    ) -> Result<Observed<'a, T>> {
        Observed::with(values.view(), None, weights.map(|weights| weights.view()))
            .map_err(|cause| in_file(&self.input, cause))
    }
}

/// The share of the cells that is missing, in words.
fn missing_share<T: Real>(values: ArrayViewD<T>) -> String {
    let holes = values.fold(0usize, |holes, value| holes + usize::from(value.is_nan()));
    match 100.0 * holes as f64 / values.len() as f64 {
        _ if holes == 0 => "no cell is missing".to_owned(),
        share if share < 0.1 => "under 0.1% of the cells are missing".to_owned(),
        share => format!("{share:.1}% of the cells are missing"),
    }
}

/// What was read as what, in one line.
fn summary(data: &Data) -> String {
    let names: Vec<&str> = data.modes().iter().map(|mode| mode.name.as_str()).collect();
    let read = if names.is_empty() { "an array".to_owned() } else { names.join(" × ") };
    let decisions: String = data
        .labelling
        .iter()
        .filter_map(Labelling::table)
        .flat_map(polyad_io::Table::decisions)
        .map(|phrase| phrase + "; ")
        .collect();
    let missing = with_values!(&data.values, |values| missing_share(values.view()));
    format!("read {read} as {}; {decisions}{missing}", by(data.values.shape()))
}

/// The same for a sparse tensor.
pub fn sparse_summary(SparseData { entries, modes }: &SparseData) -> String {
    let names: Vec<&str> = modes.iter().map(|mode| mode.name.as_str()).collect();
    let read = if names.is_empty() { "a sparse tensor".to_owned() } else { names.join(" × ") };
    let others = if entries.absent() == Absent::Zero { "zero" } else { "missing" };
    format!(
        "{read} as {}; {} cells have a value, and the others are {others}",
        by(entries.shape()),
        entries.values().len()
    )
}

/// The same for a table of samples.
pub fn samples_summary(Samples { features, factors, .. }: &Samples) -> String {
    let names: Vec<&str> = factors.iter().map(|factor| factor.name.as_str()).collect();
    let labels = if names.is_empty() { String::new() } else { format!("labels from {}; ", names.join(", ")) };
    format!(
        "read samples × features as {}; {labels}{}",
        by(features.shape()),
        missing_share(features.view().into_dyn())
    )
}

pub fn in_file(path: &Path, cause: impl ToString) -> Error {
    Error::File { path: path.to_owned(), cause: cause.to_string() }
}

/// An array that goes with the data, and so has its shape or its labels.
pub fn beside<T: Real>(path: &Path, data: &Data) -> Result<ArrayD<T>> {
    let other = read_data(path, &ReadOptions::default())?;
    if other.values.shape() != data.values.shape() && (other.modes().is_empty() || data.modes().is_empty()) {
        return Err(misshapen(path, other.values.shape(), data));
    }
    aligned(path, other, data)
}

/// The values of `other`, aligned with the data by name and label if both have any, and broadcast to its shape.
pub fn aligned<T: Real>(path: &Path, other: Data, data: &Data) -> Result<ArrayD<T>> {
    let are_labelled = !other.modes().is_empty() && !data.modes().is_empty();
    let alignment = are_labelled.then(|| Alignment::with_data(data.modes(), other.modes())).transpose();
    let mut values = other.values.cast::<T>();
    if let Some(alignment) = alignment.map_err(|cause| in_file(path, cause))? {
        values = alignment.apply(values.view()).into_owned();
    }
    if values.shape() == data.values.shape() {
        return Ok(values);
    }
    let whole = values.broadcast(data.values.shape()).ok_or_else(|| misshapen(path, values.shape(), data))?;
    Ok(whole.to_owned())
}

fn misshapen(path: &Path, shape: &[usize], data: &Data) -> Error {
    in_file(path, format!("has shape {shape:?}, but the data has shape {:?}", data.values.shape()))
}

pub fn data_path(text: &str) -> Result<PathBuf> {
    check_data_output(text.as_ref()).map(|()| text.into())
}

/// As a table, a list of the flagged values; as an array, true at each.
pub fn write_outliers(
    path: &Path,
    outliers: ArrayViewD<bool>,
    flagged: &[Flagged],
    like: Option<&Labelling>,
) -> Result<()> {
    let names = Names(like.map_or(&[], Labelling::modes));
    if is_table(path) {
        let table = like.and_then(Labelling::table);
        write_rows(path, table, &names.header(outliers.ndim()), flagged.iter().map(|own| names.row(own)))
    } else {
        write_data(path, outliers, like)
    }
}
