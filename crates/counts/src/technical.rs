//! Background and detection efficiency in the count of one gene in one cell.
//!
//! With background b, efficiency s, and a type of mean μ and size θ (Venegas 2024, section 2.2.1):
//!
//! | Model | Count | Variance |
//! |---|---|---|
//! | [`exact`](TechnicalEffects::exact), equation 2.2 | Poisson(b) + NB(sμ, θ) | b + sμ + (sμ)²/θ |
//! | [`simplified`](TechnicalEffects::simplified), equation 2.3 | NB(b + sμ, θ) | larger by (b² + 2bsμ)/θ |
//!
//! A gene's own efficiency is one more factor of μ.
//!
//! ```
//! use cellmosaic_counts::technical::TechnicalEffects;
//!
//! let effects = TechnicalEffects { background: 1.0, efficiency: 0.5 };
//! let (exact, simplified) = (effects.exact(8.0, 2.0)?, effects.simplified(8.0, 2.0)?);
//! assert_eq!(exact.mean(), simplified.mean());
//! assert_eq!((exact.variance(), simplified.variance()), (13.0, 17.5));
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

use cellmosaic_core::{Result, setting};
use rand::Rng;
use rand_distr::Distribution;

use crate::{NegativeBinomial, Poisson};

/// The technical effects of the assay on one cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TechnicalEffects {
    /// The mean count that off-target binding adds to each gene.
    pub background: f64,
    /// The detection efficiency, which multiplies the true expression.
    pub efficiency: f64,
}

impl TechnicalEffects {
    /// The count of a gene whose true expression has this mean and size.
    ///
    /// # Errors
    /// If a number is negative or not finite, or the size is zero.
    pub fn exact(self, mean: f64, size: f64) -> Result<WithBackground> {
        setting::non_negative("background", self.background)?;
        setting::non_negative("efficiency", self.efficiency)?;
        setting::non_negative("mean", mean)?;
        let signal = NegativeBinomial::new(self.efficiency * mean, size)?;
        Ok(WithBackground { background: Poisson::new(self.background)?, signal })
    }

    /// The negative binomial with the same mean and size as the [`exact`](Self::exact) count.
    ///
    /// # Errors
    /// As for [`exact`](Self::exact).
    pub fn simplified(self, mean: f64, size: f64) -> Result<NegativeBinomial> {
        NegativeBinomial::new(self.exact(mean, size)?.mean(), size)
    }
}

/// The sum of independent Poisson and negative binomial counts. Draw samples with [`rand_distr::Distribution`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WithBackground {
    /// The off-target counts.
    pub background: Poisson,
    /// The counts of the gene itself.
    pub signal: NegativeBinomial,
}

impl WithBackground {
    /// The mean.
    pub fn mean(self) -> f64 {
        self.background.mean() + self.signal.mean()
    }

    /// The variance.
    pub fn variance(self) -> f64 {
        self.background.mean() + self.signal.variance()
    }

    /// The log probability of `count`: the convolution of the background and the signal.
    pub fn ln_pmf(self, count: u32) -> f64 {
        let (total, rate, size) = (f64::from(count), self.background.mean(), self.signal.size());
        let growth = rate * (1.0 + size / self.signal.mean());
        // Past this, the signal is too faint to hold a count.
        if self.signal.mean() == 0.0 || growth > 1e100 {
            return self.background.ln_pmf(total) + self.signal.ln_pmf(0.0);
        }
        // Each term is the one before times a ratio. Both it and the sum are held relative to `ln_unit`.
        let mut ln_unit = self.background.ln_pmf(0.0) + self.signal.ln_pmf(total);
        let (mut term, mut sum) = (1.0, 1.0);
        // With a size below 1 the last terms rise again, by at most total / size.
        let negligible = 1e-18 * size.min(1.0) / total;
        for from_background in (0..count).map(f64::from) {
            let from_signal = total - from_background;
            term *= growth / (from_background + 1.0) * from_signal / (from_signal - 1.0 + size);
            sum += term;
            if sum > 1e100 {
                (ln_unit, term, sum) = (ln_unit + f64::ln(sum), term / sum, 1.0);
            } else if term < negligible * sum {
                break;
            }
        }
        ln_unit + f64::ln(sum)
    }
}

impl Distribution<f64> for WithBackground {
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        self.background.sample(rng) + self.signal.sample(rng)
    }
}
