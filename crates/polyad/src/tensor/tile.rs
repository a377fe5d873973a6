//! A block laid out for iteration: a matrix whose rows are its fibres along one mode.
//!
//! Low-rank fits need three products of such a matrix, and nothing else. Each has a dense form and one whose
//! cost follows the observed entries.

use std::any::Any;
use std::cell::RefCell;

use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewD, ArrayViewMut2};
use polyad_linalg::{Real, SparsePattern, Write, elements, fused, multiply, multiply_into};

use super::entries::{Entries, converted};
use super::pass::Block;

/// Below this share of observed entries, iterating over a list of them beats dense products.
pub const SPARSE: f64 = 0.125;
/// A product with fewer columns than this is quicker as its transpose.
const THIN: usize = 16;

pub struct Tile<T> {
    /// Fibres, and the length of each.
    shape: (usize, usize),
    /// Where the listed entries are. Without it every entry is listed, row by row, and holes are NaN.
    pattern: Option<SparsePattern>,
    pub values: Vec<T>,
    pub weights: Option<Vec<T>>,
}

/// The modes in the order of a tile: `inner` last.
pub fn tile_order(order: usize, inner: usize) -> Vec<usize> {
    (0..order).filter(|&mode| mode != inner).chain([inner]).collect()
}

impl<T: Real> Tile<T> {
    pub fn new(block: &Block<T>, inner: usize) -> Self {
        let order = tile_order(block.ranges.len(), inner);
        let listed = |array: ArrayViewD<T>| elements(array.permuted_axes(&order[..])).into_owned();
        let (mut values, mut weights) = (listed(block.values().view()), block.weights.clone().map(listed));
        weights.iter_mut().flatten().for_each(|weight| *weight = T::of(weight.wide() / block.weight_unit));
        let shape = (values.len() / block.ranges[inner].len(), block.ranges[inner].len());
        let observed = values.iter().filter(|value| !value.is_nan()).count();
        let pattern = ((observed as f64) < SPARSE * values.len() as f64).then(|| SparsePattern::of(&values, shape.1));
        if let Some(pattern) = &pattern {
            (values, weights) = (pattern.gather(&values), weights.map(|weights| pattern.gather(&weights)));
        }
        Self { shape, pattern, values, weights }
    }

    /// The values of a sparse block as a single fibre, for the steps that take one entry at a time.
    pub fn of_entries(entries: &Entries) -> Self {
        let values = converted(&entries.values());
        Self { shape: (1, values.len()), pattern: None, values, weights: None }
    }

    /// Writes how much each entry counts: its own weight times its robust weight, if it has those, and zero for a hole.
    pub fn entry_weights(&self, robust: &[f32], out: &mut Vec<T>) {
        out.resize(self.values.len(), T::zero());
        fused::vectorized(
            #[inline(always)]
            || {
                if robust.is_empty() {
                    let observed = |value: &T| if value.is_nan() { T::zero() } else { T::one() };
                    out.iter_mut().zip(&self.values).for_each(|(out, value)| *out = observed(value));
                }
                out.iter_mut().zip(robust).for_each(|(out, &weight)| *out = T::of(weight.into()));
                if let Some(weights) = &self.weights {
                    out.iter_mut().zip(weights).for_each(|(out, &weight)| *out *= weight);
                }
            },
        );
    }

    fn dense<'a>(&self, entries: &'a [T]) -> ArrayView2<'a, T> {
        ArrayView2::from_shape(self.shape, entries).expect("a dense tile lists every entry")
    }

    /// The listed entries of `left` · `right`ᵀ.
    pub fn fitted(&self, left: &ArrayRef2<T>, right: &ArrayRef2<T>, out: &mut Vec<T>) {
        out.resize(self.values.len(), T::zero());
        match &self.pattern {
            Some(pattern) => pattern.sample_product(left, right, out),
            None => {
                let out = ArrayViewMut2::from_shape(self.shape, out).expect("a dense tile lists every entry");
                multiply_into(out, left, &right.t(), Write::Replace);
            }
        }
    }

    /// E · `right`, where E holds `entries` at the listed places.
    pub fn times(&self, entries: &[T], right: &ArrayRef2<T>) -> Array2<T> {
        match &self.pattern {
            Some(pattern) => pattern.times(entries, right),
            None => multiply(&self.dense(entries), right),
        }
    }

    /// Eᵀ · `left`, where E holds `entries` at the listed places.
    pub fn transposed_times(&self, entries: &[T], left: &ArrayRef2<T>) -> Array2<T> {
        match &self.pattern {
            Some(pattern) => pattern.transposed_times(entries, left),
            None if left.ncols() < THIN => multiply(&left.t(), &self.dense(entries)).reversed_axes(),
            None => multiply(&self.dense(entries).t(), left),
        }
    }
}

/// Lends `work` one of this thread's buffers for a tile's entries, so that no pass allocates one for each tile.
pub fn with_scratch<T: Real, R>(work: impl FnOnce(&mut Vec<T>) -> R) -> R {
    thread_local! {
        static SCRATCH: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
    }
    let spare = SCRATCH.with_borrow_mut(Vec::pop);
    let mut buffer: Box<Vec<T>> = spare.and_then(|buffer| buffer.downcast().ok()).unwrap_or_default();
    let result = work(&mut buffer);
    SCRATCH.with_borrow_mut(|spare| spare.push(buffer));
    result
}
