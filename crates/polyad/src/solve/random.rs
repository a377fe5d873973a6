//! Seeded randomness that is the same on every platform.

use ndarray::{Array, Dimension, ShapeBuilder};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub type Random = rand_chacha::ChaCha8Rng;

/// What random numbers are for. Each use has its own stream, so equal seeds do not tie a fit to its data.
#[derive(Clone, Copy)]
pub enum Stream {
    Start,
    HeldOut,
    Synthetic,
    Sketch,
}

pub fn seeded(seed: u64, stream: Stream) -> Random {
    let mut random = Random::seed_from_u64(seed);
    random.set_stream(stream as u64);
    random
}

/// Independent standard normal values.
pub fn normal<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, random: &mut Random) -> Array<f64, D> {
    Array::from_shape_simple_fn(shape, || random.sample(StandardNormal))
}

/// Independent values that are uniform from 0 to 1.
pub fn uniform<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, random: &mut Random) -> Array<f64, D> {
    Array::from_shape_simple_fn(shape, || random.random())
}

/// `count` distinct positions below `total`, in order.
pub fn subset(total: usize, count: usize, random: &mut Random) -> Vec<usize> {
    let mut positions = rand::seq::index::sample(random, total, count.min(total)).into_vec();
    positions.sort_unstable();
    positions
}
