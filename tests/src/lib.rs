//! Runs the Rust examples of the README and the manual as doctests. The other tests of the facade are in
//! `tests/library`, and those of the binary in `crates/cli/tests`, where cargo builds it for them.

#[cfg(doctest)]
#[doc = include_str!("../../docs/evaluation.md")]
mod evaluation {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
