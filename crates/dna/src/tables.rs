//! Tables of numbers in which some are missing.

use std::path::Path;

use cellmosaic_core::Table;
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_formats::{Column, Frame, read_frame};

use crate::error::InFile;
use crate::{Error, Result};

/// Reads a table with NaN for what is missing.
pub(crate) fn read_numbers(path: &Path) -> Result<Table> {
    numbers_of(&read_frame(path)?).in_file(path)
}

/// The columns of numbers, without those of words or totals.
pub(crate) fn numbers_of(frame: &Frame) -> Result<Table> {
    let holds_words = |column: &Column| {
        let words = column.labels().flatten().filter(|cell| cell.starts_with(char::is_alphabetic)).count();
        2 * words > column.labels().flatten().count()
    };
    let mut headings = Vec::new();
    let mut values = Vec::new();
    for (heading, column) in frame.columns() {
        match frame.numbers(heading) {
            _ if ["total", "sum"].contains(&heading.to_lowercase().as_str()) => {}
            Err(_) if holds_words(column) => {}
            numbers => {
                values.extend(numbers?);
                headings.push(heading);
            }
        }
    }
    if headings.is_empty() {
        return Err(Error::data("no column holds numbers", "give a table of numbers with a header"));
    }
    frame.rows().check_unique("row")?;
    Ok(Table::new(DMatrix::from_vec(frame.rows().len(), headings.len(), values), frame.rows(), headings)?)
}
