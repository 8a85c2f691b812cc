use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Groups, Names, Run};
use cellmosaic_counts::pass::{Family, Pass, Point, Rotation};
use rand::RngExt;

/// A random problem with two batches, a fractional count, and dispersions from near-Poisson to heavy.
fn problem([spots, genes, types]: [usize; 3], family: Family, phases: usize) -> (Pass, Point<f32>) {
    let mut rng = Run::seeded(spots as u64).stream("problem", genes as u64);
    let mut counts = DMatrix::from_fn(spots, genes, |_, _| (rng.random_range(-4.0..4.5_f64).exp()).floor());
    counts[0] = 40.5;
    let counts = Counts::from_dense(&counts, Names::numbered("s", spots), Names::numbered("g", genes)).unwrap();
    let batches = Groups::from_labels((0..spots).map(|spot| if spot % 3 == 1 { "b" } else { "a" }));
    let signatures = DMatrix::from_fn(genes, types, |_, _| rng.random_range(-1.0..3.0_f64).max(0.0));
    let pass = Pass::with_phases(&counts, &batches, &signatures, family, phases).unwrap();
    let mut point = pass.point(0.0_f32);
    point.parts_mut().into_iter().for_each(|part| part.apply(|value| *value = rng.random_range(0.05..2.0)));
    point.dispersion.apply(|value| *value = 10_f32.powf(rng.random_range(-8.0..1.0)));
    (pass, point)
}

fn assert_close(found: &Point<f32>, expected: &Point<f64>) {
    for (found, expected) in found.parts().into_iter().zip(expected.parts()) {
        for (&found, &exact) in found.iter().zip(expected) {
            // Single precision, in sums whose terms cancel.
            let tolerance = 2e-4 * exact.abs() + 2e-5 * expected.amax();
            assert!((f64::from(found) - exact).abs() <= tolerance, "{found} against {exact}");
        }
    }
}

#[test]
fn the_fast_pass_matches_its_plain_twin_on_odd_sizes() {
    for shape in [[1, 1, 1], [2, 49, 3], [47, 5, 4], [73, 97, 5], [151, 143, 13]] {
        for (family, phases) in
            [(Family::NegativeBinomial, 1), (Family::NegativeBinomial, 3), (Family::GammaPoisson, 2)]
        {
            let (pass, point) = problem(shape, family, phases);
            let (total, gradient) = pass.plain(&point.map(f64::from));
            assert!((pass.log_likelihood(&point) / total - 1.0).abs() < 1e-5, "{shape:?} {family:?}");
            assert_close(&pass.gradient(&point), &gradient);
        }
    }
}

#[test]
fn the_plain_gradient_matches_finite_differences() {
    for (family, parts) in [(Family::NegativeBinomial, 5), (Family::GammaPoisson, 4)] {
        let (pass, point) = problem([5, 7, 3], family, 1);
        let mut point = point.map(f64::from);
        point.dispersion.add_scalar_mut(0.05);
        let gradient = pass.plain(&point).1;
        for part in 0..parts {
            let moved = |step: f64| {
                let mut moved = point.clone();
                moved.parts_mut()[part][3] += step;
                pass.plain(&moved).0
            };
            let expected = (moved(1e-6) - moved(-1e-6)) / 2e-6;
            assert!((gradient.parts()[part][3] - expected).abs() < 1e-5 * (1.0 + expected.abs()));
        }
    }
}

#[test]
fn a_rotation_settles_on_the_whole_gradient() {
    let (pass, point) = problem([151, 143, 5], Family::NegativeBinomial, 3);
    let mut rotation = Rotation::new(&pass);
    let last = (0..200).map(|_| rotation.gradient(&pass, &point)).reduce(|_, next| next).unwrap();
    assert_close(&last, &pass.plain(&point.map(f64::from)).1);
}

#[test]
fn threads_do_not_change_a_bit() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let (pass, point) = problem([400, 143, 5], Family::NegativeBinomial, 2);
            (pass.log_likelihood(&point), pass.gradient(&point))
        })
    };
    assert_eq!(on(1), on(3));
}
