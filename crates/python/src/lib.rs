//! `cellmosaic._core`: what the Python package calls. It converts arguments and results, and has no rule of its own.
#![cfg(feature = "extension")]

mod arguments;
mod findings;
mod help;
mod jobs;
mod results;
mod tree;
mod work;

#[pyo3::pymodule]
mod _core {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::findings::{Comparison, Niches, compare, niches};
    #[pymodule_export]
    use crate::help::{methods, settings};
    #[pymodule_export]
    use crate::jobs::{annotate, deconvolve, genorm, read, score, signatures, simulate};
    #[pymodule_export]
    use crate::results::Fit;

    #[pymodule_export]
    const VERSION: &str = cellmosaic::pipeline::VERSION;

    /// Runs the command line, and gives its exit code.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| cellmosaic_cli::main(arguments))
    }
}
