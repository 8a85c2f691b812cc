//! What every reader and writer of cellmosaic shares: one [`Error`], text that may be gzipped, and outputs that appear
//! whole or not at all ([`write_whole`] for a file, [`OutputFolder`] for several).

mod error;
mod folder;
mod model;
mod text;
mod whole;

pub use error::{Error, InFile, Result, list, quote, unwound};
pub use folder::{Destination, OutputFolder, WRITING, start_writing};
pub use model::{read_model, write_model};
pub use text::{BUFFER_BYTES, open_text};
pub use whole::{check_not_input, write_whole};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
