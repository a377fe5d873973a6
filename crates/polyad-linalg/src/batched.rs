//! Many small positive definite systems at once, one in each lane of a vector.
//!
//! A symmetric matrix is packed: its lower triangle, row by row. Call these inside
//! [`vectorized`](crate::fused::vectorized), which chooses the instructions.

use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

/// The number of systems in a batch.
pub const LANES: usize = 16;
/// A pivot is kept above this share of its diagonal entry, which is just above rounding.
const LEAST_PIVOT: f32 = 1e-6;

/// One number of each system.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    /// The same number in every lane.
    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    /// `function` of each lane.
    #[inline(always)]
    #[must_use]
    pub fn map(self, function: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |value, _| function(value))
    }

    /// `function` of each lane and the same lane of `other`.
    #[inline(always)]
    #[must_use]
    pub fn zip(mut self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = function(self.0[lane], other.0[lane]);
        }
        self
    }

    /// The sum over the lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.iter().sum()
    }
}

macro_rules! lanewise {
    ($trait:ident, $method:ident, $operator:tt) => {
        impl $trait for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, |a, b| a $operator b)
            }
        }
    };
}
lanewise!(Add, add, +);
lanewise!(Sub, sub, -);
lanewise!(Mul, mul, *);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Lanes {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// Where `row` of a packed matrix starts, which is also the length of a packed matrix of that order.
#[inline(always)]
pub const fn packed(row: usize) -> usize {
    row * (row + 1) / 2
}

/// Σ aₖbₖ over the shorter of the two.
#[inline(always)]
pub fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = Lanes::default();
    for (&a, &b) in a.iter().zip(b) {
        sum += a * b;
    }
    sum
}

/// Replaces A by its Cholesky factor L, with the reciprocals of L's diagonal on the diagonal.
#[inline(always)]
pub fn factor(matrix: &mut [Lanes], order: usize) {
    for row in 0..order {
        let (above, own) = matrix[..packed(row + 1)].split_at_mut(packed(row));
        for column in 0..row {
            let other = &above[packed(column)..packed(column + 1)];
            own[column] = (own[column] - dot(&own[..column], other)) * other[column];
        }
        let pivot = own[row] - dot(&own[..row], own);
        own[row] = pivot.zip(own[row], |pivot, diagonal| {
            let least = LEAST_PIVOT * diagonal + f32::MIN_POSITIVE;
            1.0 / (if pivot > least { pivot } else { least }).sqrt()
        });
    }
}

/// Replaces b by the solution of Ax = b, given the result of [`factor`].
#[inline(always)]
pub fn solve(factor: &[Lanes], right: &mut [Lanes]) {
    for row in 0..right.len() {
        let own = &factor[packed(row)..packed(row + 1)];
        right[row] = (right[row] - dot(&right[..row], own)) * own[row];
    }
    for row in (0..right.len()).rev() {
        let own = &factor[packed(row)..packed(row + 1)];
        let value = right[row] * own[row];
        right[row] = value;
        for (earlier, &entry) in right[..row].iter_mut().zip(own) {
            *earlier -= entry * value;
        }
    }
}

/// Writes A⁻¹ to `inverse`, given the result of [`factor`], which is replaced by L⁻¹.
#[inline(always)]
pub fn invert(factor: &mut [Lanes], order: usize, inverse: &mut [Lanes]) {
    inverse.fill(Lanes::default());
    for row in 0..order {
        let (above, own) = factor[..packed(row + 1)].split_at_mut(packed(row));
        for column in 0..row {
            let weight = Lanes::default() - std::mem::take(&mut own[column]) * own[row];
            for (sum, &entry) in own.iter_mut().zip(&above[packed(column)..packed(column + 1)]) {
                *sum += weight * entry;
            }
        }
        for (column, &weight) in own.iter().enumerate() {
            for (sum, &entry) in inverse[packed(column)..packed(column + 1)].iter_mut().zip(&*own) {
                *sum += weight * entry;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_is_solved_and_inverted() {
        const ORDER: usize = 7;
        let entry = |a: usize, b: usize| {
            Lanes(std::array::from_fn(|lane| (-(a.abs_diff(b) as f32) / (1.0 + lane as f32)).exp()))
        };
        let mut matrix: Vec<Lanes> = (0..ORDER).flat_map(|a| (0..=a).map(move |b| entry(a, b))).collect();
        factor(&mut matrix, ORDER);
        let mut solution: Vec<Lanes> = (0..ORDER).map(|a| entry(a, 2)).collect();
        solve(&matrix, &mut solution);
        let mut inverse = matrix.clone();
        invert(&mut matrix, ORDER, &mut inverse);
        for a in 0..ORDER {
            let unit = f32::from(a == 2);
            let product = (0..ORDER).map(|b| inverse[packed(a.max(b)) + a.min(b)] * entry(b, 2)).reduce(Add::add);
            assert!(solution[a].0.iter().chain(&product.unwrap().0).all(|value| (value - unit).abs() < 1e-4));
        }
    }
}
