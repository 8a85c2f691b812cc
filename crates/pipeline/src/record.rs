//! `run.json`: what was run, on what, and how it went.

mod earlier;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cellmosaic_checks::{Checks, Verdict};
use cellmosaic_core::{Convergence, Fit, Merging, Note, NoteKind, Output, OutputData, Role, Shares, Splitting};
use cellmosaic_io::{Format, Request, Slide, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ChosenMethod, Error, Fingerprints, Result};

/// The key among a record's inputs of the name that the slide was given.
pub(crate) const SLIDE_NAME: &str = "slide-name";
/// The setting that names the file of a method's trained model.
pub(crate) const TRAINED: &str = "trained";

/// The folder of a method's own results.
pub(crate) const EXTRAS: &str = "extras/";
pub(crate) const EXPRESSION_INDEX: &str = "expression/index.csv";

/// The contents of a result's `run.json`.
///
/// Fields may be added within a format version; one is removed or changes its meaning only with a new version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The version of this format: [`FORMAT_VERSION`](Self::FORMAT_VERSION) when written.
    pub format_version: u32,
    /// The version of cellmosaic.
    pub version: String,
    /// The name of the study, which is its report's title; `None` if it has no name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The name of the method.
    pub method: String,
    /// The work to cite for the method.
    pub citation: String,
    /// Every setting of the method, defaults included.
    pub settings: Value,
    /// The seed.
    pub seed: u64,
    /// The files given, and the options they were read with, by the names of the command line's flags.
    pub inputs: BTreeMap<String, Value>,
    /// The inputs and settings that are file paths, under the same names.
    #[serde(default)]
    pub files: BTreeMap<String, Vec<PathBuf>>,
    /// Whether the method fits each spot independently of the others.
    #[serde(default)]
    pub fits_spots_apart: bool,
    /// The kind of file or folder that the spots came from; `None` in an older record that lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// Digests of the result's inputs; `None` in an older record that lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprints: Option<Fingerprints>,
    /// How the signatures were made from a reference; `None` if they were given.
    pub signatures: Option<Value>,
    /// The settings of the co-location analysis, if there was one.
    pub colocation: Option<Value>,
    /// The cell types, in the order of every table.
    pub types: Vec<String>,
    /// Whether the proportions are fractions of cells or of RNA.
    pub shares_of: Shares,
    /// The number of spots with each status.
    pub spots: BTreeMap<String, usize>,
    /// The convergence diagnostics.
    pub convergence: Convergence,
    /// The `verdict`, its `reasons` and `evidence`, and the `checks` on each type; `None` in a record of 0.3.0.
    #[serde(flatten)]
    pub checks: Option<Checks>,
    /// The information and warnings of every step.
    pub notes: Vec<Note>,
    /// The method-specific results, by name.
    pub extras: BTreeMap<String, ExtraRecord>,
    /// The threads and time used. It is the one part that differs between repeats of a run, and so is left out of
    /// the copy in `result.h5ad`.
    #[serde(flatten)]
    pub effort: Option<Effort>,
}

/// The description and location of one method-specific result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExtraRecord {
    /// What it holds.
    pub description: String,
    /// Its file within the result folder, unless it is one number or is only in `result.h5ad`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its value, if it is one number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// How a report or a later step should interpret it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// What a merge does with it.
    #[serde(default)]
    pub merging: Merging,
}

impl ExtraRecord {
    /// A number stands in the record, and anything else in a file whose name starts with `prefix`.
    pub(crate) fn of(prefix: &str, output: &Output) -> Self {
        let value = if let OutputData::Number(number) = output.data { Some(number) } else { None };
        let file = match output.data {
            OutputData::Number(_) => None,
            _ if output.role == Some(Role::MarkerCounts) => None,
            OutputData::Model(_) => Some(format!("{prefix}{}.safetensors", output.name)),
            OutputData::Expression(_) => Some(EXPRESSION_INDEX.to_owned()),
            _ => Some(format!("{prefix}{}.csv", output.name)),
        };
        let (description, value) = (output.description.clone(), value.filter(|value| value.is_finite()));
        Self { description, file, value, role: output.role, merging: output.merging }
    }

