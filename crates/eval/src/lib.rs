//! Simulators, pseudo-spots and metrics for judging cell-type deconvolution.

pub mod mixtures;
