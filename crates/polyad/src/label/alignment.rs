//! Matching the modes of one array to those of another, by name and label.

use std::collections::HashMap;

use ndarray::{ArrayD, ArrayViewD, Axis, CowArray, IxDyn};
use serde::Serialize;

use super::factor::some_of;
use super::{Label, Mode};
use crate::error::ensure;
use crate::tensor::inverse_order;
use crate::{Error, Result};

/// How an array must be transposed and reordered to lie as the data or the model that it goes with.
///
/// Modes are matched by name, in any case. Those without a name are matched from the last, as in broadcasting.
/// Slices are matched by label; in a mode that has no labels on one side, by position.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alignment {
    /// For each mode of the reference, the mode of the array that goes there. `None` if the array lacks it.
    axes: Vec<Option<usize>>,
    /// For each mode of the array, the slices to take. `None` if it is in order.
    slices: Vec<Option<Vec<usize>>>,
}

/// What an array is to its reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// A mask or weights. It may lack modes, and may have labels to spare.
    Companion,
    /// New samples along this mode, whose name and labels are their own. One sample may lack the mode.
    Samples(usize),
}

impl Alignment {
    /// Aligns a mask, weights or the like, which has the modes `given`, with data.
    ///
    /// # Errors
    /// If it has a mode that the data lacks, or lacks a label that the data has.
    pub fn with_data(data: &[Mode], given: &[Mode]) -> Result<Self> {
        Self::new(data, given, Role::Companion)
    }

    /// Aligns new samples, which have the modes `given`, with a model whose samples lie along `mode`.
    ///
    /// # Errors
    /// If any other mode differs in its name or its set of labels.
    pub fn with_model(model: &[Mode], given: &[Mode], mode: usize) -> Result<Self> {
        Self::new(model, given, Role::Samples(mode))
    }

    /// For each mode of a model, the mode of a list of entries that goes there, and the model's slice for each of that
    /// mode's labels if they are not in order. The entries may lack labels. Those along `samples` are their own.
    ///
    /// # Errors
    /// If the modes differ, or the entries have a label that the model lacks.
    pub fn places_in_model(
        model: &[Mode],
        given: &[Mode],
        samples: Option<usize>,
    ) -> Result<Vec<(usize, Option<Vec<u32>>)>> {
        let role = samples.map_or(Role::Companion, Role::Samples);
        let axes: Option<Vec<usize>> = matched_modes(model, given, role).and_then(|axes| axes.into_iter().collect());
        let axes = axes.ok_or_else(|| other_modes(model, given, Role::Samples(0)))?;
        let places = |(mode, axis): (usize, usize)| {
            let (own, given) = (&model[mode], &given[axis]);
            if Some(mode) == samples || own.levels == given.levels || own.levels.is_empty() {
                return Ok((axis, None));
            }
            let known: HashMap<String, u32> = own.levels.iter().map(Label::to_string).zip(0..).collect();
            let place = |label: &Label| {
                known.get(&label.to_string()).copied().ok_or_else(|| {
                    Error::Invalid(format!(
                        "the model does not know the {} {label}; it has {}",
                        own.name,
                        own.some_levels()
                    ))
                })
            };
            Ok((axis, Some(given.levels.iter().map(place).collect::<Result<_>>()?)))
        };
        axes.into_iter().enumerate().map(places).collect()
    }

    fn new(reference: &[Mode], given: &[Mode], role: Role) -> Result<Self> {
        let axes = matched_modes(reference, given, role).ok_or_else(|| other_modes(reference, given, role))?;
        let mut slices = vec![None; given.len()];
        for (mode, axis) in axes.iter().enumerate().filter(|&(mode, _)| role != Role::Samples(mode)) {
            if let Some(axis) = *axis {
                slices[axis] = matched_slices(&reference[mode], &given[axis], role)?;
            }
        }
        Ok(Self { axes, slices })
    }

