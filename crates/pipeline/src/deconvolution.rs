//! A result that is still in memory.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Fit, Groups, Output, OutputData, Positions, Run};
use cellmosaic_io::Frame;

use crate::clock::Clock;
use crate::folder::ResultFolder;
use crate::{Result, RunRecord, destination};

/// What [`DeconvolveJob::fit`](crate::DeconvolveJob::fit) found: all that a result folder holds, not yet written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deconvolution {
    /// The fit, with the notes of every step.
    pub fit: Fit<Vec<Output>>,
    /// The contents of `run.json`, with the checks.
    pub record: RunRecord,
    /// The slide of each spot.
    pub slides: Groups,
    pub(crate) title: String,
    pub(crate) positions: Option<Positions>,
    pub(crate) annotations: Frame,
    pub(crate) opened: Vec<PathBuf>,
    pub(crate) clock: Clock,
}

impl Deconvolution {
    /// Writes the result folder `out`, and gives the record with the time taken.
    ///
    /// # Errors
    /// If the folder cannot be written, or the run is cancelled. It is then as it was.
    pub fn save(&self, out: &Path, run: &Run) -> Result<RunRecord> {
        let has_expression = self.fit.extras.iter().any(|output| matches!(output.data, OutputData::Expression(_)));
        let destination = destination::for_result(out, &self.opened, has_expression, run)?;
        self.folder().write(&destination, self.record.clone(), self.clock.resumed(), run)
    }

    /// The text of `report.html`.
    ///
    /// # Errors
    /// If the fit no longer has a row for each spot.
    pub fn report(&self) -> Result<String> {
        self.folder().page(&self.record)
    }

    pub(crate) fn folder(&self) -> ResultFolder<'_> {
        let Self { fit, slides, title, positions, annotations, .. } = self;
        let by_slide = slides.n_groups() > 1;
        ResultFolder { title: title.clone(), fit, positions: positions.as_ref(), slides, by_slide, annotations }
    }
}
