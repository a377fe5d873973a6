//! A start for a sparse tensor of counts: a Poisson model with components to spare, whose most alike are then merged.
//!
//! From a random start, some components split a large pattern of events between them, while small patterns get none.
//! With spare components each pattern gets at least one. The constants were tuned on planted events.

use ndarray::{Array2, Axis};
use polyad_linalg::elementary::ln;
use polyad_linalg::{Real, fused, threads};

use super::als::Factors;
use super::em;
use crate::Result;
use crate::solve::Observer;
use crate::solve::random::{Random, uniform};
use crate::tensor::Cp;
use crate::tensor::runner::Runner;

/// There are as many spare components as wanted ones, within these bounds.
const SPARE: [usize; 2] = [4, 32];
/// Steps of expectation maximisation end when one gains less than this share of the most that any did, or at the cap.
const TOLERANCE: f64 = 0.05;
const CAP: usize = 40;

/// Σ t·ln t over the sums t of two lists of counts.
fn information(a: &[f64], b: &[f64]) -> f64 {
    const RUN: usize = 256;
    fused::vectorized(
        #[inline(always)]
        || {
            let mut terms = [0.0; RUN];
            let mut sum = 0.0;
            for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
                terms
                    .iter_mut()
                    .zip(a.iter().zip(b))
                    .for_each(|(term, (a, b))| *term = (a + b) * ln(a + b + f64::MIN_POSITIVE));
                sum += fused::dot(&terms[..a.len()], &[1.0; RUN][..a.len()]);
            }
            sum
        },
    )
}

/// A component as the counts that it explains in every slice, mode after mode.
struct Component {
    counts: Vec<f64>,
    total: f64,
    /// The log-likelihood of those counts.
    likelihood: f64,
}

impl Component {
    fn new(counts: Vec<f64>, order: usize) -> Self {
        let mut component = Self { total: counts.iter().sum::<f64>() / order as f64, counts, likelihood: 0.0 };
        let nothing = Self { counts: vec![0.0; component.counts.len()], total: 0.0, likelihood: 0.0 };
        component.likelihood = component.likelihood_with(&nothing, order);
        component
    }

    /// The log-likelihood of the counts of both, as those of one component.
    fn likelihood_with(&self, other: &Self, order: usize) -> f64 {
        information(&self.counts, &other.counts) - (order - 1) as f64 * information(&[self.total], &[other.total])
    }

    /// By how much merging the two lowers the log-likelihood.
    fn loss_with(&self, other: &Self, order: usize) -> f64 {
        self.likelihood + other.likelihood - self.likelihood_with(other, order)
    }
}

/// Merges the pair of components that loses least, until `rank` are left.
fn merged(factors: &Factors, rank: usize) -> Factors {
    let order = factors.len();
    let counts: Vec<Array2<f64>> = (0..order).map(|mode| &factors[mode] * &Cp::sums_without(factors, mode)).collect();
    let component =
        |own: usize| Component::new(counts.iter().flat_map(|mode| mode.column(own)).copied().collect(), order);
    let mut components: Vec<Option<Component>> = (0..factors[0].ncols()).map(|own| Some(component(own))).collect();
    let priced = |components: &[Option<Component>], pairs: Vec<[usize; 2]>| {
        let price =
            |[a, b]: [usize; 2]| Some((components[a].as_ref()?.loss_with(components[b].as_ref()?, order), [a, b]));
        threads::collect(pairs.into_iter(), price).into_iter().flatten().collect::<Vec<_>>()
    };
    let count = components.len();
    let mut pairs = priced(&components, (0..count).flat_map(|a| (0..a).map(move |b| [a, b])).collect());
    for _ in rank..count {
        let &(_, [a, b]) = pairs.iter().min_by(|x, y| x.0.total_cmp(&y.0)).expect("two components are left");
        let [first, second] = [a, b].map(|own| components[own].take().expect("its pairs are dropped with it"));
        components[a] =
            Some(Component::new(first.counts.iter().zip(second.counts).map(|(x, y)| x + y).collect(), order));
        pairs.retain(|(_, pair)| !pair.contains(&a) && !pair.contains(&b));
        pairs.extend(priced(&components, (0..count).filter(|&other| other != a).map(|other| [a, other]).collect()));
    }
    let kept: Vec<Component> = components.into_iter().flatten().collect();
    let mut first_row = 0;
    let factor = |old: &Array2<f64>| {
        let start = first_row;
        first_row += old.nrows();
        let share = |own: &Component| if start == 0 { 1.0 } else { (own.total + f64::MIN_POSITIVE).recip() };
        Array2::from_shape_fn((old.nrows(), rank), |(row, own)| kept[own].counts[start + row] * share(&kept[own]))
    };
    factors.iter().map(factor).collect()
}

/// Factors for a tensor that has absent zeros, and no value that is negative or missing.
pub fn start<T: Real>(
    runner: &mut Runner<T>,
    rank: usize,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Factors> {
    let wide = rank + if rank > 1 { rank.clamp(SPARE[0], SPARE[1]) } else { 0 };
    let shares = |&size: &usize| {
        let factor = uniform((size, wide), random);
        &factor / &factor.sum_axis(Axis(0))
    };
    let mut factors: Factors = runner.shape().iter().map(shares).collect();
    // The first step only finds the marginal sums. The gains then grow while the components part, and fall again.
    em::sweep(runner, &mut factors, observer)?;
    let mut most: f64 = 0.0;
    for _ in 0..CAP {
        let gain = em::sweep(runner, &mut factors, observer)?.moved;
        if gain <= TOLERANCE * most {
            break;
        }
        most = most.max(gain);
    }
    Ok(Cp::normalized(merged(&factors, rank)).balanced())
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn two_halves_of_one_pattern_are_merged_and_a_small_pattern_is_kept() {
        let factors = vec![array![[50.0, 40.0, 0.0], [0.0, 0.0, 3.0]], array![[0.6, 0.4, 0.0], [0.4, 0.6, 1.0]]];
        let model = merged(&factors, 2);
        assert!((model[0].dot(&model[1].t()) - array![[46.0, 44.0], [0.0, 3.0]]).iter().all(|miss| miss.abs() < 1e-9));
    }
}
