//! Unmixes overlapping peaks from photon counts: `cargo run --example constrained_fit`.

use polyad::decompose::{Constraint, CpOptions, Loss, Rank, cp};
use polyad::ndarray::Array3;
use polyad::{Observed, Result, Silent};

const PEAKS: [f64; 2] = [22.0, 34.0];

fn main() -> Result<()> {
    // Samples × wavelengths × times. Each of two compounds has an amount, a spectrum and a rate of decay.
    let counts = Array3::from_shape_fn((12, 60, 15), |(sample, wavelength, time)| {
        let compound = |own: usize| {
            let amount = 1.0 + ((sample * (own + 2)) % 5) as f64;
            let spectrum = (-((wavelength as f64 - PEAKS[own]) / 8.0).powi(2)).exp();
            10.0 * amount * spectrum * (-(time as f64) / (3.0 + 6.0 * own as f64)).exp()
        };
        (compound(0) + compound(1)).round()
    });

    let options = CpOptions {
        rank: Rank::All(2),
        loss: Loss::Poisson,
        constraints: vec![(1, Constraint::Unimodal), (1, Constraint::Simplex)],
        ..CpOptions::default()
    };
    let fit = cp(&Observed::new(counts.view())?, &options, &mut Silent)?;

    for spectrum in fit.model.factors[1].columns() {
        let centre: f64 = spectrum.iter().enumerate().map(|(wavelength, share)| wavelength as f64 * share).sum();
        println!("A spectrum is centred on {centre:.1}.");
    }
    println!("The true peaks are at {PEAKS:?}.");
    Ok(())
}
