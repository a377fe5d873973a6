//! How far from a model its sound entries lie, as a function of the model's level.

use polyad_linalg::Real;
use polyad_linalg::fused::{clip, dot, or_zero, vectorized};
use serde::{Deserialize, Serialize};

use crate::tensor::pass::Merge;

/// s(L) = √(a² + b²|L| + c²L²): a floor, noise that grows like a count's, and noise in proportion.
///
/// It is an M-estimate, defined by mean(min(|X − L| / s, 1)) = 2/3. For normal noise s is 0.9σ, and outliers of
/// any size cannot raise it without bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// a, b and c, with L and s in `unit`s.
    terms: [f64; 3],
    unit: f64,
}

/// For each term, the sums of its share of s², and of that share times min(|X − L| / s, 1).
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SpreadSums {
    terms: [[f64; 2]; 3],
    /// Σ |X − L| in typical values, each capped at [`FAR`]: a loss by which different fits can be compared.
    pub absolute: f64,
}

const FAR: f32 = 100.0;

impl Merge for SpreadSums {
    fn merge(&mut self, other: Self) {
        self.absolute += other.absolute;
        self.terms.as_flattened_mut().iter_mut().zip(other.terms.as_flattened()).for_each(|(own, other)| *own += other);
    }
}

impl Spread {
    /// A first guess, for values of the size `typical`.
    pub fn wide(typical: f64) -> Self {
        Self { terms: [2.0, 1.0, 1.0], unit: typical }
    }

    pub fn constant(size: f64) -> Self {
        Self { terms: [1.0, 0.0, 0.0], unit: size.max(f64::MIN_POSITIVE) }
    }

    /// This spread times `factor`, but at least `floor` times the typical size or the level.
    #[must_use]
    pub fn times(self, factor: f64, floor: f64) -> Self {
        let [a, b, c] = self.terms.map(|term| term * factor);
        Self { terms: [a.max(floor), b, c.max(floor)], ..self }
    }

    /// The same spread for data that is multiplied by `scale`.
    #[must_use]
    pub fn rescaled(self, scale: f64) -> Self {
        Self { unit: self.unit * scale, ..self }
    }

    pub fn at(&self, level: f64) -> f64 {
        let ([a, b, c], level) = (self.terms, (level / self.unit).abs().min(1e100));
        self.unit * (a * a + b * b * level + (c * level).powi(2)).sqrt()
    }

    #[inline]
    pub fn is_exceeded(&self, value: f64, fitted: f64) -> bool {
        let miss = (value - fitted).abs();
        if self.terms[1..] == [0.0; 2] { miss > self.unit * self.terms[0] } else { miss > self.at(fitted) }
    }

    /// Writes each entry's miss |X − L| / s to `misses`, NaN for a hole, and gathers the sums for [`Self::update`].
    pub fn measure<T: Real>(&self, values: &[T], fitted: &[T], misses: &mut [f32]) -> SpreadSums {
        const RUN: usize = 512;
        let ([a, b, c], inverse) = (self.terms.map(|term| (term * term) as f32), self.unit.recip());
        let (mut sums, mut shares, mut capped) = (SpreadSums::default(), [[0.0f32; RUN]; 3], [0.0f32; RUN]);
        let mut absolute = [0.0f32; RUN];
        vectorized(
            #[inline(always)]
            || {
                for ((values, fitted), misses) in values.chunks(RUN).zip(fitted.chunks(RUN)).zip(misses.chunks_mut(RUN))
                {
                    let length = values.len().min(fitted.len()).min(misses.len()).min(RUN);
                    for k in 0..length {
                        let level = ((fitted[k].wide() * inverse).abs() as f32).min(1e15);
                        let terms = [a, b * level, c * level * level];
                        let share = (terms[0] + terms[1] + terms[2]).recip();
                        let miss = ((values[k] - fitted[k]).wide() * inverse).abs() as f32;
                        (misses[k], absolute[k]) = (miss * share.sqrt(), clip(or_zero(miss), FAR));
                        let share = if misses[k].is_nan() { 0.0 } else { share };
                        capped[k] = if misses[k] < 1.0 { misses[k] } else { 1.0 };
                        (shares[0][k], shares[1][k], shares[2][k]) =
                            (terms[0] * share, terms[1] * share, terms[2] * share);
                    }
                    sums.absolute += dot(&absolute[..length], &[1.0; RUN][..length]);
                    for (sums, shares) in sums.terms.iter_mut().zip(&shares) {
                        sums[0] += dot(&shares[..length], &[1.0; RUN][..length]);
                        sums[1] += dot(&shares[..length], &capped[..length]);
                    }
                }
            },
        );
        sums
    }

    /// One step towards the estimate. No term falls below `slowest` times itself, or below `floor`. Returns the
    /// relative change of the spread, averaged over the entries.
    pub fn update(&mut self, sums: SpreadSums, slowest: f64, floor: f64) -> f64 {
        let (mut change, total) = (0.0, sums.terms.iter().map(|sums| sums[0]).sum::<f64>().max(f64::MIN_POSITIVE));
        for (term, [share, capped]) in self.terms.iter_mut().zip(sums.terms).filter(|(_, [share, _])| *share > 0.0) {
            let next = (*term * (1.5 * capped / share).max(slowest)).max(floor);
            (change, *term) = (change + share / total * (next / *term - 1.0), next);
        }
        change.abs()
    }

    /// The estimate for these values and predictions.
    pub fn of(values: &[f64], fitted: &[f64], typical: f64) -> Self {
        let (mut spread, mut misses) = (Self::wide(typical), vec![0.0; values.len()]);
        for _ in 0..100 {
            spread.update(spread.measure(values, fitted, &mut misses), 0.0, 1e-12);
        }
        spread
    }
}
