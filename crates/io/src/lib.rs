//! Reading spatial and single-cell data, and writing results.
//!
//! | To | Use |
//! |---|---|
//! | Read all that a fit needs, with gene names matched | [`load`] |
//! | Read a study too large to hold: its sheet, a sample of it, then each slide | [`read_samples`], [`sample_study`], [`load_with`] |
//! | Read one thing with the defaults | [`read_spots`], [`read_reference`], [`read_signatures`], [`read_table`], [`read_positions`], [`read_frame`], [`read_measurements`] |
//! | Look before reading, or choose columns | [`open`], which gives a [`Dataset`]; [`inspect`] |
//! | Write a table | [`write_table`], [`write_labels`] |
//! | Write .h5ad | `write_result`, `write_spots`, `write_reference`, `write_matrix`, `write_sources` |
//! | Read those back | `read_result`, `read_sources` |
//! | Write any other file, whole or not at all | [`write_whole`] |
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
//! | Format | Feature |
//! |---|---|
//! | .h5ad of every version; 10x HDF5 | `hdf5`, on by default; pure Rust |
//! | AnnData Zarr 2 and 3, as a folder or zipped | `zarr`; pure Rust |
//! | 10x MTX; text tables, gzipped or not; CosMx, MERSCOPE, Slide-seq, GeoMx and SpatialCTD exports | |
//! | Visium and Xenium folders | `hdf5` if their matrix is only in HDF5 |
//! | Visium HD folders | `parquet`, which needs a C compiler |
//! | Excel workbooks, wherever a table is read; the GeoMx workbook | `xlsx`; pure Rust |
//!
//! Nothing here prints: what was chosen, joined or left out comes back as [notes](cellmosaic_core::Note).
//! Positions and labels are joined by name, never by order. Work is spread over the caller's rayon pool.

mod dataset;
mod error;
mod formats;
mod frame;
mod inspect;
mod join;
mod load;
mod matrix;
mod measurements;
mod names;
mod open;
mod samples;
mod sparse;
#[cfg(feature = "hdf5")]
mod store;
mod tables;
mod text;
mod write;

pub use dataset::{CellNumbers, Dataset, Keep, ReferenceOptions, SpotData, SpotOptions, gene_key};
pub use error::{Error, Result};
pub use formats::Format;
pub use frame::{Column, Frame};
pub use inspect::{Summary, inspect};
pub use load::{Inputs, Request, Source, load, load_with, read_reference, read_spots};
pub use load::{SampleSize, StudySample, sample_study};
pub use measurements::{Measurements, read_measurements};
pub use names::align_table;
pub use open::{GenesIn, OpenOptions, open, open_with};
pub use samples::{Slide, read_samples};
pub use tables::{read_frame, read_positions, read_signatures, read_table};
pub use write::{OutputFolder, check_not_input, format_table, write_labels, write_table, write_whole};
#[cfg(feature = "hdf5")]
pub use write::{ResultFile, SavedResult, read_result, write_matrix, write_reference, write_result, write_spots};
#[cfg(feature = "hdf5")]
pub use write::{read_sources, read_sources_record, write_sources};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
