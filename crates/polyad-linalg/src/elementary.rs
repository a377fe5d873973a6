//! The exponential and the logarithm in double precision, in operations that run as vectors.
//!
//! The standard library's are calls, which keep a loop from being vectorised.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use crate::fused::clip;

const MANTISSA_BITS: u32 = 52;
/// Adding 1.5 · 2⁵² rounds a number to a whole one, and leaves that in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// Beyond this, e to the power would leave the range of normal numbers.
const LARGEST_POWER: f64 = 700.0;

/// e^`value` to a relative 1e-13. The value is taken as within ±700.
#[inline(always)]
pub fn exp(value: f64) -> f64 {
    let value = clip(value, LARGEST_POWER);
    let shifted = value * LOG2_E + ROUNDER;
    let rest = value - (shifted - ROUNDER) * LN_2;
    let series = [11.0, 10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0f64]
        .iter()
        .fold(1.0, |sum, term| 1.0 + sum * rest * term.recip());
    series * f64::from_bits(1.0f64.to_bits().wrapping_add(shifted.to_bits() << MANTISSA_BITS))
}

/// The natural logarithm of a positive, normal number, to a relative 1e-13.
#[inline(always)]
pub fn ln(value: f64) -> f64 {
    // The value is 2ᵏ times a mantissa from 1/√2 to √2, whose logarithm is 2·artanh((m − 1)/(m + 1)).
    let doublings = (value.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> MANTISSA_BITS) as u64;
    let mantissa = f64::from_bits(value.to_bits().wrapping_sub(doublings << MANTISSA_BITS));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = [15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0f64]
        .iter()
        .fold(0.0, |sum, term| sum * (ratio * ratio) + term.recip());
    (f64::from_bits(ROUNDER.to_bits().wrapping_add(doublings)) - ROUNDER) * LN_2 + 2.0 * ratio * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_agree_with_the_standard_library() {
        for power in (-6000..6000).map(|step| f64::from(step) * 0.1003) {
            assert!((exp(power) / power.exp() - 1.0).abs() < 2e-13, "{power}");
            assert!((ln(power.exp()) - power).abs() <= 1e-13 * power.abs(), "{power}");
        }
    }
}
