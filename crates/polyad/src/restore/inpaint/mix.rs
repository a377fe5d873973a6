//! The default method: four estimates of each tile, mixed in the shares that best predict held-out pixels.

use ndarray::Zip;
use serde::{Deserialize, Serialize};

use super::smooth::{Colours, Holes, guess};
use super::tiles::{self, Tile};
use super::{Planes, low_rank, patches, spectra};
use crate::Result;
use crate::score::Gaps;
use crate::solve::Observer;
use crate::solve::random::{Stream, seeded};
use crate::tensor::grid::Grid;

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The share of the known values that is held out.
const HELD: f64 = 0.05;
/// It is held out in at least so many separate holes.
const FEWEST_GAPS: usize = 3;
/// Low rank and spectra cost by the tile, not by the hole. They run on so many tiles, or where this share is missing.
const FEW_TILES: usize = 6;
const MANY_HOLES: f64 = 0.1;
/// A tile with more missing than this has too little to validate on.
const NEARLY_EMPTY: f64 = 0.995;
/// Without validation, the shares of smoothness and of patches.
const QUICK_SHARES: [f64; 2] = [0.3, 0.7];
/// The prior shares of smoothness, low rank and spectra; and of their blend and the patches, which are listed twice.
const FIRST_PRIOR: [f64; 3] = [0.2, 0.1, 0.7];
const SECOND_PRIOR: [f64; 3] = [0.4, 0.3, 0.3];
/// The squared distance from the prior raises the error by this share, plus this over the number of held-out values.
const PRIOR_WEIGHT: f64 = 0.02;
const PRIOR_VALUES: f64 = 20.0;
/// Shares are multiples of one over this.
const GRID: i32 = 20;

/// The share that each estimate has in an inpainted picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the estimates' names")]
pub struct Mix {
    pub smooth: f64,
    pub low_rank: f64,
    pub spectra: f64,
    pub patches: f64,
}

/// What one tile found: its holes, its shares in the order of [`Mix`], and its mean squared error on held-out values.
struct Found {
    holes: f64,
    shares: [f64; 4],
    error: Option<f64>,
}

fn holes_in(known: &Planes) -> f64 {
    known.iter().filter(|value| value.is_nan()).count() as f64
}

/// `known` with more holes of the same shapes.
fn held_out(known: &Planes, seed: u64) -> Planes {
    let grid = Grid::new(known.shape());
    let mut fewer = known.as_standard_layout().into_owned();
    let values = fewer.as_slice_mut().expect("in C order");
    let holes: Vec<bool> = values.iter().map(|value| value.is_nan()).collect();
    let budget = (HELD * (known.len() as f64 - holes_in(known))) as usize;
    let hide = |at: usize| usize::from(!std::mem::replace(&mut values[at], f32::NAN).is_nan());
    Gaps::new(&grid, &holes, budget, FEWEST_GAPS).hide(&mut seeded(seed, Stream::HeldOut), hide);
    fewer
}

/// The shares of three estimates with the least error on `held`, shrunk a little towards the prior `usual`.
fn best_shares(estimates: [&Planes; 3], held: &[(usize, f32)], usual: [f64; 3]) -> ([f64; 3], f64) {
    let misses = estimates
        .map(|own| held.iter().map(|&(at, value)| own.as_slice().expect("in C order")[at] - value).collect::<Vec<_>>());
    let products = misses
        .each_ref()
        .map(|a| misses.each_ref().map(|b| polyad_linalg::fused::dot(a, b) / held.len().max(1) as f64));
    let error = |shares: &[f64; 3]| {
        (0..9).map(|pair| shares[pair / 3] * shares[pair % 3] * products[pair / 3][pair % 3]).sum::<f64>().max(0.0)
    };
    let price = |shares: &[f64; 3]| {
        let distance: f64 = shares.iter().zip(usual).map(|(share, usual)| (share - usual).powi(2)).sum();
        (error(shares) + 1e-30) * (1.0 + distance * (PRIOR_WEIGHT + PRIOR_VALUES / (held.len() + 1) as f64))
    };
    let grid = (0..=GRID).flat_map(|a| {
        (0..=GRID - a).map(move |b| [a, b, GRID - a - b].map(|steps| f64::from(steps) / f64::from(GRID)))
    });
    let best = grid.min_by(|a, b| price(a).total_cmp(&price(b))).unwrap_or(usual);
    (best, error(&best))
}

