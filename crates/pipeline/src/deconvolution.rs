//! A result that is in memory.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Fit, Groups, Histologies, Output, OutputData, Positions, Run};
use cellmosaic_io::Frame;

use crate::clock::Clock;
use crate::{Result, RunRecord, destination};

/// The contents of a result folder in memory, from [`DeconvolveJob::fit`](crate::DeconvolveJob::fit) or
/// [`read`](Self::read).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deconvolution {
    /// The fit, with the notes of every step.
    pub fit: Fit<Vec<Output>>,
    /// The contents of `run.json`, with the checks.
    pub record: RunRecord,
    /// The slide of each spot.
    pub slides: Groups,
    pub(crate) positions: Option<Positions>,
    pub(crate) histologies: Histologies,
    pub(crate) annotations: Frame,
    pub(crate) opened: Vec<PathBuf>,
    pub(crate) clock: Clock,
}

impl Deconvolution {
    /// Writes the result folder `out`, and returns the record with the time taken.
    ///
    /// # Errors
    /// If the folder cannot be written, or the run is cancelled. The folder is then unchanged.
    pub fn save(&self, out: &Path, run: &Run) -> Result<RunRecord> {
        let has_expression = self.fit.extras.iter().any(|output| matches!(output.data, OutputData::Expression(_)));
        let destination = destination::for_result(out, &self.opened, has_expression, run)?;
        self.write(&destination, self.clock.resumed(), run)
    }
}
