//! A graph prepared for passing messages.

use std::ops::Range;
use std::sync::Arc;

use cellmosaic_core::{Result, large_zeros, setting};
use cellmosaic_graph::Graph;
use cellmosaic_numeric::rows::axpy;
use cellmosaic_train::burn::Tensor;
use cellmosaic_train::{Activation, RowTiles, Values, host_op};
use rayon::prelude::*;

use crate::rows::{backward, for_each_row};

/// A graph with self-loops, normalised and indexed both ways. Build it once; it is cheap to clone.
///
/// Each node receives messages from itself and from its [neighbours](Graph::neighbours), so an isolated node keeps its
/// own features. Convolutions use Â = D^−½ (A + I) D^−½, where A is the adjacency matrix and the diagonal matrix D
/// holds the row sums of A + I. Attention layers ignore the edge weights.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) incoming: Graph,
    pub(crate) outgoing: Graph,
    /// Where each edge of `outgoing` stands among those of `incoming`.
    pub(crate) twins: Arc<[usize]>,
}

impl Topology {
    /// Gives each node a self-loop of weight 1, in place of any it had.
    pub fn new(graph: &Graph) -> Self {
        Self::with_self_loops(graph, 1.0).expect("1 is a valid weight")
    }

    /// Gives each node a self-loop of this weight, in place of any it had.
    ///
    /// # Errors
    /// Unless `weight` is from 0.001 to 1000.
    pub fn with_self_loops(graph: &Graph, weight: f32) -> Result<Self> {
        setting::within("weight of a self-loop", weight, 0.001..=1000.0)?;
        let incoming = graph.with_self_loops(weight)?.normalized();
        let outgoing = incoming.transposed();
        let mut next: Vec<usize> = (0..graph.n_nodes()).map(|node| outgoing.edge_range(node).start).collect();
        let mut twins = vec![0; incoming.n_edges()];
        for (edge, (_, source, _)) in incoming.edges().enumerate() {
            twins[next[source]] = edge;
            next[source] += 1;
        }
        Ok(Self { incoming, outgoing, twins: twins.into() })
    }

    /// The normalised adjacency matrix Â.
    pub fn adjacency(&self) -> &Graph {
        &self.incoming
    }

    /// The number of nodes.
    pub fn n_nodes(&self) -> usize {
        self.incoming.n_nodes()
    }

    /// Â × `features`, with its gradient. Panics unless there is a row for each node.
    #[track_caller]
    #[doc(hidden)]
    pub fn propagate(&self, features: Tensor<2>) -> Tensor<2> {
        let (width, outgoing) = (self.width_of(&features), self.outgoing.clone());
        host_op([features.into()], [self.n_nodes(), width], |[features]| {
            let output = gather(&self.incoming, &features, width, &|_| ());
            (output.into(), move |upstream: &[f32], _| [gather(&outgoing, upstream, width, &|_| ())])
        })
    }

    /// activation(Â × `features` + `bias`).
    #[track_caller]
    pub(crate) fn convolve(&self, features: Tensor<2>, bias: Tensor<1>, activation: Activation) -> Tensor<2> {
        let (width, outgoing) = (self.width_of(&features), self.outgoing.clone());
        assert_eq!(bias.dims(), [width], "the length of a bias");
        host_op([features.into(), bias.into()], [self.n_nodes(), width], |[features, bias]| {
            let output = Values::from(gather(&self.incoming, &features, width, &|rows| activation.apply(rows, &bias)));
            (output.clone(), move |upstream: &[f32], _| {
                let [gradient, of_bias] = backward(activation, &output, upstream, width);
                [gather(&outgoing, &gradient, width, &|_| ()), of_bias]
            })
        })
    }

    #[track_caller]
    pub(crate) fn width_of(&self, features: &Tensor<2>) -> usize {
        let [rows, width] = features.dims();
        assert_eq!(rows, self.n_nodes(), "one row of features for each node");
        width
    }

    /// The edges into the nodes of `tile`.
    pub(crate) fn edges_of(&self, tile: &Range<usize>) -> Range<usize> {
        self.incoming.edge_range(tile.start).start..self.incoming.edge_range(tile.end - 1).end
    }
}

/// Each node's weighted sum of its neighbours' rows. `finish` gets each tile while it is still in the cache.
fn gather(graph: &Graph, rows: &[f32], width: usize, finish: &(dyn Fn(&mut [f32]) + Sync)) -> Vec<f32> {
    let mut sums = large_zeros(rows.len());
    RowTiles::new(graph.n_nodes()).of(&mut sums, width).for_each(|(tile, sums)| {
        for_each_row(
            tile,
            sums,
            #[inline(always)]
            |node, sum| {
                for (&source, &weight) in graph.neighbours(node).iter().zip(graph.weights(node)) {
                    axpy(sum, weight, &rows[source as usize * width..][..width]);
                }
            },
        );
        finish(sums);
    });
    sums
}
