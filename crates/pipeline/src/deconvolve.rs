//! The main job: spots and cell types in, a result folder out.

use std::path::{Path, PathBuf};

use cellmosaic_bayes::Colocation;
use cellmosaic_core::{Extras, Fit, Groups, Note, NoteKind, Output, OutputData, Role, Run};
use cellmosaic_io::{Inputs, Request, load, load_onto, sample_name};
use serde_json::Value;

use crate::clock::Clock;
use crate::error::{both_sides, concerning};
use crate::figures::marker_output;
use crate::record::{SLIDE_NAME, describe_request, files_of};
use crate::{ChosenMethod, Deconvolution, Error, Fingerprints, Result, RunRecord, SignatureRecipe};

/// Reads spots and cell types, fits a method and writes a result folder, as `cellmosaic deconvolve` does.
///
/// | File | Holds |
/// |---|---|
/// /// | `proportions.csv`, `rna_shares.csv` | Each type's fraction of a spot's cells, and of its RNA |
/// | `abundance.csv` | Numbers of cells, if the method estimates them |
/// | `lower.csv`, `upper.csv` | A 90% interval of each proportion, if the method gives one |
/// /// | `status.csv` | Whether each spot was fitted, and its slide |
/// | `checks.csv` | The [checks](cellmosaic_checks::TypeCheck) on each type, with its reliability |
/// | `composition_by_slide.csv` | The mean proportions on each slide, if there are several |
/// /// | `extras/` | The method-specific results, listed in `run.json` |
/// | `result.h5ad` | All of those and the tissue image, for scanpy, with the feature `hdf5` |
/// | `report.html` | Maps and charts, in one file |
/// | `run.json` | A [`RunRecord`] |
///
/// The [crate page](crate) has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeconvolveJob {
    /// The files, and how to read them.
    pub inputs: Request,
    /// The method.
    pub method: ChosenMethod,
    /// How signatures are estimated from a reference.
    pub signatures: SignatureRecipe,
    /// The settings of a co-location analysis, which finds groups of types that occur together and adds them to the
    /// extras.
    pub colocation: Option<Colocation>,
    /// Whether to write each type's expected expression into `expression/`. It needs a method that
    /// [estimates it](cellmosaic_core::Method::gives_expression) and the feature `hdf5`. Each type takes as much disk
    /// space as the counts.
    pub expression: bool,
    /// The name of the slide, in the report and in a later merge.
    pub slide_name: Option<String>,
    /// The name of the study, which is the report's title. It defaults to the name of the slide, or else of its file.
    pub title: Option<String>,
    #[cfg(feature = "hdf5")]
    pub(crate) prepared: Option<crate::Prepared>,
}

/// What a [`DeconvolveJob`] or a merge wrote.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The fit, with the notes of every step.
    pub fit: Fit<Vec<Output>>,
    /// The contents of `run.json`.
    pub record: RunRecord,
    /// The files that were read.
    pub opened: Vec<PathBuf>,
}

impl DeconvolveJob {
    /// A job with the default method and no optional output.
    pub fn new(inputs: Request) -> Self {
        Self {
            inputs,
            method: ChosenMethod::default(),
            signatures: SignatureRecipe::default(),
            colocation: None,
            expression: false,
            slide_name: None,
            title: None,
            #[cfg(feature = "hdf5")]
            prepared: None,
        }
    }

    /// Fits `spots` with a `method` that was given a [trained model](ChosenMethod::model_file), and no reference.
    ///
    /// # Errors
    /// [`Error::Needs`] if the method was given no model.
    pub fn trained(spots: impl Into<PathBuf>, method: ChosenMethod) -> Result<Self> {
        let needs = "a reference, signatures, a prepared study or a trained model";
        let model = method.model_file().ok_or(Error::Needs { asked: "a fit", needs })?;
        let inputs = Request::new(spots, cellmosaic_io::Source::Signatures(model.into()));
        Ok(Self { method, ..Self::new(inputs) })
    }

