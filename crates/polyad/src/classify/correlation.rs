//! Correlation filters: one for each class, judged by the peak of its whole plane (Luu 2013, §5.2).

use ndarray::{Array2, Array3, ArrayView1, ArrayView2, Axis};
use polyad_linalg::{Cholesky, cast, gram, multiply};

use super::whitening::{amplified, power_gains};
use crate::Result;
use crate::label::Factor;
use crate::vision::Fourier;

/// The sidelobes are the 21 × 21 pixels around the peak, less the central 5 × 5.
const FAR: usize = 10;
const NEAR: usize = 2;
/// A ridge at the rounding of single precision, as a share of the mean diagonal, so that repeated pictures can be solved.
const RIDGE: f64 = 1e-7;
/// The deviation of the sidelobes counts as at least this share of the peak, which bounds the ratio.
const LEAST_DEVIATION: f64 = 1e-6;

/// For each class, h = T⁻¹X(XᵀT⁻¹X)⁻¹1 on its own pictures X (equation 5.8).
pub fn design(rows: ArrayView2<f32>, classes: &Factor, fourier: &Fourier, tradeoff: f64) -> Result<Array2<f32>> {
    let mut filters = Array2::zeros((classes.levels.len(), rows.ncols()));
    for (mut filter, members) in
        filters.outer_iter_mut().zip(classes.members()).filter(|(_, members)| !members.is_empty())
    {
        let own = rows.select(Axis(0), &members);
        let gains = power_gains(own.view(), Some(fourier), tradeoff);
        let white: Array2<f64> = cast(&amplified(own, Some(fourier), &gains));
        let mut mix = Array2::ones((1, members.len()));
        let products = gram(&white);
        Cholesky::ridged(&products, RIDGE * products.diag().sum() / members.len() as f64 + 1e-20)?
            .solve_rows(mix.view_mut());
        filter.assign(&amplified(cast(&multiply(&mix, &white)), Some(fourier), &gains).row(0));
    }
    Ok(filters)
}

/// Filters × height × width: the circular correlation of a picture with each, with no shift at (height / 2, width / 2).
pub fn planes(
    picture: ArrayView1<f32>,
    spectra: &[Vec<rustfft::num_complex::Complex32>],
    fourier: &Fourier,
) -> Array3<f32> {
    let [height, width] = fourier.size();
    let own = fourier.forward(picture.iter().copied());
    let mut planes = Array3::zeros((spectra.len(), height, width));
    let gain = (own.len() as f32).sqrt();
    for (mut plane, filter) in planes.outer_iter_mut().zip(spectra) {
        let plane = plane.as_slice_mut().expect("just made");
        let products = own.iter().zip(filter).map(|(own, filter)| own * filter.conj() * gain).collect();
        plane.iter_mut().zip(fourier.inverse(products)).for_each(|(out, value)| *out = value);
        plane.rotate_right(height / 2 * width);
        plane.chunks_exact_mut(width).for_each(|row| row.rotate_right(width / 2));
    }
    planes
}

/// By how many standard deviations of its sidelobes the peak is above their mean. In a plane with none, the peak itself.
pub fn peak_to_sidelobe(plane: ArrayView2<f32>) -> f64 {
    let (height, width) = plane.dim();
    let (position, peak) = plane
        .iter()
        .enumerate()
        .fold((0, f32::MIN), |best, (own, &value)| if value > best.1 { (own, value) } else { best });
    let around = |centre: usize, side: usize| {
        let reach = FAR.min((side - 1) / 2);
        (0..=2 * reach).map(move |step| ((centre + side + step - reach) % side, step.abs_diff(reach)))
    };
    let pairs = around(position / width, height)
        .flat_map(|row| around(position % width, width).map(move |column| (row, column)));
    let lobes: ndarray::Array1<f64> = pairs
        .filter(|(row, column)| row.1.max(column.1) > NEAR)
        .map(|(row, column)| f64::from(plane[[row.0, column.0]]))
        .collect();
    lobes.mean().map_or(peak.into(), |mean| {
        (f64::from(peak) - mean) / (lobes.std(0.0) + LEAST_DEVIATION * f64::from(peak.abs()) + 1e-30)
    })
}
