//! Telling what a path holds, and opening it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cellmosaic_core::{Names, Note};

use crate::dataset::require_coordinates;
use crate::formats::folder::{Folder, name_of, place_tenx};
use crate::formats::{mtx, table};
use crate::tables::read_annotations;
use crate::{Dataset, Error, Format, Frame, Result};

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

/// Choices that [`open`] otherwise makes by itself.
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

/// Opens a file, or the folder that an instrument wrote. The [crate page](crate#formats) lists the formats.
///
/// Of an AnnData file's matrices, it takes the one that holds counts, or `X` if none does.
///
/// # Errors
/// If the path cannot be read, holds no matrix of genes, or needs a choice that [`open_with`] can make.
pub fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    open_with(path, &OpenOptions::default())
}

/// As [`open`], with some choices made.
///
/// # Errors
/// As for [`open`], and if something chosen is not there.
pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Dataset> {
    Request::new(options, &[])?.open(path.as_ref())
}

/// What the values will be used as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// `X` is passed over if another matrix holds the counts.
    Counts,
    /// `X`, whatever it holds.
    Description,
    /// As `Counts`, but a table may have gaps and keeps double precision.
    Measurements,
}

/// The options, with their tables read, and what else the caller knows.
pub(crate) struct Request<'a> {
    pub(crate) options: &'a OpenOptions,
    /// Lists of names, some of which are the genes of the other input.
    pub(crate) known_genes: &'a [Names],
    pub(crate) wanted: Wanted,
    pub(crate) positions: Option<Frame>,
    pub(crate) annotations: Option<Frame>,
    notes: Vec<Note>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(options: &'a OpenOptions, known_genes: &'a [Names]) -> Result<Self> {
        let mut notes = Vec::new();
        let mut read =
            |path: &Option<PathBuf>| path.as_ref().map(|path| read_annotations(path, &mut notes)).transpose();
        let (positions, annotations) = (read(&options.positions)?, read(&options.annotations)?);
        Ok(Self { options, known_genes, wanted: Wanted::Counts, positions, annotations, notes })
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Dataset> {
        let mut notes = self.notes.clone();
        let is_zarr = ["zarr.json", ".zgroup"].iter().any(|marker| path.join(marker).is_file());
        let mut dataset = if is_zarr {
            self.open_zarr(path)?
        } else if path.is_dir() {
            self.open_file(&Folder::list(path)?.find_matrix(self.options, &mut notes)?)?
        } else {
            self.open_file(path)?
        };
        dataset.notes.splice(..0, notes);
        let has_choice = matches!(dataset.format, Format::H5ad | Format::Zarr) || dataset.matrix_name != "counts";
        if let Some(wanted) = self.options.matrix.as_deref().filter(|_| !has_choice)
            && !matches!(wanted, "X" | "counts")
            && !(wanted == "raw" && dataset.path.to_string_lossy().contains("raw_"))
        {
            return Err(Error::choice(path, format!("it has no {wanted:?}"), &["counts"], "--matrix"));
        }
        if matches!(dataset.format, Format::TenxH5 | Format::TenxMtx) {
            place_tenx(&mut dataset, self.positions.is_none())?;
        }
        if let Some(table) = &self.annotations {
            dataset.annotate(table)?;
        }
        if let Some(table) = &self.positions {
            let coordinates = require_coordinates(table, &mut dataset.notes)?;
            dataset.place(table, &coordinates, true)?;
        }
        Ok(dataset)
    }

    fn open_file(&self, path: &Path) -> Result<Dataset> {
        let name = name_of(path);
        match Signature::of(path)? {
            Signature::Hdf5 => self.open_hdf5(path),
            Signature::Zip if name.ends_with(".zip") => self.open_zarr(path),
            _ if name.ends_with(".h5ad") || name.ends_with(".h5") => {
                Err(Error::damaged(path, "first bytes", "they are not those of HDF5"))
            }
            _ if name.trim_end_matches(".gz").ends_with(".mtx") => mtx::open(path),
            _ => table::open(path, self),
        }
    }

    #[cfg(feature = "hdf5")]
    fn open_hdf5(&self, path: &Path) -> Result<Dataset> {
        let container = crate::store::Container::Hdf5(path.into());
        let store = container.open()?;
        if store.has("obs")? || store.has("var")? {
            crate::formats::anndata::open(&container, &*store, Format::H5ad, self)
        } else {
            crate::formats::tenx_h5::open(&container, &*store, self.options.matrix.as_deref())
        }
    }

    #[cfg(not(feature = "hdf5"))]
    fn open_hdf5(&self, path: &Path) -> Result<Dataset> {
        Err(Error::NeedsFeature { path: path.into(), format: "HDF5", feature: "hdf5" })
    }

    #[cfg(feature = "zarr")]
    fn open_zarr(&self, path: &Path) -> Result<Dataset> {
        let container = crate::store::Container::zarr(path)?;
        crate::formats::anndata::open(&container, &*container.open()?, Format::Zarr, self)
    }

    #[cfg(not(feature = "zarr"))]
    fn open_zarr(&self, path: &Path) -> Result<Dataset> {
        Err(Error::NeedsFeature { path: path.into(), format: "Zarr", feature: "zarr" })
    }
}

/// What the first bytes of a file say that it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signature {
    Hdf5,
    Zip,
    Workbook,
    Parquet,
    Other,
}

impl Signature {
    pub(crate) fn of(path: &Path) -> Result<Self> {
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
            _ => Self::Other,
        })
    }
}
