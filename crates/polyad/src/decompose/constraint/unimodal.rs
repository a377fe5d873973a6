//! Unimodal regression in linear time, by prefix isotonic regression (Stout 2008).

use super::operators::Operator;

pub struct Unimodal;

impl Operator for Unimodal {
    /// The best rising fit of some first entries, beside the best falling fit of the rest.
    fn proximal(&self, column: &mut [f64], metric: &[f64], _: f64) {
        let entries: Vec<(f64, f64)> = column.iter().copied().zip(metric.iter().copied()).collect();
        let rising = Isotonic::of(entries.iter().copied()).errors;
        let falling = Isotonic::of(entries.iter().rev().copied()).errors;
        let error = |split: usize| rising[split] + falling[entries.len() - split];
        let split = (0..=entries.len()).min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0);
        let (left, right) = column.split_at_mut(split);
        Isotonic::of(entries[..split].iter().copied()).write(left.iter_mut());
        Isotonic::of(entries[split..].iter().rev().copied()).write(right.iter_mut().rev());
    }
}

/// Neighbours that share one fitted value.
#[derive(Clone, Copy)]
struct Pool {
    mean: f64,
    weight: f64,
    length: usize,
}

/// The best rising fit, by pooling adjacent violators.
struct Isotonic {
    pools: Vec<Pool>,
    /// The weighted squared error of the best fit to the first 0, 1, 2, … entries.
    errors: Vec<f64>,
}

impl Isotonic {
    /// Each entry is a value and its weight.
    fn of(entries: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut pools: Vec<Pool> = Vec::new();
        let mut errors = vec![0.0];
        let mut error = 0.0;
        for (mean, weight) in entries {
            let mut pool = Pool { mean, weight, length: 1 };
            while let Some(last) = pools.pop_if(|last| last.mean >= pool.mean) {
                let weight = last.weight + pool.weight;
                let share = last.weight / weight;
                error += share * pool.weight * (last.mean - pool.mean).powi(2);
                pool = Pool {
                    mean: pool.mean + share * (last.mean - pool.mean),
                    weight,
                    length: last.length + pool.length,
                };
            }
            pools.push(pool);
            errors.push(error);
        }
        Self { pools, errors }
    }

    fn write<'a>(&self, places: impl Iterator<Item = &'a mut f64>) {
        let fitted = self.pools.iter().flat_map(|pool| std::iter::repeat_n(pool.mean, pool.length));
        places.zip(fitted).for_each(|(place, value)| *place = value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lesser_of_two_peaks_is_levelled() {
        let mut column = [0.0, 3.0, 1.0, 5.0, 2.0, 4.0];
        Unimodal.proximal(&mut column, &[1.0, 1.0, 3.0, 1.0, 1.0, 1.0], 0.0);
        assert_eq!(column, [0.0, 1.5, 1.5, 5.0, 3.0, 3.0]);
    }
}
