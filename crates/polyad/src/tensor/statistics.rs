//! The passes that take the summary statistics of the input, and that read single entries.

use ndarray::{Array1, ArrayViewD, Axis};
use polyad_linalg::{Real, fused};
use serde::{Deserialize, Serialize};

use super::digest::digest_of;
use super::entries::Entries;
use super::part::within;
use super::pass::{Block, Cut, Merge, Pass, Patch, State};
use super::sketch::Sketch;
use super::{in_memory_order, memory_order, unfolded};

/// The first pass: takes the scale and counts the holes.
#[derive(Serialize, Deserialize)]
pub struct Summarize<T> {
    pub sketch: Option<Sketch<T>>,
    /// Whether to take a digest of the values.
    pub digested: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Statistics<T> {
    pub largest: f64,
    pub norm: f64,
    /// For each mode, the holes in each slice; `None` if there are none at all.
    pub holes: Option<Vec<Patch<f64>>>,
    /// For each mode of a sparse tensor, the listed entries of each slice that are no holes.
    pub listed: Option<Vec<Patch<f64>>>,
    /// The sketch of the blocks that have none.
    pub sketched: Option<Patch<T>>,
    pub digest: u64,
}

impl<T: Real> Merge for Statistics<T> {
    fn merge(&mut self, other: Self) {
        (self.largest, self.norm) = (self.largest.max(other.largest), self.norm.hypot(other.norm));
        self.digest = self.digest.wrapping_add(other.digest);
        self.holes.merge(other.holes);
        self.listed.merge(other.listed);
        self.sketched.merge(other.sketched);
        self.sketched.take_if(|_| self.holes.is_some());
    }
}

impl<T: Real> Pass<T> for Summarize<T> {
    type Summary = Statistics<T>;

    fn cut(&self) -> Cut {
        self.sketch.as_ref().map_or(Cut::Long(Vec::new()), Pass::cut)
    }

    fn map(&self, block: &Block<T>, state: &mut State<T>) -> Statistics<T> {
        let values = block.values();
        let fused::Magnitude { largest, norm, holes } = fused::magnitude(&in_memory_order(values.view()));
        let holes = (holes > 0).then(|| {
            let flags = values.mapv(|value| if value.is_nan() { 1.0 } else { 0.0 });
            slice_sums(flags.view())
                .into_iter()
                .enumerate()
                .map(|(mode, sums)| Patch::new(block, sums, |_| Some(mode)))
                .collect()
        });
        let sketched = self.sketch.as_ref().filter(|_| holes.is_none()).map(|sketch| sketch.map(block, state));
        let digest = if self.digested { digest_of(block) } else { 0 };
        Statistics { largest, norm, holes, listed: None, sketched, digest }
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Statistics<T> {
        let fused::Magnitude { largest, norm, holes } = fused::magnitude(entries.stored);
        let count = |of_holes: bool| {
            let sums = |mode| entries.slice_sums(mode, |entry| f64::from(entries.stored[entry].is_nan() == of_holes));
            (0..entries.shape.len()).map(|mode| Patch::whole(Array1::from(sums(mode)).into_dyn())).collect()
        };
        let holes = (holes > 0).then(|| count(true));
        Statistics { largest, norm, holes, listed: Some(count(false)), sketched: None, digest: 0 }
    }

    fn digest(&self) -> Option<fn(&Statistics<T>) -> u64> {
        self.digested.then_some(|statistics| statistics.digest)
    }
}

/// For each mode, the sum of each slice.
fn slice_sums(tensor: ArrayViewD<f64>) -> Vec<ndarray::ArrayD<f64>> {
    let fastest = *memory_order(&tensor).last().expect("a tensor has a mode");
    let others = tensor.sum_axis(Axis(fastest)).insert_axis(Axis(fastest));
    let order = memory_order(&tensor);
    let rows = tensor.view().permuted_axes(&order[..]);
    let sums = |mode: usize| {
        let matrix =
            if mode == fastest { unfolded(rows.view(), order.len() - 1) } else { unfolded(others.view(), mode) };
        matrix.sum_axis(Axis(1)).into_dyn()
    };
    (0..tensor.ndim()).map(sums).collect()
}

/// Reads the values at some indices, which are in order.
#[derive(Serialize, Deserialize)]
pub struct Gather(pub Vec<Vec<usize>>);

/// Positions among those indices, and the values there.
#[derive(Serialize, Deserialize)]
pub struct Gathered(pub Vec<(usize, f64)>);

impl Merge for Gathered {
    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl<T: Real> Pass<T> for Gather {
    type Summary = Gathered;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Gathered {
        let values = block.values();
        Gathered(
            within(&self.0, &block.ranges).map(|(position, index)| (position, values[&index[..]].wide())).collect(),
        )
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Gathered {
        let found =
            |(position, index): (usize, &Vec<usize>)| Some((position, entries.stored[entries.position(index)?]));
        Gathered(self.0.iter().enumerate().filter_map(found).collect())
    }
}
