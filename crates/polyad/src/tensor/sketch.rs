//! The data times small matrices, and the random sketch that is taken with the summary statistics of a tensor that is not in memory.

use ndarray::{Array2, ArrayD, s};
use polyad_linalg::{Real, cast, orthonormalize};
use serde::{Deserialize, Serialize};

use super::Tucker;
use super::entries::Entries;
use super::pass::{Block, Cut, Pass, Patch, State};
use super::product::times_each;
use crate::solve::random::{Stream, normal, seeded};

/// The widths that a sketch may have, the widest first.
const WIDTHS: [usize; 3] = [32, 24, 16];

/// The data times the transpose of each given factor. Modes without one stay as they are.
#[derive(Serialize, Deserialize)]
pub struct Project<T> {
    pub factors: Vec<Option<Array2<T>>>,
}

impl<T: Real> Project<T> {
    pub fn of(&self, block: &Block<T>) -> ArrayD<T> {
        let rows =
            |mode: usize| Some(self.factors[mode].as_ref()?.slice(s![block.ranges[mode].clone(), ..]).reversed_axes());
        times_each(block.values().view(), rows).into_owned()
    }
}

impl<T: Real> Pass<T> for Project<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        Cut::Long((0..self.factors.len()).filter(|&mode| self.factors[mode].is_some()).collect())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        Patch::new(block, self.of(block), |mode| self.factors[mode].is_none().then_some(mode))
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Patch<T> {
        let width = |(factor, &size): (&Option<Array2<T>>, &usize)| factor.as_ref().map_or(size, Array2::ncols);
        let core = ArrayD::zeros(self.factors.iter().zip(entries.shape).map(width).collect::<Vec<_>>());
        let model = Tucker { core, factors: self.factors.clone() };
        Patch::whole(entries.tucker_gradient(&entries.values(), &model, |_| false).core)
    }
}

pub type Sketch<T> = Project<T>;

/// A sketch's factors, and what they made of the data.
pub struct Sketched<T> {
    pub factors: Vec<Option<Array2<T>>>,
    pub product: ArrayD<T>,
}

impl<T: Real> Sketch<T> {
    /// Random factors for as few of the longest modes as leave a product within `room`, and as wide as then fits.
    pub fn new(shape: &[usize], room: usize, long: Option<usize>) -> Option<Self> {
        let mut modes: Vec<usize> = (0..shape.len()).collect();
        modes.sort_by_key(|&mode| (Some(mode) != long, std::cmp::Reverse((shape[mode], mode))));
        let entries = |&(count, width): &(usize, usize)| -> usize {
            modes
                .iter()
                .enumerate()
                .map(|(rank, &mode)| if rank < count { shape[mode].min(width) } else { shape[mode] })
                .product()
        };
        let choices = (1..shape.len()).flat_map(|count| WIDTHS.map(|width| (count, width)));
        let (count, width) =
            choices.filter(|(count, width)| shape[modes[count - 1]] > *width).find(|choice| entries(choice) <= room)?;
        let (mut factors, random) = (vec![None; shape.len()], &mut seeded(0, Stream::Sketch));
        for &mode in &modes[..count] {
            factors[mode] = Some(cast(&orthonormalize(&normal((shape[mode], width), random)).ok()?));
        }
        Some(Self { factors })
    }
}
