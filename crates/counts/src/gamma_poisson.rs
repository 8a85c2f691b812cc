//! A Poisson count whose mean has a Gamma distribution.

use cellmosaic_core::{Result, setting};
use rand::Rng;
use rand_distr::Distribution;

use crate::NegativeBinomial;

/// A Poisson count whose mean is drawn from Gamma(shape a, rate b): the [`NegativeBinomial`] with mean a/b and size a.
///
/// A sum of counts with the same rate has the sum of their shapes. Draw samples with [`rand_distr::Distribution`].
///
/// ```
/// use cellmosaic_counts::GammaPoisson;
///
/// let updated = GammaPoisson::new(2.0, 1.0)?.after_seeing(&[5.0, 3.0, 6.0])?;
/// assert_eq!(updated.marginal().mean(), 4.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GammaPoisson {
    shape: f64,
    rate: f64,
}

impl GammaPoisson {
    /// The distribution with this shape and rate.
    ///
    /// # Errors
    /// Unless both are finite and positive.
    pub fn new(shape: f64, rate: f64) -> Result<Self> {
        setting::positive("shape", shape)?;
        setting::positive("rate", rate)?;
        Ok(Self { shape, rate })
    }

    /// The shape a.
    pub fn shape(self) -> f64 {
        self.shape
    }

    /// The rate b.
    pub fn rate(self) -> f64 {
        self.rate
    }

    /// The same distribution by mean and size.
    pub fn marginal(self) -> NegativeBinomial {
        NegativeBinomial { mean: self.shape / self.rate, size: self.shape }
    }

    /// The log probability of `count`.
    pub fn ln_pmf(self, count: f64) -> f64 {
        self.marginal().ln_pmf(count)
    }

    /// The derivative of [`ln_pmf`](Self::ln_pmf) with respect to the shape.
    pub fn shape_gradient(self, count: f64) -> f64 {
        self.marginal().size_gradient(count) + self.marginal().mean_gradient(count) / self.rate
    }

    /// The derivative of [`ln_pmf`](Self::ln_pmf) with respect to the rate.
    pub fn rate_gradient(self, count: f64) -> f64 {
        (self.shape / self.rate - count) / (1.0 + self.rate)
    }

    /// The posterior predictive distribution, given `counts` with the same Poisson mean.
    ///
    /// # Errors
    /// If a count is negative or not finite.
    pub fn after_seeing(self, counts: &[f64]) -> Result<Self> {
        counts.iter().try_for_each(|&count| setting::non_negative("count", count))?;
        Self::new(self.shape + counts.iter().sum::<f64>(), self.rate + counts.len() as f64)
    }
}

impl Distribution<f64> for GammaPoisson {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        self.marginal().sample(rng)
    }
}
