//! Single-precision vectors with operators and elementary functions, for kernels that are written once.
//!
//! A kernel implements [`pulp::WithSimd`] and runs through [`dispatch`], which picks AVX-512, AVX2, NEON or plain
//! arithmetic at run time. Every function between `with_simd` and a [`Lanes`] operation must be
//! `#[inline(always)]`, closures included, or it is compiled without the instruction set and runs many times slower.
//!
//! ```
//! use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};
//!
//! struct Logarithms<'a>(&'a mut [f32]);
//!
//! impl WithSimd for Logarithms<'_> {
//!     type Output = ();
//!
//!     #[inline(always)]
//!     fn with_simd<S: Simd>(self, simd: S) {
//!         for chunk in self.0.chunks_exact_mut(S::F32_LANES) {
//!             Lanes::load(simd, chunk).ln().store(chunk);
//!         }
//!     }
//! }
//!
//! let mut values = [1.0; 16];
//! dispatch(Logarithms(&mut values));
//! assert_eq!(values, [0.0; 16]);
//! ```

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};
use std::sync::LazyLock;

use pulp::Arch;

mod adam;
mod real;
mod shuffle;

pub use adam::Adam;
pub use pulp::{Simd, WithSimd};
pub use real::{Formula, Precision, Real};

/// The most lanes of any instruction set. A slice whose length is a multiple of it splits into whole vectors.
pub const MOST_LANES: usize = 16;

/// Adding this to a float below 2²² leaves the nearest whole number in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

/// Runs `kernel` with the widest instruction set that this processor has.
///
/// The environment variable `CELLMOSAIC_SIMD` can narrow it to `avx2` or `none`, so that one machine can test each.
#[inline]
pub fn dispatch<K: WithSimd>(kernel: K) -> K::Output {
    static CHOSEN: LazyLock<Arch> = LazyLock::new(|| match std::env::var("CELLMOSAIC_SIMD").as_deref() {
        Ok("none") => Arch::Scalar,
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
        _ => Arch::new(),
    });
    CHOSEN.dispatch(kernel)
}

/// One vector of `S::F32_LANES` floats. The operators take another vector or an `f32` on the right.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<S: Simd> {
    simd: S,
    values: S::f32s,
}

