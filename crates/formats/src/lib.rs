//! The file formats of spatial and single-cell data, one file or folder at a time. Most users reach it as
//! `cellmosaic::io`, which also brings a slide and its reference together.
//!
//! [`open`] gives a [`Dataset`], and [`inspect`] describes one. The `read_` and `write_` functions are for tables.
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
//! | Seurat, Bioconductor and spacexr objects in `.rds` | `rds`; pure Rust |
//! | SpatialData stores | `zarr` and `parquet` |
//! | Excel workbooks, wherever a table is read; the GeoMx workbook | `xlsx`; pure Rust |
//!
//! Nothing here prints: how a file was read, and what was left out, is returned as [notes](cellmosaic_core::Note).
//! Positions and labels are joined by name, never by order. Work is spread over the caller's rayon pool.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod column;
mod dataset;
mod format;
mod frame;
mod held;
mod histology;
mod inspect;
#[doc(hidden)]
pub mod layouts;
mod markers;
mod matrix;
mod measurements;
mod names;
mod not_signatures;
mod open;
mod opening;
mod options;
mod samples;
#[doc(hidden)]
pub mod signature;
mod sparse;
mod tables;
mod text;
#[cfg(feature = "hdf5")]
#[doc(hidden)]
pub mod tree;
#[doc(hidden)]
pub mod write;

use cellmosaic_files::{Error, Result};
pub use column::Column;
pub use dataset::{CellNumbers, Dataset, Keep, ReferenceOptions, SpotData, SpotOptions, gene_key, gene_lists, overlap};
pub use format::Format;
pub use frame::Frame;
pub use held::Held;
#[cfg(feature = "hdf5")]
#[doc(hidden)]
pub use histology::uns::read_histologies;
pub use inspect::{Summary, inspect};
#[doc(hidden)]
pub use layouts::file_name::sample_name;
pub use markers::read_markers;
pub use measurements::{Measurements, read_measurements};
pub use names::{align_table, make_unique};
pub use open::{open, open_knowing, open_with};
pub use options::{GenesIn, OpenOptions, Region};
pub use samples::{Slide, read_samples};
pub use sparse::stack_counts;
pub use tables::{SignatureTable, read_frame, read_gene_list, read_positions, read_signatures, read_table};
#[doc(inline)]
pub use write::table::{format_table, write_frame, write_labels, write_shares, write_table};
#[cfg(feature = "hdf5")]
#[doc(inline)]
pub use write::task::{write_matrix, write_reference, write_spots};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
