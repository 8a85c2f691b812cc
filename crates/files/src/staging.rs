//! The hidden folder in which a run's files are kept until they are complete.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cellmosaic_core::Run;
use tempfile::TempDir;

use crate::whole::STAGING_PREFIX;
use crate::{Error, Result};

/// The [`Progress::stage`](cellmosaic_core::Progress::stage) during which a job has unfinished files on disk.
///
/// A job reports it before it makes any, and removes them if the run is then cancelled. During any other stage the
/// process may simply exit, and nothing is left behind.
pub const WRITING: &str = "writing";

/// Reports [`WRITING`], and fails if the run has been cancelled.
#[doc(hidden)]
pub fn start_writing(run: &Run) -> Result<()> {
    run.report(WRITING, 0, 1).map_err(|_| Error::Cancelled)
}

/// Runs a `trial` of the place for a job's outputs, which has files on disk only while it lasts.
pub(crate) fn try_out(run: &Run, trial: impl FnOnce() -> Result<()>) -> Result<()> {
    start_writing(run)?;
    trial()?;
    run.report("starting", 0, 1).map_err(|_| Error::Cancelled)
}

/// It is removed when dropped. What a killed process leaves is cleared by the next one made in that folder.
#[derive(Debug)]
pub(crate) struct Staging {
    // These three are dropped in this order.
    _lock: File,
    hidden: TempDir,
    _made: MadeFolders,
}

/// Folders that were made for the outputs, innermost first, and are removed again if they end up empty.
#[derive(Debug)]
struct MadeFolders(Vec<PathBuf>);

impl Drop for MadeFolders {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

impl Staging {
    /// `folder` need not exist.
    pub(crate) fn within(folder: &Path) -> io::Result<Self> {
        const TRIES: usize = 20;
        let absent = folder.ancestors().take_while(|above| !above.as_os_str().is_empty() && !above.exists());
        let made = MadeFolders(absent.map(Path::to_path_buf).collect());
        let make = || {
            fs::create_dir_all(folder)?;
            clear_abandoned(folder)?;
            tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(folder)
        };
        // Another run that made the folder may remove it again while it is empty.
        let hidden = (1..TRIES).fold(make(), |tried, _| tried.or_else(|_| make()))?;
        let lock = File::create(hidden.path().join("locking"))?;
        // Where the file system has no locks the folder goes unmarked, and is never taken as abandoned.
        if lock.try_lock().is_ok() {
            fs::rename(hidden.path().join("locking"), hidden.path().join("lock"))?;
        }
        Ok(Self { _lock: lock, hidden, _made: made })
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.hidden.path().join(name)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The lock goes last, so that after a kill here the rest is still known as abandoned.
        for entry in self.hidden.path().read_dir().into_iter().flatten().flatten() {
            if entry.file_name() != "lock" {
                _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }
}

/// Removes the staging folders of runs that were killed, known by a lock that nobody holds.
fn clear_abandoned(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()?.flatten() {
        let is_staging = entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX);
        if is_staging && File::open(entry.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_ok()) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// Has an error in writing a staged file name the file's final place.
pub(crate) fn naming(target: &Path) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Write { cause, .. } => Error::write(target, cause),
        other => other,
    }
}
