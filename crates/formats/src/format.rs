//! The kinds of file and folder that are read.

use std::fmt;

/// The kind of file or folder that a [`Dataset`](crate::Dataset) came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// AnnData in HDF5.
    H5ad,
    /// AnnData in Zarr.
    Zarr,
    /// An R object of Seurat, Bioconductor or spacexr.
    Rds,
    /// A 10x matrix in HDF5.
    #[serde(rename = "10x_h5")]
    TenxH5,
    /// A 10x matrix in Matrix Market form.
    #[serde(rename = "10x_mtx")]
    TenxMtx,
    /// Space Ranger's output for Visium.
    Visium,
    /// Space Ranger's output for Visium HD.
    VisiumHd,
    /// A Xenium output bundle.
    Xenium,
    /// CosMx flat files.
    Cosmx,
    /// MERSCOPE's tables of cells.
    Merscope,
    /// Slide-seq's tables of beads.
    Slideseq,
    /// A GeoMx export.
    Geomx,
    /// A sample of the SpatialCTD benchmark.
    Spatialctd,
    /// A table of a SpatialData store.
    #[serde(rename = "spatialdata")]
    SpatialData,
    /// Any other delimited table.
    Table,
}

impl Format {
    /// Whether y increases downwards, as it does in an image and by scverse's convention.
    pub fn y_points_down(self) -> bool {
        !matches!(self, Self::Cosmx | Self::Spatialctd | Self::Slideseq | Self::Table)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::H5ad => "AnnData (.h5ad)",
            Self::Zarr => "AnnData (Zarr)",
            Self::Rds => "R object (.rds)",
            Self::TenxH5 => "10x HDF5",
            Self::TenxMtx => "10x MTX",
            Self::Visium => "Visium",
            Self::VisiumHd => "Visium HD",
            Self::Xenium => "Xenium",
            Self::Cosmx => "CosMx",
            Self::Merscope => "MERSCOPE",
            Self::Slideseq => "Slide-seq",
            Self::Geomx => "GeoMx",
            Self::Spatialctd => "SpatialCTD",
            Self::SpatialData => "SpatialData",
            Self::Table => "table",
        })
    }
}
