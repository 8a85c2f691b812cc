//! Poisson and negative binomial models of gene counts.

pub mod mixture;
pub mod technical;
pub mod typing;
