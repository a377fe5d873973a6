//! A cell array of matrices as one tensor.

use ndarray::{ArrayD, Axis, IxDyn};

use super::{Format, Node};
use crate::Data;
use crate::array::stack::stack;
use crate::array::{AnyArray, Outcome};

/// Cells of real numbers whose shapes differ in at most one mode, as batches of different lengths do.
///
/// The tensor has the modes of the cell array and then those of its cells, less the modes of size one. Shorter and empty
/// cells are padded with NaN.
pub struct Stack<'a> {
    /// The shape of the cell array.
    grid: &'a [usize],
    /// The largest size of each mode of the cells.
    largest: Vec<usize>,
    /// The place of each cell's values, unless it is empty.
    places: Vec<Option<usize>>,
}

impl<'a> Stack<'a> {
    pub fn of(grid: &'a [usize], items: &[Node]) -> Option<Self> {
        let array = |item| match item {
            &Node::Numbers { ref shape, place } => Some(Some((shape, place))),
            Node::Empty(_) => Some(None),
            _ => None,
        };
        let arrays: Vec<_> = items.iter().map(array).collect::<Option<_>>()?;
        let shapes = || arrays.iter().flatten().map(|&(shape, _)| shape);
        let first = shapes().next()?;
        if shapes().any(|shape| shape.len() != first.len()) {
            return None;
        }
        let ragged = (0..first.len()).filter(|&mode| shapes().any(|shape| shape[mode] != first[mode])).count();
        let largest = (0..first.len()).filter_map(|mode| shapes().map(|shape| shape[mode]).max()).collect();
        let places = arrays.iter().map(|array| array.map(|(_, place)| place)).collect();
        (ragged <= 1).then_some(Self { grid, largest, places })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.grid.iter().chain(&self.largest).copied().filter(|&size| size != 1).collect()
    }

    pub fn read(&self, format: &dyn Format) -> Outcome<Data> {
        let mut loaded = format.load(&self.places.iter().flatten().copied().collect::<Vec<_>>())?.into_iter();
        let empty = || AnyArray::F64(ArrayD::zeros(IxDyn(&[0])));
        let cells = self.places.iter().map(|place| place.and_then(|_| loaded.next()).unwrap_or_else(empty));
        let values = match stack(cells.collect(), &self.largest)? {
            AnyArray::F32(array) => AnyArray::F32(self.arranged(array)),
            AnyArray::F64(array) => AnyArray::F64(self.arranged(array)),
        };
        Ok(values.into())
    }

    /// Folds the first mode, which runs through the cells in column-major order, into the modes of the cell array.
    fn arranged<T>(&self, array: ArrayD<T>) -> ArrayD<T> {
        let shape: Vec<usize> = self.grid.iter().rev().chain(&self.largest).copied().collect();
        let order: Vec<usize> = (0..self.grid.len()).rev().chain(self.grid.len()..shape.len()).collect();
        let array = array.into_shape_with_order(shape).expect("one slice for each cell").permuted_axes(order);
        (0..array.ndim())
            .rev()
            .fold(array, |array, mode| if array.shape()[mode] == 1 { array.remove_axis(Axis(mode)) } else { array })
    }
}
