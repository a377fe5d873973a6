//! Runs passes over a tensor in memory, on all threads.

use polyad_linalg::{Real, threads};

use super::blocks::{Ranges, bricks, grid, slabs};
use super::pass::{Cut, Merge, Pass, Reading, State};
use super::{Observed, memory_order};
use crate::Result;
use crate::solve::{Observer, check};

/// Entries of a block that is read once.
const SLAB: usize = 1 << 17;
/// Entries of a tile: its values, its state and one scratch copy stay in a core's own cache.
const TILE: usize = 1 << 15;

type Blocks<T> = Vec<(Ranges, State<T>)>;

/// Cuts the data into blocks, owns their state, and merges their summaries in a fixed order.
pub struct Runner<'a, T> {
    pub data: &'a Observed<'a, T>,
    pub reading: Reading,
    /// The mode that the tiles lie along, and each tile's ranges and state.
    tiles: Option<(usize, Blocks<T>)>,
}

impl<'a, T: Real> Runner<'a, T> {
    /// A runner whose values are scaled so that their squares can neither overflow nor vanish.
    pub fn new(data: &'a Observed<'a, T>) -> Self {
        Self::around(data, data.largest())
    }

    /// A runner whose values are scaled to keep those of size `typical` in range.
    pub fn around(data: &'a Observed<'a, T>, typical: f64) -> Self {
        let in_range = typical == 0.0 || (1e-4..1e6).contains(&typical);
        let scale = if in_range { 1.0 } else { (-typical.log2().round()).clamp(-1020.0, 1020.0).exp2() };
        Self { data, reading: Reading { scale, filled: None }, tiles: None }
    }

    /// A runner over the same data that reads holes as zero and clips the rest to `limit`.
    pub fn filled(&self, limit: f64) -> Self {
        Self { data: self.data, reading: Reading { filled: Some(limit), ..self.reading }, tiles: None }
    }

    pub fn shape(&self) -> &'a [usize] {
        self.data.shape()
    }

    /// The norm of the observed values, in the solver's units.
    pub fn norm(&self) -> f64 {
        self.data.norm() * self.reading.scale
    }

    pub fn run<P: Pass<T>>(&mut self, pass: &P, observer: &mut dyn Observer) -> Result<P::Summary> {
        let cut = pass.cut();
        let fresh = |runner: &Self| runner.blocks(&cut).into_iter().map(|ranges| (ranges, State::default())).collect();
        let mut passing: Vec<_>;
        let blocks = if let Cut::Tiles(inner) = cut {
            let kept = self.tiles.take().filter(|(mode, _)| *mode == inner).unwrap_or_else(|| (inner, fresh(self)));
            &mut self.tiles.insert(kept).1
        } else {
            passing = fresh(self);
            &mut passing
        };
        let (data, reading, mut total) = (self.data, self.reading, None);
        threads::map_merge(
            blocks.iter_mut(),
            |(ranges, state)| pass.map(&data.block(ranges.clone(), reading), state),
            |summary| total.merge(Some(summary)),
            &mut || check(observer),
        )?;
        // The next pass starts with the blocks that are still in cache.
        blocks.reverse();
        Ok(total.expect("a tensor has at least one block"))
    }

    fn blocks(&self, cut: &Cut) -> Vec<Ranges> {
        let (shape, order) = (self.shape(), memory_order(&self.data.values()));
        match (cut, self.data.pieces()) {
            (Cut::Whole(whole), Some(pieces)) => {
                let uncut = |mode: usize| std::iter::once(0..shape[mode]).collect();
                let pieces = pieces
                    .iter()
                    .enumerate()
                    .map(|(mode, own)| if whole.contains(&mode) { uncut(mode) } else { own.clone() });
                grid(&pieces.collect::<Vec<_>>())
            }
            (_, Some(pieces)) => grid(pieces),
            (Cut::Long(long), None) => slabs(shape, &order, &[], long, SLAB),
            (Cut::Whole(whole), None) => {
                // Such passes give a summary that is square in those modes; a block should outweigh it.
                let side: usize = whole.iter().map(|&mode| shape[mode]).product();
                slabs(shape, &order, whole, &[], side.saturating_mul(4 * side.min(512)).max(SLAB))
            }
            (Cut::Tiles(inner), None) => {
                let spread = if self.data.is_sparse() { self.data.fraction().recip().min(64.0) } else { 1.0 };
                bricks(shape, *inner, (TILE as f64 * spread) as usize)
            }
        }
    }
}
