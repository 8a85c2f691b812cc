//! The choices that opening a file involves.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// Which way round a table of counts lies. It parses from `rows` or `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GenesIn {
    /// A row for each gene, as is usual in R.
    Rows,
    /// A column for each gene, as is usual in Python.
    Columns,
}

impl FromStr for GenesIn {
    type Err = cellmosaic_core::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "rows" => Ok(Self::Rows),
            "columns" => Ok(Self::Columns),
            _ => Err(Self::Err::Setting {
                name: "genes_in",
                value: format!("{text:?}"),
                expected: "rows or columns".into(),
            }),
        }
    }
}

impl fmt::Display for GenesIn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Rows { "rows" } else { "columns" })
    }
}

/// Choices that [`open`](crate::open) otherwise makes by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenOptions {
    /// The matrix: `X`, `layers/NAME` or `raw/X` in AnnData, a genome in an old 10x file, `raw` in a 10x folder, or
    /// a sheet of a workbook.
    pub matrix: Option<String>,
    /// The size of Visium HD bins in µm, if not 8.
    pub bin_size: Option<u32>,
    /// Which way round a table lies.
    pub genes_in: Option<GenesIn>,
    /// A table of positions, joined by name, in place of any that the data have.
    pub positions: Option<PathBuf>,
    /// A table of labels or other annotations, joined by name.
    pub annotations: Option<PathBuf>,
}
