//! The code of least length.

use ndarray::{Array2, ArrayView1, Axis};
use polyad_linalg::{Real, Spectrum, left_singular, multiply};

use super::batch::Job;
use super::{Coded, Dictionary};
use crate::solve::Observer;
use crate::{Observed, Result};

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
    let lengths =
        &dictionary.lengths / dictionary.lengths.fold(f64::MIN_POSITIVE, |longest, &length| longest.max(length));
    let atoms =
        &dictionary.units::<f64>().atoms.slice(ndarray::s![..lengths.len(), ..]) * &lengths.view().insert_axis(Axis(1));
    let rounding = (16.0 * T::EPSILON).max(1e-12);
    let whole = inverse(&atoms, rounding)?;
    job.run_batches(observer, |batch, out| {
        let weights = multiply(&batch.signals, &whole.t());
        let misses = multiply(&weights, &atoms) - &batch.signals;
        job.write(batch, out, |position, code| {
            let (signal, miss) = (batch.signal(position), misses.row(position));
            let seen = signal.geometry.seen().map(ArrayView1::from);
            let own = seen.map(|seen| inverse(&(&atoms * &seen), rounding)).transpose()?;
            let own = own.map_or_else(|| weights.row(position).to_owned(), |own| own.dot(&batch.signals.row(position)));
            code.atoms.extend(code.atoms.len()..own.len());
            (code.weights, code.left) = ((own * &lengths).to_vec(), seen.is_none().then(|| miss.dot(&miss)));
            Ok(())
        })
    })
}
