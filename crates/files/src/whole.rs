//! Writing a file atomically.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// How the hidden folder starts in which files wait until they are whole.
pub(crate) const STAGING_PREFIX: &str = ".cellmosaic-partial-";

/// Checks that writing `output` would replace none of `inputs`, under whatever name they were given.
///
/// # Errors
/// [`Error::WouldOverwrite`] if it would.
pub fn check_not_input(output: impl AsRef<Path>, inputs: &[PathBuf]) -> Result<()> {
    let Ok(target) = output.as_ref().canonicalize() else { return Ok(()) };
    match inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == target)) {
        true => Err(Error::WouldOverwrite { path: output.as_ref().into() }),
        false => Ok(()),
    }
}

/// Waits until a file is on the disk. A network file system may report a full disk only then.
pub(crate) fn flush(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.sync_all()
}

/// Whether `path` is a device or pipe, such as /dev/stdout, which must be written to and not replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The folder and the path of the file that `path` leads to, through any links.
pub(crate) fn resolved(path: &Path) -> (PathBuf, PathBuf) {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    (folder.into(), target)
}

/// Writes a file atomically: `write` makes it in a hidden folder beside `path`, and it is moved to `path` once it has
/// been flushed to disk.
///
/// Like [`fs::write`], it replaces whatever file is there.
///
/// # Errors
/// [`Error::Write`] if `write` or the move fails. Whatever was at `path` is then unchanged.
pub fn write_whole(path: impl AsRef<Path>, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    let staged_write = || {
        if is_stream(path) {
            return write(path);
        }
        let (folder, target) = resolved(path);
        fs::create_dir_all(&folder)?;
        let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(&folder)?;
        let staged = staging.path().join("file");
        write(&staged)?;
        // Whoever staged a file flushes it, perhaps while the next is being written.
        if !folder.iter().any(|part| part.to_string_lossy().starts_with(STAGING_PREFIX)) {
            flush(&staged)?;
        }
        fs::rename(staged, target)
    };
    staged_write().map_err(|cause| Error::write(path, cause))
}