    /// The array as its reference lies, with a mode of size one for each that it lacks.
    ///
    /// # Panics
    /// If it does not have the shape of the modes that were given.
    pub fn apply<'a, T: Clone>(&self, array: ArrayViewD<'a, T>) -> CowArray<'a, T, IxDyn> {
        let mut array = CowArray::from(array);
        for (axis, slices) in self.reordered() {
            array = array.select(Axis(axis), slices).into();
        }
        self.lacking().fold(array.permuted_axes(self.order()), |array, mode| array.insert_axis(Axis(mode)))
    }

    /// The inverse of [`Self::apply`] for new samples: a result, laid out as they were.
    pub(crate) fn undo<T: Clone>(&self, array: ArrayD<T>) -> ArrayD<T> {
        let array = self.lacking().rev().fold(array, |array, mode| array.remove_axis(Axis(mode)));
        let array = array.permuted_axes(inverse_order(&self.order()));
        self.reordered().fold(array, |array, (axis, slices)| array.select(Axis(axis), &inverse_order(slices)))
    }

    /// Where the entry that has this index in the aligned array was before.
    pub(crate) fn original_index(&self, index: &[usize]) -> Vec<usize> {
        let mut original = vec![0; self.slices.len()];
        for (axis, &position) in self.axes.iter().zip(index) {
            if let Some(axis) = *axis {
                original[axis] = self.slices[axis].as_ref().map_or(position, |slices| slices[position]);
            }
        }
        original
    }

    fn order(&self) -> Vec<usize> {
        self.axes.iter().flatten().copied().collect()
    }

    fn lacking(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.axes.len()).filter(|&mode| self.axes[mode].is_none())
    }

    fn reordered(&self) -> impl Iterator<Item = (usize, &[usize])> {
        self.slices.iter().enumerate().filter_map(|(axis, slices)| Some((axis, slices.as_deref()?)))
    }
}

impl Role {
    fn reference(self) -> &'static str {
        if self == Self::Companion { "the data" } else { "the model" }
    }
}

fn other_modes(reference: &[Mode], given: &[Mode], role: Role) -> Error {
    let names = |modes: &[Mode]| some_of(modes.iter().map(|mode| &mode.name));
    Error::Invalid(format!("the modes are {}, but {} has {}", names(given), role.reference(), names(reference)))
}

/// Whether the mode has a name of its own, and not one that polyad or xarray gives by default.
fn is_named(mode: &Mode) -> bool {
    let stem = mode.name.trim_end_matches(|c: char| c.is_ascii_digit());
    !["row", "column", "column ", "mode ", "dim_"].contains(&stem) && !mode.name.is_empty()
}

/// For each mode of the reference, its counterpart among those given. `None` if some mode can have none.
fn matched_modes(reference: &[Mode], given: &[Mode], role: Role) -> Option<Vec<Option<usize>>> {
    let is_free = |mode: usize| role == Role::Samples(mode);
    let mut axes = vec![None; reference.len()];
    let mut unmatched: Vec<usize> = (0..given.len()).collect();
    for same in [|a: &str, b: &str| a == b, |a: &str, b: &str| a.to_lowercase() == b.to_lowercase()] {
        for (own, axis) in reference.iter().zip(&mut axes).filter(|(own, axis)| is_named(own) && axis.is_none()) {
            let found = unmatched.iter().position(|&other| same(&own.name, &given[other].name));
            *axis = found.map(|position| unmatched.remove(position));
        }
    }
    let is_one_sample = given.len() < reference.len();
    for (mode, axis) in axes.iter_mut().enumerate().rev() {
        if axis.is_none() && !(is_one_sample && is_free(mode)) {
            *axis = unmatched.pop_if(|other| is_free(mode) || !is_named(&reference[mode]) || !is_named(&given[*other]));
        }
    }
    let is_whole = role == Role::Companion || (0..axes.len()).all(|mode| axes[mode].is_some() || is_free(mode));
    (unmatched.is_empty() && is_whole).then_some(axes)
}

