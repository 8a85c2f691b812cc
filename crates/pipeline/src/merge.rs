//! Merging the results of slides that were fitted separately.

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
use cellmosaic_core::{Convergence, Fit, Names, Note, Run};
use cellmosaic_io::{SavedResult, Slide, read_samples};
use rayon::prelude::*;
use serde_json::Value;

use self::part::Part;
use crate::clock::Clock;
use crate::deconvolve::add_colocation;
use crate::error::concerning;
use crate::record::{SLIDE_NAME, TRAINED, path_json};
use crate::saved::{read_saved, result_file};
use crate::{Deconvolution, Outcome, Result, RunRecord};

/// The inputs that say how the cell types were described, which a merged record repeats if all parts agree on them.
const SHARED_INPUTS: [&str; 5] = ["reference", "signatures", "prepared", "label-key", "cells-per-spot"];

/// Joins result folders into one, as `cellmosaic merge` does.
///
/// The new folder has the files of a [`DeconvolveJob`](crate::DeconvolveJob), with each spot named `<slide>_<name>`.
/// A slide has the [name](crate::DeconvolveJob::slide_name) that its job gave it, or else that of its folder.
///
/// It refuses results that hold the same slide, or whose signatures, method, settings or
/// [preparation](crate::PrepareJob) differ. It warns if their genes differ, or if a platform effect was estimated
/// separately for each slide. [`PrepareJob`](crate::PrepareJob) has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MergeJob {
    /// The result folders, or their `result.h5ad` files.
    pub results: Vec<PathBuf>,
    /// Whether to accept results that have no [`Fingerprints`](crate::Fingerprints), assuming without a check that
    /// their signatures are the same.
    pub assume_same_signatures: bool,
    /// The settings of a co-location analysis, which finds groups of types that occur together over all the slides.
    pub colocation: Option<Colocation>,
    /// A [sample sheet](read_samples), whose columns become annotations of the slides of those names.
    pub samples: Option<PathBuf>,
    /// The name of the study, which is the report's title.
    pub title: Option<String>,
}

impl MergeJob {
    /// Joins these results, in this order.
    pub fn new(results: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let results = results.into_iter().map(Into::into).collect();
        Self { results, assume_same_signatures: false, colocation: None, samples: None, title: None }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// [`Error::Mismatch`](crate::Error::Mismatch) if two results are incompatible. It also fails if a result cannot be
    /// read, the output cannot be written, or the run is cancelled. The folder is then unchanged.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Outcome> {
        cellmosaic_core::setting::at_least("results", self.results.len(), 1)?;
        let mut clock = Clock::start();
        let files = Vec::from_iter(self.results.iter().map(|path| result_file(path)));
        let inputs = [&files[..], &self.results, self.samples.as_slice()].concat();
        let destination = crate::destination::for_result(out, &inputs, false, run)?;

        let read = |path: &PathBuf| {
            run.report("reading", 0, 1)?;
            read_saved(path).map(|(saved, record)| (Part { path: path.clone(), record }, saved))
        };
        let read: Vec<Result<_>> = self.results.par_iter().map(read).collect();
        let (parts, mut saved): (Vec<Part>, Vec<SavedResult>) = read.into_iter().collect::<Result<_>>()?;
        let slides = slide_names(&parts, &files)?;
        let mut notes = agreement::check(&parts, &slides, self.assume_same_signatures)?;
        repeats::check(&parts, &slides, &saved)?;
        let extras = extras::join(&parts, &slides, &mut saved, &mut notes);
        let mut joined = join::results(&slides, &saved, &mut notes).map_err(concerning(&self.results[..1]))?;
        if let Some(sheet) = &self.samples {
            let rows = rows_of(sheet, &slides, &mut notes)?;
            let sizes = saved.iter().map(|result| result.composition.status.len());
            cellmosaic_io::join::add_sheet_columns(&mut joined.annotations, &Vec::from_iter(rows.iter().zip(sizes)));
        }
        drop(saved);
        notes.extend(notes::gather(&parts, &slides));
        clock.lap("reading");

        let records = || parts.iter().map(|part| &part.record);
        let steps = records().map(|record| record.convergence.steps).max().unwrap_or(0);
        let convergence = Convergence::after(steps, records().all(|record| record.convergence.converged));
        let join::Joined { composition, positions, slides: labels, histologies, annotations } = joined;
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
        let result =
            Deconvolution { fit, record, slides: labels, positions, histologies, annotations, opened: files, clock };
        let record = result.write(&destination, result.clock.clone(), run)?;
        Ok(Outcome { fit: result.fit, record, opened: result.opened })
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
            title: self.title.clone().or_else(|| cellmosaic_io::sample_name(self.samples.as_ref()?)),
            version: crate::VERSION.to_owned(),
            inputs,
            colocation: self.colocation.as_ref().map(crate::settings::to_json),
            fingerprints: first.fingerprints.clone().filter(|_| records().all(|record| record.fingerprints.is_some())),
            ..first
        }
    }
}

/// The row of the sample sheet for each of `slides`.
fn rows_of(sheet: &Path, slides: &Names, notes: &mut Vec<Note>) -> Result<Vec<Slide>> {
    let (rows, mut skipped) = read_samples(sheet)?;
    notes.append(&mut skipped);
    let row = |name: &String| {
        rows.iter().find(|row| row.name == *name).cloned().ok_or_else(|| {
            let cause = format!("it has no sample {name:?}");
            cellmosaic_io::Error::unrecognised(sheet, cause, "add that slide's row, under the name that its result has")
                .into()
        })
    };
    slides.iter().map(row).collect()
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
