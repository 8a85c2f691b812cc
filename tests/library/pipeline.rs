//! Whole jobs through the library.

use std::fs;
use std::path::Path;

use cellmosaic::io::{Request, Source, read_result, write_reference, write_spots};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::pipeline::{ChosenMethod, DeconvolveJob, Error, METHODS, RunRecord, WRITING};
use cellmosaic::prelude::*;
use cellmosaic::{Convergence, Estimate, Matched};

use crate::{for_every_method, tissue};

fn job(folder: &Path, method: ChosenMethod) -> DeconvolveJob {
    let (tissue, reference) = tissue(36);
    let [spots_file, cells_file] = ["spots.h5ad", "cells.h5ad"].map(|name| folder.join(name));
    write_spots(&spots_file, &tissue.spots).unwrap();
    write_reference(&cells_file, &reference).unwrap();
    let mut job = DeconvolveJob::new(Request::new(spots_file, Source::Reference(cells_file)));
    job.method = method;
    job
}

#[test]
fn every_method_writes_all_that_its_record_lists() {
    for_every_method(|method| {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("result");
        let outcome = job(folder.path(), method.clone()).run(&out, &Run::default()).unwrap();
        let record = RunRecord::from_json(&fs::read_to_string(out.join("run.json")).unwrap()).unwrap();
        assert_eq!(record, outcome.record);
        assert_eq!(record.extras.len(), outcome.fit.extras.len(), "two extras share a name");
        assert!(record.extras.values().flat_map(|extra| &extra.file).all(|file| out.join(file).is_file()));

        let composition = &outcome.fit.composition;
        assert_eq!(out.join("abundance.csv").exists(), composition.abundance.is_some());
        assert_eq!(out.join("lower.csv").exists(), composition.intervals.is_some());
        let saved = read_result(out.join("result.h5ad")).unwrap().composition.proportions;
        for saved in [saved, read_table(out.join("proportions.csv")).unwrap()] {
            // Files hold single precision.
            assert!((saved.values() - composition.proportions.values()).amax() < 1e-6);
        }
    });
}

#[test]
fn every_setting_can_be_set_by_name() {
    for_every_method(|method| {
        assert_eq!(ChosenMethod::named(method.name(), &method.settings()).unwrap().settings(), method.settings());
        let unknown = ChosenMethod::named(method.name(), &["no_such_setting=1".parse().unwrap()]);
        assert!(matches!(unknown, Err(Error::Setting { .. })));
    });
}

#[test]
fn a_method_that_was_compiled_out_names_its_feature() {
    for entry in METHODS {
        let refusal = entry.with_settings(&[]).err().map(|error| error.to_string());
        assert_eq!(refusal.is_some(), entry.missing_feature().is_some());
        assert!(refusal.zip(entry.missing_feature()).is_none_or(|(message, feature)| message.contains(feature)));
    }
}

/// Gives every type the same number of cells.
#[derive(serde::Serialize)]
struct Even {
    cells: f64,
}

impl Method for Even {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = ();
    const NAME: &'static str = "even";
    const CITATION: &'static str = "A test";

    fn estimate(&self, spots: &Spots, signatures: &Signatures, _: &Run) -> cellmosaic::Result<Fit> {
        let matched = Matched::new(spots, signatures)?;
        let cells = DMatrix::repeat(matched.n_spots(), matched.n_types(), self.cells);
        matched.finish(Self::NAME, Estimate::cells(cells), Convergence::exact(), ())
    }
}

#[test]
fn a_method_from_outside_gets_the_whole_pipeline() {
    let folder = tempfile::tempdir().unwrap();
    let job = job(folder.path(), ChosenMethod::new(Even { cells: 2.0 }).unwrap());
    let record = job.run(&folder.path().join("result"), &Run::default()).unwrap().record;
    assert_eq!((&record.method[..], &record.settings), ("even", &serde_json::json!({ "cells": 2.0 })));
    assert_eq!(read_table(folder.path().join("result/abundance.csv")).unwrap().values().mean(), 2.0);
}

#[test]
fn cancelling_at_any_moment_of_writing_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (job, out) = (job(folder.path(), ChosenMethod::named("nnls", &[]).unwrap()), folder.path().join("result"));
    let cancelled_at = |moment: &usize| {
        let (run, seen, moment) = (Run::default(), std::sync::atomic::AtomicUsize::new(0), *moment);
        let canceller = run.canceller();
        let run = run.on_progress(move |progress| {
            if progress.stage == WRITING && seen.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == moment {
                canceller.cancel();
            }
        });
        let was_cancelled = job.run(&out, &run).is_err_and(|error| error.is_cancelled());
        assert_eq!(out.exists(), !was_cancelled);
        was_cancelled
    };
    assert!((0..100).take_while(cancelled_at).count() > 5);
}

#[test]
fn a_stored_record_of_format_1_opens_and_a_later_format_is_refused() {
    let stored = include_str!("run-format-1.json");
    let record = RunRecord::from_json(stored).unwrap();
    assert_eq!((record.format_version, &record.method[..], record.spots["fitted"]), (1, "dwls", 16));
    assert_eq!(record.effort.unwrap().threads, 1);
    let later = RunRecord::from_json(&stored.replace("\"format_version\": 1", "\"format_version\": 999"));
    assert!(later.unwrap_err().to_string().contains("999"));
}

#[test]
fn every_setting_of_every_method_is_explained() {
    for entry in METHODS.iter().filter(|entry| entry.missing_feature().is_none()) {
        let explained = entry.explain().unwrap();
        assert!(explained.iter().all(|setting| setting.meaning.len() > 10), "{explained:?}");
        let defaults = Vec::from_iter(explained.into_iter().map(|setting| setting.default));
        let settings = entry.with_settings(&[]).unwrap().settings();
        assert!(defaults.len() == settings.len() && settings.iter().all(|setting| defaults.contains(setting)));
    }
}
