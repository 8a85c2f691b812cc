//! Saved models: named tensors in a safetensors file, with a versioned description and a checksum.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use cellmosaic_core::{Error, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The one key of the file's metadata. With several, their order would change from one run to the next.
const KEY: &str = "cellmosaic";

/// Named tensors that are written to or read from a [safetensors](https://github.com/huggingface/safetensors) file.
///
/// ```
/// use cellmosaic_train::Archive;
///
/// let mut archive = Archive::default();
/// archive.insert("weight".into(), &[1, 2], &[0.5, -1.0]);
/// let bytes = archive.to_bytes("line", 1, &["slope", "intercept"]);
///
/// let (archive, names) = Archive::from_bytes::<Vec<String>>(&bytes, "line", 1)?;
/// assert_eq!((archive.floats("weight", &[1, 2])?, names.len()), (vec![0.5, -1.0], 2));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Archive(BTreeMap<String, Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    kind: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    kind: String,
    version: u32,
    /// The CRC-32 of the description and the tensors.
    checksum: u32,
    /// JSON, kept as text so that its checksum does not depend on how it is parsed.
    description: String,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause = format!("the file is damaged or is not a saved model ({cause})");
    Error::SavedModel { cause, remedy: "copy it again, or train anew" }
}

impl Archive {
    /// Adds a tensor of this `shape`, in row-major order. Panics if the values do not fill it.
    pub fn insert(&mut self, name: String, shape: &[usize], values: &[f32]) {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the length of {name}");
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.0.insert(name, Entry { kind: Dtype::F32, shape: shape.into(), bytes });
    }

    /// Adds bytes, such as an optimiser's state.
    pub fn insert_bytes(&mut self, name: String, bytes: Vec<u8>) {
        self.0.insert(name, Entry { kind: Dtype::U8, shape: vec![bytes.len()], bytes });
    }

    /// The tensor `name`.
    ///
    /// # Errors
    /// If it is missing, has another shape, or holds a number that is not finite.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let entry = self.0.get(name).filter(|entry| entry.kind == Dtype::F32 && entry.shape == shape);
        let entry = entry.ok_or_else(|| damaged(format_args!("it has no tensor {name} of shape {shape:?}")))?;
        let values: Vec<f32> = entry.bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        if values.iter().all(|value| value.is_finite()) {
            Ok(values)
        } else {
            Err(damaged(format_args!("{name} is not finite")))
        }
    }

    /// The bytes `name`.
    ///
    /// # Errors
    /// If they are missing.
    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        self.0.get(name).map(|entry| &entry.bytes[..]).ok_or_else(|| damaged(format_args!("it has no {name}")))
    }

    fn checksum(&self, description: &str) -> u32 {
        let mut sum = crc32fast::Hasher::new();
        sum.update(description.as_bytes());
        self.0.iter().flat_map(|(name, entry)| [name.as_bytes(), &entry.bytes]).for_each(|bytes| sum.update(bytes));
        sum.finalize()
    }

    /// The contents of the file, which records the `kind` of model and the `version` of its format.
    ///
    /// Panics if `description` cannot be written as JSON.
    pub fn to_bytes(&self, kind: &str, version: u32, description: &impl Serialize) -> Vec<u8> {
        self.write(kind, version, serde_json::to_string(description).expect("a description is plain data"))
    }

    fn write(&self, kind: &str, version: u32, description: String) -> Vec<u8> {
        let header = Header { kind: kind.into(), version, checksum: self.checksum(&description), description };
        let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&header).expect("a header is plain data"))]);
        let views = self.0.iter().map(|(name, Entry { kind, shape, bytes })| {
            (name, TensorView::new(*kind, shape.clone(), bytes).expect("lengths are checked on insertion"))
        });
        safetensors::serialize(views, Some(metadata)).expect("the header is far below the format's limit")
    }

    /// Reads a file of this `kind` and `version`, and its description.
    ///
    /// # Errors
    /// If it is of another kind or version, or any of it has changed since it was written.
    pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8], kind: &str, version: u32) -> Result<(Self, T)> {
        Self::of_versions(bytes, kind, version..=version).map(|(archive, description, _)| (archive, description))
    }

    /// Like [`from_bytes`](Self::from_bytes), but accepts several versions and also returns the one found.
    ///
    /// # Errors
    /// As [`from_bytes`](Self::from_bytes).
    pub fn of_versions<T: DeserializeOwned>(
        bytes: &[u8],
        kind: &str,
        versions: RangeInclusive<u32>,
    ) -> Result<(Self, T, u32)> {
        let (archive, Header { description, version, .. }) = Self::read(bytes, kind, versions)?;
        Ok((archive, serde_json::from_str(&description).map_err(damaged)?, version))
    }

    fn read(bytes: &[u8], kind: &str, versions: RangeInclusive<u32>) -> Result<(Self, Header)> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let header = metadata.metadata().as_ref().and_then(|all| all.get(KEY));
        let header: Header =
            serde_json::from_str(header.ok_or_else(|| damaged("it has no description"))?).map_err(damaged)?;
        if header.kind != kind || !versions.contains(&header.version) {
            let version = versions.end();
            let found = format!("the file holds a {:?} of version {}", header.kind, header.version);
            let remedy = "give the right file, or use the release of cellmosaic that wrote it";
            return Err(Error::SavedModel { cause: format!("{found}, not a {kind:?} of version {version}"), remedy });
        }
        let entry = |(name, view): (&str, TensorView<'_>)| {
            (name.into(), Entry { kind: view.dtype(), shape: view.shape().into(), bytes: view.data().into() })
        };
        let archive = Self(SafeTensors::deserialize(bytes).map_err(damaged)?.iter().map(entry).collect());
        if archive.checksum(&header.description) != header.checksum {
            return Err(damaged("its checksum is wrong"));
        }
        Ok((archive, header))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_or_missing_byte_gives_other_numbers() {
        let mut archive = Archive::default();
        archive.insert("weight".into(), &[2, 1], &[0.5, -1.0]);
        let bytes = archive.to_bytes("line", 1, &7);
        let read = |bytes: &[u8]| {
            let (archive, description) = Archive::from_bytes::<u32>(bytes, "line", 1)?;
            Ok::<_, Error>((archive.floats("weight", &[2, 1])?, description))
        };
        assert_eq!(read(&bytes).unwrap(), (vec![0.5, -1.0], 7));
        for index in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[index] ^= 1;
            assert!(read(&changed).is_err() && read(&bytes[..index]).is_err(), "byte {index}");
        }
        assert!(Archive::from_bytes::<u32>(&bytes, "line", 2).unwrap_err().to_string().contains("version 1"));
    }
}
