//! Choosing the instruction set for plain loops.

use crate::simd::{Simd, WithSimd, dispatch};

/// Runs `work` compiled for the widest instruction set that this processor has.
///
/// Mark the closure `#[inline(always)]`, and whatever it calls in its inner loops.
///
/// ```
/// use cellmosaic_numeric::{dot, vectorized};
///
/// let ones = [1.0; 100];
/// assert_eq!(vectorized(#[inline(always)] || dot(&ones, &ones)), 100.0);
/// ```
#[inline(always)]
#[doc(hidden)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    dispatch(work)
}

/// How many `f64` fill one vector of the instruction set that [`dispatch`] picks.
#[doc(hidden)]
pub fn double_lanes() -> usize {
    struct Count;

    impl WithSimd for Count {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F64_LANES
        }
    }

    dispatch(Count)
}
