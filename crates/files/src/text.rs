//! Turning a file into text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::{Error, Result};

/// The bytes read from a file at a time.
#[doc(hidden)]
pub const BUFFER_BYTES: usize = 1 << 16;

/// A reader of a file's bytes, which decompresses them if they start with gzip's magic number.
#[doc(hidden)]
pub fn open_bytes(path: &Path) -> Result<Box<dyn Read + Send>> {
    let failed = |cause| Error::read(path, cause);
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).map_err(failed)?);
    Ok(if file.fill_buf().map_err(failed)?.starts_with(&[0x1f, 0x8b]) {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

/// As [`open_bytes`], decoded to UTF-8 according to any byte-order mark.
#[doc(hidden)]
pub fn open_text(path: &Path) -> Result<Box<dyn Read + Send>> {
    let bytes = open_bytes(path)?;
    Ok(Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}
