//! Working on a picture in overlapping tiles, of which only those with a hole cost anything.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ndarray::{ArrayView3, s};
use polyad_linalg::threads;

use super::Planes;
use crate::Result;
use crate::solve::{Observer, Progress, check};

/// The longest side of a tile, and the margin by which it overlaps the next. Empirical.
const SIDE: usize = 320;
const MARGIN: usize = 16;

/// The rows and the columns of a tile.
#[derive(Clone)]
pub struct Tile([Range<usize>; 2]);

impl Tile {
    pub fn of<'a>(&self, planes: &'a Planes) -> ArrayView3<'a, f32> {
        planes.slice(s![.., self.0[0].clone(), self.0[1].clone()])
    }

    /// Along one side, its share of each pixel. Where two tiles overlap, their shares add up to one.
    fn shares(&self, side: usize, size: usize) -> Vec<f32> {
        let own = &self.0[side];
        let ramp = |inside: usize, border: bool| {
            if border { 1.0 } else { ((inside as f32 + 0.5) / (2 * MARGIN) as f32).min(1.0) }
        };
        own.clone().map(|at| ramp(at - own.start, own.start == 0) * ramp(own.end - 1 - at, own.end == size)).collect()
    }
}

pub fn with_holes(planes: &Planes) -> Vec<Tile> {
    let cuts = |size: usize| {
        let count = size.div_ceil(SIDE);
        (0..count).map(move |piece| {
            (piece * size / count).saturating_sub(MARGIN)..((piece + 1) * size / count + MARGIN).min(size)
        })
    };
    let tiles =
        cuts(planes.dim().1).flat_map(|rows| cuts(planes.dim().2).map(move |columns| Tile([rows.clone(), columns])));
    tiles
        .filter(|tile| tile.of(planes).rows().into_iter().any(|row| row.fold(false, |any, value| any | value.is_nan())))
        .collect()
}

/// Passes cancellation to the work on every tile, since only the caller's thread may ask its observer.
struct Relay<'a>(&'a AtomicBool);

impl Observer for Relay<'_> {
    fn cancelled(&mut self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// `planes` with the holes that `work` fills in each tile, and what else `work` returns.
pub fn fill<R: Send>(
    planes: &Planes,
    tiles: &[Tile],
    work: impl Fn(&Tile, &mut dyn Observer) -> Result<(Planes, R)> + Sync,
    observer: &mut dyn Observer,
) -> Result<(Planes, Vec<R>)> {
    let mut filled = planes.mapv(polyad_linalg::fused::or_zero);
    let mut found = Vec::new();
    let mut merge = |(tile, result): (&Tile, Result<(Planes, R)>)| {
        found.push(result.map(|(own, more)| {
            let down = tile.shares(0, planes.dim().1);
            let across = tile.shares(1, planes.dim().2);
            let mut part = filled.slice_mut(s![.., tile.0[0].clone(), tile.0[1].clone()]);
            let known = tile.of(planes);
            let rows = part.rows_mut().into_iter().zip(own.rows()).zip(known.rows());
            for (((mut out, own), known), down) in rows.zip(down.iter().cycle()) {
                ndarray::Zip::from(&mut out).and(own).and(known).and(&across[..]).for_each(
                    |out, own, known, across| {
                        *out += if known.is_nan() { down * across * own } else { 0.0 };
                    },
                );
            }
            more
        }));
    };
    if let [only] = tiles {
        merge((only, work(only, observer)));
    } else {
        let stop = AtomicBool::new(false);
        let done = AtomicUsize::new(0);
        let each = |tile| (tile, work(tile, &mut Relay(&stop)).inspect(|_| _ = done.fetch_add(1, Ordering::Relaxed)));
        threads::map_merge(tiles.iter(), each, merge, &mut || {
            observer.progress(Progress {
                stage: "inpainting",
                done: done.load(Ordering::Relaxed),
                total: Some(tiles.len()),
            });
            check(observer).inspect_err(|_| stop.store(true, Ordering::Relaxed))
        })?;
    }
    Ok((filled, found.into_iter().collect::<Result<_>>()?))
}