/// Whether the labels are 0, 1, 2…, which pandas and xarray give to data that has none.
fn are_positions(labels: &[Label]) -> bool {
    labels.iter().zip(0..).all(|(label, position)| *label == Label::Integer(position))
}

/// For each label of the reference, its position in `given`. `None` if the slices go by position.
///
/// Labels match if they are written the same, since a table's labels are text where pandas has numbers.
fn matched_slices(reference: &Mode, given: &Mode, role: Role) -> Result<Option<Vec<usize>>> {
    let (wanted, found) = (&reference.levels, &given.levels);
    if wanted == found || wanted.is_empty() || found.is_empty() {
        return Ok(None);
    }
    let written = |labels: &[Label]| labels.iter().map(Label::to_string).collect::<Vec<_>>();
    let (wanted_texts, found_texts) = (written(wanted), written(found));
    if wanted_texts == found_texts {
        return Ok(None);
    }
    let positions: HashMap<&String, usize> = found_texts.iter().zip(0..).collect();
    let is_text = |labels: &[Label]| labels.iter().all(|label| matches!(label, Label::Text(_)));
    let is_unlabelled = are_positions(wanted) && is_text(found) || are_positions(found) && is_text(wanted);
    if is_unlabelled && !wanted_texts.iter().any(|label| positions.contains_key(label)) {
        return Ok(None);
    }
    let differ = format!("the labels of {} differ from those of {}", reference.name, role.reference());
    let mut taken = vec![false; found.len()];
    let mut slices = Vec::with_capacity(wanted.len());
    for label in &wanted_texts {
        let Some(&position) = positions.get(label) else {
            return Err(Error::Invalid(format!("{differ}: {label} is not among {}", given.some_levels())));
        };
        taken[position] = true;
        slices.push(position);
    }
    let repeats = positions.len() < found.len() || taken.iter().filter(|&&taken| taken).count() < slices.len();
    ensure!(!repeats, "{differ}, and cannot be matched because some repeat");
    match taken.iter().position(|taken| !taken).filter(|_| role != Role::Companion) {
        Some(spare) => Err(Error::Invalid(format!("{differ}: it does not have {}", found[spare]))),
        None => Ok(Some(slices)),
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    fn modes(modes: &[(&str, &str)]) -> Vec<Mode> {
        let mode = |&(name, labels): &(&str, &str)| Mode {
            name: name.into(),
            levels: labels.split_whitespace().map(Label::from).collect(),
        };
        modes.iter().map(mode).collect()
    }

    #[test]
    fn samples_are_aligned_and_results_go_back() {
        let model = modes(&[("day", "1 2 3 4"), ("site", "a b c")]);
        let alignment = Alignment::with_model(&model, &modes(&[("Site", "c a b"), ("new", "x y")]), 0).unwrap();
        let given = array![[3, 6], [1, 4], [2, 5]].into_dyn();
        let aligned = alignment.apply(given.view()).into_owned();
        assert_eq!(aligned, array![[1, 2, 3], [4, 5, 6]].into_dyn());
        assert_eq!(alignment.original_index(&[1, 0]), [1, 1]);
        assert_eq!(alignment.undo(aligned), given);
    }

    #[test]
    fn a_mask_may_lack_modes_and_have_more_labels_but_samples_may_not() {
        let (reference, given) = (modes(&[("site", "a b"), ("day", "1 2")]), modes(&[("site", "c b a")]));
        let mask = array![3, 2, 1].into_dyn();
        let aligned = Alignment::with_data(&reference, &given).unwrap().apply(mask.view());
        assert_eq!(aligned, array![[1], [2]].into_dyn());
        assert!(Alignment::with_model(&reference, &given, 1).unwrap_err().to_string().contains("does not have c"));
        assert!(Alignment::with_model(&reference, &given, 0).unwrap_err().to_string().contains("the modes are site"));
    }
}
