use cellmosaic_core::{Error, Groups};
use cellmosaic_graph::{Lattice, Metric, Neighbours};
use nalgebra::{DMatrix, dmatrix};

use crate::{grid, on_threads, positions, uniform};

/// The other points that `is_eligible` admits, sorted by distance and index.
fn ranked(points: &DMatrix<f64>, from: usize, is_eligible: impl Fn(usize) -> bool) -> Vec<(f64, u32)> {
    let squared = |to: usize| points.column_iter().map(|axis| (axis[from] - axis[to]).powi(2)).sum::<f64>();
    let others = (0..points.nrows()).filter(|&to| to != from && is_eligible(to));
    let mut ranked: Vec<_> = others.map(|to| (squared(to), to as u32)).collect();
    ranked.sort_by(|first, second| first.partial_cmp(second).unwrap());
    ranked.into_iter().map(|(squared, to)| (squared.sqrt(), to)).collect()
}

fn listed(neighbours: &Neighbours, point: usize) -> Vec<(f64, u32)> {
    neighbours.distances(point).iter().copied().zip(neighbours.of(point).iter().copied()).collect()
}

/// Two large slides, one of three spots and one of a single spot.
fn slides(len: usize) -> Groups {
    Groups::from_labels((0..len).map(|spot| ["lone", "few", "few", "few"].get(spot).unwrap_or(&["a", "b"][spot % 2])))
}

#[test]
fn searches_in_space_match_a_full_sort_when_points_tie_and_coincide() {
    for (dimensions, levels) in [(2, 1e6), (2, 12.0), (2, 1.0), (3, 1e6), (3, 5.0)] {
        let points = uniform(400, dimensions, 1).map(|value| (value * levels).floor());
        let (slides, radius) = (slides(400), levels / 4.0);
        let nearest = Neighbours::nearest(&positions(&points), Some(&slides), 7).unwrap();
        let within = Neighbours::within(&positions(&points), Some(&slides), radius).unwrap();
        for point in 0..400 {
            let mut all = ranked(&points, point, |other| slides.codes()[other] == slides.codes()[point]);
            assert_eq!(listed(&nearest, point), all[..all.len().min(7)]);
            all.retain(|&(distance, _)| distance <= radius);
            assert_eq!(listed(&within, point), all);
        }
    }
}

#[test]
fn a_heap_of_coincident_points_is_searched_quickly_and_alike_on_any_threads() {
    let points = positions(&uniform(100_000, 2, 2).map(|value| if value < 0.95 { 0.5 } else { value }));
    let found = on_threads(3, || Neighbours::nearest(&points, None, 6).unwrap());
    assert_eq!(found, on_threads(1, || Neighbours::nearest(&points, None, 6).unwrap()));
}

#[test]
fn the_unit_of_length_does_not_matter() {
    let points = uniform(50, 2, 3);
    let graph = |scale: f64| Neighbours::nearest(&positions(&(&points * scale)), None, 4).unwrap().graph();
    assert_eq!(graph(1.0), graph(1e300));
    assert_eq!(graph(1.0), graph(1e-300));
}

#[test]
fn lattices_have_their_own_number_of_neighbours_and_do_not_reach_over_edges() {
    let cases = [
        (2, Lattice::Square, 4, 2),
        (2, Lattice::SquareWithDiagonals, 8, 3),
        (3, Lattice::Square, 6, 3),
        (3, Lattice::SquareWithDiagonals, 26, 7),
    ];
    for (dimensions, lattice, inner, corner) in cases {
        let points = grid(5, dimensions) * 8.0;
        let found = Neighbours::on_lattice(&positions(&points), None, lattice).unwrap();
        assert_eq!((found.of(points.nrows() / 2).len(), found.of(0).len()), (inner, corner), "{lattice:?}");
    }
}

#[test]
fn a_turned_visium_slide_in_whole_pixels_has_six_neighbours() {
    let mut points = grid(9, 2);
    for mut point in points.row_iter_mut() {
        let (x, y) = (point[0] + point[1] % 2.0 / 2.0, point[1] * 0.75_f64.sqrt());
        (point[0], point[1]) = ((137.0 * (0.8 * x - 0.6 * y)).round(), (137.0 * (0.6 * x + 0.8 * y)).round());
    }
    points[(80, 0)] = 1e5;
    let graph = Neighbours::on_lattice(&positions(&points), None, Lattice::Hexagonal).unwrap().graph();
    assert_eq!(graph.neighbours(40), [30, 31, 39, 41, 48, 49]);
    assert_eq!(graph.neighbours(0), [1, 9]);
    assert_eq!(graph.isolated(), [80]);
}

