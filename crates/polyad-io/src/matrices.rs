//! A folder of matrices, one file a sample, as one labelled tensor.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use ndarray::Axis;
use polyad::label::{Label, Mode};
use polyad::{Result, threads};

use crate::array::stack::stack;
use crate::array::{Outcome, by};
use crate::coordinates::{are_distinct, indices, number_labels};
use crate::folder::{list_files, skipped_in};
use crate::table::number_in;
use crate::{AnyArray, Coordinates, Data, ReadOptions, is_array, is_table, read_data, unreadable};

/// The samples of a folder, in natural order.
#[derive(Clone, Debug)]
pub struct Matrices {
    folder: PathBuf,
    /// The file of each sample, starting with the folder's path.
    pub paths: Vec<PathBuf>,
    strays: usize,
}

/// One file's array, and its modes.
struct Sample {
    values: AnyArray,
    modes: Vec<Mode>,
}

/// Lists the tables or arrays in `folder` and below it: those of the extension that most of them have.
///
/// # Errors
/// If a folder cannot be read.
pub fn list_matrices(folder: &Path) -> Result<Matrices> {
    let (mut paths, strays) = list_files(folder, |path| is_table(path) || is_array(path))?;
    let extension = |path: &PathBuf| path.extension().unwrap_or_default().to_ascii_lowercase();
    let mut counts = BTreeMap::new();
    paths.iter().for_each(|path| *counts.entry(extension(path)).or_insert(0) += 1);
    // Where each sample has a log beside it, the log is the text file.
    let usual = counts.iter().max_by_key(|&(own, count)| (count, own != "txt")).map(|(own, _)| own);
    let files = paths.len() + strays;
    paths.retain(|path| Some(&extension(path)) == usual);
    Ok(Matrices { folder: folder.to_owned(), strays: files - paths.len(), paths })
}

/// The labels as numbers, if all are such and stay distinct. A code such as 007 is no number.
fn as_numbers(labels: &[Label]) -> Option<Vec<Label>> {
    let number = |label: &Label| {
        let text = label.to_string();
        let is_code = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
        number_in(&text).filter(|_| !is_code)
    };
    let numbers: Vec<f64> = labels.iter().map(number).collect::<Option<_>>()?;
    number_labels(numbers.iter().copied()).filter(|labels| are_distinct(labels))
}

impl Sample {
    fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        let mut options = ReadOptions { wide: is_table(path) && options.value.is_none(), ..options.clone() };
        let mut data = read_data(path, &options)?;
        // A name in the corner of a header of numbers, as in "nm, 230, 235", stands over the labels of the rows.
        if let [_, Mode { levels, .. }] = data.modes()
            && let [corner, numbers @ ..] = &levels[..]
            && options.wide
            && options.modes.is_empty()
            && number_in(&corner.to_string()).is_none()
            && !numbers.is_empty()
            && as_numbers(numbers).is_some()
        {
            options.modes = vec![corner.to_string()];
            data = read_data(path, &options)?;
        }
        let unlabelled =
            |(number, &size): (usize, &usize)| Mode { name: format!("mode {number}"), levels: indices(size) };
        let mut modes = data.modes().to_vec();
        modes.extend((1..).zip(data.values.shape()).skip(modes.len()).map(unlabelled));
        for mode in &mut modes {
            mode.levels = as_numbers(&mode.levels).unwrap_or_else(|| mode.levels.clone());
        }
        Ok(Self { values: data.values, modes })
    }

    /// The values with their slices in the order of the labels of `modes`, which are those of the file `first`.
    fn aligned(mut self, modes: &[Mode], first: &str) -> Outcome<AnyArray> {
        let shape: Vec<usize> = modes.iter().map(|mode| mode.levels.len()).collect();
        if self.modes.len() != modes.len() {
            return Err(format!("is {}, but {first} is {}", by(self.values.shape()), by(&shape)));
        }
        for (number, (own, mode)) in self.modes.iter().zip(modes).enumerate().filter(|(_, (a, b))| a.levels != b.levels)
        {
            let order = order_in(own, mode).map_err(|difference| {
                format!(
                    "its {} labels differ from those of {first}: {difference} (it is {}, and {first} is {}); \
                     all samples must have the same axes, but for the rows in PARAFAC2",
                    mode.name,
                    by(self.values.shape()),
                    by(&shape)
                )
            })?;
            self.values = match self.values {
                AnyArray::F32(array) => AnyArray::F32(array.select(Axis(number), &order)),
                AnyArray::F64(array) => AnyArray::F64(array.select(Axis(number), &order)),
            };
        }
        Ok(self.values)
    }
}

