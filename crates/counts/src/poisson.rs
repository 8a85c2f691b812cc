//! The Poisson distribution.

use cellmosaic_core::{Result, setting};
use rand::Rng;
use rand_distr::Distribution;
use statrs::function::gamma::ln_gamma;

/// The Poisson distribution: ln p(x) = x ln μ − μ − lnΓ(x + 1). Counts may be fractional.
///
/// Draw samples with [`rand_distr::Distribution`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Poisson {
    pub(crate) mean: f64,
}

impl Poisson {
    /// The distribution with this mean, which may be zero.
    ///
    /// # Errors
    /// If the mean is negative or not finite.
    pub fn new(mean: f64) -> Result<Self> {
        setting::non_negative("mean", mean)?;
        Ok(Self { mean })
    }

    /// The mean, which is also the variance.
    pub fn mean(self) -> f64 {
        self.mean
    }

    /// The log probability of `count`.
    pub fn ln_pmf(self, count: f64) -> f64 {
        if count == 0.0 { -self.mean } else { count * self.mean.ln() - self.mean - ln_gamma(count + 1.0) }
    }

    /// The derivative of [`ln_pmf`](Self::ln_pmf) with respect to the mean.
    pub fn mean_gradient(self, count: f64) -> f64 {
        if count == 0.0 { -1.0 } else { count / self.mean - 1.0 }
    }
}

impl Distribution<f64> for Poisson {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        // The sampler refuses a mean of zero, and one so large that its noise is lost in rounding.
        rand_distr::Poisson::new(self.mean).map_or(self.mean, |poisson| poisson.sample(rng))
    }
}
