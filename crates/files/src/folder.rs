//! A folder whose output files are replaced together.

use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use cellmosaic_core::Run;

use crate::list::{Claim, List, Mark, UNKNOWN, stays_inside};
use crate::staging::{Staging, naming, start_writing};
use crate::turn::{Turn, UNFINISHED};
use crate::whole::{check_not_input, flush};
use crate::{Error, Result};

/// Stages the files of one run in a hidden folder, and moves them into the output folder together.
///
/// - Nothing visible changes until [`commit`](Self::commit), and dropping the value removes the staged files. Those of
///   a killed process stay hidden, and the next run removes them.
/// - The files of an earlier run of the same kind are replaced or removed, so no stale file remains. A hidden manifest
///   lists them. Inputs, unlisted files and files that have changed since are never touched.
/// - Commits into one folder run one at a time. If a process is killed during a commit,
///   [`check_finished`](crate::check_finished) rejects its files until the next commit of that kind replaces them.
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
    kind: String,
    inputs: Vec<PathBuf>,
    /// The staged files, in the order in which they were written and will arrive.
    staged: Vec<(String, Mark)>,
    /// The file that repeats the list.
    pub(crate) record: Option<String>,
    /// Names an earlier version's files, in a folder that has no list.
    pub(crate) unlisted: fn(&Path) -> Vec<String>,
    pub(crate) run: Run,
    /// The file that is still on its way to the disk.
    flushing: Option<(String, JoinHandle<io::Result<Mark>>)>,
    staging: Staging,
}

