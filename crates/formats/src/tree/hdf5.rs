//! The one module that reads through rust-hdf5.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rust_hdf5::format::FormatError;
use rust_hdf5::{ByteOrder, DatatypeMessage as Type, H5Attribute, H5Dataset, H5File, H5Group, Hdf5Error, LinkClass};

use super::{Array, Field, Kind, Node, Numbers, Store, TEXT_WIDTH, check_memory, checked_shape};
use crate::{Error, Result};

pub(super) struct Hdf5 {
    path: PathBuf,
    file: H5File,
    bytes: u64,
}

impl Hdf5 {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let bytes = path.metadata().map_err(|cause| Error::read(path, cause))?.len();
        // Locks fail on many network file systems, and reading needs none.
        let file = H5File::options().no_locking().open(path).map_err(|cause| Error::damaged(path, "HDF5", cause))?;
        Ok(Self { path: path.into(), file, bytes })
    }

    fn at<T>(&self, place: &str, result: rust_hdf5::Result<T>) -> Result<T> {
        result.map_err(|cause| match cause {
            Hdf5Error::Unsupported(cause) | Hdf5Error::Format(FormatError::UnsupportedFeature(cause)) => {
                let cause = format!("it needs what is not supported: {cause}");
                Error::invalid(&self.path, place, cause, "save the file again with gzip or no compression")
            }
            cause => Error::damaged(&self.path, place, cause),
        })
    }

    fn group(&self, name: &str) -> rust_hdf5::Result<H5Group> {
        if name.is_empty() { Ok(self.file.root_group()) } else { self.file.root_group().group(name) }
    }

    fn attribute(&self, group: &str, attribute: &str) -> Result<Option<H5Attribute>> {
        let node = self.at(group, self.group(group))?;
        let is_there = self.at(group, node.attr_names())?.iter().any(|name| name == attribute);
        self.at(group, is_there.then(|| node.attr(attribute)).transpose())
    }

    fn outside(&self, name: &str) -> Error {
        Error::invalid(&self.path, name, "its data lie in another file", "save the data as one file")
    }

    fn describe(&self, name: &str, dataset: &H5Dataset) -> Result<Array> {
        let is_virtual = self.at(name, dataset.storage_layout())? == rust_hdf5::StorageLayout::Virtual;
        if is_virtual || !self.at(name, dataset.external_files())?.is_empty() {
            return Err(self.outside(name));
        }
        let kind = match self.at(name, dataset.datatype())? {
            Type::FixedPoint { .. } | Type::FloatingPoint { .. } => Kind::Number,
            Type::Enum { .. } => Kind::Bool,
            Type::FixedString { .. } | Type::VarLenString { .. } => Kind::Text,
            Type::Compound { .. } => Kind::Record,
            _ => Kind::Other,
        };
        let width = dataset.element_size().max(if kind == Kind::Text { TEXT_WIDTH } else { 1 });
        let checked = |shape: &[u64]| checked_shape(&self.path, name, shape, width, self.bytes);
        let chunk_rows = checked(&dataset.chunk_dims().unwrap_or_default())?.first().map_or(1, |&rows| rows.max(1));
        Ok(Array { shape: checked(&self.at(name, dataset.shape())?)?, kind, chunk_rows })
    }
}

impl Store for Hdf5 {
    fn path(&self) -> &Path {
        &self.path
    }

    fn node(&self, name: &str) -> Result<Node> {
        for end in name.match_indices('/').map(|(end, _)| end).chain([name.len()]) {
            match self.file.root_group().link_class(&name[..end]) {
                Ok(LinkClass::Hard | LinkClass::Soft { .. }) => {}
                Ok(_) => return Err(self.outside(name)),
                Err(Hdf5Error::NotFound(_)) => return Ok(Node::Absent),
                Err(cause) => return self.at(name, Err(cause)),
            }
        }
        if self.group(name).is_ok() {
            return Ok(Node::Group);
        }
        let dataset = self.at(name, self.file.dataset(name))?;
        if dataset.is_null() { Ok(Node::Absent) } else { self.describe(name, &dataset).map(Node::Array) }
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        self.at(group, self.group(group).and_then(|group| group.link_names()))
    }

    fn text_attribute(&self, group: &str, attribute: &str) -> Result<Vec<String>> {
        let Some(attribute) = self.attribute(group, attribute)? else { return Ok(Vec::new()) };
        match self.at(group, attribute.datatype())? {
            Type::FixedString { .. } | Type::VarLenString { .. } => self.at(group, attribute.read_strings_lossy()),
            _ => Ok(Vec::new()),
        }
    }

    fn size_attribute(&self, group: &str, attribute: &str) -> Result<Vec<usize>> {
        let Some(attribute) = self.attribute(group, attribute)? else { return Ok(Vec::new()) };
        let numbers = match self.at(group, attribute.datatype())? {
            Type::FloatingPoint { .. } => attribute.read_numeric_as().map(Numbers::F64),
            Type::FixedPoint { .. } => attribute.read_numeric_as().map(Numbers::I64),
            Type::Enum { .. } => {
                attribute.read_raw().map(|bytes| Numbers::I32(vec![bytes.iter().any(|&b| b > 0).into()]))
            }
            _ => return Ok(Vec::new()),
        };
        Ok(self.at(group, numbers)?.to_sizes().unwrap_or_default())
    }

