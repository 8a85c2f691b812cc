//! Detecting a file's format from its magic bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

/// The format that a file's first bytes indicate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signature {
    Hdf5,
    Zip,
    Workbook,
    Parquet,
    /// An R object or workspace. It is recognised by its name, since its first bytes are those of any compressed file.
    R,
    Other,
}

impl Signature {
    pub fn of(path: &Path) -> Result<Self> {
        cellmosaic_files::check_finished(path)?;
        let failed = |cause| Error::read(path, cause);
        let mut start = Vec::new();
        // Bytes taken from a pipe would be lost to the reader, and only text can come through one.
        if path.metadata().map_err(failed)?.is_file() {
            File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).map_err(failed)?;
        }
        Ok(match start.as_slice() {
            b"\x89HDF" => Self::Hdf5,
            b"PK\x03\x04" if name_of(path).ends_with(".xlsx") => Self::Workbook,
            b"PK\x03\x04" => Self::Zip,
            b"PAR1" if name_of(path).ends_with(".parquet") => Self::Parquet,
            _ if [".rds", ".rda", ".rdata", ".robj"]
                .iter()
                .any(|end| name_of(path).trim_end_matches(".gz").ends_with(end)) =>
            {
                Self::R
            }
            _ => Self::Other,
        })
    }
}

/// GEO gzips every file, and HDF5 and Parquet cannot be read as a stream.
pub(crate) fn refuse_gzipped(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    if path.is_file() && Signature::of(path)? == Signature::Other {
        // A damaged file gets its message from its reader.
        _ = cellmosaic_files::open_text(path)?.take(4).read_to_end(&mut start);
    }
    match start.as_slice() {
        b"\x89HDF" | b"PK\x03\x04" => {}
        b"PAR1" if name_of(path).contains(".parquet") => {}
        _ => return Ok(()),
    }
    Err(Error::unrecognised(path, "it is gzipped, which only text may be", "unzip it first, with gunzip"))
}

/// The last part of a path, in lower case.
pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