impl<S: Simd> Lanes<S> {
    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self { simd, values: simd.splat_f32s(value) }
    }

    /// The first vector of `slice`, which need not be aligned. Panics if it is too short.
    #[inline(always)]
    pub fn load(simd: S, slice: &[f32]) -> Self {
        Self { simd, values: bytemuck::pod_read_unaligned(bytemuck::cast_slice(&slice[..S::F32_LANES])) }
    }

    /// Writes the lanes to the start of `slice`. Panics if it is too short.
    #[inline(always)]
    pub fn store(self, slice: &mut [f32]) {
        slice[..S::F32_LANES].copy_from_slice(bytemuck::cast_slice(&[self.values]));
    }

    /// Adds the lanes to the start of `slice`. Panics if it is too short.
    #[inline(always)]
    pub fn add_to(self, slice: &mut [f32]) {
        (self + Self::load(self.simd, slice)).store(slice);
    }

    /// `value` in every lane of a vector like this one.
    #[inline(always)]
    pub fn constant(self, value: f32) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn with(self, values: S::f32s) -> Self {
        Self { simd: self.simd, values }
    }

    /// `self · factor + addend`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.with(self.simd.mul_add_e_f32s(self.values, factor.values, addend.values))
    }

    /// The smaller of each pair of lanes.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.with(self.simd.min_f32s(self.values, other.values))
    }

    /// The larger of each pair of lanes.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.with(self.simd.max_f32s(self.values, other.values))
    }

    /// Each lane brought into `low..=high`.
    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.max(self.constant(low)).min(self.constant(high))
    }

    /// Absolute values.
    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.simd.abs_f32s(self.values))
    }

    /// Square roots.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.with(self.simd.sqrt_f32s(self.values))
    }

    /// Reciprocals.
    #[inline(always)]
    pub fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    /// `then` in the lanes where `self < bound`, and `otherwise` in the others.
    #[inline(always)]
    pub fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let below = self.simd.less_than_f32s(self.values, bound.values);
        self.with(self.simd.select_f32s(below, then.values, otherwise.values))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.reduce_sum_f32s(self.values)
    }

    /// The largest lane.
    #[inline(always)]
    pub fn largest(self) -> f32 {
        self.simd.reduce_max_f32s(self.values)
    }

    /// The polynomial with these coefficients, highest power first.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = self.constant(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.constant(coefficient));
        }
        sum
    }

    /// Natural logarithms of positive normal numbers, to about 2 parts in 10⁷.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (exponent, mantissa) = self.split();
        exponent.mul_add(self.constant(LN_2), (mantissa - 1.0).ln_1p_near_zero())
    }

    /// ln(1 + x) for x > −1, keeping its relative accuracy near zero.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let (exponent, mantissa) = (self + 1.0).split();
        // With no exponent, x itself has the digits that 1 + x rounded away.
        let reduced = exponent.abs().if_below(self.constant(0.5), self, mantissa - 1.0);
        exponent.mul_add(self.constant(LN_2), reduced.ln_1p_near_zero())
    }

    /// Writes x as 2^exponent · mantissa, with the mantissa between √½ and √2.
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let simd = self.simd;
        let offset = simd.splat_u32s(1_f32.to_bits() - FRAC_1_SQRT_2.to_bits());
        let shifted = simd.add_u32s(simd.transmute_u32s_f32s(self.values), offset);
        let biased = simd.wrapping_dyn_shr_u32s(shifted, simd.splat_u32s(23));
        let exponent = simd.transmute_f32s_u32s(simd.or_u32s(biased, simd.splat_u32s(ROUNDER.to_bits())));
        let fraction = simd.and_u32s(shifted, simd.splat_u32s((1 << 23) - 1));
        let mantissa = simd.transmute_f32s_u32s(simd.add_u32s(fraction, simd.splat_u32s(FRAC_1_SQRT_2.to_bits())));
        (self.with(exponent) - (ROUNDER + 127.0), self.with(mantissa))
    }

    /// ln(1 + x) − x, given x and `one_more` = 1 + x, each to full relative accuracy.
    #[inline(always)]
    pub fn ln_1p_excess(self, one_more: Self) -> Self {
        let (exponent, mantissa) = one_more.split();
        let reduced = exponent.abs().if_below(self.constant(0.5), self, mantissa - 1.0);
        exponent.mul_add(self.constant(LN_2), reduced - self) + reduced.excess_near_zero()
    }

    #[inline(always)]
    fn ln_1p_near_zero(self) -> Self {
        self + self.excess_near_zero()
    }

    /// ln(1 + x) − x for 1 + x between √½ and √2: x² p(x), with p a least-squares fit at Chebyshev points.
    #[inline(always)]
    fn excess_near_zero(self) -> Self {
        self * self
            * self.polynomial([-0.100085616, 0.16168773, -0.1726354, 0.19909054, -0.24969497, 0.33334625, -0.5000037])
    }

    /// Exponentials, to about 2 parts in 10⁷. The argument is first brought into −87..=88.
    #[inline(always)]
    pub fn exp(self) -> Self {
        /// ln 2 in two parts, the first of which multiplies any exponent exactly.
        const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
        let (simd, x) = (self.simd, self.clamp(-87.0, 88.0));
        let rounded = x.mul_add(self.constant(LOG2_E), self.constant(ROUNDER));
        let exponent = rounded - ROUNDER;
        let rest = exponent.mul_add(self.constant(-LN_2_PARTS[0]), x);
        let rest = exponent.mul_add(self.constant(-LN_2_PARTS[1]), rest);
        let series = rest.polynomial([1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
        let biased = simd.add_u32s(simd.transmute_u32s_f32s(rounded.values), simd.splat_u32s(127));
        series * self.with(simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(biased, simd.splat_u32s(23))))
    }
}

macro_rules! operator {
    ($Trait:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $Trait for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$instruction(self.values, other.values))
            }
        }

        impl<S: Simd> $Trait<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.constant(other))
            }
        }
    };
}

operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> AddAssign for Lanes<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Neg for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.simd.neg_f32s(self.values))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// ln, ln(1 + x) and exp of one number.
    #[derive(Clone, Copy)]
    struct Functions(f32);

    impl WithSimd for Functions {
        type Output = [f32; 3];

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> [f32; 3] {
            let x = Lanes::splat(simd, self.0);
            [x.abs().ln().largest(), x.abs().ln_1p().largest(), x.exp().largest()]
        }
    }

    #[test]
    fn elementary_functions_match_double_precision() {
        for step in -3000..3000 {
            for x in [1.02_f32.powi(step), -(1.02_f32.powi(step))] {
                let exact = f64::from(x);
                let expected = [exact.abs().ln(), exact.abs().ln_1p(), exact.clamp(-87.0, 88.0).exp()];
                for found in [dispatch(Functions(x)), pulp::Scalar::new().vectorize(Functions(x))] {
                    for (found, expected) in found.into_iter().zip(expected) {
                        // A few units in the last place of single precision.
                        assert!(
                            (f64::from(found) - expected).abs() <= 4e-7 * expected.abs(),
                            "{x}: {found} {expected}"
                        );
                    }
                }
            }
        }
    }
}
