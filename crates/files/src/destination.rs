//! The folder of a job, checked before the work and filled after it.

use std::path::{Path, PathBuf};

use cellmosaic_core::Run;

use crate::Result;
use crate::folder::OutputFolder;
use crate::staging::{start_writing, try_out};

/// The output folder of a job. Nothing is written to it until the work is done.
#[doc(hidden)]
pub struct Destination<'a> {
    folder: &'a Path,
    kind: &'static str,
    inputs: Vec<PathBuf>,
    names: Vec<String>,
    unlisted: fn(&Path) -> Vec<String>,
}

impl<'a> Destination<'a> {
    /// Checks, before a long computation, that the job's files can be written and would not be mixed with files of the
    /// same names from another source.
    ///
    /// `names` lists everything that a job of this kind may write. A name that ends in `/` is a folder of files whose
    /// names depend on the result, and one that ends in `.json` is the [record](OutputFolder::write_record).
    pub fn new(folder: &'a Path, kind: &'static str, inputs: &[PathBuf], names: &[&str], run: &Run) -> Result<Self> {
        Self::adopting(folder, kind, inputs, names, |_| Vec::new(), run)
    }

    /// As [`new`](Self::new). In a folder with no manifest, `unlisted` names the files that an earlier version wrote.
    pub fn adopting(
        folder: &'a Path,
        kind: &'static str,
        inputs: &[PathBuf],
        names: &[&str],
        unlisted: fn(&Path) -> Vec<String>,
        run: &Run,
    ) -> Result<Self> {
        let names = names.iter().map(|&name| name.into()).collect();
        let destination = Self { folder, kind, inputs: inputs.to_vec(), names, unlisted };
        try_out(run, || destination.open(run)?.check_all(&destination.names))?;
        Ok(destination)
    }

    /// Opens the folder for writing. It checks for cancellation between files.
    pub fn open(&self, run: &Run) -> Result<OutputFolder> {
        start_writing(run)?;
        let mut folder = OutputFolder::create(self.folder, self.kind, &self.inputs)?;
        folder.record = self.names.iter().find(|name| name.ends_with(".json")).cloned();
        (folder.run, folder.unlisted) = (run.clone(), self.unlisted);
        Ok(folder)
    }
}
