//! The GATv2 layer.

use std::sync::Arc;

use cellmosaic_core::Stream;
use cellmosaic_graph::Graph;
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::{Device, Tensor};
use cellmosaic_train::{Activation, Dense, Values, burn, dropout_mask, glorot, host_op};

use crate::Topology;
use crate::attention::Attention;
use crate::rows::backward;

/// Multi-head graph attention (Brody, Alon and Yahav 2022). For each head, and j over node i and its neighbours,
///
/// > l = X W_l + b_l, r = X W_r + b_r, α_ij = softmax_j( aᵀ LeakyReLU₀.₂(l_j + r_i) ), out_i = Σ_j α_ij l_j.
///
/// The heads are concatenated, and then a bias is added and the activation is applied.
#[derive(Module, Debug)]
pub struct GatV2 {
    /// W_l and b_l, which transform the neighbour j into its message.
    pub source: Dense,
    /// W_r and b_r, which transform the attending node i.
    pub target: Dense,
    /// The attention vectors a, heads × width.
    pub attention: Param<Tensor<2>>,
    /// The bias of the heads × width outputs.
    pub bias: Param<Tensor<1>>,
    /// The activation function.
    #[module(skip)]
    pub activation: Activation,
    /// The dropout probability of the attention weights in training, at least 0 and below 1.
    pub dropout: f32,
}

impl GatV2 {
    /// A layer of `heads` heads, each of `[inputs, width]`, initialised as in torch-geometric and without dropout.
    pub fn new(
        [inputs, width]: [usize; 2],
        heads: usize,
        activation: Activation,
        stream: &mut Stream,
        device: &Device,
    ) -> Self {
        let [source, target] = [(); 2].map(|()| {
            let shape = [inputs, heads * width];
            Dense { weight: glorot(shape, stream, device), ..Dense::new(shape, Activation::Identity, stream, device) }
        });
        let bias = Param::from_tensor(Tensor::zeros([heads * width], device));
        Self { source, target, attention: glorot([heads, width], stream, device), bias, activation, dropout: 0.0 }
    }

    /// The outputs of each node, and the attention weights before dropout. Dropout is on if there is a `stream`.
    ///
    /// Panics unless `features` are nodes × inputs.
    #[track_caller]
    pub fn forward(
        &self,
        features: Tensor<2>,
        topology: &Topology,
        stream: Option<&mut Stream>,
    ) -> (Tensor<2>, AttentionWeights) {
        let (sources, targets) = (self.source.forward(features.clone()), self.target.forward(features));
        let ([heads, width], activation) = (self.attention.dims(), self.activation);
        let widths = [topology.width_of(&sources), topology.width_of(&targets), self.bias.dims()[0]];
        assert_eq!(widths, [heads * width; 3], "the widths of the parts of a GATv2 layer");
        let mask = stream.filter(|_| self.dropout != 0.0);
        let mask = mask.map(|stream| dropout_mask(topology.incoming.n_edges() * heads, self.dropout, stream));

        let mut weights = Arc::default();
        let inputs = [sources.into(), targets.into(), self.attention.val().into(), self.bias.val().into()];
        let output = host_op(inputs, [topology.n_nodes(), heads * width], |[sources, targets, vectors, bias]| {
            let attention = Attention { topology: topology.clone(), heads, width, sources, targets, vectors, mask };
            let (output, found) = attention.forward(&|rows| activation.apply(rows, &bias));
            let (output, found) = (Values::from(output), Arc::new(found));
            weights = Arc::clone(&found);
            (output.clone(), move |upstream: &[f32], _| {
                let [gradient, of_bias] = backward(activation, &output, upstream, heads * width);
                let [of_sources, of_targets, of_vectors] = attention.backward(&found, &gradient);
                [of_sources, of_targets, of_vectors, of_bias]
            })
        });
        (output, AttentionWeights { graph: topology.incoming.clone(), heads, weights })
    }
}

/// The attention weights α_ij of each node i over itself and its neighbours j. They sum to 1 for each node and head.
#[derive(Clone, Debug, PartialEq)]
pub struct AttentionWeights {
    graph: Graph,
    heads: usize,
    weights: Arc<Vec<f32>>,
}

impl AttentionWeights {
    /// The number of heads.
    pub fn n_heads(&self) -> usize {
        self.heads
    }

    /// Every `(node, neighbour, weight of each head)`, in order and with the self-loops.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, &[f32])> {
        let by_edge = self.weights.chunks_exact(self.heads);
        self.graph.edges().zip(by_edge).map(|((node, neighbour, _), heads)| (node, neighbour, heads))
    }
}
