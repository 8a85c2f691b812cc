//! Spatial and expression graphs, communities and spatial statistics.
//!
//! | To | Use |
//! |---|---|
//! | Find neighbours in space | [`Neighbours::nearest`], [`within`](Neighbours::within), [`on_lattice`](Neighbours::on_lattice) |
//! | Find neighbours in expression | [`Neighbours::in_expression`], [`across_samples`](Neighbours::across_samples) |
//! | Weight, join, widen or normalise a graph | [`Graph`], which converts to and from sprs and petgraph |
//! | Smooth over a whole slide | [`GaussianKernel`] |
//! | Cluster | [`Leiden`] |
//! //! | Compute spatial statistics | [`autocorrelation`], [`Enrichment`], [`DistanceProfile`] |
//!
//! Spots of different slides are never neighbours in space, and no result depends on the number of threads.
//!
//! ```
//! use cellmosaic_core::{Names, Positions, nalgebra::DMatrix};
//! use cellmosaic_graph::{Lattice, Neighbours};
//!
//! let grid = DMatrix::from_fn(25, 2, |spot, axis| [spot % 5, spot / 5][axis] as f64);
//! let positions = Positions::new(grid, Names::numbered("spot", 25))?;
//! let graph = Neighbours::on_lattice(&positions, None, Lattice::Square)?.graph();
//! assert_eq!(graph.neighbours(12), [7, 11, 13, 17]);
//! assert_eq!(graph.within_hops(2)?.neighbours(12).len(), 12);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod algebra;
mod best;
mod collectors;
mod communities;
mod expression;
mod graph;
mod kernel;
mod neighbours;
mod spatial;
mod statistics;
mod tree;

pub use communities::Leiden;
pub use expression::Metric;
pub use graph::Graph;
pub use kernel::GaussianKernel;
pub use neighbours::Neighbours;
pub use petgraph;
pub use spatial::{Lattice, Neighbourhood};
pub use statistics::{
    Autocorrelation, DistanceBin, DistanceProfile, Enrichment, EnrichmentScores, Statistic, autocorrelation,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
