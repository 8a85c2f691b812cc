//! Writing a job's files, all or none.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Output, OutputData, Run, Table};
use cellmosaic_io::{OutputFolder, write_labels, write_table};

use crate::{ExtraRecord, Result};

/// The [`Progress::stage`](cellmosaic_core::Progress::stage) during which a job has unfinished files on disk.
///
/// A job reports it before it makes any, and removes them if the run is then cancelled. During any other stage the
/// process may simply exit, and nothing is left behind.
pub const WRITING: &str = "writing";

/// Where a job's files go.
pub(crate) struct Destination<'a> {
    pub(crate) folder: &'a Path,
    /// A job replaces only the files of an earlier job of its kind.
    pub(crate) kind: &'static str,
    pub(crate) inputs: &'a [PathBuf],
}

impl Destination<'_> {
    /// Fails now, before long work, if the files `names` could not be written.
    pub(crate) fn check(&self, names: &[&str], run: &Run) -> Result<()> {
        run.report(WRITING, 0, 1)?;
        let folder = OutputFolder::create(self.folder, self.kind, self.inputs)?;
        names.iter().try_for_each(|name| folder.check(name))?;
        drop(folder);
        Ok(run.report("starting", 0, 1)?)
    }

    /// Makes all the files that `fill` writes appear, or none.
    pub(crate) fn write<T>(&self, run: &Run, fill: impl FnOnce(&mut Files<'_>) -> Result<T>) -> Result<T> {
        run.report(WRITING, 0, 1)?;
        let mut files = Files { folder: OutputFolder::create(self.folder, self.kind, self.inputs)?, run };
        let filled = fill(&mut files)?;
        run.report(WRITING, 1, 1)?;
        files.folder.commit()?;
        Ok(filled)
    }
}

/// The staged files of a job, which notices a cancelled run between one file and the next.
pub(crate) struct Files<'a> {
    folder: OutputFolder,
    run: &'a Run,
}

impl Files<'_> {
    pub(crate) fn add(&mut self, name: &str, write: impl FnOnce(&Path) -> cellmosaic_io::Result<()>) -> Result<()> {
        self.run.report(WRITING, 0, 1)?;
        Ok(self.folder.write(name, write)?)
    }

    /// `corner` heads the column of row names.
    pub(crate) fn table(&mut self, name: &str, corner: &str, table: &Table) -> Result<()> {
        self.add(name, |path| write_table(path, corner, table))
    }

    pub(crate) fn text(&mut self, name: &str, text: &str) -> Result<()> {
        Ok(self.folder.write_text(name, text)?)
    }

    /// Writes an output that [has a file](ExtraRecord::of), with the same `prefix`.
    pub(crate) fn output(&mut self, prefix: &str, output: &Output) -> Result<()> {
        match (ExtraRecord::of(prefix, output).file, &output.data) {
            (Some(file), OutputData::Table(table)) => self.table(&file, "name", table),
            (Some(file), OutputData::Labels(rows, labels)) => {
                self.add(&file, |path| write_labels(path, "name", rows, &[(output.name, labels)]))
            }
            (Some(file), OutputData::Model(bytes)) => Ok(self.folder.write_bytes(&file, bytes)?),
            _ => Ok(()),
        }
    }
}