    fn numbers(&self, name: &str, rows: Range<usize>) -> Result<Numbers> {
        if rows.is_empty() {
            return Ok(Numbers::I32(Vec::new()));
        }
        let dataset = self.at(name, self.file.dataset(name))?;
        let mut counts = self.at(name, dataset.shape())?;
        if counts.is_empty() {
            return self.at(name, dataset.read_numeric_as().map(Numbers::F64));
        }
        let mut starts = vec![0; counts.len()];
        (starts[0], counts[0]) = (rows.start as u64, rows.len() as u64);
        let (starts, counts) = (&starts, &counts);
        let numbers = match self.at(name, dataset.datatype())? {
            Type::FloatingPoint { size: ..=4, .. } => dataset.read_numeric_slice_as(starts, counts).map(Numbers::F32),
            Type::FloatingPoint { .. } => dataset.read_numeric_slice_as(starts, counts).map(Numbers::F64),
            Type::FixedPoint { size: 8, signed: false, .. } => {
                dataset.read_numeric_slice_as(starts, counts).map(Numbers::U64)
            }
            Type::FixedPoint { size: 8, .. } | Type::FixedPoint { size: 4, signed: false, .. } => {
                dataset.read_numeric_slice_as(starts, counts).map(Numbers::I64)
            }
            _ => dataset.read_numeric_slice_as(starts, counts).map(Numbers::I32),
        };
        self.at(name, numbers)
    }

    // The usual types are four bytes wide, and are read straight into place.
    fn fill_indices(&self, name: &str, first: usize, out: &mut [u32]) -> Result<()> {
        let dataset = self.at(name, self.file.dataset(name))?;
        if self.at(name, dataset.datatype())? != Type::i32_type() {
            return self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_indices(out));
        }
        self.at(name, dataset.read_slice_into(out, &[first as u64], &[out.len() as u64]))
    }

    fn fill_values(&self, name: &str, first: usize, out: &mut [f32]) -> Result<()> {
        let dataset = self.at(name, self.file.dataset(name))?;
        let stored = self.at(name, dataset.datatype())?;
        if stored != Type::i32_type() && stored != Type::f32_type() {
            return self.numbers(name, first..first + out.len()).map(|numbers| numbers.write_values(0..out.len(), out));
        }
        self.at(name, dataset.read_slice_into(out, &[first as u64], &[out.len() as u64]))?;
        if stored == Type::i32_type() {
            out.iter_mut().for_each(|value| *value = value.to_bits() as i32 as f32);
        }
        Ok(())
    }

    fn texts(&self, name: &str) -> Result<Vec<String>> {
        let dataset = self.at(name, self.file.dataset(name))?;
        check_memory(&self.path, name, self.describe(name, &dataset)?.shape.iter().product(), 2 * TEXT_WIDTH)?;
        self.at(name, dataset.read_strings_lossy())
    }

    fn fields(&self, name: &str) -> Result<Vec<(String, Field)>> {
        let dataset = self.at(name, self.file.dataset(name))?;
        let Type::Compound { size: size @ 1.., members } = self.at(name, dataset.datatype())? else {
            return Err(Error::damaged(&self.path, name, "it is not a list of records"));
        };
        let bytes = self.at(name, dataset.read_raw_bytes())?;
        let field = |member: &rust_hdf5::format::messages::datatype::CompoundMember| {
            let start = member.offset as usize;
            let part = start..start + member.datatype.element_size() as usize;
            let cells: Option<Vec<&[u8]>> = bytes.chunks_exact(size as usize).map(|r| r.get(part.clone())).collect();
            Some((member.name.clone(), decode_field(&member.datatype, &cells?)?))
        };
        Ok(members.iter().filter_map(field).collect())
    }
}

/// `None` for the types that anndata never wrote into a record.
fn decode_field(datatype: &Type, cells: &[&[u8]]) -> Option<Field> {
    let numbers = |kind, size: u32| Numbers::decode(&cells.concat(), kind, size as usize).map(Field::Numbers);
    match *datatype {
        Type::FixedString { .. } => {
            let text = |cell: &&[u8]| String::from_utf8_lossy(cell).trim_end_matches('\0').to_owned();
            Some(Field::Texts(cells.iter().map(text).collect()))
        }
        Type::FixedPoint { size, signed, byte_order: ByteOrder::LittleEndian, .. } => {
            numbers(if signed { 'i' } else { 'u' }, size)
        }
        Type::FloatingPoint { size, byte_order: ByteOrder::LittleEndian, .. } => numbers('f', size),
        Type::Enum { ref base, .. } | Type::Array { ref base, .. } => decode_field(base, cells),
        _ => None,
    }
}