    /// Fits `spots` as one slide of a prepared study, with the study's signatures, genes, platform effect, seed and
    /// reading options. `method` must be the [study's](crate::Prepared::method), though its device may differ.
    ///
    /// [`PrepareJob`](crate::PrepareJob) has an example.
    #[cfg(feature = "hdf5")]
    pub fn prepared(spots: impl Into<PathBuf>, prepared: crate::Prepared, method: ChosenMethod) -> Self {
        let inputs = prepared.request(spots.into());
        Self { method, prepared: Some(prepared), ..Self::new(inputs) }
    }

    fn check(&self) -> Result<()> {
        if self.expression && !(self.method.gives_expression_dyn() && cfg!(feature = "hdf5")) {
            let needs = if cfg!(feature = "hdf5") {
                "a method that gives it, such as cell2location"
            } else {
                "the feature `hdf5`"
            };
            return Err(Error::Needs { asked: "the expression of each type", needs });
        }
        if self.slide_name.as_ref().is_some_and(|name| name.trim().is_empty() || !self.is_one_input()) {
            return Err(Error::Needs { asked: "a slide's name", needs: "at least one letter, and a single input" });
        }
        self.signatures.check(&self.inputs)
    }

    fn is_one_input(&self) -> bool {
        self.inputs.more_spots.is_empty() && self.inputs.slides.is_empty()
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If an input cannot be read or fitted, the output cannot be written, or the run is cancelled. The folder is then
    /// unchanged.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Outcome> {
        let (result, destination) =
            self.fit_after(|files| crate::destination::for_result(out, files, self.expression, run), run)?;
        let record = result.write(&destination, result.clock.clone(), run)?;
        Ok(Outcome { fit: result.fit, record, opened: result.opened })
    }

    /// Does the job, and writes nothing.
    ///
    /// # Errors
    /// If an input cannot be read or fitted, or the run is cancelled.
    pub fn fit(&self, run: &Run) -> Result<Deconvolution> {
        Ok(self.fit_after(|_| Ok(()), run)?.0)
    }

    /// `check` gets the files that were read, before the work starts.
    fn fit_after<T>(&self, check: impl FnOnce(&[PathBuf]) -> Result<T>, run: &Run) -> Result<(Deconvolution, T)> {
        self.check()?;
        let mut clock = Clock::start();
        run.report("reading", 0, 1)?;
        let mut record = self.record(run);
        let Inputs { spots, format, sources, annotations, mut histologies, mut notes, files, .. } =
            self.load(&mut record)?;
        let (run, preparation) = (&run.with_seed(record.seed), record.fingerprints.take());
        let checked = check(&files)?;
        clock.lap("reading");

        let sides = both_sides(&self.inputs);
        let sources = match preparation {
            Some(_) => sources,
            None => {
                record.signatures = sources.reference().map(|reference| self.signatures.describe(reference));
                self.signatures.remake(sources, run).map_err(concerning(&sides[1..]))?
            }
        };
        let fingerprints = || Fingerprints::new(sources.signatures(), spots.counts().genes(), None);
        (record.fingerprints, record.format) = (Some(preparation.unwrap_or_else(fingerprints)), Some(format));
        clock.lap("signatures");

        let (mut fit, checks) =
            crate::panels::fit(&self.method, &spots, &sources, self.platform(), run).map_err(concerning(&sides))?;
        fit.extras.retain(|output| self.expression || !matches!(output.data, OutputData::Expression(_)));
        let slides = match &self.slide_name {
            Some(name) if spots.slides().n_groups() == 1 => {
                histologies = histologies.into_values().map(|histology| (name.clone(), histology)).collect();
                Groups::single(name, spots.len())
            }
            _ => spots.slides().clone(),
        };
        fit.extras.extend(spots.positions().map(|_| marker_output(&checks, &spots)));
        // The counts are the largest thing held, and nothing from here on needs them.
        let positions = spots.positions().cloned();
        drop((spots, sources));
        notes.append(&mut fit.notes);
        fit.notes = notes;
        if let Some(colocation) = &self.colocation {
            add_colocation(colocation, &mut fit, run).map_err(concerning(&sides))?;
        }
        record.conclude(checks, &mut fit.notes);
        clock.lap("fitting");

        let record = record.describing(&fit);
        Ok((Deconvolution { fit, record, slides, positions, histologies, annotations, opened: files, clock }, checked))
    }

