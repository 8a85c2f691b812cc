//! Delimited text, as R, pandas and spreadsheets save it.

mod dialect;
mod escape;
mod keys;
mod line;
mod list;
mod number;
mod sheet;
mod totals;
#[cfg(feature = "xlsx")]
mod workbook;

use std::io::Read;
use std::path::Path;

pub(crate) use escape::escape;
pub(crate) use keys::{annotates_counts, annotates_signatures, names_genes, names_spots};
pub(crate) use list::List;
pub(crate) use number::{NumberReader, is_missing};
pub(crate) use sheet::{Headings, Sheet};
pub(crate) use totals::is_total;

use crate::Result;

#[cfg(feature = "xlsx")]
fn open_workbook(path: &Path, sheet: Option<&str>) -> Result<Box<dyn Read + Send>> {
    Ok(Box::new(std::io::Cursor::new(workbook::sheet_text(path, sheet)?)))
}

#[cfg(not(feature = "xlsx"))]
fn open_workbook(path: &Path, _: Option<&str>) -> Result<Box<dyn Read + Send>> {
    Err(crate::Error::NeedsFeature { path: path.into(), format: "Excel workbooks", feature: "xlsx" })
}

/// The sheets of a workbook; none for any other file.
#[cfg_attr(not(feature = "xlsx"), allow(unused_variables))]
pub(crate) fn sheet_names(path: &Path) -> Result<Vec<String>> {
    #[cfg(feature = "xlsx")]
    if crate::signature::Signature::of(path)? == crate::signature::Signature::Workbook {
        return workbook::sheet_names(path);
    }
    Ok(Vec::new())
}
