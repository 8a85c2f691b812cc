//! Objects in memory that stand in for files.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cellmosaic_core::Table;

#[cfg(feature = "hdf5")]
use crate::tree::Tree;

/// In-memory objects, each registered under a virtual path. The readers apply the same rules to them as to files.
///
/// It is for bindings to other languages, and empty by default.
#[derive(Clone, Default)]
pub struct Held(BTreeMap<PathBuf, Arc<Object>>);

enum Object {
    #[cfg(feature = "hdf5")]
    AnnData(Arc<dyn Tree>),
    Table(Table),
}

#[doc(hidden)]
impl Held {
    #[cfg(feature = "hdf5")]
    pub fn add_anndata(&mut self, tree: Arc<dyn Tree>) {
        self.0.insert(tree.store().path().into(), Object::AnnData(tree).into());
    }

    pub fn add_table(&mut self, path: PathBuf, table: Table) {
        self.0.insert(path, Object::Table(table).into());
    }

    #[cfg(feature = "hdf5")]
    pub(crate) fn anndata(&self, path: &Path) -> Option<&Arc<dyn Tree>> {
        if let Object::AnnData(tree) = &**self.0.get(path)? { Some(tree) } else { None }
    }

    pub fn table(&self, path: &Path) -> Option<&Table> {
        match &**self.0.get(path)? {
            Object::Table(table) => Some(table),
            #[cfg(feature = "hdf5")]
            Object::AnnData(_) => None,
        }
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.0.keys().eq(other.0.keys())
            && self.0.values().zip(other.0.values()).all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}

impl Eq for Held {}

impl fmt::Debug for Held {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}
