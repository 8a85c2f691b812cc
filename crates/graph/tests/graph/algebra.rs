use cellmosaic_core::SparseMatrix;
use cellmosaic_graph::{Graph, Neighbours};
use nalgebra::{DMatrix, dmatrix};

use crate::{positions, uniform};

fn dense(matrix: &SparseMatrix) -> DMatrix<f32> {
    DMatrix::from_fn(matrix.rows(), matrix.cols(), |row, column| *matrix.get(row, column).unwrap_or(&0.0))
}

/// 0 ⇄ 1 → 2, and 3 alone.
fn example() -> Graph {
    Graph::from_edges(4, [(0, 1, 1.0), (1, 0, 1.5), (1, 2, 3.0), (1, 0, 0.5)]).unwrap()
}

fn edges(graph: &Graph) -> Vec<(usize, usize, f32)> {
    graph.edges().collect()
}

#[test]
fn directions_are_merged_or_matched() {
    assert_eq!(edges(&example().symmetric()), [(0, 1, 2.0), (1, 0, 2.0), (1, 2, 3.0), (2, 1, 3.0)]);
    assert_eq!(edges(&example().mutual()), [(0, 1, 1.0), (1, 0, 1.0)]);
    assert_eq!(
        edges(&example().within_hops(usize::MAX).unwrap()),
        [(0, 1, 1.0), (0, 2, 1.0), (1, 0, 1.0), (1, 2, 1.0)]
    );
    assert_eq!(example().components().codes(), [0, 0, 0, 1]);
    assert_eq!(example().shared_neighbours().weights(1), [2.0 / 3.0, 1.0 / 3.0]);
    let union = Graph::union(&[(1.0, &example()), (0.5, &example().transposed())]).unwrap();
    assert_eq!(edges(&union), [(0, 1, 2.0), (1, 0, 2.5), (1, 2, 3.0), (2, 1, 1.5)]);
}

#[test]
fn normalising_leaves_an_isolated_node_a_row_of_zeros() {
    let graph = example().symmetric();
    assert_eq!(
        graph.row_normalized().degrees().iter().map(|&sum| sum as f32).collect::<Vec<_>>(),
        [1.0, 1.0, 1.0, 0.0]
    );
    assert_eq!(dense(&graph.laplacian()), dmatrix![2., -2., 0., 0.; -2., 5., -3., 0.; 0., -3., 3., 0.; 0., 0., 0., 0.]);
    let (near, far) = (-(0.4_f32.sqrt()), -(0.6_f32.sqrt()));
    let expected = dmatrix![1., near, 0., 0.; near, 1., far, 0.; 0., far, 1., 0.; 0., 0., 0., 0.];
    assert!((dense(&graph.normalized_laplacian()) - expected).amax() < 1e-6);
    assert_eq!(graph.with_self_loops(2.0).unwrap().with_self_loops(0.0).unwrap(), graph);
}

#[test]
fn weights_follow_distance() {
    let neighbours = Neighbours::nearest(&positions(&dmatrix![0.0, 0.0; 0.0, 2.0]), None, 1).unwrap();
    assert_eq!(neighbours.gaussian(2.0).unwrap().weights(0), [(-0.5_f64).exp() as f32]);
    assert!(neighbours.weighted(|distance| -distance).is_err());
}

#[test]
fn graphs_come_back_from_petgraph_and_sprs() {
    assert_eq!(Graph::from_petgraph(&example().to_petgraph(), |&weight| weight).unwrap(), example());
    assert_eq!(Graph::from_matrix(&example().matrix().to_csc()).unwrap(), example());
    let undirected = petgraph::graph::UnGraph::<(), ()>::from_edges([(0, 1)]);
    assert_eq!(edges(&Graph::from_petgraph(&undirected, |()| 1.0).unwrap()), [(0, 1, 1.0), (1, 0, 1.0)]);
    assert!(Graph::from_edges(2, [(0, 2, 1.0)]).is_err());
    assert!(Graph::from_edges(2, [(0, 1, f32::NAN)]).is_err());
}

#[test]
fn short_and_long_rows_agree_with_dense_arithmetic() {
    for n_edges in [150, 4000] {
        let triples = uniform(n_edges, 3, 1).map(|value| (60.0 * value) as usize);
        let triples = || triples.row_iter().map(|edge| (edge[0], edge[1], edge[2] as f32));
        let (graph, mut expected) = (Graph::from_edges(60, triples()).unwrap(), DMatrix::zeros(60, 60));
        triples().for_each(|(node, other, weight)| expected[(node, other)] += weight);
        assert_eq!(dense(graph.matrix()), expected);
        assert_eq!(dense(graph.symmetric().matrix()), expected.sup(&expected.transpose()));
        let paths = &expected * &expected + &expected;
        let reached = paths.map_with_location(|node, other, paths| f32::from(node != other && paths > 0.0));
        assert_eq!(dense(graph.within_hops(2).unwrap().matrix()), reached);
    }
}
