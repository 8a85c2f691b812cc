//! The options for opening a file.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::Held;

/// The orientation of a table of counts. It parses from `rows` or `columns`.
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

/// A rectangle, edges included, in the units of the positions. It parses from, and prints as, `X0,Y0,X1,Y1`.
///
/// ```
/// let region: cellmosaic_formats::Region = "0,100,2500,1800.5".parse()?;
/// assert_eq!(region, cellmosaic_formats::Region::new([0.0, 100.0], [2500.0, 1800.5])?);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Region {
    least: [f64; 2],
    most: [f64; 2],
}

/// No corner is NaN.
impl Eq for Region {}

impl Region {
    /// The rectangle whose minimum `[x, y]` is `least` and whose maximum is `most`.
    ///
    /// # Errors
    /// If a coordinate of `least` is not below the same coordinate of `most`.
    pub fn new(least: [f64; 2], most: [f64; 2]) -> cellmosaic_core::Result<Self> {
        let region = Self { least, most };
        if least[0] < most[0] && least[1] < most[1] { Ok(region) } else { Err(Self::malformed(region.to_string())) }
    }

    fn malformed(value: String) -> cellmosaic_core::Error {
        let expected = "X0,Y0,X1,Y1 with X0 under X1 and Y0 under Y1".into();
        cellmosaic_core::Error::Setting { name: "region", value, expected }
    }

    pub(crate) fn holds(&self, point: [f64; 2]) -> bool {
        (0..2).all(|axis| (self.least[axis]..=self.most[axis]).contains(&point[axis]))
    }
}

impl FromStr for Region {
    type Err = cellmosaic_core::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<f64>>>().as_deref() {
            Some(&[x0, y0, x1, y1]) => Self::new([x0, y0], [x1, y1]),
            _ => Err(Self::malformed(format!("{text:?}"))),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{},{},{},{}", self.least[0], self.least[1], self.most[0], self.most[1])
    }
}

impl From<Region> for String {
    fn from(region: Region) -> Self {
        region.to_string()
    }
}

impl TryFrom<String> for Region {
    type Error = cellmosaic_core::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Options that override what [`open`](crate::open) detects or assumes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenOptions {
    /// The matrix: `X`, `layers/NAME` or `raw/X` in AnnData, one of several genomes, a table of a SpatialData store,
    /// `raw` in a 10x folder, or a sheet of a workbook.
    pub matrix: Option<String>,
    /// The size of Visium HD bins in µm: any multiple of a size that is stored. The default is 8.
    pub bin_size: Option<u32>,
    /// The region to crop the slide to.
    pub region: Option<Region>,
    /// Whether the genes of a table are in its rows or its columns.
    pub genes_in: Option<GenesIn>,
    /// A table of positions, joined by name, in place of any that the data have.
    pub positions: Option<PathBuf>,
    /// A table of labels or other annotations, joined by name.
    pub annotations: Option<PathBuf>,
    /// Objects in memory that stand in for files.
    pub held: Held,
}
