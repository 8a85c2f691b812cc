//! Where a method runs.

use serde::{Deserialize, Serialize};

use crate::{Note, NoteKind};

/// The device that a model is asked to run on. Every model that trains a network has it as its setting `device`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Processor {
    /// The CPU. One seed gives the same result on any number of threads.
    #[default]
    Cpu,
    /// A GPU, if Tangram maps single cells, which needs the feature `gpu`. Other models run on the CPU, with a note.
    Gpu,
}

impl Processor {
    /// The note of a `model` that always runs on the CPU, or `None` unless a GPU was asked for.
    ///
    /// ```
    /// use cellmosaic_core::Processor;
    ///
    /// assert!(Processor::Cpu.cpu_note("scaden").is_none());
    /// assert!(Processor::Gpu.cpu_note("scaden").unwrap().message.starts_with("scaden ran on the CPU"));
    /// ```
    pub fn cpu_note(self, model: &str) -> Option<Note> {
        let message = format!("{model} ran on the CPU, which is the faster device for this model");
        (self == Self::Gpu).then(|| Note::info(NoteKind::NotUsed, message))
    }
}
