//! Assigning a cell type to each single cell.

use std::path::Path;

use cellmosaic_auto::Auto;
use cellmosaic_checks::Checks;
use cellmosaic_core::{Composition, Convergence, Extras, Fit, Output, OutputData, Run, Shares, Spots, Status};
use cellmosaic_counts::typing::{Annotation, Context, Typing};
use cellmosaic_io::{Inputs, Request, load, write_labels};
use serde_json::json;

use crate::clock::Clock;
use crate::error::{both_sides, concerning};
use crate::output::{Destination, Files};
use crate::record::{describe_request, files_of, job_json};
use crate::{ChosenMethod, Deconvolution, Result, RunRecord};

const FILES: [&str; 9] = [
    "labels.csv",
    "cells.csv",
    "probabilities.csv",
    "log_likelihoods.csv",
    "profiles.csv",
    "checks.csv",
    "result.h5ad",
    "report.html",
    "annotation.json",
];

/// Gives each cell its most probable type, as `cellmosaic annotate` does.
///
/// It writes `labels.csv` (the column `cell_type`), `cells.csv` (each label's probability and the cell's background),
/// `probabilities.csv`, `log_likelihoods.csv`, `profiles.csv` and `annotation.json`. It also writes `checks.csv`,
/// `result.h5ad` and `report.html` as a [`DeconvolveJob`](crate::DeconvolveJob) does, treating the probabilities as
/// proportions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AnnotateJob {
    /// The input files, with the cells in place of spots. Their negative probes, if any, give the background.
    pub inputs: Request,
    /// The model.
    pub typing: Typing,
    /// Whether to [correct for the platform effect](Auto::annotate) and calibrate the probabilities; on by default.
    pub adapt: bool,
    /// A column of cohorts: groups of cells that other evidence shows to be alike. Each cohort gets its own prior.
    pub cohort_key: Option<String>,
}

impl AnnotateJob {
    /// A job with the default model and no cohorts.
    pub fn new(inputs: Request) -> Self {
        Self { inputs, typing: Typing::default(), adapt: true, cohort_key: None }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If an input cannot be read or used, the output cannot be written, or the run is cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Annotation> {
        run.report("reading", 0, 1)?;
        let (clock, inputs) = (Clock::start(), load(&self.inputs)?);
        let destination = Destination::new(out, "annotation", &inputs.files, &FILES, run)?;
        let (found, result) = self.annotate(inputs, clock, run)?;
        let mut files = destination.open(run)?;
        result.write_beside(&mut files, |files| {
            let labels = [("cell_type", &found.labels)];
            files.write("labels.csv", |path| write_labels(path, "cell", found.probabilities.rows(), &labels))?;
            found
                .outputs()
                .iter()
                .filter(|output| output.table().is_some())
                .try_for_each(|output| files.output("", output))
        })?;
        let inputs = describe_request(&self.inputs);
        let settings =
            json!({ "inputs": inputs, "typing": self.typing, "adapt": self.adapt, "cohort_key": self.cohort_key });
        files.write_record("annotation.json", &job_json("annotate", settings, &found.notes))?;
        files.commit()?;
        Ok(found)
    }

    /// Does the job, and writes nothing. The second result has the probabilities as proportions, and the checks.
    ///
    /// # Errors
    /// If an input cannot be read or used, or the run is cancelled.
    pub fn fit(&self, run: &Run) -> Result<(Annotation, Deconvolution)> {
        run.report("reading", 0, 1)?;
        let clock = Clock::start();
        self.annotate(load(&self.inputs)?, clock, run)
    }

    fn annotate(&self, mut inputs: Inputs, mut clock: Clock, run: &Run) -> Result<(Annotation, Deconvolution)> {
        clock.lap("reading");
        let cohorts = self.cohort_key.as_ref().map(|key| inputs.annotations.groups(key)).transpose()?;
        let context = Context { cohorts, ..Context::default() };
        let (cells, signatures, sides) = (&inputs.spots, inputs.sources.signatures(), both_sides(&self.inputs));
        let found = match self.adapt {
            true => Auto::default().annotate(cells, inputs.sources.clone(), &self.typing, &context, run),
            false => self.typing.annotate(cells, signatures, &context, run),
        };
        let mut found = found.map_err(concerning(&sides))?;
        found.notes.splice(..0, inputs.notes.drain(..));
        let (mut record, composition) = (self.record(run), composition_of(&found, cells));
        record.format = Some(inputs.format);
        let checks = Checks::new(cells, signatures, &composition).map_err(concerning(&sides))?;
        let markers = cells.positions().map(|_| crate::figures::marker_output(&checks, cells));
        record.conclude(checks, &mut found.notes);
        let labels = Output::new(
            "labels",
            "The most probable type of each cell.",
            OutputData::Labels(cells.names().clone(), found.labels.clone()),
        );
        let fit = Fit::new(
            composition,
            Convergence::exact(),
            found.notes.clone(),
            [labels].into_iter().chain(markers).collect(),
        );
        clock.lap("fitting");
        let result = Deconvolution {
            record: record.describing(&fit),
            fit,
            slides: cells.slides().clone(),
            histologies: inputs.histologies,
            positions: cells.positions().cloned(),
            annotations: inputs.annotations,
            opened: inputs.files,
            clock,
        };
        Ok((found, result))
    }

    fn record(&self, run: &Run) -> RunRecord {
        RunRecord {
            title: cellmosaic_io::sample_name(&self.inputs.spots),
            method: "annotate".into(),
            citation: "Danaher et al., bioRxiv 2022.10.19.512902 (2022)".into(),
            settings: json!({ "typing": self.typing, "adapt": self.adapt }),
            inputs: describe_request(&self.inputs),
            files: files_of(&self.inputs),
            ..RunRecord::new(&ChosenMethod::default(), run.seed())
        }
    }
}

/// A cell's expected share of each type is its probability.
fn composition_of(found: &Annotation, cells: &Spots) -> Composition {
    let status = |(&confidence, &is_on_tissue): (&f64, &bool)| match (confidence > 0.0, is_on_tissue) {
        (true, _) => Status::Fitted,
        (false, true) => Status::NoCounts,
        (false, false) => Status::OffTissue,
    };
    let status = found.confidence.iter().zip(cells.on_tissue()).map(status).collect();
    Composition::new(found.probabilities.clone(), Shares::Cells, found.probabilities.clone(), status)
}
