//! How one count scatters around its mixture.

use cellmosaic_numeric::simd::{Lanes, Real, Simd};
use statrs::function::gamma::ln_gamma;

use super::Point;
use crate::Histogram;
use crate::negative_binomial::excess_rise_at_large_size;

/// Dispersions are brought into this range, where single precision holds their squares.
const DISPERSIONS: (f32, f32) = (1e-12, 1e6);
/// Mixtures are raised to this, so that a count where none is expected has a finite derivative.
pub(super) const SMALLEST_MIXTURE: f32 = 1e-12;

/// How a count scatters around its mixture μ, given the dispersion φ of its gene.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Negative binomial with mean μ and variance μ + φμ², as in cell2location.
    NegativeBinomial,
    /// Negative binomial with *size* μ, mean φμ and variance φμ(1 + φ), as in Stereoscope. φ is taken as known:
    /// its gradient is given as zero.
    GammaPoisson,
}

/// What the loop over spots needs of a gene's dispersion φ.
#[derive(Clone, Copy)]
pub(super) struct Scatter {
    dispersion: f32,
    /// 1/φ for the negative binomial, ln(1 + φ) for the Gamma-Poisson.
    derived: f32,
}

impl Family {
    #[inline(always)]
    pub(super) fn scatter(self, dispersion: f32) -> Scatter {
        let dispersion = dispersion.clamp(DISPERSIONS.0, DISPERSIONS.1);
        let derived = match self {
            Self::NegativeBinomial => dispersion.recip(),
            Self::GammaPoisson => dispersion.ln_1p(),
        };
        Scatter { dispersion, derived }
    }

    /// The derivative of the log likelihood with respect to the mixture, and the part of that with respect to the
    /// size which the histogram does not give.
    #[inline(always)]
    pub(super) fn derivatives<S: Simd>(self, count: Lanes<S>, mixture: Lanes<S>, scatter: Scatter) -> [Lanes<S>; 2] {
        match self {
            Self::NegativeBinomial => {
                let size = count.constant(scatter.derived);
                let inverse = (mixture * (mixture + size)).recip();
                let (difference, over_spread) = (count - mixture, mixture * inverse);
                let excess = (difference * over_spread).ln_1p_excess((count + size) * over_spread);
                [difference * size * inverse, excess]
            }
            Self::GammaPoisson => [digamma_rise(count, mixture) - scatter.derived, count.constant(0.0)],
        }
    }

    /// Turns a sum of the second of [`derivatives`](Self::derivatives) into a derivative with respect to the dispersion.
    #[inline(always)]
    pub(super) fn dispersion_derivative(self, size_derivative: f32, scatter: Scatter) -> f32 {
        -size_derivative * scatter.derived * scatter.derived
    }

    /// The log likelihood of one count, less its share of [`constant`](Self::constant).
    #[inline(always)]
    pub(super) fn log_likelihood<S: Simd>(self, count: Lanes<S>, mixture: Lanes<S>, scatter: Scatter) -> Lanes<S> {
        match self {
            Self::NegativeBinomial => {
                let (size, at_least_tiny) = (scatter.derived, count.max(count.constant(SMALLEST_MIXTURE)));
                let residual = (count - mixture) / (mixture + size);
                let far_below = ((count + size) / (mixture + size)).ln();
                let ln_ratio = residual.if_below(count.constant(-0.5), far_below, residual.ln_1p());
                (count + size).mul_add(ln_ratio, count * (mixture / at_least_tiny).ln())
            }
            Self::GammaPoisson => ln_gamma_rise(count, mixture) - mixture * scatter.derived,
        }
    }

    /// The terms of the log likelihood that do not depend on the mixture.
    pub(super) fn constant(self, histogram: &Histogram, point: &Point<f32>) -> f64 {
        match self {
            Self::NegativeBinomial => histogram.saturated_log_likelihood(&self.sizes(point)),
            Self::GammaPoisson => {
                let of_series = |(series, &dispersion): (usize, &f32)| -> f64 {
                    let ln_odds = -f64::from(self.scatter(dispersion).dispersion).recip().ln_1p();
                    histogram
                        .levels(series)
                        .map(|(count, times)| times * (count * ln_odds - ln_gamma(count + 1.0)))
                        .sum()
                };
                point.dispersion.iter().enumerate().map(of_series).sum()
            }
        }
    }

    /// Adds the gradient of [`constant`](Self::constant).
    pub(super) fn add_histogram_gradient(self, histogram: &Histogram, point: &Point<f32>, gradient: &mut Point<f32>) {
        if self == Self::NegativeBinomial {
            let sizes = self.sizes(point);
            let sums = histogram.digamma_sums(&sizes);
            for ((derivative, size), [excess, _]) in gradient.dispersion.as_mut_slice().iter_mut().zip(&sizes).zip(sums)
            {
                *derivative -= excess * size * size;
            }
        }
    }

    fn sizes(self, point: &Point<f32>) -> Vec<f32> {
        point.dispersion.as_slice().iter().map(|&dispersion| self.scatter(dispersion).derived).collect()
    }
}

/// ψ(count + size) − ψ(size), to about 1 part in 10⁴, however small the count is beside the size.
#[inline(always)]
pub fn digamma_rise<R: Real>(count: R, size: R) -> R {
    // Two steps of the recurrence and then the asymptotic series, each written as one difference.
    let (next, shifted) = (size + size.like(1.0), size + size.like(2.0));
    let steps = count / (size * (size + count)) + count / (next * (next + count));
    steps + (count / shifted).ln_1p() + excess_rise_at_large_size(count, shifted)
}

/// lnΓ(count + size) − lnΓ(size): two steps of the recurrence and then Stirling's series.
#[inline(always)]
pub fn ln_gamma_rise<R: Real>(count: R, size: R) -> R {
    let (one, two) = (size.like(1.0), size.like(2.0));
    let (from, to) = (size + two, size + count + two);
    let (from_inverse, to_inverse) = (one / from, one / to);
    let correction = stirling_series(to_inverse) - stirling_series(from_inverse);
    let steps = (count / size).ln_1p() + (count / (size + one)).ln_1p();
    (from - size.like(0.5)) * (count * from_inverse).ln_1p() + count * (to.ln() - one) + correction - steps
}

#[inline(always)]
fn stirling_series<R: Real>(inverse: R) -> R {
    let square = inverse * inverse;
    inverse
        * square
            .times_plus(square.like(1.0 / 1260.0), square.like(-1.0 / 360.0))
            .times_plus(square, square.like(1.0 / 12.0))
}
