//! One view of HDF5 and Zarr: a tree of groups and arrays, with attributes.

mod container;
mod hdf5;
mod matrix;
mod numbers;
#[cfg(feature = "zarr")]
pub(crate) mod zarr;

use std::ops::Range;
use std::path::Path;

pub use container::{Container, Tree};
pub use matrix::StoredMatrix;
pub use numbers::Numbers;

use crate::{Error, Result};

/// What a name takes in memory, at the least.
const TEXT_WIDTH: usize = 64;

pub enum Node {
    Absent,
    Group,
    Array(Array),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Bool,
    Text,
    Record,
    Other,
}

pub struct Array {
    pub shape: Vec<usize>,
    pub kind: Kind,
    /// Reading a multiple of this many rows decodes no chunk twice.
    pub chunk_rows: usize,
}

/// One field of an array of records.
pub enum Field {
    Texts(Vec<String>),
    /// A fixed number of numbers for each record.
    Numbers(Numbers),
}

/// Names are paths from the root, such as `raw/X/data`.
pub trait Store {
    fn path(&self) -> &Path;

    /// An array that the store is too small to hold is an error, so its shape is safe to allocate.
    fn node(&self, name: &str) -> Result<Node>;

    fn children(&self, group: &str) -> Result<Vec<String>>;

    /// The strings of a group's attribute; none if it is absent or holds something else.
    fn text_attribute(&self, group: &str, attribute: &str) -> Result<Vec<String>>;

    /// The whole numbers or flags of a group's attribute; none if it is absent.
    fn size_attribute(&self, group: &str, attribute: &str) -> Result<Vec<usize>>;

    /// Some rows of an array of numbers or flags, in row-major order.
    fn numbers(&self, name: &str, rows: Range<usize>) -> Result<Numbers>;

    /// Fills `out` from a list, starting at `first`. A negative index becomes a huge one.
    fn fill_indices(&self, name: &str, first: usize, out: &mut [u32]) -> Result<()> {
        self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_indices(out))
    }

    /// Fills `out` from a list, starting at `first`.
    fn fill_values(&self, name: &str, first: usize, out: &mut [f32]) -> Result<()> {
        self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_values(0..out.len(), out))
    }

    fn texts(&self, name: &str) -> Result<Vec<String>>;

    fn fields(&self, name: &str) -> Result<Vec<(String, Field)>>;
}

impl dyn Store + '_ {
    pub fn damaged(&self, place: &str, cause: impl std::fmt::Display) -> Error {
        Error::damaged(self.path(), place, cause)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(!matches!(self.node(name)?, Node::Absent))
    }

    /// An array that must be there, with one dimension.
    pub fn list(&self, name: &str) -> Result<Array> {
        match self.node(name)? {
            Node::Array(array) if array.shape.len() == 1 => Ok(array),
            Node::Absent => Err(self.damaged(name, "it is missing")),
            _ => Err(self.damaged(name, "it is not a list of values")),
        }
    }

    pub fn number_list(&self, name: &str) -> Result<Numbers> {
        self.numbers(name, 0..self.list(name)?.shape[0])
    }

    /// One string; `None` if there is none.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        match self.node(name)? {
            Node::Array(array) if array.kind == Kind::Text => Ok(self.texts(name)?.pop()),
            _ => Ok(None),
        }
    }

    /// A list of names, which may be stored as numbers.
    pub fn name_list(&self, name: &str) -> Result<Vec<String>> {
        match self.list(name)?.kind {
            Kind::Text => self.texts(name),
            _ => Ok(self.number_list(name)?.to_texts()),
        }
    }
}

/// Checks a declared shape, of elements that take `width` bytes in memory, against the size of its store.
fn checked_shape(path: &Path, name: &str, shape: &[u64], width: usize, stored_bytes: u64) -> Result<Vec<usize>> {
    /// Deflate cannot pass 1,032 to 1, and real counts stay far below it with any codec.
    const LARGEST_RATIO: u128 = 1100;
    const ALWAYS_ALLOWED: u128 = 64 << 20;
    let bytes = shape.iter().fold(width.max(1) as u128, |bytes, &len| bytes.saturating_mul(len.max(1).into()));
    if bytes > ALWAYS_ALLOWED + LARGEST_RATIO * u128::from(stored_bytes) {
        let cause = format!("it declares the shape {shape:?}, too large for a file of {stored_bytes} bytes");
        let remedy = "if the file is whole, save it again with smaller chunks or less compression";
        return Err(Error::invalid(path, name, cause, remedy));
    }
    Ok(shape.iter().map(|&len| len as usize).collect())
}

/// Refuses, where a failed allocation would end the process.
fn check_memory(path: &Path, place: &str, len: usize, width: usize) -> Result<()> {
    let too_large = |_| Error::TooLarge { path: path.into(), place: place.into(), bytes: len as u128 * width as u128 };
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(len.saturating_mul(width)).map_err(too_large)?;
    std::hint::black_box(trial);
    Ok(())
}
