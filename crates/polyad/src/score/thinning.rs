//! Validation of a sparse tensor whose absent cells are zero.
//!
//! Random cells would nearly all be zeros. So a share of the non-zeros is held out, and reads as zero in training, which
//! shrinks the model by that share. Every cell that was zero in training is then a fair test: the held-out entries, and
//! the true zeros. The model's totals over those zeros are its totals over all cells, less those over the non-zeros.

use ndarray::{Array1, Array2, Axis, concatenate, s};
use polyad_linalg::Real;

use crate::solve::Observer;
use crate::tensor::{Sample, Totals, cells};
use crate::{Result, Tensor};

/// The totals over the training entries come from at most so many of them.
const MOST_PROBES: f64 = 100_000.0;

pub struct Thinning {
    /// The share of the non-zeros that is held out.
    share: f64,
    /// The indices of the held-out entries, and then of a sample of the training entries.
    pub indices: Array2<usize>,
    held_out: usize,
    /// The training entries for each one in that sample.
    per_probe: f64,
    /// At each held-out entry, the mean that the modes would give if they were independent.
    pub independent: Array1<f64>,
    /// The data's estimated sum, and its number of cells.
    sum: f64,
    cells: f64,
}

impl Thinning {
    pub fn new<T: Real>(
        data: &Tensor<T>,
        training: &Tensor<T>,
        held_out: &Sample,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let (indices, values) = training.draw(MOST_PROBES, !seed, observer)?;
        let probes = Sample::new(data.shape(), &indices, values);
        let stored = data.stored() as f64;
        let share = held_out.values.len() as f64 / stored;
        let sum = (held_out.values.sum() + probes.values.sum()) / (held_out.values.len() + probes.values.len()) as f64
            * stored;
        let independent = held_out.indices.map_axis(Axis(1), |index| {
            index
                .iter()
                .zip(data.stored_counts())
                .fold(sum, |mean, (&index, counts)| mean * counts[index] as f64 / stored)
        });
        Ok(Self {
            share,
            indices: concatenate![Axis(0), held_out.indices, probes.indices],
            held_out: held_out.values.len(),
            per_probe: training.stored() as f64 / probes.values.len().max(1) as f64,
            independent,
            sum,
            cells: cells(data.shape()),
        })
    }

    /// From a trained model's values at [`Self::indices`] and its totals: its predictions of the held-out entries, and
    /// its totals over the true zeros that go with them.
    pub fn split(&self, values: &Array1<f64>, totals: Totals) -> (Array1<f64>, Totals) {
        let predicted = values.slice(s![..self.held_out]);
        let probes = Totals::of(&values.slice(s![self.held_out..]).to_vec());
        let training = Totals { sum: probes.sum * self.per_probe, squares: probes.squares * self.per_probe };
        let zeros = totals.without(training).without(Totals::of(&predicted.to_vec()));
        let growth = (1.0 - self.share).recip();
        let zeros =
            Totals { sum: zeros.sum * growth * self.share, squares: zeros.squares * growth * growth * self.share };
        (&predicted * growth, zeros)
    }

    /// The arguments of [`Self::split`] for the model that has the training data's mean everywhere, in multiples of `unit`.
    pub fn constant(&self, unit: f64) -> (Array1<f64>, Totals) {
        let sum = self.sum / unit * (1.0 - self.share);
        (Array1::from_elem(self.indices.nrows(), sum / self.cells), Totals { sum, squares: sum * sum / self.cells })
    }
}
