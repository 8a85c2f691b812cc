//! The negative binomial distribution, by mean and size.

use std::f64::consts::TAU;

use cellmosaic_core::{Result, setting};
use cellmosaic_numeric::simd::Real;
use rand::Rng;
use rand_distr::{Distribution, Gamma};
use statrs::function::gamma::ln_gamma;

use crate::Poisson;

/// The negative binomial distribution with mean μ and size α (1 / overdispersion), whose variance is μ + μ²/α.
///
/// ln p(x) = lnΓ(x + α) − lnΓ(α) − lnΓ(x + 1) − α ln(1 + μ/α) + x ln(μ / (μ + α)). These terms grow with α
/// and cancel, so they are evaluated in terms of r = (x − μ)/(μ + α), which keeps full precision as α → ∞.
/// Counts may be fractional. Draw samples with [`rand_distr::Distribution`].
///
/// ```
/// use cellmosaic_counts::NegativeBinomial;
///
/// // With size 1 it is the geometric distribution.
/// assert!((NegativeBinomial::new(1.0, 1.0)?.ln_pmf(2.0).exp() - 0.125).abs() < 1e-12);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NegativeBinomial {
    pub(crate) mean: f64,
    pub(crate) size: f64,
}

impl NegativeBinomial {
    /// The distribution with this mean, which may be zero, and size.
    ///
    /// # Errors
    /// If the mean is negative, the size is not positive, or either is not finite.
    pub fn new(mean: f64, size: f64) -> Result<Self> {
        setting::non_negative("mean", mean)?;
        setting::positive("size", size)?;
        Ok(Self { mean, size })
    }

    /// The maximum-likelihood fit to a sample. See [`fit_size`](crate::fit_size) for the range of the size.
    ///
    /// # Errors
    /// If the sample is empty, or holds a negative or non-finite number.
    pub fn fit(counts: &[f64]) -> Result<Self> {
        let mean = counts.iter().sum::<f64>() / counts.len() as f64;
        Self::new(mean, crate::fit_size(counts, &vec![mean; counts.len()])?)
    }

    /// The mean μ.
    pub fn mean(self) -> f64 {
        self.mean
    }

    /// The size α.
    pub fn size(self) -> f64 {
        self.size
    }

    /// The variance.
    pub fn variance(self) -> f64 {
        self.mean + self.mean * self.mean / self.size
    }

    /// The log probability of `count`.
    pub fn ln_pmf(self, count: f64) -> f64 {
        let Self { mean, size } = self;
        if count == 0.0 {
            return -size * (mean / size).ln_1p();
        }
        let residual = (count - mean) / (mean + size);
        let ln_ratio = if residual > -0.5 { residual.ln_1p() } else { ((count + size) / (mean + size)).ln() };
        (count + size) * ln_ratio - 0.5 * (count / size).ln_1p() + count * (mean.ln() - 1.0) - ln_gamma(count + 1.0)
            + (stirling_error(count + size) - stirling_error(size))
    }

    /// The derivative of [`ln_pmf`](Self::ln_pmf) with respect to the mean.
    pub fn mean_gradient(self, count: f64) -> f64 {
        Poisson { mean: self.mean }.mean_gradient(count) * self.size / (self.mean + self.size)
    }

    /// The derivative of [`ln_pmf`](Self::ln_pmf) with respect to the size.
    pub fn size_gradient(self, count: f64) -> f64 {
        let Self { mean, size } = self;
        let excess = ((count - mean) / (mean + size)).ln_1p_excess((count + size) / (mean + size));
        excess
            + if size < 200.0 {
                (count + size).digamma_excess() - size.digamma_excess()
            } else {
                excess_rise_at_large_size(count, size)
            }
    }
}

impl Distribution<f64> for NegativeBinomial {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        let factor = Gamma::new(self.size, 1.0).map_or(1.0, |gamma| gamma.sample(rng) / self.size);
        Poisson { mean: self.mean * factor }.sample(rng)
    }
}

/// ψ(x + α) − ψ(α) − ln(1 + x/α) by its asymptotic series, with the common factor taken out so that nothing
/// cancels. The relative error is about 1/(20 α⁵).
#[inline(always)]
pub(crate) fn excess_rise_at_large_size<R: Real>(count: R, size: R) -> R {
    let (from, to) = (size.like(1.0) / size, size.like(1.0) / (size + count));
    let higher = size.like(1.0 / 12.0) - (from * from + to * to) * size.like(1.0 / 120.0);
    count * from * to * (from + to).times_plus(higher, size.like(0.5))
}

/// lnΓ(x) less Stirling's approximation to it.
fn stirling_error(x: f64) -> f64 {
    if x < 16.0 {
        return ln_gamma(x) - (x - 0.5) * x.ln() + x - 0.5 * TAU.ln();
    }
    let series = [1.0 / 1188.0, 1.0 / 1680.0, 1.0 / 1260.0, 1.0 / 360.0, 1.0 / 12.0];
    series.into_iter().fold(0.0, |sum, coefficient| coefficient - sum / (x * x)) / x
}
