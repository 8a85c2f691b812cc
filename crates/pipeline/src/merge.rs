//! Joining the results of slides that were fitted apart.

mod agreement;
mod extras;
mod join;
mod notes;
mod part;
mod repeats;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use cellmosaic_bayes::Colocation;
use cellmosaic_checks::Checks;
use cellmosaic_core::{Convergence, Fit, Names, Run};
use cellmosaic_io::{SavedResult, Slide, read_result};
use rayon::prelude::*;
use serde_json::Value;

use self::part::Part;
use crate::clock::Clock;
use crate::deconvolve::add_colocation;
use crate::error::concerning;
use crate::folder::ResultFolder;
use crate::record::{SLIDE_NAME, TRAINED, path_json};
use crate::{Error, Outcome, Result, RunRecord};

/// The inputs that say how the cell types were described, which a merged record repeats if all parts agree on them.
const SHARED_INPUTS: [&str; 5] = ["reference", "signatures", "prepared", "label-key", "cells-per-spot"];

/// Joins result folders into one, as `cellmosaic merge` does.
///
/// The new folder has the files of a [`DeconvolveJob`](crate::DeconvolveJob), with each spot named `<slide>_<name>`.
/// A slide has the [name](crate::DeconvolveJob::slide_name) that its job gave it, or else that of its folder.
///
/// It refuses results that hold the same slide, or whose signatures, method, settings or
/// [preparation](crate::PrepareJob) differ. It warns if their genes differ, or if each slide learned a platform effect
/// of its own. [`PrepareJob`](crate::PrepareJob) has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MergeJob {
    /// The result folders, or their `result.h5ad` files.
    pub results: Vec<PathBuf>,
    /// Whether to accept results that have no [`Fingerprints`](crate::Fingerprints), on your word that their
    /// signatures are the same.
    pub assume_same_signatures: bool,
    /// Finds groups of types that occur together, over all the slides.
    pub colocation: Option<Colocation>,
}

impl MergeJob {
    /// Joins these results, in this order.
    pub fn new(results: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { results: results.into_iter().map(Into::into).collect(), assume_same_signatures: false, colocation: None }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if two results do not belong together; and if one cannot be read, the output cannot be
    /// written, or the run is cancelled. The folder is then as it was.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Outcome> {
        cellmosaic_core::setting::at_least("results", self.results.len(), 1)?;
        let mut clock = Clock::start();
        let file = |path: &PathBuf| if path.is_file() { path.clone() } else { path.join("result.h5ad") };
        let files = Vec::from_iter(self.results.iter().map(file));
        let inputs = [&files[..], &self.results].concat();
        let destination = crate::destination::for_result(out, &inputs, false, run)?;

        let read = |(path, file): (&PathBuf, &PathBuf)| {
            run.report("reading", 0, 1)?;
            read_part(path, file)
        };
        let read: Vec<Result<_>> = self.results.par_iter().zip(&files).map(read).collect();
        let (parts, mut saved): (Vec<Part>, Vec<SavedResult>) = read.into_iter().collect::<Result<_>>()?;
        let slides = slide_names(&parts, &files)?;
        let mut notes = agreement::check(&parts, &slides, self.assume_same_signatures)?;
        repeats::check(&parts, &slides, &saved)?;
        let extras = extras::join(&parts, &slides, &mut saved, &mut notes);
        let joined = join::results(&slides, &saved, &mut notes).map_err(concerning(&self.results[..1]))?;
        drop(saved);
        notes.extend(notes::gather(&parts, &slides));
        clock.lap("reading");

        let records = || parts.iter().map(|part| &part.record);
        let steps = records().map(|record| record.convergence.steps).max().unwrap_or(0);
        let convergence = Convergence::after(steps, records().all(|record| record.convergence.converged));
        let join::Joined { composition, positions, slides: labels, annotations } = joined;
        let extras = extras.into_outputs(composition.spots(), &annotations);
        let mut fit = Fit::new(composition, convergence, notes, extras);
        if let Some(colocation) = &self.colocation {
            add_colocation(colocation, &mut fit, run)?;
        }
        let mut record = RunRecord { checks: None, ..self.record(&parts) };
        let each = slides.iter().zip(&parts).map(|(slide, part)| {
            Some((slide.as_str(), part.record.spots.values().sum(), part.record.checks.as_ref()?))
        });
        if let Some(checks) = each.collect::<Option<Vec<_>>>().and_then(|each| Checks::of_study(&each)) {
            record.conclude(checks, &mut fit.notes);
        }
        let record = record.describing(&fit);
        let folder = ResultFolder {
            title: format!("{} {}", slides.len(), if slides.len() == 1 { "slide" } else { "slides" }),

            fit: &fit,
            positions: positions.as_ref(),
            slides: &labels,
            by_slide: true,
            annotations: &annotations,
        };
        let record = folder.write(&destination, record, clock, run)?;
        Ok(Outcome { fit, record, opened: files })
    }

