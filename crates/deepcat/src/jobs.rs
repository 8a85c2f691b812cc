//! From files to files: each `cellmosaic deepcat` command as a value with a `run`.
//!
//! An output appears whole or not at all, and never replaces an input. Each `run` returns the notes for its user.

mod apply;
mod prepare;
mod simulate;
mod train;

pub use apply::{DatabaseFile, ModelInput, MotifsJob, MutagenesisJob, PredictJob, TomtomJob};
pub use prepare::{LabelsJob, Scheme, SplitJob, WindowsJob};
pub use simulate::SimulateJob;
pub use train::{Baseline, BaselineJob, DataFiles, KernelSource, TrainJob};

use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Run};
use cellmosaic_io::OutputFolder;

use crate::{Result, Sequences, Split};

/// The name of the model in a folder written by [`TrainJob`].
pub const MODEL_FILE: &str = "model.safetensors";

/// Once this stage is reported, a job that is cancelled cleans up after itself.
fn start_writing(run: &Run) -> Result<()> {
    Ok(run.report("writing", 0, 1)?)
}

/// A folder that is known to take these files, but that holds nothing until the work is done.
struct Destination<'a> {
    folder: &'a Path,
    kind: &'static str,
    inputs: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    fn new(folder: &'a Path, kind: &'static str, inputs: Vec<PathBuf>, names: &[&str]) -> Result<Self> {
        let trial = OutputFolder::create(folder, kind, &inputs)?;
        names.iter().try_for_each(|name| trial.check(name))?;
        Ok(Self { folder, kind, inputs })
    }

    fn open(&self, run: &Run) -> Result<OutputFolder> {
        start_writing(run)?;
        Ok(OutputFolder::create(self.folder, self.kind, &self.inputs)?)
    }
}

fn read_sequences(path: &Path, length: Option<usize>) -> Result<Sequences> {
    let Some(length) = length else { return Sequences::read(path) };
    cellmosaic_core::setting::within("length", length, 1..=crate::windows::LONGEST_SEQUENCE)?;
    Ok(Sequences::read(path)?.with_length(length))
}

fn write_split(path: &Path, split: &Split) -> cellmosaic_io::Result<()> {
    let parts = Groups::from_labels(split.parts().iter().map(|part| part.name()));
    cellmosaic_io::write_labels(path, "id", split.ids(), &[("split", &parts)])
}
