//! The samples that differ in one factor alone, and how its levels covary.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{cast, gram, threads};

use crate::label::Factor;

/// The samples of one combination of the other factors, by their level of this one.
pub type Group = BTreeMap<usize, Vec<usize>>;

pub fn groups(factors: &[Factor], factor: usize) -> Vec<Group> {
    let mut groups = BTreeMap::<Vec<usize>, Group>::new();
    for (sample, &level) in factors[factor].samples.iter().enumerate() {
        let others = factors.iter().enumerate().filter(|&(other, _)| other != factor);
        let group = groups.entry(others.map(|(_, other)| other.samples[sample]).collect()).or_default();
        group.entry(level).or_default().push(sample);
    }
    groups.into_values().collect()
}

/// One row for each level of a group: the mean of its samples.
pub fn means(group: &Group, samples: ArrayView2<f32>) -> Array2<f32> {
    let mut means = Array2::zeros((group.len(), samples.ncols()));
    for (mut mean, repeats) in means.axis_iter_mut(Axis(0)).zip(group.values()) {
        repeats.iter().for_each(|&sample| mean.scaled_add((repeats.len() as f32).recip(), &samples.row(sample)));
    }
    means
}

/// A group as the inner products of its levels, with repeats averaged.
pub struct Submanifold {
    pub levels: Vec<usize>,
    pub products: Array2<f64>,
}

impl Submanifold {
    pub fn of_samples(groups: &[Group], samples: ArrayView2<f32>) -> Vec<Self> {
        threads::collect(groups.iter(), |group| Self {
            levels: group.keys().copied().collect(),
            products: cast(&gram(&means(group, samples))),
        })
    }

    pub fn of_products(groups: &[Group], products: ArrayView2<f64>) -> Vec<Self> {
        let of_group = |group: &Group| {
            let repeats: Vec<&Vec<usize>> = group.values().collect();
            let mean = |(a, b): (usize, usize)| {
                let sum =
                    repeats[a].iter().flat_map(|&a| repeats[b].iter().map(move |&b| products[[a, b]])).sum::<f64>();
                sum / (repeats[a].len() * repeats[b].len()) as f64
            };
            Self {
                levels: group.keys().copied().collect(),
                products: Array2::from_shape_fn((group.len(), group.len()), mean),
            }
        };
        groups.iter().map(of_group).collect()
    }
}

/// How so many levels covary, with a diagonal near one. With no combination absent, it is the unfolding's Gram matrix.
///
/// Otherwise each pair is compared only where both are present, and the result need not be positive definite.
pub fn covariance(submanifolds: &[Submanifold], levels: usize) -> Array2<f64> {
    let mut crossed = Array2::<f64>::zeros((levels, levels));
    let mut own = Array2::<f64>::zeros((levels, levels));
    let mut counts = Array1::<f64>::zeros(levels);
    for Submanifold { levels, products } in submanifolds {
        levels.iter().for_each(|&level| counts[level] += 1.0);
        for ((a, b), product) in products.indexed_iter() {
            crossed[[levels[a], levels[b]]] += product;
            own[[levels[a], levels[b]]] += products[[a, a]];
        }
    }
    let mean = (own.diag().sum() / counts.sum()).max(f64::MIN_POSITIVE);
    let sizes = (&own.diag() / &counts.mapv(|count| count.max(1.0)) / mean).sqrt();
    crossed.indexed_iter_mut().for_each(|((a, b), value)| *value /= (own[[a, b]] * own[[b, a]]).sqrt());
    // Two levels that never meet are taken to be as alike as the average two that do.
    let met = || crossed.indexed_iter().filter(|((a, b), value)| a != b && value.is_finite()).map(|(_, value)| value);
    let usual = met().sum::<f64>() / met().count().max(1) as f64;
    crossed
        .indexed_iter_mut()
        .for_each(|((a, b), value)| *value = sizes[a] * sizes[b] * if value.is_finite() { *value } else { usual });
    crossed
}