    fn record(&self, parts: &[Part]) -> RunRecord {
        let first = parts[0].record.clone();
        let records = || parts.iter().map(|part| &part.record);
        let is_shared = |(key, value): &(String, Value)| {
            SHARED_INPUTS.contains(&key.as_str()) && records().all(|record| record.inputs.get(key) == Some(value))
        };
        let mut inputs = BTreeMap::from_iter(first.inputs.clone().into_iter().filter(is_shared));
        inputs.insert("results".to_owned(), self.results.iter().map(|path| path_json(path)).collect());
        let mut files = first.files.clone();
        files.retain(|key, _| inputs.contains_key(key) || key == TRAINED);
        RunRecord {
            files,
            version: crate::VERSION.to_owned(),
            inputs,
            colocation: self.colocation.as_ref().map(crate::settings::to_json),
            fingerprints: first.fingerprints.clone().filter(|_| records().all(|record| record.fingerprints.is_some())),
            ..first
        }
    }
}

fn read_part(path: &Path, file: &Path) -> Result<(Part, SavedResult)> {
    let refuse = |cause: String, remedy: &str| {
        Error::Io(cellmosaic_io::Error::Unrecognised { path: path.into(), cause, remedy: remedy.to_owned() })
    };
    cellmosaic_files::check_finished(file)?;
    if !file.exists() {
        let cause = if path.is_dir() { "it holds no result.h5ad" } else { "there is no such folder" };
        return Err(refuse(cause.to_owned(), "give the folder of a finished `cellmosaic deconvolve`"));
    }
    let saved = read_result(file)?;
    let record =
        RunRecord::from_json(&saved.run_json).map_err(|error| refuse(error.to_string(), "fit the slide again"))?;
    Ok((Part { path: path.into(), record }, saved))
}

fn slide_names(parts: &[Part], files: &[PathBuf]) -> Result<Names> {
    // A folder that a job was told to write names its slide, and so does a result.h5ad that has been renamed.
    let place = |file: &PathBuf| {
        let file = std::path::absolute(file).unwrap_or_else(|_| file.clone());
        file.parent().filter(|_| file.ends_with("result.h5ad")).map_or_else(|| file.clone(), Path::to_owned)
    };
    let by_place = Slide::named_after(&Vec::from_iter(files.iter().map(place)));
    let given = |part: &Part| Some(part.record.inputs.get(SLIDE_NAME)?.as_str()?.to_owned());
    let names: Names = parts.iter().zip(by_place).map(|(part, slide)| given(part).unwrap_or(slide.name)).collect();

    let (mut seen_files, mut seen_names) = (HashMap::new(), HashMap::new());
    for ((part, file), name) in parts.iter().zip(files).zip(names.iter()) {
        if let Some(first) = seen_files.insert(file.canonicalize().unwrap_or_else(|_| file.clone()), part) {
            return Err(agreement::mismatch(first, part, "they are the same result", "give each once"));
        }
        if let Some(first) = seen_names.insert(name, part) {
            let remedy = "give each slide once, under a name of its own";
            return Err(agreement::mismatch(first, part, format_args!("both slides are named {name:?}"), remedy));
        }
    }
    Ok(names)
}
