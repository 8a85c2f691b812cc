//! The .h5ad files that cellmosaic stores and opens again: a result ([`write_result`], [`read_result`]), and the
//! signatures and cells of a prepared study ([`write_sources`], [`read_sources`]).

mod read;
mod sources;
mod write;

pub use read::{SavedResult, read_proportions, read_result};
pub use sources::{read_sources, read_sources_record, write_sources};
pub use write::{ResultFile, write_expression, write_result, write_result_on_tissue};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
