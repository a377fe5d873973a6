//! Split-half analysis (Harshman and De Sarbo 1984): real components come back in both halves of the samples.

use rand::seq::SliceRandom;

use crate::Result;
use crate::solve::random::{Stream, seeded};

/// A component comes back if its columns have this congruence. It is the middle of the range that Lorenzo-Seva and
/// ten Berge (2006) call a fair similarity.
pub const REPLICATES: f64 = 0.9;
/// One split that agrees this well is no accident of which samples fell where.
const BEYOND_DOUBT: f64 = 0.99;

/// Random divisions of the samples in two, without end. Each half is in order.
pub fn splits(samples: &[usize], seed: u64) -> impl Iterator<Item = [Vec<usize>; 2]> {
    let mut random = seeded(seed, Stream::HeldOut);
    let mut shuffled = samples.to_vec();
    std::iter::repeat_with(move || {
        shuffled.shuffle(&mut random);
        let (first, second) = shuffled.split_at(shuffled.len().div_ceil(2));
        [first, second].map(|half| {
            let mut half = half.to_vec();
            half.sort_unstable();
            half
        })
    })
}

/// The congruence that `weakest` finds in two splits out of three. It stops as soon as the verdict is known.
pub fn by_majority(
    samples: &[usize],
    seed: u64,
    mut weakest: impl FnMut(&[Vec<usize>; 2]) -> Result<f64>,
) -> Result<f64> {
    let mut splits = splits(samples, seed);
    let mut next = || weakest(&splits.next().expect("there is no end of them"));
    let first = next()?;
    if first >= BEYOND_DOUBT {
        return Ok(first);
    }
    let second = next()?;
    let (low, high) = (first.min(second), first.max(second));
    Ok(match (low >= REPLICATES, high >= REPLICATES) {
        (true, _) => low,
        (_, false) => high,
        _ => next()?.clamp(low, high),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lucky_or_unlucky_split_does_not_decide() {
        for (scores, expected) in [([0.95, 0.3, 0.4], 0.4), ([0.3, 0.97, 0.95], 0.95), ([0.2, 0.3, 1.0], 0.3)] {
            let mut scores = scores.into_iter();
            assert_eq!(by_majority(&[0, 1, 2, 3], 0, |_| Ok(scores.next().unwrap())).unwrap(), expected);
        }
    }
}
