//! Simulated mixtures.
