//! `run.json`: what was run, on what, and how it went.

use std::collections::BTreeMap;
use std::path::Path;

use cellmosaic_core::{Convergence, Fit, Note, Output, OutputData, Shares};
use cellmosaic_io::{Format, OpenOptions, Request, Slide, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::folder::EXTRAS;
use crate::{ChosenMethod, Error, Fingerprints, Result};

/// The key among a record's inputs of the name that the slide was given.
pub(crate) const SLIDE_NAME: &str = "slide-name";

/// The contents of a result's `run.json`.
///
/// Fields may be added within a format version; one is removed or changes its meaning only with a new version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The version of this layout: [`FORMAT_VERSION`](Self::FORMAT_VERSION) when written.
    pub format_version: u32,
    /// The version of cellmosaic.
    pub version: String,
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
    /// The kind of file or folder that the spots came from; `None` in an early record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// What the result was made from; `None` in an early record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprints: Option<Fingerprints>,
    /// How the signatures were made from a reference; `None` if they were given.
    pub signatures: Option<Value>,
    /// The settings of the co-location analysis, if there was one.
    pub colocation: Option<Value>,
    /// The cell types, in the order of every table.
    pub types: Vec<String>,
    /// What the proportions are shares of.
    pub shares_of: Shares,
    /// The number of spots with each status.
    pub spots: BTreeMap<String, usize>,
    /// How the fit went.
    pub convergence: Convergence,
    /// What was kept, dropped or doubted, and why.
    pub notes: Vec<Note>,
    /// The method's own results, by name.
    pub extras: BTreeMap<String, ExtraRecord>,
    /// The threads and time used. It is the one part that differs between repeats of a run, and so is left out of
    /// the copy in `result.h5ad`.
    #[serde(flatten)]
    pub effort: Option<Effort>,
}

/// Where one of a method's own results is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExtraRecord {
    /// What it holds.
    pub description: String,
    /// Its file within the result folder, unless it is one number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its value, if it is one number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

impl ExtraRecord {
    /// A number stands in the record, and anything else in a file whose name starts with `prefix`.
    pub(crate) fn of(prefix: &str, output: &Output) -> Self {
        let value = if let OutputData::Number(number) = output.data { Some(number) } else { None };
        let ending = if matches!(output.data, OutputData::Model(_)) { "safetensors" } else { "csv" };
        let file = value.is_none().then(|| format!("{prefix}{}.{ending}", output.name));
        Self { description: output.description.to_owned(), file, value: value.filter(|value| value.is_finite()) }
    }
}

/// The threads and time that a run used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    /// The number of threads.
    pub threads: usize,
    /// The wall time of the whole run.
    pub seconds: f64,
    /// The wall time of `reading`, `signatures`, `fitting` and `writing`.
    pub stage_seconds: BTreeMap<String, f64>,
}

impl RunRecord {
    /// The layout that this version writes, and the latest that it reads.
    pub const FORMAT_VERSION: u32 = 1;

    /// The record of a fit that has yet to be made.
    pub(crate) fn new(method: &ChosenMethod, seed: u64) -> Self {
        Self {
            format_version: Self::FORMAT_VERSION,
            version: crate::VERSION.to_owned(),
            method: method.name().to_owned(),
            citation: method.citation().to_owned(),
            settings: method.settings.clone(),
            seed,
            inputs: BTreeMap::new(),
            format: None,
            fingerprints: None,
            signatures: None,
            colocation: None,
            types: Vec::new(),
            shares_of: Shares::Cells,
            spots: BTreeMap::new(),
            convergence: Convergence::exact(),
            notes: Vec::new(),
            extras: BTreeMap::new(),
            effort: None,
        }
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

/// The parts of `request` that were given, with each path as `path_json` writes it.
pub(crate) fn describe_request(request: &Request, path_json: fn(&Path) -> Value) -> BTreeMap<String, Value> {
    let (source, path, label_key) = match &request.source {
        Source::Reference(path) => ("reference", path, Some(&request.label_key)),
        Source::Signatures(path) => ("signatures", path, None),
    };
    let keep = Vec::from_iter(request.keep.iter().map(|keep| format!("{}={}", keep.column, keep.value)));
    let slide = |slide: &Slide| {
        let [positions, annotations] =
            [&slide.positions, &slide.annotations].map(|path| path.as_deref().map(path_json));
        json!({ "name": slide.name, "path": path_json(&slide.path), "positions": positions, "annotations": annotations })
    };
    let parts = [
        (if request.slides.is_empty() { "spots" } else { "samples" }, path_json(&request.spots)),
        ("slides", request.slides.iter().map(slide).collect()),
        ("more-spots", request.more_spots.iter().map(|path| path_json(path)).collect()),
        (source, path_json(path)),
        ("labelled", json!(request.labelled.as_ref().map(|(spots, _)| path_json(spots)))),
        ("labelled-truth", json!(request.labelled.as_ref().map(|(_, truth)| path_json(truth)))),
        ("label-key", json!(label_key)),
        ("slide-key", json!(request.slide_key)),
        ("batch-key", json!(request.batch_key)),
        ("covariate", json!(request.covariates)),
        ("keep", json!(keep)),
        ("cells-per-spot", json!(request.cells_per_spot)),
    ];
    let parts = parts.into_iter().map(|(flag, value)| (flag.to_owned(), value));
    let parts = parts.chain(describe_options("", &request.open, path_json)).chain(describe_options(
        "reference-",
        &request.source_open,
        path_json,
    ));
    parts.filter(|(_, value)| !value.is_null() && *value != json!([])).collect()
}

fn describe_options(prefix: &str, options: &OpenOptions, path_json: fn(&Path) -> Value) -> [(String, Value); 5] {
    let parts = [
        ("matrix", json!(options.matrix)),
        ("bin-size", json!(options.bin_size)),
        ("genes-in", json!(options.genes_in.map(|side| side.to_string()))),
        ("positions", json!(options.positions.as_deref().map(path_json))),
        ("annotations", json!(options.annotations.as_deref().map(path_json))),
    ];
    parts.map(|(flag, value)| (format!("{prefix}{flag}"), value))
}
