//! The network of two graph convolutions that DSTG and GNNDeconvolver share.

use cellmosaic_core::Stream;
use cellmosaic_gnn::Topology;
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Activation, Dense, burn, linear};

use super::tensors::layer;

/// A graph's features, and its smoothing S = (1 − s) I + s Â.
pub(super) struct Nodes {
    /// S X, which no weight touches and so is made once.
    smoothed: Tensor<2>,
    /// Â and s, unless s is zero.
    edges: Option<(Topology, f32)>,
}

impl Nodes {
    /// Takes nodes × inputs `features`, and the share s that comes along the edges.
    pub(super) fn new(features: Tensor<2>, topology: &Topology, edge_share: f64) -> Self {
        let edges = (edge_share > 0.0).then(|| (topology.clone(), edge_share as f32));
        let nodes = Self { smoothed: features.clone(), edges };
        Self { smoothed: nodes.smooth(features), ..nodes }
    }

    /// Nodes that have no edges.
    pub(super) fn isolated(features: Tensor<2>) -> Self {
        Self { smoothed: features, edges: None }
    }

    fn smooth(&self, values: Tensor<2>) -> Tensor<2> {
        match &self.edges {
            None => values,
            Some((topology, 1.0)) => topology.propagate(values),
            Some((topology, share)) => topology.propagate(values.clone()) * *share + values * (1.0 - share),
        }
    }
}

/// S ReLU(S X W₀ + b₀) W₁ + b₁.
#[derive(Module, Debug)]
pub(super) struct Convolutions {
    hidden: Dense,
    output: Dense,
}

impl Convolutions {
    pub(super) fn new(nodes: &Nodes, width: usize, types: usize, stream: &mut Stream) -> Self {
        let hidden = layer([nodes.smoothed.dims()[1], width], Activation::Relu, stream);
        Self { hidden, output: layer([width, types], Activation::Identity, stream) }
    }

    /// The network with W₁ at zero, giving every node these `outputs`.
    pub(super) fn starting_at(mut self, outputs: &[f32]) -> Self {
        let zeros = self.output.weight.val().zeros_like();
        self.output.bias = Param::from_tensor(Tensor::from_floats(outputs, &zeros.device()));
        self.output.weight = Param::from_tensor(zeros);
        self
    }

    /// |W₀|² + |W₁|². Weight decay spares the biases, since shrinking those spoils the fit of an unfamiliar sample.
    pub(super) fn squared_weights(&self) -> Tensor<1> {
        self.hidden.weight.val().square().sum() + self.output.weight.val().square().sum()
    }

    /// The nodes × types outputs.
    pub(super) fn forward(&self, nodes: &Nodes) -> Tensor<2> {
        let hidden = self.hidden.forward(nodes.smoothed.clone());
        nodes.smooth(linear(hidden, self.output.weight.val())) + self.output.bias.val().unsqueeze()
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Run;
    use cellmosaic_core::nalgebra::{self, DMatrix, dmatrix};
    use cellmosaic_graph::Graph;
    use cellmosaic_train::testing::check_gradients;
    use cellmosaic_train::{cpu, to_matrix, to_tensor};

    use super::*;
    use crate::supervised::Loss;
    use crate::supervised::examples::Labels;

    fn path(edge_share: f64) -> (Nodes, Convolutions) {
        let graph = Graph::from_edges(4, [(0, 1, 1.0), (1, 2, 0.3)]).unwrap().symmetric();
        let nodes = Nodes::new(to_tensor(&features(), &cpu()), &Topology::new(&graph), edge_share);
        let draw = |index| Convolutions::new(&nodes, 6, 3, &mut Run::default().stream("weights", index));
        // A difference across the corner of a ReLU says nothing about the gradient.
        let is_clear = |network: &Convolutions| {
            to_matrix(linear(nodes.smoothed.clone(), network.hidden.weight.val())).amin() > 0.03
        };
        let network = (0..100).map(draw).find(is_clear).unwrap();
        (nodes, network)
    }

    fn features() -> DMatrix<f32> {
        DMatrix::from_fn(4, 5, |node, input| 2.0 * ((3 * node + 7 * input * input) as f32).sin())
    }

    #[test]
    fn the_outputs_are_those_of_the_formula() {
        let looped = dmatrix![1.0, 1.0, 0.0, 0.0; 1.0, 1.0, 0.3, 0.0; 0.0, 0.3, 1.0, 0.0; 0.0, 0.0, 0.0, 1.0_f32];
        let scales = DMatrix::from_diagonal(&looped.column_sum().map(|degree| degree.sqrt().recip()));
        for share in [0.0, 0.3, 1.0] {
            let (nodes, network) = path(share.into());
            let smoothing = &scales * &looped * &scales * share + DMatrix::identity(4, 4) * (1.0 - share);
            let hidden = (&smoothing * features() * to_matrix(network.hidden.weight.val())).map(|value| value.max(0.0));
            let expected = smoothing * hidden * to_matrix(network.output.weight.val());
            assert!((to_matrix(network.forward(&nodes)) - expected).amax() < 1e-5);
        }
    }

    #[test]
    fn the_gradient_of_every_loss_matches_finite_differences() {
        let labels = Labels { rows: vec![0, 2, 3], shares: dmatrix![0.2, 1.0, 0.0; 0.8, 0.0, 0.4; 0.0, 0.0, 0.6] };
        for loss in [Loss::CrossEntropy, Loss::SquaredError, Loss::Sparsemax] {
            for share in [0.0, 0.3, 1.0] {
                let (nodes, network) = path(share);
                let gap = check_gradients(&network, |network| loss.mean(network.forward(&nodes), &labels));
                // Central differences in single precision keep about three digits.
                assert!(gap < 0.01, "{loss:?} with an edge share of {share}: {gap}");
            }
        }
    }
}
