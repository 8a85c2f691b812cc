//! The files of a Zarr store, in a folder or a zip archive.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use zip::ZipArchive;

use crate::{Error, Result};

type Archive = ZipArchive<BufReader<File>>;

#[derive(Debug)]
pub(super) struct Files {
    path: PathBuf,
    /// The archive, and the folder within it that is the store's root.
    zipped: Option<(Mutex<Archive>, String)>,
    bytes: u64,
}

impl Files {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self { path: path.into(), zipped: None, bytes: bytes_under(path, 0) });
        }
        let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
        let bytes = file.metadata().map_err(|cause| Error::read(path, cause))?.len();
        let archive = ZipArchive::new(BufReader::new(file)).map_err(|cause| Error::damaged(path, "zip", cause))?;
        let root = |name: String| Some(name.strip_suffix("zarr.json").or(name.strip_suffix(".zgroup"))?.to_owned());
        let root = names_in(&archive).filter_map(root).min_by_key(String::len);
        let root = root.ok_or_else(|| Error::unrecognised(path, "the archive holds no Zarr store", "unzip it"))?;
        Ok(Self { path: path.into(), zipped: Some((Mutex::new(archive), root)), bytes })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The size of the whole store.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    fn archive(&self, key: &str) -> Option<(MutexGuard<'_, Archive>, String)> {
        let (archive, root) = self.zipped.as_ref()?;
        Some((archive.lock().unwrap_or_else(PoisonError::into_inner), format!("{root}{key}")))
    }

    /// `None` if there is no such file. Keys come from the store's own metadata, so none may lead out of it.
    pub(super) fn size(&self, key: &str) -> Result<Option<u64>> {
        if !Path::new(key).components().all(|part| matches!(part, std::path::Component::Normal(_))) {
            return Ok(None);
        }
        let size = match self.archive(key) {
            Some((mut archive, name)) => {
                let entry = archive.index_for_name(&name).map(|index| Ok(archive.by_index_raw(index)?.size()));
                entry.transpose()
            }
            None => match self.path.join(key).metadata() {
                Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                    Ok(None)
                }
                found => found.map(|file| file.is_file().then_some(file.len())),
            },
        };
        size.map_err(|cause| Error::damaged(&self.path, key, cause))
    }

    /// A whole file, which may not be larger than `largest`.
    pub(super) fn read(&self, key: &str, largest: usize) -> Result<Option<Vec<u8>>> {
        match self.size(key)? {
            Some(size) if size > largest as u64 => Err(Error::damaged(&self.path, key, "it is too large")),
            size => size.map(|size| self.read_part(key, 0, size)).transpose(),
        }
    }

    pub(super) fn read_part(&self, key: &str, offset: u64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut read = || {
            let Some((mut archive, name)) = self.archive(key) else {
                let mut file = File::open(self.path.join(key))?;
                file.seek(SeekFrom::Start(offset))?;
                return file.take(len).read_to_end(&mut bytes);
            };
            if offset > 0
                && let Ok(mut stored) = archive.by_name_seek(&name)
            {
                stored.seek(SeekFrom::Start(offset))?;
                return stored.take(len).read_to_end(&mut bytes);
            }
            let mut entry = archive.by_name(&name)?;
            io::copy(&mut (&mut entry).take(offset), &mut io::sink())?;
            // Reading on to the end of an entry checks its checksum.
            let beyond = u64::from(offset == 0 && len == entry.size());
            entry.take(len.saturating_add(beyond)).read_to_end(&mut bytes)
        };
        match read() {
            Ok(read) if read as u64 == len => Ok(bytes),
            Ok(_) => Err(Error::damaged(&self.path, key, "it ends too soon")),
            Err(cause) => Err(Error::damaged(&self.path, key, cause)),
        }
    }

    /// The names of the folders in a folder, sorted.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<String>> {
        let names: BTreeSet<String> = match self.archive(folder) {
            Some((archive, prefix)) => {
                let child =
                    |name: String| Some(name.strip_prefix(&prefix)?.strip_prefix('/')?.split_once('/')?.0.into());
                names_in(&archive).filter_map(child).collect()
            }
            None => {
                let entries = self.path.join(folder).read_dir().map_err(|cause| Error::read(&self.path, cause))?;
                entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect()
            }
        };
        Ok(names.into_iter().collect())
    }
}

fn names_in(archive: &Archive) -> impl Iterator<Item = String> + '_ {
    archive.file_names().flatten().map(String::from)
}

fn bytes_under(folder: &Path, depth: usize) -> u64 {
    const DEEPEST: usize = 8;
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let bytes = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() && depth < DEEPEST => bytes_under(&entry.path(), depth + 1),
        _ => entry.path().metadata().map_or(0, |file| file.len()),
    };
    entries.map(bytes).sum()
}
