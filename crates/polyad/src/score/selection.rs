//! Model selection: candidates are scored on the same held-out items, and compared item by item.
//!
//! Ranks, penalties and the hyperparameters of recognisers are all chosen by [`first_unbeaten`].

use ndarray::Array1;

use crate::tensor::norm;

/// A paired comparison: by how much one candidate's loss exceeds another's, over the same items.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess {
    pub mean: f64,
    pub standard_error: f64,
}

impl Excess {
    /// Summarises the differences between the two losses of each item.
    pub fn of(differences: impl Iterator<Item = f64>) -> Self {
        let differences: Array1<f64> = differences.collect();
        let count = differences.len() as f64;
        if count < 2.0 {
            return Self { mean: differences.sum(), standard_error: f64::INFINITY };
        }
        let mean = differences.sum() / count;
        Self { mean, standard_error: norm(&(differences - mean)) / (count * (count - 1.0)).sqrt() }
    }

    /// Whether the excess is more than so many standard errors above zero.
    pub fn is_significant(&self, standard_errors: f64) -> bool {
        self.mean > standard_errors * self.standard_error
    }
}

/// The position of the first candidate that no other one beats, or 0 if each is beaten.
///
/// List the candidates from the most preferred, such as the simplest. `beats` takes the challenger first.
pub fn first_unbeaten<C>(candidates: &[C], beats: impl Fn(&C, &C) -> bool) -> usize {
    candidates.iter().position(|holder| !candidates.iter().any(|challenger| beats(challenger, holder))).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_steady_gain_wins_and_a_large_chance_one_does_not() {
        let beats = |challenger: &[f64; 4], holder: &[f64; 4]| {
            Excess::of(holder.iter().zip(challenger).map(|(holder, challenger)| holder - challenger))
                .is_significant(2.0)
        };
        let plain = [1.0, 9.0, 4.0, 7.0];
        assert_eq!(first_unbeaten(&[plain, [0.9, 8.9, 3.8, 6.9]], beats), 1);
        assert_eq!(first_unbeaten(&[plain, [3.0, 1.0, 5.0, 7.0]], beats), 0);
    }
}