/// The renames of a commit: the mark that it is unfinished, all old files out, all new files in, and the list.
///
/// So the folder never holds files of two runs, and the record is there only while all the others are.
struct Moves {
    renames: Vec<(PathBuf, PathBuf)>,
    leaving: List,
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
        Ok(Self {
            folder: folder.into(),
            kind: kind.into(),
            inputs: inputs.to_vec(),
            staged: Vec::new(),
            record: None,
            unlisted: |_| Vec::new(),
            run: Run::default(),
            flushing: None,
            staging: Staging::within(folder).map_err(|cause| Error::write(folder, cause))?,
        })
    }

    /// Checks, without writing, that the file `name` could be added.
    ///
    /// # Errors
    /// If the path is outside the folder, or is that of an input, a folder, or a file that no earlier run wrote.
    pub fn check(&self, name: &str) -> Result<()> {
        self.check_name(name)?;
        let _turn = Turn::take(&self.folder)?;
        self.claim().check(&self.folder, name)
    }

    /// Checks the `names` of a [`Destination`](crate::Destination), and that the earlier run's files can all go.
    pub(crate) fn check_all(&self, names: &[String]) -> Result<()> {
        let _turn = Turn::take(&self.folder)?;
        let claim = self.claim();
        let (folders, files): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.ends_with('/'));
        for name in files {
            self.check_name(name).and_then(|()| claim.check(&self.folder, name))?;
        }
        for name in folders.into_iter().filter(|&folder| !claim.listed.names().any(|name| name.starts_with(folder))) {
            let path = self.folder.join(name.trim_end_matches('/'));
            if path.read_dir().map_or_else(|_| path.exists(), |mut entries| entries.next().is_some()) {
                return Err(Error::NotOurs { path, cause: UNKNOWN });
            }
        }
        claim.listed.names().filter(|name| !self.is_input(name)).try_for_each(|name| claim.check(&self.folder, name))
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let target = self.folder.join(name);
        let refuse = |kind: io::ErrorKind| Err(Error::write(&target, kind.into()));
        match (stays_inside(name), target.is_dir()) {
            (false, _) => refuse(io::ErrorKind::InvalidFilename),
            (true, true) => refuse(io::ErrorKind::IsADirectory),
            (true, false) => check_not_input(&target, &self.inputs),
        }
    }

    fn is_input(&self, name: &str) -> bool {
        check_not_input(self.folder.join(name), &self.inputs).is_err()
    }

    /// Stages the file `name`, which `write` makes at the path it is given.
    ///
    /// # Errors
    /// If the path is outside the folder, or is that of an input or a folder; or if `write` fails.
    pub fn write(&mut self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        start_writing(&self.run)?;
        self.check_name(name)?;
        let (staged, target) = (self.staged_path(name), self.folder.join(name));
        make_parent(&staged).map_err(|cause| Error::write(&target, cause))?;
        write(&staged).map_err(naming(&target))?;
        self.finish_flushing()?;
        let flusher = thread::Builder::new().spawn(move || flush(&staged).and_then(|()| Mark::of_file(&staged)));
        self.flushing = Some((name.into(), flusher.map_err(|cause| Error::write(&target, cause))?));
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

    /// Stages the last file: a JSON object that describes the run. It gains the key `outputs`, which identifies the
    /// run's files in a copy of the folder that lacks the hidden manifest.
    #[doc(hidden)]
    pub fn write_record(&mut self, name: &str, json: &str) -> Result<()> {
        self.finish_flushing()?;
        self.record = Some(name.into());
        self.write_text(name, &List(self.staged.iter().cloned().collect()).added_to_record(name, json))
    }

    /// Locks the folder, replaces the earlier run's files with the staged ones, and returns the paths of the new files.
    ///
    /// # Errors
    /// If a file would replace one that is not an earlier run's, or cannot be moved. The folder is then unchanged.
    pub fn commit(mut self) -> Result<Vec<PathBuf>> {
        self.finish_flushing()?;
        start_writing(&self.run)?;
        let _turn = Turn::take(&self.folder)?;
        let Moves { renames, leaving } = self.plan()?;
        // The mark of a run that was killed must outlast a failure of this one.
        let kept = usize::from(self.unfinished().exists());
        let mut moved = Ok(());
        for (done, (from, to)) in renames.iter().enumerate() {
            moved = rename(from, to);
            if moved.is_err() {
                _ = renames[..done].iter().skip(kept).rev().try_for_each(|(from, to)| fs::rename(to, from));
                break;
            }
        }
        let finished = moved.and_then(|()| fs::remove_file(self.unfinished()));
        _ = fs::remove_dir(self.folder.join(UNFINISHED));
        finished.map_err(|cause| Error::write(&self.folder, cause))?;
        for inner in leaving.names().flat_map(|name| Path::new(name).ancestors().skip(1)) {
            if !inner.as_os_str().is_empty() {
                _ = fs::remove_dir(self.folder.join(inner));
            }
        }
        Ok(self.staged.iter().map(|(name, _)| self.folder.join(name)).collect())
    }

    fn plan(&self) -> Result<Moves> {
        let claim = self.claim();
        self.staged.iter().try_for_each(|(name, _)| claim.check(&self.folder, name))?;
        let new = List(self.staged.iter().cloned().collect());
        let here = self.folder.canonicalize().map_err(|cause| Error::write(&self.folder, cause))?;
        let is_here = |name: &str| self.folder.join(name).canonicalize().is_ok_and(|path| path == here.join(name));
        let (leaving, staying) =
            claim.ours.0.into_iter().partition(|(name, _)| new.has(name) || is_here(name) && !self.is_input(name));
        let leaving = List(leaving);

        let staged_list = |name: &str, list: List| {
            let path = self.staging.join(name);
            list.write(&path).map(|()| path).map_err(|cause| Error::write(&self.folder, cause))
        };
        let mut renames = vec![(staged_list("unfinished", List(&leaving.0 | &new.0))?, self.unfinished())];
        let mut old = Vec::from_iter(leaving.names());
        old.dedup();
        old.sort_by_key(|&name| Some(name) != self.record.as_deref());
        let aside = |(place, name)| (self.folder.join(name), self.staging.join(&format!("old-{place}")));
        renames.extend(old.into_iter().enumerate().map(aside));
        renames.extend(self.staged.iter().map(|(name, _)| (self.staged_path(name), self.folder.join(name))));
        renames.push((staged_list("list", List(&new.0 | &staying))?, self.list()));
        Ok(Moves { renames, leaving })
    }

    /// The files of the earlier run of this kind. The caller has the turn.
    fn claim(&self) -> Claim {
        let mut listed = List(&List::read(&self.list()).0 | &List::read(&self.unfinished()).0);
        match self.record.as_ref().and_then(|record| List::in_record(&self.folder, record)) {
            Some(recorded) => listed.0.extend(recorded.0),
            None if listed.0.is_empty() => listed = List::of_files(&self.folder, (self.unlisted)(&self.folder)),
            None => {}
        }
        Claim::new(&self.folder, listed)
    }

    fn finish_flushing(&mut self) -> Result<()> {
        let Some((name, flusher)) = self.flushing.take() else { return Ok(()) };
        let flushed = flusher.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        let mark = flushed.map_err(|cause| Error::write(&self.folder.join(&name), cause))?;
        self.staged.retain(|(other, _)| *other != name);
        self.staged.push((name, mark));
        Ok(())
    }

    fn staged_path(&self, name: &str) -> PathBuf {
        self.staging.join("new").join(name)
    }

    fn list(&self) -> PathBuf {
        self.folder.join(format!(".cellmosaic-{}", self.kind))
    }

    fn unfinished(&self) -> PathBuf {
        self.folder.join(UNFINISHED).join(&self.kind)
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    make_parent(to).and_then(|()| fs::rename(from, to))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check_finished;

    const RUNS: [(&str, &[&str]); 3] =
        [("first", &["a.csv", "lower.csv", "extras/b.csv"]), ("second", &["a.csv", "c.csv"]), ("third", &["a.csv"])];
    const NAMES: [&str; 5] = ["a.csv", "c.csv", "extras/b.csv", "lower.csv", "run.json"];

    fn staged(folder: &Path, run: usize) -> OutputFolder {
        let (mut out, (text, names)) = (OutputFolder::create(folder, "result", &[]).unwrap(), RUNS[run]);
        names.iter().for_each(|name| out.write_text(name, text).unwrap());
        out.write_record("run.json", &format!("{{\n  \"run\": \"{text}\"\n}}\n")).unwrap();
        out.finish_flushing().unwrap();
        out
    }

    /// Leaves what a kill after `steps` renames would, and says whether there are that many.
    fn kill(folder: &Path, run: usize, steps: usize) -> bool {
        let out = staged(folder, run);
        let renames = out.plan().unwrap().renames;
        renames.iter().take(steps).for_each(|(from, to)| rename(from, to).unwrap());
        steps <= renames.len()
    }

    /// The one run whose files are there, and whether all are.
    fn found(folder: &Path) -> Option<(usize, bool)> {
        let texts = Vec::from_iter(NAMES.iter().filter_map(|name| fs::read_to_string(folder.join(name)).ok()));
        let run = RUNS.iter().position(|(text, _)| texts.first().is_some_and(|first| first.contains(text)))?;
        assert!(texts.iter().all(|text| text.contains(RUNS[run].0)), "a mixture: {texts:?}");
        let is_whole = texts.len() == RUNS[run].1.len() + 1;
        assert_eq!(folder.join("run.json").exists(), is_whole);
        Some((run, is_whole))
    }

    #[test]
    fn kills_at_any_steps_of_two_commits_leave_no_mixture_and_the_next_run_mends_the_folder() {
        for (first, second) in (1..=9).flat_map(|first| (0..=10).map(move |second| (first, second))) {
            let scratch = tempfile::tempdir().unwrap();
            let folder = scratch.path();
            staged(folder, 0).commit().unwrap();
            assert!(kill(folder, 1, first) && (first < 9 || found(folder) == Some((1, true))));
            found(folder);
            kill(folder, 0, second);
            found(folder);
            for file in NAMES.map(|name| folder.join(name)).iter().filter(|file| file.exists()) {
                assert!(matches!(check_finished(file), Err(Error::Unfinished { .. })), "{first}, {second}: {file:?}");
            }
            staged(folder, 2).commit().unwrap();
            assert_eq!(found(folder), Some((2, true)));
            check_finished(folder.join("a.csv")).unwrap();
        }
    }

    #[test]
    fn commits_at_once_take_turns() {
        for _ in 0..100 {
            let scratch = tempfile::tempdir().unwrap();
            let (folder, ready) = (&scratch.path().join("out"), &std::sync::Barrier::new(RUNS.len()));
            thread::scope(|scope| {
                for run in 0..RUNS.len() {
                    let out = staged(folder, run);
                    scope.spawn(move || {
                        ready.wait();
                        out.commit().unwrap();
                        check_finished(folder.join("a.csv")).unwrap();
                    });
                }
            });
            assert!(matches!(found(folder), Some((_, true))));
        }
    }
}
