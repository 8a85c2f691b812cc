//! A logarithm in double precision that vectorises.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// The natural logarithm of a positive normal number, with no branch or call, so that loops over it vectorise.
#[inline(always)]
#[doc(hidden)]
pub fn ln(value: f64) -> f64 {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    /// The low bits of this number, 2⁵², count in units.
    const WHOLE: f64 = (1_u64 << FRACTION_BITS) as f64;
    let shifted = value.to_bits().wrapping_add(1_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(shifted >> FRACTION_BITS | WHOLE.to_bits()) - (WHOLE + 1023.0);
    let mantissa = f64::from_bits((shifted & ((1 << FRACTION_BITS) - 1)) + FRAC_1_SQRT_2.to_bits());
    // ln m = 2 artanh s, with |s| at most 0.172. The series is split in two halves that do not wait for each other.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let (square, fourth) = (s * s, (s * s) * (s * s));
    let even = 2.0 + fourth * (2.0 / 5.0 + fourth * (2.0 / 9.0 + fourth * (2.0 / 13.0 + fourth * (2.0 / 17.0))));
    let odd = 2.0 / 3.0 + fourth * (2.0 / 7.0 + fourth * (2.0 / 11.0 + fourth * (2.0 / 15.0 + fourth * (2.0 / 19.0))));
    exponent * LN_2 + s * (even + square * odd)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_logarithm_matches_the_standard_one() {
        for step in -30_000..30_000 {
            let value = 1.02_f64.powi(step);
            assert!((super::ln(value) - value.ln()).abs() <= 6e-16 * value.ln().abs(), "{value}");
        }
    }
}
