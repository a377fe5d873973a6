//! Finding one's way in an array that is stored as a flat list, in C order.

use std::iter::StepBy;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The positions of the entries of one fibre.
pub type Fibre = StepBy<Range<usize>>;

/// A shape with its strides. An entry is named by its position in C order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<usize>", into = "Vec<usize>")]
pub struct Grid {
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl From<Vec<usize>> for Grid {
    fn from(shape: Vec<usize>) -> Self {
        Self::new(&shape)
    }
}

impl From<Grid> for Vec<usize> {
    fn from(grid: Grid) -> Self {
        grid.shape
    }
}

impl Grid {
    pub fn new(shape: &[usize]) -> Self {
        let stride = |mode: usize| shape[mode + 1..].iter().fold(1usize, |product, &size| product.saturating_mul(size));
        let strides = (0..shape.len()).map(stride).collect();
        Self { shape: shape.to_vec(), strides }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn order(&self) -> usize {
        self.shape.len()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.shape[0] * self.strides[0]
    }

    pub fn stride(&self, mode: usize) -> usize {
        self.strides[mode]
    }

    /// The index in `mode` of the entry at `position`.
    pub fn index(&self, position: usize, mode: usize) -> usize {
        position / self.strides[mode] % self.shape[mode]
    }

    /// The index in `mode` of every entry in turn.
    pub fn indices(&self, mode: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        let (size, stride) = (self.shape[mode], self.strides[mode]);
        let (mut index, mut repeats) = (0, 0);
        (0..self.len()).map(move |_| {
            if repeats == stride {
                (index, repeats) = (if index + 1 == size { 0 } else { index + 1 }, 0);
            }
            repeats += 1;
            index
        })
    }

    /// The entry `steps` further along `mode`, if there is one.
    pub fn moved(&self, position: usize, mode: usize, steps: isize) -> Option<usize> {
        let index = self.index(position, mode).checked_add_signed(steps)?;
        (index < self.shape[mode]).then(|| position.wrapping_add_signed(steps * self.strides[mode] as isize))
    }

    /// The entry whose indices are the sums of those of two others, each wrapped round its mode.
    pub fn wrapped_sum(&self, a: usize, b: usize) -> usize {
        let index = |mode: usize| (self.index(a, mode) + self.index(b, mode)) % self.shape[mode];
        (0..self.order()).map(|mode| index(mode) * self.strides[mode]).sum()
    }

    /// The fibres along `mode`.
    pub fn fibres(&self, mode: usize) -> impl ExactSizeIterator<Item = Fibre> + Send + '_ {
        let (size, stride) = (self.shape[mode], self.strides[mode]);
        (0..self.len() / size).map(move |number| {
            let first = number / stride * stride * size + number % stride;
            (first..first + size * stride).step_by(stride)
        })
    }

    /// Which of [`Self::fibres`] holds the entry.
    pub fn fibre_of(&self, position: usize, mode: usize) -> usize {
        let stride = self.strides[mode];
        position / (stride * self.shape[mode]) * stride + position % stride
    }

    /// The fibre along `mode` that holds the entry.
    pub fn fibre_through(&self, position: usize, mode: usize) -> Fibre {
        let stride = self.strides[mode];
        let first = position - self.index(position, mode) * stride;
        (first..first + self.shape[mode] * stride).step_by(stride)
    }

    /// The positions in one slice of `mode`.
    pub fn slice(&self, mode: usize, index: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        let stride = self.strides[mode];
        (index * stride..self.len()).step_by(stride * self.shape[mode]).flat_map(move |first| first..first + stride)
    }

    /// For each slice of `mode`, the number of `values` in it that are not NaN.
    pub fn counts(&self, values: &[f32], mode: usize) -> Vec<usize> {
        let mut counts = vec![0; self.shape[mode]];
        self.indices(mode).zip(values).for_each(|(index, value)| counts[index] += usize::from(!value.is_nan()));
        counts
    }
}
