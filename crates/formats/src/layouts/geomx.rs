//! GeoMx's pools of probes, and its counts by probe.

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind};

use super::companions::Companions;
use crate::dataset::{PROBE_POOL, Role};
use crate::matrix::Matrix;
use crate::names::{Join, heading_key};
use crate::tables::read_annotations;
use crate::text::{Headings, Sheet};
use crate::{Frame, Result};

/// The counts of a workbook: by target, or in an "Initial Dataset" by probe.
pub(super) const COUNT_SHEETS: [&str; 2] = ["TargetCountMatrix", "BioProbeCountMatrix"];
const PROBE_SHEETS: [&str; 2] = ["TargetProperties", "BioProbeProperties"];

pub(super) fn is_export(corner: &str, features: &Frame) -> bool {
    heading_key(corner) == "targetname" || features.rows.iter().any(|name| name.starts_with("NegProbe"))
}

/// Gives each target its pool, from a column of the counts, a sheet, or a table beside them whose path is returned.
pub(super) fn add_probe_pools(
    path: &Path,
    sheets: &[String],
    around: &Companions,
    features: &mut Frame,
) -> Result<Option<PathBuf>> {
    if features.column(PROBE_POOL).is_some() {
        return Ok(None);
    }
    let read =
        |sheet| Sheet::open_named(path, Some(sheet), Headings::Required, &mut Vec::new())?.into_frame(&mut Vec::new());
    let sheet =
        PROBE_SHEETS.into_iter().find(|wanted| sheets.iter().any(|name| name == wanted)).map(read).transpose()?;
    let files = ["targetproperties", "probeproperties", "probe"].into_iter().filter_map(|word| around.list(&[word]));
    let mut tables = sheet.into_iter().chain(files.filter_map(|file| read_annotations(&file, &mut Vec::new()).ok()));
    Ok(tables.find_map(|table| {
        let pools = table.column(PROBE_POOL).or(table.column("Module"))?;
        features.insert(PROBE_POOL, pools.pick(Join::new(&features.rows, &table.rows).places.into_iter()));
        Some(table.path)
    }))
}

/// Replaces the probes of each target by their geometric mean, as GeomxTools does, so that a gene and its negative
/// control are on one scale. The negatives of different pools stay apart.
pub(super) fn average_probes(
    matrix: Matrix,
    n_rows: usize,
    features: &mut Frame,
    notes: &mut Vec<Note>,
) -> Result<Matrix> {
    let (roles, pools) = (Role::of_each(features), features.column(PROBE_POOL));
    let pool = |probe: usize| pools.filter(|_| roles[probe] == Role::Probe).and_then(|pools| pools.label(probe));
    let target = |(probe, name)| format!("{name}\n{}", pool(probe).unwrap_or_default());
    let (targets, places) = Names::from_iter(features.rows.iter().enumerate().map(target)).distinct();
    if targets.len() == places.len() {
        return Ok(matrix);
    }
    let mut probes = vec![Vec::new(); targets.len()];
    places.iter().enumerate().for_each(|(probe, &target)| probes[target].push(probe));
    let values = matrix.into_dense([n_rows, places.len()])?;
    let means = DMatrix::from_fn(n_rows, probes.len(), |row, target| match probes[target].as_slice() {
        &[only] => values[(row, only)],
        several => geometric_mean(&Vec::from_iter(several.iter().map(|&probe| values[(row, probe)]))),
    });
    *features = features.select(&Vec::from_iter(probes.iter().map(|probes| probes[0])));
    let averaged = (0..probes.len()).filter(|&target| probes[target].len() > 1);
    let note = Note::info(NoteKind::RepeatedNames, "targets with several probes, given their geometric mean");
    notes.extend(note.about(&features.rows.select(&Vec::from_iter(averaged))));
    Ok(Matrix::Dense(means))
}

/// Of the values that are not missing. If one is under a half, a half is added to all; a negative one is passed on.
fn geometric_mean(values: &[f64]) -> f64 {
    let present = || values.iter().copied().filter(|value| !value.is_nan());
    let least = present().fold(f64::INFINITY, f64::min);
    let shift = if least < 0.5 { 0.5 } else { 0.0 };
    let mean = present().map(|value| (value + shift).ln()).sum::<f64>() / present().count() as f64;
    if least < 0.0 { least } else { mean.exp() }
}
