//! The `cellmosaic deepcat` commands as structs, whose `run` reads input files and writes results.
//!
//! Outputs are written atomically, and never replace an input. Each `run` returns notes to show to the user.

mod apply;
mod explain;
mod train;

pub use apply::{DatabaseFile, ModelInput, MotifsJob, MutagenesisJob, PredictJob, TomtomJob};
pub use cellmosaic_dna::jobs::{LabelsJob, Scheme, SimulateJob, SplitJob, WindowsJob};
pub use explain::ExplainJob;
pub use train::{Baseline, BaselineJob, DataFiles, KernelSource, TrainJob};

use std::path::Path;

use cellmosaic_core::{Note, Processor};
use cellmosaic_dna::jobs::write_split;
use cellmosaic_files::Destination;

use crate::{Result, Sequences};

/// The name of the model in a folder written by [`TrainJob`].
pub const MODEL_FILE: &str = "model.safetensors";

fn device_notes(device: Processor) -> Vec<Note> {
    Vec::from_iter(device.cpu_note("DeepCAT"))
}

fn read_sequences(path: &Path, length: Option<usize>) -> Result<Sequences> {
    let Some(length) = length else { return Sequences::read(path) };
    cellmosaic_core::setting::within("length", length, 1..=cellmosaic_dna::windows::LONGEST_SEQUENCE)?;
    Ok(Sequences::read(path)?.with_length(length))
}
