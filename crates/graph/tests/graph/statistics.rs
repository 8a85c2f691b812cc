use cellmosaic_core::{Groups, Names, Run, Table};
use cellmosaic_graph::{DistanceProfile, Enrichment, Graph, Neighbours, Statistic, autocorrelation};
use nalgebra::{DMatrix, dmatrix};

use crate::{grid, on_threads, positions, uniform};

fn table(values: DMatrix<f64>) -> Table {
    let (rows, columns) = values.shape();
    Table::new(values, Names::numbered("spot", rows), Names::numbered("column", columns)).unwrap()
}

#[test]
fn z_scores_are_exact_over_all_shuffles_of_a_weighted_directed_graph() {
    let graph = Neighbours::nearest(&positions(&uniform(6, 2, 1)), None, 2).unwrap().gaussian(0.3).unwrap();
    let shuffles = (0..720).flat_map(|mut code| {
        let mut left = vec![0.0, 0.1, 0.5, 1.0, 2.0, 9.0];
        (1..=6).rev().map(move |len| (left.remove(code % len), code /= len).0)
    });
    let found = autocorrelation(&graph, &table(DMatrix::from_iterator(6, 720, shuffles))).unwrap();
    for statistics in
        [Vec::from_iter(found.iter().map(|both| both.moran)), found.iter().map(|both| both.geary).collect()]
    {
        let mean = |of: fn(&Statistic) -> f64| statistics.iter().map(of).sum::<f64>() / 720.0;
        assert!(mean(|found| found.value - found.expected).abs() < 1e-12);
        assert!((mean(|found| found.z_score.powi(2)) - 1.0).abs() < 1e-10);
    }
}

#[test]
fn a_chessboard_is_as_unlike_as_can_be_and_a_constant_says_nothing() {
    let points = grid(6, 2);
    let graph = Neighbours::within(&positions(&points), None, 1.0).unwrap().graph();
    let values = DMatrix::from_fn(36, 2, |spot, column| [points.row(spot).sum() % 2.0, 0.1][column]);
    let found = autocorrelation(&graph, &table(values)).unwrap();
    assert_eq!((found[0].moran.value, found[0].geary.value), (-1.0, 70.0 / 36.0));
    assert!(found[0].moran.p_value > 0.999 && found[0].geary.z_score < -5.0);
    assert_eq!((found[1].moran.p_value, found[1].geary.value), (1.0, 1.0));
    let lone = autocorrelation(&Graph::from_edges(1, []).unwrap(), &table(dmatrix![3.0])).unwrap();
    assert_eq!(lone[0].geary.p_value, 1.0);
    assert!(autocorrelation(&graph, &table(DMatrix::from_element(36, 1, f64::NAN))).is_err());
}

#[test]
fn enrichment_is_judged_within_slides() {
    let ring = Graph::from_edges(40, (0..40).map(|node| (node, node / 20 * 20 + (node + 1) % 20, 1.0))).unwrap();
    let halves = Groups::from_labels((0..40).map(|node| if node < 20 { "a" } else { "b" }));
    let scores = |slides| Enrichment::default().scores(&ring, &halves, slides, &Run::default()).unwrap();
    let pooled = on_threads(3, || scores(None));
    assert_eq!(pooled, on_threads(1, || scores(None)));
    assert_eq!(*pooled.counts.values(), dmatrix![20.0, 0.0; 0.0, 20.0]);
    // 40 edges, each joining two of "a" with chance 20 · 19 / (40 · 39); the standard error is 0.05.
    assert!((pooled.expected.values()[0] - 380.0 / 39.0).abs() < 0.2 && pooled.z_scores.values()[0] > 5.0);
    assert_eq!(scores(Some(&halves)).z_scores.values().amax(), 0.0);
}

#[test]
fn the_distance_profile_counts_pairs_by_hand_and_skips_empty_spots() {
    let points = positions(&dmatrix![0.0, 0.0; 1.0, 0.0; 2.0, 0.0; 3.0, 0.0]);
    let compositions = table(dmatrix![2.0, 0.0; 1.0, 0.0; 0.0, 5.0; 0.0, 0.0]);
    let profile = DistanceProfile { bins: 3, reach: Some(3.0), ..DistanceProfile::default() };
    let bins = profile.measure(&points, None, &compositions, &Run::default()).unwrap();
    let apart = 2_f64.ln().sqrt();
    assert_eq!(
        Vec::from_iter(bins.iter().map(|bin| (bin.to, bin.pairs, bin.mean))),
        [(1.0, 4, apart / 2.0), (2.0, 2, apart)]
    );
}