fn blended(estimates: [&Planes; 3], shares: [f64; 3]) -> Planes {
    let [a, b, c] = shares.map(|share| share as f32);
    Zip::from(estimates[0]).and(estimates[1]).and(estimates[2]).map_collect(|x, y, z| a * x + b * y + c * z)
}

fn by_patches(
    start: &Planes,
    known: &Planes,
    holes: &Holes,
    colours: &Colours,
    observer: &mut dyn Observer,
) -> Result<Planes> {
    holes.meet(&patches::model(start, known, observer)?, known, colours, observer)
}

fn with_fixed_shares(known: &Planes, mut smooth: Planes, observer: &mut dyn Observer) -> Result<(Planes, Found)> {
    let holes = Holes::of(known);
    let colours = holes.settle(&mut smooth, observer)?;
    let patched = by_patches(&smooth, known, &holes, &colours, observer)?;
    let [of_smooth, of_patches] = QUICK_SHARES;
    let found = Found { holes: holes_in(known), shares: [of_smooth, 0.0, 0.0, of_patches], error: None };
    Ok((smooth * of_smooth as f32 + patched * of_patches as f32, found))
}

fn with_validation(known: &Planes, start: Planes, seed: u64, observer: &mut dyn Observer) -> Result<(Planes, Found)> {
    let fewer = held_out(known, seed);
    let held: Vec<(usize, f32)> = known
        .iter()
        .zip(&fewer)
        .enumerate()
        .filter(|(_, (known, kept))| !known.is_nan() && kept.is_nan())
        .map(|(at, (&known, _))| (at, known))
        .collect();
    if holes_in(&fewer) > NEARLY_EMPTY * fewer.len() as f64 {
        return with_fixed_shares(known, start, observer);
    }
    let mut smooth = guess(&fewer, observer)?;
    let holes = Holes::of(&fewer);
    // The real holes start from the guess for the whole picture, which also used the other tiles.
    Zip::from(&mut smooth)
        .and(known)
        .and(&start)
        .for_each(|own, known, &start| *own = if known.is_nan() { start } else { *own });
    let colours = holes.settle(&mut smooth, observer)?;
    let low_rank = low_rank::fill(&smooth, &holes, &colours, observer)?;
    let spectra = spectra::fill(&smooth, &fewer, &colours, observer)?;
    let (first, _) = best_shares([&smooth, &low_rank, &spectra], &held, FIRST_PRIOR);
    let blend = blended([&smooth, &low_rank, &spectra], first);
    let patched = by_patches(&blend, &fewer, &holes, &colours, observer)?;
    let ([kept, _, _], error) = best_shares([&blend, &patched, &patched], &held, SECOND_PRIOR);

    let holes = Holes::of(known);
    let blend = holes.meet(&blend, known, &colours, observer)?;
    let patched = by_patches(&blend, known, &holes, &colours, observer)?;
    let shares = [kept * first[0], kept * first[1], kept * first[2], 1.0 - kept];
    Ok((
        blend * kept as f32 + patched * (1.0 - kept) as f32,
        Found { holes: holes_in(known), shares, error: (!held.is_empty()).then_some(error) },
    ))
}

/// The filled planes, the mean mix, and the root mean square error on the values that were held out.
pub fn fill(known: &Planes, seed: u64, observer: &mut dyn Observer) -> Result<(Planes, Mix, Option<f64>)> {
    let tiles = tiles::with_holes(known);
    let start = guess(known, observer)?;
    let work = |tile: &Tile, observer: &mut dyn Observer| {
        let known = tile.of(known).to_owned();
        let start = tile.of(&start).to_owned();
        if tiles.len() <= FEW_TILES || holes_in(&known) >= MANY_HOLES * known.len() as f64 {
            with_validation(&known, start, seed, observer)
        } else {
            with_fixed_shares(&known, start, observer)
        }
    };
    let (filled, found) = tiles::fill(known, &tiles, work, observer)?;
    let mean = |of: &dyn Fn(&Found) -> Option<f64>| {
        let (sum, holes) = found
            .iter()
            .filter_map(|own| Some((of(own)?, own.holes)))
            .fold((0.0, 0.0), |(sum, all), (value, holes)| (sum + value * holes, all + holes));
        (holes > 0.0).then(|| sum / holes)
    };
    let [smooth, low_rank, spectra, patches] =
        [0, 1, 2, 3].map(|estimate| mean(&|own| Some(own.shares[estimate])).unwrap_or(0.0));
    Ok((filled, Mix { smooth, low_rank, spectra, patches }, mean(&|own| own.error).map(f64::sqrt)))
}
