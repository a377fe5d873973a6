//! Where light scatter hides fluorescence in an excitation-emission matrix.

use ndarray::{Array2, ArrayViewMutD};
use polyad_linalg::Real;
use serde::Deserialize;

use crate::Result;
use crate::error::ensure;
use crate::label::Mode;

/// Nanometres in a centimetre, which turn a wavelength into a wavenumber and back.
const NANOMETRES: f64 = 1e7;
/// No fluorometer works outside these nanometres, so other numbers are indices or in another unit.
const WAVELENGTHS: std::ops::RangeInclusive<f64> = 100.0..=3000.0;

/// The bands of scatter. Each width is in nanometres to either side of the band's centre, and 0 keeps the band.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scatter {
    /// Rayleigh scatter, at the excitation's wavelength; 15 by default. All shorter emission is hidden with it.
    pub rayleigh: f64,
    /// Its second order, at twice that wavelength; 15 by default.
    pub second_order: f64,
    /// The solvent's Raman scatter; 5 by default.
    pub raman: f64,
    /// The solvent's Raman shift in cm⁻¹. The default, 3,400, is that of water.
    pub raman_shift: f64,
}

impl Default for Scatter {
    fn default() -> Self {
        Self { rayleigh: 15.0, second_order: 15.0, raman: 5.0, raman_shift: 3400.0 }
    }
}

/// One of the two spectral modes of fluorescence data.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Wavelengths {
    /// Its number among the modes.
    pub mode: usize,
    /// The wavelength of each of its slices, in nanometres.
    pub nanometres: Vec<f64>,
}

impl Wavelengths {
    /// The emission and the excitation of labelled data. They are its two modes whose labels are wavelengths. Their
    /// names tell which is which; if not, emission is the one that reaches further.
    ///
    /// # Errors
    /// If fewer than two modes have such labels.
    pub fn of(modes: &[Mode]) -> Result<[Self; 2]> {
        let spectral = |(mode, own): (usize, &Mode)| {
            let number =
                |label: &crate::label::Label| label.to_string().parse().ok().filter(|own| WAVELENGTHS.contains(own));
            Some(Self { mode, nanometres: own.levels.iter().map(number).collect::<Option<_>>()? })
        };
        let found: Vec<Self> = modes.iter().enumerate().filter_map(spectral).collect();
        let named = |start: &str| found.iter().find(|own| modes[own.mode].name.to_lowercase().starts_with(start));
        if let Some(pair) = named("em").zip(named("ex")) {
            return Ok([pair.0.clone(), pair.1.clone()]);
        }
        let [.., a, b] = &found[..] else {
            let cause = "the data does not have two modes whose labels are wavelengths in nanometres";
            return Err(crate::Error::Invalid(format!("{cause}, so the scatter cannot be found from them")));
        };
        let longest = |own: &Self| own.nanometres.iter().copied().fold(0.0, f64::max);
        Ok(if longest(a) >= longest(b) { [a.clone(), b.clone()] } else { [b.clone(), a.clone()] })
    }
}

impl Scatter {
    /// Puts NaN in `values` wherever there is scatter (Bahram, Bro, Stedmon and Afkhami 2006).
    ///
    /// # Errors
    /// If a width is negative, the wavelengths are not nanometres or do not fit their modes, or nothing would be left.
    pub fn hide<T: Real>(&self, mut values: ArrayViewMutD<T>, [emission, excitation]: &[Wavelengths; 2]) -> Result<()> {
        let Self { rayleigh, second_order, raman, raman_shift } = *self;
        ensure!(
            [rayleigh, second_order, raman, raman_shift].iter().all(|own| (0.0..f64::INFINITY).contains(own)),
            "the widths of the scatter and the Raman shift must be finite and not negative"
        );
        ensure!(emission.mode != excitation.mode, "emission and excitation must be different modes");
        for (name, Wavelengths { mode, nanometres }) in [("emission", emission), ("excitation", excitation)] {
            let (count, shape) = (nanometres.len(), values.shape());
            ensure!(shape.get(*mode) == Some(&count), "{count} {name} wavelengths do not fit data of shape {shape:?}");
            let stray = nanometres.iter().find(|own| !WAVELENGTHS.contains(own));
            ensure!(stray.is_none(), "{name} wavelengths must be in nanometres, and {} is not", stray.unwrap_or(&0.0));
        }
        let hidden =
            Array2::from_shape_fn((emission.nanometres.len(), excitation.nanometres.len()), |(row, column)| {
                self.covers(emission.nanometres[row], excitation.nanometres[column])
            });
        ensure!(hidden.iter().any(|own| !own), "the scatter covers every value; are emission and excitation swapped?");
        let others = (0..values.ndim()).filter(|&mode| mode != emission.mode && mode != excitation.mode);
        let order: Vec<usize> = others.chain([emission.mode, excitation.mode]).collect();
        let mut matrices = values.view_mut().permuted_axes(order);
        matrices.zip_mut_with(&hidden, |value, &hidden| *value = if hidden { T::nan() } else { *value });
        Ok(())
    }

    fn covers(&self, emission: f64, excitation: f64) -> bool {
        let raman = NANOMETRES / (NANOMETRES / excitation - self.raman_shift);
        self.rayleigh > 0.0 && emission < excitation + self.rayleigh
            || (emission - 2.0 * excitation).abs() < self.second_order
            || (emission - raman).abs() < self.raman
    }
}
