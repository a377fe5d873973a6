//! Choosing entries to hold out, in gaps of the same shapes as the data's own.
//!
//! A single held-out entry has close neighbours and the middle of an outage has none, so an error measured on the
//! first says little about the second. The data's holes are therefore cut into connected gaps, and copies of those
//! are hidden at random places.

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::solve::random::Random;
use crate::tensor::grid::Grid;

/// Holes clump along a mode if the correlation of neighbours' missingness exceeds this. Scattered holes have none.
const CLUMPED: f64 = 0.2;
/// A fibre with nothing observed is one gap if scattered holes would empty it less often than this.
const BY_CHANCE: f64 = 1e-4;
/// Copies that land on holes hide nothing. Placing ends after this many tries for each entry that is wanted.
const MOST_TRIES: usize = 200;

/// The gaps of one array.
pub struct Gaps<'a> {
    grid: &'a Grid,
    /// The positions of the holes, gap after gap.
    positions: Vec<usize>,
    /// Where each gap starts in `positions`, and where the last ends.
    starts: Vec<usize>,
    /// How many entries to hide.
    budget: usize,
}

/// Whether holes lie next to each other along `mode` more often than by chance.
fn clumps_along(grid: &Grid, holes: &[bool], mode: usize, share: f64) -> bool {
    let stride = grid.stride(mode);
    let mut pairs = 0;
    let mut mixed = 0;
    for slab in holes.chunks_exact(stride * grid.shape()[mode]) {
        pairs += slab.len() - stride;
        mixed += slab.iter().zip(&slab[stride..]).filter(|(a, b)| a != b).count();
    }
    (mixed as f64) < (1.0 - CLUMPED) * 2.0 * share * (1.0 - share) * pairs as f64
}

impl<'a> Gaps<'a> {
    /// Cuts `holes` into gaps, from which `budget` entries are to be hidden. A gap is cut so that at least `fewest` are.
    pub fn new(grid: &'a Grid, holes: &[bool], budget: usize, fewest: usize) -> Self {
        let share = holes.iter().filter(|&&hole| hole).count() as f64 / holes.len() as f64;
        // For each mode and each of its fibres, whether neighbouring holes belong to one gap.
        let joined: Vec<Vec<bool>> = (0..grid.order())
            .map(|mode| {
                let size = grid.shape()[mode];
                let clumped = clumps_along(grid, holes, mode, share);
                let telling = size > 1 && share.powf(size as f64) < BY_CHANCE;
                grid.fibres(mode).map(|mut fibre| clumped || telling && fibre.all(|at| holes[at])).collect()
            })
            .collect();
        let modes: Vec<usize> = (0..grid.order()).filter(|&mode| joined[mode].contains(&true)).collect();
        let mut left = holes.to_vec();
        let mut positions = Vec::new();
        let mut starts = vec![0];
        // Scattered holes need no list: any entry stands for one.
        for seed in (0..holes.len()).take_while(|_| !modes.is_empty()) {
            if !std::mem::take(&mut left[seed]) {
                continue;
            }
            // A breadth-first search, so that a gap that is cut stays compact.
            let start = positions.len();
            let mut next = start;
            positions.push(seed);
            while next < positions.len() && positions.len() - start < budget / fewest {
                let at = positions[next];
                for &mode in modes.iter().filter(|&&mode| joined[mode][grid.fibre_of(at, mode)]) {
                    let neighbours = [-1, 1].into_iter().filter_map(|step| grid.moved(at, mode, step));
                    positions.extend(neighbours.filter(|&neighbour| std::mem::take(&mut left[neighbour])));
                }
                next += 1;
            }
            starts.push(positions.len());
        }
        Self { grid, positions, starts, budget }
    }

    /// Whether most holes have company, so that single entries would not stand for them.
    pub fn are_clumped(&self) -> bool {
        self.positions.len() > 2 * (self.starts.len() - 1)
    }

    /// Offers `hide` the entries of moved gaps until it has hidden enough. With no gaps, it offers single entries.
    ///
    /// `hide` returns the number of entries that it hid.
    pub fn hide(&self, random: &mut Random, mut hide: impl FnMut(usize) -> usize) {
        let grid = self.grid;
        let count = self.starts.len() - 1;
        let mut order = rand::seq::index::sample(random, count, count.min(4 * self.budget)).into_vec();
        order.shuffle(random);
        let mut gaps = order.iter().map(|&gap| &self.positions[self.starts[gap]..self.starts[gap + 1]]).cycle();
        let mut hidden = 0;
        let mut tries = 0;
        while hidden < self.budget && tries < MOST_TRIES * self.budget {
            let shift = random.random_range(0..grid.len() as u64) as usize;
            for &at in gaps.next().unwrap_or(&[0]) {
                hidden += hide(grid.wrapped_sum(at, shift));
                tries += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::random::{Stream, seeded};

    #[test]
    fn missing_fibres_are_copied_whole() {
        let grid = Grid::new(&[20, 30, 24]);
        let holes: Vec<bool> = (0..grid.len()).map(|at| (at / 24) % 7 == 0).collect();
        let gaps = Gaps::new(&grid, &holes, 1200, 8);
        let mut hidden = vec![false; grid.len()];
        gaps.hide(&mut seeded(0, Stream::HeldOut), |at| {
            usize::from(!holes[at] && !std::mem::replace(&mut hidden[at], true))
        });
        assert!(gaps.are_clumped());
        assert_eq!(hidden.iter().filter(|&&hidden| hidden).count(), 1200);
        assert!(hidden.chunks(24).all(|fibre| fibre.iter().all(|&own| own == fibre[0])));
    }
}
