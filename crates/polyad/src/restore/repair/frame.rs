//! What every step of a repair knows about the array.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::RepairOptions;
use super::cycle::Cycle;
use super::layout::{Layout, Likeness};
use super::units::Units;
use crate::Result;
use crate::solve::random::{Stream, seeded};
use crate::tensor::ensure_mode;
use crate::tensor::grid::Grid;

/// The shape of an array, its ordered modes and its units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub grid: Grid,
    pub layout: Layout,
    pub units: Units,
}

/// The ordered modes: those that the options name or, if they name none, the times and those that the data shows.
pub fn layout_of<T: Real>(
    grid: &Grid,
    values: &[T],
    options: &RepairOptions,
    samples: Option<usize>,
) -> Result<Layout> {
    let named = options.ordered.iter().flatten().chain(&options.times).chain(&samples);
    named.into_iter().try_for_each(|&mode| ensure_mode(mode, grid.order()))?;
    let mut random = seeded(options.seed, Stream::Sketch);
    let long: Vec<usize> = (0..grid.order()).filter(|&mode| grid.shape()[mode] > 1).collect();
    let is_ordered = |(mode, likeness): &(usize, Likeness)| match &options.ordered {
        Some(ordered) => ordered.contains(mode),
        None if options.times.contains(mode) || long.len() == 1 && samples.is_none() => true,
        None => likeness.shows_order(grid.shape()[*mode]) && (samples != Some(*mode) || likeness.is_smooth()),
    };
    let measured = long.iter().map(|&mode| (mode, Likeness::along(grid, values, mode, &mut random)));
    Ok(Layout::new(measured.filter(is_ordered).collect(), samples))
}

impl Frame {
    /// The frame of `values`, and the values in its standard units.
    pub fn new<T: Real>(grid: Grid, values: &[T], mut layout: Layout) -> (Self, Vec<f32>) {
        let units = Units::of(&grid, values, &layout);
        let standard = units.standardise(&grid, values);
        let cycles = layout.ordered.iter().filter_map(|own| Cycle::find(&grid, &standard, own.mode));
        // An array that is folded already has a weak cycle along its days, and its hours have none.
        layout.cycle = cycles.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(cycle, _)| cycle);
        (Self { grid, layout, units }, standard)
    }

    /// Whether an empty slice of `mode` can be filled from its neighbours. One with units of its own cannot.
    pub fn is_interpolated(&self, mode: usize) -> bool {
        self.layout.is_ordered(mode) && self.units.mode != Some(mode)
    }

    /// The mode whose slices may differ in how well they can be filled: that of the units, or else a short one across the main modes.
    pub fn series_mode(&self) -> Option<usize> {
        const SHORT: usize = 32;
        let is_across =
            |&mode: &usize| self.layout.samples != Some(mode) && self.layout.main_modes().all(|own| own.mode != mode);
        let is_short = |&mode: &usize| (2..=SHORT).contains(&self.grid.shape()[mode]);
        self.units.mode.or_else(|| (0..self.grid.order()).filter(is_across).find(is_short))
    }

    /// The slice of [`Units`] that holds an entry.
    pub fn unit_of(&self, position: usize) -> usize {
        self.units.slice_of(&self.grid, position)
    }
}
