//! Samples for any mixes of levels, and the core tensor, which is the samples of the mode matrices' dual mixes.

use ndarray::{Array2, ArrayView2, Axis, s};
use polyad_linalg::{cast, dual_basis, multiply};

use super::synthesis::Synthesizer;
use crate::Result;
use crate::error::ensure_room;
use crate::label::Factor;
use crate::solve::{Observer, check};
use crate::tensor::{column_products, unravel};

/// The samples that are made at a time.
const BATCH: usize = 256;
/// Weights are applied one by one if under one in so many is not zero, as when no combination is absent.
const SPARSE: usize = 8;

/// What samples are made from.
pub enum Source<'a> {
    /// The gallery itself, with absent combinations estimated.
    Gallery(ArrayView2<'a, f32>, Synthesizer<'a>),
    /// A flat core, and the mode matrices.
    Core(ArrayView2<'a, f32>, &'a [Array2<f64>]),
}

/// For each row of these matrices, the outer product of its vectors, flat in C order.
pub fn outer_products(vectors: &[Array2<f64>]) -> Array2<f64> {
    column_products(vectors.iter().map(|own| own.t()), vectors[0].nrows()).reversed_axes()
}

fn mixed(weights: &Array2<f32>, samples: ArrayView2<f32>) -> Array2<f32> {
    if SPARSE * weights.iter().filter(|&&weight| weight != 0.0).count() > weights.len() {
        return multiply(weights, &samples);
    }
    let mut mixed = Array2::zeros((weights.nrows(), samples.ncols()));
    for ((output, sample), &weight) in weights.indexed_iter().filter(|&(_, &weight)| weight != 0.0) {
        mixed.row_mut(output).scaled_add(weight, &samples.row(sample));
    }
    mixed
}

impl<'a> Source<'a> {
    pub fn gallery(samples: ArrayView2<'a, f32>, factors: &'a [Factor]) -> Result<Self> {
        Ok(Self::Gallery(samples, Synthesizer::of_samples(factors, samples)?))
    }

    fn values(&self) -> usize {
        let (Self::Gallery(rows, _) | Self::Core(rows, _)) = self;
        rows.ncols()
    }

    /// Outputs × values. For each factor, `mixes` has the weight of each level in each output.
    pub fn samples(&self, mixes: &[Array2<f64>]) -> Array2<f32> {
        match self {
            Self::Gallery(samples, synthesizer) => mixed(&cast(&synthesizer.weights(mixes)), *samples),
            Self::Core(core, modes) => {
                let vectors: Vec<_> = mixes.iter().zip(*modes).map(|(mixes, matrix)| multiply(mixes, matrix)).collect();
                multiply(&cast(&outer_products(&vectors)), core)
            }
        }
    }

    /// [`Self::samples`] for any number of outputs.
    pub fn in_batches(&self, mixes: &[Array2<f64>], observer: &mut dyn Observer) -> Result<Array2<f32>> {
        let mut samples = Array2::zeros((mixes[0].nrows(), self.values()));
        for (mut batch, start) in samples.axis_chunks_iter_mut(Axis(0), BATCH).zip((0..).step_by(BATCH)) {
            check(observer)?;
            let rows = s![start..start + batch.nrows(), ..];
            batch.assign(&self.samples(&mixes.iter().map(|mixes| mixes.slice(rows).to_owned()).collect::<Vec<_>>()));
        }
        Ok(samples)
    }

    /// The rows of the core under these mode matrices, at some combinations of their components.
    pub fn core_at(
        &self,
        modes: &[Array2<f64>],
        places: &[Vec<usize>],
        observer: &mut dyn Observer,
    ) -> Result<Array2<f32>> {
        let mixes = |(factor, matrix): (usize, &Array2<f64>)| {
            let components: Vec<usize> = places.iter().map(|place| place[factor]).collect();
            Ok(dual_basis(matrix)?.t().select(Axis(0), &components))
        };
        self.in_batches(&modes.iter().enumerate().map(mixes).collect::<Result<Vec<_>>>()?, observer)
    }

    /// The whole core, with one row for each combination of components, in C order.
    pub fn core(&self, modes: &[Array2<f64>], observer: &mut dyn Observer) -> Result<Array2<f32>> {
        if let Self::Core(core, _) = self {
            return Ok(core.to_owned());
        }
        let ranks: Vec<usize> = modes.iter().map(Array2::ncols).collect();
        let levels: usize = modes.iter().map(Array2::nrows).sum();
        ensure_room::<f64>("the core", &[&ranks[..], &[self.values() + levels]].concat())?;
        let places: Vec<Vec<usize>> = (0..ranks.iter().product()).map(|position| unravel(position, &ranks)).collect();
        self.core_at(modes, &places, observer)
    }
}
