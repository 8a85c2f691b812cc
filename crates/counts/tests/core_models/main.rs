//! The three distributions and the fused pass.

mod distributions;
mod pass;
