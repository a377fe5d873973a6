//! Pre-whitening: scaling down the directions in which samples vary most.

use ndarray::{Array2, ArrayView2, Axis, Zip};
use polyad_linalg::{Spectrum, cast, threads};

use crate::Result;
use crate::decompose::tucker::Keep;
use crate::kernel::inner_products;
use crate::label::Factor;
use crate::linear::principal::leading;
use crate::solve::Observer;
use crate::vision::Fourier;

/// The strongest directions of the covariance that are whitened. Tuned on splits of Yale B.
const DIRECTIONS: usize = 256;
/// The least weight of the identity in T, which keeps MACE's gain finite where there is no power.
const LEAST_NOISE: f64 = 1e-6;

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
    pub fn whitener(&self, shrinkage: f64) -> Array2<f32> {
        let squares = self.spectrum.values.pow2();
        let added = shrinkage * self.mean + 1e-12;
        let floor = added + if squares.len() == DIRECTIONS { squares[DIRECTIONS - 1] } else { 0.0 };
        let sizes = squares.mapv(|square| (1.0 - (floor / (square + added)).sqrt()).max(0.0).sqrt());
        cast(&(&self.spectrum.vectors * &sizes)).reversed_axes().as_standard_layout().into_owned()
    }
}

/// The rows x − xVᵀV, for the V of [`Scatter::whitener`].
pub fn whitened_by(rows: Array2<f32>, whitener: &Array2<f32>) -> Array2<f32> {
    let taken = inner_products(&inner_products(&rows, whitener), &whitener.t());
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
    power.mapv(|power| {
        (tradeoff * power / mean + (1.0 - tradeoff * tradeoff).sqrt().max(LEAST_NOISE)).sqrt().recip() as f32
    })
}

/// The rows with each frequency or, without `fourier`, each feature multiplied by its gain.
pub fn amplified(mut rows: Array2<f32>, fourier: Option<&Fourier>, gains: &Array2<f32>) -> Array2<f32> {
    let Some(fourier) = fourier else { return rows * gains };
    threads::for_each(rows.outer_iter_mut(), |mut row| {
        let mut spectrum = fourier.forward(row.iter().copied());
        Zip::from(&mut spectrum[..]).and(gains.row(0)).for_each(|value, gain| *value *= gain);
        row.iter_mut().zip(fourier.inverse(spectrum)).for_each(|(out, value)| *out = value);
    });
    rows
}

#[cfg(test)]
mod tests {
    use ndarray::array;
    use polyad_linalg::gram;

    use super::*;
    use crate::Silent;
    use crate::solve::random::{Stream, normal, seeded};
    use crate::tensor::norm;

    #[test]
    fn whitening_inverts_the_shrunken_covariance() {
        let mixing = array![[3.0, 1.0, 0.0], [0.0, 1.0, 0.5], [0.0, 0.0, 0.2]];
        let rows = normal((50, 3), &mut seeded(0, Stream::Synthetic)).dot(&mixing);
        let rows: Array2<f32> = cast(&(&rows - &rows.mean_axis(Axis(0)).unwrap()));
        let scatter = Scatter::new(rows.view(), &Factor::new("class", [0i64; 50]), &mut Silent).unwrap();
        let identity = Array2::<f32>::eye(3);
        let added = &identity * (0.1 * scatter.mean) as f32;
        let map = whitened_by(identity, &scatter.whitener(0.1));
        let shrunken = gram(&rows.t()) + &added;
        assert!(norm(&(map.dot(&shrunken).dot(&map) - &added)) < 1e-4 * norm(&added));
    }
}
