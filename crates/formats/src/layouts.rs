//! The layouts that instruments and programs write.

#[cfg(feature = "hdf5")]
pub mod anndata;
pub(crate) mod folder;
pub(crate) mod mtx;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod platforms;
#[cfg(feature = "rds")]
pub(crate) mod rds;
pub(crate) mod table;
#[cfg(feature = "hdf5")]
pub(crate) mod tenx_h5;
