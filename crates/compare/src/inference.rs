//! From estimates whose variances are uncertain to p-values, intervals and q-values.
//!
//! Each test weighs a list of candidate models of its noise by their restricted likelihoods, which owe nothing to the
//! difference being tested, and by a prior that is learned from the other tests. Its null distribution is the mixture of
//! the candidates' normal ones. These are the partially Bayes p-values of Ignatiadis and Sen. Alone, and with variances
//! spread evenly on the log scale, a test is Student's.

use std::f64::consts::SQRT_2;

use cellmosaic_numeric::vectorized;
use statrs::function::erf::erfc;

const ROUNDS: usize = 100;

/// The candidate models of one test's noise.
#[derive(Clone, Debug, Default)]
pub(crate) struct Candidates {
    pub(crate) log_likelihoods: Vec<f64>,
    /// The variance of the estimate under each.
    pub(crate) variances: Vec<f64>,
}

/// The distribution of an estimate's error: the weight and variance of each normal part.
#[derive(Clone, Debug)]
pub(crate) struct Noise(Vec<(f64, f64)>);

impl Noise {
    /// That of each of `tests`, which have the same list of candidates and are alike before their data are seen.
    /// An even prior counts for `prior_tests` more.
    pub(crate) fn learn(tests: Vec<Candidates>, prior_tests: f64) -> Vec<Self> {
        let Some(width) = tests.first().map(|test| test.variances.len()) else { return Vec::new() };
        let relative = |test: &Candidates| {
            let best = test.log_likelihoods.iter().copied().fold(f64::MIN, f64::max);
            // The floor keeps subnormal numbers, which are slow, out of the loop.
            Vec::from_iter(test.log_likelihoods.iter().map(|value| (value - best).max(-200.0).exp()))
        };
        let likelihoods = Vec::from_iter(tests.iter().flat_map(relative));
        let (mut weights, mut totals) = (vec![0.0; likelihoods.len()], vec![prior_tests / width as f64; width]);
        // A test's prior leaves out its own weights, or a few tests would each confirm their own guess.
        vectorized(
            #[inline(always)]
            || {
                for _ in 0..ROUNDS {
                    for (own, likelihoods) in weights.chunks_exact_mut(width).zip(likelihoods.chunks_exact(width)) {
                        for ((total, own), likelihood) in totals.iter_mut().zip(own.iter_mut()).zip(likelihoods) {
                            *total -= *own;
                            *own = *total * likelihood;
                        }
                        let scale = cellmosaic_numeric::rows::sum(own).recip();
                        for (total, own) in totals.iter_mut().zip(own.iter_mut()) {
                            *own *= scale;
                            *total += *own;
                        }
                    }
                }
            },
        );
        let noise = |(weights, test): (&[f64], Candidates)| Self(weights.iter().copied().zip(test.variances).collect());
        weights.chunks_exact(width).zip(tests).map(noise).collect()
    }

    pub(crate) fn standard_error(&self) -> f64 {
        self.0.iter().map(|(weight, variance)| weight * variance).sum::<f64>().sqrt()
    }

    /// The chance of an error at least as large as `difference`, either way.
    pub(crate) fn p_value(&self, difference: f64) -> f64 {
        let tail = |&(weight, variance): &(f64, f64)| weight * erfc(difference.abs() / (SQRT_2 * variance.sqrt()));
        self.0.iter().map(tail).sum::<f64>().clamp(f64::MIN_POSITIVE, 1.0)
    }

    /// Half the width of the 95% interval.
    pub(crate) fn margin(&self) -> f64 {
        // Chebyshev's inequality bounds it.
        let (mut low, mut high) = (0.0, 5.0 * self.standard_error());
        for _ in 0..50 {
            let middle = (low + high) / 2.0;
            *(if self.p_value(middle) > 0.05 { &mut low } else { &mut high }) = middle;
        }
        high
    }
}

/// The number between two positive ones by which their difference is divided to give that of their logarithms.
pub(crate) fn logarithmic_mean([first, second]: [f64; 2]) -> f64 {
    if (first - second).abs() < 1e-9 * first { first } else { (first - second) / (first / second).ln() }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, StudentsT};

    use super::*;

    #[test]
    fn a_test_alone_is_students() {
        let variances = Vec::from_iter((-60..120).map(|step| (f64::from(step) / 4.0).exp()));
        let log_likelihoods = variances.iter().map(|variance| -2.5 * (variance.ln() + variance.recip())).collect();
        let noise = Noise::learn(vec![Candidates { log_likelihoods, variances }], 1.0).remove(0);
        let student = StudentsT::new(0.0, 1.0, 5.0).unwrap();
        assert!((noise.p_value(3.0) / (2.0 * student.sf(3.0)) - 1.0).abs() < 1e-6);
        assert!((noise.margin() - student.inverse_cdf(0.975)).abs() < 1e-5);
    }
}
