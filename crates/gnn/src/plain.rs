//! Message passing in plain tensor operations, which is what runs on a GPU.

use cellmosaic_graph::Graph;
use cellmosaic_train::burn::tensor::activation::leaky_relu;
use cellmosaic_train::burn::tensor::{Device, IndexingUpdateOp, Int, Tensor, TensorData};
use cellmosaic_train::{Values, tensor};

use crate::rows::LEAK;

/// The two ends of every edge, on a device.
struct Ends {
    n_nodes: usize,
    nodes: Tensor<1, Int>,
    neighbours: Tensor<1, Int>,
}

impl Ends {
    fn new(graph: &Graph, device: &Device) -> Self {
        let ends: (Vec<i32>, Vec<i32>) = graph.edges().map(|(node, other, _)| (node as i32, other as i32)).unzip();
        let upload = |ends| Tensor::from_data(TensorData::new(ends, [graph.n_edges()]), device);
        Self { n_nodes: graph.n_nodes(), nodes: upload(ends.0), neighbours: upload(ends.1) }
    }

    /// Each node's sum of the rows of its edges.
    fn sum(&self, by_edge: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::zeros([self.n_nodes, by_edge.dims()[1]], &by_edge.device());
        zeros.select_assign(0, self.nodes.clone(), by_edge, IndexingUpdateOp::Add)
    }
}

/// Each node's weighted sum of its neighbours' rows.
pub(crate) fn propagate(graph: &Graph, features: Tensor<2>) -> Tensor<2> {
    let device = features.device();
    let (ends, weights) = (Ends::new(graph, &device), graph.edges().map(|edge| edge.2).collect());
    ends.sum(features.select(0, ends.neighbours.clone()) * tensor(weights, [graph.n_edges(), 1], &device))
}

/// GATv2's weighted sums, and its edges × heads weights before the dropout `mask`.
pub(crate) fn attend(
    graph: &Graph,
    sources: Tensor<2>,
    targets: Tensor<2>,
    vectors: Tensor<2>,
    mask: Option<Vec<f32>>,
) -> (Tensor<2>, Vec<f32>) {
    let ([heads, width], edges, device) = (vectors.dims(), graph.n_edges(), sources.device());
    let ends = Ends::new(graph, &device);
    let messages = sources.select(0, ends.neighbours.clone()).reshape([edges, heads, width]);
    let pairs = messages.clone() + targets.select(0, ends.nodes.clone()).reshape([edges, heads, width]);
    let scores = (leaky_relu(pairs, LEAK.into()) * vectors.unsqueeze()).sum_dim(2).reshape([edges, heads]);

    let tops = tensor(highest(graph, &Values::of(scores.clone()), heads), [graph.n_nodes(), heads], &device);
    let powers = (scores - tops.select(0, ends.nodes.clone())).exp();
    let weights = powers.clone() / ends.sum(powers).select(0, ends.nodes.clone());
    let found = Values::of(weights.clone()).to_vec();
    let kept = mask.into_iter().fold(weights, |weights, mask| weights * tensor(mask, [edges, heads], &device));
    (ends.sum((messages * kept.unsqueeze_dim(2)).reshape([edges, heads * width])), found)
}

/// Nodes × heads: the highest score of each node's edges, which keeps the softmax from overflowing.
fn highest(graph: &Graph, scores: &[f32], heads: usize) -> Vec<f32> {
    let of_head = |node, head| graph.edge_range(node).map(|edge| scores[edge * heads + head]).fold(f32::MIN, f32::max);
    (0..graph.n_nodes() * heads).map(|index| of_head(index / heads, index % heads)).collect()
}
