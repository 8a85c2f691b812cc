//! Choosing rows by their annotations.

use std::fmt;
use std::str::FromStr;

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::list;

use crate::{Error, Frame, Result};

/// A filter that keeps the rows whose `column` has `value`, ignoring letter case. If negated, it keeps the others.
///
/// Filters that keep values of the same column are combined with OR, and all others with AND. A filter parses from, and
/// prints as, `COLUMN=VALUE` or `COLUMN!=VALUE`.
///
/// ```
/// let keep: cellmosaic_formats::Keep = "assay=10x 3' v3".parse()?;
/// assert_eq!(keep.value, "10x 3' v3");
/// assert!("cell_type!=doublet".parse::<cellmosaic_formats::Keep>()?.is_negated);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Keep {
    /// The column to look in.
    pub column: String,
    /// The value to look for.
    pub value: String,
    /// Whether the rows with that value are the ones left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_negated: bool,
}

impl FromStr for Keep {
    type Err = cellmosaic_core::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "COLUMN=VALUE or COLUMN!=VALUE, such as tissue=lung".into();
        let malformed = Self::Err::Setting { name: "keep", value: format!("{text:?}"), expected };
        // Headings are matched without their punctuation, so `n>=5` would pass for `n=5`.
        let parts = text.split_once('=').filter(|(column, _)| !column.trim().ends_with(['<', '>', '~', '^']));
        let (column, value) = parts.map(|(column, value)| (column.trim(), value)).ok_or(malformed)?;
        let (column, is_negated) = column.strip_suffix('!').map_or((column, false), |column| (column.trim(), true));
        Ok(Self { column: column.into(), value: value.trim().into(), is_negated })
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}={}", self.column, if self.is_negated { "!" } else { "" }, self.value)
    }
}

/// The rows that pass the filters, in order.
pub(super) fn kept_rows(obs: &Frame, filters: &[Keep], notes: &mut Vec<Note>) -> Result<Vec<usize>> {
    let mut rows: Vec<usize> = (0..obs.rows.len()).collect();
    for (place, Keep { column: name, is_negated, .. }) in filters.iter().enumerate() {
        let is_alike = |keep: &&Keep| keep.column == *name && keep.is_negated == *is_negated;
        if filters[..place].iter().any(|earlier| is_alike(&earlier)) {
            continue;
        }
        let (column, before) = (obs.require(name)?, rows.len());
        let values: Vec<&str> = filters.iter().filter(is_alike).map(|keep| &*keep.value).collect();
        let has = |row, value: &str| column.label(row).is_some_and(|label| label.eq_ignore_ascii_case(value));
        let refuse =
            |cause: String, remedy: String| Error::invalid(&obs.path, format!("column {name:?}"), cause, remedy);
        for absent in values.iter().filter(|value| !(0..column.len()).any(|row| has(row, value))) {
            let present = list(&column.distinct(13));
            if !is_negated {
                return Err(refuse(format!("no row is {absent:?}"), format!("keep one of {present}")));
            }
            // One slide of a study may well lack what the others are rid of.
            let message = format!("no row of {name} is {absent:?}, only {present}");
            notes.push(Note::warning(NoteKind::NotUsed, message).in_file(&obs.path));
        }
        rows.retain(|&row| values.iter().any(|value| has(row, value)) != *is_negated);
        let condition = format!("is {}{}", if *is_negated { "not " } else { "" }, list(&values));
        if rows.is_empty() {
            return Err(refuse(
                format!("no row that passes the other filters {condition}"),
                "leave a filter out".into(),
            ));
        }
        let message = format!("rows kept where {name} {condition}: {} of {before}", rows.len());
        notes.push(Note::info(NoteKind::CellsLeftOut, message));
    }
    Ok(rows)
}
