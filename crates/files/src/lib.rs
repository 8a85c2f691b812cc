//! What all readers and writers of cellmosaic use: one [`Error`], text that may be gzipped, and atomic output
//! ([`write_whole`] for one file, [`OutputFolder`] for several).

mod destination;
mod error;
mod folder;
mod list;
mod model;
mod single;
mod staging;
mod text;
mod turn;
mod whole;

pub use destination::Destination;
pub use error::{Error, InFile, Result, list, quote, unwound};
pub use folder::OutputFolder;
pub use model::{read_model, write_model};
pub use single::OutputFile;
pub use staging::{WRITING, start_writing};
pub use text::{BUFFER_BYTES, open_bytes, open_text};
pub use turn::check_finished;
pub use whole::{check_not_input, write_whole};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
