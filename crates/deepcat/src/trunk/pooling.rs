//! The direct path: two numbers for each kernel that say how much of its motif a sequence holds, wherever it lies.
//!
//! One is ln Σ exp(score) over the windows, a smooth maximum; the other is the mean activation.

use cellmosaic_numeric::rows::{add, exponentiate};
use cellmosaic_numeric::simd::MOST_LANES;

use super::layers::sized;

/// Writes one sequence's 2 × kernels `totals`, and each window's share of its smooth maximum.
pub(crate) fn forward(
    scores: &[f32],
    activations: &[f32],
    shares: &mut [f32],
    totals: &mut [f32],
    spare: &mut Vec<f32>,
) {
    let (kernels, windows) = (totals.len() / 2, 2 * scores.len() / totals.len());
    let (maxima, means) = totals.split_at_mut(kernels);
    maxima.fill(f32::MIN);
    for row in scores.chunks_exact(kernels) {
        maxima.iter_mut().zip(row).for_each(|(top, &score)| *top = if score > *top { score } else { *top });
    }
    let powers = sized(spare, scores.len().next_multiple_of(MOST_LANES));
    for (powers, row) in powers.chunks_exact_mut(kernels).zip(scores.chunks_exact(kernels)) {
        powers.iter_mut().zip(row).zip(&*maxima).for_each(|((power, score), top)| *power = score - top);
    }
    exponentiate(powers);
    let (powers, sums) = (&powers[..scores.len()], &mut *means);
    sums.fill(0.0);
    powers.chunks_exact(kernels).for_each(|row| add(sums, row));
    for (top, sum) in maxima.iter_mut().zip(&mut *sums) {
        (*top, *sum) = (*top + sum.ln(), sum.recip());
    }
    for (shares, powers) in shares.chunks_exact_mut(kernels).zip(powers.chunks_exact(kernels)) {
        shares.iter_mut().zip(powers).zip(&*sums).for_each(|((share, power), factor)| *share = power * factor);
    }
    means.fill(0.0);
    activations.chunks_exact(kernels).for_each(|row| add(means, row));
    means.iter_mut().for_each(|sum| *sum /= windows as f32);
}

/// Adds the gradient of the means to that of one sequence's activations.
pub(crate) fn means_back(of_totals: &[f32], of_activations: &mut [f32]) {
    let (kernels, share) = (of_totals.len() / 2, (of_totals.len() / 2) as f32 / of_activations.len() as f32);
    for row in of_activations.chunks_exact_mut(kernels) {
        row.iter_mut().zip(&of_totals[kernels..]).for_each(|(flow, of_mean)| *flow += of_mean * share);
    }
}

/// Adds the gradient of the smooth maxima to that of one sequence's scores.
pub(crate) fn maxima_back(of_totals: &[f32], shares: &[f32], of_scores: &mut [f32]) {
    let kernels = of_totals.len() / 2;
    for (row, shares) in of_scores.chunks_exact_mut(kernels).zip(shares.chunks_exact(kernels)) {
        row.iter_mut().zip(shares).zip(of_totals).for_each(|((flow, share), of_maximum)| *flow += share * of_maximum);
    }
}
