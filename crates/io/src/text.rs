//! Delimited text, as R, pandas and spreadsheets save it.

mod dialect;
mod escape;
mod keys;
mod number;
mod sheet;
#[cfg(feature = "xlsx")]
mod workbook;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

pub(crate) use escape::escape;
pub(crate) use keys::{names_genes, names_spots};
pub(crate) use number::{NumberReader, is_missing};
pub(crate) use sheet::{Headings, Sheet};

use crate::{Error, Result};

pub(crate) const BUFFER_BYTES: usize = 1 << 16;

/// The text of a file as UTF-8, unzipped if it starts as gzip does and decoded as its byte-order mark says.
pub(crate) fn open_text(path: &Path) -> Result<Box<dyn Read + Send>> {
    let failed = |cause| Error::read(path, cause);
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).map_err(failed)?);
    let bytes: Box<dyn Read + Send> = if file.fill_buf().map_err(failed)?.starts_with(&[0x1f, 0x8b]) {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

#[cfg(feature = "xlsx")]
fn open_workbook(path: &Path, sheet: Option<&str>) -> Result<Box<dyn Read + Send>> {
    Ok(Box::new(std::io::Cursor::new(workbook::sheet_text(path, sheet)?)))
}

#[cfg(not(feature = "xlsx"))]
fn open_workbook(path: &Path, _: Option<&str>) -> Result<Box<dyn Read + Send>> {
    Err(Error::NeedsFeature { path: path.into(), format: "Excel workbooks", feature: "xlsx" })
}

/// The sheets of a workbook; none for any other file.
#[cfg_attr(not(feature = "xlsx"), allow(unused_variables))]
pub(crate) fn sheet_names(path: &Path) -> Result<Vec<String>> {
    #[cfg(feature = "xlsx")]
    if crate::open::Signature::of(path)? == crate::open::Signature::Workbook {
        return workbook::sheet_names(path);
    }
    Ok(Vec::new())
}
