//! Locking a folder, and detecting an interrupted commit.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::list::List;
use crate::{Error, Result};

const LOCK: &str = ".cellmosaic-lock";
/// The folder that holds, for each kind of run whose files are being moved, a list of the old and the new ones.
pub(crate) const UNFINISHED: &str = ".cellmosaic-unfinished";

/// While it lives, no other run moves files in the folder or judges them.
pub(crate) struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Turn {
    /// Waits for the turn. The lock is on a file, since NFS cannot lock a folder.
    pub(crate) fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(LOCK);
        loop {
            let lock = File::options().append(true).read(true).create(true).open(&path);
            let lock = lock.map_err(|cause| Error::write(folder, cause))?;
            match lock.lock() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                // The run before has removed this file.
                Ok(()) if !is_at(&lock, &path) => {}
                // A file system with no locks must still be usable by one run at a time.
                Ok(()) | Err(_) => return Ok(Self { path, _lock: lock }),
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Elsewhere a waiting run could not tell that the file has gone.
        if cfg!(unix) {
            _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    matches!((file.metadata(), path.metadata()), (Ok(held), Ok(there)) if held.ino() == there.ino())
}

#[cfg(not(unix))]
fn is_at(_: &File, _: &Path) -> bool {
    true
}

/// Checks that `file` does not belong to a run whose files are only partly in place. If that run is still moving them,
/// it waits.
///
/// # Errors
/// [`Error::Unfinished`] if that run was killed.
pub fn check_finished(file: impl AsRef<Path>) -> Result<()> {
    let given = file.as_ref();
    let Ok(file) = given.canonicalize().or_else(|_| std::path::absolute(given)) else { return Ok(()) };
    for folder in file.ancestors().skip(1) {
        let is_moving = || {
            let mut lists = folder.join(UNFINISHED).read_dir().into_iter().flatten().flatten();
            lists.any(|list| List::read(&list.path()).names().any(|name| folder.join(name) == file))
        };
        if is_moving() {
            // A reader who may not write in the folder cannot wait.
            let _turn = Turn::take(folder);
            if is_moving() {
                return Err(Error::Unfinished { path: given.into() });
            }
        }
    }
    Ok(())
}
