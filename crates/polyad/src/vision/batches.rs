//! Samples in single precision, and probes a batch at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array2, Axis, concatenate};
use polyad_linalg::{Real, threads};

use crate::error::ensure_shape;
use crate::solve::{Observer, Progress, check};
use crate::{Observed, Result};

/// Probes that one thread takes at a time.
const BATCH: usize = 128;
/// A batch of large probes has about so many values.
const BATCH_VALUES: usize = 1 << 22;
/// Values are clipped to so many units, so that sums of their squares fit single precision.
const LARGEST: f64 = 1e15;

/// Some samples as rows in `unit`s, with NaN in the holes.
pub fn single<T: Real>(data: &Observed<T>, samples: Range<usize>, unit: f64) -> Array2<f32> {
    let scale = unit.recip();
    data.rows(samples, |value| (value * scale).clamp(-LARGEST, LARGEST) as f32)
}

/// Hands the samples, which must have this shape, to `work` in batches of such rows, on all threads.
pub fn in_batches<T: Real, R: Send>(
    data: &Observed<T>,
    sample_shape: &[usize],
    unit: f64,
    stage: &str,
    observer: &mut dyn Observer,
    work: impl Fn(Array2<f32>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    ensure_shape("each sample", &data.shape()[1..], sample_shape)?;
    let (count, length) = data.samples()?;
    let finished = AtomicUsize::new(0);
    let size = BATCH.min(BATCH_VALUES.div_ceil(length));
    let batch = |start: usize| {
        let result = work(single(data, start..count.min(start + size), unit));
        finished.fetch_add(size.min(count - start), Ordering::Relaxed);
        result
    };
    let mut proceed = || {
        observer.progress(Progress { stage, done: finished.load(Ordering::Relaxed), total: Some(count) });
        check(observer)
    };
    threads::map((0..count).step_by(size), batch, &mut proceed)?.into_iter().collect()
}

/// The rows of all batches.
pub fn stacked<'a, A: Clone + 'a>(batches: impl Iterator<Item = &'a Array2<A>>) -> Array2<A> {
    concatenate(Axis(0), &batches.map(|batch| batch.view()).collect::<Vec<_>>()).expect("batches have equal widths")
}
