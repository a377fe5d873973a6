//! Random entries of a sparse tensor. Their indices decide which are drawn, so it does not matter where they lie.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::entries::Entries;
use super::pass::{Block, Cut, Merge, Pass, State};
use super::runner::Runner;
use super::{Sample, Tensor};
use crate::Result;
use crate::solve::Observer;

/// Takes each observed entry whose hash falls in the lowest `share` of all hashes.
#[derive(Serialize, Deserialize)]
pub struct Draw {
    share: f64,
    seed: u64,
}

/// The hash, the indices and the value of each entry that was drawn.
#[derive(Serialize, Deserialize)]
pub struct Drawn(Vec<(u64, Vec<usize>, f64)>);

impl Merge for Drawn {
    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl<T: Real> Pass<T> for Draw {
    type Summary = Drawn;

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, _: &Block<T>, _: &mut State<T>) -> Drawn {
        unreachable!("the entries of a dense tensor are drawn by their positions")
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Drawn {
        let mut bytes = Vec::new();
        let draw = |(entry, &value): (usize, &f64)| {
            bytes.clear();
            entries.indices.iter().for_each(|own| bytes.extend(own[entry].to_le_bytes()));
            let hash = XxHash3_64::oneshot_with_seed(self.seed, &bytes);
            (hash as f64 <= self.share * u64::MAX as f64 && !value.is_nan())
                .then(|| (hash, entries.index(entry), value))
        };
        Drawn(entries.stored.iter().enumerate().filter_map(draw).collect())
    }
}

impl<T: Real> Tensor<'_, T> {
    /// The indices and the values of about `wanted` listed entries of a sparse tensor, in a random order.
    pub(crate) fn draw(
        &self,
        wanted: f64,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<(Vec<Vec<usize>>, Vec<f64>)> {
        let pass = Draw { share: wanted / self.stored().max(1) as f64, seed };
        let Drawn(mut drawn) = Runner::around(self, 1.0).run(&pass, observer)?;
        drawn.sort_unstable_by_key(|entry| entry.0);
        Ok(drawn.into_iter().map(|(_, index, value)| (index, value)).unzip())
    }

    /// [`Self::sample`] of a sparse tensor. If absent cells are zero, the sample has twice as many other cells, so that
    /// it shows how common zeros are. Each of those has the indices of several entries, and so lies among the data.
    pub(super) fn sample_of_sparse(&self, wanted: usize, observer: &mut dyn Observer) -> Result<Sample> {
        let (mut indices, mut values) = self.draw(wanted as f64, 0, observer)?;
        if self.has_absent_zeros() {
            let count = indices.len();
            let mixed = |cell: usize| {
                let index = |mode: usize| indices[(cell + mode * (1 + cell / count)) % count][mode];
                (0..self.shape().len()).map(index).collect()
            };
            let others: Vec<Vec<usize>> = (0..2 * count).map(mixed).collect();
            values.extend(self.at(&others, observer)?);
            indices.extend(others);
        }
        Ok(Sample::new(self.shape(), &indices, values))
    }
}
