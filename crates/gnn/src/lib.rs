//! Graph layers as [burn] modules: [`Dense`] (MLP), [`Gcn`], [`Sgc`] and multi-head [`GatV2`].
//!
//! Prepare a [`Graph`](cellmosaic_graph::Graph) once as a [`Topology`], and pass it to a layer or to a [`Stack`] of
//! them. Features are nodes × width. Messages are gathered, weighted and summed in one multi-threaded pass on the CPU,
//! so no array of size edges × width is stored. Outputs and gradients match those of torch-geometric.
//!
//! ```
//! use cellmosaic_core::Run;
//! use cellmosaic_gnn::{Architecture, Operator, Topology, burn::Tensor, cpu};
//! use cellmosaic_graph::Graph;
//!
//! let ring = Graph::from_edges(5, (0..5).map(|node| (node, (node + 1) % 5, 1.0)))?.symmetric();
//! let architecture = Architecture { operator: Operator::GatV2 { heads: 2, dropout: 0.0 }, ..Architecture::default() };
//! let network = architecture.init([3, 7], &mut Run::default().stream("weights", 0), &cpu())?;
//!
//! let features = Tensor::<2>::ones([5, 3], &cpu());
//! let (output, attention) = network.forward_with_attention(features, &Topology::new(&ring), None);
//! assert_eq!(output.dims(), [5, 7]);
//! // Nodes that are all alike attend equally to themselves and their two neighbours.
//! assert!(attention[0].edges().all(|(_, _, heads)| (heads[0] - 1.0 / 3.0).abs() < 1e-6));
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```
//!
//! `examples/classify_nodes.rs` trains each kind of layer as a node classifier.

mod attention;
mod convolution;
mod gat;
mod rows;
mod stack;
mod topology;

pub use cellmosaic_train::{Activation, Dense, burn, cpu, device, to_matrix, to_tensor};
pub use convolution::{Gcn, Sgc};
pub use gat::{AttentionWeights, GatV2};
pub use stack::{Architecture, Layer, Operator, Stack};
pub use topology::Topology;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
