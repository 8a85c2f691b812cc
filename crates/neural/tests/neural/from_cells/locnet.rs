use cellmosaic_core::{Counts, Groups, Method, Names, Reference, Run, Signatures, Spots};
use cellmosaic_neural::LocNet;
use cellmosaic_solvers::LogNormal;

use super::{error_ratio, planted};

#[test]
fn planted_shares_are_recovered_at_any_depth() {
    let (slide, reference) = planted();
    for (hidden, signed) in [(vec![], false), (vec![], true), (vec![4], false), (vec![6, 3], true)] {
        let method = LocNet { hidden, signed, ..LocNet::default() };
        let fit = method.fit(slide.spots(), &reference, &Run::default()).unwrap();
        let ratio = error_ratio(slide.truth(), fit.proportions());
        assert!(ratio < 0.4 && fit.convergence.converged, "{method:?}: {ratio}");
        let totals = fit.extras.profiles.totals().component_div(&reference.signatures().totals());
        assert!(totals.iter().all(|ratio| (ratio - 1.0).abs() < 1e-4));
    }
}

#[test]
fn with_its_profiles_held_it_is_log_normal_regression() {
    let (slide, reference) = planted();
    let held = LocNet { profile_rate: 0.0, tolerance: 1e-6, ..LocNet::default() };
    let fit = held.fit(slide.spots(), &reference, &Run::default()).unwrap();
    assert!((fit.extras.profiles.values() - reference.signatures().values()).amax() < 1e-3);

    let counts = slide.spots().counts();
    let raised = Counts::from_dense(&counts.to_dense().add_scalar(1.0), counts.rows(), counts.genes()).unwrap();
    let regression = LogNormal { background: 1.0, ..LogNormal::default() };
    let expected = regression.fit(&Spots::new(raised), &reference, &Run::default()).unwrap();
    assert!((fit.proportions().values() - expected.proportions().values()).amax() < 0.01);
}

#[test]
fn mislabelled_reference_cells_lose_their_weight() {
    let (slide, clean) = planted();
    // A quarter of the second type's cells also stand under the first label.
    let cells = Vec::from_iter((0..160).chain(40..50).chain(40..50));
    let counts = clean.counts().to_dense().select_rows(&cells);
    let counts = Counts::from_dense(&counts, Names::numbered("cell", 180), clean.counts().genes()).unwrap();
    let labels = Groups::from_labels((0..180).map(|cell| clean.labels().label(cell % 160 * usize::from(cell < 160))));
    let muddled = Reference::new(counts, labels).unwrap();

    let learned = LocNet::default().fit(slide.spots(), &muddled, &Run::default()).unwrap().extras.profiles;
    let distance = |profiles: &Signatures| {
        let logs = |profiles: &Signatures| profiles.values().column(0).map(f64::ln_1p);
        (logs(profiles) - logs(clean.signatures())).norm()
    };
    assert!(
        distance(&learned) < 0.7 * distance(muddled.signatures()),
        "{} {}",
        distance(&learned),
        distance(muddled.signatures())
    );
}
