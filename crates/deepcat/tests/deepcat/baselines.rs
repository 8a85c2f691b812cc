use cellmosaic_core::nalgebra::dmatrix;

use super::*;

#[test]
fn each_baseline_finds_planted_words_on_any_threads() {
    let (data, run) = (dataset(300), Run::default());
    let forest = Forest { trees: 30, ..Forest::default() };
    let linear =
        [Linear::default(), Linear::svm(), Linear::regional(48)].map(cellmosaic_deepcat::jobs::Baseline::Linear);
    for baseline in linear.into_iter().chain([cellmosaic_deepcat::jobs::Baseline::Forest(forest)]) {
        let predict = || baseline.predict(&data, &data.part(Part::Test).sequences, &run).unwrap();
        let predictions = on_threads(1, predict);
        assert!(test_roc_auc(&data, &predictions) > 0.9, "{baseline:?}");
        assert_eq!(predictions, on_threads(3, predict));
    }
}

#[test]
fn logistic_regression_reaches_its_optimum() {
    // Only the count of A varies with that of C, so each standardised feature is ±1, and at the optimum the margin m
    // of the 8 sequences, 6 of them right, solves m / 2 = cost · (6 σ(−m) − 2 σ(m)).
    let ids = Names::numbered("s", 9);
    let sequences = Sequences::new(ids.iter().zip(["A", "A", "A", "A", "C", "C", "C", "C", "A"])).unwrap();
    let labels =
        Labels::new(Table::new(dmatrix![1.0; 1.0; 1.0; 0.0; 1.0; 0.0; 0.0; 0.0; 1.0], &ids, ["task"]).unwrap())
            .unwrap();
    let split = Split::new(&ids, [vec![Part::Train; 8], vec![Part::Valid]].concat()).unwrap();
    let linear = Linear { kmers: vec![Kmers { length: 1, ..Kmers::default() }], cost: Some(0.5), ..Linear::default() };
    let chance = linear
        .predict(&Dataset::new(&sequences, &labels, &split).unwrap(), &sequences, &Run::default())
        .unwrap()
        .values()[0];
    let margin = (chance / (1.0 - chance)).ln();
    assert!((margin / 2.0 - 0.5 * (6.0 * (1.0 - chance) - 2.0 * chance)).abs() < 0.01, "{margin}");
}

#[test]
fn scores_leave_out_tasks_with_one_class_and_pair_their_resamples() {
    let table = |values| Table::new(values, ["a", "b", "c", "d"], ["varies", "never"]).unwrap();
    let labels = Labels::new(table(dmatrix![1.0, 0.0; 0.0, 0.0; 1.0, 0.0; 0.0, 0.0])).unwrap();
    let (predictions, run) = (table(dmatrix![0.9, 0.1; 0.8, 0.2; 0.7, 0.3; 0.1, 0.4]), Run::default());
    let scores = Scores::new(&labels, &predictions.select_rows(&[3, 2, 1, 0]), &run).unwrap();
    let values =
        [scores.mean.roc_auc, scores.mean.average_precision, scores.mean.pr_trapezoid].map(|area| area.unwrap().value);
    assert!(
        values.iter().zip([0.75, 5.0 / 6.0, 19.0 / 24.0]).all(|(found, expected)| (found - expected).abs() < 1e-12)
    );
    assert_eq!((scores.tasks[1].areas.roc_auc, scores.prevalence), (None, Some(0.5)));
    assert!(scores.mean.roc_auc.is_some_and(|area| area.low < 0.75 && area.high == 1.0));
    let nothing = Scores::difference(&labels, &predictions, &predictions, &run).unwrap().mean.roc_auc;
    assert_eq!(nothing, Some(Ranged { value: 0.0, low: 0.0, high: 0.0 }));
}

#[test]
fn tasks_with_one_cause_are_grouped_and_merge_first() {
    let profiles = TaskProfiles::from_labels(&dataset(100));
    assert_eq!(profiles.groups(2, &Run::default()).unwrap(), [0, 1, 0]);
    let merges = profiles.dendrogram().merges().to_vec();
    assert_eq!([merges[0].nodes, merges[1].nodes], [[0, 2], [3, 1]]);
    assert!(merges[0].distance < 1e-9 && merges[1].distance > 0.7);
}
