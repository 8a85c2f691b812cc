//! Choosing rows by their annotations.

use std::str::FromStr;

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::list;

use crate::{Error, Frame, Result};

/// Keeps the rows whose `column` has `value`, ignoring letter case.
///
/// Of several filters, those on one column are alternatives, and those on different columns must all hold.
///
/// ```
/// let keep: cellmosaic_formats::Keep = "assay=10x 3' v3".parse()?;
/// assert_eq!(keep.value, "10x 3' v3");
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Keep {
    /// The column to look in.
    pub column: String,
    /// The value to keep.
    pub value: String,
}

impl FromStr for Keep {
    type Err = cellmosaic_core::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "COLUMN=VALUE, such as tissue=lung".into();
        let malformed = Self::Err::Setting { name: "keep", value: format!("{text:?}"), expected };
        let (column, value) = text.split_once('=').ok_or(malformed)?;
        Ok(Self { column: column.trim().into(), value: value.trim().into() })
    }
}

/// The rows that pass the filters, in order.
pub(super) fn kept_rows(obs: &Frame, filters: &[Keep], notes: &mut Vec<Note>) -> Result<Vec<usize>> {
    let mut rows: Vec<usize> = (0..obs.rows.len()).collect();
    for (place, Keep { column: name, .. }) in filters.iter().enumerate() {
        if filters[..place].iter().any(|earlier| earlier.column == *name) {
            continue;
        }
        let (column, before) = (obs.require(name)?, rows.len());
        let values: Vec<&str> = filters.iter().filter(|keep| keep.column == *name).map(|keep| &*keep.value).collect();
        let has = |row, value: &str| column.label(row).is_some_and(|label| label.eq_ignore_ascii_case(value));
        let refuse =
            |cause: String, remedy: String| Error::invalid(&obs.path, format!("column {name:?}"), cause, remedy);
        if let Some(absent) = values.iter().find(|value| !(0..column.len()).any(|row| has(row, value))) {
            return Err(refuse(format!("no row is {absent:?}"), format!("keep one of {}", list(&column.distinct(13)))));
        }
        rows.retain(|&row| values.iter().any(|value| has(row, value)));
        if rows.is_empty() {
            let cause = format!("no row that passes the other filters is {}", list(&values));
            return Err(refuse(cause, "leave a filter out".into()));
        }
        notes.push(Note::info(
            NoteKind::CellsLeftOut,
            format!("rows kept where {name} is {}: {} of {before}", list(&values), rows.len()),
        ));
    }
    Ok(rows)
}
