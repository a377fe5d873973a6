//! The passes that check the input.

use ndarray::{ArrayViewD, Axis};
use polyad_linalg::{Real, fused};
use serde::Serialize;

use super::pass::{Block, Cut, Merge, Pass, Patch, State};
use super::{in_memory_order, memory_order, unfolded};

/// The first pass: takes the scale and counts the holes.
#[derive(Serialize)]
pub struct Survey;

pub struct Surveyed {
    pub largest: f64,
    pub norm: f64,
    /// For each mode, the holes in each slice; `None` if there are none at all.
    pub holes: Option<Vec<Patch<f64>>>,
}

impl Merge for Surveyed {
    fn merge(&mut self, other: Self) {
        (self.largest, self.norm) = (self.largest.max(other.largest), self.norm.hypot(other.norm));
        self.holes.merge(other.holes);
    }
}

impl<T: Real> Pass<T> for Survey {
    type Summary = Surveyed;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Surveyed {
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
        Surveyed { largest, norm, holes }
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

/// Counts the observed values below zero.
#[derive(Serialize)]
pub struct Negatives;

impl<T: Real> Pass<T> for Negatives {
    type Summary = f64;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> f64 {
        in_memory_order(block.values().view()).iter().filter(|&&value| value < T::zero()).count() as f64
    }
}
