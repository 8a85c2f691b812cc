//! Opening a result again.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Fit, Groups, Output, OutputData};
use cellmosaic_io::{SavedResult, read_result};

use crate::clock::Clock;
use crate::{Deconvolution, Error, ExtraRecord, Result, RunRecord};

/// The `result.h5ad` of a result that is given as its folder or as that file.
pub(crate) fn result_file(path: &Path) -> PathBuf {
    if path.is_file() { path.into() } else { path.join("result.h5ad") }
}

pub(crate) fn read_saved(path: &Path) -> Result<(SavedResult, RunRecord)> {
    let refuse =
        |cause: &dyn std::fmt::Display, remedy| Error::Io(cellmosaic_io::Error::unrecognised(path, cause, remedy));
    let file = result_file(path);
    cellmosaic_files::check_finished(&file)?;
    if !file.exists() {
        let cause = if path.is_dir() { "it holds no result.h5ad" } else { "there is no such folder" };
        return Err(refuse(&cause, "give the folder of a finished `cellmosaic deconvolve`"));
    }
    let saved = read_result(file)?;
    let record = RunRecord::from_json(&saved.run_json).map_err(|error| refuse(&error, "fit the slide again"))?;
    Ok((saved, record))
}

impl Deconvolution {
    /// Opens a result folder, or its `result.h5ad`. A trained model and each type's expression stay on disk.
    ///
    /// # Errors
    /// If it is not a finished result, or is damaged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (saved, record) = read_saved(path.as_ref())?;
        let SavedResult { composition, positions, slides, histologies, annotations, tables, .. } = saved;
        let output = |(name, extra): (&String, &ExtraRecord)| {
            let table = tables.iter().find(|(other, _)| other == name).map(|(_, table)| table.into());
            let labels = || {
                annotations.columns().find(|(heading, _)| heading == name)?;
                Some(OutputData::Labels(composition.spots().clone(), annotations.groups(name).ok()?))
            };
            extra.output(name, table.or(extra.value.map(OutputData::Number)).or_else(labels)?)
        };
        let extras: Vec<Output> = record.extras.iter().filter_map(output).collect();
        let fit = Fit::new(composition, record.convergence.clone(), record.notes.clone(), extras);
        Ok(Self {
            slides: slides.unwrap_or_else(|| Groups::single("slide", fit.composition.status.len())),
            record: record.describing(&fit),
            fit,
            positions,
            histologies,
            annotations,
            opened: vec![result_file(path.as_ref())],
            clock: Clock::start(),
        })
    }
}
