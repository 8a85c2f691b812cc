//! Zarr 2 and 3, as far as anndata uses them: regular grids of one or two dimensions, sharded or not.

mod codec;
mod files;
mod metadata;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use self::files::Files;
use self::metadata::{Element, Metadata, plane};
use super::{Array, Field, Kind, Node, Numbers, Store, TEXT_WIDTH, check_memory, checked_shape};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Zarr {
    files: Arc<Files>,
    /// The shards whose index has passed its checksum.
    checked: Arc<Mutex<HashSet<String>>>,
}

fn key(node: &str, file: &str) -> String {
    if node.is_empty() { file.into() } else { format!("{node}/{file}") }
}

impl Zarr {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Files::open(path).map(|files| Self { files: Arc::new(files), checked: Arc::default() })
    }

    fn damaged(&self, place: &str, cause: impl std::fmt::Display) -> Error {
        Error::damaged(self.path(), place, cause)
    }

    fn json(&self, node: &str, file: &str) -> Result<Option<Value>> {
        const LARGEST: usize = 64 << 20;
        let key = key(node, file);
        let Some(text) = self.files.read(&key, LARGEST)? else { return Ok(None) };
        serde_json::from_slice(&text).map(Some).map_err(|cause| self.damaged(&key, cause))
    }

    /// The items of an attribute that is a list, or else its one value.
    pub(crate) fn attribute(&self, node: &str, attribute: &str) -> Result<Vec<Value>> {
        let attributes = match self.json(node, "zarr.json")? {
            Some(mut json) => json.get_mut("attributes").map(Value::take),
            None => self.json(node, ".zattrs")?,
        };
        Ok(match attributes.as_ref().and_then(|attributes| attributes.get(attribute)) {
            Some(Value::Array(values)) => values.clone(),
            value => Vec::from_iter(value.cloned()),
        })
    }

    /// `None` unless the node is an array.
    fn metadata(&self, name: &str) -> Result<Option<Metadata>> {
        let parsed = match (self.json(name, "zarr.json")?, self.json(name, ".zarray")?) {
            (Some(json), _) if json["node_type"] == "array" => Metadata::version_3(&json),
            (None, Some(json)) => Metadata::version_2(&json),
            _ => return Ok(None),
        };
        let remedy = "write the store again with anndata's defaults, or as .h5ad";
        let metadata = parsed.map_err(|cause| Error::invalid(self.path(), name, cause, remedy))?;
        // A shard is never held whole, and may be far larger than its array.
        for shape in [&metadata.shape, &metadata.chunk_shape] {
            let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
            checked_shape(self.path(), name, &shape, metadata.element.width(), self.files.bytes())?;
        }
        Ok(Some(metadata))
    }

    /// Calls `place(decoded chunk, runs)` for each stored chunk that holds some of `rows`.
    ///
    /// A run is elements of the chunk, and where they start among the row-major elements of `rows`.
    fn visit(
        &self,
        name: &str,
        array: &Metadata,
        rows: Range<usize>,
        mut place: impl FnMut(Vec<u8>, &Runs) -> Result<(), String>,
    ) -> Result<()> {
        let ([_, width], [height, across]) = (plane(&array.shape), plane(&array.chunk_shape));
        for row in rows.start / height..rows.end.div_ceil(height) {
            for column in 0..width.div_ceil(across) {
                let Some(stored) = self.stored_chunk(name, array, [row, column])? else { continue };
                let (top, left) = (row * height, column * across);
                let (wanted, len) = (top.max(rows.start)..rows.end.min(top + height), across.min(width - left));
                let run = |row: usize, len| {
                    let first = (row - top) * across;
                    (first..first + len, (row - rows.start) * width + left)
                };
                let is_one_run = across == width;
                let runs: Vec<_> = match is_one_run {
                    true => vec![run(wanted.start, wanted.len() * width)],
                    false => wanted.map(|row| run(row, len)).collect(),
                };
                let placed = codec::decode(array, stored).and_then(|chunk| place(chunk, &runs));
                placed.map_err(|cause| self.damaged(&format!("{name}, chunk {row}.{column}"), cause))?;
            }
        }
        Ok(())
    }

    /// The bytes of the chunk at this place in the grid; `None` if it holds only the fill value.
    fn stored_chunk(&self, name: &str, array: &Metadata, place: [usize; 2]) -> Result<Option<Vec<u8>>> {
        let (file, chunk) = (plane(&array.file_shape), plane(&array.chunk_shape));
        let per_file = [file[0] / chunk[0], file[1] / chunk[1]];
        let key = key(name, &array.file_name([place[0] / per_file[0], place[1] / per_file[1]]));
        let Some(index) = array.shard_index else { return self.files.read(&key, 2 * array.largest_chunk() + 1024) };
        let Some(size) = self.files.size(&key)? else { return Ok(None) };
        // The index has an offset and a length for each chunk of the shard.
        let index_len = (per_file[0] as u128 * per_file[1] as u128).saturating_mul(16);
        let index_len = u64::try_from(index_len.saturating_add(if index.has_checksum { 4 } else { 0 })).ok();
        let index_len = index_len.filter(|&len| len <= size).ok_or_else(|| self.damaged(&key, "it ends too soon"))?;
        let index_start = if index.is_last { size - index_len } else { 0 };
        if index.has_checksum {
            let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
            if !checked.contains(&key) {
                let bytes = self.files.read_part(&key, index_start, index_len)?;
                codec::check_sum(&bytes).map_err(|cause| self.damaged(&key, cause))?;
                checked.insert(key.clone());
            }
        }
        let entry = (place[0] % per_file[0] * per_file[1] + place[1] % per_file[1]) as u64;
        let entry = self.files.read_part(&key, index_start + 16 * entry, 16)?;
        match [0, 1].map(|half| u64::from_le_bytes(entry.as_chunks().0[half])) {
            [u64::MAX, u64::MAX] => Ok(None),
            [offset, len] => self.files.read_part(&key, offset, len).map(Some),
        }
    }

    /// Fills `out` from a list of four-byte numbers, starting at `first`.
    fn fill<T: Copy>(
        &self,
        name: &str,
        array: &Metadata,
        first: usize,
        out: &mut [T],
        read: impl Fn([u8; 4]) -> T,
    ) -> Result<()> {
        out.fill(read(array.fill.first_chunk().copied().unwrap_or_default()));
        self.visit(name, array, first..first + out.len(), |chunk, runs| {
            for (run, start) in runs {
                let words = &chunk.as_chunks().0[run.clone()];
                out[*start..].iter_mut().zip(words).for_each(|(out, &word)| *out = read(word));
            }
            Ok(())
        })
    }

    fn array(&self, name: &str) -> Result<Metadata> {
        let array = self.metadata(name)?.filter(|array| array.shape.len() <= 2);
        array.ok_or_else(|| self.damaged(name, "it is not a list or a matrix"))
    }
}

