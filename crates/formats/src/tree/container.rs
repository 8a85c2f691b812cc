//! Where a tree is kept.

use std::path::PathBuf;

#[cfg(feature = "zarr")]
use super::zarr;
use super::{Store, hdf5};
use crate::Result;

/// How to open a store. Unlike an HDF5 handle, it can cross threads.
#[derive(Clone, Debug)]
pub enum Container {
    Hdf5(PathBuf),
    #[cfg(feature = "zarr")]
    Zarr(zarr::Zarr),
}

impl Container {
    #[cfg(feature = "zarr")]
    pub fn zarr(path: &std::path::Path) -> Result<Self> {
        zarr::Zarr::open(path).map(Self::Zarr)
    }

    pub fn open(&self) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Hdf5(path) => Box::new(hdf5::Hdf5::open(path)?),
            #[cfg(feature = "zarr")]
            Self::Zarr(store) => Box::new(store.clone()),
        })
    }
}
