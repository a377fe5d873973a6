//! Proximal operators.

use std::ops::RangeInclusive;

/// A constraint or a penalty g on one column.
pub trait Operator: Sync {
    /// Replaces the column v by the z that minimises `strength` · g(z) + ½ Σ `metric`ᵢ (zᵢ − vᵢ)².
    fn proximal(&self, column: &mut [f64], metric: &[f64], strength: f64);

    /// g of a column that meets the hard constraints.
    fn penalty(&self, _column: &[f64]) -> f64 {
        0.0
    }

    /// Multiplying a column by c multiplies g by c to this power.
    fn degree(&self) -> i32 {
        0
    }

    /// Whether it maps each entry by itself. Such operators are applied one after the other, as one.
    fn is_entrywise(&self) -> bool {
        false
    }

    /// For a column of this length, the powers of ten between which validation looks for a strength. A strength of 1
    /// makes the penalty of a typical column about as large as the loss of the zero model.
    fn strengths(&self, _length: usize) -> RangeInclusive<f64> {
        -4.0..=-0.5
    }
}

pub struct NonNegative;

impl Operator for NonNegative {
    fn proximal(&self, column: &mut [f64], _: &[f64], _: f64) {
        column.iter_mut().for_each(|value| *value = value.max(0.0));
    }

    fn is_entrywise(&self) -> bool {
        true
    }
}

pub struct L1;

impl Operator for L1 {
    /// Soft thresholding.
    fn proximal(&self, column: &mut [f64], metric: &[f64], strength: f64) {
        for (value, metric) in column.iter_mut().zip(metric) {
            *value -= value.clamp(-strength / metric, strength / metric);
        }
    }

    fn penalty(&self, column: &[f64]) -> f64 {
        column.iter().map(|value| value.abs()).sum()
    }

    fn degree(&self) -> i32 {
        1
    }

    fn is_entrywise(&self) -> bool {
        true
    }

    /// The entries of a unit column are about 1/√length.
    fn strengths(&self, length: usize) -> RangeInclusive<f64> {
        let entry = -0.5 * (length as f64).log10();
        entry - 4.0..=entry - 0.5
    }
}

pub struct Ridge;

impl Operator for Ridge {
    fn proximal(&self, column: &mut [f64], metric: &[f64], strength: f64) {
        column.iter_mut().zip(metric).for_each(|(value, metric)| *value *= metric / (metric + strength));
    }

    fn penalty(&self, column: &[f64]) -> f64 {
        0.5 * column.iter().map(|value| value * value).sum::<f64>()
    }

    fn degree(&self) -> i32 {
        2
    }

    fn is_entrywise(&self) -> bool {
        true
    }
}

/// Whittaker's smoother: g is half the sum of the squared second differences.
pub struct Smooth;

const SECOND_DIFFERENCE: [f64; 3] = [1.0, -2.0, 1.0];

impl Operator for Smooth {
    /// Solves (diag(metric) + strength · DᵀD) z = metric ⊙ v by elimination within the band.
    fn proximal(&self, column: &mut [f64], metric: &[f64], strength: f64) {
        let length = column.len();
        // Row i holds the matrix's entries (i, i), (i, i + 1) and (i, i + 2).
        let mut band: Vec<[f64; 3]> = metric.iter().map(|&metric| [metric, 0.0, 0.0]).collect();
        for start in 0..length.saturating_sub(2) {
            for (a, b) in [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)] {
                band[start + a][b - a] += strength * SECOND_DIFFERENCE[a] * SECOND_DIFFERENCE[b];
            }
        }
        column.iter_mut().zip(metric).for_each(|(value, metric)| *value *= metric);
        let reach = |row: usize| 1..(length - row).min(3);
        for row in 0..length {
            let pivot = band[row];
            for below in reach(row) {
                let multiple = pivot[below] / pivot[0];
                (below..3).for_each(|across| band[row + below][across - below] -= multiple * pivot[across]);
                column[row + below] -= multiple * column[row];
            }
        }
        for row in (0..length).rev() {
            let known: f64 = reach(row).map(|across| band[row][across] * column[row + across]).sum();
            column[row] = (column[row] - known) / band[row][0];
        }
    }

    fn penalty(&self, column: &[f64]) -> f64 {
        0.5 * column.windows(3).map(|three| (three[0] - 2.0 * three[1] + three[2]).powi(2)).sum::<f64>()
    }

    fn degree(&self) -> i32 {
        2
    }

    /// A strength λ averages over about λ^¼ entries. This goes up to a tenth of the column.
    fn strengths(&self, length: usize) -> RangeInclusive<f64> {
        -2.0..=(4.0 * (length as f64 / 10.0).log10()).clamp(1.0, 8.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_nudge_of_a_proximal_point_lowers_its_objective() {
        let target = [0.3, -1.2, 2.0, 0.05, 0.9, -0.4, 1.1];
        let metric = [1.0, 0.2, 3.0, 1.5, 0.7, 2.0, 0.1];
        for operator in [&L1 as &dyn Operator, &Ridge, &Smooth] {
            let objective = |column: &[f64; 7]| {
                let distance: f64 = (0..7).map(|k| metric[k] * (column[k] - target[k]).powi(2)).sum();
                0.4 * operator.penalty(column) + 0.5 * distance
            };
            let mut best = target;
            operator.proximal(&mut best, &metric, 0.4);
            for (entry, nudge) in (0..7).flat_map(|entry| [(entry, 1e-4), (entry, -1e-4)]) {
                let mut nudged = best;
                nudged[entry] += nudge;
                assert!(objective(&nudged) > objective(&best));
            }
        }
    }
}
