//! Holes about which a low-rank model says nothing, because no short chain of observed entries leads to them.
//!
//! Take two modes, and link two of their slices if they share an observed entry. Where no chain joins a hole's two
//! slices, as for stations that report on alternate days, one side can be rescaled without changing the fit. Along a
//! long chain, as outside a band, the errors multiply. Held-out entries lie among observed ones, and cannot show either.

use super::frame::Frame;
use super::view::View;
use crate::tensor::grid::Grid;

/// A set of slices, one bit for each.
type Bits = Vec<u64>;

fn contains(bits: &Bits, index: usize) -> bool {
    bits[index / 64] >> (index % 64) & 1 == 1
}

/// For each slice of one mode, the slices of the other that are over three `links` away. Empty slices are left out.
fn out_of_reach(links: &[Bits]) -> Vec<Bits> {
    let is_empty = |bits: &Bits| bits.iter().all(|&word| word == 0);
    let mut linked = vec![0; links[0].len()];
    links.iter().for_each(|own| linked.iter_mut().zip(own).for_each(|(all, own)| *all |= own));
    let beyond = |own: &Bits| {
        let mut left = if is_empty(own) { own.clone() } else { linked.clone() };
        for other in links {
            if is_empty(&left) {
                break;
            }
            if own.iter().zip(other).any(|(a, b)| a & b != 0) {
                left.iter_mut().zip(other).for_each(|(left, reached)| *left &= !reached);
            }
        }
        left
    };
    links.iter().map(beyond).collect()
}

/// For each entry, whether it is such a hole; empty if there is none.
pub fn untied(frame: &Frame, values: &[f32]) -> Vec<bool> {
    let Some(view) = View::tensor(frame) else { return Vec::new() };
    let grid = Grid::new(&view.shape(frame));
    let mut untied = Vec::new();
    let arranged = view.arrange(frame, values.iter().copied());
    // The modes of a view get shorter, so the sets are of the longer mode's slices.
    for (short, long) in (0..grid.order()).flat_map(|short| (0..short).map(move |long| (short, long))) {
        let mut links = vec![vec![0; grid.shape()[long].div_ceil(64)]; grid.shape()[short]];
        for ((own, other), value) in grid.indices(short).zip(grid.indices(long)).zip(&arranged) {
            links[own][other / 64] |= u64::from(!value.is_nan()) << (other % 64);
        }
        let beyond = out_of_reach(&links);
        if beyond.iter().flatten().any(|&word| word != 0) {
            untied.resize(values.len(), false);
            for (untied, at) in untied.iter_mut().zip(view.positions(frame)) {
                *untied |= contains(&beyond[grid.index(at, short)], grid.index(at, long));
            }
        }
    }
    untied
}
