//! The layouts that instruments and programs write.

#[cfg(feature = "hdf5")]
pub mod anndata;
mod companions;
pub(crate) mod file_name;
pub(crate) mod folder;
pub(crate) mod geojson;
mod geomx;
pub(crate) mod mtx;
mod outline;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod platforms;
#[cfg(feature = "rds")]
pub(crate) mod rds;
#[cfg(feature = "zarr")]
pub(crate) mod spatialdata;
pub(crate) mod table;
pub(crate) mod tenx;
#[cfg(feature = "hdf5")]
pub(crate) mod tenx_h5;
