//! Arithmetic on rows of `f32` or `f64`, written so that the compiler vectorises it.
//!
//! Call these inside [`vectorized`], which chooses the instruction set.

use crate::simd::{Formula, Precision, Real};
use crate::{Float, vectorized};

/// The ε that layer normalisation adds to a variance before taking its square root.
pub const EPSILON: f32 = 1e-5;
/// The lower bound on a shifted logit in a softmax. Smaller terms change no sum, and could become slow subnormals.
pub const LEAST_LOGIT: f32 = -40.0;
const SHORT_ROW: usize = 64;

/// Combines `term` over the entries of the slices, as far as the first goes, in `LANES` partial results.
#[inline(always)]
fn reduce_in<T: Float, const N: usize, const LANES: usize, const LONG: bool>(
    slices: [&[T]; N],
    start: T,
    term: impl Fn([T; N]) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    let len = slices[0].len();
    let parts = slices.map(|slice| slice[..len].as_chunks::<LANES>());
    let mut total = start;
    if len >= LANES {
        let mut lanes = [start; LANES];
        for chunk in 0..len / LANES {
            for (lane, partial) in lanes.iter_mut().enumerate() {
                *partial = combine(*partial, term(std::array::from_fn(|slice| parts[slice].0[chunk][lane])));
            }
        }
        // Hidden from the loop, whose vectors the compiler would otherwise narrow to suit this tree. On a short
        // row the trip through memory costs more.
        let mut lanes = if LONG { *std::hint::black_box(&lanes) } else { lanes };
        for half in [8, 4, 2, 1] {
            for lane in 0..if half < LANES { half } else { 0 } {
                lanes[lane] = combine(lanes[lane], lanes[lane + half]);
            }
        }
        total = lanes[0];
    }
    for index in 0..len % LANES {
        total = combine(total, term(std::array::from_fn(|slice| parts[slice].1[index])));
    }
    total
}

/// The partial results fill two AVX2 vectors, or one of AVX-512.
#[inline(always)]
fn reduce<T: Float, const N: usize>(
    slices: [&[T]; N],
    start: T,
    term: impl Fn([T; N]) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    match size_of::<T>() {
        4 if slices[0].len() <= SHORT_ROW => reduce_in::<T, N, 16, false>(slices, start, term, combine),
        4 => reduce_in::<T, N, 16, true>(slices, start, term, combine),
        _ => reduce_in::<T, N, 8, true>(slices, start, term, combine),
    }
}

/// The sum of `term` over the entries of the slices, none of which may be shorter than the first.
#[inline(always)]
pub fn sum_of<T: Float, const N: usize>(slices: [&[T]; N], term: impl Fn([T; N]) -> T) -> T {
    reduce(slices, T::zero(), term, |sum, term| sum + term)
}

/// The sum of a row.
#[inline(always)]
pub fn sum<T: Float>(row: &[T]) -> T {
    sum_of([row], |[value]| value)
}

/// The inner product over the length of the shorter slice.
#[inline(always)]
pub fn dot<T: Float>(left: &[T], right: &[T]) -> T {
    sum_of([&left[..left.len().min(right.len())], right], |[left, right]| left * right)
}

/// Adds `source` to `target`, over the length of the shorter slice.
#[inline(always)]
pub fn add<T: Float>(target: &mut [T], source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target += source);
}

/// Adds `scale · source` to `target`, over the length of the shorter slice.
#[inline(always)]
pub fn axpy<T: Float>(target: &mut [T], scale: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target += scale * source);
}

/// Layer normalisation: brings each row to mean 0 and variance 1, and writes one over its standard deviation.
#[inline(always)]
pub fn standardize(rows: &mut [f32], width: usize, inverse_deviations: &mut [f32]) {
    let share = (width as f32).recip();
    // Separate passes let the processor overlap the rows, whose steps each wait for the one before.
    for row in rows.chunks_exact_mut(width) {
        let mean = share * sum(row);
        row.iter_mut().for_each(|value| *value -= mean);
    }
    for (row, inverse) in rows.chunks_exact(width).zip(&mut *inverse_deviations) {
        *inverse = (share * dot(row, row) + EPSILON).sqrt().recip();
    }
    for (row, &mut inverse) in rows.chunks_exact_mut(width).zip(inverse_deviations) {
        row.iter_mut().for_each(|value| *value *= inverse);
    }
}

