use cellmosaic_core::{Extras, Method, Run, Signatures, Spots, Stream};
use cellmosaic_counts::Poisson;
use cellmosaic_solvers::Rctd;
use cellmosaic_solvers::rctd::{Class, Mode, log_likelihood};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;

use crate::{assert_optimal, cells, normal, shares, signatures, spots, stream};

/// Counts with `rna` of each type in each spot, a platform effect on each gene, and noise on each count.
fn slide(given: &Signatures, rna: &DMatrix<f64>, platform: f64, sigma: f64, stream: &mut Stream) -> Spots {
    let effects: Vec<f64> = (0..given.n_genes()).map(|_| platform * normal(stream)).collect();
    let counts = (rna * given.table().transpose().row_shares().values()).map_with_location(|_, gene, mean| {
        let mean = mean * (effects[gene] + sigma * normal(stream)).exp();
        stream.sample(Poisson::new(mean).unwrap())
    });
    spots(&counts, given.genes())
}

#[test]
fn the_table_matches_direct_integration() {
    // Sums over 10,001 points of the noise, which leave out its 2·10⁻⁴ beyond ±20.
    for (count, mean, sigma, expected) in [
        (0.0, 0.01, 1.0, -0.0174335432),
        (1.0, 1.0, 1.0, -1.3546161914),
        (5.0, 1.0, 0.5, -4.4851892779),
        (20.0, 25.0, 0.3, -3.1435383688),
        (100.0, 4.0, 0.84, -11.4452091989),
    ] {
        let found = log_likelihood(count, mean, sigma).unwrap();
        assert!((found - expected).abs() < 1e-3, "{count}: {found}");
    }
    // Far past the original's cap, the Poisson noise is gone and the density of the log-normal is left.
    let at_the_centre = 0.9968 / (1e7 * 0.5 * std::f64::consts::TAU.sqrt());
    assert!((log_likelihood(1e7, 1e7, 0.5).unwrap() - at_the_centre.ln()).abs() < 1e-3);
}

#[test]
fn planted_shares_and_noise_are_recovered_through_a_platform_effect() {
    for (sigma, depth, bound) in [(0.2, 1e6, 0.025), (0.6, 3e3, 0.04)] {
        let mut stream = stream(1);
        let (given, rna) = (signatures(600, 5, 1.5, &mut stream), cells(100, 5, depth, &mut stream));
        let fit = Rctd::default().fit(&slide(&given, &rna, 0.4, sigma, &mut stream), &given, &Run::default()).unwrap();
        let error = (fit.composition.rna_shares.values() - shares(&rna)).norm() / 500_f64.sqrt();
        assert!(fit.convergence.converged && error < bound, "{error}");
        assert!((fit.extras.sigma / sigma - 1.0).abs() < 0.11, "{}", fit.extras.sigma);
    }
}

#[test]
fn solutions_maximise_the_likelihood() {
    for seed in 0..6 {
        let mut stream = stream(seed);
        let (n_types, sigma) = (2 + seed as usize % 3, 0.2 + 0.3 * seed as f64);
        let given = signatures(9, n_types, 1.0, &mut stream);
        let slide =
            slide(&given, &cells(2, n_types, 30.0 * 4_f64.powi(seed as i32), &mut stream), 0.5, 0.5, &mut stream);
        let method = Rctd { sigma: Some(sigma), platform_effect: false, tolerance: 1e-10, ..Rctd::default() };
        let found = method.fit(&slide, &given, &Run::default()).unwrap().extras;
        for (weights, counts) in found.weights.values().row_iter().zip(slide.counts().to_dense().row_iter()) {
            assert_optimal(weights.transpose().as_slice(), 1e-4, 1e-9, |weights| {
                let means = found.profiles.values() * DVector::from_column_slice(weights) * counts.sum();
                let floor = f64::max(1e-4, 1e-7 * counts.sum());
                counts
                    .iter()
                    .zip(&means)
                    .map(|(&count, mean)| -log_likelihood(count, mean + floor, sigma).unwrap())
                    .sum()
            });
        }
    }
}

/// Spot i holds `held(i)` types in equal parts, from type i mod 6 on.
fn few_types(held: impl Fn(usize) -> usize) -> (Signatures, DMatrix<f64>, Spots) {
    let mut stream = stream(2);
    let given = signatures(300, 6, 1.5, &mut stream);
    let rna = DMatrix::from_fn(36, 6, |spot, column| 700.0 * f64::from((column + 36 - spot) % 6 < held(spot)));
    let slide = slide(&given, &rna, 0.0, 0.2, &mut stream);
    (given, rna, slide)
}

#[test]
fn doublet_mode_tells_singlets_from_doublets_and_splits_their_counts() {
    let (given, rna, slide) = few_types(|spot| 1 + spot / 18);
    let fit = Rctd { mode: Mode::Doublet, ..Rctd::default() }.fit(&slide, &given, &Run::default()).unwrap();
    assert_eq!(fit.proportions().values().map(|share| share > 0.0), rna.map(|rna| rna > 0.0));
    for spot in 0..36 {
        assert_eq!(fit.extras.doublet(spot).unwrap().class, [Class::Singlet, Class::DoubletCertain][spot / 18]);
    }
    let [first, second] = fit.extras.split_doublets(slide.counts()).unwrap();
    let counts = slide.counts().matrix().data();
    assert!((0..counts.len()).all(|at| (first.data()[at] + second.data()[at] - counts[at]).abs() <= 1e-6 * counts[at]));
    assert!((first.outer_view(30).unwrap().data().iter().sum::<f32>() / 700.0 - 1.0).abs() < 0.25);
    assert_eq!(fit.extras.outputs().len(), 7);
}

#[test]
fn a_twin_makes_a_call_uncertain_unless_the_two_are_one_class() {
    let (given, _, slide) = few_types(|_| 2);
    let with_twin = given.values().select_columns(&[0, 1, 2, 3, 4, 5, 0]);
    let with_twin =
        Signatures::new(with_twin, given.genes(), [given.types().to_vec(), vec!["twin".into()]].concat()).unwrap();
    let call = |classes| {
        let method = Rctd { mode: Mode::Doublet, sigma: Some(0.2), classes, ..Rctd::default() };
        method.fit(&slide, &with_twin, &Run::default()).unwrap().extras.doublet(0).unwrap().clone()
    };
    let apart = call([].into());
    assert_eq!((apart.class, apart.types[0]), (Class::DoubletUncertain, 1));
    let together = call(["type0", "twin"].map(|name| (name.into(), "alike".into())).into());
    assert_eq!(
        (together.class, together.stands_for_class.iter().filter(|flag| **flag).count()),
        (Class::DoubletCertain, 1)
    );
}

#[test]
fn multi_mode_finds_each_planted_set() {
    let (given, rna, slide) = few_types(|spot| 1 + spot / 12);
    let fit = Rctd { mode: Mode::Multi, ..Rctd::default() }.fit(&slide, &given, &Run::default()).unwrap();
    assert_eq!(fit.proportions().values().map(|share| share > 0.0), rna.map(|rna| rna > 0.0));
    assert_eq!(fit.extras.multi(35).unwrap().confident, [true; 3]);
}
