//! The negative binomial loss of one cell or spot, with its gradients.

use cellmosaic_counts::pass::{digamma_rise, ln_gamma_rise};
use cellmosaic_numeric::rows::long_sum;
use cellmosaic_numeric::simd::{Formula, Precision, Real};

/// The sizes θ, within the range where single precision holds the loss.
pub(super) fn sizes(log_sizes: &[f32]) -> Vec<f32> {
    log_sizes.iter().map(|log_size| log_size.clamp(-10.0, 10.0).exp()).collect()
}

/// Sums the loss over rows that share their sizes.
pub(super) struct Likelihood<'a> {
    sizes: &'a [f32],
    weight: f32,
    terms: Vec<f32>,
    /// The gradient with respect to ln θ so far.
    pub(super) of_log_sizes: Vec<f32>,
}

impl<'a> Likelihood<'a> {
    /// The loss is `weight` times the negative log likelihood.
    pub(super) fn new(sizes: &'a [f32], weight: f32) -> Self {
        Self { sizes, weight, terms: vec![0.0; sizes.len()], of_log_sizes: vec![0.0; sizes.len()] }
    }

    /// The loss of `counts` whose means are `depth` times `shares`. It replaces the shares by their gradient.
    pub(super) fn of(&mut self, counts: &[f32], depth: f32, shares: &mut [f32]) -> f64 {
        let formula = Terms { depth, weight: self.weight };
        f32::map(formula, [counts, self.sizes], [shares, &mut self.of_log_sizes, &mut self.terms]);
        long_sum(&self.terms)
    }
}

#[derive(Clone, Copy)]
struct Terms {
    depth: f32,
    weight: f32,
}

impl Formula<2, 3> for Terms {
    #[inline(always)]
    fn apply<R: Real>(self, [count, size]: [R; 2], [share, of_log_size, _]: [R; 3]) -> [R; 3] {
        let (depth, weight) = (share.like(self.depth.into()), share.like(self.weight.into()));
        let mean = share.times_plus(depth, share.like(1e-10));
        let (odds, inverse_odds) = (mean / size, size / mean);
        let (residual, ln_spread) = ((mean - count) / (mean + size), odds.ln_1p());
        // lnΓ(x + θ) − lnΓ(θ) − lnΓ(x + 1), as rises over the smaller of x and θ, so that large counts do not cancel.
        let (less, more, one) = (count.min(size), count.max(size), share.like(1.0));
        let ln_ways = ln_gamma_rise(less, more + one) - ln_gamma_rise(less, one) - (count / size).ln_1p();
        [
            weight * depth * residual * inverse_odds,
            (ln_spread - residual - digamma_rise(count, size)).times_plus(weight * size, of_log_size),
            weight * (size.times_plus(ln_spread, count * inverse_odds.ln_1p()) - ln_ways),
        ]
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_counts::NegativeBinomial;

    use super::*;

    #[test]
    fn the_loss_and_its_gradients_are_the_negative_binomials() {
        for size in [0.05_f32, 1.0, 30.0, 2000.0] {
            for (count, mean) in [(0.0_f32, 0.3_f32), (1.0, 0.01), (2.5, 4.0), (900.0, 700.0), (1e6, 2e6)] {
                let (sizes, mut share) = ([size], [mean / 8.0]);
                let mut likelihood = Likelihood::new(&sizes, 1.0);
                let loss = likelihood.of(&[count], 8.0, &mut share);
                let exact = NegativeBinomial::new(mean.into(), size.into()).unwrap();
                for (found, expected) in [
                    (loss, -exact.ln_pmf(count.into())),
                    (share[0].into(), -8.0 * exact.mean_gradient(count.into())),
                    (likelihood.of_log_sizes[0].into(), -f64::from(size) * exact.size_gradient(count.into())),
                ] {
                    // The series for lnΓ and ψ are good to about 10⁻⁴.
                    assert!((found - expected).abs() < 1e-3 * (1.0 + expected.abs()), "{count} {mean} {size}: {found}");
                }
            }
        }
    }
}
