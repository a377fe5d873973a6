//! Pre-whitening: damping the directions in which samples vary most.

use ndarray::{Array2, ArrayView2, Axis, Zip};
use polyad_linalg::{Spectrum, cast, threads};

use crate::Result;
use crate::decompose::tucker::Keep;
use crate::kernel::inner_products;
use crate::label::Factor;
use crate::linear::principal::leading;
use crate::solve::Observer;
use crate::vision::Fourier;

const DIRECTIONS: usize = 256;

/// How the samples vary within their classes.
pub struct Scatter {
    spectrum: Spectrum,
    /// The mean eigenvalue, over as many directions as the samples can span.
    mean: f64,
}

impl Scatter {
    pub fn new(rows: ArrayView2<f32>, classes: &Factor, observer: &mut dyn Observer) -> Result<Self> {
        let mut within = rows.to_owned();
        for members in classes.members().iter().filter(|members| !members.is_empty()) {
            let mean = rows.select(Axis(0), members).sum_axis(Axis(0)) / members.len() as f32;
            members.iter().for_each(|&sample| within.row_mut(sample).scaled_add(-1.0, &mean));
        }
        let rank = rows.ncols().min(rows.nrows() - classes.levels_in_use().len()).max(1);
        let mean = crate::tensor::norm(&within).powi(2) / rank as f64;
        Ok(Self { spectrum: leading(within.view(), Keep::Rank(DIRECTIONS.min(rank)), 0, observer)?, mean })
    }

    /// The rows V for which x − xVᵀV is whitened. The directions that are left out count as the weakest of those kept.
    pub fn damper(&self, shrinkage: f64) -> Array2<f32> {
        let (squares, added) = (self.spectrum.values.pow2(), shrinkage * self.mean + 1e-12);
        let floor = added + if squares.len() == DIRECTIONS { squares[DIRECTIONS - 1] } else { 0.0 };
        let sizes = squares.mapv(|square| (1.0 - (floor / (square + added)).sqrt()).max(0.0).sqrt());
        cast(&(&self.spectrum.vectors * &sizes)).reversed_axes().as_standard_layout().into_owned()
    }
}

pub fn damped(rows: Array2<f32>, damper: &Array2<f32>) -> Array2<f32> {
    let taken = inner_products(&inner_products(&rows, damper), &damper.t());
    rows - taken
}

/// One row, T^(−1/2), for the power of each frequency of the pictures or, without `fourier`, of each feature.
pub fn power_gains(rows: ArrayView2<f32>, fourier: Option<&Fourier>, tradeoff: f64) -> Array2<f32> {
    let mut power = Array2::<f64>::zeros((1, rows.ncols()));
    for row in rows.outer_iter() {
        let own: Vec<f32> = match fourier {
            Some(fourier) => fourier.forward(row.iter().copied()).iter().map(|value| value.norm_sqr()).collect(),
            None => row.iter().map(|value| value * value).collect(),
        };
        power.iter_mut().zip(own).for_each(|(sum, own)| *sum += f64::from(own));
    }
    let mean = power.sum().max(f64::MIN_POSITIVE) / power.len() as f64;
    power.mapv(|power| (tradeoff * power / mean + (1.0 - tradeoff * tradeoff).sqrt().max(1e-6)).sqrt().recip() as f32)
}

pub fn amplified(mut rows: Array2<f32>, fourier: Option<&Fourier>, gains: &Array2<f32>) -> Array2<f32> {
    let Some(fourier) = fourier else { return rows * gains };
    threads::for_each(rows.outer_iter_mut(), |mut row| {
        let mut spectrum = fourier.forward(row.iter().copied());
        Zip::from(&mut spectrum[..]).and(gains.row(0)).for_each(|value, gain| *value *= gain);
        row.iter_mut().zip(fourier.inverse(spectrum)).for_each(|(out, value)| *out = value);
    });
    rows
}