    /// The output that this describes. `None` if its `name`, which comes from a file and will name one, is not plain.
    #[cfg(feature = "hdf5")]
    pub(crate) fn output(&self, name: &str, data: OutputData) -> Option<Output> {
        let mut output = Output::new(name, &self.description, data);
        (output.role, output.merging) = (self.role, self.merging);
        name.chars().all(|letter| letter.is_alphanumeric() || letter == '_').then_some(output)
    }
}

/// The threads and time that a run used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effort {
    /// The number of threads.
    pub threads: usize,
    /// The wall time of the whole run.
    pub seconds: f64,
    /// The wall time of `reading`, `signatures`, `fitting` and `writing`.
    pub stage_seconds: BTreeMap<String, f64>,
}

impl RunRecord {
    /// The format version that this release writes, and the latest that it reads.
    pub const FORMAT_VERSION: u32 = 1;

    /// The record of a fit that has yet to be made.
    pub(crate) fn new(method: &ChosenMethod, seed: u64) -> Self {
        Self {
            format_version: Self::FORMAT_VERSION,
            version: crate::VERSION.to_owned(),
            title: None,
            method: method.name().to_owned(),
            citation: method.citation().to_owned(),
            settings: method.settings.clone(),
            seed,
            inputs: BTreeMap::new(),
            files: method.model_file().map(|path| (TRAINED.to_owned(), vec![unicode(path)])).into_iter().collect(),
            fits_spots_apart: matches!(method.splitting_dyn(), Splitting::Apart),
            format: None,
            fingerprints: None,
            signatures: None,
            colocation: None,
            types: Vec::new(),
            shares_of: Shares::Cells,
            spots: BTreeMap::new(),
            convergence: Convergence::exact(),
            checks: None,
            notes: Vec::new(),
            extras: BTreeMap::new(),
            effort: None,
        }
    }

    /// Takes the `checks`, and ends the `notes` with them.
    pub(crate) fn conclude(&mut self, mut checks: Checks, notes: &mut Vec<Note>) {
        if let Some(species) = notes.iter().find(|note| note.kind == NoteKind::OtherSpecies) {
            checks.verdict = checks.verdict.max(Verdict::Doubtful);
            checks.reasons.push(species.message.clone());
        }
        // A method that names the confusable pairs itself has said more.
        let has_pairs = notes.iter().any(|note| note.kind == NoteKind::SimilarTypes);
        notes.retain(|note| note.kind != NoteKind::Verdict);
        notes.extend(checks.notes().into_iter().filter(|note| !(has_pairs && note.kind == NoteKind::SimilarTypes)));
        self.checks = Some(checks);
    }

    /// The same record, with what `fit` found.
    pub(crate) fn describing(self, fit: &Fit<Vec<Output>>) -> Self {
        let mut statuses = BTreeMap::new();
        fit.composition.status.iter().for_each(|status| *statuses.entry(status.name()).or_insert(0) += 1);
        Self {
            types: fit.composition.types().to_vec(),
            shares_of: fit.composition.shares_of,
            spots: statuses.into_iter().map(|(status, count)| (status.to_owned(), count)).collect(),
            convergence: fit.convergence.clone(),
            notes: fit.notes.clone(),
            extras: fit.extras.iter().map(|output| (output.name.to_owned(), ExtraRecord::of(EXTRAS, output))).collect(),
            ..self
        }
    }

    /// Reads the text of a `run.json`.
    ///
    /// # Errors
    /// [`Error::Record`] if it is damaged, or of a later format.
    pub fn from_json(text: &str) -> Result<Self> {
        let damaged = |error: serde_json::Error| Error::Record { cause: error.to_string() };
        let value: Value = serde_json::from_str(text).map_err(damaged)?;
        match value["format_version"].as_u64() {
            Some(found) if found > Self::FORMAT_VERSION.into() => {
                Err(Error::Record { cause: format!("its format is {found}; use a later version") })
            }
            _ if value.get("files").is_none() => serde_json::from_value(value).map(earlier::complete).map_err(damaged),
            _ => serde_json::from_value(value).map_err(damaged),
        }
    }

