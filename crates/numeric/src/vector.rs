//! Loops over slices, written so that the compiler vectorises them.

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
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    dispatch(work)
}

/// How many `f64` fill one vector of the instruction set that [`dispatch`] picks.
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

/// The inner product over the length of the shorter slice.
#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    const LANES: usize = 8;
    let len = left.len().min(right.len());
    let (left_chunks, left_rest) = left[..len].as_chunks::<LANES>();
    let (right_chunks, right_rest) = right[..len].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for lane in 0..LANES {
            sums[lane] += left[lane] * right[lane];
        }
    }
    let mut total = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    for (left, right) in left_rest.iter().zip(right_rest) {
        total += left * right;
    }
    total
}

/// Adds `scale · source` to `target`, over the length of the shorter slice.
#[inline(always)]
pub fn axpy(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}
