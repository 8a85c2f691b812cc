//! Giving each single cell a type.

use std::path::Path;

use cellmosaic_core::{Extras, OutputData, Run};
use cellmosaic_counts::typing::{Annotation, Context, Typing};
use cellmosaic_io::{Request, load, write_labels};
use serde_json::json;

use crate::Result;
use crate::error::{both_sides, concerning};
use crate::output::{Destination, Files};
use crate::record::{describe_request, job_json};

const FILES: [&str; 6] =
    ["labels.csv", "cells.csv", "probabilities.csv", "log_likelihoods.csv", "profiles.csv", "annotation.json"];

/// Gives each cell its most probable type, as `cellmosaic annotate` does.
///
/// It writes `labels.csv` (the column `cell_type`), `cells.csv` (each label's probability and the cell's
/// background), `probabilities.csv`, `log_likelihoods.csv`, `profiles.csv` and `annotation.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AnnotateJob {
    /// The files, with the cells in the place of spots. Their negative probes, if any, give the background.
    pub inputs: Request,
    /// The model.
    pub typing: Typing,
    /// A column that groups cells which are alike by other evidence; each group gets a prior of its own.
    pub cohort_key: Option<String>,
}

impl AnnotateJob {
    /// The default model, with no cohorts.
    pub fn new(inputs: Request) -> Self {
        Self { inputs, typing: Typing::default(), cohort_key: None }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If an input cannot be read or used, the output cannot be written, or the run is cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Annotation> {
        run.report("reading", 0, 1)?;
        let mut inputs = load(&self.inputs)?;
        let destination = Destination::new(out, "annotation", &inputs.files, &FILES, run)?;
        let cohorts = self.cohort_key.as_ref().map(|key| inputs.annotations.groups(key)).transpose()?;
        let context = Context { cohorts, ..Context::default() };
        let found = self.typing.annotate(&inputs.spots, inputs.sources.signatures(), &context, run);
        let mut found = found.map_err(concerning(&both_sides(&self.inputs)))?;
        found.notes.splice(..0, inputs.notes.drain(..));

        let mut files = destination.open(run)?;
        let labels = [("cell_type", &found.labels)];
        files.write("labels.csv", |path| write_labels(path, "cell", inputs.spots.names(), &labels))?;
        let mut tables = found.outputs().into_iter().filter(|output| matches!(output.data, OutputData::Table(_)));
        tables.try_for_each(|output| files.output("", &output))?;
        let inputs = describe_request(&self.inputs);
        let settings = json!({ "inputs": inputs, "typing": self.typing, "cohort_key": self.cohort_key });
        files.write_record("annotation.json", &job_json("annotate", settings, &found.notes))?;
        files.commit()?;
        Ok(found)
    }
}