    /// Reads the inputs. With a prepared study, `record` gets its seed, recipe and fingerprints.
    fn load(&self, #[cfg_attr(not(feature = "hdf5"), expect(unused))] record: &mut RunRecord) -> Result<Inputs> {
        #[cfg(feature = "hdf5")]
        if let Some(prepared) = &self.prepared {
            prepared.check(&self.method)?;
            let mut inputs = cellmosaic_io::load_with(&self.inputs, prepared.sources()?)?;
            let (signatures, id) = (inputs.sources.signatures(), prepared.fingerprint().to_owned());
            inputs.notes.extend(prepared.doubt(&inputs.spots, signatures.genes()).filter(|_| self.is_one_input()));
            if ![0, prepared.seed()].contains(&record.seed) {
                inputs.notes.push(Note::warning(
                    NoteKind::Comparability,
                    format!("the seed is that of the preparation, {}", prepared.seed()),
                ));
            }
            record.fingerprints = Some(Fingerprints::new(signatures, signatures.genes(), Some(id)));
            (record.seed, record.signatures) = (prepared.seed(), prepared.recipe());
            rename_source(record, "prepared");
            return Ok(inputs);
        }
        let Some((model, signatures)) = &self.method.model else { return Ok(load(&self.inputs)?) };
        let mut inputs = load_onto(&self.inputs, signatures.into())?;
        let source = self.inputs.source.path();
        let unused = Note::info(NoteKind::NotUsed, "it is not read, as the trained model has its own types");
        inputs.notes.extend((source != model).then(|| unused.in_file(source)));
        inputs.files.push(model.clone());
        Ok(inputs)
    }

    /// What a prepared study learned of the platform.
    fn platform(&self) -> Option<&str> {
        #[cfg(feature = "hdf5")]
        if let Some(prepared) = &self.prepared {
            return prepared.platform();
        }
        None
    }

    /// What was asked for.
    fn record(&self, run: &Run) -> RunRecord {
        let mut inputs = describe_request(&self.inputs);
        inputs.extend(self.slide_name.as_deref().map(|name| (SLIDE_NAME.to_owned(), Value::from(name))));
        let colocation = self.colocation.as_ref().map(crate::settings::to_json);
        let named = || sample_name(&self.inputs.spots).filter(|_| self.inputs.more_spots.is_empty());
        let title = self.title.clone().or_else(|| self.slide_name.clone()).or_else(named);
        let mut record = RunRecord { title, inputs, colocation, ..RunRecord::new(&self.method, run.seed()) };
        record.files.extend(files_of(&self.inputs));
        record
    }
}

#[cfg(feature = "hdf5")]
fn rename_source(record: &mut RunRecord, key: &str) {
    let (input, files) = (record.inputs.remove("signatures"), record.files.remove("signatures"));
    record.inputs.extend(input.map(|input| (key.to_owned(), input)));
    record.files.extend(files.map(|files| (key.to_owned(), files)));
}

/// The original reads the 5% quantile of the abundance; other methods give the nearest thing that they have.
pub(crate) fn add_colocation(
    colocation: &Colocation,
    fit: &mut Fit<Vec<Output>>,
    run: &Run,
) -> cellmosaic_core::Result<()> {
    let quantile = fit.extras.iter().find(|output| output.role == Some(Role::LeastAbundance)).and_then(Output::table);
    let (what, table) = match (quantile, &fit.composition.abundance) {
        (Some(quantile), _) => ("the 5% quantile of the numbers of cells", quantile),
        (_, Some(abundance)) => ("the numbers of cells", abundance),
        _ => ("the proportions", fit.proportions()),
    };
    let groups = colocation.fit(table, run)?;
    fit.notes.push(Note::info(NoteKind::Summary, format!("co-location is found from {what}")));
    fit.notes.extend(
        (!groups.converged).then(|| Note::warning(NoteKind::NotConverged, "the co-location analysis did not converge")),
    );
    fit.extras.extend(groups.outputs());
    Ok(())
}
