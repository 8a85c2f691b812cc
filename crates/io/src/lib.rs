//! Reading spatial and single-cell data, and writing results.
//!
//! | To | Use |
//! |---|---|
//! | Read all that a fit needs, with gene names matched | [`load`] |
//! | Read a study too large to hold: its sheet, a sample of it, then each slide | [`read_samples`], [`sample_study`], [`load_with`] |
//! | Read one thing with the defaults | [`read_spots`], [`read_reference`], [`read_signatures`], [`read_table`], [`read_positions`], [`read_frame`], [`read_measurements`] |
//! | Look before reading, or choose columns | [`open`], which gives a [`Dataset`]; [`inspect`] |
//! | Write a table | [`write_table`], [`write_labels`] |
//! | Write .h5ad | `write_result`, `write_expression`, `write_spots`, `write_reference`, `write_matrix`, `write_sources` |
//! | Read those back | `read_result`, `read_sources` |
//! //! | Write any other file atomically | [`write_whole`] |
//! | Write several files, all or none | [`OutputFolder`] |
//!
//! ```
//! use cellmosaic_io::{Request, Source, load};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (counts, signatures) = (folder.path().join("counts.csv"), folder.path().join("signatures.csv"));
//! std::fs::write(&counts, ";AAACAAGT-1;AAACACCA-1\nCd3e;30;2\nMs4a1;10;41\n")?;
//! std::fs::write(&signatures, "gene,T,B\nCD3E,9.5,0\nMS4A1,0,12\n")?;
//!
//! let inputs = load(&Request::new(counts, Source::Signatures(signatures)))?;
//! assert_eq!(inputs.spots.names()[0], "AAACAAGT-1");
//! assert_eq!(inputs.spots.counts().genes(), inputs.sources.signatures().genes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Formats
//!
//! [`cellmosaic_formats`](cellmosaic_formats#formats) lists them, with the feature that each needs.
//!
//! Nothing here prints: how a file was read, and what was left out, is returned as [notes](cellmosaic_core::Note).
//! Positions and labels are joined by name, never by order. Work is spread over the caller's rayon pool.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
pub mod join;
mod load;
mod read;
mod request;
mod slides;
mod study;

pub use cellmosaic_files::{Error, OutputFolder, Result, check_finished, check_not_input, write_whole};
#[doc(hidden)]
pub use cellmosaic_formats::sample_name;
pub use cellmosaic_formats::{
    CellNumbers, Column, Dataset, Format, Frame, GenesIn, Held, Keep, Measurements, OpenOptions,
};
pub use cellmosaic_formats::{ReferenceOptions, Region, Slide, SpotData, SpotOptions, Summary, inspect};
pub use cellmosaic_formats::{align_table, format_table, gene_key, open, open_with, write_labels, write_table};
pub use cellmosaic_formats::{read_frame, read_gene_list, read_measurements, write_frame, write_shares};
pub use cellmosaic_formats::{read_markers, read_positions, read_samples, read_signatures};
#[cfg(feature = "hdf5")]
pub use cellmosaic_formats::{write_matrix, write_reference, write_spots};
#[cfg(feature = "hdf5")]
pub use cellmosaic_results::{
    ResultFile, SavedResult, read_result, write_expression, write_result, write_result_on_tissue,
};
#[cfg(feature = "hdf5")]
pub use cellmosaic_results::{read_sources, read_sources_record, write_sources};
pub use load::{Inputs, load, load_onto, load_with};
pub use read::{read_reference, read_spots, read_table};
pub use request::{Request, Source};
pub use study::{SampleSize, StudySample, sample_study};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
