//! Where a tree is kept.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

#[cfg(feature = "zarr")]
use super::zarr;
use super::{Store, hdf5};
use crate::Result;

/// A store that is in memory.
pub trait Tree: Send + Sync {
    fn store(&self) -> Box<dyn Store>;
}

impl fmt::Debug for dyn Tree {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store().path().fmt(formatter)
    }
}

/// How to open a store. Unlike an HDF5 handle, it can cross threads.
#[derive(Clone, Debug)]
pub enum Container {
    Hdf5(PathBuf),
    Held(Arc<dyn Tree>),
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
            Self::Held(tree) => tree.store(),
            Self::Hdf5(path) => Box::new(hdf5::Hdf5::open(path)?),
            #[cfg(feature = "zarr")]
            Self::Zarr(store) => Box::new(store.clone()),
        })
    }
}
