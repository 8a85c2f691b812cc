//! A job's one output file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use cellmosaic_core::Run;

use crate::list::{Claim, List, Mark, stays_inside};
use crate::staging::{Staging, naming, start_writing, try_out};
use crate::turn::Turn;
use crate::whole::{check_not_input, flush, is_stream, resolved};
use crate::{Error, Result};

/// The hidden list of the files in a folder that were written one at a time.
const LIST: &str = ".cellmosaic-files";

/// The output file of a job. It replaces only an empty file, or an unmodified file that such a job wrote.
#[doc(hidden)]
pub struct OutputFile<'a> {
    path: &'a Path,
    /// The mark of the file that was there, if its contents showed it to be this job's.
    signed: Option<Mark>,
}

impl<'a> OutputFile<'a> {
    /// Checks, before a long computation, that the file can be written.
    pub fn new(path: &'a Path, inputs: &[PathBuf], run: &Run) -> Result<Self> {
        Self::adopting(path, inputs, |_| false, run)
    }

    /// As [`new`](Self::new). For an existing file that is in no manifest, `is_signed` says whether its contents show
    /// that such a job wrote it.
    pub fn adopting(path: &'a Path, inputs: &[PathBuf], is_signed: fn(&Path) -> bool, run: &Run) -> Result<Self> {
        check_not_input(path, inputs)?;
        let signed = (path.is_file() && is_signed(path)).then(|| Mark::of_file(path).ok()).flatten();
        let file = Self { path, signed };
        if !is_stream(path) {
            try_out(run, || {
                let (folder, name) = place_of(path).map_err(|cause| Error::write(path, cause))?;
                let _staging = Staging::within(&folder).map_err(|cause| Error::write(path, cause))?;
                let _turn = Turn::take(&folder)?;
                file.claim(&folder, &name).map(drop)
            })?;
        }
        Ok(file)
    }

    /// Calls `write` to make the file in a hidden folder, and then moves it into place.
    pub fn write(self, run: &Run, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        start_writing(run)?;
        if is_stream(self.path) {
            return write(self.path);
        }
        let failed = |cause| Error::write(self.path, cause);
        let (folder, name) = place_of(self.path).map_err(failed)?;
        let staging = Staging::within(&folder).map_err(failed)?;
        let (staged, staged_list) = (staging.join("file"), staging.join("list"));
        write(&staged).map_err(naming(self.path))?;
        let mark = flush(&staged).and_then(|()| Mark::of_file(&staged)).map_err(failed)?;

        let _turn = Turn::take(&folder)?;
        // The list goes first and covers the old file and the new, so that either is ours after a kill.
        let mut list = self.claim(&folder, &name)?;
        list.0.insert((name.clone(), mark));
        list.write(&staged_list).and_then(|()| fs::rename(staged_list, folder.join(LIST))).map_err(failed)?;
        fs::rename(staged, folder.join(name)).map_err(failed)
    }

    /// Checks that the file may be replaced, and gives what of the folder's list is still of use.
    fn claim(&self, folder: &Path, name: &str) -> Result<List> {
        let target = folder.join(name);
        let (own, mut others): (Vec<_>, Vec<_>) =
            List::read(&folder.join(LIST)).0.into_iter().partition(|(listed, _)| listed == name);
        let mut own = List(own.into_iter().collect());
        if target.metadata().is_ok_and(|file| file.len() == 0) {
            own = List::of_files(folder, vec![name.into()]);
        } else if own.0.is_empty() {
            own.0.extend(self.signed.map(|mark| (name.into(), mark)));
        }
        let claim = Claim::new(folder, own);
        claim.check(folder, name).map_err(|error| match error {
            Error::NotOurs { cause, .. } => Error::NotOurs { path: self.path.into(), cause },
            other => other,
        })?;
        others.retain(|(listed, _)| folder.join(listed).exists());
        Ok(List(others.into_iter().chain(claim.ours.0).collect()))
    }
}

/// The folder and the name of the file that `path` leads to.
fn place_of(path: &Path) -> io::Result<(PathBuf, String)> {
    let (folder, target) = resolved(path);
    match target.file_name().and_then(|name| name.to_str()).filter(|name| stays_inside(name)) {
        _ if target.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Some(name) => Ok((folder, name.into())),
        None => Err(io::ErrorKind::InvalidFilename.into()),
    }
}
