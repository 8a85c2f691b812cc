//! Proteins and ranked dissimilarities.

use cellmosaic_core::{Names, Run, Table};
use cellmosaic_eval::{Comparison, RankedBrayCurtis, score_proteins};
use cellmosaic_numeric::stats::median;
use nalgebra::{DMatrix, dmatrix};
use rand::RngExt;

#[test]
fn proteins_are_joined_by_name_and_skip_what_is_missing() {
    let shares = dmatrix![0.1, 0.9; 0.2, 0.8; 0.3, 0.7; 0.0, 0.0; 0.9, 0.1; 0.5, 0.5];
    let shares = Table::new(shares, ["a", "b", "c", "unfitted", "unstained", "unmeasured"], ["T", "B"]).unwrap();
    let levels = dmatrix![100.0; 1.0; 10.0; 500.0; f64::NAN];
    let proteins = Table::new(levels, ["c", "a", "b", "unfitted", "unstained"], ["CD3"]).unwrap();
    let marker = |protein: &str, cell_type: &str| [(protein.to_owned(), Names::from([cell_type]))];

    let found = &score_proteins(&proteins, &shares, &marker("CD3", "T")).unwrap()[0];
    // The deviations are (−1, 0, 1) and (−36, −27, 63).
    assert!(found.spots == 3 && (found.pearson - 99.0 / f64::sqrt(2.0 * 5994.0)).abs() < 1e-12);
    assert!((found.spearman - 1.0).abs() < 1e-12);
    assert!(score_proteins(&proteins, &shares, &marker("CD3", "B")).unwrap()[0].spearman < -0.999);

    let message = |proteins: &Table, markers| score_proteins(proteins, &shares, markers).unwrap_err().to_string();
    let [no_protein, no_type, good] = [marker("CD20", "B"), marker("CD3", "NK"), marker("CD3", "T")];
    assert!(message(&proteins, &no_protein).contains("\"CD20\"") && message(&proteins, &no_type).contains("\"NK\""));
    assert!(message(&proteins.select_rows(&[0, 3, 4]), &good).contains("in 1 fitted spots"));
}

#[test]
fn the_ranked_curve_is_that_of_all_pairs() {
    // More spots than one tile, with ties, and one that was not fitted.
    let (run, len) = (Run::default(), 1101);
    let mut stream = run.stream("cells", 0);
    let cells = DMatrix::from_fn(len, 4, |spot, _| if spot == 0 { 0.0 } else { stream.random_range(1..6).into() });
    let cells = Table::new(cells, Names::numbered("spot", len), Names::numbered("type", 4)).unwrap();
    let shares = cells.row_shares().into_values().transpose();
    let sorted = |spot: usize| {
        let gap =
            |other: usize| shares.column(spot).zip_fold(&shares.column(other), 0.0, |sum, p, q| sum + (p - q).abs());
        let mut gaps: Vec<f64> = (1..len).filter(|&other| other != spot).map(|other| gap(other) / 2.0).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        gaps
    };
    let rows: Vec<Vec<f64>> = (1..len).map(sorted).collect();
    let curve = RankedBrayCurtis { ranks: 30, most_spots: len }.curve(&cells, &run).unwrap();
    assert_eq!(curve.len(), 30);
    for (rank, found) in curve.iter().enumerate() {
        // Single precision.
        assert!((found - median(&mut Vec::from_iter(rows.iter().map(|row| row[rank])))).abs() < 1e-6, "{rank}");
    }
    let sampled = RankedBrayCurtis { ranks: 30, most_spots: 200 }.curve(&cells, &run).unwrap();
    assert!((sampled[29] / curve[29] - 1.0).abs() < 0.1);
    assert!(RankedBrayCurtis::default().curve(&cells.select_rows(&[0, 1]), &run).is_err());
}

#[test]
fn errors_are_ranked_from_the_best_spot() {
    let table = |values| Table::new(values, ["a", "b", "c"], ["T", "B"]).unwrap();
    let (truth, estimate) =
        (table(dmatrix![1.0, 0.0; 1.0, 1.0; 0.0, 4.0]), table(dmatrix![0.0, 1.0; 0.5, 0.5; 1.0, 3.0]));
    assert_eq!(Comparison::new(&truth, &estimate).unwrap().ranked_bray_curtis(), [0.0, 0.25, 1.0]);
}
