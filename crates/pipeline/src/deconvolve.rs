//! The main job: spots and cell types in, a result folder out.

mod folder;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use cellmosaic_bayes::Colocation;
use cellmosaic_core::{Extras, Fit, Note, Output, OutputData, Run, Sources};
use cellmosaic_io::{Inputs, Request, Source, load};

use self::folder::{ALWAYS_WRITTEN, EXTRAS, ResultFolder};
use crate::error::{both_sides, concerning};
use crate::output::Destination;
use crate::record::{describe_request, path_json};
use crate::{ChosenMethod, Effort, Error, ExtraRecord, Result, RunRecord, SignatureRecipe};

/// Reads spots and cell types, fits a method and writes a result folder, as `cellmosaic deconvolve` does.
///
/// | File | Holds |
/// |---|---|
/// | `proportions.csv`, `rna_shares.csv` | Each type's share of a spot's cells, and of its RNA |
/// | `abundance.csv` | Numbers of cells, if the method estimates them |
/// | `lower.csv`, `upper.csv` | A 90% interval of each proportion, if the method gives one |
/// | `status.csv` | What became of each spot, and its slide |
/// | `extras/` | The method's own results, listed in `run.json` |
/// | `result.h5ad` | All of those for scanpy, with the feature `hdf5` |
/// | `report.html` | Maps and charts, in one file |
/// | `run.json` | A [`RunRecord`] |
///
/// The [crate page](crate) has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deconvolution {
    /// The files, and how to read them.
    pub inputs: Request,
    /// The method.
    pub method: ChosenMethod,
    /// How a reference becomes signatures.
    pub signatures: SignatureRecipe,
    /// Finds groups of types that occur together, as further extras.
    pub colocation: Option<Colocation>,
    /// Whether to write each type's expected expression into `expression/`. It needs cell2location and the feature
    /// `hdf5`, and takes as much room as the counts for each type.
    pub expression: bool,
}

/// What a [`Deconvolution`] wrote.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The fit, with the notes of every step.
    pub fit: Fit<Vec<Output>>,
    /// The contents of `run.json`.
    pub record: RunRecord,
}

impl Deconvolution {
    /// The default method, and nothing optional.
    pub fn new(inputs: Request) -> Self {
        let (method, signatures) = Default::default();
        Self { inputs, method, signatures, colocation: None, expression: false }
    }

    fn check(&self) -> Result<()> {
        if self.expression && !(self.method.gives_expression() && cfg!(feature = "hdf5")) {
            let needs = if cfg!(feature = "hdf5") { "the method cell2location" } else { "the feature `hdf5`" };
            return Err(Error::Needs { asked: "the expression of each type", needs });
        }
        let wants_cells = self.signatures != SignatureRecipe::default() || !self.inputs.covariates.is_empty();
        if wants_cells && matches!(self.inputs.source, Source::Signatures(_)) {
            let asked = "a covariate, gene filter or way of making signatures";
            return Err(Error::Needs { asked, needs: "a reference of single cells, not signatures" });
        }
        Ok(())
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If an input cannot be read or fitted, the output cannot be written, or the run is cancelled. The folder is
    /// then as it was.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Outcome> {
        self.check()?;
        let mut clock = Clock::start();
        run.report("reading", 0, 1)?;
        let Inputs { spots, format, sources, annotations, mut notes, files, .. } = load(&self.inputs)?;
        let destination = Destination { folder: out, kind: "result", inputs: &files };
        destination.check(&ALWAYS_WRITTEN, run)?;
        clock.lap("reading");

        let sides = both_sides(&self.inputs);
        let recipe = sources.reference().map(|reference| self.signatures.describe(reference));
        let sources = self.with_signatures(sources, run).map_err(concerning(&sides[1..]))?;
        clock.lap("signatures");

        let (mut fit, expression) =
            self.method.fit(&spots, &sources, self.expression, run).map_err(concerning(&sides))?;
        // The counts are the largest thing held, and nothing from here on needs them.
        let (positions, slides) = (spots.positions().cloned(), spots.slides().clone());
        drop((spots, sources));
        notes.append(&mut fit.notes);
        fit.notes = notes;
        if let Some(colocation) = &self.colocation {
            add_colocation(colocation, &mut fit, run).map_err(concerning(&sides))?;
        }
        clock.lap("fitting");

        let mut record = self.record(&fit, recipe, run);
        let (positions, expression) = (positions.as_ref(), expression.as_ref());
        destination.write(run, |files| {
            let (fit, slides, annotations) = (&fit, &slides, &annotations);
            ResultFolder {
                request: &self.inputs,
                inputs: destination.inputs,
                fit,
                record: &record,
                positions,
                slides,
                annotations,
                format,
                expression,
            }
            .write(files)?;
            clock.lap("writing");
            record.effort = Some(clock.effort());
            files.text("run.json", &record.to_json())
        })?;
        Ok(Outcome { fit, record })
    }