/// The backward pass of [`standardize`] for one row: turns the gradient of its output into that of its input.
#[inline(always)]
pub fn standardize_backward(gradient: &mut [f32], standard: &[f32], inverse_deviation: f32) {
    let share = (gradient.len() as f32).recip();
    let (mean, along) = (share * sum(gradient), share * dot(gradient, standard));
    for (gradient, value) in gradient.iter_mut().zip(standard) {
        *gradient = inverse_deviation * (*gradient - mean - along * value);
    }
}

#[derive(Clone, Copy)]
struct Exponential;

impl Formula<0, 1> for Exponential {
    #[inline(always)]
    fn apply<R: Real>(self, []: [R; 0], [logit]: [R; 1]) -> [R; 1] {
        // Adding 0 · logit passes on a NaN, which the bounds would hide from the test of divergence.
        [logit.times_plus(logit.like(0.0), logit.like(LEAST_LOGIT.into()).max(logit).exp())]
    }
}

/// Exponentiates logits from which their maximum has been subtracted. It chooses the instruction set itself.
pub fn exponentiate(logits: &mut [f32]) {
    f32::map(Exponential, [], [logits]);
}

/// Replaces each row by its softmax, and returns the logarithm of the sum of exponentials of each.
pub fn softmax(rows: &mut [f32], width: usize) -> Vec<f32> {
    let mut log_totals = vec![0.0; rows.len() / width];
    vectorized(
        #[inline(always)]
        || {
            for (row, top) in rows.chunks_exact_mut(width).zip(&mut log_totals) {
                let shift =
                    reduce([row], f32::MIN, |[value]| value, |best, value| if best > value { best } else { value });
                row.iter_mut().for_each(|value| *value -= shift);
                *top = shift;
            }
        },
    );
    exponentiate(rows);
    vectorized(
        #[inline(always)]
        || {
            for (row, log_total) in rows.chunks_exact_mut(width).zip(&mut log_totals) {
                let total = sum(row);
                let inverse = total.recip();
                row.iter_mut().for_each(|value| *value *= inverse);
                *log_total += total.ln();
            }
        },
    );
    log_totals
}

/// The backward pass of a softmax whose output was `shares`: turns the gradient of its output into that of its input.
/// Returns Σ `shares` · `gradient`, of the gradient as it was given.
#[inline(always)]
pub fn softmax_backward(shares: &[f32], gradient: &mut [f32]) -> f32 {
    let mean = dot(shares, gradient);
    for (slope, share) in gradient.iter_mut().zip(shares) {
        *slope = share * (*slope - mean);
    }
    mean
}

/// The sum of many numbers, keeping more digits than [`sum`].
pub fn long_sum(values: &[f32]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            let mut total = 0.0;
            for chunk in values.chunks(256) {
                total += f64::from(sum(chunk));
            }
            total
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_softmax_matches_double_precision_at_any_width() {
        for width in [1, 5, 16, 37] {
            let logits: Vec<f32> = (0..3 * width).map(|at| 500.0 + 5.0 * (at as f32).sin()).collect();
            let mut shares = logits.clone();
            let log_totals = softmax(&mut shares, width);
            for ((logits, shares), log_total) in logits.chunks(width).zip(shares.chunks(width)).zip(log_totals) {
                let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
                assert!((f64::from(log_total) / total.ln() - 1.0).abs() < 1e-6);
                for (&logit, &share) in logits.iter().zip(shares) {
                    assert!((f64::from(share) * total / f64::from(logit).exp() - 1.0).abs() < 1e-5);
                }
            }
        }
    }
}
