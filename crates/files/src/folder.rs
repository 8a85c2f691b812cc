//! A folder of outputs that changes all at once.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::thread::{self, JoinHandle};

use cellmosaic_core::Run;
use tempfile::TempDir;

use crate::whole::{STAGING_PREFIX, check_not_input, flush};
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

/// Where a job's files will go. It holds nothing until the work is done.
#[doc(hidden)]
pub struct Destination<'a> {
    folder: &'a Path,
    kind: &'static str,
    inputs: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    /// Fails now, before long work, if the files `names` could not be written.
    pub fn new(folder: &'a Path, kind: &'static str, inputs: &[PathBuf], names: &[&str], run: &Run) -> Result<Self> {
        let destination = Self { folder, kind, inputs: inputs.to_vec() };
        let trial = destination.open(run)?;
        names.iter().try_for_each(|name| trial.check(name))?;
        drop(trial);
        run.report("starting", 0, 1).map_err(|_| Error::Cancelled)?;
        Ok(destination)
    }

    /// The folder, which notices a cancelled run between one file and the next.
    pub fn open(&self, run: &Run) -> Result<OutputFolder> {
        start_writing(run)?;
        let mut folder = OutputFolder::create(self.folder, self.kind, &self.inputs)?;
        folder.run = run.clone();
        Ok(folder)
    }
}

/// Gathers the files of one run out of sight, and moves them into their folder together.
///
/// - Until [`commit`](Self::commit) nothing visible changes, and dropping the value removes what was staged.
///   What a killed process leaves is hidden, and the next run clears it.
/// - The files of an earlier run of the same kind are removed, so none lies stale beside the new ones. They are
///   known from a hidden list. Any other file is left alone, and so is one whose size has changed since.
/// - No input is replaced or removed.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path().join("result");
/// let mut out = cellmosaic_files::OutputFolder::create(&folder, "result", &[])?;
/// out.write_text("notes.txt", "done")?;
/// assert!(!folder.join("notes.txt").exists());
/// out.commit()?;
/// assert!(folder.join("notes.txt").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct OutputFolder {
    folder: PathBuf,
    /// The name of the hidden list of this kind of run's files.
    list: String,
    inputs: Vec<PathBuf>,
    names: Vec<String>,
    run: Run,
    /// The file that is still on its way to the disk.
    flushing: Option<(PathBuf, JoinHandle<io::Result<()>>)>,
    // These three are dropped in this order.
    _lock: File,
    staging: TempDir,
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

impl OutputFolder {
    /// Prepares to write into `folder`, which need not exist. Do this before a long fit, to fail early.
    ///
    /// `kind` is a word such as `result`: runs of different kinds can share a folder without removing each other's
    /// files. `inputs` are the files that must not be touched.
    ///
    /// # Errors
    /// If the folder is an input or cannot be written to.
    pub fn create(folder: impl AsRef<Path>, kind: &str, inputs: &[PathBuf]) -> Result<Self> {
        let folder = folder.as_ref();
        check_not_input(folder, inputs)?;
        let absent = folder.ancestors().take_while(|above| !above.as_os_str().is_empty() && !above.exists());
        let made = MadeFolders(absent.map(Path::to_path_buf).collect());
        let prepare = || {
            fs::create_dir_all(folder)?;
            clear_abandoned(folder)?;
            let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(folder)?;
            let lock = File::create(staging.path().join("locking"))?;
            // Where the file system has no locks the folder goes unmarked, and is never taken as abandoned.
            if lock.try_lock().is_ok() {
                fs::rename(staging.path().join("locking"), staging.path().join("lock"))?;
            }
            Ok((lock, staging))
        };
        let (lock, staging) = prepare().map_err(|cause| Error::write(folder, cause))?;
        let (list, inputs) = (format!(".cellmosaic-{kind}"), inputs.to_vec());
        Ok(Self {
            folder: folder.into(),
            list,
            inputs,
            names: Vec::new(),
            run: Run::default(),
            flushing: None,
            _lock: lock,
            staging,
            _made: made,
        })
    }

    /// Checks, without writing, that the file `name` could be added.
    ///
    /// # Errors
    /// If the name leaves the folder, or belongs to an input or to a folder.
    pub fn check(&self, name: &str) -> Result<()> {
        let target = self.folder.join(name);
        let refuse = |kind: io::ErrorKind| Err(Error::write(&target, kind.into()));
        match (stays_inside(name), target.is_dir()) {
            (false, _) => refuse(io::ErrorKind::InvalidFilename),
            (true, true) => refuse(io::ErrorKind::IsADirectory),
            (true, false) => check_not_input(&target, &self.inputs),
        }
    }

