//! Estimating the size of a negative binomial when the means are known.

use std::ops::RangeInclusive;

use cellmosaic_core::{Error, Result, setting};

use crate::NegativeBinomial;

/// The sizes that a fit can return. Counts with no overdispersion get the upper limit.
#[doc(hidden)]
pub const SIZE_RANGE: RangeInclusive<f64> = 1e-6..=1e10;

/// The maximum-likelihood size α (1 / overdispersion) of counts with the given means, within [`SIZE_RANGE`].
///
/// ```
/// let size = cellmosaic_counts::fit_size(&[0.0, 1.0, 14.0, 3.0, 0.0, 6.0], &[4.0; 6])?;
/// assert!((0.4..0.7).contains(&size));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
///
/// # Errors
/// If there are no counts, the lengths differ, or a number is negative or not finite.
pub fn fit_size(counts: &[f64], means: &[f64]) -> Result<f64> {
    check(counts, means)?;
    let rises = |size: f64| {
        let slopes =
            counts.iter().zip(means).map(|(&count, &mean)| NegativeBinomial { mean, size }.size_gradient(count));
        slopes.sum::<f64>() >= 0.0
    };
    let (mut low, mut high) = SIZE_RANGE.into_inner();
    while high > low * (1.0 + 1e-8) {
        let middle = (low * high).sqrt();
        *(if rises(middle) { &mut low } else { &mut high }) = middle;
    }
    Ok(high)
}

/// The method-of-moments size α, which solves Σ (x − μ)² = Σ (μ + μ²/α), within [`SIZE_RANGE`].
///
/// # Errors
/// As for [`fit_size`].
pub fn size_by_moments(counts: &[f64], means: &[f64]) -> Result<f64> {
    check(counts, means)?;
    let excess: f64 = counts.iter().zip(means).map(|(count, mean)| (count - mean).powi(2) - mean).sum();
    let size = if excess > 0.0 { means.iter().map(|mean| mean * mean).sum::<f64>() / excess } else { f64::INFINITY };
    Ok(size.clamp(*SIZE_RANGE.start(), *SIZE_RANGE.end()))
}

fn check(counts: &[f64], means: &[f64]) -> Result<()> {
    if counts.is_empty() {
        return Err(Error::Empty { what: "counts" });
    }
    Error::check_length("means", counts.len(), means.len())?;
    counts.iter().try_for_each(|&count| setting::non_negative("count", count))?;
    means.iter().try_for_each(|&mean| setting::non_negative("mean", mean))
}
