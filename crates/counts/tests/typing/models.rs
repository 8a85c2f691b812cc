use cellmosaic_core::{Run, Signatures};
use cellmosaic_counts::mixture::Mixture;
use cellmosaic_counts::technical::TechnicalEffects;
use nalgebra::{DMatrix, dmatrix};
use rand_distr::Distribution;

/// The total, mean and variance of a list of probabilities of 0, 1, 2 and so on.
fn moments(probabilities: &[f64]) -> [f64; 3] {
    let power =
        |power| probabilities.iter().zip(0..).map(|(chance, count)| chance * f64::from(count).powi(power)).sum();
    let [total, mean, square]: [f64; 3] = [0, 1, 2].map(power);
    [total, mean, square - mean * mean]
}

fn assert_near(found: [f64; 3], expected: [f64; 3]) {
    let is_near = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= 1e-8 * expected);
    assert!(is_near, "{found:?} is not {expected:?}");
}

#[test]
fn the_exact_model_is_a_distribution_with_the_stated_moments() {
    for (background, mean, size) in
        [(0.3, 4.0, 10.0), (900.0, 2.0, 0.2), (0.0, 5.0, 1.0), (2.0, 0.0, 3.0), (5.0, 1e-9, 1.0)]
    {
        let model = TechnicalEffects { background, efficiency: 1.5 }.exact(mean, size).unwrap();
        let listed: Vec<f64> = (0..1600).map(|count| model.ln_pmf(count).exp()).collect();
        assert_near(moments(&listed), [1.0, model.mean(), model.variance()]);
    }
}

#[test]
fn draws_of_the_exact_model_follow_its_probabilities() {
    let model = TechnicalEffects { background: 1.0, efficiency: 0.5 }.exact(4.0, 2.0).unwrap();
    let draws: Vec<f64> = model.sample_iter(Run::seeded(1).stream("draws", 0)).take(40_000).collect();
    for count in 0..10 {
        let share = draws.iter().filter(|&&draw| draw == f64::from(count)).count() as f64 / 40_000.0;
        // Four standard errors at most.
        assert!((share - model.ln_pmf(count).exp()).abs() < 0.008);
    }
}

fn mixture() -> Mixture {
    let signatures = Signatures::new(dmatrix![8.0, 0.0, 1.0; 1.0, 4.0, 2.0], ["x", "y"], ["a", "b", "c"]).unwrap();
    Mixture::new(&signatures, &[5.0, 3.0, 2.0], 1.0)
        .unwrap()
        .with_sizes(dmatrix![2.0, 1.0, 5.0; 9.0, 3.0, 0.7])
        .unwrap()
}

#[test]
fn convolutions_have_the_stated_moments() {
    let (mixture, cells) = (mixture(), [3, 0, 4]);
    for gene in 0..2 {
        for n_cells in [0, 1, 6, 13] {
            let expected = [1.0, mixture.mean(n_cells)[gene], mixture.variance(n_cells)[gene]];
            assert_near(moments(&mixture.distribution(gene, n_cells, 500).unwrap()), expected);
        }
        let expected = [1.0, mixture.mean_given(&cells).unwrap()[gene], mixture.variance_given(&cells).unwrap()[gene]];
        assert_near(moments(&mixture.distribution_given(gene, &cells, 500).unwrap()), expected);
    }
    assert!(mixture.distribution(2, 1, 10).is_err() && mixture.mean_given(&[1]).is_err());
}

#[test]
fn drawn_spots_have_the_stated_mean_and_covariance() {
    let (mixture, mut stream) = (mixture(), Run::seeded(2).stream("spots", 0));
    let spots = DMatrix::from_columns(&Vec::from_iter((0..40_000).map(|_| mixture.sample(5, &mut stream).counts)));
    let centred = spots.map_with_location(|gene, _, count| count - mixture.mean(5)[gene]);
    let expected = mixture.covariance(5, &[0, 1]);
    assert!((expected.diagonal() - mixture.variance(5)).amax() < 1e-12 && expected[(0, 1)] < -10.0);
    // Each bound is about four standard errors.
    assert!(centred.column_mean().amax() < 0.3);
    assert!((&centred * centred.transpose() / 40_000.0 - &expected).component_div(&expected).amax() < 0.08);
}
