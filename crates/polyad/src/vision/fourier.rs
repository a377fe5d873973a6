//! The Fourier transform of a grey picture.

use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// Unitary transforms of one size. A spectrum is stored column by column.
#[derive(Clone)]
pub struct Fourier {
    /// Along the rows and along the columns, forward and then back.
    plans: [Arc<dyn Fft<f32>>; 4],
}

impl std::fmt::Debug for Fourier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Fourier({:?})", self.size())
    }
}

impl Fourier {
    pub fn new([height, width]: [usize; 2]) -> Self {
        let mut planner = FftPlanner::new();
        let plans = [
            planner.plan_fft_forward(width),
            planner.plan_fft_forward(height),
            planner.plan_fft_inverse(height),
            planner.plan_fft_inverse(width),
        ];
        Self { plans }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.plans[1].len(), self.plans[0].len()]
    }

    fn run(mut values: Vec<Complex32>, first: &dyn Fft<f32>, second: &dyn Fft<f32>) -> Vec<Complex32> {
        first.process(&mut values);
        let gain = (values.len() as f32).sqrt().recip();
        let mut turned = Vec::with_capacity(values.len());
        for position in 0..first.len() {
            turned.extend(values[position..].iter().step_by(first.len()).map(|value| value * gain));
        }
        second.process(&mut turned);
        turned
    }

    pub fn forward(&self, picture: impl IntoIterator<Item = f32>) -> Vec<Complex32> {
        Self::run(picture.into_iter().map(Complex32::from).collect(), &*self.plans[0], &*self.plans[1])
    }

    /// The real part of the picture that has this spectrum.
    pub fn inverse(&self, spectrum: Vec<Complex32>) -> impl Iterator<Item = f32> {
        Self::run(spectrum, &*self.plans[2], &*self.plans[3]).into_iter().map(|value| value.re)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_energy_and_is_inverted() {
        let picture: Vec<f32> = (0..15).map(|at| (at * at % 7) as f32).collect();
        let fourier = Fourier::new([3, 5]);
        let spectrum = fourier.forward(picture.iter().copied());
        let energy: f32 = picture.iter().map(|value| value * value).sum();
        assert!((spectrum.iter().map(Complex32::norm_sqr).sum::<f32>() - energy).abs() < 1e-5 * energy);
        assert!(fourier.inverse(spectrum).zip(&picture).all(|(back, value)| (back - value).abs() < 1e-5));
    }
}
