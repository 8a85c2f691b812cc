//! Classical cell-type deconvolution solvers, from NNLS to RCTD.

pub mod lognormal;
pub mod rctd;
pub mod rna_sieve;
pub mod spatialdecon;
