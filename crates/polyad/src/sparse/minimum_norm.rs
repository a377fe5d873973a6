//! The code of least length.

use ndarray::{Array2, ArrayView1, Axis};
use polyad_linalg::{Real, Spectrum, cast, left_singular, multiply};

use super::batch::{Code, Job};
use super::{Coded, Dictionary};
use crate::solve::{Observer, Report};
use crate::tensor::{inner, norm};
use crate::{Error, Observed, Result};

/// A singular value is rounding under so many ε of the largest or, in double precision, under this share of it.
const ROUNDINGS: f64 = 16.0;
const RANK_TOLERANCE: f64 = 1e-12;

/// Atoms × values: the transposed pseudo-inverse, without the directions that are below `rounding`.
fn inverse(atoms: &Array2<f64>, rounding: f64) -> Result<Array2<f64>> {
    let all = left_singular(atoms, usize::MAX)?;
    let rank = all.values.iter().filter(|&&value| value > rounding * all.values[0]).count();
    let Spectrum { values, vectors } = all.leading(rank);
    let scaled = vectors / values;
    Ok(multiply(&scaled, &multiply(&scaled.t(), atoms)))
}

/// For each signal, the code of least ‖c‖₂ among those with the least residual (Luu 2013, equation 3.20). It is not sparse.
///
/// A signal with holes costs a factorisation of its own.
///
/// # Errors
/// If the signals and the atoms differ in length.
pub fn minimum_norm<T: Real>(
    signals: &Observed<T>,
    dictionary: &Dictionary,
    observer: &mut dyn Observer,
) -> Result<Coded<T>> {
    let job = Job::<T, f64>::new(signals, dictionary, 0)?;
    let longest = dictionary.lengths.fold(f64::MIN_POSITIVE, |longest, &length| longest.max(length));
    let lengths = &dictionary.lengths / longest;
    let atoms =
        &dictionary.units::<f64>().atoms.slice(ndarray::s![..lengths.len(), ..]) * &lengths.view().insert_axis(Axis(1));
    let rounding = (ROUNDINGS * T::EPSILON).max(RANK_TOLERANCE);
    let whole = inverse(&atoms, rounding)?;
    if signals.is_complete() {
        let rows = signals.rows(0..signals.shape()[0], |value| T::of(value / longest));
        let codes = multiply(&rows, &cast(&whole.t()));
        // The trace of the projection on the atoms' span is their rank.
        let spanning = inner(&whole, &atoms)? + 0.5 > atoms.ncols() as f64;
        let missed = if spanning { 0.0 } else { norm(&(multiply(&codes, &cast(&atoms)) - rows)) * longest };
        let report = Report { relative_error: missed / signals.norm().max(f64::MIN_POSITIVE), ..Report::default() };
        return if norm(&codes).is_finite() { Ok(Coded { codes, report }) } else { Err(Error::Overflow) };
    }
    job.run(observer, |(): &mut (), signal, code| {
        let own =
            signal.geometry.seen().map(|seen| inverse(&(&atoms * &ArrayView1::from(seen)), rounding)).transpose()?;
        let weights = own.as_ref().unwrap_or(&whole).dot(&ArrayView1::from(signal.values)) * &lengths;
        *code = Code { atoms: (0..weights.len()).collect(), weights: weights.to_vec(), ..Code::default() };
        Ok(())
    })
}
