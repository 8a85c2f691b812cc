//! Which files of a folder are a result's.

use std::path::{Path, PathBuf};

use cellmosaic_core::Run;
use cellmosaic_files::Destination;

use crate::Result;
use crate::record::EXTRAS;

const ALWAYS_WRITTEN: [&str; 6] =
    ["proportions.csv", "rna_shares.csv", "status.csv", "result.h5ad", "report.html", "run.json"];
const BY_SLIDE: &str = "composition_by_slide.csv";
/// Someone else's file of one of these names would read as part of the result, even if this run writes none.
const SOMETIMES_WRITTEN: [&str; 6] = ["abundance.csv", "lower.csv", "upper.csv", "checks.csv", BY_SLIDE, EXTRAS];

/// Checks, before the work, that a result can be written into `out`.
pub(crate) fn for_result<'a>(
    out: &'a Path,
    inputs: &[PathBuf],
    has_expression: bool,
    run: &Run,
) -> Result<Destination<'a>> {
    let mut names = [&ALWAYS_WRITTEN[..], &SOMETIMES_WRITTEN].concat();
    names.extend(has_expression.then_some("expression/"));
    Ok(Destination::adopting(out, "result", inputs, &names, |out| unlisted_files(out).unwrap_or_default(), run)?)
}

/// The files of a result whose record, like those of 0.3.0, does not list them.
#[cfg(feature = "hdf5")]
fn unlisted_files(folder: &Path) -> Option<Vec<String>> {
    use crate::record::{EXPRESSION_INDEX, RunRecord};

    let record = RunRecord::from_json(&std::fs::read_to_string(folder.join("run.json")).ok()?).ok()?;
    let saved = cellmosaic_io::read_result(folder.join("result.h5ad")).ok()?;
    let mut names = Vec::from(ALWAYS_WRITTEN.map(String::from));
    names.extend(saved.composition.tables().map(|(name, _)| format!("{name}.csv")));
    if record.inputs.contains_key("results") || saved.slides.is_some_and(|slides| slides.n_groups() > 1) {
        names.push(BY_SLIDE.into());
    }
    names.extend(record.checks.as_ref().map(|_| "checks.csv".into()));
    names.extend(record.extras.into_values().filter_map(|extra| extra.file));
    if names.iter().any(|name| name == EXPRESSION_INDEX) {
        let index = cellmosaic_io::read_frame(folder.join(EXPRESSION_INDEX)).ok();
        let files = index.iter().filter_map(|index| index.column("file")).flat_map(|files| files.labels().flatten());
        names.extend(files.map(|file| format!("expression/{file}")));
    }
    Some(names)
}

#[cfg(not(feature = "hdf5"))]
fn unlisted_files(_: &Path) -> Option<Vec<String>> {
    None
}
