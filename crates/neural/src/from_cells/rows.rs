//! Single-precision operations on rows that lie end to end in a slice.

use cellmosaic_numeric::simd::{Formula, Precision, Real};
use cellmosaic_numeric::vectorized;

/// No share of a softmax is below e to this power, which keeps later products clear of slow subnormal numbers.
const LEAST_LOGIT: f32 = -40.0;
const LANES: usize = 16;

/// Combines `term(left, right)` over the length of `left`, in an order that the compiler can vectorise.
#[inline(always)]
fn reduce(
    [left, right]: [&[f32]; 2],
    start: f32,
    term: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((left_chunks, left_rest), (right_chunks, right_rest)) =
        (left.as_chunks::<LANES>(), right[..left.len()].as_chunks::<LANES>());
    let mut total = start;
    if !left_chunks.is_empty() {
        let mut lanes = [start; LANES];
        for (left, right) in left_chunks.iter().zip(right_chunks) {
            for lane in 0..LANES {
                lanes[lane] = combine(lanes[lane], term(left[lane], right[lane]));
            }
        }
        total = fold_lanes(&lanes, &combine);
    }
    for (&left, &right) in left_rest.iter().zip(right_rest) {
        total = combine(total, term(left, right));
    }
    total
}

/// Kept apart from the loop, whose vectors the compiler would otherwise narrow to suit this tree.
#[inline(always)]
fn fold_lanes(lanes: &[f32; LANES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    let lanes = std::hint::black_box(lanes);
    let quarter = |at: usize| combine(combine(lanes[at], lanes[at + 8]), combine(lanes[at + 4], lanes[at + 12]));
    combine(combine(quarter(0), quarter(2)), combine(quarter(1), quarter(3)))
}

#[inline(always)]
pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    reduce([left, right], 0.0, |left, right| left * right, |sum, term| sum + term)
}

#[inline(always)]
pub(super) fn sum(row: &[f32]) -> f32 {
    reduce([row, row], 0.0, |value, _| value, |sum, term| sum + term)
}

#[inline(always)]
fn largest(row: &[f32]) -> f32 {
    reduce([row, row], f32::MIN, |value, _| value, |best, value| if best > value { best } else { value })
}

/// Adds `scale · source` to `target`.
#[inline(always)]
pub(super) fn add_scaled(target: &mut [f32], scale: f32, source: &[f32]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// The sum of many numbers, keeping more digits than [`sum`].
pub(super) fn long_sum(values: &[f32]) -> f64 {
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

#[derive(Clone, Copy)]
struct Exponential;

impl Formula<0, 1> for Exponential {
    #[inline(always)]
    fn apply<R: Real>(self, []: [R; 0], [logit]: [R; 1]) -> [R; 1] {
        // Adding 0 · logit passes on a NaN, which the bounds would hide from the test of divergence.
        [logit.times_plus(logit.like(0.0), logit.like(LEAST_LOGIT.into()).max(logit).exp())]
    }
}

/// Replaces each row by its softmax, and returns the logarithm of the sum of exponentials of each.
pub(super) fn softmax(rows: &mut [f32], width: usize) -> Vec<f32> {
    let mut log_totals = vec![0.0; rows.len() / width];
    vectorized(
        #[inline(always)]
        || {
            for (row, top) in rows.chunks_exact_mut(width).zip(&mut log_totals) {
                let shift = largest(row);
                row.iter_mut().for_each(|value| *value -= shift);
                *top = shift;
            }
        },
    );
    f32::map(Exponential, [], [rows]);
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

/// Turns the gradient of the `shares` that a softmax gave into that of its input. Returns their weighted mean.
#[inline(always)]
pub(super) fn softmax_backward(shares: &[f32], gradient: &mut [f32]) -> f32 {
    let mean = dot(shares, gradient);
    for (slope, share) in gradient.iter_mut().zip(shares) {
        *slope = share * (*slope - mean);
    }
    mean
}

/// Writes sparse rows into `dense`, whose rows are `width` long.
pub(super) fn densify<R: Iterator<Item = (usize, f32)>>(
    dense: &mut [f32],
    width: usize,
    rows: impl Iterator<Item = R>,
) {
    dense.fill(0.0);
    for (target, row) in dense.chunks_exact_mut(width).zip(rows) {
        row.for_each(|(column, value)| target[column] = value);
    }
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
