//! Tables as CSV, and spots and references as .h5ad.

#[cfg(feature = "hdf5")]
pub mod anndata;
#[cfg(feature = "hdf5")]
pub mod histology;
pub(crate) mod table;
#[cfg(feature = "hdf5")]
pub mod task;