#[test]
fn one_spot_or_none_gives_a_graph_with_no_edges() {
    for len in [0, 1] {
        let points = DMatrix::zeros(len, 2);
        let searches = [
            Neighbours::nearest(&positions(&points), None, usize::MAX),
            Neighbours::on_lattice(&positions(&points), None, Lattice::Hexagonal),
            Neighbours::in_expression(&points, None, 3, Metric::Cosine),
        ];
        for graph in searches.map(|found| found.unwrap().graph()) {
            assert_eq!((graph.n_nodes(), graph.n_edges()), (len, 0));
        }
    }
}

#[test]
fn bad_requests_are_refused() {
    let points = positions(&grid(200, 2));
    assert!(matches!(Neighbours::nearest(&points, None, 0), Err(Error::Setting { .. })));
    assert!(matches!(Neighbours::nearest(&points, None, 1 << 20), Err(Error::TooLarge { .. })));
    assert!(matches!(Neighbours::within(&points, None, f64::NAN), Err(Error::Setting { .. })));
    assert!(matches!(Neighbours::nearest(&points, Some(&slides(5)), 3), Err(Error::Length { .. })));
    let error = Neighbours::in_expression(&dmatrix![1.0, 2.0; f64::NAN, 0.0], None, 1, Metric::Cosine).unwrap_err();
    assert!(error.to_string().contains("row \"1\", column \"0\" is NaN"), "{error}");
}

#[test]
fn searches_in_expression_match_a_full_sort() {
    let (points, slides) = (uniform(1200, 9, 4).map(|value| 1e9 + (value * 3.0).floor()), slides(1200));
    let own = Neighbours::in_expression(&points, Some(&slides), 5, Metric::Euclidean).unwrap();
    let across = Neighbours::across_samples(&points, &slides, 2, Metric::Euclidean).unwrap();
    for point in (0..1200).step_by(7) {
        let of_slide = |slide| ranked(&points, point, |other| slides.codes()[other] == slide);
        assert_eq!(listed(&own, point), Vec::from_iter(of_slide(slides.codes()[point]).into_iter().take(5)));
        let others = (0..4).filter(|&slide| slide != slides.codes()[point]);
        let mut expected: Vec<_> = others.flat_map(|slide| of_slide(slide).into_iter().take(2)).collect();
        expected.sort_by(|first, second| first.partial_cmp(second).unwrap());
        assert_eq!(listed(&across, point), expected);
    }
}

#[test]
fn a_large_search_with_many_twins_or_many_neighbours_matches_a_full_sort() {
    // Four in five points coincide, and the others are whole numbers, whose distances are exact.
    let points =
        uniform(5000, 3, 6).map_with_location(|row, _, value| f64::from(row % 5 == 0) * (value * 40.0).floor());
    for count in [1, 15, 60] {
        let found = Neighbours::in_expression(&points, None, count, Metric::Euclidean).unwrap();
        for point in (0..5000).step_by(187) {
            assert_eq!(listed(&found, point), ranked(&points, point, |_| true)[..count]);
        }
    }
}

#[test]
fn cosine_neighbours_ignore_length() {
    let points = dmatrix![1.0, 0.0; 50.0, 0.0; 0.6, 0.8; 0.0, 0.0];
    let found = Neighbours::in_expression(&points, None, 3, Metric::Cosine).unwrap();
    assert_eq!(found.of(0), [1, 2, 3]);
    assert!(found.distances(0).iter().zip([0.0, 0.4, 1.0]).all(|(found, expected)| (found - expected).abs() < 1e-15));
}

#[test]
fn neighbours_too_close_for_single_precision_are_still_ranked() {
    let mut points = uniform(300, 20, 5) * 1e-4;
    points.row_mut(0).fill(-1.0);
    let found = Neighbours::in_expression(&points, None, 4, Metric::Euclidean).unwrap();
    for point in 1..300 {
        let expected = Vec::from_iter(ranked(&points, point, |_| true).into_iter().take(4).map(|(_, other)| other));
        assert_eq!(found.of(point), expected);
    }
}