type Runs = [(Range<usize>, usize)];

impl Store for Zarr {
    fn path(&self) -> &Path {
        self.files.path()
    }

    fn node(&self, name: &str) -> Result<Node> {
        if let Some(array) = self.metadata(name)? {
            let kind = match array.element {
                Element::Number { kind: 'b', .. } => Kind::Bool,
                Element::Number { .. } => Kind::Number,
                Element::Other => Kind::Other,
                _ => Kind::Text,
            };
            return Ok(Node::Array(Array { kind, chunk_rows: plane(&array.chunk_shape)[0], shape: array.shape }));
        }
        let is_group = self.files.size(&key(name, "zarr.json"))?.or(self.files.size(&key(name, ".zgroup"))?).is_some();
        Ok(if is_group { Node::Group } else { Node::Absent })
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        let mut children = self.files.list(group)?;
        children.retain(|child| !matches!(self.node(&key(group, child)), Ok(Node::Absent)));
        Ok(children)
    }

    fn text_attribute(&self, group: &str, attribute: &str) -> Result<Vec<String>> {
        Ok(self.attribute(group, attribute)?.iter().filter_map(|value| Some(value.as_str()?.into())).collect())
    }

    fn size_attribute(&self, group: &str, attribute: &str) -> Result<Vec<usize>> {
        let size = |value: &Value| Some(value.as_u64().or(value.as_bool().map(u64::from))? as usize);
        Ok(self.attribute(group, attribute)?.iter().filter_map(size).collect())
    }

    fn numbers(&self, name: &str, rows: Range<usize>) -> Result<Numbers> {
        let array = self.array(name)?;
        let Element::Number { kind, size } = array.element else {
            let cause = "its type is not a supported type of number";
            return Err(Error::invalid(self.path(), name, cause, "save it as integers or floats"));
        };
        let len = rows.len() * plane(&array.shape)[1];
        check_memory(self.path(), name, len, size + 8)?;
        let mut bytes = array.fill.repeat(len);
        self.visit(name, &array, rows, |chunk, runs| {
            for (run, start) in runs {
                bytes[start * size..][..run.len() * size].copy_from_slice(&chunk[run.start * size..run.end * size]);
            }
            Ok(())
        })?;
        Numbers::decode(&bytes, kind, size).ok_or_else(|| self.damaged(name, "its type of number is unknown"))
    }

    // The usual types are four bytes wide, and go straight into place.
    fn fill_indices(&self, name: &str, first: usize, out: &mut [u32]) -> Result<()> {
        let array = self.array(name)?;
        match array.element {
            Element::Number { kind: 'i' | 'u', size: 4 } => self.fill(name, &array, first, out, u32::from_le_bytes),
            _ => self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_indices(out)),
        }
    }

    fn fill_values(&self, name: &str, first: usize, out: &mut [f32]) -> Result<()> {
        let (array, whole) = (self.array(name)?, |word| i32::from_le_bytes(word) as f32);
        match array.element {
            Element::Number { kind: 'f', size: 4 } => self.fill(name, &array, first, out, f32::from_le_bytes),
            Element::Number { kind: 'i', size: 4 } => self.fill(name, &array, first, out, whole),
            _ => self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_values(0..out.len(), out)),
        }
    }

    fn texts(&self, name: &str) -> Result<Vec<String>> {
        let array = self.array(name)?;
        let [rows, width] = plane(&array.shape);
        check_memory(self.path(), name, rows * width, 2 * TEXT_WIDTH)?;
        let mut texts = vec![String::new(); rows * width];
        self.visit(name, &array, 0..rows, |chunk, runs| {
            let mut decoded = codec::texts(&array, &chunk)?;
            runs.iter().for_each(|(run, at)| texts[*at..][..run.len()].swap_with_slice(&mut decoded[run.clone()]));
            Ok(())
        })?;
        Ok(texts)
    }

    fn fields(&self, name: &str) -> Result<Vec<(String, Field)>> {
        Err(Error::invalid(self.path(), name, "it is older than anndata 0.7", "write the store again"))
    }
}