    fn with_signatures(&self, sources: Sources, run: &Run) -> cellmosaic_core::Result<Sources> {
        let Some(reference) = sources.reference() else { return Ok(sources) };
        let remade = Sources::from(&self.signatures.apply(reference, run)?);
        Ok(sources.labelled().cloned().into_iter().fold(remade, Sources::with_labelled))
    }

    fn record(&self, fit: &Fit<Vec<Output>>, signatures: Option<serde_json::Value>, run: &Run) -> RunRecord {
        let mut statuses = BTreeMap::new();
        fit.composition.status.iter().for_each(|status| *statuses.entry(status.name()).or_insert(0) += 1);
        RunRecord {
            format_version: RunRecord::FORMAT_VERSION,
            version: crate::VERSION.to_owned(),
            method: self.method.name().to_owned(),
            citation: self.method.citation().to_owned(),
            settings: self.method.settings.clone(),
            seed: run.seed(),
            inputs: describe_request(&self.inputs, path_json),
            signatures,
            colocation: self.colocation.as_ref().map(crate::settings::to_json),
            types: fit.composition.types().to_vec(),
            shares_of: fit.composition.shares_of,
            spots: statuses.into_iter().map(|(status, count)| (status.to_owned(), count)).collect(),
            convergence: fit.convergence.clone(),
            notes: fit.notes.clone(),
            extras: fit.extras.iter().map(|output| (output.name.to_owned(), ExtraRecord::of(EXTRAS, output))).collect(),
            effort: None,
        }
    }
}

/// The original reads the 5% quantile of the abundance; other methods give the nearest thing that they have.
fn add_colocation(colocation: &Colocation, fit: &mut Fit<Vec<Output>>, run: &Run) -> cellmosaic_core::Result<()> {
    let quantile = fit.extras.iter().find(|output| output.name == "abundance_q05").map(|output| &output.data);
    let (what, table) = match (quantile, &fit.composition.abundance) {
        (Some(OutputData::Table(quantile)), _) => ("the 5% quantile of the numbers of cells", quantile),
        (_, Some(abundance)) => ("the numbers of cells", abundance),
        _ => ("the proportions", fit.proportions()),
    };
    let groups = colocation.fit(table, run)?;
    fit.notes.push(Note::info(format!("co-location is found from {what}")));
    fit.notes.extend((!groups.converged).then(|| Note::warning("the co-location analysis did not converge")));
    fit.extras.extend(groups.outputs());
    Ok(())
}

/// Times the stages of a run.
struct Clock {
    start: Instant,
    last_lap: Instant,
    laps: BTreeMap<String, f64>,
}

impl Clock {
    fn start() -> Self {
        Self { start: Instant::now(), last_lap: Instant::now(), laps: BTreeMap::new() }
    }

    fn lap(&mut self, stage: &str) {
        let since = std::mem::replace(&mut self.last_lap, Instant::now());
        self.laps.insert(stage.to_owned(), seconds(since));
    }

    fn effort(&self) -> Effort {
        Effort { threads: rayon::current_num_threads(), seconds: seconds(self.start), stage_seconds: self.laps.clone() }
    }
}

/// To a tenth of a millisecond.
fn seconds(since: Instant) -> f64 {
    (since.elapsed().as_secs_f64() * 1e4).round() / 1e4
}
