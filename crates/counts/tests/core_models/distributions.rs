use cellmosaic_core::Run;
use cellmosaic_counts::{GammaPoisson, NegativeBinomial, Poisson, SIZE_RANGE, fit_size, size_by_moments};
use rand_distr::Distribution;
use statrs::distribution::Discrete;

fn law(mean: f64, size: f64) -> NegativeBinomial {
    NegativeBinomial::new(mean, size).unwrap()
}

fn grid() -> impl Iterator<Item = (f64, f64, f64)> {
    let means = [0.01, 2.5, 300.0].into_iter();
    means
        .flat_map(|mean| [0.05, 1.0, 15.9, 250.0].map(|size| [0.0, 1.0, 3.0, 400.0].map(|count| (mean, size, count))))
        .flatten()
}

fn assert_slope(found: f64, at: f64, function: impl Fn(f64) -> f64) {
    let expected = (function(at * 1.00001) - function(at * 0.99999)) / (2e-5 * at);
    // A central difference at this step is good to about seven digits.
    assert!((found - expected).abs() <= 1e-6 * (expected.abs() + 0.1 / at), "{found} against {expected} at {at}");
}

#[test]
fn densities_match_statrs() {
    for (mean, size, count) in grid() {
        let expected = statrs::distribution::NegativeBinomial::new(size, size / (size + mean)).unwrap();
        assert!((law(mean, size).ln_pmf(count) - expected.ln_pmf(count as u64)).abs() < 1e-8, "{mean} {size} {count}");
        let expected = statrs::distribution::Poisson::new(mean).unwrap();
        assert!((Poisson::new(mean).unwrap().ln_pmf(count) - expected.ln_pmf(count as u64)).abs() < 1e-10);
    }
}

#[test]
fn gradients_match_finite_differences() {
    for (mean, size, count) in grid() {
        assert_slope(law(mean, size).mean_gradient(count), mean, |mean| law(mean, size).ln_pmf(count));
        assert_slope(law(mean, size).size_gradient(count), size, |size| law(mean, size).ln_pmf(count));
        let (rate, mixed) = (size / mean, |shape, rate| GammaPoisson::new(shape, rate).unwrap());
        assert_slope(mixed(size, rate).shape_gradient(count), size, |shape| mixed(shape, rate).ln_pmf(count));
        assert_slope(mixed(size, rate).rate_gradient(count), rate, |rate| mixed(size, rate).ln_pmf(count));
    }
}

#[test]
fn the_poisson_limit_keeps_its_digits() {
    // To first order in 1/size, the log density exceeds the Poisson's by ((x − μ)² − x) / (2 size).
    let (mean, count, half_excess) = (2.5, 3.0, -1.375);
    for size in [1e6, 1e9, 1e12, 1e15] {
        let expected = Poisson::new(mean).unwrap().ln_pmf(count) + half_excess / size;
        assert!((law(mean, size).ln_pmf(count) - expected).abs() < 1e-11);
        assert!((law(mean, size).size_gradient(count) * size * size + half_excess).abs() < 1e-4);
    }
}

#[test]
fn a_mean_of_zero_gives_only_zeros() {
    assert_eq!(law(0.0, 2.0).ln_pmf(0.0), 0.0);
    assert_eq!(law(0.0, 2.0).ln_pmf(1.0), f64::NEG_INFINITY);
    assert_eq!(law(0.0, 2.0).sample(&mut Run::default().stream("test", 0)), 0.0);
}

#[test]
fn fits_recover_the_law_that_was_sampled() {
    let sample: Vec<f64> = law(6.0, 2.0).sample_iter(Run::default().stream("test", 0)).take(20_000).collect();
    let fitted = NegativeBinomial::fit(&sample).unwrap();
    // Four standard errors.
    assert!((fitted.mean() - 6.0).abs() < 0.14 && (fitted.size() - 2.0).abs() < 0.12, "{fitted:?}");
    assert!((size_by_moments(&sample, &vec![6.0; sample.len()]).unwrap() - 2.0).abs() < 0.2);
}

#[test]
fn counts_with_no_excess_scatter_get_the_largest_size() {
    assert_eq!(fit_size(&[3.0, 4.0, 3.0], &[3.3; 3]).unwrap(), *SIZE_RANGE.end());
    assert_eq!(size_by_moments(&[0.0; 3], &[0.0; 3]).unwrap(), *SIZE_RANGE.end());
}

#[test]
fn bad_parameters_are_refused() {
    assert!(NegativeBinomial::new(f64::NAN, 1.0).is_err() && NegativeBinomial::new(1.0, 0.0).is_err());
    assert!(NegativeBinomial::fit(&[]).is_err() && fit_size(&[-1.0], &[1.0]).is_err());
}
