//! The diagnostics point at planted faults.

use cellmosaic_numeric::roc_auc;

use super::*;

#[test]
fn intervals_and_presence_follow_the_truth() {
    let signatures = signatures();
    // Deep enough that one cell in fifteen stands clear of counting noise.
    let slide = mixtures(&signatures, 10_000.0, 6);
    let (fit, truth) = (fit(slide.spots(), &signatures), slide.truth().row_shares());
    let intervals = fit.composition.intervals.as_ref().unwrap();
    let (lower, upper, truth) = (intervals.lower.values(), intervals.upper.values(), truth.values());
    let present = Vec::from_iter((0..truth.len()).filter(|&entry| truth[entry] > 0.0));
    let covered = present.iter().filter(|&&entry| (lower[entry]..=upper[entry]).contains(&truth[entry])).count();
    assert!(covered as f64 > 0.85 * present.len() as f64);
    assert!((upper - lower).mean() < 0.25, "{}", (upper - lower).mean());
    let is_present = Vec::from_iter(truth.iter().map(|&share| share > 0.0));
    assert!(roc_auc(&is_present, fit.extras.presence.values().as_slice()).unwrap() > 0.98);
}

#[test]
fn a_missing_type_shows_in_the_unexplained_share_and_its_genes() {
    let signatures = signatures();
    let slide = mixtures(&signatures, 3000.0, 7);
    let rest = signatures.select_types(&[1, 2, 3, 4, 5]);
    let (whole, lacking) = (fit(slide.spots(), &signatures).extras, fit(slide.spots(), &rest).extras);
    let holds_it = Vec::from_iter(slide.truth().values().column(0).iter().map(|&cells| cells > 0.0));
    assert!(roc_auc(&holds_it, lacking.unexplained.values().as_slice()).unwrap() > 0.9);
    assert!(lacking.unexplained.values().mean() > 3.0 * whole.unexplained.values().mean());
    assert!(lacking.fit_score.values().mean() < whole.fit_score.values().mean());
    let gene = signatures.genes().position(&lacking.unexplained_genes.rows()[0]).unwrap();
    assert_eq!(signatures.values().row(gene).transpose().argmax().0, 0);
}

#[test]
fn twins_are_called_confusable_and_fail_the_self_test() {
    let mut values = signatures().values().clone();
    values.set_column(1, &values.column(0).into_owned());
    let twins = Signatures::new(values, signatures().genes(), signatures().types()).unwrap();
    let extras = fit(mixtures(&twins, 3000.0, 8).spots(), &twins).extras;
    assert_eq!(Vec::from_iter(extras.confusable_pairs.iter().map(|pair| &pair.types[..])), [&twins.types()[..2]]);
    let correlation = |index: usize| extras.self_test.get(&twins.types()[index], "pearson").unwrap();
    assert!(correlation(0) < 0.8 && correlation(2) > 0.9);
}