    /// The text of a `run.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record is plain data with string keys") + "\n"
    }
}

/// The smaller record of a job that fits no method: what it was asked, and its notes.
pub(crate) fn job_json(job: &str, settings: Value, notes: &[Note]) -> String {
    let record = json!({
        "format_version": RunRecord::FORMAT_VERSION,
        "version": crate::VERSION,
        "job": job,
        "settings": settings,
        "notes": notes,
    });
    format!("{record:#}\n")
}

/// A path as JSON, which must be Unicode though a path need not be.
pub(crate) fn path_json(path: &Path) -> Value {
    path.to_string_lossy().into()
}

fn unicode(path: &Path) -> PathBuf {
    path.to_string_lossy().as_ref().into()
}

/// The files of `request`, by their names in [`describe_request`].
pub(crate) fn files_of(request: &Request) -> BTreeMap<String, Vec<PathBuf>> {
    let mut files = BTreeMap::<String, Vec<PathBuf>>::new();
    for (key, path) in paths_of(request) {
        files.entry(key.to_owned()).or_default().push(unicode(path));
    }
    files
}

fn paths_of(request: &Request) -> impl Iterator<Item = (&'static str, &Path)> {
    let (labelled, truth) = request.labelled.as_ref().map(|(spots, truth)| (spots, truth)).unzip();
    let source = match &request.source {
        Source::Reference(path) => ("reference", Some(path)),
        Source::Signatures(path) => ("signatures", Some(path)),
    };
    let single = [
        (if request.slides.is_empty() { "spots" } else { "samples" }, Some(&request.spots)),
        source,
        ("labelled", labelled),
        ("labelled-truth", truth),
        ("positions", request.open.positions.as_ref()),
        ("annotations", request.open.annotations.as_ref()),
        ("reference-positions", request.source_open.positions.as_ref()),
        ("reference-annotations", request.source_open.annotations.as_ref()),
    ];
    let more = request.more_spots.iter().map(|path| ("more-spots", path));
    let slides = request.slides.iter().map(|slide| ("slides", &slide.path));
    let single = single.into_iter().filter_map(|(key, path)| Some((key, path?)));
    single.chain(more).chain(slides).map(|(key, path)| (key, path.as_path()))
}

/// The parts of `request` that were given.
pub(crate) fn describe_request(request: &Request) -> BTreeMap<String, Value> {
    let label_key = matches!(request.source, Source::Reference(_)).then_some(&request.label_key);
    let slide = |slide: &Slide| {
        let [positions, annotations] =
            [&slide.positions, &slide.annotations].map(|path| path.as_deref().map(path_json));
        json!({ "name": slide.name, "path": path_json(&slide.path), "positions": positions, "annotations": annotations })
    };
    let parts = [
        ("slides", request.slides.iter().map(slide).collect()),
        ("more-spots", request.more_spots.iter().map(|path| path_json(path)).collect()),
        ("label-key", json!(label_key)),
        ("slide-key", json!(request.slide_key)),
        ("batch-key", json!(request.batch_key)),
        ("covariate", json!(request.covariates)),
        ("keep", request.keep.iter().map(ToString::to_string).collect()),
        ("drop-genes", json!(request.drop_genes)),
        ("min-counts", json!(request.min_counts)),
        ("region", json!(request.open.region)),
        ("cells-per-spot", json!(request.cells_per_spot)),
        ("matrix", json!(request.open.matrix)),
        ("bin-size", json!(request.open.bin_size)),
        ("genes-in", json!(request.open.genes_in)),
        ("reference-matrix", json!(request.source_open.matrix)),
        ("reference-bin-size", json!(request.source_open.bin_size)),
        ("reference-genes-in", json!(request.source_open.genes_in)),
    ];
    // A list among the parts takes the place of its single paths.
    let all = paths_of(request).map(|(key, path)| (key, path_json(path))).chain(parts);
    all.filter(|(_, value)| !value.is_null() && *value != json!([]))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}
