//! The labels of an array that is not from a table.

use std::collections::{BTreeMap, HashSet};

use ndarray::ArrayD;
use polyad::label::{Label, Mode};
use polyad::{Error, Real, Result};

#[cfg(feature = "netcdf")]
use crate::array::netcdf;
use crate::time::TimeGrid;

/// Whole numbers below this are exact in an `f64`.
const EXACT: f64 = (1u64 << 53) as f64;

/// The name and the labels of each mode of a netCDF variable, a MATLAB DataSet or a folder of matrices.
#[derive(Clone, Debug)]
pub struct Coordinates {
    pub(crate) modes: Vec<Mode>,
    /// For each mode of times that has been put on its grid, the place there of each slice that was read.
    pub(crate) places: BTreeMap<usize, Vec<usize>>,
    /// What else a netCDF file said of the variable.
    #[cfg(feature = "netcdf")]
    pub(crate) netcdf: Option<std::sync::Arc<netcdf::Metadata>>,
}

impl Coordinates {
    /// Coordinates that have these modes.
    pub fn new(modes: Vec<Mode>) -> Self {
        Self {
            modes,
            places: BTreeMap::new(),
            #[cfg(feature = "netcdf")]
            netcdf: None,
        }
    }

    pub(crate) fn ensure_fits(&self, shape: &[usize]) -> Result<()> {
        let own: Vec<usize> = self.modes.iter().map(|mode| mode.levels.len()).collect();
        if own == shape {
            return Ok(());
        }
        Err(Error::Invalid(format!("an array of shape {shape:?} does not fit labels of shape {own:?}")))
    }

    /// Puts each mode of dates or timestamps in order and on its grid, with NaN in `values` for the times that were missing.
    pub(crate) fn on_time_grid<T: Real>(&mut self, mut values: ArrayD<T>) -> Result<ArrayD<T>> {
        self.ensure_fits(values.shape())?;
        for (number, mode) in self.modes.iter_mut().enumerate() {
            let labels: Vec<String> = mode.levels.iter().map(Label::to_string).collect();
            let Some(grid) = TimeGrid::of(&labels)? else { continue };
            if grid.labels != labels {
                values = grid.spread(&values, number)?;
            }
            let places = self.places.entry(number).or_insert_with(|| (0..labels.len()).collect());
            places.iter_mut().for_each(|place| *place = grid.places[*place]);
            mode.levels = grid.labels.into_iter().map(Label::Text).collect();
        }
        Ok(values)
    }
}

/// The labels of a mode that has none: its indices.
pub fn indices(size: usize) -> Vec<Label> {
    (0..size as i64).map(Label::Integer).collect()
}

/// Numbers as labels, which are integers if all are whole. `None` if one is NaN or infinite.
pub fn number_labels(numbers: impl Iterator<Item = f64> + Clone) -> Option<Vec<Label>> {
    let whole = numbers.clone().all(|number| number.fract() == 0.0 && number.abs() < EXACT);
    let label = |number: f64| if whole { Label::Integer(number as i64) } else { Label::Number(number) };
    numbers.map(|number| number.is_finite().then(|| label(number))).collect()
}

pub fn are_distinct(labels: &[Label]) -> bool {
    labels.iter().map(Label::to_string).collect::<HashSet<_>>().len() == labels.len()
}
