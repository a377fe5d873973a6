//! From how far each pixel stands out to a tidy mask.

use std::ops::Range;

use crate::vision::filter::blur;

// The values below were tuned on CDnet's highway clip.
/// Evidence is cut off here, so that a speck counts for little among its neighbours.
const CAP: f32 = 2.0;
/// A pixel that stands out this far needs less support from them.
const STRONG: f32 = 6.0;
const WEAK_SUPPORT: f32 = 0.7;
/// A pixel's support is the evidence around it, blurred by so many pixels. From this support on, it is sure.
const BLUR: f32 = 1.33;
const SURE_SUPPORT: f32 = 0.95 * CAP;
/// The sure pixels that a region needs.
const SEEDS: usize = 6;
/// A gap is closed if it is under this share of the frame.
const GAP: f64 = 0.005;

/// Flips each connected region of pixels equal to `value` whose runs `count` fewer than `least` in all.
fn flip_small(mask: &mut [bool], width: usize, value: bool, least: usize, count: impl Fn(Range<usize>) -> usize) {
    fn root(parents: &mut [usize], mut run: usize) -> usize {
        while parents[run] != run {
            (parents[run], run) = (parents[parents[run]], parents[run]);
        }
        run
    }
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut parents: Vec<usize> = Vec::new();
    let mut above = 0;
    for (row, line) in mask.chunks_exact(width).enumerate() {
        let first = runs.len();
        let mut start = row * width;
        let uniform = line.iter().fold(true, |same, &own| same & (own == line[0]));
        for run in line.chunk_by(|a, b| a == b).take(if uniform { 0 } else { width }).chain(uniform.then_some(line)) {
            let own = start..start + run.len();
            start = own.end;
            if run[0] == value {
                parents.push(runs.len());
                while above < first && runs[above].end + width <= own.start {
                    above += 1;
                }
                for other in (above..first).take_while(|&other| runs[other].start + width < own.end) {
                    let other = root(&mut parents, other);
                    parents[other] = runs.len();
                }
                runs.push(own);
            }
        }
        above = first;
    }
    let mut sums = vec![0; runs.len()];
    runs.iter().enumerate().for_each(|(run, own)| sums[root(&mut parents, run)] += count(own.clone()));
    for (run, own) in runs.into_iter().enumerate() {
        if sums[root(&mut parents, run)] < least {
            mask[own].fill(!value);
        }
    }
}

/// `scores` are in tolerances. The mask is the regions that stand out on average and surely somewhere, with no small gaps.
pub fn tidy(scores: &[f32], width: usize, mask: &mut [bool]) {
    let support =
        blur(&scores.iter().map(|&score| if score < CAP { score } else { CAP }).collect::<Vec<_>>(), width, BLUR);
    for ((out, &score), &support) in mask.iter_mut().zip(scores).zip(&support) {
        *out = (support > 1.0) | (score > STRONG) & (support > WEAK_SUPPORT);
    }
    flip_small(mask, width, true, SEEDS, |run| {
        run.filter(|&at| support[at] > SURE_SUPPORT || scores[at] > STRONG).count()
    });
    flip_small(mask, width, false, (GAP * scores.len() as f64) as usize, |run| run.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regions_that_are_too_small_are_flipped() {
        let drawn = |rows: [&str; 3]| rows.concat().chars().map(|pixel| pixel == '#').collect::<Vec<bool>>();
        let mut mask = drawn(["#.#..#", "#.#.#.", "###.#."]);
        flip_small(&mut mask, 6, true, 3, |run| run.len());
        assert_eq!(mask, drawn(["#.#...", "#.#...", "###..."]));
    }
}
