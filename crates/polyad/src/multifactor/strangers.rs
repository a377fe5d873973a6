//! The scores of strangers, estimated by leaving levels of the first factor out of the gallery.

use ndarray::{Array1, Array2};

use super::Strangers;
use super::validation::PROBES;
use crate::label::{Factor, best};
use crate::score::{Split, quantile};

/// A fold should leave the gallery nearly whole, so small galleries have many folds. So many samples get one fold, and
/// the cost of a fold grows at least with their square.
const SAMPLES_OF_ONE_FOLD: f64 = 1000.0;
const FEWEST_FOLDS: usize = 3;
const MOST_FOLDS: usize = 12;
/// Each scarce level gives a stranger another chance of a high score, so a fold leaves out at most one in so many.
const SCARCE_GROUPS: usize = 12;
/// The familiarity that the manual suggests as a threshold, and the share of a normal law that lies below it.
const THRESHOLD: f64 = 2.0;
const BELOW_THRESHOLD: f64 = 0.977;
/// A few levels seldom show how near a look-alike comes. So among up to so many, the threshold lies at least this share of
/// the way from the strangers' mean to the enrolled samples'. With more, the share falls in proportion. Tuned on
/// cmu-faces, PIE and Yale B.
const FEW_LEVELS: f64 = 8.0;
const LOOK_ALIKE: f64 = 0.85;
/// With one sample a level, the enrolled samples are taken to score this share of the way to a perfect 1. Tuned on london.
const USUAL_LEAD: f64 = 0.45;
/// Past so many levels, that bound is too low to be worth its folds.
pub const MANY_LEVELS: usize = 32;
/// The deviation counts as at least this, which is near the rounding of the scores.
const LEAST_DEVIATION: f64 = 1e-6;

/// Folds that each hold out all samples of some levels. `shuffled` are all samples, and `scarce` is in order.
pub fn stranger_folds(factor: &Factor, scarce: &[usize], shuffled: &[usize]) -> Vec<Split> {
    let folds = ((SAMPLES_OF_ONE_FOLD / shuffled.len() as f64).powi(2) as usize).clamp(FEWEST_FOLDS, MOST_FOLDS);
    let (few, many): (Vec<usize>, Vec<usize>) =
        factor.levels_in_use().into_iter().partition(|level| scarce.binary_search(level).is_ok());
    let mut groups = vec![0; factor.levels.len()];
    many.iter().enumerate().for_each(|(place, &level)| groups[level] = place % folds);
    few.iter().enumerate().for_each(|(place, &level)| groups[level] = (many.len() + place) % SCARCE_GROUPS);
    let split = |fold: usize| {
        let (mut probes, mut gallery): (Vec<usize>, Vec<usize>) =
            shuffled.iter().partition(|&&sample| groups[factor.samples[sample]] == fold);
        probes.truncate(PROBES);
        gallery.sort_unstable();
        Split { gallery, probes }
    };
    (0..folds).map(split).filter(|split| !split.probes.is_empty() && !split.gallery.is_empty()).collect()
}

/// The quantile of Student's t law that matches [`THRESHOLD`] in the normal law (Abramowitz and Stegun 1964, 26.7.5).
fn student_threshold(freedom: f64) -> f64 {
    let z = THRESHOLD;
    let first = (z.powi(3) + z) / 4.0;
    let second = (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / 96.0;
    let third = (3.0 * z.powi(7) + 19.0 * z.powi(5) + 17.0 * z.powi(3) - 15.0 * z) / 384.0;
    z + (first + (second + third / freedom) / freedom) / freedom
}

impl Strangers {
    /// From the probes × levels scores of each fold.
    ///
    /// The samples of one level score alike, so the levels count as the observations. The threshold then follows
    /// Student's law.
    pub(super) fn of(factor: &Factor, folds: &[Split], scores: &[Array2<f64>]) -> Self {
        let highest: Array1<f64> =
            scores.iter().flat_map(|own| own.rows()).map(|scores| scores[best(scores)]).collect();
        let Some(mean) = highest.mean() else { return Self { mean: 0.0, deviation: 1.0 } };
        let probes: Vec<usize> = folds.iter().flat_map(|fold| &fold.probes).copied().collect();
        let levels = factor.select(&probes).levels_in_use().len().max(2) as f64;
        let tail = (quantile(highest.to_vec(), BELOW_THRESHOLD) - mean) / THRESHOLD;
        let widened = highest.std(0.0).max(tail) * student_threshold(levels - 1.0) / THRESHOLD;
        Self { mean, deviation: widened.max(LEAST_DEVIATION) }
    }

    /// Widened for the look-alikes that so few levels seldom show. `enrolled` is the mean best score of held-out samples
    /// whose level was enrolled, if any could be held out.
    pub(super) fn with_look_alikes(self, levels: usize, enrolled: Option<f64>) -> Self {
        let lead = enrolled.map_or(USUAL_LEAD * (1.0 - self.mean), |enrolled| enrolled - self.mean);
        let share = LOOK_ALIKE * (FEW_LEVELS / levels as f64).min(1.0);
        Self { deviation: self.deviation.max(share * lead / THRESHOLD), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_follows_students_law() {
        for (freedom, exact) in [(4.0, 2.8693), (7.0, 2.4288), (60.0, 2.0425)] {
            assert!((student_threshold(freedom) - exact).abs() < 0.01);
        }
    }

    #[test]
    fn a_small_gallery_leaves_out_one_level_at_a_time() {
        let people = Factor::new("person", (0..24i64).map(|sample| sample / 3));
        let folds = stranger_folds(&people, &[], &(0..24).collect::<Vec<_>>());
        assert_eq!(folds.len(), 8);
        assert_eq!(folds[1].probes, [3, 4, 5]);
    }
}
