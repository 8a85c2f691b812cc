use cellmosaic_core::nalgebra::{DMatrix, dmatrix};
use cellmosaic_core::{Error, Names, Table};
use cellmosaic_eval::{Comparison, score};

fn table(values: DMatrix<f64>) -> Table {
    let (rows, columns) = (Names::numbered("s", values.nrows()), Names::numbered("t", values.ncols()));
    Table::new(values, rows, columns).unwrap()
}

/// Shuffled rows and columns, a type missing from each side, an empty spot, an unfitted spot and tied scores.
fn awkward_pair() -> (Table, Table) {
    let truth = dmatrix![3., 1., 0., 0.; 0., 2., 2., 0.; 1., 0., 4., 0.; 0., 0., 0., 0.; 0.05, 5., 0., 0.];
    let estimate = dmatrix![
        0.1, 0.2, 0.7, 0.; 0., 0.6, 0.3, 0.1; 0.5, 0.2, 0.3, 0.; 0., 0., 0., 0.; 0.25, 0.25, 0.25, 0.25; 1., 0., 0., 0.
    ];
    (
        Table::new(truth, ["s1", "s2", "s3", "s4", "s5"], ["A", "B", "C", "D"]).unwrap(),
        Table::new(estimate, ["s5", "s1", "s2", "s3", "s4", "s6"], ["C", "A", "B", "E"]).unwrap(),
    )
}

#[test]
fn scores_match_an_independent_python_scorer() {
    let (truth, estimate) = awkward_pair();
    let scores = score(&truth, &estimate).unwrap();
    let expected = [0.21682205322437767, 0.6724761363794832, 0.3959544546585653, 0.8000000000000002];
    for (found, expected) in [scores.rmse, scores.pearson, scores.jsd, scores.auprc].into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-12, "{found} against {expected}");
    }
}

#[test]
fn what_does_not_line_up_is_reported() {
    let (truth, estimate) = awkward_pair();
    let comparison = Comparison::new(&truth, &estimate).unwrap();
    assert_eq!(comparison.notes().len(), 4);
    for (note, name) in comparison.notes().iter().zip(["E", "D", "s4", "s3"]) {
        assert!(note.message.ends_with(&format!("1 ({name:?})")), "{note}");
    }
}

#[test]
fn distances_worked_by_hand() {
    let scores = score(&table(dmatrix![2.0, 0.0]), &table(dmatrix![0.5, 0.5])).unwrap();
    assert_eq!((scores.mse, scores.mae, scores.bray_curtis), (0.25, 0.5, 0.5));
    assert!((scores.cross_entropy - 2_f64.ln()).abs() < 1e-15);
    assert!((scores.js_divergence - 0.75 * (4.0_f64 / 3.0).ln()).abs() < 1e-15);

    let disjoint = score(&table(dmatrix![1.0, 0.0]), &table(dmatrix![0.0, 1.0])).unwrap();
    assert!((disjoint.jsd - 2_f64.ln().sqrt()).abs() < 1e-15);
    assert!(disjoint.cross_entropy.is_finite());
}

#[test]
fn a_subset_rescales_distances_only_and_skips_spots_without_its_types() {
    let truth = table(dmatrix![1.0, 3.0, 4.0; 0.0, 0.0, 1.0]);
    let estimate = table(dmatrix![0.25, 0.75, 0.0; 0.5, 0.0, 0.5]);
    let subset = Comparison::new(&truth, &estimate).unwrap().subset(&["t0", "t1"].into()).unwrap();
    assert_eq!(subset.by_spot().rows().len(), 1);
    assert_eq!((subset.scores().jsd, subset.scores().mae), (0.0, 0.25));
}

#[test]
fn presence_is_judged_on_the_truth_as_given() {
    let truth = table(dmatrix![0.05, 0.01; 0.2, 9.0]);
    let comparison = Comparison::new(&truth, &truth).unwrap();
    assert_eq!(comparison.by_type()[0].auprc, Some(1.0));
    assert_eq!(comparison.present_above(0.1).by_type()[0].auprc, Some(0.5));
}

#[test]
fn tables_that_cannot_be_compared_are_refused() {
    let (truth, estimate) = awkward_pair();
    assert!(matches!(score(&estimate, &truth), Err(Error::UnknownName { name, .. }) if name == "s6"));
    let other_types = Table::new(dmatrix![1.0], ["s0"], ["other"]).unwrap();
    assert!(matches!(score(&table(dmatrix![1.0]), &other_types), Err(Error::UnknownName { .. })));
    for bad in [-0.1, f64::NAN, f64::INFINITY] {
        assert!(matches!(score(&table(dmatrix![1.0]), &table(dmatrix![bad])), Err(Error::Value { .. })));
    }
    assert!(score(&table(dmatrix![1.0, 0.0]), &table(dmatrix![1.0, -1e-12])).is_ok());
}
