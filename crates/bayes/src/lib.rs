//! cell2location and other hierarchical count models for spatial deconvolution.
//!
//! | Job | Type |
//! |---|---|
//! | The abundance of each cell type in each spot, with its uncertainty | [`Cell2location`] |
//! | The same for GeoMx regions with negative probes | [`Cell2location::geomx`] |
//! | The same with a neural network inside the prior | [`Cell2location::fit_with_network`] |
//! | Proportions of RNA by maximum likelihood | [`Stereoscope`] |
//! | Signatures from a reference with batches or covariates | [`Regression`] |
//! | Which genes of a reference to keep | [`GeneFilter`] |
//! | Groups of co-located cell types | [`Colocation`] |
//!
//! A [`Reference`](cellmosaic_core::Reference) already holds the mean expression of each type, which needs no
//! regression.

mod cell2location;
mod colocation;
mod filter;
#[cfg(test)]
mod golden;
mod regression;
mod schedule;
mod stereoscope;
mod variational;

pub use cell2location::{Cell2location, Cell2locationExtras, Cell2locationPlatform, Density, Network};
pub use colocation::{Colocation, ColocationFit};
pub use filter::GeneFilter;
pub use regression::{Regression, RegressionFit};
pub use schedule::Schedule;
pub use stereoscope::{Stereoscope, StereoscopeExtras, StereoscopePlatform};
pub use variational::{Posterior, Variable};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
