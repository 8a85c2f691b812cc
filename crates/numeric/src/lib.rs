//! Small numerical algorithms that several cellmosaic crates use.

pub mod simd;
