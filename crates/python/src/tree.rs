//! An AnnData object as the tree that its file would be, so that the readers' rules apply to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cellmosaic::io::{Error, Result};
use cellmosaic_formats::tree::{Array, Field, Kind, Node, Numbers, Store, Tree};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The values of a list that are fetched at once: enough to make the wait for the GIL rare.
const VALUES_AT_ONCE: usize = 1 << 18;

#[derive(FromPyObject)]
enum Attribute {
    Texts(Vec<String>),
    Sizes(Vec<usize>),
}

#[derive(FromPyObject)]
struct Leaf {
    /// `text`, `bool`, or the NumPy type that `read` gives.
    kind: String,
    shape: Vec<usize>,
    /// Takes the first row and the end, and gives those rows, flat.
    read: Py<PyAny>,
}

/// What `cellmosaic._tree` makes.
#[derive(FromPyObject)]
pub(crate) struct Nodes {
    path: PathBuf,
    groups: BTreeMap<String, BTreeMap<String, Attribute>>,
    arrays: BTreeMap<String, Leaf>,
}

#[derive(Clone)]
pub(crate) struct InMemory(pub(crate) Arc<Nodes>);

impl InMemory {
    fn read<T>(
        &self,
        name: &str,
        rows: Option<Range<usize>>,
        take: impl FnOnce(&str, &Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<T> {
        let failed =
            |cause: String| Error::invalid(self.path(), name, cause, "give an AnnData that can be written to a file");
        let leaf = self.0.arrays.get(name).ok_or_else(|| failed("it is missing".into()))?;
        let rows = rows.unwrap_or(0..leaf.shape[0]);
        let read = Python::try_attach(|py| take(&leaf.kind, leaf.read.call1(py, (rows.start, rows.end))?.bind(py)));
        read.unwrap_or_else(|| Err(PyRuntimeError::new_err("Python has ended"))).map_err(|error| {
            match Python::try_attach(|_| error.to_string()) {
                Some(cause) => failed(cause),
                None => Error::Cancelled,
            }
        })
    }
}

pub(crate) fn to_vec<T: Element>(array: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
    PyBuffer::<T>::get(array)?.to_vec(array.py())
}

impl Tree for InMemory {
    fn store(&self) -> Box<dyn Store> {
        Box::new(self.clone())
    }
}

impl Store for InMemory {
    fn path(&self) -> &Path {
        &self.0.path
    }

    fn node(&self, name: &str) -> Result<Node> {
        let Some(Leaf { kind, shape, .. }) = self.0.arrays.get(name) else {
            return Ok(if self.0.groups.contains_key(name) { Node::Group } else { Node::Absent });
        };
        let kind = match kind.as_str() {
            "text" => Kind::Text,
            "bool" => Kind::Bool,
            "other" => Kind::Other,
            _ => Kind::Number,
        };
        Ok(Node::Array(Array {
            shape: shape.clone(),
            kind,
            chunk_rows: if shape.len() == 1 { VALUES_AT_ONCE } else { 1 },
        }))
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        let nodes = self.0.groups.keys().chain(self.0.arrays.keys()).filter(|name| !name.is_empty());
        let parts = nodes.map(|name| name.rsplit_once('/').unwrap_or(("", name)));
        Ok(parts.filter(|(parent, _)| *parent == group).map(|(_, name)| name.to_owned()).collect())
    }

    fn text_attribute(&self, group: &str, attribute: &str) -> Result<Vec<String>> {
        match self.0.groups.get(group).and_then(|attributes| attributes.get(attribute)) {
            Some(Attribute::Texts(texts)) => Ok(texts.clone()),
            _ => Ok(Vec::new()),
        }
    }

    fn size_attribute(&self, group: &str, attribute: &str) -> Result<Vec<usize>> {
        match self.0.groups.get(group).and_then(|attributes| attributes.get(attribute)) {
            Some(Attribute::Sizes(sizes)) => Ok(sizes.clone()),
            _ => Ok(Vec::new()),
        }
    }

    fn numbers(&self, name: &str, rows: Range<usize>) -> Result<Numbers> {
        self.read(name, Some(rows), |kind, array| match kind {
            "float32" => to_vec(array).map(Numbers::F32),
            "float64" => to_vec(array).map(Numbers::F64),
            "int64" => to_vec(array).map(Numbers::I64),
            "uint64" => to_vec(array).map(Numbers::U64),
            _ => to_vec(array).map(Numbers::I32),
        })
    }

    fn texts(&self, name: &str) -> Result<Vec<String>> {
        self.read(name, None, |_, texts| texts.extract())
    }

    fn fields(&self, _: &str) -> Result<Vec<(String, Field)>> {
        Ok(Vec::new())
    }
}