    /// Stages the file `name`, which `write` makes at the path it is given.
    ///
    /// # Errors
    /// Those of [`check`](Self::check) and of `write`.
    pub fn write(&mut self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        start_writing(&self.run)?;
        self.check(name)?;
        let (staged, target) = (self.staged(name), self.folder.join(name));
        make_parent(&staged).map_err(|cause| Error::write(&target, cause))?;
        write(&staged).map_err(|error| match error {
            Error::Write { cause, .. } => Error::write(&target, cause),
            other => other,
        })?;
        self.finish_flushing()?;
        let flusher =
            thread::Builder::new().spawn(move || flush(&staged)).map_err(|cause| Error::write(&target, cause))?;
        self.flushing = Some((target, flusher));
        self.names.retain(|other| other != name);
        self.names.push(name.into());
        Ok(())
    }

    /// Stages the file `name` with this text.
    ///
    /// # Errors
    /// As for [`write`](Self::write).
    pub fn write_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.write_bytes(name, text.as_bytes())
    }

    /// Stages the file `name` with these bytes.
    ///
    /// # Errors
    /// As for [`write`](Self::write).
    pub fn write_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, |path| fs::write(path, bytes).map_err(|cause| Error::write(path, cause)))
    }

    /// Moves the earlier run's files out and the staged ones in, and gives the paths of the latter.
    ///
    /// # Errors
    /// If a file cannot be moved. The folder is then put back as it was.
    pub fn commit(mut self) -> Result<Vec<PathBuf>> {
        let paths = self.names.iter().map(|name| self.folder.join(name)).collect();
        let size = |name: &String| self.staged(name).metadata().map_or(0, |file| file.len());
        let listing: String = self.names.iter().map(|name| format!("{}\t{name}\n", size(name))).collect();
        self.write_text(&self.list.clone(), &listing)?;
        self.finish_flushing()?;
        // The list goes first, so that it covers whatever has arrived.
        self.names.rotate_right(1);

        let stale = self.stale_files();
        let leaving = stale.iter().chain(self.names.iter().rev()).map(|name| self.folder.join(name));
        let leaving = leaving.filter(|path| path.symlink_metadata().is_ok()).enumerate();
        let mut moves: Vec<_> = leaving.map(|(n, path)| (path, self.staging.path().join(format!("old-{n}")))).collect();
        moves.extend(self.names.iter().map(|name| (self.staged(name), self.folder.join(name))));
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(cause) = make_parent(to).and_then(|()| fs::rename(from, to)) {
                moves[..done].iter().rev().for_each(|(from, to)| _ = fs::rename(to, from));
                return Err(Error::write(&self.folder, cause));
            }
        }
        for inner in stale.iter().filter_map(|name| name.rsplit_once('/')) {
            _ = fs::remove_dir(self.folder.join(inner.0));
        }
        Ok(paths)
    }

    fn finish_flushing(&mut self) -> Result<()> {
        let Some((target, flusher)) = self.flushing.take() else { return Ok(()) };
        let flushed = flusher.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        flushed.map_err(|cause| Error::write(&target, cause))
    }

    fn staged(&self, name: &str) -> PathBuf {
        self.staging.path().join("new").join(name)
    }

    /// The files of the earlier run that this one does not replace, and that are as that run left them.
    fn stale_files(&self) -> Vec<String> {
        let listing = fs::read_to_string(self.folder.join(&self.list)).unwrap_or_default();
        let is_stale = |&(size, name): &(&str, &str)| {
            let path = self.folder.join(name);
            let is_unchanged =
                path.symlink_metadata().is_ok_and(|file| file.is_file() && size.parse() == Ok(file.len()));
            let is_here = path.canonicalize().ok() == self.folder.canonicalize().ok().map(|folder| folder.join(name));
            is_unchanged && is_here && self.check(name).is_ok() && !self.names.iter().any(|new| new == name)
        };
        listing.lines().filter_map(|line| line.split_once('\t')).filter(is_stale).map(|(_, name)| name.into()).collect()
    }
}

fn stays_inside(name: &str) -> bool {
    !name.contains('\n') && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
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
