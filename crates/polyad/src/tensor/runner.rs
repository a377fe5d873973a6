//! Runs passes over a tensor, on all threads.

use std::ops::Range;

use polyad_linalg::{Real, threads};

use super::blocks::{Ranges, grid};
use super::checked::{Memory, Place};
use super::out_of_core::OutOfCore;
use super::part::Setting;
use super::pass::{Cut, Merge, Pass, Reading, State};
use super::{Sparse, Tensor, memory_order};
use crate::Result;
use crate::solve::{Observer, check};

/// Entries of a tile: its values, its state and one scratch copy stay in a core's own cache.
pub const TILE: usize = 1 << 15;
/// A tile that lists its observed entries spans at most so many times as many.
const MOST_WIDENING: f64 = 64.0;
/// Values of these sizes need no scaling, even where their products are summed in single precision.
const UNSCALED: Range<f64> = 1e-4..1e6;
/// Two to this power, and its reciprocal, are normal numbers.
const LARGEST_EXPONENT: f64 = 1020.0;

type Blocks<T> = Vec<(Ranges, State<T>)>;

/// Cuts the data into blocks, owns their state, and merges their summaries in a fixed order.
pub struct Runner<'a, T> {
    pub data: &'a Tensor<'a, T>,
    pub reading: Reading,
    /// In memory, the mode that the tiles lie along, and each tile's ranges and state.
    tiles: Option<(usize, Blocks<T>)>,
    /// For a sparse tensor, the entries and the state of each block.
    runs: Vec<(Range<usize>, State<T>)>,
    out_of_core: Option<OutOfCore<'a, T>>,
}

impl<'a, T: Real> Runner<'a, T> {
    /// A runner whose values are scaled so that their squares can neither overflow nor vanish.
    pub fn new(data: &'a Tensor<'a, T>) -> Self {
        Self::around(data, data.largest())
    }

    /// A runner whose values are scaled to keep those of size `typical` in range.
    pub fn around(data: &'a Tensor<'a, T>, typical: f64) -> Self {
        let in_range = typical == 0.0 || UNSCALED.contains(&typical);
        let scale =
            if in_range { 1.0 } else { (-typical.log2().round()).clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp2() };
        Self { data, reading: Reading { scale, filled: None }, tiles: None, runs: Vec::new(), out_of_core: None }
    }

    /// A runner over the same data that reads holes as zero and clips the rest to `limit`.
    pub fn filled(&self, limit: f64) -> Self {
        Self { reading: Reading { filled: Some(limit), ..self.reading }, ..Self::around(self.data, 1.0) }
    }

    pub fn shape(&self) -> &'a [usize] {
        self.data.shape()
    }

    /// The norm of the observed values, in the solver's units.
    pub fn norm(&self) -> f64 {
        self.data.norm() * self.reading.scale
    }

    pub fn run<P: Pass<T>>(&mut self, pass: &P, observer: &mut dyn Observer) -> Result<P::Summary> {
        let (data, reading, cut) = (self.data, self.reading, pass.cut());
        let sparse = matches!(cut, Cut::Tiles(_)) && data.is_mostly_missing();
        let tile = if sparse { (TILE as f64 * data.fraction().recip().min(MOST_WIDENING)) as usize } else { TILE };
        let memory = match &data.place {
            Place::Memory(memory) => memory,
            Place::Sparse(sparse) => return self.run_sparse(sparse, pass, observer),
            Place::OutOfCore(source, journal, hidden) => {
                // The sketch is large, and serves only a first pass.
                data.take_sketch();
                let setting = || Setting { shape: data.shape().to_vec(), reading, tile, hidden: hidden.clone() };
                let out_of_core = self.out_of_core.get_or_insert_with(|| OutOfCore::new(*source, *journal, setting()));
                out_of_core.setting.tile = tile;
                return out_of_core.run(pass, observer);
            }
        };
        let fresh = || blocks(memory, &cut, tile).into_iter().map(|ranges| (ranges, State::default())).collect();
        let mut passing: Vec<_>;
        let blocks = if let Cut::Tiles(inner) = cut {
            let kept = self.tiles.take().filter(|(mode, _)| *mode == inner).unwrap_or_else(|| (inner, fresh()));
            &mut self.tiles.insert(kept).1
        } else {
            passing = fresh();
            &mut passing
        };
        let mut total = None;
        threads::map_merge(
            blocks.iter_mut(),
            |(ranges, state)| pass.map(&memory.block(ranges.clone(), reading), state),
            |summary| total.merge(Some(summary)),
            &mut || check(observer),
        )?;
        // The next pass starts with the blocks that are still in cache.
        blocks.reverse();
        Ok(total.expect("a tensor has at least one block"))
    }

    fn run_sparse<P: Pass<T>>(&mut self, sparse: &Sparse, pass: &P, observer: &mut dyn Observer) -> Result<P::Summary> {
        if self.runs.is_empty() {
            self.runs = sparse.blocks().into_iter().map(|range| (range, State::default())).collect();
        }
        let reading = self.reading;
        let mut total = None;
        threads::map_merge(
            self.runs.iter_mut(),
            |(range, state)| pass.map_sparse(&sparse.block(range.clone(), reading), state),
            |summary| total.merge(Some(summary)),
            &mut || check(observer),
        )?;
        Ok(total.expect("a tensor has at least one block"))
    }
}

fn blocks<T: Real>(memory: &Memory<T>, cut: &Cut, tile: usize) -> Vec<Ranges> {
    let shape = memory.values.shape();
    let Some(pieces) = &memory.pieces else { return cut.blocks(shape, &memory_order(&memory.values), tile) };
    let own = |(mode, pieces): (usize, &Vec<_>)| match cut {
        Cut::Whole(whole) if whole.contains(&mode) => std::iter::once(0..shape[mode]).collect(),
        _ => pieces.clone(),
    };
    grid(&pieces.iter().enumerate().map(own).collect::<Vec<_>>())
}