/// The position in `own` of each label of `wanted`, or the first way in which they differ.
fn order_in(own: &Mode, wanted: &Mode) -> Outcome<Vec<usize>> {
    let mut positions: HashMap<String, usize> = own.levels.iter().map(Label::to_string).zip(0..).collect();
    if positions.len() < own.levels.len() {
        return Err("some repeat".into());
    }
    let position = |label: &Label| positions.remove(&label.to_string()).ok_or_else(|| format!("it lacks {label}"));
    let order = wanted.levels.iter().map(position).collect::<Outcome<_>>()?;
    positions.into_values().min().map_or(Ok(order), |extra| Err(format!("it also has {}", own.levels[extra])))
}

/// Unless all samples have the same rows, labels those of each by the positions in the longest.
fn number_ragged_rows(samples: &mut [Sample]) {
    if samples.iter().any(|sample| sample.modes[0].levels != samples[0].modes[0].levels) {
        let longest = samples.iter().map(|sample| sample.modes[0].levels.len()).max().unwrap_or(0);
        samples.iter_mut().for_each(|sample| sample.modes[0] = Mode { name: "row".into(), levels: indices(longest) });
    }
}

impl Matrices {
    /// Reads the files, on all threads, as samples × rows × columns. A sample is labelled by its path without the extension.
    pub(crate) fn read(&self, options: &ReadOptions) -> Result<Data> {
        self.read_as(options, false)
    }

    /// If `may_be_ragged`, matrices whose rows differ are stacked by position, and the shorter ones end in NaN.
    pub(crate) fn read_as(&self, options: &ReadOptions, may_be_ragged: bool) -> Result<Data> {
        let Self { folder, paths, strays } = self;
        let inside = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let first = inside(paths.first().ok_or_else(|| unreadable(folder, "holds no table or array file"))?);
        let mut samples: Vec<Sample> =
            threads::collect(paths.iter(), |path| Sample::read(path, options)).into_iter().collect::<Result<_>>()?;
        if may_be_ragged && samples.iter().all(|sample| sample.modes.len() == 2) {
            number_ragged_rows(&mut samples);
        }
        let modes = samples[0].modes.clone();
        let shape: Vec<usize> = modes.iter().map(|mode| mode.levels.len()).collect();
        let aligned = |(sample, path): (Sample, &PathBuf)| {
            sample.aligned(&modes, &first.to_string_lossy()).map_err(|cause| unreadable(path, cause))
        };
        let arrays = samples.into_iter().zip(paths).map(aligned).collect::<Result<_>>()?;
        let values = stack(arrays, &shape).map_err(|cause| unreadable(folder, cause))?;
        let label = |path: &PathBuf| {
            let name = inside(path).with_extension("");
            Label::Text(name.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"))
        };
        let samples = Mode { name: "sample".into(), levels: paths.iter().map(label).collect() };
        let extension = first.extension().unwrap_or_default().to_string_lossy();
        Ok(Data {
            skipped: skipped_in(folder, &[(*strays, &format!("hidden or not .{extension} files"))]),
            ..Data::labelled(values, Coordinates::new([vec![samples], modes].concat()))
        })
    }
}
