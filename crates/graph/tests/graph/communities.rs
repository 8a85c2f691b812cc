use cellmosaic_core::Run;
use cellmosaic_graph::{Graph, Leiden, Metric, Neighbours};

use crate::{positions, uniform};

#[test]
fn planted_clusters_are_found() {
    let mut points = uniform(300, 10, 1);
    (0..300).for_each(|point| points[(point, point % 5)] += 1.5);
    let graph = Neighbours::in_expression(&points, None, 15, Metric::Euclidean).unwrap().graph().shared_neighbours();
    let found = Leiden::default().communities(&graph, &Run::default()).unwrap();
    assert_eq!(found.codes(), Vec::from_iter((0..300).map(|point| point % 5)));
}

#[test]
fn communities_are_connected_and_multiply_with_the_resolution() {
    let graph = Neighbours::nearest(&positions(&uniform(2000, 2, 2)), None, 6).unwrap().graph();
    let at = |resolution| Leiden { resolution, ..Leiden::default() }.communities(&graph, &Run::default()).unwrap();
    let found = at(1.0);
    let inside = graph.edges().filter(|&(from, to, _)| found.codes()[from] == found.codes()[to]);
    assert_eq!(Graph::from_edges(2000, inside).unwrap().components(), found);
    // Cutting a plane into some 30 patches loses a thirtieth to chance and a few per cent of the edges.
    assert!(Leiden::default().modularity(&graph, &found).unwrap() > 0.9);
    assert!(at(0.1).n_groups() < found.n_groups() && found.n_groups() < at(5.0).n_groups());
    assert_eq!(at(0.0), graph.components());
}

#[test]
fn isolated_nodes_stay_apart() {
    for len in [0, 3] {
        let found = Leiden::default().communities(&Graph::from_edges(len, []).unwrap(), &Run::default()).unwrap();
        assert_eq!(found.n_groups(), len);
    }
}
